//! The border of a panel, with its title and its notes.

use ratatui::buffer::Buffer;
use ratatui::layout::{Layout, Rect};
use ratatui::style::Style;
use ratatui::symbols::{border, line};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, Clear, Widget};
use unicode_width::UnicodeWidthStr;

use crate::text;
use crate::tui::theme;

/// A panel's place, with its border. An empty one is not shown.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PanelArea {
    pub rect: Rect,
    /// Where lines are short, its upper border also closes the panel above, and the next one's
    /// closes it.
    pub joins_above: bool,
    pub is_open_below: bool,
}

impl PanelArea {
    pub fn closed(rect: Rect) -> Self {
        Self {
            rect,
            ..Self::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        self.rect.is_empty()
    }

    pub fn split<const N: usize>(self, layout: Layout) -> [Self; N] {
        self.rect.layout(&layout).map(|rect| Self { rect, ..self })
    }

    /// What the border leaves, less a space at the right. The first column is for the cursor.
    pub fn inner(&self) -> Rect {
        let Rect {
            x,
            y,
            width,
            height,
        } = self.rect;
        let borders = if self.is_open_below { 1 } else { 2 };
        Rect::new(
            x + 1,
            y + 1,
            width.saturating_sub(3),
            height.saturating_sub(borders),
        )
    }

    /// As `inner`, for a panel without a cursor.
    pub fn padded(&self) -> Rect {
        let inner = self.inner();
        Rect {
            x: inner.x + 1,
            width: inner.width.saturating_sub(1),
            ..inner
        }
    }
}

pub struct Frame<'a> {
    title: &'a str,
    /// What the panel is about, such as the selected row.
    subject: &'a str,
    is_focused: bool,
    /// It goes into the upper right corner, if there is room.
    legend: Vec<Span<'a>>,
    /// It goes on the lower edge or, where there is none, in place of the legend.
    note: Option<(String, Style)>,
}

impl<'a> Frame<'a> {
    pub fn new(title: &'a str, subject: &'a str) -> Self {
        Self {
            title,
            subject,
            is_focused: false,
            legend: Vec::new(),
            note: None,
        }
    }

    pub fn focused(self, is_focused: bool) -> Self {
        Self { is_focused, ..self }
    }

    pub fn legend(self, legend: Vec<Span<'a>>) -> Self {
        Self { legend, ..self }
    }

    pub fn note(self, note: Option<(String, Style)>) -> Self {
        Self { note, ..self }
    }

    /// Blanks the panel, and draws its border.
    pub fn draw(mut self, area: PanelArea, buffer: &mut Buffer) {
        /// Two corners, and a space on either side of a text.
        const AROUND_TEXT: u16 = 4;
        let room = area.rect.width.saturating_sub(AROUND_TEXT);
        let mut title = Line::from(Span::styled(format!(" {} ", self.title), theme::TITLE));
        if !self.subject.is_empty() {
            let left = room.saturating_sub(self.title.width() as u16 + 3);
            title.push_span(Span::styled("· ", theme::FAINT));
            title.push_span(Span::styled(
                text::fit(self.subject, left) + " ",
                theme::ACCENT,
            ));
        }
        let beside_title = room.saturating_sub(title.width() as u16 + 1);

        let mut block = self.border(area, buffer.area).title_top(title);
        if let Some((note, style)) = &self.note {
            let padded = |width| Span::styled(format!(" {} ", text::fit(note, width)), *style);
            if !area.is_open_below {
                block = block.title_bottom(padded(room));
            } else if beside_title > 0 {
                self.legend.clear();
                block = block.title_top(padded(beside_title).into_right_aligned_line());
            }
        }
        let legend = Line::from(self.legend).right_aligned();
        if legend.width() <= usize::from(beside_title + 2) {
            block = block.title_top(legend);
        }
        Clear.render(area.rect, buffer);
        block.render(area.rect, buffer);
    }

    fn border(&self, area: PanelArea, screen: Rect) -> Block<'static> {
        let mut corners = border::ROUNDED;
        if area.joins_above {
            let at_edge = |is_at_edge, corner| {
                if is_at_edge {
                    corner
                } else {
                    line::HORIZONTAL_DOWN
                }
            };
            corners.top_left = at_edge(area.rect.x == screen.x, line::VERTICAL_RIGHT);
            corners.top_right = at_edge(area.rect.right() == screen.right(), line::VERTICAL_LEFT);
        }
        let mut sides = Borders::ALL;
        sides.set(Borders::BOTTOM, !area.is_open_below);
        let style = if self.is_focused {
            theme::ACCENT
        } else {
            theme::FAINT
        };
        Block::new()
            .borders(sides)
            .border_set(corners)
            .border_style(style)
    }
}
