//! All that a watch writes. Each output has a thread of its own, so one that stalls or fails holds up no other, and
//! neither counting nor signals.

use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use nix::poll::PollFlags;
use nix::sys::eventfd::{EfdFlags, EventFd};

use super::say_unless_stalled;
use super::waiting::wait;
use crate::launch::Signals;
use crate::model::Message;
use crate::output::Sink;
use crate::sampler::{Mailbox, enlist};

/// How long an output may stand still once the user has asked for the end.
const PATIENCE_WHEN_ASKED: Duration = Duration::from_secs(2);
/// How long the reader of a recording may stand still at any other end. Nobody is watching it, as they would a pager.
const PATIENCE_WITH_RECORDING: Duration = Duration::from_secs(5);
const BETWEEN_LOOKS_MS: u16 = 100;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    /// What the user runs k10top for. If its reader closes it, as `head` does, it has seen enough.
    Main,
    /// A recording beside it. It is lost if it ends early for any reason.
    Recording { has_reader: bool },
}

/// What a writing thread shows of itself.
#[derive(Default)]
struct Progress {
    writes: AtomicU64,
    is_done: AtomicBool,
}

struct Output {
    name: String,
    role: Role,
    mailbox: Option<Mailbox>,
    thread: JoinHandle<io::Result<()>>,
    progress: Arc<Progress>,
}

/// An output that is no longer written.
pub(super) struct Closed {
    pub role: Role,
    pub result: io::Result<()>,
}

impl Role {
    /// Whether an error of such an output is worth a message, and fails the exit status.
    pub fn minds(self, error: &io::Error) -> bool {
        self != Self::Main || error.kind() != ErrorKind::BrokenPipe
    }
}

/// Rings the bell when a thread ends, in a panic too.
struct Farewell {
    progress: Arc<Progress>,
    bell: Arc<EventFd>,
}

impl Drop for Farewell {
    fn drop(&mut self) {
        self.progress.is_done.store(true, Ordering::Release);
        let _ = self.bell.write(1);
    }
}

pub(super) struct Outputs {
    open: Vec<Output>,
    bell: Arc<EventFd>,
    has_failed: bool,
}

impl Outputs {
    pub fn new() -> io::Result<Self> {
        let bell = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?;
        Ok(Self { open: Vec::new(), bell: Arc::new(bell), has_failed: false })
    }

    /// Starts an output that takes the stream to its end, or to the first error. Give the mailbox to the sampler.
    pub fn follow(
        &mut self,
        name: &str,
        role: Role,
        mut write: impl FnMut(&Message) -> io::Result<()> + Send + 'static,
    ) -> io::Result<Mailbox> {
        let (mailbox, mut inbox) = Mailbox::new()?;
        self.spawn(name, role, Some(mailbox.clone()), move |progress| {
            loop {
                inbox.wait();
                while let Some(message) = inbox.pop() {
                    write(&message)?;
                    progress.writes.fetch_add(1, Ordering::Relaxed);
                    match message {
                        Message::Sample(sample) => inbox.recycle(sample),
                        Message::End => return Ok(()),
                        _ => {}
                    }
                }
            }
        })?;
        Ok(mailbox)
    }

    /// Starts an output that writes some texts, in order. Errors are ignored, since the terminal may have hung up.
    pub fn write(&mut self, texts: Vec<(Sink, String)>) -> io::Result<()> {
        self.spawn("the terminal", Role::Main, None, move |progress| {
            for (mut sink, text) in texts {
                for piece in text.as_bytes().chunks(1024) {
                    let _ = sink.write_all(piece);
                    progress.writes.fetch_add(1, Ordering::Relaxed);
                }
            }
            Ok(())
        })
    }

    fn spawn(
        &mut self,
        name: &str,
        role: Role,
        mailbox: Option<Mailbox>,
        work: impl FnOnce(&Progress) -> io::Result<()> + Send + 'static,
    ) -> io::Result<()> {
        let progress = Arc::new(Progress::default());
        let farewell = Farewell { progress: progress.clone(), bell: self.bell.clone() };
        let thread_name = if role == Role::Main { "printer" } else { "recorder" };
        let thread = thread::Builder::new().name(thread_name.into()).spawn(move || {
            let farewell = farewell;
            let _enlisted = enlist();
            work(&farewell.progress)
        })?;
        self.open.push(Output { name: name.into(), role, mailbox, thread, progress });
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn is_congested(&self) -> bool {
        self.open.iter().filter_map(|output| output.mailbox.as_ref()).any(Mailbox::is_congested)
    }

    /// The outputs that have ended since the last call. Call it when the descriptor is readable.
    pub fn take_closed(&mut self) -> Vec<Closed> {
        let _ = self.bell.read();
        let mut closed = Vec::new();
        for output in self.open.extract_if(.., |output| output.progress.is_done.load(Ordering::Acquire)) {
            let panicked = |_| Err(io::Error::other("a thread of k10top failed; please report this"));
            let result = output.thread.join().unwrap_or_else(panicked);
            self.has_failed |= result.as_ref().is_err_and(|error| output.role.minds(error));
            closed.push(Closed { role: output.role, result });
        }
        closed
    }

    /// Waits until all is written, and gives up on outputs that stand still for too long. `is_asked` is whether the
    /// user has asked for the end; a signal that comes meanwhile asks too. True if any output failed, now or earlier.
    pub fn close(mut self, signals: &Signals, mut is_asked: bool, mut report: impl FnMut(Closed)) -> bool {
        let mut last_progress = Instant::now();
        let mut writes = self.writes();
        loop {
            for closed in self.take_closed() {
                report(closed);
            }
            if self.writes() != writes {
                writes = self.writes();
                last_progress = Instant::now();
            }
            self.give_up(last_progress.elapsed(), is_asked);
            if self.open.is_empty() {
                return self.has_failed;
            }
            let sources = [signals.as_fd(), self.as_fd()].map(|source| (Some(source), PollFlags::POLLIN));
            wait(sources, Some(BETWEEN_LOOKS_MS));
            while let Some((signal, _)) = signals.next() {
                if signals.ends_us(signal) {
                    // Whoever asks twice wants no more waiting.
                    if is_asked {
                        self.give_up(Duration::MAX, true);
                    }
                    is_asked = true;
                }
            }
        }
    }

    fn writes(&self) -> u64 {
        self.open.iter().map(|output| output.progress.writes.load(Ordering::Relaxed)).sum()
    }

    /// Leaves outputs to their blocked threads, which end with the process.
    fn give_up(&mut self, standstill: Duration, is_asked: bool) {
        let is_overdue = |output: &mut Output| match output.role {
            _ if is_asked => standstill >= PATIENCE_WHEN_ASKED,
            Role::Recording { has_reader: true } => standstill >= PATIENCE_WITH_RECORDING,
            Role::Recording { has_reader: false } | Role::Main => false,
        };
        for output in self.open.extract_if(.., is_overdue) {
            self.has_failed = true;
            say_unless_stalled(format_args!("{} is not being read, so its end is lost", output.name));
        }
    }
}

/// It is readable when an output has ended.
impl AsFd for Outputs {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }
}
