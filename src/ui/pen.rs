//! Writes cells, and notes which ones changed, so that a frame costs what changed and not the
//! screen's area.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};
use ratatui::widgets::{Block, BorderType, Widget};
use unicode_width::UnicodeWidthChar;

use super::theme;
use crate::analysis::Value;
use crate::model::Status;

#[derive(Debug, Default)]
pub struct Canvas {
    pub buffer: Buffer,
    /// By line: the columns that may have changed since the last frame went out.
    pub changed: Vec<std::ops::Range<u16>>,
    scratch: String,
}

impl Canvas {
    pub fn new(width: u16, height: u16) -> Self {
        Self {
            buffer: Buffer::empty(Rect::new(0, 0, width, height)),
            changed: vec![0..width; height.into()],
            scratch: String::new(),
        }
    }
}

/// All that it draws is clipped to the screen.
pub(super) struct Pen<'a> {
    canvas: &'a mut Canvas,
    /// The screen is blank, and what never changes has to be drawn too.
    pub all: bool,
}

impl<'a> Pen<'a> {
    pub fn new(canvas: &'a mut Canvas, all: bool) -> Self {
        if all {
            canvas.buffer.reset();
            canvas.changed.fill(0..canvas.buffer.area.width);
        }
        Self { canvas, all }
    }

    fn set(&mut self, x: u16, y: u16, symbol: &str, style: Style) {
        let Some(cell) = self.canvas.buffer.cell_mut((x, y)) else {
            return;
        };
        let look = (style.fg.unwrap_or(Color::Reset), style.add_modifier);
        if cell.symbol() != symbol || (cell.fg, cell.modifier) != look {
            (cell.set_symbol(symbol).fg, cell.modifier) = look;
            let span = &mut self.canvas.changed[usize::from(y)];
            *span = if span.end == 0 {
                x..x + 1
            } else {
                span.start.min(x)..span.end.max(x + 1)
            };
        }
    }

    pub fn put(&mut self, x: u16, y: u16, symbol: char, style: Style) {
        self.set(x, y, symbol.encode_utf8(&mut [0; 4]), style);
    }

    pub fn fill(&mut self, x: u16, y: u16, width: u16, symbol: char, style: Style) {
        (x..x.saturating_add(width)).for_each(|x| self.put(x, y, symbol, style));
    }

    /// Writes at most `width` columns, and returns where it stopped. Text that is cut off ends in
    /// `…`.
    pub fn text(&mut self, x: u16, y: u16, width: u16, text: &str, style: Style) -> u16 {
        let (mut at, end) = (x, x.saturating_add(width));
        for c in text.chars() {
            let (c, columns) = c
                .width()
                .map_or(('?', 1), |columns| (c, columns.min(2) as u16));
            if at + columns > end {
                (width > 0).then(|| self.put(at.min(end - 1), y, '…', style));
                return end;
            }
            (columns > 0).then(|| self.put(at, y, c, style));
            // The second half of a wide character holds nothing.
            (columns > 1).then(|| self.set(at + 1, y, "", style));
            at += columns;
        }
        at
    }

    /// Like `text`, and blanks the rest of the width.
    pub fn left(&mut self, x: u16, y: u16, width: u16, text: &str, style: Style) {
        let end = self.text(x, y, width, text, style);
        self.fill(end, y, x + width - end, ' ', theme::PLAIN);
    }

    pub fn right(&mut self, x: u16, y: u16, width: u16, text: &str, style: Style) {
        let gap = width.saturating_sub(unicode_width::UnicodeWidthStr::width(text).min(999) as u16);
        self.fill(x, y, gap, ' ', theme::PLAIN);
        self.left(x + gap, y, width - gap, text, style);
    }

    /// Builds text without allocating, and draws with it.
    pub fn with(&mut self, build: impl FnOnce(&mut String), draw: impl FnOnce(&mut Self, &str)) {
        let mut text = std::mem::take(&mut self.canvas.scratch);
        text.clear();
        build(&mut text);
        draw(self, &text);
        self.canvas.scratch = text;
    }

    /// A value at the right of its width: a dash if it is missing, dimmed if it waits, signed if it
    /// needs care.
    pub fn value(
        &mut self,
        (x, y, width): (u16, u16, u16),
        value: Option<Value>,
        style: Style,
        push: impl FnOnce(&mut String, f64),
    ) {
        let Some(value) = value else {
            return self.fill(x, y, width, ' ', theme::PLAIN);
        };
        let Some(number) = value.last else {
            return self.right(x, y, width, "–", theme::FAINT);
        };
        let build = |text: &mut String| {
            text.extend(value.status.and_then(Status::sign));
            push(text, number);
        };
        self.with(build, |pen, text| {
            pen.right(
                x,
                y,
                width,
                text,
                if value.get().is_some() {
                    style
                } else {
                    theme::STALE
                },
            )
        });
    }

    /// Draws a panel's border and title if all is being drawn, and returns its inside, less a
    /// margin.
    pub fn panel(&mut self, area: Rect, title: std::fmt::Arguments, focused: bool) -> Rect {
        if self.all && !area.is_empty() {
            let style = if focused { theme::ACCENT } else { theme::FAINT };
            let area = area.intersection(self.canvas.buffer.area);
            Block::bordered()
                .border_type(BorderType::Rounded)
                .border_style(style)
                .render(area, &mut self.canvas.buffer);
            self.text(
                area.x + 1,
                area.y,
                area.width.saturating_sub(2),
                &format!(" {title} "),
                theme::TITLE,
            );
        }
        Rect::new(
            area.x + 2,
            area.y + 1,
            area.width.saturating_sub(4),
            area.height.saturating_sub(2),
        )
    }

    /// Writes on a panel's lower edge, and draws the rest of the edge again.
    pub fn edge(&mut self, area: Rect, text: &str, style: Style, border: Style) {
        let (y, last) = (
            area.bottom().saturating_sub(1),
            area.right().saturating_sub(1),
        );
        let mut x = area.x + 1;
        if !text.is_empty() {
            self.put(x, y, ' ', theme::PLAIN);
            x = self.text(x + 1, y, area.width.saturating_sub(4), text, style) + 1;
            self.put(x - 1, y, ' ', theme::PLAIN);
        }
        // Once the edge is whole again, so is the rest of it.
        let whole = |pen: &Self, x| {
            pen.canvas
                .buffer
                .cell((x, y))
                .is_none_or(|cell| cell.symbol() == "─")
        };
        while x < last && !whole(self, x) {
            self.put(x, y, '─', border);
            x += 1;
        }
    }
}
