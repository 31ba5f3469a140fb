//! What the dashboard and `stat` share: from the options to a running sampler with its target and outputs, and the one
//! way in which all that ends.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};

use anyhow::{Context, anyhow, bail};

use super::outputs::{Closed, Outputs};
use super::session::{Choice, Machinery, Session};
use super::target::Target;
use super::{Usage, keep_apart};
use crate::backend::Scope;
use crate::cli::{Batch, Watch};
use crate::launch::{self, Ending, Inherited, Program};
use crate::model::Header;
use crate::output::{Sink, create_new};
use crate::sampler::{Command, Mailbox, Placement, Sampler, Setup, Timing};

/// How often held-back marks are tried again, in milliseconds.
const MARK_RETRY_MS: u16 = 20;

/// A watch that is ready to start. A command, if there is one, waits before its `exec`.
pub(super) struct Prepared {
    pub session: Session,
    pub choices: Vec<Choice>,
    pub target: Target,
    /// What the user should be told first.
    pub notices: Vec<String>,
    /// How this user could count more.
    pub hint: Option<String>,
    allowed: Vec<u32>,
}

impl Prepared {
    /// Call it before any thread starts. `program` is launched if it has words.
    pub fn new(watch: &Watch, machinery: &Machinery, inherited: &Inherited, program: Program) -> anyhow::Result<Self> {
        let mut session = Session::new(machinery, &watch.counting, None)?;
        if let Some(cpus) = &watch.cpu {
            session.check_cpus("-C", &cpus.0)?;
            session.cpus.clone_from(&cpus.0);
        }
        let launching = &watch.launching;
        let target = if !program.words.is_empty() {
            session.check_pin(launching.pinned())?;
            Target::launch(program, inherited, launching.pinned(), launching.as_root)?
        } else if launching.pin.is_some() || launching.as_root {
            bail!(Usage(
                "--pin and --as-root are for a launched command; add it after --, or choose CPUs with -C".into()
            ))
        } else if let Some(pid) = watch.pid {
            Target::process(pid)?
        } else if let Some(path) = &watch.cgroup {
            Target::cgroup(path)?
        } else {
            Target::default()
        };
        let mut notices = Vec::new();
        let setuid_program = watch.command.first().filter(|name| launch::changes_identity(name, launching.as_root));
        if target.scope != Scope::Cpus && !watch.all_cpus {
            match setuid_program {
                Some(name) => notices.push(format!(
                    "counting the CPUs: {} is setuid or setgid, so the kernel lets no counter follow it",
                    name.display()
                )),
                None => notices.extend(session.follow(target.scope.clone(), watch.counting.mode)?),
            }
        }
        let choices = session.choose(&watch.counting.preset, &["ipc", "os", "usage"], 1)?;
        session.recipes(&choices)?;
        let hint = session.denial(session.mode).map(|fault| fault.reason);
        Ok(Self { session, choices, target, notices, hint, allowed: inherited.allowed_cpus() })
    }

    /// Why the default preset is not `ipc`, unless the hint says so.
    pub fn fallback_notice(&self, watch: &Watch) -> Option<String> {
        let is_default = watch.counting.preset.is_empty() && watch.counting.event.is_empty();
        let obstacle = self.session.obstacle("ipc").filter(|_| is_default && self.hint.is_none())?;
        Some(format!("counting {} in place of ipc: {obstacle}", self.choices[0].0.name()))
    }

    /// Opens the counters, and then lets the command go. `may_swap_scope` keeps track of a target that is not being
    /// counted now.
    pub fn start(
        mut self,
        watch: &Watch,
        batch: &Batch,
        outputs: Outputs,
        mailboxes: Vec<Mailbox>,
        may_swap_scope: bool,
    ) -> anyhow::Result<Running> {
        let recipes = self.session.recipes(&self.choices)?;
        let session = &self.session;
        let header = session.header(self.target.name.clone());
        let sampler = Sampler::start(Setup {
            host: session.host.clone(),
            backend: session.backend.clone(),
            header: Header { by: watch.by, timestamps: batch.timestamp, soak: batch.soak, ..header },
            recipes,
            timing: Timing {
                interval: watch.interval,
                period: batch.period,
                duration: watch.duration,
                count: watch.count,
            },
            placement: Placement::new(&session.host.topology, &self.allowed, watch.launching.pinned()),
            followed: self.target.followed().filter(|_| may_swap_scope || session.scope != Scope::Cpus),
            polled_process: self.target.polled_process(),
            mailboxes,
        });
        let sampler = sampler.context("cannot start sampling")?;
        if let Some(child) = &mut self.target.child {
            child.release();
        }
        Ok(Running { sampler, session: self.session, choices: self.choices, target: self.target, outputs })
    }
}

