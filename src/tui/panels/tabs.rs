//! The presets that have a number key and can be counted here, and the one on the screen.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::{self, Widget};

use crate::catalog::{COMMON, PRESETS_WITH_KEYS};
use crate::text;
use crate::tui::keymap::Action;
use crate::tui::{Entry, theme};

const MAX_NAME_WIDTH: u16 = 24;

#[derive(Debug)]
struct Tab {
    key: Option<char>,
    name: String,
    /// A preset without a key has a tab only while it is on the screen.
    action: Option<Action>,
    is_current: bool,
}

#[derive(Debug, Default)]
pub struct Tabs {
    tabs: Vec<Tab>,
    area: Rect,
}

impl Tabs {
    pub fn arrange(&mut self, presets: &[Entry], current: &str, area: Rect) {
        self.area = area;
        self.tabs.clear();
        for (index, name) in COMMON.into_iter().take(PRESETS_WITH_KEYS).enumerate() {
            let works = |preset: &Entry| preset.name == name && preset.obstacle.is_none();
            if name == current || presets.iter().any(works) {
                self.tabs.push(Tab {
                    key: char::from_digit(index as u32 + 1, 10),
                    name: name.into(),
                    action: Some(Action::Preset(index)),
                    is_current: name == current,
                });
            }
        }
        if !self.tabs.iter().any(|tab| tab.is_current) {
            self.tabs.push(Tab {
                key: None,
                name: text::fit(current, MAX_NAME_WIDTH),
                action: None,
                is_current: true,
            });
        }
        let more = Tab {
            key: Some('p'),
            name: "more".into(),
            action: Some(Action::FindPreset),
            is_current: false,
        };

        let room = usize::from(area.width).saturating_sub(more.title().width());
        while self
            .tabs
            .iter()
            .map(|tab| tab.title().width())
            .sum::<usize>()
            > room
            && let Some(last) = self.tabs.iter().rposition(|tab| !tab.is_current)
        {
            self.tabs.remove(last);
        }
        self.tabs.push(more);
    }

    /// What a click at this column does.
    pub fn action_at(&self, x: u16) -> Option<Action> {
        let mut end = usize::from(self.area.x);
        for tab in &self.tabs {
            end += tab.title().width();
            if usize::from(x) < end {
                return tab.action;
            }
        }
        None
    }

    pub fn draw(&self, buffer: &mut Buffer) {
        widgets::Tabs::new(self.tabs.iter().map(Tab::title))
            .select(None)
            .padding("", "")
            .divider("")
            .render(self.area, buffer);
    }
}

impl Tab {
    fn title(&self) -> Line<'_> {
        let key = self.key.map(|key| format!("{key} ")).unwrap_or_default();
        if self.is_current {
            return Line::from_iter([
                Span::styled("▐", theme::ACCENT),
                Span::styled(key + &self.name, theme::CHOSEN),
                Span::styled("▌", theme::ACCENT),
            ]);
        }
        Line::from_iter([
            Span::styled(format!(" {key}"), theme::TITLE),
            Span::raw(format!("{} ", self.name)),
        ])
    }
}
