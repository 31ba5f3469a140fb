//! A plan: which events are counted where, in which turns, and what is derived from them.

use serde::{Deserialize, Serialize};
use typed_index_collections::TiVec;

use super::{Domain, EventId, GroupId, Level, MetricId, PlanId, SourceId, Status, is_default};

/// The privilege filter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    All,
    User,
    Kernel,
}

impl Mode {
    pub fn name(self) -> &'static str {
        match self {
            Self::All => "all",
            Self::User => "user",
            Self::Kernel => "kernel",
        }
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::All => "user+kernel",
            Self::User => "user only",
            Self::Kernel => "kernel only",
        }
    }
}

/// Which value a preset is about: the one that charts follow and narrow screens keep.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Lead {
    /// The first metric.
    #[default]
    First,
    Usage,
    /// The largest of the metrics whose names start with this.
    Largest(String),
    /// The metrics are shares of one whole.
    Stack,
}

/// What an event means to the code that derives clocks and checks counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    #[default]
    Other,
    Cycles,
    Instructions,
    Aperf,
    Mperf,
    Tsc,
    TaskClock,
    /// Its count is the wall time, whatever was read.
    Duration,
}

/// An event that a plan counts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PlanEvent {
    pub name: String,
    /// The spec that the name stands for on this chip.
    pub spec: String,
    /// The event bits of a core slot's control register, where they are known.
    pub code: Option<u64>,
    pub mode: Mode,
    /// A formula across domains joins its events by their times.
    pub domain: Domain,
    pub role: Role,
    /// What a formula multiplies the count by.
    pub scale: f64,
    /// It feeds no metric, so its rate gets a column.
    pub column: bool,
    /// This machine or user cannot count it, so it has this status and never a number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refusal: Option<Status>,
    /// A hypervisor may filter it: its zeros are believed only once it has counted something.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unproven: bool,
    /// False while it has fitted in no turn.
    pub shown: bool,
}

/// A metric that a plan shows, with the formula chosen for this machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PlanMetric {
    pub name: String,
    pub label: String,
    pub formula: String,
    pub about: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub thresholds: Thresholds,
    /// Its operands are too many for one turn, so it is estimated from a whole round.
    pub spread: bool,
    /// False while it has fitted in no turn.
    pub shown: bool,
}

/// The values past which a metric deserves attention.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Thresholds {
    pub high: Option<f64>,
    pub low: Option<f64>,
}

/// What the target's row is called.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TargetName {
    /// That of a program, of a process or of a cgroup's folder.
    pub name: String,
    /// A cgroup has none.
    pub pids: Vec<i32>,
}

/// What a source counts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Place {
    Cpu(u32),
    /// A counter bank that `cpus` share.
    Unit {
        level: Level,
        number: u32,
        cpus: Vec<u32>,
    },
    Target,
}

impl Place {
    pub fn is_target(&self) -> bool {
        *self == Self::Target
    }

    /// Whether it is a CPU or a unit, whatever runs there.
    pub fn is_hardware(&self) -> bool {
        !self.is_target()
    }
}

/// A place with one bank of counters. A target on a hybrid chip is one source for each PMU.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub place: Place,
    pub domain: Domain,
    /// Events of the domain that this source cannot count.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lacks: Vec<EventId>,
}

/// Events that one source counts at the same time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Group {
    pub source: SourceId,
    pub events: Vec<EventId>,
    /// The slot that each event is expected in, if it takes one.
    pub slots: Vec<Option<u8>>,
    /// It counts in one of every `turns` intervals of its plan: the one with this number, from 0.
    pub turn: u16,
    /// A retired group has none.
    pub turns: u16,
}

impl Group {
    pub fn is_retired(&self) -> bool {
        self.turns == 0
    }

    /// It no longer counts, and stays listed for the earlier intervals that name it.
    pub fn retire(&mut self) {
        self.turns = 0;
    }

    /// Whether it counts in the interval that follows `turns_taken` others of its plan.
    pub fn is_due(&self, turns_taken: u64) -> bool {
        !self.is_retired() && turns_taken % u64::from(self.turns) == u64::from(self.turn)
    }

    pub fn uses_slots(&self) -> bool {
        self.slots.iter().any(Option::is_some)
    }
}

/// When other programs take or free slots, a plan is revised. A revision keeps the id, events,
/// metrics and the places of its sources. It only retires and appends groups, so that earlier
/// intervals and totals stay valid under it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub id: PlanId,
    pub preset: String,
    pub title: String,
    pub about: String,
    pub mode: Mode,
    pub lead: Lead,
    /// The metrics hold for whole cores only, so a CPU's row shows those of its core.
    pub per_core: bool,
    /// Its rows have the parts of the CPUs' time as columns.
    #[serde(default, skip_serializing_if = "is_default")]
    pub splits_usage: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub target: Option<TargetName>,
    pub events: TiVec<EventId, PlanEvent>,
    pub metrics: TiVec<MetricId, PlanMetric>,
    pub sources: TiVec<SourceId, Source>,
    pub groups: TiVec<GroupId, Group>,
    /// The general slots of a core.
    pub slots: u8,
    /// The slot that the NMI watchdog is expected in.
    pub watchdog: Option<u8>,
    /// Why columns are left out or take turns.
    pub notes: Vec<String>,
}

impl Plan {
    /// How many turns it takes until every group has counted.
    pub fn turns(&self) -> u16 {
        self.groups
            .iter()
            .map(|group| group.turns)
            .max()
            .unwrap_or(0)
            .max(1)
    }

    /// The general slots, and Intel's fixed ones for instructions and cycles if anyone is expected
    /// in them.
    pub fn slots_in_play(&self) -> u8 {
        const FIXED_SLOTS_SHOWN: u8 = 2;
        let ours = self.groups.iter().flat_map(|group| &group.slots);
        let uses_fixed = ours
            .chain([&self.watchdog])
            .flatten()
            .any(|&slot| slot >= self.slots);
        if self.slots > 0 && uses_fixed {
            self.slots + FIXED_SLOTS_SHOWN
        } else {
            self.slots
        }
    }

    /// The mode that its values have. The kernel's own counts and the clocks ignore the one that
    /// was asked for.
    pub fn effective_mode(&self) -> Mode {
        let obeys = |event: &PlanEvent| event.mode == self.mode && event.role != Role::TaskClock;
        if self.events.iter().any(obeys) {
            self.mode
        } else {
            Mode::All
        }
    }

    pub fn has_target(&self) -> bool {
        self.sources.iter().any(|source| source.place.is_target())
    }

    pub fn source_of(&self, group: GroupId) -> &Source {
        &self.sources[self.groups[group].source]
    }

    pub fn event_named(&self, name: &str) -> Option<EventId> {
        self.events.position(|event| event.name == name)
    }

    pub fn metric_named(&self, name: &str) -> Option<MetricId> {
        self.metrics.position(|metric| metric.name == name)
    }

    pub fn event_with_role(&self, role: Role) -> Option<EventId> {
        self.events.position(|event| event.role == role)
    }
}
