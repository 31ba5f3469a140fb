//! Finds counts that cannot be true. Virtual PMUs and resumed machines deliver them with perfect times.

use super::scheme::Scheme;
use crate::model::{Cause, Place, Reading, control};

const FASTEST_GHZ: u64 = 10;
const WIDEST_IPC: u64 = 16;
/// The clock and the counter are not read at the same instant.
const SLACK_NS: u64 = 5_000_000;

/// What is impossible about the reading, if anything.
pub(super) fn impossibility(scheme: &Scheme, reading: &Reading, counts: &[u64]) -> Option<Cause> {
    let group = &scheme.plan.groups[reading.group as usize];
    let shape = &scheme.shapes[scheme.groups[reading.group as usize].0];
    // Format 1 has no busy time for a cgroup, so only the wall time of a very large machine bounds its counts.
    let unbounded = scheme.plan.sources[group.source as usize].place == Place::Target && reading.busy == 0;
    let time = if unbounded { reading.span.saturating_mul(1024) } else { reading.running };
    let too_many = counts.iter().zip(&group.events).any(|(&count, &event)| {
        // Energy comes in tiny units, which its scale undoes.
        let scale = scheme.plan.events[usize::from(event)].scale.min(1.0);
        !control::possible((count as f64 * scale) as u64, time)
    });
    let cycles = shape.cycles.map(|(at, _)| at).into_iter().chain(shape.clock);
    let too_fast = cycles.into_iter().any(|at| counts[at] / FASTEST_GHZ >= time.saturating_add(SLACK_NS));
    // With one mode filtered out, a busy CPU may well count next to nothing.
    let too_few = |found: Option<(usize, bool)>, nanoseconds_each: u64| {
        let busy = u128::from(reading.busy) * u128::from(reading.running) / u128::from(reading.enabled.max(1));
        found.is_some_and(|(at, whole)| {
            whole && busy > 4 * u128::from(SLACK_NS) && counts[at] < busy as u64 / nanoseconds_each
        })
    };
    let too_wide = shape.cycles.zip(shape.instructions).is_some_and(|(cycles, instructions)| {
        cycles.1 == instructions.1
            && cycles.1
            && counts[instructions.0] / WIDEST_IPC > counts[cycles.0].saturating_add(1_000_000)
    });
    if too_fast {
        Some(Cause::ClockTooFast)
    } else if too_many {
        Some(Cause::TooManyEvents)
    } else if too_few(shape.cycles, 100) || too_few(shape.instructions, 100_000) {
        Some(Cause::TooFewEvents)
    } else if too_wide {
        Some(Cause::IpcTooHigh)
    } else {
        None
    }
}
