//! Repeated runs of commands: measuring them, comparing them, and doubting the result.

mod doubts;
mod keys;
mod rule;
mod runner;

use indexmap::IndexMap;
pub use rule::Rule;
pub use runner::{Job, Runner, Stopped, Streams};
use serde::{Deserialize, Serialize};

use crate::metrics::statistics::{Change, Summary, judge};
use crate::model::Status;

/// One command's result. A value that no run has is `None`, with a status.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outcome {
    pub command: String,
    pub runs: usize,
    pub metrics: IndexMap<String, Option<Summary>>,
    #[serde(default)]
    pub counts: IndexMap<String, Option<Summary>>,
    #[serde(default)]
    pub status: IndexMap<String, Status>,
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub change: Option<IndexMap<String, Change>>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Profile {
    #[serde(default)]
    pub chip: String,
    #[serde(default)]
    pub mode: crate::model::Mode,
    pub results: Vec<Outcome>,
    /// For each scored run in turn, its place in `results`.
    #[serde(default)]
    pub order: Vec<usize>,
    #[serde(default)]
    pub warnings: Vec<String>,
    /// A counter could not be opened or read.
    #[serde(skip)]
    pub failed: bool,
}

impl Outcome {
    pub fn values(&self) -> impl Iterator<Item = (&String, &Option<Summary>)> {
        self.metrics.iter().chain(&self.counts)
    }

    pub fn is_partial(&self, name: &str) -> bool {
        self.status.get(name) == Some(&Status::Partial)
    }

    pub fn get(&self, name: &str) -> Option<&Summary> {
        self.values().find(|value| value.0 == name)?.1.as_ref()
    }
}

impl Profile {
    /// Sets each later result's changes against the first. A partial value gets none: what it lacks may be the difference.
    pub fn compare(&mut self) {
        let Some((base, others)) = self.results.split_first_mut() else { return };
        for other in others.iter_mut() {
            let change = |(name, summary): (&String, &Option<Summary>)| {
                if base.is_partial(name) || other.is_partial(name) {
                    return None;
                }
                Some((name.clone(), Change::between(base.get(name)?, summary.as_ref()?)?))
            };
            other.change = Some(other.values().filter_map(change).collect());
        }
        judge(others.iter_mut().flat_map(|other| other.change.iter_mut().flat_map(IndexMap::values_mut)));
    }
}
