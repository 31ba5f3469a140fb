//! The counter banks that several CPUs share.

use std::collections::BTreeMap;

use crate::host::{Host, Topology};
use crate::model::Level;

/// Where a kind of shared unit has its counters.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum UnitKind {
    /// The PMUs with this family name.
    Pmu(String),
    /// Before family 15h, a node's events are counted in the slots of one of its cores.
    NorthbridgeInCoreSlots,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Unit {
    pub level: Level,
    pub number: u32,
    /// The CPU that perf opens it on.
    pub cpu: u32,
    /// All that share it.
    pub cpus: Vec<u32>,
    /// perf's number for its PMU, unless it is counted in core slots.
    pub pmu_type: Option<u32>,
    pub slots: u8,
}

/// The machine's units of one kind.
pub fn units(host: &Host, kind: &UnitKind) -> Vec<Unit> {
    match kind {
        UnitKind::Pmu(family) => units_of_pmus(host, family),
        UnitKind::NorthbridgeInCoreSlots => northbridges(host),
    }
}

/// There is one for each die. A Magny-Cours package holds two dies, and each has an L3 of its own.
fn northbridges(host: &Host) -> Vec<Unit> {
    let mut candidates = [Level::L3, Level::Socket, Level::Node]
        .into_iter()
        .map(|level| host.topology.sets(level));
    let dies = candidates.find(|sets| !sets.is_empty()).unwrap_or_default();
    let unit = |(number, cpus): (u32, Vec<u32>)| Unit {
        level: Level::Node,
        number,
        cpu: cpus[0],
        cpus,
        pmu_type: None,
        slots: host.slots,
    };
    dies.into_iter().map(unit).collect()
}

fn units_of_pmus(host: &Host, family: &str) -> Vec<Unit> {
    /// Energy and sleep states are read from registers of their own, so any number fit.
    const UNLIMITED: u8 = 16;
    let (level, slots) = match family {
        "amd_nb" => (Level::Node, 4),
        "amd_df" => (Level::Node, host.chip.fabric_slots.unwrap_or(4)),
        "amd_l2" => (Level::L2, 4),
        "amd_l3" => (Level::L3, 6),
        "power" => (Level::Socket, UNLIMITED),
        "power_core" | "cstate_core" => (Level::Core, UNLIMITED),
        _ if family == "amd_umc" || family.starts_with("uncore_imc") => (Level::Umc, 4),
        _ => (Level::Socket, 4),
    };
    let mut units = Vec::new();
    for pmu in host.pmus.iter().filter(|pmu| pmu.family() == family) {
        let cpumask = pmu.cpumask.as_deref().unwrap_or_default();
        let sets = sets_for(&host.topology, level, cpumask.len());
        for (index, &cpu) in (0..).zip(cpumask) {
            let mut unit = Unit {
                level,
                number: index,
                cpu,
                cpus: vec![cpu],
                pmu_type: Some(pmu.pmu_type),
                slots,
            };
            if let Some((&number, cpus)) = sets.iter().find(|(_, cpus)| cpus.contains(&cpu)) {
                unit.number = number;
                unit.cpus.clone_from(cpus);
            }
            // A socket has several memory controllers, each with a PMU of its own.
            if level == Level::Umc {
                unit.number = units.len() as u32;
            }
            units.push(unit);
        }
    }
    units
}

/// The sets of CPUs for a PMU that has `count` units. The firmware may split a die into several
/// NUMA nodes or join them, so another level than the usual one may match.
fn sets_for(topology: &Topology, usual: Level, count: usize) -> BTreeMap<u32, Vec<u32>> {
    let mut candidates = [usual, Level::Socket, Level::L3]
        .into_iter()
        .map(|level| topology.sets(level));
    candidates
        .find(|sets| sets.len() == count)
        .unwrap_or_else(|| topology.sets(usual))
}
