//! Other tools' names for our presets and events, from `assets/synonyms.toml`. They are read only
//! to help with a name that was not found.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde::Deserialize;

use crate::text::normal_spelling;

#[derive(Deserialize)]
struct Synonyms {
    presets: HashMap<String, String>,
    events: HashMap<String, Vec<String>>,
}

static FILE: LazyLock<Synonyms> = LazyLock::new(|| {
    toml::from_str(include_str!("../../assets/synonyms.toml")).expect("the synonyms are tested")
});

/// Our preset for one of LIKWID's groups.
pub(super) fn preset_for(name: &str) -> Option<&'static str> {
    FILE.presets.get(&normal_spelling(name)).map(String::as_str)
}

/// The names that the same event has on various chips.
pub fn events_like(name: &str) -> &'static [String] {
    match FILE.events.get(&normal_spelling(name)) {
        Some(names) => names,
        None => &[],
    }
}
