//! The machine as a stream describes it.

use serde::{Deserialize, Serialize};

use super::{Mode, is_default};

/// A kind of row: a CPU, or something that CPUs share.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    #[default]
    Cpu,
    Core,
    L2,
    L3,
    Node,
    Socket,
    /// A memory controller.
    Umc,
}

impl Level {
    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Core => "core",
            Self::L2 => "l2",
            Self::L3 => "l3",
            Self::Node => "node",
            Self::Socket => "socket",
            Self::Umc => "umc",
        }
    }

    pub fn row_id(self, number: u32) -> String {
        let dash = if matches!(self, Self::L2 | Self::L3) {
            "-"
        } else {
            ""
        };
        format!("{}{dash}{number}", self.name())
    }
}

/// Whether the threads of a process share a row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TaskLevel {
    #[default]
    Process,
    Thread,
}

/// What a row is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum By {
    Cpus(Level),
    Tasks(TaskLevel),
}

impl Default for By {
    fn default() -> Self {
        Self::Cpus(Level::Cpu)
    }
}

impl By {
    pub fn name(self) -> &'static str {
        match self {
            Self::Cpus(level) => level.name(),
            Self::Tasks(TaskLevel::Process) => "process",
            Self::Tasks(TaskLevel::Thread) => "thread",
        }
    }

    /// How CPUs are grouped where they are shown all the same.
    pub fn level(self) -> Level {
        match self {
            Self::Cpus(level) => level,
            Self::Tasks(_) => Level::Cpu,
        }
    }

    pub fn tasks(self) -> Option<TaskLevel> {
        match self {
            Self::Cpus(_) => None,
            Self::Tasks(level) => Some(level),
        }
    }
}

/// The two kinds of core of a hybrid chip.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CoreKind {
    #[serde(rename = "P")]
    Performance,
    #[serde(rename = "E")]
    Efficiency,
}

impl CoreKind {
    pub fn letter(self) -> &'static str {
        match self {
            Self::Performance => "P",
            Self::Efficiency => "E",
        }
    }
}

/// A logical CPU and the numbers of what it belongs to. An offline CPU may not reveal them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cpu {
    pub id: u32,
    pub core: Option<u32>,
    pub l2: Option<u32>,
    pub l3: Option<u32>,
    pub node: Option<u32>,
    pub socket: Option<u32>,
    /// Only on a hybrid chip.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<CoreKind>,
    /// It has been offline since the start, as siblings are under `nosmt`, so `all` does not miss
    /// it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub never_online: bool,
}

impl Cpu {
    pub fn at(&self, level: Level) -> Option<u32> {
        match level {
            Level::Cpu => Some(self.id),
            Level::Core => self.core,
            Level::L2 => self.l2,
            Level::L3 => self.l3,
            Level::Node => self.node,
            Level::Socket | Level::Umc => self.socket,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    /// The catalogue's name for the chip, such as `k10`.
    pub chip: String,
    pub model: String,
    pub host: String,
    pub kernel: String,
    /// The watched CPUs, by rising number.
    pub cpus: Vec<Cpu>,
}

impl Machine {
    pub fn cpu_ids(&self) -> Vec<u32> {
        self.cpus.iter().map(|cpu| cpu.id).collect()
    }

    /// Where CPU number `id` stands in `cpus`.
    pub fn position(&self, id: u32) -> Option<usize> {
        self.cpus.binary_search_by_key(&id, |cpu| cpu.id).ok()
    }
}

/// The two ways to count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum BackendKind {
    #[default]
    Perf,
    /// k10top programs the slots itself.
    Msr,
}

impl BackendKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Perf => "perf",
            Self::Msr => "msr",
        }
    }
}

/// What holds for a whole stream.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub machine: Machine,
    pub backend: BackendKind,
    pub mode: Mode,
    /// Wall-clock time of the start, in microseconds since 1970.
    pub started_us: u64,
    /// The command, process or cgroup that is followed.
    pub target: Option<String>,
    /// How the intervals were asked to be printed, so that a replay prints the same.
    pub by: By,
    #[serde(default, skip_serializing_if = "is_default")]
    pub top: Option<usize>,
    pub timestamps: bool,
    /// Its intervals tell who ran.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_tasks: bool,
    /// Idle CPUs are kept spinning while only kernel mode counts.
    pub soak: bool,
}
