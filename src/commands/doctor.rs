//! `k10top doctor`: counts loops with known answers, through the same presets as everything else.

use std::sync::Arc;

use serde::Serialize;

use super::session::{Machinery, Session};
use crate::backend::Scope;
use crate::cli::{Counting, Listing};
use crate::metrics::{Scheme, Subject, Tally, rows};
use crate::model::{Level, Mode, Sample};
use crate::output::Grid;
use crate::sampler::Station;
use crate::text::short;

const ROUNDS: u64 = 4_000_000;
/// Lines of 64 bytes: far more than any first-level cache holds.
const LINES: usize = 1 << 16;
const PASSES: u64 = 16;

/// Calls its argument with the loop that is to be counted, once all is set up for it.
type Workload = fn(&mut dyn FnMut(&dyn Fn())) -> nix::Result<()>;

struct Check {
    name: &'static str,
    preset: &'static str,
    /// A count or metric of the preset, and how it becomes a number of events.
    value: &'static str,
    expected: u64,
    /// The share of `expected` by which a sound counter may be off. Misses depend on prefetchers.
    tolerance: f64,
    workload: Workload,
}

/// Every line once, in an order that no prefetcher follows.
fn shuffled() -> Vec<usize> {
    let mut order: Vec<usize> = (0..LINES).collect();
    order.sort_by_key(|&line| {
        (line as u64 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(29).wrapping_mul(0xBF58_476D_1CE4_E5B9)
    });
    order
}

fn chase_pointers(count: &mut dyn FnMut(&dyn Fn())) -> nix::Result<()> {
    let (order, mut lines) = (shuffled(), vec![[0usize; 8]; LINES]);
    order.iter().zip(order.iter().cycle().skip(1)).for_each(|(&line, &next)| lines[line][0] = next);
    count(&|| _ = std::hint::black_box((0..PASSES * LINES as u64).fold(0, |line, _| lines[line][0])));
    Ok(())
}

#[cfg(target_arch = "x86_64")]
const CHECKS: &[Check] = {
    use crate::sys::workloads::{add_and_multiply, count_down, jump_through, toss_coins};
    const fn check(
        name: &'static str,
        (preset, value): (&'static str, &'static str),
        expected: u64,
        tolerance: f64,
        workload: Workload,
    ) -> Check {
        Check { name, preset, value, expected, tolerance, workload }
    }
    fn plain(count: &mut dyn FnMut(&dyn Fn()), body: fn(u64)) -> nix::Result<()> {
        count(&|| body(ROUNDS));
        Ok(())
    }
    &[
        check("instructions", ("ipc", "instructions"), 4 * ROUNDS, 0.02, |count| plain(count, count_down)),
        check("branches", ("branch", "branches"), ROUNDS, 0.02, |count| plain(count, count_down)),
        check("mispredictions", ("branch", "branch_misses"), ROUNDS / 2, 0.2, |count| plain(count, toss_coins)),
        check("data-cache misses", ("dc-miss", "dc_mpki"), PASSES * LINES as u64, 0.5, chase_pointers),
        check("instruction-cache misses", ("ic-miss", "ic_mpki"), PASSES * LINES as u64, 0.5, |count| {
            jump_through(&shuffled(), PASSES, count)
        }),
        check("FLOPs", ("fpu", "flops_per_s"), 4 * ROUNDS, 0.02, |count| plain(count, add_and_multiply)),
    ]
};
#[cfg(not(target_arch = "x86_64"))]
const CHECKS: &[Check] = &[Check {
    name: "data-cache misses",
    preset: "dc-miss",
    value: "dc_mpki",
    expected: PASSES * LINES as u64,
    tolerance: 0.5,
    workload: chase_pointers,
}];

#[derive(Debug, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub expected: u64,
    pub counted: Option<u64>,
    /// `ok`, `mismatch` or `skipped`.
    pub verdict: &'static str,
    /// The events that were counted, or why none was.
    pub detail: String,
}

