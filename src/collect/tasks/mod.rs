//! Finds out who ran in each interval: from the kernel's accounts and, where this user may have
//! them, from the records of context switches.

mod allowance;
mod lives;
mod switches;

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use allowance::SwitchAllowance;
use nix::sys::resource::{Resource, getrlimit};
use switches::{Shares, Switches};

use super::CounterSet;
use super::busy::BusyMeter;
use crate::backend::{Backend, Scope, Task};
use crate::host::poll::{Ready, WaitSet};
use crate::host::{Accounts, Circumstances, Host, Ran, privilege};
use crate::model::{
    Cause, Group, Interval, ListedProcess, MILLISECOND, Nanos, Status, Stint, Tasks, ThreadTime,
    seconds,
};

/// How soon the calls of threads that were not caught while blocked are looked at again.
const BETWEEN_GLANCES: Nanos = 23 * MILLISECOND;
/// Descriptors for each CPU, of which following its switches takes two and the counters the rest.
const DESCRIPTORS_PER_CPU: u64 = 12;

/// How closely the processes are looked at.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Detail {
    /// Only as far as it costs next to nothing.
    Light,
    /// Every context switch is followed, however many there are.
    Full,
}

/// The moment at which an interval ends.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    pub in_stream: Nanos,
    pub on_clock: Nanos,
}

pub(super) struct TaskMeter {
    backend: Arc<dyn Backend>,
    accounts: Accounts,
    detail: Detail,
    /// The watched CPUs, and whether the machine has others.
    cpus: Vec<u32>,
    is_part_of_machine: bool,
    is_virtual: bool,
    /// With the file capability alone, the records tell of processes that this user cannot see.
    only_user: Option<u32>,

    switches: Option<Switches>,
    /// They have been followed since the open interval began.
    is_whole: bool,
    /// The kernel has refused them, so they are not asked for again.
    is_refused: bool,
    allowance: SwitchAllowance,
    /// The machine's context switches at the last tick.
    switches_so_far: u64,
    next_glance: Option<Nanos>,
}

impl TaskMeter {
    pub fn new(
        host: &Host,
        backend: Arc<dyn Backend>,
        cpus: Vec<u32>,
        detail: Detail,
    ) -> io::Result<Self> {
        let (file_limit, _) = getrlimit(Resource::RLIMIT_NOFILE)?;
        Ok(Self {
            backend,
            accounts: Accounts::new(host)?,
            detail,
            is_part_of_machine: cpus.len() < host.topology.cpus.len(),
            is_virtual: host.is_virtual(),
            only_user: privilege::user_of_capability(host),
            switches: None,
            is_whole: false,
            is_refused: file_limit < DESCRIPTORS_PER_CPU * (cpus.len() as u64 + 4),
            allowance: SwitchAllowance::default(),
            switches_so_far: 0,
            next_glance: None,
            cpus,
        })
    }

    /// Does what takes long before an interval is opened, at the start and after a rest.
    pub fn prepare(&mut self, now: Nanos, is_of_target: &dyn Fn(i32) -> bool) {
        self.open_logs();
        // The first look reads every process, and the second only those that ran meanwhile.
        let unknown = Ran::default();
        for now in [now, now + 1] {
            let baselines = self.circumstances(now, 0, is_of_target, &unknown);
            self.accounts.look(&baselines);
        }
    }

    pub fn begin(&mut self, on_clock: Nanos, busy: &BusyMeter) {
        self.switches_so_far = busy.switches();
        if let Some(switches) = &mut self.switches {
            switches.begin(on_clock);
            self.is_whole = true;
        }
    }

    /// Call it whenever groups have been started.
    pub fn attach(&mut self, set: &mut CounterSet) {
        if let Some(switches) = &mut self.switches {
            switches.attach(set);
        }
        let has_counters =
            set.scope == Scope::Cpus && set.plan.groups.iter().any(Group::uses_slots);
        self.allowance.do_counters_trap = self.is_virtual && has_counters;
    }

    pub fn close_logs(&mut self, sets: &mut [CounterSet]) {
        self.is_whole = false;
        if self.switches.is_some() {
            for set in sets {
                set.stop_logging_switches();
            }
            self.switches = None;
        }
    }

    /// Call `regulate` after it.
    pub fn set_detail(&mut self, detail: Detail, now: Nanos) {
        self.detail = detail;
        if detail == Detail::Full {
            self.allowance.resume(now);
        }
    }

    /// Stops following the switches, or starts again, as their number allows.
    pub fn regulate(&mut self, sets: &mut [CounterSet], current: usize) {
        if self.allowance.is_paused() {
            self.close_logs(sets);
        } else if self.switches.is_none() && self.open_logs() {
            self.attach(&mut sets[current]);
        }
    }

