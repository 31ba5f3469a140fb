//! Runs a watch without a screen: its stream is printed, recorded, or both.

use std::io;

use nix::sys::signal::Signal;

use super::{Departure, PreparedWatch, RunningWatch, Signals};
use crate::backend::Scope;
use crate::cli::BatchOptions;
use crate::host::affinity::OnHomeCpu;
use crate::host::poll::WaitSet;
use crate::output::stderr::{say, say_unless_stalled};
use crate::output::{Commentary, Format, Printer, Sink};
use crate::stream::recording::Recorder;
use crate::stream::{Consumers, Ended, Mailbox, Purpose};

/// Where the stream goes.
pub struct Outputs {
    pub printed: Option<Sink>,
    pub format: Format,
    pub recording: Option<Sink>,
    /// The recording goes to standard output.
    pub is_recording_main: bool,
}

/// Returns the exit status.
pub fn run(
    prepared: PreparedWatch,
    options: &BatchOptions,
    outputs: Outputs,
) -> anyhow::Result<u8> {
    // Up to here a signal ends us as it would any program, while we wait to open a FIFO too.
    let signals = Signals::open(&[])?;
    let _on_home_cpu = OnHomeCpu::enter();
    let mut consumers = Consumers::new()?;
    let mailboxes = start_consumers(&mut consumers, outputs)?;
    let mut watch = prepared.start(options, consumers, mailboxes)?;
    let departure = attend(&mut watch, &signals);
    let mut stopped = watch.stop(|| ())?;
    // Each consumer has reported its own failure.
    stopped.finish_outputs(&signals, departure, drop)?;
    if let Some(ending) = &stopped.ending
        && let Some(failure) = &ending.failure
    {
        say_unless_stalled(failure);
    }
    Ok(stopped.exit_status())
}

fn start_consumers(consumers: &mut Consumers, outputs: Outputs) -> io::Result<Vec<Mailbox>> {
    let mut mailboxes = Vec::new();
    if let Some(sink) = outputs.recording {
        let purpose = if outputs.is_recording_main {
            Purpose::Main
        } else {
            Purpose::Recording {
                has_reader: sink.has_reader(),
            }
        };
        let commentary = outputs.printed.is_none().then(Commentary::default);
        mailboxes.push(start_recorder(consumers, sink, purpose, commentary)?);
    }
    if let Some(sink) = outputs.printed {
        mailboxes.push(start_printer(consumers, sink, outputs.format)?);
    }
    Ok(mailboxes)
}

/// A consumer's own thread does this, since standard error may be stalled too.
fn report(purpose: Purpose, error: &io::Error) {
    if purpose.is_failure(error) {
        say(error);
    }
}

fn start_printer(consumers: &mut Consumers, sink: Sink, format: Format) -> io::Result<Mailbox> {
    let name = sink.name().to_owned();
    let mut printer = Printer::new(format, None, sink);
    let mut commentary = Commentary::default();
    consumers.spawn_consumer(&name, Purpose::Main, move |message| {
        commentary.on_message(message);
        printer
            .print(message)
            .inspect_err(|error| report(Purpose::Main, error))?;
        commentary.on_values(&printer.aggregator);
        Ok(())
    })
}

/// `commentary` is given if there is no printer to have it.
fn start_recorder(
    consumers: &mut Consumers,
    sink: Sink,
    purpose: Purpose,
    mut commentary: Option<Commentary>,
) -> io::Result<Mailbox> {
    let name = sink.name().to_owned();
    let mut recorder = Recorder::new(sink, 0);
    consumers.spawn_consumer(&name, purpose, move |message| {
        if let Some(commentary) = &mut commentary {
            commentary.on_message(message);
        }
        recorder
            .write(message)
            .inspect_err(|error| report(purpose, error))
    })
}

/// Sleeps until the watch is to end.
fn attend(watch: &mut RunningWatch, signals: &Signals) -> Departure {
    // The first Ctrl-C is the command's own to answer.
    let mut leaves_ctrl_c_to_command = watch.child().is_some_and(|child| child.shares_our_group());
    loop {
        let mut sources = WaitSet::default();
        sources.add(signals);
        let timeout = watch.add_sources(&mut sources);
        let ready = sources.wait(timeout);

        while let Some(caught) = signals.next() {
            if caught.signal == Signal::SIGTSTP {
                suspend(watch, signals);
            } else if caught.ends_us && caught.is_from_terminal && leaves_ctrl_c_to_command {
                leaves_ctrl_c_to_command = false;
            } else if caught.ends_us {
                return Departure::Asked;
            }
        }
        let news = watch.attend(&ready);
        if news.is_over {
            return Departure::Over;
        }
        if news.ended_outputs.is_empty() {
            continue;
        }
        let nobody_listens = watch.consumers.is_empty();
        let has_seen_enough = news.ended_outputs.iter().any(Ended::reader_has_seen_enough);
        if watch.child().is_none() && (nobody_listens || has_seen_enough) {
            return Departure::Over;
        }
        // That is no reason to end a command, only to give back the slots.
        if nobody_listens {
            watch.sampler.suspend();
        }
    }
}

/// Ctrl-Z. The CPUs' slots are given back meanwhile. A target's counters stay with it, and go on
/// counting if it does.
fn suspend(watch: &mut RunningWatch, signals: &Signals) {
    let holds_slots = watch.planner.scope == Scope::Cpus && !watch.consumers.is_empty();
    if holds_slots {
        watch.sampler.suspend();
    }
    signals.stop_this_process();
    if holds_slots {
        watch.resume();
    }
}
