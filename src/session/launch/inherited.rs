//! What this process was started with and changes for itself, so that a command can get it back.

use nix::sched::{CpuSet, sched_getaffinity};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigSet, Signal};

use crate::host::affinity::{THIS_THREAD, cpus_in};
use crate::sys::process::reset_signal;
use crate::sys::spawn::ResourceLimit;

pub struct Inherited {
    pub(super) signal_mask: SigSet,
    pub(super) ignored: Vec<Signal>,
    pub(super) descriptor_limit: ResourceLimit,
    pub(super) affinity: Option<CpuSet>,
}

impl Inherited {
    /// Also raises the limit on descriptors: each event on each CPU takes one.
    pub fn capture() -> nix::Result<Self> {
        let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
        let _ = setrlimit(Resource::RLIMIT_NOFILE, hard, hard);
        let mut ignored = Vec::new();
        // With SIGCHLD ignored, the kernel would throw away a command's status.
        if reset_signal(Signal::SIGCHLD) {
            ignored.push(Signal::SIGCHLD);
        }
        Ok(Self {
            signal_mask: SigSet::thread_get_mask()?,
            ignored,
            descriptor_limit: ResourceLimit { soft, hard },
            affinity: sched_getaffinity(THIS_THREAD).ok(),
        })
    }

    /// The CPUs that we may run on.
    pub fn allowed_cpus(&self) -> Vec<u32> {
        self.affinity.as_ref().map(cpus_in).unwrap_or_default()
    }
}
