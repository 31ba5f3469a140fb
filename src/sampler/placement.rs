//! Keeps k10top's threads together on one quiet CPU, and away from those that are measured.
//!
//! Together, a consumer is woken without an interrupt and finds the sample in its cache.

use std::sync::{Mutex, PoisonError};

use nix::sched::{CpuSet, sched_getcpu, sched_setaffinity};
use nix::unistd::{Pid, gettid};

use crate::host::Topology;
use crate::model::{Busy, Level};

/// Its CPU, and the threads that follow it.
static THREADS: Mutex<(Option<u32>, Vec<Pid>)> = Mutex::new((None, Vec::new()));

/// A CPU that has not idled for this long is busy, whatever it did before.
const UNBROKEN_NS: i64 = 25_000_000;

/// False if the CPU or the thread has gone, and the scheduler's choice stands.
pub(super) fn pin(thread: Pid, cpu: u32) -> bool {
    let mut set = CpuSet::new();
    set.set(cpu as usize).and_then(|()| sched_setaffinity(thread, &set)).is_ok()
}

/// Makes the calling thread one that is moved, until the result is dropped.
pub fn enlist() -> impl Drop {
    struct Enlisted(Pid);
    impl Drop for Enlisted {
        fn drop(&mut self) {
            THREADS.lock().unwrap_or_else(PoisonError::into_inner).1.retain(|&thread| thread != self.0);
        }
    }
    let mut threads = THREADS.lock().unwrap_or_else(PoisonError::into_inner);
    threads.0.into_iter().for_each(|cpu| _ = pin(gettid(), cpu));
    threads.1.push(gettid());
    Enlisted(gettid())
}

#[derive(Debug, Default)]
pub struct Placement {
    /// The CPUs that we may use, each with the others of its core.
    choices: Vec<(u32, Vec<u32>)>,
    current: usize,
    /// By CPU number: busy time since it last idled.
    unbroken: Vec<i64>,
}

impl Placement {
    /// `allowed` is our affinity; `pinned` are the CPUs of the benchmark.
    pub fn new(topology: &Topology, allowed: &[u32], pinned: &[u32]) -> Self {
        let near = topology.with_siblings(pinned);
        let cost = |cpu: &u32| (pinned.contains(cpu), near.contains(cpu), topology.isolated.contains(cpu));
        let (least, cores) = (allowed.iter().map(cost).min(), topology.sets(Level::Core));
        let core = |cpu: u32| topology.cpu(cpu).and_then(|cpu| cores.get(&cpu.core?)).cloned().unwrap_or(vec![cpu]);
        let choices: Vec<_> =
            allowed.iter().filter(|cpu| Some(cost(cpu)) == least).map(|&cpu| (cpu, core(cpu))).collect();
        // The scheduler has just put us on a CPU that was idle.
        let current = choices.iter().position(|choice| Ok(choice.0 as usize) == sched_getcpu()).unwrap_or(0);
        Self { choices, current, unbroken: Vec::new() }
    }

    /// Moves the enlisted threads to the current choice.
    pub fn settle(&self) {
        if let Some(&(cpu, _)) = self.choices.get(self.current) {
            let mut threads = THREADS.lock().unwrap_or_else(PoisonError::into_inner);
            threads.0 = Some(cpu);
            threads.1.iter().for_each(|&thread| _ = pin(thread, cpu));
        }
    }

    /// Moves if our core has become busy and another is clearly quieter. `own` is our share of a CPU, in percent.
    pub(super) fn review(&mut self, busy: &[Busy], own: i32) {
        self.unbroken.resize(busy.len(), 0);
        for (unbroken, busy) in self.unbroken.iter_mut().zip(busy) {
            *unbroken = if busy.busy >= busy.span as i64 { *unbroken + busy.busy } else { 0 };
        }
        let load = |cpu: u32| match busy.get(cpu as usize) {
            Some(busy) if busy.gap.is_none() && self.unbroken[cpu as usize] < UNBROKEN_NS => {
                let last = (100 * busy.busy / busy.span.max(1) as i64) as i32;
                i32::from(busy.recent.unwrap_or(0) / 100).max(if busy.span as i64 >= 2 * UNBROKEN_NS {
                    last
                } else {
                    0
                })
            }
            Some(busy) if busy.gap.is_none() => 100,
            _ => 400,
        };
        // A busy sibling shares the caches with us, but is not preempted.
        let crowding = |(cpu, core): &(u32, Vec<u32>)| {
            load(*cpu) + core.iter().filter(|other| *other != cpu).map(|&other| load(other) % 400 / 2).sum::<i32>()
        };
        let Some(here) =
            self.choices.get(self.current).map(|choice| crowding(choice) - own.min(50)).filter(|&here| here > 40)
        else {
            return;
        };
        if let Some((at, _)) = self
            .choices
            .iter()
            .map(crowding)
            .enumerate()
            .min_by_key(|choice| choice.1)
            .filter(|best| best.1 + 30 < here)
        {
            self.current = at;
            self.settle();
        }
    }
}
