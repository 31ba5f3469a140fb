//! One run of k10top from its options to its end: what is counted, the target, its launch or its
//! repeats, and the shutdown.

pub mod batch;
pub mod exit;
pub mod files;
pub mod launch;
mod planner;
mod platform;
pub mod preset_files;
pub mod repeats;
mod running_watch;
mod shutdown;
mod signals;
mod target;
mod watch;

pub use planner::{Planner, Selection};
pub use platform::Platform;
pub use running_watch::RunningWatch;
pub use shutdown::{Departure, StoppedWatch};
pub use signals::{Caught, Signals};
pub use watch::{Audience, PreparedWatch};
