//! The sampler's loop: it meets deadlines, obeys commands, and publishes what has been measured.

use std::collections::HashSet;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::mpsc::TryRecvError;

use super::meter::Meter;
use super::schedule::Schedule;
use super::soak::{self, Soak};
use super::tasks::TaskMeter;
use super::{
    Afterwards, CounterSet, Followed, Inspection, Placement, SamplerCommand, SamplerSetup,
};
use crate::backend::{Backend, Scope, Start, WRAP_CHECK, read_slots};
use crate::host::affinity::OnHomeCpu;
use crate::host::clock::{Alarm, Clock};
use crate::host::poll::{Receiver, WaitSet};
use crate::host::{Host, Root, process};
use crate::model::control::Registers;
use crate::model::{Cause, Cpu, Exit, MILLISECOND, Mark, Message, Nanos, Place, Status, nanos};
use crate::plan::ResolvedPreset;
use crate::stream::Publisher;

/// While other programs hold slots, the free ones are looked at this often.
const BETWEEN_SURVEYS: Nanos = 500 * MILLISECOND;

/// All the state of the sampler thread.
pub(super) struct Engine {
    host: Arc<Host>,
    backend: Arc<dyn Backend>,
    clock: Arc<dyn Clock>,
    alarm: Box<dyn Alarm>,
    publisher: Publisher,
    meter: Meter,
    schedule: Schedule,
    placement: Placement,
    /// One for each of the presets that take turns, and the index of the one whose turn it is.
    /// There are none while suspended.
    sets: Vec<CounterSet>,
    current: usize,
    /// Times in the stream.
    next_survey: Nanos,
    last_wrap_check: Nanos,
    polled_processes: Vec<i32>,
    lists_processes: bool,
    /// The stream's time has started.
    has_begun: bool,
    /// How many descriptors were open before any counter was.
    other_descriptors: usize,
    /// The statuses whose cause the user has been told since the last swap.
    explained: HashSet<Status>,
    inspection: Option<Inspection>,
    soak: Option<Soak>,
    exit_status: Option<u8>,
    /// `-d` or `-n` is reached, or the polled processes have ended.
    is_over: bool,
    /// A counter could not be opened or read.
    has_failed: bool,
}

impl Engine {
    /// Opens the counters and starts them.
    pub fn start(setup: SamplerSetup) -> io::Result<Self> {
        let start = match setup.followed {
            Some(Followed::Family(Root::Reaper(_))) => Start::AtExec,
            _ => Start::Now,
        };
        let cpus = setup.header.machine.cpu_ids();
        let tasks = setup
            .detail
            .map(|detail| TaskMeter::new(&setup.host, setup.backend.clone(), cpus, detail))
            .transpose()?;
        let meter = Meter::new(
            &setup.host,
            &*setup.backend,
            setup.clock.clone(),
            setup.followed,
            start,
            tasks,
        )?;
        let alarm = setup.clock.alarm()?;
        let mut engine = Self {
            host: setup.host,
            backend: setup.backend,
            clock: setup.clock,
            alarm,
            publisher: Publisher::new(setup.header, setup.mailboxes),
            meter,
            schedule: Schedule::new(&setup.timing),
            placement: setup.placement,
            sets: Vec::new(),
            current: 0,
            next_survey: 0,
            last_wrap_check: 0,
            polled_processes: setup.polled_processes,
            lists_processes: setup.lists_processes,
            has_begun: false,
            other_descriptors: process::descriptors().len(),
            explained: HashSet::new(),
            inspection: None,
            soak: None,
            exit_status: None,
            is_over: false,
            has_failed: false,
        };
        engine.placement.move_threads();
        let sets = engine.prepare_sets(setup.presets, start);
        engine.adopt_sets(sets);
        // Reading the processes takes long enough to keep the first frame waiting.
        if engine.meter.tasks.is_none() || start == Start::AtExec {
            engine.begin();
        }
        engine.publisher.ring();
        Ok(engine)
    }