    pub fn add_source<'a>(&'a self, sources: &mut WaitSet<'a>) {
        if let Some(switches) = &self.switches {
            sources.add(switches);
        }
    }

    pub fn is_half_full(&self, ready: &Ready) -> bool {
        self.switches.as_ref().is_some_and(|own| ready.has(own))
    }

    /// Makes room in the logs, between two ticks.
    pub fn drain(&mut self, sets: &mut [CounterSet], current: usize, now: Nanos) {
        if let Some(switches) = &mut self.switches {
            switches.read(&mut sets[current], None);
            self.pay_for_switches(now);
            self.regulate(sets, current);
        }
    }

    pub fn next_glance(&self) -> Option<Nanos> {
        self.next_glance
    }

    pub fn glance(&mut self, now: Nanos) {
        let unknown = Ran::default();
        let circumstances = self.circumstances(now, 0, &|_| false, &unknown);
        self.accounts.glance(&circumstances);
        self.plan_glance(now);
    }

    pub fn retarget(&mut self, is_of_target: &dyn Fn(i32) -> bool) {
        self.accounts.retarget(is_of_target);
    }

    /// `None` if it has not changed.
    pub fn take_list(&mut self) -> Option<Vec<ListedProcess>> {
        self.accounts.take_list()
    }

    /// Reads the accounts at the end of an interval. Call it before the counters are read: where
    /// they take turns, nothing counts from then until the next have started.
    pub fn look(
        &mut self,
        interval: &Interval,
        set: &mut CounterSet,
        is_of_target: &dyn Fn(i32) -> bool,
    ) -> Tasks {
        let mut ran = Ran::default();
        if let Some(switches) = &mut self.switches {
            switches.read(set, None);
            ran = switches.who_ran();
            ran.is_complete &= self.is_whole && !self.is_part_of_machine;
        }
        let span = interval.length;
        let circumstances = self.circumstances(interval.end, span, is_of_target, &ran);
        Tasks {
            span,
            lacks_waits: !self.accounts.has_waits(),
            threads: self.accounts.look(&circumstances),
            ..Tasks::default()
        }
    }

    /// Adds to what `look` found, once the counters have been read.
    pub fn complete(
        &mut self,
        mut tasks: Tasks,
        set: &mut CounterSet,
        end: Moment,
        busy: &BusyMeter,
    ) -> Tasks {
        let span = tasks.span;
        allow_for_steal(&mut tasks.threads, busy);
        if let Some(mut switches) = self.switches.take() {
            switches.read(set, Some(end.on_clock));
            switches.cut(set, end.on_clock, |cpu| self.occupant(&tasks, cpu));
            if self.is_whole {
                self.add_shares(&mut tasks, &mut switches.shares, end, busy);
            }
            switches.shares.clear();
            self.switches = Some(switches);
        }
        if self.is_part_of_machine {
            self.keep_watched_cpus(&mut tasks, set);
        }
        tasks.cause = self.cause(set).or(tasks.cause);
        if self.is_whole && set.scope == Scope::Cpus {
            tasks.attributed = span;
        }
        tasks.settle();

        self.is_whole = self.switches.is_some();
        self.pay_for_switches(end.in_stream);
        let earlier = std::mem::replace(&mut self.switches_so_far, busy.switches());
        let rate = self.switches_so_far.saturating_sub(earlier) as f64 / seconds(span);
        self.allowance.note_rate(rate, end.in_stream);
        self.plan_glance(end.in_stream);
        tasks
    }

    fn circumstances<'a>(
        &self,
        now: Nanos,
        span: Nanos,
        is_of_target: &'a dyn Fn(i32) -> bool,
        ran: &'a Ran,
    ) -> Circumstances<'a> {
        Circumstances {
            now,
            span,
            // Without its CPU, a thread could not be told to be on a watched one.
            is_detailed: self.detail == Detail::Full || self.is_part_of_machine,
            is_of_target,
            ran,
        }
    }

    /// True if they have been opened now.
    fn open_logs(&mut self) -> bool {
        if self.is_refused || self.switches.is_some() || self.allowance.is_paused() {
            return false;
        }
        // All rings together. A switch takes some 150 bytes.
        let bytes: usize = match self.detail {
            Detail::Light => 512 << 10,
            Detail::Full => 8 << 20,
        };
        let ring_bytes = (bytes / self.cpus.len()).clamp(128 << 10, 2 << 20);
        self.switches = Switches::open(&*self.backend, &self.cpus, ring_bytes).ok();
        self.is_refused = self.switches.is_none();
        !self.is_refused
    }

    fn pay_for_switches(&mut self, now: Nanos) {
        if let Some(switches) = &mut self.switches {
            let most = switches.take_most_switches();
            let counted = if self.detail == Detail::Light {
                most
            } else {
                0
            };
            self.allowance.spend(counted, now);
        }
    }

    fn plan_glance(&mut self, now: Nanos) {
        let awaits_sightings = self.accounts.awaits_sightings();
        self.next_glance = awaits_sightings.then_some(now + BETWEEN_GLANCES);
    }

    /// Why the threads have no counts.
    fn cause(&self, set: &CounterSet) -> Option<Cause> {
        if set.scope != Scope::Cpus {
            Some(Cause::TargetHasSlots)
        } else if self.is_refused {
            Some(Cause::NoSwitchRecords)
        } else if self.switches.is_none() && self.allowance.is_paused() {
            Some(Cause::SwitchesTooFast)
        } else {
            None
        }
    }

    /// The thread that has had a CPU to itself, by the accounts.
    fn occupant(&self, tasks: &Tasks, cpu: u32) -> Option<Task> {
        let has_had_it = |thread: &&ThreadTime| {
            thread.ran() > tasks.span / 2 && self.accounts.is_ready_on(thread.pid, thread.tid, cpu)
        };
        let thread = tasks.threads.iter().find(has_had_it)?;
        Some(Task {
            pid: thread.pid,
            tid: thread.tid,
        })
    }

    /// Adds the threads' counts, the CPUs that they ran on, and the threads that have ended.
    fn add_shares(&self, tasks: &mut Tasks, shares: &mut Shares, end: Moment, busy: &BusyMeter) {
        if shares.has_lost_records {
            tasks.cause = Some(Cause::SwitchesLost);
        } else {
            // The records tell whose time that was.
            tasks.threads.retain(|own| own.tid != ThreadTime::SEVERAL);
        }
        let mut logged: HashMap<Task, Vec<Stint>> = HashMap::new();
        for ((task, cpu), mut stint) in shares.stints.drain() {
            stint.ran = (stint.ran as f64 * (1.0 - busy.stolen_share(cpu))) as Nanos;
            logged.entry(task).or_default().push(stint);
        }
        let span = tasks.span;
        let entry_of = |task| {
            let lives = &shares.lives;
            lives.entry_of(task, &self.accounts, self.only_user, span, end.on_clock)
        };

        for thread in &mut tasks.threads {
            let task = Task {
                pid: thread.pid,
                tid: thread.tid,
            };
            let Some(mut stints) = logged.remove(&task) else {
                continue;
            };
            if thread.stints.is_empty() {
                // The accounts know only that it is gone, and not when it went or as what.
                *thread = entry_of(task).unwrap_or_else(|| thread.clone());
            } else if !self.is_part_of_machine {
                scale_to(&mut stints, thread.ran());
            }
            thread.stints = stints;
        }
        for (task, mut stints) in logged {
            // The clock of its process has that time, and has given it to no thread.
            if shares.has_lost_records && self.accounts.known(task.pid, task.tid).is_some() {
                scale_to(&mut stints, 0);
            }
            let entry = entry_of(task).map(|entry| ThreadTime { stints, ..entry });
            tasks.threads.extend(entry);
        }
    }

    /// A target is counted wherever it runs.
    fn keep_watched_cpus(&self, tasks: &mut Tasks, set: &CounterSet) {
        for thread in &mut tasks.threads {
            if !(thread.in_target && set.scope != Scope::Cpus) {
                let is_watched = |cpu: u32| self.cpus.binary_search(&cpu).is_ok();
                thread.stints.retain(|own| own.cpu.is_some_and(is_watched));
            }
        }
        tasks
            .threads
            .retain(|thread| !thread.stints.is_empty() || thread.has_ended);
    }
}

