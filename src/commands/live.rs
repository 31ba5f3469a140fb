//! Carries out the dashboard's effects on a live machine.

use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, anyhow, bail};

use super::screen::Feed;
use super::session::Choice;
use super::waiting::Consumer;
use super::watch::Prepared;
use crate::app::{Effect, Entry, Input};
use crate::backend::Scope;
use crate::catalog::Preset;
use crate::host::caller::{as_caller, preset_folder};
use crate::launch::Pane;
use crate::model::{Message, Plan};
use crate::output::{Sink, create_new};
use crate::plan::Extra;
use crate::record::Recorder;
use crate::sampler::{Command, Mailbox, Sampler};

/// A recorder with a thread of its own, so that neither a slow disk nor a slow terminal holds up the other.
pub(super) struct Recording {
    pub mailbox: Mailbox,
    consumer: Consumer<Recorder<Sink>>,
}

impl Recording {
    pub fn start(sink: Sink, origin: u64) -> io::Result<Self> {
        let (mailbox, inbox) = Mailbox::new()?;
        Ok(Self {
            mailbox,
            consumer: Consumer::start("recorder", inbox, Recorder::new(sink, origin), Recorder::write)?,
        })
    }
}

pub(super) struct Live {
    // The slots are given back before a command is waited for.
    pub sampler: Sampler,
    pub prepared: Prepared,
    pub pane: Option<Pane>,
    recording: Option<Recording>,
    /// Why a recording stopped by itself.
    recording_error: Option<io::Error>,
    output_shown: u64,
    ended: bool,
}

impl Live {
    pub fn new(prepared: Prepared, sampler: Sampler, pane: Option<Pane>, recording: Option<Recording>) -> Self {
        Self { sampler, prepared, pane, recording, recording_error: None, output_shown: 0, ended: false }
    }

    pub fn stop_recording(&mut self) -> io::Result<()> {
        if let Some(recording) = self.recording.take() {
            recording.mailbox.post(Message::End);
            recording.mailbox.ring();
            recording.consumer.join()?;
        }
        self.recording_error.take().map_or(Ok(()), Err)
    }

    fn toggle_recording(&mut self, now: u64) -> anyhow::Result<Vec<Input>> {
        if self.recording.is_some() {
            self.stop_recording()?;
            return Ok(vec![Input::Recording(None), Input::Say("the recording is closed".into())]);
        }
        let stamp = humantime::format_rfc3339_seconds(SystemTime::now())
            .to_string()
            .replace(['-', ':', 'Z'], "")
            .replace('T', "-");
        let name = format!("k10top-{stamp}.jsonl.gz");
        let recording =
            Recording::start(create_new(name.as_ref()).with_context(|| format!("cannot create {name} here"))?, now)?;
        self.sampler.send(Command::Subscribe(recording.mailbox.clone()));
        self.recording = Some(recording);
        Ok(vec![Input::Say(format!("recording to {name}; R stops")), Input::Recording(Some(name))])
    }

    fn count(&mut self, choices: Vec<Choice>) -> anyhow::Result<()> {
        self.sampler.send(Command::Count(self.prepared.session.recipes(&choices)?));
        self.prepared.choices = choices;
        Ok(())
    }

    /// Changes the mode or the scope, unless what is being counted cannot follow.
    fn recount(
        &mut self,
        change: impl FnOnce(&mut super::session::Session) -> anyhow::Result<()>,
    ) -> anyhow::Result<Vec<Input>> {
        let before = (self.prepared.session.scope.clone(), self.prepared.session.mode);
        let changed = change(&mut self.prepared.session).and_then(|()| self.count(self.prepared.choices.clone()));
        changed.inspect_err(|_| (self.prepared.session.scope, self.prepared.session.mode) = before)?;
        Ok(vec![self.list_presets(usize::MAX)])
    }

    /// Only the first `checked` are parsed and tried.
    fn list_presets(&self, checked: usize) -> Input {
        let session = &self.prepared.session;
        let entry = |name: &str| Entry {
            name: name.into(),
            about: session.presets.get(name).map(|preset| preset.title.clone()).unwrap_or_default(),
            obstacle: session.obstacle(name).map(|obstacle| obstacle.to_string()),
        };
        Input::Presets(session.presets.names().take(checked).map(entry).collect())
    }

    fn cycle(&mut self, forward: bool) -> anyhow::Result<()> {
        let session = &self.prepared.session;
        let mut names: Vec<&str> = session.presets.names().collect();
        (!forward).then(|| names.reverse());
        let after = names.iter().position(|name| *name == self.prepared.choices[0].0.name()).map_or(0, |at| at + 1);
        names.rotate_left(after);
        let next = names.into_iter().find(|name| session.obstacle(name).is_none()).unwrap_or("usage");
        self.count(vec![session.choice(next)?])
    }

