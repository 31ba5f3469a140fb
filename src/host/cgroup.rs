//! The CPU time that the kernel has accounted to a cgroup, and whether it is still the same cgroup.

use std::collections::HashSet;
use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;

/// What became of a cgroup between two looks. Times are in nanoseconds, and cgroup v1 has none.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CgroupChange {
    Ran(Option<u64>),
    /// It was removed and made again since the last look, and the new one has used this much.
    Replaced(Option<u64>),
    Gone,
}

pub struct Cgroup {
    folder: PathBuf,
    /// `None` while it does not exist.
    inode: Option<u64>,
    cpu_stat: Option<File>,
    cpu_time: u64,
}

impl Cgroup {
    pub fn new(folder: PathBuf) -> Self {
        let mut cgroup = Self {
            folder,
            inode: None,
            cpu_stat: None,
            cpu_time: 0,
        };
        cgroup.look();
        cgroup
    }

    pub fn look(&mut self) -> CgroupChange {
        let inode = fs::metadata(&self.folder).ok().map(|folder| folder.ino());
        let is_replaced = self.inode.is_some() && inode != self.inode;
        if inode != self.inode {
            self.inode = inode;
            self.cpu_stat = File::open(self.folder.join("cpu.stat")).ok();
            self.cpu_time = 0;
        }
        let mut ran = None;
        if let Some(cpu_time) = self.read_cpu_time() {
            ran = Some(cpu_time.saturating_sub(self.cpu_time));
            self.cpu_time = cpu_time;
        }
        match inode {
            None => CgroupChange::Gone,
            Some(_) if is_replaced => CgroupChange::Replaced(ran),
            Some(_) => CgroupChange::Ran(ran),
        }
    }

    /// The processes in it and in the cgroups below it.
    pub fn processes(&self) -> HashSet<i32> {
        let mut pids = HashSet::new();
        let mut folders = vec![self.folder.clone()];
        while let Some(folder) = folders.pop() {
            let list = super::read(folder.join("cgroup.procs")).unwrap_or_default();
            pids.extend(list.lines().filter_map(|pid| pid.parse::<i32>().ok()));
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    folders.push(entry.path());
                }
            }
        }
        pids
    }

    fn read_cpu_time(&self) -> Option<u64> {
        let mut bytes = [0; 64];
        let length = self.cpu_stat.as_ref()?.read_at(&mut bytes, 0).ok()?;
        let first_line = std::str::from_utf8(&bytes[..length]).ok()?.lines().next()?;
        let microseconds: u64 = first_line.strip_prefix("usage_usec ")?.parse().ok()?;
        Some(microseconds * 1000)
    }
}
