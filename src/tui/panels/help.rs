//! The keys, and what each column and sign on the screen means.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget};
use unicode_width::UnicodeWidthStr;

use super::overlay_area;
use crate::analysis::{Column, Quantity};
use crate::model::{Status, Thresholds};
use crate::text;
use crate::tui::keymap::{BINDINGS, Binding, Context, Movement};
use crate::tui::theme;
use crate::tui::view::View;
use crate::tui::widgets::{Frame, PanelArea};

const TERM_WIDTH: usize = 14;
const KEY_WIDTH: usize = 7;
const KEY_HELP_WIDTH: usize = 31;

#[derive(Debug, Default)]
pub struct Help {
    lines: Vec<Line<'static>>,
    area: PanelArea,
    /// How many lines are scrolled past.
    scrolled: usize,
}

impl Help {
    pub fn arrange(&mut self, view: &View, hint: Option<&str>, body: Rect) {
        let mut page = Page {
            lines: Vec::new(),
            width: overlay_area(body, 1).padded().width.into(),
        };
        page.add_preset(view);
        if let Some(hint) = hint {
            page.add("more", hint);
        }
        page.add_signs();
        page.add_keys(view.samples.replay.is_some());
        self.area = overlay_area(body, page.lines.len());
        self.lines = page.lines;
        self.scrolled = self.scrolled.min(self.hidden_lines());
    }

    pub fn scroll(&mut self, movement: Movement) {
        let page = self.area.inner().height.into();
        self.scrolled = movement.from(self.scrolled, page, self.hidden_lines() + 1);
    }

    fn hidden_lines(&self) -> usize {
        let room = self.area.inner().height.into();
        self.lines.len().saturating_sub(room)
    }

    pub fn draw(&self, buffer: &mut Buffer) {
        let has_more = self.scrolled < self.hidden_lines();
        Frame::new("Help", "")
            .focused(true)
            .note(has_more.then(|| ("↓ more, with all keys".into(), theme::FAINT)))
            .draw(self.area, buffer);
        Paragraph::new(&self.lines[self.scrolled..]).render(self.area.padded(), buffer);
    }
}

/// The help's text, while it is being written.
struct Page {
    lines: Vec<Line<'static>>,
    width: usize,
}

impl Page {
    /// A term, and its text beside it.
    fn add(&mut self, term: &str, text: &str) {
        let indent = TERM_WIDTH.max(term.width() + 1).min(self.width / 2);
        let mut term = text::fit(term, indent.saturating_sub(1) as u16);
        for line in text::wrap(&text::plain(text), self.width - indent) {
            let padding = " ".repeat(indent - term.width());
            let term = Span::styled(std::mem::take(&mut term) + &padding, theme::TITLE);
            self.lines.push(Line::from_iter([term, Span::raw(line)]));
        }
    }

    fn add_preset(&mut self, view: &View) {
        let plan = view.plan();
        self.add(&plan.preset, &format!("{}. {}", plan.title, plan.about));
        self.lines.push(Line::default());
        let is_wait = |column: &&Column| matches!(column.quantity, Quantity::Wait(_));
        let waits = view.compiled.task_columns.iter().filter(is_wait);
        for column in view.compiled.columns.iter().chain(waits) {
            let formula = format!("{} = {}", column.name, column.formula);
            let about = describe(column);
            let both = format!("{about}: {formula}");
            if about.is_empty() {
                self.add(&column.label, &formula);
            } else if TERM_WIDTH + both.width() <= self.width {
                self.add(&column.label, &both);
            } else {
                self.add(&column.label, &about);
                self.add("", &formula);
            }
        }
        for note in &plan.notes {
            self.add("note", note);
        }
        self.lines.push(Line::default());
    }

    fn add_signs(&mut self) {
        self.add("▲ ▼", "past the level at which it usually matters");
        self.add("–", "missing; the panel's edge says why");
        self.add("~", Status::Scaled.meaning());
        self.add("*", Status::Partial.meaning());
        self.add("grey", "counted in an earlier turn");
        self.add("MPKI", "misses per 1000 instructions");
        self.add("cc1 ×14", "14 short processes of that name");
        self.add("rest", "the busy time that no process's row has");
    }

    fn add_keys(&mut self, is_replay: bool) {
        let mode = if is_replay {
            Context::Replay
        } else {
            Context::Live
        };
        let everywhere = [Context::Cores, Context::Panels, mode, Context::Always];
        self.add_bindings("Keys", &everywhere);
        self.add_bindings("Among the processes", &[Context::Processes]);
        if !is_replay {
            self.add_bindings("In the slot panel", &[Context::Slots]);
        }
        self.lines.push(Line::default());
        self.add(
            "mouse",
            "a click selects a tab, a row or a column to sort by; the wheel scrolls",
        );
    }

    fn add_bindings(&mut self, heading: &'static str, contexts: &[Context]) {
        self.lines.push(Line::default());
        self.lines.push(Line::styled(heading, theme::BOLD));
        let is_listed = |own: &&Binding| contexts.contains(&own.context) && !own.help.is_empty();
        let bindings = Vec::from_iter(BINDINGS.iter().filter(is_listed));
        let per_line = (self.width / (KEY_WIDTH + KEY_HELP_WIDTH)).max(1);
        for neighbours in bindings.chunks(per_line) {
            let mut line = Line::default();
            for Binding { label, help, .. } in neighbours {
                line.push_span(Span::styled(format!("{label:KEY_WIDTH$}"), theme::TITLE));
                line.push_span(format!("{help:KEY_HELP_WIDTH$}"));
            }
            self.lines.push(line);
        }
    }
}

fn describe(column: &Column) -> String {
    let mut text = column.about.clone();
    let Thresholds { high, low } = column.thresholds;
    for (word, threshold) in [("▲ above", high), ("▼ below", low)] {
        if let Some(threshold) = threshold {
            text += &format!(" ({word} {threshold})");
        }
    }
    text
}
