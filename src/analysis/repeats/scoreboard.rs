//! Follows the stream of `run` or `compare`, and collects each command's values run by run.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};
use typed_index_collections::TiVec;

use super::{CommandResult, Results, WALL, warnings};
use crate::analysis::statistics::Summary;
use crate::analysis::{Aggregator, NodeRows, PlanTotals, Quantity, Value};
use crate::model::{By, Cause, EventId, Level, Message, MetricId, PlanId, Run, Status};

/// The keys of what `wait4` gives with every run, and of what is derived from that.
pub const KERNEL_KEYS: [&str; 11] = [
    WALL,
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

/// The names under which a result lists one plan's values.
#[derive(Debug, Default)]
pub struct Keys {
    pub events: TiVec<EventId, String>,
    pub metrics: TiVec<MetricId, String>,
}

/// Whether the kernel's own counts are wanted as rates too, as the preset `os` gives them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OsRates {
    With,
    Without,
}

pub struct Scoreboard {
    commands: Vec<Scores>,
    keys: HashMap<PlanId, Keys>,
    /// For each run so far, its command's index.
    order: Vec<usize>,
    warnings: IndexSet<String>,
    has_failed: bool,
}

impl Scoreboard {
    pub fn new(names: Vec<String>, keys: HashMap<PlanId, Keys>, os_rates: OsRates) -> Self {
        Self {
            commands: names
                .into_iter()
                .map(|name| Scores::new(name, os_rates))
                .collect(),
            keys,
            order: Vec::new(),
            warnings: IndexSet::new(),
            has_failed: false,
        }
    }

    pub fn apply(&mut self, message: &Message) {
        match message {
            Message::Header(_) | Message::Plan(_) => {
                for scores in &mut self.commands {
                    scores.aggregator.apply(message);
                }
            }
            Message::Run(run) => {
                self.order.push(run.command);
                self.commands[run.command].add_run(run);
            }
            Message::Interval(interval) => {
                let Some(&command) = self.order.last() else {
                    return;
                };
                let scores = &mut self.commands[command];
                scores.aggregator.apply(message);
                let totals = &scores.aggregator.plans[&interval.plan];
                scores
                    .values
                    .add_counted(totals, &self.keys[&interval.plan]);
                self.has_failed |= totals.latest.has_failed();
                self.warnings
                    .extend(totals.latest.causes.iter().map(Cause::explain));
            }
            Message::Notice(text) => {
                self.warnings.insert(text.clone());
            }
            Message::Counting(_)
            | Message::Mark(_)
            | Message::Exit(_)
            | Message::Registers(_)
            | Message::Processes(_)
            | Message::Rewind
            | Message::Timeline(_)
            | Message::End => {}
        }
    }

    /// `is_pinned` is whether the commands ran with `--pin`.
    pub fn into_results(mut self, is_pinned: bool) -> Results {
        let mut results = Results {
            order: self.order,
            has_failed: self.has_failed,
            ..Results::default()
        };
        for scores in self.commands {
            results
                .chip
                .clone_from(&scores.aggregator.header.machine.chip);
            results.mode = scores.aggregator.header.mode;
            if let Some(processes) = &scores.left_running {
                self.warnings
                    .insert(warnings::about_leftovers(&scores.name, processes));
            }
            results.commands.push(scores.into_result());
        }
        for command in &results.commands {
            self.warnings
                .extend(warnings::about_result(command, is_pinned));
        }
        results.warnings = self.warnings.into_iter().collect();
        results
    }
}

/// One value over the runs.
#[derive(Default)]
struct Series {
    numbers: Vec<f64>,
    /// The gravest that any run had.
    status: Option<Status>,
}

impl Series {
    fn final_status(&self) -> Option<Status> {
        if self.numbers.is_empty() {
            return self.status.or(Some(Status::NoSlot));
        }
        // Where some runs have a number, a gap in others does not make the value missing.
        match self.status? {
            Status::Idle | Status::Offline | Status::Unsupported | Status::Error => {
                Some(Status::Partial)
            }
            Status::NoSlot => Some(Status::Scaled),
            status => Some(status),
        }
    }
}

/// For each metric or event, its values over the runs.
#[derive(Default)]
struct SeriesByName(IndexMap<String, Series>);

impl SeriesByName {
    fn add(&mut self, name: &str, value: Value) {
        let series = self.0.entry(name.to_owned()).or_default();
        series.numbers.extend(value.get());
        // Its turn comes in another run.
        if value.status != Some(Status::Waiting) {
            series.status = series.status.max(value.status);
        }
    }

    fn add_exact(&mut self, name: &str, number: f64) {
        self.add(name, Value::new(number, None));
    }

    /// Every status is raised to `least_status`, and put into `statuses`.
    fn summarize(
        self,
        least_status: Option<Status>,
        statuses: &mut IndexMap<String, Status>,
    ) -> IndexMap<String, Option<Summary>> {
        let mut summaries = IndexMap::new();
        for (name, series) in self.0 {
            if let Some(status) = series.final_status().max(least_status) {
                statuses.insert(name.clone(), status);
            }
            summaries.insert(name, Summary::of(&series.numbers));
        }
        summaries
    }
}

/// What one command's runs have counted.
#[derive(Default)]
struct RunValues {
    metrics: SeriesByName,
    counts: SeriesByName,
}

