//! Finds counts that cannot be true. Virtual PMUs and resumed machines deliver them with perfect
//! times.

use super::CompiledPlan;
use super::compiled::{RoleCount, Shape};
use crate::model::control::{self, READ_SKEW};
use crate::model::{Cause, Nanos, Place, Plan, Reading};

const FASTEST_GHZ: u64 = 10;
const WIDEST_IPC: u64 = 16;
/// Cycles and instructions are not read at the same instant either, which matters where both are
/// few.
const CYCLES_OF_SLACK: u64 = 1_000_000;
/// A busy CPU takes less than this for a cycle, and for an instruction.
const SLOWEST_CYCLE: Nanos = 100;
const SLOWEST_INSTRUCTION: Nanos = 100_000;
/// Less busy time than this is too little to expect any count of.
const MIN_BUSY_TIME: Nanos = 4 * READ_SKEW;
const CPUS_OF_A_LARGE_MACHINE: u64 = 1024;

/// What is impossible about the reading, if anything.
pub(super) fn impossibility(
    compiled: &CompiledPlan,
    reading: &Reading,
    counts: &[u64],
) -> Option<Cause> {
    let shape = compiled.shape_of(reading.group);
    let time = most_cpu_time(&compiled.plan, reading);
    if clock_is_too_fast(shape, counts, time) {
        Some(Cause::ClockTooFast)
    } else if any_count_is_too_high(&compiled.plan, reading, counts, time) {
        Some(Cause::TooManyEvents)
    } else if is_too_low(shape.cycles, SLOWEST_CYCLE, reading, counts)
        || is_too_low(shape.instructions, SLOWEST_INSTRUCTION, reading, counts)
    {
        Some(Cause::TooFewEvents)
    } else if ipc_is_too_high(shape, counts) {
        Some(Cause::IpcTooHigh)
    } else {
        None
    }
}

/// The CPU time in which the counts can have come about.
fn most_cpu_time(plan: &Plan, reading: &Reading) -> Nanos {
    // Format 1 has no busy time for a cgroup, so only the wall time bounds its counts.
    if plan.source_of(reading.group).place == Place::Target && !reading.knows_busy_time() {
        reading.span.saturating_mul(CPUS_OF_A_LARGE_MACHINE)
    } else {
        reading.running
    }
}

fn clock_is_too_fast(shape: &Shape, counts: &[u64], time: Nanos) -> bool {
    let is_too_fast =
        |position: usize| counts[position] / FASTEST_GHZ >= time.saturating_add(READ_SKEW);
    shape
        .cycles
        .is_some_and(|cycles| is_too_fast(cycles.position))
        || shape.clock.is_some_and(is_too_fast)
}

fn any_count_is_too_high(plan: &Plan, reading: &Reading, counts: &[u64], time: Nanos) -> bool {
    counts
        .iter()
        .zip(&plan.groups[reading.group].events)
        .any(|(&count, &event)| {
            // Energy comes in tiny units, which its scale undoes.
            let scale = plan.events[event].scale.min(1.0);
            !control::possible((count as f64 * scale) as u64, time)
        })
}

fn is_too_low(count: Option<RoleCount>, slowest: Nanos, reading: &Reading, counts: &[u64]) -> bool {
    // With one mode filtered out, a busy CPU may well count next to nothing.
    let Some(count) = count.filter(|count| count.counts_both_modes) else {
        return false;
    };
    let busy_while_counted =
        u128::from(reading.busy) * u128::from(reading.running) / u128::from(reading.enabled.max(1));
    busy_while_counted > MIN_BUSY_TIME.into()
        && counts[count.position] < busy_while_counted as u64 / slowest
}

fn ipc_is_too_high(shape: &Shape, counts: &[u64]) -> bool {
    let (Some(cycles), Some(instructions)) = (shape.cycles, shape.instructions) else {
        return false;
    };
    cycles.counts_both_modes
        && instructions.counts_both_modes
        && counts[instructions.position] / WIDEST_IPC
            > counts[cycles.position].saturating_add(CYCLES_OF_SLACK)
}
