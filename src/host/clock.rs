//! The clock that deadlines and intervals go by. Tests replace it, and so never wait for real time.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use nix::sys::timerfd::{self, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use nix::time::{ClockId, clock_gettime};

use crate::model::{Nanos, nanos};

/// A source of time, and of alarms that can be polled.
pub trait Clock: Send + Sync {
    /// The time since some fixed moment. It stands still while the machine is suspended.
    fn now(&self) -> Nanos;

    /// How long the machine has been suspended since it booted.
    fn time_suspended(&self) -> Nanos;

    fn alarm(&self) -> io::Result<Box<dyn Alarm>>;
}

/// A descriptor that is readable from its deadline on, until it is set again.
pub trait Alarm: AsFd + Send {
    /// The deadline is a time of its clock. With `None` it never comes.
    fn set(&mut self, deadline: Option<Nanos>);
}

pub struct SystemClock;

fn read(clock: ClockId) -> Nanos {
    clock_gettime(clock).map_or(0, |time| nanos(time.into()))
}

/// The CPU time that all of k10top's threads have used.
pub fn own_cpu_time() -> Nanos {
    read(ClockId::CLOCK_PROCESS_CPUTIME_ID)
}

/// `/proc` tells by this clock when a process began.
pub fn time_since_boot() -> Nanos {
    read(ClockId::CLOCK_BOOTTIME)
}

impl Clock for SystemClock {
    fn now(&self) -> Nanos {
        read(ClockId::CLOCK_MONOTONIC)
    }

    fn time_suspended(&self) -> Nanos {
        time_since_boot().saturating_sub(self.now())
    }

    fn alarm(&self) -> io::Result<Box<dyn Alarm>> {
        let timer = TimerFd::new(timerfd::ClockId::CLOCK_MONOTONIC, TimerFlags::TFD_CLOEXEC)?;
        Ok(Box::new(SystemAlarm(timer)))
    }
}

/// Unlike the time-out of `poll`, its deadline is absolute, and so holds when the process is
/// stopped and continued.
struct SystemAlarm(TimerFd);

impl Alarm for SystemAlarm {
    fn set(&mut self, deadline: Option<Nanos>) {
        // Both calls fail only on a bad descriptor or a negative time.
        let _ = match deadline {
            Some(deadline) => {
                let expiration = Expiration::OneShot(Duration::from_nanos(deadline).into());
                self.0.set(expiration, TimerSetTimeFlags::TFD_TIMER_ABSTIME)
            }
            None => self.0.unset(),
        };
    }
}

impl AsFd for SystemAlarm {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
