//! Which CPUs exist and what they share. It comes from the kernel's lists, never from arithmetic on CPU numbers.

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
struct Numbering {
    of: HashMap<u32, u32>,
    next: u32,
}

impl Numbering {
    fn number(&mut self, cpu: u32, members: impl FnOnce() -> Option<Vec<u32>>) -> Option<u32> {
        if !self.of.contains_key(&cpu) {
            for member in members()?.into_iter().chain([cpu]) {
                self.of.entry(member).or_insert(self.next);
            }
            self.next += 1;
        }
        self.of.get(&cpu).copied()
    }
}

impl Topology {
    pub fn read(root: &Path, pmus: &[Pmu]) -> anyhow::Result<Self> {
        let system = root.join("sys/devices/system");
        let ids = match read_list(system.join("cpu/present")).filter(|ids| !ids.is_empty()) {
            Some(ids) => ids,
            None => ProcStat::labels(root).context("cannot list the CPUs from /sys or /proc/stat; mount them")?,
        };
        let mut nodes = HashMap::new();
        for node in read_list(system.join("node/online")).unwrap_or_default() {
            let cpus = read_list(system.join(format!("node/node{node}/cpulist"))).unwrap_or_default();
            nodes.extend(cpus.into_iter().map(|cpu| (cpu, node)));
        }
        let [mut cores, mut l2s, mut l3s, mut sockets] = <[Numbering; 4]>::default();
        let cpus = ids.into_iter().map(|id| {
            let folder = system.join(format!("cpu/cpu{id}"));
            let cache = |level: usize| {
                // The usual index is the level.
                let mut indices =
                    [level, 0, 1, 2, 3, 4].into_iter().map(|index| folder.join(format!("cache/index{index}")));
                read_list(
                    indices.find(|index| read(index.join("level")) == Some(level.to_string()))?.join("shared_cpu_list"),
                )
            };
            let socket = sockets.number(id, || read_list(folder.join("topology/core_siblings_list")));
            let kind = |name: &str| pmus.iter().any(|pmu| pmu.name == name && pmu.serves(id));
            Cpu {
                id,
                core: cores.number(id, || read_list(folder.join("topology/thread_siblings_list"))),
                l2: l2s.number(id, || cache(2)),
                l3: l3s.number(id, || cache(3)),
                node: nodes.get(&id).copied().or(nodes.is_empty().then_some(0)),
                socket,
                kind: kind("cpu_core").then_some('P').or(kind("cpu_atom").then_some('E')),
            }
        });
        let isolated =
            ["cpu/isolated", "cpu/nohz_full"].iter().filter_map(|file| read_list(system.join(file))).flatten();
        Ok(Self { cpus: cpus.collect(), isolated: isolated.collect() })
    }

    pub(super) fn flat(count: u32) -> Self {
        let one = Some(0);
        let cpu = |id| Cpu { id, core: Some(id), l2: one, l3: one, node: one, socket: one, kind: None };
        Self { cpus: (0..count).map(cpu).collect(), isolated: Vec::new() }
    }

    pub fn ids(&self) -> Vec<u32> {
        self.cpus.iter().map(|cpu| cpu.id).collect()
    }

    pub fn cpu(&self, id: u32) -> Option<&Cpu> {
        self.cpus.binary_search_by_key(&id, |cpu| cpu.id).ok().map(|at| &self.cpus[at])
    }

    /// The CPUs of each core, cache, node or socket.
    pub fn sets(&self, level: Level) -> BTreeMap<u32, Vec<u32>> {
        let mut sets: BTreeMap<u32, Vec<u32>> = BTreeMap::new();
        self.cpus
            .iter()
            .filter_map(|cpu| Some((cpu.at(level)?, cpu.id)))
            .for_each(|(at, id)| sets.entry(at).or_default().push(id));
        sets
    }

    /// `cpus` and their SMT siblings.
    pub fn with_siblings(&self, cpus: &[u32]) -> Vec<u32> {
        let cores = self.sets(Level::Core).into_values().filter(|core| core.iter().any(|cpu| cpus.contains(cpu)));
        let all: std::collections::BTreeSet<u32> = cores.flatten().chain(cpus.iter().copied()).collect();
        all.into_iter().collect()
    }

    pub fn has_smt(&self) -> bool {
        self.sets(Level::Core).values().any(|core| core.len() > 1)
    }

    /// True only if the kernel lists caches, and no L3 among them.
    pub fn lacks_l3(&self) -> bool {
        self.cpus.iter().any(|cpu| cpu.l2.is_some()) && self.cpus.iter().all(|cpu| cpu.l3.is_none())
    }
}
