//! What spoils a measurement, each with its remedy.

use std::collections::BTreeMap;

use super::{CommandResult, WALL};
use crate::analysis::statistics::Summary;
use crate::model::Status;
use crate::text;

/// With fewer runs, none can be told to stand out.
const MIN_RUNS_FOR_OUTLIERS: usize = 3;
/// A first run that takes this many times the median had cold caches.
const SLOW_FIRST_RUN: f64 = 1.5;
const MANY_MIGRATIONS: f64 = 2.0;

pub(super) fn about_leftovers(command: &str, processes: &str) -> String {
    format!(
        "{command} ended and left running {processes}, so its values are partial and get no \
         verdict; make it wait, or start servers with --prepare"
    )
}

pub(super) fn about_result(result: &CommandResult, is_pinned: bool) -> Vec<String> {
    let command = &result.command;
    let mut warnings = Vec::new();
    if result
        .status
        .values()
        .any(|status| matches!(status, Status::NoSlot | Status::Scaled))
    {
        warnings.push(
            "counts are scaled or missing: another monitor (perf stat -a, an agent, k10top) \
             probably holds the slots; end it, or see `k10top pmu`"
                .into(),
        );
    }
    if let Some(wall) = result.get(WALL)
        && wall.values.len() >= MIN_RUNS_FOR_OUTLIERS
    {
        warnings.extend(about_outliers(command, wall));
    }
    if let Some(migrations) = result.get("migrations")
        && migrations.mean >= MANY_MIGRATIONS
        && !is_pinned
    {
        warnings.push(format!(
            "{command} moved between CPUs {} times a run, losing its caches; use --pin",
            text::short(migrations.mean)
        ));
    }
    warnings
}

fn about_outliers(command: &str, wall: &Summary) -> Vec<String> {
    let mut warnings = Vec::new();
    let mut outliers = wall.outliers();
    if outliers > 0 && wall.values[0] == wall.max && wall.max > SLOW_FIRST_RUN * wall.median {
        outliers -= 1;
        warnings.push(format!(
            "the first run of {command} took {:.1} times the median; raise --warmup, or reset \
             caches with --prepare",
            wall.max / wall.median
        ));
    }
    if outliers > 0 {
        warnings.push(format!(
            "{outliers} of {} runs of {command} are outliers; quieten the machine, or go by the \
             median",
            wall.values.len()
        ));
    }
    warnings
}

/// What the machine did during all the runs. Times are in seconds.
pub struct Load {
    pub elapsed: f64,
    /// By CPU number, for those that are online.
    pub busy: BTreeMap<u32, f64>,
    /// The part of that which k10top and the commands used.
    pub own: f64,
}

/// `siblings` are the CPUs that share a core with those of `--pin`, and are not among them.
pub fn about_load(load: &Load, siblings: &[u32]) -> Vec<String> {
    /// Shorter than this, the kernel's steps of 10 ms would be taken for load.
    const MIN_SECONDS: f64 = 0.3;
    const BUSY_SIBLING_SHARE: f64 = 0.2;
    /// Other programs may use half a CPU or this share of the machine, whichever is more.
    const TOLERATED_SHARE: f64 = 0.05;

    let mut warnings = Vec::new();
    if load.elapsed < MIN_SECONDS {
        return warnings;
    }
    for (cpu, busy) in &load.busy {
        let share = busy / load.elapsed;
        if siblings.contains(cpu) && share > BUSY_SIBLING_SHARE {
            warnings.push(format!(
                "cpu{cpu} shares a core with --pin and was {:.0}% busy; keep it idle",
                100.0 * share
            ));
        }
    }
    let others = (load.busy.values().sum::<f64>() - load.own) / load.elapsed;
    if others > f64::max(0.5, TOLERATED_SHARE * load.busy.len() as f64) {
        warnings.push(format!(
            "other programs kept {others:.1} CPUs busy; end them, or use --pin on a quiet CPU"
        ));
    }
    warnings
}

#[cfg(test)]
mod tests {
    use super::*;

    fn warnings_for(wall: &[f64], migrations: f64) -> String {
        let mut result = CommandResult::default();
        result.metrics.insert(WALL.into(), Summary::of(wall));
        result
            .counts
            .insert("migrations".into(), Summary::of(&[migrations]));
        about_result(&result, false).join("\n")
    }

    #[test]
    fn each_warning_has_its_cause() {
        assert_eq!(warnings_for(&[1.0, 1.01, 0.99, 1.02], 0.0), "");
        assert!(warnings_for(&[3.0, 1.01, 0.99, 1.02], 0.0).contains("--warmup"));
        assert!(warnings_for(&[1.0, 1.01, 3.0, 1.02], 0.0).starts_with("1 of 4 runs"));
        assert!(warnings_for(&[1.0], 9.0).contains("--pin"));
    }

    #[test]
    fn a_busy_sibling_is_named_and_counts_as_load() {
        let load = Load {
            elapsed: 2.0,
            busy: [(0, 2.0), (5, 1.8)].into(),
            own: 2.0,
        };
        let warnings = about_load(&load, &[5]);
        assert!(
            warnings[0].starts_with("cpu5 shares a core"),
            "{warnings:?}"
        );
        assert!(warnings[1].contains("0.9 CPUs"), "{warnings:?}");
    }
}
