//! What `run` and `compare` print.

use super::grid::markdown_text;
use super::{Format, Grid};
use crate::analysis::repeats::{CommandResult, Results, WALL};
use crate::analysis::statistics::{Change, Summary, percent_change};
use crate::model::{Mode, Status};
use crate::text::{self, plain};

/// How many of the counts that changed most the conclusion names.
const MAX_MOVED: usize = 3;

pub fn render(results: &Results, format: Format) -> String {
    match format {
        Format::Json => serde_json::to_string(results).expect("it is plain data") + "\n",
        Format::Csv => csv_grid(results).render(format),
        Format::Table | Format::Markdown | Format::Prometheus => for_people(results, format),
    }
}

fn for_people(results: &Results, format: Format) -> String {
    let mut text = match results.commands.as_slice() {
        [] => String::new(),
        [only] => {
            let heading = format!(
                "{}: {} runs, {}",
                only.command,
                only.runs,
                results.mode.label()
            );
            title(&heading, format) + &grid_of_one(only).render(format)
        }
        [base, others @ ..] => {
            let sections: Vec<String> = others
                .iter()
                .map(|other| comparison(base, other, results.mode, format))
                .collect();
            sections.join("\n")
        }
    };
    // In a pull request, nobody sees standard error.
    if format == Format::Markdown {
        for warning in &results.warnings {
            text += &format!("\n> Warning: {}\n", markdown_text(warning));
        }
    }
    text
}

fn comparison(base: &CommandResult, other: &CommandResult, mode: Mode, format: Format) -> String {
    let heading = format!(
        "{} against {}: {} and {} runs, {}",
        other.command,
        base.command,
        other.runs,
        base.runs,
        mode.label()
    );
    let conclusion = on_wall_time(base, other) + &on_counts(other);
    format!(
        "{}{}\n{}",
        title(&heading, format),
        grid_of_two(base, other).render(format),
        paragraph(&conclusion, format)
    )
}

fn paragraph(text: &str, format: Format) -> String {
    match format {
        Format::Markdown => format!("{}\n\n", markdown_text(text)),
        _ => format!("{}\n", plain(text)),
    }
}

fn title(text: &str, format: Format) -> String {
    let prefix = if format == Format::Markdown {
        "### "
    } else {
        ""
    };
    format!("{prefix}{}", paragraph(text, format))
}

fn number(name: &str, value: f64) -> String {
    if [WALL, "user_s", "system_s"].contains(&name) {
        text::time(value)
    } else {
        text::metric(name, value)
    }
}

/// Without a spread it is padded, so that the means of a column stay aligned.
fn mean_and_spread(name: &str, summary: &Summary) -> String {
    let spread = match summary.stddev {
        Some(stddev) if summary.mean != 0.0 => {
            format!("±{:>4.1}%", 100.0 * stddev / summary.mean.abs())
        }
        _ => String::new(),
    };
    format!("{} {spread:6}", number(name, summary.mean))
}

fn status_name(result: &CommandResult, name: &str) -> &'static str {
    result.status.get(name).map_or("", |status| status.name())
}

fn verdict(name: &str, change: &Change) -> &'static str {
    let has_risen = change.ratio > 1.0;
    if !change.significant {
        "no difference"
    } else if name == WALL {
        if has_risen { "slower" } else { "faster" }
    } else if has_risen {
        "higher"
    } else {
        "lower"
    }
}

fn grid_of_one(result: &CommandResult) -> Grid {
    let mut grid = Grid::new([""])
        .with_numbers(["mean ± sd", "median", "min", "max"])
        .with_texts([""]);
    for name in result.names() {
        let [mean, median, min, max] = match result.get(name) {
            Some(summary) => [
                mean_and_spread(name, summary),
                number(name, summary.median),
                number(name, summary.min),
                number(name, summary.max),
            ],
            None => Default::default(),
        };
        grid.push([name, &mean, &median, &min, &max, status_name(result, name)]);
    }
    grid
}

