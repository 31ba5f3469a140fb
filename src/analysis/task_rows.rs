//! The rows of processes and threads, and what their values are made of.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::compiled::OperandSet;
use super::{CompiledPlan, Row, RowKind, Tally, Value};
use crate::model::{
    Cause, GroupId, Name, Nanos, Role, Status, TaskLevel, Tasks, ThreadTime, Waits,
};

/// What a row of a process or a thread has beside its sources. For `rest`, it is the sum of the
/// rows that are listed.
#[derive(Clone, Debug, Default)]
pub struct TaskFigures {
    pub name: Name,
    /// The short processes of one name have neither id, and a process has no tid.
    pub pid: Option<i32>,
    pub tid: Option<i32>,
    /// How many short processes it stands for.
    pub copies: u32,
    pub has_ended: bool,
    /// The one on which it ran longest.
    pub cpu: Option<u32>,
    /// The call in which it was seen to be blocked.
    pub call: Option<Name>,
    pub are_calls_hidden: bool,
    pub ran: Nanos,
    /// How many CPUs it can have used at once, if that is known.
    threads: Option<u32>,
    waits: WaitShares,
    counts: BTreeMap<GroupId, Vec<u64>>,
}

/// Each thread's shares, weighed by its CPU time: the sleeping threads of a pool hold nothing up.
#[derive(Clone, Copy, Debug, Default)]
struct WaitShares {
    weight: f64,
    queued: f64,
    blocked: f64,
}

/// Which of a thread's waits a column shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    Queued,
    Blocked,
}

/// Those that ran within `parent`, which is the target, all CPUs or some. The busiest come first.
pub fn task_rows(compiled: &CompiledPlan, tally: &Tally, parent: &Row, by: TaskLevel) -> Vec<Row> {
    let Some(tasks) = &tally.tasks else {
        return Vec::new();
    };
    let mut rows = Vec::new();
    for process in tasks.processes() {
        let chunk = match by {
            TaskLevel::Process => process.len(),
            TaskLevel::Thread => 1,
        };
        for threads in process.chunks(chunk) {
            rows.extend(row_of(compiled, tally, parent, by, threads));
        }
    }
    rows.sort_by_key(|row| Reverse(row.task.as_ref().map(|task| task.ran)));
    rows
}

/// What `parent` has beyond these rows of it.
pub fn rest_row(parent: &Row, listed: &[Row]) -> Row {
    let mut sum = TaskFigures::default();
    for task in listed.iter().filter_map(|row| row.task.as_ref()) {
        sum.ran = sum.ran.saturating_add(task.ran);
        for (&group, counts) in &task.counts {
            sum.add_counts(group, counts);
        }
    }
    let mut rest = parent.clone();
    rest.id = "rest".into();
    rest.kind = RowKind::Rest;
    rest.task = Some(sum);
    rest
}

/// `None` if none of the threads ran within `parent`.
fn row_of(
    compiled: &CompiledPlan,
    tally: &Tally,
    parent: &Row,
    by: TaskLevel,
    threads: &[ThreadTime],
) -> Option<Row> {
    let machine = &compiled.header.machine;
    let mut task = TaskFigures::named(threads, by)?;
    let mut time_by_cpu: BTreeMap<Option<u32>, Nanos> = BTreeMap::new();
    let mut longest_block = 0.0;
    for thread in threads {
        let is_within = |cpu: Option<u32>| match parent.kind {
            RowKind::Target => thread.in_target,
            RowKind::All => true,
            _ => cpu
                .and_then(|cpu| machine.position(cpu))
                .is_some_and(|position| parent.cpus.contains(&position)),
        };
        let mut is_here = false;
        for stint in thread.stints.iter().filter(|own| is_within(own.cpu)) {
            is_here = true;
            task.ran = task.ran.saturating_add(stint.ran);
            let time = time_by_cpu.entry(stint.cpu).or_default();
            *time = time.saturating_add(stint.ran);
            if let Some(group) = stint.group {
                task.add_counts(group, &stint.counts);
            }
        }
        if !is_here {
            continue;
        }
        let earlier = tally
            .earlier_turns
            .iter()
            .filter_map(|own| own.find(thread));
        for stint in earlier.flat_map(|same| &same.stints) {
            if let Some(group) = stint.group.filter(|&group| !tally.is_current(group))
                && is_within(stint.cpu)
            {
                task.add_counts(group, &stint.counts);
            }
        }
        if let Some(waits) = &thread.waits {
            let block = task.waits.add(waits);
            if block > longest_block && (thread.are_calls_hidden || thread.main_call().is_some()) {
                longest_block = block;
                task.call = thread.main_call().cloned();
                task.are_calls_hidden = thread.are_calls_hidden;
            }
        }
    }

    let known = time_by_cpu
        .iter()
        .filter_map(|(cpu, ran)| Some((ran, (*cpu)?)));
    task.cpu = known.max().map(|(_, cpu)| cpu);
    if time_by_cpu.is_empty() {
        return None;
    }
    let mut cpus: Vec<usize> = time_by_cpu
        .keys()
        .filter_map(|&cpu| machine.position(cpu?))
        .collect();
    // One that did not run has counted nothing, on whichever CPU.
    if cpus.is_empty() {
        cpus.extend(parent.cpus.first());
    }
    let members = compiled.sources.members(&cpus, &compiled.sources.of_target);
    let mut row = Row::new(task.row_id(), RowKind::Task, cpus, members);
    row.task = Some(task);
    Some(row)
}

