//! The channel to one consumer. The sender never waits: once the queue is full, messages are
//! merged, so it does not grow and nothing is lost.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::host::poll::Bell;
use crate::model::{Interval, Message, Plan, PlanId};

/// With this many messages waiting, the queue is full.
const CAPACITY: usize = 32;
/// With this many, whoever sends marks has to hold them back.
const CONGESTION: usize = 1024;
const MAX_SPARE_INTERVALS: usize = 4;

/// The messages that wait for the consumer.
#[derive(Default)]
struct Queue {
    messages: VecDeque<Message>,
    /// Buffers that the consumer is done with.
    spare_intervals: Vec<Interval>,
    /// The latest revision of each plan, by which intervals are merged.
    plans: Vec<Arc<Plan>>,
    is_abandoned: bool,
}

impl Queue {
    fn push(&mut self, message: Message) {
        if let Message::Plan(plan) = &message {
            self.plans.retain(|earlier| earlier.id != plan.id);
            self.plans.push(plan.clone());
        }
        if self.messages.len() < CAPACITY {
            self.messages.push_back(message);
        } else {
            self.merge(message);
        }
    }

    /// Takes a message into a full queue.
    fn merge(&mut self, message: Message) {
        match message {
            Message::Interval(interval) => self.merge_interval(interval),
            // These hold for all that an earlier one did, and what waits behind that one needs
            // them.
            Message::Header(_) => {
                self.replace_in_place(message, |old| matches!(old, Message::Header(_)))
            }
            Message::Plan(ref plan) => {
                let id = plan.id;
                self.replace_in_place(
                    message,
                    |old| matches!(old, Message::Plan(old) if old.id == id),
                );
            }
            // These tell a state, of which only the newest matters.
            Message::Counting(_)
            | Message::Registers(_)
            | Message::Processes(_)
            | Message::Timeline(_) => {
                let kind = std::mem::discriminant(&message);
                self.messages
                    .retain(|old| std::mem::discriminant(old) != kind);
                self.messages.push_back(message);
            }
            Message::Notice(ref text) => {
                let is_same = |old: &Message| matches!(old, Message::Notice(old) if old == text);
                if !self.messages.iter().any(is_same) {
                    self.messages.push_back(message);
                }
            }
            Message::Rewind => {
                self.messages
                    .retain(|old| matches!(old, Message::Timeline(_) | Message::Notice(_)));
                self.messages.push_back(message);
            }
            // Each of these has to be kept. Their senders hold back while the queue is congested,
            // and marks then share an interval.
            Message::Mark(_) | Message::Run(_) => self.messages.push_back(message),
            // These come once.
            Message::Exit(_) | Message::End => self.messages.push_back(message),
        }
    }

    fn replace_in_place(&mut self, message: Message, is_outdated: impl Fn(&Message) -> bool) {
        match self.messages.iter_mut().rev().find(|old| is_outdated(old)) {
            Some(old) => *old = message,
            None => self.messages.push_back(message),
        }
    }

    /// The merged interval goes to the back, so that intervals stay in the order of their ends.
    fn merge_interval(&mut self, interval: Interval) {
        let position = self.last_interval_in_phase(interval.plan);
        if let Some(plan) = self.plans.iter().find(|plan| plan.id == interval.plan)
            && let Some(Message::Interval(mut merged)) =
                position.and_then(|position| self.messages.remove(position))
        {
            merged.merge(&interval, plan);
            self.messages.push_back(Message::Interval(merged));
            self.recycle(interval);
        } else {
            self.messages.push_back(Message::Interval(interval));
        }
    }

    fn last_interval_in_phase(&self, plan: PlanId) -> Option<usize> {
        for (position, message) in self.messages.iter().enumerate().rev() {
            match message {
                Message::Interval(interval) if interval.plan == plan => return Some(position),
                Message::Mark(_) | Message::Run(_) | Message::Rewind => return None,
                Message::Interval(_)
                | Message::Header(_)
                | Message::Plan(_)
                | Message::Counting(_)
                | Message::Exit(_)
                | Message::Registers(_)
                | Message::Processes(_)
                | Message::Notice(_)
                | Message::Timeline(_)
                | Message::End => {}
            }
        }
        None
    }

