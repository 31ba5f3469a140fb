use std::process::ExitCode;

use clap::Parser;
use k10top::cli::Cli;
use k10top::commands::execute;
use k10top::session::Platform;

fn main() -> ExitCode {
    execute(Cli::parse(), &Platform::default()).into()
}