/// Keeps the stints' proportions. Where the kernel has accounted a thread's time, that is the
/// figure that every other tool shows, and every other user.
fn scale_to(stints: &mut [Stint], ran: Nanos) {
    let logged: Nanos = stints.iter().map(|stint| stint.ran).sum();
    for stint in stints {
        stint.ran = (ran as f64 * stint.ran as f64 / logged.max(1) as f64).round() as Nanos;
    }
}

/// The kernel leaves stolen time out of a thread's, and it would pass for blocked time.
fn allow_for_steal(threads: &mut [ThreadTime], busy: &BusyMeter) {
    for thread in threads {
        let cpu = thread.stints.first().and_then(|stint| stint.cpu);
        if let (Some(waits), Some(cpu)) = (&mut thread.waits, cpu) {
            waits.running = (waits.running as f64 / (1.0 - busy.stolen_share(cpu))) as Nanos;
        }
    }
}

/// Whether a CPU's group has fallen apart, as its log has then too.
pub(super) fn has_lost_a_cpu(interval: &Interval) -> bool {
    let mut gaps = interval.readings.iter().map(|reading| reading.gap);
    let mut usage_gaps = interval.busy.iter().map(|busy| busy.gap);
    gaps.any(|gap| gap == Some(Status::Offline)) && usage_gaps.all(|gap| gap.is_none())
}
