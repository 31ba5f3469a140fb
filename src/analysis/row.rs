//! A row's values. This is the one place where sums are divided.

use super::compiled::OperandSet;
use super::members::Members;
use super::{CompiledPlan, CpuUsage, Quantity, Tally, TaskFigures, Value};
use crate::formula::MAX_OPERANDS;
use crate::model::{EventId, Level, MetricId, Role, SECOND, Status};

/// Below this percentage of one CPU, a row's ratios mostly describe our own reading of its
/// counters.
const MIN_TELLING_USAGE: f64 = 0.5;

/// What a row of the table stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowKind {
    Target,
    All,
    /// One CPU, or all of a core, cache, node or socket.
    Cpus(Level),
    Unit,
    /// A process or a thread.
    Task,
    /// What the listed processes or threads leave of the target or of some CPUs.
    Rest,
}

/// One row of the table: the sources that it adds up. Its values come from a tally.
#[derive(Clone, Debug)]
pub struct Row {
    pub id: String,
    pub kind: RowKind,
    /// Its CPUs' positions in the machine's list.
    pub cpus: Vec<usize>,
    pub task: Option<TaskFigures>,
    own: Members,
    /// Where metrics find their operands, if in more places than the row's own: a unit's CPUs, a
    /// CPU's siblings.
    pub(super) wider: Option<Members>,
}

impl Row {
    pub(super) fn new(id: String, kind: RowKind, cpus: Vec<usize>, own: Members) -> Self {
        Self {
            id,
            kind,
            cpus,
            task: None,
            own,
            wider: None,
        }
    }

    /// `None` where the quantity does not apply to this row.
    pub fn value(
        &self,
        compiled: &CompiledPlan,
        tally: &Tally,
        quantity: Quantity,
    ) -> Option<Value> {
        match quantity {
            Quantity::Usage => self.usage(compiled, tally),
            Quantity::Time(_) | Quantity::Ghz if self.task.is_some() => None,
            Quantity::Time(part) => CpuUsage::of(&self.cpus, tally).part(part),
            Quantity::Wait(wait) => {
                let task = self.task.as_ref().filter(|_| self.kind == RowKind::Task)?;
                Some(task.wait(tally.tasks.as_ref()?, wait))
            }
            Quantity::Ghz => self.ghz(compiled, tally),
            Quantity::Metric(metric) => self.metric(compiled, tally, metric),
            Quantity::Rate(event) => self.rate(compiled, tally, event),
        }
    }

    pub fn count(
        &self,
        compiled: &CompiledPlan,
        tally: &Tally,
        event: EventId,
    ) -> Option<Value<u64>> {
        let mut count = [0];
        let seconds = self.sum(
            &self.own,
            compiled,
            tally,
            &compiled.events[event],
            &mut count,
        )?;
        Some(seconds.map(|_| count[0]))
    }

    /// How long the event was counted.
    pub fn seconds(&self, compiled: &CompiledPlan, tally: &Tally, event: EventId) -> Option<f64> {
        self.sum(
            &self.own,
            compiled,
            tally,
            &compiled.events[event],
            &mut [0],
        )?
        .get()
    }

    /// Whether it did so little that their ratios say nothing about any program.
    pub fn hardly_ran(&self, compiled: &CompiledPlan, tally: &Tally) -> bool {
        let usage = match self.kind {
            RowKind::Cpus(_) => CpuUsage::of(&self.cpus, tally).sum(),
            RowKind::Task | RowKind::Rest => self.usage(compiled, tally),
            RowKind::Target | RowKind::All | RowKind::Unit => None,
        };
        usage
            .and_then(Value::get)
            .is_some_and(|usage| usage < MIN_TELLING_USAGE)
    }

