//! Holds a target's counters against the kernel's accounting, which sees all of the target, and
//! says what they missed.

use std::path::PathBuf;
use std::time::Instant;

use super::allowance::{Allowance, Balance};
use super::attach::attach;
use super::settle::{Miss, Seen};
use crate::backend::{Backend, Counter, Encoding, FreeSlots, GroupRequest, Scope, Start};
use crate::host::{Cgroup, CgroupChange, Family, Root, Spent};
use crate::model::{Cause, Nanos, Reading, ResourceUsage, Status, nanos};

/// Where opening the counters again does not help, it is tried ever more rarely, down to once in
/// this many ticks.
const MAX_TICKS_BETWEEN_REPAIRS: u32 = 64;

/// What is followed, whether or not it is being counted now.
#[derive(Clone, Debug, PartialEq)]
pub enum Followed {
    Family(Root),
    Cgroup(PathBuf),
}

/// Where the kernel's figures for the target come from.
enum Accounts {
    Family(Family),
    Cgroup(Cgroup),
}

/// A clock on a running process that is opened once and never again. Orphans leave that process's
/// tree, so the counters of a later preset may not find them; this clock still has them.
struct Witness {
    clock: Box<dyn Counter>,
    /// Until other counters are opened it would only repeat them, and is spared the reads.
    is_needed: bool,
}

impl Witness {
    fn open(backend: &dyn Backend, pid: i32, family: &mut Family) -> Option<Self> {
        let request = GroupRequest {
            scope: &Scope::Process(pid),
            cpus: &[0],
            node: &[],
            threads: &[],
            events: vec![Encoding::task_clock()],
            slots: &[None],
            free_slots: &FreeSlots::default(),
            start: Start::Now,
        };
        let mut clock = attach(backend, &request, &mut || family.threads()).ok()?;
        clock.start().ok()?;
        Some(Self {
            clock,
            is_needed: false,
        })
    }

    /// The CPU time since the last read.
    fn read(&mut self) -> Nanos {
        self.clock.read(&mut [0]).map_or(0, |times| times.enabled)
    }
}

pub(super) struct Referee {
    accounts: Accounts,
    witness: Option<Witness>,
    balance: Balance,
    is_counting: bool,
    /// When the last look began, and what it found.
    looked_at: Instant,
    spent: Spent,
    switches: u64,
    cgroup_change: Option<CgroupChange>,
    /// The machine's context switches at that look.
    switches_so_far: u64,
    /// Whether `judge` has been called since.
    has_judged: bool,
    repairs: Repairs,
}

impl Referee {
    /// `start` is that of the target's first counters.
    pub fn new(followed: Followed, start: Start, backend: &dyn Backend) -> std::io::Result<Self> {
        let allowance = Allowance::measure();
        let mut balance = Balance::from_now(allowance);
        let mut witness = None;
        let accounts = match followed {
            Followed::Cgroup(folder) => Accounts::Cgroup(Cgroup::new(folder)),
            Followed::Family(root) => {
                let mut family = Family::new(root.clone())?;
                match root {
                    _ if start == Start::AtExec => balance = Balance::from_exec(allowance),
                    Root::Processes(pids) if !backend.programs_slots() => {
                        witness = Witness::open(backend, pids[0], &mut family);
                    }
                    // The reaper adopts orphans, and so loses none.
                    Root::Processes(_) | Root::Reaper(_) => {}
                }
                Accounts::Family(family)
            }
        };
        Ok(Self {
            accounts,
            witness,
            balance,
            is_counting: false,
            looked_at: Instant::now(),
            spent: Spent::default(),
            switches: 0,
            cgroup_change: None,
            switches_so_far: 0,
            has_judged: false,
            repairs: Repairs::default(),
        })
    }

    /// The threads to open a group on.
    pub fn threads(&mut self) -> Vec<i32> {
        if let Some(witness) = &mut self.witness
            && self.is_counting
            && !witness.is_needed
        {
            witness.is_needed = true;
            witness.read();
        }
        match &mut self.accounts {
            Accounts::Family(family) => family.threads(),
            Accounts::Cgroup(_) => Vec::new(),
        }
    }

