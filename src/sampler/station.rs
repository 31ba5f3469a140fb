//! One plan's open counters: starts the groups whose turn it is, and turns their reads into readings.

use std::sync::Arc;
use std::time::Instant;

use crate::backend::{Backend, Counter, Fault, Ours, Scope, Times};
use crate::model::control::Control;
use crate::model::{Place, Plan, Reading, Sample, Status};
use crate::plan::{Recipe, Rooms};

#[derive(Default)]
struct Post {
    counter: Option<Box<dyn Counter>>,
    /// Since when it has counted unread, or why it does not count. `None` while it is not its turn.
    state: Option<Result<Instant, Status>>,
}

pub struct Station {
    pub recipe: Arc<Recipe>,
    pub plan: Arc<Plan>,
    pub scope: Scope,
    /// Its number decides whose turn it is.
    pub round: u64,
    /// Causes that the user has not been told yet.
    pub faults: Vec<Fault>,
    backend: Arc<dyn Backend>,
    rooms: Rooms,
    /// By group.
    posts: Vec<Post>,
    /// By source: it got no slot, or would count more if other programs let go.
    troubled: Vec<bool>,
    /// How long the last read took, in nanoseconds.
    skew: u64,
}

impl Station {
    /// `earlier` is the plan to continue, if the recipe was counted before.
    pub fn new(backend: Arc<dyn Backend>, recipe: Arc<Recipe>, earlier: Option<Arc<Plan>>) -> Self {
        let (plan, scope) = (earlier.unwrap_or_else(|| Arc::new(recipe.plan.clone())), recipe.scope.clone());
        let mut rooms = Rooms::default();
        recipe.survey(&*backend, &mut rooms, None);
        let troubled = vec![false; plan.sources.len()];
        let mut station = Self {
            recipe,
            plan,
            scope,
            round: 0,
            faults: Vec::new(),
            backend,
            rooms,
            posts: Vec::new(),
            troubled,
            skew: 0,
        };
        station.lay_out();
        station
    }

    fn lay_out(&mut self) -> bool {
        let plan = self.recipe.lay_out(&self.plan, &self.rooms);
        (0..)
            .zip(&mut self.troubled)
            .for_each(|(source, troubled)| *troubled = self.recipe.is_cramped(source, &self.rooms));
        self.posts.resize_with(plan.groups.len(), Post::default);
        let changed = plan != *self.plan;
        if changed {
            self.plan = Arc::new(plan);
        }
        changed
    }

    pub fn is_troubled(&self) -> bool {
        self.troubled.contains(&true)
    }

    /// Looks again at the room of the troubled sources, or of all. True if the plan was revised. Call it right after a
    /// read, and `start` after it.
    pub fn review(&mut self, all: bool) -> bool {
        let troubled = std::mem::take(&mut self.troubled);
        let before: Vec<_> = (0..troubled.len() as u32).map(|source| self.recipe.room(source, &self.rooms)).collect();
        self.recipe.survey(&*self.backend, &mut self.rooms, Some(&|source| all || troubled[source as usize]));
        self.troubled = troubled;
        let changed = self.lay_out();
        for (post, group) in self.posts.iter_mut().zip(&self.plan.groups) {
            // A group that waits for slots keeps a timer running on its CPU, and fillers depend on the room.
            let moved = !self.backend.is_direct()
                && before[group.source as usize] != self.recipe.room(group.source, &self.rooms);
            if !group.due(self.round) && post.state.is_some() || !group.active() || moved {
                *post = Post::default();
            }
        }
        changed
    }

    fn open(&mut self, index: usize, at_exec: bool) -> Result<(), Fault> {
        if self.posts[index].counter.is_none() {
            let group = &self.plan.groups[index];
            let room = self.recipe.room(group.source, &self.rooms);
            self.posts[index].counter =
                Some(self.backend.open(&self.recipe.request(&self.scope, group, &room, at_exec))?);
        }
        Ok(())
    }

    /// Opens a target's groups for all turns but the one that `start` is about to open: threads and children only
    /// inherit what is open when they begin.
    pub fn open_ahead(&mut self, starts_now: bool) {
        for index in 0..self.posts.len() {
            let group = &self.plan.groups[index];
            if group.active() && self.place(index) == &Place::Target && !(starts_now && group.due(self.round)) {
                // A fault comes again when its turn does.
                let _ = self.open(index, false);
            }
        }
    }

    fn place(&self, group: usize) -> &Place {
        &self.plan.sources[self.plan.groups[group].source as usize].place
    }

