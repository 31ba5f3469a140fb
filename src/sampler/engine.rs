//! The sampler's loop: obey commands, meet deadlines, publish.

use std::collections::{BTreeMap, HashSet};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, TryRecvError};
use std::time::{Duration, Instant};

use nix::time::{ClockId, clock_gettime};

use super::busy::BusyMeter;
use super::referee::{Followed, Referee};
use super::schedule::{Schedule, nanoseconds};
use super::soak::Soak;
use super::{Command, Mailbox, Placement, Setup, Station, enlist};
use crate::backend::{Backend, Scope, WRAP_CHECK, inspect};
use crate::host::{Host, Root, Topology, process};
use crate::model::control::Registers;
use crate::model::{Busy, Cause, Exit, Header, Mark, Message, Mode, Place, Plan, Sample, Status};
use crate::plan::Recipe;

/// While other programs hold slots, the room is looked at this often.
const REVIEW_NS: u64 = 500_000_000;

fn clock(id: ClockId) -> u64 {
    clock_gettime(id).map_or(0, |time| nanoseconds(time.into()))
}

/// How long the machine has been suspended since it booted.
fn slept() -> u64 {
    clock(ClockId::CLOCK_BOOTTIME).saturating_sub(clock(ClockId::CLOCK_MONOTONIC))
}

fn threads(referee: &mut Option<Referee>) -> Vec<i32> {
    referee.as_mut().map(Referee::threads).unwrap_or_default()
}

pub(super) struct Engine {
    host: Arc<Host>,
    backend: Arc<dyn Backend>,
    header: Arc<Header>,
    mailboxes: Vec<Mailbox>,
    /// Every plan so far, in its latest revision.
    plans: BTreeMap<u32, Arc<Plan>>,
    /// The presets that take turns, and whose turn it is.
    stations: Vec<Station>,
    current: usize,
    start: Instant,
    schedule: Schedule,
    /// Of those that ticks make. A mark or a swap closes one more.
    samples_left: u64,
    polled_process: Option<i32>,
    /// When the open interval began. `None` while resting or suspended.
    began: Option<u64>,
    reviewed: u64,
    slept: u64,
    own_time: u64,
    /// When counters that can wrap were last looked at.
    kept_up: u64,
    meter: BusyMeter,
    referee: Option<Referee>,
    /// The descriptors that were open before any counter was.
    other_descriptors: usize,
    exit_status: Option<u8>,
    /// A counter could not be opened or read.
    has_failed: bool,
    is_repair_due: bool,
    placement: Placement,
    soak: Option<Soak>,
    inspected: Option<(u32, bool)>,
    told: HashSet<Status>,
    sample: Sample,
}

impl Engine {
    pub fn new(setup: Setup) -> std::io::Result<Self> {
        let at_exec = matches!(setup.followed, Some(Followed::Family(Root::Reaper(_))));
        let meter = BusyMeter::new(&setup.host, setup.followed.is_some())?;
        let referee = setup.followed.map(|followed| Referee::new(followed, &*setup.backend)).transpose()?;
        let mut engine = Self {
            meter,
            referee,
            other_descriptors: process::descriptors().len(),
            exit_status: None,
            has_failed: false,
            is_repair_due: false,
            kept_up: 0,
            host: setup.host,
            backend: setup.backend,
            header: Arc::new(setup.header),
            mailboxes: setup.mailboxes,
            plans: BTreeMap::new(),
            stations: Vec::new(),
            current: 0,
            start: Instant::now(),
            schedule: Schedule::new(&setup.timing),
            samples_left: setup.timing.count.unwrap_or(u64::MAX),
            polled_process: setup.polled_process,
            began: None,
            reviewed: 0,
            slept: slept(),
            own_time: 0,
            placement: setup.placement,
            soak: None,
            inspected: None,
            told: HashSet::new(),
            sample: Sample::default(),
        };
        engine.placement.settle();
        engine.post(&Message::Header(engine.header.clone()));
        let stations = engine.prepare(setup.recipes, at_exec);
        engine.adopt(stations);
        // Time starts once the counters are open, however long that takes.
        engine.meter.restart(0);
        engine.engage(at_exec);
        engine.meter.restart(0);
        if let Some(referee) = &mut engine.referee {
            referee.begin(engine.meter.switches());
        }
        (engine.start, engine.began, engine.own_time) =
            (Instant::now(), Some(0), clock(ClockId::CLOCK_PROCESS_CPUTIME_ID));
        engine.ring();
        Ok(engine)
    }

    /// In whole microseconds, which a recording's seconds hold exactly, and always after the last sample.
    fn now(&self) -> u64 {
        (self.start.elapsed().as_micros() as u64 * 1000).max(self.sample.time + 1000)
    }

