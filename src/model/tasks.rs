//! Who ran, and what each thread did with its time.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Cause, GroupId, Nanos, SECOND, is_default};

/// The name of a process, a thread or a system call.
pub type Name = Arc<str>;

/// A process that lived for less than this shares a row with others of its name.
const SHORT_LIFE: Nanos = SECOND;
/// With more than this, by [`ThreadTime::size`], the least busy threads are taken together.
const MAX_SIZE: usize = 16_384;

/// The threads that ran in an interval, or in several that have been added up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tasks {
    pub span: Nanos,
    /// For how much of the span the CPUs' counts were divided among the threads.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attributed: Nanos,
    /// Why not for all of it, or not all of them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cause: Option<Cause>,
    /// The kernel keeps no account of the time that threads are queued.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lacks_waits: bool,
    /// In the order of their keys, so the threads of a process stand together.
    pub threads: Vec<ThreadTime>,
}

/// What one thread did, or several that are not told apart.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ThreadTime {
    /// It is [`Self::SEVERAL`] for all the short processes of one name.
    pub pid: i32,
    /// It is [`Self::SEVERAL`] for the threads of a process that have no entry of their own.
    pub tid: i32,
    pub process: Name,
    /// The thread's name, where it is not that of its process.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: Option<Name>,
    /// How many short processes it stands for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub copies: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub in_target: bool,
    /// It began within the span.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_new: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_ended: bool,
    /// For how much of the span it existed.
    pub life: Nanos,
    #[serde(default, skip_serializing_if = "is_default")]
    pub waits: Option<Waits>,
    /// The calls that it was seen to be blocked in, the latest last.
    #[serde(default, skip_serializing_if = "is_default")]
    pub blocked_in: Vec<BlockedIn>,
    /// This user may not look at its calls.
    #[serde(default, skip_serializing_if = "is_default")]
    pub are_calls_hidden: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub stints: Vec<Stint>,
}

/// The scheduler's account of a thread. It was blocked for the rest of the span.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Waits {
    /// The part of its life for which the account was read.
    pub span: Nanos,
    /// On a CPU, with the time that a hypervisor stole meanwhile.
    pub running: Nanos,
    /// Ready, while its CPU ran others.
    pub queued: Nanos,
}

/// Blocked time, and the call that a thread was seen in then.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BlockedIn {
    pub call: Name,
    pub time: Nanos,
}

/// All that a thread did on one CPU, while one group counted there.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stint {
    /// Without context-switch records, the CPU that it was on last. That is not looked up for a
    /// thread that hardly ran.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cpu: Option<u32>,
    pub ran: Nanos,
    #[serde(default, skip_serializing_if = "is_default")]
    pub group: Option<GroupId>,
    /// Its part of the group's counts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub counts: Vec<u64>,
}

/// A process that exists, whether or not it has run.
#[derive(Clone, Debug, PartialEq)]
pub struct ListedProcess {
    pub pid: i32,
    pub name: Name,
    pub in_target: bool,
    /// The call that its main thread was last seen in.
    pub call: Option<Name>,
}

/// What tells the entries of one [`Tasks`] apart, and orders them.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ThreadKey<'a> {
    pid: i32,
    tid: i32,
    /// Short processes have no ids. They go by their name, and by whether they are the target's.
    namesakes: Option<(&'a str, bool)>,
}

impl Waits {
    pub fn blocked(&self) -> Nanos {
        self.span
            .saturating_sub(self.running)
            .saturating_sub(self.queued)
    }

    fn add(&mut self, other: &Self) {
        self.span = self.span.saturating_add(other.span);
        self.running = self.running.saturating_add(other.running);
        self.queued = self.queued.saturating_add(other.queued);
    }
}

impl ThreadTime {
    /// In place of a pid or tid.
    pub const SEVERAL: i32 = 0;

    pub fn ran(&self) -> Nanos {
        let times = self.stints.iter().map(|stint| stint.ran);
        times.fold(0, Nanos::saturating_add)
    }

    pub fn is_main(&self) -> bool {
        self.pid != Self::SEVERAL && self.tid == self.pid
    }

    /// The call that has most of its blocked time.
    pub fn main_call(&self) -> Option<&Name> {
        let longest = self.blocked_in.iter().max_by_key(|blocked| blocked.time)?;
        Some(&longest.call)
    }

