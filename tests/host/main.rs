//! Tests that need no counters and no privilege.

#[path = "../support/mod.rs"]
mod support;

mod catalogue;
mod endings;
mod launching;
mod machines;
mod preset_files;
mod properties;
mod recordings;
mod sampler;
mod snapshots;
mod terminal;

use tempfile::TempDir;

/// A folder, and the start of a shell line that works in it.
fn folder() -> (TempDir, String) {
    let folder = tempfile::tempdir().unwrap();
    let line = format!("cd '{}';", folder.path().display());
    (folder, line)
}

/// A made-up Zen 4, and the command that runs k10top on it. `cargo test` builds the example.
fn scripted(cpus: u32) -> (TempDir, String) {
    let root = tempfile::tempdir().unwrap();
    support::scripted::zen4(root.path(), cpus);
    let program = std::path::Path::new(support::K10TOP).with_file_name("examples/scripted");
    let command = format!("'{}' '{}'", program.display(), root.path().display());
    (root, command)
}

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1.jsonl.gz");
const DEMO: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/assets/demo-emulated-zen4.jsonl.gz");
