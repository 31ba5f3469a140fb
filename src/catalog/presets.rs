//! All presets by name: the built-in ones, each parsed at its first use, and the user's.

use std::sync::{Arc, OnceLock};

use super::Preset;
use crate::text::suggestion;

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

struct Entry {
    name: String,
    text: &'static str,
    preset: OnceLock<Arc<Preset>>,
}

pub struct Presets {
    entries: Vec<Entry>,
}

impl Default for Presets {
    fn default() -> Self {
        let mut files = include!(concat!(env!("OUT_DIR"), "/presets.rs"));
        files.sort_by_key(|(name, _)| (COMMON.iter().position(|common| common == name).unwrap_or(COMMON.len()), *name));
        Self { entries: files.map(|(name, text)| Entry { name: name.into(), text, preset: OnceLock::new() }).into() }
    }
}

impl Presets {
    /// Adds a user's preset. It replaces an earlier one of the user's, but never a built-in one: those names mean
    /// the same everywhere.
    pub fn add(&mut self, preset: Preset) -> Result<(), String> {
        let name = preset.name().to_owned();
        if self.entries.iter().any(|entry| entry.name == name && !entry.text.is_empty()) {
            return Err(format!(
                "{}'{name}' is a built-in preset; choose another name, such as my-{name}",
                preset.place(0..0)
            ));
        }
        self.entries.retain(|entry| entry.name != name);
        self.entries.push(Entry { name, text: "", preset: Arc::new(preset).into() });
        Ok(())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|entry| entry.name.as_str())
    }

    pub fn get(&self, name: &str) -> Result<Arc<Preset>, String> {
        let Some(entry) = self.entries.iter().find(|entry| entry.name.eq_ignore_ascii_case(name.trim())) else {
            return Err(format!(
                "there is no preset '{name}' (`k10top presets` lists them){}",
                suggestion(name, self.names())
            ));
        };
        Ok(entry.preset.get_or_init(|| Arc::new(Preset::built_in(entry.text))).clone())
    }
}
