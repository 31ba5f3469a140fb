//! The msr back end: programs core slots itself. Software events and shared banks still go through
//! perf.

mod group;
mod registry;

use std::sync::Arc;

use group::MsrGroup;
use registry::{OwnSlots, SlotRegistry};

use super::device::{Access, Device, clock_register};
use super::{
    Backend, Bank, Counter, Encoding, Fault, FreeSlots, GroupRequest, PerfBackend, Scope, Survey,
};
use crate::host::privilege::as_root;
use crate::host::{Host, Pmu, affinity};
use crate::model::{BackendKind, Status};

pub struct MsrBackend {
    registry: Arc<SlotRegistry>,
    perf: PerfBackend,
}

impl MsrBackend {
    /// Whether this user could use it. It writes nothing.
    pub fn check(host: &Host) -> Result<(), Fault> {
        // Some hypervisors fault on the registers, and others accept all and count nothing.
        if host.is_virtual() && host.core_pmus().all(Pmu::is_assumed) {
            return Err(Fault::unsupported(
                "this virtual machine has no counter registers; enable its virtual PMU",
            ));
        }
        Device::open(host, affinity::current_cpu(), Access::ReadWrite)?;
        // The file lists all levels, with the active one in brackets.
        let lockdown = host
            .setting("sys/kernel/security/lockdown")
            .unwrap_or_default();
        if lockdown.contains('[') && !lockdown.contains("[none]") {
            return Err(Fault::new(
                Status::Denied,
                "kernel lockdown refuses register writes: use --backend perf, or boot without \
                 lockdown (Secure Boot sets it)",
            ));
        }
        let switch = "sys/module/msr/parameters/allow_writes";
        if host.setting(switch).as_deref() == Some("off") {
            return Err(Fault::new(
                Status::Denied,
                format!(
                    "run `echo on | {} /{switch}`: register writes are off",
                    as_root("tee")
                ),
            ));
        }
        Ok(())
    }

    pub fn new(host: Arc<Host>) -> Result<Self, Fault> {
        Self::check(&host)?;
        Ok(Self {
            registry: Arc::new(SlotRegistry::new(host.clone())?),
            perf: PerfBackend::new(host),
        })
    }

    /// Frees the slots that a killed k10top left, and tells how many there were.
    pub fn free_leftovers(&self) -> usize {
        registry::free_leftovers(&self.registry.host)
    }
}

impl Backend for MsrBackend {
    fn kind(&self) -> BackendKind {
        BackendKind::Msr
    }

    fn permit(&self, scope: &Scope, event: &Encoding, cpu: u32) -> Result<(), Fault> {
        if *scope != Scope::Cpus {
            return Err(Fault::unsupported(
                "registers count CPUs, not processes; add -a, or use --backend perf",
            ));
        }
        match event.bank {
            Bank::Software | Bank::Unit => self.perf.permit(scope, event, cpu),
            Bank::Raw => Ok(()),
            Bank::Clock if clock_register(event.config.main).is_some() => Ok(()),
            Bank::Clock | Bank::Generic => Err(Fault::unsupported(
                "only the kernel knows its encoding; use --backend perf, or a raw code",
            )),
        }
    }

    /// A trial would go through perf, which overwrites slots that it does not know of.
    fn is_proven(&self, _: &Encoding) -> bool {
        false
    }

    fn free_slots(&self, cpu: u32, _: Survey) -> FreeSlots {
        let host = &self.registry.host;
        let mut free = FreeSlots::default();
        let read = Device::open(host, cpu, Access::ReadOnly).and_then(|device| {
            self.registry
                .read_free_slots(&device, OwnSlots::AreFree, &mut free)
        });
        match read {
            Ok(()) => free,
            // A CPU that cannot be read gets the usual plan, and reports its fault at each tick.
            Err(_) => FreeSlots::nominal(host, host.is_watchdog_on),
        }
    }

    fn open(&self, request: &GroupRequest) -> Result<Box<dyn Counter>, Fault> {
        self.registry.free_stranded(Some(request.cpus[0]));
        match request.events[0].bank {
            Bank::Software | Bank::Unit => self.perf.open(request),
            Bank::Raw | Bank::Generic | Bank::Clock => {
                Ok(Box::new(MsrGroup::open(self.registry.clone(), request)?))
            }
        }
    }
}