    fn begin(&mut self) {
        self.has_begun = true;
        self.meter.prepare(0);
        self.start_due_groups();
        // Time starts once the counters are open, however long that takes.
        self.meter.start_stream();
        self.publish_processes();
    }

    /// `held_while_counting` is closed once the counting is over. Returns whether a counter could
    /// not be read.
    pub fn run(
        mut self,
        commands: &Receiver<SamplerCommand>,
        held_while_counting: OwnedFd,
    ) -> bool {
        let _on_home_cpu = OnHomeCpu::enter();
        if !self.has_begun {
            self.begin();
            self.publisher.ring();
        }
        self.count_until_over(commands);
        let is_stopped = !self.is_over;
        self.release_counters();
        self.meter.close_logs(&mut []);
        self.publisher.ring();
        drop(held_while_counting);
        if !is_stopped {
            self.await_stop(commands);
        }
        self.has_failed
    }

    fn count_until_over(&mut self, commands: &Receiver<SamplerCommand>) {
        loop {
            self.do_what_is_due();
            if self.is_over {
                return;
            }
            // However late the ticks are, a command gets its turn between two.
            match commands.try_receive() {
                Ok(SamplerCommand::Stop) | Err(TryRecvError::Disconnected) => return,
                Ok(command) => self.obey(command),
                Err(TryRecvError::Empty) => self.sleep(commands),
            }
        }
    }

    /// The stream stays open for what a launched command has yet to say.
    fn await_stop(&mut self, commands: &Receiver<SamplerCommand>) {
        while let Some(command) = commands.receive() {
            match command {
                SamplerCommand::Stop => return,
                SamplerCommand::Mark(_)
                | SamplerCommand::Exit { .. }
                | SamplerCommand::Subscribe(_) => self.obey(command),
                SamplerCommand::Count(_)
                | SamplerCommand::Follow { .. }
                | SamplerCommand::SetInterval(_)
                | SamplerCommand::SetDetail(_)
                | SamplerCommand::Inspect(_)
                | SamplerCommand::Suspend(_) => {}
            }
        }
    }

    fn next_tick(&self) -> Option<Nanos> {
        if self.sets.is_empty() {
            self.schedule.end()
        } else {
            Some(self.schedule.deadline())
        }
    }

    /// Only registers that we read ourselves can wrap unseen.
    fn next_wrap_check(&self) -> Option<Nanos> {
        let last_read = self.meter.interval_start()?.max(self.last_wrap_check);
        self.backend
            .programs_slots()
            .then_some(last_read + WRAP_CHECK)
    }

    fn next_glance(&self) -> Option<Nanos> {
        self.meter.interval_start()?;
        self.meter.tasks.as_ref()?.next_glance()
    }

    fn do_what_is_due(&mut self) {
        let now = self.meter.now();
        if self.next_tick().is_some_and(|due| due <= now) {
            self.tick(now);
        } else if self.next_wrap_check().is_some_and(|due| due <= now) {
            self.last_wrap_check = now;
            self.sets[self.current].keep_up();
        } else if self.next_glance().is_some_and(|due| due <= now)
            && let Some(tasks) = &mut self.meter.tasks
        {
            tasks.glance(now);
        }
    }

    /// Until something is due, a command comes, or a log of context switches is half full.
    fn sleep(&mut self, commands: &Receiver<SamplerCommand>) {
        let deadline = [self.next_tick(), self.next_wrap_check(), self.next_glance()]
            .into_iter()
            .flatten()
            .min();
        self.alarm
            .set(deadline.map(|deadline| self.meter.clock_time(deadline)));
        let mut sources = WaitSet::default();
        sources.add(&self.alarm);
        sources.add(commands);
        if let Some(tasks) = &self.meter.tasks {
            tasks.add_source(&mut sources);
        }
        let ready = sources.wait(None);
        commands.acknowledge(&ready);

        let now = self.meter.now();
        if let Some(tasks) = &mut self.meter.tasks
            && tasks.is_half_full(&ready)
        {
            tasks.drain(&mut self.sets, self.current, now);
        }
    }

