//! Sleeping until something happens.

use std::os::fd::BorrowedFd;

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
