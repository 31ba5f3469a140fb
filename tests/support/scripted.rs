//! A back end whose counts follow a script, and whose slots a test can take away.

use std::sync::{Arc, Mutex, MutexGuard};

use k10top::backend::{
    Backend, Bank, Counter, Encoding, Fault, FreeSlots, GroupRequest, Scope, Survey, Times,
};
use k10top::host::clock::Clock;
use k10top::model::control::{AMD_CYCLES, INSTRUCTIONS};
use k10top::model::{BackendKind, Nanos, Status};

/// The slots of a Zen 4 beside its watchdog.
const SLOTS: std::ops::Range<u8> = 1..6;
/// The `config` of these events of the `msr` PMU.
const TSC: u64 = 0;
const MPERF: u64 = 2;

/// An event's count on a CPU over some time.
pub type Script = fn(u32, &Encoding, Nanos) -> u64;

/// CPU 1 is busy at 3 GHz with an IPC of 2, and the others a fiftieth as busy with an IPC of 0.5.
pub fn one_busy(cpu: u32, event: &Encoding, time: Nanos) -> u64 {
    let busy = if cpu == 1 { time } else { time / 50 };
    let cycles = 3 * busy;
    let code = event.config.main;
    if event.bank == Bank::Clock {
        match code {
            TSC => 2 * time,
            MPERF => 2 * busy,
            _ => cycles,
        }
    } else if code == u64::from(AMD_CYCLES) {
        cycles
    } else if code == u64::from(INSTRUCTIONS) {
        if cpu == 1 { 2 * cycles } else { cycles / 2 }
    } else {
        let noise = (busy ^ code ^ u64::from(cpu)).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        busy / 100 + noise % (busy / 100 + 1)
    }
}

/// What a test can change while the counters run, and what it can learn of them.
#[derive(Default)]
pub struct Conditions {
    /// Other programs have pinned events in so many slots.
    pub pinned_slots: u8,
    /// Other programs' groups take turns with ours, which run for this share of the time.
    pub running_share: Option<f64>,
    /// The next read fails with this status.
    pub next_read: Option<Status>,
    pub counting_groups: usize,
    pub wrap_checks: usize,
}

#[derive(Clone)]
pub struct Scripted {
    pub kind: BackendKind,
    script: Script,
    clock: Arc<dyn Clock>,
    conditions: Arc<Mutex<Conditions>>,
}

impl Scripted {
    pub fn new(script: Script, clock: Arc<dyn Clock>) -> Self {
        Self {
            kind: BackendKind::Perf,
            script,
            clock,
            conditions: Arc::default(),
        }
    }

    pub fn conditions(&self) -> MutexGuard<'_, Conditions> {
        self.conditions.lock().unwrap()
    }

    fn unpinned_slots(&self) -> FreeSlots {
        FreeSlots::of(SLOTS.start + self.conditions().pinned_slots..SLOTS.end)
    }
}

impl Backend for Scripted {
    fn kind(&self) -> BackendKind {
        self.kind
    }

    fn permit(&self, _: &Scope, _: &Encoding, _: u32) -> Result<(), Fault> {
        Ok(())
    }

    /// As with perf, only a probe finds pinned events.
    fn free_slots(&self, _: u32, survey: Survey) -> FreeSlots {
        match survey {
            Survey::Quick => FreeSlots::of(SLOTS),
            Survey::Probing => self.unpinned_slots(),
        }
    }

    fn open(&self, request: &GroupRequest) -> Result<Box<dyn Counter>, Fault> {
        Ok(Box::new(ScriptedGroup {
            backend: self.clone(),
            cpu: request.cpus[0],
            events: request.events.clone(),
            unread_since: 0,
            is_counting: false,
        }))
    }
}

struct ScriptedGroup {
    backend: Scripted,
    cpu: u32,
    events: Vec<Encoding>,
    unread_since: Nanos,
    is_counting: bool,
}

impl Counter for ScriptedGroup {
    fn start(&mut self) -> Result<(), Fault> {
        self.unread_since = self.backend.clock.now();
        self.is_counting = true;
        self.backend.conditions().counting_groups += 1;
        Ok(())
    }

    fn stop(&mut self) {
        if std::mem::take(&mut self.is_counting) {
            self.backend.conditions().counting_groups -= 1;
        }
    }

    fn read(&mut self, counts: &mut [u64]) -> Result<Times, Fault> {
        let slots_needed = self
            .events
            .iter()
            .filter(|event| event.need.is_some())
            .count();
        let fits = slots_needed <= self.backend.unpinned_slots().count();
        let mut conditions = self.backend.conditions();
        if let Some(status) = conditions.next_read.take() {
            return Err(status.into());
        }
        let now = self.backend.clock.now();
        let enabled = now - std::mem::replace(&mut self.unread_since, now);
        let share = if fits {
            conditions.running_share.unwrap_or(1.0)
        } else {
            0.0
        };
        let running = (enabled as f64 * share) as Nanos;
        for (count, event) in counts.iter_mut().zip(&self.events) {
            *count = (self.backend.script)(self.cpu, event, running);
        }
        Ok(Times { enabled, running })
    }

    fn keep_up(&mut self) {
        self.backend.conditions().wrap_checks += 1;
    }
}

impl Drop for ScriptedGroup {
    fn drop(&mut self) {
        self.stop();
    }
}
