//! Follows a stream and keeps, for each plan, its rows, its latest interval and its totals by
//! phase.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;

use super::{CompiledPlan, NodeRows, Row, Tally, rows};
use crate::model::{By, Causes, Exit, Header, Interval, Mark, Message, Plan, PlanId};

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
    /// It overrides the number of processes that the stream's header asks for.
    pub top: Option<usize>,
    by: Option<By>,
    node_rows: NodeRows,
    /// Whether it keeps who ran, even though the rows are CPUs.
    keeps_tasks: bool,
}

impl Aggregator {
    /// `by` overrides what the stream's header asks for.
    pub fn new(by: Option<By>, node_rows: NodeRows) -> Self {
        Self {
            by,
            node_rows,
            ..Self::default()
        }
    }

    /// For a consumer that shows processes beside the CPUs.
    pub fn with_tasks(self) -> Self {
        Self {
            keeps_tasks: true,
            ..self
        }
    }

    /// What a row is.
    pub fn by(&self) -> By {
        self.by.unwrap_or(self.header.by)
    }

    pub fn regroup(&mut self, by: By) {
        self.by = Some(by);
        for totals in self.plans.values_mut() {
            totals.rows = rows(&totals.compiled, by.level(), self.node_rows);
        }
    }

    pub fn apply(&mut self, message: &Message) {
        match message {
            Message::Header(header) => self.set_header(header),
            Message::Plan(plan) => self.set_plan(plan),
            Message::Interval(interval) => self.add_interval(interval),
            Message::Mark(mark) => self.start_phase(mark),
            Message::Exit(exit) => self.exit = Some(*exit),
            Message::Rewind => {
                *self = Self {
                    keeps_tasks: self.keeps_tasks,
                    ..Self::new(Some(self.by()), self.node_rows)
                }
            }
            Message::Counting(_)
            | Message::Run(_)
            | Message::Registers(_)
            | Message::Processes(_)
            | Message::Notice(_)
            | Message::Timeline(_)
            | Message::End => {}
        }
    }

    /// What has led to a status so far, under any plan.
    pub fn causes(&self) -> Causes {
        let mut causes = Causes::default();
        for totals in self.plans.values() {
            causes.insert_all(self.causes_of(&totals.compiled, &totals.total));
        }
        causes
    }

    /// What has led to a status in the rows of that tally.
    pub fn causes_of(&self, compiled: &CompiledPlan, tally: &Tally) -> Causes {
        let mut causes = tally.causes;
        let mut events = compiled.shown_events();
        if let Some(cause) = tally.tasks.as_ref().and_then(|tasks| tasks.cause)
            && self.by().tasks().is_some()
            && events.any(|(_, event)| event.domain.follows_threads())
        {
            causes.insert(cause);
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
        let by = self.by().level();
        for totals in self.plans.values_mut() {
            totals.compiled.header = header.clone();
            totals.rows = rows(&totals.compiled, by, self.node_rows);
        }
    }

    fn set_plan(&mut self, plan: &Arc<Plan>) {
        let compiled = CompiledPlan::new(self.header.clone(), plan.clone())
            .expect("plans are checked where they enter");
        let rows = rows(&compiled, self.by().level(), self.node_rows);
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
        let keeps_tasks = self.keeps_tasks || self.by().tasks().is_some();
        let Some(totals) = self.plans.get_mut(&interval.plan) else {
            return;
        };
        totals.latest.replace(&totals.compiled, interval);
        if keeps_tasks {
            totals.latest.replace_tasks(&totals.compiled, interval);
        }
        let of_phase = self.phases.last_mut();
        let of_phase = of_phase.map(|phase| phase.totals.entry(interval.plan).or_default());
        for sum in of_phase.into_iter().chain([&mut totals.total]) {
            sum.add(&totals.compiled, interval);
            if let Some(tasks) = &totals.latest.tasks {
                sum.add_tasks(tasks);
            }
        }
        if keeps_tasks && self.plans.len() > 1 {
            self.tell_other_plans_of_lives(interval);
        }
    }

    /// Otherwise their totals would take a thread for blocked while it did not exist.
    fn tell_other_plans_of_lives(&mut self, interval: &Interval) {
        let lives = interval.tasks.as_ref().map(|own| own.births_and_deaths());
        let Some(lives) = lives.filter(|lives| !lives.threads.is_empty()) else {
            return;
        };
        let totals = self.plans.iter_mut().map(|(id, own)| (id, &mut own.total));
        let of_phase = self.phases.last_mut().into_iter();
        for (&id, sum) in totals.chain(of_phase.flat_map(|phase| &mut phase.totals)) {
            if id != interval.plan {
                sum.add_tasks(&lives);
            }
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
