//! Measures what else the machine does while the runs go on.

use std::collections::BTreeMap;
use std::time::Instant;

use crate::analysis::repeats::warnings::Load;
use crate::host::clock::own_cpu_time;
use crate::host::{CpuState, Host, ProcStat};
use crate::model::{Nanos, seconds};

pub(super) struct LoadMeter<'a> {
    host: &'a Host,
    started: Instant,
    unused_at_start: BTreeMap<u32, Nanos>,
    own_at_start: Nanos,
}

impl<'a> LoadMeter<'a> {
    pub fn start(host: &'a Host) -> Self {
        Self {
            host,
            unused_at_start: unused_time(host),
            own_at_start: own_cpu_time(),
            started: Instant::now(),
        }
    }

    /// `commands_time` is the CPU time of all that was run.
    pub fn finish(self, commands_time: Nanos) -> Load {
        let elapsed = self.started.elapsed().as_secs_f64();
        let mut busy = BTreeMap::new();
        for (cpu, unused) in unused_time(self.host) {
            if let Some(&at_start) = self.unused_at_start.get(&cpu) {
                busy.insert(cpu, elapsed - seconds(unused.saturating_sub(at_start)));
            }
        }
        let own = seconds(own_cpu_time() - self.own_at_start + commands_time);
        Load { elapsed, busy, own }
    }
}

/// Each online CPU's idle and stolen time since boot.
fn unused_time(host: &Host) -> BTreeMap<u32, Nanos> {
    let mut states = vec![CpuState::Offline; host.topology.id_limit()];
    if let Ok(mut stat) = ProcStat::open(&host.root, false) {
        stat.read(&mut states);
    }
    let mut unused = BTreeMap::new();
    for (cpu, state) in (0..).zip(states) {
        if let Some(times) = state.times() {
            unused.insert(cpu, times.idle + times.steal);
        }
    }
    unused
}
