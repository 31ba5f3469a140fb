//! The SVG around each plot: the time axis and the marks. Colours are CSS classes, so that they
//! follow the reader's theme.

use super::html::escaped;
use crate::model::{Mark, Nanos, seconds};
use crate::text;

/// The plot's place in the picture, in SVG units.
pub(super) const LEFT: f64 = 56.0;
pub(super) const TOP: f64 = 16.0;
pub(super) const WIDTH: f64 = 920.0;
const PICTURE_WIDTH: f64 = 1000.0;
const AXIS_HEIGHT: f64 = 20.0;
/// From the top of a line of text to its baseline, and from its middle.
const TEXT_HEIGHT: f64 = 14.0;
const HALF_A_LETTER: f64 = 4.0;
const LETTER_WIDTH: f64 = 7.0;
const MAX_MARK_LETTERS: f64 = 40.0;
const MAX_TIME_STEPS: u8 = 8;

pub(super) struct Frame<'a> {
    /// The time at the plot's right edge.
    pub end: Nanos,
    pub marks: &'a [Mark],
}

/// A label to the left of the plot, centred on `y`.
pub(super) fn side_label(y: f64, label: &str) -> String {
    format!(
        "<text class=end x={} y={:.0}>{}</text>",
        LEFT - 6.0,
        y + HALF_A_LETTER,
        escaped(label)
    )
}

/// How many rows of this height one side label needs.
pub(super) fn rows_per_label(row_height: f64) -> usize {
    (TEXT_HEIGHT / row_height).ceil() as usize
}

impl Frame<'_> {
    pub fn x(&self, time: Nanos) -> f64 {
        LEFT + WIDTH * time.min(self.end) as f64 / self.end as f64
    }

    /// The whole picture. `name` is for screen readers.
    pub fn around(&self, name: &str, plot: &str, height: f64) -> String {
        let bottom = TOP + height;
        format!(
            "<svg viewBox=\"0 0 {PICTURE_WIDTH} {}\" role=img aria-label=\"{}\">{plot}{}{}</svg>\n",
            bottom + AXIS_HEIGHT,
            escaped(name),
            self.time_axis(bottom),
            self.mark_lines(bottom)
        )
    }

    fn time_axis(&self, bottom: f64) -> String {
        let end = seconds(self.end);
        let step = time_step(end);
        let mut svg = String::new();
        for time in (0..=MAX_TIME_STEPS)
            .map(|steps| f64::from(steps) * step)
            .filter(|&time| time <= end)
        {
            let label = if time == 0.0 {
                "0".into()
            } else {
                text::time(time)
            };
            svg += &format!(
                "<text class=middle x={:.0} y={}>{label}</text>",
                LEFT + WIDTH * time / end,
                bottom + TEXT_HEIGHT
            );
        }
        svg
    }

    /// Each has as much of its text as fits before the next.
    fn mark_lines(&self, bottom: f64) -> String {
        let mut svg = String::new();
        for (index, mark) in self.marks.iter().enumerate() {
            let x = self.x(mark.time);
            let next_x = self
                .marks
                .get(index + 1)
                .map_or(PICTURE_WIDTH, |next| self.x(next.time));
            svg += &format!("<path class=mark d=\"M{x:.0} 2V{bottom}\"/>");
            let letters = ((next_x - x) / LETTER_WIDTH).min(MAX_MARK_LETTERS) as usize;
            let label: String = mark.text.chars().take(letters).collect();
            if !label.is_empty() {
                svg += &format!(
                    "<text class=label x={:.0} y=11>{}</text>",
                    x + 3.0,
                    escaped(&label)
                );
            }
        }
        svg
    }
}

/// The seconds between two labels. Past a minute or so, they are round on a clock and not in tens.
fn time_step(end: f64) -> f64 {
    const CLOCK_STEPS: [f64; 11] = [
        15.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1800.0, 3600.0, 7200.0, 21600.0, 86400.0,
    ];
    let least = end / f64::from(MAX_TIME_STEPS);
    match CLOCK_STEPS.into_iter().find(|&step| step >= least) {
        Some(step) if least > 10.0 => step,
        _ => text::round_up(least),
    }
}
