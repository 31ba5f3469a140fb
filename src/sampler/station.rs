//! One plan's open counters: starts the groups whose turn it is, and turns their reads into readings.

use std::sync::Arc;
use std::time::Instant;

use super::attach::{Threads, attach};
use super::settle::{Miss, Seen, most_seen, settle_target};
use crate::backend::{Backend, Counter, Fault, Ours, Request, SPARE_DESCRIPTORS, Scope, Times};
use crate::model::control::Control;
use crate::model::{Cause, Place, Plan, Reading, Sample, Status};
use crate::plan::{Recipe, Rooms};

/// How often a group that was changing is read again when its counts cannot wait for the next tick.
const LAST_CHANCES: u32 = 10;

#[derive(Default)]
struct Post {
    counter: Option<Box<dyn Counter>>,
    /// Since when it has counted unread, or why it does not count. `None` while it is not its turn.
    state: Option<Result<Instant, Fault>>,
    /// The last attempt to read it failed, and the next read covers that interval too.
    is_overdue: bool,
    /// What the counter that it replaced had counted since the last read.
    carried: Option<(Vec<u64>, Times)>,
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

    fn open(&mut self, index: usize, at_exec: bool, threads: Threads) -> Result<(), Fault> {
        if self.posts[index].counter.is_none() {
            let group = &self.plan.groups[index];
            let room = self.recipe.room(group.source, &self.rooms);
            let request = self.recipe.request(&self.scope, group, &room, at_exec);
            self.posts[index].counter = Some(attach(&*self.backend, &request, threads)?);
        }
        Ok(())
    }

    /// Opens a target's groups for all turns, and starts none: threads and children only inherit what is open when they
    /// begin. With `at_exec`, those of the first turn start when the command does.
    pub fn open_ahead(&mut self, at_exec: bool, threads: Threads) {
        for index in 0..self.posts.len() {
            let group = &self.plan.groups[index];
            if group.active() && self.place(index) == &Place::Target {
                // A fault comes again when its turn does.
                let _ = self.open(index, at_exec && group.due(self.round), threads);
            }
        }
    }

    /// Opens the target's groups anew, on the target as it is now. That can take long, so the old ones count meanwhile.
    pub fn reopen_target(&mut self, threads: Threads) {
        for index in 0..self.posts.len() {
            if !self.plan.groups[index].active() || *self.place(index) != Place::Target {
                continue;
            }
            let old = std::mem::take(&mut self.posts[index]);
            if let Err(fault) = self.open(index, false, threads) {
                self.posts[index].state = old.state.map(|_| Err(fault.without_reason()));
                continue;
            }
            let post = &mut self.posts[index];
            if let (Some(mut old_counter), Some(Ok(since)), Some(counter)) = (old.counter, old.state, &mut post.counter)
            {
                old_counter.stop();
                if counter.start().is_ok() {
                    let mut counts = vec![0; self.plan.groups[index].events.len()];
                    post.carried = old_counter.read(&mut counts).ok().map(|times| (counts, times));
                    post.state = Some(Ok(since));
                }
            }
        }
    }

    /// How many descriptors the groups of all turns take on a target with these threads.
    pub fn descriptors(&self, threads: &[i32]) -> usize {
        let mut count = SPARE_DESCRIPTORS;
        for group in self.plan.groups.iter().filter(|group| group.active()) {
            let room = self.recipe.room(group.source, &self.rooms);
            let request = self.recipe.request(&self.scope, group, &room, false);
            count += self.backend.descriptors(&Request { threads, ..request });
        }
        count
    }

    /// Looks at counters that would otherwise wrap unseen.
    pub fn keep_up(&mut self) {
        for post in &mut self.posts {
            if let Some(counter) = &mut post.counter {
                counter.keep_up();
            }
        }
    }

    fn place(&self, group: usize) -> &Place {
        &self.plan.sources[self.plan.groups[group].source as usize].place
    }

