//! One ring of raw intervals for all presets, bounded in bytes.

use std::collections::VecDeque;

use crate::model::{Interval, PlanId};

/// These hold some 300 intervals of a large machine, and several times that of a small one.
const BASE_BYTES: usize = 192 << 10;
const BYTES_PER_CPU: usize = 40 << 10;

#[derive(Debug, Default)]
pub struct History {
    intervals: VecDeque<Interval>,
    bytes: usize,
}

impl History {
    /// Adds an interval, and gives back one that fell out, whose buffers can be used again.
    pub fn push(&mut self, interval: Interval) -> Option<Interval> {
        let limit = BASE_BYTES + BYTES_PER_CPU * interval.busy.len();
        self.bytes += interval.bytes();
        self.intervals.push_back(interval);
        let mut spare = None;
        while self.bytes > limit && self.intervals.len() > 1 {
            let oldest = self.intervals.pop_front()?;
            self.bytes -= oldest.bytes();
            spare = Some(oldest);
        }
        spare
    }

    /// The intervals of one plan, oldest first.
    pub fn of(&self, plan: PlanId) -> impl DoubleEndedIterator<Item = &Interval> {
        self.intervals
            .iter()
            .filter(move |interval| interval.plan == plan)
    }
}
