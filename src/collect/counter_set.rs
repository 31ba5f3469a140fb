//! The counters of one plan: starts the groups whose turn it is, turns their reads into readings,
//! and revises the plan when the free slots change.

use std::collections::BTreeSet;
use std::sync::Arc;

use typed_index_collections::TiVec;

use super::attach::{ListThreads, attach};
use super::group_counter::{GroupCounter, ReadOutcome};
use super::settle::{Miss, Seen, most_seen, settle_target};
use crate::backend::{
    Backend, Bank, Counter, Fault, FreeSlots, GroupRequest, OwnEvents, SPARE_DESCRIPTORS, Scope,
    Start, Stretches, Survey,
};
use crate::host::Host;
use crate::host::clock::Clock;
use crate::model::control::{AMD_BRANCHES, Control};
use crate::model::{GroupId, Interval, Mode, Nanos, Place, Plan, Reading, SourceId, Status};
use crate::plan::{FreeSlotsByCpu, ResolvedPreset};

/// What a set counts after it has been read. Groups that are not due then are stopped.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Afterwards {
    Stop,
    SameTurn,
    NextTurn,
}

/// A plan with a counter for each of its groups.
pub struct CounterSet {
    /// Its latest revision.
    pub plan: Arc<Plan>,
    /// That of its preset, unless a command's runs give it another process each time.
    pub scope: Scope,
    /// It decides whose turn it is.
    pub turns_taken: u64,
    preset: Arc<ResolvedPreset>,
    backend: Arc<dyn Backend>,
    clock: Arc<dyn Clock>,
    counters: TiVec<GroupId, GroupCounter>,
    free_slots: FreeSlotsByCpu,
    /// Sources that got no slot, or would count more if other programs let go.
    short_of_slots: BTreeSet<SourceId>,
    /// Those that the user has not been told of yet.
    faults: Vec<Fault>,
    last_read_took: Nanos,
}

impl CounterSet {
    /// Nothing is opened yet. `earlier` is the plan to continue, if the preset was counted before.
    pub fn new(
        backend: Arc<dyn Backend>,
        clock: Arc<dyn Clock>,
        preset: Arc<ResolvedPreset>,
        earlier: Option<Arc<Plan>>,
    ) -> Self {
        let mut free_slots = FreeSlotsByCpu::new();
        for source in preset.plan.sources.keys() {
            preset.survey(source, &*backend, Survey::Quick, &mut free_slots);
        }
        let mut set = Self {
            plan: earlier.unwrap_or_else(|| Arc::new(preset.plan.clone())),
            scope: preset.scope.clone(),
            turns_taken: 0,
            preset,
            backend,
            clock,
            counters: TiVec::new(),
            free_slots,
            short_of_slots: BTreeSet::new(),
            faults: Vec::new(),
            last_read_took: 0,
        };
        set.lay_out();
        set
    }

    pub fn take_faults(&mut self) -> Vec<Fault> {
        std::mem::take(&mut self.faults)
    }

    pub fn is_short_of_slots(&self) -> bool {
        !self.short_of_slots.is_empty()
    }

    /// Looks again at the slots of the sources that are short of them. True if the plan was
    /// revised. Call it right after a read, and start the due groups after it.
    pub fn survey_short_sources(&mut self) -> bool {
        self.survey(self.short_of_slots.iter().copied().collect())
    }

    /// As `survey_short_sources`, for all sources.
    pub fn survey_all_sources(&mut self) -> bool {
        self.survey(self.plan.sources.keys().collect())
    }

    /// Revises the plan for CPUs that have come online, and are of another kind than was assumed.
    pub fn adopt_true_kinds(&mut self, host: &Host) {
        if let Some(preset) = self.preset.with_true_kinds(host) {
            self.preset = Arc::new(preset);
            self.survey(Vec::new());
        }
    }

    fn survey(&mut self, sources: Vec<SourceId>) -> bool {
        let free_before: TiVec<SourceId, FreeSlots> = self
            .plan
            .sources
            .keys()
            .map(|source| self.free_slots_of(source))
            .collect();
        for source in sources {
            self.preset.survey(
                source,
                &*self.backend,
                Survey::Probing,
                &mut self.free_slots,
            );
        }
        let is_revised = self.lay_out();
        for (id, group) in self.plan.groups.iter_enumerated() {
            let has_lost_its_turn = !group.is_due(self.turns_taken) && !self.counters[id].is_idle();
            // With perf, a group that waits for slots keeps a timer running on its CPU, and its
            // fillers depend on what is free.
            let is_outdated = !self.backend.programs_slots()
                && self.free_slots_of(group.source) != free_before[group.source];
            if group.is_retired() || has_lost_its_turn || is_outdated {
                self.counters[id] = GroupCounter::default();
            }
        }
        is_revised
    }

