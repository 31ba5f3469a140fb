//! A preset as it applies to this machine, user, scope and mode: all of a plan but its turns.

use std::collections::HashMap;

use super::resolve::{Event, Home, no_counters, resolve};
use super::turns::Want;
use super::{Context, Failure, Unit, units};
use crate::backend::{Fault, Room, Scope};
use crate::catalog::{Metric, Preset, Spec};
use crate::formula::Formula;
use crate::model::{Lead, Place, Plan, PlanEvent, PlanMetric, Role, Source, Status};

const CORE: u8 = 0;
const SOFTWARE: u8 = 1;
/// The CPUs' clocks, while the slots go to a target.
const CPU_CLOCKS: u8 = 2;

/// An event that is counted beside a preset's own.
#[derive(Clone, Debug, PartialEq)]
pub struct Extra {
    pub spec: String,
    /// It is to be in every turn, as the headline events are.
    pub always: bool,
}

/// Where a source's groups are opened.
#[derive(Clone, Debug)]
pub(super) struct Site {
    pub core_pmu: usize,
    /// The CPUs whose room decides what fits. For a CPU or unit, the one that it is opened on.
    pub cpus: Vec<u32>,
    pub unit: Option<Unit>,
}

#[derive(Clone, Debug)]
pub struct Recipe {
    /// Without groups.
    pub plan: Plan,
    pub scope: Scope,
    pub(super) events: Vec<Event>,
    /// By source.
    pub(super) sites: Vec<Site>,
    /// The events that every turn holds.
    pub(super) base: Vec<u16>,
    pub(super) wants: Vec<Want>,
    /// By metric.
    pub(super) operands: Vec<Vec<u16>>,
    /// Northbridges in core slots take turns. Without the node-id register, Linux takes all sockets for one node,
    /// and so lets no two of them use the same slot number.
    pub(super) staggered: bool,
    /// The room of a core on which nobody else counts.
    pub(super) nominal: Room,
}

impl Recipe {
    pub fn new(context: &Context, preset: &Preset, extras: &[Extra]) -> Result<Self, Failure> {
        let host = context.host;
        let plan = Plan {
            preset: preset.name().into(),
            title: preset.title.clone(),
            about: preset.about.clone(),
            mode: context.mode,
            lead: preset.lead(),
            slots: if host.cores().next().is_some() { host.slots } else { 0 },
            watchdog: host.watchdog.then(|| host.watchdog_slot()),
            ..Plan::default()
        };
        let (scope, nominal) = (context.scope.clone(), Room::nominal(host, host.watchdog));
        let staggered = !context.backend.is_direct() && !host.has_flag("nodeid_msr");
        let recipe = Self {
            plan,
            scope,
            nominal,
            staggered,
            events: vec![],
            sites: vec![],
            base: vec![],
            wants: vec![],
            operands: vec![],
        };
        let mut builder = Builder { context, recipe, unit_domains: Vec::new() };
        builder.add_preset(preset)?;
        for extra in extras {
            builder.add_extra(extra).map_err(|failure| failure.within(&format!("event {}: ", extra.spec)))?;
        }
        if context.clocks && (!builder.recipe.events.is_empty() || builder.recipe.plan.lead == Lead::Usage) {
            builder.add_clocks();
        }
        builder.add_sources();
        Ok(builder.recipe)
    }

    /// The preset that counts what `plan`, a layout of this recipe, does, less the event named `without`.
    pub fn to_preset(&self, plan: &Plan, name: &str, without: Option<&str>) -> Preset {
        let mut preset = Preset::empty(name, &self.plan.title);
        let kept = |event: &u16| without != Some(plan.events[usize::from(*event)].name.as_str());
        let mut used: Vec<u16> =
            (0..).zip(&self.plan.events).filter(|(_, event)| event.column).map(|(index, _)| index).collect();
        for (metric, operands) in plan.metrics.iter().zip(&self.operands) {
            let spare =
                !preset.metrics.is_empty() && self.wants.iter().any(|want| want.spare && want.events == *operands);
            if metric.shown && operands.iter().all(kept) {
                let across_turns = metric.spread;
                preset.metrics.push(Metric {
                    across_turns,
                    ..Metric::new(&metric.name, &metric.label, &metric.formula, &metric.about, spare)
                });
                used.extend(operands);
            } else if metric.shown {
                // Its other events stay in their slots, and get columns of their own.
                used.extend(operands);
            }
        }
        for event in used.into_iter().filter(kept).map(|event| &self.plan.events[usize::from(event)]) {
            preset.add_event(&event.name, &event.spec);
        }
        preset
    }
}

