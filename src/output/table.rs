//! `stat`'s table for people, and the summary that ends it.

use std::io::Write;

use super::stream::{Sheet, Style, closing_sheets};
use super::{Format, Grid, timestamp};
use crate::metrics::{Column, Ledger, Row, RowKind, Subject, Value};
use crate::model::{Exit, Header, Mark, Status, seconds};
use crate::text::{self, plain};

/// Headings are repeated after this many lines.
const PAGE: usize = 40;
const LEAST_WIDTH: usize = 8;

#[derive(Default)]
pub(super) struct Table {
    /// The plan and the number of columns that the last headings were for, and the lines since.
    headed: Option<(u32, usize)>,
    lines: usize,
    cell: String,
}

/// An estimate starts with `~` and a partial sum with `*`. A missing value is its status.
fn push_value<T: Copy>(out: &mut String, value: Option<Value<T>>, push: impl FnOnce(&mut String, T)) {
    match value.map(|value| (value.get(), value.status)) {
        Some((Some(number), status)) => {
            out.extend(status.and_then(Status::sign));
            push(out, number);
        }
        Some((None, status)) => out.push_str(status.map_or("", Status::name)),
        None => {}
    }
}

fn push_count(out: &mut String, value: Option<Value<u64>>) {
    push_value(out, value, |out, count| out.push_str(itoa::Buffer::new().format(count)));
}

impl Sheet<'_> {
    /// An event that feeds no metric is shown by its count.
    fn heading<'a>(&'a self, column: &'a Column) -> &'a str {
        match column.subject {
            Subject::Rate(event) => &self.account.scheme.plan.events[event].name,
            _ => &column.name,
        }
    }

    fn push_cell(&self, out: &mut String, row: &Row, column: &Column) {
        let scheme = &self.account.scheme;
        match column.subject {
            Subject::Rate(event) => push_count(out, row.count(scheme, self.tally, event)),
            subject => push_value(out, row.value(scheme, self.tally, subject), |out, value| {
                text::push_metric(out, &column.name, value)
            }),
        }
    }

    pub(super) fn title(&self) -> String {
        let (plan, tally) = (&self.account.scheme.plan, self.tally);
        let what = self.phase.map_or("Total".into(), |phase| format!("Phase '{}'", plain(phase)));
        let samples = if tally.samples == 1 { "sample" } else { "samples" };
        format!(
            "{what}, {} ({}): {} in {} {samples}",
            plain(&plan.preset),
            plan.mode.label(),
            text::time(seconds(tally.span)),
            tally.samples
        )
    }

    /// The metrics of each row; of a phase, only those of the whole.
    pub(super) fn metrics_grid(&self) -> Grid {
        let columns = &self.account.scheme.columns;
        let mut grid = Grid::new(
            ["row".to_owned()].into_iter().chain(columns.iter().map(|column| format!(">{}", self.heading(column)))),
        );
        for row in self
            .account
            .rows
            .iter()
            .filter(|row| self.phase.is_none() || matches!(row.kind, RowKind::All | RowKind::Target))
        {
            let cells = columns.iter().map(|column| {
                let mut cell = String::new();
                self.push_cell(&mut cell, row, column);
                cell
            });
            grid.push([row.id.clone()].into_iter().chain(cells));
        }
        grid
    }

    /// The counts of the first row: the target, or all CPUs.
    pub(super) fn counts_grid(&self) -> Grid {
        let (scheme, row) = (&self.account.scheme, &self.account.rows[0]);
        let mut grid =
            Grid::new([format!("event ({})", row.id), ">count".into(), ">per second".into(), ">counted for".into()]);
        for (index, event) in scheme.events() {
            let (Some(value), mut count, mut rate) =
                (row.count(scheme, self.tally, index), String::new(), String::new())
            else {
                continue;
            };
            push_count(&mut count, Some(value));
            push_value(&mut rate, row.value(scheme, self.tally, Subject::Rate(index)), text::push_short);
            grid.push([
                event.name.clone(),
                count,
                rate,
                row.seconds(scheme, self.tally, index).map(text::time).unwrap_or_default(),
            ]);
        }
        grid
    }
}

