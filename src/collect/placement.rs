//! Chooses the CPU that k10top's threads stay on: a quiet one, away from those that are measured.

use crate::host::{Topology, affinity};
use crate::model::{Busy, Interval, Level, MILLISECOND, Nanos};

/// A CPU that has not idled for this long is busy, whatever it did before.
const BUSY_STREAK: Nanos = 25 * MILLISECOND;
/// Over a shorter interval, busy time is mostly the kernel's rounding to 10 ms.
const MIN_TELLING_SPAN: Nanos = 50 * MILLISECOND;
/// We stay on a core whose load is at most this. Loads are in percent of a CPU.
const TOLERATED_LOAD: i32 = 40;
/// We move only to a core whose load is lower by this much.
const WORTHWHILE_GAIN: i32 = 30;
/// Our own CPU time is taken off our core's load, up to this much: a core that is fully busy must
/// always count as one to leave.
const MAX_OWN_LOAD: i32 = 50;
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
    /// `isolcpus` or `nohz_full` keeps it free for other work.
    Isolated,
    SiblingOfPinned,
    Pinned,
}

/// The CPUs that k10top may stay on, and the one that it is on.
#[derive(Debug, Default)]
pub struct Placement {
    candidates: Vec<Candidate>,
    /// An index into the candidates.
    current: usize,
    /// By CPU number: its busy time since it last idled.
    busy_streaks: Vec<Nanos>,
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
        // The scheduler has just put us on a CPU that was idle. If that is no candidate, any will
        // do until the first loads are known.
        let here = affinity::current_cpu();
        let current = candidates
            .iter()
            .position(|candidate| candidate.cpu == here)
            .unwrap_or(0);
        Self {
            candidates,
            current,
            busy_streaks: Vec::new(),
        }
    }

    /// Moves our threads to the current choice.
    pub fn move_threads(&self) {
        if let Some(candidate) = self.candidates.get(self.current) {
            affinity::move_home(candidate.cpu);
        }
    }

    /// Moves if our core has become busy and another is clearly quieter. `busy` is by CPU number.
    pub(super) fn move_if_busy(&mut self, busy: &[Busy], last: &Interval) {
        self.busy_streaks.resize(busy.len(), 0);
        for (streak, busy) in self.busy_streaks.iter_mut().zip(busy) {
            let has_idled = busy.busy < busy.span as i64;
            *streak = if has_idled { 0 } else { *streak + busy.span };
        }
        let Some(here) = self.candidates.get(self.current) else {
            return;
        };
        let own_load = (100 * last.overhead.cpu_time / last.length.max(1)) as i32;
        let load_here = self.load_of_core(here, busy) - own_load.min(MAX_OWN_LOAD);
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
            self.move_threads();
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
        if self.busy_streaks[cpu as usize] >= BUSY_STREAK {
            return Some(100);
        }
        let recent = busy.recent.percent().unwrap_or(0.0) as i32;
        if busy.span < MIN_TELLING_SPAN {
            return Some(recent);
        }
        Some(recent.max((100 * busy.busy / busy.span as i64) as i32))
    }
}
