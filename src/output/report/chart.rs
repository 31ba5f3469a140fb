//! One column's value over time, as a line of steps. For a ratio, a band spans the values of the
//! rows.

use super::buckets::{Bucket, Buckets};
use super::frame::{Frame, LEFT, TOP, WIDTH, side_label};
use crate::analysis::{Column, PlanTotals, Quantity, Value};
use crate::model::Status;
use crate::text;

const HEIGHT: f64 = 110.0;

/// The first row's value in a bucket, and the range of all rows'.
struct Point<'a> {
    bucket: &'a Bucket,
    value: f64,
    lowest: f64,
    highest: f64,
}

/// The values at the bottom and the top of the plot.
#[derive(Clone, Copy)]
struct Scale {
    bottom: f64,
    top: f64,
}

impl Scale {
    fn y(self, value: f64) -> f64 {
        TOP + HEIGHT * (1.0 - (value - self.bottom) / (self.top - self.bottom))
    }
}

pub(super) fn draw(
    totals: &PlanTotals,
    column: &Column,
    buckets: &Buckets,
    frame: &Frame,
) -> String {
    let runs = match busy_streaks(totals, column.quantity, buckets) {
        Ok(runs) => runs,
        Err(status) => return format!("<p>No value: {}.\n", status.meaning()),
    };
    let mut scale = Scale {
        bottom: 0.0,
        top: 0.0,
    };
    for point in runs.iter().flatten() {
        scale.bottom = scale.bottom.min(point.lowest);
        scale.top = scale.top.max(point.highest);
    }
    scale.top = text::round_up(scale.top);

    let mut plot = String::new();
    for value in [scale.bottom, (scale.bottom + scale.top) / 2.0, scale.top] {
        plot += &format!(
            "<path class=rule d=\"M{LEFT} {:.0}h{WIDTH}\"/>",
            scale.y(value)
        );
        plot += &side_label(scale.y(value), &text::metric(&column.name, value));
    }
    let mut line = String::new();
    let mut band = String::new();
    for run in &runs {
        line += &line_path(run, scale, frame);
        if totals.compiled.is_ratio(column.quantity) {
            band += &band_path(run, scale, frame);
        }
    }
    plot += &format!("<path class=range d=\"{band}\"/><path class=line d=\"{line}\"/>");
    frame.around(&column.name, &plot, HEIGHT)
}

/// The points, split where time went uncounted or a value is missing. If there is none, the gravest
/// reason.
fn busy_streaks<'a>(
    totals: &PlanTotals,
    quantity: Quantity,
    buckets: &'a Buckets,
) -> Result<Vec<Vec<Point<'a>>>, Status> {
    let mut runs = Vec::new();
    let mut run: Vec<Point> = Vec::new();
    let mut gravest = None;
    for bucket in buckets.of(totals.plan().id) {
        let value = totals
            .leading_row()
            .value(&totals.compiled, &bucket.tally, quantity);
        gravest = gravest.max(value.and_then(|value| value.status));
        let number = value.and_then(Value::get);
        if run
            .last()
            .is_some_and(|last| number.is_none() || buckets.are_apart(last.bucket, bucket))
        {
            runs.push(std::mem::take(&mut run));
        }
        if let Some(number) = number {
            run.push(point(totals, quantity, bucket, number));
        }
    }
    if !run.is_empty() {
        runs.push(run);
    }
    if runs.is_empty() {
        return Err(gravest.unwrap_or(Status::Unsupported));
    }
    Ok(runs)
}

fn point<'a>(totals: &PlanTotals, quantity: Quantity, bucket: &'a Bucket, value: f64) -> Point<'a> {
    let compiled = &totals.compiled;
    let mut point = Point {
        bucket,
        value,
        lowest: value,
        highest: value,
    };
    if !compiled.is_ratio(quantity) {
        return point;
    }
    for row in totals
        .rows
        .iter()
        .filter(|row| !row.hardly_ran(compiled, &bucket.tally))
    {
        if let Some(of_row) = row
            .value(compiled, &bucket.tally, quantity)
            .and_then(Value::get)
        {
            point.lowest = point.lowest.min(of_row);
            point.highest = point.highest.max(of_row);
        }
    }
    point
}

/// A value holds from the start of its bucket to the end.
fn line_path(run: &[Point], scale: Scale, frame: &Frame) -> String {
    let mut path = String::new();
    for point in run {
        let y = scale.y(point.value);
        if path.is_empty() {
            path += &format!("M{:.0} {y:.1}", frame.x(point.bucket.start));
        } else {
            path += &format!("V{y:.1}");
        }
        path += &format!("H{:.0}", frame.x(point.bucket.tally.end));
    }
    path
}

/// Along the highest values, and back along the lowest.
fn band_path(run: &[Point], scale: Scale, frame: &Frame) -> String {
    let mut path = format!(
        "M{:.0} {:.0}",
        frame.x(run[0].bucket.start),
        scale.y(run[0].highest)
    );
    for point in run {
        path += &format!(
            "V{:.0}H{:.0}",
            scale.y(point.highest),
            frame.x(point.bucket.tally.end)
        );
    }
    for point in run.iter().rev() {
        path += &format!(
            "V{:.0}H{:.0}",
            scale.y(point.lowest),
            frame.x(point.bucket.start)
        );
    }
    path
}
