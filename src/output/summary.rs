//! Sheets as text for people: their cells, their grids, and the summary that ends a table or the
//! dashboard.

use super::sheet::{Period, Sheet, call_of};
use super::{Format, Grid};
use crate::analysis::{Aggregator, Column, Quantity, Row, RowKind, Value};
use crate::model::{Status, seconds};
use crate::text::{self, plain};

/// An estimate starts with `~` and a partial sum with `*`. A missing value is its status.
fn push_value<T: Copy>(
    out: &mut String,
    value: Value<T>,
    push_number: impl FnOnce(&mut String, T),
) {
    if let Some(number) = value.get() {
        out.extend(value.status.and_then(Status::sign));
        push_number(out, number);
    } else if let Some(status) = value.status {
        out.push_str(status.name());
    }
}

fn push_count(out: &mut String, count: u64) {
    out.push_str(itoa::Buffer::new().format(count));
}

fn value_text<T: Copy>(
    value: Option<Value<T>>,
    push_number: impl FnOnce(&mut String, T),
) -> String {
    let mut text = String::new();
    if let Some(value) = value {
        push_value(&mut text, value, push_number);
    }
    text
}

/// A row's id where its name stands beside it. Short processes have their number in its place.
pub(super) fn short_id(row: &Row) -> String {
    match &row.task {
        Some(task) if row.kind == RowKind::Task && task.pid.is_none() => {
            format!("{}x", task.copies)
        }
        _ => row.id.clone(),
    }
}

impl<'a> Sheet<'a> {
    /// An event that feeds no metric is shown by its count, under its own name.
    pub fn heading(&self, column: &'a Column) -> &'a str {
        match column.quantity {
            Quantity::Rate(event) => &self.compiled.plan.events[event].name,
            _ => &column.name,
        }
    }

    /// Appends nothing where the column does not apply to the row.
    pub fn push_cell(&self, out: &mut String, row: &Row, column: &Column) {
        if let Quantity::Rate(event) = column.quantity {
            if let Some(count) = row.count(self.compiled, self.tally, event) {
                push_value(out, count, push_count);
            }
        } else if let Some(value) = row.value(self.compiled, self.tally, column.quantity) {
            push_value(out, value, |out, number| {
                text::push_metric(out, &column.name, number)
            });
        }
    }

    fn title(&self) -> String {
        let plan = &self.compiled.plan;
        let what = match self.period.phase() {
            Some(phase) => format!("Phase '{}'", plain(phase)),
            None => "Total".into(),
        };
        let count = self.tally.intervals;
        let samples = if count == 1 { "sample" } else { "samples" };
        format!(
            "{what}, {} ({}): {} in {count} {samples}",
            plain(&plan.preset),
            plan.effective_mode().label(),
            text::time(seconds(self.tally.span))
        )
    }

    /// The metrics of each row. Of the CPUs, a phase has only the whole.
    pub fn metrics_grid(&self) -> Grid {
        let name = self.has_tasks.then_some("name");
        let mut grid = Grid::new(["row"].into_iter().chain(name))
            .with_numbers(self.columns.iter().map(|column| self.heading(column)))
            .with_texts(self.has_tasks.then_some("blocked in"));
        for row in self.rows.iter() {
            let is_part = matches!(row.kind, RowKind::Cpus(_) | RowKind::Unit);
            if self.period.phase().is_some() && is_part {
                continue;
            }
            let mut cells = vec![short_id(row)];
            if self.has_tasks {
                cells.push(self.name_of(row).unwrap_or_default().into());
            }
            for column in self.columns {
                let mut cell = String::new();
                self.push_cell(&mut cell, row, column);
                cells.push(cell);
            }
            cells.extend(call_of(row).map(String::from));
            grid.push(cells);
        }
        grid
    }

    /// The counts of the first row: the target, or all CPUs.
    pub fn counts_grid(&self) -> Grid {
        let Self {
            compiled, tally, ..
        } = *self;
        let row = &self.rows[0];
        let mut grid = Grid::new([format!("event ({})", row.id)]).with_numbers([
            "count",
            "per second",
            "counted for",
        ]);
        for (id, event) in compiled.shown_events() {
            let Some(count) = row.count(compiled, tally, id) else {
                continue;
            };
            grid.push([
                event.name.clone(),
                value_text(Some(count), push_count),
                value_text(
                    row.value(compiled, tally, Quantity::Rate(id)),
                    text::push_short,
                ),
                row.seconds(compiled, tally, id)
                    .map(text::time)
                    .unwrap_or_default(),
            ]);
        }
        grid
    }
}

/// Each phase and each preset's totals.
pub fn summary(aggregator: &Aggregator) -> String {
    let mut out = String::new();
    let mut has_signs = false;
    for sheet in Sheet::closing(aggregator) {
        let mut grids = vec![sheet.metrics_grid()];
        if sheet.period == Period::Total {
            grids.push(sheet.counts_grid());
        }
        let mut tables = Vec::new();
        for grid in grids.iter().filter(|grid| !grid.rows.is_empty()) {
            has_signs |= grid
                .rows
                .iter()
                .flatten()
                .any(|cell| cell.starts_with(['~', '*']));
            tables.push(grid.render(Format::Table));
        }
        out += &format!("\n{}\n{}", sheet.title(), tables.join("\n"));
    }
    if has_signs {
        out += &format!(
            "\n~ {}\n* {}\n",
            Status::Scaled.meaning(),
            Status::Partial.meaning()
        );
    }
    for cause in aggregator.causes().iter() {
        out += &format!("\nNote: {}.\n", cause.explain());
    }
    out
}
