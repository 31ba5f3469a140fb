//! What an event's spec means on this machine.

use super::{Context, Failure};
use crate::backend::{Bank, Encoding, Fault, Scope};
use crate::catalog::{self, Base, GENERIC_NAMES, Generic, Northbridge, Spec, TableEvent, Term, parse_terms};
use crate::host::{Host, Pmu};
use crate::model::control::Control;
use crate::model::{Mode, Role};
use crate::slots::{self, Mask, Need};
use crate::text::suggestion;

/// Cycles, from APERF where that saves a slot and counts the same.
const ACTIVE_CYCLES: &str = "active-cycles";

/// Where an event is counted.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Home {
    Core,
    Clock,
    Software,
    /// A PMU's family name; `None` for a northbridge that is counted in core slots.
    Unit(Option<String>),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Event {
    pub spec: String,
    pub home: Home,
    /// For the home `Core`, one for each core PMU. Otherwise one.
    pub encodings: Vec<Option<Encoding>>,
    pub scale: f64,
    pub role: Role,
    pub unconfirmed: bool,
}

impl Event {
    pub fn on(&self, core_pmu: usize) -> Option<Encoding> {
        self.encodings[if self.home == Home::Core { core_pmu } else { 0 }]
    }

    pub fn any(&self) -> Encoding {
        *self.encodings.iter().flatten().next().expect("an event has an encoding")
    }
}

pub(super) fn resolve(context: &Context, text: &str) -> Result<Event, Failure> {
    let spec = Spec::parse(text)?;
    let (host, mode) = (context.host, spec.mode.unwrap_or(context.mode));
    let resolver = Resolver { host, spec: &spec, text: text.trim(), mode };
    let mut event = match &spec.base {
        Base::Name(name) if name == ACTIVE_CYCLES => {
            let aperf =
                (mode == Mode::All && host.cores().next().is_some()).then(|| resolve(context, "msr/aperf/").ok());
            return aperf.flatten().map_or_else(|| resolve(&Context { mode, ..*context }, "cycles"), Ok);
        }
        Base::Name(name) => resolver.named(name, None, &spec.terms)?,
        Base::Raw(code) => resolver.encode(None, [*code, 0, 0], &|_| Some((Vec::new(), 1.0)), &spec.terms)?,
        Base::Pmu(name) => resolver.of_pmu(name)?,
    };
    if matches!(event.home, Home::Unit(_) | Home::Clock) && *context.scope != Scope::Cpus {
        return Err(Fault::unsupported("its counts belong to no process; add -a to count the whole machine").into());
    }
    if spec.mode.is_some_and(|mode| mode != event.any().mode) && event.role != Role::TaskClock {
        return Err(format!("{text} cannot tell user from kernel mode; drop the modifier").into());
    }
    let mut refusal = None;
    for (index, encoding) in event.encodings.iter_mut().enumerate() {
        let cpus = host.cores().nth(index).and_then(|pmu| pmu.cpus.as_deref()).unwrap_or(context.cpus);
        if let Some(Err(fault)) = encoding
            .map(|encoding| context.backend.permit(context.scope, &encoding, cpus.first().copied().unwrap_or(0)))
        {
            (*encoding, refusal) = (None, Some(fault));
        }
    }
    match refusal {
        Some(fault) if event.encodings.iter().all(Option::is_none) => Err(fault.into()),
        _ => Ok(event),
    }
}

struct Resolver<'a> {
    host: &'a Host,
    spec: &'a Spec,
    text: &'a str,
    mode: Mode,
}

/// Gives an event's terms and scale on a PMU that has the event.
type Lookup<'a> = &'a dyn Fn(&Pmu) -> Option<(Vec<Term>, f64)>;

fn published(pmu: &Pmu, name: &str) -> Option<(Vec<Term>, f64)> {
    pmu.event(name).and_then(|(terms, scale)| Some((parse_terms(&terms).ok()?, scale)))
}

pub(super) fn no_counters(host: &Host) -> Fault {
    Fault::unsupported(match host.has_flag("hypervisor") {
        true => "this virtual machine has no hardware counters; enable its virtual PMU",
        false => "the kernel found no hardware counters; see `dmesg | grep -i 'performance events'`",
    })
}

