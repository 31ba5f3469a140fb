//! From raw intervals to rows of values. Every consumer goes through here, so none can disagree
//! with another.
//!
//! An [`Aggregator`] follows a stream. It compiles each plan into a [`CompiledPlan`] and adds up
//! its intervals in a [`Tally`]. A [`Row`] reads values from a tally.

mod aggregator;
mod columns;
mod compiled;
#[cfg(test)]
pub(crate) mod fixture;
mod history;
mod members;
mod plausible;
pub mod repeats;
mod row;
mod row_list;
mod sources;
pub mod statistics;
mod tally;
mod task_rows;
mod usage;
mod value;

pub use aggregator::{Aggregator, Phase, PlanTotals};
pub use columns::{Column, Flag, Quantity};
pub use compiled::CompiledPlan;
pub use history::History;
pub use row::{Row, RowKind};
pub use row_list::{NodeRows, rows};
pub use tally::Tally;
pub use task_rows::{TaskFigures, Wait, rest_row, task_rows};
pub use usage::{CpuUsage, TimePart};
pub use value::Value;
