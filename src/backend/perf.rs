//! The perf back end: what this user may open, and how much room a core has.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use nix::errno::Errno;

use super::perf_group::{PerfGroup, attributes, filler};
use super::{Backend, Bank, Counter, Encoding, Fault, Ours, Request, Room, Scope, inspect};
use crate::host::Host;
use crate::host::privilege::{Reach, explain};
use crate::model::control::{INTERRUPT, Owner};
use crate::model::{Mode, Status};
use crate::sys::perf::{self, Subject};

pub struct Perf {
    host: Arc<Host>,
    /// By `Reach`. Tried at the first need: the first event on a task waits some 15 ms for the kernel.
    access: [OnceLock<Result<(), Fault>>; 3],
    watchdog: AtomicBool,
    /// The watchdog's switch, on chips where flipping it moves events into slots that do not count them.
    switch: Option<File>,
}

impl Perf {
    pub fn new(host: Arc<Host>) -> Self {
        let switch = host.chip.is_wired().then(|| File::open(host.root.join(Host::WATCHDOG)).ok()).flatten();
        Self { switch, watchdog: host.watchdog.into(), host, access: Default::default() }
    }

    pub fn allows(&self, reach: Reach) -> Result<(), Fault> {
        let find_out = || {
            if reach != Reach::Cpus && self.allows(Reach::Cpus).is_ok() {
                return Ok(());
            }
            let own_cpu = nix::sched::sched_getcpu().unwrap_or(0) as u32;
            let subject = if reach == Reach::Cpus { Subject::Cpu(own_cpu) } else { Subject::Thread(0) };
            let mode = if reach == Reach::OwnUserMode { Mode::User } else { Mode::All };
            perf::open(attributes(&Encoding::dummy(mode), true), subject, None).map(drop).map_err(|error| {
                Fault::new(
                    if error == Errno::ENOSYS { Status::Unsupported } else { Status::Denied },
                    explain(&self.host, reach, error),
                )
            })
        };
        self.access[reach as usize].get_or_init(find_out).clone()
    }

    /// A kernel that has `allow_writes` taints itself at any register write. Until then, looking would only
    /// interrupt the CPUs.
    fn may_be_set_by_hand(&self) -> bool {
        let taints = self.host.setting("proc/sys/kernel/tainted").and_then(|flags| flags.parse::<u64>().ok());
        taints.is_none_or(|flags| flags & 4 != 0)
            || self.host.setting("sys/module/msr/parameters/allow_writes").is_none()
    }

    /// Whether a pinned group of `count` events runs on `cpu`. It displaces other unpinned groups for a moment, so
    /// it fails only for slots that rotation would never yield.
    fn holds(&self, cpu: u32, count: usize) -> nix::Result<bool> {
        let event = filler(&self.host, cpu);
        let mut first = attributes(&event, true);
        first.set_pinned(1);
        let leader = perf::open(first, Subject::Cpu(cpu), None)?;
        let members = (1..count).map(|_| perf::open(attributes(&event, false), Subject::Cpu(cpu), Some(&leader)));
        let Ok(_members) = members.collect::<nix::Result<Vec<_>>>() else { return Ok(false) };
        perf::switch(&leader, true)?;
        Ok(nix::unistd::read(&leader, &mut [0; 256])? > 0)
    }
}

impl Backend for Perf {
    fn name(&self) -> &'static str {
        "perf"
    }

    fn permit(&self, scope: &Scope, event: &Encoding, cpu: u32) -> Result<(), Fault> {
        self.allows(match scope {
            Scope::Process(_) if event.mode == Mode::User => Reach::OwnUserMode,
            Scope::Process(_) => Reach::OwnKernelMode,
            Scope::Cpus | Scope::Cgroup(_) => Reach::Cpus,
        })?;
        let subject = if self.allows(Reach::Cpus).is_ok() { Subject::Cpu(cpu) } else { Subject::Thread(0) };
        match (event.bank == Bank::Generic).then(|| perf::open(attributes(event, true), subject, None)) {
            Some(Err(Errno::ENOENT | Errno::EINVAL | Errno::EOPNOTSUPP)) => {
                Err(Fault::unsupported("the kernel has no such event for this chip"))
            }
            _ => Ok(()),
        }
    }

    fn room(&self, cpu: u32, probe: bool) -> Room {
        let mut room = Room::nominal(
            &self.host,
            if probe { self.host.watchdog_now() } else { self.watchdog.load(Ordering::Relaxed) },
        );
        // perf fills slots upwards without looking, so stay below any that another program set by hand.
        let slots = self
            .may_be_set_by_hand()
            .then(|| inspect(&self.host, cpu, &Ours::default()).ok())
            .flatten()
            .unwrap_or_default();
        let by_hand = slots
            .iter()
            .position(|slot| matches!(slot.owner, Owner::Other | Owner::K10top) && !slot.control.has(INTERRUPT));
        room.free.retain(|&slot| by_hand.is_none_or(|held| usize::from(slot) < held));
        // A probe beside our own group could reach that slot.
        if probe && by_hand.is_none() && self.allows(Reach::Cpus).is_ok() {
            let general = room.free.iter().filter(|&&slot| slot < self.host.slots).count();
            let fits = (1..=general).rev().find(|&count| self.holds(cpu, count) != Ok(false)).unwrap_or(0);
            // Pinned users come first, and so sit in the lowest slots.
            room.free.drain(room.free.len() - general..room.free.len() - fits);
        }
        room
    }

    fn open(&self, request: &Request) -> Result<Box<dyn Counter>, Fault> {
        Ok(Box::new(PerfGroup::open(&self.host, request)?))
    }

    fn descriptors(&self, request: &Request) -> usize {
        PerfGroup::descriptors(&self.host, request)
    }

    fn shifted(&self) -> bool {
        let mut value = [0];
        self.switch.as_ref().is_some_and(|switch| switch.read_exact_at(&mut value, 0).is_ok())
            && self.watchdog.swap(value != *b"0", Ordering::Relaxed) != (value != *b"0")
    }
}
