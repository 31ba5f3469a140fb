//! The table: a line for each row, with its usage bar, metrics and sparkline.

use std::fmt::Write;

use super::pen::Pen;
use super::{bars, heat, theme};
use crate::analysis::{PlanTotals, Quantity, RowKind};
use crate::app::{Line, State};
use crate::model::{Cause, Lead, Level, Status, seconds};
use crate::text;

/// Where the bar, the columns and the sparkline start.
fn places(state: &State) -> [u16; 3] {
    let view = &state.view;
    let bar = view.areas.cores.x + 2 + view.label_width;
    let columns = bar + view.bar_width + 5;
    [
        bar,
        columns,
        columns + view.columns.iter().map(|column| column.1).sum::<u16>() + 1,
    ]
}

/// Which part of the stacked bar a column is.
fn part(totals: &PlanTotals, column: usize) -> Option<usize> {
    match totals.compiled.columns[column].quantity {
        Quantity::Metric(part) if totals.compiled.plan.lead == Lead::Stack => Some(part.into()),
        _ => None,
    }
}

pub(super) fn draw(pen: &mut Pen, state: &State, totals: &PlanTotals) {
    let (view, by) = (&state.view, state.aggregator.by());
    let title = if by == Level::Cpu {
        "Cores".into()
    } else {
        std::borrow::Cow::from(["Cores by ", by.name()].concat())
    };
    let inner = pen.panel(view.areas.cores, format_args!("{title}"), false);
    let [bar, mut x, spark] = places(state);
    if pen.all {
        let sorted = |column: usize| {
            if Some(&totals.compiled.columns[column].name) == state.sort.as_ref() {
                "↓"
            } else {
                ""
            }
        };
        pen.text(
            bar,
            inner.y,
            view.bar_width,
            &format!("usage{}", sorted(0)),
            theme::FAINT,
        );
        for &(column, width) in &view.columns {
            let style = if column == view.lead {
                theme::TITLE
            } else {
                theme::FAINT
            };
            let label = &totals.compiled.columns[column].label;
            pen.right(
                x + 1,
                inner.y,
                width - 1,
                &format!("{label}{}", sorted(column)),
                style,
            );
            if let Some((symbol, style)) =
                part(totals, column).map(|part| theme::STACK[part % theme::STACK.len()])
            {
                pen.put(
                    (x + width)
                        .saturating_sub(label.chars().count() as u16 + 1)
                        .max(x),
                    inner.y,
                    symbol,
                    style,
                );
            }
            x += width;
        }
        let scrolled =
            view.order.len().saturating_sub(view.lines.len()) * usize::from(view.heat.is_none());
        let more = [(view.hidden, "columns: >"), (scrolled, "rows: ↓")]
            .map(|(count, what)| (count > 0).then(|| format!(" {count} more {what} ")));
        let more: String = more.into_iter().flatten().collect();
        pen.text(
            inner.right().saturating_sub(more.chars().count() as u16),
            view.areas.cores.y,
            inner.width,
            &more,
            theme::FAINT,
        );
    }
    let first = view
        .times
        .iter()
        .rev()
        .take(view.spark_width.into())
        .next_back();
    let span = |text: &mut String| match first {
        _ if totals.compiled.plan.lead == Lead::Stack => text.push_str("slots"),
        Some(&first) => {
            text.push_str("last ");
            text::push_time(
                text,
                seconds(view.tally.end.saturating_sub(first))
                    .round()
                    .max(1.0),
            );
        }
        None => {}
    };
    pen.with(span, |pen, text| {
        pen.right(spark, inner.y, view.spark_width, text, theme::FAINT)
    });
    for (y, line) in (inner.y + 1..inner.bottom()).zip(&view.lines) {
        draw_line(pen, state, totals, line, y);
    }
    let below = inner.y + 1 + view.lines.len() as u16;
    heat::draw(
        pen,
        state,
        totals,
        ratatui::layout::Rect {
            y: below,
            height: inner.bottom().saturating_sub(below),
            ..inner
        },
    );
    explain(pen, state, totals);
}

