//! Decides when following the context switches would cost a CPU too much.

use crate::model::{Nanos, SECOND, seconds};

/// Switches a second on one CPU, of which each costs up to 1 µs.
const LIMIT: f64 = 5000.0;
/// In a guest each read of a hardware counter traps, and a switch costs ten times as much.
const LIMIT_WITH_TRAPS: f64 = 500.0;
/// A burst may use up the switches of this many seconds at once.
const BURST_SECONDS: f64 = 0.5;
/// Starting again interrupts every CPU, so it is not done more often than this.
const MIN_PAUSE: Nanos = 3 * SECOND;

/// Times are those of the stream.
#[derive(Debug, Default)]
pub(super) struct SwitchAllowance {
    pub do_counters_trap: bool,
    /// Switches past the limit that have not been made up for, as of `updated_at`.
    excess: f64,
    updated_at: Nanos,
    pause: Option<Pause>,
}

#[derive(Debug)]
struct Pause {
    since: Nanos,
    /// Of the whole machine, in switches a second.
    highest_rate: f64,
}

impl SwitchAllowance {
    fn limit(&self) -> f64 {
        if self.do_counters_trap {
            LIMIT_WITH_TRAPS
        } else {
            LIMIT
        }
    }

    pub fn is_paused(&self) -> bool {
        self.pause.is_some()
    }

    /// Takes the switches of the busiest CPU since the last call, and pauses if they are too many.
    pub fn spend(&mut self, switches: u64, now: Nanos) {
        let allowed = self.limit() * seconds(now.saturating_sub(self.updated_at));
        self.excess = (self.excess + switches as f64 - allowed).max(0.0);
        self.updated_at = now;
        if self.excess > self.limit() * BURST_SECONDS {
            self.pause = Some(Pause {
                since: now,
                highest_rate: 0.0,
            });
        }
    }

    /// During a pause only the whole machine's rate is known. The pause ends when that is low
    /// enough for any CPU, or has fallen so far that it is worth another try.
    pub fn note_rate(&mut self, rate: f64, now: Nanos) {
        let limit = self.limit();
        if let Some(pause) = &mut self.pause {
            pause.highest_rate = pause.highest_rate.max(rate);
            let is_quiet = rate < 0.8 * limit || rate < pause.highest_rate / 4.0;
            if is_quiet && now >= pause.since + MIN_PAUSE {
                self.resume(now);
            }
        }
    }

    pub fn resume(&mut self, now: Nanos) {
        self.pause = None;
        self.excess = 0.0;
        self.updated_at = now;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The second in which it pauses at this rate, if it does within a minute.
    fn pauses_after(allowance: &mut SwitchAllowance, rate: u64) -> Option<u64> {
        (1..60).find(|second| {
            allowance.spend(rate, second * SECOND);
            allowance.is_paused()
        })
    }

    #[test]
    fn it_pauses_past_the_limit_until_the_machine_is_quiet() {
        assert_eq!(pauses_after(&mut SwitchAllowance::default(), 4900), None);
        let mut guest = SwitchAllowance {
            do_counters_trap: true,
            ..SwitchAllowance::default()
        };
        assert_eq!(pauses_after(&mut guest, 1000), Some(1));

        let mut allowance = SwitchAllowance::default();
        assert_eq!(pauses_after(&mut allowance, 6000), Some(3));
        for second in 4..20 {
            allowance.note_rate(6000.0, second * SECOND);
        }
        assert!(allowance.is_paused());
        allowance.note_rate(3000.0, 20 * SECOND);
        assert!(!allowance.is_paused());
    }
}
