//! One file for each part of the screen. A panel owns its state, and draws itself whole.

pub mod chart;
pub mod cores;
pub mod footer;
pub mod header;
mod heat_map;
pub mod help;
pub mod output;
pub mod picker;
mod process_list;
pub mod processes;
pub mod rates;
pub mod save;
mod slot_lines;
pub mod slots;
pub mod tabs;
pub mod timeline;

use ratatui::layout::{Constraint, Rect};
use ratatui::style::Style;
use ratatui::text::Span;

use super::theme;
use super::widgets::PanelArea;
use crate::model::{Cause, Causes, Status};

/// The widest that a panel over the others gets.
const OVERLAY_WIDTH: u16 = 104;

/// The place of a panel that lies over the others, and has so many lines.
fn overlay_area(body: Rect, lines: usize) -> PanelArea {
    let height = lines.min(usize::from(body.height)) as u16 + 2;
    PanelArea::closed(body.centered(Constraint::Max(OVERLAY_WIDTH), Constraint::Max(height)))
}

/// The first column of a row.
fn cursor(is_selected: bool) -> Span<'static> {
    Span::styled(if is_selected { "▸" } else { " " }, theme::TITLE)
}

/// What a sign in a table means.
fn explain(status: Status, causes: Causes) -> (String, Style) {
    let cause = causes.iter().find(|own| own.statuses().contains(&status));
    let meaning = cause.map_or(status.meaning(), Cause::summary);
    let sign = status.sign().unwrap_or('–');
    let style = if status > Status::Waiting {
        theme::WARM
    } else {
        theme::FAINT
    };
    (format!("{sign} {}: {meaning}", status.name()), style)
}
