//! Tests that need no counters and no privilege.

#[path = "../support/mod.rs"]
mod support;

mod catalogue;
mod encoder;
mod endings;
mod events;
mod launching;
mod machines;
mod preset_files;
mod processes;
mod properties;
mod recordings;
mod sampler;
mod screen;
mod snapshots;
mod terminal;

use std::path::Path;

use support::eventually;
use tempfile::TempDir;

const FIXTURE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/fixtures/format-1.jsonl.gz"
);
/// Made in the lab on k10, with `--by process`. It has two presets, a mark and short processes.
const WITH_PROCESSES: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/fixtures/format-3.jsonl.gz"
);
const DEMO: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/assets/demo-emulated-zen4.jsonl.gz"
);

/// A folder, and the start of a shell line that works in it.
fn folder() -> (TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    let line = format!("cd '{}';", folder.path().display());
    (folder, line)
}

/// Waits until a process has written its id to the file.
fn pid_in(path: &Path) -> i32 {
    let read = || std::fs::read_to_string(path).ok()?.trim().parse().ok();
    eventually("the process starts", || read().is_some());
    read().unwrap()
}

/// Waits until the file has this text, which tells how far a program has come.
#[track_caller]
fn await_text(path: &Path, text: &str) {
    eventually(text, || {
        std::fs::read_to_string(path).is_ok_and(|content| content.contains(text))
    });
}
