//! The report's SVG. Its colours are CSS classes, so that it follows the reader's light or dark theme.

use std::fmt::Write;

use super::buckets::{Bucket, Buckets};
use super::escaped;
use crate::metrics::{Account, Column, Ledger, RowKind, Subject, rows};
use crate::model::{Level, Mark, Status, seconds};
use crate::text;

const LEFT: f64 = 56.0;
const WIDTH: f64 = 920.0;
const TOP: f64 = 16.0;
const SHADES: usize = 8;
/// The heat map has at most about this many cells.
const MAX_CELLS: usize = 45_000;

fn x(buckets: &Buckets, time: u64) -> f64 {
    LEFT + WIDTH * time.min(buckets.end) as f64 / buckets.end as f64
}

/// Puts a time axis and the marks around a plot.
fn frame(name: &str, plot: &str, height: f64, buckets: &Buckets, marks: &[Mark]) -> String {
    let (bottom, name) = (TOP + height, escaped(name));
    let mut svg = format!("<svg viewBox=\"0 0 1000 {}\" role=img aria-label=\"{name}\">{plot}", bottom + 20.0);
    let end = seconds(buckets.end);
    let clock_steps = [15.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1800.0, 3600.0, 7200.0, 21600.0, 86400.0];
    let step =
        clock_steps.into_iter().find(|&step| end > 80.0 && step >= end / 8.0).unwrap_or(text::round_up(end / 8.0));
    for time in (0..=8).map(|tick| f64::from(tick) * step).filter(|&time| time <= end) {
        let label = if time == 0.0 { "0".into() } else { text::time(time) };
        let _ = write!(svg, "<text class=middle x={:.0} y={}>{label}</text>", LEFT + WIDTH * time / end, bottom + 14.0);
    }
    for (at, mark) in marks.iter().enumerate() {
        let (left, room) = (x(buckets, mark.time), marks.get(at + 1).map_or(1000.0, |next| x(buckets, next.time)));
        let _ = write!(svg, "<path class=mark d=\"M{left:.0} 2V{bottom}\"/>");
        let label: String = mark.text.chars().take(((room - left) / 7.0).min(40.0) as usize).collect();
        (!label.is_empty())
            .then(|| write!(svg, "<text class=label x={:.0} y=11>{}</text>", left + 3.0, escaped(&label)));
    }
    svg + "</svg>\n"
}

pub(super) fn heat_map(ledger: &Ledger, buckets: &Buckets, marks: &[Mark]) -> String {
    let cpus = &ledger.header.machine.cpus;
    let columns = (MAX_CELLS / cpus.len()).clamp(8, WIDTH as usize);
    // By CPU and column: usage times the time measured, and that time.
    let mut cells = vec![(0.0, 0.0); cpus.len() * columns];
    let column_of = |time: u64| time.min(buckets.end) as f64 / buckets.end as f64 * columns as f64;
    for (account, own) in ledger.accounts.iter().zip(&buckets.of) {
        for row in rows(&account.scheme, Level::Cpu, false).iter().filter(|row| row.kind == RowKind::Cpus(Level::Cpu)) {
            for bucket in own {
                let Some(usage) =
                    row.value(&account.scheme, &bucket.tally, Subject::Usage).and_then(|usage| usage.get())
                else {
                    continue;
                };
                let (from, to) = (column_of(bucket.start), column_of(bucket.tally.time));
                for column in from as usize..(to.ceil() as usize).min(columns) {
                    let (cell, share) = (
                        &mut cells[row.cpus[0] * columns + column],
                        to.min(column as f64 + 1.0) - from.max(column as f64),
                    );
                    *cell = (cell.0 + usage * share, cell.1 + share);
                }
            }
        }
    }
    let mut paths = vec![String::new(); SHADES + 2];
    for (row, cells) in cells.chunks(columns).enumerate() {
        let shade = |cell: &(f64, f64)| {
            if cell.1 > 0.01 { (cell.0 / cell.1 / 100.0 * SHADES as f64).round() as usize } else { SHADES + 1 }
        };
        let mut column = 0;
        for run in cells.chunk_by(|a, b| shade(a) == shade(b)) {
            let _ = write!(paths[shade(&run[0])], "M{column} {row}.5h{}", run.len());
            column += run.len();
        }
    }
    let line = (512.0 / cpus.len() as f64).clamp(1.0, 18.0);
    let (height, stretch) = (line * cpus.len() as f64, WIDTH / columns as f64);
    let mut plot = format!(
        "<pattern id=hatch width=6 height=6 patternUnits=userSpaceOnUse patternTransform=\"scale({} {}) rotate(45)\">\
         <path class=gap d=\"M3 0v6\"/></pattern><rect class=cold x={LEFT} y={TOP} width={WIDTH} height={height} />\
         <g transform=\"translate({LEFT} {TOP}) scale({stretch} {line})\"><path stroke=\"url(#hatch)\" d=\"{}\"/>",
        1.0 / stretch,
        1.0 / line,
        paths[SHADES + 1]
    );
    for (shade, path) in paths.iter().enumerate().take(SHADES + 1).skip(1) {
        let _ = write!(plot, "<path class=heat opacity={} d=\"{path}\"/>", shade as f64 / SHADES as f64);
    }
    plot += "</g>";
    for (row, cpu) in cpus.iter().enumerate().step_by((14.0 / line).ceil() as usize) {
        let _ = write!(
            plot,
            "<text class=end x={} y={:.0}>cpu{}</text>",
            LEFT - 6.0,
            TOP + line * (row as f64 + 0.5) + 4.0,
            cpu.id
        );
    }
    frame("usage by CPU over time", &plot, height, buckets, marks)
}

