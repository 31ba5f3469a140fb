//! A plan's sources by their place, and its groups by their source.

use std::collections::BTreeMap;

use typed_index_collections::TiVec;

use super::members::Members;
use crate::model::{Domain, GroupId, Level, Machine, Place, Plan, SourceId};

/// Names one CPU, core, cache, node, socket or memory controller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PartName {
    pub level: Level,
    pub number: u32,
}

impl PartName {
    pub fn row_id(self) -> String {
        self.level.row_id(self.number)
    }
}

/// The sources of one shared unit, such as an L3 cache.
#[derive(Clone, Debug, Default)]
pub(super) struct UnitSources {
    /// The watched CPUs that share it.
    pub cpus: Vec<usize>,
    pub sources: Vec<SourceId>,
}

/// CPUs are given by their positions in the machine's list.
#[derive(Debug)]
pub(super) struct SourceIndex {
    domains: TiVec<SourceId, Domain>,
    groups: TiVec<SourceId, Vec<GroupId>>,
    of_cpu: Vec<Vec<SourceId>>,
    pub of_target: Vec<SourceId>,
    pub of_unit: BTreeMap<PartName, UnitSources>,
}

impl SourceIndex {
    /// The plan has to be sound.
    pub fn new(plan: &Plan, machine: &Machine) -> Self {
        let mut index = Self {
            domains: plan.sources.iter().map(|source| source.domain).collect(),
            groups: vec![Vec::new(); plan.sources.len()].into(),
            of_cpu: vec![Vec::new(); machine.cpus.len()],
            of_target: Vec::new(),
            of_unit: BTreeMap::new(),
        };
        for (id, group) in plan.groups.iter_enumerated() {
            index.groups[group.source].push(id);
        }
        for (id, source) in plan.sources.iter_enumerated() {
            match &source.place {
                Place::Cpu(cpu) => {
                    let position = machine.position(*cpu).expect("the plan is sound");
                    index.of_cpu[position].push(id);
                }
                Place::Target => index.of_target.push(id),
                Place::Unit {
                    level,
                    number,
                    cpus,
                } => {
                    let name = PartName {
                        level: *level,
                        number: *number,
                    };
                    let unit = index.of_unit.entry(name).or_insert_with(|| UnitSources {
                        cpus: cpus
                            .iter()
                            .filter_map(|&cpu| machine.position(cpu))
                            .collect(),
                        sources: Vec::new(),
                    });
                    unit.sources.push(id);
                }
            }
        }
        index
    }

    /// The sources of these CPUs, and some more.
    pub fn members(&self, cpus: &[usize], more: &[SourceId]) -> Members {
        let mut members = Members::default();
        for &source in cpus.iter().flat_map(|&cpu| &self.of_cpu[cpu]).chain(more) {
            members.sources.push(source);
            members.groups.extend(&self.groups[source]);
            *members
                .sources_per_domain
                .entry(self.domains[source])
                .or_default() += 1;
        }
        members
    }
}
