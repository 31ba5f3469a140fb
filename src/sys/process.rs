//! Small calls about processes and threads.

use std::mem::MaybeUninit;
use std::os::fd::{FromRawFd, OwnedFd};

use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::{SigHandler, Signal, signal};
use nix::unistd::{ForkResult, Pid, fork};

/// What the kernel accounted to a process and the children that it waited for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub user_us: i64,
    pub system_us: i64,
    pub peak_kib: i64,
    pub faults: i64,
    pub major_faults: i64,
    pub switches: i64,
}

impl From<libc::rusage> for Usage {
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

/// Reaps any child that has ended, with its wait status and usage; `None` if none has and `block` is false.
pub fn wait(block: bool) -> nix::Result<Option<(Pid, i32, Usage)>> {
    let (mut status, mut usage) = (0, MaybeUninit::<libc::rusage>::zeroed());
    let flags = if block { 0 } else { libc::WNOHANG };
    // SAFETY: both pointers are to live values of the right types.
    let found = Errno::result(unsafe { libc::wait4(-1, &mut status, flags, usage.as_mut_ptr()) })?;
    // SAFETY: it holds only integers, and was zeroed.
    Ok((found != 0).then(|| (Pid::from_raw(found), status, unsafe { usage.assume_init() }.into())))
}

/// A descriptor that becomes readable when the process ends.
pub fn watch(process: Pid) -> nix::Result<OwnedFd> {
    // SAFETY: the call takes two integers.
    let descriptor = Errno::result(unsafe { libc::syscall(libc::SYS_pidfd_open, process.as_raw(), 0) })?;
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
    matches!(unsafe { signal(which, SigHandler::SigDfl) }, Ok(SigHandler::SigIgn))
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
            job();
            // SAFETY: it ends the copy without running the parent's destructors.
            unsafe { libc::_exit(0) }
        }
    }
}

/// The size of a terminal, as columns and lines.
pub fn window_size(terminal: &impl std::os::fd::AsRawFd) -> nix::Result<(u16, u16)> {
    let mut size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: the request writes one `winsize`, to which the pointer leads.
    Errno::result(unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCGWINSZ, &mut size) })?;
    Ok((size.ws_col, size.ws_row))
}

/// Keeps a static binary from loading the name-service modules of another C library, which would crash it.
pub fn confine_name_service() {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    for database in [c"passwd", c"group", c"initgroups"] {
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const libc::c_char, services: *const libc::c_char) -> libc::c_int;
        }
        // SAFETY: both are C strings that live for ever.
        unsafe { __nss_configure_lookup(database.as_ptr(), c"files".as_ptr()) };
    }
}

pub fn is_ignored(which: Signal) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: without a new action the call only fills in the old one, and all zeros are a valid action too.
    unsafe {
        libc::sigaction(which as i32, std::ptr::null(), action.as_mut_ptr()) == 0
            && action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}
