//! `k10top run`, and the measuring that `compare` shares with it.

use std::fs::File;
use std::io::{Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use nix::poll::PollFlags;

use super::session::{Machinery, Session};
use super::waiting::wait;
use super::{Usage, keep_apart, say};
use crate::backend::Scope;
use crate::catalog::Preset;
use crate::cli::{Repeating, Run};
use crate::host::caller::as_caller;
use crate::host::process::NewestPid;
use crate::launch::{Conditions, Inherited, Launcher, quote};
use crate::output::{Sink, profile};
use crate::plan::Extra;
use crate::profile::{Job, Profile, Runner, Streams};
use crate::sampler::Allowance;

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
    let inherited = Inherited::capture()?;
    let pin = options.launching.pinned();
    let input = options.input.as_deref().map(open_input).transpose()?;
    keep_apart(options.output.as_deref(), &Vec::from_iter(options.input.as_deref()))?;
    // A path that cannot be written is found out now, and an earlier result stays until there is a new one.
    options.output.iter().try_for_each(|path| Sink::probe(path))?;
    let mut session = Session::new(machinery, &options.counting, None)?;
    session.check_pin(pin)?;
    let streams = Streams::new(input, options.show_output)?;
    let prepare = options.prepare.as_deref().map(through_shell);
    let marks = File::create("/dev/null")?;
    let conditions =
        Conditions { inherited: &inherited, pin, as_root: options.launching.as_root, marks: marks.as_fd() };
    let launcher = Launcher::new(&conditions, &streams.programs(jobs, prepare.as_ref()))?;
    session.clocks = false;
    let notice = session.follow(Scope::Process(0), options.counting.mode)?;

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
        prepare: prepare.as_ref(),
        streams: &streams,
        allowance: Allowance::measure(),
        newest_pid: NewestPid::open().context("cannot read /proc/loadavg; mount /proc")?,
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
    let mut profile = profile?;
    if options.input.is_none() && stdin_has_data() {
        profile
            .warnings
            .push("the runs read /dev/null, and not k10top's standard input; give a file with --input".into());
    }
    Ok(profile)
}

/// Every run reads it from its start, which a pipe does not allow.
fn open_input(path: &Path) -> anyhow::Result<File> {
    // hyperfine's word for no input.
    let path = if path == "null" { Path::new("/dev/null") } else { path };
    let cannot_read = || format!("--input: cannot read {}", path.display());
    let not_a_file = || Usage(format!("--input: {} cannot be read again for each run; name a file", path.display()));
    let kind = as_caller(|| path.metadata()).with_context(cannot_read)?.file_type();
    if kind.is_fifo() || kind.is_dir() {
        bail!(not_a_file());
    }
    let mut file = as_caller(|| File::open(path)).with_context(cannot_read)?;
    file.rewind().map_err(|_| not_a_file())?;
    Ok(file)
}

/// Whether a file or a pipe has been put on our standard input with something in it.
fn stdin_has_data() -> bool {
    let Ok(stdin) = std::io::stdin().as_fd().try_clone_to_owned().map(File::from) else { return false };
    match stdin.metadata() {
        Ok(file) if file.is_file() => file.len() > 0,
        Ok(pipe) if pipe.file_type().is_fifo() => {
            let [ready] = wait([(Some(stdin.as_fd()), PollFlags::POLLIN)], Some(0));
            ready.contains(PollFlags::POLLIN)
        }
        _ => false,
    }
}
