//! The machine that k10top runs on, read from `/proc` and `/sys` under a root that tests can
//! replace.

mod accounts;
pub mod affinity;
pub mod caller;
mod cgroup;
pub mod clock;
mod family;
mod identity;
mod pmu;
pub mod poll;
pub mod privilege;
mod proc_stat;
pub mod process;
mod topology;
mod tracefs;

use std::fs;
use std::path::{Path, PathBuf};

pub use accounts::{Accounts, Circumstances, Known, Ran};
pub use cgroup::{Cgroup, CgroupChange};
pub use family::{Family, Root, Spent};
pub use identity::Identity;
use perf_event_open_sys::bindings::PERF_PMU_TYPE_SHIFT;
pub use pmu::{Config, ConfigWord, Pmu};
pub use proc_stat::{CpuState, CpuTimes, ProcStat, USER_TICK};
pub use topology::Topology;
pub use tracefs::Tracefs;

use crate::catalog::Chip;
use crate::model::{Machine, index_type};
use crate::slots::{self, Mask};

index_type! {
    /// An index into a host's core PMUs. Only a hybrid chip has more than one.
    CorePmuId(u8)
}

/// Intel's fixed counters. Their slot numbers follow those of the general ones, in this order.
#[derive(Clone, Copy, Debug)]
pub enum FixedCounter {
    Instructions,
    Cycles,
    ReferenceCycles,
}

/// A file's text without its line end, or the NUL bytes that some PMUs pad it with. The names of
/// processes and hosts are bytes, and need not be UTF-8.
fn read(path: impl AsRef<Path>) -> Option<String> {
    let bytes = fs::read(path).ok()?;
    Some(
        String::from_utf8_lossy(&bytes)
            .split('\0')
            .next()?
            .trim()
            .to_owned(),
    )
}

fn read_list(path: impl AsRef<Path>) -> Option<Vec<u32>> {
    crate::text::parse_list(&read(path)?).ok()
}

/// What is known of the machine at the start.
#[derive(Clone, Debug)]
pub struct Host {
    pub root: PathBuf,
    pub identity: Identity,
    pub chip: &'static Chip,
    pub topology: Topology,
    pub pmus: Vec<Pmu>,
    /// General slots of a core.
    pub slots: u8,
    /// Whether instructions and cycles have counters of their own. A hypervisor may withhold them.
    pub has_fixed_counters: bool,
    /// Whether the NMI watchdog was on at the start.
    pub is_watchdog_on: bool,
}

impl Host {
    pub const WATCHDOG: &str = "proc/sys/kernel/nmi_watchdog";

    pub fn read(root: &Path) -> anyhow::Result<Self> {
        let identity = Identity::read(root);
        let chip = Chip::identify(&identity.vendor, identity.family, identity.model);
        let pmus = Pmu::read_all(root);
        let topology = Topology::read(root, &pmus)?;
        let mut host = Self {
            root: root.into(),
            identity,
            chip,
            topology,
            pmus,
            slots: chip.slots,
            has_fixed_counters: chip.fixed_counters,
            is_watchdog_on: false,
        };
        // Hypervisors hide the extended bank, which leaves the four legacy slots.
        if chip.is("amd") && !host.has_flag("perfctr_core") {
            host.slots = 4;
        }
        host.is_watchdog_on = host.is_watchdog_on_now();
        Ok(host)
    }

    /// A typical machine with this chip: one CPU for each kind of core, and the watchdog on.
    pub fn typical(chip: &'static Chip) -> Self {
        let mut pmus: Vec<Pmu> = chip
            .pmus
            .iter()
            .map(|description| Pmu::assumed(description))
            .collect();
        let mut cpu_count = 0;
        for pmu in pmus.iter_mut().filter(|pmu| pmu.is_core()) {
            pmu.cpus = Some(vec![cpu_count]);
            cpu_count += 1;
        }
        Self {
            root: "/nonexistent".into(),
            identity: Identity {
                name: chip.title.clone(),
                ..Identity::default()
            },
            chip,
            topology: Topology::flat(cpu_count),
            pmus,
            slots: chip.slots,
            has_fixed_counters: chip.fixed_counters,
            is_watchdog_on: true,
        }
    }