    fn obey(&mut self, command: SamplerCommand) {
        match command {
            SamplerCommand::Count(presets) => self.swap(presets),
            SamplerCommand::Follow { followed, presets } => self.follow(followed, presets),
            SamplerCommand::SetDetail(detail) => {
                let now = self.meter.now();
                if let Some(tasks) = &mut self.meter.tasks {
                    tasks.set_detail(detail, now);
                }
                self.regulate_logs();
            }
            SamplerCommand::SetInterval(interval) => self
                .schedule
                .set_interval(nanos(interval), self.meter.now()),
            SamplerCommand::Mark(text) => self.mark(text),
            SamplerCommand::Inspect(inspection) => {
                let is_first = self.inspection.is_none();
                self.inspection = Some(inspection);
                if is_first || inspection.is_live {
                    self.inspect_slots();
                }
            }
            SamplerCommand::Subscribe(mailbox) => self.publisher.subscribe(mailbox),
            SamplerCommand::Suspend(done) => {
                self.release_counters();
                self.meter.close_logs(&mut []);
                drop(done);
            }
            SamplerCommand::Exit { status, usage } => {
                self.exit_status = Some(status);
                self.meter.command_ended(usage);
            }
            SamplerCommand::Stop => {}
        }
        self.publisher.ring();
    }

    fn tick(&mut self, now: Nanos) {
        // The last interval is closed on the way out.
        let is_last = self.meter.is_counting() && self.schedule.is_last_interval();
        let polled = &self.polled_processes;
        let has_lost_process =
            !polled.is_empty() && !polled.iter().any(|&pid| process::is_alive(pid));
        if is_last || has_lost_process || self.schedule.has_ended(now) {
            self.is_over = true;
        } else if self.meter.is_counting() {
            self.take_next_turn(now);
        } else {
            self.resume();
            self.schedule.advance(now);
        }
    }

    /// Closes the interval of the current set, and starts the next one's or, under `--period`,
    /// rests.
    fn take_next_turn(&mut self, now: Nanos) {
        self.schedule.count_interval();
        let next = (self.current + 1) % self.sets.len();
        let rests = next == 0 && self.schedule.rest_until_next_round(now);
        let goes_on = next == self.current && !rests;

        self.measure(if goes_on {
            Afterwards::NextTurn
        } else {
            Afterwards::Stop
        });
        self.sets[self.current].turns_taken += 1;
        self.revise_plan_if_needed(now);
        self.publish_interval();
        self.publisher.announce_plan(&self.sets[self.current].plan);
        self.switch_to(next);
        if rests {
            self.pause();
            self.meter.close_logs(&mut self.sets);
        } else {
            self.start_due_groups();
            self.regulate_logs();
            self.schedule.advance(now);
        }

        self.repair_target();
        if self.inspection.is_some_and(|inspection| inspection.is_live) {
            self.inspect_slots();
        }
        self.placement
            .move_if_busy(self.meter.busy_by_cpu(), &self.meter.interval);
        self.publisher.ring();
    }

    fn regulate_logs(&mut self) {
        if self.meter.is_counting()
            && let Some(tasks) = &mut self.meter.tasks
        {
            tasks.regulate(&mut self.sets, self.current);
        }
    }

    fn switch_to(&mut self, next: usize) {
        // Descriptors may have run out, and then only one preset's stay open.
        if next != self.current && self.explained.contains(&Status::Error) {
            self.sets[self.current].close(Place::is_hardware);
        }
        self.current = next;
    }

