//! The names under which a result lists its values.
//!
//! Presets that count the same thing pool their runs under one name. Two that mean different things
//! by a name must not, so the later one's value is called `PRESET:NAME`.

use std::collections::HashMap;
use std::sync::Arc;

use crate::analysis::repeats::{KERNEL_KEYS, Keys};
use crate::formula::Formula;
use crate::model::PlanId;
use crate::plan::ResolvedPreset;

/// The keys of all plans of a result, which never give one name to two different values.
#[derive(Default)]
pub(super) struct Naming {
    pub keys: HashMap<PlanId, Keys>,
    /// They tell which metrics are not under their own names.
    pub warnings: Vec<String>,
    /// What each name that has been given out stands for.
    meanings: HashMap<String, String>,
}

pub(super) fn name_values(presets: &[Arc<ResolvedPreset>]) -> Naming {
    let mut naming = Naming::default();
    for name in KERNEL_KEYS {
        naming.meanings.insert(name.into(), "wait4".into());
    }
    for preset in presets {
        naming.add(preset);
    }
    naming
}

impl Naming {
    fn add(&mut self, preset: &ResolvedPreset) {
        let plan = &preset.plan;
        let mut keys = Keys::default();
        let mut renamed = Vec::new();
        for (id, event) in plan.events.iter_enumerated() {
            keys.events
                .push(self.key(&plan.preset, &event.name, preset.event_meaning(id)));
        }
        for metric in &plan.metrics {
            let key = self.key(
                &plan.preset,
                &metric.name,
                metric_meaning(preset, &metric.formula),
            );
            if key != metric.name {
                renamed.push(key.clone());
            }
            keys.metrics.push(key);
        }
        if !renamed.is_empty() {
            self.warnings.push(format!(
                "{} works out some values in its own way, so they are listed apart: {}",
                plan.preset,
                renamed.join(", ")
            ));
        }
        self.keys.insert(plan.id, keys);
    }

    fn key(&mut self, preset: &str, name: &str, meaning: String) -> String {
        let known = self
            .meanings
            .entry(name.to_owned())
            .or_insert_with(|| meaning.clone());
        if *known == meaning {
            name.to_owned()
        } else {
            format!("{preset}:{name}")
        }
    }
}

/// The formula, and what its operands count.
fn metric_meaning(preset: &ResolvedPreset, formula: &str) -> String {
    let mut meaning: String = formula.split_whitespace().collect();
    for operand in Formula::parse(formula)
        .expect("a preset's formulas are checked")
        .operands
    {
        if let Some(event) = preset.plan.event_named(&operand) {
            meaning += &preset.event_meaning(event);
        }
    }
    meaning
}
