//! Adds up counts over the sources that a row stands for, and decides the sum's status.

use std::collections::BTreeMap;

use super::compiled::OperandSet;
use super::{CompiledPlan, Tally, Value};
use crate::model::{Domain, GroupId, Role, SECOND, SourceId, Status};

/// If a target ran this many times longer than its counters saw, the counts are too incomplete to
/// report.
const UNSEEN_RATIO: f64 = 100.0;

/// The sources (CPUs, shared units or the target) whose counts one row adds up.
#[derive(Clone, Debug, Default)]
pub(super) struct Members {
    pub sources: Vec<SourceId>,
    /// Their groups, source by source.
    pub groups: Vec<GroupId>,
    /// How many of the sources have each kind of counter bank. A sum over fewer is partial.
    pub sources_per_domain: BTreeMap<Domain, u32>,
}

/// Which of a tally's groups a sum takes.
#[derive(Clone, Copy, PartialEq)]
enum Age {
    /// Those that counted in the tally's own time.
    Current,
    /// Those that wait for their next turn, and keep the counts of their last one.
    EarlierTurn,
}

/// The times of the groups that went into a sum, in nanoseconds. The fields are those of
/// [`Reading`](crate::model::Reading), added up.
#[derive(Default)]
struct SumTimes {
    span: f64,
    enabled: f64,
    running: f64,
    missed: f64,
    /// How many sources had such a group.
    sources: u32,
    /// The gravest reason why a group counted nothing.
    gap: Option<Status>,
}

impl Members {
    /// Adds the counts of the operands, the events that a formula names, into `counts`, which must
    /// start at zero. Only groups that have all of the operands take part.
    ///
    /// Returns the mean time for which a source counted them, in seconds, with the status that
    /// applies to every count.
    ///
    /// `None` if no member is of the operands' domain.
    pub fn sum(
        &self,
        compiled: &CompiledPlan,
        tally: &Tally,
        operands: &OperandSet,
        counts: &mut [u64],
    ) -> Option<Value> {
        let expected_sources = *self.sources_per_domain.get(&operands.domain)?;
        let seconds = self.add_up(compiled, tally, operands, expected_sources, counts);
        for (operand, count) in operands.operands.iter().zip(counts) {
            let event = &compiled.plan.events[operand.event];
            if let Some(status) = event.refusal {
                return Some(Value::missing(status));
            }
            let Some(seconds) = seconds.last else {
                continue;
            };
            if tally.may_be_filtered(operand.event) {
                return Some(Value::missing(Status::Suspect));
            }
            if event.role == Role::Duration {
                *count = (seconds * SECOND as f64).round() as u64;
            }
        }
        Some(seconds)
    }

    fn add_up(
        &self,
        compiled: &CompiledPlan,
        tally: &Tally,
        operands: &OperandSet,
        expected_sources: u32,
        counts: &mut [u64],
    ) -> Value {
        let current = self.add_groups(compiled, tally, operands, Age::Current, counts);
        if let Some(seconds) = current.seconds(expected_sources) {
            return seconds;
        }
        // No group has counted, so `counts` is still zero.
        let earlier = self.add_groups(compiled, tally, operands, Age::EarlierTurn, counts);
        match earlier.seconds(expected_sources) {
            // Unlike the other statuses of an earlier turn, this one will hold in the next too.
            Some(seconds) if seconds.status == Some(Status::Unsupported) => seconds,
            Some(seconds) => Value {
                status: Some(Status::Waiting),
                ..seconds
            },
            None => Value::missing(self.why_never_counted(compiled, operands)),
        }
    }

    fn add_groups(
        &self,
        compiled: &CompiledPlan,
        tally: &Tally,
        operands: &OperandSet,
        age: Age,
        counts: &mut [u64],
    ) -> SumTimes {
        let mut times = SumTimes::default();
        let mut previous_source = None;
        for &id in &self.groups {
            let layout = compiled.groups[id];
            let Some(positions) = &operands.positions[layout.shape] else {
                continue;
            };
            let Some(sum) = tally.groups.get(id) else {
                continue;
            };
            let group = &compiled.plan.groups[id];
            let has_that_age = match age {
                Age::Current => !sum.is_from_earlier_turn,
                Age::EarlierTurn => sum.is_from_earlier_turn && !group.is_retired(),
            };
            if !has_that_age {
                continue;
            }
            if age == Age::Current {
                // Statuses are ordered by how grave they are.
                times.gap = times.gap.max(sum.gap);
            }
            if !sum.has_counted {
                continue;
            }
            for (count, &position) in counts.iter_mut().zip(positions) {
                *count =
                    count.saturating_add(tally.counts[layout.first_count + usize::from(position)]);
            }
            times.span += sum.span as f64;
            times.enabled += sum.enabled as f64;
            times.running += sum.running as f64;
            times.missed += sum.missed as f64;
            if previous_source != Some(group.source) {
                previous_source = Some(group.source);
                times.sources += 1;
            }
        }
        times
    }

    fn why_never_counted(&self, compiled: &CompiledPlan, operands: &OperandSet) -> Status {
        let plan = &compiled.plan;
        let will_count = |&group: &GroupId| {
            !plan.groups[group].is_retired()
                && operands.positions[compiled.groups[group].shape].is_some()
        };
        let could_count = |&source: &SourceId| {
            let source = &plan.sources[source];
            source.domain == operands.domain
                && operands
                    .operands
                    .iter()
                    .all(|operand| !source.lacks.contains(&operand.event))
        };
        if self.groups.iter().any(will_count) {
            Status::Waiting
        } else if self.sources.iter().any(could_count) {
            Status::NoSlot
        } else {
            Status::Unsupported
        }
    }
}

impl SumTimes {
    /// The mean time of a source, or why the sum is missing. `None` if no group was read at all.
    fn seconds(&self, expected_sources: u32) -> Option<Value> {
        // On a hybrid chip, each source reports the same missed time.
        let missed = self.missed / f64::from(self.sources.max(1));
        if missed > UNSEEN_RATIO * self.enabled {
            return Some(Value::missing(Status::Suspect));
        }
        if self.sources == 0 {
            return self.gap.map(Value::missing);
        }
        let lacks_sources = self.sources < expected_sources;
        // A task on a hybrid chip may have run only on the cores that lack the event.
        if lacks_sources && self.enabled == 0.0 {
            return Some(Value::missing(self.gap.unwrap_or(Status::Unsupported)));
        }
        let sources = f64::from(self.sources);
        let whole_time = self.enabled + missed;
        let coverage = if self.running < whole_time {
            self.running / whole_time
        } else {
            1.0
        };
        let status = if self.gap.is_some() || lacks_sources || self.missed > 0.0 {
            Some(Status::Partial)
        } else if coverage < 1.0 {
            Some(Status::Scaled)
        } else {
            None
        };
        Some(Value {
            last: Some(self.span / sources / SECOND as f64),
            status,
            coverage,
        })
    }
}
