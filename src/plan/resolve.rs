//! What an event's spec means on this machine: finds its name among the kernel's generic events,
//! those that sysfs publishes and the chip's table.

use perf_event_open_sys::bindings::{
    PERF_COUNT_HW_CPU_CYCLES, PERF_COUNT_HW_INSTRUCTIONS, PERF_COUNT_HW_REF_CPU_CYCLES,
    PERF_COUNT_SW_DUMMY, PERF_COUNT_SW_TASK_CLOCK, PERF_TYPE_HARDWARE, PERF_TYPE_HW_CACHE,
};

use super::encode::{Definition, EventEncoder, find_pmus};
use super::event::{Home, ResolvedEvent};
use super::{Context, Failure, hint_for_event, tracepoint};
use crate::backend::{Bank, Encoding};
use crate::catalog::{
    self, EventScope, Found, Generic, HardwareEvent, Northbridge, Spec, SpecBase, TableEvent, Term,
    parse_terms,
};
use crate::host::{FixedCounter, Host, Pmu};
use crate::model::control::Control;
use crate::model::{Mode, Role};
use crate::slots::{self, Need};
use crate::text::suggestion;

/// Cycles, from APERF where that saves a slot and counts the same.
const ACTIVE_CYCLES: &str = "active-cycles";

/// Who wrote a spec. Only a user is helped with an unknown name: that reads every chip's table, and
/// our own specs often name events that a machine lacks.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Author {
    User,
    K10top,
}

/// For a spec of our own.
pub(super) fn resolve(context: &Context, spec: &str) -> Result<ResolvedEvent, Failure> {
    resolve_first(context, &[spec], Author::K10top)
}

/// Each kind of core gets the first of the specs that it can count. If none can be counted, the
/// failure is that of the first.
pub(super) fn resolve_first(
    context: &Context,
    specs: &[impl AsRef<str>],
    author: Author,
) -> Result<ResolvedEvent, Failure> {
    let mut found: Option<ResolvedEvent> = None;
    let mut first_failure = None;
    for spec in specs {
        match (
            resolve_on_all_pmus(context, spec.as_ref(), author),
            &mut found,
        ) {
            (Ok(other), Some(event)) => event.complete_with(&other),
            (Ok(event), None) => found = Some(event),
            (Err(failure), _) => first_failure = first_failure.or(Some(failure)),
        }
        if found
            .as_ref()
            .is_some_and(|event| !event.lacks_a_kind_of_core())
        {
            break;
        }
    }
    match (found, first_failure) {
        (Some(event), _) if has_a_cpu(context.host, &event) => Ok(event),
        (Some(_), _) => Err(Failure::unsupported(
            "only a kind of core that this machine lacks has it",
        )),
        (None, Some(failure)) => Err(failure),
        (None, None) => Err(Failure::Mistake("the list of events is empty".into())),
    }
}

fn has_a_cpu(host: &Host, event: &ResolvedEvent) -> bool {
    let mut pmus = host.core_pmus_enumerated();
    event.home != Home::Core
        || pmus.any(|(id, pmu)| pmu.has_cpus() && event.encoding_on(id).is_some())
}

/// That includes a PMU without CPUs, since some may come online.
fn resolve_on_all_pmus(
    context: &Context,
    text: &str,
    author: Author,
) -> Result<ResolvedEvent, Failure> {
    let spec = Spec::parse(text)?;
    let mode = spec.mode.unwrap_or(context.mode);
    let resolver = Resolver {
        host: context.host,
        encoder: EventEncoder {
            host: context.host,
            spec: text.trim(),
            mode,
        },
        explicit_mode: spec.mode,
        author,
    };
    let event = match &spec.base {
        SpecBase::Name(name) if name == ACTIVE_CYCLES => {
            return active_cycles(&Context { mode, ..*context });
        }
        SpecBase::Name(name) => resolver.by_name(name, None, &spec.terms)?,
        SpecBase::Raw(code) => {
            resolver
                .encoder
                .encode(None, &|_| Some(Definition::raw(*code)), &spec.terms)?
        }
        SpecBase::Pmu(pmu) => resolver.between_slashes(pmu, &spec.terms)?,
    };
    if matches!(event.home, Home::Unit(_) | Home::Clock) && !context.counts_cpus() {
        return Err(Failure::unsupported(
            "its counts belong to no process; add -a to count the whole machine",
        ));
    }
    let ignores_modifier = spec
        .mode
        .is_some_and(|mode| mode != event.first_encoding().mode);
    if ignores_modifier && !matches!(event.role, Role::TaskClock | Role::Duration) {
        return Err(format!("{text} cannot tell user from kernel mode; drop the modifier").into());
    }
    keep_permitted(context, event)
}

