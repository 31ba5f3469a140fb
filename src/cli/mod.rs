//! The command line. Help, the man page and the completions all come from these definitions.

mod values;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum, ValueHint};
pub use values::{CpuList, ProcessChoice};
use values::{by, cpu_list, duration, interval, mode, page_format, process, stream_format, top};

use crate::analysis::repeats::FailRule;
use crate::catalog::Chip;
use crate::model::{By, Mode};
use crate::output::{Format, Page, is_standard_stream};

const EXIT_STATUSES: &str = "Exit status: 0 done, 1 failure, 2 wrong usage, 3 a --fail-if rule \
    tripped. With a launched command: its status, 128 + signal, 127 if it is not found, and 125 \
    for a failure of k10top's own.";

/// The command line asks for something that makes no sense.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub String);

impl UsageError {
    pub fn new(message: &str) -> Self {
        Self(message.into())
    }
}

/// See which cores are busy, press a key, and see why.
///
/// Without a subcommand this is the dashboard; without a terminal it acts as `stat`.
#[derive(Debug, Parser)]
#[command(
    name = "k10top",
    version,
    args_conflicts_with_subcommands = true,
    max_term_width = 100
)]
#[command(after_long_help = EXIT_STATUSES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub watch: WatchOptions,
    #[command(flatten)]
    pub screen: ScreenOptions,
}

impl Cli {
    pub fn launches_a_command(&self) -> bool {
        match &self.command {
            None => !self.watch.command.is_empty(),
            Some(Command::Stat(stat)) => !stat.watch.command.is_empty(),
            Some(other) => matches!(other, Command::Run(_) | Command::Compare(_)),
        }
    }
}

#[derive(Debug, Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Print samples, then totals
    Stat(StatOptions),
    /// Profile one command and its children, over repeats
    Run(RunOptions),
    /// Interleave repeats of quoted commands, and show their differences
    Compare(CompareOptions),
    /// Show a recording in the dashboard or, with --format, as stat prints it
    Replay(ReplayOptions),
    /// Turn a recording into one self-contained HTML page
    Report(ReportOptions),
    /// Show this chip's counters, who holds them, and what this user may do
    Pmu(PmuOptions),
    /// Check the counters against workloads with known answers
    Doctor(ListingOptions),
    /// List the presets, or explain one
    Presets(PresetsOptions),
    /// List or search the events
    Events(EventsOptions),
    /// Write the man pages and shell completions into a folder
    #[command(hide = true)]
    Generate { folder: PathBuf },
}

#[derive(Debug, Default, Args)]
pub struct CountingOptions {
    /// Presets to count; several take turns, and `all` is every one available here
    #[arg(short = 'P', long, value_name = "NAME", value_delimiter = ',')]
    pub preset: Vec<String>,
    /// An event: a name, r81, or cpu/event=0x81,umask=0,cmask=1,inv,edge,name=x/, with :u or :k.
    /// Alone it replaces the preset; with -P it adds to each
    #[arg(short, long, value_name = "SPEC")]
    pub event: Vec<String>,
    /// A file with one more preset
    #[arg(long, value_name = "FILE")]
    pub preset_file: Vec<PathBuf>,
    /// Privilege filter [default: all, or user where only that is allowed]
    #[arg(long, value_parser = mode(), ignore_case = true)]
    pub mode: Option<Mode>,
    /// How to count; auto never writes a register itself
    #[arg(long, default_value = "auto", ignore_case = true)]
    pub backend: BackendChoice,
}

