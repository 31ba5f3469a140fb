//! The dashboard's loop, for a live machine and for a recording alike. It sleeps in one `poll`
//! until a message, a key or a signal comes.

use std::collections::VecDeque;
use std::io;
use std::ops::ControlFlow::{self, Break, Continue};
use std::time::Duration;

use nix::poll::PollFlags;
use nix::sys::signal::Signal;

use crate::host::poll::{Ready, WaitSet};
use crate::session::{Departure, Signals};
use crate::stream::Inbox;
use crate::tui::terminal::{Terminal, read_inputs};
use crate::tui::{App, Effect, Input};

/// Those that it needs beside the ones that end or stop k10top.
pub(super) const SIGNALS: [Signal; 2] = [Signal::SIGWINCH, Signal::SIGCONT];

/// What feeds the dashboard, and carries out its effects.
pub(super) trait Feed {
    /// Returns the answers.
    fn act(&mut self, effect: Effect) -> Vec<Input>;

    /// Adds what else there is to wait for, and returns how long it can wait at most.
    fn add_sources<'a>(&'a self, _sources: &mut WaitSet<'a>) -> Option<Duration> {
        None
    }

    /// Called at each wake-up. It breaks when there is nothing more to watch.
    fn attend(&mut self, _ready: &Ready, _inputs: &mut VecDeque<Input>) -> ControlFlow<()> {
        Continue(())
    }

    /// Called when the stream has brought something.
    fn on_stream(&mut self, _inputs: &mut VecDeque<Input>) {}

    fn before_suspension(&mut self) {}

    fn after_suspension(&mut self) {}

    /// Work that can wait until the first frame is out.
    fn after_first_frame(&mut self) -> Vec<Input> {
        Vec::new()
    }
}

/// Why the loop ends.
enum Interruption {
    Departure(Departure),
    Error(anyhow::Error),
}

const ASKED_TO_END: ControlFlow<Interruption> = Break(Interruption::Departure(Departure::Asked));

/// A terminal that fails has hung up.
fn unless_hung_up<T>(result: io::Result<T>) -> ControlFlow<Interruption, T> {
    match result {
        Ok(value) => Continue(value),
        Err(_) => Break(Interruption::Departure(Departure::Asked)),
    }
}

pub(super) struct EventLoop<'a> {
    terminal: &'a mut Terminal,
    signals: &'a Signals,
    inbox: &'a mut Inbox,
    app: &'a mut App,
    feed: &'a mut dyn Feed,
    /// They have yet to go through `update`.
    inputs: VecDeque<Input>,
    /// We have been stopped, and the terminal is the shell's until SIGCONT has been read.
    is_suspended: bool,
    has_drawn: bool,
}

impl<'a> EventLoop<'a> {
    pub fn new(
        terminal: &'a mut Terminal,
        signals: &'a Signals,
        inbox: &'a mut Inbox,
        app: &'a mut App,
        feed: &'a mut dyn Feed,
    ) -> Self {
        Self {
            terminal,
            signals,
            inbox,
            app,
            feed,
            inputs: VecDeque::new(),
            is_suspended: false,
            has_drawn: false,
        }
    }

    pub fn run(mut self) -> anyhow::Result<Departure> {
        let mut flow = self.take_terminal();
        loop {
            match flow {
                Continue(()) => flow = self.turn(),
                Break(Interruption::Departure(departure)) => return Ok(departure),
                Break(Interruption::Error(error)) => return Err(error),
            }
        }
    }

    /// All that one wake-up brings makes one frame.
    fn turn(&mut self) -> ControlFlow<Interruption> {
        let ready = self.wait();
        self.read_terminal(&ready)?;
        if ready.has(self.signals) {
            self.read_signals()?;
        }
        let is_over = self.feed.attend(&ready, &mut self.inputs).is_break();
        self.update_app()?;
        if is_over {
            return Break(Interruption::Departure(Departure::Over));
        }
        self.draw()?;
        self.carry_out_effects()
    }

