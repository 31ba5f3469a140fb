//! A value as a table shows it: a dash if it is missing, faint if it waits for its turn, and with a
//! sign if it needs care or is past a threshold.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::analysis::{Column, Flag, Value};
use crate::model::Status;
use crate::text;
use crate::tui::theme;

/// It is blank where the column does not apply.
pub fn figure(value: Option<Value>, column: &Column, style: Style) -> Line<'static> {
    let flag = value.and_then(|value| column.flag(value.last?));
    let style = flag.map_or(style, |_| theme::FLAGGED);
    figure_with(value, style, |text, number| {
        match flag {
            Some(Flag::High) => text.push('▲'),
            Some(Flag::Low) => text.push('▼'),
            None => {}
        }
        text::push_metric(text, &column.name, number);
    })
}

pub fn figure_with(
    value: Option<Value>,
    style: Style,
    push_number: impl FnOnce(&mut String, f64),
) -> Line<'static> {
    let Some(value) = value else {
        return Line::default();
    };
    let Some(number) = value.last else {
        return Span::styled("–", theme::FAINT).into_right_aligned_line();
    };
    let mut text = String::new();
    text.extend(value.status.and_then(Status::sign));
    push_number(&mut text, number);
    let style = value.get().map_or(theme::FAINT, |_| style);
    Span::styled(text, style).into_right_aligned_line()
}

/// Appends a share of time in whole percent, which is all that the eye follows.
pub fn usage_text(text: &mut String, percent: f64) {
    text::push_fixed(text, percent, 0);
    text.push('%');
}
