//! Opens a group on every thread of a process that goes on running meanwhile.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use crate::backend::{Backend, Counter, Fault, GroupRequest, Scope};

/// A process that starts threads all the time may never hold still. What was missed then shows in
/// its CPU time.
const PATIENCE: Duration = Duration::from_millis(50);
const LEAST_ATTEMPTS: u32 = 3;

/// Lists the threads of the target.
pub type ListThreads<'a> = &'a mut dyn FnMut() -> Vec<i32>;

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
        if held_still || (attempts >= LEAST_ATTEMPTS && start.elapsed() > PATIENCE) {
            return Ok(counter);
        }
    }
}
