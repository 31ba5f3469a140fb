//! What each key does.

use std::time::Duration;

use super::{Choice, Effect, Overlay, Picker, State, Trail};
use crate::catalog::COMMON;
use crate::model::control::Owner;
use crate::model::{Level, Mode};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Key {
    Char(char),
    Control(char),
    Up,
    Down,
    Left,
    Right,
    PageUp,
    PageDown,
    Home,
    End,
    Tab,
    BackTab,
    Enter,
    Escape,
    Backspace,
    Delete,
}

const INTERVALS_MS: [u64; 12] = [
    10, 20, 50, 100, 200, 250, 500, 1000, 2000, 5000, 10_000, 60_000,
];
const MAX_TYPED: usize = 200;

fn moved(place: usize, key: Key, page: usize, count: usize) -> Option<usize> {
    let place = match key {
        Key::Up | Key::Char('k') => place.saturating_sub(1),
        Key::Down | Key::Char('j') => place + 1,
        Key::PageUp => place.saturating_sub(page),
        Key::PageDown => place + page,
        Key::Home => 0,
        Key::End => count,
        _ => return None,
    };
    Some(place.min(count.saturating_sub(1)))
}

/// Whether the key changed the text.
fn edit(text: &mut String, key: Key) -> bool {
    match key {
        Key::Char(c) if text.len() < MAX_TYPED && !c.is_control() => text.push(c),
        Key::Backspace => drop(text.pop()),
        Key::Control('u') => text.clear(),
        _ => return false,
    }
    true
}

impl State {
    pub(super) fn press(&mut self, key: Key) -> Option<Effect> {
        self.toast = None;
        match (key, &self.overlay) {
            (Key::Control('c' | '\\'), _) => Some(Effect::Quit),
            (Key::Control('z'), _) => Some(Effect::Suspend),
            (_, Overlay::None) if self.slots.focus.is_some() => self.press_in_slots(key),
            (_, Overlay::None) => self.press_in_table(key),
            _ => self.press_in_overlay(key),
        }
    }

    pub(super) fn refuse(&mut self, reason: &str) -> Option<Effect> {
        self.say(reason);
        None
    }

    /// Pasted text is never taken for keys.
    pub(super) fn paste(&mut self, text: &str) {
        if matches!(self.overlay, Overlay::Picker(_) | Overlay::Save(_)) {
            text.chars()
                .take(MAX_TYPED)
                .for_each(|c| drop(self.press_in_overlay(Key::Char(c))));
        }
    }

    fn press_in_overlay(&mut self, key: Key) -> Option<Effect> {
        let plan = self
            .shown_totals()
            .map(|totals| totals.compiled.plan.clone());
        let help_lines = self
            .help()
            .len()
            .saturating_sub(usize::from(self.size.1.saturating_sub(4)))
            + 1;
        let effect = match (&mut self.overlay, key) {
            (Overlay::Help(scroll), _) => match moved(*scroll, key, 10, help_lines) {
                Some(place) => {
                    *scroll = place;
                    return None;
                }
                None => (key == Key::Char('q')).then_some(Effect::Quit),
            },
            (Overlay::Picker(picker), Key::Enter) => {
                match picker.choices.get(picker.cursor)?.clone() {
                    Choice::Preset(preset) => self.choose(&preset.name),
                    Choice::Event(event) => Some(Effect::Edit {
                        plan: plan?,
                        remove: picker.slot.take()?.1,
                        add: Some(event.name),
                    }),
                }
            }
            (Overlay::Save(name), Key::Enter) => Some(Effect::Save {
                plan: plan?,
                name: name.clone(),
            }),
            (_, Key::Escape) | (Overlay::None, _) => None,
            (Overlay::Picker(picker), _) => {
                if edit(&mut picker.query, key) {
                    picker.search(&self.presets, &self.events);
                } else if !matches!(key, Key::Char(_)) {
                    picker.cursor = moved(picker.cursor, key, 10, picker.choices.len())
                        .unwrap_or(picker.cursor);
                }
                return None;
            }
            (Overlay::Save(name), _) => {
                edit(name, key);
                return None;
            }
        };
        self.overlay = Overlay::None;
        effect
    }

