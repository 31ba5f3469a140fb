//! Counts loops with known answers, through the same presets as everything else.

use std::sync::Arc;

use anyhow::{anyhow, bail};
use serde::Serialize;

use super::known_loops::{CHECKS, Check, Measure};
use crate::analysis::{Aggregator, NodeRows, PlanTotals, Quantity, Value};
use crate::backend::{Scope, Start};
use crate::cli::CountingOptions;
use crate::collect::{Afterwards, CounterSet};
use crate::host::Host;
use crate::model::control::Control;
use crate::model::{By, EventId, Interval, Level, Message, Mode, Plan, SourceId, Status};
use crate::output::{Grid, Page};
use crate::session::{Planner, Platform};
use crate::text::short;

/// The result of `doctor`.
#[derive(Serialize)]
pub struct Diagnosis {
    machine: String,
    pub checks: Vec<CheckResult>,
}

#[derive(Debug, Serialize)]
pub struct CheckResult {
    check: &'static str,
    expected: u64,
    counted: Option<u64>,
    pub verdict: Verdict,
    /// The events that were counted, or why none was.
    detail: String,
    #[serde(skip)]
    tolerance: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Ok,
    Mismatch,
    Skipped,
}

impl Verdict {
    fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Mismatch => "mismatch",
            Self::Skipped => "skipped",
        }
    }
}

impl Diagnosis {
    /// Runs every check, on the calling thread and in user mode, which any user may count.
    pub fn make(platform: &Platform) -> anyhow::Result<Self> {
        let options = CountingOptions {
            mode: Some(Mode::User),
            ..CountingOptions::default()
        };
        let mut planner = Planner::new(platform, &options, None)?;
        planner.adds_clocks = false;
        planner.follow(Scope::Process(std::process::id() as i32), options.mode)?;
        let checks = CHECKS
            .iter()
            .map(|check| run_check(&mut planner, check))
            .collect();
        Ok(Self {
            machine: describe_machine(&planner.host),
            checks,
        })
    }

    /// Whether something could be checked, and nothing was wrong.
    pub fn is_sound(&self) -> bool {
        let any_is = |verdict| self.checks.iter().any(|check| check.verdict == verdict);
        any_is(Verdict::Ok) && !any_is(Verdict::Mismatch)
    }

    pub fn page(&self) -> Page {
        let grid = Grid::new(["check"])
            .with_numbers(["expected", "within", "counted"])
            .with_texts(["verdict", "events"]);
        let mut page = Page::of(grid);
        page.after = format!(
            "\nFor a bug report, or to confirm this chip:\n\n```\n{}\n",
            self.machine
        );
        for CheckResult {
            check,
            expected,
            counted,
            verdict,
            detail,
            tolerance,
        } in &self.checks
        {
            let verdict = verdict.name();
            page.grid.push([
                check.to_string(),
                short(*expected as f64),
                format!("{}%", 100.0 * tolerance),
                counted.map_or("-".into(), |counted| short(counted as f64)),
                verdict.into(),
                detail.clone(),
            ]);
            let counted = counted.map_or("none".into(), |counted| counted.to_string());
            page.after += &format!("{check}: {verdict}, {counted} of {expected} ({detail})\n");
        }
        page.after += "```\n";
        page
    }
}

fn describe_machine(host: &Host) -> String {
    format!(
        "k10top {} on Linux {}\n{} (family {:X}h, model {:X}h) as {}; watchdog {}; {}",
        env!("CARGO_PKG_VERSION"),
        host.describe(&[]).kernel,
        host.identity.name,
        host.identity.family,
        host.identity.model,
        host.chip.name,
        if host.is_watchdog_on { "on" } else { "off" },
        if host.is_virtual() {
            "virtual"
        } else {
            "bare metal"
        },
    )
}

fn run_check(planner: &mut Planner, check: &Check) -> CheckResult {
    let mut result = CheckResult {
        check: check.name,
        expected: check.expected,
        counted: None,
        verdict: Verdict::Mismatch,
        detail: String::new(),
        tolerance: check.tolerance,
    };
    match count(planner, check) {
        Ok(Some(Counted { events, codes })) => {
            if (events / check.expected as f64 - 1.0).abs() <= check.tolerance {
                result.verdict = Verdict::Ok;
            }
            result.counted = Some(events.round() as u64);
            result.detail = codes;
        }
        Ok(None) => result.detail = "the counts cannot be true".into(),
        Err(error) => {
            result.verdict = Verdict::Skipped;
            result.detail = error.to_string();
        }
    }
    result
}

