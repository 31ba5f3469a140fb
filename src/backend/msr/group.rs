//! A group of events in directly programmed slots. It never writes a slot that someone else has
//! enabled, notices when one of its own is overwritten, and restores only what is still its own.

use std::sync::Arc;
use std::time::Instant;

use super::registry::{OwnSlots, SlotRegistry};
use crate::backend::device::{Access, Device, GLOBAL_ENABLE, clock_register};
use crate::backend::{Counter, Encoding, Fault, FreeSlots, GroupRequest, Times};
use crate::model::control::{self, Control, ENABLE, MERGE};
use crate::model::{Cause, Nanos, Status, nanos};

/// A slot that one of the group's events counts in.
struct HeldSlot {
    number: u8,
    control: Control,
    /// A shared slot has none: it is never written.
    to_restore: Option<SlotValues>,
}

/// The two registers of a slot.
#[derive(Clone, Copy)]
struct SlotValues {
    control: Control,
    count: u64,
}

/// The global enable register as we found it, and as we left it.
#[derive(Clone, Copy)]
struct GlobalChange {
    found: u64,
    left: u64,
}

pub(super) struct MsrGroup {
    registry: Arc<SlotRegistry>,
    device: Device,
    /// The node's other CPUs, whose northbridge events use the same counters as ours.
    node_peers: Vec<Device>,
    events: Vec<Encoding>,
    /// For each event. They stay chosen for as long as the same slots are free.
    slots: Vec<Option<u8>>,
    free_when_chosen: FreeSlots,
    free_now: FreeSlots,
    held: Vec<HeldSlot>,
    global_change: Option<GlobalChange>,
    /// When the registers were last read, while it counts, and what each event's then held.
    last_look: Option<Instant>,
    last_values: Vec<u64>,
    /// What the looks since the last `read` have found: the time and the counts, or a fault.
    unread_time: Result<Nanos, Fault>,
    unread_counts: Vec<u64>,
}

impl MsrGroup {
    pub fn open(registry: Arc<SlotRegistry>, request: &GroupRequest) -> Result<Self, Fault> {
        let host = &registry.host;
        let device = Device::open(host, request.cpus[0], Access::ReadWrite)?;
        let other_cpus = request.node.iter().filter(|&&cpu| cpu != device.cpu);
        let node_peers = other_cpus
            .filter_map(|&cpu| Device::open(host, cpu, Access::ReadOnly).ok())
            .collect();
        Ok(Self {
            registry,
            device,
            node_peers,
            events: request.events.clone(),
            slots: Vec::new(),
            free_when_chosen: FreeSlots::default(),
            free_now: FreeSlots::default(),
            held: Vec::new(),
            global_change: None,
            last_look: None,
            last_values: vec![0; request.events.len()],
            unread_time: Ok(0),
            unread_counts: vec![0; request.events.len()],
        })
    }

    fn choose_slots(&mut self) -> Result<(), Fault> {
        self.registry
            .read_free_slots(&self.device, OwnSlots::AreTaken, &mut self.free_now)?;
        for peer in &self.node_peers {
            let counts_northbridge = |slot| {
                peer.control(slot)
                    .is_ok_and(|control| control.has(ENABLE) && control.is_northbridge())
            };
            self.free_now
                .numbers
                .retain(|&slot| !counts_northbridge(slot));
        }
        if self.slots.is_empty() || self.free_now != self.free_when_chosen {
            self.slots = self
                .free_now
                .assign(&self.events)
                .map_err(|_| Status::NoSlot)?;
            std::mem::swap(&mut self.free_when_chosen, &mut self.free_now);
        }
        Ok(())
    }

    fn take_slots(&mut self) -> Result<(), Fault> {
        for index in 0..self.events.len() {
            let event = self.events[index].clone();
            let (Some(number), Some(control)) = (self.slots[index], event.control()) else {
                continue;
            };
            let is_shared = !self.free_when_chosen.numbers.contains(&number);
            if is_shared {
                self.held.push(HeldSlot {
                    number,
                    control,
                    to_restore: None,
                });
                continue;
            }
            if event.need.is_some_and(|need| need.pair) {
                self.program(number + 1, MERGE)?;
            }
            self.program(number, control)?;
        }
        Ok(())
    }

    fn program(&mut self, number: u8, control: Control) -> Result<(), Fault> {
        let device = &self.device;
        let claims = &self.registry.claims;
        let count = device.count(number)?;
        claims.set(device.cpu, number, control).map_err(|error| {
            Fault::new(
                Status::Error,
                format!("cannot write to /run/k10top: {error}; make room there"),
            )
        })?;
        // Looking and writing cannot be made one step, so nothing stands between them.
        let found = device.control(number)?;
        if found.has(ENABLE) {
            let _ = claims.withdraw(device.cpu, number);
            return Err(Status::Taken.into());
        }
        self.held.push(HeldSlot {
            number,
            control,
            to_restore: Some(SlotValues {
                control: found,
                count,
            }),
        });
        device.set_control(number, control.disabled())?;
        device.set_count(number, 0)?;
        device.set_control(number, control)?;
        if device.control(number)? == Control::CLEARED {
            return Err(Fault::unsupported(
                "the counter registers keep no value; enable the virtual machine's PMU",
            ));
        }
        Ok(())
    }

