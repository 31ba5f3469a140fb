//! What k10top knows about each chip, from `assets/chips.toml`.

use std::collections::HashMap;
use std::sync::LazyLock;

use indexmap::IndexMap;
use serde::Deserialize;

use super::event_table::EventTable;
use crate::model::control::Control;
use crate::slots::{self, Mask};

/// How a chip before Zen counts the events of a whole node.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Northbridge {
    /// Its events are counted in the core slots of one CPU for each node.
    CoreSlots,
    /// It has slots of its own.
    Bank,
}

/// An entry of `assets/chips.toml`: the models that share their events and slots.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Chip {
    pub name: String,
    pub title: String,
    vendor: Option<String>,
    family: Option<u32>,
    models: Option<ModelRanges>,
    /// Those of its models whose data fabric has documented events.
    #[serde(default)]
    server_models: ModelRanges,
    /// Further names by which presets can address it.
    pub tags: Vec<String>,
    /// The name of its table in `assets/events`.
    events: Option<String>,
    /// On a hybrid chip, the tables of the E-cores, by the names of their PMUs.
    #[serde(default)]
    events_by_pmu: IndexMap<String, String>,
    /// The general slots of a core that are used, if the kernel has that many.
    pub slots: u8,
    /// The PMUs that a typical machine has, each as `name` or `name:event,event`. Only `--chip`
    /// uses them.
    pub pmus: Vec<String>,
    pub northbridge: Option<Northbridge>,
    /// The name of its rules, if events are wired to some slots only.
    wiring: Option<String>,
    /// Event selects that take two slots.
    #[serde(default)]
    pub paired: Vec<u16>,
    /// Slots of the data fabric.
    pub fabric_slots: Option<u8>,
    /// Instructions and cycles have counters of their own.
    #[serde(default)]
    pub fixed_counters: bool,
}

/// Each has its first and last model.
#[derive(Debug, Default, Deserialize)]
struct ModelRanges(Vec<[u32; 2]>);

impl ModelRanges {
    fn contains(&self, model: u32) -> bool {
        self.0
            .iter()
            .any(|&[first, last]| (first..=last).contains(&model))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum UmaskRule {
    BothNibbles,
    SeveralBits,
}

/// The slots that some events are wired to.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WiringRule {
    /// Event selects.
    #[serde(default)]
    events: Vec<u16>,
    /// Parts of the core, as the second hex digit of a select gives them.
    #[serde(default)]
    units: Vec<u16>,
    /// It applies only to unit masks of this form.
    umask: Option<UmaskRule>,
    slots: Vec<u8>,
}

impl WiringRule {
    fn applies_to(&self, event: Control) -> bool {
        let unit = event.select() >> 4 & 0xF;
        let has_the_umask = match self.umask {
            Some(UmaskRule::BothNibbles) => event.umask() & 0x0F != 0 && event.umask() & 0xF0 != 0,
            Some(UmaskRule::SeveralBits) => event.umask().count_ones() > 1,
            None => true,
        };
        (self.events.contains(&event.select()) || self.units.contains(&unit)) && has_the_umask
    }
}

#[derive(Deserialize)]
struct ChipsFile {
    wiring: HashMap<String, Vec<WiringRule>>,
    chip: Vec<Chip>,
}

static FILE: LazyLock<ChipsFile> = LazyLock::new(|| {
    toml::from_str(include_str!("../../assets/chips.toml")).expect("assets/chips.toml is tested")
});

impl Chip {
    pub fn all() -> &'static [Self] {
        &FILE.chip
    }

    pub fn named(name: &str) -> Result<&'static Self, String> {
        Self::all()
            .iter()
            .find(|chip| chip.name.eq_ignore_ascii_case(name.trim()))
            .ok_or_else(|| {
                let names: Vec<&str> = Self::all().iter().map(|chip| chip.name.as_str()).collect();
                format!(
                    "the chips are {}{}",
                    names.join(", "),
                    crate::text::suggestion(name, &names)
                )
            })
    }

    pub fn identify(vendor: &str, family: u32, model: u32) -> &'static Self {
        let fits = |chip: &&Self| {
            chip.vendor.as_ref().is_none_or(|own| own == vendor)
                && chip.family.is_none_or(|own| own == family)
                && chip.models.as_ref().is_none_or(|own| own.contains(model))
        };
        Self::all()
            .iter()
            .find(fits)
            .expect("the last chip matches any")
    }

    pub fn is(&self, tag: &str) -> bool {
        self.name == tag || self.tags.iter().any(|own| own == tag)
    }

    /// Whether it has a table of events. The others get the kernel's generic ones.
    pub fn is_listed(&self) -> bool {
        self.events.is_some()
    }

    /// Whether k10top knows its counter registers.
    pub fn has_known_registers(&self) -> bool {
        self.is_listed() && self.is("amd")
    }

    pub fn is_server_model(&self, model: u32) -> bool {
        self.server_models.contains(model)
    }

    /// Its event table. On a hybrid chip, that of the P-cores.
    pub fn events(&self) -> &'static EventTable {
        self.events
            .as_deref()
            .map_or(EventTable::empty(), EventTable::named)
    }

    /// The table that holds for a PMU. E-cores give the P-cores' codes other meanings.
    pub fn events_of_pmu(&self, pmu: &str) -> &'static EventTable {
        match self.events_by_pmu.get(pmu) {
            Some(table) => EventTable::named(table),
            None if pmu.starts_with("cpu_") && pmu != "cpu_core" => EventTable::empty(),
            None => self.events(),
        }
    }

    /// One for each kind of core.
    pub fn tables(&self) -> impl Iterator<Item = &'static EventTable> {
        let names = self.events.iter().chain(self.events_by_pmu.values());
        names.map(|name| EventTable::named(name))
    }

    /// Whether events are wired to some slots only.
    pub fn is_wired(&self) -> bool {
        self.wiring.is_some()
    }

    /// The slots in which the event counts. If its code is unknown, those that every unit but the
    /// FPU can use.
    pub fn wired_slots(&self, code: Option<u64>) -> Mask {
        let Some(wiring) = &self.wiring else {
            return Mask::MAX;
        };
        let Some(event) = code.map(Control) else {
            return slots::first(3);
        };
        match FILE.wiring[wiring]
            .iter()
            .find(|rule| rule.applies_to(event))
        {
            Some(rule) => rule.slots.iter().map(|slot| 1 << slot).sum(),
            None => 0,
        }
    }
}
