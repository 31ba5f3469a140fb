//! Starts the user's command as it would have started without us, and makes sure that it ends.

mod child;
mod guardian;
mod inherited;
mod pane;

use std::ffi::{CString, OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::rc::Rc;

use anyhow::Context;
pub use child::{Child, Ending};
pub use inherited::{Inherited, Signals};
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sched::CpuSet;
pub use pane::Pane;

use crate::host::caller::caller;
use crate::model::Mark;
use crate::sys::spawn::{self, Isolation, Setup};

/// Standard input, output and error. `None` leaves ours.
pub type Streams<'a> = [Option<BorrowedFd<'a>>; 3];

pub struct Launcher<'a> {
    inherited: &'a Inherited,
    environment: Vec<CString>,
    affinity: Option<CpuSet>,
    as_root: bool,
    has_terminal: bool,
    /// What commands write their marks to, and the number that it has for them.
    marks: (OwnedFd, RawFd),
    guardian: Rc<guardian::Guardian>,
}

fn c_string(text: &OsStr) -> anyhow::Result<CString> {
    CString::new(text.as_bytes()).context("a command cannot hold a NUL byte")
}

impl<'a> Launcher<'a> {
    /// Call it before any thread starts. Commands write their marks to `marks`.
    pub fn new(inherited: &'a Inherited, pin: &[u32], as_root: bool, marks: OwnedFd) -> anyhow::Result<Self> {
        // dash refuses numbers above 9. The copy is never closed, so that nothing else of ours gets the number.
        let is_free = |wanted: &RawFd| {
            fcntl(&marks, FcntlArg::F_DUPFD_CLOEXEC(*wanted))
                .is_ok_and(|got| got == *wanted || nix::unistd::close(got).is_err())
        };
        let number = (3..=9).rev().find(is_free).unwrap_or(marks.as_raw_fd());
        let mut variables: indexmap::IndexMap<OsString, OsString> = std::env::vars_os().collect();
        variables.insert("K10TOP_MARK_FD".into(), number.to_string().into());
        match caller() {
            Some(caller) if as_root => nix::unistd::setgroups(&caller.root_groups)?,
            Some(caller) => {
                let own = [
                    ("HOME", caller.home.as_os_str()),
                    ("USER", caller.name.as_ref()),
                    ("LOGNAME", caller.name.as_ref()),
                ];
                variables.extend(own.map(|(name, value)| (name.into(), value.into())));
            }
            None => {}
        }
        let entries = variables.into_iter().map(|(name, value)| c_string(&[name, value].join(OsStr::new("="))));
        let mut pinned = CpuSet::new();
        pin.iter().try_for_each(|&cpu| pinned.set(cpu as usize)).context("--pin takes CPUs up to 1023")?;
        Ok(Self {
            inherited,
            environment: entries.collect::<anyhow::Result<_>>()?,
            affinity: if pin.is_empty() { inherited.affinity } else { Some(pinned) },
            as_root,
            has_terminal: File::open("/dev/tty").is_ok(),
            marks: (marks, number),
            guardian: Rc::new(guardian::Guardian::start().context("cannot start a process")?),
        })
    }

    /// Starts the command and holds it before its `exec`. With `apart`, it cannot reach our terminal.
    pub fn hold(&self, command: &[OsString], streams: Streams, apart: bool) -> anyhow::Result<Child> {
        // A group of its own would put it in the background, where reading the terminal stops it.
        let isolation = match (apart, self.has_terminal) {
            (true, _) => Isolation::Session,
            (false, true) => Isolation::None,
            (false, false) => Isolation::Group,
        };
        let streams = (0..).zip(streams).filter_map(|(number, stream)| Some((stream?.as_raw_fd(), number)));
        let held = spawn::hold(&Setup {
            arguments: &command.iter().map(|word| c_string(word)).collect::<anyhow::Result<Vec<_>>>()?,
            environment: &self.environment,
            descriptors: &streams.chain([(self.marks.1, self.marks.1)]).collect::<Vec<_>>(),
            isolation,
            signal_mask: self.inherited.signal_mask,
            ignored: &self.inherited.ignored,
            descriptor_limit: self.inherited.descriptor_limit,
            affinity: self.affinity,
            user: caller().filter(|_| !self.as_root).map(|caller| (caller.uid, caller.gid)),
        });
        Ok(Child::new(
            held.context("cannot start a process")?,
            command[0].to_string_lossy().into(),
            self.guardian.clone(),
        ))
    }
}

/// The pipe to which a command writes one line for each mark.
pub struct Marks {
    pipe: File,
    line: Vec<u8>,
}

impl Marks {
    pub fn new() -> anyhow::Result<(Self, OwnedFd)> {
        let (reading, writing) = nix::unistd::pipe2(OFlag::O_CLOEXEC)?;
        fcntl(&reading, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        Ok((Self { pipe: reading.into(), line: Vec::new() }, writing))
    }

    /// The marks that have arrived.
    pub fn read(&mut self) -> Vec<String> {
        let (mut bytes, mut marks) = ([0; 4096], Vec::new());
        let length = self.pipe.read(&mut bytes).unwrap_or(0);
        for &byte in &bytes[..length] {
            if byte == b'\n' {
                marks.push(
                    String::from_utf8_lossy(&std::mem::take(&mut self.line))
                        .trim()
                        .chars()
                        .take(Mark::MAX_CHARS)
                        .collect(),
                );
            } else if self.line.len() < 4 * Mark::MAX_CHARS {
                self.line.push(byte);
            }
        }
        marks
    }
}

impl AsFd for Marks {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.pipe.as_fd()
    }
}

/// A command as one would type it.
pub fn quote(command: &[OsString]) -> String {
    shell_words::join(command.iter().map(|word| word.to_string_lossy()))
}

/// Whether the program would change its user or group, at which the kernel takes its counters away.
pub fn changes_identity(program: &OsStr, as_root: bool) -> bool {
    use std::os::unix::fs::MetadataExt;
    let folders =
        if program.as_bytes().contains(&b'/') { OsString::new() } else { std::env::var_os("PATH").unwrap_or_default() };
    let file = std::env::split_paths(&folders).find_map(|folder| folder.join(program).metadata().ok());
    let (user, group) = caller()
        .filter(|_| !as_root)
        .map_or((nix::unistd::geteuid(), nix::unistd::getegid()), |caller| (caller.uid, caller.gid));
    file.is_some_and(|file| {
        file.mode() & 0o4000 != 0 && file.uid() != user.as_raw()
            || file.mode() & 0o2000 != 0 && file.gid() != group.as_raw()
    })
}
