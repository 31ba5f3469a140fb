//! Makes a [`ResolvedPreset`]: chooses among a preset's alternatives, and leaves out what this
//! machine cannot count.

mod extras;
mod formula_choice;

use std::collections::HashSet;

use formula_choice::{FormulaChoice, choose_formula, operands_of};
use indexmap::{IndexMap, IndexSet};
use typed_index_collections::TiVec;

use super::encode::no_counters;
use super::event::{Home, ResolvedEvent};
use super::resolve::{Author, resolve, resolve_first};
use super::sites::add_sources;
use super::turns::Want;
use super::{Context, Failure, ResolvedPreset, UnitKind, units};
use crate::backend::{Encoding, Fault, FreeSlots, Scope};
use crate::catalog::{Metric, Preset};
use crate::model::{Domain, EventId, Lead, Plan, PlanEvent, PlanMetric, Status};
use crate::slots::{self, Need};

/// Each of a preset's events by its name there, or why it cannot be counted.
type PresetEvents<'a> = IndexMap<&'a str, Result<ResolvedEvent, Fault>>;

/// An event with the name that the preset gives it.
#[derive(Clone, Copy)]
struct NamedEvent<'a> {
    name: &'a str,
    event: &'a ResolvedEvent,
}

/// A metric that cannot be counted here, and why.
struct LeftOut<'a> {
    metric: &'a str,
    fault: &'a Fault,
}

/// A resolved preset while it is being put together.
pub(super) struct Builder<'a> {
    context: &'a Context<'a>,
    resolved: ResolvedPreset,
    /// The kinds of unit that events have come from so far. Each has a domain of its own.
    unit_kinds: IndexSet<UnitKind>,
}

impl<'a> Builder<'a> {
    pub fn new(context: &'a Context<'a>, preset: &Preset) -> Self {
        let host = context.host;
        let plan = Plan {
            preset: preset.name().into(),
            title: preset.title.clone(),
            about: preset.about.clone(),
            mode: context.mode,
            lead: preset.lead(),
            splits_usage: preset.name() == "usage",
            slots: host.usable_slots(),
            watchdog: host.is_watchdog_on.then(|| host.watchdog_slot()),
            ..Plan::default()
        };
        let resolved = ResolvedPreset {
            plan,
            scope: context.scope.clone(),
            events: TiVec::new(),
            sites: TiVec::new(),
            operands: TiVec::new(),
            in_every_turn: Vec::new(),
            wants: Vec::new(),
            nodes_take_turns: !context.backend.programs_slots() && !host.has_flag("nodeid_msr"),
            nominal_slots: FreeSlots::nominal(host, host.is_watchdog_on),
        };
        Self {
            context,
            resolved,
            unit_kinds: IndexSet::new(),
        }
    }

    pub fn add_preset(&mut self, preset: &Preset) -> Result<(), Failure> {
        let events = self.resolve_events(preset)?;
        let left_out = self.add_metrics(preset, &events);
        self.add_events_without_metric(preset, &events)?;

        let counts_something = self.resolved.wants.iter().any(|want| !want.is_spare);
        let needs_no_event = self.resolved.plan.lead == Lead::Usage || events.is_empty();
        if !counts_something && !needs_no_event {
            // Of equally grave faults, the first is that of the headline.
            let gravest = left_out
                .iter()
                .rev()
                .max_by_key(|left_out| left_out.fault.status);
            return Err(match gravest {
                Some(left_out) => left_out.fault.clone().into(),
                None => Failure::unsupported("this chip has no events for it"),
            });
        }
        self.add_notes(preset, &left_out);
        let plan = &mut self.resolved.plan;
        plan.per_core = self.context.host.topology.has_smt()
            && preset
                .per_core
                .as_ref()
                .is_some_and(|name| plan.event_named(name).is_some());
        Ok(())
    }

    pub fn finish(mut self) -> ResolvedPreset {
        // A plan without events is how every counter is released, unless usage is all that it is
        // for.
        let is_released = self.resolved.events.is_empty() && self.resolved.plan.lead != Lead::Usage;
        if self.context.adds_clocks && !is_released {
            self.add_cpu_clocks();
            if !self.context.counts_cpus() {
                self.add_task_clock();
            }
        }
        add_sources(&mut self.resolved, self.context, &self.unit_kinds);
        self.resolved
    }