    fn recycle(&mut self, mut interval: Interval) {
        interval.tasks = None;
        if self.spare_intervals.len() < MAX_SPARE_INTERVALS {
            self.spare_intervals.push(interval);
        }
    }
}

/// What the two ends of a mailbox have in common.
struct Shared {
    queue: Mutex<Queue>,
    bell: Bell,
}

impl Shared {
    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The sending end.
#[derive(Clone)]
pub struct Mailbox(Arc<Shared>);

/// The receiving end. Its descriptor is readable once the bell has rung.
pub struct Inbox {
    shared: Arc<Shared>,
    taken: VecDeque<Message>,
}

impl Mailbox {
    pub fn new() -> io::Result<(Self, Inbox)> {
        let shared = Arc::new(Shared {
            queue: Mutex::default(),
            bell: Bell::new()?,
        });
        Ok((
            Self(shared.clone()),
            Inbox {
                shared,
                taken: VecDeque::new(),
            },
        ))
    }

    /// Whether its consumer has gone, or has been sent its end.
    pub fn is_abandoned(&self) -> bool {
        self.0.queue().is_abandoned
    }

    pub fn is_full(&self) -> bool {
        self.0.queue().messages.len() >= CAPACITY
    }

    pub fn is_congested(&self) -> bool {
        let queue = self.0.queue();
        queue.messages.len() >= CONGESTION && !queue.is_abandoned
    }

    /// Queues a message. The consumer wakes at the next `ring`.
    pub fn post(&self, message: Message) {
        self.0.queue().push(message);
    }

    /// Posts a copy, in buffers that the consumer has given back if there are any.
    pub fn post_interval(&self, interval: &Interval) {
        let mut queue = self.0.queue();
        let mut copy = queue.spare_intervals.pop().unwrap_or_default();
        copy.clone_from(interval);
        queue.push(Message::Interval(copy));
    }

    /// Ends the stream for this consumer alone.
    pub fn close(&self) {
        self.post(Message::End);
        self.0.queue().is_abandoned = true;
        self.ring();
    }

    pub fn ring(&self) {
        self.0.bell.ring();
    }
}

impl Inbox {
    /// Blocks until the bell has rung, and takes all that waits.
    pub fn wait(&mut self) {
        self.shared.bell.wait();
        self.take();
    }

    /// Takes all that waits, without blocking.
    pub fn take(&mut self) {
        self.taken.append(&mut self.shared.queue().messages);
    }

    /// The next of the messages that have been taken.
    pub fn pop(&mut self) -> Option<Message> {
        self.taken.pop_front()
    }

    /// Gives an interval's buffers back to the sender.
    pub fn recycle(&self, interval: Interval) {
        self.shared.queue().recycle(interval);
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        self.shared.queue().is_abandoned = true;
    }
}

impl AsFd for Inbox {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.shared.bell.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::fixture::{counted, interval, two_cpus_in_two_turns};
    use crate::model::control::Registers;
    use crate::model::{Mark, Timeline};

    #[test]
    fn a_flood_of_any_kind_does_not_grow_the_queue_and_loses_no_count() {
        let compiled = two_cpus_in_two_turns();
        let mut queue = Queue::default();
        for round in 0..1000 {
            if round == 600 {
                queue.push(Message::Mark(Mark {
                    time: 0,
                    text: "phase".into(),
                }));
            }
            queue.push(Message::Header(compiled.header.clone()));
            queue.push(Message::Plan(compiled.plan.clone()));
            queue.push(Message::Counting(vec![compiled.plan.id]));
            queue.push(Message::Interval(interval(&[(counted(0), [1, 1])])));
            queue.push(Message::Registers(Registers::default()));
            queue.push(Message::Notice("again".into()));
            queue.push(Message::Timeline(Timeline::default()));
        }
        assert!(queue.messages.len() <= CAPACITY + 2, "{:?}", queue.messages);

        let mut counts_by_phase = vec![0];
        for message in &queue.messages {
            if let Message::Mark(_) = message {
                counts_by_phase.push(0);
            } else if let Message::Interval(interval) = message {
                *counts_by_phase.last_mut().unwrap() += interval.counts[0];
            }
        }
        assert_eq!(counts_by_phase, [600, 400]);
    }
}
