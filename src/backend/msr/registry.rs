//! Keeps track of the slots that this process has programmed, for all of its groups, until each has
//! been given back.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::backend::claims::{self, Claims};
use crate::backend::device::{Access, Device, GLOBAL_ENABLE};
use crate::backend::{Fault, FreeSlots, SharedSlot};
use crate::host::Host;
use crate::model::Status;
use crate::model::control::{Control, ENABLE, Owner};

/// How to treat the slots that this process holds.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum OwnSlots {
    AreFree,
    AreTaken,
}

#[derive(Clone, Copy)]
struct CpuSlot {
    cpu: u32,
    slot: u8,
}

pub(super) struct SlotRegistry {
    pub host: Arc<Host>,
    pub claims: Claims,
    pub has_global_enable: bool,
    /// Slots that could not be given back, as when their CPU went offline. Their claims must
    /// outlive us.
    stranded: Mutex<Vec<CpuSlot>>,
}

impl SlotRegistry {
    pub fn new(host: Arc<Host>) -> Result<Self, Fault> {
        let claims = Claims::create(&host.root).map_err(|error| {
            Fault::new(Status::Error, format!("cannot use /run/k10top: {error}"))
        })?;
        Ok(Self {
            claims,
            has_global_enable: host.has_flag("perfmon_v2"),
            stranded: Mutex::default(),
            host,
        })
    }

    fn stranded(&self) -> MutexGuard<'_, Vec<CpuSlot>> {
        self.stranded.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add_stranded(&self, cpu: u32, slot: u8) {
        self.stranded().push(CpuSlot { cpu, slot });
    }

    /// Tries again to free the stranded slots of one CPU, or of all: it may be back online.
    pub fn free_stranded(&self, only_cpu: Option<u32>) {
        self.stranded().retain(|&stranded| {
            let is_freed = only_cpu.is_none_or(|cpu| cpu == stranded.cpu)
                && clear_if_claimed(&self.host, &self.claims, stranded).is_ok()
                && self.claims.withdraw(stranded.cpu, stranded.slot).is_ok();
            !is_freed
        });
    }

    /// The highest slots come first, where perf arrives last; those that perf has used come after
    /// the untouched ones.
    pub fn read_free_slots(
        &self,
        device: &Device,
        own: OwnSlots,
        free: &mut FreeSlots,
    ) -> Result<(), Fault> {
        let globally_enabled = if self.has_global_enable {
            device.read(GLOBAL_ENABLE)?
        } else {
            u64::MAX
        };
        free.numbers.clear();
        free.shareable.clear();
        let mut untouched = 0;
        for number in (0..self.host.slots).rev() {
            let control = device.control(number)?;
            let is_free = !control.has(ENABLE)
                || (own == OwnSlots::AreFree
                    && self.claims.get(device.cpu, number) == Some(control));
            if is_free && control.is_from_perf() {
                free.numbers.push(number);
            } else if is_free {
                free.numbers.insert(untouched, number);
                untouched += 1;
            } else if !control.is_from_perf() && globally_enabled >> number & 1 == 1 {
                free.shareable.push(SharedSlot { number, control });
            }
        }
        Ok(())
    }
}

impl Drop for SlotRegistry {
    fn drop(&mut self) {
        self.free_stranded(None);
        if self.stranded().is_empty() {
            self.claims.remove();
        }
    }
}

/// Clears a slot if it still holds what was claimed, and tells whether it did. No address or value
/// to write comes from the file.
fn clear_if_claimed(
    host: &Host,
    claims: &Claims,
    CpuSlot { cpu, slot }: CpuSlot,
) -> Result<bool, Fault> {
    let Some(claimed) = claims
        .get(cpu, slot)
        .filter(|claimed| !claimed.is_from_perf())
    else {
        return Ok(false);
    };
    let device = Device::open(host, cpu, Access::ReadWrite)?;
    if device.control(slot)? != claimed {
        return Ok(false);
    }
    device.set_control(slot, Control::CLEARED)?;
    Ok(true)
}

/// Frees the slots of killed k10tops, and tells how many there were.
pub(super) fn free_leftovers(host: &Host) -> usize {
    let mut freed = 0;
    for claims in Claims::all(&host.root).filter(|claims| !claims.is_owner_alive) {
        let mut is_all_freed = true;
        for cpu in host.topology.ids() {
            for slot in 0..host.slots {
                let owner = claims
                    .get(cpu, slot)
                    .map(|control| claims::owner(&host.root, cpu, slot, control));
                if owner != Some(Owner::Leftover) {
                    continue;
                }
                match clear_if_claimed(host, &claims, CpuSlot { cpu, slot }) {
                    Ok(true) => freed += 1,
                    Ok(false) => {}
                    Err(_) => is_all_freed = false,
                }
            }
        }
        if is_all_freed {
            claims.remove();
        }
    }
    freed
}
