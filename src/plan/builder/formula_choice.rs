//! Chooses among a metric's formulas.

use super::{NamedEvent, PresetEvents};
use crate::backend::Fault;
use crate::catalog::Metric;
use crate::formula::Formula;

/// What became of a metric's formulas.
pub(super) enum FormulaChoice<'a> {
    Countable {
        formula: &'a str,
        operands: Vec<NamedEvent<'a>>,
    },
    Refused(&'a Fault),
    /// Each names an event that the preset has only for other chips.
    ForOtherChips,
}

pub(super) fn operands_of(formula: &str) -> Vec<String> {
    Formula::parse(formula)
        .expect("a preset's formulas are checked")
        .operands
}

/// The first formula whose events can all be counted and `fit`, then the first whose events can be
/// counted at all, and failing that the gravest reason.
pub(super) fn choose_formula<'a>(
    metric: &'a Metric,
    events: &'a PresetEvents,
    fit: impl Fn(&[NamedEvent]) -> bool,
) -> FormulaChoice<'a> {
    let mut too_large = None;
    let mut gravest: Option<&Fault> = None;
    for formula in metric.formulas() {
        let entries: Option<Vec<_>> = operands_of(formula)
            .iter()
            .map(|name| events.get_key_value(name.as_str()))
            .collect();
        let Some(entries) = entries else { continue };
        let operands = entries.into_iter().map(|(&name, event)| {
            Ok::<_, &Fault>(NamedEvent {
                name,
                event: event.as_ref()?,
            })
        });
        match operands.collect::<Result<Vec<_>, _>>() {
            Ok(operands) if fit(&operands) => {
                return FormulaChoice::Countable { formula, operands };
            }
            Ok(operands) => {
                too_large.get_or_insert(FormulaChoice::Countable { formula, operands });
            }
            Err(fault) if gravest.is_none_or(|gravest| fault.status >= gravest.status) => {
                gravest = Some(fault)
            }
            Err(_) => {}
        }
    }
    too_large
        .or(gravest.map(FormulaChoice::Refused))
        .unwrap_or(FormulaChoice::ForOtherChips)
}
