//! `k10top stat`.

use std::io;
use std::os::fd::AsFd;

use anyhow::bail;

use crate::cli::{BatchOptions, UsageError, WatchOptions};
use crate::output::stderr::say;
use crate::output::{Sink, is_standard_stream};
use crate::session::batch::{self, Outputs};
use crate::session::launch::{Inherited, Program};
use crate::session::{Audience, Platform, PreparedWatch, files};

pub(super) fn run(
    options: &WatchOptions,
    batch: &BatchOptions,
    platform: &Platform,
) -> anyhow::Result<u8> {
    let stderr = io::stderr();
    let mut program = Program::new(&options.command);
    if options.records_to_stdout() {
        if options.output.as_deref().is_some_and(is_standard_stream) {
            bail!(UsageError::new(
                "--record - takes all of standard output; give -o a file"
            ));
        }
        program.stdout = Some(stderr.as_fd());
    }
    let prepared = PreparedWatch::new(
        options,
        platform,
        &Inherited::capture()?,
        program,
        Audience::Batch,
    )?;
    if batch.period.is_some_and(|period| period < prepared.round()) {
        let round = humantime::format_duration(prepared.round());
        bail!(UsageError(format!(
            "--period is shorter than a round of {round}; raise it, or lower -I"
        )));
    }
    let outputs = open_outputs(options)?;

    let hint = if options.counting.preset.is_empty() {
        prepared.hint.clone()
    } else {
        None
    };
    for notice in [prepared.notice.clone(), hint, prepared.fallback_notice()]
        .into_iter()
        .flatten()
    {
        say(notice);
    }
    batch::run(prepared, batch, outputs)
}

fn open_outputs(options: &WatchOptions) -> anyhow::Result<Outputs> {
    let format = options.format.unwrap_or_default();
    let recording = files::create_recording(options)?;
    let printed = match &options.output {
        None if options.records_to_stdout() => None,
        // Standard output is the command's.
        None if !options.command.is_empty() => Some(Sink::stderr()?),
        path => Some(Sink::for_format(path.as_deref(), format)?),
    };
    Ok(Outputs {
        printed,
        format,
        recording,
        is_recording_main: options.records_to_stdout(),
    })
}
