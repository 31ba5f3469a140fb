//! A launched command, from before its `exec` to its end.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::rc::Rc;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::signal::{Signal, killpg};

use super::guardian::Guardian;
use crate::sys::process::{self, Usage};
use crate::sys::spawn::Held;

#[derive(Clone, Debug)]
pub struct Ending {
    /// As a shell gives it: 128 + signal, 127 if it was not found.
    pub code: u8,
    pub wall: Duration,
    pub usage: Usage,
    /// Why it never ran.
    pub failure: Option<String>,
}

/// Dropping it ends the command, if it still runs.
pub struct Child {
    held: Held,
    name: String,
    guardian: Rc<Guardian>,
    released: Instant,
    ending: Option<Ending>,
}

impl Child {
    pub(super) fn new(held: Held, name: String, guardian: Rc<Guardian>) -> Self {
        guardian.watch(Some(held.pid));
        Self { held, name, guardian, released: Instant::now(), ending: None }
    }

    pub fn pid(&self) -> i32 {
        self.held.pid.as_raw()
    }

    /// Whether the terminal's Ctrl-C reaches it as it reaches us.
    pub fn shares_our_group(&self) -> bool {
        nix::unistd::getpgid(Some(self.held.pid)) == Ok(nix::unistd::getpgrp())
    }

    pub fn release(&mut self) {
        self.released = Instant::now();
        // If it is gone already, waiting tells why.
        let _ = self.held.release();
    }

    /// Stops or continues a command that has a group of its own.
    pub fn pause(&self, paused: bool) {
        let _ = killpg(self.held.pid, if paused { Signal::SIGSTOP } else { Signal::SIGCONT });
    }

    /// How it ended, if it has or `block` is set.
    pub fn ending(&mut self, block: bool) -> Option<&Ending> {
        if self.ending.is_none() {
            let mut reaped = std::iter::from_fn(|| process::wait(block).expect("it is our child"));
            let (_, status, mut usage) = reaped.find(|reaped| reaped.0 == self.held.pid)?;
            let (wall, status) = (self.released.elapsed(), ExitStatus::from_raw(status));
            self.guardian.watch(None);
            let outcome = self.held.outcome();
            if let Ok(before) = outcome {
                (usage.user_us, usage.system_us) =
                    ((usage.user_us - before.user_us).max(0), (usage.system_us - before.system_us).max(0));
                (usage.faults, usage.switches) = (usage.faults - before.faults, usage.switches - before.switches);
            }
            let failure = outcome.err().map(|error| match error {
                Errno::ENOENT => format!("{}: command not found; check its name and PATH", self.name),
                Errno::EINVAL => {
                    format!("cannot run {} on the CPUs of --pin; choose online CPUs of this cpuset", self.name)
                }
                _ => format!("cannot run {}: {}", self.name, error.desc()),
            });
            let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(125) as u8;
            self.ending = Some(Ending { code, wall, usage, failure });
        }
        self.ending.as_ref()
    }

    /// Ends it and its group, if it still runs. `meanwhile` is called while they take their time.
    pub fn stop(&mut self, mut meanwhile: impl FnMut()) -> Ending {
        if self.ending(false).is_none() {
            self.guardian.clone().terminate(self.held.pid, || {
                meanwhile();
                // Orphans that have ended would keep the group alive.
                while self.ending(false).is_some() && matches!(process::wait(false), Ok(Some(_))) {}
            });
        }
        self.ending(true).expect("waiting blocks").clone()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.stop(|| ());
    }
}
