//! `stat --format json`: one object a line.

use std::io;

use indexmap::IndexMap;
use serde::ser::SerializeSeq;
use serde::{Serialize, Serializer};

use super::sheet::{
    NamedValue, Period, Sheet, StreamFormat, call_of, timestamp, timestamp_if_enabled,
};
use crate::analysis::{Row, RowKind};
use crate::model::{BackendKind, By, Cause, Cpu, Exit, Header, Mark, Mode, Status, seconds};

const SCHEMA: u32 = 1;

pub(super) struct Json;

#[derive(Serialize)]
#[serde(tag = "type", rename = "header")]
struct HeaderLine<'a> {
    schema: u32,
    chip: &'a str,
    backend: BackendKind,
    mode: Mode,
    model: &'a str,
    host: &'a str,
    kernel: &'a str,
    started: String,
    target: Option<&'a str>,
    soak: bool,
    cpus: &'a [Cpu],
}

#[derive(Serialize)]
struct SheetLine<'a> {
    r#type: &'static str,
    time: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    timestamp: Option<String>,
    interval: f64,
    preset: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    phase: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    mode: Option<Mode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    samples: Option<u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    causes: Vec<String>,
    #[serde(serialize_with = "serialize_rows")]
    rows: &'a Sheet<'a>,
}

#[derive(Default, Serialize)]
struct RowObject<'a> {
    id: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
    /// Of a thread, or of the target.
    #[serde(skip_serializing_if = "Option::is_none")]
    pid: Option<i32>,
    /// How many short processes share the row.
    #[serde(skip_serializing_if = "Option::is_none")]
    processes: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cpu: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    blocked_in: Option<&'a str>,
    counts: Entries<'a, Option<u64>>,
    metrics: Entries<'a, Option<f64>>,
    #[serde(skip_serializing_if = "Entries::is_empty")]
    status: Entries<'a, Status>,
    /// The least of any value.
    #[serde(skip_serializing_if = "Option::is_none")]
    coverage: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    seconds: Option<IndexMap<&'a str, f64>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "mark")]
struct MarkLine<'a> {
    time: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    timestamp: Option<String>,
    text: &'a str,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "exit")]
struct ExitLine {
    status: u8,
}

/// An object, kept as a list: hashing its keys would take longer than writing them.
struct Entries<'a, T>(Vec<(&'a str, T)>);

impl<T> Default for Entries<'_, T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'a, T> Entries<'a, T> {
    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn clear(&mut self) {
        self.0.clear();
    }

    fn push(&mut self, key: &'a str, value: T) {
        self.0.push((key, value));
    }
}

impl<T: Serialize> Serialize for Entries<'_, T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

impl<'a> RowObject<'a> {
    /// Makes it that of another row, in the same buffers.
    fn fill(&mut self, sheet: &'a Sheet<'a>, row: &'a Row) {
        let task = row.task.as_ref();
        self.id = &row.id;
        self.name = sheet.name_of(row);
        self.pid = match (row.kind, &sheet.compiled.plan.target) {
            (RowKind::Target, Some(target)) => target.pids.first().copied(),
            _ => task.and_then(|task| task.pid),
        };
        self.processes = task.map(|task| task.copies).filter(|&copies| copies > 0);
        self.cpu = task.and_then(|task| task.cpu);
        self.blocked_in = call_of(row);
        self.counts.clear();
        self.metrics.clear();
        self.status.clear();
        self.coverage = None;
        for count in sheet.counts(row) {
            self.note_flaws(&count);
            self.counts.push(count.name, count.value.get());
        }
        for metric in sheet.metrics(row) {
            self.note_flaws(&metric);
            self.metrics.push(metric.name, metric.value.get());
        }
        if sheet.period != Period::Interval {
            let mut seconds = IndexMap::new();
            for (id, event) in sheet.compiled.shown_events() {
                if let Some(counted_for) = row.seconds(sheet.compiled, sheet.tally, id) {
                    seconds.insert(event.name.as_str(), counted_for);
                }
            }
            self.seconds = Some(seconds);
        }
    }

    fn note_flaws<T>(&mut self, named: &NamedValue<'a, T>) {
        if let Some(status) = named.value.status {
            self.status.push(named.name, status);
        }
        if let Some(coverage) = named.value.reported_coverage() {
            self.coverage = Some(self.coverage.map_or(coverage, |least| least.min(coverage)));
        }
    }
}

fn serialize_rows<S: Serializer>(sheet: &&Sheet, serializer: S) -> Result<S::Ok, S::Error> {
    let mut rows = serializer.serialize_seq(Some(sheet.rows.len()))?;
    let mut object = RowObject::default();
    for row in sheet.rows.iter() {
        object.fill(sheet, row);
        rows.serialize_element(&object)?;
    }
    rows.end()
}

fn write_line(out: &mut Vec<u8>, line: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, line)?;
    out.push(b'\n');
    Ok(())
}

impl StreamFormat for Json {
    fn header(&mut self, out: &mut Vec<u8>, header: &Header, _: By) -> io::Result<()> {
        let machine = &header.machine;
        let line = HeaderLine {
            schema: SCHEMA,
            chip: &machine.chip,
            backend: header.backend,
            mode: header.mode,
            model: &machine.model,
            host: &machine.host,
            kernel: &machine.kernel,
            started: timestamp(header, 0).to_string(),
            target: header.target.as_deref(),
            soak: header.soak,
            cpus: &machine.cpus,
        };
        write_line(out, &line)
    }

    fn sheet(&mut self, out: &mut Vec<u8>, sheet: &Sheet) -> io::Result<()> {
        let Sheet {
            period,
            compiled,
            tally,
            ..
        } = *sheet;
        let is_sum = period != Period::Interval;
        let line = SheetLine {
            r#type: period.name(),
            time: seconds(tally.end),
            timestamp: timestamp_if_enabled(&compiled.header, tally.end),
            interval: seconds(tally.span),
            preset: &compiled.plan.preset,
            phase: period.phase(),
            mode: is_sum.then_some(compiled.plan.mode),
            samples: is_sum.then_some(tally.intervals),
            causes: sheet.causes.iter().map(Cause::explain).collect(),
            rows: sheet,
        };
        write_line(out, &line)
    }

    fn mark(&mut self, out: &mut Vec<u8>, header: &Header, mark: &Mark) -> io::Result<()> {
        write_line(
            out,
            &MarkLine {
                time: seconds(mark.time),
                timestamp: timestamp_if_enabled(header, mark.time),
                text: &mark.text,
            },
        )
    }

    fn exit(&mut self, out: &mut Vec<u8>, _: &Header, exit: &Exit) -> io::Result<()> {
        write_line(
            out,
            &ExitLine {
                status: exit.status,
            },
        )
    }
}
