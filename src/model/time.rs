//! Times are whole nanoseconds, as the kernel gives them.

use std::time::Duration;

pub type Nanos = u64;

pub const MICROSECOND: Nanos = 1_000;
pub const MILLISECOND: Nanos = 1_000_000;
pub const SECOND: Nanos = 1_000_000_000;

pub fn seconds(time: Nanos) -> f64 {
    time as f64 / SECOND as f64
}

/// It is capped at over a century, so that a few such times can be added.
pub fn nanos(duration: Duration) -> Nanos {
    duration.as_nanos().min(u128::from(Nanos::MAX / 4)) as Nanos
}