    /// Starts the groups whose turn it is and that do not count yet.
    pub fn start(&mut self, at_exec: bool, is_online: impl Fn(u32) -> bool, threads: Threads) {
        for index in 0..self.posts.len() {
            if !self.plan.groups[index].due(self.round) || matches!(self.posts[index].state, Some(Ok(_))) {
                continue;
            }
            let started = match self.place(index) {
                Place::Cpu(cpu) if !is_online(*cpu) => Err(Status::Offline.into()),
                _ => self
                    .open(index, at_exec, threads)
                    .and_then(|()| self.posts[index].counter.as_mut().expect("it is open").start()),
            };
            if let Err(fault) = &started {
                self.fail(index, fault);
            }
            self.posts[index].state = Some(started.map(|()| Instant::now()).map_err(Fault::without_reason));
        }
    }

    fn fail(&mut self, index: usize, fault: &Fault) {
        self.posts[index] = Post::default();
        let source = self.plan.groups[index].source as usize;
        self.troubled[source] |= matches!(fault.status, Status::NoSlot | Status::Taken);
        if !fault.reason.is_empty() || fault.is_out_of_files {
            self.faults.push(fault.clone());
        }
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

    /// Fills the sample's readings and counts. Groups that are not due in the round `next` are stopped. If a target
    /// was counted, `judge` is told how much of it was seen, and answers what was missed.
    pub fn read(&mut self, sample: &mut Sample, next: Option<u64>, judge: impl FnOnce(&Seen) -> Option<Miss>) {
        let began = Instant::now();
        sample.plan = self.plan.id;
        sample.readings.clear();
        sample.counts.clear();
        for index in 0..self.posts.len() {
            let group = &self.plan.groups[index];
            let stays = next.is_some_and(|next| group.due(next));
            let offset = sample.counts.len();
            sample.counts.resize(offset + group.events.len(), 0);
            match self.read_group(index, stays, &mut sample.counts[offset..]) {
                Some(reading) => sample.readings.push(reading),
                None => sample.counts.truncate(offset),
            }
        }
        if self.scope != Scope::Cpus {
            let earlier_skew = std::mem::replace(&mut self.skew, began.elapsed().as_nanos() as u64);
            if let Some(seen) = most_seen(&self.plan, &sample.readings, earlier_skew + self.skew) {
                let is_cgroup = matches!(self.scope, Scope::Cgroup(_));
                settle_target(&self.plan, &mut sample.readings, &seen, judge(&seen), is_cgroup);
            }
        }
        for reading in sample.readings.iter().filter(|reading| reading.running == 0 && reading.enabled > 0) {
            self.troubled[self.plan.groups[reading.group as usize].source as usize] = true;
        }
    }

    /// `None` if it is not the group's turn, or if its counts will come with the next read.
    fn read_group(&mut self, index: usize, stays: bool, counts: &mut [u64]) -> Option<Reading> {
        let is_target = *self.place(index) == Place::Target;
        let post = &mut self.posts[index];
        let reading = Reading { group: index as u32, ..Reading::default() };
        let since = match post.state.take()? {
            Ok(since) => since,
            Err(fault) => return Some(Reading { gap: Some(fault.status), cause: fault.cause, ..reading }),
        };
        let counter = post.counter.as_mut().expect("a group that counts is open");
        // Stopping first loses nothing, and spares the read its interrupt.
        if !stays {
            counter.stop();
        }
        let can_wait = stays && !post.is_overdue;
        let mut result = counter.read(counts);
        for _ in 0..LAST_CHANCES {
            if can_wait || !result.as_ref().is_err_and(|fault| fault.status == Status::Waiting) {
                break;
            }
            result = counter.read(counts);
        }
        let fault = match result {
            Ok(Times { mut enabled, mut running }) => {
                if let Some((carried, times)) = post.carried.take() {
                    for (count, carried) in counts.iter_mut().zip(carried) {
                        *count += carried;
                    }
                    enabled += times.enabled;
                    running += times.running;
                }
                let now = Instant::now();
                post.state = stays.then_some(Ok(now));
                post.is_overdue = false;
                let span = if is_target { (now - since).as_nanos() as u64 } else { enabled };
                return Some(Reading { span, enabled, running, ..reading });
            }
            Err(fault) if fault.status != Status::Waiting => fault,
            Err(_) if can_wait => {
                post.state = Some(Ok(since));
                post.is_overdue = true;
                return None;
            }
            // A thread that inherited half of the group keeps it unreadable for good.
            Err(_) => Fault::caused(Status::Suspect, Cause::GroupChanging),
        };
        counts.fill(0);
        self.fail(index, &fault);
        Some(Reading { gap: Some(fault.status), cause: fault.cause, ..reading })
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
