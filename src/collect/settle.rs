//! Completes the times of readings that have just been taken.

use crate::backend::Scope;
use crate::model::{
    Busy, Cause, Domain, Interval, MILLISECOND, Machine, Nanos, Place, Plan, Reading, RecentShare,
    Role, Source, Status,
};

/// The most that one of a target's groups saw of it.
#[derive(Clone, Copy, Debug)]
pub struct Seen {
    pub cpu_time: Nanos,
    pub span: Nanos,
    /// By this much two groups can differ only because they were not read at the same instant.
    pub slack: Nanos,
}

/// What all of a target's groups missed.
#[derive(Clone, Copy, Debug)]
pub enum Miss {
    Part {
        cpu_time: Nanos,
        cause: Cause,
    },
    /// What ran in the pause before the groups were started.
    Pause {
        cpu_time: Nanos,
        length: Nanos,
    },
    Unknown {
        status: Status,
        cause: Cause,
    },
}

fn has_counted_target(plan: &Plan, reading: &Reading) -> bool {
    reading.gap.is_none() && plan.source_of(reading.group).place.is_target()
}

/// `None` if no group counted the target. `blur` is how long the reads at both ends of the interval
/// took.
pub(super) fn most_seen(plan: &Plan, readings: &[Reading], blur: Nanos) -> Option<Seen> {
    let counted = readings
        .iter()
        .filter(|reading| has_counted_target(plan, reading));
    let best = counted.max_by_key(|reading| reading.enabled)?;
    let busy_cpus = best.enabled.div_ceil(best.span.max(1)).max(1);
    let two_percent = best.enabled / 50;
    Some(Seen {
        cpu_time: best.enabled,
        span: best.span,
        slack: two_percent + busy_cpus * (4 * blur + MILLISECOND),
    })
}

/// Gives a target's readings the time that they missed, and their busy time.
pub(super) fn settle_target(
    plan: &Plan,
    scope: &Scope,
    readings: &mut [Reading],
    seen: &Seen,
    miss: Option<Miss>,
) {
    for reading in readings.iter_mut() {
        if has_counted_target(plan, reading) {
            compare_with_best(reading, scope, seen);
            reading.busy = reading.enabled;
            if let Some(miss) = miss {
                add_miss(reading, miss);
            }
        }
    }
    join_hybrid(plan, readings, seen.slack);
}

/// One group may have seen less of the target than another.
fn compare_with_best(reading: &mut Reading, scope: &Scope, best: &Seen) {
    let share_of_span = (reading.span as f64 / best.span.max(1) as f64).min(1.0);
    let expected = (best.cpu_time as f64 * share_of_span) as Nanos;
    if reading.enabled + best.slack >= expected {
        return;
    }
    if let Scope::Cgroup(_) = scope {
        // Its times tell only how long it had slots. The software events were there all the time.
        reading.enabled = expected;
    } else {
        reading.missed = expected - reading.enabled;
        reading.cause = Some(Cause::Unfollowed);
    }
}

fn add_miss(reading: &mut Reading, miss: Miss) {
    match miss {
        Miss::Part { cpu_time, cause } => {
            reading.missed += cpu_time;
            reading.cause = Some(cause);
        }
        Miss::Pause { cpu_time, length } => {
            reading.missed += cpu_time;
            reading.span += length;
            reading.cause = reading.cause.or(Some(Cause::Switching));
        }
        Miss::Unknown { status, cause } => reading.void(status, cause),
    }
}

/// On a hybrid chip each of a target's groups runs only while the target is on its kind of core.
/// Their counts are to be added, and scaled only for the time that neither ran.
fn join_hybrid(plan: &Plan, readings: &mut [Reading], slack: Nanos) {
    let is_core_of_target =
        |source: &Source| source.place.is_target() && source.domain == Domain::CORE;
    let is_part = |reading: &Reading| {
        reading.gap.is_none() && is_core_of_target(plan.source_of(reading.group))
    };
    let kinds_of_core = plan
        .sources
        .iter()
        .filter(|source| is_core_of_target(source))
        .count();
    if kinds_of_core < 2 {
        return;
    }
    let mut parts = 0;
    let mut enabled = 0;
    let mut running = 0;
    for part in readings.iter().filter(|reading| is_part(reading)) {
        parts += 1;
        enabled = enabled.max(part.enabled);
        running += part.running;
    }
    let has_all_kinds = parts == kinds_of_core;
    if has_all_kinds && running == 0 {
        return;
    }
    let stretch = if has_all_kinds && running + slack < enabled {
        enabled as f64 / running as f64
    } else {
        1.0
    };
    for part in readings.iter_mut().filter(|reading| is_part(reading)) {
        // The target ran only on cores that lack these events.
        if running == 0 && enabled > 0 {
            part.gap = Some(Status::Unsupported);
        }
        part.enabled = (part.running as f64 * stretch) as Nanos;
        part.busy = part.enabled;
    }
}

/// Gives each CPU's readings their busy time, and the interval the exact one from MPERF where a
/// group has it. `stolen` is by CPU number.
pub(super) fn settle_busy(
    plan: &Plan,
    machine: &Machine,
    interval: &mut Interval,
    stolen: &[Nanos],
) {
    let mut later_counts = interval.counts.as_slice();
    for reading in &mut interval.readings {
        let counts = later_counts
            .split_off(..plan.groups[reading.group].events.len())
            .unwrap_or_default();
        let Place::Cpu(cpu) = plan.source_of(reading.group).place else {
            continue;
        };
        let Some(position) = machine.position(cpu) else {
            continue;
        };
        let busy = &mut interval.busy[position];
        if busy.gap.is_some() {
            continue;
        }
        let share = if let Some(awake) = awake_share(plan, reading, counts, busy) {
            // A guest's MPERF may go on while the host runs others.
            let not_stolen = 1.0 - stolen[cpu as usize] as f64 / busy.span as f64;
            let share = awake.min(not_stolen).max(0.0);
            busy.busy = (share * busy.span as f64) as i64;
            busy.recent = RecentShare::NotNeeded;
            Some(share)
        } else {
            accounted_share(busy)
        };
        if let Some(share) = share {
            reading.busy = (share * reading.span as f64) as Nanos;
        }
    }
}

/// MPERF over TSC, if the group counted both all the time.
fn awake_share(plan: &Plan, reading: &Reading, counts: &[u64], accounted: &Busy) -> Option<f64> {
    /// More busy time than the kernel's rounding can make up.
    const SURELY_BUSY: i64 = 30 * MILLISECOND as i64;
    let count_of = |role| {
        let mut events = plan.groups[reading.group].events.iter();
        let position = events.position(|&event| plan.events[event].role == role)?;
        Some(counts[position])
    };
    let mperf = count_of(Role::Mperf)?;
    let tsc = count_of(Role::Tsc)?;
    let is_whole = reading.gap.is_none() && reading.running == reading.enabled;
    // Some hypervisors leave MPERF at zero.
    let is_stuck = mperf == 0 && accounted.busy >= SURELY_BUSY;
    (is_whole && tsc > 0 && !is_stuck).then(|| (mperf as f64 / tsc as f64).min(1.0))
}

/// The share by the kernel's accounting, where its rounding makes less than 5% of it.
fn accounted_share(busy: &Busy) -> Option<f64> {
    const LONG_ENOUGH: i64 = 200 * MILLISECOND as i64;
    let never_idled = busy.busy >= busy.span as i64 && busy.recent.percent() >= Some(99.0);
    (busy.busy >= LONG_ENOUGH || never_idled)
        .then(|| (busy.busy as f64 / busy.span as f64).min(1.0))
}
