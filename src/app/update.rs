//! The one function that changes the state.

use super::view::push;
use super::{Effect, Entry, Input, Outcome, Overlay, Redraw, State};
use crate::analysis::History;
use crate::model::{Interval, Message};

const MAX_MARKS: usize = 256;

/// Adds to `outcome`, so that the inputs of one wake-up make one frame.
pub fn update(state: &mut State, input: Input, outcome: &mut Outcome) {
    let redraw = match input {
        Input::Stream(message) => state.follow(message, outcome),
        Input::Output(lines) => {
            state.output = Some(lines);
            Redraw::Values
        }
        other => {
            outcome.effects.extend(state.answer(other));
            state.rebuild();
            Redraw::All
        }
    };
    outcome.need(redraw);
    let wanted = state
        .slot_cpu()
        .filter(|_| state.replay.is_none())
        .map(|cpu| (cpu, state.slots.is_live()));
    if let Some((cpu, live)) =
        wanted.filter(|_| std::mem::replace(&mut state.slots.asked, wanted) != wanted)
    {
        outcome.effects.push(Effect::Inspect { cpu, live });
    }
}

impl State {
    fn answer(&mut self, input: Input) -> Option<Effect> {
        match input {
            Input::Key(key) => return self.press(key),
            Input::Paste(text) => self.paste(&text),
            Input::Resize(width, height) => self.size = (width, height),
            Input::Presets(presets) => self.presets = presets,
            Input::Events(events) => self.events = events,
            Input::Recording(file) => self.recording = file,
            Input::Say(text) => self.say(text),
            Input::Stream(_) | Input::Output(_) => {}
        }
        if let Overlay::Picker(picker) = &mut self.overlay {
            picker.search(&self.presets, &self.events);
        }
        None
    }

    fn follow(&mut self, message: Message, outcome: &mut Outcome) -> Redraw {
        self.aggregator.apply(&message);
        match message {
            Message::Interval(sample) => return self.take_sample(sample, outcome),
            Message::Plan(plan)
                if self.replay.is_some()
                    && !self.presets.iter().any(|known| known.name == plan.preset) =>
            {
                self.presets.push(Entry {
                    name: plan.preset.clone(),
                    about: plan.title.clone(),
                    obstacle: None,
                });
            }
            Message::Header(_) | Message::Plan(_) | Message::Run(_) | Message::Exit(_) => {}
            Message::Counting(plans) => {
                if !self.shown.is_some_and(|shown| plans.contains(&shown)) {
                    (self.shown, self.first_column) = (plans.first().copied(), 0);
                    self.cursor = None;
                }
                self.counting = plans;
            }
            Message::Mark(mark) => {
                self.marks_seen += 1;
                push(&mut self.marks, MAX_MARKS, mark);
                return Redraw::Values;
            }
            Message::Registers(registers) => {
                self.slots.take(registers);
                self.list_slots();
                return Redraw::Values;
            }
            Message::Notice(text) => self.say(text),
            Message::Rewind => {
                self.history = History::default();
                self.cursor = None;
                self.now = 0;
                self.marks.clear();
                self.totals_since = None;
                self.replay
                    .iter_mut()
                    .for_each(|replay| replay.ended = false);
            }
            Message::Timeline(crate::model::Timeline { length, marks }) => {
                self.replay
                    .iter_mut()
                    .for_each(|replay| (replay.length, replay.marks) = (length, marks.clone()));
            }
            Message::End => match &mut self.replay {
                Some(replay) => {
                    (replay.ended, replay.paused) = (true, true);
                    outcome.effects.push(Effect::Cue(crate::model::Cue::Pause));
                }
                None => outcome.effects.push(Effect::Quit),
            },
        }
        self.rebuild();
        Redraw::All
    }

    fn take_sample(&mut self, sample: Interval, outcome: &mut Outcome) -> Redraw {
        let on_screen = self.shown == Some(sample.plan) && self.cursor.is_none();
        self.now = sample.end;
        self.totals_since
            .get_or_insert(sample.end.saturating_sub(sample.length));
        // Once a second is often enough to read, and steadier.
        self.own_sum = (
            self.own_sum.0.saturating_add(sample.overhead.cpu_time),
            self.own_sum.1 + sample.length,
        );
        if self.own_sum.1 >= 950_000_000 {
            let (used, elapsed) = std::mem::take(&mut self.own_sum);
            self.own = Some((100.0 * used as f64 / elapsed as f64, sample.overhead.cpu));
        }
        outcome.spare = self.history.push(sample);
        if self.toast.take_if(|toast| toast.1 < self.now).is_some() {
            self.rebuild();
            return Redraw::All;
        }
        if on_screen {
            self.advance()
        } else {
            Redraw::Values
        }
    }
}
