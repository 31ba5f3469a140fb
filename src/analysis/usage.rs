//! How busy some CPUs were, and with what.

use super::{Tally, Value};
use crate::model::{Busy, MILLISECOND, Nanos, RecentShare, Split, Status};

/// Busy time that the kernel rounds to 10 ms is good to 2.5% over this long.
const LONG_ENOUGH: Nanos = 400 * MILLISECOND;

/// A part of a CPU's time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimePart {
    User,
    System,
    Iowait,
    Steal,
}

impl TimePart {
    pub const ALL: [Self; 4] = [Self::User, Self::System, Self::Iowait, Self::Steal];

    pub fn name(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::System => "system",
            Self::Iowait => "iowait",
            Self::Steal => "steal",
        }
    }
}

/// The times of some CPUs, added up.
#[derive(Debug, Default)]
pub struct CpuUsage {
    /// It has 100 for each CPU that was busy all the time.
    percent: f64,
    measured_cpus: u32,
    gap: Option<Status>,
    span: Nanos,
    split: Option<Split>,
}

impl CpuUsage {
    /// `cpus` are positions in the machine's list.
    pub fn of(cpus: &[usize], tally: &Tally) -> Self {
        let mut usage = Self::default();
        for &cpu in cpus {
            let busy = tally.busy.get(cpu).copied().unwrap_or_default();
            let Some(percent) = busy_percent(&busy) else {
                usage.gap = usage.gap.max(busy.gap.or(Some(Status::Waiting)));
                continue;
            };
            usage.percent += percent.clamp(0.0, 100.0);
            usage.measured_cpus += 1;
            usage.gap = usage.gap.max(busy.gap);
            usage.span = usage.span.saturating_add(busy.span);
            if let Some(split) = &busy.split {
                usage.split.get_or_insert_default().add(split);
            }
        }
        usage
    }

    /// In percent of one CPU. `None` if there are no CPUs.
    pub fn sum(&self) -> Option<Value> {
        if self.measured_cpus == 0 {
            return self.gap.map(Value::missing);
        }
        let status = self.gap.map(|_| Status::Partial);
        Some(Value::new(self.percent, status))
    }

    pub fn mean(&self) -> Option<Value> {
        Some(self.sum()?.map(|sum| sum / f64::from(self.measured_cpus)))
    }

    /// The mean of the CPUs, in percent. `None` for a recording that has no parts.
    ///
    /// The kernel tells user from system time only by where its ticks fell, and knows their sum far
    /// better. So the ticks only divide the usage.
    pub fn part(&self, part: TimePart) -> Option<Value> {
        let mean = self.mean()?;
        if mean.last.is_none() {
            return Some(mean);
        }
        let split = self.split?;
        let ticks = (f64::from(split.user) + f64::from(split.system)).max(1.0);
        let percent_of = |steps: u32| {
            (100.0 * f64::from(steps) * Split::UNIT as f64 / self.span as f64).min(100.0)
        };
        Some(mean.map(|usage| match part {
            TimePart::User => usage * f64::from(split.user) / ticks,
            TimePart::System => usage * f64::from(split.system) / ticks,
            TimePart::Iowait => percent_of(split.iowait),
            TimePart::Steal => percent_of(split.steal),
        }))
    }
}

/// `None` if nothing was measured, or too little to tell.
fn busy_percent(busy: &Busy) -> Option<f64> {
    if busy.span == 0 {
        None
    } else if busy.span < LONG_ENOUGH && busy.recent != RecentShare::NotNeeded {
        busy.recent.percent()
    } else {
        Some(100.0 * busy.busy as f64 / busy.span as f64)
    }
}
