//! Which events a perf group has, in which order, and with which attributes.

use perf_event_open_sys::bindings::{
    PERF_COUNT_HW_BRANCH_INSTRUCTIONS, PERF_FORMAT_GROUP, PERF_FORMAT_TOTAL_TIME_ENABLED,
    PERF_FORMAT_TOTAL_TIME_RUNNING, PERF_TYPE_HARDWARE,
};

use crate::backend::{Bank, Encoding, GroupRequest, Scope};
use crate::host::Host;
use crate::model::Mode;
use crate::sys::perf::{self, Attributes};

/// One read of the leader then gives the number of members, both times, and every count.
const READ_FORMAT: u32 =
    PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;

/// Members are opened enabled: the kernel leaves disabled ones out of its check that the group
/// fits.
pub(super) fn member_attributes(event: &Encoding) -> Attributes {
    let mut attributes = Attributes {
        type_: event.pmu_type,
        config: event.config.main,
        read_format: READ_FORMAT.into(),
        clockid: nix::libc::CLOCK_MONOTONIC,
        ..Attributes::default()
    };
    // Records get their times from it. A group can write into a ring only if all have that clock.
    attributes.set_use_clockid(1);
    perf::set_further_config(&mut attributes, event.config.config1, event.config.config2);
    attributes.set_exclude_kernel((event.mode == Mode::User).into());
    attributes.set_exclude_user((event.mode == Mode::Kernel).into());
    attributes
}

pub(super) fn leader_attributes(event: &Encoding) -> Attributes {
    let mut attributes = member_attributes(event);
    attributes.set_disabled(1);
    attributes
}

/// An event that only takes up a slot: retired branches, which any general slot of any chip can
/// count.
pub(super) fn filler(host: &Host, cpu: u32) -> Encoding {
    generic_event(host, PERF_COUNT_HW_BRANCH_INSTRUCTIONS, cpu)
}

/// One of the kernel's hardware events, in user mode, for the kind of core that `cpu` is.
pub(super) fn generic_event(host: &Host, event: u32, cpu: u32) -> Encoding {
    let config = host.generic_config(event.into(), host.core_pmu_of(cpu));
    Encoding::new(Bank::Generic, PERF_TYPE_HARDWARE, config, Mode::User)
}

/// An event of a perf group: a requested one, or a leader, filler or clock that we add.
pub(super) struct GroupMember {
    pub event: Encoding,
    /// The index of the request's event to which its count is added. One that we add has none.
    pub requested: Option<usize>,
    slot: Option<u8>,
}

impl GroupMember {
    pub fn added(event: Encoding) -> Self {
        Self {
            event,
            requested: None,
            slot: None,
        }
    }
}

/// The events in the order to open them. The first one leads.
///
/// Many kernels forget family 15h's wiring and fill slots upwards, where an event then counts
/// nothing. So the events go in the order of their slots, and fillers take every other free slot:
/// no other group can then run beside this one and shift it.
pub(super) fn arrange(host: &Host, request: &GroupRequest) -> Vec<GroupMember> {
    let mut members = Vec::new();
    for (index, (event, &slot)) in request.events.iter().zip(request.slots).enumerate() {
        let summands = event
            .summands
            .iter()
            .map(|&config| event.with_config(config));
        for event in [event.clone()].into_iter().chain(summands) {
            members.push(GroupMember {
                event,
                requested: Some(index),
                slot,
            });
        }
    }
    if request.events.iter().any(|event| is_confined(host, event)) {
        for &slot in &request.free_slots.numbers {
            if !request.slots.contains(&Some(slot)) {
                members.push(GroupMember {
                    slot: Some(slot),
                    ..GroupMember::added(filler(host, 0))
                });
            }
        }
    }
    // Only a hardware event can lead a group that has any.
    members.sort_by_key(|member| {
        let cannot_lead = matches!(member.event.bank, Bank::Clock | Bank::Software);
        (cannot_lead, member.slot.unwrap_or(u8::MAX))
    });
    if let Some(leader) = request.events.iter().find_map(required_leader) {
        // It has one counter, so where the user asked for it too, that one leads.
        let asked_for = members.iter().position(|member| {
            member.event.pmu_type == leader.pmu_type && member.event.config == leader.config
        });
        let leader = match asked_for {
            Some(position) => members.remove(position),
            None => GroupMember::added(leader),
        };
        members.insert(0, leader);
    }
    // The kernel's times for a cgroup arrive late, or start from a false value. A clock in the
    // group is right.
    if matches!(request.scope, Scope::Cgroup(_)) {
        members.push(GroupMember::added(Encoding::task_clock()));
    }
    members
}

/// Whether some core slot is not wired to it.
fn is_confined(host: &Host, event: &Encoding) -> bool {
    host.chip.is_wired()
        && event.bank != Bank::Unit
        && event
            .need
            .is_some_and(|need| host.all_slots() & !need.wired != 0)
}

fn required_leader(event: &Encoding) -> Option<Encoding> {
    Some(event.with_config(event.leader?))
}
