//! Turns an event's fields into what perf is given, on each PMU that has the event, and finds out
//! where it is counted.

use super::event::{Home, ResolvedEvent};
use super::{Failure, UnitKind};
use crate::backend::{Bank, Config, Encoding, Fault};
use crate::catalog::{Northbridge, Term, parse_terms};
use crate::host::privilege::as_root;
use crate::host::{ConfigWord, FixedCounter, Host, Pmu};
use crate::model::control::{AMD_CYCLES, Control, INSTRUCTIONS, INTEL_CYCLES};
use crate::model::{Mode, Role};
use crate::slots::{self, Mask, Need};
use crate::text::suggestion;

/// The modules that bring PMUs, by how the PMUs' names start.
const MODULES: [(&str, &str); 3] = [
    ("amd_", "amd-uncore"),
    ("power", "rapl"),
    ("uncore", "intel-uncore"),
];
/// The events of the `msr` PMU, by their `config`.
const CLOCK_ROLES: [Role; 3] = [Role::Tsc, Role::Aperf, Role::Mperf];
/// Intel's pseudo-events have the select 0. These are their unit masks.
const REFERENCE_CYCLES_UMASK: u8 = 0x03;
const SLOTS_UMASK: u8 = 0x04;
const FIRST_SHARE_UMASK: u8 = 0x80;

/// What an event is on one PMU, before the terms that the user adds.
#[derive(Clone)]
pub(super) struct Definition {
    config: Config,
    terms: Vec<Term>,
    scale: f64,
    /// The general slots that can count it.
    pub slots: Mask,
}

impl Definition {
    pub fn raw(config: u64) -> Self {
        Self {
            config: Config::of(config),
            terms: Vec::new(),
            scale: 1.0,
            slots: Mask::MAX,
        }
    }

    pub fn of_terms(terms: Vec<Term>) -> Self {
        Self {
            terms,
            ..Self::raw(0)
        }
    }

    pub fn published(pmu: &Pmu, name: &str) -> Option<Self> {
        let event = pmu.event(name)?;
        Some(Self {
            scale: event.scale,
            ..Self::of_terms(parse_terms(&event.terms).ok()?)
        })
    }

    fn config_on(&self, pmu: &Pmu, more_terms: &[Term]) -> Result<Config, String> {
        let mut config = self.config;
        for term in self.terms.iter().chain(more_terms) {
            match ConfigWord::named(&term.key) {
                Some(word) => *config.word_mut(word) = term.value.unwrap_or(0),
                None => pmu.set_field(&mut config, &term.key, term.value.unwrap_or(1))?,
            }
        }
        match pmu.stray_bits(&config) {
            0 => Ok(config),
            stray => Err(format!(
                "it sets the enable, interrupt, mode or reserved bits {stray:#x}; give only the \
                 event, unit mask, cmask, inv and edge, and :u or :k for the mode"
            )),
        }
    }
}

pub(super) fn no_counters(host: &Host) -> Fault {
    Fault::unsupported(if host.is_virtual() {
        "this virtual machine has no hardware counters; enable its virtual PMU"
    } else {
        "the kernel found no hardware counters; see `dmesg | grep -i 'performance events'`"
    })
}

/// The PMUs that a name stands for, at least one. No name, or `cpu`, stands for every core PMU.
pub(super) fn find_pmus<'a>(host: &'a Host, name: Option<&str>) -> Result<Vec<&'a Pmu>, Failure> {
    let name = name.filter(|&name| name != "cpu");
    let is_meant = |pmu: &&Pmu| match name {
        Some(name) => pmu.name == name || pmu.family() == name,
        None => pmu.is_core(),
    };
    let pmus: Vec<&Pmu> = host.pmus.iter().filter(is_meant).collect();
    if !pmus.is_empty() {
        return Ok(pmus);
    }
    let Some(name) = name.filter(|_| host.has_counters() || !host.is_virtual()) else {
        return Err(no_counters(host).into());
    };
    let missing = format!("the kernel offers no {name} counters");
    if let Some((_, module)) = MODULES.iter().find(|(prefix, _)| name.starts_with(prefix)) {
        let remedy = as_root(&format!("modprobe {module}"));
        return Err(Failure::unsupported(format!("{missing}; try `{remedy}`")));
    }
    let hint = suggestion(name, host.pmus.iter().map(|pmu| &pmu.name));
    if hint.is_empty() {
        Err(Failure::unsupported(missing))
    } else {
        Err(Failure::Mistake(missing + &hint))
    }
}

/// An event on one of the PMUs that have it.
#[derive(Clone, Copy)]
struct OnPmu<'a> {
    pmu: &'a Pmu,
    config: Config,
    scale: f64,
    slots: Mask,
}

/// Encodes one spec.
pub(super) struct EventEncoder<'a> {
    pub host: &'a Host,
    pub spec: &'a str,
    pub mode: Mode,
}

