//! The names under which a result lists its values.
//!
//! Presets that count the same thing pool their runs under one name. Two that mean different things by a name must not,
//! so the later one's value is called `PRESET:NAME`.

use std::collections::HashMap;

use crate::formula::Formula;
use crate::plan::Recipe;

/// What `wait4` gives with every run.
const FROM_THE_KERNEL: [&str; 11] = [
    "wall_s",
    "user_s",
    "system_s",
    "usage",
    "max_rss_bytes",
    "page_faults_per_s",
    "context_switches_per_s",
    "migrations_per_s",
    "page_faults",
    "context_switches",
    "major_faults",
];

/// The keys of one preset.
#[derive(Debug, Default)]
pub(super) struct Keys {
    /// In the order of the plan's events, and of its metrics.
    pub events: Vec<String>,
    pub metrics: Vec<String>,
    /// Tells which metrics are not under their own names.
    pub warning: Option<String>,
}

/// What each name that has been given out stands for.
pub(super) struct Meanings(HashMap<String, String>);

impl Meanings {
    pub fn new() -> Self {
        Self(FROM_THE_KERNEL.iter().map(|&name| (name.to_owned(), "wait4".to_owned())).collect())
    }

    pub fn keys_for(&mut self, recipe: &Recipe) -> Keys {
        let plan = &recipe.plan;
        let mut keys = Keys::default();
        let mut renamed = Vec::new();
        for (index, event) in plan.events.iter().enumerate() {
            keys.events.push(self.key(&plan.preset, &event.name, recipe.event_meaning(index)));
        }
        for metric in &plan.metrics {
            let key = self.key(&plan.preset, &metric.name, metric_meaning(recipe, &metric.formula));
            if key != metric.name {
                renamed.push(key.clone());
            }
            keys.metrics.push(key);
        }
        if !renamed.is_empty() {
            keys.warning = Some(format!(
                "{} works out some values in its own way, so they are listed apart: {}",
                plan.preset,
                renamed.join(", ")
            ));
        }
        keys
    }

    fn key(&mut self, preset: &str, name: &str, meaning: String) -> String {
        let known = self.0.entry(name.to_owned()).or_insert_with(|| meaning.clone());
        if *known == meaning { name.to_owned() } else { format!("{preset}:{name}") }
    }
}

/// The formula, and what its operands count.
fn metric_meaning(recipe: &Recipe, formula: &str) -> String {
    let mut meaning: String = formula.split_whitespace().collect();
    for operand in Formula::parse(formula).expect("a preset's formulas are checked").operands {
        if let Some(event) = recipe.plan.events.iter().position(|event| event.name == operand) {
            meaning += &recipe.event_meaning(event);
        }
    }
    meaning
}
