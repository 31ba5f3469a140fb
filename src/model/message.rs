//! The items of the stream.

use std::sync::Arc;

use super::control::Registers;
use super::{Header, Interval, ListedProcess, Nanos, Plan, PlanId, Run};

/// One item of the stream. The stream is complete: no consumer asks the host for anything.
///
/// Match it without a wildcard, so that the compiler shows every place that a new kind concerns.
#[derive(Clone, Debug)]
pub enum Message {
    /// Comes first, and again when a CPU that was offline at the start reveals its topology.
    Header(Arc<Header>),
    /// A new plan, or a revision that has more groups. It precedes the intervals that use it.
    Plan(Arc<Plan>),
    /// The plans that are counted from now on, in turns.
    Counting(Vec<PlanId>),
    Interval(Interval),
    Mark(Mark),
    /// In `run` and `compare`: all that follows, up to the next `Run`, was measured in this one.
    Run(Run),
    /// It follows the last interval.
    Exit(Exit),
    Registers(Registers),
    /// The processes that exist now, by rising pid.
    Processes(Arc<[ListedProcess]>),
    /// Something that the user should know, with its remedy.
    Notice(String),
    /// A replay jumps: all that came before is void, and a header follows.
    Rewind,
    Timeline(Timeline),
    End,
}

/// The start of a phase.
#[derive(Clone, Debug, PartialEq)]
pub struct Mark {
    pub time: Nanos,
    pub text: String,
}

impl Mark {
    /// Longer text is cut off.
    pub const MAX_CHARS: usize = 200;
}

/// The end of a launched command.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Exit {
    pub time: Nanos,
    /// As a shell gives it: 128 + signal, 127 if it was not found.
    pub status: u8,
}

/// How long a replayed recording is and where its marks are, as far as it has been read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Timeline {
    pub length: Nanos,
    pub marks: Vec<Mark>,
}

/// What a replay is asked to do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cue {
    Play {
        speed: f64,
        from: Option<Nanos>,
    },
    Pause,
    /// Go on to this plan's next interval, or to the first of a plan that replaces it.
    Step(PlanId),
    /// Go to the first interval that ends at or after this time.
    Skip(Nanos),
    /// Go to the last interval that ends at or before this time.
    Seek(Nanos),
}
