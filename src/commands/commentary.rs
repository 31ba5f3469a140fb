//! What a printed stream has to say on standard error: notices, the notes of plans, and the causes of statuses.

use std::collections::HashSet;

use super::say;
use crate::metrics::Ledger;
use crate::model::{Causes, Message};

/// It says each thing once.
#[derive(Default)]
pub(super) struct Commentary {
    notes: HashSet<String>,
    causes: Causes,
}

impl Commentary {
    pub fn on_message(&mut self, message: &Message) {
        if let Message::Notice(text) = message {
            say(text);
        } else if let Message::Plan(plan) = message {
            for note in &plan.notes {
                let note = format!("{}: {note}", plan.preset);
                if !self.notes.contains(&note) {
                    say(&note);
                    self.notes.insert(note);
                }
            }
        }
    }

    pub fn on_values(&mut self, ledger: &Ledger) {
        for cause in ledger.causes().iter() {
            if self.causes.insert(cause) {
                say(cause.explain());
            }
        }
    }
}
