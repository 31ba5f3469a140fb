//! The files of threads in `/proc`, read into one buffer.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use nix::fcntl::{AtFlags, OFlag, open, openat};
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::stat::{Mode, fstatat};
use nix::sys::uio::pread;

use crate::host::process::{Stat, numbers_in};
use crate::model::Nanos;

/// A thread's times since it began.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct SchedulerTimes {
    pub ran: Nanos,
    pub queued: Nanos,
}

/// Opening a file costs several times as much as reading it again, so those of the threads that
/// run are kept open: at most so many, and for so many looks after their last use.
const MAX_KEPT: usize = 48;
const LOOKS_KEPT: u8 = 3;
/// So many descriptors below the limit are left to the counters.
const RESERVED_FILES: u64 = 512;

struct KeptFile {
    tid: i32,
    name: &'static str,
    file: OwnedFd,
    unused_for: u8,
}

pub(super) struct ProcFolder {
    path: PathBuf,
    folder: OwnedFd,
    /// Whether threads have the file `schedstat`, which needs `CONFIG_SCHED_INFO`.
    pub has_schedstat: bool,
    kept: Vec<KeptFile>,
    /// A file with a higher descriptor is not kept.
    highest_kept: u64,
    buffer: [u8; 4096],
}

impl ProcFolder {
    pub fn open(root: &Path) -> io::Result<Self> {
        let path = root.join("proc");
        let flags = OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
        let own_times = crate::host::read(path.join("self/schedstat"));
        let (file_limit, _) = getrlimit(Resource::RLIMIT_NOFILE)?;
        Ok(Self {
            folder: open(&path, flags, Mode::empty())?,
            has_schedstat: own_times.is_some_and(|times| times != "0 0 0"),
            path,
            kept: Vec::new(),
            highest_kept: file_limit.saturating_sub(RESERVED_FILES),
            buffer: [0; 4096],
        })
    }

    /// Call it once for each look.
    pub fn close_unused(&mut self) {
        self.kept.retain_mut(|kept| {
            kept.unused_for += 1;
            kept.unused_for <= LOOKS_KEPT
        });
    }

    pub fn processes(&self) -> Vec<i32> {
        numbers_in(&self.path)
    }

    pub fn threads(&self, pid: i32) -> Vec<i32> {
        numbers_in(self.path.join(format!("{pid}/task")))
    }

    /// Root, for a process that its user may not inspect.
    pub fn owner(&self, pid: i32) -> Option<u32> {
        let file = fstatat(
            &self.folder,
            format!("{pid}/stat").as_str(),
            AtFlags::empty(),
        );
        Some(file.ok()?.st_uid)
    }

    /// The start of one of a thread's files. Those of a process would go through all its threads.
    pub fn read(&mut self, pid: i32, tid: i32, name: &'static str) -> nix::Result<&[u8]> {
        let length = match self.read_kept(tid, name) {
            Some(length) => length,
            None => self.open_and_read(pid, tid, name)?,
        };
        Ok(self.buffer[..length].trim_ascii_end())
    }

    /// The file of a thread that has ended fails, and another thread may have its id by now.
    fn read_kept(&mut self, tid: i32, name: &str) -> Option<usize> {
        let is_it = |kept: &KeptFile| kept.tid == tid && kept.name == name;
        let index = self.kept.iter().position(is_it)?;
        self.kept[index].unused_for = 0;
        let length = pread(&self.kept[index].file, &mut self.buffer, 0).ok();
        if length.is_none() {
            self.kept.swap_remove(index);
        }
        length
    }

    fn open_and_read(&mut self, pid: i32, tid: i32, name: &'static str) -> nix::Result<usize> {
        let path = format!("{pid}/task/{tid}/{name}");
        let flags = OFlag::O_RDONLY | OFlag::O_CLOEXEC;
        let file = openat(&self.folder, path.as_str(), flags, Mode::empty())?;
        let length = pread(&file, &mut self.buffer, 0)?;
        if self.kept.len() < MAX_KEPT && (file.as_raw_fd() as u64) < self.highest_kept {
            self.kept.push(KeptFile {
                tid,
                name,
                file,
                unused_for: 0,
            });
        }
        Ok(length)
    }

    pub fn stat(&mut self, pid: i32, tid: i32) -> Option<Stat> {
        Stat::parse(self.read(pid, tid, "stat").ok()?)
    }

    /// How often the thread has given up its CPU to sleep.
    pub fn times_blocked(&mut self, pid: i32, tid: i32) -> Option<u64> {
        let status = self.read(pid, tid, "status").ok()?;
        let mut lines = status.rsplit(|&byte| byte == b'\n');
        let count = lines.find_map(|line| line.strip_prefix(b"voluntary_ctxt_switches:"))?;
        str::from_utf8(count).ok()?.trim().parse().ok()
    }

    /// `None` if the thread is gone.
    pub fn times(&mut self, pid: i32, tid: i32) -> Option<SchedulerTimes> {
        if !self.has_schedstat {
            let ran = self.stat(pid, tid)?.own_time;
            return Some(SchedulerTimes { ran, queued: 0 });
        }
        let text = str::from_utf8(self.read(pid, tid, "schedstat").ok()?).ok()?;
        let mut numbers = text.split(' ').map(str::parse);
        Some(SchedulerTimes {
            ran: numbers.next()?.ok()?,
            queued: numbers.next()?.ok()?,
        })
    }
}
