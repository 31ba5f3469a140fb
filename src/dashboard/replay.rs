//! The dashboard on a recording.

use std::time::Duration;

use anyhow::Context;

use super::event_loop::{EventLoop, Feed, SIGNALS};
use crate::app::{Effect, Input, Replay, State};
use crate::cli::ReplayOptions;
use crate::session::{Platform, Signals, files};
use crate::stream::Mailbox;
use crate::stream::recording::{OpenRecording, Player};
use crate::terminal::Terminal;

pub fn show_recording(options: &ReplayOptions, platform: &Platform) -> anyhow::Result<()> {
    let file = files::open_recording(&options.file)?;
    let recording =
        OpenRecording::open(file).with_context(|| options.file.display().to_string())?;
    let signals = Signals::open(&SIGNALS)?;
    let mut terminal = Terminal::open()?;
    let (mailbox, mut inbox) = Mailbox::new()?;
    let mut player = Player::start(recording, mailbox, platform.clock.clone())?;

    let mut state = State::new(Duration::ZERO);
    state.replay = Some(Replay {
        speed: 1.0,
        seekable: player.is_seekable,
        ..Replay::default()
    });
    if let Some(by) = options.by {
        state.aggregator.regroup(by);
    }
    EventLoop::new(&mut terminal, &signals, &mut inbox, &mut state, &mut player).run()?;
    Ok(())
}

impl Feed for Player {
    fn act(&mut self, effect: Effect) -> Vec<Input> {
        if let Effect::Cue(cue) = effect {
            self.cue(cue);
        }
        Vec::new()
    }
}
