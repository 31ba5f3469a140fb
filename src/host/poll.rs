//! Sleeping until one of several descriptors has something to say, and waking a thread that does
//! so.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::Arc;
use std::sync::mpsc::{self, TryRecvError};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::eventfd::{EfdFlags, EventFd};
use smallvec::SmallVec;

/// Up to this many descriptors, waiting allocates nothing.
const USUAL_COUNT: usize = 8;

#[derive(Default)]
pub struct WaitSet<'a>(SmallVec<[PollFd<'a>; USUAL_COUNT]>);

impl<'a> WaitSet<'a> {
    /// Waits for it to be readable.
    pub fn add(&mut self, source: &'a impl AsFd) {
        self.add_descriptor(source.as_fd());
    }

    pub fn add_descriptor(&mut self, descriptor: BorrowedFd<'a>) {
        self.0.push(PollFd::new(descriptor, PollFlags::POLLIN));
    }

    pub fn add_for(&mut self, source: &'a impl AsFd, events: PollFlags) {
        self.0.push(PollFd::new(source.as_fd(), events));
    }

    /// Nothing is ready after the time-out, or if a signal has interrupted the wait.
    pub fn wait(mut self, timeout: Option<Duration>) -> Ready {
        let timeout = match timeout {
            Some(timeout) => timeout.try_into().unwrap_or(PollTimeout::MAX),
            None => PollTimeout::NONE,
        };
        let _ = poll(&mut self.0, timeout);
        let answer = |polled: &PollFd| {
            (
                polled.as_fd().as_raw_fd(),
                polled.revents().unwrap_or(PollFlags::empty()),
            )
        };
        Ready(self.0.iter().map(answer).collect())
    }
}

/// Waits for one descriptor, and tells what it had to say.
pub fn wait_for(source: &impl AsFd, events: PollFlags, timeout: Option<Duration>) -> PollFlags {
    let mut set = WaitSet::default();
    set.add_for(source, events);
    set.wait(timeout).events(source)
}

/// What each descriptor of a [`WaitSet`] had to say.
pub struct Ready(SmallVec<[(RawFd, PollFlags); USUAL_COUNT]>);

impl Ready {
    pub fn events(&self, source: &impl AsFd) -> PollFlags {
        let wanted = source.as_fd().as_raw_fd();
        let found = self.0.iter().find(|&&(descriptor, _)| descriptor == wanted);
        found.map_or(PollFlags::empty(), |&(_, events)| events)
    }

    /// Whether it can be read, or has hung up.
    pub fn has(&self, source: &impl AsFd) -> bool {
        !self.events(source).is_empty()
    }
}

/// Lets one thread wake another. Its descriptor is readable from a `ring` to the next `wait`.
pub struct Bell(EventFd);

impl Bell {
    pub fn new() -> io::Result<Self> {
        Ok(Self(EventFd::from_flags(EfdFlags::EFD_CLOEXEC)?))
    }

    pub fn ring(&self) {
        // It fails only when the count would pass 2^64.
        let _ = self.0.write(1);
    }

    /// Blocks until it has rung, and silences it.
    pub fn wait(&self) {
        let _ = self.0.read();
    }
}

impl AsFd for Bell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// The sending end of a channel whose receiver can wait in a [`WaitSet`].
pub struct Sender<T> {
    /// `None` only while it is being dropped.
    items: Option<mpsc::SyncSender<T>>,
    bell: Arc<Bell>,
}

/// Its descriptor is readable when an item has come, or the sender has gone.
pub struct Receiver<T> {
    items: mpsc::Receiver<T>,
    bell: Arc<Bell>,
}

/// With `capacity` items waiting, the sender blocks.
pub fn channel<T>(capacity: usize) -> io::Result<(Sender<T>, Receiver<T>)> {
    let bell = Arc::new(Bell::new()?);
    let (sender, receiver) = mpsc::sync_channel(capacity);
    Ok((
        Sender {
            items: Some(sender),
            bell: bell.clone(),
        },
        Receiver {
            items: receiver,
            bell,
        },
    ))
}

impl<T> Sender<T> {
    /// The item is dropped if the receiver has gone.
    pub fn send(&self, item: T) {
        if let Some(items) = &self.items {
            let _ = items.send(item);
        }
        self.bell.ring();
    }

    /// The item is dropped if the channel is full, too.
    pub fn offer(&self, item: T) {
        if let Some(items) = &self.items {
            let _ = items.try_send(item);
        }
        self.bell.ring();
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        self.items = None;
        self.bell.ring();
    }
}

impl<T> Receiver<T> {
    /// `None` once the sender has gone.
    pub fn receive(&self) -> Option<T> {
        self.items.recv().ok()
    }

    pub fn try_receive(&self) -> Result<T, TryRecvError> {
        self.items.try_recv()
    }

    /// Call it after each wait, and then take items until there is none.
    pub fn acknowledge(&self, ready: &Ready) {
        if ready.has(self) {
            self.bell.wait();
        }
    }
}

impl<T> AsFd for Receiver<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }
}