impl Resolver<'_> {
    fn event(&self, home: Home, encodings: Vec<Option<Encoding>>, role: Role) -> Event {
        Event { spec: self.text.into(), home, encodings, scale: 1.0, role, unconfirmed: false }
    }

    /// `pmu/name,terms/` or `pmu/terms/`.
    fn of_pmu(&self, pmu: &str) -> Result<Event, Failure> {
        let fields = self.pmus(Some(pmu))?[0].fields();
        match self.spec.terms.split_first() {
            Some(((name, None), rest)) if !fields.contains_key(name) => self.named(name, Some(pmu), rest),
            Some(_) => self.encode(Some(pmu), [0; 3], &|_| Some((Vec::new(), 1.0)), &self.spec.terms),
            None => Err(format!("no event stands between the slashes; write {pmu}/event=0x81/ or {pmu}/NAME/").into()),
        }
    }

    /// The PMUs that a name stands for. No name, or `cpu`, stands for every core PMU.
    fn pmus(&self, name: Option<&str>) -> Result<Vec<&Pmu>, Failure> {
        let name = name.filter(|&name| name != "cpu");
        let named = |pmu: &&Pmu| name.map_or(pmu.is_core(), |name| pmu.name == name || pmu.family() == name);
        let pmus: Vec<&Pmu> = self.host.pmus.iter().filter(named).collect();
        match name {
            _ if !pmus.is_empty() => Ok(pmus),
            Some(name) if self.host.cores().next().is_some() || !self.host.has_flag("hypervisor") => {
                let module = [("amd_", "amd-uncore"), ("power", "rapl"), ("uncore", "intel-uncore")]
                    .iter()
                    .find(|known| name.starts_with(known.0));
                let hint = match module {
                    Some((_, module)) => {
                        format!("; try `{}`", crate::host::privilege::as_root(&format!("modprobe {module}")))
                    }
                    None => suggestion(name, self.host.pmus.iter().map(|pmu| &pmu.name)),
                };
                Err(Fault::unsupported(format!("the kernel offers no {name} counters{hint}")).into())
            }
            _ => Err(no_counters(self.host).into()),
        }
    }

    fn named(&self, name: &str, pmu: Option<&str>, terms: &[Term]) -> Result<Event, Failure> {
        let on_core = pmu.is_none_or(|pmu| pmu.starts_with("cpu"));
        if let Some(generic) = catalog::generic(name).filter(|_| on_core) {
            return self.generic(generic, pmu, terms);
        }
        let candidates = if pmu.is_some() { self.pmus(pmu)? } else { self.host.pmus.iter().collect() };
        let publisher = candidates.into_iter().find(|own| own.event(name).is_some());
        if let Some(publisher) = publisher {
            let family = pmu.or((!publisher.is_core()).then(|| publisher.family()));
            return self.encode(family, [0; 3], &|pmu| published(pmu, name), terms);
        }
        let table = self.host.chip.events();
        let mut words = name.split('.');
        if let Some(entry) = table.get(name) {
            return self.listed(entry, Vec::new(), terms);
        } else if let Some(entry) =
            words.next().and_then(|stem| table.get(stem)).filter(|entry| !entry.masks.is_empty())
        {
            return self.listed(entry, words.collect(), terms);
        }
        let generic = GENERIC_NAMES.iter().flat_map(|entry| entry.0.split(' ')).map(str::to_owned);
        let names = table.keys().cloned().chain(generic).chain(self.host.pmus.iter().flat_map(Pmu::event_names));
        Err(format!("this machine has no event '{name}' (`k10top events` lists them){}", suggestion(name, names))
            .into())
    }

    /// An event of the chip's table. Unit masks are named after dots, or among the terms.
    fn listed<'a>(&self, entry: &TableEvent, mut masks: Vec<&'a str>, terms: &'a [Term]) -> Result<Event, Failure> {
        let (named, terms): (Vec<&Term>, Vec<&Term>) =
            terms.iter().partition(|term| term.1.is_none() && entry.masks.contains_key(&term.0));
        masks.extend(named.iter().map(|term| term.0.as_str()));
        let mut umask = if masks.is_empty() { entry.umask } else { 0 };
        for mask in masks {
            umask |= entry.masks.get(mask).ok_or_else(|| {
                let names: Vec<&str> = entry.masks.keys().map(String::as_str).collect();
                format!("it has no unit mask '{mask}', only {}{}", names.join(", "), suggestion(mask, &names))
            })?;
        }
        let own = parse_terms(&entry.terms)?;
        let lookup = |pmu: &Pmu| {
            let field = if pmu.fields().contains_key("rdwrmask") { "rdwrmask" } else { "umask" };
            let code = [("event".to_owned(), Some(entry.select.into())), (field.to_owned(), Some(umask.into()))];
            // The efficiency cores give the same codes other meanings.
            (pmu.name != "cpu_atom").then(|| ([&code[..], &own].concat(), 1.0))
        };
        let pmu = format!("amd_{}", entry.scope.name());
        let in_core_slots = match entry.scope {
            catalog::Scope::Nb => self.host.chip.northbridge == Some(Northbridge::CoreSlots),
            scope => scope == catalog::Scope::Core,
        };
        let event = self.encode(
            (!in_core_slots).then_some(&pmu),
            [0; 3],
            &lookup,
            &terms.into_iter().cloned().collect::<Vec<_>>(),
        )?;
        Ok(Event { unconfirmed: entry.unconfirmed, ..event })
    }

    fn generic(&self, generic: Generic, pmu: Option<&str>, terms: &[Term]) -> Result<Event, Failure> {
        let (host, chip) = (self.host, self.host.chip);
        let (kind, config) = match generic {
            // With its code known, an event can be given a slot, and be counted by the msr back end.
            Generic::Hardware(_, name, select) if chip.has_known_registers() => {
                let fixed = select.map(|select| (vec![("event".to_owned(), Some(select.into()))], 1.0));
                let event = self.encode(pmu, [0; 3], &|pmu| fixed.clone().or_else(|| published(pmu, name)), terms)?;
                // The kernel also maps events to codes that Bobcat and Jaguar do not have.
                let is_it = |entry: &TableEvent| {
                    entry.scope == catalog::Scope::Core && entry.select == Control(event.any().config[0]).select()
                };
                let exists = select.is_some() || chip.events().values().any(is_it);
                return if exists { Ok(event) } else { Err(Fault::unsupported("this chip has no such event").into()) };
            }
            Generic::Hardware(_, name, _) if !terms.is_empty() => {
                return self.encode(pmu, [0; 3], &|pmu| published(pmu, name), terms);
            }
            _ if !terms.is_empty() => {
                return Err(format!("'{}' is unknown here; only :u and :k can follow this event", terms[0].0).into());
            }
            Generic::Software(config) => {
                // Task clocks count the same in any mode, and any user may count user mode. The others lose events
                // silently under a filter, so only an explicit one applies.
                let (role, mode) = if config == 1 {
                    (Role::TaskClock, Mode::User)
                } else {
                    (Role::Other, self.spec.mode.unwrap_or_default())
                };
                let encoding =
                    Encoding { bank: Bank::Software, kind: 1, config: [config, 0, 0], mode, need: None, leader: None };
                return Ok(self.event(Home::Software, vec![Some(encoding)], role));
            }
            Generic::Hardware(config, ..) => (0, config),
            Generic::Cache(config) => (3, config),
        };
        let (role, fixed) = match (kind, config) {
            (0, 1) => (Role::Instructions, 1),
            (0, 0) => (Role::Cycles, 2),
            (0, 9) => (Role::Other, 4),
            _ => (Role::Other, 0),
        };
        let need = Some(Need {
            wired: chip.wired_slots(None) & slots::first(host.slots) | fixed << host.slots,
            ..Need::default()
        });
        let (chosen, hybrid) = (self.pmus(pmu)?, host.cores().count() > 1);
        let encodings = host.cores().map(|pmu| {
            let config = [config | if hybrid { u64::from(pmu.kind) << 32 } else { 0 }, 0, 0];
            let encoding = Encoding { bank: Bank::Generic, kind, config, mode: self.mode, need, leader: None };
            chosen.iter().any(|own| own.name == pmu.name).then_some(encoding)
        });
        Ok(self.event(Home::Core, encodings.collect(), role))
    }

    /// Encodes an event on each PMU that `name` stands for and `lookup` finds it on.
    fn encode(&self, name: Option<&str>, start: [u64; 3], lookup: Lookup, terms: &[Term]) -> Result<Event, Failure> {
        let mut found = Vec::new();
        for pmu in self.pmus(name)? {
            let Some((own, scale)) = lookup(pmu) else { continue };
            let mut config = start;
            for (key, value) in own.iter().chain(terms) {
                match ["config", "config1", "config2"].iter().position(|word| word == key) {
                    Some(word) => config[word] = value.unwrap_or(0),
                    None => pmu.set(&mut config, key, value.unwrap_or(1))?,
                }
            }
            let stray =
                config[0] & !pmu.fields().values().filter(|field| field.0 == 0).fold(0, |all, field| all | field.1);
            if stray != 0 && !pmu.fields().is_empty() {
                let advice = "give only the event, unit mask, cmask, inv and edge, and :u or :k for the mode";
                return Err(format!("it sets the enable, interrupt, mode or reserved bits {stray:#x}; {advice}").into());
            }
            found.push((pmu, config, scale));
        }
        let Some(&(first, config, scale)) = found.first() else {
            return Err(Fault::unsupported("this chip has no such event").into());
        };
        let shared = |bank, kind, need| Some(Encoding { bank, kind, config, mode: Mode::All, need, leader: None });
        let any_slot = Some(Need { wired: Mask::MAX, ..Need::default() });
        let northbridge = self.host.chip.northbridge.filter(|_| first.is_core() && Control(config[0]).is_northbridge());
        let event = match northbridge {
            Some(Northbridge::Bank) => return self.encode(Some("amd_nb"), config, &|_| Some((Vec::new(), 1.0)), &[]),
            Some(Northbridge::CoreSlots) => {
                self.event(Home::Unit(None), vec![shared(Bank::Raw, first.kind, any_slot)], Role::Other)
            }
            None if first.is_core() => {
                let on = |pmu: &Pmu| {
                    found.iter().find(|own| own.0.name == pmu.name).map(|own| self.raw(pmu, own.1)).transpose()
                };
                let cycles = if self.host.chip.is("amd") { 0x76 } else { 0x3C };
                let roles = [(cycles, Role::Cycles), (0xC0, Role::Instructions)];
                let role = roles
                    .iter()
                    .find(|role| role.0 == config[0] && self.host.chip.is_listed())
                    .map_or(Role::Other, |role| role.1);
                self.event(Home::Core, self.host.cores().map(on).collect::<Result<_, _>>()?, role)
            }
            None if first.cpumask.is_some() => self.event(
                Home::Unit(Some(first.family().into())),
                vec![shared(Bank::Unit, first.kind, any_slot)],
                Role::Other,
            ),
            None if first.name == "msr" => {
                let role = [Role::Tsc, Role::Aperf, Role::Mperf].get(config[0] as usize).copied().unwrap_or_default();
                self.event(Home::Clock, vec![shared(Bank::Clock, first.kind, None)], role)
            }
            None => {
                return Err(Fault::unsupported(format!(
                    "the PMU {} traces or samples, and k10top only counts",
                    first.name
                ))
                .into());
            }
        };
        Ok(Event { scale, ..event })
    }

    fn raw(&self, pmu: &Pmu, config: [u64; 3]) -> Result<Encoding, Failure> {
        let (chip, control) = (self.host.chip, Control(config[0]));
        let wired = chip.wired_slots(Some(config[0])) & slots::first(self.host.slots);
        if wired == 0 {
            return Err(
                Fault::unsupported(format!("no slot of this chip is wired to event {}", control.describe())).into()
            );
        }
        // Intel's top-down shares are read from a register of their own, and need the `slots` event as their leader.
        let top_down =
            chip.fixed_counters && control.select() == 0 && (control.umask() >= 0x80 || control.umask() == 4);
        let need = (!top_down).then(|| Need { wired, pair: chip.paired.contains(&control.select()), shared: 0 });
        let leader = (top_down && control.umask() != 4).then_some(0x400);
        Ok(Encoding { bank: Bank::Raw, kind: pmu.kind, config, mode: self.mode, need, leader })
    }
}
