//! Carries out the dashboard's effects on a live machine.

use std::collections::{HashSet, VecDeque};
use std::io;
use std::ops::ControlFlow;
use std::time::{Duration, SystemTime};

use anyhow::Context;

use super::event_loop::Feed;
use crate::catalog::{PRESETS_WITH_KEYS, Preset};
use crate::collect::{Detail, Inspection, SamplerCommand};
use crate::host::poll::{Ready, WaitSet};
use crate::model::{Mode, Nanos, Plan, Status};
use crate::output::Sink;
use crate::plan::{ExtraEvent, Failure, list_events, list_tracepoints};
use crate::session::launch::Pane;
use crate::session::{RunningWatch, Selection, preset_files};
use crate::stream::recording::Recorder;
use crate::stream::{Consumers, Ended, Mailbox, Purpose};
use crate::tui::{Effect, Entry, Input, Obstacle};

/// More of a command's output than its pane can show.
const PANE_BYTES: usize = 8 << 10;

/// `origin` is the time in the stream at which the recording starts.
pub(super) fn start_recording(
    consumers: &mut Consumers,
    sink: Sink,
    origin: Nanos,
) -> io::Result<Mailbox> {
    let name = sink.name().to_owned();
    let purpose = Purpose::Recording {
        has_reader: sink.has_reader(),
    };
    let mut recorder = Recorder::new(sink, origin);
    consumers.spawn_consumer(&name, purpose, move |message| recorder.write(message))
}

pub(super) struct LiveFeed {
    pub watch: RunningWatch,
    pub pane: Option<Pane>,
    /// What to say again once the screen is gone.
    pub failures: Vec<String>,
    recording: Option<Mailbox>,
    /// How much the pane had received when its lines were last passed on.
    output_shown: u64,
}

impl LiveFeed {
    pub fn new(watch: RunningWatch, pane: Option<Pane>, recording: Option<Mailbox>) -> Self {
        Self {
            watch,
            pane,
            failures: Vec::new(),
            recording,
            output_shown: 0,
        }
    }

    fn try_act(&mut self, effect: Effect) -> anyhow::Result<Vec<Input>> {
        let sampler = &self.watch.sampler;
        match effect {
            Effect::Preset(name) => self.count_preset(&name)?,
            Effect::Cycle { forward } => self.count_preset(&self.neighbour(forward))?,
            Effect::Release => {
                let nothing = Preset::empty("released", "Every slot is free");
                self.watch
                    .count(vec![Selection::new(nothing, Vec::new())])?;
            }
            Effect::Edit { plan, remove, add } => self.count_edited(&plan, remove, add)?,
            Effect::Interval(interval) => sampler.send(SamplerCommand::SetInterval(interval)),
            Effect::Inspect { cpu, is_live } => {
                sampler.send(SamplerCommand::Inspect(Inspection { cpu, is_live }))
            }
            Effect::FullDetail(true) => sampler.send(SamplerCommand::SetDetail(Detail::Full)),
            Effect::FullDetail(false) => sampler.send(SamplerCommand::SetDetail(Detail::Light)),
            Effect::Mark(text) => {
                sampler.send(SamplerCommand::Mark(text.clone()));
                return Ok(vec![Input::Say(format!("{text} is set"))]);
            }
            Effect::Mode(mode) => return self.set_mode(mode),
            Effect::SwapScope => {
                self.watch.swap_scope()?;
                return Ok(vec![self.all_presets()]);
            }
            Effect::Follow(pid) => {
                let name = self.watch.follow(pid)?;
                return Ok(self.news_of_target(true, format!("following {name}; Esc goes back")));
            }
            Effect::Unfollow => {
                self.watch.unfollow();
                return Ok(vec![Input::Following(false), self.all_presets()]);
            }
            Effect::ToggleRecording { now } => return self.toggle_recording(now),
            Effect::List => return Ok(vec![self.all_presets(), self.all_events()]),
            Effect::Save { plan, name } => return self.save(&plan, &name),
            Effect::Quit | Effect::Suspend | Effect::Cue(_) => {}
        }
        Ok(Vec::new())
    }

    fn count_preset(&mut self, name: &str) -> anyhow::Result<()> {
        let selection = self.watch.planner.select(name)?;
        self.watch.count(vec![selection])
    }

    /// The next or the previous preset that can be counted.
    fn neighbour(&self, forward: bool) -> String {
        let planner = &self.watch.planner;
        let mut names: Vec<&str> = planner.presets.names().collect();
        if !forward {
            names.reverse();
        }
        let current = self.watch.selections[0].preset.name();
        if let Some(position) = names.iter().position(|&name| name == current) {
            names.rotate_left(position + 1);
        }
        names
            .into_iter()
            .find(|name| planner.can_count(name))
            .unwrap_or("usage")
            .to_owned()
    }

    fn count_edited(
        &mut self,
        plan: &Plan,
        remove: Option<String>,
        add: Option<String>,
    ) -> anyhow::Result<()> {
        let mut preset =
            self.watch
                .planner
                .resolved(plan.id)
                .to_preset(plan, "custom", remove.as_deref());
        preset.title = "Edited in the slot panel".into();
        let added = add.map(ExtraEvent::in_every_turn);
        self.watch
            .count(vec![Selection::new(preset, Vec::from_iter(added))])
    }

    fn set_mode(&mut self, mode: Mode) -> anyhow::Result<Vec<Input>> {
        self.watch.set_mode(mode)?;
        let mut answers = vec![self.all_presets()];
        let watch = &mut self.watch;
        let plan = &watch.planner.resolve(&watch.selections[0])?.plan;
        if plan.effective_mode() != mode {
            let (preset, mode) = (&plan.preset, mode.label());
            answers.push(Input::Say(format!(
                "the counters are set to {mode}, which {preset} ignores"
            )));
        }
        Ok(answers)
    }

