//! The dashboard on this machine: sets it up, and leaves a command's output and summary behind.

use std::fs::File;
use std::io::IsTerminal;
use std::os::fd::AsFd;

use super::event_loop::{EventLoop, SIGNALS};
use super::live_feed::{LiveFeed, start_recording};
use crate::analysis::Aggregator;
use crate::cli::{BatchOptions, ScreenOptions, WatchOptions};
use crate::host::affinity::OnHomeCpu;
use crate::model::Message;
use crate::output::{Sink, stderr, summary};
use crate::session::launch::{Ending, Inherited, Pane, Program, quote};
use crate::session::{Audience, Departure, Platform, PreparedWatch, Signals, StoppedWatch, files};
use crate::stream::{Consumers, Inbox, Mailbox};
use crate::text;
use crate::tui::terminal::Terminal;
use crate::tui::{App, Input, Setup};

/// The columns that the pane's border and padding take.
const PANE_MARGIN: u16 = 4;

/// Returns the exit status.
pub fn show_live(
    options: &WatchOptions,
    screen: &ScreenOptions,
    platform: &Platform,
) -> anyhow::Result<u8> {
    let inherited = Inherited::capture()?;
    let mut terminal = Terminal::open(!screen.no_mouse)?;
    let mut pane = None;
    if !options.command.is_empty() {
        let width = terminal.reset().width;
        pane = Some(Pane::new(width.saturating_sub(PANE_MARGIN))?);
    }
    let mut prepared = prepare(options, platform, &inherited, &terminal, pane.as_ref())?;

    let mut app = App::new(Setup::Live {
        interval: options.interval,
        hint: prepared.hint.take().or(prepared.notice.take()),
        pinned_cpu: options.launching.pinned().first().copied(),
    });
    app.update(Input::Recording(options.record.is_some()));
    let recording_file = files::create_recording(options)?;
    let signals = Signals::open(&SIGNALS)?;
    let _on_home_cpu = OnHomeCpu::enter();
    let (mailbox, mut inbox) = Mailbox::new()?;
    let mut consumers = Consumers::new()?;
    let recording = recording_file
        .map(|file| start_recording(&mut consumers, file, 0))
        .transpose()?;
    let mut mailboxes = vec![mailbox];
    mailboxes.extend(recording.clone());
    let watch = prepared.start(&BatchOptions::default(), consumers, mailboxes)?;

    let mut feed = LiveFeed::new(watch, pane, recording);
    let departure = EventLoop::new(&mut terminal, &signals, &mut inbox, &mut app, &mut feed).run();
    terminal.leave();

    let mut stopped = stop(feed, options, &mut inbox, &mut app.into_aggregator())?;
    let reason = *departure.as_ref().unwrap_or(&Departure::Asked);
    stopped.finish_outputs(&signals, reason, |ended| {
        if let Err(error) = ended.result {
            stderr::say_unless_stalled(error);
        }
    })?;
    departure?;
    Ok(stopped.exit_status())
}

fn prepare<'a>(
    options: &'a WatchOptions,
    platform: &Platform,
    inherited: &Inherited,
    terminal: &Terminal,
    pane: Option<&Pane>,
) -> anyhow::Result<PreparedWatch<'a>> {
    let null = File::open("/dev/null")?;
    // The keyboard is ours.
    let stdin = if terminal.stdin.is_terminal() {
        null.as_fd()
    } else {
        terminal.stdin.as_fd()
    };
    let output = pane.map(|pane| pane.slave.as_fd());
    let program = Program {
        words: &options.command,
        stdin: Some(stdin),
        stdout: output,
        stderr: output,
        is_detached: true,
    };
    PreparedWatch::new(options, platform, inherited, program, Audience::Dashboard)
}

/// Stops the watch, and starts writing what is to stay in the scrollback.
fn stop(
    feed: LiveFeed,
    options: &WatchOptions,
    inbox: &mut Inbox,
    aggregator: &mut Aggregator,
) -> anyhow::Result<StoppedWatch> {
    let LiveFeed {
        mut watch,
        mut pane,
        mut failures,
        ..
    } = feed;
    let has_ended_by_itself = watch.child().is_some_and(|child| child.has_ended());
    let mut stopped = watch.stop(|| {
        if let Some(pane) = &mut pane {
            pane.drain();
        }
    })?;
    inbox.take();
    while let Some(message) = inbox.pop() {
        aggregator.apply(&message);
        if let Message::Notice(text) = message {
            failures.push(text);
        }
    }

    // A table for each run would bury the totals.
    if options.loops {
        aggregator.phases.clear();
    }
    let mut scrollback = String::new();
    if let (Some(ending), Some(pane)) = (&stopped.ending, &mut pane) {
        scrollback = kept_output(pane);
        match &ending.failure {
            Some(failure) => failures.push(failure.clone()),
            None => {
                scrollback += &summary(aggregator);
                scrollback += &closing_words(options, ending, has_ended_by_itself);
            }
        }
    }
    let complaints = failures.iter().map(stderr::line).collect();
    stopped.consumers.write_to_terminal(vec![
        (Sink::stdout()?, scrollback),
        (Sink::stderr()?, complaints),
    ])?;
    Ok(stopped)
}

fn kept_output(pane: &mut Pane) -> String {
    pane.drain();
    let mut text = String::new();
    if pane.dropped > 0 {
        text += &format!(
            "[k10top kept the last megabyte of {} bytes of output]\n",
            pane.received()
        );
    }
    for line in pane.lines(usize::MAX) {
        text += &line;
        text.push('\n');
    }
    text
}

fn closing_words(options: &WatchOptions, ending: &Ending, has_ended_by_itself: bool) -> String {
    let command = text::plain(&quote(&options.command)).into_owned();
    let wall = text::time(ending.wall.as_secs_f64());
    let mut words = format!(
        "\n{command} ended with status {} after {wall}\n",
        ending.status
    );
    if has_ended_by_itself && ending.wall < options.interval {
        words += &format!(
            "That is less than one interval; for a profile, try: k10top run -- {command}\n\
             To watch it for longer, add --loop.\n"
        );
    }
    words
}
