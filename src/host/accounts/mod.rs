//! The kernel's accounts of all processes, which any user may read.
//!
//! A look costs one clock for each process, and files only for those that ran.

mod calls;
mod folder;
mod process;
mod thread;

use std::collections::HashSet;
use std::io;

use calls::CallReader;
use folder::ProcFolder;
use process::ProcessAccount;

use super::Host;
use super::clock::time_since_boot;
use super::process::NewestPid;
use crate::model::{ListedProcess, MICROSECOND, Name, Nanos, SECOND, ThreadTime};

/// With more new ids than this, listing `/proc` is quicker than trying each.
const MAX_PROBES: i32 = 128;
/// A container may keep the newest pid from us, so `/proc` is listed this often in any case.
const BETWEEN_LISTINGS: Nanos = 30 * SECOND;
/// A process that is waited for goes without running, so all clocks are read this often in any
/// case.
const BETWEEN_FULL_LOOKS: Nanos = 4 * SECOND;
/// For each so much of an interval, one thread of a process with several may be read. That bounds
/// the cost at about 1% of a CPU.
const TIME_PER_READ: Nanos = 500 * MICROSECOND;
const MIN_READS: usize = 64;
const READS_AT_START: usize = 2000;
/// The most calls that one look finds out.
const MAX_POLLS: usize = 64;

/// The processes and threads that are known to have run since the last look, which saves looking
/// for them.
#[derive(Default)]
pub struct Ran {
    /// Pids and tids alike.
    pub ids: HashSet<i32>,
    /// No other has run.
    pub is_complete: bool,
}

/// What a look is to take into account.
pub struct Circumstances<'a> {
    /// The time in the stream, and the time since the last look.
    pub now: Nanos,
    pub span: Nanos,
    /// Threads that hardly ran get their CPU and their call too.
    pub is_detailed: bool,
    /// Takes a pid.
    pub is_of_target: &'a dyn Fn(i32) -> bool,
    pub ran: &'a Ran,
}

/// One look, while it is being taken.
struct Look<'a> {
    now: Nanos,
    span: Nanos,
    is_detailed: bool,
    is_of_target: &'a dyn Fn(i32) -> bool,
    ran: &'a Ran,
    since_boot: Nanos,
    newest_pid: i32,
    folder: &'a mut ProcFolder,
    calls: &'a CallReader,
    reads_left: usize,
    polls_left: usize,
    entries: Vec<ThreadTime>,
    /// A process has another name, or has become a zombie.
    has_list_changed: bool,
}

impl<'a> Look<'a> {
    fn new(
        circumstances: &Circumstances<'a>,
        folder: &'a mut ProcFolder,
        calls: &'a CallReader,
        newest_pid: i32,
    ) -> Self {
        let reads = match circumstances.span {
            0 => READS_AT_START,
            span => MIN_READS.max((span / TIME_PER_READ) as usize),
        };
        Self {
            now: circumstances.now,
            span: circumstances.span,
            is_detailed: circumstances.is_detailed,
            is_of_target: circumstances.is_of_target,
            ran: circumstances.ran,
            since_boot: time_since_boot(),
            newest_pid,
            folder,
            calls,
            reads_left: reads,
            polls_left: MAX_POLLS,
            entries: Vec::new(),
            has_list_changed: false,
        }
    }

    /// A thread that ran for this long shows as at least 0.1%.
    fn notable_time(&self) -> Nanos {
        (self.span / 1000).max(1)
    }

    fn take_read(&mut self) -> bool {
        take_one(&mut self.reads_left)
    }

    fn take_poll(&mut self) -> bool {
        take_one(&mut self.polls_left)
    }
}

fn take_one(left: &mut usize) -> bool {
    let has_any = *left > 0;
    *left = left.saturating_sub(1);
    has_any
}

/// What the accounts know of a process, and of one of its threads.
pub struct Known {
    pub process: Name,
    pub thread: Option<Name>,
    pub in_target: bool,
    /// False if the last look found that it had ended.
    pub is_alive: bool,
}

pub struct Accounts {
    folder: ProcFolder,
    calls: CallReader,
    /// By rising pid.
    processes: Vec<ProcessAccount>,
    /// Those whose end the last look found.
    departed: Vec<ProcessAccount>,
    newest_pid: Option<NewestPid>,
    /// The newest pid at the last look, and at the one before.
    newest_at_look: i32,
    newest_before: i32,
    next_listing: Nanos,
    next_full_look: Nanos,
    /// Whether some process has never had its call looked at.
    has_unpolled: bool,
    has_list_changed: bool,
}

impl Accounts {
    pub fn new(host: &Host) -> io::Result<Self> {
        Ok(Self {
            folder: ProcFolder::open(&host.root)?,
            calls: CallReader::new(host),
            processes: Vec::new(),
            departed: Vec::new(),
            newest_pid: NewestPid::open().ok(),
            newest_at_look: 0,
            newest_before: 0,
            next_listing: 0,
            next_full_look: 0,
            has_unpolled: false,
            has_list_changed: true,
        })
    }

    pub fn has_waits(&self) -> bool {
        self.folder.has_schedstat
    }

