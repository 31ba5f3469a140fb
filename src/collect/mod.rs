//! Collects counts. The sampler is the thread that does so on a schedule: it wakes on absolute
//! deadlines, reads the counters, and never waits for a consumer.

mod allowance;
mod attach;
mod busy;
mod counter_set;
mod engine;
mod group_counter;
mod meter;
mod placement;
mod referee;
mod sampler;
mod schedule;
mod settle;
mod soak;
mod tasks;

pub use allowance::{Allowance, Balance};
pub use counter_set::{Afterwards, CounterSet};
pub use placement::Placement;
pub use referee::Followed;
pub use sampler::{Inspection, Sampler, SamplerCommand, SamplerSetup};
pub use schedule::Timing;
pub use settle::Miss;
pub use tasks::Detail;
