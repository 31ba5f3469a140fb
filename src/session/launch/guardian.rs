//! Ends a command with all that it started: when asked, and from a process of its own when k10top
//! is killed.
//!
//! ```text
//! k10top ─ guardian ─ reaper ─ command ─ …
//! ```
//!
//! The reaper has to stay in k10top's process group, to put commands there, and so dies of a
//! SIGKILL to that group. The guardian has a session of its own, and inherits what the reaper
//! leaves.

use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::time::{Duration, Instant};

use nix::fcntl::OFlag;
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::wait::waitpid;
use nix::unistd::{self, Pid};

use crate::host::process;
use crate::sys::process::{fork_helper, survives_exec};

/// How long processes get to end after SIGTERM, and then after SIGKILL.
const GRACE: Duration = Duration::from_secs(2);
const BETWEEN_LOOKS: Duration = Duration::from_millis(2);

fn living_descendants(ancestor: Pid) -> Vec<Pid> {
    let descendants = process::descendants(ancestor.as_raw()).into_iter();
    descendants
        .filter(|&pid| process::is_alive(pid))
        .map(Pid::from_raw)
        .collect()
}

/// Ends all that descends from a subreaper: SIGTERM first, and SIGKILL for what is left after the
/// grace. `meanwhile` runs while they take their time.
pub(super) fn end_descendants(ancestor: Pid, mut meanwhile: impl FnMut()) {
    for pid in living_descendants(ancestor) {
        let _ = kill(pid, Signal::SIGTERM);
        let _ = kill(pid, Signal::SIGCONT);
    }
    let start = Instant::now();
    // One look can miss a process at the moment when it passes from its parent to the subreaper.
    let mut empty_looks = 0;
    while empty_looks < 2 && start.elapsed() < 2 * GRACE {
        meanwhile();
        let left = living_descendants(ancestor);
        if left.is_empty() {
            empty_looks += 1;
            continue;
        }
        empty_looks = 0;
        if start.elapsed() >= GRACE {
            for pid in left {
                let _ = kill(pid, Signal::SIGKILL);
            }
        }
        std::thread::sleep(BETWEEN_LOOKS);
    }
}

/// Closes a helper's copies of k10top's descriptors, so that it keeps no pipe open and holds no
/// lock.
fn close_descriptors(is_kept: impl Fn(RawFd) -> bool) {
    for descriptor in process::descriptors() {
        if !is_kept(descriptor) {
            let _ = unistd::close(descriptor);
        }
    }
}

/// Closes all but those needed, and those that k10top inherited: they are the command's too.
pub(super) fn close_own_descriptors(needed: &[RawFd]) {
    close_descriptors(|descriptor| needed.contains(&descriptor) || survives_exec(descriptor));
}

/// It sleeps until k10top dismisses it or dies. In the second case it ends all its descendants.
pub(super) struct Guardian {
    pid: Pid,
    /// A byte on this pipe is the dismissal. Its closing without one is k10top's death.
    lifeline: OwnedFd,
}

impl Guardian {
    /// Starts the guardian and, as its child, a process that runs `reaper`. No thread may have
    /// started yet.
    pub fn start(reaper: impl FnOnce()) -> std::io::Result<Self> {
        let (listening, lifeline) = unistd::pipe2(OFlag::O_CLOEXEC)?;
        let pid = fork_helper(|| {
            let _ = SigSet::all().thread_block();
            let _ = prctl::set_child_subreaper(true);
            let Ok(reaper) = fork_helper(reaper) else {
                return;
            };
            let _ = unistd::setsid();
            // Under this name `pkill k10top` does not find it.
            let _ = prctl::set_name(c"k10-guardian");
            close_descriptors(|descriptor| descriptor == listening.as_raw_fd());
            if unistd::read(&listening, &mut [0]) != Ok(1) {
                end_descendants(unistd::getpid(), || ());
            }
            let _ = waitpid(reaper, None);
        })?;
        Ok(Self { pid, lifeline })
    }

    /// Lets it go, and with it whatever commands have left running. The reaper must have been told
    /// to end.
    pub fn dismiss(&self) {
        let _ = unistd::write(&self.lifeline, &[0]);
        // The commands' CPU time then reaches whoever times k10top.
        let _ = waitpid(self.pid, None);
    }
}
