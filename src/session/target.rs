//! The command, process or cgroup that is watched.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use anyhow::anyhow;
use nix::unistd::Pid;

use super::launch::{self, Child, Conditions, Inherited, Launcher, Marks, Program};
use crate::backend::Scope;
use crate::cli::LaunchOptions;
use crate::collect::Followed;
use crate::host::Root;
use crate::host::process::{self, Stat};

/// The default is no target.
#[derive(Default)]
pub(super) struct Target {
    pub scope: Scope,
    pub name: Option<String>,
    pub child: Option<Child>,
    pub marks: Option<Marks>,
    /// Readable once the process of `-p` has ended. Old kernels have none.
    process: Option<OwnedFd>,
}

impl Target {
    /// Starts the command, and holds it before its `exec`. No thread may have started yet.
    pub fn launch(
        program: Program,
        inherited: &Inherited,
        options: &LaunchOptions,
    ) -> anyhow::Result<Self> {
        let marks = Marks::new()?;
        let name = launch::quote(program.words);
        let conditions = Conditions {
            inherited,
            pin: options.pinned(),
            as_root: options.as_root,
            marks: marks.writing_end(),
        };
        let child = Launcher::new(&conditions, &[program])?.hold(0)?;
        Ok(Self {
            scope: Scope::Process(child.pid()),
            name: Some(name),
            child: Some(child),
            marks: Some(marks),
            process: None,
        })
    }

    /// The id of a thread stands for its process.
    pub fn process(id: i32) -> anyhow::Result<Self> {
        let pid = process::of_thread(id).unwrap_or(id);
        let stat = Stat::read(pid)
            .ok_or_else(|| anyhow!("there is no process {pid}; find its number with pgrep"))?;
        Ok(Self {
            scope: Scope::Process(pid),
            name: Some(format!("{} (pid {pid})", stat.name)),
            process: crate::sys::process::watch(Pid::from_raw(pid)).ok(),
            ..Self::default()
        })
    }

    pub fn cgroup(path: &Path) -> anyhow::Result<Self> {
        let below_mount = Path::new("/sys/fs/cgroup").join(path.strip_prefix("/").unwrap_or(path));
        let folder = [path.to_owned(), below_mount]
            .into_iter()
            .find(|folder| folder.join("cgroup.procs").exists());
        let folder = folder.ok_or_else(|| {
            anyhow!(
                "{} is no cgroup; name a folder under /sys/fs/cgroup",
                path.display()
            )
        })?;
        Ok(Self {
            name: Some(format!("cgroup {}", folder.display())),
            scope: Scope::Cgroup(folder),
            ..Self::default()
        })
    }

    pub fn followed(&self) -> Option<Followed> {
        match (&self.scope, &self.child) {
            (Scope::Cpus, _) => None,
            (Scope::Process(_), Some(child)) => {
                Some(Followed::Family(Root::Reaper(child.reaper())))
            }
            (Scope::Process(pid), None) => Some(Followed::Family(Root::Process(*pid))),
            (Scope::Cgroup(folder), _) => Some(Followed::Cgroup(folder.clone())),
        }
    }

    /// Readable once the command or the process has ended.
    pub fn end_descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.child
            .as_ref()
            .map(AsFd::as_fd)
            .or(self.process.as_ref().map(AsFd::as_fd))
    }

    /// A process whose end no descriptor tells of.
    pub fn polled_process(&self) -> Option<i32> {
        match self.scope {
            Scope::Process(pid) if self.end_descriptor().is_none() => Some(pid),
            _ => None,
        }
    }
}
