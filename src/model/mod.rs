//! The plain data that flows from the sampler to every consumer, and into recordings.
//!
//! `docs/architecture.md` defines its words: slot, source, domain, group, turn, plan and reading.

pub mod control;
mod ids;
mod interval;
mod machine;
mod message;
mod plan;
mod run;
mod status;
mod tasks;
mod time;

pub(crate) use ids::index_type;
pub use ids::{Domain, EventId, GroupId, MetricId, PlanId, SourceId};
pub use interval::{Busy, Interval, Overhead, Reading, RecentShare, Split};
pub use machine::{BackendKind, By, CoreKind, Cpu, Header, Level, Machine, TaskLevel};
pub use message::{Cue, Exit, Mark, Message, Timeline};
pub use plan::{
    Group, Lead, Mode, Place, Plan, PlanEvent, PlanMetric, Role, Source, TargetName, Thresholds,
};
pub use run::{ResourceUsage, Run};
pub use status::{Cause, Causes, Status};
pub use tasks::{BlockedIn, ListedProcess, Name, Stint, Tasks, ThreadTime, Waits};
pub use time::{MICROSECOND, MILLISECOND, Nanos, SECOND, nanos, seconds};

/// For serde, which then leaves the field out.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
