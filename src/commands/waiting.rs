//! Threads that consume the stream, and sleeping until something happens.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::thread::{self, JoinHandle};

use crate::model::Message;
use crate::sampler::{Inbox, enlist};

/// A thread that takes the stream to its end, or to the first error.
pub(super) struct Consumer<T> {
    thread: JoinHandle<io::Result<T>>,
    /// Hangs up when the thread ends.
    done: OwnedFd,
}

impl<T: Send + 'static> Consumer<T> {
    pub fn start(
        name: &str,
        mut inbox: Inbox,
        mut state: T,
        take: fn(&mut T, &Message) -> io::Result<()>,
    ) -> io::Result<Self> {
        let (done, alive) = nix::unistd::pipe2(nix::fcntl::OFlag::O_CLOEXEC)?;
        let thread = thread::Builder::new().name(name.into()).spawn(move || {
            let _held = (alive, enlist());
            loop {
                inbox.wait();
                while let Some(message) = inbox.pop() {
                    take(&mut state, &message)?;
                    match message {
                        Message::Sample(sample) => inbox.recycle(sample),
                        Message::End => return Ok(state),
                        _ => {}
                    }
                }
            }
        })?;
        Ok(Self { thread, done })
    }

    pub fn join(self) -> io::Result<T> {
        self.thread.join().unwrap_or_else(|_| Err(io::Error::other("a thread of k10top failed; please report this")))
    }
}

impl<T> AsFd for Consumer<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.done.as_fd()
    }
}

/// Sleeps until one of the descriptors has something to say, and tells which, and what.
pub(super) fn wait<const N: usize>(
    sources: [(Option<BorrowedFd>, nix::poll::PollFlags); N],
    timeout: Option<u16>,
) -> [nix::poll::PollFlags; N] {
    use nix::poll::{PollFd, PollFlags, poll};
    let first = sources.iter().find_map(|source| source.0).expect("there is something to wait for");
    // An absent source waits for nothing on a present one, which keeps the list on the stack.
    let mut descriptors = sources.map(|(source, flags)| {
        source.map_or(PollFd::new(first, PollFlags::empty()), |source| PollFd::new(source, flags))
    });
    let _ = poll(&mut descriptors, timeout);
    std::array::from_fn(|at| sources[at].0.and(descriptors[at].revents()).unwrap_or(PollFlags::empty()))
}
