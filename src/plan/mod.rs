//! From a preset to a plan: what its events are on this machine, and in which turns they fit the slots.

mod layout;
mod listing;
mod recipe;
mod resolve;
mod turns;
mod units;

pub use layout::Rooms;
pub use listing::{Listed, list_events};
pub use recipe::{Extra, Recipe};
pub use units::{Unit, units};

use crate::backend::{Backend, Fault, Scope};
use crate::host::Host;
use crate::model::Mode;

/// All that decides what an event means.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub host: &'a Host,
    pub backend: &'a dyn Backend,
    /// The watched CPUs, by rising number.
    pub cpus: &'a [u32],
    pub scope: &'a Scope,
    pub mode: Mode,
    /// Whether to add the counters that give usage and clocks.
    pub clocks: bool,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    /// It is written wrongly.
    #[error("{0}")]
    Mistake(String),
    /// This chip or user cannot count it.
    #[error(transparent)]
    Refused(#[from] Fault),
}

impl From<String> for Failure {
    fn from(cause: String) -> Self {
        Self::Mistake(cause)
    }
}

impl Failure {
    fn within(self, prefix: &str) -> Self {
        match self {
            Self::Mistake(cause) => Self::Mistake(format!("{prefix}{cause}")),
            Self::Refused(fault) => Self::Refused(Fault { reason: format!("{prefix}{}", fault.reason), ..fault }),
        }
    }
}
