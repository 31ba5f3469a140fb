//! Sums of scaled readings: of one sample, of a phase, or of a whole run.

use super::plausible::impossibility;
use super::scheme::Scheme;
use crate::model::{Busy, Cause, Causes, Sample, Status};

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sum {
    pub counted: bool,
    /// It is left from an earlier turn.
    pub stale: bool,
    pub gap: Option<Status>,
    pub span: u64,
    pub enabled: u64,
    pub running: u64,
    /// A target's CPU time that the group did not see.
    pub missed: u64,
    /// Cycles and busy time of those readings that have both.
    pub clock: (u64, u64),
}

#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub(super) sums: Vec<Sum>,
    pub(super) counts: Vec<u64>,
    pub(super) busy: Vec<Busy>,
    /// How long the plan was counting, in nanoseconds.
    pub span: u64,
    pub samples: u64,
    /// The end of the last sample.
    pub time: u64,
    /// What led to the statuses of its values.
    pub causes: Causes,
}

impl Tally {
    fn fit(&mut self, scheme: &Scheme) {
        self.sums.resize(scheme.groups.len(), Sum::default());
        self.counts.resize(scheme.width, 0);
        self.busy.resize(scheme.header.machine.cpus.len(), Busy::default());
    }

    /// Makes this the tally of `sample` alone, but remembers what other turns last counted.
    pub fn replace(&mut self, scheme: &Scheme, sample: &Sample) {
        self.sums.iter_mut().for_each(|sum| sum.stale = true);
        self.busy.clear();
        self.span = 0;
        self.samples = 0;
        self.causes = Causes::default();
        self.add(scheme, sample);
    }

    /// Scales and rounds each reading, once, and adds it.
    pub fn add(&mut self, scheme: &Scheme, sample: &Sample) {
        self.fit(scheme);
        for (reading, counts) in sample.each(&scheme.plan) {
            let (shape, offset) = scheme.groups[reading.group as usize];
            let (sum, sums) = (&mut self.sums[reading.group as usize], &mut self.counts[offset..][..counts.len()]);
            if sum.stale {
                *sum = Sum::default();
                sums.fill(0);
            }
            let never_ran = (reading.running == 0 && reading.enabled > 0).then_some(Status::NoSlot);
            let mut gap = reading.gap.or(never_ran);
            if let Some(cause) = reading.cause {
                self.causes.insert(cause);
            }
            if gap.is_none()
                && let Some(cause) = impossibility(scheme, reading, counts)
            {
                self.causes.insert(cause);
                gap = Some(Status::Suspect);
            }
            if gap.is_some() {
                sum.gap = sum.gap.max(gap);
                continue;
            }
            let scaled = |count: u64| match reading.running < reading.enabled {
                true => (count as f64 * reading.enabled as f64 / reading.running as f64).round() as u64,
                false => count,
            };
            sums.iter_mut().zip(counts).for_each(|(sum, &count)| *sum = sum.saturating_add(scaled(count)));
            let clock = scheme.shapes[shape].clock.filter(|_| reading.busy > 0);
            sum.absorb(&Sum {
                counted: true,
                span: reading.span,
                enabled: reading.enabled,
                running: reading.running.min(reading.enabled),
                missed: reading.missed,
                clock: clock.map_or((0, 0), |at| (scaled(counts[at]), reading.busy)),
                ..Sum::default()
            });
        }
        for busy in &sample.busy {
            let cause = match busy.gap {
                Some(Status::Suspect) => Cause::IdleTimeJumped,
                Some(Status::Denied) => Cause::CpuHidden,
                _ => continue,
            };
            self.causes.insert(cause);
        }
        self.absorb_times(&sample.busy, sample.interval, 1, sample.time);
    }

    /// Adds a later tally of the same plan.
    pub fn absorb(&mut self, scheme: &Scheme, later: &Self) {
        self.fit(scheme);
        self.sums.iter_mut().zip(&later.sums).for_each(|(sum, other)| sum.absorb(other));
        self.counts.iter_mut().zip(&later.counts).for_each(|(sum, &count)| *sum = sum.saturating_add(count));
        self.causes.insert_all(later.causes);
        self.absorb_times(&later.busy, later.span, later.samples, later.time);
    }

    fn absorb_times(&mut self, busy: &[Busy], span: u64, samples: u64, time: u64) {
        self.busy.iter_mut().zip(busy).for_each(|(sum, busy)| sum.absorb(busy));
        self.span = self.span.saturating_add(span);
        self.samples += samples;
        self.time = self.time.max(time);
    }

    /// Whether the group was read in the last sample.
    pub fn is_current(&self, group: usize) -> bool {
        self.sums.get(group).is_some_and(|sum| !sum.stale && (sum.counted || sum.gap.is_some()))
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>() + size_of_val(&*self.sums) + size_of_val(&*self.counts) + size_of_val(&*self.busy)
    }

    /// Whether a counter could not be read.
    pub fn failed(&self) -> bool {
        self.sums.iter().any(|sum| sum.gap == Some(Status::Error))
    }
}

impl Sum {
    fn absorb(&mut self, other: &Self) {
        self.counted |= other.counted;
        self.gap = self.gap.max(other.gap);
        self.span = self.span.saturating_add(other.span);
        self.enabled = self.enabled.saturating_add(other.enabled);
        self.running = self.running.saturating_add(other.running);
        self.missed = self.missed.saturating_add(other.missed);
        self.clock = (self.clock.0.saturating_add(other.clock.0), self.clock.1.saturating_add(other.clock.1));
    }
}
