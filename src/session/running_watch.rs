//! A watch whose sampler has started: what it can be asked, and what it has to attend to.

use std::time::Duration;

use super::launch::Child;
use super::target::Target;
use super::{Planner, Selection, StoppedWatch};
use crate::backend::Scope;
use crate::cli::ProcessChoice;
use crate::collect::{Sampler, SamplerCommand};
use crate::host::poll::{Ready, WaitSet};
use crate::model::{Mode, TargetName};
use crate::stream::{Consumers, Ended};

/// How often marks that are held back are tried again.
const MARK_RETRY: Duration = Duration::from_millis(20);

pub struct RunningWatch {
    // Fields are dropped in this order: the slots are given back before a command is waited for.
    pub sampler: Sampler,
    pub planner: Planner,
    /// What is being counted.
    pub selections: Vec<Selection>,
    /// That of the command line. The watch ends with it.
    target: Target,
    detour: Option<Detour>,
    pub consumers: Consumers,
}

/// A process that is followed in place of the command line's target.
struct Detour {
    target: Target,
    /// What to go back to.
    before: Focus,
}

/// The planner's settings that following a process changes.
#[derive(Clone)]
struct Focus {
    scope: Scope,
    mode: Mode,
    target: Option<TargetName>,
    selections: Vec<Selection>,
}

/// What has happened to a running watch.
pub struct News {
    /// The target has ended, or `-d` or `-n` is reached.
    pub is_over: bool,
    /// The process of `follow` has ended, and is no longer followed.
    pub has_lost_followed: bool,
    pub ended_outputs: Vec<Ended>,
}

impl RunningWatch {
    pub(super) fn new(
        sampler: Sampler,
        planner: Planner,
        selections: Vec<Selection>,
        target: Target,
        consumers: Consumers,
    ) -> Self {
        Self {
            sampler,
            planner,
            selections,
            target,
            detour: None,
            consumers,
        }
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

    pub fn set_mode(&mut self, mode: Mode) -> anyhow::Result<()> {
        self.try_change(|watch| {
            watch.planner.mode = mode;
            watch.count(watch.selections.clone())
        })
    }

    /// Counts the CPUs in place of the target, or the other way.
    pub fn swap_scope(&mut self) -> anyhow::Result<()> {
        let target = self.detour.as_ref().map_or(&self.target, |own| &own.target);
        let scope = target.scope.clone();
        anyhow::ensure!(
            scope != Scope::Cpus,
            "there is no target; press w, and Enter on a process"
        );
        self.try_change(|watch| {
            if watch.planner.scope == Scope::Cpus {
                watch.planner.follow(scope, None)?;
            } else {
                watch.planner.scope = Scope::Cpus;
            }
            watch.count(watch.selections.clone())
        })
    }

    /// Makes a running process the target, until it ends or `unfollow` is called. Returns its name.
    pub fn follow(&mut self, pid: i32) -> anyhow::Result<String> {
        let target = Target::processes(&[ProcessChoice::Id(pid)])?;
        let before = self.focus();
        self.try_change(|watch| {
            watch.planner.target.clone_from(&target.row_name);
            watch.planner.follow(target.scope.clone(), None)?;
            watch.sampler.send(SamplerCommand::Follow {
                followed: target.followed(),
                presets: watch.planner.resolve_all(&watch.selections)?,
            });
            Ok(())
        })?;
        let name = target.name.clone().unwrap_or_default();
        let before = self.detour.take().map_or(before, |own| own.before);
        self.detour = Some(Detour { target, before });
        Ok(name)
    }

    /// Goes back to what was counted before `follow`, with the present preset if that can be.
    pub fn unfollow(&mut self) {
        let Some(Detour { before, .. }) = self.detour.take() else {
            return;
        };
        let present = self.selections.clone();
        self.restore(before);
        if self.planner.resolve_all(&present).is_ok() {
            self.selections = present;
        }
        if let Ok(presets) = self.planner.resolve_all(&self.selections) {
            let followed = self.target.followed();
            self.sampler
                .send(SamplerCommand::Follow { followed, presets });
        }
    }

    fn focus(&self) -> Focus {
        Focus {
            scope: self.planner.scope.clone(),
            mode: self.planner.mode,
            target: self.planner.target.clone(),
            selections: self.selections.clone(),
        }
    }

    fn restore(&mut self, focus: Focus) {
        self.planner.scope = focus.scope;
        self.planner.mode = focus.mode;
        self.planner.target = focus.target;
        self.selections = focus.selections;
    }

    /// All stays as it was if what is being counted cannot follow the change.
    fn try_change(
        &mut self,
        change: impl FnOnce(&mut Self) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let before = self.focus();
        change(self).inspect_err(|_| self.restore(before))
    }

    /// Adds what it waits for, and returns how long it can wait at most.
    pub fn add_sources<'a>(&'a self, sources: &mut WaitSet<'a>) -> Option<Duration> {
        sources.add(&self.sampler);
        sources.add(&self.consumers);
        let followed = self.detour.as_ref().map(|detour| &detour.target);
        for target in followed.into_iter().chain([&self.target]) {
            if let Some(end) = target.end_descriptor() {
                sources.add_descriptor(end);
            }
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
            let marks = marks.read();
            self.set_marks(marks);
        }
        let followed = self.detour.as_mut().map(|detour| &mut detour.target);
        let has_lost_followed = followed.is_some_and(|target| target.has_ended(ready));
        if has_lost_followed {
            self.unfollow();
        }
        News {
            is_over: self.target.has_ended(ready) || ready.has(&self.sampler),
            has_lost_followed,
            ended_outputs: self.consumers.take_ended(ready),
        }
    }

    fn set_marks(&mut self, marks: Vec<String>) {
        for mark in marks {
            let run_marks = self.target.run_marks.as_mut();
            if run_marks.is_none_or(|run_marks| run_marks.admits(&mark)) {
                self.sampler.send(SamplerCommand::Mark(mark));
            }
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
            let marks = marks.read_rest();
            self.set_marks(marks);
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
