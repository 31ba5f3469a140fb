//! A plan, checked and prepared so that deriving a value needs no search.

use std::sync::Arc;

use indexmap::IndexSet;
use typed_index_collections::TiVec;

use super::columns::{Column, Quantity, columns, leads, task_columns};
use super::sources::SourceIndex;
use crate::formula::{Formula, MAX_OPERANDS};
use crate::model::{
    Domain, EventId, Group, GroupId, Header, MetricId, Mode, Place, Plan, PlanEvent, PlanMetric,
    Role, index_type,
};

/// Bounds on a plan from a recording, which keep the time and memory for compiling it small.
const MAX_NAMES: usize = 512;
const MAX_SLOTS: u8 = 16;
const MAX_UNITS_TIMES_GROUPS: usize = 1 << 24;
const MAX_POSITIONS: usize = 1 << 20;

index_type! {
    /// A list of events. A large machine has thousands of groups and only a few such lists.
    ShapeId(u32)
}

/// Where the events with a role stand in a list of events.
#[derive(Debug)]
pub(super) struct Shape {
    pub cycles: Option<RoleCount>,
    pub instructions: Option<RoleCount>,
    /// The position of the count that gives the clock while busy.
    pub clock: Option<usize>,
}

/// Where the cycles or the instructions stand in a list of events.
#[derive(Clone, Copy, Debug)]
pub(super) struct RoleCount {
    pub position: usize,
    pub counts_both_modes: bool,
}

/// A group's list of events, and the place of its counts.
#[derive(Clone, Copy, Debug)]
pub(super) struct GroupLayout {
    pub shape: ShapeId,
    /// Where its counts start among those of a tally.
    pub first_count: usize,
}

/// An event that a formula names.
#[derive(Clone, Copy, Debug)]
pub(super) struct Operand {
    /// Its index among the formula's operands.
    pub index: usize,
    pub event: EventId,
}

/// Operands that are summed together, over the groups that have them all.
#[derive(Debug)]
pub(super) struct OperandSet {
    pub domain: Domain,
    pub operands: Vec<Operand>,
    /// The position of each operand's count, for the shapes that have them all.
    pub positions: TiVec<ShapeId, Option<Vec<u16>>>,
}

/// A metric's formula, and where its operands are found.
#[derive(Debug)]
pub(super) struct CompiledMetric {
    pub formula: Formula,
    /// One for each domain or, if the metric is spread over turns, for each operand.
    pub operand_sets: Vec<OperandSet>,
}

/// A plan with its formulas parsed and the positions of their operands looked up.
#[derive(Debug)]
pub struct CompiledPlan {
    pub header: Arc<Header>,
    pub plan: Arc<Plan>,
    pub columns: Vec<Column>,
    /// Those of a table of processes or threads.
    pub task_columns: Vec<Column>,
    /// The indices of the columns that can lead: one, or several of which the largest does.
    pub leads: Vec<usize>,
    pub(super) metrics: TiVec<MetricId, CompiledMetric>,
    /// Each event as a set of its own.
    pub(super) events: TiVec<EventId, OperandSet>,
    pub(super) groups: TiVec<GroupId, GroupLayout>,
    /// How many counts all groups have together.
    pub(super) count_len: usize,
    pub(super) sources: SourceIndex,
    shapes: TiVec<ShapeId, Shape>,
}

impl CompiledPlan {
    /// Fails only on a plan from a damaged recording.
    pub fn new(header: Arc<Header>, plan: Arc<Plan>) -> Result<Self, String> {
        if !is_sound(&header, &plan) {
            return Err("a plan names a CPU, source or event that does not exist".into());
        }
        let mut event_lists = EventLists::new();
        let mut groups = TiVec::new();
        let mut count_len = 0;
        for group in &plan.groups {
            let (shape, _) = event_lists.insert_full(&group.events);
            groups.push(GroupLayout {
                shape: shape.into(),
                first_count: count_len,
            });
            count_len += group.events.len();
        }
        if event_lists.len() * (plan.events.len() + MAX_OPERANDS * plan.metrics.len())
            > MAX_POSITIONS
        {
            return Err("a plan has too many different groups".into());
        }

        let mut metrics = TiVec::new();
        for metric in &plan.metrics {
            metrics.push(CompiledMetric::new(&plan, &event_lists, metric)?);
        }
        let mut events = TiVec::new();
        for event in plan.events.keys() {
            events.push(OperandSet::new(
                &plan,
                &event_lists,
                &[Operand { index: 0, event }],
            ));
        }
        let shapes: TiVec<ShapeId, Shape> = event_lists
            .iter()
            .map(|list| Shape::new(&plan, list))
            .collect();
        let columns = columns(&plan, shapes.iter().any(|shape| shape.clock.is_some()));
        let leads = leads(&plan, &columns);
        Ok(Self {
            sources: SourceIndex::new(&plan, &header.machine),
            task_columns: task_columns(&columns),
            header,
            plan,
            columns,
            leads,
            metrics,
            events,
            groups,
            count_len,
            shapes,
        })
    }

