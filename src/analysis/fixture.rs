//! A small plan and its intervals, for unit tests.

use std::sync::Arc;

use super::CompiledPlan;
use crate::model::{
    Busy, Cpu, Domain, EventId, Group, GroupId, Header, Interval, Machine, Place, Plan, PlanEvent,
    PlanMetric, Reading, Role, SECOND, Source,
};

/// Turn 0 counts instructions and cycles, and turn 1 instructions and misses. The groups are cpu0's
/// two, then cpu1's.
///
/// The metrics are `ipc`, `mpki`, and `misses_per_cycle`, which is spread over both turns.
pub fn two_cpus_in_two_turns() -> CompiledPlan {
    let mut plan = Plan::default();
    for (name, role) in [
        ("instructions", Role::Instructions),
        ("cycles", Role::Cycles),
        ("misses", Role::Other),
    ] {
        plan.events.push(PlanEvent {
            name: name.into(),
            role,
            scale: 1.0,
            shown: true,
            ..PlanEvent::default()
        });
    }
    for (name, formula, spread) in [
        ("ipc", "instructions / cycles", false),
        ("mpki", "1000 * misses / instructions", false),
        ("misses_per_cycle", "misses / cycles", true),
    ] {
        plan.metrics.push(PlanMetric {
            name: name.into(),
            formula: formula.into(),
            spread,
            shown: true,
            ..PlanMetric::default()
        });
    }
    let mut machine = Machine::default();
    for id in 0..2 {
        machine.cpus.push(Cpu {
            id,
            core: Some(0),
            ..Cpu::default()
        });
        let source = plan.sources.push_and_get_key(Source {
            place: Place::Cpu(id),
            domain: Domain::CORE,
            lacks: Vec::new(),
        });
        for turn in 0..2 {
            plan.groups.push(Group {
                source,
                events: vec![EventId(0), EventId(1 + turn)],
                slots: vec![Some(0), Some(1)],
                turn,
                turns: 2,
            });
        }
    }
    let header = Header {
        machine,
        ..Header::default()
    };
    CompiledPlan::new(Arc::new(header), Arc::new(plan)).unwrap()
}

/// A group that had its slots for a whole second.
pub fn counted(group: u32) -> Reading {
    Reading {
        group: GroupId(group),
        span: SECOND,
        enabled: SECOND,
        running: SECOND,
        ..Reading::default()
    }
}

/// One second, in which cpu0 was busy all the time and cpu1 half of it.
pub fn interval(readings: &[(Reading, [u64; 2])]) -> Interval {
    let busy = |time: u64| Busy {
        span: SECOND,
        busy: time as i64,
        ..Busy::default()
    };
    Interval {
        end: SECOND,
        length: SECOND,
        readings: readings.iter().map(|&(reading, _)| reading).collect(),
        counts: readings.iter().flat_map(|&(_, counts)| counts).collect(),
        busy: vec![busy(SECOND), busy(SECOND / 2)],
        ..Interval::default()
    }
}
