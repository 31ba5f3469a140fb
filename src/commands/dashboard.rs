//! `k10top`: sets up the live dashboard, and leaves a command's output and summary behind.

use std::fs::File;
use std::io::{IsTerminal, Write};
use std::os::fd::AsFd;

use anyhow::ensure;

use super::live::Live;
use super::session::Machinery;
use super::watch::{Prepared, launcher, open_recording, status};
use super::{say, screen, stat};
use crate::app::State;
use crate::cli::{Batch, Watch};
use crate::launch::{Inherited, Pane, Signals, quote};
use crate::model::Message;
use crate::output::{Sink, summary};
use crate::sampler::{Mailbox, enlist};
use crate::terminal::{self, Terminal};

pub(super) fn run(watch: &Watch, machinery: &Machinery) -> anyhow::Result<u8> {
    let asks_for_text =
        watch.format.is_some() || watch.output.is_some() || watch.record.as_ref().is_some_and(|path| *path == *"-");
    if asks_for_text || !terminal::is_usable() {
        (!asks_for_text).then(|| say("there is no terminal for the dashboard, so this is `k10top stat`"));
        return stat::run(watch, &Batch::default(), machinery);
    }
    let inherited = Inherited::capture()?;
    let (marks, launcher) = launcher(watch, &inherited)?;
    let mut terminal = Terminal::open()?;
    let pane = launcher.as_ref().map(|_| Pane::new(terminal.reset().0.saturating_sub(4))).transpose()?;
    // The keyboard is ours.
    let null = terminal.stdin.is_terminal().then(|| File::open("/dev/null")).transpose()?;
    let output = pane.as_ref().map(|pane| pane.slave.as_fd());
    let streams = [Some(null.as_ref().map_or(terminal.stdin.as_fd(), AsFd::as_fd)), output, output];
    let mut prepared = Prepared::new(watch, machinery, &inherited, (marks, launcher.as_ref(), streams, true))?;

    let mut state = State::new(watch.interval);
    (state.hint, state.output) = (prepared.hint.take().or(prepared.notices.pop()), pane.as_ref().map(|_| Vec::new()));
    let file = open_recording(watch)?;
    let (signals, (mailbox, mut inbox), _enlisted) = (Signals::open(&screen::SIGNALS)?, Mailbox::new()?, enlist());
    let recording = file.map(|file| super::live::Recording::start(file, 0)).transpose()?;
    state.recording = watch.record.as_ref().map(|path| path.display().to_string());
    let mailboxes = [mailbox].into_iter().chain(recording.iter().map(|recording| recording.mailbox.clone())).collect();
    let sampler = prepared.start(watch, &Batch::default(), mailboxes)?;
    let mut live = Live::new(prepared, sampler, pane, recording);
    let shown = screen::show(&mut terminal, &signals, &mut inbox, &mut state, &mut live);
    terminal.leave();

    let ended_alone = live.prepared.target.has_ended();
    let ending =
        live.prepared.target.child.as_mut().map(|child| child.stop(|| live.pane.iter_mut().for_each(Pane::drain)));
    live.prepared.target.attend(&live.sampler);
    ensure!(live.sampler.finish(), "the sampler failed; please report this");
    shown?;
    live.stop_recording()?;
    inbox.take();
    while let Some(message) = inbox.pop() {
        state.ledger.apply(&message);
        if let Message::Notice(text) = message {
            say(text);
        }
    }
    if let Some((ending, pane)) = ending.as_ref().zip(live.pane.as_mut()) {
        pane.drain();
        let cut = (pane.dropped > 0)
            .then(|| format!("[k10top kept the last megabyte of {} bytes of output]", pane.received()));
        let mut text: String = cut.into_iter().chain(pane.lines(usize::MAX)).map(|line| line + "\n").collect();
        let command = crate::text::plain(&quote(&watch.command)).into_owned();
        if ending.failure.is_none() {
            text += &summary(&state.ledger);
            text += &format!(
                "\n{command} ended with status {} after {}\n",
                ending.code,
                crate::text::time(ending.wall.as_secs_f64())
            );
            text.extend(
                (ended_alone && ending.wall < watch.interval)
                    .then(|| format!("That is less than one interval; for a profile, try: k10top run -- {command}\n")),
            );
        }
        // The terminal may have hung up.
        let _ = Sink::stdout()?.write_all(text.as_bytes());
        ending.failure.iter().for_each(say);
    }
    Ok(status(ending.as_ref(), state.ledger.accounts.iter().any(|account| account.total.failed())))
}