    /// The host as it is now that CPUs have come online. Its PMUs keep their order.
    pub fn with_current_cpus(&self) -> anyhow::Result<Self> {
        let mut host = self.clone();
        for pmu in &mut host.pmus {
            pmu.add_current_cpus();
        }
        host.topology = Topology::read(&host.root, &host.pmus)?;
        Ok(host)
    }

    /// Adds what direct register access can count even where the kernel's perf drivers are missing.
    pub fn assume_registers(&mut self) {
        let clocks = if self.has_flag("aperfmperf") {
            "msr:tsc,aperf,mperf"
        } else {
            "msr:tsc"
        };
        self.pmus.retain(|pmu| !pmu.is_clocks());
        self.pmus.push(Pmu::assumed(clocks));
        if !self.has_counters() {
            self.pmus.push(Pmu::assumed("cpu"));
        }
    }

    /// The text of a small file in `/proc` or `/sys`.
    pub fn setting(&self, path: &str) -> Option<String> {
        read(self.root.join(path))
    }

    pub fn is_watchdog_on_now(&self) -> bool {
        self.setting(Self::WATCHDOG)
            .is_some_and(|value| value != "0")
    }

    pub fn has_flag(&self, flag: &str) -> bool {
        self.identity.flags.split(' ').any(|own| own == flag)
    }

    pub fn is_virtual(&self) -> bool {
        self.has_flag("hypervisor")
    }

    /// None in most virtual machines, and one for each kind of core on a hybrid chip. The kernel
    /// also has one for E-cores that the chip was sold without.
    pub fn core_pmus(&self) -> impl Iterator<Item = &Pmu> {
        self.pmus.iter().filter(|pmu| pmu.is_core())
    }

    pub fn core_pmus_enumerated(&self) -> impl Iterator<Item = (CorePmuId, &Pmu)> {
        self.core_pmus()
            .enumerate()
            .map(|(index, pmu)| (index.into(), pmu))
    }

    pub fn core_pmu(&self, id: CorePmuId) -> Option<&Pmu> {
        self.core_pmus().nth(id.into())
    }

    pub fn core_pmu_of(&self, cpu: u32) -> CorePmuId {
        self.core_pmus()
            .position(|pmu| pmu.serves(cpu))
            .unwrap_or(0)
            .into()
    }

    pub fn has_counters(&self) -> bool {
        self.core_pmus().next().is_some()
    }

    /// The general slots of a core, or 0 where the kernel has found no counters.
    pub fn usable_slots(&self) -> u8 {
        if self.has_counters() { self.slots } else { 0 }
    }

    /// The `config` of one of the kernel's generic events. On a hybrid chip it also names the PMU.
    pub fn generic_config(&self, event: u64, pmu: CorePmuId) -> Config {
        match self.core_pmu(pmu) {
            Some(pmu) if self.core_pmus().count() > 1 => {
                Config::of(event | u64::from(pmu.pmu_type) << PERF_PMU_TYPE_SHIFT)
            }
            _ => Config::of(event),
        }
    }

    pub fn is_general_slot(&self, slot: u8) -> bool {
        slot < self.slots
    }

    pub fn fixed_slot(&self, counter: FixedCounter) -> u8 {
        self.slots + counter as u8
    }

    /// The general slots, and the fixed ones if the chip has them.
    pub fn all_slots(&self) -> Mask {
        if self.has_fixed_counters {
            slots::first(self.fixed_slot(FixedCounter::ReferenceCycles) + 1)
        } else {
            slots::first(self.slots)
        }
    }

    /// The slot that the watchdog holds when it is on.
    pub fn watchdog_slot(&self) -> u8 {
        if self.has_fixed_counters {
            self.fixed_slot(FixedCounter::Cycles)
        } else {
            0
        }
    }

    /// The machine for a stream's header. `cpus` are the watched ones, by rising number.
    pub fn describe(&self, cpus: &[u32]) -> Machine {
        let model = if self.identity.name.is_empty() {
            &self.chip.title
        } else {
            &self.identity.name
        };
        Machine {
            chip: self.chip.name.clone(),
            model: model.clone(),
            host: self.setting("proc/sys/kernel/hostname").unwrap_or_default(),
            kernel: self
                .setting("proc/sys/kernel/osrelease")
                .unwrap_or_default(),
            cpus: cpus
                .iter()
                .filter_map(|&id| self.topology.cpu(id))
                .cloned()
                .collect(),
        }
    }
}
