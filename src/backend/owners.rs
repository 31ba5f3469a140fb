//! Reads a CPU's slots and works out who holds each. It writes nothing.

use super::device::{Access, Device};
use super::{Fault, claims};
use crate::host::Host;
use crate::model::control::{AMD_CYCLES, Control, ENABLE, MERGE, Owner, Slot};

/// What this process counts on a CPU through perf, which does not tell in which slots.
#[derive(Debug, Default)]
pub struct OwnEvents {
    pub controls: Vec<Control>,
    /// How many more there are whose codes the kernel chose.
    pub generic: usize,
}

impl OwnEvents {
    /// Crosses off an event that the slot may hold. False if there is none.
    fn take(&mut self, control: Control) -> bool {
        if let Some(index) = self
            .controls
            .iter()
            .position(|&own| own == control.as_requested())
        {
            self.controls.swap_remove(index);
            true
        } else if self.generic > 0 {
            self.generic -= 1;
            true
        } else {
            false
        }
    }
}

pub fn read_slots(host: &Host, cpu: u32, mut own: OwnEvents) -> Result<Vec<Slot>, Fault> {
    let device = Device::open(host, cpu, Access::ReadOnly)?;
    let mut expects_watchdog = host.is_watchdog_on_now();
    let mut slots: Vec<Slot> = Vec::new();
    for slot in 0..host.slots {
        let control = device.control(slot)?;
        let owner_below = slots.last().map_or(Owner::Free, |below| below.owner);
        let owner = if !control.has(ENABLE) {
            Owner::Free
        } else if control == MERGE && owner_below != Owner::Free {
            owner_below
        } else if !control.is_from_perf() {
            claims::owner(&host.root, cpu, slot, control)
        } else if expects_watchdog && control.code() == u64::from(AMD_CYCLES) {
            expects_watchdog = false;
            Owner::Watchdog
        } else if own.take(control) {
            Owner::K10top
        } else {
            Owner::Other
        };
        slots.push(Slot {
            owner,
            control,
            count: device.count(slot)?,
        });
    }
    Ok(slots)
}
