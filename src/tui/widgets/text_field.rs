//! A line of text that is being typed.

use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use crate::tui::theme;

const MAX_BYTES: usize = 200;

#[derive(Clone, Debug, Default)]
pub struct TextField(String);

impl TextField {
    pub fn text(&self) -> &str {
        &self.0
    }

    pub fn type_in(&mut self, text: &str) {
        for letter in text.chars().take(MAX_BYTES) {
            if self.0.len() < MAX_BYTES && !letter.is_control() {
                self.0.push(letter);
            }
        }
    }

    pub fn erase(&mut self) {
        self.0.pop();
    }

    pub fn erase_all(&mut self) {
        self.0.clear();
    }

    /// The end of the text and a cursor, in `width` columns. `example` stands in for no text.
    pub fn line<'a>(&self, example: &'a str, width: u16) -> Line<'a> {
        const PROMPT: &str = "> ";
        let mut shown = self.0.as_str();
        while PROMPT.len() + shown.width() >= usize::from(width) && !shown.is_empty() {
            shown = &shown[shown.ceil_char_boundary(1)..];
        }
        let mut line = Line::from_iter([
            Span::styled(
                format!("{PROMPT}{}", crate::text::plain(shown)),
                theme::BOLD,
            ),
            Span::styled(" ", theme::CHOSEN),
        ]);
        if self.0.is_empty() {
            line.push_span(Span::styled(format!(" {example}"), theme::FAINT));
        }
        line
    }
}