    /// What can be counted depends on the target.
    fn news_of_target(&self, is_following: bool, text: String) -> Vec<Input> {
        vec![
            Input::Following(is_following),
            self.all_presets(),
            Input::Say(text),
        ]
    }

    fn toggle_recording(&mut self, now: Nanos) -> anyhow::Result<Vec<Input>> {
        // Its thread tells when it has written the rest.
        if let Some(mailbox) = self.recording.take() {
            mailbox.close();
            return Ok(vec![
                Input::Recording(false),
                Input::Say("closing the recording".into()),
            ]);
        }
        let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        let name = format!(
            "k10top-{}.jsonl.gz",
            time.replace(['-', ':', 'Z'], "").replace('T', "-")
        );
        let sink = Sink::create_private(name.as_ref())
            .with_context(|| format!("cannot create {name} here"))?;
        let mailbox = start_recording(&mut self.watch.consumers, sink, now)?;
        self.watch
            .sampler
            .send(SamplerCommand::Subscribe(mailbox.clone()));
        self.recording = Some(mailbox);
        Ok(vec![
            Input::Say(format!("recording to {name}; R stops")),
            Input::Recording(true),
        ])
    }

    fn on_recording_ended(&mut self, ended: Ended, inputs: &mut VecDeque<Input>) {
        // It may be an earlier one than that which is being made now.
        if self
            .recording
            .take_if(|mailbox| mailbox.is_abandoned())
            .is_some()
        {
            inputs.push_back(Input::Recording(false));
        }
        match ended.result {
            Ok(()) => inputs.push_back(Input::Say("the recording is closed".into())),
            Err(error) => {
                inputs.push_back(Input::Say(format!("the recording stopped: {error}")));
                self.failures.push(error.to_string());
            }
        }
    }

    fn save(&mut self, plan: &Plan, name: &str) -> anyhow::Result<Vec<Input>> {
        let planner = &mut self.watch.planner;
        let draft = planner.resolved(plan.id).to_preset(plan, name, None);
        let path = preset_files::save(&draft, &mut planner.presets)?;
        let preset = planner.presets.get(name).map_err(anyhow::Error::msg)?;
        self.watch.count(vec![Selection {
            preset,
            extras: Vec::new(),
        }])?;
        Ok(vec![
            self.all_presets(),
            Input::Say(format!("saved as {}", path.display())),
        ])
    }

    /// Each is parsed and tried when its entry is made.
    fn preset_entries(&self) -> impl Iterator<Item = Entry> {
        let planner = &self.watch.planner;
        planner.presets.names().map(|name| Entry {
            name: name.into(),
            about: planner
                .presets
                .get(name)
                .map(|preset| preset.title.clone())
                .unwrap_or_default(),
            obstacle: planner.obstacle(name).map(|failure| Obstacle {
                reason: failure.to_string(),
                is_denial: matches!(failure, Failure::Refused(fault) if fault.status == Status::Denied),
            }),
        })
    }

    fn all_presets(&self) -> Input {
        Input::Presets(self.preset_entries().collect())
    }

    fn all_events(&self) -> Input {
        let mut entries = Vec::new();
        let host = &self.watch.planner.host;
        let mut names = HashSet::new();
        for event in list_events(host).into_iter().chain(list_tracepoints(host)) {
            // Both kinds of core may have it.
            if !names.insert(event.name.clone()) {
                continue;
            }
            let about = format!("{} {}", event.code(), event.about).trim().into();
            entries.push(Entry {
                name: event.name,
                about,
                obstacle: None,
            });
        }
        Input::Events(entries)
    }
}

impl Feed for LiveFeed {
    fn act(&mut self, effect: Effect) -> Vec<Input> {
        self.try_act(effect)
            .unwrap_or_else(|error| vec![Input::Say(format!("{error:#}"))])
    }

    fn add_sources<'a>(&'a self, sources: &mut WaitSet<'a>) -> Option<Duration> {
        if let Some(pane) = &self.pane {
            sources.add(pane);
        }
        self.watch.add_sources(sources)
    }

    fn attend(&mut self, ready: &Ready, inputs: &mut VecDeque<Input>) -> ControlFlow<()> {
        if let Some(pane) = &mut self.pane
            && ready.has(pane)
        {
            pane.drain();
        }
        let news = self.watch.attend(ready);
        for ended in news.ended_outputs {
            self.on_recording_ended(ended, inputs);
        }
        if news.has_lost_followed {
            inputs.extend(self.news_of_target(false, "the followed process has ended".into()));
        }
        if news.is_over {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }

    /// However fast a command writes, its lines are drawn once a tick.
    fn on_stream(&mut self, inputs: &mut VecDeque<Input>) {
        if let Some(pane) = &self.pane
            && pane.received() != self.output_shown
        {
            self.output_shown = pane.received();
            inputs.push_back(Input::Output(pane.lines(PANE_BYTES)));
        }
    }

    fn before_suspension(&mut self) {
        if let Some(child) = self.watch.child() {
            child.pause();
        }
        self.watch.sampler.suspend();
    }

    fn after_suspension(&mut self) {
        self.watch.resume();
        if let Some(child) = self.watch.child() {
            child.resume();
        }
    }

    fn after_first_frame(&mut self) -> Vec<Input> {
        vec![Input::Presets(
            self.preset_entries().take(PRESETS_WITH_KEYS).collect(),
        )]
    }
}
