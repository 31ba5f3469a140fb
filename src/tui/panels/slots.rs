//! The slot panel: who holds each counter of the selected CPU, and why anything is left out or
//! waits.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Position, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Row, Table, Widget};

use super::cursor;
use super::slot_lines::{SlotLine, slot_lines};
use crate::model::control::{self, Control, ENABLE, INTERRUPT, Owner, Registers};
use crate::model::{Plan, seconds};
use crate::text;
use crate::tui::columns::scrolled_to;
use crate::tui::keymap::Movement;
use crate::tui::theme;
use crate::tui::view::View;
use crate::tui::widgets::{Frame, PanelArea, Point, Sparkline};

const MAX_POINTS: usize = 40;
const RATE_WIDTH: u16 = 8;
const FIXED: &str = "fixed";

/// A slot that is read without being ours.
#[derive(Debug)]
struct Watched {
    slot: u8,
    /// Its events per second, newest first.
    rates: Vec<Point>,
}

/// Whose slots the panel shows.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Subject {
    pub cpu: u32,
    pub label: String,
}

#[derive(Debug, Default)]
pub struct Slots {
    subject: Subject,
    lines: Vec<SlotLine>,
    /// The indices of those that have room.
    shown: Vec<usize>,
    /// The line under the cursor, while the panel has the focus.
    selected: Option<usize>,
    watched: Option<Watched>,
    registers: Option<Registers>,
    area: PanelArea,
    /// How often what it shows has changed.
    pub changes: u64,
}

impl Slots {
    pub fn cpu(&self) -> u32 {
        self.subject.cpu
    }

    /// Whether it wants the registers at each tick.
    pub fn is_live(&self) -> bool {
        self.selected.is_some() || self.watched.is_some()
    }

    pub fn take_registers(&mut self, new: Registers) {
        if let (Some(watched), Some(old)) = (&mut self.watched, &self.registers)
            && old.cpu == new.cpu
            && old.time < new.time
        {
            let rate = rate_between(old, &new, watched.slot.into());
            watched
                .rates
                .insert(0, rate.map_or(Point::Gap, Point::Value));
            watched.rates.truncate(MAX_POINTS);
            self.changes += 1;
        }
        self.registers = Some(new);
    }

    pub fn arrange(&mut self, view: &View, subject: Subject, is_focused: bool, area: PanelArea) {
        let is_live = is_focused || self.watched.is_some();
        let lines = slot_lines(view, subject.cpu, self.registers.as_ref(), is_live);
        if lines != self.lines || subject != self.subject {
            self.changes += 1;
        }
        let can_edit = |line: &SlotLine| matches!(line.owner, Owner::Free | Owner::K10top);
        let selected = self.selected.or(lines.iter().position(can_edit));
        let last = lines.len().saturating_sub(1);
        self.selected = is_focused.then(|| selected.unwrap_or(0).min(last));
        self.subject = subject;
        self.lines = lines;
        self.area = area;

        let room = usize::from(area.inner().height);
        self.shown = (0..self.lines.len()).collect();
        if let Some(selected) = self.selected {
            self.shown
                .drain(..scrolled_to(selected, 0, room, self.lines.len()));
        } else {
            // The free slots say least, and then the watchdog's.
            for owner in [Owner::Free, Owner::Watchdog] {
                if self.shown.len() > room {
                    self.shown.retain(|&index| self.lines[index].owner != owner);
                }
            }
        }
        self.shown.truncate(room);
    }

    pub fn selected_line(&self) -> Option<&SlotLine> {
        self.lines.get(self.selected?)
    }

    pub fn select(&mut self, movement: Movement) {
        let (page, count) = (self.shown.len(), self.lines.len());
        self.selected = Some(movement.from(self.selected.unwrap_or(0), page, count));
    }

    pub fn select_at(&mut self, position: Position) {
        let line = position.y.checked_sub(self.area.inner().y);
        if let Some(&index) = line.and_then(|line| self.shown.get(usize::from(line))) {
            self.selected = Some(index);
        }
    }

