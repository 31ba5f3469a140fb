//! The msr back end: programs core slots itself. Software events and shared banks still go through perf.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::claims::{self, Claims};
use super::msr_group::{CLOCKS, MsrGroup};
use super::registers::{Device, GLOBAL_ENABLE};
use super::{Backend, Bank, Counter, Encoding, Fault, Perf, Request, Room, Scope};
use crate::host::Host;
use crate::host::privilege::as_root;
use crate::model::Status;
use crate::model::control::{Control, ENABLE, INTERRUPT, Owner};

/// What the back end and its groups share.
pub(super) struct Keeper {
    pub host: Arc<Host>,
    pub claims: Claims,
    pub has_global_enable: bool,
    /// Slots that could not be given back, by CPU and number. Their claims must outlive us.
    pub stranded: Mutex<Vec<(u32, u8)>>,
}

impl Keeper {
    pub fn stranded(&self) -> MutexGuard<'_, Vec<(u32, u8)>> {
        self.stranded.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Tries again to free the stranded slots of one CPU, or of all: it may be back online.
    fn reclaim(&self, only: Option<u32>) {
        let freed = |cpu, slot| {
            clear(&self.host, &self.claims, cpu, slot).is_ok() && self.claims.set(cpu, slot, Control(0)).is_ok()
        };
        self.stranded().retain(|&(cpu, slot)| only.is_some_and(|only| only != cpu) || !freed(cpu, slot));
    }

    /// The highest slots come first, where perf arrives last; those that perf has used come after the clean ones.
    pub fn room(&self, device: &Device, own_are_free: bool, room: &mut Room) -> Result<(), Fault> {
        let global = if self.has_global_enable { device.read(GLOBAL_ENABLE)? } else { u64::MAX };
        let mut clean = 0;
        room.free.clear();
        room.shareable.clear();
        for slot in (0..self.host.slots).rev() {
            let control = device.fetch(slot)?;
            let free = !control.has(ENABLE) || own_are_free && self.claims.get(device.cpu, slot) == Some(control);
            match (free, control.has(INTERRUPT)) {
                (true, true) => room.free.push(slot),
                (true, false) => {
                    room.free.insert(clean, slot);
                    clean += 1;
                }
                (false, false) if global >> slot & 1 == 1 => room.shareable.push((slot, control.0)),
                (false, _) => {}
            }
        }
        Ok(())
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.reclaim(None);
        if self.stranded().is_empty() {
            self.claims.remove();
        }
    }
}

pub struct Msr {
    keeper: Arc<Keeper>,
    perf: Perf,
}

impl Msr {
    /// Whether this user could use it. It writes nothing.
    pub fn check(host: &Host) -> Result<(), Fault> {
        // Some hypervisors fault on the registers, and others accept all and count nothing.
        if host.has_flag("hypervisor") && !host.cores().any(|pmu| !pmu.is_assumed()) {
            return Err(Fault::unsupported("this virtual machine has no counter registers; enable its virtual PMU"));
        }
        Device::open(host, nix::sched::sched_getcpu().unwrap_or(0) as u32, true)?;
        let lockdown = host.setting("sys/kernel/security/lockdown").unwrap_or_default();
        if lockdown.contains('[') && !lockdown.contains("[none]") {
            let reason = "kernel lockdown refuses register writes: use --backend perf, or boot without lockdown (Secure Boot sets it)";
            return Err(Fault::new(Status::Denied, reason));
        }
        let switch = "sys/module/msr/parameters/allow_writes";
        if host.setting(switch).as_deref() == Some("off") {
            return Err(Fault::new(
                Status::Denied,
                format!("run `echo on | {} /{switch}`: register writes are off", as_root("tee")),
            ));
        }
        Ok(())
    }

    /// Also frees the slots that a killed k10top left, and tells how many there were.
    pub fn new(host: Arc<Host>) -> Result<(Self, usize), Fault> {
        Self::check(&host)?;
        let claims = Claims::create(&host.root)
            .map_err(|error| Fault::new(Status::Error, format!("cannot use /run/k10top: {error}")))?;
        let freed = free_leftovers(&host);
        let keeper = Arc::new(Keeper {
            host: host.clone(),
            claims,
            has_global_enable: host.has_flag("perfmon_v2"),
            stranded: Mutex::default(),
        });
        Ok((Self { keeper, perf: Perf::new(host) }, freed))
    }
}

/// Takes neither an address nor a value from the file: it only clears a slot that still holds what was claimed.
fn clear(host: &Host, claims: &Claims, cpu: u32, slot: u8) -> Result<bool, Fault> {
    let Some(claimed) = claims.get(cpu, slot).filter(|claimed| !claimed.has(INTERRUPT)) else { return Ok(false) };
    let device = Device::open(host, cpu, true)?;
    if device.fetch(slot)? == claimed { device.write(device.control(slot), 0).map(|()| true) } else { Ok(false) }
}

fn free_leftovers(host: &Host) -> usize {
    let mut freed = 0;
    for (claims, _) in Claims::all(&host.root).filter(|(_, alive)| !alive) {
        let slots = host.topology.cpus.iter().flat_map(|cpu| (0..host.slots).map(|slot| (cpu.id, slot)));
        let is_left = |&(cpu, slot): &_| {
            claims.get(cpu, slot).is_some_and(|value| claims::owner(&host.root, cpu, slot, value) == Owner::Leftover)
        };
        let cleared: Vec<_> = slots.filter(is_left).map(|(cpu, slot)| clear(host, &claims, cpu, slot)).collect();
        freed += cleared.iter().filter(|&cleared| *cleared == Ok(true)).count();
        cleared.iter().all(Result::is_ok).then(|| claims.remove());
    }
    freed
}

impl Backend for Msr {
    fn name(&self) -> &'static str {
        "msr"
    }

    fn permit(&self, scope: &Scope, event: &Encoding, cpu: u32) -> Result<(), Fault> {
        match event.bank {
            _ if *scope != Scope::Cpus => {
                Err(Fault::unsupported("registers count CPUs, not processes; add -a, or use --backend perf"))
            }
            Bank::Software | Bank::Unit => self.perf.permit(scope, event, cpu),
            Bank::Raw => Ok(()),
            Bank::Clock if event.config[0] < CLOCKS.len() as u64 => Ok(()),
            Bank::Clock | Bank::Generic => {
                Err(Fault::unsupported("only the kernel knows its encoding; use --backend perf, or a raw code"))
            }
        }
    }

    fn room(&self, cpu: u32, _: bool) -> Room {
        let (host, mut room) = (&self.keeper.host, Room::default());
        // A CPU that cannot be read gets the usual plan, and reports its fault at each tick.
        let found = Device::open(host, cpu, false).and_then(|device| self.keeper.room(&device, true, &mut room));
        found.map_or_else(|_| Room::nominal(host, host.watchdog), |()| room)
    }

    fn open(&self, request: &Request) -> Result<Box<dyn Counter>, Fault> {
        self.keeper.reclaim(Some(request.cpus[0]));
        match request.events[0].bank {
            Bank::Software | Bank::Unit => self.perf.open(request),
            _ => Ok(Box::new(MsrGroup::open(self.keeper.clone(), request)?)),
        }
    }

    fn is_direct(&self) -> bool {
        true
    }
}
