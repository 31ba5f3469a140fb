//! All presets by name: the built-in ones, each parsed at its first use, and the user's.

use std::sync::{Arc, OnceLock};

use super::synonyms::preset_for;
use super::{Asset, Preset};
use crate::text::{did_you_mean, suggestion};

const BUILT_IN: &[Asset] = &include!(concat!(env!("OUT_DIR"), "/presets.rs"));

/// How many presets have a number key in the dashboard.
pub const PRESETS_WITH_KEYS: usize = 9;

/// The presets that every chip lists, in the order of their keys.
pub const COMMON: [&str; 15] = [
    "usage",
    "ipc",
    "ic-miss",
    "l2-miss",
    "dispatch-stalls",
    "branch",
    "dc-miss",
    "dtlb",
    "os",
    "itlb",
    "fpu",
    "l3",
    "memory",
    "power",
    "topdown",
];

struct BuiltIn {
    asset: &'static Asset,
    parsed: OnceLock<Arc<Preset>>,
}

pub struct Presets {
    /// The common ones, and then the others by name.
    built_in: Vec<BuiltIn>,
    users: Vec<Arc<Preset>>,
}

impl Default for Presets {
    fn default() -> Self {
        let mut built_in: Vec<BuiltIn> = BUILT_IN
            .iter()
            .map(|asset| BuiltIn {
                asset,
                parsed: OnceLock::new(),
            })
            .collect();
        built_in.sort_by_key(|preset| {
            let name = preset.asset.name;
            let key = COMMON.iter().position(|&common| common == name);
            (key.unwrap_or(COMMON.len()), name)
        });
        Self {
            built_in,
            users: Vec::new(),
        }
    }
}

impl Presets {
    /// Adds a user's preset. It replaces an earlier one of the user's, but never a built-in one:
    /// those names mean the same everywhere.
    pub fn add(&mut self, preset: Preset) -> Result<(), String> {
        let name = preset.name();
        if BUILT_IN.iter().any(|asset| asset.name == name) {
            let place = preset.place(0..0);
            return Err(format!(
                "{place}'{name}' is a built-in preset; choose another name, such as my-{name}"
            ));
        }
        self.users.retain(|earlier| earlier.name() != name);
        self.users.push(Arc::new(preset));
        Ok(())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        let built_in = self.built_in.iter().map(|preset| preset.asset.name);
        built_in.chain(self.users.iter().map(|preset| preset.name()))
    }

    pub fn get(&self, name: &str) -> Result<Arc<Preset>, String> {
        let is_it = |known: &str| known.eq_ignore_ascii_case(name.trim());
        if let Some(preset) = self.built_in.iter().find(|preset| is_it(preset.asset.name)) {
            let parse = || Arc::new(Preset::built_in(preset.asset.text));
            return Ok(preset.parsed.get_or_init(parse).clone());
        }
        match self.users.iter().find(|preset| is_it(preset.name())) {
            Some(preset) => Ok(preset.clone()),
            None => Err(format!(
                "there is no preset '{name}' (`k10top presets` lists them){}",
                self.hint(name)
            )),
        }
    }

    fn hint(&self, wrong: &str) -> String {
        if let Ok(key @ 1..=PRESETS_WITH_KEYS) = wrong.trim().parse() {
            return did_you_mean(COMMON[key - 1]);
        }
        match preset_for(wrong) {
            Some(preset) => did_you_mean(preset),
            None => suggestion(wrong, self.names()),
        }
    }
}
