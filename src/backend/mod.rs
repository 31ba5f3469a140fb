//! The boundary between plans and counters, and the two ways to count: perf and direct registers.

mod claims;
mod msr;
mod msr_group;
mod perf;
mod perf_group;
mod registers;

use std::path::PathBuf;

pub use msr::Msr;
use nix::sys::resource::{Resource, getrlimit};
pub use perf::Perf;
pub use perf_group::SPARE_DESCRIPTORS;
pub use registers::{Ours, inspect};

use crate::host::Host;
use crate::model::control::Control;
use crate::model::{Cause, Mode, Status};
use crate::slots::{self, Need};

/// Whose events are counted.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Scope {
    #[default]
    Cpus,
    /// A process with its threads and later children, or a launched command with all that it starts.
    Process(i32),
    Cgroup(PathBuf),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bank {
    /// A core slot. Its `config` is the event bits of the control register.
    Raw,
    /// A core slot, with an event that the kernel chooses.
    Generic,
    /// TSC, APERF and the like, which take no slot.
    Clock,
    Software,
    Unit,
}

/// An event as one PMU takes it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Encoding {
    pub bank: Bank,
    /// perf's number for the PMU.
    pub kind: u32,
    pub config: [u64; 3],
    pub mode: Mode,
    /// `None` if it takes no slot.
    pub need: Option<Need>,
    /// The `config` of an event that must lead its group: Intel's `slots`, for the top-down shares.
    pub leader: Option<u64>,
}

impl Encoding {
    /// An event that every kernel has, for finding out what a user may do.
    pub fn dummy(mode: Mode) -> Self {
        Self { bank: Bank::Software, kind: 1, config: [0; 3], mode, need: None, leader: None }
    }

    /// The nanoseconds for which a target runs. They are the same in any mode, and any user may count user mode.
    pub fn task_clock() -> Self {
        Self { config: [1, 0, 0], ..Self::dummy(Mode::User) }
    }

    pub fn code(&self) -> Option<u64> {
        (self.bank == Bank::Raw).then_some(self.config[0])
    }

    pub fn control(&self) -> Option<Control> {
        self.code().map(|code| Control::counting(code, self.mode))
    }
}

/// What a bank of slots has left.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Room {
    /// Most preferred first.
    pub free: Vec<u8>,
    /// Slots of other programs that may be read, with their control values.
    pub shareable: Vec<(u8, u64)>,
}

impl Room {
    /// With nobody but the watchdog. perf fills Intel's fixed counters first, and general ones upwards.
    pub fn nominal(host: &Host, watchdog: bool) -> Self {
        let mut free: Vec<u8> =
            slots::numbers(host.all_slots()).filter(|&slot| !watchdog || slot != host.watchdog_slot()).collect();
        free.sort_by_key(|&slot| slot < host.slots);
        Self { free, shareable: Vec::new() }
    }

    /// A slot for each event that takes one, or the places of the events that compete.
    pub fn assign(&self, events: &[Encoding]) -> Result<Vec<Option<u8>>, Vec<usize>> {
        let need = |(place, event): (usize, &Encoding)| {
            let same = self.shareable.iter().filter(|(_, control)| Some(Control(*control)) == event.control());
            Some((place, Need { shared: same.map(|(slot, _)| 1 << slot).sum(), ..event.need? }))
        };
        let (places, needs): (Vec<usize>, Vec<Need>) = events.iter().enumerate().filter_map(need).unzip();
        let assigned = slots::assign(&needs, &self.free);
        let mut assigned =
            assigned.map_err(|competing| competing.iter().map(|&at| places[at]).collect::<Vec<_>>())?.into_iter();
        Ok(events.iter().map(|event| event.need.and_then(|_| assigned.next())).collect())
    }
}

/// One group to open.
#[derive(Clone, Debug)]
pub struct Request<'a> {
    pub scope: &'a Scope,
    /// The one CPU to count; for a cgroup, all that it is counted on.
    pub cpus: &'a [u32],
    /// For a northbridge event in a core slot: the node's CPUs.
    pub node: &'a [u32],
    /// For a process: the threads to open it on. Those that they start later inherit it.
    pub threads: &'a [i32],
    pub events: Vec<Encoding>,
    /// Where the plan expects them, among `room`.
    pub slots: &'a [Option<u8>],
    pub room: &'a Room,
    /// The process has not reached its `exec`, and counting is to start there.
    pub at_exec: bool,
}

