//! Starts the user's command as it would have started without us, and makes sure that it ends.

mod child;
mod guardian;
mod inherited;
pub mod looping;
mod marks;
mod pane;
mod reaper;

use std::ffi::{CString, OsStr, OsString};
use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::rc::Rc;

use anyhow::Context;
pub use child::Child;
use child::Helpers;
use guardian::{Guardian, close_own_descriptors};
pub use inherited::Inherited;
pub use marks::Marks;
use nix::libc::{S_ISGID, S_ISUID, STDERR_FILENO, STDIN_FILENO, STDOUT_FILENO};
use nix::unistd::{getegid, geteuid};
pub use pane::Pane;
pub use reaper::Ending;
use reaper::Link;

use crate::host::affinity::cpu_set;
use crate::host::caller::{Caller, caller};
use crate::sys::process::survives_exec;
use crate::sys::spawn::{ChildSetup, Isolation, Redirection};

/// A command that can be launched, as often as needed.
pub struct Program<'a> {
    pub words: &'a [OsString],
    /// `None` leaves it ours.
    pub stdin: Option<BorrowedFd<'a>>,
    pub stdout: Option<BorrowedFd<'a>>,
    pub stderr: Option<BorrowedFd<'a>>,
    /// Whether it is kept from reaching our terminal.
    pub is_detached: bool,
}

impl<'a> Program<'a> {
    /// It shares our streams and our terminal.
    pub fn new(words: &'a [OsString]) -> Self {
        Self {
            words,
            stdin: None,
            stdout: None,
            stderr: None,
            is_detached: false,
        }
    }

    fn redirections(&self) -> Vec<Redirection> {
        let mut redirections = Vec::new();
        for (stream, in_child) in [
            (self.stdin, STDIN_FILENO),
            (self.stdout, STDOUT_FILENO),
            (self.stderr, STDERR_FILENO),
        ] {
            if let Some(stream) = stream {
                redirections.push(Redirection {
                    ours: stream.as_raw_fd(),
                    in_child,
                });
            }
        }
        redirections
    }

    fn isolation(&self) -> Isolation {
        if self.is_detached {
            Isolation::Session
        } else if File::open("/dev/tty").is_ok() {
            // A group of its own would put it in the background, where reading the terminal stops
            // it.
            Isolation::None
        } else {
            Isolation::Group
        }
    }
}

/// What holds for all of a launcher's commands.
pub struct Conditions<'a> {
    pub inherited: &'a Inherited,
    /// The CPUs of `--pin`, if any.
    pub pin: &'a [u32],
    pub as_root: bool,
    /// What they write their marks to.
    pub marks: BorrowedFd<'a>,
}

/// Starts commands, through the guardian and the reaper.
pub struct Launcher(Rc<Helpers>);

impl Launcher {
    /// Call it before any thread starts: the helpers are copies of this process, and know the
    /// commands from birth.
    pub fn new(conditions: &Conditions, programs: &[Program]) -> anyhow::Result<Self> {
        let marks = Redirection {
            ours: conditions.marks.as_raw_fd(),
            in_child: mark_number(conditions.marks),
        };
        let environment = environment(marks.in_child, conditions.as_root)?;
        let mut setups = Vec::new();
        for program in programs {
            setups.push(child_setup(program, conditions, &environment, marks)?);
        }

        let [link, mut reapers_link] = Link::pair()?;
        let mut needed = vec![reapers_link.as_fd().as_raw_fd()];
        needed.extend(
            setups
                .iter()
                .flat_map(|setup| &setup.redirections)
                .map(|redirection| redirection.ours),
        );
        let guardian = Guardian::start(|| {
            close_own_descriptors(&needed);
            // It fails when k10top hangs up.
            let _ = reaper::serve(&mut reapers_link, &setups);
        });
        Ok(Self(Rc::new(Helpers {
            guardian: guardian.context("cannot start a process")?,
            answers: link.as_fd().try_clone_to_owned()?,
            link: link.into(),
            is_stuck: false.into(),
        })))
    }

    /// Starts the program with this index, and holds it before its `exec`. Only one may run at a
    /// time.
    pub fn hold(&self, program: usize) -> anyhow::Result<Child> {
        Child::hold(self.0.clone(), program)
    }
}

/// The user to run commands as, if that is not the one whom k10top runs as.
fn other_user(as_root: bool) -> Option<&'static Caller> {
    if as_root { None } else { caller() }
}

fn child_setup<'a>(
    program: &Program,
    conditions: &Conditions<'a>,
    environment: &'a [CString],
    marks: Redirection,
) -> anyhow::Result<ChildSetup<'a>> {
    let Conditions {
        inherited,
        pin,
        as_root,
        ..
    } = *conditions;
    let mut redirections = program.redirections();
    redirections.push(marks);
    // k10top itself has taken the caller's groups.
    let root_groups = if as_root {
        caller().map(|caller| caller.root_groups.as_slice())
    } else {
        None
    };
    Ok(ChildSetup {
        arguments: program
            .words
            .iter()
            .map(|word| c_string(word))
            .collect::<anyhow::Result<_>>()?,
        environment,
        redirections,
        isolation: program.isolation(),
        signal_mask: inherited.signal_mask,
        ignored: &inherited.ignored,
        descriptor_limit: inherited.descriptor_limit,
        affinity: if pin.is_empty() {
            inherited.affinity
        } else {
            Some(cpu_set(pin)?)
        },
        groups: root_groups,
        user: other_user(as_root).map(|user| (user.uid, user.gid)),
    })
}

fn c_string(text: &OsStr) -> anyhow::Result<CString> {
    CString::new(text.as_bytes()).context("a command cannot hold a NUL byte")
}

/// The highest descriptor that the command does not inherit and that dash can write to, which
/// refuses those above 9.
fn mark_number(marks: BorrowedFd) -> RawFd {
    (3..=9)
        .rev()
        .find(|&number| !survives_exec(number))
        .unwrap_or(marks.as_raw_fd())
}

fn environment(mark_number: RawFd, as_root: bool) -> anyhow::Result<Vec<CString>> {
    let mut variables: indexmap::IndexMap<OsString, OsString> = std::env::vars_os().collect();
    variables.insert("K10TOP_MARK_FD".into(), mark_number.to_string().into());
    if let Some(caller) = other_user(as_root) {
        variables.insert("HOME".into(), caller.home.clone().into());
        variables.insert("USER".into(), caller.name.clone().into());
        variables.insert("LOGNAME".into(), caller.name.clone().into());
    }
    variables
        .into_iter()
        .map(|(name, value)| c_string(&[name, value].join(OsStr::new("="))))
        .collect()
}

/// A command as one would type it.
pub fn quote(command: &[OsString]) -> String {
    shell_words::join(command.iter().map(|word| word.to_string_lossy()))
}

/// Whether the program would change its user or group, at which the kernel takes its counters away.
pub fn changes_identity(program: &OsStr, as_root: bool) -> bool {
    let is_path = program.as_bytes().contains(&b'/');
    let folders = if is_path {
        OsString::new()
    } else {
        std::env::var_os("PATH").unwrap_or_default()
    };
    let found =
        std::env::split_paths(&folders).find_map(|folder| folder.join(program).metadata().ok());
    let Some(file) = found else { return false };
    let (user, group) = match other_user(as_root) {
        Some(user) => (user.uid, user.gid),
        None => (geteuid(), getegid()),
    };
    let changes_user = file.mode() & S_ISUID != 0 && file.uid() != user.as_raw();
    let changes_group = file.mode() & S_ISGID != 0 && file.gid() != group.as_raw();
    changes_user || changes_group
}
