//! k10top on a made-up machine, for the tests and the benchmark: `scripted FOLDER [OPTIONS]`, where the folder stands
//! for `/`.

#[path = "../tests/support/scripted.rs"]
#[allow(dead_code)]
mod scripted;

use clap::Parser;

fn main() -> std::process::ExitCode {
    let root = std::env::args_os().nth(1).expect("a folder");
    let cli = k10top::cli::Cli::parse_from(std::env::args_os().skip(1));
    k10top::commands::execute(cli, &scripted::machinery(root.as_ref(), scripted::one_busy)).into()
}
