//! The processes of a target, and the CPU time that the kernel has accounted to them.
//!
//! A look costs one clock for each member, and a file only for those that ran.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::USER_TICK;
use super::process::{self, NewestPid, Stat};
use crate::model::ResourceUsage;

/// With more new ids than this, going through the members' children is quicker than trying each.
const MAX_PROBES: i32 = 4096;

/// What the kernel accounted to a target between two looks. Times are in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Spent {
    pub cpu_time: u64,
    /// The part of it that went to processes that were exiting, which no counter follows.
    pub exiting_time: u64,
    /// At most this many processes and threads came and went.
    pub exits: u64,
    /// About how much memory the processes that ended had to give back.
    pub freed_pages: u64,
    /// How much CPU time may be missing because the kernel rounds it, and so show up at a later
    /// look.
    pub rounding: u64,
}

/// A process, as it was at the last look.
#[derive(Debug)]
struct Member {
    own_time: u64,
    stat: Stat,
}

/// Where a family starts.
#[derive(Clone, Debug, PartialEq)]
pub enum Root {
    /// Running processes. The children that they have now are not part of the family; later ones
    /// are.
    Processes(Vec<i32>),
    /// The parent that k10top gives a launched command. All its descendants are the family, and it
    /// is not.
    Reaper(i32),
}

pub struct Family {
    root: Root,
    /// By pid, each after its parent. A member stays one when it is orphaned.
    members: IndexMap<i32, Member>,
    /// The descendants that the root had from the start.
    outsiders: HashSet<i32>,
    newest_pid: NewestPid,
    /// The newest pid at the last look, and at the one before.
    newest_at_look: i32,
    newest_before: i32,
    /// The time of ended members that has been reported, and will come again as the time of a
    /// parent's children.
    reported: u64,
    /// The last list of threads, and the newest pid when it was made.
    threads: Vec<i32>,
    threads_listed_at: Option<i32>,
    /// What the reaper knows exactly, once the command has ended.
    final_usage: Option<ResourceUsage>,
}

impl Family {
    pub fn new(root: Root) -> std::io::Result<Self> {
        let newest_pid = NewestPid::open()?;
        let newest = newest_pid.read();
        let mut family = Self {
            root: root.clone(),
            members: IndexMap::new(),
            outsiders: HashSet::new(),
            newest_pid,
            newest_at_look: newest,
            newest_before: newest,
            reported: 0,
            threads: Vec::new(),
            threads_listed_at: None,
            final_usage: None,
        };
        match root {
            Root::Processes(pids) => {
                for &pid in &pids {
                    family.admit(pid);
                    family.outsiders.extend(process::descendants(pid));
                }
                family.outsiders.retain(|pid| !pids.contains(pid));
            }
            Root::Reaper(pid) => {
                family.admit(pid);
                family.admit_descendants();
            }
        }
        Ok(family)
    }

    /// A new member's times start at zero, so that the next look reports its whole life.
    fn admit(&mut self, pid: i32) {
        if let Some(stat) = Stat::read(pid) {
            self.insert(pid, stat);
        }
    }

    fn insert(&mut self, pid: i32, mut stat: Stat) {
        stat.children_time = 0;
        stat.children_faults = 0;
        self.members.insert(pid, Member { own_time: 0, stat });
    }

    /// As of the last look.
    pub fn has(&self, pid: i32) -> bool {
        self.members.contains_key(&pid) && self.root != Root::Reaper(pid)
    }

    fn is_known(&self, pid: i32) -> bool {
        self.members.contains_key(&pid) || self.outsiders.contains(&pid)
    }

    /// The thorough way to find new members: it reads a file for every thread.
    fn admit_descendants(&mut self) {
        let mut visited = 0;
        while let Some((&parent, _)) = self.members.get_index(visited) {
            for child in process::children(parent) {
                if !self.is_known(child) {
                    self.admit(child);
                }
            }
            visited += 1;
        }
    }

    /// The cheap way: it tries the ids that were given out lately. Each is tried at two looks,
    /// since a process has its id a moment before `/proc` shows it.
    fn admit_newcomers(&mut self, newest: i32) {
        if newest == self.newest_before {
            return;
        }
        if !(self.newest_before..self.newest_before + MAX_PROBES).contains(&newest) {
            return self.admit_descendants();
        }
        for pid in self.newest_before + 1..=newest {
            if !self.is_known(pid)
                && process::cpu_time(pid).is_some()
                && let Some(stat) = Stat::read(pid)
                && self.members.contains_key(&stat.parent)
            {
                self.insert(pid, stat);
            }
        }
    }

