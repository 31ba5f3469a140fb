//! Starts the user's command as it would have started without us, and makes sure that it ends.

mod child;
mod guardian;
mod inherited;
mod marks;
mod pane;
mod reaper;

use std::ffi::{CString, OsStr, OsString};
use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::rc::Rc;

use anyhow::Context;
pub use child::Child;
use child::Helpers;
use guardian::{Guardian, close_descriptors};
pub use inherited::{Inherited, Signals};
pub use marks::Marks;
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;
pub use pane::Pane;
pub use reaper::Ending;
use reaper::Link;

use crate::host::caller::caller;
use crate::sys::process::survives_exec;
use crate::sys::spawn::{Isolation, Setup};

/// A command that can be launched, as often as needed.
pub struct Program<'a> {
    pub words: &'a [OsString],
    /// Standard input, output and error. `None` leaves ours.
    pub streams: [Option<BorrowedFd<'a>>; 3],
    /// Whether it is kept from reaching our terminal.
    pub is_detached: bool,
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

pub struct Launcher(Rc<Helpers>);

impl Launcher {
    /// Call it before any thread starts: the helpers are copies of this process, and know the commands from birth.
    pub fn new(conditions: &Conditions, programs: &[Program]) -> anyhow::Result<Self> {
        let Conditions { inherited, pin, as_root, marks } = *conditions;
        let mark_number = mark_number(marks);
        let environment = environment(mark_number, as_root)?;
        let affinity = if pin.is_empty() { inherited.affinity } else { Some(cpu_set(pin)?) };
        let has_terminal = File::open("/dev/tty").is_ok();

        let mut arguments = Vec::new();
        let mut descriptors = Vec::new();
        for program in programs {
            arguments.push(program.words.iter().map(|word| c_string(word)).collect::<anyhow::Result<Vec<_>>>()?);
            let mut own = Vec::new();
            for (number, stream) in (0..).zip(program.streams) {
                own.extend(stream.map(|stream| (stream.as_raw_fd(), number)));
            }
            own.push((marks.as_raw_fd(), mark_number));
            descriptors.push(own);
        }
        let mut setups = Vec::new();
        for (index, program) in programs.iter().enumerate() {
            setups.push(Setup {
                arguments: &arguments[index],
                environment: &environment,
                descriptors: &descriptors[index],
                // A group of its own would put it in the background, where reading the terminal stops it.
                isolation: match (program.is_detached, has_terminal) {
                    (true, _) => Isolation::Session,
                    (false, true) => Isolation::None,
                    (false, false) => Isolation::Group,
                },
                signal_mask: inherited.signal_mask,
                ignored: &inherited.ignored,
                descriptor_limit: inherited.descriptor_limit,
                affinity,
                groups: caller().filter(|_| as_root).map(|caller| caller.root_groups.as_slice()),
                user: caller().filter(|_| !as_root).map(|caller| (caller.uid, caller.gid)),
            });
        }

        let [link, mut reapers_link] = Link::pair()?;
        let mut needed: Vec<RawFd> = descriptors.iter().flatten().map(|&(ours, _)| ours).collect();
        needed.push(reapers_link.as_fd().as_raw_fd());
        let guardian = Guardian::start(|| {
            close_descriptors(&needed, true);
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

    /// Starts the program at this place in the list, and holds it before its `exec`. Only one may run at a time.
    pub fn hold(&self, program: usize) -> anyhow::Result<Child> {
        Child::hold(self.0.clone(), program)
    }
}

fn c_string(text: &OsStr) -> anyhow::Result<CString> {
    CString::new(text.as_bytes()).context("a command cannot hold a NUL byte")
}

/// The highest descriptor that the command does not inherit and that dash can write to, which refuses those above 9.
fn mark_number(marks: BorrowedFd) -> RawFd {
    (3..=9).rev().find(|&number| !survives_exec(number)).unwrap_or(marks.as_raw_fd())
}

fn environment(mark_number: RawFd, as_root: bool) -> anyhow::Result<Vec<CString>> {
    let mut variables: indexmap::IndexMap<OsString, OsString> = std::env::vars_os().collect();
    variables.insert("K10TOP_MARK_FD".into(), mark_number.to_string().into());
    if let Some(caller) = caller().filter(|_| !as_root) {
        variables.insert("HOME".into(), caller.home.clone().into());
        variables.insert("USER".into(), caller.name.clone().into());
        variables.insert("LOGNAME".into(), caller.name.clone().into());
    }
    variables.into_iter().map(|(name, value)| c_string(&[name, value].join(OsStr::new("=")))).collect()
}

fn cpu_set(cpus: &[u32]) -> anyhow::Result<CpuSet> {
    let mut set = CpuSet::new();
    for &cpu in cpus {
        set.set(cpu as usize).context("--pin takes CPUs up to 1023")?;
    }
    Ok(set)
}

/// Those of `cpus` that no command of ours can run on: they are offline, or outside our cpuset. The kernel drops them
/// from an affinity without a word.
pub fn out_of_reach(cpus: &[u32]) -> anyhow::Result<Vec<u32>> {
    let this_thread = Pid::from_raw(0);
    let before = sched_getaffinity(this_thread)?;
    // With our own CPUs in the set, asking does not move us.
    let mut wanted = cpu_set(cpus)?;
    for cpu in (0..CpuSet::count()).filter(|&cpu| before.is_set(cpu) == Ok(true)) {
        wanted.set(cpu)?;
    }
    sched_setaffinity(this_thread, &wanted)?;
    let granted = sched_getaffinity(this_thread)?;
    sched_setaffinity(this_thread, &before)?;
    Ok(cpus.iter().copied().filter(|&cpu| granted.is_set(cpu as usize) != Ok(true)).collect())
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
