//! `k10top run`.

use crate::cli::RunOptions;
use crate::session::Platform;
use crate::session::repeats::{self, Job};

pub(super) fn run(options: &RunOptions, platform: &Platform) -> anyhow::Result<u8> {
    let job = Job::of_words(&options.command);
    let results = repeats::measure(&options.repeating, &[job], platform)?;
    repeats::print(&options.repeating, &results)
}
