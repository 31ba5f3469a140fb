//! The columns of the tables: which metrics fit, and where each column stands.

use ratatui::layout::{Constraint, Rect};
use ratatui::style::Style;
use ratatui::text::Line;
use ratatui::widgets::Cell;
use unicode_width::UnicodeWidthStr;

use super::theme;
use crate::analysis::{Column, Quantity};
use crate::text;

/// Room for a sign and a figure such as `▲99.9%`, and for the longest label that is not cut.
const METRIC_WIDTHS: std::ops::RangeInclusive<u16> = 6..=17;

/// The columns of a table from left to right, each with what it shows and its width.
#[derive(Debug)]
pub struct Columns<T>(Vec<(T, u16)>);

impl<T> Default for Columns<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Copy + PartialEq> Columns<T> {
    /// A column without width is left out.
    pub fn push(&mut self, content: T, width: u16) {
        if width > 0 {
            self.0.push((content, width));
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (T, u16)> {
        self.0.iter().copied()
    }

    pub fn constraints(&self) -> impl Iterator<Item = Constraint> {
        self.iter().map(|(_, width)| Constraint::Length(width))
    }

    /// The column's part of a line of the table. It is empty if there is no such column.
    pub fn area_of(&self, content: T, line: Rect) -> Rect {
        let found = self.areas(line).find(|&(own, _)| own == content);
        found.map_or(Rect::ZERO, |(_, area)| area)
    }

    pub fn at(&self, x: u16, line: Rect) -> Option<T> {
        let mut areas = self.areas(line);
        let (content, _) = areas.find(|(_, area)| (area.x..area.right()).contains(&x))?;
        Some(content)
    }

    fn areas(&self, line: Rect) -> impl Iterator<Item = (T, Rect)> {
        self.iter().scan(line.x, move |x, (content, width)| {
            let area = Rect {
                x: *x,
                width,
                ..line
            };
            *x = x.saturating_add(width);
            Some((content, area.intersection(line)))
        })
    }
}

/// One of a plan's columns, by its index, that has found room.
#[derive(Clone, Copy, Debug)]
pub struct Fitted {
    pub index: usize,
    /// With the space before it.
    pub width: u16,
}

/// Chooses among the columns with these indices, and gives them in their own order. The `lead`
/// stays in any case, and the others fill the room, after `scrolled` of them have gone to the back.
pub fn fit_metrics(
    columns: &[Column],
    mut candidates: Vec<usize>,
    lead: Quantity,
    scrolled: usize,
    mut room: u16,
) -> Vec<Fitted> {
    const ROOMY: u16 = 50;
    let space = if room >= ROOMY { 2 } else { 1 };
    // The events that the user asked for by name come first, and the clock last.
    candidates.sort_by_key(|&index| match columns[index].quantity {
        quantity if quantity == lead => 0,
        Quantity::Rate(_) => 1,
        Quantity::Ghz => 3,
        _ => 2,
    });
    let has_lead = candidates.iter().any(|&own| columns[own].quantity == lead);
    let others = &mut candidates[usize::from(has_lead)..];
    others.rotate_left(scrolled % others.len().max(1));

    let mut fitted = Vec::new();
    for index in candidates {
        let label_width = columns[index].label.width().min(u16::MAX.into()) as u16;
        let width = space + label_width.clamp(*METRIC_WIDTHS.start(), *METRIC_WIDTHS.end());
        if width <= room || (columns[index].quantity == lead && room > 0) {
            fitted.push(Fitted {
                index,
                width: width.min(room),
            });
            room = room.saturating_sub(width);
        }
    }
    fitted.sort_by_key(|fitted| fitted.index);
    fitted
}

/// A heading over figures. The table is sorted by the one that has an arrow.
pub fn heading(label: &str, width: u16, is_sorted: bool, style: Style) -> Cell<'static> {
    let label = text::fit(label, width.saturating_sub(1));
    let line = if is_sorted {
        Line::styled(format!("↓{label}"), theme::TITLE)
    } else {
        Line::styled(label, style)
    };
    line.right_aligned().into()
}

/// The first of `count` rows to show in `room` lines, so that `selected` is among them and the
/// table moves as little as it can from `first`.
pub fn scrolled_to(selected: usize, first: usize, room: usize, count: usize) -> usize {
    let least = (selected + 1).saturating_sub(room.max(1));
    first.clamp(least, selected).min(count.saturating_sub(room))
}
