//! Measures one interval after another: the stream's time, the counters, the CPUs' busy time, who
//! ran, and the referee's verdict.

use std::io;
use std::sync::Arc;

use super::busy::BusyMeter;
use super::referee::Referee;
use super::settle::settle_busy;
use super::tasks::{Moment, TaskMeter, has_lost_a_cpu};
use super::{Afterwards, CounterSet, Followed};
use crate::backend::{Backend, Scope, Start};
use crate::host::clock::{Clock, own_cpu_time};
use crate::host::{Host, affinity};
use crate::model::{
    Busy, Interval, MICROSECOND, MILLISECOND, Machine, Nanos, Overhead, Place, ResourceUsage,
    Status,
};

/// Two clocks are never read at the same instant. A difference of more than this is a real
/// suspension.
const MIN_SUSPENSION: Nanos = 100 * MILLISECOND;

pub(super) struct Meter {
    /// The one that was measured last.
    pub interval: Interval,
    clock: Arc<dyn Clock>,
    /// The clock's time at which the stream's is 0.
    origin: Nanos,
    /// When the open interval began. `None` while resting or suspended.
    interval_start: Option<Nanos>,
    /// As of the last measurement.
    time_suspended: Nanos,
    own_cpu_time: Nanos,
    busy: BusyMeter,
    referee: Option<Referee>,
    pub tasks: Option<TaskMeter>,
}

impl Meter {
    pub fn new(
        host: &Host,
        backend: &dyn Backend,
        clock: Arc<dyn Clock>,
        followed: Option<Followed>,
        start: Start,
        tasks: Option<TaskMeter>,
    ) -> io::Result<Self> {
        let mut busy = BusyMeter::new(host, followed.is_some() || tasks.is_some())?;
        busy.restart(0);
        Ok(Self {
            interval: Interval::default(),
            origin: clock.now(),
            interval_start: None,
            time_suspended: clock.time_suspended(),
            own_cpu_time: 0,
            busy,
            referee: followed
                .map(|followed| Referee::new(followed, start, backend))
                .transpose()?,
            tasks,
            clock,
        })
    }

    /// Holds the counts against another target's accounts, or against none. Call it in a pause.
    pub fn follow(&mut self, followed: Option<Followed>, backend: &dyn Backend) -> io::Result<()> {
        self.referee = followed
            .map(|followed| Referee::new(followed, Start::Now, backend))
            .transpose()?;
        if let Some(tasks) = &mut self.tasks {
            tasks.retarget(&membership(&self.referee));
        }
        Ok(())
    }

    /// Does what takes long, before the stream starts or resumes.
    pub fn prepare(&mut self, now: Nanos) {
        if let Some(tasks) = &mut self.tasks {
            tasks.prepare(now, &membership(&self.referee));
        }
    }

    fn open_interval(&mut self, now: Nanos) {
        self.interval_start = Some(now);
        let on_clock = self.clock_time(now);
        if let Some(tasks) = &mut self.tasks {
            tasks.begin(on_clock, &self.busy);
        }
    }

    /// Makes this moment the stream's time 0, and opens the first interval.
    pub fn start_stream(&mut self) {
        self.busy.restart(0);
        self.begin_accounts();
        self.origin = self.clock.now();
        self.open_interval(0);
        self.own_cpu_time = own_cpu_time();
    }

    /// The time in the stream. It is in whole microseconds, which a recording's seconds hold
    /// exactly, and always after the last interval's end.
    pub fn now(&self) -> Nanos {
        let elapsed = self.clock.now() - self.origin;
        (elapsed - elapsed % MICROSECOND).max(self.interval.end + MICROSECOND)
    }

    pub fn clock_time(&self, time_in_stream: Nanos) -> Nanos {
        self.origin + time_in_stream.next_multiple_of(MICROSECOND)
    }

    pub fn interval_start(&self) -> Option<Nanos> {
        self.interval_start
    }

    pub fn is_counting(&self) -> bool {
        self.interval_start.is_some()
    }

    pub fn pause(&mut self) {
        self.interval_start = None;
    }

    /// Opens an interval after a pause. Call `begin_accounts` once its counters have started.
    pub fn resume(&mut self) {
        self.prepare(self.now());
        let now = self.now();
        self.busy.restart(now);
        self.open_interval(now);
        self.time_suspended = self.clock.time_suspended();
    }

    /// What the target has spent until now is not the counters'.
    pub fn begin_accounts(&mut self) {
        if let Some(referee) = &mut self.referee {
            referee.begin(self.busy.switches());
        }
    }

    /// Opens an interval where the last one ended. The window over which usage is averaged goes on.
    pub fn continue_after_swap(&mut self) {
        self.interval_start = Some(self.interval.end);
    }

    /// Usage in the new phase owes nothing to the old one.
    pub fn start_phase(&mut self) {
        self.busy.restart_window();
    }

    /// Of the last interval, by CPU number.
    pub fn busy_by_cpu(&self) -> &[Busy] {
        &self.busy.busy
    }