    /// True if the plan changed.
    fn lay_out(&mut self) -> bool {
        let plan = self.preset.lay_out(&self.plan, &self.free_slots);
        let is_short = |&source: &SourceId| self.preset.is_short_of_slots(source, &self.free_slots);
        self.short_of_slots = plan.sources.keys().filter(is_short).collect();
        self.counters
            .resize_with(plan.groups.len(), GroupCounter::default);
        if plan == *self.plan {
            return false;
        }
        self.plan = Arc::new(plan);
        true
    }

    fn free_slots_of(&self, source: SourceId) -> FreeSlots {
        self.preset.free_slots(source, &self.free_slots)
    }

    fn place_of(&self, group: GroupId) -> &Place {
        &self.plan.source_of(group).place
    }

    fn groups_of_target(&self) -> Vec<GroupId> {
        let counts_target =
            |&id: &GroupId| !self.plan.groups[id].is_retired() && self.place_of(id).is_target();
        self.plan.groups.keys().filter(counts_target).collect()
    }

    fn with_request<T>(&self, id: GroupId, use_it: impl FnOnce(GroupRequest) -> T) -> T {
        let group = &self.plan.groups[id];
        use_it(
            self.preset
                .request(&self.scope, group, &self.free_slots_of(group.source)),
        )
    }

    /// `start` applies only if the group counts the target.
    fn open(
        &self,
        id: GroupId,
        start: Start,
        threads: ListThreads,
    ) -> Result<Box<dyn Counter>, Fault> {
        self.with_request(id, |mut request| {
            if self.place_of(id).is_target() {
                request.start = start;
            }
            attach(&*self.backend, &request, threads)
        })
    }

    /// Opens a target's groups for all turns, and starts none: threads and children only inherit
    /// what is open when they begin. `start` is for those of the first turn.
    pub fn open_on_target(&mut self, start: Start, threads: ListThreads) {
        for id in self.groups_of_target() {
            let is_due = self.plan.groups[id].is_due(self.turns_taken);
            // A fault comes again when the group's turn does.
            if let Ok(counter) = self.open(id, if is_due { start } else { Start::Now }, threads) {
                self.counters[id] = GroupCounter::opened(counter);
            }
        }
    }

    /// Opens the target's groups anew, on the target as it is now. That can take long, so the old
    /// ones count meanwhile.
    pub fn reopen_on_target(&mut self, threads: ListThreads) {
        for id in self.groups_of_target() {
            let event_count = self.plan.groups[id].events.len();
            let opened = self.open(id, Start::Now, threads);
            let counter = &mut self.counters[id];
            if let Err(fault) = opened.and_then(|new| counter.replace(new, event_count)) {
                *counter = if counter.is_idle() {
                    GroupCounter::default()
                } else {
                    GroupCounter::failed(&fault)
                };
            }
        }
    }

    /// Starts the groups whose turn it is and that do not count yet. `start` is for a target's
    /// groups that are not open yet.
    pub fn start_due_groups(
        &mut self,
        start: Start,
        is_online: impl Fn(u32) -> bool,
        threads: ListThreads,
    ) {
        for id in self.plan.groups.keys() {
            if !self.plan.groups[id].is_due(self.turns_taken) || self.counters[id].is_counting() {
                continue;
            }
            let started = match self.place_of(id) {
                Place::Cpu(cpu) if !is_online(*cpu) => Err(Status::Offline.into()),
                _ => self.start_group(id, start, threads),
            };
            if let Err(fault) = started {
                self.counters[id] = GroupCounter::failed(&fault);
                self.note_fault(id, fault);
            }
        }
    }

    fn start_group(
        &mut self,
        id: GroupId,
        start: Start,
        threads: ListThreads,
    ) -> Result<(), Fault> {
        if !self.counters[id].is_open() {
            self.counters[id] = GroupCounter::opened(self.open(id, start, threads)?);
        }
        self.counters[id].start(|| self.clock.now())
    }

    fn note_fault(&mut self, id: GroupId, fault: Fault) {
        if matches!(fault.status, Status::NoSlot | Status::Taken) {
            self.short_of_slots.insert(self.plan.groups[id].source);
        }
        if fault.has_explanation() {
            self.faults.push(fault);
        }
    }

    /// Closes the counters of some places. They are opened again when they are due.
    pub fn close(&mut self, which: fn(&Place) -> bool) {
        for id in self.plan.groups.keys() {
            if which(self.place_of(id)) {
                self.counters[id] = GroupCounter::default();
            }
        }
    }

    /// Hands out each group that is counting on a CPU, with that CPU.
    pub(super) fn for_each_on_a_cpu(
        &mut self,
        mut take: impl FnMut(u32, GroupId, &mut dyn Counter),
    ) {
        for (id, group) in self.counters.iter_mut_enumerated() {
            if self.scope == Scope::Cpus
                && group.is_counting()
                && let Place::Cpu(cpu) = self.plan.source_of(id).place
                && let Some(counter) = group.open_counter()
            {
                take(cpu, id, counter);
            }
        }
    }

