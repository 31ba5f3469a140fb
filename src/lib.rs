//! The parts of the `k10top` program. They are public for its tests and benchmarks, and no stable interface.
//!
//! ```text
//! catalog + host ─► plan ─► backend ─► sampler ═► metrics ─► app ─► ui ─► terminal
//!                                         ║          ╚═► output
//!                                         ╚═► record ═► the same messages again
//! ```
//!
//! A module uses only those above it in this list.

// Plain data and arithmetic: no I/O, no clock, no terminal.
pub mod text;

pub mod formula;
pub mod model;
pub mod slots;

pub mod catalog;
pub mod metrics;

// The machine.
pub mod sys;

pub mod host;

pub mod backend;
pub mod launch;

pub mod plan;

pub mod sampler;

pub mod profile;
pub mod record;

// Presentation.
pub mod app;
pub mod output;

pub mod ui;

pub mod terminal;

// Wiring.
pub mod cli;

pub mod commands;
