//! What each key and each click does.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use ratatui::layout::Position;

use super::app::Overlay;
use super::keymap::{self, Action, Context, Direction, Movement};
use super::layout::Focus;
use super::panels::help::Help;
use super::panels::picker::{Choice, Picker, Purpose};
use super::travel::Travel;
use super::widgets::TextField;
use super::{App, Effect, Key, Mouse};
use crate::catalog::COMMON;
use crate::model::control::Owner;
use crate::model::{By, Level, Mode, Plan, PlanId};

const INTERVALS_MS: [u64; 12] = [
    10, 20, 50, 100, 200, 250, 500, 1000, 2000, 5000, 10_000, 60_000,
];

/// Why a key does nothing.
type Refusal = &'static str;

impl App {
    pub(super) fn press(&mut self, key: Key) {
        self.footer.dismiss();
        let contexts = self.contexts();
        if let Key::Char(letter) = key
            && contexts.contains(&Context::Prompt)
        {
            self.edit_text(|field| field.type_in(letter.encode_utf8(&mut [0; 4])));
        } else if let Some(action) = keymap::action_of(key, &contexts) {
            self.perform(action);
        } else if contexts.contains(&Context::Replay)
            && keymap::action_of(key, &[Context::Live]).is_some()
        {
            self.say("this is a recording: that key needs a live machine");
        }
    }

    pub(super) fn point(&mut self, mouse: Mouse) {
        self.footer.dismiss();
        let (position, movement) = match mouse {
            Mouse::Click(position) => return self.click(position),
            Mouse::WheelUp(position) => (position, Movement::Up),
            Mouse::WheelDown(position) => (position, Movement::Down),
        };
        if self.overlay.is_none()
            && let Some(panel) = self.panel_at(position)
        {
            self.set_focus(panel);
        }
        self.perform(Action::Move(movement));
    }

    fn click(&mut self, position: Position) {
        match &mut self.overlay {
            Some(Overlay::Picker(picker)) => {
                if picker.select_at(position) {
                    self.perform(Action::Confirm);
                }
                return;
            }
            Some(Overlay::Help(_)) => return self.overlay = None,
            Some(Overlay::Save(_)) => return,
            None => {}
        }
        if self.areas.tabs.contains(position)
            && let Some(action) = self.tabs.action_at(position.x)
        {
            self.perform(action);
        }
        let Some(panel) = self.panel_at(position) else {
            return;
        };
        self.set_focus(panel);
        match (panel, self.samples.view()) {
            (Focus::Cores, Some(view)) => self.cores.click(&view, position),
            (Focus::Processes, Some(view)) => self.processes.click(&view, position),
            (Focus::Slots, _) => self.slots.select_at(position),
            (_, None) => {}
        }
    }

    fn panel_at(&self, position: Position) -> Option<Focus> {
        let is_live = self.samples.replay.is_none();
        if self.areas.cores.rect.contains(position) {
            Some(Focus::Cores)
        } else if self.areas.processes.rect.contains(position) {
            Some(Focus::Processes)
        } else {
            (is_live && self.areas.slots.rect.contains(position)).then_some(Focus::Slots)
        }
    }

    fn perform(&mut self, action: Action) {
        if let Err(reason) = self.try_to_perform(action) {
            self.say(reason);
        }
    }

