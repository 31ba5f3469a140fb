//! `stat --format csv`: one value a line, so that the header stays true whichever presets are counted.

use std::io::Write;

use serde::Serialize;

use super::grid::csv_text;
use super::stream::{Sheet, Style, coverage};
use super::timestamp;
use crate::metrics::Value;
use crate::model::{Exit, Header, Mark, seconds};

const COLUMNS: &str = "type,time,interval,preset,phase,row,kind,name,value,status,coverage";

#[derive(Default)]
pub(super) struct Csv {
    /// What the lines of a sheet start and end with.
    start: Vec<u8>,
    end: Vec<u8>,
}

/// Quotes by hand, since the fields that a sheet's lines share are encoded once, which the `csv` crate cannot do.
fn text(out: &mut Vec<u8>, text: &str) {
    let text = csv_text(text);
    if text.contains([',', '"']) {
        out.extend(format!("\"{}\"", text.replace('"', "\"\"")).bytes());
    } else {
        out.extend(text.bytes());
    }
    out.push(b',');
}

fn number(out: &mut Vec<u8>, number: Option<impl Serialize>) {
    number.iter().for_each(|number| serde_json::to_writer(&mut *out, number).expect("memory takes any write"));
    out.push(b',');
}

impl Csv {
    fn begin(&mut self, header: &Header, kind: &str, time: u64, interval: Option<u64>, preset: &str, phase: &str) {
        self.start.clear();
        text(&mut self.start, kind);
        number(&mut self.start, Some(seconds(time)));
        number(&mut self.start, interval.map(seconds));
        text(&mut self.start, preset);
        text(&mut self.start, phase);
        self.end.clear();
        header.timestamps.then(|| write!(self.end, ",{}", timestamp(header, time)));
        self.end.push(b'\n');
    }

    fn line<T: Serialize + Copy>(&self, out: &mut Vec<u8>, names: [&str; 3], value: Value<T>) {
        out.extend(&self.start);
        names.iter().for_each(|name| text(out, name));
        number(out, value.get());
        text(out, value.status.map_or("", |status| status.name()));
        number(out, coverage(&value));
        out.pop();
        out.extend(&self.end);
    }
}

impl Style for Csv {
    fn header(&mut self, out: &mut Vec<u8>, header: &Header) {
        out.extend([COLUMNS, if header.timestamps { ",timestamp\n" } else { "\n" }].concat().bytes());
    }

    fn sheet(&mut self, out: &mut Vec<u8>, sheet: &Sheet) {
        let scheme = &sheet.account.scheme;
        self.begin(
            &scheme.header,
            sheet.kind,
            sheet.tally.time,
            Some(sheet.tally.span),
            &scheme.plan.preset,
            sheet.phase.unwrap_or(""),
        );
        for row in &sheet.account.rows {
            sheet.counts(row).for_each(|(name, value)| self.line(out, [&row.id, "count", name], value));
            sheet.metrics(row).for_each(|(name, value)| self.line(out, [&row.id, "metric", name], value));
        }
    }

    fn exit(&mut self, out: &mut Vec<u8>, header: &Header, exit: &Exit) {
        self.begin(header, "exit", exit.time, None, "", "");
        self.line(out, ["", "", "status"], Value::new(exit.status, None));
    }

    fn mark(&mut self, out: &mut Vec<u8>, header: &Header, mark: &Mark) {
        self.begin(header, "mark", mark.time, None, "", &mark.text);
        self.line(out, [""; 3], Value::<u64> { last: None, status: None, coverage: 1.0 });
    }
}
