//! When the next tick is due. Deadlines are absolute, so lateness never adds up, and missed ones are skipped.

use std::time::Duration;

#[derive(Clone, Copy, Debug, Default)]
pub struct Timing {
    pub interval: Duration,
    /// A round of all presets starts this often, and the counters rest in between.
    pub period: Option<Duration>,
    pub duration: Option<Duration>,
    pub count: Option<u64>,
}

/// All times are nanoseconds since the start.
#[derive(Debug)]
pub(super) struct Schedule {
    pub interval: u64,
    period: Option<u64>,
    pub end: u64,
    next: u64,
}

pub(super) fn nanoseconds(duration: Duration) -> u64 {
    duration.as_nanos().min(u128::from(u64::MAX / 4)) as u64
}

impl Schedule {
    pub fn new(timing: &Timing) -> Self {
        let interval = nanoseconds(timing.interval);
        Self {
            interval,
            period: timing.period.map(nanoseconds),
            end: timing.duration.map_or(u64::MAX, nanoseconds),
            next: interval,
        }
    }

    pub fn deadline(&self) -> u64 {
        self.next.min(self.end)
    }

    pub fn restart(&mut self, now: u64) {
        self.next = now + self.interval;
    }

    /// Moves on from the deadline that was met at `now`. After missed ones, the next is at least half an interval away.
    pub fn advance(&mut self, now: u64) {
        self.next += self.interval;
        if self.next <= now {
            self.next += (now + self.interval / 2 - self.next).div_ceil(self.interval) * self.interval;
        }
    }

    /// At the end of a round: whether there is time to rest, in which case the deadline is the next round's start.
    pub fn rest(&mut self, now: u64) -> bool {
        let Some(period) = self.period else { return false };
        let start = self.next.next_multiple_of(period);
        (start > now).then(|| self.next = start).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: u64 = 1_000_000_000;

    fn schedule(period: Option<u64>) -> Schedule {
        Schedule::new(&Timing {
            interval: Duration::from_secs(1),
            period: period.map(Duration::from_secs),
            ..Timing::default()
        })
    }

    #[test]
    fn lateness_does_not_add_up_and_a_stop_brings_no_burst() {
        let mut schedule = schedule(None);
        schedule.advance(SECOND + 900_000_000);
        assert_eq!(schedule.deadline(), 2 * SECOND);
        schedule.advance(7 * SECOND + 900_000_000);
        assert_eq!(schedule.deadline(), 9 * SECOND);
    }

    #[test]
    fn rounds_start_at_multiples_of_the_period() {
        let (mut schedule, mut ticks) = (schedule(Some(10)), Vec::new());
        for tick in 1..=6 {
            let now = schedule.deadline() + 1000;
            ticks.push(now / SECOND);
            let woken = if tick % 3 == 0 && schedule.rest(now) { schedule.deadline() + 1000 } else { now };
            schedule.advance(woken);
        }
        assert_eq!(ticks, [1, 2, 3, 11, 12, 13]);
    }
}
