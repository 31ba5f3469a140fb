//! `k10top replay`. It opens no counter and runs nothing.

use anyhow::ensure;

use crate::cli::{ReplayOptions, check_rows};
use crate::dashboard;
use crate::model::Message;
use crate::output::stderr::say;
use crate::output::{Commentary, Printer, Sink};
use crate::session::{Platform, exit, files};
use crate::tui::terminal;

pub(super) fn run(options: &ReplayOptions, platform: &Platform) -> anyhow::Result<u8> {
    if options.format.is_some() || options.output.is_some() {
        print(options)?;
    } else if terminal::is_usable() {
        dashboard::show_recording(options, platform)?;
    } else {
        say("there is no terminal for the dashboard, so this prints as `stat` does");
        print(options)?;
    }
    Ok(exit::DONE)
}

fn print(options: &ReplayOptions) -> anyhow::Result<()> {
    files::keep_apart(options.output.as_deref(), Some(&options.file))?;
    let mut printer = None;
    let mut commentary = Commentary::default();
    files::read_recording(&options.file, |message| {
        let printer = match &mut printer {
            Some(printer) => printer,
            // The output is made only once the input has proved to be a recording.
            None => printer.insert(printer_for(options, message)?),
        };
        printer.print(message)?;
        commentary.on_values(&printer.aggregator);
        Ok(())
    })?;
    Ok(())
}

/// `first` is the recording's header.
fn printer_for(options: &ReplayOptions, first: &Message) -> anyhow::Result<Printer> {
    if let Message::Header(header) = first {
        let by = options.by.unwrap_or(header.by);
        check_rows(by, options.top, options.format)?;
        ensure!(
            by.tasks().is_none() || header.has_tasks,
            "this recording has no processes; record again, without --no-processes"
        );
    }
    let format = options.format.unwrap_or_default();
    let sink = Sink::for_format(options.output.as_deref(), format)?;
    let mut printer = Printer::new(format, options.by, sink);
    printer.aggregator.top = options.top;
    Ok(printer)
}
