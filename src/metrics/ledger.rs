//! Follows a stream and keeps, for each plan, its rows, its latest sample and its totals by phase.

use std::sync::Arc;

use super::{Row, Scheme, Tally, rows};
use crate::model::{Causes, Exit, Header, Level, Mark, Message};

/// Marks past this many phases no longer split the summary, so that memory stays flat.
const MAX_PHASES: usize = 200;

#[derive(Debug)]
pub struct Account {
    pub scheme: Scheme,
    pub rows: Vec<Row>,
    pub latest: Tally,
    pub total: Tally,
}

/// The totals between two marks.
#[derive(Debug)]
pub struct Phase {
    pub mark: Mark,
    /// In the order of the accounts.
    pub totals: Vec<Tally>,
}

#[derive(Debug, Default)]
pub struct Ledger {
    pub header: Arc<Header>,
    pub accounts: Vec<Account>,
    /// Empty until the first mark.
    pub phases: Vec<Phase>,
    /// How the launched command ended.
    pub exit: Option<Exit>,
    by: Option<Level>,
    nested: bool,
}

impl Ledger {
    /// `by` overrides what the stream's header asks for.
    pub fn new(by: Option<Level>, nested: bool) -> Self {
        Self { by, nested, ..Self::default() }
    }

    pub fn by(&self) -> Level {
        self.by.unwrap_or(self.header.by)
    }

    pub fn regroup(&mut self, by: Level) {
        self.by = Some(by);
        self.accounts.iter_mut().for_each(|account| account.rows = rows(&account.scheme, by, self.nested));
    }

    pub fn find(&self, plan: u32) -> Option<usize> {
        self.accounts.iter().position(|account| account.scheme.plan.id == plan)
    }

    /// Takes in a message. For a sample, returns its account.
    pub fn apply(&mut self, message: &Message) -> Option<usize> {
        match message {
            Message::Header(header) => {
                self.header = header.clone();
                self.accounts.iter_mut().for_each(|account| account.scheme.header = header.clone());
                (!self.accounts.is_empty()).then(|| self.regroup(self.by()));
            }
            Message::Plan(plan) => {
                let scheme =
                    Scheme::new(self.header.clone(), plan.clone()).expect("plans are checked where they enter");
                let rows = rows(&scheme, self.by(), self.nested);
                match self.find(plan.id).map(|index| &mut self.accounts[index]) {
                    Some(account) => (account.scheme, account.rows) = (scheme, rows),
                    None => {
                        self.accounts.push(Account { scheme, rows, latest: Tally::default(), total: Tally::default() })
                    }
                }
            }
            Message::Sample(sample) => {
                let index = self.find(sample.plan)?;
                let account = &mut self.accounts[index];
                account.latest.replace(&account.scheme, sample);
                account.total.add(&account.scheme, sample);
                if let Some(phase) = self.phases.last_mut() {
                    phase.totals.resize_with(phase.totals.len().max(index + 1), Tally::default);
                    phase.totals[index].add(&account.scheme, sample);
                }
                return Some(index);
            }
            Message::Mark(mark) => self.split(mark),
            Message::Exit(exit) => self.exit = Some(*exit),
            _ => {}
        }
        None
    }

    /// What has led to a status so far, under any plan.
    pub fn causes(&self) -> Causes {
        let mut causes = Causes::default();
        for account in &self.accounts {
            causes.insert_all(account.total.causes);
        }
        causes
    }

    fn split(&mut self, mark: &Mark) {
        if self.phases.is_empty() {
            let totals = self.accounts.iter().map(|account| account.total.clone()).collect();
            self.phases.push(Phase { mark: Mark { time: 0, text: "start".into() }, totals });
        }
        let text = match self.phases.len() {
            ..MAX_PHASES => mark.text.clone(),
            MAX_PHASES => format!("{} and all later phases", mark.text),
            _ => return,
        };
        self.phases.push(Phase { mark: Mark { time: mark.time, text }, totals: Vec::new() });
    }

    /// Forgets all that was counted, and keeps the plans.
    pub fn zero(&mut self) {
        self.phases.clear();
        self.accounts.iter_mut().for_each(|account| account.total = Tally::default());
    }
}