    /// As [`Members::sum`], of which a process or a thread has its own part.
    fn sum(
        &self,
        members: &Members,
        compiled: &CompiledPlan,
        tally: &Tally,
        operands: &OperandSet,
        counts: &mut [u64],
    ) -> Option<Value> {
        let seconds = members.sum(compiled, tally, operands, counts)?;
        match &self.task {
            None => Some(seconds),
            Some(_) if !operands.domain.follows_threads() => None,
            Some(task) => Some(task.narrow(self.kind, compiled, tally, operands, seconds, counts)),
        }
    }

    fn rate(&self, compiled: &CompiledPlan, tally: &Tally, event: EventId) -> Option<Value> {
        let mut count = [0];
        let seconds = self.sum(
            &self.own,
            compiled,
            tally,
            &compiled.events[event],
            &mut count,
        )?;
        Some(per_second(count[0], seconds))
    }

    fn usage(&self, compiled: &CompiledPlan, tally: &Tally) -> Option<Value> {
        let Some(task) = &self.task else {
            if self.kind == RowKind::Target {
                return Some(self.target_usage(compiled, tally));
            }
            return CpuUsage::of(&self.cpus, tally).mean();
        };
        let Some(tasks) = &tally.tasks else {
            return Some(Value::missing(Status::Waiting));
        };
        let own = task.usage(tasks);
        if self.kind == RowKind::Task {
            return Some(own);
        }
        let whole = if self.cpus.is_empty() {
            self.target_usage(compiled, tally)
        } else {
            CpuUsage::of(&self.cpus, tally).sum()?
        };
        // The two come from different clocks, of which the CPUs' may be rounded.
        Some(whole.map(|whole| (whole - own.last.unwrap_or(0.0)).max(0.0)))
    }

    /// The task clock and, where it missed some of the target, what the kernel accounted beyond it.
    fn target_usage(&self, compiled: &CompiledPlan, tally: &Tally) -> Value {
        const NANOS_PER_PERCENT: f64 = SECOND as f64 / 100.0;
        let Some(task_clock) = compiled.plan.event_with_role(Role::TaskClock) else {
            return Value::missing(Status::Denied);
        };
        let mut seen = 0.0;
        let mut missed = 0.0;
        let mut span = 0.0;
        let mut has_gap = false;
        for &group in &self.own.groups {
            let layout = compiled.groups[group];
            if let Some(positions) = &compiled.events[task_clock].positions[layout.shape]
                && let Some(sum) = tally.current(group)
            {
                seen += tally.counts[layout.first_count + usize::from(positions[0])] as f64;
                missed += sum.missed as f64;
                span += sum.span as f64;
                has_gap |= sum.gap.is_some();
            }
        }
        if missed > 0.0 && span > 0.0 {
            return Value::new(100.0 * (seen + missed) / span, partial_if(has_gap));
        }
        let mut count = [0];
        match self
            .own
            .sum(compiled, tally, &compiled.events[task_clock], &mut count)
        {
            Some(seconds) => per_second(count[0], seconds).map(|rate| rate / NANOS_PER_PERCENT),
            None => Value::missing(Status::Denied),
        }
    }

    fn ghz(&self, compiled: &CompiledPlan, tally: &Tally) -> Option<Value> {
        let mut with_clock = self
            .own
            .groups
            .iter()
            .filter(|&&group| compiled.shape_of(group).clock.is_some())
            .peekable();
        with_clock.peek()?;

        let mut cycles = 0.0;
        let mut busy_time = 0.0;
        let mut has_counted = false;
        let mut has_missed = false;
        let mut gap = None;
        for sum in with_clock.filter_map(|&group| tally.current(group)) {
            cycles += sum.clock_cycles as f64;
            busy_time += sum.clock_time as f64;
            has_counted |= sum.has_counted;
            has_missed |= sum.missed > 0;
            gap = gap.max(sum.gap);
        }
        Some(if !has_counted {
            Value::missing(gap.unwrap_or(Status::Waiting))
        } else if busy_time > 0.0 {
            Value::new(cycles / busy_time, partial_if(has_missed || gap.is_some()))
        } else if has_missed {
            Value::missing(Status::Suspect)
        } else {
            Value::missing(Status::Idle)
        })
    }

