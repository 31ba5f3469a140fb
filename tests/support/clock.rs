//! A clock that stands still until a test moves it.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex, MutexGuard};

use k10top::host::clock::{Alarm, Clock};
use k10top::model::Nanos;
use nix::sys::eventfd::{EfdFlags, EventFd};

#[derive(Default)]
struct Times {
    now: Nanos,
    suspended: Nanos,
    alarms: Vec<AlarmState>,
}

struct AlarmState {
    deadline: Option<Nanos>,
    bell: Arc<EventFd>,
}

impl Times {
    fn ring_due_alarms(&mut self) {
        for alarm in &mut self.alarms {
            if alarm
                .deadline
                .take_if(|deadline| *deadline <= self.now)
                .is_some()
            {
                alarm.bell.write(1).unwrap();
            }
        }
    }
}

#[derive(Clone, Default)]
pub struct ManualClock(Arc<Mutex<Times>>);

impl ManualClock {
    fn times(&self) -> MutexGuard<'_, Times> {
        self.0.lock().unwrap()
    }

    /// The earliest deadline that anyone waits for.
    pub fn next_deadline(&self) -> Option<Nanos> {
        self.times()
            .alarms
            .iter()
            .filter_map(|alarm| alarm.deadline)
            .min()
    }

    pub fn advance_to(&self, time: Nanos) {
        let mut times = self.times();
        times.now = time;
        times.ring_due_alarms();
    }

    /// As if the machine had been suspended for so long.
    pub fn suspend_for(&self, time: Nanos) {
        self.times().suspended += time;
    }
}

impl Clock for ManualClock {
    fn now(&self) -> Nanos {
        self.times().now
    }

    fn time_suspended(&self) -> Nanos {
        self.times().suspended
    }

    fn alarm(&self) -> std::io::Result<Box<dyn Alarm>> {
        let bell = Arc::new(EventFd::from_flags(
            EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK,
        )?);
        let mut times = self.times();
        times.alarms.push(AlarmState {
            deadline: None,
            bell: bell.clone(),
        });
        Ok(Box::new(ManualAlarm {
            clock: self.clone(),
            index: times.alarms.len() - 1,
            bell,
        }))
    }
}

struct ManualAlarm {
    clock: ManualClock,
    index: usize,
    bell: Arc<EventFd>,
}

impl Alarm for ManualAlarm {
    fn set(&mut self, deadline: Option<Nanos>) {
        let mut times = self.clock.times();
        let _ = self.bell.read();
        times.alarms[self.index].deadline = deadline;
        times.ring_due_alarms();
    }
}

impl AsFd for ManualAlarm {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }
}

impl Drop for ManualAlarm {
    fn drop(&mut self) {
        self.set(None);
    }
}