    fn mark(&mut self, text: String) {
        // In a flood that a consumer cannot follow, marks share an interval, so that only their
        // texts queue up.
        if self.meter.is_counting() && !self.publisher.is_congested() {
            self.measure(Afterwards::SameTurn);
            self.publish_interval();
            self.meter.start_phase();
            self.start_due_groups();
        }
        let time = self
            .meter
            .interval_start()
            .unwrap_or_else(|| self.meter.now());
        self.publisher.post(&Message::Mark(Mark { time, text }));
    }

    fn swap(&mut self, presets: Vec<Arc<ResolvedPreset>>) {
        let was_counting = self.meter.is_counting();
        self.explained.clear();
        // Opening and closing take long, and a target would run uncounted meanwhile. So its old
        // counters go on until the new ones are ready, and are closed last. The CPUs' have to go
        // first, since the free slots are looked at for the new ones.
        let counts_cpus = presets.iter().any(|preset| preset.scope == Scope::Cpus);
        if counts_cpus {
            self.release_counters();
        }
        let new_sets = self.prepare_sets(presets, Start::Now);
        self.stop_counting();
        let old_sets = self.adopt_sets(new_sets);
        if was_counting {
            self.start_due_groups();
            self.meter.continue_after_swap();
        } else {
            self.resume();
        }
        drop(old_sets);
        self.schedule.restart(self.meter.now());
        self.inspect_slots();
    }

    fn follow(&mut self, followed: Option<Followed>, presets: Vec<Arc<ResolvedPreset>>) {
        self.release_counters();
        if let Err(error) = self.meter.follow(followed, &*self.backend) {
            let notice = format!("cannot read the target's accounts: {error}");
            self.publisher.post(&Message::Notice(notice));
        }
        self.swap(presets);
        self.publish_processes();
    }

    /// Opens a target's counters, and starts none. `start` is for the first set.
    fn prepare_sets(&mut self, presets: Vec<Arc<ResolvedPreset>>, start: Start) -> Vec<CounterSet> {
        let mut sets = Vec::new();
        for preset in presets {
            let earlier = self.publisher.plan(preset.plan.id).cloned();
            let mut set =
                CounterSet::new(self.backend.clone(), self.clock.clone(), preset, earlier);
            set.adopt_true_kinds(&self.host);
            let start = if sets.is_empty() { start } else { Start::Now };
            set.open_on_target(start, &mut || self.meter.target_threads());
            sets.push(set);
        }
        sets
    }

    /// Returns those that it replaces.
    fn adopt_sets(&mut self, sets: Vec<CounterSet>) -> Vec<CounterSet> {
        for set in &sets {
            self.publisher.announce_plan(&set.plan);
        }
        self.publisher
            .announce_counting(sets.iter().map(|set| set.plan.id).collect());
        self.current = 0;
        std::mem::replace(&mut self.sets, sets)
    }

    /// Starts whatever is due and does not count yet.
    fn start_due_groups(&mut self) {
        let set = &mut self.sets[self.current];
        let header = self.publisher.header();
        if !(header.soak && soak::counts_kernel_only(&set.plan)) {
            self.soak = None;
        } else if self.soak.is_none() {
            self.soak = Some(Soak::start(&header.machine.cpu_ids()));
        }
        self.meter.start_due_groups(set);
        for fault in set.take_faults() {
            if self.explained.insert(fault.status) {
                let notice = fault.explain(|| self.descriptors_needed());
                self.publisher.post(&Message::Notice(notice));
            }
        }
    }

    fn descriptors_needed(&mut self) -> usize {
        let threads = self.meter.target_threads();
        let for_counters: usize = self.sets.iter().map(|set| set.descriptors(&threads)).sum();
        self.other_descriptors + for_counters
    }

    /// Counts again after a rest or a suspension.
    fn resume(&mut self) {
        self.meter.resume();
        self.start_due_groups();
        self.meter.begin_accounts();
    }

    fn pause(&mut self) {
        self.meter.pause();
        self.soak = None;
    }

    /// Closes the open interval between two ticks. The stopped groups hold no slots.
    fn stop_counting(&mut self) {
        if self.meter.is_counting() {
            self.measure(Afterwards::Stop);
            self.publish_interval();
        }
        self.pause();
    }

