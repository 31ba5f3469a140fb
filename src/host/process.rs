//! What `/proc` says of one process: its threads, its descendants and its accounts.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use nix::time::{ClockId, clock_gettime};

use super::USER_TICK;

/// Bits of a task's flags, from the kernel's `include/linux/sched.h`.
const PF_EXITING: u64 = 0x4;
const PF_FORKNOEXEC: u64 = 0x40;
const PF_SIGNALED: u64 = 0x400;
const PF_KTHREAD: u64 = 0x20_0000;
/// SIGKILL in a mask of pending signals. The kernel turns every fatal signal into it.
const SIGKILL_PENDING: u64 = 1 << 8;

/// The fields of `/proc/PID/stat`, or of a thread's, that k10top uses.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stat {
    pub name: String,
    /// A letter, such as `R` for ready to run.
    pub state: u8,
    pub parent: i32,
    flags: u64,
    /// Its CPU time in nanoseconds, rounded to the kernel's steps.
    pub own_time: u64,
    /// The page faults and the CPU time of the children that it has waited for.
    pub children_faults: u64,
    pub children_time: u64,
    pub threads: u64,
    /// When it started, in those steps since boot. With the pid, which can be used again, this
    /// identifies a process.
    pub start_time: u64,
    pub resident_pages: u64,
    pending_signals: u64,
    /// The one that it was on last.
    pub cpu: u32,
}

impl Stat {
    pub fn read(pid: i32) -> Option<Self> {
        Self::parse(&fs::read(format!("/proc/{pid}/stat")).ok()?)
    }

    pub(super) fn parse(line: &[u8]) -> Option<Self> {
        // Fields are numbered as in proc(5).
        const STATE: usize = 3;
        const PROCESSOR: usize = 39;
        // The name may hold anything, brackets too.
        let name_start = 1 + line.iter().position(|&byte| byte == b'(')?;
        let name_end = line.iter().rposition(|&byte| byte == b')')?;
        let mut words = [&line[..0]; PROCESSOR + 1];
        let rest = line.get(name_end + 2..)?.split(|&byte| byte == b' ');
        for (place, word) in words[STATE..].iter_mut().zip(rest) {
            *place = word;
        }
        let field = |number: usize| str::from_utf8(words[number]).ok()?.parse::<u64>().ok();
        Some(Self {
            name: String::from_utf8_lossy(line.get(name_start..name_end)?).into_owned(),
            state: *words[STATE].first()?,
            parent: field(4)? as i32,
            flags: field(9)?,
            own_time: (field(14)? + field(15)?) * USER_TICK,
            children_faults: field(11)? + field(13)?,
            children_time: (field(16)? + field(17)?) * USER_TICK,
            threads: field(20)?,
            start_time: field(22)?,
            resident_pages: field(24)?,
            pending_signals: field(31)?,
            cpu: field(PROCESSOR)? as u32,
        })
    }

    /// A main thread that has ended is a zombie, while the other threads may work on.
    pub fn is_alive(&self) -> bool {
        !matches!(self.state, b'Z' | b'X') || self.threads > 1
    }

    /// Whether it is running, or queued for a CPU.
    pub fn is_ready(&self) -> bool {
        self.state == b'R'
    }

    pub fn is_kernel_thread(&self) -> bool {
        self.flags & PF_KTHREAD != 0
    }

    /// Whether the whole process is on its way out, and will run no more code of its own.
    pub fn is_dying(&self) -> bool {
        let is_killed =
            self.flags & PF_SIGNALED != 0 || self.pending_signals & SIGKILL_PENDING != 0;
        is_killed || (self.flags & PF_EXITING != 0 && self.threads <= 1)
    }

    /// Whether it still has its parent's program, and so its name.
    pub fn awaits_exec(&self) -> bool {
        self.flags & PF_FORKNOEXEC != 0
    }
}

pub(super) fn numbers_in(folder: impl AsRef<Path>) -> Vec<i32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect()
}

/// The pids of all processes that this user can see.
pub fn all() -> Vec<i32> {
    numbers_in("/proc")
}

pub fn threads(pid: i32) -> Vec<i32> {
    numbers_in(format!("/proc/{pid}/task"))
}

/// Our own open descriptors.
pub fn descriptors() -> Vec<i32> {
    numbers_in("/proc/self/fd")
}

pub fn children(pid: i32) -> Vec<i32> {
    let mut children = Vec::new();
    for thread in threads(pid) {
        let list = super::read(format!("/proc/{pid}/task/{thread}/children")).unwrap_or_default();
        children.extend(
            list.split(' ')
                .filter_map(|child| child.parse::<i32>().ok()),
        );
    }
    children
}

/// Its children, their children and so on, each after its parent.
pub fn descendants(pid: i32) -> Vec<i32> {
    let mut found = children(pid);
    let mut visited = 0;
    while let Some(&parent) = found.get(visited) {
        found.extend(children(parent));
        visited += 1;
    }
    found
}

pub fn is_alive(pid: i32) -> bool {
    Stat::read(pid).is_some_and(|stat| stat.is_alive())
}

/// The nanoseconds for which the threads of a process have run, ended ones included. `None` if
/// `pid` is no process.
///
/// Any user may ask, and it takes no file. A running thread's share is as of the kernel's last
/// tick.
pub fn cpu_time(pid: i32) -> Option<u64> {
    // `clock_getcpuclockid` makes this same number, and spends a system call on checking it.
    const SCHEDULER_CLOCK: i32 = 2;
    let time = clock_gettime(ClockId::from_raw(!pid << 3 | SCHEDULER_CLOCK)).ok()?;
    Some(std::time::Duration::from(time).as_nanos() as u64)
}

/// The process that a thread belongs to.
pub fn of_thread(thread: i32) -> Option<i32> {
    let status = super::read(format!("/proc/{thread}/status"))?;
    status
        .lines()
        .find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok())
}

/// The id that the kernel gave out last. While it stands still, no process or thread has started.
pub struct NewestPid(File);

impl NewestPid {
    pub fn open() -> std::io::Result<Self> {
        File::open("/proc/loadavg").map(Self)
    }

    pub fn read(&self) -> i32 {
        let mut bytes = [0; 128];
        let length = self.0.read_at(&mut bytes, 0).unwrap_or(0);
        let line = std::str::from_utf8(&bytes[..length]).unwrap_or_default();
        line.split_whitespace()
            .next_back()
            .and_then(|pid| pid.parse().ok())
            .unwrap_or(0)
    }
}

/// How many processes and threads started between two readings of [`NewestPid`].
pub fn started_between(earlier: i32, later: i32) -> u64 {
    /// The usual `pid_max`, after which ids start again from a low number.
    const WRAP: i32 = 32_768;
    let started = if later >= earlier {
        later - earlier
    } else {
        later + WRAP
    };
    started as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_hold_brackets_and_spaces() {
        let line = "7 (a) Z (b) S 5 7 7 0 -1 4194368 10 200 1 3 8 9 40 2 20 0 4 0 1234 999 55 0 0 0 0 0 0 256 0 0 0 0 0 0 17 3 0";
        let stat = Stat::parse(line.as_bytes()).unwrap();
        assert_eq!(
            (stat.name.as_str(), stat.parent, stat.start_time),
            ("a) Z (b", 5, 1234)
        );
        assert_eq!(
            (
                stat.children_faults,
                stat.children_time,
                stat.resident_pages
            ),
            (203, 420_000_000, 55)
        );
        assert_eq!((stat.own_time, stat.cpu), (170_000_000, 3));
        assert!(stat.is_alive() && stat.is_dying() && stat.awaits_exec());
    }
}