fn draw_line(pen: &mut Pen, state: &State, totals: &PlanTotals, line: &Line, y: u16) {
    let (view, row, compiled) = (&state.view, &totals.rows[line.row], &totals.compiled);
    let [bar, mut x, spark] = places(state);
    if pen.all {
        let selected = view.order[view.selected] == line.row;
        let gathers = row.kind != RowKind::Cpus(state.aggregator.by()) && row.kind != RowKind::Unit;
        selected.then(|| pen.put(view.areas.cores.x + 1, y, '▸', theme::TITLE));
        let style = if selected {
            theme::TITLE
        } else if gathers {
            theme::BOLD
        } else {
            theme::PLAIN
        };
        let end = pen.text(view.areas.cores.x + 2, y, view.label_width, &row.id, style);
        let kind = row
            .cpus
            .first()
            .filter(|_| matches!(row.kind, RowKind::Cpus(Level::Cpu | Level::Core)));
        kind.and_then(|&at| compiled.header.machine.cpus[at].kind)
            .into_iter()
            .for_each(|kind| _ = pen.text(end + 1, y, 1, kind.letter(), theme::FAINT));
    }
    if let Some(usage) = line.values[0] {
        // A target's 100 is one CPU, so its bar grows to the next whole number of them.
        let percent = usage.last.unwrap_or(0.0) as f32;
        bars::bar(
            pen,
            bar,
            y,
            view.bar_width,
            percent / 100.0 / ((percent - 5.0) / 100.0).ceil().max(1.0),
        );
        pen.value(
            (bar + view.bar_width, y, 5),
            Some(usage),
            theme::PLAIN,
            |text, usage| {
                text::push_fixed(text, usage, 0);
                text.extend((text.len() < 5).then_some('%'));
            },
        );
    }
    for (&(column, width), &value) in view.columns.iter().zip(&line.values[1..]) {
        let style = if column == view.lead {
            theme::BOLD
        } else {
            theme::PLAIN
        };
        pen.value((x, y, width), value, style, |text, value| {
            text::push_metric(text, &compiled.columns[column].name, value)
        });
        x += width;
    }
    let values = || {
        view.columns
            .iter()
            .map(|column| column.0)
            .zip(&line.values[1..])
    };
    let lead = values()
        .find(|(column, _)| *column == view.lead)
        .map_or(line.values[0], |(_, value)| *value);
    let stacked = compiled.plan.lead == Lead::Stack;
    match lead
        .filter(|lead| lead.last.is_none())
        .and_then(|lead| lead.status)
    {
        Some(status)
            if stacked
                || status > Status::Waiting
                || !line
                    .trail
                    .iter()
                    .rev()
                    .take(view.spark_width.into())
                    .any(|point| point.is_finite()) =>
        {
            pen.right(
                spark,
                y,
                view.spark_width,
                status.name(),
                if status > Status::Waiting {
                    theme::WARM
                } else {
                    theme::FAINT
                },
            );
        }
        _ if stacked => bars::stack(pen, spark, y, view.spark_width, line.stack.iter().copied()),
        _ => bars::sparkline(
            pen,
            (spark, y, view.spark_width),
            &line.trail,
            view.scales[usize::from(!matches!(row.kind, RowKind::Cpus(_)))],
            theme::ACCENT,
        ),
    }
}

/// Says on the lower edge what the gravest sign on the screen means.
fn explain(pen: &mut Pen, state: &State, totals: &PlanTotals) {
    let view = &state.view;
    let values = view
        .lines
        .iter()
        .flat_map(|line| line.values.iter().flatten());
    let gravest = values
        .filter(|value| value.last.is_none() || value.get().is_some())
        .filter_map(|value| value.status)
        .max();
    // The map's scale matters more than an idle CPU.
    let gravest = gravest.filter(|&status| view.heat.is_none() || status > Status::Waiting);
    let build = |text: &mut String| match gravest {
        Some(status) => {
            let tally = if state.totals {
                state.total(totals)
            } else {
                &view.tally
            };
            let cause = tally
                .causes
                .iter()
                .find(|cause| cause.statuses().contains(&status));
            let meaning = cause.map_or(status.meaning(), Cause::summary);
            let _ = write!(
                text,
                "{} {}: {meaning}",
                status.sign().unwrap_or('–'),
                status.name()
            );
        }
        None if view.heat.is_some() => {
            let column =
                &totals.compiled.columns[if state.heat_by_headline { view.lead } else { 0 }];
            let _ = write!(text, "{}: · none, █ ", column.label);
            text::push_metric(text, &column.name, view.heat_values.1.into());
            text.push_str("   c colour  v table");
        }
        None => {}
    };
    let style = if gravest > Some(Status::Waiting) {
        theme::WARM
    } else {
        theme::FAINT
    };
    pen.with(build, |pen, text| {
        pen.edge(view.areas.cores, text, style, theme::FAINT)
    });
}
