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
    /// As it was written.
    pub spec: String,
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
            spec: spec.into(),
            home,
            encodings,
            scale: 1.0,
            role,
            unconfirmed: false,
        }
    }

    pub fn encoding_on(&self, core_pmu: CorePmuId) -> Option<Encoding> {
        let index = if self.home == Home::Core {
            core_pmu.into()
        } else {
            0
        };
        self.encodings[index]
    }

    pub fn first_encoding(&self) -> Encoding {
        *self
            .encodings
            .iter()
            .flatten()
            .next()
            .expect("an event has an encoding")
    }

    pub fn takes_a_slot(&self) -> bool {
        self.first_encoding().need.is_some()
    }

    pub fn is_of_a_unit(&self) -> bool {
        matches!(self.home, Home::Unit(_))
    }
}