    /// Adds to its stint on that CPU and in that group.
    pub fn add_stint(&mut self, stint: &Stint) {
        let is_alike = |own: &&mut Stint| own.cpu == stint.cpu && own.group == stint.group;
        let Some(own) = self.stints.iter_mut().find(is_alike) else {
            return self.stints.push(stint.clone());
        };
        own.ran = own.ran.saturating_add(stint.ran);
        for (sum, &count) in own.counts.iter_mut().zip(&stint.counts) {
            *sum = sum.saturating_add(count);
        }
    }

    fn key(&self) -> ThreadKey<'_> {
        ThreadKey {
            pid: self.pid,
            tid: self.tid,
            namesakes: (self.pid == Self::SEVERAL).then_some((&self.process, self.in_target)),
        }
    }

    /// In units of some 200 bytes, in memory as in a recording.
    fn size(&self) -> usize {
        let of_stints = self.stints.iter().map(|stint| 1 + stint.counts.len() / 8);
        1 + of_stints.sum::<usize>()
    }

    /// Adds what the same thread did later.
    fn extend(&mut self, later: &Self) {
        self.process.clone_from(&later.process);
        self.name.clone_from(&later.name);
        self.copies = self.copies.saturating_add(later.copies);
        self.in_target |= later.in_target;
        self.has_ended |= later.has_ended;
        self.are_calls_hidden |= later.are_calls_hidden;
        self.life = self.life.saturating_add(later.life);
        if let Some(waits) = &later.waits {
            self.waits.get_or_insert_default().add(waits);
        }
        for blocked in &later.blocked_in {
            self.add_blocked(blocked.clone());
        }
        for stint in &later.stints {
            self.add_stint(stint);
        }
    }

    fn add_blocked(&mut self, mut blocked: BlockedIn) {
        const MAX_CALLS: usize = 16;
        let calls = &mut self.blocked_in;
        if let Some(position) = calls.iter().position(|own| own.call == blocked.call) {
            blocked.time = blocked.time.saturating_add(calls.remove(position).time);
        } else if calls.len() >= MAX_CALLS {
            calls.sort_by_key(|own| Reverse(own.time));
            calls.pop();
        }
        calls.push(blocked);
    }

    /// Adds time in which it existed, and did not run.
    fn sleep_for(&mut self, time: Nanos) {
        self.life = self.life.saturating_add(time);
        if let Some(waits) = &mut self.waits {
            waits.span = waits.span.saturating_add(time);
        }
    }

    /// Makes it part of the entry for the other threads of its process.
    fn forget_thread(&mut self) {
        *self = Self {
            pid: self.pid,
            process: self.process.clone(),
            in_target: self.in_target,
            stints: std::mem::take(&mut self.stints),
            ..Self::default()
        };
    }

    /// Makes it part of the entry for all short processes of its name.
    fn forget_process(&mut self) {
        let copies = self.copies + u32::from(self.is_main());
        self.forget_thread();
        self.pid = Self::SEVERAL;
        self.copies = copies;
        self.has_ended = true;
    }
}

impl Tasks {
    /// The entries of each process. Those of the short processes of one name are one process.
    pub fn processes(&self) -> impl Iterator<Item = &[ThreadTime]> {
        self.threads
            .chunk_by(|a, b| a.pid == b.pid && a.pid != ThreadTime::SEVERAL)
    }

    /// The entry for the same thread as `other`.
    pub fn find(&self, other: &ThreadTime) -> Option<&ThreadTime> {
        let key = other.key();
        let found = self.threads.binary_search_by(|own| own.key().cmp(&key));
        Some(&self.threads[found.ok()?])
    }

    /// The memory that it takes, roughly.
    pub fn bytes(&self) -> usize {
        self.size() * size_of::<ThreadTime>()
    }

    /// Puts entries that have just been collected in order, and takes together those that are not
    /// worth telling apart.
    pub fn settle(&mut self) {
        self.sort();
        self.fold_short_processes();
        self.keep_small();
    }