impl EventEncoder<'_> {
    /// Encodes an event on each PMU that `pmu_name` stands for and for which `define` has it.
    /// `terms` are added to each.
    pub fn encode(
        &self,
        pmu_name: Option<&str>,
        define: &dyn Fn(&Pmu) -> Option<Definition>,
        terms: &[Term],
    ) -> Result<ResolvedEvent, Failure> {
        let mut found = Vec::new();
        for pmu in find_pmus(self.host, pmu_name)? {
            if let Some(definition) = define(pmu) {
                found.push(OnPmu {
                    pmu,
                    config: definition.config_on(pmu, terms)?,
                    scale: definition.scale,
                    slots: definition.slots,
                });
            }
        }
        let Some(&first) = found.first() else {
            return Err(Failure::unsupported("this chip has no such event"));
        };
        let mut event = if first.pmu.is_core() {
            self.of_core_pmus(&found)?
        } else {
            self.of_other_pmu(first)?
        };
        event.scale = first.scale;
        Ok(event)
    }

    fn of_core_pmus(&self, found: &[OnPmu]) -> Result<ResolvedEvent, Failure> {
        let first = found[0];
        if Control(first.config.main).is_northbridge() {
            match self.host.chip.northbridge {
                Some(Northbridge::Bank) => {
                    let definition = Definition {
                        config: first.config,
                        ..Definition::raw(0)
                    };
                    return self.encode(Some("amd_nb"), &|_| Some(definition.clone()), &[]);
                }
                Some(Northbridge::CoreSlots) => {
                    return Ok(self.of_unit(UnitKind::NorthbridgeInCoreSlots, Bank::Raw, first));
                }
                None => {}
            }
        }
        let mut encodings = Vec::new();
        for pmu in self.host.core_pmus() {
            let on_this = found.iter().find(|found| found.pmu.name == pmu.name);
            encodings.push(on_this.map(|&found| self.in_core_slot(found)).transpose()?);
        }
        Ok(ResolvedEvent::new(
            self.spec,
            Home::Core,
            encodings,
            self.role_of_code(first.config.main),
        ))
    }

    fn of_other_pmu(&self, found: OnPmu) -> Result<ResolvedEvent, Failure> {
        let OnPmu { pmu, config, .. } = found;
        if pmu.is_shared_unit() {
            return Ok(self.of_unit(UnitKind::Pmu(pmu.family().into()), Bank::Unit, found));
        }
        if !pmu.is_clocks() {
            return Err(Failure::unsupported(format!(
                "the PMU {} traces or samples, and k10top only counts",
                pmu.name
            )));
        }
        let role = CLOCK_ROLES
            .get(config.main as usize)
            .copied()
            .unwrap_or_default();
        let encoding = Encoding::new(Bank::Clock, pmu.pmu_type, config, Mode::All);
        Ok(ResolvedEvent::new(
            self.spec,
            Home::Clock,
            vec![Some(encoding)],
            role,
        ))
    }

    /// A unit cannot tell user from kernel mode.
    fn of_unit(&self, kind: UnitKind, bank: Bank, found: OnPmu) -> ResolvedEvent {
        let mut encoding = Encoding::new(bank, found.pmu.pmu_type, found.config, Mode::All);
        encoding.need = Some(Need::ANY_SLOT);
        ResolvedEvent::new(
            self.spec,
            Home::Unit(kind),
            vec![Some(encoding)],
            Role::Other,
        )
    }

    fn role_of_code(&self, code: u64) -> Role {
        let chip = self.host.chip;
        let cycles = if chip.is("amd") {
            AMD_CYCLES
        } else {
            INTEL_CYCLES
        };
        if !chip.is_listed() {
            Role::Other
        } else if code == u64::from(cycles) {
            Role::Cycles
        } else if code == u64::from(INSTRUCTIONS) {
            Role::Instructions
        } else {
            Role::Other
        }
    }

    /// The fixed counter that can count the event, as a set of slots.
    fn fixed_slot_for(&self, code: u64) -> Mask {
        let counter = match self.role_of_code(code) {
            _ if !self.host.has_fixed_counters => return 0,
            Role::Instructions => FixedCounter::Instructions,
            Role::Cycles => FixedCounter::Cycles,
            _ if code == Control::code_of(0, REFERENCE_CYCLES_UMASK) => {
                FixedCounter::ReferenceCycles
            }
            _ => return 0,
        };
        1 << self.host.fixed_slot(counter)
    }

    fn in_core_slot(&self, found: OnPmu) -> Result<Encoding, Failure> {
        let OnPmu { pmu, config, .. } = found;
        let chip = self.host.chip;
        let control = Control(config.main);
        let is_pseudo_event = chip.fixed_counters && control.select() == 0;
        let mut wired = self.fixed_slot_for(config.main);
        if !(is_pseudo_event && control.umask() == REFERENCE_CYCLES_UMASK) {
            wired |=
                chip.wired_slots(Some(config.main)) & found.slots & slots::first(self.host.slots);
        }
        if wired == 0 {
            return Err(Failure::unsupported(format!(
                "no slot of this chip is wired to event {}",
                control.describe()
            )));
        }
        let mut encoding = Encoding::new(Bank::Raw, pmu.pmu_type, config, self.mode);
        match control.umask() {
            // It has a counter of its own.
            SLOTS_UMASK if is_pseudo_event => {}
            // The shares are read from a register of their own, and need `slots` as their leader.
            FIRST_SHARE_UMASK.. if is_pseudo_event => {
                encoding.leader = Some(Control::code_of(0, SLOTS_UMASK))
            }
            _ => {
                encoding.need = Some(Need {
                    wired,
                    pair: chip.paired.contains(&control.select()),
                    shared: 0,
                })
            }
        }
        Ok(encoding)
    }
}