    /// Starts or stops watching the selected slot.
    pub fn toggle_watch(&mut self) -> Result<(), &'static str> {
        if self.registers.is_none() {
            return Err("watching a slot needs its registers: `k10top pmu` says how to get them");
        }
        let selected = self.selected_line().map(|line| line.slot);
        let watched = self.watched.take().map(|watched| watched.slot);
        if let Some(slot) = selected.filter(|_| selected != watched) {
            self.watched = Some(Watched {
                slot,
                rates: Vec::new(),
            });
        }
        Ok(())
    }

    pub fn draw(&self, plan: &Plan, buffer: &mut Buffer) {
        Frame::new("Slots", &self.subject.label)
            .focused(self.selected.is_some())
            .note(self.note(plan).map(|note| (note, theme::FAINT)))
            .draw(self.area, buffer);
        let inner = self.area.inner();
        let shown = || self.shown.iter().map(|&index| &self.lines[index]);
        let widest =
            |width_of: &dyn Fn(&SlotLine) -> usize| shown().map(width_of).max().unwrap_or(0) as u16;
        let number_width = 1 + widest(&|line| number_of(line, plan).len());
        let owner_width = widest(&|line| line.owner.label().len());
        let code_width = widest(&|line| code_of(line).len()).min(inner.width / 3);
        // One space stands between any two columns.
        let before_name = number_width + owner_width + 2;
        let name_width = inner.width.saturating_sub(before_name + code_width + 1);

        let rows = self.shown.iter().map(|&index| {
            let line = &self.lines[index];
            let number = Span::raw(number_of(line, plan));
            Row::new([
                Line::from_iter([cursor(self.selected == Some(index)), number]),
                Line::styled(line.owner.label(), style_of(line.owner)),
                self.name_of(line, plan, name_width),
                Line::styled(code_of(line), theme::FAINT).right_aligned(),
            ])
        });
        let widths = [number_width, owner_width, name_width, code_width];
        Table::new(rows, widths.map(Constraint::Length)).render(inner, buffer);

        if let Some(watched) = &self.watched
            && let Some(line) = shown().position(|line| line.slot == watched.slot)
        {
            let width = name_width.saturating_sub(RATE_WIDTH);
            let x = inner.x + before_name + RATE_WIDTH;
            let area = Rect::new(x, inner.y + line as u16, width, 1).intersection(inner);
            Sparkline::fitted(&watched.rates, theme::EVENTS).render(area, buffer);
        }
    }

    /// The event's name or, for the watched slot, its rate.
    fn name_of(&self, line: &SlotLine, plan: &Plan, width: u16) -> Line<'static> {
        if let Some(watched) = self.watched.as_ref().filter(|own| own.slot == line.slot) {
            let rate = watched.rates.first().and_then(Point::value);
            let rate = rate.map_or("–".into(), |rate| text::short(rate.into()) + "/s");
            return Line::styled(rate, theme::BOLD);
        }
        let mut spans = Line::default();
        if let Some(event) = line.event {
            spans.push_span(text::fit(&plan.events[event].name, width) + " ");
        }
        spans.push_span(Span::styled(line.remark, theme::FAINT));
        spans
    }

    fn note(&self, plan: &Plan) -> Option<String> {
        let hidden = self.lines.len() - self.shown.len();
        if plan.turns() > 1 {
            Some(format!("takes {} turns; ? says why", plan.turns()))
        } else if !plan.notes.is_empty() {
            Some("? has a note on this preset".into())
        } else if hidden > 0 {
            Some(format!("{hidden} more; s shows them"))
        } else if self.lines.iter().any(|line| line.is_inferred) {
            Some("as planned; not read back".into())
        } else {
            None
        }
    }
}

/// `None` unless the slot has counted one event all the time.
fn rate_between(old: &Registers, new: &Registers, slot: usize) -> Option<f32> {
    let (before, after) = (old.slots.get(slot)?, new.slots.get(slot)?);
    let time = new.time - old.time;
    let count = control::advance(before.count, after.count);
    // perf reloads its counters, which looks like a huge step.
    let is_steady = before.control == after.control
        && after.control.has(ENABLE)
        && control::possible(count, time);
    is_steady.then(|| (count as f64 / seconds(time)) as f32)
}

/// Intel's fixed counters follow the general ones.
fn number_of(line: &SlotLine, plan: &Plan) -> String {
    if line.slot < plan.slots {
        line.slot.to_string()
    } else {
        FIXED.into()
    }
}

fn code_of(line: &SlotLine) -> String {
    // perf sets the interrupt bit in all that it programs, so there it is no news.
    let hidden = match line.owner {
        Owner::K10top | Owner::Watchdog => INTERRUPT | ENABLE,
        _ => 0,
    };
    let control = line.control.map(|control| Control(control.0 & !hidden));
    control.map(Control::describe).unwrap_or_default()
}

fn style_of(owner: Owner) -> Style {
    match owner {
        Owner::K10top => theme::CALM,
        Owner::Free | Owner::Unknown => theme::FAINT,
        Owner::Watchdog | Owner::Other | Owner::Leftover => theme::WARM,
    }
}