    /// `counting` is closed once the counting is over. Returns whether a counter could not be read.
    pub fn run(mut self, commands: &Receiver<Command>, counting: OwnedFd) -> bool {
        let _enlisted = enlist();
        let mut is_stopped = false;
        while self.samples_left > 0 && !is_stopped {
            let wait = self.meet_deadlines();
            if self.samples_left == 0 {
                break;
            }
            // However late the ticks are, a command gets its turn between two.
            match commands.try_recv() {
                Ok(Command::Stop) | Err(TryRecvError::Disconnected) => is_stopped = true,
                Ok(command) => self.obey(command),
                Err(TryRecvError::Empty) if wait > 0 => std::thread::park_timeout(Duration::from_nanos(wait)),
                Err(TryRecvError::Empty) => {}
            }
        }
        self.close(None);
        self.stations.clear();
        self.ring();
        drop(counting);
        // The stream stays open for what a command has yet to say.
        while !is_stopped {
            match commands.recv() {
                Ok(Command::Stop) | Err(_) => is_stopped = true,
                Ok(command @ (Command::Mark(_) | Command::Exit { .. } | Command::Subscribe(_))) => self.obey(command),
                Ok(_) => {}
            }
        }
        self.has_failed
    }

    /// Does what is due, or returns how long there is to sleep.
    fn meet_deadlines(&mut self) -> u64 {
        let now = self.now();
        let deadline = if self.stations.is_empty() { self.schedule.end } else { self.schedule.deadline() };
        if now >= deadline {
            self.tick();
            return 0;
        }
        if !self.backend.is_direct() || self.began.is_none() {
            return deadline - now;
        }
        let wrap_check = self.kept_up.max(self.sample.time) + nanoseconds(WRAP_CHECK);
        if now >= wrap_check {
            self.kept_up = now;
            self.stations[self.current].keep_up();
            return 0;
        }
        deadline.min(wrap_check) - now
    }

    fn post(&self, message: &Message) {
        self.mailboxes.iter().for_each(|mailbox| mailbox.post(message.clone()));
    }

    fn ring(&mut self) {
        self.mailboxes.retain(|mailbox| !mailbox.is_abandoned());
        self.mailboxes.iter().for_each(Mailbox::ring);
    }

    fn counting(&self) -> Message {
        Message::Counting(self.stations.iter().map(|station| station.plan.id).collect())
    }

    fn announce(&mut self, station: usize) {
        let plan = self.stations[station].plan.clone();
        if !self.plans.insert(plan.id, plan.clone()).is_some_and(|known| Arc::ptr_eq(&known, &plan)) {
            self.post(&Message::Plan(plan));
        }
    }

    /// Opens a target's counters, and starts none. Those that count now can go on until the new ones are ready.
    fn prepare(&mut self, recipes: Vec<Arc<Recipe>>, at_exec: bool) -> Vec<Station> {
        let mut stations = Vec::new();
        for recipe in recipes {
            let earlier = self.plans.get(&recipe.plan.id).cloned();
            let mut station = Station::new(self.backend.clone(), recipe, earlier);
            station.open_ahead(at_exec && stations.is_empty(), &mut || threads(&mut self.referee));
            stations.push(station);
        }
        stations
    }

    fn adopt(&mut self, stations: Vec<Station>) {
        self.stations = stations;
        for index in 0..self.stations.len() {
            self.announce(index);
        }
        self.current = 0;
        self.post(&self.counting());
    }

    /// Starts whatever is due and does not count yet.
    fn engage(&mut self, at_exec: bool) {
        let station = &mut self.stations[self.current];
        let mut filtered =
            station.plan.events.iter().filter(|event| event.code.is_some() || event.mode != Mode::All).peekable();
        if !(self.header.soak && filtered.peek().is_some() && filtered.all(|event| event.mode == Mode::Kernel)) {
            self.soak = None;
        } else if self.soak.is_none() {
            self.soak = Some(Soak::start(self.header.machine.cpus.iter().map(|cpu| cpu.id)));
        }
        station.start(at_exec, |cpu| self.meter.is_online(cpu), &mut || threads(&mut self.referee));
        for fault in std::mem::take(&mut station.faults) {
            if self.told.insert(fault.status) {
                let notice = fault.explain(|| self.descriptors_needed());
                self.post(&Message::Notice(notice));
            }
        }
    }

    fn descriptors_needed(&mut self) -> usize {
        let threads = threads(&mut self.referee);
        self.other_descriptors + self.stations.iter().map(|station| station.descriptors(&threads)).sum::<usize>()
    }

