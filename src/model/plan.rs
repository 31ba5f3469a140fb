//! A plan: which events are counted where, in which turns, and what is derived from them.

use serde::{Deserialize, Serialize};

use super::Level;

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
        ["all", "user", "kernel"][self as usize]
    }

    pub fn label(self) -> &'static str {
        ["user+kernel", "user only", "kernel only"][self as usize]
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

/// What an event means to the code that derives clocks and doubts counts.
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
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PlanEvent {
    pub name: String,
    /// The spec that the name stands for on this chip.
    pub spec: String,
    /// The event bits of a core slot's control register, where they are known.
    pub code: Option<u64>,
    pub mode: Mode,
    /// Events of one domain are read together. A formula across domains joins them by their times.
    pub domain: u8,
    pub role: Role,
    /// What a formula multiplies the count by.
    pub scale: f64,
    /// It feeds no metric, so its rate gets a column.
    pub column: bool,
    /// False while it has fitted in no turn.
    pub shown: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PlanMetric {
    pub name: String,
    pub label: String,
    pub formula: String,
    pub about: String,
    /// Its operands are too many for one turn, so it is estimated from a whole round.
    pub spread: bool,
    /// False while it has fitted in no turn.
    pub shown: bool,
}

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

/// A place with one bank of counters. A target on a hybrid chip is one source for each PMU.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub place: Place,
    pub domain: u8,
    /// Events of the domain that this source cannot count.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lacks: Vec<u16>,
}

/// Events that one source counts at the same time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Group {
    pub source: u32,
    pub events: Vec<u16>,
    /// The slot that each event is expected in.
    pub slots: Vec<Option<u8>>,
    /// It counts in the rounds whose number modulo `turns` is `turn`.
    pub turn: u16,
    /// 0 once a revision has retired the group. It stays listed for the samples that name it.
    pub turns: u16,
}

impl Group {
    pub fn active(&self) -> bool {
        self.turns > 0
    }

    pub fn due(&self, round: u64) -> bool {
        self.active() && round % u64::from(self.turns) == u64::from(self.turn)
    }
}

/// A revision keeps `id`, events, metrics and sources, and only appends groups, so that earlier samples and
/// totals stay valid under it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub id: u32,
    pub preset: String,
    pub title: String,
    pub about: String,
    pub mode: Mode,
    pub lead: Lead,
    /// The metrics hold for whole cores only, so a CPU's row shows those of its core.
    pub per_core: bool,
    pub events: Vec<PlanEvent>,
    pub metrics: Vec<PlanMetric>,
    pub sources: Vec<Source>,
    pub groups: Vec<Group>,
    /// Slots of a core, and the one that the NMI watchdog is expected in.
    pub slots: u8,
    pub watchdog: Option<u8>,
    /// Why columns are left out or take turns.
    pub notes: Vec<String>,
}

impl Plan {
    /// How many turns a round has.
    pub fn turns(&self) -> u16 {
        self.groups.iter().map(|group| group.turns).max().unwrap_or(0).max(1)
    }

    /// The general slots, and Intel's fixed ones for instructions and cycles if anyone is expected in them.
    pub fn slots_in_play(&self) -> u8 {
        let mut used = self.groups.iter().flat_map(|group| &group.slots).chain([&self.watchdog]);
        self.slots + if self.slots > 0 && used.any(|&slot| slot >= Some(self.slots)) { 2 } else { 0 }
    }

    pub fn has_target(&self) -> bool {
        self.sources.iter().any(|source| source.place == Place::Target)
    }
}
