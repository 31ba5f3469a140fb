//! Which CPUs exist and what they share. It comes from the kernel's lists, never from arithmetic on
//! CPU numbers.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use anyhow::Context;

use super::{Pmu, ProcStat, read, read_list};
use crate::model::{Cpu, Level};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Topology {
    /// All that are present, online or not, by rising number.
    pub cpus: Vec<Cpu>,
    /// Those that `isolcpus` or `nohz_full` keep free.
    pub isolated: Vec<u32>,
}

/// Numbers sets of CPUs in the order of their first members, and reads each set once.
#[derive(Default)]
struct SetNumbers {
    by_cpu: HashMap<u32, u32>,
    next: u32,
}

impl SetNumbers {
    fn number_of(&mut self, cpu: u32, read_set: impl FnOnce() -> Option<Vec<u32>>) -> Option<u32> {
        if !self.by_cpu.contains_key(&cpu) {
            for member in read_set()?.into_iter().chain([cpu]) {
                self.by_cpu.entry(member).or_insert(self.next);
            }
            self.next += 1;
        }
        self.by_cpu.get(&cpu).copied()
    }
}

/// Each CPU's NUMA node. It is empty on a kernel without NUMA.
fn read_nodes(system: &Path) -> HashMap<u32, u32> {
    let mut nodes = HashMap::new();
    for node in read_list(system.join("node/online")).unwrap_or_default() {
        let cpus = read_list(system.join(format!("node/node{node}/cpulist")));
        for cpu in cpus.unwrap_or_default() {
            nodes.insert(cpu, node);
        }
    }
    nodes
}

/// The CPUs that share a CPU's cache of this level.
fn read_cache_sharers(cpu_folder: &Path, level: usize) -> Option<Vec<u32>> {
    // The usual index is the level.
    for index in [level, 0, 1, 2, 3, 4] {
        let cache = cpu_folder.join(format!("cache/index{index}"));
        if read(cache.join("level")) == Some(level.to_string()) {
            return read_list(cache.join("shared_cpu_list"));
        }
    }
    None
}

impl Topology {
    pub fn read(root: &Path, pmus: &[Pmu]) -> anyhow::Result<Self> {
        let system = root.join("sys/devices/system");
        let ids = match read_list(system.join("cpu/present")) {
            Some(ids) if !ids.is_empty() => ids,
            _ => ProcStat::labels(root)
                .context("cannot list the CPUs from /sys or /proc/stat; mount them")?,
        };
        let nodes = read_nodes(&system);
        let [mut cores, mut l2s, mut l3s, mut sockets] = <[SetNumbers; 4]>::default();
        let online = read_list(system.join("cpu/online"));
        let kinds_of_core = pmus.iter().filter(|pmu| pmu.is_core() && pmu.has_cpus());
        let is_hybrid = kinds_of_core.count() > 1;
        let mut topology = Self::default();
        for id in ids {
            let folder = system.join(format!("cpu/cpu{id}"));
            let siblings = |file: &str| read_list(folder.join("topology").join(file));
            let core = cores.number_of(id, || siblings("thread_siblings_list"));
            // A container may list CPUs as offline that it only keeps us from.
            let is_offline =
                core.is_none() && online.as_ref().is_some_and(|cpus| !cpus.contains(&id));
            topology.cpus.push(Cpu {
                id,
                core,
                never_online: is_offline,
                l2: l2s.number_of(id, || read_cache_sharers(&folder, 2)),
                l3: l3s.number_of(id, || read_cache_sharers(&folder, 3)),
                node: if nodes.is_empty() {
                    Some(0)
                } else {
                    nodes.get(&id).copied()
                },
                socket: sockets.number_of(id, || siblings("core_siblings_list")),
                kind: pmus
                    .iter()
                    .filter(|pmu| is_hybrid && pmu.serves(id))
                    .find_map(Pmu::core_kind),
            });
        }
        for file in ["cpu/isolated", "cpu/nohz_full"] {
            topology
                .isolated
                .extend(read_list(system.join(file)).unwrap_or_default());
        }
        Ok(topology)
    }

    /// CPUs that are whole cores, and share everything else.
    pub(super) fn flat(count: u32) -> Self {
        let cpu = |id| Cpu {
            id,
            core: Some(id),
            l2: Some(0),
            l3: Some(0),
            node: Some(0),
            socket: Some(0),
            ..Cpu::default()
        };
        Self {
            cpus: (0..count).map(cpu).collect(),
            isolated: Vec::new(),
        }
    }

    pub fn ids(&self) -> Vec<u32> {
        self.cpus.iter().map(|cpu| cpu.id).collect()
    }

    pub fn cpu(&self, id: u32) -> Option<&Cpu> {
        let position = self.cpus.binary_search_by_key(&id, |cpu| cpu.id).ok()?;
        Some(&self.cpus[position])
    }

    /// The length of a list that is indexed by CPU number.
    pub fn id_limit(&self) -> usize {
        self.cpus.last().map_or(0, |cpu| cpu.id as usize + 1)
    }

    /// The CPUs of each core, cache, node or socket.
    pub fn sets(&self, level: Level) -> BTreeMap<u32, Vec<u32>> {
        let mut sets: BTreeMap<u32, Vec<u32>> = BTreeMap::new();
        for cpu in &self.cpus {
            if let Some(number) = cpu.at(level) {
                sets.entry(number).or_default().push(cpu.id);
            }
        }
        sets
    }

    /// The other CPUs of the cores that `cpus` are on.
    pub fn siblings_of(&self, cpus: &[u32]) -> Vec<u32> {
        let mut siblings = Vec::new();
        for core in self.sets(Level::Core).into_values() {
            if core.iter().any(|cpu| cpus.contains(cpu)) {
                siblings.extend(core.into_iter().filter(|cpu| !cpus.contains(cpu)));
            }
        }
        siblings
    }

    pub fn has_smt(&self) -> bool {
        self.sets(Level::Core).values().any(|core| core.len() > 1)
    }

    /// True only if the kernel lists caches, and no L3 among them.
    pub fn lacks_l3(&self) -> bool {
        self.cpus.iter().any(|cpu| cpu.l2.is_some()) && self.cpus.iter().all(|cpu| cpu.l3.is_none())
    }
}