pub(super) fn chart(account: &Account, index: usize, column: &Column, buckets: &Buckets, marks: &[Mark]) -> String {
    const HEIGHT: f64 = 110.0;
    let (scheme, mut points, mut reason) = (&account.scheme, Vec::<(&Bucket, Option<[f64; 3]>)>::new(), None);
    for bucket in &buckets.of[index] {
        let value = account.rows[0].value(scheme, &bucket.tally, column.subject);
        reason = reason.max(value.and_then(|value| value.status));
        let rows = account.rows.iter().filter(|_| scheme.is_ratio(column.subject));
        let busy = rows.filter(|row| !row.hardly_ran(scheme, &bucket.tally));
        let others = busy.filter_map(|row| row.value(scheme, &bucket.tally, column.subject)?.get());
        let whole = value.and_then(|value| value.get());
        points.push((
            bucket,
            whole.map(|whole| {
                others.fold([whole; 3], |[whole, low, high], other| [whole, low.min(other), high.max(other)])
            }),
        ));
    }
    let (low, high) = points
        .iter()
        .filter_map(|point| point.1)
        .fold((0.0f64, None::<f64>), |(low, high), point| (low.min(point[1]), Some(high.unwrap_or(0.0).max(point[2]))));
    let Some(high) = high.map(text::round_up) else {
        return format!("<p>No value: {}.\n", reason.unwrap_or(Status::Unsupported).meaning());
    };
    let y = |value: f64| TOP + HEIGHT * (1.0 - (value - low) / (high - low));
    let mut plot = String::new();
    for value in [low, (low + high) / 2.0, high] {
        let (level, label) = (y(value), escaped(&text::metric(&column.name, value)));
        let _ = write!(
            plot,
            "<path class=rule d=\"M{LEFT} {level:.0}h{WIDTH}\"/><text class=end x={} y={:.0}>{label}</text>",
            LEFT - 6.0,
            level + 4.0
        );
    }
    let (mut line, mut band) = (String::new(), String::new());
    for run in points.chunk_by(|a, b| a.1.is_some() && b.1.is_some() && !buckets.apart(a.0, b.0)) {
        // A value holds from the start of its samples to their end.
        let edge = |part: usize| {
            let steps = run.iter().filter_map(move |(bucket, values)| Some((bucket, y(values.as_ref()?[part]))));
            steps.map(|(bucket, level)| (x(buckets, bucket.start), x(buckets, bucket.tally.time), level))
        };
        for (at, (from, to, level)) in edge(0).enumerate() {
            let _ = if at == 0 {
                write!(line, "M{from:.0} {level:.1}H{to:.0}")
            } else {
                write!(line, "V{level:.1}H{to:.0}")
            };
        }
        if let Some((from, _, level)) = edge(2).next().filter(|_| scheme.is_ratio(column.subject)) {
            let _ = write!(band, "M{from:.0} {level:.0}");
            band.extend(edge(2).map(|(_, to, level)| format!("V{level:.0}H{to:.0}")));
            band.extend(edge(1).rev().map(|(from, _, level)| format!("V{level:.0}H{from:.0}")));
        }
    }
    let _ = write!(plot, "<path class=range d=\"{band}\"/><path class=line d=\"{line}\"/>");
    frame(&column.name, &plot, HEIGHT, buckets, marks)
}
