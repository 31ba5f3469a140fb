//! How far a target's counters may fall short of the kernel's accounting when they have missed
//! nothing.
//!
//! The kernel bills a process for work that no counter of that process sees: the end of its exit,
//! when its memory is freed, and part of each wake-up. A shell loop of `true` is 10 to 13% short
//! for that reason, and a thread that only sleeps and wakes 35%.

use crate::host::Spent;
use crate::model::{MICROSECOND, MILLISECOND, Nanos};
use crate::sys::process::time_an_exit;

/// The share of the accounted time by which the two may differ anyway.
const TOLERANCE: f64 = 0.03;
/// A shortfall of less than this is no finding, however short the interval.
const MIN_FINDING: i64 = 2 * MILLISECOND as i64;
/// The longest tick of any kernel. A running thread's time is accounted that much late at most.
const KERNEL_TICK: Nanos = 10 * MILLISECOND;

/// These costs differ twentyfold between machines, so they are reckoned in exits of an empty
/// process, as timed here.
#[derive(Clone, Copy, Debug)]
pub struct Allowance {
    empty_exit: Nanos,
}

impl Allowance {
    pub fn measure() -> Self {
        const TYPICAL: Nanos = 100 * MICROSECOND;
        // The first runs with cold caches, and one that is quick by luck would lead to false
        // alarms.
        let mut times: Vec<Nanos> = (0..3).filter_map(|_| time_an_exit().ok()).collect();
        times.sort_unstable();
        let median = times.get(times.len() / 2).copied();
        Self {
            empty_exit: median.filter(|&time| time > 0).unwrap_or(TYPICAL),
        }
    }

    /// A launched command's `exec`, up to the point where its counters start.
    fn exec(self) -> Nanos {
        10 * self.empty_exit
    }

    /// What counters that saw `seen` cannot have seen. Each factor leaves a margin over what has
    /// been measured.
    fn unseen(self, seen: Nanos, spent: &Spent, switches: u64) -> Nanos {
        let exits = spent.exits * 3 * self.empty_exit;
        let wake_ups = switches * self.empty_exit / 25;
        let freeing = spent.freed_pages * self.empty_exit / 200;
        // Exits and switches are known only for the whole machine. The target's own come with time
        // that was seen.
        (exits + wake_ups).min(2 * seen) + freeing + spent.exiting_time
    }
}

/// Counted against accounted time, over a target's life. The accounting lags, so one interval alone
/// cannot be judged.
#[derive(Debug)]
pub struct Balance {
    allowance: Allowance,
    /// Above zero: time that was seen or allowed for, and that the kernel may yet account.
    credit: i64,
    /// The kernel may still owe time from before the counting began.
    is_owed: bool,
}

impl Balance {
    /// For a command that has yet to run.
    pub fn from_exec(allowance: Allowance) -> Self {
        Self {
            allowance,
            credit: allowance.exec() as i64,
            is_owed: false,
        }
    }

    /// For a target that is running already.
    pub fn from_now(allowance: Allowance) -> Self {
        Self {
            allowance,
            credit: 0,
            is_owed: true,
        }
    }

    /// Starts anew after a pause in the counting.
    pub fn restart(&mut self) {
        *self = Self::from_now(self.allowance);
    }

    /// Takes in an interval, and returns the CPU time that the counters missed in it, if they
    /// missed any. `switches` are the machine's context switches. The counters were read up to
    /// `skew` after the accounts.
    pub fn missed(
        &mut self,
        seen: Nanos,
        spent: &Spent,
        switches: u64,
        interval: Nanos,
        skew: Nanos,
    ) -> Option<Nanos> {
        let busy_cpus = spent.cpu_time.div_ceil(interval.max(1)).max(1);
        let lag = (busy_cpus * KERNEL_TICK + spent.rounding) as i64;
        if self.is_owed {
            self.is_owed = false;
            self.credit = lag;
        }
        let surplus = seen as i64 - spent.cpu_time as i64;
        self.credit += surplus + self.allowance.unseen(seen, spent, switches) as i64;
        if self.credit < 0 {
            self.credit = (self.credit + (TOLERANCE * spent.cpu_time as f64) as i64).min(0);
        }
        // Old credit would hide a later miss. A child that ends during a look is accounted one
        // whole look late.
        let seen_ahead = ((busy_cpus + 1) * skew) as i64;
        self.credit = self.credit.min(lag + seen_ahead + surplus.max(0));
        if self.credit >= -MIN_FINDING {
            return None;
        }
        self.credit = 0;
        Some(surplus.unsigned_abs())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Nanos = MILLISECOND;

    fn balance() -> Balance {
        Balance::from_exec(Allowance {
            empty_exit: 100_000,
        })
    }

    fn spent(milliseconds: u64, exits: u64) -> Spent {
        Spent {
            cpu_time: milliseconds * MS,
            exits,
            ..Spent::default()
        }
    }

    #[test]
    fn exits_explain_a_shortfall_and_their_absence_does_not() {
        assert_eq!(
            balance().missed(685 * MS, &spent(786, 1500), 0, 800 * MS, 0),
            None
        );
        assert_eq!(
            balance().missed(685 * MS, &spent(786, 1), 0, 800 * MS, 0),
            Some(101 * MS)
        );
    }

    #[test]
    fn a_busy_machine_explains_nothing_about_a_target_that_was_not_seen() {
        assert_eq!(
            balance().missed(0, &spent(500, 9000), 200_000, 500 * MS, 0),
            Some(500 * MS)
        );
    }

    #[test]
    fn time_that_is_accounted_late_is_not_missed() {
        let mut balance = balance();
        for (seen, accounted) in [(10, 4), (10, 16), (500, 100), (0, 400)] {
            assert_eq!(
                balance.missed(seen * MS, &spent(accounted, 0), 0, 500 * MS, 0),
                None
            );
        }
    }

    #[test]
    fn counters_that_are_read_late_twice_miss_nothing_when_they_are_on_time_again() {
        let mut balance = balance();
        for (seen, skew) in [(300, 200), (100, 200), (0, 100), (0, 0)] {
            assert_eq!(
                balance.missed(seen * MS, &spent(100, 0), 0, 100 * MS, skew * MS),
                None
            );
        }
    }

    #[test]
    fn a_long_agreement_hides_no_later_miss() {
        let mut balance = balance();
        for _ in 0..1000 {
            assert_eq!(
                balance.missed(500 * MS, &spent(495, 100), 1000, 500 * MS, 0),
                None
            );
        }
        assert_eq!(
            balance.missed(450 * MS, &spent(500, 0), 0, 500 * MS, 0),
            Some(50 * MS)
        );
    }

    #[test]
    fn small_misses_add_up() {
        let mut balance = balance();
        let findings: Vec<_> = (0..4)
            .map(|_| balance.missed(0, &spent(1, 0), 0, 10 * MS, 0))
            .collect();
        assert_eq!(findings, [None, None, None, Some(MS)]);
    }
}