    /// Whether it is a ratio of counts, which says little about a CPU that hardly ran.
    pub fn is_ratio(&self, quantity: Quantity) -> bool {
        matches!(quantity, Quantity::Metric(id) if !self.metrics[id].formula.is_rate())
    }

    /// Whether a thread has a part in it. What shared units count belongs to none.
    pub fn applies_to_tasks(&self, quantity: Quantity) -> bool {
        match quantity {
            Quantity::Usage | Quantity::Wait(_) => true,
            Quantity::Ghz | Quantity::Time(_) => false,
            Quantity::Metric(id) => {
                let mut sets = self.metrics[id].operand_sets.iter();
                sets.all(|set| set.domain.follows_threads())
            }
            Quantity::Rate(event) => self.plan.events[event].domain.follows_threads(),
        }
    }

    /// The events that are reported.
    pub fn shown_events(&self) -> impl Iterator<Item = (EventId, &PlanEvent)> {
        self.plan
            .events
            .iter_enumerated()
            .filter(|(_, event)| event.shown)
    }

    pub(super) fn shape_of(&self, group: GroupId) -> &Shape {
        &self.shapes[self.groups[group].shape]
    }
}

/// The different lists of events that groups have. A list's index is its `ShapeId`.
type EventLists<'a> = IndexSet<&'a [EventId]>;

impl CompiledMetric {
    fn new(plan: &Plan, event_lists: &EventLists, metric: &PlanMetric) -> Result<Self, String> {
        let formula = Formula::parse(&metric.formula)?;
        let mut operands = Vec::new();
        for (index, name) in formula.operands.iter().enumerate() {
            let event = plan
                .event_named(name)
                .ok_or("a formula names an event that the plan lacks")?;
            operands.push(Operand { index, event });
        }
        let domain = |operand: &Operand| plan.events[operand.event].domain;
        operands.sort_by_key(domain);
        let operand_sets = operands
            .chunk_by(|a, b| !metric.spread && domain(a) == domain(b))
            .map(|together| OperandSet::new(plan, event_lists, together))
            .collect();
        Ok(Self {
            formula,
            operand_sets,
        })
    }
}

impl OperandSet {
    fn new(plan: &Plan, event_lists: &EventLists, operands: &[Operand]) -> Self {
        let mut positions = TiVec::new();
        for list in event_lists {
            let position = |operand: &Operand| {
                Some(list.iter().position(|&event| event == operand.event)? as u16)
            };
            positions.push(operands.iter().map(position).collect());
        }
        Self {
            domain: plan.events[operands[0].event].domain,
            operands: operands.to_vec(),
            positions,
        }
    }
}

impl Shape {
    fn new(plan: &Plan, events: &[EventId]) -> Self {
        let cycles = RoleCount::find(plan, events, Role::Cycles);
        let whole_cycles = cycles.filter(|cycles| cycles.counts_both_modes);
        let clock = RoleCount::find(plan, events, Role::Aperf).or(whole_cycles);
        Self {
            cycles,
            instructions: RoleCount::find(plan, events, Role::Instructions),
            clock: clock.map(|clock| clock.position),
        }
    }
}

impl RoleCount {
    /// Of several events with the role, one that counts both modes is preferred.
    fn find(plan: &Plan, events: &[EventId], role: Role) -> Option<Self> {
        let with_role =
            (0..events.len()).filter(|&position| plan.events[events[position]].role == role);
        with_role
            .map(|position| Self {
                position,
                counts_both_modes: plan.events[events[position]].mode == Mode::All,
            })
            .max_by_key(|count| count.counts_both_modes)
    }
}

/// Whether every index in the plan is valid, and every size within bounds.
fn is_sound(header: &Header, plan: &Plan) -> bool {
    let place_is_sound = |place: &Place| match place {
        Place::Cpu(cpu) => header.machine.position(*cpu).is_some(),
        Place::Unit { cpus, .. } => cpus.is_sorted_by(|a, b| a < b),
        Place::Target => true,
    };
    let group_is_sound = |group: &Group| {
        plan.sources.get(group.source).is_some()
            && group.slots.len() == group.events.len()
            && group.events.len() <= MAX_NAMES
            && group
                .events
                .iter()
                .all(|&event| plan.events.get(event).is_some())
    };
    let units = plan
        .sources
        .iter()
        .filter(|source| matches!(source.place, Place::Unit { .. }))
        .count();
    plan.events.len() <= MAX_NAMES
        && plan.metrics.len() <= MAX_NAMES
        && plan.slots <= MAX_SLOTS
        && units * plan.groups.len() < MAX_UNITS_TIMES_GROUPS
        && plan
            .sources
            .iter()
            .all(|source| place_is_sound(&source.place))
        && plan.groups.iter().all(group_is_sound)
}
