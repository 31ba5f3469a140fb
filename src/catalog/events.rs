//! Event names: each chip's table from `assets/events/`, and the generic names of the kernel.

use indexmap::IndexMap;
use serde::Deserialize;

/// Whose events a counter sees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    #[default]
    Core,
    Nb,
    L2,
    L3,
    Df,
    Umc,
}

impl Scope {
    pub fn name(self) -> &'static str {
        ["core", "nb", "l2", "l3", "df", "umc"][self as usize]
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TableEvent {
    pub select: u16,
    /// The unit mask to use when none is named.
    #[serde(default)]
    pub umask: u16,
    #[serde(default)]
    pub masks: IndexMap<String, u16>,
    #[serde(default)]
    pub scope: Scope,
    /// Further fields that it needs, in perf's spelling.
    #[serde(default)]
    pub terms: String,
    /// Only one source lists it.
    #[serde(default)]
    pub unconfirmed: bool,
    pub about: String,
}

pub type Table = IndexMap<String, TableEvent>;

pub(super) fn table(name: &str) -> Table {
    let tables: &[(&str, &str)] = &include!(concat!(env!("OUT_DIR"), "/events.rs"));
    let text = tables.iter().find(|table| table.0 == name).expect("every chip's table is tested").1;
    toml::from_str(text).expect("every table is tested")
}

/// An event that the kernel translates for the chip.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Generic {
    /// With the name that sysfs gives it, and its select on AMD where all families agree.
    Hardware(u64, &'static str, Option<u16>),
    Cache(u64),
    Software(u64),
}

/// Names separated by spaces, the event, and its description.
pub const GENERIC_NAMES: &[(&str, Generic, &str)] = {
    use Generic::{Cache, Hardware, Software};
    &[
        ("cycles cpu-cycles", Hardware(0, "cpu-cycles", Some(0x76)), "Cycles in which the core was not halted"),
        ("instructions", Hardware(1, "instructions", Some(0xC0)), "Retired instructions"),
        ("cache-references", Hardware(2, "cache-references", None), "Accesses to L2 on AMD, to L3 on Intel"),
        ("cache-misses", Hardware(3, "cache-misses", None), "Misses of L2 on AMD, of L3 on Intel"),
        ("branches branch-instructions", Hardware(4, "branch-instructions", Some(0xC2)), "Retired branches"),
        ("branch-misses", Hardware(5, "branch-misses", Some(0xC3)), "Mispredicted branches"),
        ("bus-cycles", Hardware(6, "bus-cycles", None), "Cycles of the bus clock"),
        ("stalled-cycles-frontend", Hardware(7, "stalled-cycles-frontend", None), "Cycles with an empty front end"),
        ("stalled-cycles-backend", Hardware(8, "stalled-cycles-backend", None), "Cycles with a stalled back end"),
        ("ref-cycles", Hardware(9, "ref-cycles", None), "Unhalted cycles of the nominal clock"),
        ("L1-dcache-loads", Cache(0x00000), "Loads from the L1 data cache"),
        ("L1-dcache-load-misses", Cache(0x10000), "Loads that missed the L1 data cache"),
        ("L1-dcache-stores", Cache(0x00100), "Stores to the L1 data cache"),
        ("L1-dcache-store-misses", Cache(0x10100), "Stores that missed the L1 data cache"),
        ("L1-dcache-prefetches", Cache(0x00200), "Prefetches into the L1 data cache"),
        ("L1-icache-loads", Cache(0x00001), "Fetches from the instruction cache"),
        ("L1-icache-load-misses", Cache(0x10001), "Fetches that missed the instruction cache"),
        ("LLC-loads", Cache(0x00002), "Loads from the last-level cache"),
        ("LLC-load-misses", Cache(0x10002), "Loads that missed the last-level cache"),
        ("LLC-stores", Cache(0x00102), "Stores to the last-level cache"),
        ("LLC-store-misses", Cache(0x10102), "Stores that missed the last-level cache"),
        ("dTLB-loads", Cache(0x00003), "Loads that looked up the data TLB"),
        ("dTLB-load-misses", Cache(0x10003), "Loads that walked the page tables"),
        ("dTLB-stores", Cache(0x00103), "Stores that looked up the data TLB"),
        ("dTLB-store-misses", Cache(0x10103), "Stores that walked the page tables"),
        ("iTLB-loads", Cache(0x00004), "Look-ups in the instruction TLB"),
        ("iTLB-load-misses", Cache(0x10004), "Fetches that walked the page tables"),
        ("branch-loads", Cache(0x00005), "Look-ups in the branch predictor"),
        ("branch-load-misses", Cache(0x10005), "Misses of the branch predictor"),
        ("cpu-clock", Software(0), "Nanoseconds: on a CPU, wall time, busy or not"),
        ("task-clock", Software(1), "Nanoseconds that a target ran"),
        ("page-faults faults", Software(2), "Page faults"),
        ("context-switches cs", Software(3), "Context switches"),
        ("cpu-migrations migrations", Software(4), "Moves of a task to another CPU"),
        ("minor-faults", Software(5), "Page faults served from memory"),
        ("major-faults", Software(6), "Page faults that waited for I/O"),
    ]
};

pub fn generic(name: &str) -> Option<Generic> {
    let name = name.replace('_', "-");
    let known = |names: &str| names.split(' ').any(|known| known.eq_ignore_ascii_case(&name));
    GENERIC_NAMES.iter().find(|entry| known(entry.0)).map(|entry| entry.1)
}
