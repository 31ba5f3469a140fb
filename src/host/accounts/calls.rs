//! Finds the call that a thread is blocked in.

use nix::errno::Errno;
use nix::unistd::Uid;
use syscalls::Sysno;

use super::folder::ProcFolder;
use crate::host::Host;
use crate::model::Name;

/// Parts of the names of kernel functions in which only one call sleeps, or calls that users would
/// not tell apart. Any other function is shown by its own name.
const CALLS_BY_FUNCTION: [(&str, &str); 16] = [
    ("futex", "futex"),
    ("nanosleep", "nanosleep"),
    ("ep_poll", "epoll_wait"),
    ("epoll_wait", "epoll_wait"),
    ("do_select", "select"),
    ("sys_select", "select"),
    ("do_sys_poll", "poll"),
    ("poll_schedule_timeout", "poll"),
    ("pipe_read", "read"),
    ("pipe_write", "write"),
    ("do_wait", "wait4"),
    ("inet_csk_accept", "accept"),
    ("sigtimedwait", "rt_sigtimedwait"),
    ("sigsuspend", "rt_sigsuspend"),
    ("sys_pause", "pause"),
    ("do_signal_stop", STOPPED),
];

/// What stands in for a call where a thread is blocked outside any.
const STOPPED: &str = "stopped";
const PAGE_FAULT: &str = "page fault";

/// What one look at a thread showed.
#[derive(Debug, PartialEq)]
pub(super) enum Sighting {
    Blocked(Name),
    /// It was running, or gone.
    Nothing,
    /// This user may not see it.
    Hidden,
}

pub(super) struct CallReader {
    /// Whether to try the file `syscall`. Yama, as on Ubuntu, refuses it to an ordinary user, and
    /// writes each attempt into the kernel's log.
    may_trace: bool,
}

impl CallReader {
    pub fn new(host: &Host) -> Self {
        const NOBODY_TRACES: u32 = 3;
        let scope = host.setting("proc/sys/kernel/yama/ptrace_scope");
        let scope: u32 = scope.and_then(|scope| scope.parse().ok()).unwrap_or(0);
        Self {
            may_trace: scope == 0 || (Uid::effective().is_root() && scope < NOBODY_TRACES),
        }
    }

    pub fn sight(&self, folder: &mut ProcFolder, pid: i32, tid: i32) -> Sighting {
        if self.may_trace {
            match folder.read(pid, tid, "syscall") {
                Ok(text) if text.starts_with(b"-1") => return outside_a_call(folder, pid, tid),
                Ok(text) => return call_of_number(text),
                Err(Errno::ESRCH) => return Sighting::Nothing,
                Err(_) => {}
            }
        }
        match folder.read(pid, tid, "wchan") {
            // A running thread has that, and so has any that we may not inspect.
            Ok(b"0") => {}
            Ok(function) => return Sighting::Blocked(call_of_function(function)),
            Err(_) => return Sighting::Nothing,
        }
        if may_inspect(folder, pid) {
            Sighting::Nothing
        } else {
            Sighting::Hidden
        }
    }
}

fn may_inspect(folder: &ProcFolder, pid: i32) -> bool {
    let user = Uid::effective();
    user.is_root() || folder.owner(pid).is_none_or(|owner| owner == user.as_raw())
}

fn outside_a_call(folder: &mut ProcFolder, pid: i32, tid: i32) -> Sighting {
    match folder.stat(pid, tid).map(|stat| stat.state) {
        Some(b'D') => Sighting::Blocked(PAGE_FAULT.into()),
        Some(b'T' | b't') => Sighting::Blocked(STOPPED.into()),
        _ => Sighting::Nothing,
    }
}

/// The file has `running`, or the call's number, its six arguments and two addresses.
fn call_of_number(text: &[u8]) -> Sighting {
    let text = str::from_utf8(text).unwrap_or_default();
    let Some(Ok(number)) = text.split(' ').next().map(str::parse::<usize>) else {
        return Sighting::Nothing;
    };
    // A 32-bit program numbers its calls differently, and has its stack in the lowest 4 GB.
    let stack = text.rsplit(' ').nth(1).unwrap_or_default();
    let is_foreign = cfg!(target_pointer_width = "64") && stack.len() <= "0xffffffff".len();
    Sighting::Blocked(match Sysno::new(number) {
        Some(call) if !is_foreign => call.name().into(),
        _ => format!("call {number}").into(),
    })
}

fn call_of_function(function: &[u8]) -> Name {
    let function = String::from_utf8_lossy(function);
    // The compiler adds suffixes such as `.constprop.0`.
    let function = function.split('.').next().unwrap_or_default();
    for (part, call) in CALLS_BY_FUNCTION {
        if function.contains(part) {
            return call.into();
        }
    }
    function.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_are_named_by_their_number_or_their_function() {
        let line = format!(
            "{} 0x3 0x0 0x0 0x0 0x0 0x0 0x7ffc5d1e8a58 0x7f2d1a2b3c4d",
            nix::libc::SYS_fdatasync
        );
        let blocked = |call: &str| Sighting::Blocked(call.into());
        assert_eq!(call_of_number(line.as_bytes()), blocked("fdatasync"));
        assert_eq!(
            call_of_number(b"3 0x0 0x0 0x0 0x0 0x0 0x0 0xffd1c2a8 0xf7f4d549"),
            blocked("call 3")
        );
        assert_eq!(call_of_number(b"running"), Sighting::Nothing);
        assert_eq!(&*call_of_function(b"futex_wait_queue"), "futex");
        assert_eq!(
            &*call_of_function(b"submit_bio_wait.isra.0"),
            "submit_bio_wait"
        );
    }
}
