//! What `run` and `compare` print.

use super::grid::markdown_text;
use super::{Format, Grid};
use crate::metrics::statistics::{Change, Summary};
use crate::model::Status;
use crate::profile::{Outcome, Profile};
use crate::text::{self, plain};

fn number(name: &str, value: f64) -> String {
    if ["wall_s", "user_s", "system_s"].contains(&name) { text::time(value) } else { text::metric(name, value) }
}

fn mean(name: &str, summary: &Summary) -> String {
    let spread = summary
        .stddev
        .filter(|_| summary.mean != 0.0)
        .map(|stddev| format!(" ±{:>4.1}%", 100.0 * stddev / summary.mean.abs()));
    number(name, summary.mean) + &spread.unwrap_or_else(|| " ".repeat(7))
}

fn status(outcome: &Outcome, name: &str) -> &'static str {
    outcome.status.get(name).map_or("", |status| Status::name(*status))
}

fn percent(ratio: f64) -> String {
    format!("{:+.1}%", 100.0 * (ratio - 1.0))
}

fn verdict(name: &str, change: &Change) -> &'static str {
    match (change.significant, change.ratio > 1.0, name == "wall_s") {
        (false, ..) => "no difference",
        (_, true, true) => "slower",
        (_, false, true) => "faster",
        (_, true, _) => "higher",
        (_, false, _) => "lower",
    }
}

fn alone(outcome: &Outcome) -> Grid {
    let mut grid = Grid::new(["", ">mean ± sd", ">median", ">min", ">max", ""]);
    for (name, summary) in outcome.values() {
        let cells = summary
            .as_ref()
            .map(|own| [mean(name, own), number(name, own.median), number(name, own.min), number(name, own.max)]);
        grid.push([name.clone()].into_iter().chain(cells.unwrap_or_default()).chain([status(outcome, name).into()]));
    }
    grid
}

fn against(base: &Outcome, other: &Outcome) -> Grid {
    let mut grid = Grid::new(["", ">first", ">this", ">ratio", ">95% interval", "verdict"]);
    for (name, _) in other.values() {
        let side =
            |side: &Outcome| side.get(name).map_or_else(|| status(side, name).into(), |summary| mean(name, summary));
        let change = other.change.as_ref().and_then(|changes| changes.get(name)).map(|change| {
            let estimate = [base, other].map(|side| status(side, name)).into_iter().find(|status| !status.is_empty());
            let verdict =
                verdict(name, change).to_owned() + &estimate.map(|status| format!(" ({status})")).unwrap_or_default();
            [format!("{:.3}", change.ratio), format!("{:.3}-{:.3}", change.low, change.high), verdict]
        });
        let mut change = change.unwrap_or_default();
        if base.is_partial(name) || other.is_partial(name) {
            change[2] = Status::Partial.name().into();
        }
        grid.push([name.clone(), side(base), side(other)].into_iter().chain(change));
    }
    grid
}

fn conclusion(base: &Outcome, other: &Outcome) -> String {
    let changes = other.change.iter().flatten();
    let mut text = match changes.clone().find(|(name, _)| *name == "wall_s") {
        Some((name, wall)) if wall.significant => {
            format!(
                "{} is {} than {}: wall time {} ({} to {}).",
                other.command,
                verdict(name, wall),
                base.command,
                percent(wall.ratio),
                percent(wall.low),
                percent(wall.high)
            )
        }
        Some((_, wall)) => {
            format!("No difference in wall time was found ({} to {}).", percent(wall.low), percent(wall.high))
        }
        None if base.is_partial("wall_s") || other.is_partial("wall_s") => {
            "There is no verdict: a command ended before all that it started had.".into()
        }
        None => "A verdict needs at least two runs of each command.".into(),
    };
    let mut moved: Vec<_> =
        changes.filter(|(name, change)| change.significant && other.counts.contains_key(*name)).collect();
    moved.sort_by(|a, b| b.1.ratio.ln().abs().total_cmp(&a.1.ratio.ln().abs()));
    if !moved.is_empty() {
        let moved: Vec<String> =
            moved.iter().take(3).map(|(name, change)| format!("{name} {}", percent(change.ratio))).collect();
        text += &format!(" Moved most: {}.", moved.join(", "));
    }
    text
}

fn csv(profile: &Profile) -> Grid {
    let mut grid =
        Grid::new("command kind name mean stddev median min max runs status ratio low high significant".split(' '));
    for outcome in &profile.results {
        for (name, summary) in outcome.values() {
            let kind = if outcome.metrics.contains_key(name) { "metric" } else { "count" };
            let numbers = summary.as_ref().map(|own| {
                [
                    Some(own.mean),
                    own.stddev,
                    Some(own.median),
                    Some(own.min),
                    Some(own.max),
                    Some(own.values.len() as f64),
                ]
            });
            let numbers =
                numbers.unwrap_or_default().map(|number| number.map(|number| number.to_string()).unwrap_or_default());
            let change = outcome.change.as_ref().and_then(|changes| changes.get(name));
            let change = change.map(|change| {
                [
                    change.ratio.to_string(),
                    change.low.to_string(),
                    change.high.to_string(),
                    change.significant.to_string(),
                ]
            });
            let names = [outcome.command.clone(), kind.into(), name.clone()];
            grid.push(
                names
                    .into_iter()
                    .chain(numbers)
                    .chain([status(outcome, name).into()])
                    .chain(change.unwrap_or_default()),
            );
        }
    }
    grid
}

pub fn render(profile: &Profile, format: Format) -> String {
    let markdown = format == Format::Markdown;
    let line = |text: &str| if markdown { markdown_text(text) + "\n\n" } else { plain(text).into_owned() + "\n" };
    let title = |text: String| if markdown { "### " } else { "" }.to_owned() + &line(&text);
    let mode = profile.mode.label();
    let body = match (format, profile.results.as_slice()) {
        (Format::Json, _) => return serde_json::to_string(profile).expect("it is plain data") + "\n",
        (Format::Csv, _) => return csv(profile).render(format),
        (_, [only]) => title(format!("{}: {} runs, {mode}", only.command, only.runs)) + &alone(only).render(format),
        (_, [base, others @ ..]) => {
            let section = |other: &Outcome| {
                let heading = title(format!(
                    "{} against {}: {} and {} runs, {mode}",
                    other.command, base.command, other.runs, base.runs
                ));
                format!("{heading}{}\n{}", against(base, other).render(format), line(&conclusion(base, other)))
            };
            others.iter().map(section).collect::<Vec<_>>().join("\n")
        }
        (_, []) => String::new(),
    };
    // In a pull request, nobody sees standard error.
    let warnings = profile
        .warnings
        .iter()
        .filter(|_| markdown)
        .map(|warning| format!("\n> Warning: {}\n", markdown_text(warning)));
    body + &warnings.collect::<String>()
}
