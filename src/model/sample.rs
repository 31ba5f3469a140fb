//! Raw differences between two ticks, or the reasons for having none. All times are in nanoseconds.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{Cause, Status};

/// What one group counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub struct Reading {
    pub group: u32,
    /// Why nothing was counted. Its counts are then 0 and mean nothing.
    pub gap: Option<Status>,
    /// The wall time that it covers.
    pub span: u64,
    pub enabled: u64,
    pub running: u64,
    /// How long the source was busy, or 0 if that is not known to within 5%.
    pub busy: u64,
    /// The CPU time of a target that the kernel accounted and this group did not see.
    #[serde(default)]
    pub missed: u64,
    /// What led to the gap or to the missed time.
    #[serde(default)]
    pub cause: Option<Cause>,
}

/// It is stored as an array, since a recording holds one for each CPU and tick. The last two fields are rarely set.
impl Serialize for Reading {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { group, gap, span, enabled, running, busy, missed, cause } = *self;
        if missed == 0 && cause.is_none() {
            (group, gap, span, enabled, running, busy).serialize(serializer)
        } else {
            (group, gap, span, enabled, running, busy, missed, cause).serialize(serializer)
        }
    }
}

/// How busy one CPU was.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub struct Busy {
    pub gap: Option<Status>,
    pub span: u64,
    /// The kernel rounds to 10 ms, so this can be below 0. The errors cancel in a sum.
    pub busy: i64,
    /// Where `busy` is rounded: hundredths of a percent over the last half second, or -1 if too little time has
    /// passed to tell.
    pub recent: Option<i16>,
}

impl Serialize for Busy {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.gap, self.span, self.busy, self.recent).serialize(serializer)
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
        let kind = |reading: &Reading| (reading.group, reading.gap, reading.cause, reading.busy > 0);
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
            sum.missed += reading.missed;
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

/// The end of a launched command.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Exit {
    pub time: u64,
    /// As a shell gives it: 128 + signal, 127 if it was not found.
    pub status: u8,
}
