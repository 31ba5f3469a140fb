//! The threads that write a stream out. Each output has its own, so one that stalls or fails holds
//! up no other, and neither counting nor signals.

use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::{self, JoinHandle};

use super::Mailbox;
use crate::host::affinity::OnHomeCpu;
use crate::host::poll::{Bell, Ready};
use crate::model::Message;

/// A long text is written in pieces of this size, so that a slow terminal is seen to make progress.
const PIECE_BYTES: usize = 1024;

/// What an output is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    /// What the user runs k10top for. If its reader closes it, as `head` does, it has seen enough.
    Main,
    /// A recording beside the main output. Any early end of it is a failure.
    Recording {
        /// It goes into a pipe or FIFO, which can stall, and not into a file.
        has_reader: bool,
    },
}

impl Purpose {
    /// Whether an error of such an output is worth a message, and fails the exit status.
    pub fn is_failure(self, error: &io::Error) -> bool {
        self != Self::Main || error.kind() != ErrorKind::BrokenPipe
    }
}

/// An output that is no longer written.
pub struct Ended {
    pub purpose: Purpose,
    pub result: io::Result<()>,
}

impl Ended {
    pub fn reader_has_seen_enough(&self) -> bool {
        self.result
            .as_ref()
            .is_err_and(|error| !self.purpose.is_failure(error))
    }
}

/// What a writing thread shows of itself.
#[derive(Default)]
struct Progress {
    writes: AtomicU64,
    is_done: AtomicBool,
}

/// One output and its thread.
struct Consumer {
    /// Its file, for messages.
    name: String,
    purpose: Purpose,
    mailbox: Option<Mailbox>,
    thread: JoinHandle<io::Result<()>>,
    progress: Arc<Progress>,
}

/// Rings the bell when a thread ends, in a panic too.
struct EndGuard {
    progress: Arc<Progress>,
    bell: Arc<Bell>,
}

impl Drop for EndGuard {
    fn drop(&mut self) {
        self.progress.is_done.store(true, Ordering::Release);
        self.bell.ring();
    }
}

/// The running output threads. The descriptor becomes readable when a thread has ended.
pub struct Consumers {
    running: Vec<Consumer>,
    bell: Arc<Bell>,
    has_failed: bool,
}

impl Consumers {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            running: Vec::new(),
            bell: Arc::new(Bell::new()?),
            has_failed: false,
        })
    }

    /// Starts a consumer that takes the stream to its end, or to the first error. Give the mailbox
    /// to the sampler.
    pub fn spawn_consumer(
        &mut self,
        name: &str,
        purpose: Purpose,
        mut write: impl FnMut(&Message) -> io::Result<()> + Send + 'static,
    ) -> io::Result<Mailbox> {
        let (mailbox, mut inbox) = Mailbox::new()?;
        self.spawn(name, purpose, Some(mailbox.clone()), move |progress| {
            loop {
                inbox.wait();
                while let Some(message) = inbox.pop() {
                    write(&message)?;
                    progress.writes.fetch_add(1, Ordering::Relaxed);
                    if let Message::Interval(interval) = message {
                        inbox.recycle(interval);
                    } else if let Message::End = message {
                        return Ok(());
                    }
                }
            }
        })?;
        Ok(mailbox)
    }

    /// Starts a thread that writes each text to stdout or stderr, in order. Errors are
    /// ignored, since it may have hung up.
    pub fn write_to_terminal(
        &mut self,
        texts: Vec<(impl Write + Send + 'static, String)>,
    ) -> io::Result<()> {
        self.spawn("the terminal", Purpose::Main, None, move |progress| {
            for (mut stream, text) in texts {
                for piece in text.as_bytes().chunks(PIECE_BYTES) {
                    let _ = stream.write_all(piece);
                    progress.writes.fetch_add(1, Ordering::Relaxed);
                }
            }
            Ok(())
        })
    }

    fn spawn(
        &mut self,
        name: &str,
        purpose: Purpose,
        mailbox: Option<Mailbox>,
        work: impl FnOnce(&Progress) -> io::Result<()> + Send + 'static,
    ) -> io::Result<()> {
        let progress = Arc::new(Progress::default());
        let guard = EndGuard {
            progress: progress.clone(),
            bell: self.bell.clone(),
        };
        let thread_name = if purpose == Purpose::Main {
            "printer"
        } else {
            "recorder"
        };
        let thread = thread::Builder::new()
            .name(thread_name.into())
            .spawn(move || {
                // Named whole, so that the closure takes all of it and not only the field that it
                // uses.
                let guard = guard;
                let _on_home_cpu = OnHomeCpu::enter();
                work(&guard.progress)
            })?;
        self.running.push(Consumer {
            name: name.into(),
            purpose,
            mailbox,
            thread,
            progress,
        });
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.running.is_empty()
    }

    /// Whether an output has fallen so far behind that its messages are being merged.
    pub fn is_congested(&self) -> bool {
        self.running
            .iter()
            .filter_map(|consumer| consumer.mailbox.as_ref())
            .any(Mailbox::is_congested)
    }

    /// Whether any has failed or been abandoned so far.
    pub fn has_failed(&self) -> bool {
        self.has_failed
    }

    /// A number that changes whenever an output gets something written, or ends.
    pub fn progress(&self) -> u64 {
        self.running
            .iter()
            .map(|consumer| consumer.progress.writes.load(Ordering::Relaxed))
            .sum()
    }

    /// Those that have ended since the last call. Call it after each wait.
    pub fn take_ended(&mut self, ready: &Ready) -> Vec<Ended> {
        if !ready.has(self) {
            return Vec::new();
        }
        // The bell has rung, so this only clears it.
        self.bell.wait();
        let is_done = |consumer: &mut Consumer| consumer.progress.is_done.load(Ordering::Acquire);
        let mut ended = Vec::new();
        for Consumer {
            purpose, thread, ..
        } in self.running.extract_if(.., is_done)
        {
            let result = thread.join().unwrap_or_else(|_| {
                Err(io::Error::other(
                    "a thread of k10top failed; please report this",
                ))
            });
            self.has_failed |= result
                .as_ref()
                .is_err_and(|error| purpose.is_failure(error));
            ended.push(Ended { purpose, result });
        }
        ended
    }

    /// Leaves some outputs to their blocked threads, which end with the process. Returns their
    /// names.
    pub fn abandon(&mut self, which: impl Fn(Purpose) -> bool) -> Vec<String> {
        let abandoned = self
            .running
            .extract_if(.., |consumer| which(consumer.purpose));
        let names: Vec<String> = abandoned.map(|consumer| consumer.name).collect();
        self.has_failed |= !names.is_empty();
        names
    }
}

impl AsFd for Consumers {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }
}
