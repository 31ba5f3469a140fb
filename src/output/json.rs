//! `stat --format json`: one object a line, written straight into the output buffer.

use serde::Serialize;

use super::stream::{Sheet, Style, coverage};
use super::timestamp;
use crate::metrics::{Row, Value};
use crate::model::{Cause, Exit, Header, Mark, seconds};

const SCHEMA: u32 = 1;

#[derive(Default)]
pub(super) struct Json {
    /// The members of the current row's `status` object.
    statuses: Vec<u8>,
}

/// Writes `"key":`, after a comma unless it is an object's first.
fn key(out: &mut Vec<u8>, key: &str) {
    out.extend(out.last().filter(|&&last| last != b'{').map(|_| b','));
    serde_json::to_writer(&mut *out, key).expect("memory takes any write");
    out.push(b':');
}

fn member(out: &mut Vec<u8>, name: &str, value: &(impl Serialize + ?Sized)) {
    key(out, name);
    serde_json::to_writer(out, value).expect("memory takes any write");
}

fn open(out: &mut Vec<u8>, header: &Header, kind: &str, time: u64) {
    out.push(b'{');
    member(out, "type", kind);
    member(out, "time", &seconds(time));
    if header.timestamps {
        member(out, "timestamp", &format_args!("{}", timestamp(header, time)));
    }
}

impl Json {
    /// Returns the least coverage among the values.
    fn values<'a, T: Serialize + Copy>(
        &mut self,
        out: &mut Vec<u8>,
        name: &str,
        values: impl Iterator<Item = (&'a str, Value<T>)>,
    ) -> f64 {
        key(out, name);
        out.push(b'{');
        let mut least: f64 = 1.0;
        for (name, value) in values {
            member(out, name, &value.get());
            value.status.iter().for_each(|status| member(&mut self.statuses, name, status.name()));
            least = least.min(coverage(&value).unwrap_or(1.0));
        }
        out.push(b'}');
        least
    }

    fn row(&mut self, out: &mut Vec<u8>, sheet: &Sheet, row: &Row) {
        self.statuses.clear();
        out.push(b'{');
        member(out, "id", &row.id);
        let least = self.values(out, "counts", sheet.counts(row)).min(self.values(out, "metrics", sheet.metrics(row)));
        if !self.statuses.is_empty() {
            key(out, "status");
            out.extend([b"{", &self.statuses[..], b"}"].into_iter().flatten());
        }
        if least < 1.0 {
            member(out, "coverage", &least);
        }
        if sheet.kind != "sample" {
            let scheme = &sheet.account.scheme;
            let times = scheme
                .events()
                .filter_map(|(index, event)| Some((&event.name, row.seconds(scheme, sheet.tally, index)?)));
            member(out, "seconds", &times.collect::<indexmap::IndexMap<_, _>>());
        }
        out.push(b'}');
    }
}

impl Style for Json {
    fn header(&mut self, out: &mut Vec<u8>, header: &Header) {
        let machine = &header.machine;
        let line = serde_json::json!({
            "type": "header", "schema": SCHEMA, "chip": machine.chip, "backend": header.backend, "mode": header.mode,
            "model": machine.model, "host": machine.host, "kernel": machine.kernel, "started": timestamp(header, 0).to_string(),
            "target": header.target, "soak": header.soak, "cpus": machine.cpus,
        });
        out.extend(format!("{line}\n").bytes());
    }

    fn sheet(&mut self, out: &mut Vec<u8>, sheet: &Sheet) {
        let scheme = &sheet.account.scheme;
        open(out, &scheme.header, sheet.kind, sheet.tally.time);
        member(out, "interval", &seconds(sheet.tally.span));
        member(out, "preset", &scheme.plan.preset);
        sheet.phase.iter().for_each(|phase| member(out, "phase", phase));
        if sheet.kind != "sample" {
            member(out, "mode", &scheme.plan.mode);
            member(out, "samples", &sheet.tally.samples);
        }
        if !sheet.tally.causes.is_empty() {
            member(out, "causes", &sheet.tally.causes.iter().map(Cause::explain).collect::<Vec<_>>());
        }
        key(out, "rows");
        for (at, row) in sheet.account.rows.iter().enumerate() {
            out.push(if at == 0 { b'[' } else { b',' });
            self.row(out, sheet, row);
        }
        out.extend(b"]}\n");
    }

    fn exit(&mut self, out: &mut Vec<u8>, _: &Header, exit: &Exit) {
        out.extend(format!("{}\n", serde_json::json!({"type": "exit", "status": exit.status})).bytes());
    }

    fn mark(&mut self, out: &mut Vec<u8>, header: &Header, mark: &Mark) {
        open(out, header, "mark", mark.time);
        member(out, "text", &mark.text);
        out.extend(b"}\n");
    }
}
