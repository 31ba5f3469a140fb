//! `k10top replay` and `k10top report`. They open no counter and run nothing.

use std::fs::File;
use std::io::{self, BufReader, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail};

use super::commentary::Commentary;
use super::screen::{self, Feed};
use super::{Usage, keep_apart, say};
use crate::app::{self, Effect, Input, State};
use crate::cli::{Replay, Report};
use crate::host::caller::as_caller;
use crate::launch::Signals;
use crate::model::Message;
use crate::output::{Printer, Sink, report};
use crate::record::{Flaw, Player, Reader, Reel};
use crate::sampler::Mailbox;
use crate::terminal::{self, Terminal};

fn open(path: &Path) -> anyhow::Result<File> {
    if path != "-" {
        return as_caller(|| File::open(path)).with_context(|| format!("cannot read {}", path.display()));
    } else if io::IsTerminal::is_terminal(&io::stdin()) {
        bail!(Usage("- reads a recording from standard input; pipe one in, or name a file".into()));
    }
    Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
}

/// Hands over every message, the end included. Says, and returns, what is wrong with the recording.
fn read_all(path: &Path, mut take: impl FnMut(&Message) -> anyhow::Result<()>) -> anyhow::Result<Option<Flaw>> {
    let mut reader = Reader::new(BufReader::new(open(path)?));
    loop {
        let message = reader.read().with_context(|| path.display().to_string())?;
        take(&message)?;
        if let Message::End = message {
            if let Some(flaw) = reader.flaw {
                say(flaw.warning());
            }
            return Ok(reader.flaw);
        }
    }
}

impl Feed for Player {
    fn act(&mut self, effect: Effect) -> Vec<Input> {
        if let Effect::Cue(cue) = effect {
            self.cue(cue);
        }
        Vec::new()
    }
}

pub(super) fn replay(options: &Replay) -> anyhow::Result<u8> {
    let asks_for_text = options.format.is_some() || options.output.is_some();
    if asks_for_text || !terminal::is_usable() {
        (!asks_for_text).then(|| say("there is no terminal for the dashboard, so this prints as `stat` does"));
        keep_apart(options.output.as_deref(), &[&options.file])?;
        // The output is made only once the input has proved to be a recording.
        let mut printer = None;
        let mut commentary = Commentary::default();
        read_all(&options.file, |message| {
            let printer = match &mut printer {
                Some(printer) => printer,
                None => printer.insert(Printer::new(
                    options.format.unwrap_or_default(),
                    options.by,
                    Sink::for_format(options.output.as_deref(), options.format)?,
                )),
            };
            printer.print(message)?;
            commentary.on_values(&printer.ledger);
            Ok(())
        })?;
        return Ok(0);
    }
    let reel = Reel::open(open(&options.file)?).with_context(|| options.file.display().to_string())?;
    let (signals, mut terminal, (mailbox, mut inbox)) =
        (Signals::open(&screen::SIGNALS)?, Terminal::open()?, Mailbox::new()?);
    let (mut player, mut state) = (Player::start(reel, mailbox)?, State::new(Duration::ZERO));
    state.replay = Some(app::Replay { speed: 1.0, seekable: player.seekable, ..app::Replay::default() });
    options.by.into_iter().for_each(|by| state.ledger.regroup(by));
    screen::show(&mut terminal, &signals, &mut inbox, &mut state, &mut player)?;
    Ok(0)
}

pub(super) fn report(options: &Report) -> anyhow::Result<u8> {
    keep_apart(Some(&options.output), &[&options.file])?;
    let mut report = report::Report::default();
    let flaw = read_all(&options.file, |message| {
        report.take(message);
        Ok(())
    })?;
    Sink::open(Some(&options.output))?.write_all(report.render(flaw).as_bytes())?;
    Ok(0)
}