fn active_cycles(context: &Context) -> Result<ResolvedEvent, Failure> {
    if context.mode == Mode::All
        && context.host.has_counters()
        && let Ok(aperf) = resolve(context, "msr/aperf/")
    {
        return Ok(aperf);
    }
    resolve(context, "cycles")
}

/// Takes out the encodings that the back end refuses. It fails only if none is left.
fn keep_permitted(context: &Context, mut event: ResolvedEvent) -> Result<ResolvedEvent, Failure> {
    let mut refusal = None;
    for (index, entry) in event.encodings.iter_mut().enumerate() {
        let Some(encoding) = entry else { continue };
        let served = context
            .host
            .core_pmu(index.into())
            .and_then(|pmu| pmu.cpus.as_deref());
        // The kernel can be asked only on a CPU that has the PMU.
        let Some(&cpu) = served.unwrap_or(context.cpus).first() else {
            continue;
        };
        if let Err(fault) = context.backend.permit(context.scope, encoding, cpu) {
            *entry = None;
            refusal = Some(fault);
        }
    }
    match refusal {
        Some(fault) if event.encodings.iter().all(Option::is_none) => Err(fault.into()),
        _ => Ok(event),
    }
}

/// In its methods, `pmu` is the PMU that the spec names, if any, and `terms` are those that follow
/// the event's name.
struct Resolver<'a> {
    host: &'a Host,
    encoder: EventEncoder<'a>,
    /// From `:u` or `:k`.
    explicit_mode: Option<Mode>,
    author: Author,
}

