//! A plan, checked and compiled for deriving values.

use std::collections::HashMap;
use std::sync::Arc;

use crate::formula::{Formula, MAX_OPERANDS};
use crate::model::{Header, Lead, Mode, Place, Plan, Role};

/// What a column shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Usage,
    Ghz,
    Metric(usize),
    /// An event's count per second.
    Rate(usize),
}

#[derive(Clone, Debug)]
pub struct Column {
    pub subject: Subject,
    pub name: String,
    pub label: String,
    pub formula: String,
    pub about: String,
}

/// Operands that are summed together, over the groups that have them all.
#[derive(Debug)]
pub(super) struct Part {
    pub domain: u8,
    /// Each operand's place in the formula, and its event.
    pub operands: Vec<(usize, u16)>,
    /// By shape: where each operand's count stands, if the shape has them all.
    pub positions: Vec<Option<Vec<u16>>>,
}

#[derive(Debug)]
pub(super) struct Compiled {
    pub formula: Formula,
    pub parts: Vec<Part>,
}

/// What is known of a group from its list of events, which many groups share.
#[derive(Debug, Default)]
pub(super) struct Shape {
    /// Cycles and instructions, and whether they are counted in both modes.
    pub cycles: Option<(usize, bool)>,
    pub instructions: Option<(usize, bool)>,
    /// The count that gives the clock while busy.
    pub clock: Option<usize>,
}

#[derive(Debug)]
pub struct Scheme {
    pub header: Arc<Header>,
    pub plan: Arc<Plan>,
    /// Usage, the clock, the metrics that are shown, then the rates of events that feed no metric.
    pub columns: Vec<Column>,
    /// The columns that can lead: one, or several of which the largest does.
    pub leads: Vec<usize>,
    pub(super) metrics: Vec<Compiled>,
    /// One for each event.
    pub(super) counts: Vec<Part>,
    pub(super) shapes: Vec<Shape>,
    /// By group: its shape, and where its counts start in a tally.
    pub(super) groups: Vec<(usize, usize)>,
    pub(super) width: usize,
}

impl Scheme {
    /// Fails only on a plan from a damaged recording.
    pub fn new(header: Arc<Header>, plan: Arc<Plan>) -> Result<Self, String> {
        check(&header, &plan)?;
        let (mut lists, mut known, mut width) = (Vec::new(), HashMap::new(), 0);
        let mut groups = Vec::new();
        for group in &plan.groups {
            let shape = *known.entry(&group.events).or_insert_with(|| {
                lists.push(&group.events);
                lists.len() - 1
            });
            groups.push((shape, width));
            width += group.events.len();
        }
        if lists.len() * (plan.events.len() + MAX_OPERANDS * plan.metrics.len()) > 1 << 20 {
            return Err("a plan has too many different groups".into());
        }
        let part = |operands: Vec<(usize, u16)>| {
            let find = |list: &[u16], event| list.iter().position(|&other| other == event).map(|at| at as u16);
            let positions = lists.iter().map(|list| operands.iter().map(|operand| find(list, operand.1)).collect());
            Part { domain: plan.events[usize::from(operands[0].1)].domain, positions: positions.collect(), operands }
        };
        let mut metrics = Vec::new();
        for metric in &plan.metrics {
            let formula = Formula::parse(&metric.formula)?;
            let mut operands = Vec::new();
            for (place, name) in formula.operands.iter().enumerate() {
                let event = plan.events.iter().position(|event| event.name == *name);
                operands.push((place, event.ok_or("a formula names an event that the plan lacks")? as u16));
            }
            let domain = |operand: &(usize, u16)| plan.events[usize::from(operand.1)].domain;
            operands.sort_by_key(domain);
            let parts = operands.chunk_by(|a, b| !metric.spread && domain(a) == domain(b));
            metrics.push(Compiled { parts: parts.map(|operands| part(operands.to_vec())).collect(), formula });
        }
        let counts = (0..plan.events.len() as u16).map(|event| part(vec![(0, event)])).collect();
        let shapes: Vec<Shape> = lists.iter().map(|list| shape(&plan, list)).collect();
        let columns = columns(&plan, shapes.iter().any(|shape| shape.clock.is_some()));
        Ok(Self { header, leads: leads(&plan, &columns), columns, metrics, counts, shapes, groups, width, plan })
    }

