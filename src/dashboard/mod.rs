//! Runs the dashboard: its event loop, and what feeds it from a live machine or from a recording.

mod event_loop;
mod live;
mod live_feed;
mod replay;

pub use live::show_live;
pub use replay::show_recording;
