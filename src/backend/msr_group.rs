//! A group of events in directly programmed slots. It never writes a slot that someone else has enabled, notices
//! when one of its own is overwritten, and restores only what is still its own.

use std::sync::Arc;
use std::time::Instant;

use super::msr::Keeper;
use super::registers::{Device, GLOBAL_ENABLE};
use super::{Counter, Encoding, Fault, Request, Room, Times};
use crate::model::control::{self, Control, ENABLE, MERGE};
use crate::model::{Cause, Status};

/// TSC, APERF and MPERF, by the number that perf's `msr` PMU gives them.
pub(super) const CLOCKS: [u32; 3] = [0x10, 0xE8, 0xE7];

struct Held {
    slot: u8,
    control: Control,
    /// The control and counter values to put back. A shared slot has none: it is never written.
    found: Option<(Control, u64)>,
}

pub(super) struct MsrGroup {
    keeper: Arc<Keeper>,
    device: Device,
    /// The node's other CPUs, whose northbridge events use the same counters as ours.
    peers: Vec<Device>,
    events: Vec<Encoding>,
    /// The room that `slots` was chosen for, and a buffer for the room as it is now.
    rooms: [Room; 2],
    slots: Vec<Option<u8>>,
    held: Vec<Held>,
    /// The global enable register as we found it and as we left it, if we changed it.
    global: Option<(u64, u64)>,
    /// The time and the registers at the last snapshot, while it counts.
    since: Option<Instant>,
    last: Vec<u64>,
    /// What snapshots have found since the last read.
    pending: Result<u64, Fault>,
    counts: Vec<u64>,
}

impl MsrGroup {
    pub fn open(keeper: Arc<Keeper>, request: &Request) -> Result<Self, Fault> {
        let device = Device::open(&keeper.host, request.cpus[0], true)?;
        let peers = request
            .node
            .iter()
            .filter(|&&cpu| cpu != device.cpu)
            .filter_map(|&cpu| Device::open(&keeper.host, cpu, false).ok());
        Ok(Self {
            peers: peers.collect(),
            keeper,
            device,
            events: request.events.clone(),
            rooms: Default::default(),
            slots: Vec::new(),
            held: Vec::new(),
            global: None,
            since: None,
            last: vec![0; request.events.len()],
            pending: Ok(0),
            counts: vec![0; request.events.len()],
        })
    }

    fn take_slots(&mut self) -> Result<(), Fault> {
        let [chosen, now] = &mut self.rooms;
        self.keeper.room(&self.device, false, now)?;
        let in_use =
            |peer: &Device, slot| peer.fetch(slot).is_ok_and(|control| control.has(ENABLE) && control.is_northbridge());
        now.free.retain(|&slot| !self.peers.iter().any(|peer| in_use(peer, slot)));
        if self.slots.is_empty() || chosen != now {
            self.slots = now.assign(&self.events).map_err(|_| Status::NoSlot)?;
            std::mem::swap(chosen, now);
        }
        for index in 0..self.events.len() {
            let (Some(slot), Some(control)) = (self.slots[index], self.events[index].control()) else { continue };
            if !self.rooms[0].free.contains(&slot) {
                self.held.push(Held { slot, control, found: None });
                continue;
            }
            if self.events[index].need.is_some_and(|need| need.pair) {
                self.program(slot + 1, MERGE)?;
            }
            self.program(slot, control)?;
        }
        if self.needed_bits() != 0 {
            let found = self.device.read(GLOBAL_ENABLE)?;
            if self.needed_bits() & !found != 0 {
                self.device.write(GLOBAL_ENABLE, found | self.needed_bits())?;
                self.global = Some((found, found | self.needed_bits()));
            }
        }
        Ok(())
    }

    /// The bits that our slots need in the global enable register, on chips that have one.
    fn needed_bits(&self) -> u64 {
        if self.keeper.has_global_enable { self.held.iter().map(|held| 1 << held.slot).sum() } else { 0 }
    }

