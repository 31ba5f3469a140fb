//! Bars and sparklines.

use ratatui::style::Style;

use super::pen::Pen;
use super::theme;
use crate::app::{MARK, Trail, top};

/// A whole cell is a little lower than its line, so that the bars of neighbouring rows stay apart.
const WIDTHS: [char; 9] = [' ', '▏', '▎', '▍', '▌', '▋', '▊', '▉', '▇'];
pub(super) const HEIGHTS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// How many of `steps` a share from 0 to 1 fills.
pub(super) fn level(share: f32, steps: u16) -> u16 {
    (share.clamp(0.0, 1.0) * f32::from(steps) + 0.5) as u16
}

pub(super) fn bar(pen: &mut Pen, x: u16, y: u16, width: u16, share: f32) {
    let filled = level(share, 8 * width);
    for cell in 0..width {
        // The colour goes by place and not by value, so that a change rewrites only the bar's end.
        match filled.saturating_sub(8 * cell).min(8) {
            0 => pen.put(x + cell, y, '·', theme::FAINT),
            eighths => pen.put(
                x + cell,
                y,
                WIDTHS[usize::from(eighths)],
                theme::heat(f32::from(cell) / f32::from(width)),
            ),
        }
    }
}

/// Shares in percent, side by side.
pub(super) fn stack(
    pen: &mut Pen,
    x: u16,
    y: u16,
    width: u16,
    shares: impl Iterator<Item = (usize, f64)>,
) {
    let (mut sum, mut at) = (0.0, 0);
    for (part, share) in shares {
        sum += share as f32 / 100.0;
        let ((symbol, style), end) = (
            theme::STACK[part % theme::STACK.len()],
            level(sum, width).max(at),
        );
        pen.fill(x + at, y, end - at, symbol, style);
        at = end;
    }
    pen.fill(x + at, y, width - at, ' ', theme::PLAIN);
}

/// The newest point is at the right. Zero is the lowest step, and a gap is blank.
pub(super) fn sparkline(
    pen: &mut Pen,
    (x, y, width): (u16, u16, u16),
    trail: &Trail,
    top: f32,
    style: Style,
) {
    let mut points = trail.iter().rev();
    for x in (x..x + width).rev() {
        match points.next() {
            Some(&MARK) => pen.put(x, y, '┃', theme::WARM),
            Some(point) if !point.is_nan() => {
                pen.put(x, y, HEIGHTS[usize::from(1 + level(point / top, 7))], style)
            }
            _ => pen.put(x, y, ' ', theme::PLAIN),
        }
    }
}

/// A sparkline on a scale of its own.
pub(super) fn own_sparkline(pen: &mut Pen, place: (u16, u16, u16), trail: &Trail, style: Style) {
    sparkline(
        pen,
        place,
        trail,
        top(trail.iter().rev().take(place.2.into())),
        style,
    );
}
