//! Which CPUs a thread may run on, and the one CPU on which k10top's own threads stay together.
//!
//! Together, a consumer is woken without an interrupt and finds the sampler's data in its cache.

use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Context;
use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use nix::unistd::{Pid, gettid};

pub const THIS_THREAD: Pid = Pid::from_raw(0);

pub fn current_cpu() -> u32 {
    sched_getcpu().unwrap_or(0) as u32
}

pub fn cpu_set(cpus: &[u32]) -> anyhow::Result<CpuSet> {
    let mut set = CpuSet::new();
    for &cpu in cpus {
        set.set(cpu as usize)
            .context("--pin takes CPUs up to 1023")?;
    }
    Ok(set)
}

pub fn cpus_in(set: &CpuSet) -> Vec<u32> {
    let members = (0..CpuSet::count()).filter(|&cpu| set.is_set(cpu) == Ok(true));
    members.map(|cpu| cpu as u32).collect()
}

/// False if the CPU or the thread has gone, and the scheduler's choice stands.
pub fn pin(thread: Pid, cpu: u32) -> bool {
    cpu_set(&[cpu]).is_ok_and(|set| sched_setaffinity(thread, &set).is_ok())
}

/// Those of `cpus` that no command of ours can run on: they are offline, or outside our cpuset. The
/// kernel drops them from an affinity without a word.
pub fn out_of_reach(cpus: &[u32]) -> anyhow::Result<Vec<u32>> {
    let before = sched_getaffinity(THIS_THREAD)?;
    // With our own CPUs in the set, asking does not move us.
    sched_setaffinity(THIS_THREAD, &cpu_set(&[cpus, &cpus_in(&before)].concat())?)?;
    let granted = cpus_in(&sched_getaffinity(THIS_THREAD)?);
    sched_setaffinity(THIS_THREAD, &before)?;
    Ok(cpus
        .iter()
        .copied()
        .filter(|cpu| !granted.contains(cpu))
        .collect())
}

/// The one CPU on which k10top's threads stay, away from the benchmark.
struct HomeCpu {
    cpu: Option<u32>,
    threads: Vec<Pid>,
}

fn home() -> MutexGuard<'static, HomeCpu> {
    static HOME: Mutex<HomeCpu> = Mutex::new(HomeCpu {
        cpu: None,
        threads: Vec::new(),
    });
    HOME.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Moves every thread that holds an [`OnHomeCpu`] to this CPU, and those that will.
pub fn move_home(cpu: u32) {
    let mut home = home();
    home.cpu = Some(cpu);
    for &thread in &home.threads {
        pin(thread, cpu);
    }
}

/// While it lives, the thread that made it follows k10top's home CPU.
pub struct OnHomeCpu(Pid);

impl OnHomeCpu {
    pub fn enter() -> Self {
        let thread = gettid();
        let mut home = home();
        if let Some(cpu) = home.cpu {
            pin(thread, cpu);
        }
        home.threads.push(thread);
        Self(thread)
    }
}

impl Drop for OnHomeCpu {
    fn drop(&mut self) {
        home().threads.retain(|&thread| thread != self.0);
    }
}
