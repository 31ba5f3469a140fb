//! The files of threads in `/proc`, read into one buffer.

use std::fmt::Write;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use nix::fcntl::{AtFlags, OFlag, open, openat};
use nix::sys::stat::{Mode, fstatat};

use crate::host::process::{Stat, numbers_in};
use crate::model::Nanos;

/// A thread's times since it began.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct SchedulerTimes {
    pub ran: Nanos,
    pub queued: Nanos,
}

pub(super) struct ProcFolder {
    path: PathBuf,
    folder: OwnedFd,
    /// Whether threads have the file `schedstat`, which needs `CONFIG_SCHED_INFO`.
    pub has_schedstat: bool,
    file_name: String,
    buffer: [u8; 4096],
}

impl ProcFolder {
    pub fn open(root: &Path) -> io::Result<Self> {
        let path = root.join("proc");
        let flags = OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
        let own_times = crate::host::read(path.join("self/schedstat"));
        Ok(Self {
            folder: open(&path, flags, Mode::empty())?,
            has_schedstat: own_times.is_some_and(|times| times != "0 0 0"),
            path,
            file_name: String::new(),
            buffer: [0; 4096],
        })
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
    pub fn read(&mut self, pid: i32, tid: i32, file: &str) -> nix::Result<&[u8]> {
        self.file_name.clear();
        let _ = write!(self.file_name, "{pid}/task/{tid}/{file}");
        let flags = OFlag::O_RDONLY | OFlag::O_CLOEXEC;
        let file = openat(&self.folder, self.file_name.as_str(), flags, Mode::empty())?;
        let length = nix::unistd::read(&file, &mut self.buffer)?;
        Ok(self.buffer[..length].trim_ascii_end())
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
