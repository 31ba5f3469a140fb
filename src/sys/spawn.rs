//! Starts a child that waits, just before its `exec`, until its counters are open.
//!
//! `std::process::Command` cannot do this: its `spawn` returns only after the `exec`.

use std::convert::Infallible;
use std::ffi::CString;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::libc;
use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::resource::{Resource, UsageWho, getrusage, setrlimit};
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{self, ForkResult, Gid, Pid, Uid};

use crate::model::ResourceUsage;

/// The statuses that a shell gives a command which could not be started.
const CANNOT_RUN: i32 = 126;
const NOT_FOUND: i32 = 127;

/// How far the child is set apart from us.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Isolation {
    /// It stays in our process group, and so may use our terminal.
    None,
    /// It gets a process group of its own.
    Group,
    /// It cannot reach our terminal.
    Session,
}

/// One of our descriptors, and the number that it has in the child.
#[derive(Clone, Copy)]
pub struct Redirection {
    pub ours: RawFd,
    pub in_child: RawFd,
}

#[derive(Clone, Copy)]
pub struct ResourceLimit {
    pub soft: u64,
    pub hard: u64,
}

/// All that a child does between `fork` and `exec`. It is prepared before, since the child may not
/// allocate.
pub struct ChildSetup<'a> {
    pub arguments: Vec<CString>,
    pub environment: &'a [CString],
    pub redirections: Vec<Redirection>,
    pub isolation: Isolation,
    pub signal_mask: SigSet,
    pub ignored: &'a [Signal],
    pub descriptor_limit: ResourceLimit,
    pub affinity: Option<CpuSet>,
    /// Supplementary groups and user, where they are to differ from ours.
    pub groups: Option<&'a [Gid]>,
    pub user: Option<(Uid, Gid)>,
}

/// A child that waits before its `exec`.
pub struct HeldChild {
    pub pid: Pid,
    /// A byte on this pipe lets it go on.
    gate: OwnedFd,
    /// Its answer: its usage before the `exec`, and then an error number if that failed.
    report: OwnedFd,
}

/// Forks. If the result is dropped without `release`, the child ends and runs nothing.
pub fn hold(setup: &ChildSetup) -> nix::Result<HeldChild> {
    let arguments = null_terminated(&setup.arguments);
    let environment = null_terminated(setup.environment);
    assert!(!setup.arguments.is_empty(), "a command has a name");
    let (wait, gate) = unistd::pipe2(OFlag::O_CLOEXEC)?;
    let (report, mut tell) = unistd::pipe2(OFlag::O_CLOEXEC)?;
    // The child is about to put something else under that number.
    let mut displaced = Vec::new();
    while setup
        .redirections
        .iter()
        .any(|redirection| redirection.in_child == tell.as_raw_fd())
    {
        let copy = tell.try_clone().map_err(|_| Errno::EMFILE)?;
        displaced.push(std::mem::replace(&mut tell, copy));
    }
    // SAFETY: other threads may hold locks, so the child only makes system calls, and never
    // allocates or returns.
    match unsafe { unistd::fork() }? {
        ForkResult::Parent { child } => Ok(HeldChild {
            pid: child,
            gate,
            report,
        }),
        ForkResult::Child => {
            drop(gate);
            let Err(error) = become_command(setup, &wait, &tell, &arguments, &environment);
            let _ = unistd::write(&tell, &(error as i32).to_ne_bytes());
            let status = if error == Errno::ENOENT {
                NOT_FOUND
            } else {
                CANNOT_RUN
            };
            // SAFETY: it ends the child without running the parent's destructors.
            unsafe { libc::_exit(status) }
        }
    }
}

/// The report starts with four numbers of the child's usage.
const USAGE_BYTES: usize = 4 * size_of::<i64>();

type Pointers = [*const libc::c_char];

fn null_terminated(texts: &[CString]) -> Vec<*const libc::c_char> {
    texts
        .iter()
        .map(|text| text.as_ptr())
        .chain([std::ptr::null()])
        .collect()
}

