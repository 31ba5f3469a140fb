//! Asks the kernel how many counters a core has. A hypervisor may give fewer than the chip has.

use std::os::fd::OwnedFd;

use nix::errno::Errno;
use perf_event_open_sys::bindings::{PERF_COUNT_HW_CPU_CYCLES, PERF_COUNT_HW_INSTRUCTIONS};

use super::members::{filler, generic_event, leader_attributes, member_attributes};
use crate::backend::Encoding;
use crate::host::{Host, affinity};
use crate::sys::perf::{self, Observed};

/// Lowers the host's slots to those that the kernel has. It counts nothing, and needs no privilege.
/// Where the kernel does not tell, the chip's number stays.
pub fn fit_slots_to_kernel(host: &mut Host) {
    // Opening an event makes the kernel stop and restart the CPU's counters, so it is not done
    // where the answer is known.
    let is_known = host.chip.is_listed() && !host.is_virtual();
    if is_known || !host.has_counters() {
        return;
    }
    let cpu = affinity::current_cpu();
    let any_slot = filler(host, cpu);
    let Some(mut group) = ProbeGroup::open(&any_slot, cpu) else {
        return;
    };
    for slots in 1..host.slots {
        if group.refuses(&any_slot) {
            host.slots = slots;
            break;
        }
    }
    if host.has_fixed_counters {
        // The general slots are full, so these fit only into counters of their own.
        host.has_fixed_counters = [PERF_COUNT_HW_INSTRUCTIONS, PERF_COUNT_HW_CPU_CYCLES]
            .into_iter()
            .all(|event| !group.refuses(&generic_event(host, event, cpu)));
    }
}

/// A group that is never enabled. The kernel refuses a member for which a core has no counter left.
struct ProbeGroup {
    // Members are closed before their leader, or they would start to count on their own.
    members: Vec<OwnedFd>,
    leader: OwnedFd,
    observed: Observed<'static>,
}

impl ProbeGroup {
    fn open(event: &Encoding, cpu: u32) -> Option<Self> {
        // The first event on a thread waits some 15 ms, so the CPU is tried first.
        for observed in [Observed::Cpu(cpu), Observed::THIS_THREAD] {
            if let Ok(leader) = perf::open(leader_attributes(event), observed, None) {
                return Some(Self {
                    members: Vec::new(),
                    leader,
                    observed,
                });
            }
        }
        None
    }

    /// Adds the event if it fits.
    fn refuses(&mut self, event: &Encoding) -> bool {
        match perf::open(member_attributes(event), self.observed, Some(&self.leader)) {
            Ok(member) => {
                self.members.push(member);
                false
            }
            Err(error) => error == Errno::EINVAL,
        }
    }
}