    /// Every thread of the family, the newest first. Some may have ended.
    pub fn threads(&mut self) -> Vec<i32> {
        let newest = self.newest_pid.read();
        if self.threads_listed_at != Some(newest) {
            self.threads_listed_at = Some(newest);
            self.admit_descendants();
            self.threads.clear();
            for (&pid, member) in &self.members {
                let is_same =
                    Stat::read(pid).is_some_and(|stat| stat.start_time == member.stat.start_time);
                if is_same && self.root != Root::Reaper(pid) {
                    self.threads.extend(process::threads(pid));
                }
            }
            self.threads.sort_unstable_by(|a, b| b.cmp(a));
        }
        self.threads.clone()
    }

    /// Takes the reaper's exact figures for the command in place of those of `/proc`, which are
    /// rounded.
    pub fn command_ended(&mut self, usage: ResourceUsage) {
        self.final_usage = Some(usage);
    }

    /// What was spent since the last look.
    pub fn look(&mut self) -> Spent {
        let newest = self.newest_pid.read();
        self.admit_newcomers(newest);
        let mut spent = Spent {
            exits: process::started_between(self.newest_at_look, newest),
            ..Spent::default()
        };
        self.newest_before = self.newest_at_look;
        self.newest_at_look = newest;

        let mut children = Spent::default();
        let mut ended = Vec::new();
        // Parents come first. A child that is waited for in between is then late by one look, and
        // never counted twice.
        for index in 0..self.members.len() {
            if self.update(index, &mut spent, &mut children).is_none() {
                ended.push(index);
            }
        }
        for &index in ended.iter().rev() {
            let (_, member) = self
                .members
                .shift_remove_index(index)
                .expect("it was just looked at");
            let was_orphan = matches!(self.root, Root::Processes(_))
                && !self.members.contains_key(&member.stat.parent);
            if !was_orphan {
                self.reported += member.own_time + member.stat.children_time;
            }
            spent.exits += 1;
            spent.freed_pages += member.stat.resident_pages;
        }
        let repeated = children.cpu_time.min(self.reported);
        self.reported -= repeated;
        spent.cpu_time += children.cpu_time - repeated;
        spent.freed_pages = spent.freed_pages.max(children.freed_pages);
        spent
    }

    /// Adds a member's own progress to `spent`, and that of the children that it waited for to
    /// `children`. `None` if it is gone.
    fn update(&mut self, index: usize, spent: &mut Spent, children: &mut Spent) -> Option<()> {
        let (&pid, member) = self.members.get_index_mut(index)?;
        let is_reaper = self.root == Root::Reaper(pid);
        let final_usage = self.final_usage.take_if(|_| is_reaper);
        // User and system time are rounded apart.
        if member.stat.children_faults > 0 {
            spent.rounding += 2 * USER_TICK;
        }
        let own_time = process::cpu_time(pid)?;
        if own_time == member.own_time && final_usage.is_none() {
            return Some(());
        }
        let mut stat = Stat::read(pid).filter(|stat| stat.start_time == member.stat.start_time)?;
        if let Some(usage) = final_usage {
            stat.children_time = usage.cpu_time();
            spent.freed_pages += usage.peak_pages();
        }
        let ran = if is_reaper {
            0
        } else {
            own_time.saturating_sub(member.own_time)
        };
        spent.cpu_time += ran;
        if stat.is_dying() {
            spent.exiting_time += ran;
            // It shows no memory any more, and has yet to free it.
            stat.resident_pages = member.stat.resident_pages;
        }
        let waited_time = stat.children_time.saturating_sub(member.stat.children_time);
        let waited_faults = stat
            .children_faults
            .saturating_sub(member.stat.children_faults);
        *member = Member { own_time, stat };
        // An outsider's time arrives with that of the root's other children, and cannot be told
        // from it.
        let is_root = matches!(&self.root, Root::Processes(pids) if pids.contains(&pid));
        if waited_faults > 0 && is_root && self.forget_ended_outsiders() {
            return Some(());
        }
        children.cpu_time += waited_time;
        children.freed_pages += waited_faults;
        Some(())
    }

    /// True if there were any.
    fn forget_ended_outsiders(&mut self) -> bool {
        let before = self.outsiders.len();
        self.outsiders
            .retain(|&pid| process::cpu_time(pid).is_some());
        self.outsiders.len() < before
    }
}
