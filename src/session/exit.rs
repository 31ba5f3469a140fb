//! k10top's exit statuses. A launched command's own is passed on.

pub const DONE: u8 = 0;
pub const FAILURE: u8 = 1;
pub const WRONG_USAGE: u8 = 2;
pub const RULE_TRIPPED: u8 = 3;
/// In place of `FAILURE` where a command is launched, which may well exit with 1 itself.
pub const OWN_FAILURE: u8 = 125;
/// A command that a signal ended has this plus the signal's number.
pub const SIGNALED: u8 = 128;
