//! The columns that a plan's table has, and which of them lead.

use crate::model::{EventId, Lead, MetricId, Plan};

/// What a column shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantity {
    Usage,
    Ghz,
    Metric(MetricId),
    /// An event's count per second.
    Rate(EventId),
}

/// One column of a plan's table.
#[derive(Clone, Debug)]
pub struct Column {
    pub quantity: Quantity,
    /// Its key in the output.
    pub name: String,
    /// Its heading on the screen.
    pub label: String,
    pub formula: String,
    pub about: String,
}

/// Usage is always the first column.
const USAGE_COLUMN: usize = 0;

/// Usage, the clock, the metrics that are shown, then the rates of events that feed no metric.
pub(super) fn columns(plan: &Plan, has_clock: bool) -> Vec<Column> {
    let mut columns = vec![Column {
        quantity: Quantity::Usage,
        name: "usage".into(),
        label: "usage".into(),
        formula: "100 * busy time / time".into(),
        about: "Percent of time busy, at any clock; a target has 100 for each busy CPU".into(),
    }];
    if has_clock {
        columns.push(Column {
            quantity: Quantity::Ghz,
            name: "ghz".into(),
            label: "GHz".into(),
            formula: "cycles / busy time".into(),
            about: "Average clock while busy".into(),
        });
    }
    for (id, metric) in plan.metrics.iter_enumerated() {
        if metric.shown {
            columns.push(Column {
                quantity: Quantity::Metric(id),
                name: metric.name.clone(),
                label: metric.label.clone(),
                formula: metric.formula.clone(),
                about: metric.about.clone(),
            });
        }
    }
    for (id, event) in plan.events.iter_enumerated() {
        if event.column {
            columns.push(Column {
                quantity: Quantity::Rate(id),
                name: format!("{}/s", event.name),
                label: format!("{}/s", short_name(&event.name)),
                formula: format!("{} / seconds", event.spec),
                about: "Events per second".into(),
            });
        }
    }
    columns
}

/// Tracepoints start alike, and a narrow heading would keep only that part:
/// `syscalls:sys_enter_read` becomes `enter_read`.
fn short_name(event: &str) -> &str {
    match event.split_once(':') {
        // No flag of an event has an underscore.
        Some((_, name)) if name.contains('_') && !event.contains(['/', '=']) => {
            name.strip_prefix("sys_").unwrap_or(name)
        }
        _ => event,
    }
}

/// The indices of the columns that can lead: one, or several of which the largest does.
pub(super) fn leads(plan: &Plan, columns: &[Column]) -> Vec<usize> {
    let of_the_preset = (0..columns.len())
        .filter(|&index| !matches!(columns[index].quantity, Quantity::Usage | Quantity::Ghz));
    // Where the chip counts the whole, as `stall_pct`, that is the largest and comes first.
    let has_the_whole = |prefix: &str| {
        columns
            .iter()
            .any(|column| column.name == format!("{prefix}pct"))
    };
    let leads: Vec<usize> = match &plan.lead {
        Lead::Usage => Vec::new(),
        Lead::Largest(prefix) if !has_the_whole(prefix) => of_the_preset
            .filter(|&index| columns[index].name.starts_with(prefix))
            .collect(),
        Lead::Largest(_) | Lead::First | Lead::Stack => of_the_preset.take(1).collect(),
    };
    if leads.is_empty() {
        vec![USAGE_COLUMN]
    } else {
        leads
    }
}
