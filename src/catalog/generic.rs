//! The events that the kernel translates for the chip, under perf's names for them.

use perf_event_open_sys::bindings::*;

use crate::model::control::{AMD_BRANCH_MISSES, AMD_BRANCHES, AMD_CYCLES, INSTRUCTIONS};

/// A generic event, by the type that perf gives it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Generic {
    Hardware(HardwareEvent),
    /// With its `config`.
    Cache(u32),
    /// With its `config`.
    Software(u32),
    /// The wall time that is measured anyway.
    Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HardwareEvent {
    pub config: u32,
    pub sysfs_name: &'static str,
    /// Where all AMD families agree on it.
    pub amd_select: Option<u16>,
}

/// A generic event with its names.
pub struct GenericEvent {
    /// The first is the one that is listed.
    pub names: &'static [&'static str],
    pub event: Generic,
    pub about: &'static str,
}

/// Of several names, sysfs has the last.
const fn hardware(
    names: &'static [&'static str],
    config: u32,
    amd_select: Option<u16>,
    about: &'static str,
) -> GenericEvent {
    let event = HardwareEvent {
        config,
        sysfs_name: names[names.len() - 1],
        amd_select,
    };
    GenericEvent {
        names,
        event: Generic::Hardware(event),
        about,
    }
}

const fn cache(names: &'static [&'static str], config: u32, about: &'static str) -> GenericEvent {
    GenericEvent {
        names,
        event: Generic::Cache(config),
        about,
    }
}

const fn software(
    names: &'static [&'static str],
    config: u32,
    about: &'static str,
) -> GenericEvent {
    GenericEvent {
        names,
        event: Generic::Software(config),
        about,
    }
}

// A cache event's `config` is a cache, an operation and a result, a byte each. An access is 0.
const L1D: u32 = PERF_COUNT_HW_CACHE_L1D;
const L1I: u32 = PERF_COUNT_HW_CACHE_L1I;
const LLC: u32 = PERF_COUNT_HW_CACHE_LL;
const DTLB: u32 = PERF_COUNT_HW_CACHE_DTLB;
const ITLB: u32 = PERF_COUNT_HW_CACHE_ITLB;
const PREDICTOR: u32 = PERF_COUNT_HW_CACHE_BPU;
const LOAD: u32 = PERF_COUNT_HW_CACHE_OP_READ << 8;
const STORE: u32 = PERF_COUNT_HW_CACHE_OP_WRITE << 8;
const PREFETCH: u32 = PERF_COUNT_HW_CACHE_OP_PREFETCH << 8;
const MISS: u32 = PERF_COUNT_HW_CACHE_RESULT_MISS << 16;

