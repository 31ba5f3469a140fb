//! The columns that a plan's table has, and which of them lead.

use super::{TimePart, Wait};
use crate::model::{EventId, Lead, MetricId, Plan, Thresholds};

/// What a column shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantity {
    Usage,
    Time(TimePart),
    Wait(Wait),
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
    pub thresholds: Thresholds,
}

/// The threshold that a value is past.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flag {
    High,
    Low,
}

impl Column {
    fn new(quantity: Quantity, name: &str, label: &str, formula: &str, about: &str) -> Self {
        Self {
            quantity,
            name: name.into(),
            label: label.into(),
            formula: formula.into(),
            about: about.into(),
            thresholds: Thresholds::default(),
        }
    }

    pub fn flag(&self, value: f64) -> Option<Flag> {
        if self.thresholds.high.is_some_and(|high| value > high) {
            Some(Flag::High)
        } else if self.thresholds.low.is_some_and(|low| value < low) {
            Some(Flag::Low)
        } else {
            None
        }
    }

    /// No scale for it ends below this, so that a harmless value does not fill a chart.
    pub fn least_top(&self) -> f64 {
        const FOR_PERCENTAGES: f64 = 10.0;
        let Thresholds { high, low } = self.thresholds;
        match high.or(low) {
            Some(threshold) => threshold,
            None if self.quantity == Quantity::Usage => 100.0,
            None if crate::text::is_percentage(&self.name) => FOR_PERCENTAGES,
            None => 0.0,
        }
    }
}

/// Usage is always the first column.
const USAGE_COLUMN: usize = 0;

/// Usage and its parts, the clock, the metrics that are shown, then the rates of events that feed
/// no metric.
pub(super) fn columns(plan: &Plan, has_clock: bool) -> Vec<Column> {
    let mut columns = vec![Column::new(
        Quantity::Usage,
        "usage",
        "usage",
        "100 * busy time / time",
        "Percent of time busy, at any clock; a target or a process has 100 for each busy CPU",
    )];
    if plan.splits_usage {
        columns.extend(TimePart::ALL.map(column_of_part));
    }
    if has_clock {
        let about = "Average clock while busy";
        columns.push(Column::new(
            Quantity::Ghz,
            "ghz",
            "GHz",
            "cycles / busy time",
            about,
        ));
    }
    for (id, metric) in plan.metrics.iter_enumerated() {
        if metric.shown {
            columns.push(Column {
                quantity: Quantity::Metric(id),
                name: metric.name.clone(),
                label: metric.label.clone(),
                formula: metric.formula.clone(),
                about: metric.about.clone(),
                thresholds: metric.thresholds,
            });
        }
    }
    for (id, event) in plan.events.iter_enumerated() {
        if event.column {
            columns.push(Column::new(
                Quantity::Rate(id),
                &format!("{}/s", event.name),
                &format!("{}/s", short_name(&event.name)),
                &format!("{} / seconds", event.spec),
                "Events per second",
            ));
        }
    }
    columns
}

fn column_of_part(part: TimePart) -> Column {
    let name = part.name();
    let about = match part {
        TimePart::User => "Percent of time in programs",
        TimePart::System => "Percent of time in the kernel, with its interrupts",
        TimePart::Iowait => "Percent of time idle while a thread waited for the disk",
        TimePart::Steal => "Percent of time that the hypervisor gave to others",
    };
    let formula = format!("100 * {name} time / time");
    Column::new(
        Quantity::Time(part),
        &format!("{name}_pct"),
        name,
        &formula,
        about,
    )
}

/// A plan's columns, with a thread's waits in place of the parts of the CPUs' time.
pub(super) fn task_columns(columns: &[Column]) -> Vec<Column> {
    let waits = [
        Column::new(
            Quantity::Wait(Wait::Queued),
            "queued_pct",
            "queued",
            "100 * queued time / time",
            "Percent of time ready to run while its CPU ran others",
        ),
        Column::new(
            Quantity::Wait(Wait::Blocked),
            "blocked_pct",
            "blocked",
            "100 * blocked time / time",
            "Percent of time asleep in a call; a process's threads weigh by how much they ran",
        ),
    ];
    let mut of_tasks = vec![columns[USAGE_COLUMN].clone()];
    // A user's preset may have a metric of that name.
    let is_free = |wait: &Column| columns.iter().all(|column| column.name != wait.name);
    of_tasks.extend(waits.into_iter().filter(is_free));
    let is_kept =
        |column: &&Column| !matches!(column.quantity, Quantity::Usage | Quantity::Time(_));
    of_tasks.extend(columns.iter().filter(is_kept).cloned());
    of_tasks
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
    let of_the_preset = (0..columns.len()).filter(|&index| {
        matches!(
            columns[index].quantity,
            Quantity::Metric(_) | Quantity::Rate(_)
        )
    });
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