    /// Adds a later span.
    pub fn merge(&mut self, later: &Self) {
        self.make_way_for(later);
        let mut newcomers = Vec::new();
        for thread in &later.threads {
            if self.find(thread).is_none() {
                let mut newcomer = thread.clone();
                if !thread.is_new {
                    newcomer.sleep_for(self.span);
                }
                newcomers.push(newcomer);
            }
        }
        for thread in &mut self.threads {
            if let Some(same) = later.find(thread) {
                thread.extend(same);
            } else if !thread.has_ended {
                thread.sleep_for(later.span);
                // It has not run, so it is still where it was seen.
                if let Some(latest) = thread.blocked_in.last_mut() {
                    latest.time = latest.time.saturating_add(later.span);
                }
            }
        }

        self.span = self.span.saturating_add(later.span);
        self.attributed = self.attributed.saturating_add(later.attributed);
        self.cause = later.cause.or(self.cause);
        self.lacks_waits |= later.lacks_waits;
        if !newcomers.is_empty() || later.threads.iter().any(|thread| thread.has_ended) {
            self.threads.append(&mut newcomers);
            self.settle();
        }
    }

    /// As it would be under a preset that has yet to count.
    pub fn without_counts(&self) -> Self {
        let mut tasks = Self {
            attributed: 0,
            cause: None,
            ..self.clone()
        };
        for stint in tasks.threads.iter_mut().flat_map(|own| &mut own.stints) {
            stint.group = None;
        }
        tasks
    }

    /// Only who began and ended, for the totals of a preset whose turn it was not.
    pub fn births_and_deaths(&self) -> Self {
        let mut threads = Vec::new();
        for thread in &self.threads {
            if thread.is_new != thread.has_ended && thread.pid != ThreadTime::SEVERAL {
                threads.push(ThreadTime {
                    life: 0,
                    waits: None,
                    blocked_in: Vec::new(),
                    stints: Vec::new(),
                    ..thread.clone()
                });
            }
        }
        Self {
            threads,
            ..Self::default()
        }
    }

    fn size(&self) -> usize {
        self.threads.iter().map(ThreadTime::size).sum()
    }

    /// Entries that have come to have one key are added up.
    pub fn sort(&mut self) {
        self.threads.sort_by(|a, b| a.key().cmp(&b.key()));
        self.threads.dedup_by(|later, earlier| {
            let is_same = later.key() == earlier.key();
            if is_same {
                earlier.extend(later);
            }
            is_same
        });
    }

    /// The kernel gives an id out again once its thread has ended.
    fn make_way_for(&mut self, later: &Self) {
        let is_reused = |thread: &&ThreadTime| {
            thread.is_new && self.find(thread).is_some_and(|earlier| earlier.has_ended)
        };
        let reused = later.threads.iter().filter(is_reused);
        let mut ids: HashSet<i32> = reused.map(|thread| thread.tid).collect();
        ids.remove(&ThreadTime::SEVERAL);
        if ids.is_empty() {
            return;
        }
        for thread in &mut self.threads {
            if ids.contains(&thread.pid) {
                thread.forget_process();
            } else if ids.contains(&thread.tid) && thread.has_ended {
                thread.forget_thread();
            }
        }
        self.sort();
    }

    /// A short process keeps its pid only if no other has its name.
    fn fold_short_processes(&mut self) {
        let is_short = |thread: &ThreadTime| {
            thread.is_main() && thread.is_new && thread.has_ended && thread.life < SHORT_LIFE
        };
        let mut namesakes: HashMap<&str, u32> = HashMap::new();
        for thread in &self.threads {
            if is_short(thread) || thread.pid == ThreadTime::SEVERAL {
                *namesakes.entry(&thread.process).or_default() += 1;
            }
        }
        let mut names = HashMap::new();
        for thread in &self.threads {
            if is_short(thread) && namesakes[&*thread.process] > 1 {
                names.insert(thread.pid, thread.process.clone());
            }
        }
        if names.is_empty() {
            return;
        }
        for thread in &mut self.threads {
            if let Some(name) = names.get(&thread.pid) {
                thread.process = name.clone();
                thread.forget_process();
            }
        }
        self.sort();
    }

