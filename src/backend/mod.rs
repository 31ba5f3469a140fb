//! The boundary between plans and counters, and the two ways to count: perf and direct registers.

mod claims;
mod device;
mod encoding;
mod fault;
mod free_slots;
mod msr;
mod owners;
mod perf;
mod stretches;

use std::path::PathBuf;

pub use encoding::{Bank, Config, Encoding};
pub use fault::Fault;
pub use free_slots::{FreeSlots, SharedSlot};
pub use msr::MsrBackend;
pub use owners::{OwnEvents, read_slots};
pub use perf::{PerfBackend, Record, SPARE_DESCRIPTORS, SwitchLog, Task, fit_slots_to_kernel};
pub use stretches::Stretches;

use crate::model::{BackendKind, Nanos, SECOND, Status};

/// Whose events are counted.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Scope {
    #[default]
    Cpus,
    /// A process with its threads and later children, or a launched command with all that it
    /// starts.
    Process(i32),
    Cgroup(PathBuf),
}

/// When a group that has been started begins to count.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Start {
    Now,
    /// The process has yet to reach its `exec`.
    AtExec,
}

/// How far a back end may go to learn which slots are free.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Survey {
    /// It assumes what it cannot read.
    Quick,
    /// It may try out counters, which disturbs other programs' for a moment.
    Probing,
}

/// One group to open.
#[derive(Clone, Debug)]
pub struct GroupRequest<'a> {
    pub scope: &'a Scope,
    /// The one CPU to count; for a cgroup, all that it is counted on.
    pub cpus: &'a [u32],
    /// For a northbridge event in a core slot: the node's CPUs.
    pub node: &'a [u32],
    /// For a process: the threads to open it on. Those that they start later inherit it.
    pub threads: &'a [i32],
    pub events: Vec<Encoding>,
    /// Where the plan expects them, among `free_slots`.
    pub slots: &'a [Option<u8>],
    pub free_slots: &'a FreeSlots,
    pub start: Start,
}

/// How long a group should have counted since it was last read, and how long it had its slots.
#[derive(Clone, Copy, Debug, Default)]
pub struct Times {
    pub enabled: Nanos,
    pub running: Nanos,
}

/// An open group. Dropping it gives back all that it holds.
pub trait Counter: Send {
    fn start(&mut self) -> Result<(), Fault>;

    /// Frees the slots. What was counted can still be read.
    fn stop(&mut self);

    /// Writes what each event counted since the last read. After the status `waiting` nothing is
    /// lost and it may be read again; after any other fault it must be dropped.
    fn read(&mut self, counts: &mut [u64]) -> Result<Times, Fault>;

    /// Called every [`WRAP_CHECK`] of a long interval, for counters that must be looked at before
    /// they wrap.
    fn keep_up(&mut self) {}

    /// Makes a CPU's group write its totals into the log at each context switch. `None` ends that.
    fn log_switches(&mut self, _log: Option<&SwitchLog>) -> Result<(), Fault> {
        Err(Status::Unsupported.into())
    }

    /// What turns those totals into counts.
    fn stretches(&mut self) -> Option<&mut Stretches> {
        None
    }
}

/// A 48-bit counter cannot come full circle in many times this long.
pub const WRAP_CHECK: Nanos = 10 * SECOND;

/// A way to count events.
pub trait Backend: Send + Sync {
    fn kind(&self) -> BackendKind;

    /// Whether this user can count the event here. `cpu` is one that has its PMU.
    fn permit(&self, scope: &Scope, event: &Encoding, cpu: u32) -> Result<(), Fault>;

    /// Whether an event of a core has been seen to count here. It is asked only in a virtual
    /// machine, and may run a short trial.
    fn is_proven(&self, _event: &Encoding) -> bool {
        true
    }

    /// The slots of a core that are free or our own.
    fn free_slots(&self, cpu: u32, survey: Survey) -> FreeSlots;

    fn open(&self, request: &GroupRequest) -> Result<Box<dyn Counter>, Fault>;

    fn open_switch_log(&self, _cpu: u32, _ring_bytes: usize) -> Result<SwitchLog, Fault> {
        Err(Status::Unsupported.into())
    }

    /// How many descriptors `open` takes, at most.
    fn descriptors(&self, request: &GroupRequest) -> usize {
        request.events.len() + request.node.len()
    }

    /// Whether events may have moved, since the last call, into slots where they count nothing.
    fn have_slots_shifted(&self) -> bool {
        false
    }

    /// Whether it writes the registers itself. It then knows each event's slot, counts CPUs only,
    /// and cannot take software events into a group.
    fn programs_slots(&self) -> bool {
        self.kind() == BackendKind::Msr
    }
}

/// For `--chip`: a machine that is not here, on which everything is allowed and nothing counts.
pub struct AbsentBackend(pub FreeSlots);

impl Backend for AbsentBackend {
    fn kind(&self) -> BackendKind {
        BackendKind::Perf
    }

    fn permit(&self, _: &Scope, _: &Encoding, _: u32) -> Result<(), Fault> {
        Ok(())
    }

    fn free_slots(&self, _: u32, _: Survey) -> FreeSlots {
        self.0.clone()
    }

    fn open(&self, _: &GroupRequest) -> Result<Box<dyn Counter>, Fault> {
        Err(Fault::unsupported("this is another machine's chip"))
    }
}