impl TaskFigures {
    /// `None` for threads that are not told apart, which have no row of their own.
    fn named(threads: &[ThreadTime], by: TaskLevel) -> Option<Self> {
        let main = threads.iter().find(|thread| thread.is_main());
        let thread = main.unwrap_or(&threads[0]);
        let pid = (thread.pid != ThreadTime::SEVERAL).then_some(thread.pid);
        let are_told_apart = threads.iter().all(|own| own.tid != ThreadTime::SEVERAL);
        let mut task = Self {
            name: thread.process.clone(),
            pid,
            copies: thread.copies,
            has_ended: thread.has_ended && (main.is_some() || pid.is_none()),
            threads: are_told_apart.then_some(threads.len() as u32),
            ..Self::default()
        };
        if by == TaskLevel::Thread && pid.is_some() {
            task.tid = Some(are_told_apart.then_some(thread.tid)?);
            task.name = thread.name.clone().unwrap_or(task.name);
            task.has_ended = thread.has_ended;
        }
        Some(task)
    }

    fn row_id(&self) -> String {
        match (self.tid, self.pid) {
            (Some(tid), _) => format!("tid{tid}"),
            (None, Some(pid)) => format!("pid{pid}"),
            (None, None) => format!("name:{}", self.name),
        }
    }

    fn add_counts(&mut self, group: GroupId, counts: &[u64]) {
        let sums = self.counts.entry(group).or_default();
        sums.resize(counts.len(), 0);
        for (sum, &count) in sums.iter_mut().zip(counts) {
            *sum = sum.saturating_add(count);
        }
    }

    /// In percent of one CPU.
    pub(super) fn usage(&self, tasks: &Tasks) -> Value {
        if tasks.span == 0 {
            return Value::missing(Status::Waiting);
        }
        // The kernel adds to a running thread's time in steps, so an interval can get one too many.
        let most = self.threads.map_or(f64::MAX, f64::from);
        let cpus = (self.ran as f64 / tasks.span as f64).min(most);
        Value::new(100.0 * cpus, None)
    }

    /// In percent of its life.
    pub(super) fn wait(&self, tasks: &Tasks, wait: Wait) -> Value {
        let WaitShares {
            weight,
            queued,
            blocked,
        } = self.waits;
        if weight > 0.0 {
            let sum = match wait {
                Wait::Queued => queued,
                Wait::Blocked => blocked,
            };
            Value::new(100.0 * sum / weight, None)
        } else if tasks.lacks_waits {
            Value::missing(Status::Unsupported)
        } else if self.has_ended {
            // The kernel's account went with the thread.
            Value::missing(Status::Idle)
        } else {
            Value::missing(Status::Waiting)
        }
    }

    /// Turns the counts of the CPUs that it ran on into its own. For `rest` it takes its own away.
    /// `seconds` is what the CPUs' sum gave.
    pub(super) fn narrow(
        &self,
        kind: RowKind,
        compiled: &CompiledPlan,
        tally: &Tally,
        operands: &OperandSet,
        seconds: Value,
        counts: &mut [u64],
    ) -> Value {
        let Some(tasks) = tally.tasks.as_ref().filter(|tasks| tasks.attributed > 0) else {
            let cause = tally.tasks.as_ref().and_then(|tasks| tasks.cause);
            return Value::missing(cause.map_or(Status::Waiting, |cause| cause.statuses()[0]));
        };
        if compiled.plan.per_core {
            return Value::missing(Status::Unsupported);
        }
        let is_of_earlier_turn = seconds.status == Some(Status::Waiting);
        for (index, (count, operand)) in counts.iter_mut().zip(&operands.operands).enumerate() {
            if compiled.plan.events[operand.event].role == Role::Duration {
                continue;
            }
            let mut own: u64 = 0;
            for (&group, counts) in &self.counts {
                if let Some(positions) = &operands.positions[compiled.groups[group].shape]
                    && tally.is_current(group) != is_of_earlier_turn
                {
                    own = own.saturating_add(counts[usize::from(positions[index])]);
                }
            }
            *count = match kind {
                RowKind::Rest => count.saturating_sub(own),
                _ => own,
            };
        }

        // `rest` has all that could not be attributed.
        let is_whole = tasks.attributed >= tasks.span && tasks.cause != Some(Cause::SwitchesLost);
        if is_whole || kind == RowKind::Rest {
            return seconds;
        }
        let coverage = (tasks.attributed as f64 / tasks.span as f64).min(1.0);
        Value {
            last: seconds.last.map(|seconds| seconds * coverage),
            status: seconds.status.max(Some(Status::Partial)),
            coverage: seconds.coverage * coverage,
        }
    }
}

