//! The sampler thread: it wakes on absolute deadlines, reads the counters, and never waits for a consumer.

mod allowance;
mod attach;
mod busy;
mod engine;
mod mailbox;
mod placement;
mod referee;
mod schedule;
mod settle;
mod soak;
mod station;

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

pub use allowance::{Allowance, Balance};
pub use mailbox::{Inbox, Mailbox};
pub use placement::{Placement, enlist};
pub use referee::Followed;
pub use schedule::Timing;
pub use settle::Miss;
pub use station::Station;

use crate::backend::Backend;
use crate::host::Host;
use crate::model::Header;
use crate::plan::Recipe;
use crate::sys::process::ResourceUsage;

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
    /// The launched command has ended.
    Exit {
        status: u8,
        usage: ResourceUsage,
    },
    Stop,
}

pub struct Setup {
    pub host: Arc<Host>,
    pub backend: Arc<dyn Backend>,
    pub header: Header,
    pub recipes: Vec<Arc<Recipe>>,
    pub timing: Timing,
    pub placement: Placement,
    /// The target, if any recipe may come to count it. A command waits before its `exec`.
    pub followed: Option<Followed>,
    /// A process to look for at each tick, ending when it has.
    pub polled_process: Option<i32>,
    pub mailboxes: Vec<Mailbox>,
}

/// Dropping it stops the thread and waits until the slots are given back, in a panic too.
pub struct Sampler {
    /// Bounded, so that a flood of marks holds up its sender and cannot fill the memory.
    commands: mpsc::SyncSender<Command>,
    /// It returns whether a counter could not be read.
    thread: Option<JoinHandle<bool>>,
    /// Hangs up when the counting is over.
    done: OwnedFd,
}

impl Sampler {
    /// The counters are open and counting when this returns.
    pub fn start(setup: Setup) -> std::io::Result<Self> {
        let (commands, received) = mpsc::sync_channel(64);
        let (done, counting) = nix::unistd::pipe2(nix::fcntl::OFlag::O_CLOEXEC)?;
        let engine = engine::Engine::new(setup)?;
        let thread = thread::Builder::new().name("sampler".into()).spawn(move || engine.run(&received, counting))?;
        Ok(Self { commands, thread: Some(thread), done })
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

    /// Closes a last sample and ends the stream. Tells whether any counter could not be read.
    pub fn finish(&mut self) -> anyhow::Result<bool> {
        self.send(Command::Stop);
        match self.thread.take() {
            Some(thread) => thread.join().map_err(|_| anyhow::anyhow!("the sampler failed; please report this")),
            None => Ok(false),
        }
    }
}

/// It becomes readable when `-d` or `-n` is reached. The slots are free by then, and the stream waits for its end.
impl AsFd for Sampler {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.done.as_fd()
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        let _ = self.finish();
    }
}