    fn resume(&mut self) {
        let now = self.now();
        self.meter.restart(now);
        self.engage(false);
        if let Some(referee) = &mut self.referee {
            referee.begin(self.meter.switches());
        }
        (self.began, self.slept) = (Some(now), slept());
    }

    fn obey(&mut self, command: Command) {
        match command {
            Command::Count(recipes) => {
                let counting = self.began.is_some();
                // The room for the CPUs' counters is looked at once ours have left it.
                let has_target = recipes.iter().all(|recipe| recipe.scope != Scope::Cpus);
                let ready = has_target.then(|| self.prepare(recipes.clone(), false));
                self.close(None);
                // Closing takes long, and a target would run uncounted meanwhile. Stopped groups hold no slot.
                let mut stopped = std::mem::take(&mut self.stations);
                self.told.clear();
                let stations = ready.unwrap_or_else(|| {
                    stopped.clear();
                    self.prepare(recipes, false)
                });
                self.adopt(stations);
                // Without a pause, the window over which usage is averaged goes on.
                if counting {
                    self.engage(false);
                    self.began = Some(self.sample.time);
                } else {
                    self.resume();
                }
                self.schedule.restart(self.now());
                self.inspect();
            }
            Command::Interval(interval) => {
                self.schedule.interval = nanoseconds(interval);
                self.schedule.restart(self.now());
            }
            Command::Mark(text) => {
                // In a flood that a consumer cannot follow, marks share a sample, so that only their texts queue up.
                if self.began.is_some() && !self.mailboxes.iter().any(Mailbox::is_congested) {
                    self.close(Some(self.stations[self.current].round));
                    // Usage in the new phase owes nothing to the old one.
                    self.meter.forget();
                    self.engage(false);
                }
                self.post(&Message::Mark(Mark { time: self.began.unwrap_or(self.now()), text }));
            }
            Command::Inspect { cpu, live } => {
                let first = self.inspected.replace((cpu, live)).is_none();
                (live || first).then(|| self.inspect());
            }
            Command::Subscribe(mailbox) => {
                mailbox.post(Message::Header(self.header.clone()));
                self.plans.values().for_each(|plan| mailbox.post(Message::Plan(plan.clone())));
                mailbox.post(self.counting());
                self.mailboxes.push(mailbox);
            }
            Command::Suspend(done) => {
                self.close(None);
                self.stations.clear();
                drop(done);
            }
            Command::Exit { status, usage } => {
                self.exit_status = Some(status);
                if let Some(referee) = &mut self.referee {
                    referee.command_ended(usage);
                }
            }
            Command::Stop => {}
        }
        self.ring();
    }

    fn tick(&mut self) {
        let now = self.now();
        if now >= self.schedule.end || self.samples_left == 1 && self.began.is_some() || self.has_lost_its_process() {
            self.samples_left = 0;
            return;
        }
        if self.began.is_none() {
            self.resume();
            return self.schedule.advance(now);
        }
        self.samples_left -= 1;
        let next = (self.current + 1) % self.stations.len();
        let rests = next == 0 && self.schedule.rest(now);
        let round = self.stations[self.current].round + 1;
        self.measure((next == self.current && !rests).then_some(round));
        self.stations[self.current].round = round;
        let revised = self.review(now);
        self.publish();
        revised.then(|| self.announce(self.current));
        if self.told.contains(&Status::Error) && next != self.current {
            // Descriptors may have run out, so only one preset's stay open.
            self.stations[self.current].close_cpus();
        }
        self.current = next;
        if rests {
            (self.began, self.soak) = (None, None);
        } else {
            self.engage(false);
            self.schedule.advance(now);
        }
        if std::mem::take(&mut self.is_repair_due) {
            for station in &mut self.stations {
                station.reopen_target(&mut || threads(&mut self.referee));
            }
        }
        self.inspected.is_some_and(|(_, live)| live).then(|| self.inspect());
        self.placement.review(&self.meter.busy, (100 * self.sample.own.0 / self.sample.interval.max(1)) as i32);
        self.ring();
    }

    /// For kernels that cannot tell us when a process ends.
    fn has_lost_its_process(&self) -> bool {
        self.polled_process.is_some_and(|pid| !process::is_alive(pid))
    }

    /// Ends the open interval between ticks. With `next`, the groups of that round go on counting.
    fn close(&mut self, next: Option<u64>) {
        if self.began.is_some() {
            self.measure(next);
            self.publish();
            self.began = self.began.filter(|_| next.is_some());
        }
        self.soak = self.soak.take().filter(|_| next.is_some());
    }

