//! The file of `--baseline`.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, ensure};

use crate::analysis::repeats::Results;
use crate::host::caller::as_invoking_user;

const MAX_BYTES: u64 = 64 << 20;

pub fn read_baseline(path: &Path) -> anyhow::Result<Results> {
    read(path).with_context(|| {
        format!(
            "cannot use {} as a baseline (make one with `run --format json`)",
            path.display()
        )
    })
}

fn read(path: &Path) -> anyhow::Result<Results> {
    let mut text = String::new();
    as_invoking_user(|| File::open(path))?
        .take(MAX_BYTES)
        .read_to_string(&mut text)?;
    let results: Results = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
    ensure!(!results.commands.is_empty(), "it has no results");
    Ok(results)
}
