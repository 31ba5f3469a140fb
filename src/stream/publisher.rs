//! The sending side of a live stream. It remembers enough to let a consumer join late.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Mailbox;
use crate::model::{Header, Interval, Message, Plan, PlanId};

pub struct Publisher {
    mailboxes: Vec<Mailbox>,
    header: Arc<Header>,
    /// Every plan so far, in its latest revision.
    plans: BTreeMap<PlanId, Arc<Plan>>,
    counting: Vec<PlanId>,
}

impl Publisher {
    /// Starts the stream with its header.
    pub fn new(header: Header, mailboxes: Vec<Mailbox>) -> Self {
        let publisher = Self {
            mailboxes,
            header: Arc::new(header),
            plans: BTreeMap::new(),
            counting: Vec::new(),
        };
        publisher.post(&Message::Header(publisher.header.clone()));
        publisher
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    pub fn plan(&self, id: PlanId) -> Option<&Arc<Plan>> {
        self.plans.get(&id)
    }

    pub fn revise_header(&mut self, header: Header) {
        self.header = Arc::new(header);
        self.post(&Message::Header(self.header.clone()));
    }

    /// Posts the plan, unless the consumers have this revision already.
    pub fn announce_plan(&mut self, plan: &Arc<Plan>) {
        let known = self.plans.insert(plan.id, plan.clone());
        if !known.is_some_and(|known| Arc::ptr_eq(&known, plan)) {
            self.post(&Message::Plan(plan.clone()));
        }
    }

    pub fn announce_counting(&mut self, plans: Vec<PlanId>) {
        self.counting.clone_from(&plans);
        self.post(&Message::Counting(plans));
    }

    pub fn post(&self, message: &Message) {
        for mailbox in &self.mailboxes {
            mailbox.post(message.clone());
        }
    }

    pub fn post_interval(&self, interval: &Interval) {
        for mailbox in &self.mailboxes {
            mailbox.post_interval(interval);
        }
    }

    pub fn subscribe(&mut self, mailbox: Mailbox) {
        mailbox.post(Message::Header(self.header.clone()));
        for plan in self.plans.values() {
            mailbox.post(Message::Plan(plan.clone()));
        }
        mailbox.post(Message::Counting(self.counting.clone()));
        self.mailboxes.push(mailbox);
    }

    /// Wakes the consumers, and forgets those that have gone.
    pub fn ring(&mut self) {
        self.mailboxes.retain(|mailbox| !mailbox.is_abandoned());
        for mailbox in &self.mailboxes {
            mailbox.ring();
        }
    }

    pub fn is_congested(&self) -> bool {
        self.mailboxes.iter().any(Mailbox::is_congested)
    }
}
