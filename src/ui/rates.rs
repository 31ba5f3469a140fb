//! The selected row's events, each with its rate or total and a sparkline.

use super::pen::Pen;
use super::{bars, theme};
use crate::analysis::PlanTotals;
use crate::app::State;
use crate::text;

pub(super) fn draw(pen: &mut Pen, state: &State, totals: &PlanTotals) {
    let (view, plan, Some(row)) = (&state.view, &totals.compiled.plan, state.selected_row()) else {
        return;
    };
    let area = pen.panel(
        view.areas.rates,
        format_args!(
            "Event {} · {}",
            if state.totals { "totals" } else { "rates" },
            row.id
        ),
        false,
    );
    if area.is_empty() {
        return;
    }
    let longest = view
        .rates
        .iter()
        .map(|rate| plan.events[rate.0].name.len().min(40) as u16)
        .max()
        .unwrap_or(0);
    let name = longest.min(area.width.saturating_sub(10 + 6));
    let spark = area.width.saturating_sub(name + 10).min(24);
    for (y, (event, value, trail)) in (area.y..area.bottom()).zip(&view.rates) {
        pen.all
            .then(|| pen.text(area.x, y, name, &plan.events[*event].name, theme::PLAIN));
        pen.value(
            (area.x + name, y, 9),
            Some(*value),
            theme::PLAIN,
            |text, value| {
                text::push_short(text, value);
                text.push_str(if state.totals { "" } else { "/s" });
            },
        );
        bars::own_sparkline(pen, (area.right() - spark, y, spark), trail, theme::VIOLET);
    }
    if pen.all && view.rates.is_empty() {
        let reason = if plan.has_target() {
            "The slots count the target; a counts the CPUs instead."
        } else {
            "No events are counted for this row."
        };
        (area.y..area.bottom())
            .zip(text::wrap(reason, area.width.into()))
            .for_each(|(y, line)| pen.left(area.x, y, area.width, &line, theme::FAINT));
    } else if let (true, more @ 1..) =
        (pen.all, view.rates.len().saturating_sub(area.height.into()))
    {
        pen.edge(
            view.areas.rates,
            &format!("{more} more in a taller window"),
            theme::FAINT,
            theme::FAINT,
        );
    }
}
