//! From raw samples to rows of values. Every consumer goes through here, so none can disagree with another.
//!
//! A [`Scheme`] is a compiled plan. A [`Tally`] adds up samples under it, and a [`Row`] reads values from a tally.

mod history;
mod ledger;
mod plausible;
mod row;
mod scheme;
pub mod statistics;
mod tally;
mod value;

pub use history::History;
pub use ledger::{Account, Ledger, Phase};
pub use row::{Row, RowKind, rows};
pub use scheme::{Column, Scheme, Subject};
pub use tally::Tally;
pub use value::Value;
