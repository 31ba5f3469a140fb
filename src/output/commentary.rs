//! What a printed stream has to say on standard error: notices, the notes of plans, and the causes
//! of statuses.

use std::collections::HashSet;

use super::stderr::say;
use crate::analysis::Aggregator;
use crate::model::{Causes, Message};

/// It says each thing once.
#[derive(Default)]
pub struct Commentary {
    notes: HashSet<String>,
    causes: Causes,
}

impl Commentary {
    pub fn on_message(&mut self, message: &Message) {
        match message {
            Message::Notice(text) => say(text),
            Message::Plan(plan) => {
                for note in &plan.notes {
                    let note = format!("{}: {note}", plan.preset);
                    if self.notes.insert(note.clone()) {
                        say(note);
                    }
                }
            }
            Message::Header(_)
            | Message::Counting(_)
            | Message::Interval(_)
            | Message::Mark(_)
            | Message::Run(_)
            | Message::Exit(_)
            | Message::Registers(_)
            | Message::Processes(_)
            | Message::Rewind
            | Message::Timeline(_)
            | Message::End => {}
        }
    }

    pub fn on_values(&mut self, aggregator: &Aggregator) {
        for cause in aggregator.causes().iter() {
            if self.causes.insert(cause) {
                say(cause.explain());
            }
        }
    }
}
