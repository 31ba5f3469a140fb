//! The checks of a preset file that need no machine.

use std::collections::HashSet;
use std::ops::Range;

use toml::Spanned;

use super::preset::IPC_EVENTS;
use super::{Alternatives, Chip, Metric, Preset, Spec};
use crate::formula::{Formula, SECONDS};
use crate::model::Thresholds;
use crate::text::suggestion;

/// The most events, and the most metrics, that a preset may have.
const MAX_ITEMS: usize = 128;
const MAX_NAME_LENGTH: usize = 64;
/// Tags that describe a machine and not its chip.
const HOST_TAGS: [&str; 7] = [
    "no-l3",
    "avx512",
    "intel-smt",
    "amd-server",
    "guest",
    "topdown-per-core",
    "topdown-per-thread",
];

/// An error in a preset file.
pub(super) struct Mistake {
    /// The bytes of the file that are wrong.
    pub span: Range<usize>,
    pub cause: String,
}

fn mistake<T>(at: &Spanned<T>, cause: impl Into<String>) -> Mistake {
    Mistake {
        span: at.span(),
        cause: cause.into(),
    }
}

pub(super) fn check(preset: &Preset) -> Result<(), Mistake> {
    if !is_spelled_with(preset.name(), &['_', '-']) || preset.name() == "all" {
        return Err(mistake(
            &preset.name,
            "a preset's name is up to 64 of a-z, 0-9, _ and -, and not 'all'",
        ));
    }
    check_events(preset)?;
    check_tags(preset)?;
    check_metrics(preset)
}

/// Whether it has only lower-case letters, digits and these signs.
fn is_spelled_with(name: &str, signs: &[char]) -> bool {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || signs.contains(&c);
    (1..=MAX_NAME_LENGTH).contains(&name.len()) && name.chars().all(is_allowed)
}

fn events_of_all_variants(
    preset: &Preset,
) -> impl Iterator<Item = (&String, &Spanned<Alternatives>)> {
    let of_variants = preset.variants.iter().flat_map(|variant| &variant.events);
    preset.events.iter().chain(of_variants)
}

fn check_events(preset: &Preset) -> Result<(), Mistake> {
    let count = events_of_all_variants(preset).count();
    if count == 0 || count > MAX_ITEMS || preset.metrics.len() > MAX_ITEMS {
        return Err(Mistake {
            span: 0..0,
            cause: format!(
                "a preset needs an [events] table, with at most {MAX_ITEMS} events and metrics"
            ),
        });
    }
    for (name, specs) in events_of_all_variants(preset) {
        if name == SECONDS {
            return Err(mistake(
                specs,
                format!("'{SECONDS}' is the time counted; give the event another name"),
            ));
        }
        for spec in specs.get_ref().each() {
            Spec::parse(spec).map_err(|cause| mistake(specs, cause))?;
        }
    }
    Ok(())
}

fn check_tags(preset: &Preset) -> Result<(), Mistake> {
    let mut known = Vec::new();
    for chip in Chip::all() {
        known.extend(chip.tags.iter().map(String::as_str));
        known.push(&chip.name);
    }
    known.extend(HOST_TAGS);

    let of_variants = preset.variants.iter().flat_map(|variant| &variant.chips);
    let of_metrics = preset.metrics.iter().flat_map(|metric| &metric.chips);
    for tag in of_variants.chain(of_metrics).chain(&preset.chips) {
        if !known
            .iter()
            .any(|known| known.eq_ignore_ascii_case(tag.get_ref()))
        {
            let hint = suggestion(tag.get_ref(), &known);
            return Err(mistake(tag, format!("there is no chip '{tag}'{hint}")));
        }
    }
    Ok(())
}

fn check_metrics(preset: &Preset) -> Result<(), Mistake> {
    let mut events: Vec<&str> = events_of_all_variants(preset)
        .map(|(name, _)| name.as_str())
        .collect();
    if preset.ipc {
        events.extend(IPC_EVENTS.map(|(name, _)| name));
    }
    let mut names = HashSet::new();
    for metric in &preset.metrics {
        let name = metric.name();
        if !is_spelled_with(&name.to_ascii_lowercase(), &['_']) || ["usage", "ghz"].contains(&name)
        {
            return Err(mistake(
                &metric.name,
                "a metric's name is up to 64 letters, digits and _, and not usage or ghz",
            ));
        }
        // Two of one name make sense only where each applies to other chips.
        let applies_everywhere = metric.chips.is_empty() && preset.variants.is_empty();
        if applies_everywhere && !names.insert(name) {
            return Err(mistake(
                &metric.name,
                format!("there are two metrics named '{name}'; rename one"),
            ));
        }
        let Thresholds { high, low } = metric.thresholds();
        let is_reversed = high.zip(low).is_some_and(|(high, low)| high < low);
        if is_reversed || high.into_iter().chain(low).any(|limit| !limit.is_finite()) {
            return Err(mistake(
                &metric.name,
                format!("give '{name}' a finite `high` and `low`, with `low` the smaller"),
            ));
        }
        check_formulas(metric, &events).map_err(|cause| mistake(&metric.formula, cause))?;
    }
    Ok(())
}

fn check_formulas(metric: &Metric, events: &[&str]) -> Result<(), String> {
    for formula in metric.formulas() {
        let operands = Formula::parse(formula)?.operands;
        if operands.is_empty() {
            return Err("the formula names no event; use one from [events]".into());
        }
        if let Some(wrong) = operands
            .iter()
            .find(|name| !events.contains(&name.as_str()))
        {
            let hint = suggestion(wrong, events.iter().chain([&SECONDS]));
            return Err(format!(
                "the formula names '{wrong}', which is not under [events]{hint}"
            ));
        }
    }
    Ok(())
}
