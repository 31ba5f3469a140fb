//! The text format that node_exporter's textfile collector reads. Users' names only ever appear as
//! label values.

use std::fmt::{Display, Write as _};
use std::io::{self, Write};

use super::sheet::{NamedValue, Sheet};
use crate::analysis::{Aggregator, PlanTotals, Row, RowKind};
use crate::text::plain;

/// The series of one name. They have to stand together.
struct MetricFamily {
    name: &'static str,
    kind: &'static str,
    help: &'static str,
    lines: String,
}

impl MetricFamily {
    fn new(name: &'static str, kind: &'static str, help: &'static str) -> Self {
        Self {
            name,
            kind,
            help,
            lines: String::new(),
        }
    }

    fn add(&mut self, labels: &[&str], value: impl Display) {
        let _ = writeln!(self.lines, "{}{{{}}} {value}", self.name, labels.join(","));
    }

    fn write(&self, out: &mut Vec<u8>) -> io::Result<()> {
        let Self {
            name,
            kind,
            help,
            lines,
        } = self;
        if lines.is_empty() {
            return Ok(());
        }
        write!(out, "# HELP {name} {help}\n# TYPE {name} {kind}\n{lines}")
    }
}

fn label(name: &str, value: &str) -> String {
    let value = plain(value).replace('\\', "\\\\").replace('"', "\\\"");
    format!("{name}=\"{value}\"")
}

/// The lines of each metric name, which the format wants together.
struct Families {
    events: MetricFamily,
    seconds: MetricFamily,
    metrics: MetricFamily,
    statuses: MetricFamily,
}

impl Families {
    fn new() -> Self {
        Self {
            events: MetricFamily::new(
                "k10top_events_total",
                "counter",
                "Events counted since the start.",
            ),
            seconds: MetricFamily::new(
                "k10top_counted_seconds_total",
                "counter",
                "How long each event has been counted. Divide the two rates for events per second.",
            ),
            metrics: MetricFamily::new(
                "k10top_metric",
                "gauge",
                "Each metric in the latest sample that had it.",
            ),
            statuses: MetricFamily::new(
                "k10top_status",
                "gauge",
                "Why a value of the latest sample is missing or needs care.",
            ),
        }
    }

    fn add_row(&mut self, totals: &PlanTotals, latest: &Sheet, row: &Row) {
        let plan = totals.plan();
        let of_row = [
            label("preset", &plan.preset),
            label("mode", plan.mode.name()),
            label("row", &row.id),
        ]
        .join(",");
        // With `all` among the counters, a sum over rows would count everything twice.
        if row.kind != RowKind::All {
            self.add_totals(totals, row, &of_row);
        }
        for metric in latest.metrics(row) {
            if let Some(number) = metric.value.last {
                self.metrics
                    .add(&[&of_row, &label("metric", metric.name)], number);
            }
            self.add_status(&of_row, "metric", &metric);
        }
        for count in latest.counts(row) {
            self.add_status(&of_row, "event", &count);
        }
    }

    fn add_totals(&mut self, totals: &PlanTotals, row: &Row, of_row: &str) {
        for (id, event) in totals.compiled.shown_events() {
            if let Some(count) = row.count(&totals.compiled, &totals.total, id)
                && let Some(count) = count.get()
                && let Some(seconds) = row.seconds(&totals.compiled, &totals.total, id)
            {
                let of_event = label("event", &event.name);
                self.events.add(&[of_row, &of_event], count);
                self.seconds.add(&[of_row, &of_event], seconds);
            }
        }
    }

    fn add_status<T>(&mut self, of_row: &str, kind: &str, named: &NamedValue<T>) {
        if let Some(status) = named.value.status {
            self.statuses.add(
                &[
                    of_row,
                    &label(kind, named.name),
                    &label("status", status.name()),
                ],
                1,
            );
        }
    }
}

pub(super) fn write(out: &mut Vec<u8>, aggregator: &Aggregator) -> io::Result<()> {
    let mut families = Families::new();
    for totals in aggregator
        .plans
        .values()
        .filter(|totals| totals.total.intervals > 0)
    {
        let latest = Sheet::latest(aggregator, totals);
        for row in &totals.rows {
            families.add_row(totals, &latest, row);
        }
    }
    for family in [
        families.events,
        families.seconds,
        families.metrics,
        families.statuses,
    ] {
        family.write(out)?;
    }
    Ok(())
}