    fn open_picker(&mut self, slot: Option<(u8, Option<String>)>) -> Option<Effect> {
        let mut picker = Picker {
            slot,
            ..Picker::default()
        };
        picker.search(&self.presets, &self.events);
        self.overlay = Overlay::Picker(picker);
        (self.replay.is_none() && self.events.is_empty()).then_some(Effect::List)
    }

    fn press_in_slots(&mut self, key: Key) -> Option<Effect> {
        let (focus, plan) = (
            self.slots.focus?,
            self.shown_totals()?.compiled.plan.clone(),
        );
        let line = self.slots.lines.get(focus);
        let (slot, owner) = line.map_or((0, Owner::Free), |line| (line.slot, line.owner));
        let event = line
            .and_then(|line| line.event)
            .map(|event| plan.events[event].name.clone());
        match key {
            Key::Char('s') | Key::Escape => self.slots.focus = None,
            Key::Enter if event.is_some() || matches!(owner, Owner::Free | Owner::K10top) => {
                return self.open_picker(Some((slot, event)));
            }
            Key::Char('x') | Key::Delete | Key::Backspace if event.is_some() => {
                return Some(Effect::Edit {
                    plan,
                    remove: event,
                    add: None,
                });
            }
            Key::Char('x') | Key::Delete | Key::Backspace => {
                self.say("only a slot that holds one of our events can be cleared")
            }
            Key::Char('w') | Key::Enter if self.slots.registers.is_none() => {
                self.say("watching a slot needs its registers: `k10top pmu` says how to get them")
            }
            Key::Char('w') | Key::Enter => {
                self.slots.watched = self
                    .slots
                    .watched
                    .take()
                    .is_none_or(|watched| watched.0 != slot)
                    .then(|| (slot, Trail::new()));
            }
            Key::Char('S') => self.overlay = Overlay::Save(String::new()),
            _ => match moved(focus, key, 3, self.slots.lines.len()) {
                Some(place) => self.slots.focus = Some(place),
                None => return self.press_in_table(key),
            },
        }
        None
    }

    /// The plans that can be shown without counting anything else: those that take turns, or all of
    /// a recording.
    fn at_hand(&self) -> Vec<(&str, crate::model::PlanId)> {
        let plans = self
            .aggregator
            .plans
            .values()
            .map(|totals| &totals.compiled.plan);
        let plans = plans.filter(|plan| {
            self.replay.is_some() || self.counting.len() > 1 && self.counting.contains(&plan.id)
        });
        plans.map(|plan| (plan.preset.as_str(), plan.id)).collect()
    }

    fn choose(&mut self, name: &str) -> Option<Effect> {
        match self.at_hand().iter().rfind(|plan| plan.0 == name) {
            Some(&(_, plan)) => self.shown = Some(plan),
            None if self.replay.is_some() => {
                self.say(format!("{name} is not in this part of the recording"))
            }
            None => return Some(Effect::Preset(name.into())),
        }
        None
    }

    fn cycle(&mut self, forward: bool) -> Option<Effect> {
        let plans = self.at_hand();
        let Some(at) = plans.iter().position(|plan| Some(plan.1) == self.shown) else {
            return Some(Effect::Cycle { forward });
        };
        self.shown = Some(plans[(at + if forward { 1 } else { plans.len() - 1 }) % plans.len()].1);
        None
    }

