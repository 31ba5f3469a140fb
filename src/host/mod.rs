//! The machine that k10top runs on, read from `/proc` and `/sys` under a root that tests can replace.

pub mod caller;
mod cgroup;
mod family;
mod pmu;
pub mod privilege;
mod proc_stat;
pub mod process;
mod topology;

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

pub use cgroup::{Cgroup, CgroupChange};
pub use family::{Family, Root, Spent};
pub use pmu::Pmu;
pub use proc_stat::{CpuState, CpuTimes, ProcStat, USER_TICK_NS};
pub use topology::Topology;

use crate::catalog::Chip;
use crate::model::Machine;
use crate::slots::{self, Mask};

/// A file's text without its line end, or the NUL bytes that some PMUs pad it with. The names of processes and
/// hosts are bytes, and need not be UTF-8.
fn read(path: impl AsRef<Path>) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).split('\0').next()?.trim().to_owned())
}

fn read_list(path: impl AsRef<Path>) -> Option<Vec<u32>> {
    crate::text::parse_list(&read(path)?).ok()
}

/// The first CPU's entry in `/proc/cpuinfo`. Its flags honour the kernel's quirks, which CPUID does not.
#[derive(Clone, Debug, Default)]
pub struct Identity {
    pub vendor: String,
    pub family: u32,
    pub model: u32,
    pub name: String,
    flags: String,
}

#[derive(Clone, Debug)]
pub struct Host {
    pub root: PathBuf,
    pub identity: Identity,
    pub chip: &'static Chip,
    pub topology: Topology,
    pub pmus: Vec<Pmu>,
    /// General slots of a core.
    pub slots: u8,
    /// Whether the NMI watchdog was on at the start.
    pub watchdog: bool,
}

impl Host {
    pub const WATCHDOG: &str = "proc/sys/kernel/nmi_watchdog";

    pub fn read(root: &Path) -> anyhow::Result<Self> {
        let mut identity = Identity::default();
        let lines = File::open(root.join("proc/cpuinfo")).into_iter().flat_map(|file| BufReader::new(file).lines());
        for line in lines.map_while(Result::ok).take_while(|line| !line.is_empty()) {
            match line.split_once(':').map(|(key, value)| (key.trim(), value.trim())) {
                Some(("vendor_id", value)) => identity.vendor = value.into(),
                Some(("cpu family", value)) => identity.family = value.parse().unwrap_or(0),
                Some(("model", value)) => identity.model = value.parse().unwrap_or(0),
                Some(("model name", value)) => identity.name = value.into(),
                Some(("flags", value)) => identity.flags = value.into(),
                _ => {}
            }
        }
        let (chip, pmus) = (Chip::identify(&identity.vendor, identity.family, identity.model), Pmu::read_all(root));
        let topology = Topology::read(root, &pmus)?;
        let mut host = Self { root: root.into(), identity, chip, topology, pmus, slots: chip.slots, watchdog: false };
        // Hypervisors hide the extended bank.
        if chip.is("amd") && !host.has_flag("perfctr_core") {
            host.slots = 4;
        }
        host.watchdog = host.watchdog_now();
        Ok(host)
    }

    /// A typical machine with this chip: one CPU for each kind of core, and the watchdog on.
    pub fn typical(chip: &'static Chip) -> Self {
        let mut pmus: Vec<Pmu> = chip.pmus.iter().map(|description| Pmu::assumed(description)).collect();
        let cores = (0..).zip(pmus.iter_mut().filter(|pmu| pmu.is_core())).map(|(cpu, pmu)| pmu.cpus = Some(vec![cpu]));
        let topology = Topology::flat(cores.count() as u32);
        let identity = Identity { name: chip.title.clone(), ..Identity::default() };
        Self { root: "/nonexistent".into(), identity, chip, topology, pmus, slots: chip.slots, watchdog: true }
    }

    /// Adds what direct register access can count even where the kernel's perf drivers are missing.
    pub fn assume_registers(&mut self) {
        let clocks = if self.has_flag("aperfmperf") { "msr:tsc,aperf,mperf" } else { "msr:tsc" };
        self.pmus.retain(|pmu| pmu.name != "msr");
        self.pmus.push(Pmu::assumed(clocks));
        if self.cores().next().is_none() {
            self.pmus.push(Pmu::assumed("cpu"));
        }
    }

    pub fn setting(&self, path: &str) -> Option<String> {
        read(self.root.join(path))
    }

    pub fn watchdog_now(&self) -> bool {
        self.setting(Self::WATCHDOG).is_some_and(|value| value != "0")
    }

    pub fn has_flag(&self, flag: &str) -> bool {
        self.identity.flags.split(' ').any(|own| own == flag)
    }

    /// Whether a preset's `chips` entry applies here.
    pub fn is(&self, tag: &str) -> bool {
        match tag {
            "no-l3" => self.topology.lacks_l3(),
            "avx512" => self.chip.is("intel-big") && self.has_flag("avx512f"),
            "intel-smt" => self.chip.is("intel") && self.topology.has_smt(),
            _ => self.chip.is(tag),
        }
    }

    /// The core PMUs: none in most virtual machines, two on a hybrid chip.
    pub fn cores(&self) -> impl Iterator<Item = &Pmu> {
        self.pmus.iter().filter(|pmu| pmu.is_core())
    }

    /// Which of `cores` serves this CPU.
    pub fn core_of(&self, cpu: u32) -> usize {
        self.cores().position(|pmu| pmu.serves(cpu)).unwrap_or(0)
    }

    /// Intel's fixed counters follow the general ones: instructions, cycles, reference cycles.
    pub fn all_slots(&self) -> Mask {
        slots::first(self.slots + if self.chip.fixed_counters { 3 } else { 0 })
    }

    /// The slot that the watchdog holds when it is on.
    pub fn watchdog_slot(&self) -> u8 {
        if self.chip.fixed_counters { self.slots + 1 } else { 0 }
    }

    pub fn describe(&self, cpus: &[u32]) -> Machine {
        Machine {
            chip: self.chip.name.clone(),
            model: if self.identity.name.is_empty() { self.chip.title.clone() } else { self.identity.name.clone() },
            host: self.setting("proc/sys/kernel/hostname").unwrap_or_default(),
            kernel: self.setting("proc/sys/kernel/osrelease").unwrap_or_default(),
            cpus: self.topology.cpus.iter().filter(|cpu| cpus.binary_search(&cpu.id).is_ok()).cloned().collect(),
        }
    }
}
