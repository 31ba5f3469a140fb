//! `stat`'s table for people. Its columns have fixed widths, since lines go out before the later
//! values are known.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use super::sheet::{Sheet, StreamFormat, call_of, timestamp};
use super::summary::{short_id, summary};
use crate::analysis::{Aggregator, Column, Quantity};
use crate::model::{By, Exit, Header, Mark, Nanos, PlanId, seconds};
use crate::text::{self, plain};

/// Headings are repeated after this many lines.
const PAGE_LINES: usize = 40;
const MIN_WIDTH: usize = 8;
const MIN_COUNT_WIDTH: usize = 12;
/// The kernel cuts the names of programs at 15 bytes. Those of its own threads are cut here.
const NAME_WIDTH: u16 = 20;
/// Room for `pid` and the highest that there can be.
const TASK_ROW_WIDTH: usize = 10;
const TIMESTAMP_WIDTH: usize = "2027-01-01T00:00:00.000Z ".len();

/// What a line of headings holds for. A revision of a plan may show more columns.
#[derive(Clone, Copy, PartialEq)]
struct Headings {
    plan: PlanId,
    columns: usize,
}

#[derive(Default)]
pub(super) struct Table {
    headings: Option<Headings>,
    lines_since_headings: usize,
    /// A buffer for one cell's text.
    cell: String,
}

fn width_of(sheet: &Sheet, column: &Column) -> usize {
    let least = match column.quantity {
        Quantity::Rate(_) => MIN_COUNT_WIDTH,
        _ => MIN_WIDTH,
    };
    sheet.heading(column).len().max(least)
}

/// Appends a space, and the text aligned to the right.
fn push_aligned(out: &mut Vec<u8>, text: &str, width: usize) {
    let padding = 1 + width.saturating_sub(text.len());
    out.resize(out.len() + padding, b' ');
    out.extend(text.bytes());
}

/// Appends two spaces, and the name aligned to the left.
fn push_name(out: &mut Vec<u8>, name: &str) {
    out.extend(b"  ");
    out.extend(name.bytes());
    out.resize(
        out.len() + usize::from(NAME_WIDTH).saturating_sub(name.width()),
        b' ',
    );
}

impl Table {
    fn write_headings(&mut self, out: &mut Vec<u8>, sheet: &Sheet) -> io::Result<()> {
        if sheet.compiled.header.timestamps {
            write!(out, "{:TIMESTAMP_WIDTH$}", "timestamp")?;
        }
        push_aligned(out, "time", MIN_WIDTH);
        if sheet.has_tasks {
            push_aligned(out, "row", TASK_ROW_WIDTH);
            push_name(out, "name");
        } else {
            push_aligned(out, "row", MIN_WIDTH);
        }
        for column in sheet.columns {
            push_aligned(out, &plain(sheet.heading(column)), width_of(sheet, column));
        }
        if sheet.has_tasks {
            out.extend(b"  blocked in");
        }
        self.lines_since_headings = 0;
        writeln!(out, "  # {}", plain(&sheet.compiled.plan.preset))
    }

    fn start_line(
        &mut self,
        out: &mut Vec<u8>,
        header: &Header,
        time: Nanos,
        row: &str,
    ) -> io::Result<()> {
        if header.timestamps {
            write!(out, "{} ", timestamp(header, time))?;
        }
        self.cell.clear();
        text::push_fixed(&mut self.cell, seconds(time), 3);
        push_aligned(out, &self.cell, MIN_WIDTH);
        push_aligned(out, row, MIN_WIDTH);
        self.lines_since_headings += 1;
        Ok(())
    }
}

impl StreamFormat for Table {
    fn header(&mut self, out: &mut Vec<u8>, header: &Header, _: By) -> io::Result<()> {
        let mut line = format!(
            "# {}, {}, {}",
            header.machine.model,
            header.backend.name(),
            header.mode.label()
        );
        if let Some(target) = &header.target {
            line += &format!(", following {target}");
        }
        if header.soak {
            line += ", idle CPUs spin while only the kernel counts";
        }
        writeln!(out, "{}", plain(&line))
    }

    fn sheet(&mut self, out: &mut Vec<u8>, sheet: &Sheet) -> io::Result<()> {
        let compiled = sheet.compiled;
        let needed = Some(Headings {
            plan: compiled.plan.id,
            columns: compiled.columns.len(),
        });
        if self.headings != needed || self.lines_since_headings >= PAGE_LINES {
            self.headings = needed;
            self.write_headings(out, sheet)?;
        }
        for row in sheet.rows.iter() {
            if sheet.has_tasks {
                let id = format!("{:>TASK_ROW_WIDTH$}", short_id(row));
                self.start_line(out, &compiled.header, sheet.tally.end, &id)?;
                push_name(
                    out,
                    &text::fit(sheet.name_of(row).unwrap_or_default(), NAME_WIDTH),
                );
            } else {
                self.start_line(out, &compiled.header, sheet.tally.end, &row.id)?;
            }
            for column in sheet.columns {
                self.cell.clear();
                sheet.push_cell(&mut self.cell, row, column);
                push_aligned(out, &self.cell, width_of(sheet, column));
            }
            if let Some(call) = call_of(row) {
                push_name(out, &plain(call));
            }
            out.truncate(out.trim_ascii_end().len());
            out.push(b'\n');
        }
        Ok(())
    }

    fn mark(&mut self, out: &mut Vec<u8>, header: &Header, mark: &Mark) -> io::Result<()> {
        self.start_line(out, header, mark.time, "mark")?;
        writeln!(out, " {}", plain(&mark.text))
    }

    fn exit(&mut self, out: &mut Vec<u8>, header: &Header, exit: &Exit) -> io::Result<()> {
        self.start_line(out, header, exit.time, "exit")?;
        writeln!(out, " status {}", exit.status)
    }

    fn end(&mut self, out: &mut Vec<u8>, aggregator: &Aggregator) -> io::Result<()> {
        out.write_all(summary(aggregator).as_bytes())
    }
}
