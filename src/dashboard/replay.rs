//! The dashboard on a recording.

use anyhow::Context;

use super::event_loop::{EventLoop, Feed, SIGNALS};
use crate::cli::ReplayOptions;
use crate::session::{Platform, Signals, files};
use crate::stream::Mailbox;
use crate::stream::recording::{OpenRecording, Player};
use crate::tui::terminal::Terminal;
use crate::tui::{App, Effect, Input, Setup};

pub fn show_recording(options: &ReplayOptions, platform: &Platform) -> anyhow::Result<()> {
    let file = files::open_recording(&options.file)?;
    let recording =
        OpenRecording::open(file).with_context(|| options.file.display().to_string())?;
    let signals = Signals::open(&SIGNALS)?;
    let mut terminal = Terminal::open(!options.screen.no_mouse)?;
    let (mailbox, mut inbox) = Mailbox::new()?;
    let mut player = Player::start(recording, mailbox, platform.clock.clone())?;

    let mut app = App::new(Setup::Replay {
        is_seekable: player.is_seekable,
        by: options.by,
    });
    EventLoop::new(&mut terminal, &signals, &mut inbox, &mut app, &mut player).run()?;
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
