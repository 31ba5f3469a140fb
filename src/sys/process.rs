//! Small calls about processes and threads.

use std::mem::MaybeUninit;
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::{SigHandler, Signal, signal};
use nix::sys::wait::WaitPidFlag;
use nix::unistd::{ForkResult, Pid, fork};

use crate::model::{Nanos, ResourceUsage};

impl From<libc::rusage> for ResourceUsage {
    fn from(usage: libc::rusage) -> Self {
        let microseconds = |time: libc::timeval| time.tv_sec * 1_000_000 + time.tv_usec;
        Self {
            user_us: microseconds(usage.ru_utime),
            system_us: microseconds(usage.ru_stime),
            peak_kib: usage.ru_maxrss,
            faults: usage.ru_minflt + usage.ru_majflt,
            major_faults: usage.ru_majflt,
            switches: usage.ru_nvcsw + usage.ru_nivcsw,
        }
    }
}

/// A child that has ended.
pub struct Reaped {
    pub pid: Pid,
    pub status: ExitStatus,
    pub usage: ResourceUsage,
}

/// Waits for one child, or for any. With `WNOHANG`, `None` if none has ended. The error `ECHILD`
/// means that there is none.
pub fn reap(child: Option<Pid>, flags: WaitPidFlag) -> nix::Result<Option<Reaped>> {
    let mut status = 0;
    let mut usage = MaybeUninit::<libc::rusage>::zeroed();
    const ANY_CHILD: i32 = -1;
    let wanted = child.map_or(ANY_CHILD, Pid::as_raw);
    // SAFETY: both pointers are to live values of the right types.
    let found = Errno::result(unsafe {
        libc::wait4(wanted, &mut status, flags.bits(), usage.as_mut_ptr())
    })?;
    if found == 0 {
        return Ok(None);
    }
    // SAFETY: it holds only integers, and was zeroed.
    let usage = unsafe { usage.assume_init() }.into();
    Ok(Some(Reaped {
        pid: Pid::from_raw(found),
        status: ExitStatus::from_raw(status),
        usage,
    }))
}

/// The CPU time of a child that exits as soon as it is born.
pub fn time_an_exit() -> nix::Result<Nanos> {
    // SAFETY: other threads may hold locks, and the child makes no call but `_exit`.
    match unsafe { fork() }? {
        // SAFETY: it ends the child without running the parent's destructors.
        ForkResult::Child => unsafe { libc::_exit(0) },
        ForkResult::Parent { child } => {
            let reaped = reap(Some(child), WaitPidFlag::empty())?.ok_or(Errno::ECHILD)?;
            Ok(reaped.usage.cpu_time())
        }
    }
}

/// A descriptor that becomes readable when the process ends.
pub fn watch(process: Pid) -> nix::Result<OwnedFd> {
    // SAFETY: the call takes two integers.
    let descriptor =
        Errno::result(unsafe { libc::syscall(libc::SYS_pidfd_open, process.as_raw(), 0) })?;
    // SAFETY: the kernel just made this descriptor, and nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(descriptor as i32) })
}

/// Lets the calling thread run only when nothing else wants its CPU.
pub fn yield_to_everything() -> nix::Result<()> {
    let parameters = libc::sched_param { sched_priority: 0 };
    // SAFETY: the pointer is to a live structure.
    Errno::result(unsafe { libc::sched_setscheduler(0, libc::SCHED_IDLE, &parameters) }).map(drop)
}

/// Gives the signal its default action, and tells whether it was ignored.
pub fn reset_signal(which: Signal) -> bool {
    // SAFETY: the default action runs no code of ours, and the old handler is only compared.
    let previous = unsafe { signal(which, SigHandler::SigDfl) };
    matches!(previous, Ok(SigHandler::SigIgn))
}

/// Runs `job` in a copy of this process, which must still have one thread.
pub fn fork_helper(job: impl FnOnce()) -> std::io::Result<Pid> {
    assert!(
        std::fs::read_dir("/proc/self/task").map_or(1, Iterator::count) == 1,
        "a helper is forked before any thread"
    );
    // SAFETY: with one thread, no lock is held in the copy, so it may run any code.
    match unsafe { fork() }? {
        ForkResult::Parent { child } => Ok(child),
        ForkResult::Child => {
            // A panic must not unwind into the copy of our callers, whose destructors would give
            // back what is ours.
            let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(job));
            // SAFETY: it ends the copy without running the parent's destructors.
            unsafe { libc::_exit(0) }
        }
    }
}

/// The size of a terminal, as columns and lines.
pub fn window_size(terminal: &impl std::os::fd::AsRawFd) -> nix::Result<(u16, u16)> {
    let mut size = libc::winsize {
        ws_row: 0,
        ws_col: 0,
        ws_xpixel: 0,
        ws_ypixel: 0,
    };
    // SAFETY: the request writes one `winsize`, to which the pointer leads.
    Errno::result(unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCGWINSZ, &mut size) })?;
    Ok((size.ws_col, size.ws_row))
}

/// Keeps a static binary from loading the name-service modules of another C library, which would
/// crash it.
pub fn confine_name_service() {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    for database in [c"passwd", c"group", c"initgroups"] {
        unsafe extern "C" {
            fn __nss_configure_lookup(
                database: *const libc::c_char,
                services: *const libc::c_char,
            ) -> libc::c_int;
        }
        // SAFETY: both are C strings that live for ever.
        unsafe { __nss_configure_lookup(database.as_ptr(), c"files".as_ptr()) };
    }
}

pub fn is_ignored(which: Signal) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: without a new action the call only fills in the old one, and all zeros are a valid
    // action too.
    unsafe {
        libc::sigaction(which as i32, std::ptr::null(), action.as_mut_ptr()) == 0
            && action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

/// Whether a blocked signal has come and waits to be taken.
pub fn is_pending(which: Signal) -> bool {
    let mut pending = MaybeUninit::<libc::sigset_t>::zeroed();
    // SAFETY: the first call fills in the set, and the second only reads it.
    unsafe {
        libc::sigpending(pending.as_mut_ptr()) == 0
            && libc::sigismember(pending.as_ptr(), which as i32) == 1
    }
}

/// Whether the descriptor is open, and would stay so across an `exec`.
pub fn survives_exec(descriptor: std::os::fd::RawFd) -> bool {
    // SAFETY: the call only reads the descriptor's flags, and fails if it is not open.
    let flags = unsafe { libc::fcntl(descriptor, libc::F_GETFD) };
    flags >= 0 && flags & libc::FD_CLOEXEC == 0
}
