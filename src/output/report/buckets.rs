//! A recording's time in a bounded number of equal parts, each with the sums of its samples.

use crate::metrics::{Ledger, Tally};
use crate::model::Sample;

const MAX_BUCKETS: u64 = 640;
const MAX_BYTES: usize = 96 << 20;

#[derive(Default)]
pub(super) struct Bucket {
    pub tally: Tally,
    /// When its first sample began.
    pub start: u64,
}

pub(super) struct Buckets {
    width: u64,
    bytes: usize,
    /// By account, in the order of time. A part without samples has no bucket.
    pub of: Vec<Vec<Bucket>>,
    pub end: u64,
}

impl Default for Buckets {
    fn default() -> Self {
        Self { width: 1_000_000, bytes: 0, of: Vec::new(), end: 0 }
    }
}

impl Buckets {
    pub fn add(&mut self, ledger: &Ledger, account: usize, sample: &Sample) {
        self.of.resize_with(ledger.accounts.len(), Vec::new);
        self.end = sample.time;
        while self.end / self.width >= MAX_BUCKETS || self.bytes > MAX_BYTES && self.width < self.end {
            self.widen(ledger);
        }
        let buckets = &mut self.of[account];
        let fresh = buckets.last().is_none_or(|last| last.tally.time / self.width != sample.time / self.width);
        buckets.extend(
            fresh.then(|| Bucket { tally: Tally::default(), start: sample.time.saturating_sub(sample.interval) }),
        );
        let tally = &mut buckets.last_mut().expect("there is one now").tally;
        tally.add(&ledger.accounts[account].scheme, sample);
        self.bytes += if fresh { tally.bytes() } else { 0 };
    }

    fn widen(&mut self, ledger: &Ledger) {
        self.width *= 2;
        for (buckets, account) in self.of.iter_mut().zip(&ledger.accounts) {
            buckets.dedup_by(|later, earlier| {
                let same = later.tally.time / self.width == earlier.tally.time / self.width;
                same.then(|| earlier.tally.absorb(&account.scheme, &later.tally)).is_some()
            });
        }
        self.bytes = self.of.iter().flatten().map(|bucket| bucket.tally.bytes()).sum();
    }

    /// Whether more than a bucket's width went uncounted between two.
    pub fn apart(&self, earlier: &Bucket, later: &Bucket) -> bool {
        later.start > earlier.tally.time + self.width
    }
}