pub(super) struct Running {
    // Fields are dropped in this order: the slots are given back before a command is waited for.
    pub sampler: Sampler,
    pub session: Session,
    pub choices: Vec<Choice>,
    pub target: Target,
    pub outputs: Outputs,
}

/// What has happened to a running watch.
pub(super) struct News {
    /// The target has ended, or `-d` or `-n` is reached.
    pub is_over: bool,
    pub closed: Vec<Closed>,
}

/// A watch whose counting and command have ended. Its outputs may still be writing.
pub(super) struct Stopped {
    pub ending: Option<Ending>,
    pub outputs: Outputs,
    /// A counter could not be opened or read.
    pub has_failed: bool,
}

impl Running {
    pub fn count(&mut self, choices: Vec<Choice>) -> anyhow::Result<()> {
        self.sampler.send(Command::Count(self.session.recipes(&choices)?));
        self.choices = choices;
        Ok(())
    }

    /// Counts again what was being counted before the sampler was suspended.
    pub fn resume(&mut self) {
        // Their recipes were made before, so this cannot fail.
        let _ = self.count(self.choices.clone());
    }

    /// What to wait on. While an output is far behind, marks stay in their pipe, and in the end hold up their writer.
    pub fn descriptors(&self) -> [Option<BorrowedFd<'_>>; 4] {
        let marks = self.target.marks.as_ref().filter(|_| !self.outputs.is_congested());
        [Some(self.sampler.as_fd()), self.target.end_descriptor(), marks.map(AsFd::as_fd), Some(self.outputs.as_fd())]
    }

    /// How long to wait at most, in milliseconds.
    pub fn timeout(&self) -> Option<u16> {
        (self.target.marks.is_some() && self.outputs.is_congested()).then_some(MARK_RETRY_MS)
    }

    /// Call it with which of the descriptors are ready.
    pub fn attend(&mut self, ready: [bool; 4]) -> News {
        let [counting_ended, target_ended, has_marks, output_ended] = ready;
        if let Some(marks) = self.target.marks.as_mut().filter(|_| has_marks) {
            for mark in marks.read() {
                self.sampler.send(Command::Mark(mark));
            }
        }
        let closed = if output_ended { self.outputs.take_closed() } else { Vec::new() };
        News { is_over: counting_ended || target_ended, closed }
    }

    /// Ends the command if it still runs, and then the stream: a command that is told to end is counted until it has.
    /// `meanwhile` is called while it takes its time.
    pub fn stop(mut self, meanwhile: impl FnMut()) -> anyhow::Result<Stopped> {
        let ending = self.target.child.as_mut().map(|child| child.stop(meanwhile));
        if let Some(ending) = &ending {
            self.sampler.send(Command::Exit { status: ending.code, usage: ending.usage });
        }
        if let Some(marks) = &mut self.target.marks {
            for mark in marks.read_rest() {
                self.sampler.send(Command::Mark(mark));
            }
        }
        let has_failed = self.sampler.finish()?;
        Ok(Stopped { ending, outputs: self.outputs, has_failed })
    }
}

/// The file of `--record`.
pub(super) fn open_recording(watch: &Watch) -> anyhow::Result<Option<Sink>> {
    let Some(path) = &watch.record else { return Ok(None) };
    if *path == *"-" && io::IsTerminal::is_terminal(&io::stdout()) {
        bail!(Usage("--record - would write compressed data to the terminal; pipe it, or name a file".into()));
    }
    let sink = if watch.force || *path == *"-" || std::fs::metadata(path).is_ok_and(|found| !found.is_file()) {
        Sink::open(Some(path))?
    } else {
        create_new(path).map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => {
                anyhow!("{} exists; name another file, or add --force to replace it", path.display())
            }
            _ => anyhow!("cannot write {}: {error}", path.display()),
        })?
    };
    keep_apart(watch.output.as_deref(), &[path])?;
    Ok(Some(sink))
}

/// A command's own failure comes before ours.
pub(super) fn exit_status(ending: Option<&Ending>, has_failed: bool) -> u8 {
    match ending.map(|ending| ending.code) {
        Some(0) if has_failed => 125,
        Some(code) => code,
        None => has_failed.into(),
    }
}
