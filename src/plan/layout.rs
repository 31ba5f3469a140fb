//! Lays a resolved preset out as a plan, in the slots that each source has free now.

use std::collections::HashMap;

use indexmap::IndexSet;

use super::ResolvedPreset;
use super::turns::{Want, pack};
use crate::backend::{Backend, Encoding, FreeSlots, GroupRequest, Scope, Start, Survey};
use crate::host::CorePmuId;
use crate::model::{Domain, EventId, Group, GroupId, MetricId, Place, Plan, SourceId};

/// What each CPU's core had free when it was last looked at.
pub type FreeSlotsByCpu = HashMap<u32, FreeSlots>;

/// The events that a source counts in one turn, and the slots that they are expected in.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Turn {
    events: Vec<EventId>,
    slots: Vec<Option<u8>>,
}

impl ResolvedPreset {
    /// Notes what is free on the source's CPUs, if it uses core slots.
    pub fn survey(
        &self,
        source: SourceId,
        backend: &dyn Backend,
        survey: Survey,
        by_cpu: &mut FreeSlotsByCpu,
    ) {
        if self.uses_core_slots(source) {
            for &cpu in &self.sites[source].cpus {
                by_cpu.insert(cpu, backend.free_slots(cpu, survey));
            }
        }
    }

    /// A target may run anywhere, so it has those of the fullest core.
    pub fn free_slots(&self, source: SourceId, by_cpu: &FreeSlotsByCpu) -> FreeSlots {
        let site = &self.sites[source];
        if let Some(unit) = site.unit_with_own_slots() {
            return FreeSlots::of(0..unit.slots);
        }
        let surveyed = site.cpus.iter().filter_map(|cpu| by_cpu.get(cpu));
        surveyed
            .min_by_key(|free| free.count())
            .unwrap_or(&self.nominal_slots)
            .clone()
    }

    /// Whether the source would count more if other programs let go.
    pub fn is_short_of_slots(&self, source: SourceId, by_cpu: &FreeSlotsByCpu) -> bool {
        let free = self.free_slots(source, by_cpu);
        let events_by_turn = |free: &FreeSlots| -> Vec<Vec<EventId>> {
            self.turns(source, free)
                .into_iter()
                .map(|turn| turn.events)
                .collect()
        };
        self.shares_slots_with_others(source, &free)
            && events_by_turn(&free) != events_by_turn(&self.nominal_slots)
    }

    /// The revision of `earlier` that fits the slots that are free.
    pub fn lay_out(&self, earlier: &Plan, by_cpu: &FreeSlotsByCpu) -> Plan {
        let mut revision = Revision::new(self, earlier);
        for source in self.sites.keys() {
            revision.place(source, self.free_slots(source, by_cpu));
        }
        revision.finish()
    }

    /// The plan for a machine on which nobody else counts.
    pub fn nominal_plan(&self) -> Plan {
        self.lay_out(&self.plan, &FreeSlotsByCpu::new())
    }

