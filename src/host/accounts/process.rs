//! The kernel's account of one process, from one look to the next.
//!
//! Its clock tells how long its threads ran together. Threads are read only until that time is
//! explained, beginning with those that ran lately.

use super::Look;
use super::thread::{Progress, ThreadAccount};
use crate::host::USER_TICK;
use crate::host::process::{self, Stat};
use crate::model::{Name, Nanos, Stint, ThreadTime};

pub(super) struct ProcessAccount {
    pub pid: i32,
    pub name: Name,
    pub is_kernel_thread: bool,
    pub in_target: bool,
    /// It has ended, and its parent has yet to wait for it.
    pub is_zombie: bool,
    /// Whether any thread has been looked at lately, and so has to be at the next look.
    is_hot: bool,
    start_time: u64,
    cpu_time: Nanos,
    /// By how much its clock is ahead of the times that have been read from its threads.
    unexplained: i64,
    /// By rising tid.
    pub threads: Vec<ThreadAccount>,
    /// The newest pid at the last listing of its threads. `None` if there has been none.
    listed_at: Option<i32>,
    /// Where the search among the threads that have not run lately goes on.
    next_cold: usize,
}

/// The process has ended, and another may have its pid.
pub(super) struct Gone;

impl ProcessAccount {
    /// One that began within the look's span has all its time ahead of it. Any other gets its
    /// baselines. `None` if `pid` is no process that we can see.
    pub fn admit(pid: i32, look: &mut Look) -> Option<Self> {
        let cpu_time = process::cpu_time(pid)?;
        let stat = look.folder.stat(pid, pid)?;
        let age = look.since_boot.saturating_sub(stat.start_time * USER_TICK);
        let is_new = look.span > 0 && age < look.span + 2 * USER_TICK;
        let mut main_thread = ThreadAccount::new(pid, is_new);
        main_thread.note_stat(&stat);
        let mut account = Self {
            pid,
            name: main_thread.name.clone().unwrap_or_default(),
            is_kernel_thread: stat.is_kernel_thread(),
            in_target: (look.is_of_target)(pid),
            is_zombie: !is_new && !stat.is_alive(),
            is_hot: is_new,
            start_time: stat.start_time,
            cpu_time: if is_new { 0 } else { cpu_time },
            unexplained: 0,
            threads: vec![main_thread],
            // No pid is 0, so the list is out of date, and yet all that it lacks is new.
            listed_at: (is_new || stat.threads == 1).then_some(0),
            next_cold: 0,
        };
        if !is_new {
            account.take_baselines(&stat, look);
        }
        Some(account)
    }

    fn take_baselines(&mut self, stat: &Stat, look: &mut Look) {
        let others = stat.threads.saturating_sub(1) as usize;
        if (1..=look.reads_left).contains(&others) {
            look.reads_left -= others;
            self.list_threads(look);
        }
        for thread in &mut self.threads {
            thread.take_baseline(self.pid, look);
        }
    }

    pub fn thread(&self, tid: i32) -> Option<&ThreadAccount> {
        let found = self.threads.binary_search_by_key(&tid, |thread| thread.tid);
        Some(&self.threads[found.ok()?])
    }

    pub fn main_thread(&mut self) -> Option<&mut ThreadAccount> {
        self.threads.iter_mut().find(|own| own.tid == self.pid)
    }

    /// Whether any of its threads may have something to tell between two looks.
    pub fn is_hot(&self) -> bool {
        self.is_hot
    }

    /// Adds the entries of its threads to the look.
    pub fn look(&mut self, look: &mut Look) -> Result<(), Gone> {
        let cpu_time = process::cpu_time(self.pid).ok_or(Gone)?;
        let ran = cpu_time.checked_sub(self.cpu_time).ok_or(Gone)?;
        if self.is_zombie || (ran == 0 && !self.is_hot) {
            return Ok(());
        }
        self.cpu_time = cpu_time;
        self.unexplained += ran as i64;
        self.in_target = (look.is_of_target)(self.pid);

        let first_entry = look.entries.len();
        let result = self.look_at_threads(look);
        for entry in &mut look.entries[first_entry..] {
            self.complete(entry);
        }
        self.is_hot = self.threads.iter().any(|thread| thread.is_hot(look.now));
        result
    }

    /// Tells the stream of its end.
    pub fn end(&mut self, look: &mut Look) {
        for thread in &self.threads {
            if thread.was_listed {
                let mut entry = ending_of(thread);
                self.complete(&mut entry);
                look.entries.push(entry);
            }
        }
    }

    fn complete(&self, entry: &mut ThreadTime) {
        entry.pid = self.pid;
        entry.process = self.name.clone();
        entry.in_target = self.in_target;
        entry.has_ended |= self.is_zombie;
        entry.name.take_if(|name| *name == self.name);
    }

