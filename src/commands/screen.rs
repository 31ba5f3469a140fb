//! The dashboard's loop, for a live machine and for a recording alike. It sleeps in one `poll` until a sample, a key
//! or a signal comes.

use std::os::fd::{AsFd, BorrowedFd};

use nix::poll::PollFlags;
use nix::sys::signal::Signal;

use super::waiting::wait;
use crate::app::{Effect, Input, Outcome, Redraw, State, update};
use crate::launch::Signals;
use crate::sampler::Inbox;
use crate::terminal::{Terminal, read_inputs};
use crate::ui;

pub(super) const SIGNALS: [Signal; 2] = [Signal::SIGWINCH, Signal::SIGCONT];

/// Why the dashboard ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Departure {
    /// By a key, a signal or a hang-up.
    Asked,
    /// There is nothing more to watch.
    Over,
}

/// What feeds the dashboard, and carries out its effects.
pub(super) trait Feed {
    fn act(&mut self, effect: Effect) -> Vec<Input>;

    /// More to wait on.
    fn descriptors(&self) -> [Option<BorrowedFd<'_>>; 5] {
        [None; 5]
    }

    /// How long to wait at most, in milliseconds.
    fn timeout(&self) -> Option<u16> {
        None
    }

    /// Called at each wake-up, with which of the descriptors are ready and whether the stream brought something.
    /// False ends the dashboard.
    fn attend(&mut self, _ready: [bool; 5], _ticked: bool, _inputs: &mut Vec<Input>) -> bool {
        true
    }

    /// Around a suspension.
    fn pause(&mut self, _paused: bool) {}

    /// Work that can wait until the first frame is out.
    fn after_first_frame(&mut self) -> Vec<Input> {
        Vec::new()
    }
}

pub(super) fn show(
    terminal: &mut Terminal,
    signals: &Signals,
    inbox: &mut Inbox,
    state: &mut State,
    feed: &mut dyn Feed,
) -> anyhow::Result<Departure> {
    let resized = |terminal: &mut Terminal| {
        let (width, height) = terminal.reset();
        Input::Resize(width, height)
    };
    terminal.enter()?;
    let (mut inputs, mut outcome, mut frames) = (vec![resized(terminal)], Outcome::default(), 0u64);
    loop {
        let writable = if terminal.is_behind() && frames > 0 { PollFlags::POLLOUT } else { PollFlags::empty() };
        let [a, b, c, d, e] = feed.descriptors();
        let [bell, signal, a, b, c, d, e] =
            [Some(inbox.as_fd()), Some(signals.as_fd()), a, b, c, d, e].map(|source| (source, PollFlags::POLLIN));
        let [bell, signal, tty, for_feed @ ..] = wait(
            [bell, signal, (Some(terminal.as_fd()), PollFlags::POLLIN | writable), a, b, c, d, e],
            if inputs.is_empty() { feed.timeout() } else { Some(0) },
        );
        if tty.intersects(PollFlags::POLLHUP | PollFlags::POLLERR | PollFlags::POLLNVAL) {
            return Ok(Departure::Asked);
        }
        if !bell.is_empty() {
            inbox.wait();
            inputs.extend(std::iter::from_fn(|| inbox.pop()).map(Input::Stream));
        }
        if tty.contains(PollFlags::POLLIN) {
            let Ok(typed) = read_inputs() else { return Ok(Departure::Asked) };
            inputs.extend(typed);
        }
        while let Some((signal, _)) = (!signal.is_empty()).then(|| signals.next()).flatten() {
            match signal {
                _ if signals.ends_us(signal) => return Ok(Departure::Asked),
                Signal::SIGTSTP => outcome.effects.push(Effect::Suspend),
                Signal::SIGWINCH | Signal::SIGCONT => {
                    // Whoever stopped us may have changed the terminal.
                    (signal == Signal::SIGCONT).then(|| terminal.enter()).transpose()?;
                    inputs.push(resized(terminal));
                }
                _ => {}
            }
        }
        let goes_on = feed.attend(for_feed.map(|flags| !flags.is_empty()), !bell.is_empty(), &mut inputs);
        for input in inputs.drain(..) {
            update(state, input, &mut outcome);
            outcome.spare.take().into_iter().for_each(|sample| inbox.recycle(sample));
        }
        for effect in outcome.effects.drain(..) {
            match effect {
                Effect::Quit => return Ok(Departure::Asked),
                Effect::Suspend => {
                    feed.pause(true);
                    terminal.leave();
                    let has_stopped = signals.stop_this_process();
                    feed.pause(false);
                    if !has_stopped {
                        terminal.enter()?;
                        inputs.push(resized(terminal));
                        inputs.push(Input::Say("Ctrl-Z does nothing here: no shell could bring k10top back".into()));
                    }
                    outcome.redraw = Redraw::Nothing;
                }
                _ => inputs.extend(feed.act(effect)),
            }
        }
        if !goes_on {
            return Ok(Departure::Over);
        }
        // A terminal that fails has hung up.
        if frames > 0 && terminal.flush().is_err() {
            return Ok(Departure::Asked);
        }
        if outcome.redraw != Redraw::Nothing && (frames == 0 || !terminal.is_behind()) {
            ui::draw(state, &mut terminal.canvas, std::mem::take(&mut outcome.redraw));
            if terminal.present().is_err() {
                return Ok(Departure::Asked);
            }
            frames += 1;
            inputs.extend((frames == 1).then(|| feed.after_first_frame()).into_iter().flatten());
        }
    }
}