#[rustfmt::skip]
pub const GENERIC_EVENTS: &[GenericEvent] = &[
    hardware(&["cycles", "cpu-cycles"], PERF_COUNT_HW_CPU_CYCLES, Some(AMD_CYCLES),
        "Cycles in which the core was not halted"),
    hardware(&["instructions"], PERF_COUNT_HW_INSTRUCTIONS, Some(INSTRUCTIONS),
        "Retired instructions"),
    hardware(&["cache-references"], PERF_COUNT_HW_CACHE_REFERENCES, None,
        "Accesses to L2 on AMD, to L3 on Intel"),
    hardware(&["cache-misses"], PERF_COUNT_HW_CACHE_MISSES, None,
        "Misses of L2 on AMD, of L3 on Intel"),
    hardware(&["branches", "branch-instructions"], PERF_COUNT_HW_BRANCH_INSTRUCTIONS,
        Some(AMD_BRANCHES), "Retired branches"),
    hardware(&["branch-misses"], PERF_COUNT_HW_BRANCH_MISSES, Some(AMD_BRANCH_MISSES),
        "Mispredicted branches"),
    hardware(&["bus-cycles"], PERF_COUNT_HW_BUS_CYCLES, None,
        "Cycles of the bus clock"),
    hardware(&["stalled-cycles-frontend"], PERF_COUNT_HW_STALLED_CYCLES_FRONTEND, None,
        "Cycles with an empty front end"),
    hardware(&["stalled-cycles-backend"], PERF_COUNT_HW_STALLED_CYCLES_BACKEND, None,
        "Cycles with a stalled back end"),
    hardware(&["ref-cycles"], PERF_COUNT_HW_REF_CPU_CYCLES, None,
        "Unhalted cycles of the nominal clock"),

    cache(&["L1-dcache-loads"], L1D | LOAD, "Loads from the L1 data cache"),
    cache(&["L1-dcache-load-misses"], L1D | LOAD | MISS, "Loads that missed the L1 data cache"),
    cache(&["L1-dcache-stores"], L1D | STORE, "Stores to the L1 data cache"),
    cache(&["L1-dcache-store-misses"], L1D | STORE | MISS, "Stores that missed the L1 data cache"),
    cache(&["L1-dcache-prefetches"], L1D | PREFETCH, "Prefetches into the L1 data cache"),
    cache(&["L1-icache-loads"], L1I | LOAD, "Fetches from the instruction cache"),
    cache(&["L1-icache-load-misses"], L1I | LOAD | MISS,
        "Fetches that missed the instruction cache"),
    cache(&["LLC-loads"], LLC | LOAD, "Loads from the last-level cache"),
    cache(&["LLC-load-misses"], LLC | LOAD | MISS, "Loads that missed the last-level cache"),
    cache(&["LLC-stores"], LLC | STORE, "Stores to the last-level cache"),
    cache(&["LLC-store-misses"], LLC | STORE | MISS, "Stores that missed the last-level cache"),
    cache(&["dTLB-loads"], DTLB | LOAD, "Loads that looked up the data TLB"),
    cache(&["dTLB-load-misses"], DTLB | LOAD | MISS, "Loads that walked the page tables"),
    cache(&["dTLB-stores"], DTLB | STORE, "Stores that looked up the data TLB"),
    cache(&["dTLB-store-misses"], DTLB | STORE | MISS, "Stores that walked the page tables"),
    cache(&["iTLB-loads"], ITLB | LOAD, "Look-ups in the instruction TLB"),
    cache(&["iTLB-load-misses"], ITLB | LOAD | MISS, "Fetches that walked the page tables"),
    cache(&["branch-loads"], PREDICTOR | LOAD, "Look-ups in the branch predictor"),
    cache(&["branch-load-misses"], PREDICTOR | LOAD | MISS, "Misses of the branch predictor"),

    software(&["cpu-clock"], PERF_COUNT_SW_CPU_CLOCK,
        "Nanoseconds: on a CPU, wall time, busy or not"),
    software(&["task-clock"], PERF_COUNT_SW_TASK_CLOCK, "Nanoseconds that a target ran"),
    software(&["page-faults", "faults"], PERF_COUNT_SW_PAGE_FAULTS, "Page faults"),
    software(&["context-switches", "cs"], PERF_COUNT_SW_CONTEXT_SWITCHES, "Context switches"),
    software(&["cpu-migrations", "migrations"], PERF_COUNT_SW_CPU_MIGRATIONS,
        "Moves of a task to another CPU"),
    software(&["minor-faults"], PERF_COUNT_SW_PAGE_FAULTS_MIN, "Page faults served from memory"),
    software(&["major-faults"], PERF_COUNT_SW_PAGE_FAULTS_MAJ, "Page faults that waited for I/O"),
    software(&["alignment-faults"], PERF_COUNT_SW_ALIGNMENT_FAULTS,
        "Misaligned accesses that the kernel carried out"),
    software(&["emulation-faults"], PERF_COUNT_SW_EMULATION_FAULTS,
        "Instructions that the kernel emulated"),
    software(&["dummy"], PERF_COUNT_SW_DUMMY, "Always zero"),
    GenericEvent {
        names: &["duration_time", "duration-time"],
        event: Generic::Duration,
        about: "Nanoseconds of wall time",
    },
];

/// Letter case does not matter, and `_` may stand for `-`.
pub fn generic(name: &str) -> Option<Generic> {
    let name = name.replace('_', "-");
    let is_it = |entry: &&GenericEvent| {
        entry
            .names
            .iter()
            .any(|known| known.eq_ignore_ascii_case(&name))
    };
    GENERIC_EVENTS.iter().find(is_it).map(|entry| entry.event)
}