    pub fn is_online(&self, cpu: u32) -> bool {
        self.busy.is_online(cpu)
    }

    pub fn target_threads(&mut self) -> Vec<i32> {
        threads_of(&mut self.referee)
    }

    pub fn command_ended(&mut self, usage: ResourceUsage) {
        if let Some(referee) = &mut self.referee {
            referee.command_ended(usage);
        }
    }

    /// Whether the target's counters should be opened anew.
    pub fn take_repair_request(&mut self) -> bool {
        self.referee
            .as_mut()
            .is_some_and(Referee::take_repair_request)
    }

    pub fn start_due_groups(&mut self, set: &mut CounterSet) {
        set.start_due_groups(Start::Now, |cpu| self.busy.is_online(cpu), &mut || {
            threads_of(&mut self.referee)
        });
        if let Some(tasks) = &mut self.tasks {
            tasks.attach(set);
        }
    }

    /// Closes the open interval, in which the set at `current` counted, and opens the next.
    pub fn measure(
        &mut self,
        sets: &mut [CounterSet],
        current: usize,
        machine: &Machine,
        afterwards: Afterwards,
    ) {
        let now = self.now();
        self.interval.length = now - self.interval_start.unwrap_or(0);
        self.interval.end = now;
        self.interval_start = Some(now);

        let set = &mut sets[current];
        self.busy.measure(now);
        if let Some(referee) = &mut self.referee {
            referee.look(self.busy.switches());
        }
        let accounted = self
            .tasks
            .as_mut()
            .map(|tasks| tasks.look(&self.interval, set, &membership(&self.referee)));
        let end = Moment {
            in_stream: now,
            on_clock: self.clock.now(),
        };
        self.read_counters(set, afterwards);
        self.add_busy_time(set, machine);
        if let (Some(meter), Some(tasks)) = (&mut self.tasks, accounted) {
            self.interval.tasks = Some(Arc::new(meter.complete(tasks, set, end, &self.busy)));
        }
        self.add_overhead();

        // A cgroup is counted on each CPU that was online when its groups were opened.
        if self.busy.has_any_cpu_changed() && matches!(set.scope, Scope::Cgroup(_)) {
            self.void_readings(set, Place::is_target);
            set.close(Place::is_target);
        }
        // Counters, clocks and idle times are all unreliable across a suspension.
        let was_suspended = self.has_been_suspended();
        let are_logs_dead =
            was_suspended || self.busy.has_any_cpu_changed() || has_lost_a_cpu(&self.interval);
        if was_suspended {
            self.void_readings(set, Place::is_hardware);
            self.interval.busy.fill(Busy::missing(Status::Offline));
            self.busy.restart(now);
            for set in sets.iter_mut() {
                set.close(Place::is_hardware);
            }
        }
        if are_logs_dead {
            self.close_logs(sets);
        }
    }

    /// Stops following the context switches, until the next tick or the end of a pause.
    pub fn close_logs(&mut self, sets: &mut [CounterSet]) {
        if let Some(tasks) = &mut self.tasks {
            tasks.close_logs(sets);
        }
    }

    fn read_counters(&mut self, set: &mut CounterSet, afterwards: Afterwards) {
        let Some(referee) = &mut self.referee else {
            set.read(&mut self.interval, afterwards, |_| None);
            return;
        };
        let length = self.interval.length;
        set.read(&mut self.interval, afterwards, |seen| {
            referee.judge(seen, length)
        });
        referee.conclude(&self.interval.readings);
    }

    fn add_busy_time(&mut self, set: &CounterSet, machine: &Machine) {
        let watched = machine
            .cpus
            .iter()
            .map(|cpu| self.busy.busy[cpu.id as usize]);
        self.interval.busy.clear();
        self.interval.busy.extend(watched);
        settle_busy(&set.plan, machine, &mut self.interval, &self.busy.stolen);
    }

    fn add_overhead(&mut self) {
        let so_far = own_cpu_time();
        self.interval.overhead = Overhead {
            cpu_time: so_far.saturating_sub(self.own_cpu_time),
            cpu: affinity::current_cpu(),
        };
        self.own_cpu_time = so_far;
    }

    fn void_readings(&mut self, set: &CounterSet, which: fn(&Place) -> bool) {
        for reading in &mut self.interval.readings {
            if which(&set.plan.source_of(reading.group).place) {
                reading.gap = Some(Status::Offline);
            }
        }
    }

    /// Since the last call.
    fn has_been_suspended(&mut self) -> bool {
        let earlier = std::mem::replace(&mut self.time_suspended, self.clock.time_suspended());
        self.time_suspended > earlier + MIN_SUSPENSION
    }
}

fn threads_of(referee: &mut Option<Referee>) -> Vec<i32> {
    referee.as_mut().map(Referee::threads).unwrap_or_default()
}

fn membership(referee: &Option<Referee>) -> Box<dyn Fn(i32) -> bool + '_> {
    match referee {
        Some(referee) => referee.membership(),
        None => Box::new(|_| false),
    }
}
