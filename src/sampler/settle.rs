//! Completes the times of readings that have just been taken.

use crate::model::{Place, Plan, Reading, Role, Sample, Source, Status};

/// On a hybrid chip each of a task's groups runs only while the task is on its kind of core. Their counts are to be
/// added, and scaled only for the time that neither ran.
pub(super) fn join_hybrid(plan: &Plan, readings: &mut [Reading], skew: u64) {
    let is_core = |source: &Source| source.place == Place::Target && source.domain == 0;
    let kinds = plan.sources.iter().filter(|source| is_core(source)).count();
    let is_part = |reading: &Reading| {
        reading.gap.is_none() && is_core(&plan.sources[plan.groups[reading.group as usize].source as usize])
    };
    let parts = || readings.iter().filter(|reading| is_part(reading));
    let (enabled, running) =
        (parts().map(|part| part.enabled).max().unwrap_or(0), parts().map(|part| part.running).sum::<u64>());
    let whole = parts().count() == kinds;
    if kinds < 2 || whole && running == 0 {
        return;
    }
    // The groups are not read at the same instant.
    let stretch = if whole && running + enabled / 50 + 4 * skew + 1_000_000 < enabled {
        enabled as f64 / running as f64
    } else {
        1.0
    };
    for part in readings.iter_mut().filter(|reading| is_part(reading)) {
        part.gap = (running == 0 && enabled > 0).then_some(Status::Unsupported);
        part.enabled = (part.running as f64 * stretch) as u64;
        part.busy = part.enabled;
    }
}

/// Gives each CPU's readings their busy time, and the sample the exact one from MPERF where a group has it.
pub(super) fn settle_busy(plan: &Plan, sample: &mut Sample, position: impl Fn(u32) -> Option<usize>) {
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
            Some(exact) => {
                (busy.busy, busy.recent) = ((exact * span) as i64, None);
                exact
            }
            None if rounded >= 2e8 || rounded >= span && busy.recent >= Some(9_900) => (rounded / span).min(1.0),
            None => 0.0,
        };
        reading.busy = (share * reading.span as f64) as u64;
    }
}