    /// The bits that our slots need in the global enable register, on chips that have one.
    fn needed_global_bits(&self) -> Option<u64> {
        let bits: u64 = self.held.iter().map(|held| 1 << held.number).sum();
        (self.registry.has_global_enable && bits != 0).then_some(bits)
    }

    fn enable_globally(&mut self) -> Result<(), Fault> {
        let Some(needed) = self.needed_global_bits() else {
            return Ok(());
        };
        let found = self.device.read(GLOBAL_ENABLE)?;
        let left = found | needed;
        if left != found {
            self.device.write(GLOBAL_ENABLE, left)?;
            self.global_change = Some(GlobalChange { found, left });
        }
        Ok(())
    }

    fn register_of(&self, event: usize) -> u32 {
        match self.slots[event] {
            Some(slot) => self.device.counter_register(slot),
            None => clock_register(self.events[event].config.main)
                .expect("only known clocks are permitted"),
        }
    }

    /// Reads every count, and then checks that the slots were still ours. Returns the time since
    /// the last look.
    fn look(&mut self) -> Result<Nanos, Fault> {
        let now = Instant::now();
        let elapsed = self.last_look.replace(now).map(|last| nanos(now - last));
        if elapsed.is_some_and(control::may_have_wrapped) {
            return Err(Fault::caused(Status::Suspect, Cause::MayHaveWrapped));
        }
        let mut was_reset = false;
        for event in 0..self.events.len() {
            let value = self.device.read(self.register_of(event))?;
            if let Some(elapsed) = elapsed {
                let count = control::advance(self.last_values[event], value);
                was_reset |= !control::possible(count, elapsed);
                self.unread_counts[event] += count;
            }
            self.last_values[event] = value;
        }
        if !self.are_slots_still_ours()? || was_reset {
            return Err(Status::Taken.into());
        }
        Ok(elapsed.unwrap_or(0))
    }

    fn are_slots_still_ours(&self) -> Result<bool, Fault> {
        for held in &self.held {
            if self.device.control(held.number)? != held.control {
                return Ok(false);
            }
        }
        match self.needed_global_bits() {
            Some(needed) => Ok(self.device.read(GLOBAL_ENABLE)? & needed == needed),
            None => Ok(true),
        }
    }

    /// Takes a look if it is counting, and keeps the result for the next `read`.
    fn catch_up(&mut self) {
        if self.last_look.is_some()
            && let Ok(so_far) = self.unread_time
        {
            self.unread_time = self.look().map(|elapsed| so_far + elapsed);
        }
    }

    fn give_back(&mut self) {
        self.last_look = None;
        while let Some(held) = self.held.pop() {
            if self.restore_slot(&held).is_err() {
                self.registry.add_stranded(self.device.cpu, held.number);
            }
        }
        if let Some(change) = self.global_change.take() {
            self.restore_global(change);
        }
    }

    fn restore_slot(&self, held: &HeldSlot) -> Result<(), Fault> {
        let Some(original) = held.to_restore else {
            return Ok(());
        };
        if self.device.control(held.number)?.disabled() == held.control.disabled() {
            self.device.set_control(held.number, original.control)?;
            self.device.set_count(held.number, original.count)?;
        }
        let _ = self.registry.claims.withdraw(self.device.cpu, held.number);
        Ok(())
    }

    fn restore_global(&self, change: GlobalChange) {
        if self.device.read(GLOBAL_ENABLE) != Ok(change.left) {
            return;
        }
        // A bit of ours stays if someone else has since come to rely on it.
        let is_in_use = |&slot: &u8| {
            self.device
                .control(slot)
                .is_ok_and(|control| control.has(ENABLE))
        };
        let in_use: u64 = (0..self.registry.host.slots)
            .filter(is_in_use)
            .map(|slot| 1 << slot)
            .sum();
        let _ = self
            .device
            .write(GLOBAL_ENABLE, change.found | (change.left & in_use));
    }
}

impl Counter for MsrGroup {
    fn start(&mut self) -> Result<(), Fault> {
        self.choose_slots()?;
        self.take_slots()?;
        self.enable_globally()?;
        self.look()?;
        Ok(())
    }

    fn stop(&mut self) {
        self.catch_up();
        self.give_back();
    }

    fn read(&mut self, counts: &mut [u64]) -> Result<Times, Fault> {
        self.catch_up();
        let elapsed = std::mem::replace(&mut self.unread_time, Ok(0))?;
        counts.copy_from_slice(&self.unread_counts);
        self.unread_counts.fill(0);
        Ok(Times {
            enabled: elapsed,
            running: elapsed,
        })
    }

    fn keep_up(&mut self) {
        self.catch_up();
    }
}

impl Drop for MsrGroup {
    fn drop(&mut self) {
        self.give_back();
    }
}
