//! The counter banks that several CPUs share.

use crate::host::Host;
use crate::model::Level;

#[derive(Clone, Debug, PartialEq)]
pub struct Unit {
    pub level: Level,
    pub number: u32,
    /// The CPU that it is opened on, and all that share it.
    pub cpu: u32,
    pub cpus: Vec<u32>,
    /// perf's number for its PMU, unless it is counted in core slots.
    pub kind: Option<u32>,
    pub slots: u8,
}

/// The units of the PMUs with this family name. For `None`, the northbridges that are counted in core slots.
pub fn units(host: &Host, family: Option<&str>) -> Vec<Unit> {
    let topology = &host.topology;
    let Some(family) = family else {
        // A node is a die, of which a Magny-Cours package holds two; each has an L3 of its own.
        let dies = [Level::L3, Level::Socket, Level::Node]
            .map(|level| topology.sets(level))
            .into_iter()
            .find(|sets| !sets.is_empty());
        let unit = |(number, cpus): (u32, Vec<u32>)| Unit {
            level: Level::Node,
            number,
            cpu: cpus[0],
            cpus,
            kind: None,
            slots: host.slots,
        };
        return dies.into_iter().flatten().map(unit).collect();
    };
    let (level, slots) = match family {
        "amd_nb" => (Level::Node, 4),
        "amd_df" => (Level::Node, host.chip.fabric_slots.unwrap_or(4)),
        "amd_l2" => (Level::L2, 4),
        "amd_l3" => (Level::L3, 6),
        "power" => (Level::Socket, 16),
        "power_core" | "cstate_core" => (Level::Core, 16),
        _ if family == "amd_umc" || family.starts_with("uncore_imc") => (Level::Umc, 4),
        _ => (Level::Socket, 4),
    };
    let mut units = Vec::new();
    for pmu in host.pmus.iter().filter(|pmu| pmu.family() == family) {
        let mask = pmu.cpumask.as_deref().unwrap_or_default();
        // The firmware may split a die into several NUMA nodes or join them, so take the level that matches the mask.
        let levels = [level, Level::Socket, Level::L3].map(|level| topology.sets(level));
        let sets = levels.iter().find(|sets| sets.len() == mask.len()).unwrap_or(&levels[0]);
        for (index, &cpu) in (0..).zip(mask) {
            let (&own, cpus) =
                sets.iter().find(|set| set.1.contains(&cpu)).map_or((&index, vec![cpu]), |set| (set.0, set.1.clone()));
            let number = if level == Level::Umc { units.len() as u32 } else { own };
            units.push(Unit { level, number, cpu, cpus, kind: Some(pmu.kind), slots });
        }
    }
    units
}
