//! Opens a group of events on every thread of a process while that process runs on.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use crate::backend::{Backend, Counter, Fault, GroupRequest, Scope};

/// A process may never stop starting threads, so retries end once both of these are used up. The
/// referee then finds the CPU time of the threads that were missed, and gives the counts a status.
const RETRY_FOR: Duration = Duration::from_millis(50);
const MIN_ATTEMPTS: u32 = 3;

/// Lists the threads of the target.
pub type ListThreads<'a> = &'a mut dyn FnMut() -> Vec<i32>;

/// Opens the group. On a process, it retries until no new thread has appeared meanwhile.
///
/// A thread that starts while the group is being opened has inherited all of it, part of it or none
/// of it, and there is no telling which. Opening it there too could count it twice, so the whole
/// attempt is made again.
pub(super) fn attach(
    backend: &dyn Backend,
    request: &GroupRequest,
    list: ListThreads,
) -> Result<Box<dyn Counter>, Fault> {
    if !matches!(request.scope, Scope::Process(_)) {
        return backend.open(request);
    }
    let start = Instant::now();
    let mut attempts = 0;
    loop {
        let threads = list();
        let counter = backend.open(&GroupRequest {
            threads: &threads,
            ..request.clone()
        })?;
        attempts += 1;
        let known: HashSet<i32> = threads.into_iter().collect();
        let held_still = list().iter().all(|thread| known.contains(thread));
        if held_still || (attempts >= MIN_ATTEMPTS && start.elapsed() > RETRY_FOR) {
            return Ok(counter);
        }
    }
}
