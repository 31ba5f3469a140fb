//! Divides the time and the counts of each CPU among the threads that it switched between.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::os::fd::{AsFd, BorrowedFd};

use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};

use super::lives::Lives;
use crate::backend::{Backend, Fault, Record, Stretches, SwitchLog, Task};
use crate::collect::CounterSet;
use crate::host::Ran;
use crate::model::{GroupId, Nanos, Status, Stint};

/// What the records of an interval have told.
#[derive(Default)]
pub(super) struct Shares {
    /// By thread and CPU.
    pub stints: HashMap<(Task, u32), Stint>,
    pub lives: Lives,
    pub has_lost_records: bool,
}

impl Shares {
    /// The room that a storm of forks took is given back.
    pub fn clear(&mut self) {
        self.stints.clear();
        self.stints.shrink_to(256);
        self.lives.forget_old();
        self.has_lost_records = false;
    }
}

/// Where one CPU's records have got to.
struct Position {
    cpu: u32,
    /// The group whose totals come with its switches.
    group: Option<GroupId>,
    /// The thread that has the CPU, and since when. It is not known until the first switch, nor
    /// after a loss.
    current: Option<Task>,
    since: Nanos,
    /// Records are missing since then, so the time and the counts may be anyone's.
    is_time_in_doubt: bool,
    are_counts_in_doubt: bool,
    last_exited: Task,
    /// Since `take_most_switches` was called.
    switches: u64,
}

/// The logs of all watched CPUs. Its descriptor is readable when one of them is half full.
pub(super) struct Switches {
    logs: Vec<(SwitchLog, Position)>,
    any_half_full: Epoll,
    pub shares: Shares,
}

impl Switches {
    /// Offline CPUs are left out.
    pub fn open(backend: &dyn Backend, cpus: &[u32], ring_bytes: usize) -> Result<Self, Fault> {
        let failed = |_| Fault::from(Status::Error);
        let any_half_full = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).map_err(failed)?;
        let mut logs = Vec::new();
        for &cpu in cpus {
            let log = match backend.open_switch_log(cpu, ring_bytes) {
                Err(fault) if fault.status == Status::Offline => continue,
                result => result?,
            };
            let readable = EpollEvent::new(EpollFlags::EPOLLIN, cpu.into());
            any_half_full.add(&log, readable).map_err(failed)?;
            let position = Position {
                cpu,
                group: None,
                current: None,
                since: 0,
                is_time_in_doubt: false,
                are_counts_in_doubt: false,
                last_exited: Task::default(),
                switches: 0,
            };
            logs.push((log, position));
        }
        Ok(Self {
            logs,
            any_half_full,
            shares: Shares::default(),
        })
    }

    /// The first stretch of each CPU begins at this time of the clock.
    pub fn begin(&mut self, time: Nanos) {
        for (_, position) in &mut self.logs {
            position.since = time;
        }
    }

    /// Makes the groups that count now write their totals at each switch.
    pub fn attach(&mut self, set: &mut CounterSet) {
        for (_, position) in &mut self.logs {
            position.group = None;
        }
        set.for_each_on_a_cpu(|cpu, group, counter| {
            if let Ok(index) = self.logs.binary_search_by_key(&cpu, |(_, own)| own.cpu) {
                let (log, position) = &mut self.logs[index];
                if counter.log_switches(Some(log)).is_ok() {
                    position.group = Some(group);
                } else {
                    self.shares.has_lost_records = true;
                }
            }
        });
    }

    /// Takes in the records that wait. With `end`, the counters have just been read, and records
    /// that came after that are left for the next interval.
    pub fn read(&mut self, set: &mut CounterSet, end: Option<Nanos>) {
        for (log, position) in &mut self.logs {
            let mut stretches = position.group.and_then(|group| set.stretches(group));
            log.read(|record| position.follow(record, &mut stretches, end, &mut self.shares));
        }
    }

    /// Those that have had a CPU in the records so far, or have one now.
    pub fn who_ran(&self) -> Ran {
        let mut ran = Ran {
            is_complete: !self.shares.has_lost_records,
            ..Ran::default()
        };
        for (_, position) in &self.logs {
            match position.current {
                Some(task) => ran.ids.extend([task.pid, task.tid]),
                None => ran.is_complete = false,
            }
        }
        for (task, _) in self.shares.stints.keys() {
            ran.ids.extend([task.pid, task.tid]);
        }
        ran
    }

    /// Ends the interval at the read of the counters. `occupant` is asked who has had a CPU that
    /// has never been seen to switch.
    pub fn cut(
        &mut self,
        set: &mut CounterSet,
        end: Nanos,
        occupant: impl Fn(u32) -> Option<Task>,
    ) {
        for (_, position) in &mut self.logs {
            if position.current.is_none() {
                position.current = occupant(position.cpu);
            }
            let task = position.current.unwrap_or_default();
            position.add_time(task, end, &mut self.shares);
            if let Some(stretches) = position.group.and_then(|group| set.stretches(group)) {
                position.add_counts(task, &mut self.shares, |counts| {
                    stretches.cut_at_read(counts);
                });
            }
        }
    }

    /// The most that any one CPU has had since the last call.
    pub fn take_most_switches(&mut self) -> u64 {
        let positions = self.logs.iter_mut().map(|(_, position)| position);
        let switches = positions.map(|position| std::mem::take(&mut position.switches));
        switches.max().unwrap_or(0)
    }
}

