//! The searchable list of presets, and of events for a slot.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Position, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::{List, ListState, Paragraph, StatefulWidget, Widget, Wrap};
use unicode_width::UnicodeWidthStr;

use super::{cursor, overlay_area};
use crate::text;
use crate::tui::columns::scrolled_to;
use crate::tui::keymap::Movement;
use crate::tui::widgets::{Frame, PanelArea, TextField};
use crate::tui::{Entry, theme};

const LINES: usize = 30;

/// What the choice is for.
#[derive(Clone, Debug, PartialEq)]
pub enum Purpose {
    Preset,
    /// An event, in place of the one of that name if there is any.
    Event {
        title: String,
        replaced: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Choice {
    Preset(Entry),
    Event(Entry),
}

#[derive(Debug)]
pub struct Picker {
    pub purpose: Purpose,
    pub query: TextField,
    choices: Vec<Choice>,
    selected: usize,
    first_shown: usize,
    area: PanelArea,
}

impl Picker {
    pub fn new(purpose: Purpose) -> Self {
        Self {
            purpose,
            query: TextField::default(),
            choices: Vec::new(),
            selected: 0,
            first_shown: 0,
            area: PanelArea::default(),
        }
    }

    /// Call it when the query or the lists have changed.
    pub fn search(&mut self, presets: &[Entry], events: &[Entry]) {
        let query = self.query.text().trim();
        // Presets that no user could count here are shown only to those who ask for them by name.
        let is_offered = |preset: &&Entry| {
            let is_hopeless = preset.obstacle.as_ref().is_some_and(|own| !own.is_denial);
            !is_hopeless || preset.name.eq_ignore_ascii_case(query)
        };
        let presets = matching(query, presets.iter().filter(is_offered));
        self.selected = 0;
        self.choices.clear();
        if self.purpose != Purpose::Preset {
            let events = matching_events(query, events).into_iter();
            self.choices.extend(events.map(Choice::Event));
        }
        // A preset replaces every slot, so among events it is selected only by its whole name.
        let is_named = |entry: &Entry| entry.name.eq_ignore_ascii_case(query);
        if presets.first().is_some_and(is_named) && !events.iter().any(is_named) {
            self.selected = self.choices.len();
        }
        self.choices.extend(presets.into_iter().map(Choice::Preset));
    }

    pub fn arrange(&mut self, body: Rect) {
        self.area = overlay_area(body, LINES);
        let [_, list, _] = self.parts();
        let (room, count) = (list.height.into(), self.choices.len());
        self.first_shown = scrolled_to(self.selected, self.first_shown, room, count);
    }

    pub fn choice(&self) -> Option<&Choice> {
        self.choices.get(self.selected)
    }

    pub fn select(&mut self, movement: Movement) {
        let [_, list, _] = self.parts();
        self.selected = movement.from(self.selected, list.height.into(), self.choices.len());
    }

    /// True if there is a choice at that place.
    pub fn select_at(&mut self, position: Position) -> bool {
        let [_, list, _] = self.parts();
        let index = self.first_shown + usize::from(position.y.saturating_sub(list.y));
        let is_hit = list.contains(position) && index < self.choices.len();
        if is_hit {
            self.selected = index;
        }
        is_hit
    }

    /// The query, the list, and the selected choice's whole text.
    fn parts(&self) -> [Rect; 3] {
        self.area.inner().layout(&Layout::vertical([
            Constraint::Length(1),
            Constraint::Fill(1),
            Constraint::Length(2),
        ]))
    }

    pub fn draw(&self, buffer: &mut Buffer) {
        let (title, example, name_width) = match &self.purpose {
            Purpose::Preset => ("Presets", "type to search", 22),
            Purpose::Event { title, .. } => (
                title.as_str(),
                "words, a code such as r0481, then flags such as :cmask=1:inv:edge:u",
                44,
            ),
        };
        Frame::new(title, "").focused(true).draw(self.area, buffer);
        let padded = self.area.padded();
        let [query, list, details] = self.parts();
        let indented = |area: Rect| area.intersection(padded);
        self.query
            .line(example, padded.width)
            .render(indented(query), buffer);

        let Some(selected) = self.choice() else {
            Line::styled("nothing matches", theme::FAINT).render(indented(list), buffer);
            return;
        };
        let name_width = name_width.min(list.width / 2);
        let shown = self.choices[self.first_shown..].iter();
        let items = shown
            .take(list.height.into())
            .map(|choice| self.line_of(choice, name_width, padded.width));
        let mut state = ListState::default().with_selected(Some(self.selected - self.first_shown));
        let items = List::new(items)
            .highlight_symbol(cursor(true))
            .highlight_style(theme::TITLE);
        StatefulWidget::render(items, list, buffer, &mut state);
        Paragraph::new(text::plain(&self.about(selected)))
            .wrap(Wrap { trim: true })
            .render(indented(details), buffer);
    }

    fn line_of(&self, choice: &Choice, name_width: u16, width: u16) -> Line<'static> {
        let (Choice::Preset(entry) | Choice::Event(entry)) = choice;
        let style = match choice {
            _ if entry.obstacle.is_some() => theme::FAINT,
            Choice::Preset(_) => theme::BOLD,
            Choice::Event(_) => theme::PLAIN,
        };
        let name = text::fit(&entry.name, name_width.saturating_sub(1));
        let padding = " ".repeat(usize::from(name_width) - name.width());
        let about = text::fit(&self.about(choice), width.saturating_sub(name_width));
        Line::from_iter([
            Span::styled(name + &padding, style),
            Span::styled(about, theme::FAINT),
        ])
    }

    fn about(&self, choice: &Choice) -> String {
        let (Choice::Preset(entry) | Choice::Event(entry)) = choice;
        match (&entry.obstacle, choice) {
            (Some(obstacle), _) => format!("– {}", obstacle.reason),
            (None, Choice::Preset(_)) if self.purpose != Purpose::Preset => {
                format!("a preset, for all slots: {}", entry.about)
            }
            (None, _) => entry.about.clone(),
        }
    }
}

/// The one of that name first, then those with the words in their names, then in their texts.
fn matching<'a>(words: &str, entries: impl Iterator<Item = &'a Entry>) -> Vec<Entry> {
    let found = entries.filter(|entry| text::matches(words, &[&entry.name, &entry.about]));
    let mut found = Vec::from_iter(found.cloned());
    found.sort_by_cached_key(|entry| {
        (
            !entry.name.eq_ignore_ascii_case(words),
            !text::matches(words, &[&entry.name]),
        )
    });
    found
}

/// What follows a colon is flags for the chosen event, as in `dc_acc:cmask=2:u`, unless it is part
/// of a tracepoint's name. Text that is no event's name is also offered as typed, for raw codes.
fn matching_events(query: &str, events: &[Entry]) -> Vec<Entry> {
    let is_in_a_name = |event: &Entry| text::matches(query, &[&event.name]);
    let flags_start = query.find(':').filter(|_| !events.iter().any(is_in_a_name));
    let (words, flags) = query.split_at(flags_start.unwrap_or(query.len()));
    let mut found = matching(words, events.iter());

    let is_listed = |first: &Entry| first.name.eq_ignore_ascii_case(words);
    if !words.is_empty() && !words.contains(' ') && !found.first().is_some_and(is_listed) {
        let after_r = words.strip_prefix('r').unwrap_or_default();
        let is_code = words.contains('/') || after_r.starts_with(|c: char| c.is_ascii_digit());
        let typed = Entry {
            name: words.into(),
            about: "as typed".into(),
            obstacle: None,
        };
        found.insert(if is_code { 0 } else { found.len() }, typed);
    }
    for event in &mut found {
        event.name += flags;
    }
    found
}
