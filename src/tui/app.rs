//! All that the dashboard knows, and how an input changes it.

use std::time::Duration;

use ratatui::layout::Rect;

use super::keymap::Context;
use super::layout::{Areas, Focus, Wants};
use super::panels::chart::Chart;
use super::panels::cores::Cores;
use super::panels::footer::Footer;
use super::panels::header::Header;
use super::panels::help::Help;
use super::panels::output::Output;
use super::panels::picker::Picker;
use super::panels::processes::Processes;
use super::panels::rates::Rates;
use super::panels::slots::Slots;
use super::panels::tabs::Tabs;
use super::samples::{Replay, Samples};
use super::screen::Drawn;
use super::widgets::TextField;
use super::{Effect, Entry, Input};
use crate::analysis::Aggregator;
use crate::model::{By, Cue, Interval, Message, Timeline};

/// What the dashboard starts with.
pub enum Setup {
    Live {
        interval: Duration,
        /// How this user could count more.
        hint: Option<String>,
        /// The first CPU of `--pin`.
        pinned_cpu: Option<u32>,
    },
    Replay {
        is_seekable: bool,
        /// It overrides what the recording asks for.
        by: Option<By>,
    },
}

/// What lies over the panels, and gets the keys.
#[derive(Debug)]
pub(super) enum Overlay {
    Help(Help),
    Picker(Picker),
    /// The name under which the counted events are to be saved.
    Save(TextField),
}

#[derive(Debug, Default)]
pub struct App {
    pub(super) samples: Samples,
    pub(super) presets: Vec<Entry>,
    pub(super) events: Vec<Entry>,
    pub(super) pinned_cpu: Option<u32>,
    pub(super) is_following: bool,
    pub(super) focus: Focus,
    /// How many of the further metrics are scrolled past, in both tables.
    pub(super) scrolled_columns: usize,

    pub(super) header: Header,
    pub(super) tabs: Tabs,
    pub(super) cores: Cores,
    pub(super) chart: Chart,
    pub(super) processes: Processes,
    pub(super) output: Output,
    pub(super) rates: Rates,
    pub(super) slots: Slots,
    pub(super) footer: Footer,
    pub(super) overlay: Option<Overlay>,

    pub(super) screen: Rect,
    pub(super) wants: Wants,
    pub(super) areas: Areas,
    /// It counts the inputs that may have changed any panel: all but samples and what comes with
    /// them.
    pub(super) revision: u64,
    /// The revision that the panels were last arranged for, and whether any input has come since.
    pub(super) arranged: Option<u64>,
    pub(super) has_news: bool,
    pub(super) drawn: Drawn,

    pub(super) effects: Vec<Effect>,
    /// The last request for a CPU's registers.
    pub(super) inspection: Option<Effect>,
}

impl App {
    pub fn new(setup: Setup) -> Self {
        let mut app = Self::default();
        match setup {
            Setup::Live {
                interval,
                hint,
                pinned_cpu,
            } => {
                app.samples = Samples::new(None);
                app.header.interval = Some(interval);
                app.footer.hint = hint;
                app.pinned_cpu = pinned_cpu;
            }
            Setup::Replay { is_seekable, by } => {
                app.samples = Samples::new(Some(Replay {
                    speed: 1.0,
                    is_paused: false,
                    has_ended: false,
                    is_seekable,
                    timeline: Timeline::default(),
                }));
                if let Some(by) = by {
                    app.samples.aggregator.regroup(by);
                }
            }
        }
        app
    }

    /// Gives back an interval that is no longer needed, whose buffers can be used again.
    pub fn update(&mut self, input: Input) -> Option<Interval> {
        // A key acts on what the screen would show, even if no frame has been drawn in between.
        if matches!(input, Input::Key(_) | Input::Mouse(_)) {
            self.arrange();
        }
        self.has_news = true;
        match input {
            Input::Stream(message) => return self.follow(message),
            Input::Output(lines) => {
                self.output.set(lines);
                return None;
            }
            Input::Key(key) => self.press(key),
            Input::Mouse(mouse) => self.point(mouse),
            // Pasted text is never taken for keys.
            Input::Paste(text) => self.edit_text(|field| field.type_in(&text)),
            Input::Resize(width, height) => self.screen = Rect::new(0, 0, width, height),
            Input::Presets(presets) => {
                self.presets = presets;
                self.search_again();
            }
            Input::Events(events) => {
                self.events = events;
                self.search_again();
            }
            Input::Recording(is_recording) => self.header.is_recording = is_recording,
            Input::Following(is_following) => {
                self.is_following = is_following;
                self.cores.select_first();
            }
            Input::Say(text) => self.say(&text),
        }
        self.revision += 1;
        None
    }