impl Resolver<'_> {
    /// `pmu/name,terms/` or `pmu/terms/`.
    fn between_slashes(&self, pmu: &str, terms: &[Term]) -> Result<ResolvedEvent, Failure> {
        let first_pmu = find_pmus(self.host, Some(pmu))?[0];
        let Some((first, rest)) = terms.split_first() else {
            return Err(format!(
                "no event stands between the slashes; write {pmu}/event=0x81/ or {pmu}/NAME/"
            )
            .into());
        };
        if first.value.is_none() && !first_pmu.has_field(&first.key) {
            return self.by_name(&first.key, Some(pmu), rest);
        }
        self.encoder
            .encode(Some(pmu), &|_| Some(Definition::raw(0)), terms)
    }

    fn by_name(
        &self,
        name: &str,
        pmu: Option<&str>,
        terms: &[Term],
    ) -> Result<ResolvedEvent, Failure> {
        if pmu.is_none_or(|pmu| pmu.starts_with("cpu"))
            && let Some(generic) = catalog::generic(name)
        {
            return self.generic(generic, pmu, terms);
        }
        let candidates = match pmu {
            Some(_) => find_pmus(self.host, pmu)?,
            None => self.host.pmus.iter().collect(),
        };
        if let Some(publisher) = candidates.into_iter().find(|pmu| pmu.event(name).is_some()) {
            let unit = (!publisher.is_core()).then(|| publisher.family());
            return self.encoder.encode(
                pmu.or(unit),
                &|pmu| Definition::published(pmu, name),
                terms,
            );
        }
        if let Some(found) = self.host.chip.tables().find_map(|table| table.find(name)) {
            return self.in_table(name, found, pmu, terms);
        }
        let hint = match self.author {
            Author::User => hint_for_event(self.host, name),
            Author::K10top => String::new(),
        };
        if let (None, [Term { key, value: None }]) = (pmu, terms) {
            match self.tracepoint(&format!("{name}:{key}")) {
                // It is a misspelt event with a unit mask or flag.
                Err(_) if !hint.is_empty() && !key.contains(['_', '*']) => {}
                result => return result,
            }
        }
        Err(format!("this machine has no event '{name}' (`k10top events` lists them){hint}").into())
    }

    fn tracepoint(&self, name: &str) -> Result<ResolvedEvent, Failure> {
        let encoding = tracepoint::encode(self.host, name, self.software_mode())?;
        Ok(self.in_software(encoding, Role::Other))
    }

    /// `found` is the name's entry in the first table that has it. Unit masks are named after dots
    /// or among the terms.
    fn in_table<'a>(
        &self,
        name: &str,
        found: Found<'a>,
        pmu: Option<&str>,
        terms: &'a [Term],
    ) -> Result<ResolvedEvent, Failure> {
        let Found {
            event: entry,
            mut masks,
        } = found;
        let mut other_terms = Vec::new();
        for term in terms {
            if term.value.is_none() && entry.masks.contains_key(&term.key) {
                masks.push(&term.key);
            } else {
                other_terms.push(term.clone());
            }
        }
        let named_umask = unit_mask(entry, &masks)?;
        let define = |pmu: &Pmu| {
            let own = self.host.chip.events_of_pmu(&pmu.name).find(name)?.event;
            Some(definition_of(own, named_umask, pmu))
        };
        let is_in_core_slots = match entry.scope {
            EventScope::Core => true,
            EventScope::Nb => self.host.chip.northbridge == Some(Northbridge::CoreSlots),
            EventScope::L2 | EventScope::L3 | EventScope::Df | EventScope::Umc => false,
        };
        let unit = (!is_in_core_slots).then(|| format!("amd_{}", entry.scope.name()));
        let core_pmu = pmu.filter(|pmu| pmu.starts_with("cpu"));
        let mut event = self
            .encoder
            .encode(unit.as_deref().or(core_pmu), &define, &other_terms)?;
        event.unconfirmed = entry.unconfirmed;
        Ok(event)
    }

    fn generic(
        &self,
        generic: Generic,
        pmu: Option<&str>,
        terms: &[Term],
    ) -> Result<ResolvedEvent, Failure> {
        match (generic, terms.first()) {
            (Generic::Hardware(event), _) if self.host.chip.has_known_registers() => {
                self.by_amd_code(event, pmu, terms)
            }
            // Only a raw code can take further fields.
            (Generic::Hardware(event), Some(_)) => self.encoder.encode(
                pmu,
                &|pmu| Definition::published(pmu, event.sysfs_name),
                terms,
            ),
            (_, Some(term)) => Err(format!(
                "'{}' is unknown here; only :u and :k can follow this event",
                term.key
            )
            .into()),
            (Generic::Hardware(event), None) => {
                self.chosen_by_kernel(PERF_TYPE_HARDWARE, event.config, pmu)
            }
            (Generic::Cache(config), None) => {
                self.chosen_by_kernel(PERF_TYPE_HW_CACHE, config, pmu)
            }
            (Generic::Software(config), None) => Ok(self.software(config)),
            (Generic::Duration, None) => Ok(self.in_software(Encoding::nothing(), Role::Duration)),
        }
    }

    /// With its code known, a generic event can be given a slot, and be counted by the msr back
    /// end.
    fn by_amd_code(
        &self,
        generic: HardwareEvent,
        pmu: Option<&str>,
        terms: &[Term],
    ) -> Result<ResolvedEvent, Failure> {
        if let Some(select) = generic.amd_select {
            let definition = Definition::of_terms(vec![Term::new("event", select.into())]);
            return self
                .encoder
                .encode(pmu, &|_| Some(definition.clone()), terms);
        }
        let event = self.encoder.encode(
            pmu,
            &|pmu| Definition::published(pmu, generic.sysfs_name),
            terms,
        )?;
        // The kernel also maps events to codes that Bobcat and Jaguar do not have.
        let select = Control(event.first_encoding().config.main).select();
        let mut table = self.host.chip.events().by_name.values();
        if !table.any(|entry| entry.scope == EventScope::Core && entry.select == select) {
            return Err(Failure::unsupported("this chip has no such event"));
        }
        Ok(event)
    }

    fn software(&self, config: u32) -> ResolvedEvent {
        match config {
            PERF_COUNT_SW_TASK_CLOCK => self.in_software(Encoding::task_clock(), Role::TaskClock),
            PERF_COUNT_SW_DUMMY => self.in_software(Encoding::nothing(), Role::Other),
            _ => self.in_software(
                Encoding::software(config, self.software_mode()),
                Role::Other,
            ),
        }
    }

    /// The kernel's own events are lost silently under a filter, so only an explicit one applies.
    fn software_mode(&self) -> Mode {
        self.explicit_mode.unwrap_or(Mode::All)
    }

    fn in_software(&self, encoding: Encoding, role: Role) -> ResolvedEvent {
        ResolvedEvent::new(
            self.encoder.spec,
            Home::Software,
            vec![Some(encoding)],
            role,
        )
    }

    fn chosen_by_kernel(
        &self,
        pmu_type: u32,
        config: u32,
        pmu: Option<&str>,
    ) -> Result<ResolvedEvent, Failure> {
        let host = self.host;
        let (role, fixed_counter) = match (pmu_type, config) {
            (PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS) => {
                (Role::Instructions, Some(FixedCounter::Instructions))
            }
            (PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES) => {
                (Role::Cycles, Some(FixedCounter::Cycles))
            }
            (PERF_TYPE_HARDWARE, PERF_COUNT_HW_REF_CPU_CYCLES) => {
                (Role::Other, Some(FixedCounter::ReferenceCycles))
            }
            _ => (Role::Other, None),
        };
        let mut wired = host.chip.wired_slots(None) & slots::first(host.slots);
        if let Some(counter) = fixed_counter {
            wired |= 1 << host.fixed_slot(counter);
        }
        let chosen = find_pmus(host, pmu)?;
        let mut encodings = Vec::new();
        for (id, pmu) in host.core_pmus_enumerated() {
            let config = host.generic_config(config.into(), id);
            let mut encoding = Encoding::new(Bank::Generic, pmu_type, config, self.encoder.mode);
            encoding.need = Some(Need {
                wired,
                ..Need::default()
            });
            let is_chosen = chosen.iter().any(|chosen| chosen.name == pmu.name);
            encodings.push(is_chosen.then_some(encoding));
        }
        Ok(ResolvedEvent::new(
            self.encoder.spec,
            Home::Core,
            encodings,
            role,
        ))
    }
}