/// What a check's loop was seen to cause.
struct Counted {
    /// In one run of the loop.
    events: f64,
    /// What they were counted with.
    codes: String,
}

/// `None` if the counts cannot be true. It fails if nothing could be counted.
fn count(planner: &mut Planner, check: &Check) -> anyhow::Result<Option<Counted>> {
    let preset = planner.resolve(&planner.select(check.preset)?)?;
    let mut set = planner.counter_set(preset);
    let mut aggregator = Aggregator::new(Some(By::Cpus(Level::Socket)), NodeRows::Without);
    aggregator.apply(&Message::Header(Arc::new(planner.header())));
    aggregator.apply(&Message::Plan(set.plan.clone()));
    (check.workload)(&mut |body| count_each_turn(&mut set, body, &mut aggregator))?;

    let totals = &aggregator.plans[&set.plan.id];
    let (Measure::Count(name) | Measure::PerThousand(name) | Measure::PerSecond(name)) =
        check.measure;
    let events = events_per_run(totals, check.measure)
        .ok_or_else(|| anyhow!("this chip has no event for {name}"))?;
    if let Some(events) = events.get() {
        return Ok(Some(Counted {
            events,
            codes: codes_behind(&set.plan, check.measure),
        }));
    }
    if matches!(events.status, Some(Status::Suspect | Status::Idle)) {
        return Ok(None);
    }
    match set.take_faults().pop() {
        Some(fault) => bail!(fault),
        None => bail!(events.status.map_or("", Status::meaning)),
    }
}

fn count_each_turn(set: &mut CounterSet, body: &dyn Fn(), aggregator: &mut Aggregator) {
    let this_thread = nix::unistd::gettid().as_raw();
    for turn in 0..set.plan.turns() {
        let mut interval = Interval::default();
        set.turns_taken = turn.into();
        set.start_due_groups(Start::Now, |_| true, &mut || vec![this_thread]);
        body();
        set.read(&mut interval, Afterwards::Stop, |_| None);
        aggregator.apply(&Message::Interval(interval));
    }
}

/// `None` if the plan lacks the value.
fn events_per_run(totals: &PlanTotals, measure: Measure) -> Option<Value> {
    let PlanTotals {
        compiled, total, ..
    } = totals;
    let plan = totals.plan();
    let row = totals.leading_row();
    let metric = |name| row.value(compiled, total, Quantity::Metric(plan.metric_named(name)?));
    match measure {
        Measure::Count(name) => {
            let event = plan.event_named(name)?;
            let count = row.count(compiled, total, event)?;
            Some(count.map(|count| count as f64 / runs_seen_by(plan, event)))
        }
        Measure::PerThousand(name) => {
            let instructions =
                events_per_run(totals, Measure::Count("instructions")).and_then(Value::get);
            Some(metric(name)?.and_then(|per_thousand| Some(per_thousand * instructions? / 1000.0)))
        }
        Measure::PerSecond(name) => {
            let headline_event = EventId(0);
            let seconds = row.seconds(compiled, total, headline_event);
            Some(
                metric(name)?
                    .and_then(|rate| Some(rate * seconds? / runs_seen_by(plan, headline_event))),
            )
        }
    }
}

/// An event that several turns hold has seen the loop several times.
fn runs_seen_by(plan: &Plan, event: EventId) -> f64 {
    let turns = plan
        .groups
        .iter()
        .filter(|group| group.source == SourceId(0) && group.events.contains(&event));
    turns.count().max(1) as f64
}

/// The codes of the events that the measure counts, without the instructions that a metric divides
/// by.
fn codes_behind(plan: &Plan, measure: Measure) -> String {
    let is_behind = |event: &str| match measure {
        Measure::Count(name) => event == name,
        Measure::PerThousand(name) | Measure::PerSecond(name) => {
            let is_operand = plan
                .metric_named(name)
                .is_some_and(|metric| plan.metrics[metric].formula.contains(event));
            is_operand && event != "instructions"
        }
    };
    let mut codes = Vec::new();
    for event in plan.events.iter().filter(|event| is_behind(&event.name)) {
        codes.push(
            event
                .code
                .map_or(event.spec.clone(), |code| Control(code).describe()),
        );
    }
    codes.join(" + ")
}
