//! One ring of raw samples for all presets, bounded in bytes.

use std::collections::VecDeque;

use crate::model::Sample;

#[derive(Debug, Default)]
pub struct History {
    samples: VecDeque<Sample>,
    bytes: usize,
}

impl History {
    /// Adds a sample, and gives back one that fell out, whose buffers can be used again.
    pub fn push(&mut self, sample: Sample) -> Option<Sample> {
        // Some 300 samples of a large machine, and several times that of a small one.
        let limit = (192 + 40 * sample.busy.len()) << 10;
        self.bytes += sample.bytes();
        self.samples.push_back(sample);
        let mut spare = None;
        while self.bytes > limit && self.samples.len() > 1 {
            spare = self.samples.pop_front().inspect(|old| self.bytes -= old.bytes());
        }
        spare
    }

    /// The samples of one plan, oldest first.
    pub fn of(&self, plan: u32) -> impl DoubleEndedIterator<Item = &Sample> {
        self.samples.iter().filter(move |sample| sample.plan == plan)
    }
}