    fn program(&mut self, slot: u8, control: Control) -> Result<(), Fault> {
        let device = &self.device;
        let count = device.read(device.counter(slot))?;
        let claimed = self.keeper.claims.set(device.cpu, slot, control);
        claimed.map_err(|error| {
            Fault::new(Status::Error, format!("cannot write to /run/k10top: {error}; make room there"))
        })?;
        // Looking and writing cannot be made one step, so nothing stands between them.
        let found = device.fetch(slot)?;
        if found.has(ENABLE) {
            let _ = self.keeper.claims.set(device.cpu, slot, Control(0));
            return Err(Status::Taken.into());
        }
        self.held.push(Held { slot, control, found: Some((found, count)) });
        device.write(device.control(slot), control.disabled().0)?;
        device.write(device.counter(slot), 0)?;
        device.write(device.control(slot), control.0)?;
        match device.fetch(slot)? {
            Control(0) => {
                Err(Fault::unsupported("the counter registers keep no value; enable the virtual machine's PMU"))
            }
            _ => Ok(()),
        }
    }

    /// Reads every count, and then checks that the slots were still ours.
    fn snapshot(&mut self) -> Result<u64, Fault> {
        let now = Instant::now();
        let elapsed = self.since.replace(now).map(|since| (now - since).as_nanos() as u64);
        if elapsed.is_some_and(control::may_have_wrapped) {
            return Err(Fault::caused(Status::Suspect, Cause::MayHaveWrapped));
        }
        let mut reset = false;
        for (index, event) in self.events.iter().enumerate() {
            let register =
                self.slots[index].map_or_else(|| CLOCKS[event.config[0] as usize], |slot| self.device.counter(slot));
            let value = self.device.read(register)?;
            let moved = control::advance(std::mem::replace(&mut self.last[index], value), value);
            if let Some(elapsed) = elapsed {
                reset |= !control::possible(moved, elapsed);
                self.counts[index] += moved;
            }
        }
        for held in &self.held {
            reset |= self.device.fetch(held.slot)? != held.control;
        }
        reset |= self.needed_bits() != 0 && self.needed_bits() & !self.device.read(GLOBAL_ENABLE)? != 0;
        if reset { Err(Status::Taken.into()) } else { Ok(elapsed.unwrap_or(0)) }
    }

    fn gather(&mut self) {
        if let (Some(_), Ok(so_far)) = (self.since, &self.pending) {
            let so_far = *so_far;
            self.pending = self.snapshot().map(|elapsed| so_far + elapsed);
        }
    }

    fn restore(&self, held: &Held) -> Result<(), Fault> {
        let (device, Some((control, count))) = (&self.device, held.found) else { return Ok(()) };
        if device.fetch(held.slot)?.disabled() == held.control.disabled() {
            device.write(device.control(held.slot), control.0)?;
            device.write(device.counter(held.slot), count)?;
        }
        let _ = self.keeper.claims.set(device.cpu, held.slot, Control(0));
        Ok(())
    }

    fn give_back(&mut self) {
        self.since = None;
        while let Some(held) = self.held.pop() {
            if self.restore(&held).is_err() {
                self.keeper.stranded().push((self.device.cpu, held.slot));
            }
        }
        if let Some((found, left)) = self.global.take().filter(|&(_, left)| self.device.read(GLOBAL_ENABLE) == Ok(left))
        {
            // A bit stays if someone else has since come to rely on it.
            let relied_on = |slot: &u8| self.device.fetch(*slot).is_ok_and(|control| control.has(ENABLE));
            let kept: u64 = (0..self.keeper.host.slots).filter(relied_on).map(|slot| 1 << slot).sum();
            let _ = self.device.write(GLOBAL_ENABLE, found | left & kept);
        }
    }
}

impl Counter for MsrGroup {
    fn start(&mut self) -> Result<(), Fault> {
        self.take_slots()?;
        self.snapshot().map(drop)
    }

    fn stop(&mut self) {
        self.gather();
        self.give_back();
    }

    fn read(&mut self, counts: &mut [u64]) -> Result<Times, Fault> {
        self.gather();
        let elapsed = std::mem::replace(&mut self.pending, Ok(0))?;
        counts.copy_from_slice(&self.counts);
        self.counts.fill(0);
        Ok(Times { enabled: elapsed, running: elapsed })
    }

    fn keep_up(&mut self) {
        self.gather();
    }
}

impl Drop for MsrGroup {
    fn drop(&mut self) {
        self.give_back();
    }
}
