//! The text format that node_exporter's textfile collector reads. Users' names only ever appear as label values.

use std::fmt::Display;
use std::io::Write;

use super::stream::Sheet;
use crate::metrics::{Ledger, RowKind};

const FAMILIES: [(&str, &str, &str); 4] = [
    ("k10top_events_total", "counter", "Events counted since the start."),
    (
        "k10top_counted_seconds_total",
        "counter",
        "How long each event has been counted. Divide the two rates for events per second.",
    ),
    ("k10top_metric", "gauge", "Each metric in the latest sample that had it."),
    ("k10top_status", "gauge", "Why a value of the latest sample is missing or needs care."),
];

fn escaped(text: &str) -> String {
    crate::text::plain(text).replace('\\', "\\\\").replace('"', "\\\"")
}

pub(super) fn write(out: &mut Vec<u8>, ledger: &Ledger) {
    let mut families: [Vec<u8>; 4] = Default::default();
    for account in ledger.accounts.iter().filter(|account| account.total.samples > 0) {
        let (scheme, latest) =
            (&account.scheme, Sheet { kind: "sample", phase: None, account, tally: &account.latest });
        for row in &account.rows {
            let labels = format!(
                "preset=\"{}\",mode=\"{}\",row=\"{}\"",
                escaped(&scheme.plan.preset),
                scheme.plan.mode.name(),
                row.id
            );
            let mut line = |family: usize, more: &str, value: &dyn Display| {
                let _ = writeln!(families[family], "{}{{{labels},{more}}} {value}", FAMILIES[family].0);
            };
            // With `all` among the counters, a sum over rows would count everything twice.
            for (index, event) in scheme.events().filter(|_| row.kind != RowKind::All) {
                let count = row.count(scheme, &account.total, index).and_then(|count| count.get());
                if let Some((count, seconds)) = count.zip(row.seconds(scheme, &account.total, index)) {
                    let event = format!("event=\"{}\"", escaped(&event.name));
                    line(0, &event, &count);
                    line(1, &event, &seconds);
                }
            }
            for (name, value) in latest.metrics(row) {
                value.last.iter().for_each(|number| line(2, &format!("metric=\"{}\"", escaped(name)), number));
            }
            let statuses = latest.metrics(row).map(|(name, value)| ("metric", name, value.status));
            for (kind, name, status) in
                statuses.chain(latest.counts(row).map(|(name, value)| ("event", name, value.status)))
            {
                status.iter().for_each(|status| {
                    line(3, &format!("{kind}=\"{}\",status=\"{}\"", escaped(name), status.name()), &1)
                });
            }
        }
    }
    for ((name, kind, help), lines) in FAMILIES.iter().zip(families).filter(|family| !family.1.is_empty()) {
        let _ = writeln!(out, "# HELP {name} {help}\n# TYPE {name} {kind}");
        out.extend(lines);
    }
}
