//! `k10top run`, and the measuring that `compare` shares with it.

use std::fs::File;
use std::io::Write;
use std::sync::Arc;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::say;
use super::session::{Machinery, Session};
use crate::backend::Scope;
use crate::catalog::Preset;
use crate::cli::{Repeating, Run};
use crate::launch::{Inherited, Launcher, quote};
use crate::output::{Sink, profile};
use crate::plan::Extra;
use crate::profile::{Job, Profile, Runner};

const DEFAULTS: [&str; 5] = ["ipc", "dc-miss", "l2-miss", "dtlb", "branch"];

pub(super) fn run(options: &Run, machinery: &Machinery) -> anyhow::Result<u8> {
    let job = Job { name: quote(&options.command), command: options.command.clone() };
    print(&options.repeating, &measure(&options.repeating, &[job], machinery)?)
}

pub(super) fn through_shell(command: &str) -> Job {
    Job { name: command.into(), command: ["sh", "-c", command].map(Into::into).into() }
}

/// Returns the exit status.
pub(super) fn print(options: &Repeating, profile: &Profile) -> anyhow::Result<u8> {
    Sink::open(options.output.as_deref())?.write_all(profile::render(profile, options.format).as_bytes())?;
    profile.warnings.iter().for_each(|warning| say(format_args!("warning: {warning}")));
    Ok(if profile.failed { 125 } else { 0 })
}

pub(super) fn measure(options: &Repeating, jobs: &[Job], machinery: &Machinery) -> anyhow::Result<Profile> {
    let (inherited, pin) = (Inherited::capture()?, options.launching.pinned());
    let launcher = Launcher::new(&inherited, pin, options.launching.as_root, File::create("/dev/null")?.into())?;
    // A path that cannot be written is found out now, and an earlier result stays until there is a new one.
    options.output.iter().try_for_each(|path| Sink::probe(path))?;
    let mut session = Session::new(machinery, &options.counting, None)?;
    session.check_cpus("--pin", pin)?;
    session.clocks = false;
    let notice = session.follow(Scope::Process { pid: 0, family: false }, options.counting.mode)?;

    // `wait4` gives the counts of `os` with every run, to any user, so it takes no runs of its own.
    let is_os = |name: &String| name.trim().eq_ignore_ascii_case("os");
    let (asked, names) =
        (&options.counting.preset, Vec::from_iter(options.counting.preset.iter().filter(|name| !is_os(name)).cloned()));
    let os = asked.is_empty() && session.extras.is_empty()
        || asked.iter().any(|name| is_os(name) || name.trim().eq_ignore_ascii_case("all"));
    let mut choices = session.choose(&names, if asked.is_empty() { &DEFAULTS } else { &[] }, usize::MAX)?;
    choices.retain(|choice| !["os", "usage"].contains(&choice.0.name()));
    let counts_hardware = !choices.is_empty();
    if let Some(obstacle) = session.obstacle("ipc").filter(|_| asked.is_empty() && !counts_hardware) {
        say(format_args!("measuring only times and the kernel's counts: {obstacle}"));
    }
    notice.iter().filter(|_| counts_hardware).for_each(say);
    choices.extend((!counts_hardware).then(|| (Arc::new(Preset::empty("os", "")), session.extras.clone())));
    if session.denial(crate::model::Mode::All).is_none() {
        choices.iter_mut().for_each(|choice| choice.1.push(Extra { spec: "migrations".into(), always: true }));
    }
    let runner = Runner {
        recipes: session.recipes(&choices)?,
        host: &session.host,
        backend: session.backend.clone(),
        header: Arc::new(session.header(None)),
        launcher: &launcher,
        os,
        repeat: options.repeat as usize,
        warmup: options.warmup as usize,
        prepare: options.prepare.as_deref().map(through_shell),
        show_output: options.show_output,
        pin,
    };
    if !pin.is_empty() {
        let _enlisted = crate::sampler::enlist();
        crate::sampler::Placement::new(&session.host.topology, &inherited.allowed_cpus(), pin).settle();
    }
    // It is drawn between runs only: a steady tick would be a thread that wakes during them.
    let target = if options.show_output { ProgressDrawTarget::hidden() } else { ProgressDrawTarget::stderr_with_hz(5) };
    let bar = ProgressBar::with_draw_target(None, target)
        .with_style(ProgressStyle::with_template("{bar:30} {pos}/{len} {eta} {wide_msg}")?);
    let profile = runner.measure(jobs, |done, total, job| {
        if done == 0 {
            let (each, warmup) = (total / jobs.len() - runner.warmup, runner.warmup);
            let presets: Vec<&str> = choices.iter().map(|choice| choice.0.name()).collect();
            let turns = each / runner.repeat;
            let (turns, commands) = (
                if turns > 1 { format!(" for each of {turns} turns") } else { String::new() },
                if jobs.len() > 1 { ", for each command" } else { "" },
            );
            say(format_args!(
                "{total} runs: {warmup} to warm up and {}{turns} ({}){commands}",
                runner.repeat,
                presets.join(", ")
            ));
            bar.set_length(total as u64);
        }
        if !bar.is_hidden() {
            bar.set_position(done as u64);
            bar.set_message(crate::text::plain(&job.name).into_owned());
        }
    });
    bar.finish_and_clear();
    profile
}
