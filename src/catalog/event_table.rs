//! Each chip's named events, from `assets/events/`.

use indexmap::IndexMap;
use serde::Deserialize;

use super::Asset;

const TABLES: &[Asset] = &include!(concat!(env!("OUT_DIR"), "/events.rs"));

/// Whose events a counter sees: those of one core, or of all that share a unit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EventScope {
    #[default]
    Core,
    /// The northbridge.
    Nb,
    L2,
    L3,
    /// The data fabric.
    Df,
    /// A memory controller.
    Umc,
}

impl EventScope {
    pub fn name(self) -> &'static str {
        match self {
            Self::Core => "core",
            Self::Nb => "nb",
            Self::L2 => "l2",
            Self::L3 => "l3",
            Self::Df => "df",
            Self::Umc => "umc",
        }
    }
}

/// An event's code and description.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TableEvent {
    pub select: u16,
    /// The unit mask to use when none is named.
    #[serde(default)]
    pub umask: u16,
    #[serde(default)]
    pub masks: IndexMap<String, u16>,
    #[serde(default)]
    pub scope: EventScope,
    /// Further fields that it needs, in perf's spelling.
    #[serde(default)]
    pub terms: String,
    /// Only one source lists it.
    #[serde(default)]
    pub unconfirmed: bool,
    pub about: String,
}

pub type EventTable = IndexMap<String, TableEvent>;

pub(super) fn parse(name: &str) -> EventTable {
    let table = TABLES
        .iter()
        .find(|table| table.name == name)
        .expect("every chip's table is tested");
    toml::from_str(table.text).expect("every table is tested")
}
