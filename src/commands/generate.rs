//! The man pages and shell completions, for packages.

use std::path::Path;

use clap::CommandFactory;
use clap_complete::Shell;

use crate::cli::Cli;
use crate::session::exit;

pub(super) fn run(folder: &Path) -> anyhow::Result<u8> {
    std::fs::create_dir_all(folder)?;
    clap_mangen::generate_to(Cli::command(), folder)?;
    for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
        clap_complete::generate_to(shell, &mut Cli::command(), "k10top", folder)?;
    }
    Ok(exit::DONE)
}
