//! A recording's time in a bounded number of equal parts, each with the sums of its intervals.

use std::collections::HashMap;

use crate::analysis::{Aggregator, Tally};
use crate::model::{Interval, MILLISECOND, Nanos, PlanId};

const MAX_BUCKETS: u64 = 640;
const MAX_BYTES: usize = 96 << 20;

pub(super) struct Bucket {
    pub tally: Tally,
    /// When its first interval began.
    pub start: Nanos,
}

pub(super) struct Buckets {
    /// It doubles whenever there would be too many.
    width: Nanos,
    bytes: usize,
    by_plan: HashMap<PlanId, Vec<Bucket>>,
    pub end: Nanos,
}

impl Default for Buckets {
    fn default() -> Self {
        Self {
            width: MILLISECOND,
            bytes: 0,
            by_plan: HashMap::new(),
            end: 0,
        }
    }
}

impl Buckets {
    /// In the order of time. A part without intervals has no bucket.
    pub fn of(&self, plan: PlanId) -> &[Bucket] {
        self.by_plan.get(&plan).map_or(&[], Vec::as_slice)
    }

    pub fn add(&mut self, aggregator: &Aggregator, interval: &Interval) {
        self.end = interval.end;
        while self.end / self.width >= MAX_BUCKETS
            || (self.bytes > MAX_BYTES && self.width < self.end)
        {
            self.widen(aggregator);
        }
        let compiled = &aggregator.plans[&interval.plan].compiled;
        let buckets = self.by_plan.entry(interval.plan).or_default();
        if let Some(last) = buckets.last_mut()
            && last.tally.end / self.width == interval.end / self.width
        {
            last.tally.add(compiled, interval);
            return;
        }
        let mut tally = Tally::default();
        tally.add(compiled, interval);
        self.bytes += tally.bytes();
        buckets.push(Bucket {
            tally,
            start: interval.start(),
        });
    }

    /// Whether more than a bucket's width went uncounted between two.
    pub fn are_apart(&self, earlier: &Bucket, later: &Bucket) -> bool {
        later.start > earlier.tally.end + self.width
    }

    fn widen(&mut self, aggregator: &Aggregator) {
        self.width *= 2;
        for (plan, buckets) in &mut self.by_plan {
            buckets.dedup_by(|later, earlier| {
                let is_same_part = later.tally.end / self.width == earlier.tally.end / self.width;
                if is_same_part {
                    earlier
                        .tally
                        .merge(&aggregator.plans[plan].compiled, &later.tally);
                }
                is_same_part
            });
        }
        self.bytes = self
            .by_plan
            .values()
            .flatten()
            .map(|bucket| bucket.tally.bytes())
            .sum();
    }
}
