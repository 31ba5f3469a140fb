//! `k10top stat`.

use std::io;
use std::os::fd::AsFd;

use anyhow::bail;
use nix::poll::PollFlags;
use nix::sys::signal::Signal;

use super::commentary::Commentary;
use super::outputs::{Outputs, Role};
use super::session::Machinery;
use super::waiting::wait;
use super::watch::{Prepared, Running, exit_status, open_recording};
use super::{Usage, say, say_unless_stalled};
use crate::backend::Scope;
use crate::cli::{Batch, Watch};
use crate::launch::{Child, Inherited, Program, Signals};
use crate::output::{Format, Printer, Sink};
use crate::record::Recorder;
use crate::sampler::{Mailbox, enlist};

pub(super) fn run(watch: &Watch, batch: &Batch, machinery: &Machinery) -> anyhow::Result<u8> {
    let records_to_stdout = watch.record.as_ref().is_some_and(|path| *path == *"-");
    if records_to_stdout && watch.output.as_ref().is_some_and(|path| *path == *"-") {
        bail!(Usage("--record - takes all of standard output; give -o a file".into()));
    }
    let inherited = Inherited::capture()?;
    let stderr = io::stderr();
    let streams = [None, records_to_stdout.then(|| stderr.as_fd()), None];
    let program = Program { words: &watch.command, streams, is_detached: false };
    let prepared = Prepared::new(watch, machinery, &inherited, program)?;
    let round = watch.interval * prepared.choices.len() as u32;
    if batch.period.is_some_and(|period| period < round) {
        bail!(Usage(format!(
            "--period is shorter than a round of {}; raise it, or lower -I",
            humantime::format_duration(round)
        )));
    }
    let recording = open_recording(watch)?;
    let printed = match &watch.output {
        None if records_to_stdout => None,
        None if !watch.command.is_empty() => Some(Sink::stderr()?),
        path => Some(Sink::for_format(path.as_deref(), watch.format)?),
    };
    let hint = prepared.hint.iter().filter(|_| watch.counting.preset.is_empty());
    for notice in prepared.notices.iter().chain(hint).chain(&prepared.fallback_notice(watch)) {
        say(notice);
    }

    // Up to here a signal ends us as it would any program, while we wait to open a FIFO too.
    let signals = Signals::open(&[])?;
    let _enlisted = enlist();
    let mut outputs = Outputs::new()?;
    let mut mailboxes = Vec::new();
    if let Some(sink) = recording {
        let role = if records_to_stdout { Role::Main } else { Role::Recording { has_reader: sink.has_reader() } };
        let commentary = printed.is_none().then(Commentary::default);
        mailboxes.push(start_recorder(&mut outputs, sink, role, commentary)?);
    }
    if let Some(sink) = printed {
        mailboxes.push(start_printer(&mut outputs, sink, watch.format.unwrap_or_default())?);
    }
    let mut running = prepared.start(watch, batch, outputs, mailboxes, false)?;
    let is_asked_to_end = attend(&mut running, &signals);
    let stopped = running.stop(|| ())?;
    // Each output has reported its own failure.
    let output_failed = stopped.outputs.close(&signals, is_asked_to_end, drop);
    if let Some(failure) = stopped.ending.as_ref().and_then(|ending| ending.failure.as_ref()) {
        say_unless_stalled(failure);
    }
    Ok(exit_status(stopped.ending.as_ref(), stopped.has_failed || output_failed))
}

/// An output's own thread does this, since standard error may be stalled too.
fn report(role: Role, error: &io::Error) {
    if role.minds(error) {
        say(error);
    }
}

fn start_printer(outputs: &mut Outputs, sink: Sink, format: Format) -> io::Result<Mailbox> {
    let name = sink.name().to_owned();
    let mut printer = Printer::new(format, None, sink);
    let mut commentary = Commentary::default();
    outputs.follow(&name, Role::Main, move |message| {
        commentary.on_message(message);
        printer.print(message).inspect_err(|error| report(Role::Main, error))?;
        commentary.on_values(&printer.ledger);
        Ok(())
    })
}

fn start_recorder(
    outputs: &mut Outputs,
    sink: Sink,
    role: Role,
    mut commentary: Option<Commentary>,
) -> io::Result<Mailbox> {
    let name = sink.name().to_owned();
    let mut recorder = Recorder::new(sink, 0);
    outputs.follow(&name, role, move |message| {
        if let Some(commentary) = &mut commentary {
            commentary.on_message(message);
        }
        recorder.write(message).inspect_err(|error| report(role, error))
    })
}

/// Sleeps until the watch is over. True if a signal ended it.
fn attend(running: &mut Running, signals: &Signals) -> bool {
    // The first Ctrl-C is the command's own to answer.
    let mut passes_on_ctrl_c = running.target.child.as_ref().is_some_and(Child::shares_our_group);
    loop {
        let [a, b, c, d] = running.descriptors();
        let sources = [Some(signals.as_fd()), a, b, c, d].map(|source| (source, PollFlags::POLLIN));
        let [_, ready @ ..] = wait(sources, running.timeout()).map(|flags| !flags.is_empty());
        while let Some((signal, from_terminal)) = signals.next() {
            if signal == Signal::SIGTSTP {
                suspend(running, signals);
            } else if signals.ends_us(signal) {
                if !(from_terminal && passes_on_ctrl_c) {
                    return true;
                }
                passes_on_ctrl_c = false;
            }
        }
        let news = running.attend(ready);
        if news.is_over {
            return false;
        }
        if news.closed.is_empty() {
            continue;
        }
        let reader_has_enough =
            news.closed.iter().any(|closed| closed.result.as_ref().is_err_and(|error| !closed.role.minds(error)));
        if running.target.child.is_none() && (reader_has_enough || running.outputs.is_empty()) {
            return false;
        }
        // That is no reason to end a command, only to give back the slots.
        if running.outputs.is_empty() {
            running.sampler.suspend();
        }
    }
}

/// Ctrl-Z. The CPUs' slots are given back meanwhile. A target's counters stay with it, and go on counting if it does.
fn suspend(running: &mut Running, signals: &Signals) {
    let holds_slots = running.session.scope == Scope::Cpus && !running.outputs.is_empty();
    if holds_slots {
        running.sampler.suspend();
    }
    signals.stop_this_process();
    if holds_slots {
        running.resume();
    }
}