    fn save(&mut self, plan: &Plan, name: &str) -> anyhow::Result<Vec<Input>> {
        let session = &mut self.prepared.session;
        let text = session.made(plan.id).to_preset(plan, name, None).to_toml();
        let preset = Preset::parse(&text, "the preset")
            .map_err(|cause| anyhow!("{}", cause.split_once(": ").map_or(&*cause, |parts| parts.1)))?;
        if session.presets.get(preset.name()).is_ok() {
            bail!("there is a preset named {} already; choose another name", preset.name());
        }
        let folder = preset_folder().context("there is no folder for presets; set HOME or XDG_CONFIG_HOME")?;
        let (name, path) = (preset.name().to_owned(), folder.join(format!("{}.toml", preset.name())));
        as_caller(|| std::fs::create_dir_all(&folder))
            .and_then(|()| create_new(&path)?.write_all(text.as_bytes()))
            .map_err(|error| match error.kind() {
                ErrorKind::AlreadyExists => anyhow!("{} exists; choose another name", path.display()),
                _ => anyhow!("cannot write {}: {error}", path.display()),
            })?;
        session.presets.add(preset).map_err(anyhow::Error::msg)?;
        let choice = (session.presets.get(&name).map_err(anyhow::Error::msg)?, Vec::new());
        self.count(vec![choice])?;
        Ok(vec![self.list_presets(usize::MAX), Input::Say(format!("saved as {}", path.display()))])
    }

    fn try_act(&mut self, effect: Effect) -> anyhow::Result<Vec<Input>> {
        let session = &self.prepared.session;
        match effect {
            Effect::Preset(name) => self.count(vec![session.choice(&name)?])?,
            Effect::Cycle { forward } => self.cycle(forward)?,
            Effect::Release => {
                self.count(vec![(Arc::new(Preset::empty("released", "Every slot is free")), Vec::new())])?
            }
            Effect::Mode(mode) => {
                return self.recount(|session| {
                    session.mode = mode;
                    Ok(())
                });
            }
            Effect::SwapScope => {
                let target = self.prepared.target.scope.clone();
                return self.recount(|session| match (&target, &session.scope) {
                    (Scope::Cpus, _) => bail!("there is no target; launch a command, or give -p or --cgroup"),
                    (_, Scope::Cpus) => session.follow(target, None).map(drop),
                    _ => {
                        session.scope = Scope::Cpus;
                        Ok(())
                    }
                });
            }
            Effect::Interval(interval) => self.sampler.send(Command::Interval(interval)),
            Effect::Mark(text) => {
                self.sampler.send(Command::Mark(text.clone()));
                return Ok(vec![Input::Say(format!("{text} is set"))]);
            }
            Effect::Inspect { cpu, live } => self.sampler.send(Command::Inspect { cpu, live }),
            Effect::ToggleRecording { now } => return self.toggle_recording(now),
            Effect::List => {
                let entry = |event: crate::plan::Listed| Entry {
                    about: format!("{} {}", event.code(), event.about).trim().into(),
                    name: event.name,
                    obstacle: None,
                };
                let events = crate::plan::list_events(&session.host).into_iter().map(entry);
                return Ok(vec![self.list_presets(usize::MAX), Input::Events(events.collect())]);
            }
            Effect::Edit { plan, remove, add } => {
                let mut preset = session.made(plan.id).to_preset(&plan, "custom", remove.as_deref());
                preset.title = "Edited in the slot panel".into();
                self.count(vec![(
                    Arc::new(preset),
                    add.into_iter().map(|spec| Extra { spec, always: true }).collect(),
                )])?;
            }
            Effect::Save { plan, name } => return self.save(&plan, &name),
            Effect::Quit | Effect::Suspend | Effect::Cue(_) => {}
        }
        Ok(Vec::new())
    }
}

impl Feed for Live {
    fn act(&mut self, effect: Effect) -> Vec<Input> {
        self.try_act(effect).unwrap_or_else(|error| vec![Input::Say(format!("{error:#}"))])
    }

    fn descriptors(&self) -> [Option<BorrowedFd<'_>>; 3] {
        [
            self.prepared.target.descriptor(),
            self.pane.as_ref().map(AsFd::as_fd),
            self.recording.as_ref().map(|recording| recording.consumer.as_fd()),
        ]
    }

    fn attend(&mut self, [target, output, recorder]: [bool; 3], ticked: bool, inputs: &mut Vec<Input>) -> bool {
        self.ended |= target && self.prepared.target.attend(&self.sampler);
        if let Some(pane) = &mut self.pane {
            output.then(|| pane.drain());
            // However fast it writes, its lines are drawn once a tick.
            if ticked && std::mem::replace(&mut self.output_shown, pane.received()) != pane.received() {
                inputs.push(Input::Output(pane.lines(8 << 10)));
            }
        }
        if let Some(Err(error)) = recorder.then(|| self.stop_recording()) {
            inputs.extend([Input::Recording(None), Input::Say(format!("the recording stopped: {error}"))]);
            self.recording_error = Some(error);
        }
        !self.ended
    }

    fn child_changed(&mut self) {
        self.ended |= self.prepared.target.has_ended();
    }

    fn pause(&mut self, paused: bool) {
        if paused {
            self.prepared.target.child.iter().for_each(|child| child.pause(true));
            self.sampler.suspend();
        } else {
            // These were being counted a moment ago.
            let _ = self.count(self.prepared.choices.clone());
            self.prepared.target.child.iter().for_each(|child| child.pause(false));
        }
    }

    fn after_first_frame(&mut self) -> Vec<Input> {
        vec![self.list_presets(9)]
    }
}