/// Why something is not counted: the status that values get, and the cause with its remedy.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{reason}")]
pub struct Fault {
    pub status: Status,
    pub reason: String,
    /// What the stream is to say, where the status alone does not tell.
    pub cause: Option<Cause>,
    /// The limit on open files was reached. Only the owner of all groups can tell how many are needed.
    pub is_out_of_files: bool,
}

impl Fault {
    pub fn new(status: Status, reason: impl Into<String>) -> Self {
        Self { status, reason: reason.into(), cause: None, is_out_of_files: false }
    }

    pub fn caused(status: Status, cause: Cause) -> Self {
        Self { cause: Some(cause), ..status.into() }
    }

    /// The user has been told, and only the stream has yet to be.
    pub fn without_reason(self) -> Self {
        Self { reason: String::new(), ..self }
    }

    /// The cause and the remedy. `files_needed` is asked only if files are what was lacking.
    pub fn explain(self, files_needed: impl FnOnce() -> usize) -> String {
        if !self.is_out_of_files {
            return self.reason;
        }
        let limit = getrlimit(Resource::RLIMIT_NOFILE).map_or(0, |(soft, _)| soft);
        let needed = files_needed();
        format!(
            "the counters need {needed} open files, and the limit is {limit}: raise it with `ulimit -n {needed}` \
             (above the hard limit, as root), or watch fewer CPUs with -C"
        )
    }

    fn out_of_files() -> Self {
        Self { is_out_of_files: true, ..Status::Error.into() }
    }

    pub fn unsupported(reason: impl Into<String>) -> Self {
        Self::new(Status::Unsupported, reason)
    }
}

impl From<Status> for Fault {
    fn from(status: Status) -> Self {
        Self::new(status, "")
    }
}

/// In nanoseconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Times {
    pub enabled: u64,
    pub running: u64,
}

/// An open group. Dropping it gives back all that it holds.
pub trait Counter: Send {
    fn start(&mut self) -> Result<(), Fault>;

    /// Frees the slots. What was counted can still be read.
    fn stop(&mut self);

    /// Writes what each event counted since the last read. After the status `waiting` nothing is lost and it may be
    /// read again; after any other fault it must be dropped.
    fn read(&mut self, counts: &mut [u64]) -> Result<Times, Fault>;

    /// Called every [`WRAP_CHECK`] of a long interval, for counters that must be looked at before they wrap.
    fn keep_up(&mut self) {}
}

/// A 48-bit counter cannot wrap twice in many times this long.
pub const WRAP_CHECK: std::time::Duration = std::time::Duration::from_secs(10);

pub trait Backend: Send + Sync {
    fn name(&self) -> &'static str;

    /// Whether this user can count the event here. `cpu` is one that has its PMU.
    fn permit(&self, scope: &Scope, event: &Encoding, cpu: u32) -> Result<(), Fault>;

    /// What a core has left, our own slots included. With `probe`, it may try out counters to learn that.
    fn room(&self, cpu: u32, probe: bool) -> Room;

    fn open(&self, request: &Request) -> Result<Box<dyn Counter>, Fault>;

    /// How many descriptors `open` takes, at most.
    fn descriptors(&self, request: &Request) -> usize {
        request.events.len() + request.node.len()
    }

    /// Whether it programs the slots itself, so that software events cannot join their group.
    fn is_direct(&self) -> bool {
        false
    }

    /// Whether events may have moved, since the last call, into slots where they count nothing.
    fn shifted(&self) -> bool {
        false
    }
}

/// For `--chip`: a machine that is not here, on which everything is allowed and nothing counts.
pub struct Absent(pub Room);

impl Backend for Absent {
    fn name(&self) -> &'static str {
        "none"
    }

    fn permit(&self, _: &Scope, _: &Encoding, _: u32) -> Result<(), Fault> {
        Ok(())
    }

    fn room(&self, _: u32, _: bool) -> Room {
        self.0.clone()
    }

    fn open(&self, _: &Request) -> Result<Box<dyn Counter>, Fault> {
        Err(Fault::unsupported("this is another machine's chip"))
    }
}