    fn release_counters(&mut self) {
        self.stop_counting();
        self.sets.clear();
    }

    fn measure(&mut self, afterwards: Afterwards) {
        let machine = &self.publisher.header().machine;
        self.meter
            .measure(&mut self.sets, self.current, machine, afterwards);
        let mut readings = self.meter.interval.readings.iter();
        self.has_failed |= readings.any(|reading| reading.gap == Some(Status::Error));
    }

    fn repair_target(&mut self) {
        if self.meter.take_repair_request() {
            for set in &mut self.sets {
                set.reopen_on_target(&mut || self.meter.target_threads());
            }
        }
    }

    /// Fits the plan to the free slots, if other programs have taken or freed any.
    fn revise_plan_if_needed(&mut self, now: Nanos) {
        let set = &mut self.sets[self.current];
        // There, perf may put an event into a slot where it counts nothing, so there is no time to
        // lose.
        let slots_matter = self.host.chip.is_wired() && !self.backend.programs_slots();
        let have_shifted = self.backend.have_slots_shifted();
        let is_revised = if have_shifted {
            set.survey_all_sources()
        } else if set.is_short_of_slots() && (slots_matter || now >= self.next_survey) {
            set.survey_short_sources()
        } else {
            return;
        };
        self.next_survey = now + BETWEEN_SURVEYS;
        if slots_matter && (have_shifted || is_revised) {
            for reading in &mut self.meter.interval.readings {
                if reading.running > 0 && set.plan.groups[reading.group].uses_slots() {
                    reading.void(Status::Suspect, Cause::SlotsShifted);
                }
            }
        }
    }

    fn publish_interval(&mut self) {
        self.publisher.post_interval(&self.meter.interval);
        self.publish_processes();
        self.learn_topology();
    }

    fn publish_processes(&mut self) {
        if self.lists_processes
            && let Some(list) = self.meter.tasks.as_mut().and_then(TaskMeter::take_list)
        {
            self.publisher.post(&Message::Processes(list.into()));
        }
    }

    /// A CPU that was offline at the start tells where it belongs, and of which kind it is, once it
    /// is online.
    fn learn_topology(&mut self) {
        let header = self.publisher.header();
        let is_new = |cpu: &Cpu| cpu.never_online && self.meter.is_online(cpu.id);
        if !header.machine.cpus.iter().any(is_new) {
            return;
        }
        let Ok(host) = self.host.with_current_cpus() else {
            return;
        };
        let mut header = header.clone();
        for cpu in &mut header.machine.cpus {
            match host.topology.cpu(cpu.id) {
                Some(found) if found.core.is_some() => cpu.clone_from(found),
                _ => cpu.never_online &= !self.meter.is_online(cpu.id),
            }
        }
        self.publisher.revise_header(header);
        for set in &mut self.sets {
            set.adopt_true_kinds(&host);
            self.publisher.announce_plan(&set.plan);
        }
        self.host = Arc::new(host);
    }

    fn inspect_slots(&self) {
        if let Some(Inspection { cpu, .. }) = self.inspection
            && let Some(set) = self.sets.get(self.current)
            && set.plan.slots > 0
            && let Ok(slots) = read_slots(&self.host, cpu, set.own_events(cpu))
        {
            self.publisher.post(&Message::Registers(Registers {
                cpu,
                plan: set.plan.id,
                time: self.meter.now(),
                slots,
            }));
        }
    }
}

impl Drop for Engine {
    /// Consumers hear of the end only once the slots are given back. A panic comes through here
    /// too.
    fn drop(&mut self) {
        // Closing tracepoints takes long.
        let time = self.meter.now();
        self.sets.clear();
        if let Some(status) = self.exit_status {
            self.publisher.post(&Message::Exit(Exit { time, status }));
        }
        self.publisher.post(&Message::End);
        self.publisher.ring();
    }
}
