//! The parent of every launched command: a subreaper that has no other children.
//!
//! Whatever a command orphans becomes the reaper's child. So its descendants are exactly the
//! command's, and it learns the usage of every one. k10top cannot be that parent itself: a shell
//! runs its last command with `exec`, which leaves k10top with the shell's children.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::prctl;
use nix::sys::wait::WaitPidFlag;
use nix::unistd::{self, Pid};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::host::process::{self, Stat};
use crate::model::ResourceUsage;
use crate::session::exit;
use crate::sys::process::{Reaped, reap};
use crate::sys::spawn::{self, ChildSetup, HeldChild};

/// How long a process that has been killed may take to go, before it counts as left running.
const DYING_TIME: Duration = Duration::from_secs(1);

/// How a command ended.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ending {
    /// As a shell gives it: 128 + signal, 127 if it was not found.
    pub status: u8,
    pub wall: Duration,
    /// Of the command and all its descendants that have ended, orphans included.
    pub usage: ResourceUsage,
    /// The processes that it started and that are still running, without their own descendants.
    pub left_running: Vec<i32>,
    /// Why it never ran, or why its end is not known.
    pub failure: Option<String>,
}

/// The reaper's answer to a command's number.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Started {
    pub pid: i32,
    pub reaper: i32,
}

/// One end of the line between k10top and the reaper.
///
/// For each run, k10top sends the command's number and gets a `Result<Started, String>`. It then
/// sends `()` to let the command go, and gets an [`Ending`].
pub(super) struct Link(BufReader<UnixStream>);

impl Link {
    pub fn pair() -> io::Result<[Self; 2]> {
        let (one, other) = UnixStream::pair()?;
        Ok([one, other].map(|end| Self(BufReader::new(end))))
    }

    pub fn send(&self, message: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        self.0.get_ref().write_all(&line)
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut line = Vec::new();
        self.0.read_until(b'\n', &mut line)?;
        Ok(serde_json::from_slice(&line)?)
    }

    pub fn hang_up(&self) {
        let _ = self.0.get_ref().shutdown(std::net::Shutdown::Both);
    }
}

impl AsFd for Link {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.get_ref().as_fd()
    }
}

/// The reaper's whole life: it runs the commands that k10top asks for, one at a time, until k10top
/// hangs up.
pub(super) fn serve(link: &mut Link, commands: &[ChildSetup]) -> io::Result<()> {
    prctl::set_name(c"k10-reaper")?;
    prctl::set_child_subreaper(true)?;
    loop {
        let setup = &commands[link.receive::<usize>()?];
        let earlier = left_by_earlier_runs();
        let held = match spawn::hold(setup) {
            Ok(held) => held,
            Err(error) => {
                link.send(&Err::<Started, _>(error.desc()))?;
                continue;
            }
        };
        link.send(&Ok::<_, String>(Started {
            pid: held.pid.as_raw(),
            reaper: unistd::getpid().as_raw(),
        }))?;
        link.receive::<()>()?;
        let execution = Execution {
            earlier,
            usage: ResourceUsage::default(),
        };
        link.send(&execution.finish(&held, setup)?)?;
    }
}

fn left_by_earlier_runs() -> HashSet<i32> {
    loop {
        match reap(None, WaitPidFlag::WNOHANG) {
            Ok(Some(_)) => {}
            Ok(None) => {
                return process::descendants(unistd::getpid().as_raw())
                    .into_iter()
                    .collect();
            }
            Err(_) => return HashSet::new(),
        }
    }
}

/// One run of a command.
struct Execution {
    /// Processes that were there before it, such as a server that `--prepare` started.
    earlier: HashSet<i32>,
    usage: ResourceUsage,
}

impl Execution {
    fn finish(mut self, held: &HeldChild, setup: &ChildSetup) -> io::Result<Ending> {
        let released = Instant::now();
        // If it is gone already, its status tells why.
        let _ = held.release();
        let status = loop {
            if let Some(reaped) = reap(None, WaitPidFlag::empty())? {
                self.account(&reaped);
                if reaped.pid == held.pid {
                    break reaped.status;
                }
            }
        };
        let wall = released.elapsed();
        let left_running = self.left_running();
        let mut failure = None;
        match held.usage_before_exec() {
            Ok(before_exec) => self.usage.subtract(&before_exec),
            Err(error) => failure = Some(explain(error, &setup.arguments[0].to_string_lossy())),
        }
        let status = match (status.code(), status.signal()) {
            (Some(code), _) => code as u8,
            (None, Some(signal)) => exit::SIGNALED + signal as u8,
            (None, None) => exit::OWN_FAILURE,
        };
        Ok(Ending {
            status,
            wall,
            usage: self.usage,
            left_running,
            failure,
        })
    }

    fn account(&mut self, reaped: &Reaped) {
        if !self.earlier.remove(&reaped.pid.as_raw()) {
            self.usage.add(&reaped.usage);
        }
    }

    /// Waits for those that are on their way out: a script may well kill its helper and not wait
    /// for it.
    fn left_running(&mut self) -> Vec<i32> {
        let start = Instant::now();
        loop {
            match reap(None, WaitPidFlag::WNOHANG) {
                Ok(Some(reaped)) => self.account(&reaped),
                Ok(None) => {
                    let mut left = process::children(Pid::this().as_raw());
                    left.retain(|pid| !self.earlier.contains(pid));
                    let any_dying = left
                        .iter()
                        .any(|&pid| Stat::read(pid).is_none_or(|stat| stat.is_dying()));
                    if !any_dying || start.elapsed() > DYING_TIME {
                        return left;
                    }
                    std::thread::sleep(Duration::from_micros(200));
                }
                Err(_) => return Vec::new(),
            }
        }
    }
}

fn explain(error: Errno, program: &str) -> String {
    match error {
        Errno::ENOENT => format!("{program}: command not found; check its name and PATH"),
        _ => format!("cannot run {program}: {}", error.desc()),
    }
}