    /// The threads that ran since the last look or not long before, in no order. With a span of 0
    /// it only takes baselines.
    pub fn look(&mut self, circumstances: &Circumstances) -> Vec<ThreadTime> {
        let newest = self.newest_pid.as_ref().map_or(0, NewestPid::read);
        let mut candidates = self.candidates(newest, circumstances.now);
        let is_full = !circumstances.ran.is_complete || circumstances.now >= self.next_full_look;
        if is_full {
            self.next_full_look = circumstances.now + BETWEEN_FULL_LOOKS;
        }
        self.folder.close_unused();
        let mut look = Look::new(circumstances, &mut self.folder, &self.calls, newest);

        self.departed.clear();
        let has_ended = |process: &mut ProcessAccount| {
            let is_due = is_full || process.is_hot() || look.ran.ids.contains(&process.pid);
            is_due && process.look(&mut look).is_err()
        };
        self.departed
            .extend(self.processes.extract_if(.., has_ended));
        for process in &mut self.departed {
            process.end(&mut look);
        }

        let known = self.processes.len();
        candidates.retain(|pid| {
            let found = self.processes.binary_search_by_key(pid, |own| own.pid);
            found.is_err()
        });
        for pid in candidates {
            if let Some(mut process) = ProcessAccount::admit(pid, &mut look)
                && process.look(&mut look).is_ok()
            {
                self.processes.push(process);
            }
        }
        if self.processes.len() > known {
            self.processes.sort_by_key(|process| process.pid);
            self.has_unpolled = true;
        }
        self.has_list_changed |=
            look.has_list_changed || self.processes.len() > known || !self.departed.is_empty();

        if self.has_unpolled {
            self.has_unpolled = poll_unpolled(&mut self.processes, &mut look);
            self.has_list_changed = true;
        }
        look.entries
    }

    /// The ids that may be new processes. Each is tried at two looks, since a process has its id a
    /// moment before `/proc` shows it.
    fn candidates(&mut self, newest: i32, now: Nanos) -> Vec<i32> {
        let first = std::mem::replace(&mut self.newest_before, self.newest_at_look);
        self.newest_at_look = newest;
        if now < self.next_listing && (first..first + MAX_PROBES).contains(&newest) {
            return (first + 1..=newest).collect();
        }
        if first == 0 {
            self.newest_before = newest;
        }
        self.next_listing = now + BETWEEN_LISTINGS;
        self.folder.processes()
    }

    /// Whether a thread is blocked for much of its time, and no look has found it so.
    pub fn awaits_sightings(&self) -> bool {
        let hot = self.processes.iter().filter(|process| process.is_hot());
        hot.flat_map(|process| &process.threads)
            .any(|thread| thread.awaits_sighting)
    }

    /// Looks at the calls of those threads again.
    pub fn glance(&mut self, circumstances: &Circumstances) {
        let mut look = Look::new(circumstances, &mut self.folder, &self.calls, 0);
        for process in self.processes.iter_mut().filter(|own| own.is_hot()) {
            for thread in &mut process.threads {
                if thread.awaits_sighting && look.take_poll() {
                    thread.poll(process.pid, &mut look, false);
                }
            }
        }
    }

    pub fn known(&self, pid: i32, tid: i32) -> Option<Known> {
        let listed = self.processes.binary_search_by_key(&pid, |own| own.pid);
        let process = match listed {
            Ok(index) => &self.processes[index],
            Err(_) => {
                let found = self.departed.binary_search_by_key(&pid, |own| own.pid);
                &self.departed[found.ok()?]
            }
        };
        Some(Known {
            process: process.name.clone(),
            thread: process.thread(tid).and_then(|thread| thread.name.clone()),
            in_target: process.in_target,
            is_alive: listed.is_ok() && !process.is_zombie,
        })
    }

    /// The user that a living process runs as.
    pub fn owner(&self, pid: i32) -> Option<u32> {
        self.folder.owner(pid)
    }

    /// Whether the last look found the thread running on this CPU, or queued for it.
    pub fn is_ready_on(&self, pid: i32, tid: i32, cpu: u32) -> bool {
        let found = self.processes.binary_search_by_key(&pid, |own| own.pid);
        let thread = found
            .ok()
            .and_then(|index| self.processes[index].thread(tid));
        thread.is_some_and(|thread| thread.ready_on == Some(cpu))
    }

    /// Another target is followed from now on.
    pub fn retarget(&mut self, is_of_target: &dyn Fn(i32) -> bool) {
        for process in &mut self.processes {
            process.in_target = is_of_target(process.pid);
        }
        self.has_list_changed = true;
    }

    /// All processes but the kernel's own, by rising pid. `None` if nothing has changed since the
    /// last call.
    pub fn take_list(&mut self) -> Option<Vec<ListedProcess>> {
        if !std::mem::take(&mut self.has_list_changed) {
            return None;
        }
        let mut list = Vec::new();
        for process in &self.processes {
            if !process.is_kernel_thread && !process.is_zombie {
                let main_thread = process.thread(process.pid);
                list.push(ListedProcess {
                    pid: process.pid,
                    name: process.name.clone(),
                    in_target: process.in_target,
                    call: main_thread.and_then(|thread| thread.call.clone()),
                });
            }
        }
        Some(list)
    }
}

/// Finds the calls of processes that have not run, the newest first. True if some are left.
fn poll_unpolled(processes: &mut [ProcessAccount], look: &mut Look) -> bool {
    for process in processes.iter_mut().rev() {
        let pid = process.pid;
        if !process.is_kernel_thread
            && let Some(thread) = process.main_thread()
            && thread.polled_at.is_none()
        {
            if !look.take_poll() {
                return true;
            }
            thread.poll(pid, look, false);
        }
    }
    false
}
