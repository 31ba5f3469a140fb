//! Messages to the user.

use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;

use nix::poll::PollFlags;

use super::Sink;
use crate::host::poll::wait_for;
use crate::text::plain;

/// A message as a line for standard error.
pub fn line(text: impl Display) -> String {
    format!("k10top: {}\n", plain(&text.to_string()))
}

/// Tells the user something. Unlike `eprintln!`, it survives a terminal that has gone. It takes no
/// lock, which a thread that is blocked on standard error would hold.
pub fn say(text: impl Display) {
    if let Ok(mut stderr) = Sink::stderr() {
        let _ = stderr.write_all(line(text).as_bytes());
    }
}

/// For the thread that has to answer signals: if standard error is not being read, the message is
/// dropped.
pub fn say_unless_stalled(text: impl Display) {
    const PATIENCE: Duration = Duration::from_millis(200);
    if !wait_for(&io::stderr(), PollFlags::POLLOUT, Some(PATIENCE)).is_empty() {
        say(text);
    }
}