struct Builder<'a> {
    context: &'a Context<'a>,
    recipe: Recipe,
    unit_domains: Vec<Option<String>>,
}

impl Builder<'_> {
    fn add_preset(&mut self, preset: &Preset) -> Result<(), Failure> {
        let (context, host) = (self.context, self.context.host);
        let is = |tag: &str| host.is(tag);
        let specs = preset.events_for(&is).map_err(Fault::unsupported)?;
        let mut events: HashMap<&str, Result<Event, Fault>> = HashMap::new();
        for (&name, specs) in &specs {
            let mut tries = specs.get_ref().each().iter().map(|spec| resolve(context, spec));
            let first = tries.next().unwrap_or_else(|| Err(Failure::Mistake("the list of events is empty".into())));
            events.insert(
                name,
                match first.or_else(|failure| tries.find(Result::is_ok).unwrap_or(Err(failure))) {
                    Ok(event) => Ok(event),
                    Err(Failure::Refused(fault)) => Err(fault),
                    Err(mistake) if preset.is_users() => {
                        return Err(mistake.within(&format!("{}event {name}: ", preset.place(specs.span()))));
                    }
                    Err(_) if host.cores().next().is_none() => Err(no_counters(host)),
                    Err(_) => Err(Fault::unsupported(format!(
                        "the kernel offers no {} event here",
                        specs.get_ref().each()[0]
                    ))),
                },
            );
        }
        let (mut refusal, mut used, mut left_out) = (None::<Fault>, Vec::new(), Vec::new());
        let parse = |text: &String| Formula::parse(text).expect("a preset's formulas are checked").operands;
        used.extend(preset.metrics.iter().flat_map(|metric| metric.formula.get_ref().each()).flat_map(parse));
        for metric in preset.metrics_for(&is) {
            let name = metric.name.get_ref();
            let formulas = metric.formula.get_ref().each().iter().map(|text| (text, parse(text)));
            let defined: Vec<_> = formulas
                .filter(|(_, operands)| operands.iter().all(|name| events.contains_key(name.as_str())))
                .collect();
            let fault = |operands: &[String]| operands.iter().find_map(|name| events[name.as_str()].as_ref().err());
            if self.recipe.plan.metrics.iter().any(|known| known.name == *name) {
                continue;
            } else if let Some((text, operands)) = defined.iter().find(|(_, operands)| fault(operands).is_none()) {
                let operands =
                    operands.iter().filter_map(|name| Some((name.as_str(), events[name.as_str()].as_ref().ok()?)));
                self.add_metric(metric, text, &operands.collect::<Vec<_>>());
            } else if let Some(fault) =
                defined.iter().filter_map(|(_, operands)| fault(operands)).max_by_key(|fault| fault.status)
            {
                left_out.push((name, fault.clone()));
                refusal = refusal.filter(|known| known.status >= fault.status).or(Some(fault.clone()));
            }
        }
        for name in specs.keys().filter(|name| !used.iter().any(|used| used == **name)) {
            match &events[name] {
                Ok(event) => self.add_column(name, event, false),
                Err(fault) => return Err(Failure::from(fault.clone()).within(&format!("event {name}: "))),
            }
        }
        let plan = &mut self.recipe.plan;
        if !self.recipe.wants.iter().any(|want| !want.spare) && plan.lead != Lead::Usage && !specs.is_empty() {
            return Err(refusal.unwrap_or_else(|| Fault::unsupported("this chip has no events for it")).into());
        }
        left_out.retain(|(name, _)| !plan.metrics.iter().any(|known| known.name == **name));
        plan.notes.extend(left_out.iter().map(|(name, fault)| format!("no {name}: {fault}")));
        plan.notes.extend(preset.notes_for(&is));
        plan.per_core = plan.events.iter().any(|event| Some(&event.name) == preset.per_core.as_ref());
        if !host.chip.is_listed() && self.recipe.events.iter().any(|event| event.home == Home::Core) {
            plan.notes.push(format!("{}: using the kernel's generic events", host.chip.title));
        }
        Ok(())
    }

    fn domain(&mut self, home: &Home) -> u8 {
        let on_cpus = *self.context.scope == Scope::Cpus;
        match home {
            Home::Core => CORE,
            Home::Clock => {
                if on_cpus {
                    CORE
                } else {
                    CPU_CLOCKS
                }
            }
            // One group for each CPU means one interrupt for each tick.
            Home::Software => {
                if on_cpus && !self.context.backend.is_direct() {
                    CORE
                } else {
                    SOFTWARE
                }
            }
            Home::Unit(family) => {
                if !self.unit_domains.contains(family) {
                    self.unit_domains.push(family.clone());
                }
                CPU_CLOCKS + 1 + self.unit_domains.iter().take_while(|known| *known != family).count() as u8
            }
        }
    }

    fn add_event(&mut self, name: &str, event: &Event) -> u16 {
        if let Some(known) = self.recipe.plan.events.iter().position(|known| known.name == name) {
            return known as u16;
        }
        let (encoding, domain) = (event.any(), self.domain(&event.home));
        let (spec, code, mode) = (event.spec.clone(), encoding.code(), encoding.mode);
        let plan = &mut self.recipe.plan;
        plan.events.push(PlanEvent {
            name: name.into(),
            spec,
            code,
            mode,
            domain,
            role: event.role,
            scale: event.scale,
            ..PlanEvent::default()
        });
        plan.notes
            .extend(event.unconfirmed.then(|| format!("{name} is unconfirmed: only one source lists this event")));
        self.recipe.events.push(event.clone());
        self.recipe.events.len() as u16 - 1
    }

    fn add_metric(&mut self, metric: &Metric, formula: &str, operands: &[(&str, &Event)]) {
        let name = metric.name.get_ref().clone();
        let shared = |operand: &(&str, &Event)| matches!(operand.1.home, Home::Unit(_));
        if operands.iter().any(shared)
            && !operands.iter().all(shared)
            && self.context.cpus.len() < self.context.host.topology.cpus.len()
        {
            return self.recipe.plan.notes.push(format!("no {name}: it needs every CPU of the unit; drop -C"));
        }
        let events: Vec<u16> = operands.iter().map(|(name, event)| self.add_event(name, event)).collect();
        let spread = (metric.across_turns || self.recipe.plan.metrics.first().is_some_and(|first| first.spread))
            && !self.fits_alone(&events);
        let recipe = &mut self.recipe;
        if spread {
            recipe.wants.extend(events.iter().map(|&event| Want { events: vec![event], spare: false }));
        } else {
            if recipe.plan.metrics.is_empty() && !metric.spare && recipe.plan.lead != Lead::Stack {
                recipe.base.clone_from(&events);
            }
            recipe.wants.push(Want { events: events.clone(), spare: metric.spare });
        }
        let label = if metric.label.is_empty() { name.clone() } else { metric.label.clone() };
        recipe.plan.metrics.push(PlanMetric {
            name,
            label,
            formula: formula.into(),
            about: metric.about.clone(),
            spread,
            shown: false,
        });
        recipe.operands.push(events);
    }

    fn fits_alone(&self, events: &[u16]) -> bool {
        let events: Vec<&Event> = events.iter().map(|&event| &self.recipe.events[usize::from(event)]).collect();
        match &events[0].home {
            Home::Unit(family @ Some(_)) => {
                units(self.context.host, family.as_deref()).iter().all(|unit| events.len() <= unit.slots.into())
            }
            _ => self.recipe.nominal.assign(&events.iter().map(|event| event.any()).collect::<Vec<_>>()).is_ok(),
        }
    }

    fn add_column(&mut self, name: &str, event: &Event, always: bool) {
        let index = self.add_event(name, event);
        self.recipe.plan.events[usize::from(index)].column = true;
        self.recipe.wants.push(Want { events: vec![index], spare: false });
        if always && !self.recipe.base.contains(&index) && self.fits_alone(&[&self.recipe.base[..], &[index]].concat())
        {
            self.recipe.base.push(index);
        }
    }

    fn add_extra(&mut self, extra: &Extra) -> Result<(), Failure> {
        let event = resolve(self.context, &extra.spec)?;
        let name = Spec::parse(&extra.spec)?.label.unwrap_or_else(|| extra.spec.clone());
        if let Some(at) = self.recipe.plan.events.iter().position(|known| known.name == name) {
            // Real cycles are as good as the APERF that stood in for them.
            if (self.recipe.events[at].role, event.role, event.any().mode)
                == (Role::Aperf, Role::Cycles, self.context.mode)
            {
                let known = &mut self.recipe.plan.events[at];
                (known.spec, known.role, known.code) = (event.spec.clone(), event.role, event.any().code());
                self.recipe.events[at] = event.clone();
            } else if self.recipe.events[at].encodings != event.encodings {
                return Err(format!("another event is already called '{name}'; add name=OTHER to this one").into());
            }
        }
        self.add_column(&name, &event, extra.always);
        Ok(())
    }

    /// Adds what gives busy time and clocks, and takes no slot.
    fn add_clocks(&mut self) {
        let on_cpus = Context { scope: &Scope::Cpus, ..*self.context };
        let clocks: Result<Vec<_>, _> = ["aperf", "mperf", "tsc"]
            .iter()
            .map(|&name| resolve(&on_cpus, &format!("msr/{name}/")).map(|event| (name, event)))
            .collect();
        let task = (*self.context.scope != Scope::Cpus).then(|| resolve(self.context, "task-clock"));
        if let Some(Err(Failure::Refused(fault @ Fault { status: Status::Denied, .. }))) = &task {
            self.recipe.plan.notes.push(format!("no usage for the target: {fault}"));
        }
        for (name, event) in clocks
            .unwrap_or_default()
            .into_iter()
            .chain(task.and_then(Result::ok).map(|event| ("task_clock_ns", event)))
        {
            if !self.recipe.plan.events.iter().any(|known| known.role == event.role || known.name == name) {
                let index = self.add_event(name, &event);
                self.recipe.base.push(index);
            }
        }
    }

    fn add_sources(&mut self) {
        let (context, host) = (self.context, self.context.host);
        let recipe = &mut self.recipe;
        let mut add = |place, domain, site: Site| {
            let own =
                (0..).zip(&recipe.events).filter(|(index, _)| recipe.plan.events[usize::from(*index)].domain == domain);
            let lacks =
                own.clone().filter(|(_, event)| event.on(site.core_pmu).is_none()).map(|(index, _)| index).collect();
            if own.count() > 0 {
                recipe.plan.sources.push(Source { place, domain, lacks });
                recipe.sites.push(site);
            }
        };
        let on_cpus = *context.scope == Scope::Cpus;
        for &cpu in context.cpus {
            for &domain in if on_cpus { &[CORE, SOFTWARE][..] } else { &[CPU_CLOCKS] } {
                add(Place::Cpu(cpu), domain, Site { core_pmu: host.core_of(cpu), cpus: vec![cpu], unit: None });
            }
        }
        if !on_cpus {
            let everywhere = host.topology.ids();
            for (core_pmu, pmu) in host.cores().enumerate() {
                add(
                    Place::Target,
                    CORE,
                    Site {
                        core_pmu,
                        cpus: everywhere.iter().copied().filter(|&cpu| pmu.serves(cpu)).collect(),
                        unit: None,
                    },
                );
            }
            add(Place::Target, SOFTWARE, Site { core_pmu: 0, cpus: everywhere, unit: None });
        }
        for (domain, family) in (CPU_CLOCKS + 1..).zip(&self.unit_domains) {
            for mut unit in units(host, family.as_deref()) {
                let Some(&watched) = unit.cpus.iter().find(|cpu| context.cpus.binary_search(cpu).is_ok()) else {
                    continue;
                };
                unit.cpu = if unit.kind.is_some() { unit.cpu } else { watched };
                let place = Place::Unit { level: unit.level, number: unit.number, cpus: unit.cpus.clone() };
                add(place, domain, Site { core_pmu: 0, cpus: vec![unit.cpu], unit: Some(unit) });
            }
        }
        if !on_cpus && !recipe.plan.has_target() {
            recipe.plan.sources.push(Source { place: Place::Target, domain: SOFTWARE, lacks: Vec::new() });
            recipe.sites.push(Site { core_pmu: 0, cpus: Vec::new(), unit: None });
        }
    }
}
