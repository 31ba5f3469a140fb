//! The selected row's headline over time and, where there is room, its usage beside it.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Color;
use ratatui::symbols::Marker;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use ratatui::widgets::canvas::{Canvas, Painter, Shape};

use crate::analysis::{Column, Quantity, Row};
use crate::model::{MILLISECOND, Nanos, seconds};
use crate::text;
use crate::tui::theme;
use crate::tui::trails::{Series, Trails};
use crate::tui::view::View;
use crate::tui::widgets::{Frame, PanelArea, top_of};

const WIDTH_FOR_TWO: u16 = 100;
/// For the figures of the scale, and a space.
const SCALE_WIDTH: u16 = 6;
/// The dots of a braille sign. A sample is one dot wide.
const DOTS_ACROSS: usize = 2;
const DOTS_DOWN: usize = 4;
const CELLS_BETWEEN_TIMES: usize = 10;
/// The chart is the dearest panel, and a sample moves it by only one dot. So at short intervals it
/// advances by several samples at once: those of this time, up to a limit.
const STRIDE: Nanos = 500 * MILLISECOND;
const MOST_SAMPLES_IN_A_STRIDE: Nanos = 8;

/// What the picture depends on, between two keys.
#[derive(Debug, Default, PartialEq)]
pub struct Showing {
    /// The time at the right edge.
    end: Nanos,
    step: Nanos,
    plots: Vec<(usize, PanelArea)>,
}

#[derive(Debug, Default)]
pub struct Chart {
    /// Each has the index of its column.
    plots: Vec<(usize, PanelArea)>,
    pub trails: Trails,
}

impl Chart {
    /// `row` is the index of the selected one.
    pub fn arrange(&mut self, view: &View, row: usize, area: PanelArea) {
        const USAGE: usize = 0;
        let has = |column: usize| {
            let quantity = view.compiled.columns[column].quantity;
            view.value(&view.rows[row], quantity).is_some()
        };
        self.plots = if view.lead == USAGE || !has(view.lead) {
            vec![(USAGE, area)]
        } else if area.rect.width < WIDTH_FOR_TWO || !has(USAGE) {
            vec![(view.lead, area)]
        } else {
            let [left, right] = area.split(Layout::horizontal([Constraint::Fill(1); 2]));
            vec![(USAGE, left), (view.lead, right)]
        };
        let series = self.plots.iter().map(|&(column, _)| Series {
            row,
            quantity: view.compiled.columns[column].quantity,
        });
        let samples = DOTS_ACROSS * usize::from(area.rect.width) / self.plots.len();
        self.trails.update(view, series.collect(), samples);
    }

    pub fn showing(&self, view: &View) -> Showing {
        Showing {
            end: self.end(view),
            step: self.trails.step(),
            plots: self.plots.clone(),
        }
    }

    /// A view that may stand still, as a replay does at its end, has every sample.
    fn end(&self, view: &View) -> Nanos {
        let (here, step) = (view.samples.here(), self.trails.step());
        let samples = (STRIDE / step).min(MOST_SAMPLES_IN_A_STRIDE);
        if samples < 2 || view.samples.replay.is_some() || view.samples.is_paused() {
            return here;
        }
        here - here % (samples * step)
    }

    pub fn draw(&self, view: &View, row: &Row, buffer: &mut Buffer) {
        for (index, &(column, area)) in self.plots.iter().enumerate() {
            let column = &view.compiled.columns[column];
            let about = (column.quantity != Quantity::Usage && !column.about.is_empty())
                .then(|| (column.about.clone(), theme::FAINT));
            Frame::new(
                &text::fit(&column.label, area.rect.width / 2),
                &view.label(row),
            )
            .note(about)
            .draw(area, buffer);
            self.draw_plot(view, index, column, area.inner(), buffer);
        }
    }

