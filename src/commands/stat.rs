//! `k10top stat`. A thread of its own prints, so that a reader that stalls holds up neither counting nor signals.

use std::io;
use std::os::fd::AsFd;

use anyhow::{bail, ensure};
use nix::poll::PollFlags;

use super::session::Machinery;
use super::waiting::{Consumer, wait};
use super::watch::{Prepared, launcher, open_recording};
use super::{Usage, say};
use crate::cli::{Batch, Watch};
use crate::launch::{Child, Inherited, Signals};
use crate::model::{Message, Status};
use crate::output::{Printer, Sink};
use crate::record::Recorder;
use crate::sampler::{Mailbox, enlist};

/// How long a stalled reader may hold up the end once a signal has asked for it, in milliseconds.
const PATIENCE: u16 = 2000;

/// The recorder gets exactly the messages that are printed.
struct Outputs {
    printer: Option<Printer>,
    recorder: Option<Recorder<Sink>>,
    notes: Vec<String>,
    failed: bool,
}

impl Outputs {
    fn take(&mut self, message: &Message) -> io::Result<()> {
        match message {
            Message::Notice(text) => say(text),
            Message::Sample(sample) => {
                self.failed |= sample.readings.iter().any(|reading| reading.gap == Some(Status::Error))
            }
            Message::Plan(plan) => {
                let notes = plan.notes.iter().map(|note| format!("{}: {note}", plan.preset));
                for note in notes.filter(|note| !self.notes.contains(note)).collect::<Vec<_>>() {
                    say(&note);
                    self.notes.push(note);
                }
            }
            _ => {}
        }
        self.recorder.iter_mut().try_for_each(|recorder| recorder.write(message))?;
        let printed = self.printer.iter_mut().try_for_each(|printer| printer.print(message));
        printed.inspect_err(|_| self.recorder.iter_mut().for_each(|recorder| drop(recorder.write(&Message::End))))
    }
}

pub(super) fn run(watch: &Watch, batch: &Batch, machinery: &Machinery) -> anyhow::Result<u8> {
    let (launches, takes_stdout) = (!watch.command.is_empty(), watch.record.as_ref().is_some_and(|path| *path == *"-"));
    if takes_stdout && watch.output.as_ref().is_some_and(|path| *path == *"-") {
        bail!(Usage("--record - takes all of standard output; give -o a file".into()));
    }
    let inherited = Inherited::capture()?;
    let ((marks, launcher), stderr) = (launcher(watch, &inherited)?, io::stderr());
    let streams = [None, takes_stdout.then(|| stderr.as_fd()), None];
    let mut prepared = Prepared::new(watch, machinery, &inherited, (marks, launcher.as_ref(), streams, false))?;
    let round = watch.interval * prepared.choices.len() as u32;
    if batch.period.is_some_and(|period| period < round) {
        bail!(Usage(format!(
            "--period is shorter than a round of {}; raise it, or lower -I",
            humantime::format_duration(round)
        )));
    }
    let recorder = open_recording(watch)?.map(|sink| Recorder::new(sink, 0));
    let sink = match &watch.output {
        None if takes_stdout => None,
        None if launches => Some(Sink::stderr()?),
        path => Some(Sink::for_format(path.as_deref(), watch.format)?),
    };
    prepared.notices.iter().chain(prepared.hint.iter().filter(|_| watch.counting.preset.is_empty())).for_each(say);
    let printer = sink.map(|sink| Printer::new(watch.format.unwrap_or_default(), None, sink));
    // Up to here a signal ends us as it would any program, while we wait to open a FIFO too.
    let (signals, (mailbox, inbox), _enlisted) = (Signals::open(&[])?, Mailbox::new()?, enlist());
    let outputs = Outputs { printer, recorder, notes: Vec::new(), failed: false };
    let mut consumer = Some(Consumer::start("printer", inbox, outputs, Outputs::take)?);
    let mut sampler = prepared.start(watch, batch, vec![mailbox])?;
    let (target, mut printed) = (&mut prepared.target, None);
    // The first Ctrl-C is the command's own to answer.
    let (mut signalled, mut defers) = (false, target.child.as_ref().is_some_and(Child::shares_our_group));
    while !signalled && !target.has_ended() {
        let sources = [Some(signals.as_fd()), consumer.as_ref().map(AsFd::as_fd), target.descriptor()];
        let [_, done, attention] =
            wait(sources.map(|source| (source, PollFlags::POLLIN)), None).map(|flags| !flags.is_empty());
        while let Some((signal, from_terminal)) = signals.next() {
            signalled |= signals.ends_us(signal) && !(from_terminal && std::mem::take(&mut defers));
        }
        if attention && target.attend(&sampler) {
            break;
        }
        if let Some(result) = consumer.take_if(|_| done).map(Consumer::join) {
            // A reader that has seen enough is no reason to end the command.
            if launches && result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
                sampler.finish();
                continue;
            }
            printed = Some(result);
            break;
        }
    }
    // A command that is told to end is counted until it has.
    let ending = target.child.as_mut().map(|child| child.stop(|| ()));
    target.attend(&sampler);
    ensure!(sampler.finish(), "the sampler failed; please report this");
    let printed = consumer.map(|consumer| await_end(consumer, &signals, signalled)).or(printed).transpose();
    ending.iter().flat_map(|ending| &ending.failure).for_each(say);
    let failed = match printed {
        Err(error) if launches && error.kind() == io::ErrorKind::BrokenPipe => false,
        printed => printed?.is_some_and(|outputs| outputs.failed),
    };
    Ok(super::watch::status(ending.as_ref(), failed))
}

/// Waits for a reader that stalls for as long as it takes, unless a signal asks for the end.
fn await_end(consumer: Consumer<Outputs>, signals: &Signals, mut signalled: bool) -> io::Result<Outputs> {
    loop {
        let sources = [Some(signals.as_fd()), Some(consumer.as_fd())].map(|source| (source, PollFlags::POLLIN));
        match wait(sources, signalled.then_some(PATIENCE)).map(|flags| !flags.is_empty()) {
            [_, true] => return consumer.join(),
            [true, _] => signalled |= signals.next().is_some_and(|(signal, _)| signals.ends_us(signal)),
            _ => return Err(io::Error::other("the output is not being read, so the totals are lost")),
        }
    }
}
