//! One ring of raw intervals for all presets, bounded in bytes.

use std::collections::VecDeque;

use crate::model::{Interval, PlanId};

/// These hold some 300 intervals of a large machine, and several times that of a small one.
const BASE_BYTES: usize = 192 << 10;
const BYTES_PER_CPU: usize = 40 << 10;
/// Who ran is forgotten sooner, so that a crowd of threads does not shorten the sparklines.
const TASK_BYTES: usize = 384 << 10;

#[derive(Debug, Default)]
pub struct History {
    intervals: VecDeque<Interval>,
    bytes: usize,
    /// How many of the newest intervals keep their tasks, and what those take.
    with_tasks: usize,
    task_bytes: usize,
}

impl History {
    /// Adds an interval, and gives back one that fell out, whose buffers can be used again.
    pub fn push(&mut self, interval: Interval) -> Option<Interval> {
        let limit = BASE_BYTES + BYTES_PER_CPU * interval.busy.len();
        self.bytes += interval.bytes();
        self.task_bytes += interval.tasks.as_ref().map_or(0, |tasks| tasks.bytes());
        self.with_tasks += 1;
        self.intervals.push_back(interval);
        while self.task_bytes > TASK_BYTES && self.with_tasks > 1 {
            self.forget_oldest_tasks();
        }

        let mut spare = None;
        while self.bytes > limit && self.intervals.len() > 1 {
            if self.with_tasks == self.intervals.len() {
                self.forget_oldest_tasks();
            }
            let oldest = self.intervals.pop_front()?;
            self.bytes -= oldest.bytes();
            spare = Some(oldest);
        }
        spare
    }

    /// Oldest first.
    pub fn all(&self) -> impl DoubleEndedIterator<Item = &Interval> {
        self.intervals.iter()
    }

    /// The intervals of one plan, oldest first.
    pub fn of(&self, plan: PlanId) -> impl DoubleEndedIterator<Item = &Interval> {
        self.all().filter(move |interval| interval.plan == plan)
    }

    fn forget_oldest_tasks(&mut self) {
        let oldest = self.intervals.len() - self.with_tasks;
        if let Some(tasks) = self.intervals[oldest].tasks.take() {
            self.task_bytes -= tasks.bytes();
        }
        self.with_tasks -= 1;
    }
}
