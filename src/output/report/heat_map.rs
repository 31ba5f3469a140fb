//! Each CPU's usage over time, as a row of shaded cells.

use super::buckets::{Bucket, Buckets};
use super::frame::{Frame, LEFT, TOP, WIDTH, rows_per_label, side_label};
use crate::analysis::{Aggregator, NodeRows, Quantity, RowKind, Value, rows};
use crate::model::{Level, Nanos};

/// Above that of an idle CPU, which is the background.
const SHADES: usize = 8;
const MAX_CELLS: usize = 45_000;
const MAX_HEIGHT: f64 = 512.0;
const MAX_ROW_HEIGHT: f64 = 18.0;

/// A rectangle of the map: some CPUs over some time.
#[derive(Clone, Copy, Default)]
struct Cell {
    /// How much of its time was measured, from 0 to 1, and the usage weighted by that.
    measured: f64,
    weighted_usage: f64,
}

impl Cell {
    fn shade(self) -> Option<usize> {
        const MIN_MEASURED: f64 = 0.01;
        let usage = self.weighted_usage / self.measured;
        (self.measured > MIN_MEASURED).then(|| (usage / 100.0 * SHADES as f64).round() as usize)
    }
}

pub(super) fn draw(aggregator: &Aggregator, buckets: &Buckets, frame: &Frame) -> String {
    let cpus = &aggregator.header.machine.cpus;
    let columns = (MAX_CELLS / cpus.len()).clamp(8, WIDTH as usize);
    let paths = Paths::of(&cells_by_cpu(aggregator, buckets, columns));
    let row_height = (MAX_HEIGHT / cpus.len() as f64).clamp(1.0, MAX_ROW_HEIGHT);
    let height = row_height * cpus.len() as f64;
    let column_width = WIDTH / columns as f64;

    // The paths are in units of cells. The hatching undoes their scale, so that it keeps its angle.
    let mut plot = format!(
        "<pattern id=hatch width=6 height=6 patternUnits=userSpaceOnUse \
         patternTransform=\"scale({} {}) rotate(45)\"><path class=gap d=\"M3 0v6\"/></pattern>\
         <rect class=cold x={LEFT} y={TOP} width={WIDTH} height={height} />\
         <g transform=\"translate({LEFT} {TOP}) scale({column_width} {row_height})\">\
         <path stroke=\"url(#hatch)\" d=\"{}\"/>",
        1.0 / column_width,
        1.0 / row_height,
        paths.unmeasured
    );
    for shade in 1..=SHADES {
        plot += &format!(
            "<path class=heat opacity={} d=\"{}\"/>",
            shade as f64 / SHADES as f64,
            paths.by_shade[shade]
        );
    }
    plot += "</g>";
    for (row, cpu) in cpus.iter().enumerate().step_by(rows_per_label(row_height)) {
        plot += &side_label(
            TOP + row_height * (row as f64 + 0.5),
            &format!("cpu{}", cpu.id),
        );
    }
    frame.around("usage by CPU over time", &plot, height)
}

fn cells_by_cpu(aggregator: &Aggregator, buckets: &Buckets, columns: usize) -> Vec<Vec<Cell>> {
    let mut cells = vec![vec![Cell::default(); columns]; aggregator.header.machine.cpus.len()];
    for (&plan, totals) in &aggregator.plans {
        let mut rows = rows(&totals.compiled, Level::Cpu, NodeRows::Without);
        rows.retain(|row| row.kind == RowKind::Cpus(Level::Cpu));
        for row in rows {
            for bucket in buckets.of(plan) {
                let usage = row.value(&totals.compiled, &bucket.tally, Quantity::Usage);
                if let Some(usage) = usage.and_then(Value::get) {
                    spread(&mut cells[row.cpus[0]], bucket, usage, buckets.end);
                }
            }
        }
    }
    cells
}

/// Adds a bucket's usage to the cells that its time overlaps. The row of cells reaches to `end`.
fn spread(cells: &mut [Cell], bucket: &Bucket, usage: f64, end: Nanos) {
    let columns = cells.len() as f64;
    let column_of = |time: Nanos| time.min(end) as f64 / end as f64 * columns;
    let from = column_of(bucket.start);
    let to = column_of(bucket.tally.end);
    for (column, cell) in cells
        .iter_mut()
        .enumerate()
        .take(to.ceil() as usize)
        .skip(from as usize)
    {
        let overlap = to.min(column as f64 + 1.0) - from.max(column as f64);
        cell.weighted_usage += usage * overlap;
        cell.measured += overlap;
    }
}

/// SVG path data, with one stroke for each run of cells that look alike.
#[derive(Default)]
struct Paths {
    by_shade: [String; SHADES + 1],
    unmeasured: String,
}

impl Paths {
    fn of(cells_by_cpu: &[Vec<Cell>]) -> Self {
        let mut paths = Self::default();
        for (row, cells) in cells_by_cpu.iter().enumerate() {
            let mut column = 0;
            for run in cells.chunk_by(|a, b| a.shade() == b.shade()) {
                let path = match run[0].shade() {
                    Some(shade) => &mut paths.by_shade[shade],
                    None => &mut paths.unmeasured,
                };
                *path += &format!("M{column} {row}.5h{}", run.len());
                column += run.len();
            }
        }
        paths
    }
}
