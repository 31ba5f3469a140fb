//! Gives a resolved preset its sources: the CPUs, the target and the units that count some of its
//! events.

use indexmap::IndexSet;

use super::{Context, ResolvedPreset, Unit, UnitKind, units};
use crate::host::{CorePmuId, Host};
use crate::model::{Domain, EventId, Place, Source};

/// Where a source's groups are opened.
#[derive(Clone, Debug, Default)]
pub(super) struct Site {
    pub core_pmu: CorePmuId,
    /// The CPUs whose free slots decide what fits. For a CPU or unit, the one that it is opened on.
    pub cpus: Vec<u32>,
    pub unit: Option<Unit>,
}

impl Site {
    /// The unit, if it is a northbridge that is counted in the core slots of one of its CPUs.
    pub fn unit_in_core_slots(&self) -> Option<&Unit> {
        self.unit.as_ref().filter(|unit| unit.pmu_type.is_none())
    }

    pub fn unit_with_own_slots(&self) -> Option<&Unit> {
        self.unit.as_ref().filter(|unit| unit.pmu_type.is_some())
    }
}

/// `unit_kinds` are in the order of their domains.
pub(super) fn add_sources(
    resolved: &mut ResolvedPreset,
    context: &Context,
    unit_kinds: &IndexSet<UnitKind>,
) {
    add_cpus(resolved, context);
    if !context.counts_cpus() {
        add_target(resolved, context);
    }
    for (index, kind) in unit_kinds.iter().enumerate() {
        add_units(resolved, context, kind, Domain::of_unit(index));
    }
    // A target keeps its row even if nothing can be counted on it.
    if !context.counts_cpus() && !resolved.plan.has_target() {
        resolved.plan.sources.push(Source {
            place: Place::Target,
            domain: Domain::SOFTWARE,
            lacks: Vec::new(),
        });
        resolved.sites.push(Site::default());
    }
}

fn add_cpus(resolved: &mut ResolvedPreset, context: &Context) {
    let domains: &[Domain] = if context.counts_cpus() {
        &[Domain::CORE, Domain::SOFTWARE]
    } else {
        &[Domain::CPU_CLOCKS]
    };
    for &cpu in context.cpus {
        for &domain in domains {
            let site = Site {
                core_pmu: context.host.core_pmu_of(cpu),
                cpus: vec![cpu],
                unit: None,
            };
            add_if_used(resolved, Place::Cpu(cpu), domain, site);
        }
    }
}

fn add_target(resolved: &mut ResolvedPreset, context: &Context) {
    let all_cpus = context.host.topology.ids();
    for (core_pmu, pmu) in context.host.core_pmus_enumerated() {
        if !pmu.has_cpus() {
            continue;
        }
        let cpus = all_cpus
            .iter()
            .copied()
            .filter(|&cpu| pmu.serves(cpu))
            .collect();
        add_if_used(
            resolved,
            Place::Target,
            Domain::CORE,
            Site {
                core_pmu,
                cpus,
                unit: None,
            },
        );
    }
    add_if_used(
        resolved,
        Place::Target,
        Domain::SOFTWARE,
        Site {
            cpus: all_cpus,
            ..Site::default()
        },
    );
}

/// Only those that a watched CPU shares.
fn add_units(resolved: &mut ResolvedPreset, context: &Context, kind: &UnitKind, domain: Domain) {
    for unit in units(context.host, kind) {
        let is_watched = |cpu: &&u32| context.cpus.binary_search(cpu).is_ok();
        let Some(&first_watched) = unit.cpus.iter().find(is_watched) else {
            continue;
        };
        // Core slots are borrowed from a CPU that is interrupted anyway.
        let cpu = if *kind == UnitKind::NorthbridgeInCoreSlots {
            first_watched
        } else {
            unit.cpu
        };
        let place = Place::Unit {
            level: unit.level,
            number: unit.number,
            cpus: unit.cpus.clone(),
        };
        add_if_used(
            resolved,
            place,
            domain,
            Site {
                cpus: vec![cpu],
                unit: Some(unit),
                ..Site::default()
            },
        );
    }
}

/// Adds the source if its domain has any events.
fn add_if_used(resolved: &mut ResolvedPreset, place: Place, domain: Domain, site: Site) {
    if resolved
        .plan
        .events
        .iter()
        .any(|event| event.domain == domain)
    {
        let lacks = resolved.events_lacking(domain, site.core_pmu);
        resolved.plan.sources.push(Source {
            place,
            domain,
            lacks,
        });
        resolved.sites.push(site);
    }
}

impl ResolvedPreset {
    /// The preset with each CPU counted as the kind of core that it is on `host`, if that differs.
    /// A CPU that is offline does not tell its kind.
    pub fn with_true_kinds(&self, host: &Host) -> Option<Self> {
        let mut changed: Option<Self> = None;
        for (id, source) in self.plan.sources.iter_enumerated() {
            let Place::Cpu(cpu) = source.place else {
                continue;
            };
            let core_pmu = host.core_pmu_of(cpu);
            if core_pmu != self.sites[id].core_pmu {
                let changed = changed.get_or_insert_with(|| self.clone());
                changed.sites[id].core_pmu = core_pmu;
                changed.plan.sources[id].lacks = self.events_lacking(source.domain, core_pmu);
            }
        }
        changed
    }

    fn events_lacking(&self, domain: Domain, core_pmu: CorePmuId) -> Vec<EventId> {
        let is_lacking = |&event: &EventId| {
            self.plan.events[event].domain == domain
                && self.events[event].encoding_on(core_pmu).is_none()
        };
        self.events.keys().filter(is_lacking).collect()
    }
}