    /// Tells by its pid whether a process is part of the target now.
    pub fn membership(&self) -> Box<dyn Fn(i32) -> bool + '_> {
        match &self.accounts {
            Accounts::Family(family) => Box::new(|pid| family.has(pid)),
            Accounts::Cgroup(cgroup) => {
                let pids = cgroup.processes();
                Box::new(move |pid| pids.contains(&pid))
            }
        }
    }

    pub fn command_ended(&mut self, usage: ResourceUsage) {
        if let Accounts::Family(family) = &mut self.accounts {
            family.command_ended(usage);
        }
    }

    /// The counters have just started, for the first time or after a pause. What was spent until
    /// now is not theirs.
    pub fn begin(&mut self, switches: u64) {
        if self.is_counting {
            self.balance.restart();
        }
        self.is_counting = true;
        self.look(switches);
        self.witnessed();
    }

    /// Reads the accounts. Call it just before the counters are read, so that they have seen all
    /// that it finds.
    pub fn look(&mut self, switches: u64) {
        self.looked_at = Instant::now();
        self.has_judged = false;
        self.switches = switches.saturating_sub(self.switches_so_far);
        self.switches_so_far = switches;
        match &mut self.accounts {
            Accounts::Family(family) => self.spent = family.look(),
            Accounts::Cgroup(cgroup) => {
                let change = cgroup.look();
                self.cgroup_change = Some(change);
                self.spent = Spent::default();
                if let CgroupChange::Ran(Some(cpu_time)) | CgroupChange::Replaced(Some(cpu_time)) =
                    change
                {
                    self.spent.cpu_time = cpu_time;
                }
            }
        }
    }

    fn witnessed(&mut self) -> Nanos {
        self.witness
            .as_mut()
            .filter(|witness| witness.is_needed)
            .map_or(0, Witness::read)
    }

    /// What the counters missed in the interval of the last look, which lasted `interval`.
    pub fn judge(&mut self, seen: &Seen, interval: Nanos) -> Option<Miss> {
        self.has_judged = true;
        if let Some(change @ (CgroupChange::Replaced(_) | CgroupChange::Gone)) = self.cgroup_change
        {
            return self.judge_lost_cgroup(change);
        }
        let skew = nanos(self.looked_at.elapsed());
        let by_accounts =
            self.balance
                .missed(seen.cpu_time, &self.spent, self.switches, interval, skew);
        let by_witness = self
            .witnessed()
            .checked_sub(seen.cpu_time)
            .filter(|&missed| missed > seen.slack);
        let cpu_time = by_accounts.max(by_witness)?;
        // Between one preset's stop and the next one's start, nothing counts.
        let pause = interval.saturating_sub(seen.span);
        let ran_in_pause =
            (seen.cpu_time + cpu_time) as f64 * pause as f64 / interval.max(1) as f64;
        let is_mostly_the_pause = 2.0 * ran_in_pause >= cpu_time as f64;
        if is_mostly_the_pause {
            return Some(Miss::Pause {
                cpu_time,
                length: pause,
            });
        }
        Some(Miss::Part {
            cpu_time,
            cause: Cause::Unfollowed,
        })
    }

    /// Events on a cgroup that was removed count nothing, though another may have its name.
    fn judge_lost_cgroup(&mut self, change: CgroupChange) -> Option<Miss> {
        self.balance.restart();
        match change {
            CgroupChange::Replaced(Some(0)) => None,
            CgroupChange::Replaced(Some(cpu_time)) => Some(Miss::Part {
                cpu_time,
                cause: Cause::CgroupReplaced,
            }),
            CgroupChange::Replaced(None) => Some(Miss::Unknown {
                status: Status::Suspect,
                cause: Cause::CgroupReplaced,
            }),
            // What it did up to its end has been counted.
            CgroupChange::Gone | CgroupChange::Ran(_) => None,
        }
    }

    /// Ends the interval of the last look, whose readings these are.
    pub fn conclude(&mut self, readings: &[Reading]) {
        // It went to counting something else.
        if !self.has_judged {
            self.balance.restart();
            self.witnessed();
        }
        if matches!(
            self.cgroup_change,
            Some(CgroupChange::Replaced(_) | CgroupChange::Gone)
        ) {
            self.repairs.is_requested = true;
        } else {
            let can_be_mended =
                |reading: &Reading| reading.missed > 0 && reading.cause != Some(Cause::Switching);
            self.repairs.consider(readings.iter().any(can_be_mended));
        }
    }

    /// Whether the target's counters should be opened anew.
    pub fn take_repair_request(&mut self) -> bool {
        std::mem::take(&mut self.repairs.is_requested)
    }
}

/// Decides when a miss leads to opening the counters again.
#[derive(Default)]
struct Repairs {
    is_requested: bool,
    ticks_until_next: u32,
    /// How long the wait after the last repair was.
    last_wait: u32,
}

impl Repairs {
    fn consider(&mut self, has_missed: bool) {
        self.ticks_until_next = self.ticks_until_next.saturating_sub(1);
        if self.ticks_until_next > 0 {
            return;
        }
        if has_missed {
            self.is_requested = true;
            self.last_wait = (2 * self.last_wait).clamp(1, MAX_TICKS_BETWEEN_REPAIRS);
            self.ticks_until_next = self.last_wait;
        } else {
            self.last_wait = 0;
        }
    }
}
