//! One group of a plan, from its opening to its reads.

use crate::backend::{Counter, Fault, Times};
use crate::model::{Cause, Nanos, Status};

/// How often a group that was changing is read again when its counts cannot wait for the next tick.
const LAST_CHANCES: u32 = 10;

/// What a group is doing in the open interval.
#[derive(Clone, Copy, Default)]
enum Activity {
    /// It is not its turn.
    #[default]
    Idle,
    Counting {
        unread_since: Nanos,
    },
    /// It is its turn, and it could not be started.
    Failed {
        status: Status,
        cause: Option<Cause>,
    },
}

/// What a read brought.
pub(super) enum ReadOutcome {
    /// It is not the group's turn, or its counts will come with the next read.
    Nothing,
    Counted {
        times: Times,
        since: Nanos,
    },
    NeverStarted {
        status: Status,
        cause: Option<Cause>,
    },
    /// It has been closed.
    Failed(Fault),
}

/// What a counter had counted when it was replaced.
struct Carried {
    counts: Vec<u64>,
    times: Times,
}

/// The default is closed and idle.
#[derive(Default)]
pub(super) struct GroupCounter {
    counter: Option<Box<dyn Counter>>,
    activity: Activity,
    /// The last attempt to read it failed, and the next read covers that interval too.
    is_overdue: bool,
    carried: Option<Carried>,
}

impl GroupCounter {
    pub fn opened(counter: Box<dyn Counter>) -> Self {
        Self {
            counter: Some(counter),
            ..Self::default()
        }
    }

    pub fn failed(fault: &Fault) -> Self {
        Self {
            activity: Activity::Failed {
                status: fault.status,
                cause: fault.cause,
            },
            ..Self::default()
        }
    }

    pub fn is_open(&self) -> bool {
        self.counter.is_some()
    }

    pub fn is_idle(&self) -> bool {
        matches!(self.activity, Activity::Idle)
    }

    pub fn is_counting(&self) -> bool {
        matches!(self.activity, Activity::Counting { .. })
    }

    /// It has to be open. `now` is asked once it has started.
    pub fn start(&mut self, now: impl FnOnce() -> Nanos) -> Result<(), Fault> {
        self.counter.as_mut().expect("it is open").start()?;
        self.activity = Activity::Counting {
            unread_since: now(),
        };
        Ok(())
    }

    pub fn open_counter(&mut self) -> Option<&mut (dyn Counter + 'static)> {
        self.counter.as_deref_mut()
    }

    pub fn keep_up(&mut self) {
        if let Some(counter) = &mut self.counter {
            counter.keep_up();
        }
    }

    /// Lets another counter of `event_count` events take over. What the old one has counted comes
    /// with the next read.
    pub fn replace(&mut self, mut new: Box<dyn Counter>, event_count: usize) -> Result<(), Fault> {
        if let Some(old) = &mut self.counter
            && let Activity::Counting { .. } = self.activity
        {
            old.stop();
            new.start()?;
            let mut counts = vec![0; event_count];
            self.carried = old
                .read(&mut counts)
                .ok()
                .map(|times| Carried { counts, times });
        }
        self.counter = Some(new);
        Ok(())
    }

    /// Fills in `counts`. Unless it `goes_on`, it is stopped. `now` is asked once it has been read.
    pub fn read(
        &mut self,
        counts: &mut [u64],
        goes_on: bool,
        now: impl FnOnce() -> Nanos,
    ) -> ReadOutcome {
        let since = match std::mem::take(&mut self.activity) {
            Activity::Idle => return ReadOutcome::Nothing,
            Activity::Failed { status, cause } => {
                return ReadOutcome::NeverStarted { status, cause };
            }
            Activity::Counting { unread_since } => unread_since,
        };
        let counter = self
            .counter
            .as_deref_mut()
            .expect("a group that counts is open");
        // Stopping first loses nothing, and spares the read its interrupt.
        if !goes_on {
            counter.stop();
        }
        let can_wait = goes_on && !self.is_overdue;
        let attempts = if can_wait { 1 } else { 1 + LAST_CHANCES };
        let fault = match read_while_changing(counter, counts, attempts) {
            Ok(Some(times)) => {
                self.is_overdue = false;
                if goes_on {
                    self.activity = Activity::Counting {
                        unread_since: now(),
                    };
                }
                return ReadOutcome::Counted {
                    times: self.add_carried(counts, times),
                    since,
                };
            }
            Ok(None) if can_wait => {
                self.is_overdue = true;
                self.activity = Activity::Counting {
                    unread_since: since,
                };
                return ReadOutcome::Nothing;
            }
            // A thread that inherited half of the group keeps it unreadable for good.
            Ok(None) => Fault::caused(Status::Suspect, Cause::GroupChanging),
            Err(fault) => fault,
        };
        counts.fill(0);
        *self = Self::default();
        ReadOutcome::Failed(fault)
    }

    fn add_carried(&mut self, counts: &mut [u64], times: Times) -> Times {
        let Some(carried) = self.carried.take() else {
            return times;
        };
        for (count, earlier) in counts.iter_mut().zip(carried.counts) {
            *count += earlier;
        }
        Times {
            enabled: times.enabled + carried.times.enabled,
            running: times.running + carried.times.running,
        }
    }
}

/// `None` if threads were joining or leaving the group at every attempt.
fn read_while_changing(
    counter: &mut dyn Counter,
    counts: &mut [u64],
    attempts: u32,
) -> Result<Option<Times>, Fault> {
    for _ in 0..attempts {
        match counter.read(counts) {
            Err(fault) if fault.status == Status::Waiting => {}
            result => return result.map(Some),
        }
    }
    Ok(None)
}
