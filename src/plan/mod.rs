//! From a preset to a plan: what its events are on this machine, and in which turns they fit the
//! slots.
//!
//! A [`ResolvedPreset`] is made once. It is laid out as a plan for the slots that are free, and
//! again whenever those change.

mod builder;
mod encode;
mod event;
mod layout;
mod listing;
mod resolve;
mod resolved;
mod sites;
mod tags;
mod tracepoint;
mod turns;
mod units;
mod unknown;

pub use layout::FreeSlotsByCpu;
pub use listing::{ListedEvent, list_events, list_tracepoints};
pub use resolved::{ExtraEvent, ResolvedPreset};
pub use units::{Unit, UnitKind, units};
pub use unknown::hint_for_event;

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
    pub adds_clocks: bool,
}

impl Context<'_> {
    fn counts_cpus(&self) -> bool {
        *self.scope == Scope::Cpus
    }
}

/// Why a preset or an event cannot be counted.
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
    fn unsupported(reason: impl Into<String>) -> Self {
        Self::Refused(Fault::unsupported(reason))
    }

    /// Puts `prefix` before the message.
    fn within(mut self, prefix: &str) -> Self {
        let message = match &mut self {
            Self::Mistake(cause) => cause,
            Self::Refused(fault) => &mut fault.reason,
        };
        message.insert_str(0, prefix);
        self
    }
}
