//! Tries an event on a short loop of our own. A hypervisor that filters an event lets it open and
//! count nothing, so only an event that has been seen to count can be believed when it says zero.

use std::hint::black_box;

use super::members::leader_attributes;
use crate::backend::Encoding;
use crate::sys::perf::{self, Observed};
#[cfg(target_arch = "x86_64")]
use crate::sys::workloads;

/// More than a first-level cache or TLB holds.
const BUFFER_BYTES: usize = 512 << 10;
const LINE_BYTES: usize = 64;

/// It takes well under a millisecond.
pub(super) fn counts_something(event: &Encoding) -> bool {
    count(event).is_ok_and(|count| count > 0)
}

fn count(event: &Encoding) -> nix::Result<u64> {
    let mut attributes = leader_attributes(event);
    // A read then gives the count alone.
    attributes.read_format = 0;
    // It must not wait for a slot behind the counters that are running.
    attributes.set_pinned(1);
    // The loop runs in user mode, whichever mode is to be counted.
    attributes.set_exclude_user(0);
    let counter = perf::open(attributes, Observed::THIS_THREAD, None)?;
    perf::enable(&counter)?;
    raise_many_events();
    let mut count = [0; size_of::<u64>()];
    nix::unistd::read(&counter, &mut count)?;
    Ok(u64::from_ne_bytes(count))
}

fn raise_many_events() {
    let mut buffer = vec![0_u8; BUFFER_BYTES];
    for _pass in 0..2 {
        for byte in buffer.iter_mut().step_by(LINE_BYTES) {
            *byte = black_box(*byte) + 1;
        }
    }
    black_box(buffer);
    #[cfg(target_arch = "x86_64")]
    {
        workloads::toss_coins(1000);
        workloads::compute_in_every_width();
    }
}