    /// Whether the column is a ratio of counts, which says little about a CPU that hardly ran.
    pub fn is_ratio(&self, subject: Subject) -> bool {
        matches!(subject, Subject::Metric(index) if !self.metrics[index].formula.is_rate())
    }

    /// The events that are reported, with their indices.
    pub fn events(&self) -> impl Iterator<Item = (usize, &crate::model::PlanEvent)> {
        self.plan.events.iter().enumerate().filter(|(_, event)| event.shown)
    }
}

const MAX_NAMES: usize = 512;

fn check(header: &Header, plan: &Plan) -> Result<(), String> {
    let sound = plan.events.len().max(plan.metrics.len()) <= MAX_NAMES
        && plan.slots <= 16
        && plan.sources.iter().filter(|source| matches!(source.place, Place::Unit { .. })).count() * plan.groups.len()
            < 1 << 24
        && plan.sources.iter().all(|source| match &source.place {
            Place::Cpu(id) => header.machine.position(*id).is_some(),
            Place::Unit { cpus, .. } => cpus.is_sorted_by(|a, b| a < b),
            Place::Target => true,
        })
        && plan.groups.iter().all(|group| {
            (group.source as usize) < plan.sources.len()
                && group.slots.len() == group.events.len()
                && group.events.len() <= MAX_NAMES
                && group.events.iter().all(|&event| usize::from(event) < plan.events.len())
        });
    sound.then_some(()).ok_or_else(|| "a plan names a CPU, source or event that does not exist".to_owned())
}

fn shape(plan: &Plan, events: &[u16]) -> Shape {
    let find = |role| {
        let events = events.iter().map(|&event| &plan.events[usize::from(event)]).enumerate();
        let whole = events.filter(|(_, event)| event.role == role).map(|(at, event)| (at, event.mode == Mode::All));
        whole.max_by_key(|found| found.1)
    };
    let cycles = find(Role::Cycles);
    let clock = find(Role::Aperf).or(cycles.filter(|cycles| cycles.1)).map(|found| found.0);
    Shape { cycles, instructions: find(Role::Instructions), clock }
}

fn columns(plan: &Plan, has_clock: bool) -> Vec<Column> {
    let column = |subject, name: &str, label: &str, formula: &str, about: &str| Column {
        subject,
        name: name.into(),
        label: label.into(),
        formula: formula.into(),
        about: about.into(),
    };
    let about = "Percent of time busy, at any clock; a target has 100 for each busy CPU";
    let mut columns = vec![column(Subject::Usage, "usage", "usage", "100 * busy time / time", about)];
    if has_clock {
        columns.push(column(Subject::Ghz, "ghz", "GHz", "cycles / busy time", "Average clock while busy"));
    }
    for (index, metric) in plan.metrics.iter().enumerate().filter(|(_, metric)| metric.shown) {
        columns.push(column(Subject::Metric(index), &metric.name, &metric.label, &metric.formula, &metric.about));
    }
    for (index, event) in plan.events.iter().enumerate().filter(|(_, event)| event.column) {
        let (label, formula) = (format!("{}/s", event.name), format!("{} / seconds", event.spec));
        columns.push(column(Subject::Rate(index), &label, &label, &formula, "Events per second"));
    }
    columns
}

fn leads(plan: &Plan, columns: &[Column]) -> Vec<usize> {
    let mut own = (0..columns.len()).filter(|&at| !matches!(columns[at].subject, Subject::Usage | Subject::Ghz));
    let leads: Vec<usize> = match &plan.lead {
        Lead::Usage => Vec::new(),
        // Where the chip counts the whole, as `stall_pct`, that is the largest.
        Lead::Largest(prefix) if !columns.iter().any(|column| column.name == format!("{prefix}pct")) => {
            own.filter(|&at| columns[at].name.starts_with(prefix)).collect()
        }
        _ => own.next().into_iter().collect(),
    };
    if leads.is_empty() { vec![0] } else { leads }
}
