//! `perf_event_open`, and the requests to the events that it opens.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use nix::errno::Errno;
pub use perf_event_open_sys::bindings::perf_event_attr as Attributes;
use perf_event_open_sys::bindings::{PERF_FLAG_FD_CLOEXEC, PERF_FLAG_PID_CGROUP};
use perf_event_open_sys::{ioctls, perf_event_open};

const ANY_PROCESS: i32 = -1;
const ANY_CPU: i32 = -1;
const NO_LEADER: i32 = -1;

/// What an event is opened on.
#[derive(Clone, Copy, Debug)]
pub enum Observed<'a> {
    Cpu(u32),
    Thread(i32),
    Cgroup { folder: &'a OwnedFd, cpu: u32 },
}

impl Observed<'_> {
    pub const THIS_THREAD: Self = Self::Thread(0);
}

pub fn open(
    mut attributes: Attributes,
    observed: Observed,
    leader: Option<&OwnedFd>,
) -> nix::Result<OwnedFd> {
    let (pid, cpu, flags) = match observed {
        Observed::Cpu(cpu) => (ANY_PROCESS, cpu as i32, 0),
        Observed::Thread(thread) => (thread, ANY_CPU, 0),
        Observed::Cgroup { folder, cpu } => (folder.as_raw_fd(), cpu as i32, PERF_FLAG_PID_CGROUP),
    };
    attributes.size = size_of::<Attributes>() as u32;
    let leader = leader.map_or(NO_LEADER, AsRawFd::as_raw_fd);
    let flags = flags | PERF_FLAG_FD_CLOEXEC;
    // SAFETY: the pointer is to a live structure of the size that it states.
    let result = unsafe { perf_event_open(&mut attributes, pid, cpu, leader, flags.into()) };
    let descriptor = Errno::result(result)?;
    // SAFETY: the kernel just made this descriptor, and nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(descriptor) })
}

pub fn enable(leader: &OwnedFd) -> nix::Result<()> {
    // SAFETY: the request takes a flag word and touches no memory of ours.
    Errno::result(unsafe { ioctls::ENABLE(leader.as_raw_fd(), 0) }).map(drop)
}

pub fn disable(leader: &OwnedFd) -> nix::Result<()> {
    // SAFETY: the request takes a flag word and touches no memory of ours.
    Errno::result(unsafe { ioctls::DISABLE(leader.as_raw_fd(), 0) }).map(drop)
}

/// Sends the event's records to the ring of another.
pub fn set_output(event: &OwnedFd, owner: &OwnedFd) -> nix::Result<()> {
    // SAFETY: the request takes a descriptor and touches no memory of ours.
    Errno::result(unsafe { ioctls::SET_OUTPUT(event.as_raw_fd(), owner.as_raw_fd()) }).map(drop)
}

/// The number by which records name the event.
pub fn id(event: &OwnedFd) -> nix::Result<u64> {
    let mut id = 0;
    // SAFETY: the request writes one word, to which the pointer leads.
    Errno::result(unsafe { ioctls::ID(event.as_raw_fd(), &mut id) })?;
    Ok(id)
}

/// Makes the event write a sample each time that it has counted so many.
pub fn set_period(attributes: &mut Attributes, period: u64) {
    attributes.__bindgen_anon_1.sample_period = period;
}

/// Sets the two further configuration words, which share unions with breakpoint fields.
pub fn set_further_config(attributes: &mut Attributes, config1: u64, config2: u64) {
    attributes.__bindgen_anon_3.config1 = config1;
    attributes.__bindgen_anon_4.config2 = config2;
}
