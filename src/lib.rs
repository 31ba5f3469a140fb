//! The parts of the `k10top` program. They are public for its tests and benchmarks, and no stable
//! interface.
//!
//! ```text
//! catalog + host ─► plan ─► backend ─► collect ═► stream ═► analysis ─► tui
//!                                                   ║           ╚═► output
//!                                                   ╚═► a recording ═► the same messages again
//! ```
//!
//! A module uses only those above it in this list. `docs/architecture.md` defines the words.

// Plain data and arithmetic: no I/O, no clock, no terminal.
pub mod text;

pub mod formula;
pub mod model;
pub mod slots;

pub mod analysis;
pub mod catalog;

// The machine.
pub mod sys;

pub mod host;

pub mod backend;

pub mod plan;

// The stream, and what makes and prints it.
pub mod stream;

pub mod collect;
pub mod output;

// A command line's run, from its options to its end.
pub mod cli;

pub mod session;

// The screen.
pub mod tui;

// The commands.
pub mod dashboard;
pub mod inspect;

pub mod commands;
