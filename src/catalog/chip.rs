//! What k10top knows about each chip, from `assets/chips.toml`.

use std::collections::HashMap;
use std::sync::{LazyLock, OnceLock};

use serde::Deserialize;

use super::events::{self, Table};
use crate::model::control::Control;
use crate::slots::{self, Mask};

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Northbridge {
    /// Its events are counted in the core slots of one CPU for each node.
    CoreSlots,
    Bank,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Chip {
    pub name: String,
    pub title: String,
    vendor: Option<String>,
    family: Option<u32>,
    models: Option<Vec<[u32; 2]>>,
    /// Further names by which presets can address it.
    pub tags: Vec<String>,
    events: Option<String>,
    /// General slots of a core.
    pub slots: u8,
    /// The PMUs that a typical machine has, each as `name` or `name:event,event`. Only `--chip` uses them.
    pub pmus: Vec<String>,
    pub northbridge: Option<Northbridge>,
    wiring: Option<String>,
    /// Event selects that take two slots.
    #[serde(default)]
    pub paired: Vec<u16>,
    pub fabric_slots: Option<u8>,
    /// Instructions and cycles have counters of their own.
    #[serde(default)]
    pub fixed_counters: bool,
    #[serde(skip)]
    table: OnceLock<Table>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum UmaskRule {
    BothNibbles,
    SeveralBits,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    #[serde(default)]
    events: Vec<u16>,
    #[serde(default)]
    units: Vec<u16>,
    umask: Option<UmaskRule>,
    slots: Vec<u8>,
}

#[derive(Deserialize)]
struct File {
    wiring: HashMap<String, Vec<Rule>>,
    chip: Vec<Chip>,
}

static FILE: LazyLock<File> =
    LazyLock::new(|| toml::from_str(include_str!("../../assets/chips.toml")).expect("assets/chips.toml is tested"));

impl Chip {
    pub fn all() -> &'static [Self] {
        &FILE.chip
    }

    pub fn named(name: &str) -> Result<&'static Self, String> {
        Self::all().iter().find(|chip| chip.name.eq_ignore_ascii_case(name.trim())).ok_or_else(|| {
            let names: Vec<&str> = Self::all().iter().map(|chip| chip.name.as_str()).collect();
            format!("the chips are {}{}", names.join(", "), crate::text::suggestion(name, &names))
        })
    }

    pub fn identify(vendor: &str, family: u32, model: u32) -> &'static Self {
        let fits = |chip: &&Self| {
            chip.vendor.as_ref().is_none_or(|own| own == vendor)
                && chip.family.is_none_or(|own| own == family)
                && chip
                    .models
                    .as_ref()
                    .is_none_or(|ranges| ranges.iter().any(|[low, high]| (*low..=*high).contains(&model)))
        };
        Self::all().iter().find(fits).expect("the last chip matches any")
    }

    pub fn is(&self, tag: &str) -> bool {
        self.name == tag || self.tags.iter().any(|own| own == tag)
    }

    pub fn is_listed(&self) -> bool {
        self.events.is_some()
    }

    /// Whether k10top knows its counter registers.
    pub fn has_known_registers(&self) -> bool {
        self.is_listed() && self.is("amd")
    }

    /// Its event table, parsed at the first use.
    pub fn events(&self) -> &Table {
        self.table.get_or_init(|| self.events.as_deref().map(events::table).unwrap_or_default())
    }

    /// Whether events are wired to some slots only.
    pub fn is_wired(&self) -> bool {
        self.wiring.is_some()
    }

    /// The slots in which the event counts. If its code is unknown, those that every unit but the FPU can use.
    pub fn wired_slots(&self, code: Option<u64>) -> Mask {
        let Some(wiring) = &self.wiring else { return Mask::MAX };
        let Some(event) = code.map(Control) else { return slots::first(3) };
        let applies = |rule: &&Rule| {
            (rule.events.contains(&event.select()) || rule.units.contains(&(event.select() >> 4 & 0xF)))
                && match rule.umask {
                    Some(UmaskRule::BothNibbles) => event.umask() & 0x0F != 0 && event.umask() & 0xF0 != 0,
                    Some(UmaskRule::SeveralBits) => event.umask().count_ones() > 1,
                    None => true,
                }
        };
        FILE.wiring[wiring].iter().find(applies).map_or(0, |rule| rule.slots.iter().map(|slot| 1 << slot).sum())
    }
}