    fn measure(&mut self, next: Option<u64>) {
        let (now, station, sample) = (self.now(), &mut self.stations[self.current], &mut self.sample);
        self.meter.measure(now);
        let interval = now - self.began.replace(now).unwrap_or(0);
        match &mut self.referee {
            Some(referee) => {
                referee.look(self.meter.switches());
                let mut is_judged = false;
                station.read(sample, next, |seen| {
                    is_judged = true;
                    referee.judge(seen, interval)
                });
                if !is_judged {
                    referee.skip();
                }
            }
            None => station.read(sample, next, |_| None),
        }
        self.has_failed |= sample.readings.iter().any(|reading| reading.gap == Some(Status::Error));
        (sample.time, sample.interval) = (now, interval);
        let machine = &self.header.machine;
        sample.busy.clear();
        sample.busy.extend(machine.cpus.iter().map(|cpu| self.meter.busy[cpu.id as usize]));
        super::settle::settle_busy(&station.plan, sample, &self.meter.stolen, |cpu| machine.position(cpu));
        let own_time = clock(ClockId::CLOCK_PROCESS_CPUTIME_ID);
        sample.own = (
            own_time.saturating_sub(std::mem::replace(&mut self.own_time, own_time)),
            nix::sched::sched_getcpu().unwrap_or(0) as u32,
        );
        if self.meter.has_changed() && matches!(station.scope, Scope::Cgroup(_)) {
            // A cgroup is counted on each CPU that was online when its groups were opened.
            station.void(sample, |place| *place == Place::Target);
        }
        // Counters, clocks and idle times are all unreliable across a sleep.
        if slept() > self.slept + 100_000_000 {
            self.slept = slept();
            station.void(sample, |place| *place != Place::Target);
            sample.busy.fill(Busy { gap: Some(Status::Offline), ..Busy::default() });
            self.meter.restart(now);
            self.stations.iter_mut().for_each(Station::close_cpus);
        }
        let any_missed =
            sample.readings.iter().any(|reading| reading.missed > 0 && reading.cause != Some(Cause::Switching));
        if self.referee.as_mut().is_some_and(|referee| referee.is_repair_due(any_missed)) {
            self.is_repair_due = true;
        }
    }

    /// Fits the plan to the room, if other programs have taken or freed slots.
    fn review(&mut self, now: u64) -> bool {
        let (station, wired) =
            (&mut self.stations[self.current], self.host.chip.is_wired() && !self.backend.is_direct());
        let shifted = self.backend.shifted();
        if !shifted && !(station.is_troubled() && (wired || now >= self.reviewed)) {
            return false;
        }
        self.reviewed = now + REVIEW_NS;
        let revised = station.review(shifted);
        if wired && (shifted || revised) {
            // Events may have spent part of the interval in slots where they count nothing.
            let counted = self.sample.readings.iter_mut().filter(|reading| reading.running > 0);
            counted
                .filter(|reading| station.plan.groups[reading.group as usize].slots.iter().any(Option::is_some))
                .for_each(|reading| {
                    reading.gap = Some(Status::Suspect);
                    reading.cause = Some(Cause::SlotsShifted);
                });
        }
        revised
    }

    fn publish(&mut self) {
        self.mailboxes.iter().for_each(|mailbox| mailbox.post_sample(&self.sample, &self.stations[self.current].plan));
        self.learn_topology();
    }

    /// A CPU that was offline at the start tells where it belongs once it is online.
    fn learn_topology(&mut self) {
        let unknown = self.header.machine.cpus.iter().any(|cpu| cpu.core.is_none() && self.meter.has_returned(cpu.id));
        if let Some(Ok(topology)) = unknown.then(|| Topology::read(&self.host.root, &self.host.pmus)) {
            for cpu in &mut Arc::make_mut(&mut self.header).machine.cpus {
                topology
                    .cpu(cpu.id)
                    .filter(|known| known.core.is_some())
                    .into_iter()
                    .for_each(|known| cpu.clone_from(known));
            }
            self.post(&Message::Header(self.header.clone()));
        }
    }

    fn inspect(&self) {
        let (Some((cpu, _)), Some(station)) = (self.inspected, self.stations.get(self.current)) else { return };
        if let Some(Ok(slots)) = (station.plan.slots > 0).then(|| inspect(&self.host, cpu, &station.ours(cpu))) {
            self.post(&Message::Registers(Registers { cpu, plan: station.plan.id, time: self.now(), slots }));
        }
    }
}

impl Drop for Engine {
    /// Consumers hear of the end only once the slots are given back. A panic comes through here too.
    fn drop(&mut self) {
        self.stations.clear();
        if let Some(status) = self.exit_status {
            self.post(&Message::Exit(Exit { time: self.now(), status }));
        }
        self.post(&Message::End);
        self.ring();
    }
}
