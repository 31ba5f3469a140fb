//! The handle of the sampler thread, and what it can be asked to do.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::anyhow;
use nix::fcntl::OFlag;

use super::engine::Engine;
use super::{Detail, Followed, Placement, Timing};
use crate::backend::Backend;
use crate::host::Host;
use crate::host::clock::Clock;
use crate::host::poll::{self, Sender};
use crate::model::{Header, ResourceUsage};
use crate::plan::ResolvedPreset;
use crate::stream::Mailbox;

/// With this many commands waiting, a flood of marks holds up its sender and cannot fill the
/// memory.
const MAX_COMMANDS: usize = 64;

/// A request to the sampler thread.
pub enum SamplerCommand {
    /// Count these from now on, in turns. One that was counted before continues its plan.
    Count(Vec<Arc<ResolvedPreset>>),
    /// As `Count`, with another target, or none, from now on.
    Follow {
        followed: Option<Followed>,
        presets: Vec<Arc<ResolvedPreset>>,
    },
    SetInterval(Duration),
    SetDetail(Detail),
    Mark(String),
    Inspect(Inspection),
    Subscribe(Mailbox),
    /// Give back every slot, and then drop the sender. Any `Count` resumes.
    Suspend(mpsc::Sender<()>),
    /// The launched command has ended.
    Exit {
        status: u8,
        usage: ResourceUsage,
    },
    Stop,
}

/// Asks for a CPU's registers after each swap.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Inspection {
    pub cpu: u32,
    /// They are wanted at each tick too.
    pub is_live: bool,
}

/// What the sampler starts with.
pub struct SamplerSetup {
    pub host: Arc<Host>,
    pub backend: Arc<dyn Backend>,
    pub clock: Arc<dyn Clock>,
    pub header: Header,
    pub presets: Vec<Arc<ResolvedPreset>>,
    pub timing: Timing,
    pub placement: Placement,
    /// The target, if any preset may come to count it. A command waits before its `exec`.
    pub followed: Option<Followed>,
    /// Processes to look for at each tick, for kernels that cannot tell us of their ends. The
    /// counting ends with the last of them.
    pub polled_processes: Vec<i32>,
    /// How closely to look at who runs, if at all.
    pub detail: Option<Detail>,
    /// Whether to send the processes that do not run too.
    pub lists_processes: bool,
    pub mailboxes: Vec<Mailbox>,
}

/// Dropping it stops the thread and waits until the slots are given back, in a panic too.
pub struct Sampler {
    commands: Sender<SamplerCommand>,
    /// It returns whether a counter could not be read.
    thread: Option<JoinHandle<bool>>,
    /// A pipe whose other end the thread holds for as long as it counts.
    counting_pipe: OwnedFd,
}

impl Sampler {
    /// A launched command's counters are open when this returns. Others may still be opening, if
    /// the processes have to be read first.
    pub fn start(setup: SamplerSetup) -> io::Result<Self> {
        let (commands, received) = poll::channel(MAX_COMMANDS)?;
        let (counting_pipe, held_while_counting) = nix::unistd::pipe2(OFlag::O_CLOEXEC)?;
        let engine = Engine::start(setup)?;
        let thread = thread::Builder::new()
            .name("sampler".into())
            .spawn(move || engine.run(&received, held_while_counting))?;
        Ok(Self {
            commands,
            thread: Some(thread),
            counting_pipe,
        })
    }

    pub fn send(&self, command: SamplerCommand) {
        self.commands.send(command);
    }

    /// Returns once every slot is free.
    pub fn suspend(&self) {
        let (done, wait) = mpsc::channel();
        self.send(SamplerCommand::Suspend(done));
        let _ = wait.recv();
    }

    /// Closes a last interval and ends the stream. Tells whether any counter could not be read.
    pub fn finish(&mut self) -> anyhow::Result<bool> {
        self.send(SamplerCommand::Stop);
        match self.thread.take() {
            Some(thread) => thread
                .join()
                .map_err(|_| anyhow!("the sampler failed; please report this")),
            None => Ok(false),
        }
    }
}

/// It becomes readable when `-d` or `-n` is reached. The slots are free by then, and the stream
/// waits for its end.
impl AsFd for Sampler {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.counting_pipe.as_fd()
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        let _ = self.finish();
    }
}
