//! What every format of `stat` prints, and what a format has to do with it.

use std::io;
use std::time::{Duration, UNIX_EPOCH};

use crate::analysis::{Aggregator, CompiledPlan, PlanTotals, Quantity, Row, Tally, Value};
use crate::model::{Exit, Header, MICROSECOND, Mark, Nanos};

/// The time that a sheet covers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Period<'a> {
    Interval,
    /// With the text of the mark that started it.
    Phase(&'a str),
    Total,
}

impl<'a> Period<'a> {
    /// The `type` of its lines.
    pub fn name(self) -> &'static str {
        match self {
            Self::Interval => "sample",
            Self::Phase(_) => "phase",
            Self::Total => "total",
        }
    }

    pub fn phase(self) -> Option<&'a str> {
        match self {
            Self::Phase(text) => Some(text),
            Self::Interval | Self::Total => None,
        }
    }
}

pub(super) struct NamedValue<'a, T> {
    pub name: &'a str,
    pub value: Value<T>,
}

/// The values of one plan over some time.
#[derive(Clone, Copy)]
pub(super) struct Sheet<'a> {
    pub period: Period<'a>,
    pub compiled: &'a CompiledPlan,
    pub rows: &'a [Row],
    pub tally: &'a Tally,
}

impl<'a> Sheet<'a> {
    pub fn latest(totals: &'a PlanTotals) -> Self {
        Self::new(Period::Interval, totals, &totals.latest)
    }

    pub fn total(totals: &'a PlanTotals) -> Self {
        Self::new(Period::Total, totals, &totals.total)
    }

    /// The sheets that end a stream: each phase, then a total for each plan that has counted.
    pub fn closing(aggregator: &'a Aggregator) -> Vec<Self> {
        let mut sheets = Vec::new();
        for phase in &aggregator.phases {
            for (id, totals) in &aggregator.plans {
                if let Some(tally) = phase.totals.get(id) {
                    sheets.push(Self::new(Period::Phase(&phase.mark.text), totals, tally));
                }
            }
        }
        sheets.extend(aggregator.plans.values().map(Self::total));
        sheets.retain(|sheet| sheet.tally.intervals > 0);
        sheets
    }

    fn new(period: Period<'a>, totals: &'a PlanTotals, tally: &'a Tally) -> Self {
        Self {
            period,
            compiled: &totals.compiled,
            rows: &totals.rows,
            tally,
        }
    }

    pub fn counts(self, row: &Row) -> impl Iterator<Item = NamedValue<'a, u64>> {
        self.compiled.shown_events().filter_map(move |(id, event)| {
            let value = row.count(self.compiled, self.tally, id)?;
            Some(NamedValue {
                name: &event.name,
                value,
            })
        })
    }

    /// All columns but the rates of events, which have their counts.
    pub fn metrics(self, row: &Row) -> impl Iterator<Item = NamedValue<'a, f64>> {
        let columns = self
            .compiled
            .columns
            .iter()
            .filter(|column| !matches!(column.quantity, Quantity::Rate(_)));
        columns.filter_map(move |column| {
            let value = row.value(self.compiled, self.tally, column.quantity)?;
            Some(NamedValue {
                name: &column.name,
                value,
            })
        })
    }
}

/// The wall-clock time of a moment in the stream.
pub(super) fn timestamp(header: &Header, time: Nanos) -> humantime::Rfc3339Timestamp {
    let since_1970 = Duration::from_micros(header.started_us + time / MICROSECOND);
    humantime::format_rfc3339_millis(UNIX_EPOCH + since_1970)
}

/// The timestamp for a line, if `--timestamp` asks for one.
pub(super) fn timestamp_if_enabled(header: &Header, time: Nanos) -> Option<String> {
    header
        .timestamps
        .then(|| timestamp(header, time).to_string())
}

/// A format that prints a stream as it comes. Each method appends to `out`.
pub(super) trait StreamFormat: Send {
    fn header(&mut self, out: &mut Vec<u8>, header: &Header) -> io::Result<()>;

    fn sheet(&mut self, out: &mut Vec<u8>, sheet: Sheet) -> io::Result<()>;

    fn mark(&mut self, out: &mut Vec<u8>, header: &Header, mark: &Mark) -> io::Result<()>;

    fn exit(&mut self, out: &mut Vec<u8>, header: &Header, exit: &Exit) -> io::Result<()>;

    fn end(&mut self, out: &mut Vec<u8>, aggregator: &Aggregator) -> io::Result<()> {
        for sheet in Sheet::closing(aggregator) {
            self.sheet(out, sheet)?;
        }
        Ok(())
    }
}