    /// What it has asked to be done since the last call.
    pub fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects)
    }

    /// For the summary that is left when the screen has gone.
    pub fn into_aggregator(self) -> Aggregator {
        self.samples.aggregator
    }

    fn follow(&mut self, message: Message) -> Option<Interval> {
        let is_replay = self.samples.replay.is_some();
        let mut is_routine = false;
        match &message {
            Message::Interval(interval) => is_routine = !self.footer.expire(interval.end),
            Message::Processes(_) | Message::Mark(_) => is_routine = true,
            Message::Registers(registers) => {
                self.slots.take_registers(registers.clone());
                is_routine = true;
            }
            Message::Notice(text) => self.say(text),
            Message::Plan(plan) if is_replay => {
                if !self.presets.iter().any(|known| known.name == plan.preset) {
                    self.presets.push(Entry {
                        name: plan.preset.clone(),
                        about: plan.title.clone(),
                        obstacle: None,
                    });
                }
            }
            Message::Rewind => {
                for trails in [
                    &mut self.cores.trails,
                    &mut self.chart.trails,
                    &mut self.rates.trails,
                ] {
                    trails.clear();
                }
            }
            Message::End if is_replay => self.effects.push(Effect::Cue(Cue::Pause)),
            Message::End => self.effects.push(Effect::Quit),
            Message::Header(_)
            | Message::Plan(_)
            | Message::Counting(_)
            | Message::Run(_)
            | Message::Exit(_)
            | Message::Timeline(_) => {}
        }
        self.revision += u64::from(!is_routine);

        let shown_before = self.samples.shown;
        let spare = self.samples.follow(message);
        if self.samples.shown != shown_before {
            self.scrolled_columns = 0;
        }
        if shown_before.is_none()
            && self.samples.shown.is_some()
            && let Some(level) = self.samples.aggregator.by().tasks()
        {
            self.processes.set_level(level);
            self.set_focus(Focus::Processes);
        }
        spare
    }

    pub(super) fn say(&mut self, text: &str) {
        self.footer.say(text, self.samples.now);
    }

    pub(super) fn set_focus(&mut self, focus: Focus) {
        let has_processes = focus == Focus::Processes;
        if has_processes != (self.focus == Focus::Processes) {
            self.processes.set_focus(has_processes);
            self.effects.push(Effect::FullDetail(has_processes));
        }
        self.focus = focus;
    }

    /// Those whose keys hold now, the one that wins first.
    pub(super) fn contexts(&self) -> Vec<Context> {
        let mut contexts = vec![Context::Always];
        match &self.overlay {
            Some(Overlay::Help(_)) => contexts.push(Context::Help),
            Some(Overlay::Picker(_)) => contexts.extend([Context::Picker, Context::Prompt]),
            Some(Overlay::Save(_)) => contexts.push(Context::Prompt),
            None if self.processes.is_typing => contexts.extend([Context::Picker, Context::Prompt]),
            None => {
                contexts.push(match self.focus {
                    Focus::Cores => Context::Cores,
                    Focus::Processes => Context::Processes,
                    Focus::Slots => Context::Slots,
                });
                if self.is_following {
                    contexts.push(Context::Following);
                }
                if self.samples.replay.is_some() {
                    contexts.push(Context::Replay);
                } else if self.wants.slots == 0 {
                    contexts.extend([Context::NoSlots, Context::Live]);
                } else {
                    contexts.push(Context::Live);
                }
                contexts.push(Context::Panels);
            }
        }
        contexts
    }

    /// Changes the text that is being typed, if any is.
    pub(super) fn edit_text(&mut self, edit: impl FnOnce(&mut TextField)) {
        match &mut self.overlay {
            Some(Overlay::Picker(picker)) => {
                edit(&mut picker.query);
                self.search_again();
            }
            Some(Overlay::Save(name)) => edit(name),
            None if self.processes.is_typing => {
                edit(&mut self.processes.filter);
                self.processes.start_over();
            }
            Some(Overlay::Help(_)) | None => {}
        }
    }

    pub(super) fn search_again(&mut self) {
        if let Some(Overlay::Picker(picker)) = &mut self.overlay {
            picker.search(&self.presets, &self.events);
        }
    }
}