    fn resolve_events<'p>(&self, preset: &'p Preset) -> Result<PresetEvents<'p>, Failure> {
        let context = self.context;
        let host = context.host;
        let author = if preset.is_from_file() {
            Author::User
        } else {
            Author::K10top
        };
        let mut events = PresetEvents::new();
        for (name, specs) in preset
            .events_for(&|tag| context.has_tag(tag))
            .map_err(Failure::unsupported)?
        {
            let event = match resolve_first(context, specs.get_ref().each(), author) {
                Ok(event) => Ok(event),
                Err(Failure::Refused(fault)) => Err(fault),
                Err(mistake) if preset.is_from_file() => {
                    return Err(
                        mistake.within(&format!("{}event {name}: ", preset.place(specs.span())))
                    );
                }
                // A built-in preset has no mistakes, so the name is one that this kernel does not
                // publish.
                Err(_) if !host.has_counters() => Err(no_counters(host)),
                Err(_) => Err(Fault::unsupported(format!(
                    "the kernel offers no {} event here",
                    specs.get_ref().each()[0]
                ))),
            };
            events.insert(name, event);
        }
        Ok(events)
    }

    /// Of several metrics with one name, the first that can be counted is added.
    fn add_metrics<'p>(
        &mut self,
        preset: &'p Preset,
        events: &'p PresetEvents,
    ) -> Vec<LeftOut<'p>> {
        let context = self.context;
        let mut left_out = Vec::new();
        for metric in preset.metrics_for(&|tag| context.has_tag(tag)) {
            if self.resolved.plan.metric_named(metric.name()).is_some() {
                continue;
            }
            // A headline that needs more slots than there are gives way to a simpler formula.
            let needs_one_turn = self.resolved.plan.metrics.is_empty() && !metric.across_turns;
            let fits = |operands: &[NamedEvent]| !needs_one_turn || self.fit_a_core(operands);
            match choose_formula(metric, events, fits) {
                FormulaChoice::Countable { formula, operands } => {
                    self.add_metric(metric, formula, &operands)
                }
                FormulaChoice::Refused(fault) => left_out.push(LeftOut {
                    metric: metric.name(),
                    fault,
                }),
                FormulaChoice::ForOtherChips => {}
            }
        }
        left_out
    }

    fn add_metric(&mut self, metric: &Metric, formula: &str, operands: &[NamedEvent]) {
        let name = metric.name();
        let of_units = operands
            .iter()
            .filter(|operand| operand.event.is_of_a_unit())
            .count();
        let mixes_units_and_cpus = of_units > 0 && of_units < operands.len();
        if mixes_units_and_cpus && self.context.cpus.len() < self.context.host.topology.cpus.len() {
            self.resolved.plan.notes.push(format!(
                "no {name}: it needs every CPU of the unit; drop -C"
            ));
            return;
        }
        let events: Vec<EventId> = operands
            .iter()
            .map(|&operand| self.add_event(operand))
            .collect();
        let headline = self.resolved.plan.metrics.first();
        let is_headline = headline.is_none() && !metric.spare;
        let may_spread = metric.across_turns || headline.is_some_and(|headline| headline.spread);
        let spread = may_spread && !self.fits_one_turn(&events);
        let is_always_shown = match self.resolved.plan.lead {
            Lead::Stack => false,
            // Its rivals need their turns too.
            Lead::Largest(_) => self.leaves_a_slot(operands),
            Lead::First | Lead::Usage => true,
        };

        let resolved = &mut self.resolved;
        if spread {
            resolved
                .wants
                .extend(events.iter().map(|&event| Want::single(event)));
        } else {
            if is_headline && is_always_shown {
                resolved.in_every_turn.clone_from(&events);
            }
            resolved.wants.push(Want {
                events: events.clone(),
                is_spare: metric.spare,
            });
        }
        resolved.plan.metrics.push(PlanMetric {
            name: name.into(),
            label: if metric.label.is_empty() {
                name
            } else {
                &metric.label
            }
            .into(),
            formula: formula.into(),
            about: metric.about.clone(),
            thresholds: metric.thresholds(),
            spread,
            shown: false,
        });
        resolved.operands.push(events);
    }

    /// An event that no formula names, for any chip, is wanted for its own sake.
    fn add_events_without_metric(
        &mut self,
        preset: &Preset,
        events: &PresetEvents,
    ) -> Result<(), Failure> {
        let formulas = preset.metrics.iter().flat_map(Metric::formulas);
        let in_formulas: HashSet<String> =
            formulas.flat_map(|formula| operands_of(formula)).collect();
        for (&name, event) in events {
            if !in_formulas.contains(name) {
                let event = event.as_ref().map_err(|fault| {
                    Failure::from(fault.clone()).within(&format!("event {name}: "))
                })?;
                self.add_column(NamedEvent { name, event });
            }
        }
        Ok(())
    }

    fn add_notes(&mut self, preset: &Preset, left_out: &[LeftOut]) {
        let context = self.context;
        let host = context.host;
        let plan = &mut self.resolved.plan;
        for LeftOut { metric, fault } in left_out {
            // A later metric of that name may have taken its place.
            if plan.metric_named(metric).is_none() {
                plan.notes.push(format!("no {metric}: {fault}"));
            }
        }
        plan.notes
            .extend(preset.notes_for(&|tag| context.has_tag(tag)));
        if !host.chip.is_listed()
            && self
                .resolved
                .events
                .iter()
                .any(|event| event.home == Home::Core)
        {
            plan.notes.push(format!(
                "{}: using the kernel's generic events",
                host.chip.title
            ));
        }
    }

    /// They give exact busy time and clocks, and take no slot. They are of use only together.
    fn add_cpu_clocks(&mut self) {
        const NAMES: [&str; 3] = ["aperf", "mperf", "tsc"];
        let on_cpus = Context {
            scope: &Scope::Cpus,
            ..*self.context
        };
        let clocks: Result<Vec<_>, _> = NAMES
            .iter()
            .map(|name| resolve(&on_cpus, &format!("msr/{name}/")))
            .collect();
        for (name, event) in NAMES.into_iter().zip(&clocks.unwrap_or_default()) {
            self.add_clock(NamedEvent { name, event });
        }
    }

    fn add_task_clock(&mut self) {
        match resolve(self.context, "task-clock") {
            Ok(event) => self.add_clock(NamedEvent {
                name: "task_clock_ns",
                event: &event,
            }),
            Err(Failure::Refused(fault)) if fault.status == Status::Denied => {
                self.resolved
                    .plan
                    .notes
                    .push(format!("no usage for the target: {fault}"));
            }
            Err(_) => {}
        }
    }

    fn add_clock(&mut self, clock: NamedEvent) {
        let plan = &self.resolved.plan;
        if plan.event_with_role(clock.event.role).is_none()
            && plan.event_named(clock.name).is_none()
        {
            let id = self.add_event(clock);
            self.resolved.in_every_turn.push(id);
        }
    }

    fn add_column(&mut self, event: NamedEvent) -> EventId {
        let id = self.add_event(event);
        self.resolved.plan.events[id].column = true;
        self.resolved.wants.push(Want::single(id));
        id
    }

    /// An event of that name is added only once.
    fn add_event(&mut self, NamedEvent { name, event }: NamedEvent) -> EventId {
        if let Some(known) = self.resolved.plan.event_named(name) {
            return known;
        }
        let encoding = event.first_encoding();
        let domain = self.domain_of(&event.home);
        let plan = &mut self.resolved.plan;
        plan.events.push(PlanEvent {
            name: name.into(),
            spec: event.spec(),
            code: event.code(),
            mode: encoding.mode,
            domain,
            role: event.role,
            scale: event.scale,
            ..PlanEvent::default()
        });
        if event.unconfirmed {
            plan.notes.push(format!(
                "{name} is unconfirmed: only one source lists this event"
            ));
        }
        self.resolved.events.push_and_get_key(event.clone())
    }

    /// On a CPU, all that can join the core's group does: one group means one interrupt for each
    /// tick.
    fn domain_of(&mut self, home: &Home) -> Domain {
        let counts_cpus = self.context.counts_cpus();
        match home {
            Home::Core => Domain::CORE,
            Home::Clock if counts_cpus => Domain::CORE,
            Home::Clock => Domain::CPU_CLOCKS,
            Home::Software if counts_cpus && !self.context.backend.programs_slots() => Domain::CORE,
            Home::Software => Domain::SOFTWARE,
            Home::Unit(kind) => {
                let (index, _) = self.unit_kinds.insert_full(kind.clone());
                Domain::of_unit(index)
            }
        }
    }

    /// Whether those of the events that a core counts fit its slots, where nobody else counts.
    fn fit_a_core(&self, operands: &[NamedEvent]) -> bool {
        self.resolved
            .nominal_slots
            .assign(&core_encodings(operands))
            .is_ok()
    }

    fn leaves_a_slot(&self, operands: &[NamedEvent]) -> bool {
        let mut encodings = core_encodings(operands);
        let mut one_more = Encoding::nothing();
        let wired = slots::first(self.context.host.slots);
        one_more.need = Some(Need {
            wired,
            ..Need::default()
        });
        encodings.push(one_more);
        self.resolved.nominal_slots.assign(&encodings).is_ok()
    }

    /// On a machine where nobody else counts.
    fn fits_one_turn(&self, events: &[EventId]) -> bool {
        let resolved = &self.resolved;
        if let Home::Unit(kind @ UnitKind::Pmu(_)) = &resolved.events[events[0]].home {
            return units(self.context.host, kind)
                .iter()
                .all(|unit| events.len() <= unit.slots.into());
        }
        let encodings: Vec<Encoding> = events
            .iter()
            .map(|&event| resolved.events[event].first_encoding().clone())
            .collect();
        resolved.nominal_slots.assign(&encodings).is_ok()
    }
}

fn core_encodings(operands: &[NamedEvent]) -> Vec<Encoding> {
    let of_cores = operands
        .iter()
        .filter(|operand| operand.event.home == Home::Core);
    of_cores
        .map(|operand| operand.event.first_encoding().clone())
        .collect()
}
