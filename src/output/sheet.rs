//! What every format of `stat` prints, and what a format has to do with it.

use std::borrow::Cow;
use std::io;
use std::time::{Duration, UNIX_EPOCH};

use crate::analysis::{
    Aggregator, Column, CompiledPlan, PlanTotals, Quantity, Row, RowKind, Tally, Value, rest_row,
    task_rows,
};
use crate::model::{By, Causes, Exit, Header, MICROSECOND, Mark, Nanos, TaskLevel};

/// How many processes or threads have a row, unless `--top` says otherwise.
const DEFAULT_TOP: usize = 10;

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
pub(super) struct Sheet<'a> {
    pub period: Period<'a>,
    pub compiled: &'a CompiledPlan,
    pub columns: &'a [Column],
    pub rows: Cow<'a, [Row]>,
    /// Its rows are processes or threads.
    pub has_tasks: bool,
    pub tally: &'a Tally,
    pub causes: Causes,
}

impl<'a> Sheet<'a> {
    pub fn latest(aggregator: &Aggregator, totals: &'a PlanTotals) -> Self {
        Self::new(Period::Interval, aggregator, totals, &totals.latest)
    }

    pub fn total(aggregator: &Aggregator, totals: &'a PlanTotals) -> Self {
        Self::new(Period::Total, aggregator, totals, &totals.total)
    }

    /// The sheets that end a stream: each phase, then a total for each plan that has counted.
    pub fn closing(aggregator: &'a Aggregator) -> Vec<Self> {
        let mut sheets = Vec::new();
        for phase in &aggregator.phases {
            for (id, totals) in &aggregator.plans {
                if let Some(tally) = phase.totals.get(id) {
                    let period = Period::Phase(&phase.mark.text);
                    sheets.push(Self::new(period, aggregator, totals, tally));
                }
            }
        }
        for totals in aggregator.plans.values() {
            sheets.push(Self::total(aggregator, totals));
        }
        sheets.retain(|sheet| sheet.tally.intervals > 0);
        sheets
    }

    fn new(
        period: Period<'a>,
        aggregator: &Aggregator,
        totals: &'a PlanTotals,
        tally: &'a Tally,
    ) -> Self {
        let sheet = Self {
            period,
            compiled: &totals.compiled,
            columns: &totals.compiled.columns,
            rows: Cow::Borrowed(&totals.rows),
            has_tasks: false,
            tally,
            causes: aggregator.causes_of(&totals.compiled, tally),
        };
        match aggregator.by().tasks() {
            Some(level) => sheet.by_task(level, aggregator.top.or(aggregator.header.top)),
            None => sheet,
        }
    }

    /// The target and `all`, the busiest processes or threads of the first of these, and `rest`.
    pub fn by_task(&self, level: TaskLevel, top: Option<usize>) -> Self {
        let is_whole = |row: &&Row| matches!(row.kind, RowKind::Target | RowKind::All);
        let mut rows: Vec<Row> = self.rows.iter().take_while(is_whole).cloned().collect();
        let mut busiest = task_rows(self.compiled, self.tally, &rows[0], level);
        busiest.truncate(top.unwrap_or(DEFAULT_TOP));
        let rest = rest_row(&rows[0], &busiest);
        rows.append(&mut busiest);
        rows.push(rest);
        Self {
            columns: &self.compiled.task_columns,
            rows: rows.into(),
            has_tasks: true,
            ..*self
        }
    }

    /// The name of a process, of a thread or of the target.
    pub fn name_of<'r>(&'r self, row: &'r Row) -> Option<&'r str> {
        match row.kind {
            RowKind::Task => Some(&row.task.as_ref()?.name),
            RowKind::Target => Some(&self.compiled.plan.target.as_ref()?.name),
            _ => None,
        }
    }

    pub fn counts(&self, row: &Row) -> impl Iterator<Item = NamedValue<'a, u64>> {
        self.compiled.shown_events().filter_map(move |(id, event)| {
            let value = row.count(self.compiled, self.tally, id)?;
            Some(NamedValue {
                name: &event.name,
                value,
            })
        })
    }

    /// All columns but the rates of events, which have their counts.
    pub fn metrics(&self, row: &Row) -> impl Iterator<Item = NamedValue<'a, f64>> {
        let columns = self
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

/// The call that a process or a thread was seen to be blocked in.
pub(super) fn call_of(row: &Row) -> Option<&str> {
    row.task.as_ref()?.call.as_deref()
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
    fn header(&mut self, out: &mut Vec<u8>, header: &Header, by: By) -> io::Result<()>;

    fn sheet(&mut self, out: &mut Vec<u8>, sheet: &Sheet) -> io::Result<()>;

    fn mark(&mut self, out: &mut Vec<u8>, header: &Header, mark: &Mark) -> io::Result<()>;

    fn exit(&mut self, out: &mut Vec<u8>, header: &Header, exit: &Exit) -> io::Result<()>;

    fn end(&mut self, out: &mut Vec<u8>, aggregator: &Aggregator) -> io::Result<()> {
        for sheet in Sheet::closing(aggregator) {
            self.sheet(out, &sheet)?;
        }
        Ok(())
    }
}
