//! What the panels read: one plan, and its sample or its totals.

use super::samples::Samples;
use crate::analysis::{Column, CompiledPlan, Quantity, Row, RowKind, Tally, Value};
use crate::model::{Plan, Status};
use crate::text;

#[derive(Clone, Copy)]
pub struct View<'a> {
    pub samples: &'a Samples,
    pub compiled: &'a CompiledPlan,
    pub rows: &'a [Row],
    /// The sample on the screen.
    pub sample: &'a Tally,
    /// What the figures show: that sample, or the totals.
    pub tally: &'a Tally,
    /// The sample is from before the last swap.
    pub is_outdated: bool,
    /// The index of the column that charts follow.
    pub lead: usize,
}

impl<'a> View<'a> {
    pub fn plan(&self) -> &'a Plan {
        &self.compiled.plan
    }

    pub fn lead_column(&self) -> &'a Column {
        &self.compiled.columns[self.lead]
    }

    pub fn value(&self, row: &Row, quantity: Quantity) -> Option<Value> {
        let mut value = self.value_in(self.tally, row, quantity)?;
        if self.is_outdated && row.kind != RowKind::Task && value.last.is_some() {
            value.status = Some(Status::Waiting);
        }
        Some(value)
    }

    /// The ratios of what hardly ran would only describe the interrupt that read its counters, or
    /// a cold start.
    pub fn value_in(&self, tally: &Tally, row: &Row, quantity: Quantity) -> Option<Value> {
        let value = row.value(self.compiled, tally, quantity)?;
        let is_ratio = self.compiled.is_ratio(quantity) || quantity == Quantity::Ghz;
        if is_ratio && value.last.is_some() && row.hardly_ran(self.compiled, tally) {
            return Some(Value::missing(Status::Idle));
        }
        Some(value)
    }

    /// The number alone, for sorting and for bars.
    pub fn number(&self, row: &Row, quantity: Quantity) -> Option<f64> {
        self.value(row, quantity)?.last
    }

    /// What a row is called: the target by its name and pid.
    pub fn label(&self, row: &Row) -> String {
        const MAX_NAME_WIDTH: u16 = 15;
        let target = self.plan().target.as_ref();
        let Some(target) = target.filter(|_| row.kind == RowKind::Target) else {
            return row.id.clone();
        };
        let name = text::fit(&target.name, MAX_NAME_WIDTH);
        match target.pids[..] {
            [] => name,
            [pid] => format!("{name} {pid}"),
            [pid, ..] => format!("{name} {pid}+{}", target.pids.len() - 1),
        }
    }
}
