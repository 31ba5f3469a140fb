//! One file for each command, and what they share.

mod commentary;
mod compare;
mod dashboard;
mod doctor;
mod events;
mod generate;
mod live;
mod outputs;
mod pmu;
mod presets;
mod replay;
mod run;
mod screen;
mod session;
mod stat;
mod target;
mod waiting;
mod watch;

use std::io::{ErrorKind, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;

pub use doctor::examine;
use nix::poll::PollFlags;
pub use session::Machinery;

use crate::cli::{Cli, Command, Listing};
use crate::host::Host;
use crate::output::{Format, Grid, Sink};
use crate::plan::Failure;
use crate::profile::Stopped;
use crate::text::plain;

/// The command line asks for something that makes no sense.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Usage(String);

/// A line for standard error.
fn remark(text: impl std::fmt::Display) -> String {
    format!("k10top: {}\n", plain(&text.to_string()))
}

/// Tells the user something. Unlike `eprintln!`, it survives a terminal that has gone. It takes no lock, which a
/// thread that is blocked on standard error would hold.
fn say(text: impl std::fmt::Display) {
    if let Ok(mut stderr) = Sink::stderr() {
        let _ = stderr.write_all(remark(text).as_bytes());
    }
}

/// For the thread that has to answer signals: if standard error is not being read, the message is dropped.
fn say_unless_stalled(text: impl std::fmt::Display) {
    const PATIENCE_MS: u16 = 200;
    let stderr = std::io::stderr();
    let [ready] = waiting::wait([(Some(stderr.as_fd()), PollFlags::POLLOUT)], Some(PATIENCE_MS));
    if !ready.is_empty() {
        say(text);
    }
}

/// Runs a command line, and returns the exit status.
pub fn execute(cli: Cli, machinery: &Machinery) -> u8 {
    let launches = match &cli.command {
        None => !cli.watch.command.is_empty(),
        Some(Command::Stat(stat)) => !stat.watch.command.is_empty(),
        Some(other) => matches!(other, Command::Run(_) | Command::Compare(_)),
    };
    let done = match cli.command {
        _ if let Err(cause) = crate::host::caller::check() => Err(anyhow::Error::msg(cause)),
        None => dashboard::run(&cli.watch, machinery),
        Some(Command::Stat(stat)) => stat::run(&stat.watch, &stat.batch, machinery),
        Some(Command::Run(options)) => run::run(&options, machinery),
        Some(Command::Compare(options)) => compare::run(&options, machinery),
        Some(Command::Replay(options)) => replay::replay(&options),
        Some(Command::Report(options)) => replay::report(&options),
        Some(Command::Pmu(options)) => pmu::run(&options, machinery),
        Some(Command::Doctor(options)) => doctor::run(&options, machinery),
        Some(Command::Presets(options)) => presets::run(&options, machinery),
        Some(Command::Events(options)) => events::run(&options, machinery),
        Some(Command::Generate { folder }) => generate::run(&folder),
    };
    done.unwrap_or_else(|error| {
        if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) {
            return 0;
        }
        say(format_args!("{error:#}"));
        match error.downcast_ref::<Stopped>() {
            Some(stopped) => {
                stopped.stderr.lines().for_each(|line| say(format_args!("stderr: {line}")));
                stopped.code
            }
            None if error.is::<Usage>() || matches!(error.downcast_ref(), Some(Failure::Mistake(_))) => 2,
            None if launches => 125,
            None => 1,
        }
    })
}

impl Default for Machinery {
    fn default() -> Self {
        Self { root: "/".into(), backend: None }
    }
}

impl Machinery {
    /// This machine, or a typical one with `chip`.
    fn host(&self, chip: Option<&'static crate::catalog::Chip>) -> anyhow::Result<Arc<Host>> {
        Ok(Arc::new(chip.map_or_else(|| Host::read(&self.root), |chip| Ok(Host::typical(chip)))?))
    }
}

impl Listing {
    /// Prints `json`, or `grid` as CSV, or for people `grid` between the two texts.
    fn print(&self, json: &serde_json::Value, (before, grid, after): (&str, &Grid, &str)) -> anyhow::Result<u8> {
        let safe = |text: &str| text.split('\n').map(plain).collect::<Vec<_>>().join("\n");
        let text = match self.format {
            Format::Json => format!("{json}\n"),
            Format::Csv => grid.render(Format::Csv),
            format => [safe(before), grid.render(format), safe(after)].concat(),
        };
        Sink::open(self.output.as_deref())?.write_all(text.as_bytes())?;
        Ok(0)
    }
}

/// Refuses an output that would overwrite one of the files in `others`.
fn keep_apart(output: Option<&Path>, others: &[&Path]) -> Result<(), Usage> {
    use std::os::unix::fs::MetadataExt;
    let identity = |path: &Path| {
        std::fs::metadata(path).ok().filter(std::fs::Metadata::is_file).map(|found| (found.dev(), found.ino()))
    };
    match output
        .filter(|output| identity(output).is_some() && others.iter().any(|other| identity(other) == identity(output)))
    {
        Some(output) => {
            Err(Usage(format!("-o would overwrite {}, which is in use; name another file", output.display())))
        }
        None => Ok(()),
    }
}
