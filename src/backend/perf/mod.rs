//! The perf back end: what this user may open, and which slots a core has free.

mod group;
mod members;
mod probe;
mod records;
mod switch_log;
mod trial;

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

pub use group::SPARE_DESCRIPTORS;
use group::{PerfGroup, open_fault};
use members::{filler, leader_attributes, member_attributes};
use nix::errno::Errno;
pub use probe::fit_slots_to_kernel;
pub use records::{Record, Task};
pub use switch_log::SwitchLog;

use super::{
    Backend, Bank, Counter, Encoding, Fault, FreeSlots, GroupRequest, OwnEvents, Scope, Survey,
    read_slots,
};
use crate::host::privilege::{Reach, explain};
use crate::host::{Host, affinity};
use crate::model::control::Owner;
use crate::model::{BackendKind, Mode, Status};
use crate::sys::perf::{self, Observed};

/// The bit of `/proc/sys/kernel/tainted` that a register write sets.
const TAINT_CPU_OUT_OF_SPEC: u64 = 1 << 2;

/// What the kernel said to each kind of event. Each is tried at the first need: the first event on
/// a task waits some 15 ms.
#[derive(Default)]
struct Permissions {
    cpus: OnceLock<Result<(), Fault>>,
    own_kernel_mode: OnceLock<Result<(), Fault>>,
    own_user_mode: OnceLock<Result<(), Fault>>,
}

pub struct PerfBackend {
    host: Arc<Host>,
    permissions: Permissions,
    is_watchdog_on: AtomicBool,
    /// Open on chips where flipping it moves events into slots that do not count them.
    watchdog_switch: Option<File>,
}

impl PerfBackend {
    pub fn new(host: Arc<Host>) -> Self {
        let mut watchdog_switch = None;
        if host.chip.is_wired() {
            watchdog_switch = File::open(host.root.join(Host::WATCHDOG)).ok();
        }
        Self {
            permissions: Permissions::default(),
            is_watchdog_on: host.is_watchdog_on.into(),
            watchdog_switch,
            host,
        }
    }

    fn allows(&self, reach: Reach) -> Result<(), Fault> {
        let answer = match reach {
            Reach::Cpus => &self.permissions.cpus,
            Reach::OwnKernelMode => &self.permissions.own_kernel_mode,
            Reach::OwnUserMode => &self.permissions.own_user_mode,
        };
        answer.get_or_init(|| self.ask_kernel(reach)).clone()
    }

    fn may_count_cpus(&self) -> bool {
        self.allows(Reach::Cpus).is_ok()
    }

    fn ask_kernel(&self, reach: Reach) -> Result<(), Fault> {
        let (observed, mode) = match reach {
            Reach::Cpus => (Observed::Cpu(affinity::current_cpu()), Mode::All),
            _ if self.may_count_cpus() => return Ok(()),
            Reach::OwnKernelMode => (Observed::THIS_THREAD, Mode::All),
            Reach::OwnUserMode => (Observed::THIS_THREAD, Mode::User),
        };
        let Err(error) = perf::open(
            leader_attributes(&Encoding::always_present(mode)),
            observed,
            None,
        ) else {
            return Ok(());
        };
        let status = if error == Errno::ENOSYS {
            Status::Unsupported
        } else {
            Status::Denied
        };
        Err(Fault::new(status, explain(&self.host, reach, error)))
    }

    /// A kernel that has `allow_writes` taints itself at any register write. Until then, looking
    /// would only interrupt the CPUs.
    fn may_have_register_writes(&self) -> bool {
        let taints = self
            .host
            .setting("proc/sys/kernel/tainted")
            .and_then(|flags| flags.parse::<u64>().ok());
        taints.is_none_or(|flags| flags & TAINT_CPU_OUT_OF_SPEC != 0)
            || self
                .host
                .setting("sys/module/msr/parameters/allow_writes")
                .is_none()
    }

    /// The lowest slot that a program has set through the registers, unknown to perf.
    fn lowest_slot_set_by_hand(&self, cpu: u32) -> Option<u8> {
        if !self.may_have_register_writes() {
            return None;
        }
        let slots = read_slots(&self.host, cpu, OwnEvents::default()).ok()?;
        let position = slots.iter().position(|slot| {
            matches!(slot.owner, Owner::Other | Owner::K10top) && !slot.control.is_from_perf()
        })?;
        Some(position as u8)
    }

