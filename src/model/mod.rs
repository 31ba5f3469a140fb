//! The plain data that flows from the sampler to every consumer, and into recordings.

pub mod control;
mod machine;
mod plan;
mod sample;
mod status;

use std::sync::Arc;

pub use machine::{Cpu, Header, Level, Machine};
pub use plan::{Group, Lead, Mode, Place, Plan, PlanEvent, PlanMetric, Role, Source};
pub use sample::{Busy, Exit, Mark, Reading, Sample};
pub use status::{Cause, Causes, Status};

/// One item of the stream. The stream is complete: no consumer asks the host for anything.
#[derive(Clone, Debug)]
pub enum Message {
    /// Comes first, and again when a CPU that was offline at the start reveals its topology.
    Header(Arc<Header>),
    /// A new plan, or a revision that has more groups. It precedes the samples that use it.
    Plan(Arc<Plan>),
    /// The plans that are counted from now on, in turns.
    Counting(Vec<u32>),
    Sample(Sample),
    Mark(Mark),
    /// It follows the last sample.
    Exit(Exit),
    Registers(control::Registers),
    /// Something that the user should know, with its remedy.
    Notice(String),
    /// A replay jumps: all that came before is void, and a header follows.
    Rewind,
    /// How long a replayed recording is and where its marks are, as far as it has been read.
    Timeline(u64, Vec<Mark>),
    End,
}

pub fn seconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e9
}

/// What a replay is asked to do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cue {
    Play {
        speed: f64,
        from: Option<u64>,
    },
    Pause,
    /// Go on to this plan's next sample, or to the first of a plan that replaces it.
    Step(u32),
    /// Go to the first sample at or after this time.
    Skip(u64),
    /// Go to the last sample at or before this time.
    Seek(u64),
}
