//! Raw differences between two ticks, or the reasons for having none. All times are in nanoseconds.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

/// Why a value is missing or needs care. Where several apply, the later one is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Scaled,
    Partial,
    Idle,
    Waiting,
    Offline,
    Unsupported,
    NoSlot,
    Taken,
    Denied,
    Suspect,
    Error,
}

impl Status {
    /// The name, and what it means.
    pub fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::Scaled => ("scaled", "an estimate: it was counted for part of the time"),
            Self::Partial => ("partial", "a sum that lacks some of its CPUs or samples"),
            Self::Idle => ("idle", "too little ran to divide by"),
            Self::Waiting => ("waiting", "it is not its turn yet"),
            Self::Offline => ("offline", "the CPU was offline or asleep"),
            Self::Unsupported => ("unsupported", "this kind of core cannot count it"),
            Self::NoSlot => ("no-slot", "other programs hold the counter slots"),
            Self::Taken => ("taken", "another program overwrote the slot"),
            Self::Denied => ("denied", "this user may not count it"),
            Self::Suspect => ("suspect", "the count cannot be true"),
            Self::Error => ("error", "the counter could not be read"),
        }
    }

    /// What stands before a number that has this status.
    pub fn sign(self) -> Option<char> {
        ['~', '*'].get(self as usize).copied()
    }

    pub fn name(self) -> &'static str {
        self.describe().0
    }
}

/// Declares a struct that is stored as an array, since a recording holds one for each CPU and tick.
macro_rules! stored_as_array {
    ($(#[$about:meta])* $name:ident { $($(#[$doc:meta])* $field:ident: $kind:ty,)* }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
        pub struct $name { $($(#[$doc])* pub $field: $kind,)* }

        impl Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                ($(self.$field,)*).serialize(serializer)
            }
        }
    };
}

stored_as_array! {
    /// What one group counted.
    Reading {
        group: u32,
        /// Why nothing was counted. Its counts are then 0 and mean nothing.
        gap: Option<Status>,
        /// The wall time that it covers.
        span: u64,
        enabled: u64,
        running: u64,
        /// How long the source was busy, or 0 if that is not known to within 5%.
        busy: u64,
    }
}

stored_as_array! {
    /// How busy one CPU was.
    Busy {
        gap: Option<Status>,
        span: u64,
        /// The kernel rounds to 10 ms, so this can be below 0. The errors cancel in a sum.
        busy: i64,
        /// Where `busy` is rounded: hundredths of a percent over the last half second, or -1 if too little time has
        /// passed to tell.
        recent: Option<i16>,
    }
}

impl Busy {
    pub fn absorb(&mut self, later: &Self) {
        self.gap = self.gap.max(later.gap);
        self.span = self.span.saturating_add(later.span);
        self.busy = self.busy.saturating_add(later.busy);
        self.recent = later.recent.or(self.recent);
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Sample {
    pub plan: u32,
    /// Its end, since the start of the stream.
    pub time: u64,
    pub interval: u64,
    pub readings: Vec<Reading>,
    /// The counts of all readings, each in the order of its group's events.
    pub counts: Vec<u64>,
    /// One for each watched CPU.
    pub busy: Vec<Busy>,
    /// The CPU time that k10top itself used, and the CPU that it was on.
    pub own: (u64, u32),
}

impl Clone for Sample {
    fn clone(&self) -> Self {
        let mut copy = Self::default();
        copy.clone_from(self);
        copy
    }

    /// Reuses the buffers, which a derived `clone_from` would not.
    fn clone_from(&mut self, other: &Self) {
        (self.plan, self.time, self.interval, self.own) = (other.plan, other.time, other.interval, other.own);
        self.readings.clone_from(&other.readings);
        self.counts.clone_from(&other.counts);
        self.busy.clone_from(&other.busy);
    }
}

impl Sample {
    /// Each reading with its counts.
    pub fn each<'a>(&'a self, plan: &'a super::Plan) -> impl Iterator<Item = (&'a Reading, &'a [u64])> {
        self.readings.iter().scan(self.counts.as_slice(), |rest, reading| {
            Some((reading, rest.split_off(..plan.groups[reading.group as usize].events.len())?))
        })
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>() + size_of_val(&*self.readings) + size_of_val(&*self.counts) + size_of_val(&*self.busy)
    }

    /// Folds in a later sample of the same plan. Only readings of the same kind are added up, so a gap stays visible.
    pub fn absorb(&mut self, later: &Self, plan: &super::Plan) {
        let kind = |reading: &Reading| (reading.group, reading.gap, reading.busy > 0);
        let (mut known, mut end) = (HashMap::new(), 0);
        for (index, (reading, counts)) in self.each(plan).enumerate() {
            known.insert(kind(reading), (index, end));
            end += counts.len();
        }
        for (reading, counts) in later.each(plan) {
            let Some(&(index, offset)) = known.get(&kind(reading)) else {
                self.readings.push(*reading);
                self.counts.extend(counts);
                continue;
            };
            let sum = &mut self.readings[index];
            sum.span += reading.span;
            sum.enabled += reading.enabled;
            sum.running += reading.running;
            sum.busy += reading.busy;
            self.counts[offset..].iter_mut().zip(counts).for_each(|(sum, count)| *sum = sum.saturating_add(*count));
        }
        self.busy.iter_mut().zip(&later.busy).for_each(|(sum, busy)| sum.absorb(busy));
        self.time = later.time;
        self.interval += later.interval;
        self.own = (self.own.0 + later.own.0, later.own.1);
    }
}

/// The start of a phase.
#[derive(Clone, Debug, PartialEq)]
pub struct Mark {
    pub time: u64,
    pub text: String,
}

impl Mark {
    /// Longer text is cut off.
    pub const MAX_CHARS: usize = 200;
}
