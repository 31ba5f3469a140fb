//! Names the threads that began or ended within an interval, of which `/proc` may never tell.

use std::collections::HashMap;

use crate::backend::Task;
use crate::host::{Accounts, Known};
use crate::model::{Name, Nanos, ThreadTime};

/// A longer line of ancestors within one interval is not followed.
const MAX_GENERATIONS: usize = 4096;

/// What the records say of a thread. They come from several CPUs, and so in any order.
#[derive(Default)]
struct Life {
    parent: Option<Task>,
    born: Option<Nanos>,
    name: Option<Name>,
    named_at: Nanos,
    ended: Option<Nanos>,
    /// Two threads had its id, one after the other.
    is_ambiguous: bool,
}

/// By tid.
#[derive(Default)]
pub(super) struct Lives(HashMap<i32, Life>);

impl Lives {
    pub fn fork(&mut self, child: Task, parent: Task, time: Nanos) {
        let life = self.0.entry(child.tid).or_default();
        life.is_ambiguous |= life.born.replace(time).is_some();
        life.parent = Some(parent);
    }

    pub fn rename(&mut self, task: Task, name: &[u8], time: Nanos) {
        let life = self.0.entry(task.tid).or_default();
        if time >= life.named_at {
            life.named_at = time;
            life.name = Some(String::from_utf8_lossy(name).into());
        }
    }

    pub fn exit(&mut self, task: Task, time: Nanos) {
        self.0.entry(task.tid).or_default().ended = Some(time);
    }

    /// Ends an interval. A thread that began after the accounts were read may end before they are
    /// read again, so those that are new and alive are kept for one more.
    pub fn forget_old(&mut self) {
        self.0
            .retain(|_, life| life.ended.is_none() && life.born.take().is_some());
        self.0.shrink_to(256);
    }

    /// The entry, as yet without stints, of a thread that the accounts did not list in the interval
    /// that ends at `end`. `None` if it cannot be named, or if `only_user` is given and `/proc`
    /// shows neither it nor that it stems from that user.
    pub fn entry_of(
        &self,
        task: Task,
        accounts: &Accounts,
        only_user: Option<u32>,
        span: Nanos,
        end: Nanos,
    ) -> Option<ThreadTime> {
        let life = self.0.get(&task.tid);
        if life.is_some_and(|life| life.is_ambiguous) {
            return None;
        }
        let (ancestor, known) = self.nearest_known(task, accounts)?;
        let is_known = ancestor.pid == task.pid;
        if !is_known && only_user.is_some_and(|user| accounts.owner(ancestor.pid) != Some(user)) {
            return None;
        }

        let main_thread = Task {
            pid: task.pid,
            tid: task.pid,
        };
        let process = if is_known && known.is_alive {
            known.process
        } else {
            self.name_of(main_thread, accounts)?
        };
        let born = life.and_then(|life| life.born);
        let ended = life.and_then(|life| life.ended);
        let from = born.unwrap_or(end.saturating_sub(span));
        Some(ThreadTime {
            pid: task.pid,
            tid: task.tid,
            name: self.name_of(task, accounts).filter(|name| *name != process),
            process,
            in_target: known.in_target,
            is_new: born.is_some(),
            has_ended: ended.is_some() || (is_known && !known.is_alive),
            life: ended.unwrap_or(end).saturating_sub(from).min(span),
            ..ThreadTime::default()
        })
    }

    /// The thread itself, and then those that it was forked from within the interval.
    fn ancestry(&self, task: Task) -> impl Iterator<Item = Task> {
        let parent_of = |task: &Task| self.0.get(&task.tid)?.parent;
        std::iter::successors(Some(task), parent_of).take(MAX_GENERATIONS)
    }

    fn nearest_known(&self, task: Task, accounts: &Accounts) -> Option<(Task, Known)> {
        self.ancestry(task)
            .find_map(|task| Some((task, accounts.known(task.pid, task.tid)?)))
    }

    /// A thread has its parent's name until it takes one of its own.
    fn name_of(&self, task: Task, accounts: &Accounts) -> Option<Name> {
        let mut eldest = task;
        for task in self.ancestry(task) {
            if let Some(name) = self.0.get(&task.tid).and_then(|life| life.name.clone()) {
                return Some(name);
            }
            eldest = task;
        }
        let known = accounts.known(eldest.pid, eldest.tid)?;
        Some(known.thread.unwrap_or(known.process))
    }
}