    fn look_at_threads(&mut self, look: &mut Look) -> Result<(), Gone> {
        let is_alone = self.threads.len() == 1;
        self.look_at_each(look, |thread, look| {
            let has_run = look.ran.ids.contains(&thread.tid);
            is_alone || ((has_run || thread.is_hot(look.now)) && look.take_read())
        })?;
        if self.is_explained(look) {
            return Ok(());
        }

        if self.listed_at != Some(look.newest_pid) {
            self.list_threads(look);
            self.look_at_each(look, |thread, look| {
                thread.is_unseen && thread.has_baseline && look.take_read()
            })?;
        }
        let has_seen_all = self.search_cold_threads(look)?;
        if self.is_explained(look) {
            return Ok(());
        }

        // It went to threads that have ended or, among very many, to some that were not reached.
        let ran = std::mem::take(&mut self.unexplained) as Nanos;
        look.entries.push(ThreadTime {
            tid: ThreadTime::SEVERAL,
            stints: vec![Stint {
                cpu: look.folder.stat(self.pid, self.pid).map(|stat| stat.cpu),
                ran,
                ..Stint::default()
            }],
            ..ThreadTime::default()
        });
        for thread in &mut self.threads {
            thread.has_baseline &= has_seen_all || thread.looked_at == look.now;
        }
        Ok(())
    }

    /// A little is left for a later look: a thread that wakes for a moment is not worth a search.
    fn is_explained(&self, look: &Look) -> bool {
        self.unexplained <= 2 * look.notable_time() as i64
    }

    fn look_at_each(
        &mut self,
        look: &mut Look,
        mut is_wanted: impl FnMut(&ThreadAccount, &mut Look) -> bool,
    ) -> Result<(), Gone> {
        let mut index = 0;
        while let Some(thread) = self.threads.get(index) {
            if !is_wanted(thread, look) || self.look_at(index, look)? {
                index += 1;
            }
        }
        Ok(())
    }

    /// False if it had to stop before its time was explained or all were read.
    fn search_cold_threads(&mut self, look: &mut Look) -> Result<bool, Gone> {
        for _ in 0..self.threads.len() {
            if self.is_explained(look) || self.threads.is_empty() {
                break;
            }
            let index = self.next_cold % self.threads.len();
            let mut is_there = true;
            if self.threads[index].looked_at != look.now {
                if !look.take_read() {
                    return Ok(false);
                }
                is_there = self.look_at(index, look)?;
            }
            self.next_cold = index + usize::from(is_there);
        }
        Ok(true)
    }

    /// False if the thread has ended, and is removed.
    fn look_at(&mut self, index: usize, look: &mut Look) -> Result<bool, Gone> {
        let thread = &mut self.threads[index];
        match thread.look(self.pid, look) {
            Progress::Gone if thread.tid == self.pid => return Err(Gone),
            Progress::Gone => {
                if thread.was_listed {
                    look.entries.push(ending_of(thread));
                }
                self.threads.remove(index);
                return Ok(false);
            }
            Progress::None => {}
            Progress::Listed(mut entry, stat) => {
                if let Some(stat) = stat.filter(|_| thread.tid == self.pid) {
                    if stat.start_time != self.start_time {
                        return Err(Gone);
                    }
                    self.is_zombie = !stat.is_alive();
                    look.has_list_changed |= self.is_zombie || *self.name != stat.name;
                    self.name = thread.name.clone().unwrap_or_default();
                }
                entry.name.clone_from(&thread.name);
                self.unexplained -= entry.ran() as i64;
                look.entries.push(entry);
            }
        }
        Ok(true)
    }

    fn list_threads(&mut self, look: &mut Look) {
        let are_others_new = self.listed_at.replace(look.newest_pid).is_some();
        let mut tids = look.folder.threads(self.pid);
        tids.sort_unstable();
        let is_gone = |thread: &mut ThreadAccount| {
            thread.tid != self.pid && tids.binary_search(&thread.tid).is_err()
        };
        for gone in self.threads.extract_if(.., is_gone) {
            if gone.was_listed {
                look.entries.push(ending_of(&gone));
            }
        }
        tids.retain(|&tid| self.thread(tid).is_none());
        self.threads.reserve_exact(tids.len());
        for tid in tids {
            self.threads.push(ThreadAccount::new(tid, are_others_new));
        }
        self.threads.sort_by_key(|thread| thread.tid);
    }
}

/// What it ran since the last look is gone with it.
fn ending_of(thread: &ThreadAccount) -> ThreadTime {
    ThreadTime {
        tid: thread.tid,
        name: thread.name.clone(),
        has_ended: true,
        ..ThreadTime::default()
    }
}