impl CountingOptions {
    /// Whether there is neither `-P` nor `-e`.
    pub fn asks_for_nothing(&self) -> bool {
        self.preset.is_empty() && self.event.is_empty()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
pub enum BackendChoice {
    #[default]
    Auto,
    Perf,
    Msr,
}

#[derive(Debug, Default, Args)]
pub struct LaunchOptions {
    /// Run the command on these CPUs, and keep k10top off them
    #[arg(long, value_name = "LIST", value_parser = cpu_list)]
    pub pin: Option<CpuList>,
    /// Under sudo, doas or pkexec, run the command as root and not as the caller
    #[arg(long)]
    pub as_root: bool,
}

impl LaunchOptions {
    pub fn pinned(&self) -> &[u32] {
        self.pin.as_deref().unwrap_or_default()
    }
}

#[derive(Debug, Args)]
pub struct WatchOptions {
    #[command(flatten)]
    pub counting: CountingOptions,
    /// Watch only these CPUs, such as 0-3,8
    #[arg(short = 'C', long, value_name = "LIST", value_parser = cpu_list)]
    pub cpu: Option<CpuList>,
    /// Count these processes with their threads: pids or names, such as 4121,4188 or postgres
    #[arg(short, long, value_name = "PID|NAME", conflicts_with_all = ["cgroup", "command"])]
    #[arg(value_delimiter = ',', value_parser = process)]
    pub pid: Vec<ProcessChoice>,
    /// Count this cgroup: a folder, or a path below /sys/fs/cgroup
    #[arg(long, value_name = "PATH", conflicts_with = "command")]
    pub cgroup: Option<PathBuf>,
    /// Count the CPUs even though there is a command, process or cgroup
    #[arg(short, long)]
    pub all_cpus: bool,
    /// Time between samples, such as 250ms or 2s; a bare number is in ms. At least 10ms
    #[arg(short = 'I', long, value_name = "T", default_value = "500ms", value_parser = interval)]
    pub interval: Duration,
    /// Stop after this long, such as 30s or 2m
    #[arg(short, long, value_name = "T", value_parser = duration)]
    pub duration: Option<Duration>,
    /// Stop after this many samples
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub count: Option<u64>,
    /// What a row is
    #[arg(long, default_value = "cpu", value_parser = by(), ignore_case = true)]
    pub by: By,
    /// With --by process or thread: how many of the busiest get a row [default: 10]
    #[arg(long, value_name = "N", value_parser = top)]
    pub top: Option<usize>,
    /// Leave processes out of the dashboard and of a recording
    #[arg(long)]
    pub no_processes: bool,
    /// Record to this file; - is standard output
    #[arg(long, value_name = "FILE")]
    pub record: Option<PathBuf>,
    /// Let --record replace a file
    #[arg(long)]
    pub force: bool,
    /// Print in this format; on the dashboard it means `stat`
    #[arg(long, value_parser = stream_format(), ignore_case = true)]
    pub format: Option<Format>,
    /// Print to this file, overwriting it
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub launching: LaunchOptions,
    /// Start the command again, with a mark, whenever it ends with 0
    #[arg(long = "loop", requires = "command")]
    pub loops: bool,
    /// A command to launch and count
    #[arg(last = true, value_name = "CMD", value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,
}

impl WatchOptions {
    pub fn records_to_stdout(&self) -> bool {
        self.record.as_deref().is_some_and(is_standard_stream)
    }
}

#[derive(Debug, Default, Args)]
pub struct ScreenOptions {
    /// Leave the mouse to the terminal, as for selecting text
    #[arg(long)]
    pub no_mouse: bool,
}

/// Refuses options that make no sense with these rows.
pub fn check_rows(by: By, top: Option<usize>, format: Option<Format>) -> Result<(), UsageError> {
    match by {
        By::Cpus(_) if top.is_some() => Err(UsageError::new(
            "--top is for rows of processes or threads; add --by process",
        )),
        By::Tasks(_) if format == Some(Format::Prometheus) => Err(UsageError::new(
            "Prometheus would get new series with every process; use --format json or csv, or \
             --by cpu",
        )),
        By::Cpus(_) | By::Tasks(_) => Ok(()),
    }
}

#[derive(Debug, Default, Args)]
pub struct BatchOptions {
    /// Start a round of the presets this often, and release the counters in between
    #[arg(long, value_name = "T", value_parser = duration)]
    pub period: Option<Duration>,
    /// Keep idle CPUs in user mode while only kernel mode counts
    #[arg(long)]
    pub soak: bool,
    /// Add the wall-clock time
    #[arg(long)]
    pub timestamp: bool,
}

#[derive(Debug, Args)]
pub struct StatOptions {
    #[command(flatten)]
    pub watch: WatchOptions,
    #[command(flatten)]
    pub batch: BatchOptions,
}

#[derive(Debug, Args)]
pub struct RepeatOptions {
    #[command(flatten)]
    pub counting: CountingOptions,
    #[command(flatten)]
    pub launching: LaunchOptions,
    /// Scored runs for each turn of each preset
    #[arg(short, long, value_name = "N", default_value = "10")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    pub repeat: u32,
    /// Runs before the scored ones
    #[arg(long, value_name = "N", default_value = "1")]
    #[arg(value_parser = clap::value_parser!(u32).range(..=1_000_000))]
    pub warmup: u32,
    /// A shell command to run before each run
    #[arg(long, value_name = "CMD")]
    pub prepare: Option<String>,
    /// A file that every run gets as standard input, in place of /dev/null
    #[arg(long, value_name = "FILE")]
    pub input: Option<PathBuf>,
    /// Show the commands' output, which is otherwise dropped
    #[arg(long)]
    pub show_output: bool,
    /// Print in this format
    #[arg(long, default_value = "table", value_parser = page_format(), ignore_case = true)]
    pub format: Format,
    /// Print to this file, overwriting it
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub struct RunOptions {
    #[command(flatten)]
    pub repeating: RepeatOptions,
    /// The command to profile
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    #[arg(value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,
}

#[derive(Debug, Args)]
pub struct CompareOptions {
    #[command(flatten)]
    pub repeating: RepeatOptions,
    /// A name to show in place of a command; once for each, in order
    #[arg(long)]
    pub name: Vec<String>,
    /// Run the commands through sh -c, for pipes, redirections and variables
    #[arg(long)]
    pub shell: bool,
    /// Compare with the first result in this JSON, from run or compare
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// Exit with 3 if the whole interval is past a threshold, such as 'wall_s>+5%'
    #[arg(long, value_name = "RULE")]
    pub fail_if: Vec<FailRule>,
    /// The commands, each in quotes; the others are compared with the first
    #[arg(required = true, value_name = "CMD")]
    pub commands: Vec<String>,
}

#[derive(Debug, Args)]
pub struct ReplayOptions {
    /// The recording; - is standard input
    pub file: PathBuf,
    /// What a row is [default: as recorded]
    #[arg(long, value_parser = by(), ignore_case = true)]
    pub by: Option<By>,
    /// With --by process or thread: how many of the busiest get a row [default: as recorded]
    #[arg(long, value_name = "N", value_parser = top)]
    pub top: Option<usize>,
    #[command(flatten)]
    pub screen: ScreenOptions,
    /// Print what stat would have, in this format
    #[arg(long, value_parser = stream_format(), ignore_case = true)]
    pub format: Option<Format>,
    /// Print to this file, overwriting it
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

#[derive(Debug, Args)]
pub struct ReportOptions {
    /// The recording; - is standard input
    pub file: PathBuf,
    /// The page to write, overwriting it; - is standard output
    #[arg(short, long, value_name = "OUT.html")]
    pub output: PathBuf,
}

#[derive(Debug, Args)]
pub struct ListingOptions {
    /// Print in this format
    #[arg(long, default_value = "table", value_parser = page_format(), ignore_case = true)]
    pub format: Format,
    /// Print to this file, overwriting it
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

impl ListingOptions {
    /// `data` is what JSON is made from.
    pub fn print(&self, page: &Page, data: &impl serde::Serialize) -> anyhow::Result<()> {
        page.print(data, self.format, self.output.as_deref())
    }
}

#[derive(Debug, Args)]
pub struct PmuOptions {
    /// Also show in which slots these events would be counted
    #[arg(short, long, value_name = "SPEC")]
    pub event: Vec<String>,
    #[command(flatten)]
    pub listing: ListingOptions,
}

#[derive(Debug, Args)]
pub struct PresetsOptions {
    /// The preset to explain
    pub name: Option<String>,
    /// For a typical machine with this chip, such as k10 or zen4
    #[arg(long, value_name = "NAME", value_parser = Chip::named)]
    pub chip: Option<&'static Chip>,
    /// A table of every preset on every chip
    #[arg(long, conflicts_with_all = ["name", "chip"])]
    pub matrix: bool,
    /// An event to add to each
    #[arg(short, long, value_name = "SPEC")]
    pub event: Vec<String>,
    /// A file with one more preset
    #[arg(long, value_name = "FILE")]
    pub preset_file: Vec<PathBuf>,
    #[command(flatten)]
    pub listing: ListingOptions,
}

#[derive(Debug, Args)]
pub struct EventsOptions {
    /// Words to look for in names and descriptions
    pub text: Vec<String>,
    /// For a typical machine with this chip, such as k10 or zen4
    #[arg(long, value_name = "NAME", value_parser = Chip::named)]
    pub chip: Option<&'static Chip>,
    #[command(flatten)]
    pub listing: ListingOptions,
}