    pub(super) fn stretches(&mut self, group: GroupId) -> Option<&mut Stretches> {
        self.counters.get_mut(group)?.open_counter()?.stretches()
    }

    pub(super) fn stop_logging_switches(&mut self) {
        for counter in self
            .counters
            .iter_mut()
            .filter_map(GroupCounter::open_counter)
        {
            // One that cannot log has nothing to stop.
            let _ = counter.log_switches(None);
        }
    }

    /// Looks at counters that would otherwise wrap unseen.
    pub fn keep_up(&mut self) {
        for counter in &mut self.counters {
            counter.keep_up();
        }
    }

    /// Fills in the interval's plan, readings and counts. If a target was counted, `judge` is told
    /// how much of it was seen, and answers what was missed.
    pub fn read(
        &mut self,
        interval: &mut Interval,
        afterwards: Afterwards,
        judge: impl FnOnce(&Seen) -> Option<Miss>,
    ) {
        let began = self.clock.now();
        interval.plan = self.plan.id;
        interval.readings.clear();
        interval.counts.clear();
        for id in self.plan.groups.keys() {
            let first_count = interval.counts.len();
            interval
                .counts
                .resize(first_count + self.plan.groups[id].events.len(), 0);
            match self.read_group(id, afterwards, &mut interval.counts[first_count..]) {
                Some(reading) => interval.readings.push(reading),
                None => interval.counts.truncate(first_count),
            }
        }
        if self.scope != Scope::Cpus {
            // Both ends of the interval are blurred by the time that a read takes.
            let read_took = self.clock.now() - began;
            let blur = self.last_read_took + read_took;
            self.last_read_took = read_took;
            if let Some(seen) = most_seen(&self.plan, &interval.readings, blur) {
                settle_target(
                    &self.plan,
                    &self.scope,
                    &mut interval.readings,
                    &seen,
                    judge(&seen),
                );
            }
        }
        for reading in interval
            .readings
            .iter()
            .filter(|reading| reading.never_ran())
        {
            self.short_of_slots
                .insert(self.plan.groups[reading.group].source);
        }
    }

    fn read_group(
        &mut self,
        id: GroupId,
        afterwards: Afterwards,
        counts: &mut [u64],
    ) -> Option<Reading> {
        let goes_on = match afterwards {
            Afterwards::Stop => false,
            Afterwards::SameTurn => self.plan.groups[id].is_due(self.turns_taken),
            Afterwards::NextTurn => self.plan.groups[id].is_due(self.turns_taken + 1),
        };
        let mut reading = Reading {
            group: id,
            ..Reading::default()
        };
        match self.counters[id].read(counts, goes_on, || self.clock.now()) {
            ReadOutcome::Nothing => return None,
            ReadOutcome::Counted { times, since } => {
                // A target's group is enabled only while the target runs, so its times tell nothing
                // of the wall time.
                reading.span = if self.place_of(id).is_target() {
                    self.clock.now() - since
                } else {
                    times.enabled
                };
                reading.enabled = times.enabled;
                reading.running = times.running;
            }
            ReadOutcome::NeverStarted { status, cause } => {
                reading.gap = Some(status);
                reading.cause = cause;
            }
            ReadOutcome::Failed(fault) => {
                reading.gap = Some(fault.status);
                reading.cause = fault.cause;
                self.note_fault(id, fault);
            }
        }
        Some(reading)
    }

    /// How many descriptors the groups of all turns take on a target with these threads.
    pub fn descriptors(&self, threads: &[i32]) -> usize {
        let mut count = SPARE_DESCRIPTORS;
        for (id, group) in self.plan.groups.iter_enumerated() {
            if !group.is_retired() {
                count += self.with_request(id, |request| {
                    self.backend
                        .descriptors(&GroupRequest { threads, ..request })
                });
            }
        }
        count
    }

    /// What perf has programmed for us on a CPU.
    pub fn own_events(&self, cpu: u32) -> OwnEvents {
        let mut own = OwnEvents::default();
        if self.backend.programs_slots() {
            return own;
        }
        let filler = Control::counting(AMD_BRANCHES.into(), Mode::User);
        for id in self
            .plan
            .groups
            .keys()
            .filter(|&id| self.counters[id].is_counting())
        {
            self.with_request(id, |request| {
                if request.cpus.contains(&cpu) {
                    own.controls
                        .extend(request.events.iter().filter_map(|event| event.control()));
                    own.generic += request
                        .events
                        .iter()
                        .filter(|event| event.bank == Bank::Generic)
                        .count();
                    // Any free slot may hold one.
                    own.controls
                        .extend(std::iter::repeat_n(filler, request.free_slots.count()));
                }
            });
        }
        own
    }
}