    /// Sums each set of operands, brings all sets to the first one's length of time, and only then
    /// divides.
    fn metric(&self, compiled: &CompiledPlan, tally: &Tally, id: MetricId) -> Option<Value> {
        const SHORTEST_SECONDS: f64 = 1e-9;
        let metric = &compiled.metrics[id];
        let is_counted_here =
            |set: &OperandSet| self.own.sources_per_domain.contains_key(&set.domain);
        if !metric.operand_sets.iter().any(is_counted_here) {
            return None;
        }
        let members = self.wider.as_ref().unwrap_or(&self.own);
        let mut operands = [0.0; MAX_OPERANDS];
        let mut common_seconds: Option<Value> = None;
        for set in &metric.operand_sets {
            let mut counts = [0; MAX_OPERANDS];
            let mut seconds = self.sum(members, compiled, tally, set, &mut counts)?;
            if compiled.plan.metrics[id].spread {
                seconds = as_estimate(seconds, compiled.plan.turns());
            }
            let stretch = match (common_seconds.and_then(|common| common.last), seconds.last) {
                (Some(common), Some(own)) => common / own.max(SHORTEST_SECONDS),
                _ => 1.0,
            };
            for (operand, count) in set.operands.iter().zip(counts) {
                operands[operand.index] =
                    count as f64 * compiled.plan.events[operand.event].scale * stretch;
            }
            common_seconds = Some(match common_seconds {
                Some(common) => with_flaws_of(common, seconds),
                None => seconds,
            });
        }
        Some(common_seconds?.and_then(|seconds| metric.formula.evaluate(&operands, seconds)))
    }
}

fn partial_if(lacks_something: bool) -> Option<Status> {
    lacks_something.then_some(Status::Partial)
}

fn per_second(count: u64, seconds: Value) -> Value {
    seconds.and_then(|seconds| (seconds > 0.0).then(|| count as f64 / seconds))
}

/// For a metric that is spread over turns, a count from an earlier turn is as good as a current
/// one. Both are estimates.
fn as_estimate(seconds: Value, turns: u16) -> Value {
    if seconds.last.is_none() {
        return seconds;
    }
    let status = match seconds.status {
        None | Some(Status::Waiting) => Status::Scaled,
        Some(graver) => graver,
    };
    Value {
        last: seconds.last,
        status: Some(status),
        coverage: seconds.coverage / f64::from(turns),
    }
}

