//! A watch is what the dashboard and `stat` share: a sampler with its target and its consumers.

use std::time::Duration;

use anyhow::{Context, bail};

use super::launch::{self, Inherited, Program};
use super::target::Target;
use super::{Planner, Platform, RunningWatch, Selection};
use crate::backend::Scope;
use crate::cli::{BatchOptions, UsageError, WatchOptions, check_rows};
use crate::collect::{Detail, Placement, Sampler, SamplerSetup, Timing};
use crate::model::Header;
use crate::stream::{Consumers, Mailbox};

/// Without `-P` or `-e`, the first of these that can be counted is.
const DEFAULT_PRESETS: &[&str] = &["ipc", "os", "usage"];
/// The dashboard is left running beside other programs. Counting `os` on the CPUs adds to each of
/// their context switches, which slows a program that does little else by several percent.
const DEFAULT_PRESETS_ON_SCREEN: &[&str] = &["ipc", "usage"];

/// Where a watch's stream goes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Audience {
    /// It shows processes unasked, and its user may come to count the target though the CPUs are
    /// counted now.
    Dashboard,
    Batch,
}

/// A watch that is ready to start. A command, if there is one, waits before its `exec`.
pub struct PreparedWatch<'a> {
    options: &'a WatchOptions,
    planner: Planner,
    selections: Vec<Selection>,
    target: Target,
    /// The CPUs that k10top may run on.
    allowed_cpus: Vec<u32>,
    /// Why less is counted than was asked for.
    pub notice: Option<String>,
    /// How this user could count more.
    pub hint: Option<String>,
    is_dashboard: bool,
}

impl<'a> PreparedWatch<'a> {
    /// Call it before any thread starts. `program` is launched if it has words.
    pub fn new(
        options: &'a WatchOptions,
        platform: &Platform,
        inherited: &Inherited,
        program: Program,
        audience: Audience,
    ) -> anyhow::Result<Self> {
        check_rows(options.by, options.top, options.format)?;
        if options.no_processes && options.by.tasks().is_some() {
            bail!(UsageError(format!(
                "--by {} needs the processes; drop --no-processes",
                options.by.name()
            )));
        }
        let mut planner = Planner::new(platform, &options.counting, None)?;
        if let Some(cpus) = &options.cpu {
            planner.check_cpus("-C", cpus)?;
            planner.cpus = cpus.to_vec();
        }
        let target = find_target(options, &planner, inherited, program)?;
        planner.target.clone_from(&target.row_name);
        let mut notice = None;
        if target.scope != Scope::Cpus && !options.all_cpus {
            notice = follow(&target, options, &mut planner)?;
        }
        let mut selections = planner.select_asked(&options.counting.preset)?;
        if selections.is_empty() {
            let defaults = match (audience, &planner.scope) {
                (Audience::Dashboard, Scope::Cpus) => DEFAULT_PRESETS_ON_SCREEN,
                _ => DEFAULT_PRESETS,
            };
            let default = defaults.iter().find(|name| planner.can_count(name));
            selections.push(planner.select(default.unwrap_or(&"usage"))?);
        }
        // A mistake is found out before any file is made.
        planner.resolve_all(&selections)?;
        let hint = planner.denial(planner.mode).map(|fault| fault.reason);
        Ok(Self {
            options,
            planner,
            selections,
            target,
            allowed_cpus: inherited.allowed_cpus(),
            notice,
            hint,
            is_dashboard: audience == Audience::Dashboard,
        })
    }

    /// How long it takes until every preset has had a turn.
    pub fn round(&self) -> Duration {
        self.options.interval * self.selections.len() as u32
    }

    /// Why the default preset is not `ipc`, unless the hint says so.
    pub fn fallback_notice(&self) -> Option<String> {
        if !self.options.counting.asks_for_nothing() || self.hint.is_some() {
            return None;
        }
        let obstacle = self.planner.obstacle("ipc")?;
        Some(format!(
            "counting {} in place of ipc: {obstacle}",
            self.selections[0].preset.name()
        ))
    }

    /// How closely the processes are looked at, if at all.
    fn detail(&self) -> Option<Detail> {
        let options = self.options;
        if options.by.tasks().is_some() {
            Some(Detail::Full)
        } else if options.no_processes {
            None
        } else {
            (self.is_dashboard || options.record.is_some()).then_some(Detail::Light)
        }
    }

    /// Opens the counters, and then lets the command go.
    pub fn start(
        mut self,
        batch: &BatchOptions,
        consumers: Consumers,
        mailboxes: Vec<Mailbox>,
    ) -> anyhow::Result<RunningWatch> {
        let options = self.options;
        let presets = self.planner.resolve_all(&self.selections)?;
        let planner = &self.planner;
        let needs_accounts = self.is_dashboard || planner.scope != Scope::Cpus;
        let setup = SamplerSetup {
            host: planner.host.clone(),
            backend: planner.backend.clone(),
            clock: planner.clock.clone(),
            header: Header {
                target: self.target.name.clone(),
                by: options.by,
                top: options.top,
                has_tasks: self.detail().is_some(),
                timestamps: batch.timestamp,
                soak: batch.soak,
                ..planner.header()
            },
            presets,
            timing: Timing {
                interval: options.interval,
                period: batch.period,
                duration: options.duration,
                count: options.count,
            },
            placement: Placement::new(
                &planner.host.topology,
                &self.allowed_cpus,
                options.launching.pinned(),
            ),
            followed: if needs_accounts {
                self.target.followed()
            } else {
                None
            },
            polled_processes: self.target.polled_processes(),
            detail: self.detail(),
            lists_processes: self.is_dashboard,
            mailboxes,
        };
        let sampler = Sampler::start(setup).context("cannot start sampling")?;
        if let Some(child) = &mut self.target.child {
            child.release();
        }
        Ok(RunningWatch::new(
            sampler,
            self.planner,
            self.selections,
            self.target,
            consumers,
        ))
    }
}

fn find_target(
    options: &WatchOptions,
    planner: &Planner,
    inherited: &Inherited,
    program: Program,
) -> anyhow::Result<Target> {
    let launching = &options.launching;
    if !program.words.is_empty() {
        planner.check_pin(launching.pinned())?;
        Target::launch(program, inherited, launching, options.loops)
    } else if launching.pin.is_some() || launching.as_root {
        bail!(UsageError::new(
            "--pin and --as-root are for a launched command; add it after --, or choose CPUs with \
             -C"
        ))
    } else if !options.pid.is_empty() {
        Target::processes(&options.pid)
    } else if let Some(path) = &options.cgroup {
        Target::cgroup(path)
    } else {
        Ok(Target::default())
    }
}

/// Makes the planner count the target, as far as that can be done. Returns what the user should be
/// told.
fn follow(
    target: &Target,
    options: &WatchOptions,
    planner: &mut Planner,
) -> anyhow::Result<Option<String>> {
    if let Some(program) = options.command.first()
        && launch::changes_identity(program, options.launching.as_root)
    {
        return Ok(Some(format!(
            "counting the CPUs: {} is setuid or setgid, so the kernel lets no counter follow it",
            program.display()
        )));
    }
    planner.follow(target.scope.clone(), options.counting.mode)
}
