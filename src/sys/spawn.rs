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

use super::process::ResourceUsage;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Isolation {
    /// It stays in our process group, and so may use our terminal.
    None,
    Group,
    /// It cannot reach our terminal.
    Session,
}

pub struct Setup<'a> {
    pub arguments: &'a [CString],
    pub environment: &'a [CString],
    /// Descriptors of ours, and the numbers that they get in the child.
    pub descriptors: &'a [(RawFd, RawFd)],
    pub isolation: Isolation,
    pub signal_mask: SigSet,
    pub ignored: &'a [Signal],
    pub descriptor_limit: (u64, u64),
    pub affinity: Option<CpuSet>,
    /// Supplementary groups and user, where they are to differ from ours.
    pub groups: Option<&'a [Gid]>,
    pub user: Option<(Uid, Gid)>,
}

pub struct Held {
    pub pid: Pid,
    gate: OwnedFd,
    report: OwnedFd,
}

/// Forks. If the result is dropped without `release`, the child ends and runs nothing.
pub fn hold(setup: &Setup) -> nix::Result<Held> {
    let pointers =
        |texts: &[CString]| texts.iter().map(|text| text.as_ptr()).chain([std::ptr::null()]).collect::<Vec<_>>();
    let (arguments, environment) = (pointers(setup.arguments), pointers(setup.environment));
    assert!(!setup.arguments.is_empty(), "a command has a name");
    let (wait, gate) = unistd::pipe2(OFlag::O_CLOEXEC)?;
    let (report, mut tell) = unistd::pipe2(OFlag::O_CLOEXEC)?;
    // The child is about to put something else under that number.
    let mut displaced = Vec::new();
    while setup.descriptors.iter().any(|&(_, number)| number == tell.as_raw_fd()) {
        let copy = tell.try_clone().map_err(|_| Errno::EMFILE)?;
        displaced.push(std::mem::replace(&mut tell, copy));
    }
    // SAFETY: other threads may hold locks, so the child only makes system calls, and never allocates or returns.
    match unsafe { unistd::fork() }? {
        ForkResult::Parent { child } => Ok(Held { pid: child, gate, report }),
        ForkResult::Child => {
            drop(gate);
            let Err(error) = become_command(setup, &wait, &tell, &arguments, &environment);
            let _ = unistd::write(&tell, &(error as i32).to_ne_bytes());
            // SAFETY: it ends the child without running the parent's destructors.
            unsafe { libc::_exit(if error == Errno::ENOENT { 127 } else { 126 }) }
        }
    }
}

/// The child's usage before the `exec`, as four numbers, and then perhaps an error number.
const USAGE_BYTES: usize = 32;

type Pointers = [*const libc::c_char];

fn become_command(
    setup: &Setup,
    wait: &OwnedFd,
    tell: &OwnedFd,
    arguments: &Pointers,
    environment: &Pointers,
) -> nix::Result<Infallible> {
    match setup.isolation {
        Isolation::None => {}
        Isolation::Group => unistd::setpgid(Pid::from_raw(0), Pid::from_raw(0))?,
        Isolation::Session => drop(unistd::setsid()?),
    }
    if let Some(cpus) = &setup.affinity {
        sched_setaffinity(Pid::from_raw(0), cpus)?;
    }
    setrlimit(Resource::RLIMIT_NOFILE, setup.descriptor_limit.0, setup.descriptor_limit.1)?;
    if let Some(groups) = setup.groups {
        unistd::setgroups(groups)?;
    }
    if let Some((user, group)) = setup.user {
        unistd::setgid(group)?;
        unistd::setuid(user)?;
    }

    // Rust ignores SIGPIPE at start-up, and ignored signals survive an `exec`.
    let actions = setup.ignored.iter().map(|&signal| (signal, libc::SIG_IGN)).chain([(Signal::SIGPIPE, libc::SIG_DFL)]);
    for (signal, action) in actions {
        // SAFETY: neither action runs code of ours.
        unsafe { libc::signal(signal as i32, action) };
    }
    setup.signal_mask.thread_set_mask()?;
    if unistd::read(wait, &mut [0])? == 0 {
        return Err(Errno::ECANCELED);
    }
    for &(from, to) in setup.descriptors {
        // SAFETY: the child is about to `exec`, so no owner of `to` will use it again.
        Errno::result(unsafe { if from == to { libc::fcntl(to, libc::F_SETFD, 0) } else { libc::dup2(from, to) } })?;
    }
    let usage = ResourceUsage::from(*getrusage(UsageWho::RUSAGE_SELF)?.as_ref());
    let numbers = [usage.user_us, usage.system_us, usage.faults, usage.switches].map(i64::to_ne_bytes);
    unistd::write(tell, numbers.as_flattened())?;
    // SAFETY: both lists end in a null pointer, and their strings outlive the call.
    unsafe { libc::execvpe(arguments[0], arguments.as_ptr(), environment.as_ptr()) };
    Err(Errno::last())
}

impl Held {
    pub fn release(&self) -> nix::Result<()> {
        unistd::write(&self.gate, &[1]).map(drop)
    }

    /// Waits for the `exec`. Gives what the child used before it, which is no part of the command, or why it failed.
    pub fn outcome(&self) -> nix::Result<ResourceUsage> {
        let (mut bytes, mut length) = ([0; USAGE_BYTES + 8], 0);
        while let read @ 1.. = unistd::read(&self.report, &mut bytes[length..])? {
            length += read;
        }
        if let Some(error) = bytes[..length].last_chunk().filter(|_| length % USAGE_BYTES != 0) {
            return Err(Errno::from_raw(i32::from_ne_bytes(*error)));
        }
        let number = |index: usize| i64::from_ne_bytes(bytes.as_chunks().0[index]);
        Ok(ResourceUsage {
            user_us: number(0),
            system_us: number(1),
            faults: number(2),
            switches: number(3),
            ..ResourceUsage::default()
        })
    }
}
