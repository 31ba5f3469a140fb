//! An event as this machine counts it.

use super::UnitKind;
use crate::backend::Encoding;
use crate::host::CorePmuId;
use crate::model::Role;

/// Where an event is counted.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Home {
    Core,
    Clock,
    Software,
    Unit(UnitKind),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct ResolvedEvent {
    /// As they were written: one, unless the kinds of core have different ones.
    pub specs: Vec<String>,
    pub home: Home,
    /// For the home `Core`, one for each core PMU, or `None` for one that lacks the event.
    /// Otherwise one.
    pub encodings: Vec<Option<Encoding>>,
    pub scale: f64,
    pub role: Role,
    pub unconfirmed: bool,
}

impl ResolvedEvent {
    pub fn new(spec: &str, home: Home, encodings: Vec<Option<Encoding>>, role: Role) -> Self {
        Self {
            specs: vec![spec.into()],
            home,
            encodings,
            scale: 1.0,
            role,
            unconfirmed: false,
        }
    }

    pub fn encoding_on(&self, core_pmu: CorePmuId) -> Option<&Encoding> {
        let index = if self.home == Home::Core {
            core_pmu.into()
        } else {
            0
        };
        self.encodings[index].as_ref()
    }

    pub fn first_encoding(&self) -> &Encoding {
        self.encodings
            .iter()
            .flatten()
            .next()
            .expect("an event has an encoding")
    }

    pub fn spec(&self) -> String {
        self.specs.join(" or ")
    }

    /// The event bits of a slot's control register, if they are known and the same on all cores.
    pub fn code(&self) -> Option<u64> {
        let code = self.first_encoding().code();
        let mut encodings = self.encodings.iter().flatten();
        code.filter(|_| encodings.all(|encoding| encoding.code() == code))
    }

    pub fn lacks_a_kind_of_core(&self) -> bool {
        self.encodings.contains(&None)
    }

    /// Lets the kinds of core that lack this event count `other` in its place.
    pub fn complete_with(&mut self, other: &Self) {
        let counts_alike = other.home == Home::Core && other.scale == self.scale;
        if !counts_alike && !other.first_encoding().is_nothing() {
            return;
        }
        let mut is_used = false;
        for (index, encoding) in self.encodings.iter_mut().enumerate() {
            if encoding.is_none() {
                *encoding = other.encoding_on(index.into()).cloned();
                is_used |= encoding.is_some();
            }
        }
        if is_used {
            self.specs.extend_from_slice(&other.specs);
            self.unconfirmed |= other.unconfirmed;
        }
    }

    pub fn takes_a_slot(&self) -> bool {
        self.first_encoding().need.is_some()
    }

    pub fn is_of_a_unit(&self) -> bool {
        matches!(self.home, Home::Unit(_))
    }
}