    /// What the back end needs to open a group at once. `scope` is that of the target, if the group
    /// counts one.
    pub fn request<'a>(
        &'a self,
        scope: &'a Scope,
        group: &'a Group,
        free_slots: &'a FreeSlots,
    ) -> GroupRequest<'a> {
        let site = &self.sites[group.source];
        let counts_target = self.plan.sources[group.source].place == Place::Target;
        GroupRequest {
            scope: if counts_target { scope } else { &Scope::Cpus },
            cpus: &site.cpus,
            node: site.unit_in_core_slots().map_or(&[], |unit| &unit.cpus),
            threads: &[],
            events: self.encodings(group.source, &group.events),
            slots: &group.slots,
            free_slots,
            start: Start::Now,
        }
    }

    fn domain_of(&self, event: EventId) -> Domain {
        self.plan.events[event].domain
    }

    fn can_count(&self, source: SourceId, event: EventId) -> bool {
        let source = &self.plan.sources[source];
        self.domain_of(event) == source.domain && !source.lacks.contains(&event)
    }

    fn uses_core_slots(&self, source: SourceId) -> bool {
        let domain = self.plan.sources[source].domain;
        let takes_a_slot_here =
            |event: EventId| self.domain_of(event) == domain && self.events[event].takes_a_slot();
        self.sites[source].unit_with_own_slots().is_none()
            && self.events.keys().any(takes_a_slot_here)
    }

    fn shares_slots_with_others(&self, source: SourceId, free: &FreeSlots) -> bool {
        free.count() < self.nominal_slots.count() && self.uses_core_slots(source)
    }

    fn encodings(&self, source: SourceId, events: &[EventId]) -> Vec<Encoding> {
        let site = &self.sites[source];
        let mut encodings: Vec<Encoding> = events
            .iter()
            .filter_map(|&event| self.events[event].encoding_on(site.core_pmu).cloned())
            .collect();
        // Each of several memory controllers has a PMU of its own.
        if let Some(pmu_type) = site.unit.as_ref().and_then(|unit| unit.pmu_type) {
            for encoding in &mut encodings {
                encoding.pmu_type = pmu_type;
            }
        }
        encodings
    }

    /// The part of each want that falls to the source. A want is left out if the source lacks one
    /// of those events.
    fn wants_of(&self, source: SourceId) -> Vec<Want> {
        let domain = self.plan.sources[source].domain;
        let mut wants = self.wants.clone();
        for want in &mut wants {
            want.events.retain(|&event| self.domain_of(event) == domain);
        }
        wants.retain(|want| {
            want.events
                .iter()
                .all(|&event| self.can_count(source, event))
        });
        wants
    }

    fn turns(&self, source: SourceId, free: &FreeSlots) -> Vec<Turn> {
        let assign = |events: &[EventId]| free.assign(&self.encodings(source, events));
        let mut in_every_turn = self.in_every_turn.clone();
        in_every_turn.retain(|&event| self.can_count(source, event));
        let mut packed = pack(&in_every_turn, &self.wants_of(source), |events| {
            assign(events).is_ok()
        });
        if packed.is_empty() {
            // What takes no slot is still counted.
            let needs_no_slot = |&event: &EventId| {
                self.can_count(source, event) && !self.events[event].takes_a_slot()
            };
            packed.push(self.events.keys().filter(needs_no_slot).collect());
        }
        let mut turns = Vec::new();
        for events in packed {
            if !events.is_empty()
                && let Ok(slots) = assign(&events)
            {
                turns.push(Turn { events, slots });
            }
        }
        turns
    }

    /// Names the events that compete, where not all fit at once.
    fn note_on_competition(
        &self,
        source: SourceId,
        free: &FreeSlots,
        turns: usize,
    ) -> Option<String> {
        let wants = self
            .wants_of(source)
            .into_iter()
            .filter(|want| !want.is_spare);
        let wanted: IndexSet<EventId> = wants.flat_map(|want| want.events).collect();
        let wanted = Vec::from_iter(wanted);
        let competing = free.assign(&self.encodings(source, &wanted)).err()?;
        let names: Vec<&str> = competing
            .iter()
            .map(|&index| self.plan.events[wanted[index]].name.as_str())
            .collect();
        let names = names.join(", ");
        let mut note = match turns {
            0 | 1 => format!("too few slots for {names}"),
            _ => format!("{names} compete for slots, so counting takes {turns} turns"),
        };
        if self.sites[source].unit.is_none() && self.shares_slots_with_others(source, free) {
            note += "; other programs hold slots (see `k10top pmu`)";
        }
        Some(note)
    }
}

/// All that decides a source's turns. Most sources of a machine are alike in it, and are packed
/// only once.
#[derive(Clone, PartialEq, Eq, Hash)]
struct SourceKind {
    domain: Domain,
    core_pmu: CorePmuId,
    free: FreeSlots,
}

/// Sources that take turns with each other: this one is `index` of `count`.
#[derive(Clone, Copy)]
struct Rotation {
    index: u16,
    count: u16,
}

/// A plan while it is being laid out.
struct Revision<'a> {
    resolved: &'a ResolvedPreset,
    plan: Plan,
    /// A group that comes again keeps its id.
    earlier_groups: HashMap<(SourceId, Turn), GroupId>,
    turns_by_kind: HashMap<SourceKind, Vec<Turn>>,
    /// By CPU: the slots that its own groups use in any turn.
    used_slots: HashMap<u32, Vec<u8>>,
    /// The place of the next northbridge that is counted in core slots.
    next_northbridge: Rotation,
    notes: IndexSet<String>,
}

