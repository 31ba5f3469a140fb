//! Signals as data, so that every way out goes through the shutdown.

use std::os::fd::{AsFd, BorrowedFd};

use nix::libc::SI_KERNEL;
use nix::sys::signal::{SigSet, Signal, raise};
use nix::sys::signalfd::{SfdFlags, SignalFd};

use crate::sys::process::{is_ignored, is_pending};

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

/// A signal that has come.
pub struct Caught {
    pub signal: Signal,
    pub ends_us: bool,
    /// The kernel sent it, as it does for Ctrl-C.
    pub is_from_terminal: bool,
}

/// Its descriptor is readable while a signal waits.
pub struct Signals {
    descriptor: SignalFd,
    is_under_nohup: bool,
}

impl Signals {
    /// Takes the signals that would end us or stop us, and `more`. Call it before any thread
    /// starts, so that every thread blocks them.
    pub fn open(more: &[Signal]) -> nix::Result<Self> {
        let mut set: SigSet = ENDING.iter().chain(more).copied().collect();
        set.add(Signal::SIGTSTP);
        // A file that passes its size limit then fails like any other write.
        set.add(Signal::SIGXFSZ);
        set.thread_block()?;
        let descriptor =
            SignalFd::with_flags(&set, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?;
        Ok(Self {
            descriptor,
            is_under_nohup: is_ignored(Signal::SIGHUP),
        })
    }

    /// It does not wait.
    pub fn next(&self) -> Option<Caught> {
        let info = self.descriptor.read_signal().ok()??;
        let signal = Signal::try_from(info.ssi_signo as i32).ok()?;
        let is_excused = signal == Signal::SIGHUP && self.is_under_nohup;
        Some(Caught {
            signal,
            ends_us: ENDING.contains(&signal) && !is_excused,
            is_from_terminal: info.ssi_code == SI_KERNEL,
        })
    }

    /// Stops this process as Ctrl-Z would, and returns when it is continued. False if it never
    /// stopped: the kernel refuses where no shell could continue it, as under `ssh -t`.
    pub fn stop_this_process(&self) -> bool {
        let stop = SigSet::from(Signal::SIGTSTP);
        // Raising it also clears any SIGCONT that waits. It strikes when it is unblocked.
        let _ = raise(Signal::SIGTSTP);
        let _ = stop.thread_unblock();
        let _ = stop.thread_block();
        is_pending(Signal::SIGCONT)
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}
