//! What this process was started with and changes for itself, so that a command can get it back.

use std::os::fd::{AsFd, BorrowedFd};

use nix::sched::{CpuSet, sched_getaffinity};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigSet, Signal, raise};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;

use crate::sys::process::reset_signal;

/// Signals that would end us with slots or the terminal still held.
const ENDING: [Signal; 7] = [
    Signal::SIGINT,
    Signal::SIGTERM,
    Signal::SIGHUP,
    Signal::SIGQUIT,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGALRM,
];

pub struct Inherited {
    pub(super) signal_mask: SigSet,
    pub(super) ignored: Vec<Signal>,
    pub(super) descriptor_limit: (u64, u64),
    pub(super) affinity: Option<CpuSet>,
}

impl Inherited {
    /// Also raises the limit on descriptors: each event on each CPU takes one.
    pub fn capture() -> nix::Result<Self> {
        let descriptor_limit = getrlimit(Resource::RLIMIT_NOFILE)?;
        let _ = setrlimit(Resource::RLIMIT_NOFILE, descriptor_limit.1, descriptor_limit.1);
        // With SIGCHLD ignored, the kernel would throw away a command's status.
        let ignored = [Signal::SIGCHLD].into_iter().filter(|&signal| reset_signal(signal)).collect();
        Ok(Self {
            signal_mask: SigSet::thread_get_mask()?,
            ignored,
            descriptor_limit,
            affinity: sched_getaffinity(Pid::from_raw(0)).ok(),
        })
    }

    /// The CPUs that we may run on.
    pub fn allowed_cpus(&self) -> Vec<u32> {
        (0..CpuSet::count())
            .filter(|&cpu| self.affinity.is_some_and(|set| set.is_set(cpu) == Ok(true)))
            .map(|cpu| cpu as u32)
            .collect()
    }
}

/// Signals as data. Open it before any thread starts, so that every thread blocks them.
pub struct Signals {
    descriptor: SignalFd,
    nohup: bool,
}

impl Signals {
    /// Takes the signals that would end us or stop us, and `more`.
    pub fn open(more: &[Signal]) -> nix::Result<Self> {
        let set: SigSet = ENDING.iter().chain(more).chain(&[Signal::SIGTSTP, Signal::SIGXFSZ]).copied().collect();
        set.thread_block()?;
        let descriptor = SignalFd::with_flags(&set, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?;
        Ok(Self { descriptor, nohup: crate::sys::process::is_ignored(Signal::SIGHUP) })
    }

    /// A signal that has come, and whether the kernel sent it, as it does for Ctrl-C.
    pub fn next(&self) -> Option<(Signal, bool)> {
        let found = self.descriptor.read_signal().ok()??;
        Some((Signal::try_from(found.ssi_signo as i32).ok()?, found.ssi_code == nix::libc::SI_KERNEL))
    }

    /// Stops this process as Ctrl-Z would, and returns when it is continued. False if it never stopped: the kernel
    /// refuses where no shell could continue it, as under `ssh -t`.
    pub fn stop_this_process(&self) -> bool {
        let stop = SigSet::from(Signal::SIGTSTP);
        // Raising it also clears any SIGCONT that waits. It strikes when it is unblocked.
        let _ = raise(Signal::SIGTSTP);
        let _ = stop.thread_unblock();
        let _ = stop.thread_block();
        crate::sys::process::is_pending(Signal::SIGCONT)
    }

    pub fn ends_us(&self, signal: Signal) -> bool {
        ENDING.contains(&signal) && !(signal == Signal::SIGHUP && self.nohup)
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}