/// Each phase and each preset's totals.
pub fn summary(ledger: &Ledger) -> String {
    let (mut out, mut marked) = (String::new(), false);
    for sheet in closing_sheets(ledger) {
        let grids = [sheet.metrics_grid()].into_iter().chain(sheet.phase.is_none().then(|| sheet.counts_grid()));
        out += &format!("\n{}\n", sheet.title());
        for (at, grid) in grids.filter(|grid| grid.rows.len() > 1).enumerate() {
            marked |= grid.rows.iter().flatten().any(|cell| cell.starts_with(['~', '*']));
            out += &format!("{}{}", "\n".repeat(at), grid.render(Format::Table));
        }
    }
    if marked {
        out += &format!("\n~ {}\n* {}\n", Status::Scaled.meaning(), Status::Partial.meaning());
    }
    for cause in ledger.causes().iter() {
        out += &format!("\nNote: {}.\n", cause.explain());
    }
    out
}

fn right(out: &mut Vec<u8>, text: &str, width: usize) {
    out.resize(out.len() + 1 + width.saturating_sub(text.len()), b' ');
    out.extend(text.bytes());
}

impl Table {
    fn start_line(&mut self, out: &mut Vec<u8>, header: &Header, time: u64, row: &str) {
        header.timestamps.then(|| write!(out, "{} ", timestamp(header, time)));
        self.cell.clear();
        text::push_fixed(&mut self.cell, seconds(time), 3);
        right(out, &self.cell, LEAST_WIDTH);
        right(out, row, LEAST_WIDTH);
        self.lines += 1;
    }
}

impl Style for Table {
    fn header(&mut self, out: &mut Vec<u8>, header: &Header) {
        let target = header.target.iter().map(|target| format!(", following {target}")).collect::<String>();
        let soak = if header.soak { ", idle CPUs spin while only the kernel counts" } else { "" };
        let line = format!("# {}, {}, {}{target}{soak}", header.machine.model, header.backend, header.mode.label());
        out.extend(plain(&line).bytes().chain([b'\n']));
    }

    fn sheet(&mut self, out: &mut Vec<u8>, sheet: &Sheet) {
        let scheme = &sheet.account.scheme;
        let width = |column: &Column| {
            sheet.heading(column).len().max(if matches!(column.subject, Subject::Rate(_)) { 12 } else { LEAST_WIDTH })
        };
        let shape = Some((scheme.plan.id, scheme.columns.len()));
        if std::mem::replace(&mut self.headed, shape) != shape || self.lines >= PAGE {
            scheme.header.timestamps.then(|| write!(out, "{:25}", "timestamp"));
            ["time", "row"].iter().for_each(|heading| right(out, heading, LEAST_WIDTH));
            scheme.columns.iter().for_each(|column| right(out, &plain(sheet.heading(column)), width(column)));
            let _ = writeln!(out, "  # {}", plain(&scheme.plan.preset));
            self.lines = 0;
        }
        for row in &sheet.account.rows {
            self.start_line(out, &scheme.header, sheet.tally.time, &row.id);
            for column in &scheme.columns {
                self.cell.clear();
                sheet.push_cell(&mut self.cell, row, column);
                right(out, &self.cell, width(column));
            }
            out.truncate(out.trim_ascii_end().len());
            out.push(b'\n');
        }
    }

    fn mark(&mut self, out: &mut Vec<u8>, header: &Header, mark: &Mark) {
        self.start_line(out, header, mark.time, "mark");
        let _ = writeln!(out, " {}", plain(&mark.text));
    }

    fn exit(&mut self, out: &mut Vec<u8>, header: &Header, exit: &Exit) {
        self.start_line(out, header, exit.time, "exit");
        let _ = writeln!(out, " status {}", exit.status);
    }

    fn end(&mut self, out: &mut Vec<u8>, ledger: &Ledger) {
        out.extend(summary(ledger).bytes());
    }
}
