//! `run` and `compare`: runs commands over and over, once for each turn of each preset, so that
//! nothing is multiplexed.

mod baseline;
mod job;
mod keys;
mod load;
mod progress;
mod runner;
mod streams;

use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;

pub use baseline::read_baseline;
pub use job::Job;
use load::LoadMeter;
use progress::RunProgress;
pub use runner::RunFailed;
use runner::Runner;
use streams::Streams;

use super::files::keep_apart;
use super::launch::{Conditions, Inherited, Launcher};
use super::{Planner, Platform, Selection, exit};
use crate::analysis::repeats::{OsRates, Results, Scoreboard, warnings};
use crate::backend::Scope;
use crate::catalog::Preset;
use crate::cli::{CountingOptions, RepeatOptions};
use crate::collect::Placement;
use crate::host::affinity::OnHomeCpu;
use crate::model::{Message, Mode};
use crate::output::stderr::say;
use crate::output::{self, Sink};
use crate::plan::ExtraEvent;

/// Without `-P` or `-e`, those of these that can be counted are.
const DEFAULT_PRESETS: [&str; 5] = ["ipc", "dc-miss", "l2-miss", "dtlb", "branch"];

/// Call it before any thread starts.
pub fn measure(
    options: &RepeatOptions,
    jobs: &[Job],
    platform: &Platform,
) -> anyhow::Result<Results> {
    let inherited = Inherited::capture()?;
    let pinned = options.launching.pinned();
    let streams = Streams::open(options.input.as_deref(), options.show_output)?;
    keep_apart(options.output.as_deref(), options.input.as_deref())?;
    // A path that cannot be written is found out now, and an earlier result stays until there is a
    // new one.
    if let Some(path) = &options.output {
        Sink::probe(path)?;
    }
    let mut planner = Planner::new(platform, &options.counting, None)?;
    planner.check_pin(pinned)?;

    let prepare = options.prepare.as_deref().map(Job::through_shell);
    let marks = File::create("/dev/null")?;
    let conditions = Conditions {
        inherited: &inherited,
        pin: pinned,
        as_root: options.launching.as_root,
        marks: marks.as_fd(),
    };
    let launcher = Launcher::new(&conditions, &streams.programs(jobs, prepare.as_ref()))?;

    let selections = select(&mut planner, &options.counting)?;
    let presets = planner.resolve_all(&selections)?;
    let naming = keys::name_values(&presets);
    let names = jobs.iter().map(|job| job.name.clone()).collect();
    let mut scoreboard = Scoreboard::new(names, naming.keys, os_rates(&options.counting));
    for warning in naming.warnings {
        scoreboard.apply(&Message::Notice(warning));
    }

    let mut runner = Runner::new(
        &planner,
        presets,
        &launcher,
        &streams,
        jobs,
        prepare.as_ref(),
    )?;
    let _on_home_cpu = OnHomeCpu::enter();
    if !pinned.is_empty() {
        Placement::new(&planner.host.topology, &inherited.allowed_cpus(), pinned).move_threads();
    }
    let progress = RunProgress::start(options, jobs.len(), runner.turns_per_round(), &selections)?;
    let load = LoadMeter::start(&planner.host);
    runner.run_all(options, &progress, &mut |message| scoreboard.apply(message))?;
    drop(progress);

    let mut results = scoreboard.into_results(!pinned.is_empty());
    let siblings = planner.host.topology.siblings_of(pinned);
    results.warnings.extend(warnings::about_load(
        &load.finish(runner.commands_time),
        &siblings,
    ));
    results.warnings.extend(streams.unread_stdin_warning());
    Ok(results)
}

/// Prints the results and their warnings, and returns the exit status.
pub fn print(options: &RepeatOptions, results: &Results) -> anyhow::Result<u8> {
    let text = output::repeats::render(results, options.format);
    Sink::open(options.output.as_deref())?.write_all(text.as_bytes())?;
    for warning in &results.warnings {
        say(format_args!("warning: {warning}"));
    }
    Ok(if results.has_failed {
        exit::OWN_FAILURE
    } else {
        exit::DONE
    })
}

fn is_named(name: &str, preset: &str) -> bool {
    name.trim().eq_ignore_ascii_case(preset)
}

fn os_rates(options: &CountingOptions) -> OsRates {
    let is_asked = options
        .preset
        .iter()
        .any(|name| is_named(name, "os") || is_named(name, "all"));
    if is_asked || options.asks_for_nothing() {
        OsRates::With
    } else {
        OsRates::Without
    }
}

/// What to count in the runs, each with runs of its own. There is at least one.
fn select(planner: &mut Planner, options: &CountingOptions) -> anyhow::Result<Vec<Selection>> {
    planner.adds_clocks = false;
    // Each run puts its own process here.
    let notice = planner.follow(Scope::Process(0), options.mode)?;

    // `wait4` gives the values of these two with every run, to any user.
    let mut names = options.preset.clone();
    names.retain(|name| !is_named(name, "os"));
    let mut selections = planner.select_asked(&names)?;
    selections.retain(|selection| !["os", "usage"].contains(&selection.preset.name()));
    if options.asks_for_nothing() {
        for name in DEFAULT_PRESETS
            .into_iter()
            .filter(|name| planner.can_count(name))
        {
            selections.push(planner.select(name)?);
        }
    }

    if selections.is_empty() {
        if options.preset.is_empty()
            && let Some(obstacle) = planner.obstacle("ipc")
        {
            say(format_args!(
                "measuring only times and the kernel's counts: {obstacle}"
            ));
        }
        selections.push(Selection::new(
            Preset::empty("os", ""),
            planner.extras.clone(),
        ));
    } else if let Some(notice) = notice {
        say(notice);
    }
    if planner.denial(Mode::All).is_none() {
        for selection in &mut selections {
            selection
                .extras
                .push(ExtraEvent::in_every_turn("migrations"));
        }
    }
    Ok(selections)
}