    /// Sleeps, and takes in what the stream has brought.
    fn wait(&mut self) -> Ready {
        let mut for_terminal = PollFlags::POLLIN;
        for_terminal.set(
            PollFlags::POLLOUT,
            self.has_drawn && self.terminal.is_behind(),
        );
        let mut sources = WaitSet::default();
        sources.add(self.inbox);
        sources.add(self.signals);
        sources.add_for(self.terminal, for_terminal);
        let timeout = self.feed.add_sources(&mut sources);
        let ready = sources.wait(if self.inputs.is_empty() {
            timeout
        } else {
            Some(Duration::ZERO)
        });
        if ready.has(self.inbox) {
            self.inbox.wait();
            while let Some(message) = self.inbox.pop() {
                self.inputs.push_back(Input::Stream(message));
            }
            self.feed.on_stream(&mut self.inputs);
        }
        ready
    }

    fn read_terminal(&mut self, ready: &Ready) -> ControlFlow<Interruption> {
        let events = ready.events(self.terminal);
        if events.intersects(PollFlags::POLLHUP | PollFlags::POLLERR | PollFlags::POLLNVAL) {
            return ASKED_TO_END;
        }
        if events.contains(PollFlags::POLLIN) {
            self.inputs.extend(unless_hung_up(read_inputs())?);
        }
        Continue(())
    }

    fn read_signals(&mut self) -> ControlFlow<Interruption> {
        while let Some(caught) = self.signals.next() {
            match caught.signal {
                _ if caught.ends_us => return ASKED_TO_END,
                Signal::SIGTSTP => self.suspend()?,
                Signal::SIGWINCH => self.note_size(),
                // Whoever stopped us may have changed the terminal.
                Signal::SIGCONT => self.take_terminal()?,
                _ => {}
            }
        }
        Continue(())
    }

    fn take_terminal(&mut self) -> ControlFlow<Interruption> {
        if let Err(error) = self.terminal.enter() {
            return Break(Interruption::Error(error));
        }
        self.is_suspended = false;
        self.note_size();
        Continue(())
    }

    fn note_size(&mut self) {
        let size = self.terminal.reset();
        // No frame may be drawn for the old size into the new buffer.
        self.app.update(Input::Resize(size.width, size.height));
    }

    fn update_app(&mut self) -> ControlFlow<Interruption> {
        while let Some(input) = self.inputs.pop_front() {
            if let Some(interval) = self.app.update(input) {
                self.inbox.recycle(interval);
            }
            self.carry_out_effects()?;
        }
        Continue(())
    }

    /// Their answers come before any key that has been typed ahead.
    fn carry_out_effects(&mut self) -> ControlFlow<Interruption> {
        for effect in self.app.take_effects() {
            match effect {
                Effect::Quit => return ASKED_TO_END,
                Effect::Suspend => self.suspend()?,
                effect => {
                    for answer in self.feed.act(effect).into_iter().rev() {
                        self.inputs.push_front(answer);
                    }
                }
            }
        }
        Continue(())
    }

    fn suspend(&mut self) -> ControlFlow<Interruption> {
        self.feed.before_suspension();
        self.terminal.leave();
        let has_stopped = self.signals.stop_this_process();
        self.feed.after_suspension();
        // Nothing is drawn until the terminal has been taken again. After a real stop, SIGCONT sees
        // to that.
        self.is_suspended = true;
        if !has_stopped {
            self.take_terminal()?;
            self.inputs.push_back(Input::Say(
                "Ctrl-Z does nothing here: no shell could bring k10top back".into(),
            ));
        }
        Continue(())
    }

    /// A terminal that has not taken the last frame gets no new one.
    fn draw(&mut self) -> ControlFlow<Interruption> {
        if self.has_drawn {
            unless_hung_up(self.terminal.flush())?;
            if self.terminal.is_behind() {
                return Continue(());
            }
        }
        if self.is_suspended || !self.app.needs_drawing() {
            return Continue(());
        }
        self.app.draw(&mut self.terminal.buffer);
        unless_hung_up(self.terminal.present())?;
        if !self.has_drawn {
            self.has_drawn = true;
            self.inputs.extend(self.feed.after_first_frame());
        }
        Continue(())
    }
}