impl RunValues {
    /// These come from `wait4`, so they are right for any user and in containers.
    fn add_accounted(&mut self, run: &Run, os_rates: OsRates) {
        let usage = &run.usage;
        let wall = run.wall.as_secs_f64();
        let user = usage.user_us as f64 / 1e6;
        let system = usage.system_us as f64 / 1e6;
        self.metrics.add_exact(WALL, wall);
        self.metrics.add_exact("user_s", user);
        self.metrics.add_exact("system_s", system);
        self.metrics
            .add_exact("usage", 100.0 * (user + system) / wall);
        self.metrics
            .add_exact("max_rss_bytes", usage.peak_kib as f64 * 1024.0);
        if os_rates == OsRates::With {
            self.metrics
                .add_exact("page_faults_per_s", usage.faults as f64 / wall);
            self.metrics
                .add_exact("context_switches_per_s", usage.switches as f64 / wall);
        }
        self.counts.add_exact("page_faults", usage.faults as f64);
        self.counts
            .add_exact("context_switches", usage.switches as f64);
        self.counts
            .add_exact("major_faults", usage.major_faults as f64);
    }

    fn add_counted(&mut self, totals: &PlanTotals, keys: &Keys) {
        let compiled = &totals.compiled;
        let row = totals.leading_row();
        for column in &compiled.columns {
            let key = match column.quantity {
                Quantity::Metric(metric) => &keys.metrics[metric],
                Quantity::Ghz => &column.name,
                Quantity::Usage | Quantity::Time(_) | Quantity::Wait(_) | Quantity::Rate(_) => {
                    continue;
                }
            };
            if let Some(value) = row.value(compiled, &totals.latest, column.quantity) {
                self.metrics.add(key, value);
            }
        }
        for (event, _) in compiled.shown_events() {
            if let Some(count) = row.count(compiled, &totals.latest, event) {
                self.counts
                    .add(&keys.events[event], count.map(|count| count as f64));
            }
        }
    }

    /// Only perf counts migrations, and only for those who may count kernel mode.
    fn add_migration_rates(&mut self) {
        let (Some(migrations), Some(wall)) =
            (self.counts.0.get("migrations"), self.metrics.0.get(WALL))
        else {
            self.counts
                .add("migrations", Value::missing(Status::Denied));
            self.metrics
                .add("migrations_per_s", Value::missing(Status::Denied));
            return;
        };
        let runs = migrations.numbers.iter().zip(&wall.numbers);
        let rates = Series {
            numbers: runs.map(|(migrations, wall)| migrations / wall).collect(),
            status: migrations.status,
        };
        self.metrics.0.insert("migrations_per_s".into(), rates);
    }
}

/// What is known of one command so far.
struct Scores {
    name: String,
    os_rates: OsRates,
    aggregator: Aggregator,
    values: RunValues,
    runs: usize,
    /// What the first run that left processes behind left.
    left_running: Option<String>,
}

impl Scores {
    fn new(name: String, os_rates: OsRates) -> Self {
        Self {
            name,
            os_rates,
            // Only the target's row is read, so the others are kept few.
            aggregator: Aggregator::new(Some(By::Cpus(Level::Socket)), NodeRows::Without),
            values: RunValues::default(),
            runs: 0,
            left_running: None,
        }
    }

    fn add_run(&mut self, run: &Run) {
        // A metric that is spread over turns then has one value a round, from runs that no other
        // value shares.
        if run.turn == 0 {
            self.aggregator.forget_turns();
        }
        self.values.add_accounted(run, self.os_rates);
        self.runs += 1;
        if self.left_running.is_none() {
            self.left_running.clone_from(&run.left_running);
        }
    }

    fn into_result(mut self) -> CommandResult {
        if self.os_rates == OsRates::With {
            self.values.add_migration_rates();
        }
        let least_status = self.left_running.is_some().then_some(Status::Partial);
        let mut status = IndexMap::new();
        let metrics = self.values.metrics.summarize(least_status, &mut status);
        let counts = self.values.counts.summarize(least_status, &mut status);
        CommandResult {
            command: self.name,
            runs: self.runs,
            metrics,
            counts,
            status,
            change: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::analysis::fixture::{counted, interval, two_cpus_in_two_turns};

    #[test]
    fn each_run_goes_to_its_command_and_each_turn_gives_its_own_metrics() {
        let compiled = two_cpus_in_two_turns();
        let plan = compiled.plan;
        let keys = Keys {
            events: plan.events.iter().map(|event| event.name.clone()).collect(),
            metrics: plan
                .metrics
                .iter()
                .map(|metric| metric.name.clone())
                .collect(),
        };
        let mut scoreboard = Scoreboard::new(
            vec!["a".into(), "b".into()],
            [(plan.id, keys)].into(),
            OsRates::Without,
        );
        scoreboard.apply(&Message::Header(compiled.header));
        scoreboard.apply(&Message::Plan(plan));
        for (command, turn, counts) in [
            (0, 0, [200, 100]),
            (1, 0, [300, 100]),
            (1, 1, [1000, 5]),
            (0, 1, [1000, 20]),
            (0, 0, [400, 100]),
        ] {
            let wall = Duration::from_secs(1 + command as u64);
            scoreboard.apply(&Message::Run(Run {
                command,
                turn,
                wall,
                ..Run::default()
            }));
            let group = u32::from(turn);
            scoreboard.apply(&Message::Interval(interval(&[
                (counted(group), counts),
                (counted(group + 2), [0, 0]),
            ])));
        }

        let results = scoreboard.into_results(false);
        let values = |command: usize, name: &str| {
            results.commands[command].get(name).unwrap().values.clone()
        };
        assert_eq!(results.order, [0, 1, 1, 0, 0]);
        assert_eq!(values(0, "ipc"), [2.0, 4.0]);
        assert_eq!(values(0, "misses_per_cycle"), [0.2]);
        assert_eq!(values(1, "mpki"), [5.0]);
        assert_eq!(values(1, WALL), [2.0, 2.0]);
    }
}