impl<'a> Revision<'a> {
    fn new(resolved: &'a ResolvedPreset, earlier: &Plan) -> Self {
        let mut plan = earlier.clone();
        // A CPU may have turned out to be of another kind.
        plan.sources.clone_from(&resolved.plan.sources);
        let mut earlier_groups = HashMap::new();
        for (id, group) in plan.groups.iter_mut_enumerated() {
            group.retire();
            earlier_groups.insert(
                (
                    group.source,
                    Turn {
                        events: group.events.clone(),
                        slots: group.slots.clone(),
                    },
                ),
                id,
            );
        }
        let northbridges = resolved
            .sites
            .iter()
            .filter(|site| site.unit_in_core_slots().is_some())
            .count();
        let mut notes: IndexSet<String> = resolved.plan.notes.iter().cloned().collect();
        if resolved.nodes_take_turns && northbridges > 1 {
            notes.insert(
                "the nodes take turns, as perf counts one at a time; --backend msr counts all"
                    .into(),
            );
        }
        Self {
            resolved,
            plan,
            earlier_groups,
            turns_by_kind: HashMap::new(),
            used_slots: HashMap::new(),
            next_northbridge: Rotation {
                index: 0,
                count: northbridges as u16,
            },
            notes,
        }
    }

    fn place(&mut self, source: SourceId, mut free: FreeSlots) {
        let site = &self.resolved.sites[source];
        let mut rotation = Rotation { index: 0, count: 1 };
        if site.unit_in_core_slots().is_some() {
            // It gets the slots that its CPU leaves. The CPUs have been placed by now.
            if let Some(used) = self.used_slots.get(&site.cpus[0]) {
                free.numbers.retain(|slot| !used.contains(slot));
            }
            if self.resolved.nodes_take_turns {
                rotation = self.next_northbridge;
                self.next_northbridge.index += 1;
            }
        }
        let turns = self.turns_for(source, free);
        let count = turns.len() as u16;
        for (number, turn) in (0..).zip(turns) {
            if let Place::Cpu(cpu) = self.plan.sources[source].place {
                self.used_slots
                    .entry(cpu)
                    .or_default()
                    .extend(turn.slots.iter().flatten());
            }
            let group = self.group_for(source, turn);
            group.turn = number * rotation.count + rotation.index;
            group.turns = count * rotation.count;
        }
    }

    fn turns_for(&mut self, source: SourceId, free: FreeSlots) -> Vec<Turn> {
        let resolved = self.resolved;
        let kind = SourceKind {
            domain: resolved.plan.sources[source].domain,
            core_pmu: resolved.sites[source].core_pmu,
            free,
        };
        if let Some(turns) = self.turns_by_kind.get(&kind) {
            return turns.clone();
        }
        let turns = resolved.turns(source, &kind.free);
        self.notes
            .extend(resolved.note_on_competition(source, &kind.free, turns.len()));
        self.turns_by_kind.insert(kind, turns.clone());
        turns
    }

    /// The earlier group with these events and slots, or a new one. It has no turn yet.
    fn group_for(&mut self, source: SourceId, turn: Turn) -> &mut Group {
        let id = match self.earlier_groups.remove(&(source, turn.clone())) {
            Some(id) => id,
            None => self.plan.groups.push_and_get_key(Group {
                source,
                events: turn.events,
                slots: turn.slots,
                turn: 0,
                turns: 0,
            }),
        };
        &mut self.plan.groups[id]
    }

    /// Shows what fits in some turn. The headline and the user's own events are shown anyway, with
    /// their status.
    fn finish(mut self) -> Plan {
        let resolved = self.resolved;
        let has_headline = resolved.wants.first().is_some_and(|want| !want.is_spare);
        let mut left_out = Vec::new();
        for (id, metric) in resolved.plan.metrics.iter_enumerated() {
            let fits = self.is_metric_counted(id);
            self.plan.metrics[id].shown |= fits || (has_headline && id == MetricId(0));
            if !fits {
                left_out.push(metric.name.as_str());
            }
        }
        if !left_out.is_empty() {
            self.notes
                .insert(format!("no slot for {}", left_out.join(", ")));
        }
        for (id, event) in resolved.plan.events.iter_enumerated() {
            let is_shown = event.column
                || resolved.in_every_turn.contains(&id)
                || self.are_counted_together(&[id]);
            self.plan.events[id].shown |= is_shown;
        }
        self.plan.notes = self.notes.into_iter().collect();
        self.plan
    }

