//! `perf_event_open` and its two switches.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use nix::errno::Errno;
pub use perf_event_open_sys::bindings::perf_event_attr as Attributes;
use perf_event_open_sys::{bindings, ioctls};

/// Whose events are counted.
#[derive(Clone, Copy, Debug)]
pub enum Subject<'a> {
    Cpu(u32),
    Thread(i32),
    Cgroup(&'a OwnedFd, u32),
}

pub fn open(mut attributes: Attributes, subject: Subject, leader: Option<&OwnedFd>) -> nix::Result<OwnedFd> {
    let (pid, cpu, flags) = match subject {
        Subject::Cpu(cpu) => (-1, cpu as i32, 0),
        Subject::Thread(thread) => (thread, -1, 0),
        Subject::Cgroup(folder, cpu) => (folder.as_raw_fd(), cpu as i32, bindings::PERF_FLAG_PID_CGROUP),
    };
    attributes.size = size_of::<Attributes>() as u32;
    let (leader, flags) = (leader.map_or(-1, AsRawFd::as_raw_fd), flags | bindings::PERF_FLAG_FD_CLOEXEC);
    // SAFETY: the pointer is to a live structure of the size that it states.
    let descriptor = Errno::result(unsafe {
        perf_event_open_sys::perf_event_open(&mut attributes, pid, cpu, leader, flags.into())
    })?;
    // SAFETY: the kernel just made this descriptor, and nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(descriptor) })
}

pub fn switch(leader: &OwnedFd, on: bool) -> nix::Result<()> {
    let request = if on { ioctls::ENABLE } else { ioctls::DISABLE };
    // SAFETY: both requests take a flag word and touch no memory of ours.
    Errno::result(unsafe { request(leader.as_raw_fd(), 0) }).map(drop)
}

/// Sets the two further configuration words, which share unions with breakpoint fields.
pub fn set_config(attributes: &mut Attributes, config: [u64; 3]) {
    attributes.config = config[0];
    attributes.__bindgen_anon_3.config1 = config[1];
    attributes.__bindgen_anon_4.config2 = config[2];
}
