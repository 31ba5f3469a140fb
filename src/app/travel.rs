//! The keys that move through time: in history, and in a recording.

use super::{Effect, Key, State};
use crate::model::Cue;

impl State {
    pub(super) fn press_in_replay(&mut self, key: Key) -> Option<Effect> {
        let (here, replay) = (self.cursor.unwrap_or(self.now), self.replay.as_mut()?);
        let mut marks = replay.marks.iter().map(|mark| mark.time);
        let cue = match key {
            Key::Char(c @ ('+' | '=' | '-')) => {
                replay.speed =
                    (replay.speed * if c == '-' { 0.5 } else { 2.0 }).clamp(0.125, 256.0);
                return (!replay.paused).then_some(Effect::Cue(Cue::Play {
                    speed: replay.speed,
                    from: None,
                }));
            }
            Key::Char('{') => Cue::Seek(
                marks
                    .rfind(|&time| time + if replay.paused { 0 } else { 1_000_000_000 } < here)
                    .unwrap_or(0),
            ),
            Key::Char('}') => Cue::Skip(marks.find(|&time| time > here).unwrap_or(replay.length)),
            Key::Char(',') => Cue::Seek(here.saturating_sub(replay.length / 10)),
            Key::Char('.') => Cue::Skip(here + replay.length / 10),
            Key::Char('0' | 'u' | 'a' | 'm' | 'R' | 's') => {
                return self.refuse("this is a recording: that key needs a live machine");
            }
            _ => return None,
        };
        self.wind(cue)
    }

    fn wind(&mut self, cue: Cue) -> Option<Effect> {
        if !self.replay.as_ref()?.seekable {
            return self.refuse("a pipe cannot be wound; replay a file for that");
        }
        Some(Effect::Cue(cue))
    }

    /// Pauses, resumes, or steps through history.
    pub(super) fn travel(&mut self, key: Key) -> Option<Effect> {
        let (totals, here) = (self.shown_totals()?, self.view.tally.end);
        let mut times = self
            .history
            .of(totals.compiled.plan.id)
            .map(|sample| sample.end);
        let step = match key {
            Key::Char('[') => times.rfind(|&time| time < here),
            _ => times.find(|&time| time > here),
        };
        drop(times);
        if self.cursor.is_none() {
            self.frozen = self
                .aggregator
                .plans
                .values()
                .map(|totals| (totals.compiled.plan.id, totals.total.clone()))
                .collect();
        }
        let (resumes, was_at) = (key == Key::Char(' ') && self.is_paused(), self.cursor);
        self.cursor = match key {
            Key::Char(' ') => (!resumes).then_some(here),
            _ => Some(step.unwrap_or(here)),
        };
        let replay = self.replay.as_mut()?;
        let (was_playing, speed) = (
            !std::mem::replace(&mut replay.paused, !resumes),
            replay.speed,
        );
        // A replay stands still while it is paused, so its newest sample needs no cursor.
        self.cursor = self.cursor.filter(|&cursor| {
            cursor
                < self
                    .history
                    .of(self.shown.unwrap_or_default())
                    .next_back()
                    .map_or(0, |last| last.end)
        });
        match (key, step) {
            _ if resumes => {
                let from = was_at
                    .or(replay.ended.then_some(0))
                    .filter(|_| replay.seekable);
                Some(Effect::Cue(Cue::Play { speed, from }))
            }
            _ if was_playing => Some(Effect::Cue(Cue::Pause)),
            (Key::Char(']'), None) => Some(Effect::Cue(Cue::Step(self.shown?))),
            (Key::Char('['), None) if here > 0 => self.wind(Cue::Seek(here - 1)),
            _ => None,
        }
    }
}
