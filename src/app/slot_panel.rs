//! Who holds each slot of the selected CPU: from its registers where they are current, otherwise as
//! the plan expects.

use super::view::push;
use super::{State, Trail};
use crate::model::control::{self, Control, ENABLE, Owner, Registers};
use crate::model::{BackendKind, EventId, Group, GroupId, Place, Plan, PlanEvent};

#[derive(Debug, Default)]
pub struct SlotLine {
    pub slot: u8,
    pub owner: Owner,
    /// The plan's event, if the slot is ours.
    pub event: Option<EventId>,
    pub control: Option<Control>,
    /// What else there is to say of it.
    pub remark: &'static str,
    /// perf does not tell which slot an event has.
    pub inferred: bool,
}

#[derive(Debug, Default)]
pub struct SlotPanel {
    pub lines: Vec<SlotLine>,
    /// The line under the cursor, while the panel has the focus.
    pub focus: Option<usize>,
    /// A slot that is read without being ours, and its events per second.
    pub watched: Option<(u8, Trail)>,
    pub registers: Option<Registers>,
    /// The CPU that the sampler was last asked to read, and whether at each tick.
    pub(super) asked: Option<(u32, bool)>,
}

impl SlotPanel {
    pub(super) fn is_live(&self) -> bool {
        self.focus.is_some() || self.watched.is_some()
    }

    pub(super) fn take(&mut self, new: Registers) {
        if let Some(((slot, trail), old)) = self.watched.as_mut().zip(
            self.registers
                .as_ref()
                .filter(|old| old.cpu == new.cpu && old.time < new.time),
        ) {
            let slots = old
                .slots
                .get(usize::from(*slot))
                .zip(new.slots.get(usize::from(*slot)));
            let counted =
                slots.filter(|(old, new)| old.control == new.control && new.control.has(ENABLE));
            // perf reloads its counters, which looks like a huge step.
            let count = counted
                .map(|(old, new)| control::advance(old.count, new.count))
                .filter(|&count| control::possible(count, new.time - old.time));
            push(
                trail,
                40,
                count.map_or(f32::NAN, |count| {
                    count as f32 / (new.time - old.time) as f32 * 1e9
                }),
            );
        }
        self.registers = Some(new);
    }
}

fn control_of(event: &PlanEvent) -> Option<Control> {
    event.code.map(|code| Control::counting(code, event.mode))
}

impl State {
    /// The groups that had core slots on this CPU in the sample on the screen.
    fn groups_on<'a>(&self, plan: &'a Plan, cpu: u32) -> Vec<&'a Group> {
        let here = |group: &Group| match &plan.sources[group.source].place {
            Place::Cpu(own) => *own == cpu,
            Place::Unit { cpus, .. } => {
                cpus.first() == Some(&cpu)
                    && group
                        .events
                        .iter()
                        .any(|&event| plan.events[event].code.is_some())
            }
            Place::Target => true,
        };
        let current = |at: GroupId, group: &Group| {
            if self.view.tally.intervals == 0 {
                group.is_due(0)
            } else {
                self.view.tally.is_current(at)
            }
        };
        plan.groups
            .iter_enumerated()
            .filter(|(at, group)| here(group) && current(*at, group))
            .map(|(_, group)| group)
            .collect()
    }

    pub(super) fn list_slots(&mut self) {
        let (Some(totals), Some(cpu)) = (self.shown_totals(), self.slot_cpu()) else {
            return self.slots.lines.clear();
        };
        let (plan, direct) = (
            &totals.compiled.plan,
            self.aggregator.header.backend == BackendKind::Msr,
        );
        let groups = self.groups_on(plan, cpu);
        let expected = |slot: u8| {
            groups.iter().find_map(|group| {
                Some(group.events[group.slots.iter().position(|own| *own == Some(slot))?])
            })
        };
        let registers = self
            .slots
            .registers
            .as_ref()
            .filter(|registers| registers.cpu == cpu);
        // Turns change the registers at each tick, and a target has them only while it runs.
        let current = registers.is_some_and(|registers| {
            registers.plan == plan.id
                && (self.slots.is_live() || plan.turns() == 1)
                && !plan.has_target()
        });
        let mut lines: Vec<SlotLine> = Vec::new();
        for slot in 0..plan.slots_in_play() {
            let (read, event) = (
                registers.and_then(|registers| registers.slots.get(usize::from(slot))),
                expected(slot),
            );
            let line = match read.filter(|read| {
                current || matches!(read.owner, Owner::Watchdog | Owner::Other | Owner::Leftover)
            }) {
                Some(read) => {
                    let same =
                        |event: &PlanEvent| control_of(event) == Some(read.control.as_requested());
                    let shared = read.owner != Owner::K10top
                        && event.is_some_and(|event| direct && same(&plan.events[event]));
                    let event = event
                        .filter(|&event| {
                            same(&plan.events[event]) || plan.events[event].code.is_none()
                        })
                        .or(plan.events.position(same));
                    let event = event.filter(|_| read.owner == Owner::K10top || shared);
                    let remark = match read.owner {
                        _ if shared => "shared",
                        _ if read.control == control::MERGE => "(its pair)",
                        Owner::K10top if event.is_none() => {
                            if direct {
                                "(another one)"
                            } else {
                                "(filler)"
                            }
                        }
                        Owner::Watchdog => "cycles",
                        _ => "",
                    };
                    SlotLine {
                        slot,
                        owner: read.owner,
                        event,
                        control: (read.owner != Owner::Free).then_some(read.control),
                        remark,
                        inferred: false,
                    }
                }
                None if event.is_some() => {
                    let control = event.and_then(|event| control_of(&plan.events[event]));
                    SlotLine {
                        slot,
                        owner: Owner::K10top,
                        event,
                        control,
                        remark: "",
                        inferred: !direct,
                    }
                }
                None if plan.watchdog == Some(slot) => SlotLine {
                    slot,
                    owner: Owner::Watchdog,
                    remark: "cycles",
                    inferred: true,
                    ..SlotLine::default()
                },
                None => SlotLine {
                    slot,
                    owner: Owner::Free,
                    inferred: true,
                    ..SlotLine::default()
                },
            };
            lines.push(line);
        }
        self.slots.focus = self
            .slots
            .focus
            .map(|focus| focus.min(lines.len().saturating_sub(1)));
        self.slots.lines = lines;
    }
}
