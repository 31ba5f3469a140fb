//! `k10top`: sets up the live dashboard, and leaves a command's output and summary behind.

use std::fs::File;
use std::io::IsTerminal;
use std::os::fd::AsFd;

use super::live::{Live, start_recording};
use super::outputs::Outputs;
use super::screen::Departure;
use super::session::Machinery;
use super::watch::{Prepared, exit_status, open_recording};
use super::{remark, say, say_unless_stalled, screen, stat};
use crate::app::State;
use crate::cli::{Batch, Watch};
use crate::launch::{Ending, Inherited, Pane, Program, Signals, quote};
use crate::metrics::Ledger;
use crate::model::Message;
use crate::output::{Sink, summary};
use crate::sampler::{Mailbox, enlist};
use crate::terminal::{self, Terminal};

pub(super) fn run(watch: &Watch, machinery: &Machinery) -> anyhow::Result<u8> {
    let asks_for_text =
        watch.format.is_some() || watch.output.is_some() || watch.record.as_ref().is_some_and(|path| *path == *"-");
    if asks_for_text || !terminal::is_usable() {
        if !asks_for_text {
            say("there is no terminal for the dashboard, so this is `k10top stat`");
        }
        return stat::run(watch, &Batch::default(), machinery);
    }
    let inherited = Inherited::capture()?;
    let mut terminal = Terminal::open()?;
    let launches = !watch.command.is_empty();
    let pane = launches.then(|| Pane::new(terminal.reset().0.saturating_sub(4))).transpose()?;
    // The keyboard is ours.
    let null = terminal.stdin.is_terminal().then(|| File::open("/dev/null")).transpose()?;
    let output = pane.as_ref().map(|pane| pane.slave.as_fd());
    let streams = [Some(null.as_ref().map_or(terminal.stdin.as_fd(), AsFd::as_fd)), output, output];
    let program = Program { words: &watch.command, streams, is_detached: true };
    let mut prepared = Prepared::new(watch, machinery, &inherited, program)?;

    let mut state = State::new(watch.interval);
    state.hint = prepared.hint.take().or(prepared.notices.pop());
    state.output = launches.then(Vec::new);
    state.recording = watch.record.as_ref().map(|path| path.display().to_string());
    let file = open_recording(watch)?;
    let signals = Signals::open(&screen::SIGNALS)?;
    let _enlisted = enlist();
    let (mailbox, mut inbox) = Mailbox::new()?;
    let mut outputs = Outputs::new()?;
    let recording = file.map(|file| start_recording(&mut outputs, file, 0)).transpose()?;
    let mailboxes = [mailbox].into_iter().chain(recording.clone()).collect();
    let running = prepared.start(watch, &Batch::default(), outputs, mailboxes, true)?;
    let mut live = Live::new(running, pane, recording);
    let departure = screen::show(&mut terminal, &signals, &mut inbox, &mut state, &mut live);
    terminal.leave();

    let Live { mut running, mut pane, mut failures, .. } = live;
    let ended_alone = running.target.child.as_mut().is_some_and(|child| child.has_ended());
    let mut stopped = running.stop(|| {
        if let Some(pane) = &mut pane {
            pane.drain();
        }
    })?;
    inbox.take();
    while let Some(message) = inbox.pop() {
        state.ledger.apply(&message);
        if let Message::Notice(text) = message {
            failures.push(text);
        }
    }
    let mut scrollback = String::new();
    if let (Some(ending), Some(pane)) = (&stopped.ending, &mut pane) {
        scrollback = kept_output(pane);
        match &ending.failure {
            Some(failure) => failures.push(failure.clone()),
            None => scrollback += &closing_words(watch, &state.ledger, ending, ended_alone),
        }
    }
    let complaints = failures.iter().map(remark).collect();
    stopped.outputs.write(vec![(Sink::stdout()?, scrollback), (Sink::stderr()?, complaints)])?;
    let is_asked_to_end = !matches!(departure, Ok(Departure::Over));
    let output_failed = stopped.outputs.close(&signals, is_asked_to_end, |closed| {
        if let Err(error) = closed.result {
            say_unless_stalled(error);
        }
    });
    departure?;
    Ok(exit_status(stopped.ending.as_ref(), stopped.has_failed || output_failed))
}

fn kept_output(pane: &mut Pane) -> String {
    pane.drain();
    let mut text = String::new();
    if pane.dropped > 0 {
        text += &format!("[k10top kept the last megabyte of {} bytes of output]\n", pane.received());
    }
    for line in pane.lines(usize::MAX) {
        text += &line;
        text.push('\n');
    }
    text
}

fn closing_words(watch: &Watch, ledger: &Ledger, ending: &Ending, ended_alone: bool) -> String {
    let command = crate::text::plain(&quote(&watch.command)).into_owned();
    let wall = crate::text::time(ending.wall.as_secs_f64());
    let mut text = format!("{}\n{command} ended with status {} after {wall}\n", summary(ledger), ending.code);
    if ended_alone && ending.wall < watch.interval {
        text += &format!("That is less than one interval; for a profile, try: k10top run -- {command}\n");
    }
    text
}