/// Without a `named_umask`, the event's default holds.
fn definition_of(entry: &TableEvent, named_umask: Option<u16>, pmu: &Pmu) -> Definition {
    let mask_field = if pmu.has_field("rdwrmask") {
        "rdwrmask"
    } else {
        "umask"
    };
    let mut terms = vec![
        Term::new("event", entry.select.into()),
        Term::new(mask_field, named_umask.unwrap_or(entry.umask).into()),
    ];
    terms.extend(parse_terms(&entry.terms).expect("every table is tested"));
    let mut definition = Definition::of_terms(terms);
    if let Some(slots) = &entry.slots {
        definition.slots = slots.iter().map(|slot| 1 << slot).sum();
    }
    definition
}

/// The named masks together, if any are named.
fn unit_mask(entry: &TableEvent, names: &[&str]) -> Result<Option<u16>, String> {
    if names.is_empty() {
        return Ok(None);
    }
    let mut umask = 0;
    for &name in names {
        let Some(bits) = entry.masks.get(name) else {
            let known: Vec<&str> = entry.masks.keys().map(String::as_str).collect();
            return Err(format!(
                "it has no unit mask '{name}', only {}{}",
                known.join(", "),
                suggestion(name, &known)
            ));
        };
        umask |= bits;
    }
    Ok(Some(umask))
}
