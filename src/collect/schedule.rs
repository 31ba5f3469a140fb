//! When the next tick is due. Deadlines are absolute, so lateness never adds up, and missed ones
//! are skipped.

use std::time::Duration;

use crate::model::{Nanos, nanos};

/// When the sampler ticks, and when it ends.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timing {
    pub interval: Duration,
    /// A round of all presets starts this often, and the counters rest in between.
    pub period: Option<Duration>,
    pub duration: Option<Duration>,
    /// How many intervals ticks are to close. A mark or a swap closes one more.
    pub count: Option<u64>,
}

/// All times are those of the stream.
#[derive(Debug)]
pub(super) struct Schedule {
    interval: Nanos,
    period: Option<Nanos>,
    end: Option<Nanos>,
    intervals_left: Option<u64>,
    next_tick: Nanos,
}

impl Schedule {
    pub fn new(timing: &Timing) -> Self {
        Self {
            interval: nanos(timing.interval),
            period: timing.period.map(nanos),
            end: timing.duration.map(nanos),
            intervals_left: timing.count,
            next_tick: nanos(timing.interval),
        }
    }

    /// The next tick, or the end if that comes first.
    pub fn deadline(&self) -> Nanos {
        self.end
            .map_or(self.next_tick, |end| end.min(self.next_tick))
    }

    pub fn end(&self) -> Option<Nanos> {
        self.end
    }

    pub fn has_ended(&self, now: Nanos) -> bool {
        self.end.is_some_and(|end| now >= end)
    }

    pub fn is_last_interval(&self) -> bool {
        self.intervals_left == Some(1)
    }

    pub fn count_interval(&mut self) {
        if let Some(left) = &mut self.intervals_left {
            *left -= 1;
        }
    }

    pub fn set_interval(&mut self, interval: Nanos, now: Nanos) {
        self.interval = interval;
        self.restart(now);
    }

    pub fn restart(&mut self, now: Nanos) {
        self.next_tick = now + self.interval;
    }

    /// Moves on from the deadline that was met at `now`. After missed ones, the next is at least
    /// half an interval away.
    pub fn advance(&mut self, now: Nanos) {
        self.next_tick += self.interval;
        if self.next_tick <= now {
            let behind = now + self.interval / 2 - self.next_tick;
            self.next_tick += behind.next_multiple_of(self.interval);
        }
    }

    /// At the end of a round: makes the next round's start the deadline, if there is time to rest
    /// until then.
    pub fn rest_until_next_round(&mut self, now: Nanos) -> bool {
        let Some(period) = self.period else {
            return false;
        };
        let next_round = self.next_tick.next_multiple_of(period);
        if next_round <= now {
            return false;
        }
        self.next_tick = next_round;
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::SECOND;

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
        let mut schedule = schedule(Some(10));
        let mut ticks = Vec::new();
        for tick in 1..=6 {
            let now = schedule.deadline() + 1000;
            ticks.push(now / SECOND);
            let woken = if tick % 3 == 0 && schedule.rest_until_next_round(now) {
                schedule.deadline() + 1000
            } else {
                now
            };
            schedule.advance(woken);
        }
        assert_eq!(ticks, [1, 2, 3, 11, 12, 13]);
    }
}
