//! Completes the times of readings that have just been taken.

use crate::model::{Cause, Place, Plan, Reading, Role, Sample, Source, Status};

/// The most that one of a target's groups saw of it. Times are in nanoseconds.
#[derive(Clone, Copy, Debug)]
pub struct Seen {
    pub cpu_time: u64,
    pub span: u64,
    /// By this much two groups can differ only because they were not read at the same instant.
    pub slack: u64,
}

/// What all of a target's groups missed.
#[derive(Clone, Copy, Debug)]
pub enum Miss {
    Part {
        cpu_time: u64,
        cause: Cause,
    },
    /// What ran before the groups were started.
    Pause {
        cpu_time: u64,
        length: u64,
    },
    Unknown {
        status: Status,
        cause: Cause,
    },
}

fn source<'a>(plan: &'a Plan, reading: &Reading) -> &'a Source {
    &plan.sources[plan.groups[reading.group as usize].source as usize]
}

fn counted_target(plan: &Plan, reading: &Reading) -> bool {
    reading.gap.is_none() && source(plan, reading).place == Place::Target
}

/// `None` if no group counted the target. `skew` is how long the reads took.
pub(super) fn most_seen(plan: &Plan, readings: &[Reading], skew: u64) -> Option<Seen> {
    let counted = readings.iter().filter(|reading| counted_target(plan, reading));
    let best = counted.max_by_key(|reading| reading.enabled)?;
    let busy_cpus = best.enabled.div_ceil(best.span.max(1)).max(1);
    Some(Seen {
        cpu_time: best.enabled,
        span: best.span,
        slack: best.enabled / 50 + busy_cpus * (4 * skew + 1_000_000),
    })
}

/// Gives a target's readings the time that they missed, and their busy time.
pub(super) fn settle_target(plan: &Plan, readings: &mut [Reading], seen: &Seen, miss: Option<Miss>, is_cgroup: bool) {
    for reading in readings.iter_mut().filter(|reading| counted_target(plan, reading)) {
        let expected = (seen.cpu_time as f64 * (reading.span as f64 / seen.span.max(1) as f64).min(1.0)) as u64;
        if reading.enabled + seen.slack < expected {
            if is_cgroup {
                // Its times tell only how long it had slots. The software events were there all the time.
                reading.enabled = expected;
            } else {
                reading.missed = expected - reading.enabled;
                reading.cause = Some(Cause::Unfollowed);
            }
        }
        reading.busy = reading.enabled;
        match miss {
            Some(Miss::Part { cpu_time, cause }) => {
                reading.missed += cpu_time;
                reading.cause = Some(cause);
            }
            Some(Miss::Pause { cpu_time, length }) => {
                reading.missed += cpu_time;
                reading.span += length;
                reading.cause = reading.cause.or(Some(Cause::Switching));
            }
            Some(Miss::Unknown { status, cause }) => {
                reading.gap = Some(status);
                reading.cause = Some(cause);
            }
            None => {}
        }
    }
    join_hybrid(plan, readings, seen.slack);
}

/// On a hybrid chip each of a target's groups runs only while the target is on its kind of core. Their counts are to be
/// added, and scaled only for the time that neither ran.
fn join_hybrid(plan: &Plan, readings: &mut [Reading], slack: u64) {
    let is_core = |source: &Source| source.place == Place::Target && source.domain == 0;
    let kinds = plan.sources.iter().filter(|source| is_core(source)).count();
    let is_part = |reading: &Reading| reading.gap.is_none() && is_core(source(plan, reading));
    let parts = || readings.iter().filter(|reading| is_part(reading));
    let enabled = parts().map(|part| part.enabled).max().unwrap_or(0);
    let running: u64 = parts().map(|part| part.running).sum();
    let has_all_kinds = parts().count() == kinds;
    if kinds < 2 || (has_all_kinds && running == 0) {
        return;
    }
    let stretch = if has_all_kinds && running + slack < enabled { enabled as f64 / running as f64 } else { 1.0 };
    for part in readings.iter_mut().filter(|reading| is_part(reading)) {
        part.gap = (running == 0 && enabled > 0).then_some(Status::Unsupported);
        part.enabled = (part.running as f64 * stretch) as u64;
        part.busy = part.enabled;
    }
}

/// Gives each CPU's readings their busy time, and the sample the exact one from MPERF where a group has it.
pub(super) fn settle_busy(plan: &Plan, sample: &mut Sample, stolen: &[u64], position: impl Fn(u32) -> Option<usize>) {
    let mut counts = sample.counts.as_slice();
    for reading in &mut sample.readings {
        let group = &plan.groups[reading.group as usize];
        let own = counts.split_off(..group.events.len()).unwrap_or_default();
        let Place::Cpu(cpu) = plan.sources[group.source as usize].place else { continue };
        let Some(busy) = position(cpu).map(|at| &mut sample.busy[at]).filter(|busy| busy.gap.is_none()) else {
            continue;
        };
        let count = |role| {
            group.events.iter().position(|&event| plan.events[usize::from(event)].role == role).map(|at| own[at] as f64)
        };
        let whole = reading.gap.is_none() && reading.running == reading.enabled;
        let exact = count(Role::Mperf)
            .zip(count(Role::Tsc))
            .filter(|clocks| whole && clocks.1 > 0.0)
            .map(|(mperf, tsc)| (mperf / tsc).min(1.0));
        let (span, rounded) = (busy.span as f64, busy.busy as f64);
        // Some hypervisors leave MPERF at zero.
        let share = match exact.filter(|&exact| exact > 0.0 || rounded < 3e7) {
            Some(awake) => {
                // A guest's MPERF may go on while the host runs others.
                let exact = awake.min(1.0 - stolen[cpu as usize] as f64 / span).max(0.0);
                (busy.busy, busy.recent) = ((exact * span) as i64, None);
                exact
            }
            None if rounded >= 2e8 || rounded >= span && busy.recent >= Some(9_900) => (rounded / span).min(1.0),
            None => 0.0,
        };
        reading.busy = (share * reading.span as f64) as u64;
    }
}