    fn press_in_table(&mut self, key: Key) -> Option<Effect> {
        match key {
            Key::Char('q') => return Some(Effect::Quit),
            Key::Char(digit @ '1'..='9') => {
                return self.choose(COMMON[digit as usize - '1' as usize]);
            }
            Key::Left | Key::BackTab | Key::Right | Key::Tab => {
                return self.cycle(matches!(key, Key::Right | Key::Tab));
            }
            Key::Char('p' | '/') => return self.open_picker(None),
            Key::Char('?' | 'h') => self.overlay = Overlay::Help(0),
            Key::Char('t') => self.totals ^= true,
            Key::Char('z') => {
                self.aggregator.zero();
                self.frozen
                    .values_mut()
                    .for_each(|total| *total = Default::default());
                self.totals_since = None;
            }
            Key::Char('g') => self.regroup(),
            Key::Char('o') => {
                let mut names = self
                    .shown_totals()?
                    .compiled
                    .columns
                    .iter()
                    .map(|column| column.name.clone());
                let known = names.clone().any(|name| Some(name) == self.sort);
                self.sort = if known {
                    names
                        .skip_while(|name| Some(name) != self.sort.as_ref())
                        .nth(1)
                } else {
                    names.next()
                };
                self.heat = None;
            }
            Key::Char('v') => self.heat = Some(self.view.heat.is_none()),
            Key::Char('c') => self.heat_by_headline ^= true,
            Key::Char('>') => self.first_column += 1,
            Key::Char('<') => self.first_column = self.first_column.saturating_sub(1),
            Key::Char(' ' | '[' | ']') => return self.travel(key),
            _ => {
                let page = self
                    .view
                    .heat
                    .as_ref()
                    .map_or(self.view.lines.len(), |map| {
                        map.cells.iter().filter(|cell| cell.2 == 0).count()
                    });
                match moved(self.view.selected, key, page, self.view.order.len()) {
                    Some(place) => {
                        self.selected = self.shown_totals()?.rows[self.view.order[place]].id.clone()
                    }
                    None if self.replay.is_some() => return self.press_in_replay(key),
                    None => return self.press_live(key),
                }
            }
        }
        None
    }

    /// Goes on to the next level that joins rows on this machine.
    fn regroup(&mut self) {
        let (cpus, by) = (&self.aggregator.header.machine.cpus, self.aggregator.by());
        let count = |level: Level| {
            cpus.iter()
                .map(|cpu| cpu.at(level).ok_or(cpu.id))
                .collect::<std::collections::HashSet<_>>()
                .len()
        };
        let next = [Level::Core, Level::L3, Level::Node, Level::Socket]
            .into_iter()
            .find(|&level| level > by && count(level) < count(by));
        self.aggregator.regroup(next.unwrap_or(Level::Cpu));
    }

    fn press_live(&mut self, key: Key) -> Option<Effect> {
        let Key::Char(c) = key else { return None };
        let mut intervals = INTERVALS_MS.into_iter().map(Duration::from_millis);
        match c {
            '0' => Some(Effect::Release),
            'u' => Some(Effect::Mode(
                [Mode::User, Mode::Kernel, Mode::All]
                    [self.shown_totals()?.compiled.plan.mode as usize],
            )),
            'a' => Some(Effect::SwapScope),
            'm' => Some(Effect::Mark(format!("mark {}", self.marks_seen + 1))),
            'R' => Some(Effect::ToggleRecording { now: self.now }),
            '+' | '=' | '-' => {
                let next = if c == '-' {
                    intervals.rfind(|&step| step < self.interval)
                } else {
                    intervals.find(|&step| step > self.interval)
                };
                self.interval = next?;
                Some(Effect::Interval(self.interval))
            }
            's' if self.view.areas.slots.is_empty() => {
                self.refuse("the slot panel needs a taller window")
            }
            's' => {
                self.slots.focus = Some(
                    self.slots
                        .lines
                        .iter()
                        .position(|line| matches!(line.owner, Owner::Free | Owner::K10top))
                        .unwrap_or(0),
                );
                None
            }
            _ => None,
        }
    }
}