/// How many events the check's preset saw, and through which specs.
fn count(session: &mut Session, check: &Check) -> anyhow::Result<(f64, String)> {
    let recipe = session.recipe(&session.choice(check.preset)?)?;
    let mut station = Station::new(session.backend.clone(), recipe, None);
    let scheme = Scheme::new(Arc::new(session.header(None)), station.plan.clone()).map_err(anyhow::Error::msg)?;
    let (mut tally, mut sample) = (Tally::default(), Sample::default());
    (check.workload)(&mut |body| {
        for round in 0..station.plan.turns() {
            station.round = round.into();
            station.start(false, |_| true, &mut || vec![nix::unistd::gettid().as_raw()]);
            body();
            station.read(&mut sample, None, |_| None);
            tally.add(&scheme, &sample);
        }
    })?;
    let (row, plan) = (&rows(&scheme, Level::Socket, false)[0], &scheme.plan);
    // An event that several turns hold has seen the loop several times.
    let each_run = |name: &str| {
        let event = plan.events.iter().position(|event| event.name == name)?;

        Some(row.count(&scheme, &tally, event)?.then(|count| Some(count as f64 / holders(plan, event))))
    };
    let metric = plan.metrics.iter().position(|metric| metric.name == check.value);
    let counted = match metric.and_then(|metric| row.value(&scheme, &tally, Subject::Metric(metric))) {
        None => each_run(check.value),
        Some(rate) if check.value.ends_with("_per_s") => {
            Some(rate.then(|rate| Some(rate * row.seconds(&scheme, &tally, 0)? / holders(plan, 0))))
        }
        Some(per_thousand) => {
            Some(per_thousand.then(|misses| Some(misses * each_run("instructions")?.get()? / 1000.0)))
        }
    };
    let counted = counted.ok_or_else(|| anyhow::anyhow!("this chip has no event for {}", check.value))?;
    let formula = metric.map_or(check.value, |metric| &plan.metrics[metric].formula);
    let specs = plan
        .events
        .iter()
        .filter(|event| formula.contains(&event.name) && (event.name != "instructions" || metric.is_none()));
    let specs = specs
        .map(|event| event.code.map_or(event.spec.clone(), |code| crate::model::control::Control(code).describe()));
    match (counted.get(), counted.status) {
        (Some(number), _) => Ok((number, specs.collect::<Vec<_>>().join(" + "))),
        (_, Some(crate::model::Status::Suspect | crate::model::Status::Idle)) => {
            Ok((f64::NAN, "the counts cannot be true".into()))
        }
        (_, status) => anyhow::bail!(
            station.faults.pop().map_or(status.map_or("", |status| status.meaning()).into(), |fault| fault.reason)
        ),
    }
}

/// How many turns hold the event.
fn holders(plan: &crate::model::Plan, event: usize) -> f64 {
    plan.groups.iter().filter(|group| group.source == 0 && group.events.contains(&(event as u16))).count().max(1) as f64
}

fn session(machinery: &Machinery) -> anyhow::Result<Session> {
    let mut session = Session::new(machinery, &Counting { mode: Some(Mode::User), ..Counting::default() }, None)?;
    session.clocks = false;
    session.follow(Scope::Process(std::process::id() as i32), Some(Mode::User))?;
    Ok(session)
}

/// Runs every check.
pub fn examine(machinery: &Machinery) -> anyhow::Result<Vec<Finding>> {
    let mut session = session(machinery)?;
    let finding = |check: &Check| {
        let (counted, verdict, detail) = match count(&mut session, check) {
            Ok((counted, specs)) if (counted / check.expected as f64 - 1.0).abs() <= check.tolerance => {
                (counted, "ok", specs)
            }
            Ok((counted, specs)) => (counted, "mismatch", specs),
            Err(error) => (f64::NAN, "skipped", error.to_string()),
        };
        Finding {
            check: check.name,
            expected: check.expected,
            counted: counted.is_finite().then(|| counted.round() as u64),
            verdict,
            detail,
        }
    };
    Ok(CHECKS.iter().map(finding).collect())
}

pub(super) fn run(options: &Listing, machinery: &Machinery) -> anyhow::Result<u8> {
    let (findings, host) = (examine(machinery)?, machinery.host(None)?);
    let (identity, machine) = (&host.identity, host.describe(&[]));
    let facts = format!(
        "k10top {} on Linux {}\n{} (family {:X}h, model {:X}h) as {}; watchdog {}; {}",
        env!("CARGO_PKG_VERSION"),
        machine.kernel,
        identity.name,
        identity.family,
        identity.model,
        machine.chip,
        if host.watchdog { "on" } else { "off" },
        if host.has_flag("hypervisor") { "virtual" } else { "bare metal" },
    );
    let (mut grid, mut block) =
        (Grid::new(["check", ">expected", ">within", ">counted", "verdict", "events"]), String::new());
    for (finding, check) in findings.iter().zip(CHECKS) {
        let (counted, within) = (
            finding.counted.map_or("-".into(), |counted| short(counted as f64)),
            format!("{}%", 100.0 * check.tolerance),
        );
        grid.push([
            finding.check.into(),
            short(finding.expected as f64),
            within,
            counted,
            finding.verdict.into(),
            finding.detail.clone(),
        ]);
        let counted = finding.counted.map_or("none".into(), |counted| counted.to_string());
        block += &format!(
            "{}: {}, {counted} of {} ({})\n",
            finding.check, finding.verdict, finding.expected, finding.detail
        );
    }
    let after = format!("\nFor a bug report, or to confirm this chip:\n\n```\n{facts}\n{block}```\n");
    options.print(&serde_json::json!({"machine": facts, "checks": findings}), ("", &grid, &after))?;
    let any = |verdict| findings.iter().any(|finding| finding.verdict == verdict);
    Ok((any("mismatch") || !any("ok")).into())
}