    /// Keeps memory flat, however many threads come and go. What is dropped in the end is still in
    /// the CPUs' counts, and so in the row `rest`.
    fn keep_small(&mut self) {
        if self.size() <= MAX_SIZE {
            return;
        }
        let has_ended = |thread: &&ThreadTime| thread.is_main() && thread.has_ended;
        let ended = self.threads.iter().filter(has_ended);
        let ended: HashSet<i32> = ended.map(|thread| thread.pid).collect();
        let kept = self.put_busiest_first(MAX_SIZE / 4);
        let busy: HashSet<i32> = self.threads[..kept].iter().map(|own| own.pid).collect();
        for thread in &mut self.threads[kept..] {
            if ended.contains(&thread.pid) && !busy.contains(&thread.pid) {
                thread.forget_process();
            } else if thread.tid != thread.pid {
                thread.forget_thread();
            }
        }
        self.sort();

        let kept = self.put_busiest_first(MAX_SIZE * 3 / 4);
        self.threads.truncate(kept);
        self.sort();
    }

    /// Returns how many of them fit into `size`.
    fn put_busiest_first(&mut self, size: usize) -> usize {
        self.threads
            .sort_by_cached_key(|thread| Reverse(thread.ran()));
        let mut used = 0;
        for (index, thread) in self.threads.iter().enumerate() {
            used += thread.size();
            if used > size {
                return index;
            }
        }
        self.threads.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A main thread that ran for a tenth of a second, and was blocked for the rest of one.
    fn process(pid: i32, name: &str) -> ThreadTime {
        ThreadTime {
            pid,
            tid: pid,
            process: name.into(),
            life: SECOND,
            waits: Some(Waits {
                span: SECOND,
                running: SECOND / 10,
                queued: 0,
            }),
            stints: vec![Stint {
                ran: SECOND / 10,
                ..Stint::default()
            }],
            ..ThreadTime::default()
        }
    }

    fn short(pid: i32, name: &str) -> ThreadTime {
        ThreadTime {
            is_new: true,
            has_ended: true,
            life: SECOND / 10,
            ..process(pid, name)
        }
    }

    fn sum_of(seconds: impl IntoIterator<Item = Vec<ThreadTime>>) -> Tasks {
        let mut sum = Tasks::default();
        for threads in seconds {
            let mut second = Tasks {
                span: SECOND,
                threads,
                ..Tasks::default()
            };
            second.settle();
            sum.merge(&second);
        }
        sum
    }

    #[test]
    fn a_thread_is_blocked_while_it_is_not_listed_and_only_while_it_lives() {
        let newborn = ThreadTime {
            is_new: true,
            has_ended: true,
            ..process(8, "new")
        };
        let sum = sum_of([vec![], vec![process(7, "old"), newborn], vec![]]);
        let blocked = |index: usize| sum.threads[index].waits.unwrap().blocked();
        assert_eq!([blocked(0), blocked(1)], [2_900_000_000, 900_000_000]);
    }

    #[test]
    fn short_processes_share_a_row_once_there_are_two_of_a_name() {
        let sum = sum_of([
            vec![short(5, "cc1"), short(6, "ld")],
            vec![short(7, "cc1"), short(8, "cc1")],
        ]);
        let [compilers, linker] = sum.threads.as_slice() else {
            panic!("{sum:?}");
        };
        assert_eq!((compilers.copies, compilers.ran()), (3, 300_000_000));
        assert_eq!((linker.pid, &*linker.process), (6, "ld"));
    }

    #[test]
    fn a_pid_that_is_used_again_is_another_process() {
        let sum = sum_of([vec![short(5, "first")], vec![short(5, "second")]]);
        let names: Vec<_> = sum.threads.iter().map(|own| &*own.process).collect();
        assert_eq!(names, ["first", "second"]);
        assert!(sum.threads.iter().all(|own| own.ran() == SECOND / 10));
    }

    #[test]
    fn endless_threads_take_bounded_memory_and_their_process_keeps_their_time() {
        let thread = |tid| ThreadTime {
            tid,
            ..short(1, "pool")
        };
        let second = |number: i32| (0..1000).map(|n| thread(2 + 1000 * number + n)).collect();
        let sum = sum_of((0..30).map(second));
        assert!(sum.size() <= MAX_SIZE);
        let ran: Nanos = sum.threads.iter().map(ThreadTime::ran).sum();
        assert_eq!(ran, 3000 * SECOND);
    }
}
