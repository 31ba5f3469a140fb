//! `stat --format csv`: one value a line, so that the header stays true whichever presets are
//! counted.

use std::borrow::Cow;
use std::io;

use csv::{Writer, WriterBuilder};
use serde::Serialize;

use super::grid::spreadsheet_safe;
use super::sheet::{NamedValue, Sheet, StreamFormat, call_of, timestamp_if_enabled};
use crate::model::{By, Exit, Header, Mark, Status, seconds};
use crate::text::plain;

const COLUMNS: [&str; 11] = [
    "type", "time", "interval", "preset", "phase", "row", "kind", "name", "value", "status",
    "coverage",
];
/// The writer only passes lines on to memory, so a small buffer does.
const BUFFER_BYTES: usize = 512;

#[derive(Default)]
pub(super) struct Csv {
    /// Whether lines have the two columns of processes and threads.
    has_tasks: bool,
}

/// Its fields are in the order of the columns.
#[derive(Default, Serialize)]
struct CsvLine<'a> {
    /// `sample`, `total`, `mark` or `exit`.
    r#type: &'a str,
    time: f64,
    interval: Option<f64>,
    preset: Cow<'a, str>,
    /// The text of the mark that began the phase.
    phase: Cow<'a, str>,
    /// Such as `all`, `cpu3` or `name:cc1`.
    row: Cow<'a, str>,
    /// `count` or `metric`.
    kind: &'a str,
    name: Cow<'a, str>,
    value: Option<Number>,
    status: Option<Status>,
    coverage: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timestamp: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    task: Option<TaskColumns<'a>>,
}

#[derive(Default, Serialize)]
struct TaskColumns<'a> {
    process: Cow<'a, str>,
    blocked_in: Cow<'a, str>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Number {
    Whole(u64),
    Real(f64),
}

impl<'a> CsvLine<'a> {
    fn set_value<T: Copy>(
        &mut self,
        kind: &'a str,
        named: NamedValue<'a, T>,
        number: fn(T) -> Number,
    ) {
        self.kind = kind;
        self.name = spreadsheet_safe(named.name);
        self.value = named.value.get().map(number);
        self.status = named.value.status;
        self.coverage = named.value.reported_coverage();
    }
}

/// The writer flushes into `out` when it is dropped.
fn writer(out: &mut Vec<u8>) -> Writer<&mut Vec<u8>> {
    WriterBuilder::new()
        .has_headers(false)
        .buffer_capacity(BUFFER_BYTES)
        .from_writer(out)
}

impl StreamFormat for Csv {
    fn header(&mut self, out: &mut Vec<u8>, header: &Header, by: By) -> io::Result<()> {
        self.has_tasks = by.tasks().is_some();
        let mut columns = Vec::from(COLUMNS);
        if header.timestamps {
            columns.push("timestamp");
        }
        if self.has_tasks {
            columns.extend(["process", "blocked_in"]);
        }
        Ok(writer(out).write_record(columns)?)
    }

    fn sheet(&mut self, out: &mut Vec<u8>, sheet: &Sheet) -> io::Result<()> {
        let mut writer = writer(out);
        let mut line = CsvLine {
            r#type: sheet.period.name(),
            time: seconds(sheet.tally.end),
            interval: Some(seconds(sheet.tally.span)),
            preset: spreadsheet_safe(&sheet.compiled.plan.preset),
            phase: spreadsheet_safe(sheet.period.phase().unwrap_or("")),
            timestamp: timestamp_if_enabled(&sheet.compiled.header, sheet.tally.end),
            ..CsvLine::default()
        };
        for row in sheet.rows.iter() {
            line.row = plain(&row.id);
            line.task = self.has_tasks.then(|| TaskColumns {
                process: spreadsheet_safe(sheet.name_of(row).unwrap_or_default()),
                blocked_in: spreadsheet_safe(call_of(row).unwrap_or_default()),
            });
            for count in sheet.counts(row) {
                line.set_value("count", count, Number::Whole);
                writer.serialize(&line)?;
            }
            for metric in sheet.metrics(row) {
                line.set_value("metric", metric, Number::Real);
                writer.serialize(&line)?;
            }
        }
        Ok(())
    }

    fn mark(&mut self, out: &mut Vec<u8>, header: &Header, mark: &Mark) -> io::Result<()> {
        let line = CsvLine {
            r#type: "mark",
            time: seconds(mark.time),
            phase: spreadsheet_safe(&mark.text),
            timestamp: timestamp_if_enabled(header, mark.time),
            task: self.has_tasks.then(TaskColumns::default),
            ..CsvLine::default()
        };
        Ok(writer(out).serialize(line)?)
    }

    fn exit(&mut self, out: &mut Vec<u8>, header: &Header, exit: &Exit) -> io::Result<()> {
        let line = CsvLine {
            r#type: "exit",
            time: seconds(exit.time),
            name: "status".into(),
            value: Some(Number::Whole(exit.status.into())),
            timestamp: timestamp_if_enabled(header, exit.time),
            task: self.has_tasks.then(TaskColumns::default),
            ..CsvLine::default()
        };
        Ok(writer(out).serialize(line)?)
    }
}
