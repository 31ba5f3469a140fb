//! Follows a stream and keeps, for each plan, its rows, its latest interval and its totals by
//! phase.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;

use super::{CompiledPlan, NodeRows, Row, Tally, rows};
use crate::model::{Causes, Exit, Header, Interval, Level, Mark, Message, Plan, PlanId};

/// Marks past this many phases no longer split the summary, so that memory stays flat.
const MAX_PHASES: usize = 200;

/// All that has been counted under one plan.
#[derive(Debug)]
pub struct PlanTotals {
    pub compiled: CompiledPlan,
    pub rows: Vec<Row>,
    /// The last interval, and what the other turns last counted.
    pub latest: Tally,
    pub total: Tally,
}

impl PlanTotals {
    pub fn plan(&self) -> &Plan {
        &self.compiled.plan
    }

    /// The target if there is one, and otherwise all CPUs.
    pub fn leading_row(&self) -> &Row {
        &self.rows[0]
    }
}

/// The totals from one mark to the next.
#[derive(Debug)]
pub struct Phase {
    pub mark: Mark,
    pub totals: HashMap<PlanId, Tally>,
}

/// The state that a consumer builds up from the stream.
#[derive(Debug, Default)]
pub struct Aggregator {
    pub header: Arc<Header>,
    /// In the order in which they came.
    pub plans: IndexMap<PlanId, PlanTotals>,
    /// Empty until the first mark.
    pub phases: Vec<Phase>,
    /// How the launched command ended.
    pub exit: Option<Exit>,
    by: Option<Level>,
    node_rows: NodeRows,
}

impl Aggregator {
    /// `by` overrides what the stream's header asks for.
    pub fn new(by: Option<Level>, node_rows: NodeRows) -> Self {
        Self {
            by,
            node_rows,
            ..Self::default()
        }
    }

    /// What a row is.
    pub fn by(&self) -> Level {
        self.by.unwrap_or(self.header.by)
    }

    pub fn regroup(&mut self, by: Level) {
        self.by = Some(by);
        for totals in self.plans.values_mut() {
            totals.rows = rows(&totals.compiled, by, self.node_rows);
        }
    }

    pub fn apply(&mut self, message: &Message) {
        match message {
            Message::Header(header) => self.set_header(header),
            Message::Plan(plan) => self.set_plan(plan),
            Message::Interval(interval) => self.add_interval(interval),
            Message::Mark(mark) => self.start_phase(mark),
            Message::Exit(exit) => self.exit = Some(*exit),
            Message::Rewind => *self = Self::new(Some(self.by()), self.node_rows),
            Message::Counting(_)
            | Message::Run(_)
            | Message::Registers(_)
            | Message::Notice(_)
            | Message::Timeline(_)
            | Message::End => {}
        }
    }

    /// What has led to a status so far, under any plan.
    pub fn causes(&self) -> Causes {
        let mut causes = Causes::default();
        for totals in self.plans.values() {
            causes.insert_all(totals.total.causes);
        }
        causes
    }

    /// Forgets the totals, and keeps the plans.
    pub fn zero(&mut self) {
        self.phases.clear();
        for totals in self.plans.values_mut() {
            totals.total = Tally::default();
        }
    }

    /// Forgets what earlier turns counted, so that no later value draws on them.
    pub fn forget_turns(&mut self) {
        for totals in self.plans.values_mut() {
            totals.latest = Tally::default();
        }
    }

    fn set_header(&mut self, header: &Arc<Header>) {
        self.header = header.clone();
        let by = self.by();
        for totals in self.plans.values_mut() {
            totals.compiled.header = header.clone();
            totals.rows = rows(&totals.compiled, by, self.node_rows);
        }
    }

    fn set_plan(&mut self, plan: &Arc<Plan>) {
        let compiled = CompiledPlan::new(self.header.clone(), plan.clone())
            .expect("plans are checked where they enter");
        let rows = rows(&compiled, self.by(), self.node_rows);
        if let Some(totals) = self.plans.get_mut(&plan.id) {
            totals.compiled = compiled;
            totals.rows = rows;
        } else {
            self.plans.insert(
                plan.id,
                PlanTotals {
                    compiled,
                    rows,
                    latest: Tally::default(),
                    total: Tally::default(),
                },
            );
        }
    }

    fn add_interval(&mut self, interval: &Interval) {
        let Some(totals) = self.plans.get_mut(&interval.plan) else {
            return;
        };
        totals.latest.replace(&totals.compiled, interval);
        totals.total.add(&totals.compiled, interval);
        if let Some(phase) = self.phases.last_mut() {
            phase
                .totals
                .entry(interval.plan)
                .or_default()
                .add(&totals.compiled, interval);
        }
    }

    fn start_phase(&mut self, mark: &Mark) {
        if self.phases.is_empty() {
            let so_far = self
                .plans
                .iter()
                .map(|(&id, totals)| (id, totals.total.clone()));
            self.phases.push(Phase {
                mark: Mark {
                    time: 0,
                    text: "start".into(),
                },
                totals: so_far.collect(),
            });
        }
        let text = match self.phases.len() {
            ..MAX_PHASES => mark.text.clone(),
            MAX_PHASES => format!("{} and all later phases", mark.text),
            _ => return,
        };
        self.phases.push(Phase {
            mark: Mark {
                time: mark.time,
                text,
            },
            totals: HashMap::new(),
        });
    }
}