fn grid_of_two(base: &CommandResult, other: &CommandResult) -> Grid {
    let mut grid = Grid::new([""])
        .with_numbers(["first", "this", "ratio", "95% interval"])
        .with_texts(["verdict"]);
    for name in other.names() {
        let mut cells = vec![name.to_owned()];
        for side in [base, other] {
            cells.push(match side.get(name) {
                Some(summary) => mean_and_spread(name, summary),
                None => status_name(side, name).into(),
            });
        }
        cells.extend(change_cells(base, other, name));
        grid.push(cells);
    }
    grid
}

/// The ratio, its interval and the verdict.
fn change_cells(base: &CommandResult, other: &CommandResult, name: &str) -> [String; 3] {
    if base.is_partial(name) || other.is_partial(name) {
        return ["", "", Status::Partial.name()].map(String::from);
    }
    let Some(change) = other.change_of(name) else {
        return Default::default();
    };
    let mut verdict = verdict(name, change).to_owned();
    if let Some(status) = base.status.get(name).or(other.status.get(name)) {
        verdict += &format!(" ({})", status.name());
    }
    [
        format!("{:.3}", change.ratio),
        format!("{:.3}-{:.3}", change.low, change.high),
        verdict,
    ]
}

fn on_wall_time(base: &CommandResult, other: &CommandResult) -> String {
    if base.is_partial(WALL) || other.is_partial(WALL) {
        return "There is no verdict: a command ended before all that it started had.".into();
    }
    let Some(wall) = other.change_of(WALL) else {
        return "A verdict needs at least two runs of each command.".into();
    };
    let interval = format!(
        "{} to {}",
        percent_change(wall.low),
        percent_change(wall.high)
    );
    if !wall.significant {
        return format!("No difference in wall time was found ({interval}).");
    }
    format!(
        "{} is {} than {}: wall time {} ({interval}).",
        other.command,
        verdict(WALL, wall),
        base.command,
        percent_change(wall.ratio)
    )
}

/// A sentence on the counts that changed most, if any did.
fn on_counts(result: &CommandResult) -> String {
    let changes = result.change.iter().flatten();
    let mut moved: Vec<_> = changes
        .filter(|(name, change)| change.significant && result.counts.contains_key(*name))
        .collect();
    if moved.is_empty() {
        return String::new();
    }
    let size = |change: &Change| change.ratio.ln().abs();
    moved.sort_by(|(_, a), (_, b)| size(b).total_cmp(&size(a)));
    let texts: Vec<String> = moved
        .iter()
        .take(MAX_MOVED)
        .map(|(name, change)| format!("{name} {}", percent_change(change.ratio)))
        .collect();
    format!(" Moved most: {}.", texts.join(", "))
}

fn csv_grid(results: &Results) -> Grid {
    let mut grid = Grid::new(["command", "kind", "name"])
        .with_numbers(["mean", "stddev", "median", "min", "max", "runs"])
        .with_texts(["status"])
        .with_numbers(["ratio", "low", "high", "significant"]);
    for result in &results.commands {
        for (kind, values) in [("metric", &result.metrics), ("count", &result.counts)] {
            for (name, summary) in values {
                let mut cells = vec![result.command.clone(), kind.into(), name.clone()];
                cells.extend(summary.as_ref().map(summary_fields).unwrap_or_default());
                cells.push(status_name(result, name).into());
                cells.extend(
                    result
                        .change_of(name)
                        .map(change_fields)
                        .unwrap_or_default(),
                );
                grid.push(cells);
            }
        }
    }
    grid
}

fn summary_fields(summary: &Summary) -> [String; 6] {
    [
        summary.mean.to_string(),
        summary
            .stddev
            .map(|stddev| stddev.to_string())
            .unwrap_or_default(),
        summary.median.to_string(),
        summary.min.to_string(),
        summary.max.to_string(),
        summary.values.len().to_string(),
    ]
}

fn change_fields(change: &Change) -> [String; 4] {
    [
        change.ratio.to_string(),
        change.low.to_string(),
        change.high.to_string(),
        change.significant.to_string(),
    ]
}
