//! The command, the processes or the cgroup that is watched.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use anyhow::{anyhow, bail};
use indexmap::IndexSet;
use nix::unistd::Pid;

use super::launch::looping::{RunMarks, in_a_loop};
use super::launch::{self, Child, Conditions, Inherited, Launcher, Marks, Program};
use crate::backend::Scope;
use crate::cli::{LaunchOptions, ProcessChoice};
use crate::collect::Followed;
use crate::host::Root;
use crate::host::poll::Ready;
use crate::host::process::{self, Stat};
use crate::model::TargetName;
use crate::text::suggestion;

/// The kernel keeps so many bytes of a program's name.
const NAME_BYTES: usize = 15;

/// The default is no target.
#[derive(Default)]
pub(super) struct Target {
    pub scope: Scope,
    /// In full, for headers.
    pub name: Option<String>,
    pub row_name: Option<TargetName>,
    pub child: Option<Child>,
    pub marks: Option<Marks>,
    /// It is there if the command is started again and again.
    pub run_marks: Option<RunMarks>,
    pids: Vec<i32>,
    /// For each of those that still runs, a descriptor that is readable once it has ended. Old
    /// kernels have none.
    ends: Vec<OwnedFd>,
}

impl Target {
    /// Starts the command, and holds it before its `exec`. No thread may have started yet.
    pub fn launch(
        program: Program,
        inherited: &Inherited,
        options: &LaunchOptions,
        loops: bool,
    ) -> anyhow::Result<Self> {
        let marks = Marks::new()?;
        let command = program.words;
        let conditions = Conditions {
            inherited,
            pin: options.pinned(),
            as_root: options.as_root,
            marks: marks.writing_end(),
        };
        let words = if loops { &in_a_loop(command) } else { command };
        let child = Launcher::new(&conditions, &[Program { words, ..program }])?.hold(0)?;
        Ok(Self {
            scope: Scope::Process(child.pid()),
            name: Some(launch::quote(command)),
            row_name: Some(TargetName {
                name: last_part(Path::new(&command[0])),
                pids: vec![child.pid()],
            }),
            child: Some(child),
            marks: Some(marks),
            run_marks: loops.then(RunMarks::default),
            ..Self::default()
        })
    }

    /// The id of a thread stands for its process, and a name for all that have it.
    pub fn processes(choices: &[ProcessChoice]) -> anyhow::Result<Self> {
        let mut pids = IndexSet::new();
        for choice in choices {
            match choice {
                ProcessChoice::Id(id) => {
                    pids.insert(process::of_thread(*id).unwrap_or(*id));
                }
                ProcessChoice::Name(name) => pids.extend(pids_named(name)?),
            }
        }
        let pids = Vec::from_iter(pids);
        let mut names = IndexSet::new();
        for &pid in &pids {
            let stat = Stat::read(pid)
                .ok_or_else(|| anyhow!("there is no process {pid}; find its number with pgrep"))?;
            names.insert(stat.name);
        }

        let name = Vec::from_iter(names).join(", ");
        let numbers: Vec<String> = pids.iter().map(i32::to_string).collect();
        let word = if pids.len() == 1 { "pid" } else { "pids" };
        let watch = |&pid: &i32| crate::sys::process::watch(Pid::from_raw(pid)).ok();
        let ends: Option<Vec<OwnedFd>> = pids.iter().map(watch).collect();
        Ok(Self {
            scope: Scope::Process(pids[0]),
            name: Some(format!("{name} ({word} {})", numbers.join(", "))),
            row_name: Some(TargetName {
                name,
                pids: pids.clone(),
            }),
            ends: ends.unwrap_or_default(),
            pids,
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
            row_name: Some(TargetName {
                name: last_part(&folder),
                pids: Vec::new(),
            }),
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
            (Scope::Process(_), None) => Some(Followed::Family(Root::Processes(self.pids.clone()))),
            (Scope::Cgroup(folder), _) => Some(Followed::Cgroup(folder.clone())),
        }
    }

    /// Readable once the command has ended, or one of the processes.
    pub fn end_descriptor(&self) -> Option<BorrowedFd<'_>> {
        let of_child = self.child.as_ref().map(AsFd::as_fd);
        of_child.or(self.ends.last().map(AsFd::as_fd))
    }

    /// Call it after each wait for that descriptor. Processes have ended when all have.
    pub fn has_ended(&mut self, ready: &Ready) -> bool {
        if !self.end_descriptor().is_some_and(|end| ready.has(&end)) {
            return false;
        }
        if self.ends.len() > 1 {
            self.ends.pop();
            return false;
        }
        true
    }

    /// The processes, if no descriptor tells of their ends.
    pub fn polled_processes(&self) -> Vec<i32> {
        if self.ends.is_empty() {
            self.pids.clone()
        } else {
            Vec::new()
        }
    }
}

fn last_part(path: &Path) -> String {
    let part = path.file_name().unwrap_or(path.as_os_str());
    part.to_string_lossy().into_owned()
}

/// Those that have exactly this name or, failing that, have it in another letter case.
fn pids_named(name: &str) -> anyhow::Result<Vec<i32>> {
    let kept = String::from_utf8_lossy(&name.as_bytes()[..name.len().min(NAME_BYTES)]);
    let mut living = Vec::new();
    for pid in process::all() {
        if let Some(stat) = Stat::read(pid).filter(Stat::is_alive)
            && pid != Pid::this().as_raw()
        {
            living.push((pid, stat.name));
        }
    }
    let pids_where = |is_it: &dyn Fn(&str) -> bool| -> Vec<i32> {
        let found = living.iter().filter(|(_, own)| is_it(own));
        found.map(|&(pid, _)| pid).collect()
    };
    let mut pids = pids_where(&|own| own == name || own == kept);
    if pids.is_empty() {
        pids = pids_where(&|own| own.eq_ignore_ascii_case(&kept));
    }
    if pids.is_empty() {
        let hint = suggestion(name, living.iter().map(|(_, name)| name));
        bail!("no process is named '{name}' (`k10top stat --by process` lists the busiest){hint}");
    }
    Ok(pids)
}
