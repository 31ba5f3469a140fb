//! One thin file for each command. Each `run` returns the exit status.

mod compare;
mod dashboard;
mod doctor;
mod events;
mod generate;
mod pmu;
mod presets;
mod replay;
mod report;
mod run;
mod stat;

use std::io::{self, ErrorKind};

use crate::cli::{Cli, Command, UsageError};
use crate::host::caller;
use crate::output::stderr::say;
use crate::plan::Failure;
use crate::session::repeats::RunFailed;
use crate::session::{Platform, exit};

/// Runs a command line, and returns the exit status.
pub fn execute(cli: Cli, platform: &Platform) -> u8 {
    match dispatch(&cli, platform) {
        Ok(status) => status,
        Err(error) => explain(&error, &cli),
    }
}

fn dispatch(cli: &Cli, platform: &Platform) -> anyhow::Result<u8> {
    caller::check().map_err(anyhow::Error::msg)?;
    match &cli.command {
        None => dashboard::run(&cli.watch, &cli.screen, platform),
        Some(Command::Stat(options)) => stat::run(&options.watch, &options.batch, platform),
        Some(Command::Run(options)) => run::run(options, platform),
        Some(Command::Compare(options)) => compare::run(options, platform),
        Some(Command::Replay(options)) => replay::run(options, platform),
        Some(Command::Report(options)) => report::run(options),
        Some(Command::Pmu(options)) => pmu::run(options, platform),
        Some(Command::Doctor(options)) => doctor::run(options, platform),
        Some(Command::Presets(options)) => presets::run(options, platform),
        Some(Command::Events(options)) => events::run(options, platform),
        Some(Command::Generate { folder }) => generate::run(folder),
    }
}

/// Tells the user of an error, and returns its exit status.
fn explain(error: &anyhow::Error, cli: &Cli) -> u8 {
    // The reader has seen enough, as `head` does.
    if error
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
    {
        return exit::DONE;
    }
    say(format_args!("{error:#}"));
    if let Some(failed) = error.downcast_ref::<RunFailed>() {
        for line in failed.stderr.lines() {
            say(format_args!("stderr: {line}"));
        }
        failed.status
    } else if error.is::<UsageError>() || matches!(error.downcast_ref(), Some(Failure::Mistake(_)))
    {
        exit::WRONG_USAGE
    } else if cli.launches_a_command() {
        exit::OWN_FAILURE
    } else {
        exit::FAILURE
    }
}