    fn try_to_perform(&mut self, action: Action) -> Result<(), Refusal> {
        match action {
            Action::Quit => self.effects.push(Effect::Quit),
            Action::Suspend => self.effects.push(Effect::Suspend),
            Action::Help => self.overlay = Some(Overlay::Help(Help::default())),
            Action::Move(movement) => self.move_cursor(movement),
            Action::Confirm => self.confirm()?,
            Action::Back => self.go_back(),
            Action::Erase => self.edit_text(TextField::erase),
            Action::EraseAll => self.edit_text(TextField::erase_all),

            Action::Preset(index) => self.choose_preset(COMMON[index]),
            Action::CyclePreset(direction) => self.cycle_preset(direction),
            Action::FindPreset => self.open_picker(Purpose::Preset),
            Action::AddEvent => self.open_picker(Purpose::Event {
                title: "Add an event".into(),
                replaced: None,
            }),
            Action::Release => self.effects.push(Effect::Release),
            Action::Mode => self.effects.push(Effect::Mode(match self.plan()?.mode {
                Mode::All => Mode::User,
                Mode::User => Mode::Kernel,
                Mode::Kernel => Mode::All,
            })),
            Action::SwapScope => self.effects.push(Effect::SwapScope),
            Action::Unfollow => self.effects.push(Effect::Unfollow),
            Action::Interval(direction) => self.change_interval(direction),
            Action::Mark => {
                let text = format!("mark {}", self.samples.marks_seen + 1);
                self.effects.push(Effect::Mark(text));
            }
            Action::Record => {
                let now = self.samples.now;
                self.effects.push(Effect::ToggleRecording { now });
            }

            Action::FocusProcesses => self.toggle_processes()?,
            Action::FocusSlots => self.set_focus(Focus::Slots),
            Action::Sort => match (self.samples.view(), self.focus) {
                (Some(view), Focus::Processes) => self.processes.sort_by_next(&view),
                (Some(view), Focus::Cores | Focus::Slots) => self.cores.sort_by_next(&view),
                (None, _) => {}
            },
            Action::Group => self.regroup(),
            Action::ToggleMap => self.cores.toggle_map(),
            Action::ToggleMapColour => self.cores.toggle_map_colour(),
            Action::ScrollColumns(Direction::Forward) => self.scrolled_columns += 1,
            Action::ScrollColumns(Direction::Back) => {
                self.scrolled_columns = self.scrolled_columns.saturating_sub(1);
            }
            Action::Filter => self.processes.is_typing = true,
            Action::ToggleThreads => self.processes.toggle_threads(),
            Action::ClearSlot => self.clear_slot()?,
            Action::WatchSlot => self.slots.toggle_watch()?,
            Action::SavePreset => self.overlay = Some(Overlay::Save(TextField::default())),

            Action::ToggleTotals => self.samples.shows_totals = !self.samples.shows_totals,
            Action::ZeroTotals => self.samples.zero_totals(),
            Action::Pause => self.travel(|samples| samples.toggle_pause())?,
            Action::Step(direction) => self.travel(|samples| samples.step(direction))?,
            Action::Speed(direction) => self.travel(|samples| samples.change_speed(direction))?,
            Action::GoToMark(direction) => self.travel(|samples| samples.go_to_mark(direction))?,
            Action::Skip(direction) => self.travel(|samples| samples.skip(direction))?,
        }
        Ok(())
    }

    fn travel(
        &mut self,
        go: impl FnOnce(&mut super::samples::Samples) -> Travel,
    ) -> Result<(), Refusal> {
        self.effects.extend(go(&mut self.samples)?.map(Effect::Cue));
        Ok(())
    }

    fn plan(&self) -> Result<Arc<Plan>, Refusal> {
        let totals = self.samples.shown_totals();
        Ok(totals
            .ok_or("nothing is counted yet")?
            .compiled
            .plan
            .clone())
    }

    fn move_cursor(&mut self, movement: Movement) {
        match (&mut self.overlay, self.focus, self.samples.view()) {
            (Some(Overlay::Help(help)), ..) => help.scroll(movement),
            (Some(Overlay::Picker(picker)), ..) => picker.select(movement),
            (Some(Overlay::Save(_)), ..) | (None, _, None) => {}
            (None, Focus::Cores, Some(view)) => self.cores.select(&view, movement),
            (None, Focus::Processes, _) => self.processes.select(movement, self.samples.now),
            (None, Focus::Slots, _) => self.slots.select(movement),
        }
    }

    fn confirm(&mut self) -> Result<(), Refusal> {
        match self.overlay.take() {
            Some(Overlay::Picker(picker)) => match (picker.choice(), &picker.purpose) {
                (Some(Choice::Event(event)), Purpose::Event { replaced, .. }) => {
                    self.effects.push(Effect::Edit {
                        plan: self.plan()?,
                        remove: replaced.clone(),
                        add: Some(event.name.clone()),
                    });
                }
                (Some(Choice::Preset(preset)), _) => self.choose_preset(&preset.name),
                _ => self.overlay = Some(Overlay::Picker(picker)),
            },
            Some(Overlay::Save(name)) => self.effects.push(Effect::Save {
                plan: self.plan()?,
                name: name.text().into(),
            }),
            Some(Overlay::Help(_)) => {}
            None if self.processes.is_typing => self.processes.is_typing = false,
            None if self.focus == Focus::Processes => self.follow_process()?,
            None => self.edit_slot()?,
        }
        Ok(())
    }

    /// Undoes the last of: an overlay, a filter, following a process, a panel's focus.
    fn go_back(&mut self) {
        if self.overlay.take().is_some() {
            return;
        }
        let processes = &mut self.processes;
        if self.focus != Focus::Processes {
            self.set_focus(Focus::Cores);
        } else if processes.is_typing || !processes.filter.text().is_empty() {
            self.edit_filter_away();
        } else if self.is_following {
            self.effects.push(Effect::Unfollow);
        } else {
            self.set_focus(Focus::Cores);
        }
    }

