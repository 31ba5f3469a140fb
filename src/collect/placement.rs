//! Chooses the CPU that k10top's threads stay on: a quiet one, away from those that are measured.

use crate::host::{Topology, affinity};
use crate::model::{Busy, Interval, Level, MILLISECOND, Nanos};

/// A CPU that has not idled for this long is busy, whatever it did before.
const UNBROKEN_RUN: Nanos = 25 * MILLISECOND;
/// Loads are in percent of a CPU. We move only from a core with more than the first, to one that
/// has less by the second.
const TOLERATED_LOAD: i32 = 40;
const WORTHWHILE_GAIN: i32 = 30;
/// No more than this of a CPU's load is taken to be our own.
const MOST_OWN_LOAD: i32 = 50;
/// Worse than any CPU that is known to be online.
const LOAD_OF_UNKNOWN: i32 = 400;

/// A CPU that we may use.
#[derive(Debug)]
struct Candidate {
    cpu: u32,
    /// The other CPUs of its core.
    siblings: Vec<u32>,
}

/// How much we would disturb on a CPU, least first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Disturbance {
    None,
    Isolated,
    SiblingOfPinned,
    Pinned,
}

#[derive(Debug, Default)]
pub struct Placement {
    candidates: Vec<Candidate>,
    /// An index into the candidates.
    current: usize,
    /// By CPU number: its busy time since it last idled.
    unbroken_runs: Vec<Nanos>,
}

impl Placement {
    /// `allowed` is our affinity; `pinned` are the CPUs of the benchmark.
    pub fn new(topology: &Topology, allowed: &[u32], pinned: &[u32]) -> Self {
        let siblings_of_pinned = topology.siblings_of(pinned);
        let disturbance = |cpu: &u32| {
            if pinned.contains(cpu) {
                Disturbance::Pinned
            } else if siblings_of_pinned.contains(cpu) {
                Disturbance::SiblingOfPinned
            } else if topology.isolated.contains(cpu) {
                Disturbance::Isolated
            } else {
                Disturbance::None
            }
        };
        let least = allowed.iter().map(disturbance).min();
        let cores = topology.sets(Level::Core);
        let mut candidates = Vec::new();
        for &cpu in allowed.iter().filter(|cpu| Some(disturbance(cpu)) == least) {
            let core = topology.cpu(cpu).and_then(|cpu| cores.get(&cpu.core?));
            let siblings = core
                .into_iter()
                .flatten()
                .copied()
                .filter(|&other| other != cpu)
                .collect();
            candidates.push(Candidate { cpu, siblings });
        }
        // The scheduler has just put us on a CPU that was idle.
        let here = affinity::current_cpu();
        let current = candidates
            .iter()
            .position(|candidate| candidate.cpu == here)
            .unwrap_or(0);
        Self {
            candidates,
            current,
            unbroken_runs: Vec::new(),
        }
    }

    /// Moves our threads to the current choice.
    pub fn settle(&self) {
        if let Some(candidate) = self.candidates.get(self.current) {
            affinity::move_home(candidate.cpu);
        }
    }

    /// Moves if our core has become busy and another is clearly quieter. `busy` is by CPU number.
    pub(super) fn review(&mut self, busy: &[Busy], last: &Interval) {
        self.unbroken_runs.resize(busy.len(), 0);
        for (run, busy) in self.unbroken_runs.iter_mut().zip(busy) {
            let has_idled = busy.busy < busy.span as i64;
            *run = if has_idled { 0 } else { *run + busy.span };
        }
        let Some(here) = self.candidates.get(self.current) else {
            return;
        };
        let own_load = (100 * last.overhead.cpu_time / last.length.max(1)) as i32;
        let load_here = self.load_of_core(here, busy) - own_load.min(MOST_OWN_LOAD);
        if load_here <= TOLERATED_LOAD {
            return;
        }
        let loads = self
            .candidates
            .iter()
            .map(|candidate| self.load_of_core(candidate, busy));
        if let Some((quietest, load)) = loads.enumerate().min_by_key(|&(_, load)| load)
            && load + WORTHWHILE_GAIN < load_here
        {
            self.current = quietest;
            self.settle();
        }
    }

    /// A busy sibling counts half: it shares the caches with us, but is not preempted.
    fn load_of_core(&self, candidate: &Candidate, busy: &[Busy]) -> i32 {
        let of_siblings = candidate
            .siblings
            .iter()
            .filter_map(|&cpu| self.load_of_cpu(cpu, busy))
            .map(|load| load / 2);
        self.load_of_cpu(candidate.cpu, busy)
            .unwrap_or(LOAD_OF_UNKNOWN)
            + of_siblings.sum::<i32>()
    }

    fn load_of_cpu(&self, cpu: u32, busy: &[Busy]) -> Option<i32> {
        let busy = busy.get(cpu as usize).filter(|busy| busy.gap.is_none())?;
        if self.unbroken_runs[cpu as usize] >= UNBROKEN_RUN {
            return Some(100);
        }
        let recent = busy.recent.percent().unwrap_or(0.0) as i32;
        // A shorter interval is mostly the kernel's rounding.
        if busy.span < 2 * UNBROKEN_RUN {
            return Some(recent);
        }
        Some(recent.max((100 * busy.busy / busy.span as i64) as i32))
    }
}
