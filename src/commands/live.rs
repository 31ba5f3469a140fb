//! Carries out the dashboard's effects on a live machine.

use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, anyhow, bail};

use super::outputs::{Outputs, Role};
use super::screen::Feed;
use super::session::Choice;
use super::watch::Running;
use crate::app::{Effect, Entry, Input};
use crate::backend::Scope;
use crate::catalog::Preset;
use crate::host::caller::{as_caller, preset_folder};
use crate::launch::Pane;
use crate::model::Plan;
use crate::output::{Sink, create_new};
use crate::plan::Extra;
use crate::record::Recorder;
use crate::sampler::{Command, Mailbox};

/// `origin` is the time in the stream at which the recording starts.
pub(super) fn start_recording(outputs: &mut Outputs, sink: Sink, origin: u64) -> io::Result<Mailbox> {
    let name = sink.name().to_owned();
    let role = Role::Recording { has_reader: sink.has_reader() };
    let mut recorder = Recorder::new(sink, origin);
    outputs.follow(&name, role, move |message| recorder.write(message))
}

pub(super) struct Live {
    pub running: Running,
    pub pane: Option<Pane>,
    /// What to say again once the screen is gone.
    pub failures: Vec<String>,
    recording: Option<Mailbox>,
    output_shown: u64,
}

impl Live {
    pub fn new(running: Running, pane: Option<Pane>, recording: Option<Mailbox>) -> Self {
        Self { running, pane, failures: Vec::new(), recording, output_shown: 0 }
    }

    fn toggle_recording(&mut self, now: u64) -> anyhow::Result<Vec<Input>> {
        // Its thread tells when it has written the rest.
        if let Some(mailbox) = self.recording.take() {
            mailbox.close();
            return Ok(vec![Input::Recording(None), Input::Say("closing the recording".into())]);
        }
        let stamp = humantime::format_rfc3339_seconds(SystemTime::now())
            .to_string()
            .replace(['-', ':', 'Z'], "")
            .replace('T', "-");
        let name = format!("k10top-{stamp}.jsonl.gz");
        let sink = create_new(name.as_ref()).with_context(|| format!("cannot create {name} here"))?;
        let mailbox = start_recording(&mut self.running.outputs, sink, now)?;
        self.running.sampler.send(Command::Subscribe(mailbox.clone()));
        self.recording = Some(mailbox);
        Ok(vec![Input::Say(format!("recording to {name}; R stops")), Input::Recording(Some(name))])
    }

    fn count(&mut self, choices: Vec<Choice>) -> anyhow::Result<()> {
        self.running.count(choices)
    }

    /// Changes the mode or the scope, unless what is being counted cannot follow.
    fn recount(
        &mut self,
        change: impl FnOnce(&mut super::session::Session) -> anyhow::Result<()>,
    ) -> anyhow::Result<Vec<Input>> {
        let before = (self.running.session.scope.clone(), self.running.session.mode);
        let changed = change(&mut self.running.session).and_then(|()| self.count(self.running.choices.clone()));
        changed.inspect_err(|_| (self.running.session.scope, self.running.session.mode) = before)?;
        Ok(vec![self.list_presets(usize::MAX)])
    }

    /// Only the first `checked` are parsed and tried.
    fn list_presets(&self, checked: usize) -> Input {
        let session = &self.running.session;
        let entry = |name: &str| Entry {
            name: name.into(),
            about: session.presets.get(name).map(|preset| preset.title.clone()).unwrap_or_default(),
            obstacle: session.obstacle(name).map(|obstacle| obstacle.to_string()),
        };
        Input::Presets(session.presets.names().take(checked).map(entry).collect())
    }

    fn cycle(&mut self, forward: bool) -> anyhow::Result<()> {
        let session = &self.running.session;
        let mut names: Vec<&str> = session.presets.names().collect();
        (!forward).then(|| names.reverse());
        let after = names.iter().position(|name| *name == self.running.choices[0].0.name()).map_or(0, |at| at + 1);
        names.rotate_left(after);
        let next = names.into_iter().find(|name| session.obstacle(name).is_none()).unwrap_or("usage");
        self.count(vec![session.choice(next)?])
    }

    fn save(&mut self, plan: &Plan, name: &str) -> anyhow::Result<Vec<Input>> {
        let session = &mut self.running.session;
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
        let session = &self.running.session;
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
                let target = self.running.target.scope.clone();
                return self.recount(|session| match (&target, &session.scope) {
                    (Scope::Cpus, _) => bail!("there is no target; launch a command, or give -p or --cgroup"),
                    (_, Scope::Cpus) => session.follow(target, None).map(drop),
                    _ => {
                        session.scope = Scope::Cpus;
                        Ok(())
                    }
                });
            }
            Effect::Interval(interval) => self.running.sampler.send(Command::Interval(interval)),
            Effect::Mark(text) => {
                self.running.sampler.send(Command::Mark(text.clone()));
                return Ok(vec![Input::Say(format!("{text} is set"))]);
            }
            Effect::Inspect { cpu, live } => self.running.sampler.send(Command::Inspect { cpu, live }),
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

    fn descriptors(&self) -> [Option<BorrowedFd<'_>>; 5] {
        let [a, b, c, d] = self.running.descriptors();
        [self.pane.as_ref().map(AsFd::as_fd), a, b, c, d]
    }

    fn timeout(&self) -> Option<u16> {
        self.running.timeout()
    }

    fn attend(&mut self, ready: [bool; 5], ticked: bool, inputs: &mut Vec<Input>) -> bool {
        let [has_output, rest @ ..] = ready;
        let news = self.running.attend(rest);
        if let Some(pane) = &mut self.pane {
            if has_output {
                pane.drain();
            }
            // However fast it writes, its lines are drawn once a tick.
            if ticked && self.output_shown != pane.received() {
                self.output_shown = pane.received();
                inputs.push(Input::Output(pane.lines(8 << 10)));
            }
        }
        for closed in news.closed {
            if self.recording.take_if(|mailbox| mailbox.is_abandoned()).is_some() {
                inputs.push(Input::Recording(None));
            }
            match closed.result {
                Ok(()) => inputs.push(Input::Say("the recording is closed".into())),
                Err(error) => {
                    inputs.push(Input::Say(format!("the recording stopped: {error}")));
                    self.failures.push(error.to_string());
                }
            }
        }
        !news.is_over
    }

    fn pause(&mut self, paused: bool) {
        if !paused {
            self.running.resume();
        }
        if let Some(child) = &self.running.target.child {
            child.pause(paused);
        }
        if paused {
            self.running.sampler.suspend();
        }
    }

    fn after_first_frame(&mut self) -> Vec<Input> {
        vec![self.list_presets(9)]
    }
}
