//! A watch is what the dashboard and `stat` share: a sampler with its target and its consumers.

use std::time::Duration;

use anyhow::{Context, bail};

use super::launch::{self, Child, Inherited, Program};
use super::target::Target;
use super::{Planner, Platform, Selection, StoppedWatch};
use crate::backend::Scope;
use crate::cli::{BatchOptions, UsageError, WatchOptions};
use crate::collect::{Placement, Sampler, SamplerCommand, SamplerSetup, Timing};
use crate::host::poll::{Ready, WaitSet};
use crate::model::Header;
use crate::stream::{Consumers, Ended, Mailbox};

/// Without `-P` or `-e`, the first of these that can be counted is.
const DEFAULT_PRESETS: [&str; 3] = ["ipc", "os", "usage"];
/// How often marks that are held back are tried again.
const MARK_RETRY: Duration = Duration::from_millis(20);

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
    /// Whether the user may come to count the target, though the CPUs are counted now.
    pub may_swap_scope: bool,
}

impl<'a> PreparedWatch<'a> {
    /// Call it before any thread starts. `program` is launched if it has words.
    pub fn new(
        options: &'a WatchOptions,
        platform: &Platform,
        inherited: &Inherited,
        program: Program,
    ) -> anyhow::Result<Self> {
        let mut planner = Planner::new(platform, &options.counting, None)?;
        if let Some(cpus) = &options.cpu {
            planner.check_cpus("-C", cpus)?;
            planner.cpus = cpus.to_vec();
        }
        let target = find_target(options, &planner, inherited, program)?;
        let mut notice = None;
        if target.scope != Scope::Cpus && !options.all_cpus {
            notice = follow(&target, options, &mut planner)?;
        }
        let mut selections = planner.select_asked(&options.counting.preset)?;
        if selections.is_empty() {
            let default = DEFAULT_PRESETS
                .into_iter()
                .find(|name| planner.can_count(name));
            selections.push(planner.select(default.unwrap_or("usage"))?);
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
            may_swap_scope: false,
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
        let needs_accounts = self.may_swap_scope || planner.scope != Scope::Cpus;
        let setup = SamplerSetup {
            host: planner.host.clone(),
            backend: planner.backend.clone(),
            clock: planner.clock.clone(),
            header: Header {
                target: self.target.name.clone(),
                by: options.by,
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
            polled_process: self.target.polled_process(),
            mailboxes,
        };
        let sampler = Sampler::start(setup).context("cannot start sampling")?;
        if let Some(child) = &mut self.target.child {
            child.release();
        }
        Ok(RunningWatch {
            sampler,
            planner: self.planner,
            selections: self.selections,
            target: self.target,
            consumers,
        })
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
        Target::launch(program, inherited, launching)
    } else if launching.pin.is_some() || launching.as_root {
        bail!(UsageError::new(
            "--pin and --as-root are for a launched command; add it after --, or choose CPUs with \
             -C"
        ))
    } else if let Some(pid) = options.pid {
        Target::process(pid)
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

/// A watch whose sampler has started.
pub struct RunningWatch {
    // Fields are dropped in this order: the slots are given back before a command is waited for.
    pub sampler: Sampler,
    pub planner: Planner,
    /// What is being counted.
    pub selections: Vec<Selection>,
    target: Target,
    pub consumers: Consumers,
}

/// What has happened to a running watch.
pub struct News {
    /// The target has ended, or `-d` or `-n` is reached.
    pub is_over: bool,
    pub ended_outputs: Vec<Ended>,
}

impl RunningWatch {
    /// That of the target, whether or not it is being counted. Without a target, the CPUs.
    pub fn target_scope(&self) -> &Scope {
        &self.target.scope
    }

    /// The launched command.
    pub fn child(&mut self) -> Option<&mut Child> {
        self.target.child.as_mut()
    }

    pub fn count(&mut self, selections: Vec<Selection>) -> anyhow::Result<()> {
        let presets = self.planner.resolve_all(&selections)?;
        self.sampler.send(SamplerCommand::Count(presets));
        self.selections = selections;
        Ok(())
    }

    /// Counts again what was being counted before the sampler was suspended.
    pub fn resume(&mut self) {
        // They have been resolved before, so this cannot fail.
        let _ = self.count(self.selections.clone());
    }

    /// Adds what it waits for, and returns how long it can wait at most.
    pub fn add_sources<'a>(&'a self, sources: &mut WaitSet<'a>) -> Option<Duration> {
        sources.add(&self.sampler);
        sources.add(&self.consumers);
        if let Some(end) = self.target.end_descriptor() {
            sources.add_descriptor(end);
        }
        let marks = self.target.marks.as_ref()?;
        // While an output is far behind, marks stay in their pipe, and in the end hold up their
        // writer.
        if self.consumers.is_congested() {
            return Some(MARK_RETRY);
        }
        sources.add(marks);
        None
    }

    /// Call it after each wait.
    pub fn attend(&mut self, ready: &Ready) -> News {
        if let Some(marks) = &mut self.target.marks
            && ready.has(marks)
        {
            for mark in marks.read() {
                self.sampler.send(SamplerCommand::Mark(mark));
            }
        }
        let has_target_ended = self
            .target
            .end_descriptor()
            .is_some_and(|end| ready.has(&end));
        News {
            is_over: has_target_ended || ready.has(&self.sampler),
            ended_outputs: self.consumers.take_ended(ready),
        }
    }

    /// Ends the command if it still runs, and then the stream: a command that is told to end is
    /// counted until it has. `meanwhile` is called while it takes its time.
    pub fn stop(mut self, meanwhile: impl FnMut()) -> anyhow::Result<StoppedWatch> {
        let ending = self.child().map(|child| child.stop(meanwhile));
        if let Some(ending) = &ending {
            self.sampler.send(SamplerCommand::Exit {
                status: ending.status,
                usage: ending.usage,
            });
        }
        if let Some(marks) = &mut self.target.marks {
            for mark in marks.read_rest() {
                self.sampler.send(SamplerCommand::Mark(mark));
            }
        }
        let has_counter_failed = self.sampler.finish()?;
        Ok(StoppedWatch {
            ending,
            consumers: self.consumers,
            clock: self.planner.clock,
            has_counter_failed,
        })
    }
}
