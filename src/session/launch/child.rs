//! A launched command, from before its `exec` to its end.

use std::cell::RefCell;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use nix::poll::PollFlags;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::guardian::{Guardian, end_descendants};
use super::reaper::{Ending, Link, Started};
use crate::host::poll::wait_for;
use crate::session::exit;

/// How long the reaper gets to report the end of a command that is dead.
const REPORT_TIME: Duration = Duration::from_secs(2);

/// The guardian and the reaper. They end when the launcher and its children have been dropped.
pub(super) struct Helpers {
    pub guardian: Guardian,
    pub link: RefCell<Link>,
    /// A copy of the link's descriptor, to wait on.
    pub answers: OwnedFd,
    /// The reaper still waits for a command that could not be ended.
    pub is_stuck: std::cell::Cell<bool>,
}

impl Drop for Helpers {
    fn drop(&mut self) {
        self.link.borrow().hang_up();
        if !self.is_stuck.get() {
            self.guardian.dismiss();
        }
    }
}

/// Dropping it ends the command, if it still runs.
pub struct Child {
    helpers: Rc<Helpers>,
    pid: Pid,
    reaper: Pid,
    is_released: bool,
    ending: Option<Ending>,
}

impl Child {
    /// Starts one of the launcher's commands, and holds it before its `exec`.
    pub(super) fn hold(helpers: Rc<Helpers>, command: usize) -> anyhow::Result<Self> {
        let answer: Result<Started, String> = {
            let mut link = helpers.link.borrow_mut();
            link.send(&command)
                .and_then(|()| link.receive())
                .context("cannot start a process")?
        };
        let started = answer.map_err(|cause| anyhow!("cannot start a process: {cause}"))?;
        Ok(Self {
            helpers,
            pid: Pid::from_raw(started.pid),
            reaper: Pid::from_raw(started.reaper),
            is_released: false,
            ending: None,
        })
    }

    pub fn pid(&self) -> i32 {
        self.pid.as_raw()
    }

    /// The process whose descendants are the command and all that it starts.
    pub fn reaper(&self) -> i32 {
        self.reaper.as_raw()
    }

    /// Whether the terminal's Ctrl-C reaches it as it reaches us.
    pub fn shares_our_group(&self) -> bool {
        nix::unistd::getpgid(Some(self.pid)) == Ok(nix::unistd::getpgrp())
    }

    pub fn release(&mut self) {
        if !self.is_released {
            self.is_released = true;
            // If the reaper is gone, waiting tells.
            let _ = self.helpers.link.borrow().send(&());
        }
    }

    /// Only for a command that has a group of its own.
    pub fn pause(&self) {
        self.signal_group(Signal::SIGSTOP);
    }

    pub fn resume(&self) {
        self.signal_group(Signal::SIGCONT);
    }

    fn signal_group(&self, signal: Signal) {
        if self.ending.is_none() {
            let _ = killpg(self.pid, signal);
        }
    }

    pub fn has_ended(&mut self) -> bool {
        self.wait_at_most(Some(Duration::ZERO));
        self.ending.is_some()
    }

    pub fn wait(&mut self) -> Ending {
        while self.ending.is_none() {
            self.wait_at_most(None);
        }
        self.ending.clone().expect("it has ended")
    }

    fn wait_at_most(&mut self, timeout: Option<Duration>) {
        if self.ending.is_some() || wait_for(self, PollFlags::POLLIN, timeout).is_empty() {
            return;
        }
        let answer = self.helpers.link.borrow_mut().receive();
        self.ending = Some(
            answer.unwrap_or_else(|_| self.give_up("k10-reaper, the command's parent, was killed")),
        );
    }

    /// Leaves the command to the guardian, which tries to end it once k10top has gone.
    fn give_up(&self, cause: &str) -> Ending {
        self.helpers.is_stuck.set(true);
        Ending {
            status: exit::OWN_FAILURE,
            failure: Some(cause.into()),
            ..Ending::default()
        }
    }

    /// Ends it with all that it started, if it still runs. `meanwhile` is called while they take
    /// their time.
    pub fn stop(&mut self, meanwhile: impl FnMut()) -> Ending {
        if !self.has_ended() {
            end_descendants(self.reaper, meanwhile);
            // One that was still held is dead by now, and never gets to its `exec`.
            self.release();
            self.wait_at_most(Some(REPORT_TIME));
        }
        if self.ending.is_none() {
            self.ending = Some(self.give_up(&format!(
                "cannot end the command (pid {}); end it as root",
                self.pid
            )));
        }
        self.wait()
    }
}

/// It becomes readable when the command has ended.
impl AsFd for Child {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.helpers.answers.as_fd()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.stop(|| ());
    }
}
