//! The heat map. Each cell shows its value by height as well as by colour.

use ratatui::layout::Rect;
use ratatui::style::Modifier;

use super::bars::{HEIGHTS, level};
use super::pen::Pen;
use super::theme;
use crate::analysis::PlanTotals;
use crate::app::State;
use crate::text;

pub(super) fn draw(pen: &mut Pen, state: &State, totals: &PlanTotals, area: Rect) {
    let view = &state.view;
    let Some(map) = view.heat.as_ref().filter(|_| !area.is_empty()) else {
        return;
    };
    let selected = view.order[view.selected];
    // Where even the densest map is too large, it follows the cursor.
    let cursor_line = map
        .cells
        .iter()
        .find(|cell| cell.0 == selected)
        .map_or(0, |cell| cell.2);
    let (first, top) = (
        (cursor_line + 1).saturating_sub(area.height),
        area.y + u16::from(map.lines < area.height),
    );
    let line = |y: u16| {
        y.checked_sub(first)
            .map(|y| top + y)
            .filter(|&y| y < area.bottom())
    };
    for (label, x, y) in map.labels.iter().filter(|_| pen.all).collect::<Vec<_>>() {
        line(*y)
            .into_iter()
            .for_each(|y| _ = pen.text(area.x + x, y, area.width, label, theme::FAINT));
    }
    let name = &totals.compiled.columns[if state.heat_by_headline { view.lead } else { 0 }].name;
    for (&(row, x, y), &value) in map.cells.iter().zip(&view.heat_values.0) {
        let (Some(y), x) = (line(y), area.x + x) else {
            continue;
        };
        let (symbol, mut style) = match value.map(|value| value / view.heat_values.1) {
            None => ('–', theme::FAINT),
            Some(..0.03) => ('·', theme::FAINT),
            Some(share) => (
                HEIGHTS[usize::from(level(share, 8).max(1))],
                theme::heat(share),
            ),
        };
        let chosen = row == selected;
        match map.cell_width {
            13 => {
                let id = totals.rows[row].id.trim_start_matches("cpu");
                pen.right(
                    x,
                    y,
                    5,
                    id,
                    if chosen { theme::CHOSEN } else { theme::FAINT },
                );
                pen.put(x + 6, y, symbol, style);
                let build = |text: &mut String| {
                    value
                        .into_iter()
                        .for_each(|value| text::push_metric(text, name, value.into()))
                };
                pen.with(build, |pen, text| {
                    pen.right(x + 7, y, 6, text, theme::PLAIN)
                });
            }
            width => {
                chosen.then(|| style = style.add_modifier(Modifier::REVERSED));
                pen.fill(
                    x,
                    y,
                    (width - 1).max(1),
                    if chosen && symbol == '█' {
                        '▇'
                    } else {
                        symbol
                    },
                    style,
                );
            }
        }
    }
}
