//! What was counted between two ticks: raw differences, or the reasons for having none.
//!
//! Users know an interval as a "sample". The small types here are stored as arrays, since a
//! recording holds one for each CPU and tick.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};

use super::{Cause, GroupId, Nanos, Plan, PlanId, Status, Tasks};

/// The raw counts of one plan between two ticks.
#[derive(Debug, Default, PartialEq)]
pub struct Interval {
    pub plan: PlanId,
    /// Since the start of the stream.
    pub end: Nanos,
    pub length: Nanos,
    /// One for each group whose turn it was.
    pub readings: Vec<Reading>,
    /// The counts of all readings, one after another, each in the order of its group's events.
    pub counts: Vec<u64>,
    /// One for each watched CPU.
    pub busy: Vec<Busy>,
    pub overhead: Overhead,
    /// Who ran, if that was looked into.
    pub tasks: Option<Arc<Tasks>>,
}

/// The times of one group's counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub struct Reading {
    pub group: GroupId,
    /// Why nothing was counted. Its counts are then 0 and mean nothing.
    pub gap: Option<Status>,
    /// The wall time that it covers.
    pub span: Nanos,
    /// How long the group should have counted, and how long it had its slots.
    pub enabled: Nanos,
    pub running: Nanos,
    /// How long the source was busy. See [`Self::knows_busy_time`].
    pub busy: Nanos,
    /// The CPU time of a target that the kernel accounted and this group did not see.
    #[serde(default)]
    pub missed: Nanos,
    /// What led to the gap or to the missed time.
    #[serde(default)]
    pub cause: Option<Cause>,
}

/// How busy one CPU was.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub struct Busy {
    pub gap: Option<Status>,
    pub span: Nanos,
    /// Nanoseconds. The kernel rounds to 10 ms, so this can be below 0. The errors cancel in a sum.
    pub busy: i64,
    pub recent: RecentShare,
    /// Formats 1 and 2 have none.
    #[serde(default)]
    pub split: Option<Split>,
}

/// What a CPU did by the kernel's own sampling, in hundredths of a second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub struct Split {
    pub user: u32,
    /// With the time in interrupts.
    pub system: u32,
    /// It was idle while a thread of its own waited for the disk.
    pub iowait: u32,
    pub steal: u32,
}

/// How busy a CPU was over the last half second. It stands in where an interval is too short for
/// the kernel's rounding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Option<i16>", into = "Option<i16>")]
pub enum RecentShare {
    /// The interval's own busy time is exact.
    #[default]
    NotNeeded,
    /// Too little time has passed to tell.
    Unknown,
    HundredthsOfPercent(i16),
}

/// What k10top itself cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub struct Overhead {
    pub cpu_time: Nanos,
    /// The CPU that it was on.
    pub cpu: u32,
}

impl Interval {
    pub fn start(&self) -> Nanos {
        self.end.saturating_sub(self.length)
    }

    pub fn readings_with_counts<'a>(
        &'a self,
        plan: &'a Plan,
    ) -> impl Iterator<Item = (&'a Reading, &'a [u64])> {
        let mut rest = self.counts.as_slice();
        self.readings.iter().map_while(move |reading| {
            let counts = rest.split_off(..plan.groups[reading.group].events.len())?;
            Some((reading, counts))
        })
    }

    /// The memory that it takes, without its tasks.
    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + size_of_val(&*self.readings)
            + size_of_val(&*self.counts)
            + size_of_val(&*self.busy)
    }

    /// Extends it by a later interval of the same plan.
    pub fn merge(&mut self, later: &Self, plan: &Plan) {
        self.merge_readings(later, plan);
        for (sum, busy) in self.busy.iter_mut().zip(&later.busy) {
            sum.merge(busy);
        }
        self.end = later.end;
        self.length += later.length;
        self.overhead.cpu_time += later.overhead.cpu_time;
        self.overhead.cpu = later.overhead.cpu;
        if let (Some(tasks), Some(later)) = (&mut self.tasks, &later.tasks) {
            Arc::make_mut(tasks).merge(later);
        }
    }

    /// Only readings that are alike are added up, so a gap stays visible.
    fn merge_readings(&mut self, later: &Self, plan: &Plan) {
        struct Position {
            reading: usize,
            first_count: usize,
        }
        let likeness = |reading: &Reading| {
            (
                reading.group,
                reading.gap,
                reading.cause,
                reading.knows_busy_time(),
            )
        };

        let mut positions = HashMap::new();
        let mut first_count = 0;
        for (index, (reading, counts)) in self.readings_with_counts(plan).enumerate() {
            positions.insert(
                likeness(reading),
                Position {
                    reading: index,
                    first_count,
                },
            );
            first_count += counts.len();
        }
        for (reading, counts) in later.readings_with_counts(plan) {
            if let Some(position) = positions.get(&likeness(reading)) {
                self.readings[position.reading].add_times(reading);
                for (sum, &count) in self.counts[position.first_count..].iter_mut().zip(counts) {
                    *sum = sum.saturating_add(count);
                }
            } else {
                self.readings.push(*reading);
                self.counts.extend(counts);
            }
        }
    }
}

