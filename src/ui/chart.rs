//! The selected row's headline over time, where the table leaves room.

use super::bars::{HEIGHTS, level};
use super::pen::Pen;
use super::theme;
use crate::analysis::PlanTotals;
use crate::app::{MARK, State};
use crate::text;

pub(super) fn draw(pen: &mut Pen, state: &State, totals: &PlanTotals) {
    let (view, Some(row)) = (&state.view, state.selected_row()) else {
        return;
    };
    let (column, (trail, length, top)) = (&totals.compiled.columns[view.lead], &view.chart);
    let area = pen.panel(
        view.areas.chart,
        format_args!("{} · {}", column.label, row.id),
        false,
    );
    if area.is_empty() {
        return;
    }
    if pen.all {
        pen.right(
            area.x - 1,
            area.y,
            6,
            &text::metric(&column.name, (*top).into()),
            theme::FAINT,
        );
        pen.right(area.x - 1, area.bottom() - 1, 6, "0", theme::FAINT);
        pen.edge(view.areas.chart, &column.about, theme::FAINT, theme::FAINT);
    }
    let length = trail.len().min(*length);
    let points = (area.x + 6..).zip(trail.range(trail.len() - length..));
    for (x, &point) in points.skip(if pen.all { 0 } else { length.saturating_sub(1) }) {
        let eighths = if point.is_finite() {
            level(point / top, 8 * area.height).max(1)
        } else {
            0
        };
        for (step, y) in (0..).zip((area.y..area.bottom()).rev()) {
            match eighths.saturating_sub(8 * step).min(8) {
                _ if point == MARK => pen.put(x, y, '┃', theme::WARM),
                0 => break,
                filled => pen.put(x, y, HEIGHTS[usize::from(filled)], theme::ACCENT),
            }
        }
    }
}