    fn edit_filter_away(&mut self) {
        self.processes.is_typing = false;
        self.processes.filter.erase_all();
        self.processes.start_over();
    }

    fn toggle_processes(&mut self) -> Result<(), Refusal> {
        if self.focus == Focus::Processes {
            self.set_focus(Focus::Cores);
        } else if self.wants.has_processes {
            self.set_focus(Focus::Processes);
        } else if self.samples.replay.is_some() {
            return Err("this recording has no processes");
        } else {
            return Err("--no-processes leaves them out; start k10top without it");
        }
        Ok(())
    }

    fn follow_process(&mut self) -> Result<(), Refusal> {
        if self.samples.replay.is_some() {
            return Err("this is a recording: following a process needs a live machine");
        }
        self.effects
            .push(Effect::Follow(self.processes.selected_pid()?));
        self.edit_filter_away();
        Ok(())
    }

    /// The name of our event in the selected slot.
    fn event_in_slot(&self) -> Option<String> {
        let event = self.slots.selected_line()?.event?;
        Some(self.plan().ok()?.events.get(event)?.name.clone())
    }

    fn edit_slot(&mut self) -> Result<(), Refusal> {
        let replaced = self.event_in_slot();
        let Some(line) = self.slots.selected_line() else {
            return Ok(());
        };
        if replaced.is_none() && !matches!(line.owner, Owner::Free | Owner::K10top) {
            return self.slots.toggle_watch();
        }
        let title = format!("Slot {}", line.slot);
        self.open_picker(Purpose::Event { title, replaced });
        Ok(())
    }

    fn clear_slot(&mut self) -> Result<(), Refusal> {
        let event = self.event_in_slot();
        self.effects.push(Effect::Edit {
            plan: self.plan()?,
            remove: Some(event.ok_or("only a slot that holds one of our events can be cleared")?),
            add: None,
        });
        Ok(())
    }

    fn open_picker(&mut self, purpose: Purpose) {
        self.overlay = Some(Overlay::Picker(Picker::new(purpose)));
        self.search_again();
        if self.samples.replay.is_none() && self.events.is_empty() {
            self.effects.push(Effect::List);
        }
    }

    /// The plans that can be shown without counting anything else: those that take turns, or all of
    /// a recording.
    fn plans_at_hand(&self) -> Vec<PlanId> {
        let samples = &self.samples;
        if samples.replay.is_some() {
            samples.aggregator.plans.keys().copied().collect()
        } else if samples.counting.len() > 1 {
            samples.counting.clone()
        } else {
            Vec::new()
        }
    }

    fn choose_preset(&mut self, name: &str) {
        let plans = &self.samples.aggregator.plans;
        let is_it = |id: &PlanId| plans.get(id).is_some_and(|own| own.plan().preset == name);
        match self.plans_at_hand().into_iter().rfind(is_it) {
            Some(plan) => self.samples.shown = Some(plan),
            None if self.samples.replay.is_some() => {
                self.say(&format!("{name} is not in this part of the recording"));
            }
            None => self.effects.push(Effect::Preset(name.into())),
        }
    }

    fn cycle_preset(&mut self, direction: Direction) {
        let forward = direction == Direction::Forward;
        let plans = self.plans_at_hand();
        let Some(place) = plans.iter().position(|&id| Some(id) == self.samples.shown) else {
            return self.effects.push(Effect::Cycle { forward });
        };
        let steps = if forward { 1 } else { plans.len() - 1 };
        self.samples.shown = Some(plans[(place + steps) % plans.len()]);
    }

    fn change_interval(&mut self, direction: Direction) {
        let present = self.header.interval;
        let mut steps = INTERVALS_MS.into_iter().map(Duration::from_millis);
        let next = match direction {
            Direction::Back => steps.rfind(|&step| Some(step) < present),
            Direction::Forward => steps.find(|&step| Some(step) > present),
        };
        if let Some(interval) = next {
            self.header.interval = next;
            self.effects.push(Effect::Interval(interval));
        }
    }

    /// Goes on to the next level that joins rows on this machine.
    fn regroup(&mut self) {
        let aggregator = &mut self.samples.aggregator;
        let present = aggregator.by().level();
        let rows_by = |level: Level| {
            let cpus = aggregator.header.machine.cpus.iter();
            // A CPU whose place is unknown has a row of its own.
            let parts: HashSet<_> = cpus.map(|cpu| cpu.at(level).ok_or(cpu.id)).collect();
            parts.len()
        };
        let next = [Level::Core, Level::L3, Level::Node, Level::Socket]
            .into_iter()
            .find(|&level| level > present && rows_by(level) < rows_by(present));
        aggregator.regroup(By::Cpus(next.unwrap_or(Level::Cpu)));
    }
}
