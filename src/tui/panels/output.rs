//! The last lines that a launched command has written.

use ratatui::buffer::Buffer;
use ratatui::text::Line;
use ratatui::widgets::{Paragraph, Widget};

use crate::text;
use crate::tui::widgets::{Frame, PanelArea};

#[derive(Debug, Default)]
pub struct Output {
    lines: Vec<String>,
    /// How often they have changed.
    pub changes: u64,
    /// The most lines that it has had. A pane that shrank would make the others jump.
    most_lines: usize,
}

impl Output {
    pub fn set(&mut self, lines: Vec<String>) {
        self.most_lines = self.most_lines.max(lines.len());
        self.lines = lines;
        self.changes += 1;
    }

    pub fn wanted_lines(&self) -> u16 {
        self.most_lines.min(u8::MAX.into()) as u16
    }

    pub fn draw(&self, command: &str, area: PanelArea, buffer: &mut Buffer) {
        Frame::new("Output", command).draw(area, buffer);
        let inner = area.padded();
        let last = &self.lines[self.lines.len().saturating_sub(inner.height.into())..];
        let lines = last
            .iter()
            .map(|own| Line::raw(text::fit(own, inner.width)));
        Paragraph::new(Vec::from_iter(lines)).render(inner, buffer);
    }
}