impl Clone for Interval {
    fn clone(&self) -> Self {
        let mut copy = Self::default();
        copy.clone_from(self);
        copy
    }

    /// Reuses the buffers, which a derived `clone_from` would not.
    fn clone_from(&mut self, other: &Self) {
        self.plan = other.plan;
        self.end = other.end;
        self.length = other.length;
        self.readings.clone_from(&other.readings);
        self.counts.clone_from(&other.counts);
        self.busy.clone_from(&other.busy);
        self.overhead = other.overhead;
        self.tasks.clone_from(&other.tasks);
    }
}

impl Reading {
    /// Busy time that is not known to within 5% is stored as 0.
    pub fn knows_busy_time(&self) -> bool {
        self.busy > 0
    }

    /// Whether the group waited for slots all the time.
    pub fn never_ran(&self) -> bool {
        self.running == 0 && self.enabled > 0
    }

    /// Says that its counts mean nothing.
    pub fn void(&mut self, status: Status, cause: Cause) {
        self.gap = Some(status);
        self.cause = Some(cause);
    }

    fn add_times(&mut self, later: &Self) {
        self.span += later.span;
        self.enabled += later.enabled;
        self.running += later.running;
        self.busy += later.busy;
        self.missed += later.missed;
    }
}

impl Serialize for Reading {
    /// The last two fields are rarely set, and are then left out.
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self {
            group,
            gap,
            span,
            enabled,
            running,
            busy,
            missed,
            cause,
        } = *self;
        if missed == 0 && cause.is_none() {
            (group, gap, span, enabled, running, busy).serialize(serializer)
        } else {
            (group, gap, span, enabled, running, busy, missed, cause).serialize(serializer)
        }
    }
}

impl Busy {
    pub fn missing(status: Status) -> Self {
        Self {
            gap: Some(status),
            ..Self::default()
        }
    }

    pub fn merge(&mut self, later: &Self) {
        self.gap = self.gap.max(later.gap);
        self.span = self.span.saturating_add(later.span);
        self.busy = self.busy.saturating_add(later.busy);
        if later.recent != RecentShare::NotNeeded {
            self.recent = later.recent;
        }
        if let Some(split) = &later.split {
            self.split.get_or_insert_default().add(split);
        }
    }
}

impl Split {
    pub const UNIT: Nanos = 10 * super::MILLISECOND;

    pub fn add(&mut self, other: &Self) {
        self.user = self.user.saturating_add(other.user);
        self.system = self.system.saturating_add(other.system);
        self.iowait = self.iowait.saturating_add(other.iowait);
        self.steal = self.steal.saturating_add(other.steal);
    }
}

impl Serialize for Split {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.user, self.system, self.iowait, self.steal).serialize(serializer)
    }
}

impl Serialize for Busy {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.gap, self.span, self.busy, self.recent, self.split).serialize(serializer)
    }
}

impl RecentShare {
    pub fn percent(self) -> Option<f64> {
        match self {
            Self::HundredthsOfPercent(hundredths) => Some(f64::from(hundredths) / 100.0),
            Self::NotNeeded | Self::Unknown => None,
        }
    }
}

impl From<Option<i16>> for RecentShare {
    fn from(stored: Option<i16>) -> Self {
        match stored {
            None => Self::NotNeeded,
            Some(..0) => Self::Unknown,
            Some(hundredths) => Self::HundredthsOfPercent(hundredths),
        }
    }
}

impl From<RecentShare> for Option<i16> {
    fn from(share: RecentShare) -> Self {
        match share {
            RecentShare::NotNeeded => None,
            RecentShare::Unknown => Some(-1),
            RecentShare::HundredthsOfPercent(hundredths) => Some(hundredths),
        }
    }
}

impl Serialize for Overhead {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.cpu_time, self.cpu).serialize(serializer)
    }
}
