//! `k10top replay`. It opens no counter and runs nothing.

use crate::cli::ReplayOptions;
use crate::output::stderr::say;
use crate::output::{Commentary, Printer, Sink};
use crate::session::{Platform, exit, files};
use crate::{dashboard, terminal};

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
    let format = options.format.unwrap_or_default();
    let mut printer = None;
    let mut commentary = Commentary::default();
    files::read_recording(&options.file, |message| {
        let printer = match &mut printer {
            Some(printer) => printer,
            // The output is made only once the input has proved to be a recording.
            None => {
                let sink = Sink::for_format(options.output.as_deref(), format)?;
                printer.insert(Printer::new(format, options.by, sink))
            }
        };
        printer.print(message)?;
        commentary.on_values(&printer.aggregator);
        Ok(())
    })?;
    Ok(())
}
