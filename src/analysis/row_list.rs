//! Which rows a plan has, and which sources each stands for.

use std::collections::{BTreeMap, HashMap};

use super::sources::PartName;
use super::{CompiledPlan, Row, RowKind};
use crate::model::{Level, Machine, SourceId};

/// Whether a machine with several nodes gets a row for each, above its CPUs. People want them; a
/// script that adds up rows would count everything twice.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum NodeRows {
    #[default]
    Without,
    With,
}

/// The target, `all`, the CPUs gathered `by` a level, then the shared units.
pub fn rows(compiled: &CompiledPlan, by: Level, node_rows: NodeRows) -> Vec<Row> {
    let machine = &compiled.header.machine;
    let sources = &compiled.sources;
    let mut units = sources.of_unit.clone();
    let mut rows = Vec::new();

    if !sources.of_target.is_empty() {
        rows.push(Row::new(
            "target".into(),
            RowKind::Target,
            Vec::new(),
            sources.members(&[], &sources.of_target),
        ));
    }
    let all_cpus = cpus_of_all(machine);
    let of_all_units: Vec<SourceId> = sources
        .of_unit
        .values()
        .flat_map(|unit| &unit.sources)
        .copied()
        .collect();
    let everything = sources.members(&all_cpus, &of_all_units);
    rows.push(Row::new("all".into(), RowKind::All, all_cpus, everything));

    let whole_cores = if compiled.plan.per_core {
        cores(machine)
    } else {
        HashMap::new()
    };
    for set in cpu_sets(machine, by, node_rows) {
        // A unit that is this very cache or node shares its row.
        let unit = units.remove(&set.name).unwrap_or_default();
        let members = sources.members(&set.cpus, &unit.sources);
        let core = machine.cpus[set.cpus[0]].core;
        let mut row = Row::new(
            set.name.row_id(),
            RowKind::Cpus(set.name.level),
            set.cpus,
            members,
        );
        if set.name.level == Level::Cpu
            && let Some(siblings) = core.and_then(|core| whole_cores.get(&core))
        {
            row.wider = Some(sources.members(siblings, &[]));
        }
        rows.push(row);
    }
    for (name, unit) in &units {
        let mut row = Row::new(
            name.row_id(),
            RowKind::Unit,
            Vec::new(),
            sources.members(&[], &unit.sources),
        );
        row.wider = Some(sources.members(&unit.cpus, &unit.sources));
        rows.push(row);
    }
    rows
}

/// Those that have ever been online or, if none has, all: the row then says that they are offline.
fn cpus_of_all(machine: &Machine) -> Vec<usize> {
    let mut positions: Vec<usize> = (0..machine.cpus.len()).collect();
    if machine.cpus.iter().any(|cpu| !cpu.never_online) {
        positions.retain(|&position| !machine.cpus[position].never_online);
    }
    positions
}

/// CPUs that make one row. Here and below, CPUs are given by their positions in the machine's list.
struct CpuSet {
    name: PartName,
    cpus: Vec<usize>,
}

/// The CPUs of each part at that level. Those whose topology is unknown follow, each on its own.
fn gather(machine: &Machine, level: Level) -> Vec<CpuSet> {
    let mut known: BTreeMap<u32, Vec<usize>> = BTreeMap::new();
    let mut unknown = Vec::new();
    for (position, cpu) in machine.cpus.iter().enumerate() {
        match cpu.at(level) {
            Some(number) => known.entry(number).or_default().push(position),
            None => unknown.push(CpuSet {
                name: PartName {
                    level: Level::Cpu,
                    number: cpu.id,
                },
                cpus: vec![position],
            }),
        }
    }
    let known = known.into_iter().map(|(number, cpus)| CpuSet {
        name: PartName { level, number },
        cpus,
    });
    known.chain(unknown).collect()
}

fn cpu_sets(machine: &Machine, by: Level, node_rows: NodeRows) -> Vec<CpuSet> {
    let sets = gather(machine, by);
    let mut nodes = gather(machine, Level::Node);
    nodes.retain(|node| node.name.level == Level::Node);
    if node_rows == NodeRows::Without || by >= Level::Node || nodes.len() < 2 {
        return sets;
    }
    let mut nested: Vec<CpuSet> = nodes.into_iter().chain(sets).collect();
    // The sort is stable, so each node stays ahead of its CPUs.
    nested.sort_by_key(|set| machine.cpus[set.cpus[0]].node.unwrap_or(u32::MAX));
    nested
}

/// The CPUs of each core, by its number.
fn cores(machine: &Machine) -> HashMap<u32, Vec<usize>> {
    let cores = gather(machine, Level::Core)
        .into_iter()
        .filter(|set| set.name.level == Level::Core);
    cores.map(|core| (core.name.number, core.cpus)).collect()
}