    /// Its operands of one domain need one turn, unless it is spread.
    fn is_metric_counted(&self, metric: MetricId) -> bool {
        let resolved = self.resolved;
        let operands = &resolved.operands[metric];
        if resolved.plan.metrics[metric].spread {
            return operands
                .iter()
                .all(|&event| self.are_counted_together(&[event]));
        }
        operands.iter().all(|&event| {
            let mut of_its_domain = operands.clone();
            of_its_domain.retain(|&other| resolved.domain_of(other) == resolved.domain_of(event));
            self.are_counted_together(&of_its_domain)
        })
    }

    /// On a hybrid chip, that must hold on each kind of core that has the events.
    fn are_counted_together(&self, events: &[EventId]) -> bool {
        let resolved = self.resolved;
        let mut by_core_pmu: HashMap<CorePmuId, bool> = HashMap::new();
        for (kind, turns) in &self.turns_by_kind {
            let has_event = |&event: &EventId| {
                resolved.domain_of(event) == kind.domain
                    && resolved.events[event].encoding_on(kind.core_pmu).is_some()
            };
            if events.iter().all(has_event) {
                let has_all = |turn: &Turn| events.iter().all(|event| turn.events.contains(event));
                *by_core_pmu.entry(kind.core_pmu).or_default() |= turns.iter().any(has_all);
            }
        }
        !by_core_pmu.is_empty() && by_core_pmu.values().all(|&is_counted| is_counted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::AbsentBackend;
    use crate::catalog::{Chip, Preset};
    use crate::host::Host;
    use crate::model::Mode;
    use crate::plan::Context;

    /// A headline of two events, and two more metrics that each add one.
    fn on_a_k10() -> ResolvedPreset {
        let text = r#"
            name = "test"
            events = { a = "rc0", b = "r76", c = "r80", d = "r81" }
            metric = [
                { name = "head", formula = "a / b" },
                { name = "second", formula = "c / a" },
                { name = "third", formula = "d / a" },
            ]"#;
        let context = Context {
            host: &Host::typical(Chip::named("k10").unwrap()),
            backend: &AbsentBackend(FreeSlots::default()),
            cpus: &[0],
            scope: &Scope::Cpus,
            mode: Mode::All,
            adds_clocks: false,
        };
        ResolvedPreset::new(&context, &Preset::parse(text, "test").unwrap(), &[]).unwrap()
    }

    fn with_slots(resolved: &ResolvedPreset, earlier: &Plan, slots: std::ops::Range<u8>) -> Plan {
        resolved.lay_out(earlier, &[(0, FreeSlots::of(slots))].into())
    }

    /// The names of each group's events, with `-` for a retired group.
    fn groups(plan: &Plan) -> Vec<String> {
        let names = |group: &Group| {
            if group.is_retired() {
                return "-".to_owned();
            }
            group
                .events
                .iter()
                .map(|&event| plan.events[event].name.as_str())
                .collect()
        };
        plan.groups.iter().map(names).collect()
    }

    #[test]
    fn fewer_slots_mean_more_turns_and_then_fewer_metrics() {
        let resolved = on_a_k10();
        let laid_out = |slots| with_slots(&resolved, &resolved.plan, slots);
        assert_eq!(groups(&laid_out(0..4)), ["abcd"]);
        assert_eq!(groups(&laid_out(1..4)), ["abc", "abd"]);
        assert_eq!(
            laid_out(1..4).notes,
            ["a, b, c, d compete for slots, so counting takes 2 turns"]
        );

        let cramped = laid_out(2..4);
        assert_eq!(groups(&cramped), ["ab"]);
        assert!(
            cramped
                .metrics
                .iter()
                .map(|metric| metric.shown)
                .eq([true, false, false])
        );
        assert_eq!(cramped.notes[1], "no slot for second, third");
    }

    #[test]
    fn a_revision_keeps_every_earlier_group_and_brings_it_back() {
        let resolved = on_a_k10();
        let first = resolved.nominal_plan();
        let cramped = with_slots(&resolved, &first, 2..4);
        assert_eq!(groups(&cramped), ["-", "-", "ab"]);
        assert!(cramped.metrics.iter().all(|metric| metric.shown));
        assert_eq!(
            groups(&with_slots(&resolved, &cramped, 1..4)),
            ["abc", "abd", "-"]
        );
    }
}
