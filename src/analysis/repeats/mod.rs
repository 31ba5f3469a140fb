//! The results of `run` and `compare`: made from their stream, compared, and checked for what
//! spoils a measurement.

mod rule;
mod scoreboard;
pub mod warnings;

use indexmap::IndexMap;
pub use rule::FailRule;
pub use scoreboard::{KERNEL_KEYS, Keys, OsRates, Scoreboard};
use serde::{Deserialize, Serialize};

use super::statistics::{Change, Summary, mark_significant};
use crate::model::{Mode, Status};

/// The key of the wall time, in seconds.
pub const WALL: &str = "wall_s";

/// One command's values over its runs. A value that no run has is `None`, with a status.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CommandResult {
    pub command: String,
    pub runs: usize,
    pub metrics: IndexMap<String, Option<Summary>>,
    #[serde(default)]
    pub counts: IndexMap<String, Option<Summary>>,
    #[serde(default)]
    pub status: IndexMap<String, Status>,
    /// Against the first result.
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub change: Option<IndexMap<String, Change>>,
}

/// What `--format json` writes and `--baseline` reads.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Results {
    #[serde(default)]
    pub chip: String,
    #[serde(default)]
    pub mode: Mode,
    #[serde(rename = "results")]
    pub commands: Vec<CommandResult>,
    /// For each scored run in turn, its index in `commands`.
    #[serde(default)]
    pub order: Vec<usize>,
    #[serde(default)]
    pub warnings: Vec<String>,
    /// A counter could not be opened or read.
    #[serde(skip)]
    pub has_failed: bool,
}

impl CommandResult {
    /// The keys of its metrics, and then of its counts.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.metrics
            .keys()
            .chain(self.counts.keys())
            .map(String::as_str)
    }

    pub fn get(&self, name: &str) -> Option<&Summary> {
        self.metrics
            .get(name)
            .or_else(|| self.counts.get(name))?
            .as_ref()
    }

    pub fn change_of(&self, name: &str) -> Option<&Change> {
        self.change.as_ref()?.get(name)
    }

    pub fn is_partial(&self, name: &str) -> bool {
        self.status.get(name) == Some(&Status::Partial)
    }

    /// A partial value gets no change: what it lacks may be the difference.
    fn changes_from(&self, base: &Self) -> IndexMap<String, Change> {
        let mut changes = IndexMap::new();
        for name in self.names() {
            if !base.is_partial(name)
                && !self.is_partial(name)
                && let (Some(before), Some(after)) = (base.get(name), self.get(name))
                && let Some(change) = Change::between(before, after)
            {
                changes.insert(name.to_owned(), change);
            }
        }
        changes
    }
}

impl Results {
    /// Puts the first command of earlier results ahead of these, as the one to compare with.
    pub fn insert_baseline(&mut self, earlier: Self) {
        if earlier.chip != self.chip || earlier.mode != self.mode {
            self.warnings.push(format!(
                "the baseline is from {} ({}), so it may differ for that reason; measure it again \
                 here",
                earlier.chip,
                earlier.mode.label()
            ));
        }
        let Some(mut baseline) = earlier.commands.into_iter().next() else {
            return;
        };
        baseline.command += " (baseline)";
        self.commands.insert(0, baseline);
        for index in &mut self.order {
            *index += 1;
        }
    }

    /// Sets each later command's changes against the first.
    pub fn compare(&mut self) {
        let Some((base, others)) = self.commands.split_first_mut() else {
            return;
        };
        let mut all_changes = Vec::new();
        for other in others {
            let changes = other.changes_from(base);
            all_changes.extend(other.change.insert(changes).values_mut());
        }
        mark_significant(all_changes);
    }

    /// What the rules have against the later commands.
    pub fn objections(&self, rules: &[FailRule]) -> Vec<String> {
        let mut objections = Vec::new();
        if let Some((base, others)) = self.commands.split_first() {
            for other in others {
                objections.extend(rules.iter().filter_map(|rule| rule.objection(base, other)));
            }
        }
        objections
    }
}