impl AsFd for Switches {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.any_half_full.0.as_fd()
    }
}

impl Position {
    fn follow(
        &mut self,
        record: Record,
        stretches: &mut Option<&mut Stretches>,
        end: Option<Nanos>,
        shares: &mut Shares,
    ) -> ControlFlow<()> {
        match record {
            Record::Switch { time, from, to } => {
                self.switch(from, to, end.map_or(time, |end| time.min(end)), shares);
            }
            Record::Totals {
                event_id,
                task,
                words,
            } => {
                // Any other is from a group that has been closed since.
                if let Some(stretches) = stretches.as_mut().filter(|own| own.event_id == event_id) {
                    if end.is_some() && stretches.is_after_read(words) {
                        return ControlFlow::Break(());
                    }
                    self.add_counts(self.identify(task), shares, |counts| {
                        stretches.cut_at_switch(words, counts);
                    });
                }
            }
            Record::Fork {
                time,
                child,
                parent,
            } => shares.lives.fork(child, parent, time),
            Record::Name { time, task, name } => shares.lives.rename(task, name, time),
            Record::Exit { time, task } => {
                self.last_exited = task;
                shares.lives.exit(task, time);
            }
            Record::Lost => {
                self.current = None;
                self.is_time_in_doubt = true;
                self.are_counts_in_doubt = true;
                shares.has_lost_records = true;
            }
        }
        ControlFlow::Continue(())
    }

    fn switch(&mut self, from: Task, to: Task, time: Nanos, shares: &mut Shares) {
        let to = if to.is_dying() { self.last_exited } else { to };
        let is_repeated = self.current == Some(to) && from != to;
        if !is_repeated {
            self.add_time(self.identify(from), time, shares);
            self.current = Some(to);
            self.switches += 1;
        }
    }

    /// A dying thread is the one that got the CPU or, failing that, the last to exit here.
    fn identify(&self, leaving: Task) -> Task {
        if leaving.is_dying() {
            self.current.unwrap_or(self.last_exited)
        } else {
            leaving
        }
    }

    fn add_time(&mut self, task: Task, until: Nanos, shares: &mut Shares) {
        let ran = until.saturating_sub(self.since);
        self.since += ran;
        if !std::mem::take(&mut self.is_time_in_doubt) && !task.is_nobody() {
            self.stint_of(task, shares).ran += ran;
        }
    }

    /// `cut` is called in any case, so that the next stretch begins here.
    fn add_counts(&mut self, task: Task, shares: &mut Shares, cut: impl FnOnce(&mut Vec<u64>)) {
        if std::mem::take(&mut self.are_counts_in_doubt) || task.is_nobody() {
            cut(&mut Vec::new());
        } else {
            let stint = self.stint_of(task, shares);
            stint.group = self.group;
            cut(&mut stint.counts);
        }
    }

    fn stint_of<'a>(&self, task: Task, shares: &'a mut Shares) -> &'a mut Stint {
        let stint = shares.stints.entry((task, self.cpu)).or_default();
        stint.cpu = Some(self.cpu);
        stint
    }
}
