//! The bounded channel from the sampler to one consumer. When it is full, samples are merged and none is dropped.

use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use nix::sys::eventfd::{EfdFlags, EventFd};

use crate::model::{Message, Plan, Sample};

/// With this many messages waiting, a sample joins the last one of its plan and phase.
const CAPACITY: usize = 32;
/// Marks cannot be merged. With this many messages waiting, whoever sends marks has to hold them back.
const CONGESTION: usize = 1024;

#[derive(Default)]
struct Queue {
    messages: VecDeque<Message>,
    /// Buffers that the consumer is done with.
    spare: Vec<Sample>,
    abandoned: bool,
}

struct Shared {
    queue: Mutex<Queue>,
    bell: EventFd,
}

impl Shared {
    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The sending end.
#[derive(Clone)]
pub struct Mailbox(Arc<Shared>);

/// The receiving end. Its descriptor is readable while messages wait.
pub struct Inbox {
    shared: Arc<Shared>,
    taken: VecDeque<Message>,
}

impl Mailbox {
    pub fn new() -> std::io::Result<(Self, Inbox)> {
        let shared = Arc::new(Shared { queue: Mutex::default(), bell: EventFd::from_flags(EfdFlags::EFD_CLOEXEC)? });
        Ok((Self(shared.clone()), Inbox { shared, taken: VecDeque::new() }))
    }

    pub fn is_abandoned(&self) -> bool {
        self.0.queue().abandoned
    }

    pub fn is_full(&self) -> bool {
        self.0.queue().messages.len() >= CAPACITY
    }

    pub fn is_congested(&self) -> bool {
        let queue = self.0.queue();
        queue.messages.len() >= CONGESTION && !queue.abandoned
    }

    /// Queues a message. The consumer wakes at the next `ring`.
    pub fn post(&self, message: Message) {
        let messages = &mut self.0.queue().messages;
        if let Message::Registers(_) = message {
            messages.retain(|old| !matches!(old, Message::Registers(_)));
        }
        messages.push_back(message);
    }

    pub fn post_sample(&self, sample: &Sample, plan: &Plan) {
        let queue = &mut *self.0.queue();
        let phase = queue.messages.iter().enumerate().rev().take_while(|(_, old)| !matches!(old, Message::Mark(_)));
        let last = phase
            .filter(|_| queue.messages.len() >= CAPACITY)
            .find(|(_, old)| matches!(old, Message::Sample(old) if old.plan == sample.plan));
        let sample = match last.map(|(at, _)| at).and_then(|at| queue.messages.remove(at)) {
            Some(Message::Sample(mut merged)) => {
                merged.absorb(sample, plan);
                merged
            }
            _ => {
                let mut copy = queue.spare.pop().unwrap_or_default();
                copy.clone_from(sample);
                copy
            }
        };
        queue.messages.push_back(Message::Sample(sample));
    }

    /// Ends the stream for this consumer alone. The sampler stops posting to it.
    pub fn close(&self) {
        self.post(Message::End);
        self.0.queue().abandoned = true;
        self.ring();
    }

    pub fn ring(&self) {
        // It fails only when the count would pass 2^64.
        let _ = self.0.bell.write(1);
    }
}

impl Inbox {
    /// Blocks until the bell rings, and takes all that waits.
    pub fn wait(&mut self) {
        let _ = self.shared.bell.read();
        self.take();
    }

    pub fn take(&mut self) {
        self.taken.append(&mut self.shared.queue().messages);
    }

    /// The next of the messages that `wait` took.
    pub fn pop(&mut self) -> Option<Message> {
        self.taken.pop_front()
    }

    pub fn recycle(&self, sample: Sample) {
        let spare = &mut self.shared.queue().spare;
        spare.extend((spare.len() < 4).then_some(sample));
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        self.shared.queue().abandoned = true;
    }
}

impl AsFd for Inbox {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.shared.bell.as_fd()
    }
}
