use clap::Parser;
use k10top::cli::Cli;
use k10top::commands::{Machinery, execute};

fn main() -> std::process::ExitCode {
    execute(Cli::parse(), &Machinery::default()).into()
}
