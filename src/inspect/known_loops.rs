//! The loops that `doctor` counts, and how many events each must cause.

use std::hint::black_box;

#[cfg(target_arch = "x86_64")]
use crate::sys::workloads;

const ROUNDS: u64 = 4_000_000;
/// Lines of 64 bytes: far more than any first-level cache holds.
const LINES: usize = 1 << 16;
const PASSES: u64 = 16;
const MISSES: u64 = PASSES * LINES as u64;

/// Counts the loop that it is given.
pub(super) type CountLoop<'a> = &'a mut dyn FnMut(&dyn Fn());

/// The value of a preset from which the number of events follows.
#[derive(Clone, Copy)]
pub(super) enum Measure {
    Count(&'static str),
    /// A metric in events per 1000 instructions.
    PerThousand(&'static str),
    /// A metric in events per second.
    PerSecond(&'static str),
}

/// A loop, and the count that sound counters give for it.
pub(super) struct Check {
    pub name: &'static str,
    pub preset: &'static str,
    pub measure: Measure,
    pub expected: u64,
    /// The share of `expected` by which a sound counter may be off. Misses depend on prefetchers.
    pub tolerance: f64,
    /// Sets up the loop, and has it counted.
    pub workload: fn(CountLoop) -> nix::Result<()>,
}

pub(super) const CHECKS: &[Check] = &[
    #[cfg(target_arch = "x86_64")]
    Check {
        name: "instructions",
        preset: "ipc",
        measure: Measure::Count("instructions"),
        expected: 4 * ROUNDS,
        tolerance: 0.02,
        workload: |count| in_rounds(count, workloads::count_down),
    },
    #[cfg(target_arch = "x86_64")]
    Check {
        name: "branches",
        preset: "branch",
        measure: Measure::Count("branches"),
        expected: ROUNDS,
        tolerance: 0.02,
        workload: |count| in_rounds(count, workloads::count_down),
    },
    #[cfg(target_arch = "x86_64")]
    Check {
        name: "mispredictions",
        preset: "branch",
        measure: Measure::Count("branch_misses"),
        expected: ROUNDS / 2,
        tolerance: 0.2,
        workload: |count| in_rounds(count, workloads::toss_coins),
    },
    Check {
        name: "data-cache misses",
        preset: "dc-miss",
        measure: Measure::PerThousand("dc_mpki"),
        expected: MISSES,
        tolerance: 0.5,
        workload: chase_pointers,
    },
    #[cfg(target_arch = "x86_64")]
    Check {
        name: "instruction-cache misses",
        preset: "ic-miss",
        measure: Measure::PerThousand("ic_mpki"),
        expected: MISSES,
        tolerance: 0.5,
        workload: |count| workloads::jump_through(&shuffled_lines(), PASSES, count),
    },
    #[cfg(target_arch = "x86_64")]
    Check {
        name: "FLOPs",
        preset: "fpu",
        measure: Measure::PerSecond("flops_per_s"),
        expected: 4 * ROUNDS,
        tolerance: 0.02,
        workload: |count| in_rounds(count, workloads::add_and_multiply),
    },
];

#[cfg(target_arch = "x86_64")]
fn in_rounds(count: CountLoop, body: fn(u64)) -> nix::Result<()> {
    count(&|| body(ROUNDS));
    Ok(())
}

/// Every line once, in an order that no prefetcher follows.
fn shuffled_lines() -> Vec<usize> {
    // Any two large odd numbers would mix the bits well enough.
    let scramble = |line: usize| {
        (line as u64 + 1)
            .wrapping_mul(0x9E37_79B9_7F4A_7C15)
            .rotate_left(29)
            .wrapping_mul(0xBF58_476D_1CE4_E5B9)
    };
    let mut order: Vec<usize> = (0..LINES).collect();
    order.sort_by_key(|&line| scramble(line));
    order
}

/// Each load's address comes from the load before, so none can start early.
fn chase_pointers(count: CountLoop) -> nix::Result<()> {
    #[derive(Clone, Copy)]
    #[repr(align(64))]
    struct CacheLine {
        next: usize,
    }
    let order = shuffled_lines();
    let mut lines = vec![CacheLine { next: 0 }; LINES];
    for (step, &line) in order.iter().enumerate() {
        lines[line].next = order[(step + 1) % LINES];
    }
    count(&|| {
        let mut line = 0;
        for _ in 0..MISSES {
            line = lines[line].next;
        }
        black_box(line);
    });
    Ok(())
}
