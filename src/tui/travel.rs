//! Moving through time: in history, and in a recording.

use super::keymap::Direction;
use super::samples::Samples;
use crate::model::{Cue, Nanos, SECOND};

const SPEEDS: std::ops::RangeInclusive<f64> = 0.125..=256.0;

/// What a replay's player is to do, if anything, or why it cannot.
pub type Travel = Result<Option<Cue>, &'static str>;

impl Samples {
    pub fn toggle_pause(&mut self) -> Travel {
        if !self.is_paused() {
            return Ok(self.stop_at(self.shown_time()));
        }
        let stood_at = self.standstill.take().map(|standstill| standstill.time);
        let Some(replay) = &mut self.replay else {
            return Ok(None);
        };
        replay.is_paused = false;
        let from = stood_at.or(replay.has_ended.then_some(0));
        Ok(Some(Cue::Play {
            speed: replay.speed,
            from: from.filter(|_| replay.is_seekable),
        }))
    }

    /// Pauses at the sample before or after the one on the screen.
    pub fn step(&mut self, direction: Direction) -> Travel {
        let Some(plan) = self.shown else {
            return Ok(None);
        };
        let here = self.shown_time();
        let neighbour = {
            let mut times = self.history.of(plan).map(|interval| interval.end);
            match direction {
                Direction::Back => times.rfind(|&time| time < here),
                Direction::Forward => times.find(|&time| time > here),
            }
        };
        let pause = self.stop_at(neighbour.unwrap_or(here));
        if pause.is_some() || neighbour.is_some() || self.replay.is_none() {
            return Ok(pause);
        }
        // History ends here, and the recording does not.
        match direction {
            Direction::Forward => Ok(Some(Cue::Step(plan))),
            Direction::Back if here > 0 => self.wind(Cue::Seek(here - 1)),
            Direction::Back => Ok(None),
        }
    }

    pub fn change_speed(&mut self, direction: Direction) -> Travel {
        let Some(replay) = &mut self.replay else {
            return Ok(None);
        };
        let factor = match direction {
            Direction::Back => 0.5,
            Direction::Forward => 2.0,
        };
        replay.speed = (replay.speed * factor).clamp(*SPEEDS.start(), *SPEEDS.end());
        Ok((!replay.is_paused).then_some(Cue::Play {
            speed: replay.speed,
            from: None,
        }))
    }

    pub fn go_to_mark(&self, direction: Direction) -> Travel {
        let Some(replay) = &self.replay else {
            return Ok(None);
        };
        let here = self.here();
        let mut marks = replay.timeline.marks.iter().map(|mark| mark.time);
        // While it plays, the mark that has just been gone to would be found again and again.
        let margin = if replay.is_paused { 0 } else { SECOND };
        self.wind(match direction {
            Direction::Back => Cue::Seek(marks.rfind(|&time| time + margin < here).unwrap_or(0)),
            Direction::Forward => {
                let next = marks.find(|&time| time > here);
                Cue::Skip(next.unwrap_or(replay.timeline.length))
            }
        })
    }

    pub fn skip(&self, direction: Direction) -> Travel {
        let length = self.replay.as_ref().map_or(0, |own| own.timeline.length);
        self.wind(match direction {
            Direction::Back => Cue::Seek(self.here().saturating_sub(length / 10)),
            Direction::Forward => Cue::Skip(self.here() + length / 10),
        })
    }

    fn wind(&self, cue: Cue) -> Travel {
        if self.replay.as_ref().is_some_and(|own| own.is_seekable) {
            Ok(Some(cue))
        } else {
            Err("a pipe cannot be wound; replay a file for that")
        }
    }

    /// The end of the sample on the screen.
    fn shown_time(&self) -> Nanos {
        self.view().map_or(0, |view| view.sample.end)
    }

    fn stop_at(&mut self, time: Nanos) -> Option<Cue> {
        self.stand_still_at(time);
        let newest = self.shown_totals().map_or(0, |totals| totals.latest.end);
        let replay = self.replay.as_mut()?;
        // A paused replay brings no samples, so its newest stays on the screen by itself.
        if time >= newest {
            self.standstill = None;
        }
        let was_paused = std::mem::replace(&mut replay.is_paused, true);
        (!was_paused).then_some(Cue::Pause)
    }
}