    /// Whether a pinned group of `count` events runs on `cpu`. It displaces unpinned groups for a
    /// moment, so it fails only for slots that rotation would never yield.
    fn has_slots_for(&self, cpu: u32, count: usize) -> nix::Result<bool> {
        let event = filler(&self.host, cpu);
        let mut pinned = leader_attributes(&event);
        pinned.set_pinned(1);
        let leader = perf::open(pinned, Observed::Cpu(cpu), None)?;
        let mut members = Vec::new();
        for _ in 1..count {
            let Ok(member) =
                perf::open(member_attributes(&event), Observed::Cpu(cpu), Some(&leader))
            else {
                return Ok(false);
            };
            members.push(member);
        }
        perf::enable(&leader)?;
        // A pinned group that got no slots reads as empty.
        Ok(nix::unistd::read(&leader, &mut [0; 256])? > 0)
    }

    /// Takes out the slots that other programs hold with pinned events.
    fn remove_pinned(&self, cpu: u32, free: &mut FreeSlots) {
        let general = free
            .numbers
            .iter()
            .filter(|&&slot| self.host.is_general_slot(slot))
            .count();
        let usable = (1..=general)
            .rev()
            .find(|&count| self.has_slots_for(cpu, count) != Ok(false))
            .unwrap_or(0);
        // The general slots end the list. Pinned events are placed first, and so sit in the lowest
        // of them.
        let first_general = free.count() - general;
        free.numbers
            .drain(first_general..first_general + general - usable);
    }
}

impl Backend for PerfBackend {
    fn kind(&self) -> BackendKind {
        BackendKind::Perf
    }

    fn permit(&self, scope: &Scope, event: &Encoding, cpu: u32) -> Result<(), Fault> {
        self.allows(match scope {
            Scope::Process(_) if event.mode == Mode::User => Reach::OwnUserMode,
            Scope::Process(_) => Reach::OwnKernelMode,
            Scope::Cpus | Scope::Cgroup(_) => Reach::Cpus,
        })?;
        // The kernel takes any raw code, but not that of a fixed counter which it lacks.
        let has_own_counter =
            event.bank == Bank::Raw && event.need.is_none() && event.leader.is_none();
        if event.bank != Bank::Generic && !has_own_counter {
            return Ok(());
        }
        let observed = if self.may_count_cpus() {
            Observed::Cpu(cpu)
        } else {
            Observed::THIS_THREAD
        };
        match perf::open(leader_attributes(event), observed, None) {
            Err(Errno::ENOENT | Errno::EINVAL | Errno::EOPNOTSUPP) => Err(Fault::unsupported(
                "the kernel has no such event for this chip",
            )),
            _ => Ok(()),
        }
    }

    fn is_proven(&self, event: &Encoding) -> bool {
        // perf would overwrite a slot that another program has set through the registers.
        let set_by_hand = self.lowest_slot_set_by_hand(affinity::current_cpu());
        set_by_hand.is_none() && trial::counts_something(event)
    }

    fn free_slots(&self, cpu: u32, survey: Survey) -> FreeSlots {
        let is_watchdog_on = match survey {
            Survey::Quick => self.is_watchdog_on.load(Ordering::Relaxed),
            Survey::Probing => self.host.is_watchdog_on_now(),
        };
        let mut free = FreeSlots::nominal(&self.host, is_watchdog_on);
        if let Some(set_by_hand) = self.lowest_slot_set_by_hand(cpu) {
            // perf fills slots upwards without looking, so we stay below. A probe beside our own
            // group could reach that slot.
            free.numbers.retain(|&slot| slot < set_by_hand);
        } else if survey == Survey::Probing && self.may_count_cpus() {
            self.remove_pinned(cpu, &mut free);
        }
        free
    }

    fn open(&self, request: &GroupRequest) -> Result<Box<dyn Counter>, Fault> {
        Ok(Box::new(PerfGroup::open(&self.host, request)?))
    }

    fn open_switch_log(&self, cpu: u32, ring_bytes: usize) -> Result<SwitchLog, Fault> {
        SwitchLog::open(cpu, ring_bytes).map_err(|error| open_fault(error, &Scope::Cpus))
    }

    fn descriptors(&self, request: &GroupRequest) -> usize {
        PerfGroup::descriptors(&self.host, request)
    }

    fn have_slots_shifted(&self) -> bool {
        let Some(switch) = &self.watchdog_switch else {
            return false;
        };
        let mut digit = [0];
        if switch.read_exact_at(&mut digit, 0).is_err() {
            return false;
        }
        let is_on = digit != *b"0";
        self.is_watchdog_on.swap(is_on, Ordering::Relaxed) != is_on
    }
}