impl WaitShares {
    /// Returns what the thread adds to the blocked share.
    fn add(&mut self, waits: &Waits) -> f64 {
        if waits.span == 0 {
            return 0.0;
        }
        // Threads that did not run at all weigh alike.
        let weight = waits.running as f64 + 1.0;
        let weighed = |time: Nanos| weight * (time as f64 / waits.span as f64).min(1.0);
        self.weight += weight;
        self.queued += weighed(waits.queued);
        self.blocked += weighed(waits.blocked());
        weighed(waits.blocked())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::analysis::fixture::{counted, interval, two_cpus_in_two_turns};
    use crate::analysis::{NodeRows, Quantity, rows};
    use crate::model::{EventId, Level, MetricId, Reading, SECOND, Stint};

    const IPC: Quantity = Quantity::Metric(MetricId(0));
    const INSTRUCTIONS: Quantity = Quantity::Rate(EventId(0));

    /// It ran on cpu0 for so many tenths of a second, and was queued for so many.
    fn thread(pid: i32, tid: i32, ran: u64, queued: u64, counts: [u64; 2]) -> ThreadTime {
        ThreadTime {
            pid,
            tid,
            waits: Some(Waits {
                span: SECOND,
                running: ran * SECOND / 10,
                queued: queued * SECOND / 10,
            }),
            stints: vec![Stint {
                cpu: Some(0),
                ran: ran * SECOND / 10,
                group: Some(GroupId(0)),
                counts: counts.into(),
            }],
            ..ThreadTime::default()
        }
    }

    /// The values of the processes of `all`, and then of `rest`.
    fn values(reading: Reading, tasks: Tasks, quantity: Quantity) -> Vec<Option<Value>> {
        let compiled = two_cpus_in_two_turns();
        let mut interval = interval(&[(reading, [1000, 500]), (counted(2), [100, 100])]);
        interval.tasks = Some(Arc::new(tasks));
        let mut tally = Tally::default();
        tally.replace(&compiled, &interval);
        tally.replace_tasks(&compiled, &interval);
        let all = rows(&compiled, Level::Cpu, NodeRows::Without).remove(0);
        let mut rows = task_rows(&compiled, &tally, &all, TaskLevel::Process);
        rows.push(rest_row(&all, &rows));
        let value = |row: &Row| row.value(&compiled, &tally, quantity);
        rows.iter().map(value).collect()
    }

    fn two_processes() -> Tasks {
        Tasks {
            span: SECOND,
            attributed: SECOND,
            threads: vec![
                thread(7, 7, 0, 0, [0, 0]),
                thread(7, 8, 6, 2, [900, 300]),
                thread(9, 9, 3, 1, [50, 100]),
            ],
            ..Tasks::default()
        }
    }

    fn numbers(reading: Reading, quantity: Quantity) -> Vec<f64> {
        let values = values(reading, two_processes(), quantity).into_iter();
        let numbers = values.filter_map(|value| value?.get());
        numbers.map(|own| (own * 100.0).round() / 100.0).collect()
    }

    #[test]
    fn the_rows_and_rest_add_up_and_a_sleeping_thread_holds_nothing_up() {
        // cpu0 was busy all the time, and cpu1 half of it.
        assert_eq!(numbers(counted(0), Quantity::Usage), [60.0, 30.0, 60.0]);
        assert_eq!(numbers(counted(0), INSTRUCTIONS), [900.0, 50.0, 150.0]);
        assert_eq!(numbers(counted(0), IPC), [3.0, 0.5, 0.75]);
        assert_eq!(
            numbers(counted(0), Quantity::Wait(Wait::Queued)),
            [20.0, 10.0]
        );
        assert_eq!(
            numbers(counted(0), Quantity::Wait(Wait::Blocked)),
            [20.0, 60.0]
        );
    }

    #[test]
    fn a_process_has_the_status_of_its_cpu_or_of_the_records() {
        let half = Reading {
            running: SECOND / 2,
            ..counted(0)
        };
        assert_eq!(numbers(half, INSTRUCTIONS), [1800.0, 100.0, 200.0]);
        let status = |reading, tasks| values(reading, tasks, IPC)[0].unwrap().status;
        assert_eq!(status(half, two_processes()), Some(Status::Scaled));
        for (cause, attributed, expected) in [
            (Cause::SwitchesLost, SECOND, Status::Partial),
            (Cause::SwitchesTooFast, 0, Status::Paused),
        ] {
            let tasks = Tasks {
                cause: Some(cause),
                attributed,
                ..two_processes()
            };
            assert_eq!(status(counted(0), tasks), Some(expected));
        }
    }
}