/// `value` with the graver status and the lower coverage of the two. It is missing if `other` is.
fn with_flaws_of(value: Value, other: Value) -> Value {
    Value {
        last: other.last.and(value.last),
        status: value.status.max(other.status),
        coverage: value.coverage.min(other.coverage),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::fixture::{counted, interval, two_cpus_in_two_turns};
    use crate::analysis::{NodeRows, rows};
    use crate::model::{Cause, GroupId, Interval, Reading};

    const IPC: Quantity = Quantity::Metric(MetricId(0));
    const MPKI: Quantity = Quantity::Metric(MetricId(1));
    const MISSES_PER_CYCLE: Quantity = Quantity::Metric(MetricId(2));

    /// What the row shows when the last of these intervals has come.
    fn latest(intervals: &[Interval], row_id: &str, quantity: Quantity) -> Value {
        let compiled = two_cpus_in_two_turns();
        let mut tally = Tally::default();
        for interval in intervals {
            tally.replace(&compiled, interval);
        }
        let rows = rows(&compiled, Level::Cpu, NodeRows::Without);
        let row = rows.iter().find(|row| row.id == row_id).unwrap();
        row.value(&compiled, &tally, quantity).unwrap()
    }

    #[test]
    fn all_divides_sums_and_only_usage_is_a_mean() {
        let both = [interval(&[
            (counted(0), [900, 300]),
            (counted(2), [100, 200]),
        ])];
        // A mean of the two ratios would be 1.75.
        assert_eq!(latest(&both, "all", IPC), Value::new(2.0, None));
        assert_eq!(
            latest(&both, "all", Quantity::Usage),
            Value::new(75.0, None)
        );
    }

    #[test]
    fn a_gap_of_one_cpu_makes_all_partial() {
        let offline = Reading {
            gap: Some(Status::Offline),
            ..counted(2)
        };
        let one = [interval(&[(counted(0), [900, 300]), (offline, [0, 0])])];
        assert_eq!(
            latest(&one, "all", IPC),
            Value::new(3.0, Some(Status::Partial))
        );
        assert_eq!(latest(&one, "cpu1", IPC), Value::missing(Status::Offline));
    }

    #[test]
    fn a_scaled_value_tells_its_coverage() {
        let quarter = Reading {
            running: SECOND / 4,
            ..counted(0)
        };
        let rate = latest(
            &[interval(&[(quarter, [100, 50])])],
            "cpu0",
            Quantity::Rate(EventId(0)),
        );
        assert_eq!(
            rate,
            Value {
                last: Some(400.0),
                status: Some(Status::Scaled),
                coverage: 0.25
            }
        );
    }

    #[test]
    fn a_zero_of_an_unproven_event_is_believed_once_any_cpu_has_counted_it() {
        let proven = two_cpus_in_two_turns();
        let mut plan = (*proven.plan).clone();
        let misses = plan.groups[GroupId(1)].events[1];
        plan.events[misses].unproven = true;
        let compiled = CompiledPlan::new(proven.header, plan.into()).unwrap();
        let cpu0 = rows(&compiled, Level::Cpu, NodeRows::Without).remove(1);
        let mut tally = Tally::default();
        let mut mpki_after = |readings: &[(Reading, [u64; 2])]| {
            tally.replace(&compiled, &interval(readings));
            (
                cpu0.value(&compiled, &tally, MPKI).unwrap(),
                tally.causes.contains(Cause::Filtered),
            )
        };
        let zero = (counted(1), [1000, 0]);
        assert_eq!(mpki_after(&[zero]), (Value::missing(Status::Suspect), true));
        assert_eq!(
            mpki_after(&[zero, (counted(3), [1000, 1])]),
            (Value::new(0.0, None), false)
        );
        assert_eq!(mpki_after(&[zero]), (Value::new(0.0, None), false));
    }

    #[test]
    fn nothing_to_divide_by_is_idle() {
        assert_eq!(
            latest(&[interval(&[(counted(0), [0, 0])])], "cpu0", IPC),
            Value::missing(Status::Idle)
        );
    }

    #[test]
    fn a_value_from_another_turn_waits_and_a_spread_one_is_an_estimate() {
        let turns = [
            interval(&[(counted(0), [900, 300])]),
            interval(&[(counted(1), [1000, 30])]),
        ];
        assert_eq!(
            latest(&turns[..1], "cpu0", MPKI),
            Value::missing(Status::Waiting)
        );
        assert_eq!(latest(&turns, "cpu0", MPKI), Value::new(30.0, None));
        let ipc = latest(&turns, "cpu0", IPC);
        assert_eq!((ipc.get(), ipc.last), (None, Some(3.0)));
        assert_eq!(
            latest(&turns, "cpu0", MISSES_PER_CYCLE),
            Value {
                last: Some(0.1),
                status: Some(Status::Scaled),
                coverage: 0.5
            }
        );
    }

    #[test]
    fn missed_time_is_partial_and_suspect_where_it_is_nearly_all() {
        let with_missed = |missed| {
            let reading = Reading {
                missed,
                ..counted(0)
            };
            latest(&[interval(&[(reading, [900, 300])])], "cpu0", IPC)
        };
        assert_eq!(
            with_missed(3 * SECOND),
            Value {
                last: Some(3.0),
                status: Some(Status::Partial),
                coverage: 0.25
            }
        );
        assert_eq!(with_missed(200 * SECOND), Value::missing(Status::Suspect));
    }
}