    /// Starts the groups whose turn it is and that do not count yet.
    pub fn start(&mut self, at_exec: bool, is_online: impl Fn(u32) -> bool) {
        for index in 0..self.posts.len() {
            if !self.plan.groups[index].due(self.round) || matches!(self.posts[index].state, Some(Ok(_))) {
                continue;
            }
            let started = match self.place(index) {
                Place::Cpu(cpu) if !is_online(*cpu) => Err(Status::Offline.into()),
                _ => self
                    .open(index, at_exec)
                    .and_then(|()| self.posts[index].counter.as_mut().expect("it is open").start()),
            };
            self.posts[index].state = Some(started.map(|()| Instant::now()).map_err(|fault| self.fail(index, fault)));
        }
    }

    fn fail(&mut self, index: usize, fault: Fault) -> Status {
        let status = fault.status;
        self.posts[index].counter = None;
        self.troubled[self.plan.groups[index].source as usize] |= matches!(status, Status::NoSlot | Status::Taken);
        self.faults.extend((!fault.reason.is_empty()).then_some(fault));
        status
    }

    /// Closes the counters of CPUs and units, which are opened again when they are due.
    pub fn close_cpus(&mut self) {
        self.close(|place| *place != Place::Target);
    }

    pub fn close(&mut self, which: impl Fn(&Place) -> bool) {
        for index in 0..self.posts.len() {
            if which(self.place(index)) {
                self.posts[index] = Post::default();
            }
        }
    }

    /// Makes gaps of the sample's readings from some places, and closes their counters.
    pub fn void(&mut self, sample: &mut Sample, which: impl Fn(&Place) -> bool) {
        let readings = sample.readings.iter_mut().filter(|reading| which(self.place(reading.group as usize)));
        readings.for_each(|reading| reading.gap = Some(Status::Offline));
        self.close(which);
    }

    /// Fills the sample's readings and counts. Groups that are not due in the round `next` are stopped.
    pub fn read(&mut self, sample: &mut Sample, next: Option<u64>) {
        let began = Instant::now();
        sample.plan = self.plan.id;
        sample.readings.clear();
        sample.counts.clear();
        for index in 0..self.posts.len() {
            let (post, group) = (&mut self.posts[index], &self.plan.groups[index]);
            let Some(state) = post.state else { continue };
            let (stays, offset, source) =
                (next.is_some_and(|next| group.due(next)), sample.counts.len(), group.source as usize);
            sample.counts.resize(offset + group.events.len(), 0);
            let read = state.map_err(Fault::from).and_then(|since| {
                let counter = post.counter.as_mut().expect("a group that counts is open");
                // Stopping first loses nothing, and spares the read its interrupt.
                (!stays).then(|| counter.stop());
                Ok((counter.read(&mut sample.counts[offset..])?, since))
            });
            let mut reading = Reading { group: index as u32, ..Reading::default() };
            match read {
                Ok((Times { enabled, running }, since)) => {
                    let (now, is_target) = (Instant::now(), self.plan.sources[source].place == Place::Target);
                    let span = if is_target { (now - since).as_nanos() as u64 } else { enabled };
                    let busy = if is_target && matches!(self.scope, Scope::Process { .. }) { enabled } else { 0 };
                    reading = Reading { span, enabled, running, busy, ..reading };
                    post.state = stays.then_some(Ok(now));
                }
                // Nothing is lost: the next read covers this interval too.
                Err(Fault { status: Status::Waiting, .. }) => {
                    post.state = post.state.filter(|_| stays);
                    sample.counts.truncate(offset);
                    continue;
                }
                Err(fault) => {
                    post.state = None;
                    sample.counts[offset..].fill(0);
                    reading.gap = Some(self.fail(index, fault));
                }
            }
            sample.readings.push(reading);
        }
        if matches!(self.scope, Scope::Process { .. }) {
            let earlier = std::mem::replace(&mut self.skew, began.elapsed().as_nanos() as u64);
            super::settle::join_hybrid(&self.plan, &mut sample.readings, earlier + self.skew);
        }
        for reading in sample.readings.iter().filter(|reading| reading.running == 0 && reading.enabled > 0) {
            self.troubled[self.plan.groups[reading.group as usize].source as usize] = true;
        }
    }

    /// What perf has programmed for us on a CPU.
    pub fn ours(&self, cpu: u32) -> Ours {
        let mut ours = Ours::default();
        for (group, _) in self.plan.groups.iter().zip(&self.posts).filter(|(_, post)| matches!(post.state, Some(Ok(_))))
        {
            let room = self.recipe.room(group.source, &self.rooms);
            let request = self.recipe.request(&self.scope, group, &room, false);
            if request.cpus.contains(&cpu) && !self.backend.is_direct() {
                ours.controls.extend(request.events.iter().filter_map(|event| event.control()));
                ours.others +=
                    request.events.iter().filter(|event| event.bank == crate::backend::Bank::Generic).count();
                ours.controls.extend(room.free.iter().map(|_| Control::counting(0xC2, crate::model::Mode::User)));
            }
        }
        ours
    }
}
