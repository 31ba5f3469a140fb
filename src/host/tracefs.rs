//! The kernel's tracepoints, by their names in tracefs.

use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsmount, fsopen};

const MOUNT_POINTS: [&str; 2] = ["sys/kernel/tracing", "sys/kernel/debug/tracing"];
const LIST: &str = "available_events";

pub struct Tracefs {
    folder: PathBuf,
    /// Every tracepoint as `system:name`, one a line.
    list: String,
    /// Keeps a mount of our own alive.
    _mount: Option<OwnedFd>,
}

impl Tracefs {
    /// Most systems let only root read it.
    pub fn open(root: &Path) -> io::Result<Self> {
        for mount_point in MOUNT_POINTS {
            match Self::at(root.join(mount_point), None) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                result => return result,
            }
        }
        if root != Path::new("/") {
            return Err(io::ErrorKind::NotFound.into());
        }
        let mount = mount_detached()?;
        let folder = format!("/proc/self/fd/{}", mount.as_raw_fd());
        Self::at(folder.into(), Some(mount))
    }

    fn at(folder: PathBuf, mount: Option<OwnedFd>) -> io::Result<Self> {
        Ok(Self {
            list: fs::read_to_string(folder.join(LIST))?,
            folder,
            _mount: mount,
        })
    }

    /// Such as `sched:sched_switch`.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.list.lines()
    }

    /// The `config` that perf takes for one of the `names`.
    pub fn id(&self, name: &str) -> io::Result<u64> {
        let folder = self.folder.join("events").join(name.replace(':', "/"));
        let text = fs::read_to_string(folder.join("id"))?;
        text.trim().parse().map_err(io::Error::other)
    }
}

/// A mount that is in no mount table and ends with its descriptor, so the machine stays as it was.
fn mount_detached() -> io::Result<OwnedFd> {
    let context = fsopen("tracefs", FsOpenFlags::FSOPEN_CLOEXEC)?;
    fsconfig_create(&context)?;
    let read_only = MountAttrFlags::MOUNT_ATTR_RDONLY;
    Ok(fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, read_only)?)
}
