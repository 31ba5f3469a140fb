//! Past values in one line, the newest at the right.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::widgets::Widget;

use crate::analysis::Column;
use crate::text;
use crate::tui::theme;

pub const HEIGHTS: [&str; 8] = ["▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"];

/// One cell of a sparkline.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Point {
    Value(f32),
    Gap,
    Mark,
}

impl Point {
    pub fn value(&self) -> Option<f32> {
        match *self {
            Self::Value(value) => Some(value),
            Self::Gap | Self::Mark => None,
        }
    }
}

/// A round top for a scale that holds the values, and reaches at least `least`.
pub fn top_of(values: impl Iterator<Item = f32>, least: f64) -> f64 {
    /// A program that is always busy may read 102%, which must not take it a third down.
    const OVERSHOOT: f64 = 1.04;
    let highest = values.map(f64::from).fold(0.0, f64::max);
    text::round_up(least.max(highest / OVERSHOOT))
}

/// Unlike ratatui's, it tells a zero from a gap, shows marks, and grows from the right.
pub struct Sparkline<'a> {
    /// Newest first.
    points: &'a [Point],
    top: f64,
    style: Style,
    /// Values past its thresholds stand out.
    column: Option<&'a Column>,
}

impl<'a> Sparkline<'a> {
    pub fn new(points: &'a [Point], top: f64, style: Style) -> Self {
        Self {
            points,
            top,
            style,
            column: None,
        }
    }

    /// On a scale of its own.
    pub fn fitted(points: &'a [Point], style: Style) -> Self {
        let top = top_of(points.iter().filter_map(Point::value), 0.0);
        Self::new(points, top, style)
    }

    pub fn flagged_as(self, column: &'a Column) -> Self {
        Self {
            column: Some(column),
            ..self
        }
    }
}

impl Widget for Sparkline<'_> {
    fn render(self, area: Rect, buffer: &mut Buffer) {
        for (x, point) in (area.x..area.right()).rev().zip(self.points) {
            let (symbol, style) = match *point {
                Point::Gap => continue,
                Point::Mark => ("┃", theme::WARM),
                Point::Value(value) => {
                    let value = f64::from(value);
                    let step = (value / self.top).clamp(0.0, 1.0) * (HEIGHTS.len() - 1) as f64;
                    let flag = self.column.and_then(|column| column.flag(value));
                    let style = flag.map_or(self.style, |_| theme::HOT);
                    (HEIGHTS[step.round() as usize], style)
                }
            };
            buffer[(x, area.y)].set_symbol(symbol).set_style(style);
        }
    }
}
