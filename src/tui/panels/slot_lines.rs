//! Who holds each slot of a CPU: from its registers where they are current, and otherwise as the
//! plan expects.

use crate::model::control::{self, Control, Owner, Registers, Slot};
use crate::model::{BackendKind, EventId, Group, Place, Plan, PlanEvent};
use crate::tui::view::View;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SlotLine {
    pub slot: u8,
    pub owner: Owner,
    /// The plan's event, if the slot is ours.
    pub event: Option<EventId>,
    pub control: Option<Control>,
    /// What else there is to say of it.
    pub remark: &'static str,
    /// Its register was not read, and perf does not tell which slot an event has.
    pub is_inferred: bool,
}

/// `are_registers_live` if they are read at each tick.
pub fn slot_lines(
    view: &View,
    cpu: u32,
    registers: Option<&Registers>,
    are_registers_live: bool,
) -> Vec<SlotLine> {
    let plan = view.plan();
    let programs_slots = view.compiled.header.backend == BackendKind::Msr;
    let groups = groups_on(view, cpu);
    let registers = registers.filter(|registers| registers.cpu == cpu);
    // Turns change the registers at each tick, and a target has them only while it runs.
    let are_current = registers.is_some_and(|registers| registers.plan == plan.id)
        && (are_registers_live || plan.turns() == 1)
        && !plan.has_target();

    let mut lines = Vec::new();
    for slot in 0..plan.slots_in_play() {
        let expected = groups.iter().find_map(|group| {
            let position = group.slots.iter().position(|&own| own == Some(slot))?;
            Some(group.events[position])
        });
        let read = registers.and_then(|registers| registers.slots.get(usize::from(slot)));
        let is_foreign =
            |read: &Slot| matches!(read.owner, Owner::Watchdog | Owner::Other | Owner::Leftover);
        let line = match read.filter(|read| are_current || is_foreign(read)) {
            Some(read) => as_read(plan, read, expected, programs_slots),
            None => as_planned(plan, slot, expected, programs_slots),
        };
        lines.push(SlotLine { slot, ..line });
    }
    lines
}

/// The groups that had core slots on this CPU in the sample on the screen.
fn groups_on<'a>(view: &View<'a>, cpu: u32) -> Vec<&'a Group> {
    let plan = view.plan();
    let mut groups = Vec::new();
    for (id, group) in plan.groups.iter_enumerated() {
        let has_code = |&event: &EventId| plan.events[event].code.is_some();
        let is_here = match &plan.sources[group.source].place {
            Place::Cpu(own) => *own == cpu,
            Place::Unit { cpus, .. } => {
                cpus.first() == Some(&cpu) && group.events.iter().any(has_code)
            }
            Place::Target => true,
        };
        let has_its_turn = match view.sample.intervals {
            0 => group.is_due(0),
            _ => view.sample.is_current(id),
        };
        if is_here && has_its_turn {
            groups.push(group);
        }
    }
    groups
}

fn control_of(event: &PlanEvent) -> Option<Control> {
    event.code.map(|code| Control::counting(code, event.mode))
}

fn as_read(plan: &Plan, read: &Slot, expected: Option<EventId>, programs_slots: bool) -> SlotLine {
    let is_it = |event: &PlanEvent| control_of(event) == Some(read.control.as_requested());
    let is_ours = read.owner == Owner::K10top;
    let is_shared =
        !is_ours && programs_slots && expected.is_some_and(|event| is_it(&plan.events[event]));
    // Where the kernel chooses the code, the expected event cannot be checked.
    let may_be_it = |event: &PlanEvent| is_it(event) || event.code.is_none();
    let event = expected
        .filter(|&event| may_be_it(&plan.events[event]))
        .or(plan.events.position(is_it))
        .filter(|_| is_ours || is_shared);
    let remark = if is_shared {
        "shared"
    } else if read.control == control::MERGE {
        "(its pair)"
    } else if is_ours && event.is_none() && programs_slots {
        "(another one)"
    } else if is_ours && event.is_none() {
        "(filler)"
    } else if read.owner == Owner::Watchdog {
        "cycles"
    } else {
        ""
    };
    SlotLine {
        owner: read.owner,
        event,
        control: (read.owner != Owner::Free).then_some(read.control),
        remark,
        ..SlotLine::default()
    }
}

fn as_planned(plan: &Plan, slot: u8, expected: Option<EventId>, programs_slots: bool) -> SlotLine {
    let (owner, remark) = match expected {
        Some(_) => (Owner::K10top, ""),
        None if plan.watchdog == Some(slot) => (Owner::Watchdog, "cycles"),
        None => (Owner::Free, ""),
    };
    SlotLine {
        slot,
        owner,
        event: expected,
        control: expected.and_then(|event| control_of(&plan.events[event])),
        remark,
        is_inferred: !(programs_slots && expected.is_some()),
    }
}
