//! `k10top report`.

use std::io::Write;

use crate::cli::ReportOptions;
use crate::output::Sink;
use crate::output::report::Report;
use crate::session::{exit, files};

pub(super) fn run(options: &ReportOptions) -> anyhow::Result<u8> {
    files::keep_apart(Some(&options.output), Some(&options.file))?;
    let mut report = Report::default();
    let flaw = files::read_recording(&options.file, |message| {
        report.apply(message);
        Ok(())
    })?;
    Sink::open(Some(&options.output))?.write_all(report.render(flaw).as_bytes())?;
    Ok(exit::DONE)
}
