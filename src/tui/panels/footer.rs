//! The last lines: how to count more, and the keys or, for a while, a message.

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget};
use unicode_width::UnicodeWidthStr;

use crate::model::{Nanos, SECOND};
use crate::text;
use crate::tui::keymap::{Action, Binding};
use crate::tui::theme;

const MESSAGE_TIME: Nanos = 8 * SECOND;
const MAX_MESSAGE_LINES: usize = 3;

#[derive(Debug)]
struct Message {
    text: String,
    /// The time in the stream until which it stays.
    until: Nanos,
}

#[derive(Debug, Default)]
pub struct Footer {
    /// How to unlock what this user cannot count.
    pub hint: Option<String>,
    message: Option<Message>,
}

impl Footer {
    pub fn say(&mut self, text: &str, now: Nanos) {
        self.message = Some(Message {
            text: text::plain(text).into_owned(),
            until: now + MESSAGE_TIME,
        });
    }

    pub fn dismiss(&mut self) {
        self.message = None;
    }

    /// True if a message has gone.
    pub fn expire(&mut self, now: Nanos) -> bool {
        self.message.take_if(|own| own.until < now).is_some()
    }

    /// A long message covers the hint too.
    pub fn height(&self, width: u16) -> u16 {
        let usual = 1 + usize::from(self.hint.is_some());
        self.message_lines(width).len().max(usual) as u16
    }

    fn message_lines(&self, width: u16) -> Vec<String> {
        let text = self.message.as_ref().map_or("", |message| &message.text);
        let mut lines = text::wrap(text, width.saturating_sub(2).into());
        lines.truncate(MAX_MESSAGE_LINES);
        lines
    }

    /// `bindings` are those that would do something now.
    pub fn draw(&self, bindings: Vec<&Binding>, area: Rect, buffer: &mut Buffer) {
        let inner = area.inner(Margin::new(1, 0));
        let message = self.message_lines(area.width).into_iter();
        let mut lines = Vec::from_iter(message.map(|line| Line::styled(line, theme::WARM)));
        if lines.is_empty() {
            lines.push(keys(bindings, inner.width));
        }
        if let Some(hint) = self
            .hint
            .as_ref()
            .filter(|_| lines.len() < area.height.into())
        {
            lines.insert(0, Line::styled(text::fit(hint, inner.width), theme::WARM));
        }
        Paragraph::new(lines).render(inner, buffer);
    }
}

/// As many as fit. Help and quit always do.
fn keys(mut bindings: Vec<&Binding>, width: u16) -> Line<'static> {
    const GAP: &str = "  ";
    bindings.retain(|binding| !binding.hint.is_empty());
    let width_of = |binding: &&Binding| binding.label.width() + 1 + binding.hint.len() + GAP.len();
    let may_go = |binding: &&Binding| !matches!(binding.action(), Action::Help | Action::Quit);
    while bindings.iter().map(width_of).sum::<usize>() > usize::from(width) + GAP.len()
        && let Some(last) = bindings.iter().rposition(may_go)
    {
        bindings.remove(last);
    }
    let mut line = Line::default();
    for binding in bindings {
        line.push_span(Span::styled(binding.label, theme::TITLE));
        line.push_span(Span::styled(
            format!(" {}{GAP}", binding.hint),
            theme::FAINT,
        ));
    }
    line
}
