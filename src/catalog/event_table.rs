//! Each chip's named events, from `assets/events/`.

use std::sync::{LazyLock, OnceLock};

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
    /// The general slots that can count it, if not all can.
    pub slots: Option<Vec<u8>>,
    /// Only one source lists it.
    #[serde(default)]
    pub unconfirmed: bool,
    pub about: String,
}

/// The events of one kind of core, and of its chip's shared units.
#[derive(Debug, Default, Deserialize)]
#[serde(transparent)]
pub struct EventTable {
    pub by_name: IndexMap<String, TableEvent>,
}

/// An event of a table, and the unit masks that follow its name after dots.
pub struct Found<'a> {
    pub event: &'a TableEvent,
    pub masks: Vec<&'a str>,
}

impl EventTable {
    /// The table of `assets/events/NAME.toml`, parsed at its first use.
    pub(super) fn named(name: &str) -> &'static Self {
        static PARSED: [OnceLock<EventTable>; TABLES.len()] =
            [const { OnceLock::new() }; TABLES.len()];
        let index = TABLES
            .iter()
            .position(|table| table.name == name)
            .expect("every chip's table is tested");
        PARSED[index].get_or_init(|| toml::from_str(TABLES[index].text).expect("it is tested"))
    }

    pub(super) fn empty() -> &'static Self {
        static EMPTY: LazyLock<EventTable> = LazyLock::new(EventTable::default);
        &EMPTY
    }

    /// The masks are not checked.
    pub fn find<'a>(&'a self, name: &'a str) -> Option<Found<'a>> {
        if let Some(event) = self.by_name.get(name) {
            let masks = Vec::new();
            return Some(Found { event, masks });
        }
        let (stem, masks) = name.split_once('.')?;
        let event = self
            .by_name
            .get(stem)
            .filter(|event| !event.masks.is_empty())?;
        let masks = masks.split('.').collect();
        Some(Found { event, masks })
    }

    /// Whether it has the event, and every mask that the name gives.
    pub fn has_exactly(&self, name: &str) -> bool {
        self.find(name).is_some_and(|Found { event, masks }| {
            masks.iter().all(|&mask| event.masks.contains_key(mask))
        })
    }
}
