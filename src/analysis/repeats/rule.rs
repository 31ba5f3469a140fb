//! `--fail-if 'wall_s>+5%'`: it trips only when the whole 95% interval is past the threshold.

use std::ops::RangeInclusive;
use std::str::FromStr;

use super::CommandResult;
use crate::analysis::statistics::{Summary, percent_change};
use crate::text::suggestion;

#[derive(Clone, Debug, PartialEq)]
pub struct FailRule {
    /// As the user wrote it.
    text: String,
    name: String,
    limit: Limit,
}

/// A ratio to the base that must not be passed.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Limit {
    AtMost(f64),
    AtLeast(f64),
}

impl FromStr for FailRule {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::parse(text).ok_or(
            "write a metric, > or <, and a change in percent, in quotes: 'wall_s>+5%' or 'ipc<-3%'",
        )
    }
}

impl FailRule {
    fn parse(text: &str) -> Option<Self> {
        let (name, comparison) = text.split_at(text.rfind(['<', '>'])?);
        let (sign, change) = comparison.split_at(1);
        let percent: f64 = change.replace(' ', "").strip_suffix('%')?.parse().ok()?;
        if name.trim().is_empty() || !percent.is_finite() {
            return None;
        }
        let ratio = 1.0 + percent / 100.0;
        let limit = if sign == ">" {
            Limit::AtMost(ratio)
        } else {
            Limit::AtLeast(ratio)
        };
        Some(Self {
            text: text.into(),
            name: name.trim().into(),
            limit,
        })
    }

    /// Why `other` does not pass, if so. What was not measured never passes.
    pub fn objection(&self, base: &CommandResult, other: &CommandResult) -> Option<String> {
        let rule = &self.text;
        let command = &other.command;
        let name = other
            .names()
            .find(|name| name.eq_ignore_ascii_case(&self.name))
            .unwrap_or(&self.name);
        let ratios = match likely_ratios(base, other, name) {
            Ok(ratios) => ratios,
            Err(reason) => return Some(format!("'{rule}' fails for {command}: {reason}")),
        };
        let passes = match self.limit {
            Limit::AtMost(limit) => *ratios.start() <= limit,
            Limit::AtLeast(limit) => *ratios.end() >= limit,
        };
        if passes {
            return None;
        }
        Some(format!(
            "'{rule}' tripped for {command}: {name} changed by {} to {}",
            percent_change(*ratios.start()),
            percent_change(*ratios.end())
        ))
    }
}

/// The 95% interval of the value's ratio to the base, or why there is none.
fn likely_ratios(
    base: &CommandResult,
    other: &CommandResult,
    name: &str,
) -> Result<RangeInclusive<f64>, String> {
    if base.is_partial(name) || other.is_partial(name) {
        return Err(format!("{name} is partial, so there is no verdict"));
    }
    if let Some(change) = other.change_of(name) {
        return Ok(change.low..=change.high);
    }
    let (Some(before), Some(after)) = (base.get(name), other.get(name)) else {
        let is_known = other.names().any(|known| known == name);
        let hint = if is_known {
            String::new()
        } else {
            suggestion(name, other.names())
        };
        return Err(format!("{name} was not measured on both sides{hint}"));
    };
    if before.mean != 0.0 {
        return Err("an interval needs two runs of each; raise -r".into());
    }
    Ok(ratios_to_zero(after))
}

/// Against a base of zero there is no ratio, but the answer is plain.
fn ratios_to_zero(after: &Summary) -> RangeInclusive<f64> {
    if after.mean == 0.0 {
        1.0..=1.0
    } else if after.min > 0.0 {
        f64::INFINITY..=f64::INFINITY
    } else {
        0.0..=f64::INFINITY
    }
}
