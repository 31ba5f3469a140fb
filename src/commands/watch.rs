//! What the dashboard and `stat` share: from the options to a running sampler, a target and a recorder.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use anyhow::{Context, anyhow, bail};
use nix::unistd::Pid;

use super::session::{Choice, Machinery, Session};
use super::{Usage, keep_apart};
use crate::backend::Scope;
use crate::cli::{Batch, Watch};
use crate::host::process;
use crate::launch::{self, Child, Inherited, Launcher, Marks, Streams};
use crate::output::{Sink, create_new};
use crate::sampler::{Command, Mailbox, Placement, Sampler, Setup, Timing};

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

/// The command, process or cgroup, if there is one.
#[derive(Default)]
pub(super) struct Target {
    pub scope: Scope,
    name: Option<String>,
    pub child: Option<Child>,
    marks: Option<Marks>,
    /// Readable once the process of `-p` has ended.
    process: Option<OwnedFd>,
}

impl Target {
    /// What to wait on: readable when there are marks, or when the process has ended.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.marks.as_ref().map(AsFd::as_fd).or(self.process.as_ref().map(AsFd::as_fd))
    }

    /// Call it when the descriptor is readable. True if the process has ended.
    pub fn attend(&mut self, sampler: &Sampler) -> bool {
        self.marks.iter_mut().flat_map(Marks::read).for_each(|mark| sampler.send(Command::Mark(mark)));
        self.process.is_some()
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.as_mut().is_some_and(|child| child.ending(false).is_some())
    }
}

impl Prepared {
    /// Call it before any thread starts.
    pub fn new(
        watch: &Watch,
        machinery: &Machinery,
        inherited: &Inherited,
        launch: (Option<Marks>, Option<&Launcher>, Streams, bool),
    ) -> anyhow::Result<Self> {
        let (marks, launcher, streams, apart) = launch;
        let mut session = Session::new(machinery, &watch.counting, None)?;
        if let Some(cpus) = &watch.cpu {
            session.check_cpus("-C", &cpus.0)?;
            session.cpus.clone_from(&cpus.0);
        }
        session.check_cpus("--pin", watch.launching.pinned())?;
        let target = match (launcher, watch.pid, &watch.cgroup) {
            (Some(launcher), ..) => {
                let child = launcher.hold(&watch.command, streams, apart)?;
                let scope = Scope::Process { pid: child.pid(), family: true };
                Target { scope, name: Some(launch::quote(&watch.command)), child: Some(child), marks, process: None }
            }
            _ if watch.launching.pin.is_some() || watch.launching.as_root => {
                bail!(Usage(
                    "--pin and --as-root are for a launched command; add it after --, or choose CPUs with -C".into()
                ))
            }
            (_, Some(pid), _) => {
                let pid = process::of_thread(pid).unwrap_or(pid);
                let name = process::name(pid)
                    .ok_or_else(|| anyhow!("there is no process {pid}; find its number with pgrep"))?;
                let (scope, process) =
                    (Scope::Process { pid, family: false }, crate::sys::process::watch(Pid::from_raw(pid)).ok());
                Target { scope, name: Some(format!("{name} (pid {pid})")), process, ..Target::default() }
            }
            (_, _, Some(path)) => {
                let below = Path::new("/sys/fs/cgroup").join(path.strip_prefix("/").unwrap_or(path));
                let folder = [path.clone(), below].into_iter().find(|folder| folder.join("cgroup.procs").exists());
                let folder = folder
                    .ok_or_else(|| anyhow!("{} is no cgroup; name a folder under /sys/fs/cgroup", path.display()))?;
                Target {
                    name: Some(format!("cgroup {}", folder.display())),
                    scope: Scope::Cgroup(folder),
                    ..Target::default()
                }
            }
            _ => Target::default(),
        };
        let mut notices = Vec::new();
        let detaches = watch
            .command
            .first()
            .filter(|program| !watch.all_cpus && launch::changes_identity(program, watch.launching.as_root));
        if let Some(program) = detaches {
            notices.push(format!(
                "counting the CPUs: {} is setuid or setgid, so the kernel lets no counter follow it",
                program.display()
            ));
        } else if target.scope != Scope::Cpus && !watch.all_cpus {
            notices.extend(session.follow(target.scope.clone(), watch.counting.mode)?);
        }
        let choices = session.choose(&watch.counting.preset, &["ipc", "os", "usage"], 1)?;
        session.recipes(&choices)?;
        let hint = session.denial(session.mode).map(|fault| fault.reason);
        Ok(Self { session, choices, target, notices, hint, allowed: inherited.allowed_cpus() })
    }

    /// Opens the counters, and then lets the command go.
    pub fn start(&mut self, watch: &Watch, batch: &Batch, mailboxes: Vec<Mailbox>) -> anyhow::Result<Sampler> {
        let (recipes, session) = (self.session.recipes(&self.choices)?, &self.session);
        let header = session.header(self.target.name.clone());
        let sampler = Sampler::start(Setup {
            host: session.host.clone(),
            backend: session.backend.clone(),
            header: crate::model::Header { by: watch.by, timestamps: batch.timestamp, soak: batch.soak, ..header },
            recipes,
            timing: Timing {
                interval: watch.interval,
                period: batch.period,
                duration: watch.duration,
                count: watch.count,
            },
            placement: Placement::new(&session.host.topology, &self.allowed, watch.launching.pinned()),
            at_exec: self.target.child.is_some(),
            polled_process: watch.pid.filter(|_| self.target.process.is_none()),
            mailboxes,
        });
        let sampler = sampler.context("cannot start sampling")?;
        self.target.child.iter_mut().for_each(Child::release);
        Ok(sampler)
    }
}

/// The launcher, if there is a command, with the pipe for its marks.
pub(super) fn launcher<'a>(
    watch: &Watch,
    inherited: &'a Inherited,
) -> anyhow::Result<(Option<Marks>, Option<Launcher<'a>>)> {
    if watch.command.is_empty() {
        return Ok((None, None));
    }
    let (marks, writing) = Marks::new()?;
    Ok((Some(marks), Some(Launcher::new(inherited, watch.launching.pinned(), watch.launching.as_root, writing)?)))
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

/// The exit status. `failed` is whether a sample had the status `error`.
pub(super) fn status(ending: Option<&launch::Ending>, failed: bool) -> u8 {
    match ending.map(|ending| ending.code) {
        Some(0) if failed => 125,
        Some(code) => code,
        None => failed.into(),
    }
}
