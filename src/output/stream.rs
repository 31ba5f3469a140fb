//! Prints a stream, live or replayed, in one of `stat`'s formats.

use std::io::{self, Write};

use super::{Format, Sink, csv, json, prometheus, table};
use crate::metrics::{Account, Ledger, Row, Subject, Tally, Value};
use crate::model::{Exit, Header, Level, Mark, Message, Status};

/// The values of one plan over some time.
pub(super) struct Sheet<'a> {
    /// `sample`, `phase` or `total`.
    pub kind: &'static str,
    /// The mark that started the phase.
    pub phase: Option<&'a str>,
    pub account: &'a Account,
    pub tally: &'a Tally,
}

impl Sheet<'_> {
    pub fn counts(&self, row: &Row) -> impl Iterator<Item = (&str, Value<u64>)> {
        let scheme = &self.account.scheme;
        scheme
            .events()
            .filter_map(move |(index, event)| Some((event.name.as_str(), row.count(scheme, self.tally, index)?)))
    }

    pub fn metrics(&self, row: &Row) -> impl Iterator<Item = (&str, Value)> {
        let scheme = &self.account.scheme;
        let columns = scheme.columns.iter().filter(|column| !matches!(column.subject, Subject::Rate(_)));
        columns.filter_map(move |column| Some((column.name.as_str(), row.value(scheme, self.tally, column.subject)?)))
    }
}

/// The sheets that end a stream: each phase, then a total for each plan that has samples.
pub(super) fn closing_sheets(ledger: &Ledger) -> impl Iterator<Item = Sheet<'_>> {
    let phases = ledger.phases.iter().flat_map(|phase| {
        ledger.accounts.iter().zip(&phase.totals).map(|(account, tally)| Sheet {
            kind: "phase",
            phase: Some(&phase.mark.text),
            account,
            tally,
        })
    });
    let totals =
        ledger.accounts.iter().map(|account| Sheet { kind: "total", phase: None, account, tally: &account.total });
    phases.chain(totals).filter(|sheet| sheet.tally.samples > 0)
}

/// The share of the time that an estimate was counted.
pub(super) fn coverage<T>(value: &Value<T>) -> Option<f64> {
    (value.coverage < 1.0 && matches!(value.status, Some(Status::Scaled | Status::Partial))).then_some(value.coverage)
}

pub(super) trait Style: Send {
    fn header(&mut self, out: &mut Vec<u8>, header: &Header);
    fn sheet(&mut self, out: &mut Vec<u8>, sheet: &Sheet);
    fn mark(&mut self, out: &mut Vec<u8>, header: &Header, mark: &Mark);
    fn exit(&mut self, out: &mut Vec<u8>, header: &Header, exit: &Exit);

    fn end(&mut self, out: &mut Vec<u8>, ledger: &Ledger) {
        closing_sheets(ledger).for_each(|sheet| self.sheet(out, &sheet));
    }
}

/// A collector scrapes far less often than this.
const REWRITE_NS: u64 = 950_000_000;

pub struct Printer {
    pub ledger: Ledger,
    /// `None` for Prometheus, whose output is a state and no stream.
    style: Option<Box<dyn Style>>,
    sink: Sink,
    text: Vec<u8>,
    started: bool,
    rewritten: Option<u64>,
}

impl Printer {
    pub fn new(format: Format, by: Option<Level>, sink: Sink) -> Self {
        let style: Option<Box<dyn Style>> = match format {
            Format::Json => Some(Box::new(json::Json::default())),
            Format::Csv => Some(Box::new(csv::Csv::default())),
            Format::Prometheus => None,
            Format::Table | Format::Markdown => Some(Box::new(table::Table::default())),
        };
        Self {
            ledger: Ledger::new(by, format == Format::Table),
            style,
            sink,
            text: Vec::new(),
            started: false,
            rewritten: None,
        }
    }

    /// Whatever a message prints goes out in one write.
    pub fn print(&mut self, message: &Message) -> io::Result<()> {
        let account = self.ledger.apply(message).map(|index| &self.ledger.accounts[index]);
        let out = &mut self.text;
        out.clear();
        let Some(style) = &mut self.style else {
            let time = account.map(|account| account.latest.time);
            let due = self.sink.is_replaceable()
                && time.is_some_and(|time| self.rewritten.is_none_or(|last| time >= last + REWRITE_NS));
            if !due && !matches!(message, Message::End) {
                return Ok(());
            }
            self.rewritten = time;
            prometheus::write(out, &self.ledger);
            return self.sink.replace(out);
        };
        match (message, account) {
            (Message::Header(header), _) if !std::mem::replace(&mut self.started, true) => style.header(out, header),
            (_, Some(account)) => {
                style.sheet(out, &Sheet { kind: "sample", phase: None, account, tally: &account.latest })
            }
            (Message::Mark(mark), _) => style.mark(out, &self.ledger.header, mark),
            (Message::Exit(exit), _) => style.exit(out, &self.ledger.header, exit),
            (Message::End, _) => style.end(out, &self.ledger),
            _ => {}
        }
        self.sink.write_all(out)
    }
}