    fn draw_plot(
        &self,
        view: &View,
        index: usize,
        column: &Column,
        area: Rect,
        buffer: &mut Buffer,
    ) {
        let [above, below] = area.layout(&Layout::vertical([
            Constraint::Fill(1),
            Constraint::Length(1),
        ]));
        let beside_scale =
            Layout::horizontal([Constraint::Length(SCALE_WIDTH), Constraint::Fill(1)]);
        let [scale, plot] = above.layout(&beside_scale);
        let [_, times] = below.layout(&beside_scale);

        let axis = TimeAxis {
            end: self.end(view),
            step: self.trails.step(),
            dots: DOTS_ACROSS * usize::from(plot.width),
        };
        let mut values = vec![None; axis.dots];
        let mut marks = Vec::new();
        for (period, value) in self.trails.samples(index) {
            let dots = axis.dot_at(period.start)..axis.dot_at(period.end);
            if period.is_marked && dots.start > 0 {
                marks.push(dots.start / DOTS_ACROSS);
            }
            values[dots].fill(value);
        }
        let top = top_of(values.iter().flatten().copied(), column.least_top());
        let mountain = Mountain {
            values,
            top,
            column,
            height: DOTS_DOWN * usize::from(plot.height),
        };
        Canvas::default()
            .marker(Marker::Braille)
            .paint(|context| context.draw(&mountain))
            .render(plot, buffer);
        draw_scale(column, top, scale, buffer);
        axis.draw(&marks, times, buffer);
    }
}

/// The top, the bottom and, in between, a threshold.
fn draw_scale(column: &Column, top: f64, area: Rect, buffer: &mut Buffer) {
    let threshold = column.thresholds.high.or(column.thresholds.low);
    let labels = [(0.0, theme::FAINT), (top, theme::FAINT)];
    for (value, style) in threshold
        .map(|own| (own, theme::HOT))
        .into_iter()
        .chain(labels)
    {
        let line = ((1.0 - value / top) * f64::from(area.height)) as u16;
        let line = line.min(area.height.saturating_sub(1));
        let mut label = text::round_figure(value);
        if value > 0.0 && text::is_percentage(&column.name) {
            label.push('%');
        }
        if let Some(area) = area.rows().nth(line.into()) {
            let width = usize::from(SCALE_WIDTH - 1);
            Span::styled(format!("{label:>width$}"), style).render(area, buffer);
        }
    }
}

/// The right edge is the time on the screen, and each dot a step before it.
struct TimeAxis {
    end: Nanos,
    step: Nanos,
    dots: usize,
}

impl TimeAxis {
    /// How many dots lie to the left of that time.
    fn dot_at(&self, time: Nanos) -> usize {
        let steps_ago = (self.end.saturating_sub(time) + self.step / 2) / self.step;
        self.dots.saturating_sub(steps_ago as usize)
    }

    /// `marks` are given by their cells.
    fn draw(&self, marks: &[usize], area: Rect, buffer: &mut Buffer) {
        let most_labels = 6;
        let spacing = usize::from(area.width / most_labels).next_multiple_of(CELLS_BETWEEN_TIMES);
        let room = usize::from(area.width).saturating_sub(CELLS_BETWEEN_TIMES / 2);
        for cells_ago in (0..room).step_by(spacing.max(CELLS_BETWEEN_TIMES)) {
            let label = match self.step.saturating_mul((DOTS_ACROSS * cells_ago) as Nanos) {
                0 => "now".into(),
                ago => format!("-{}", text::time(seconds(ago))),
            };
            let until_there = Rect {
                width: area.width - cells_ago as u16,
                ..area
            };
            Line::from(Span::styled(label, theme::FAINT))
                .right_aligned()
                .render(until_there, buffer);
        }
        for &cell in marks.iter().filter(|&&cell| cell < area.width.into()) {
            buffer[(area.x + cell as u16, area.y)]
                .set_symbol("┃")
                .set_style(theme::WARM);
        }
    }
}

/// The area under a value for each column of dots. Where there is none it stays blank.
struct Mountain<'a> {
    values: Vec<Option<f32>>,
    top: f64,
    column: &'a Column,
    /// In dots.
    height: usize,
}

impl Mountain<'_> {
    fn colour_of(&self, value: f64) -> Color {
        if self.column.flag(value).is_some() {
            theme::RED
        } else if self.column.quantity == Quantity::Usage {
            theme::GREEN
        } else {
            theme::BLUE
        }
    }
}

impl Shape for Mountain<'_> {
    fn draw(&self, painter: &mut Painter) {
        for (x, value) in self.values.iter().enumerate() {
            let Some(value) = value.map(f64::from) else {
                continue;
            };
            // A zero has the lowest dot, which tells it from a gap.
            let dots = ((value / self.top * self.height as f64).round() as usize).max(1);
            let colour = self.colour_of(value);
            for y in self.height.saturating_sub(dots)..self.height {
                painter.paint(x, y, colour);
            }
        }
    }
}
