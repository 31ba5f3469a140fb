//! The sampler thread: it wakes on absolute deadlines, reads the counters, and never waits for a consumer.

mod busy;
mod engine;
mod mailbox;
mod placement;
mod schedule;
mod settle;
mod soak;
mod station;

use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

pub use mailbox::{Inbox, Mailbox};
pub use placement::{Placement, enlist};
pub use schedule::Timing;
pub use station::Station;

use crate::backend::Backend;
use crate::host::Host;
use crate::model::Header;
use crate::plan::Recipe;

pub enum Command {
    /// Count these from now on, in turns. A recipe that was counted before continues its plan.
    Count(Vec<Arc<Recipe>>),
    Interval(Duration),
    Mark(String),
    /// Read this CPU's registers after each swap; with `live`, now and at each tick too.
    Inspect {
        cpu: u32,
        live: bool,
    },
    Subscribe(Mailbox),
    /// Give back every slot, then answer. Any `Count` resumes.
    Suspend(mpsc::Sender<()>),
    Stop,
}

pub struct Setup {
    pub host: Arc<Host>,
    pub backend: Arc<dyn Backend>,
    pub header: Header,
    pub recipes: Vec<Arc<Recipe>>,
    pub timing: Timing,
    pub placement: Placement,
    /// The target is a command that waits before its `exec`.
    pub at_exec: bool,
    /// A process to look for at each tick, ending when it has.
    pub polled_process: Option<i32>,
    pub mailboxes: Vec<Mailbox>,
}

/// Dropping it stops the thread and waits until the slots are given back, in a panic too.
pub struct Sampler {
    /// Bounded, so that a flood of marks holds up its sender and cannot fill the memory.
    commands: mpsc::SyncSender<Command>,
    thread: Option<JoinHandle<()>>,
}

impl Sampler {
    /// The counters are open and counting when this returns.
    pub fn start(setup: Setup) -> std::io::Result<Self> {
        let (commands, received) = mpsc::sync_channel(64);
        let engine = engine::Engine::new(setup)?;
        let thread = thread::Builder::new().name("sampler".into()).spawn(move || engine.run(&received))?;
        Ok(Self { commands, thread: Some(thread) })
    }

    pub fn send(&self, command: Command) {
        // Once the sampler has ended there is nothing left to ask of it.
        let _ = self.commands.send(command);
        self.thread.iter().for_each(|thread| thread.thread().unpark());
    }

    pub fn suspend(&self) {
        let (done, wait) = mpsc::channel();
        self.send(Command::Suspend(done));
        let _ = wait.recv();
    }

    /// Closes a last sample. False if the thread panicked.
    pub fn finish(&mut self) -> bool {
        self.send(Command::Stop);
        self.thread.take().is_none_or(|thread| thread.join().is_ok())
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        self.finish();
    }
}
