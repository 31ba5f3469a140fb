//! What spoils a measurement, each with its remedy.

use super::Outcome;
use crate::model::Status;
use crate::text;

pub(super) fn about(outcome: &Outcome, pinned: bool) -> Vec<String> {
    let (command, mut doubts) = (&outcome.command, Vec::new());
    let any = |statuses: &[Status]| outcome.status.values().any(|status| statuses.contains(status));
    if any(&[Status::NoSlot, Status::Scaled]) {
        doubts.push("counts are scaled or missing: another monitor (perf stat -a, an agent, k10top) probably holds the slots; end it, or see `k10top pmu`".into());
    }
    if let Some(wall) = outcome.get("wall_s").filter(|wall| wall.values.len() >= 3) {
        let first_is_slow = wall.values[0] == wall.max && wall.max > 1.5 * wall.median && wall.outliers() > 0;
        if first_is_slow {
            doubts.push(format!("the first run of {command} took {:.1} times the median; raise --warmup, or reset caches with --prepare", wall.max / wall.median));
        }
        if let count @ 1.. = wall.outliers().saturating_sub(first_is_slow.into()) {
            doubts.push(format!(
                "{count} of {} runs of {command} are outliers; quieten the machine, or go by the median",
                wall.values.len()
            ));
        }
    }
    if let Some(moves) = outcome.get("migrations").filter(|moves| moves.mean >= 2.0 && !pinned) {
        doubts.push(format!(
            "{command} moved between CPUs {} times a run, losing its caches; use --pin",
            text::short(moves.mean)
        ));
    }
    doubts
}

/// `busy` is each online CPU's busy time over `elapsed` seconds, of which we and the commands used `own`.
pub(super) fn about_load(busy: &[(u32, f64)], elapsed: f64, own: f64, pinned: &[u32], siblings: &[u32]) -> Vec<String> {
    // Shorter than this, the kernel's steps of 10 ms would be taken for load.
    if elapsed < 0.3 {
        return Vec::new();
    }
    let crowded =
        busy.iter().filter(|(cpu, busy)| siblings.contains(cpu) && !pinned.contains(cpu) && *busy > 0.2 * elapsed);
    let sibling = |(cpu, busy): &(u32, f64)| {
        format!("cpu{cpu} shares a core with --pin and was {:.0}% busy; keep it idle", 100.0 * busy / elapsed)
    };
    let others = (busy.iter().map(|cpu| cpu.1).sum::<f64>() - own) / elapsed;
    let load = (others > 0.5_f64.max(0.05 * busy.len() as f64))
        .then(|| format!("other programs kept {others:.1} CPUs busy; end them, or use --pin on a quiet CPU"));
    crowded.map(sibling).chain(load).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metrics::statistics::Summary;

    #[test]
    fn each_doubt_has_its_cause() {
        let doubts = |wall: &[f64], moves: f64| {
            let metrics =
                [("wall_s".to_owned(), Summary::of(wall)), ("migrations".to_owned(), Summary::of(&[moves]))].into();
            about(&Outcome { metrics, ..Outcome::default() }, false).join("\n")
        };
        assert_eq!(doubts(&[1.0, 1.01, 0.99, 1.02], 0.0), "");
        assert!(doubts(&[3.0, 1.01, 0.99, 1.02], 0.0).contains("--warmup"));
        assert!(doubts(&[1.0, 1.01, 3.0, 1.02], 0.0).starts_with("1 of 4 runs"));
        assert!(doubts(&[1.0], 9.0).contains("--pin"));
        let load = about_load(&[(0, 2.0), (5, 1.8)], 2.0, 2.0, &[0], &[0, 5]);
        assert!(load[0].starts_with("cpu5 shares a core") && load[1].contains("0.9 CPUs"), "{load:?}");
    }
}