/// Gives the child the group, CPUs, limit, identity and signals that the command is to have.
fn apply(setup: &ChildSetup) -> nix::Result<()> {
    const THIS_PROCESS: Pid = Pid::from_raw(0);
    match setup.isolation {
        Isolation::None => {}
        Isolation::Group => unistd::setpgid(THIS_PROCESS, THIS_PROCESS)?,
        Isolation::Session => {
            unistd::setsid()?;
        }
    }
    if let Some(cpus) = &setup.affinity {
        sched_setaffinity(THIS_PROCESS, cpus)?;
    }
    setrlimit(
        Resource::RLIMIT_NOFILE,
        setup.descriptor_limit.soft,
        setup.descriptor_limit.hard,
    )?;
    if let Some(groups) = setup.groups {
        unistd::setgroups(groups)?;
    }
    if let Some((user, group)) = setup.user {
        unistd::setgid(group)?;
        unistd::setuid(user)?;
    }
    for &signal in setup.ignored {
        // SAFETY: ignoring a signal runs no code of ours.
        unsafe { libc::signal(signal as i32, libc::SIG_IGN) };
    }
    // Rust ignores SIGPIPE at start-up, and ignored signals survive an `exec`.
    // SAFETY: the default action runs no code of ours.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
    setup.signal_mask.thread_set_mask()
}

fn redirect(Redirection { ours, in_child }: Redirection) -> nix::Result<()> {
    let result = if ours == in_child {
        // SAFETY: it only clears the descriptor's close-on-exec flag.
        unsafe { libc::fcntl(ours, libc::F_SETFD, 0) }
    } else {
        // SAFETY: the child is about to `exec`, so no owner of `in_child` will use it again.
        unsafe { libc::dup2(ours, in_child) }
    };
    Errno::result(result).map(drop)
}

fn become_command(
    setup: &ChildSetup,
    wait: &OwnedFd,
    tell: &OwnedFd,
    arguments: &Pointers,
    environment: &Pointers,
) -> nix::Result<Infallible> {
    apply(setup)?;
    if unistd::read(wait, &mut [0])? == 0 {
        return Err(Errno::ECANCELED);
    }
    for &redirection in &setup.redirections {
        redirect(redirection)?;
    }
    let usage = ResourceUsage::from(*getrusage(UsageWho::RUSAGE_SELF)?.as_ref());
    let numbers =
        [usage.user_us, usage.system_us, usage.faults, usage.switches].map(i64::to_ne_bytes);
    unistd::write(tell, numbers.as_flattened())?;
    // SAFETY: both lists end in a null pointer, and their strings outlive the call.
    unsafe { libc::execvpe(arguments[0], arguments.as_ptr(), environment.as_ptr()) };
    Err(Errno::last())
}

impl HeldChild {
    pub fn release(&self) -> nix::Result<()> {
        unistd::write(&self.gate, &[1]).map(drop)
    }

    /// Waits for the `exec`. Gives what the child used before it, which is no part of the command,
    /// or why it failed.
    pub fn usage_before_exec(&self) -> nix::Result<ResourceUsage> {
        let mut buffer = [0; 2 * USAGE_BYTES];
        let mut length = 0;
        while let read @ 1.. = unistd::read(&self.report, &mut buffer[length..])? {
            length += read;
        }
        // An error number comes after the usage, or in its place.
        if length % USAGE_BYTES != 0
            && let Some(error) = buffer[..length].last_chunk()
        {
            return Err(Errno::from_raw(i32::from_ne_bytes(*error)));
        }
        let (numbers, _) = buffer.as_chunks();
        let [user_us, system_us, faults, switches] =
            std::array::from_fn(|index| i64::from_ne_bytes(numbers[index]));
        Ok(ResourceUsage {
            user_us,
            system_us,
            faults,
            switches,
            ..ResourceUsage::default()
        })
    }
}
