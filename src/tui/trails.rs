//! The past values of some rows, for sparklines and charts.

use std::collections::VecDeque;

use super::view::View;
use super::widgets::Point;
use crate::analysis::{Quantity, Tally};
use crate::model::{Interval, Nanos, PlanId};

/// Of a large machine, only as many samples are gone through as a key's answer has time for. This
/// is their number times the plan's groups and rows.
const AFFORDABLE: usize = 100_000;
const LEAST_SAMPLES: usize = 40;
/// The usual length of a sample is taken from the last so many.
const RECENT_SAMPLES: usize = 9;

/// One quantity of one row, which is given by its index.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Series {
    pub row: usize,
    pub quantity: Quantity,
}

/// When a sample was taken.
#[derive(Clone, Copy, Debug)]
pub struct Period {
    pub start: Nanos,
    pub end: Nanos,
    /// A mark was set between the end of the sample before and its own.
    pub is_marked: bool,
}

/// The values of its series, oldest first.
#[derive(Debug, Default)]
pub struct Trails {
    plan: Option<PlanId>,
    /// The number of the plan's rows, which changes when they are grouped anew.
    rows: usize,
    series: Vec<Series>,
    capacity: usize,
    tally: Tally,
    periods: VecDeque<Period>,
    values: Vec<VecDeque<Option<f32>>>,
    /// The usual time from one sample of the plan to its next.
    step: Nanos,
}

impl Trails {
    /// Takes in the samples up to the one on the screen. It starts over if the series have changed.
    pub fn update(&mut self, view: &View, series: Vec<Series>, capacity: usize) {
        let plan = view.plan();
        let is_continued = self.plan == Some(plan.id)
            && self.rows == view.rows.len()
            && self.series == series
            && self.capacity == capacity
            && self.tally.end <= view.sample.end;
        if !is_continued {
            *self = Self {
                plan: Some(plan.id),
                rows: view.rows.len(),
                values: vec![VecDeque::new(); series.len()],
                series,
                capacity,
                ..Self::default()
            };
        }
        let affordable = AFFORDABLE / (plan.groups.len() + view.rows.len());
        let newest_first = view.samples.history.of(plan.id).rev();
        let missing: Vec<&Interval> = newest_first
            .skip_while(|interval| interval.end > view.sample.end)
            .take_while(|interval| interval.end > self.tally.end)
            .take(capacity.min(affordable.max(LEAST_SAMPLES)))
            .collect();
        for interval in missing.into_iter().rev() {
            self.add(view, interval);
        }
        self.step = self.usual_length() * view.samples.counting.len().max(1) as Nanos;
    }

    pub fn clear(&mut self) {
        self.plan = None;
    }

    fn add(&mut self, view: &View, interval: &Interval) {
        let previous_end = self.periods.back().map_or(Nanos::MAX, |last| last.end);
        let marks = view.samples.marks.iter().rev().map(|mark| mark.time);
        let mut marks_since = marks.take_while(|&time| time >= previous_end);
        self.periods.push_back(Period {
            start: interval.start(),
            end: interval.end,
            is_marked: marks_since.any(|time| time < interval.end),
        });
        self.tally.replace(view.compiled, interval);
        for (series, values) in self.series.iter().zip(&mut self.values) {
            let value = view.value_in(&self.tally, &view.rows[series.row], series.quantity);
            values.push_back(value.and_then(|value| Some(value.last? as f32)));
        }
        if self.periods.len() > self.capacity {
            self.periods.pop_front();
            for values in &mut self.values {
                values.pop_front();
            }
        }
    }

    /// To two digits, so that a late tick does not stretch a chart.
    fn usual_length(&self) -> Nanos {
        let recent = self.periods.iter().rev().take(RECENT_SAMPLES);
        let mut lengths: Vec<Nanos> = recent.map(|own| own.end - own.start).collect();
        lengths.sort_unstable();
        let median = lengths.get(lengths.len() / 2).map_or(1, |&own| own.max(1));
        let unit = 10u64.pow(median.ilog10().saturating_sub(1));
        (median + unit / 2) / unit * unit
    }

    pub fn step(&self) -> Nanos {
        self.step.max(1)
    }

    /// The samples of the series with this index, newest first. Each reaches back to the one
    /// before, unless another preset was counted in between for longer than its turn.
    pub fn samples(&self, index: usize) -> impl Iterator<Item = (Period, Option<f32>)> {
        let values = self.values.get(index).into_iter().flatten().rev();
        let places = (0..self.periods.len()).rev();
        places.zip(values).map(|(place, &value)| {
            let mut period = self.periods[place];
            if let Some(earlier) = place.checked_sub(1).map(|place| self.periods[place])
                && period.start < earlier.end + self.step()
            {
                period.start = earlier.end;
            }
            (period, value)
        })
    }

    /// A point for each cell of a sparkline, newest first. Time without samples stays blank.
    pub fn points(&self, index: usize, width: u16) -> Vec<Point> {
        let width = usize::from(width);
        // In a flood of marks, they would hide the values.
        let recent = self.periods.iter().rev().take(width);
        let shows_marks = recent.filter(|period| period.is_marked).count() <= width / 4;
        let mut points = Vec::with_capacity(width + 1);
        let mut later_start = None;
        for (period, value) in self.samples(index) {
            let gap = later_start.map_or(0, |start: Nanos| start.saturating_sub(period.end));
            let blanks = (gap / self.step()).min(width as Nanos) as usize;
            points.resize(points.len() + blanks, Point::Gap);
            points.push(value.map_or(Point::Gap, Point::Value));
            if period.is_marked && shows_marks {
                points.push(Point::Mark);
            }
            later_start = Some(period.start);
            if points.len() >= width {
                break;
            }
        }
        points.truncate(width);
        points
    }
}
