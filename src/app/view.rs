//! What is on the screen, derived once for each sample so that drawing only reads.

use std::collections::VecDeque;

use super::areas::Wants;
use super::{Areas, HeatMap, Redraw, State};
use crate::analysis::{PlanTotals, Quantity, Row, RowKind, Tally, Value};
use crate::model::{EventId, Lead, Role, Status};
use crate::text;

/// Past values, newest last. A gap is NaN, and a mark has a place of its own.
pub type Trail = VecDeque<f32>;
pub const MARK: f32 = f32::NEG_INFINITY;
/// The most points of a sparkline.
const SPARK: u16 = 40;

/// One line of the table.
#[derive(Debug, Default)]
pub struct Line {
    pub row: usize,
    /// Usage, then a value for each of `View::columns`.
    pub values: Vec<Option<Value>>,
    pub trail: Trail,
    /// For a stacked bar: each part that has a value, whether its column fits or not.
    pub stack: Vec<(usize, f64)>,
}

#[derive(Debug, Default)]
pub struct View {
    pub areas: Areas,
    /// The sample on the screen.
    pub tally: Tally,
    /// Rows in the order that the cursor visits them, the selected place among them, and the first
    /// one shown.
    pub order: Vec<usize>,
    pub selected: usize,
    pub scroll: usize,
    /// The columns after usage that fit, each with its width, and how many do not.
    pub columns: Vec<(usize, u16)>,
    pub hidden: usize,
    pub lead: usize,
    pub label_width: u16,
    pub bar_width: u16,
    pub spark_width: u16,
    pub lines: Vec<Line>,
    /// The top of the sparklines' scale, for rows of CPUs and for the others.
    pub scales: [f32; 2],
    pub times: VecDeque<u64>,
    pub heat: Option<HeatMap>,
    /// By cell, and the value at the top of the scale.
    pub heat_values: (Vec<Option<f32>>, f32),
    /// The selected row's events: each one's rate or total, and its past rates.
    pub rates: Vec<(EventId, Value, Trail)>,
    /// The selected row's headline: how many points the chart shows, and the top of its scale.
    pub chart: (Trail, usize, f32),
}

pub(super) fn push<T>(trail: &mut VecDeque<T>, limit: usize, point: T) {
    trail.drain(..(trail.len() + 1).saturating_sub(limit.max(1)));
    trail.push_back(point);
}

/// Ratios of a CPU that hardly ran would only show the interrupt that read its counters.
fn shown(totals: &PlanTotals, row: &Row, tally: &Tally, column: usize) -> Option<Value> {
    let (compiled, quantity) = (&totals.compiled, totals.compiled.columns[column].quantity);
    let value = row.value(compiled, tally, quantity)?;
    let faint = (compiled.is_ratio(quantity) || quantity == Quantity::Ghz)
        && value.last.is_some()
        && row.hardly_ran(compiled, tally);
    Some(if faint {
        Value::missing(Status::Idle)
    } else {
        value
    })
}

fn point(value: Option<Value>) -> f32 {
    value
        .and_then(|value| value.last)
        .map_or(f32::NAN, |number| number as f32)
}

/// The top of a scale that holds all the points.
pub fn top<'a>(points: impl Iterator<Item = &'a f32>) -> f32 {
    text::round_up(points.fold(0f32, |top, &point| top.max(point)).into()) as f32
}

impl View {
    /// Of several columns that can lead, the largest does. It keeps the lead until another is
    /// clearly larger.
    fn choose_lead(&self, totals: &PlanTotals) -> usize {
        let size = |column: &usize| {
            point(shown(totals, &totals.rows[0], &totals.total, *column)).max(0.0)
                * if *column == self.lead { 1.2 } else { 1.0 }
        };
        totals
            .compiled
            .leads
            .iter()
            .copied()
            .rev()
            .max_by(|a, b| size(a).total_cmp(&size(b)))
            .unwrap_or(0)
    }

    /// The bar and the headline stay; further metrics fill what is left.
    fn fit_columns(&mut self, totals: &PlanTotals, first: usize) {
        let (columns, stacked) = (
            &totals.compiled.columns,
            totals.compiled.plan.lead == Lead::Stack,
        );
        let gap = if self.areas.cores.width >= 100 { 2 } else { 1 };
        let width = |column: usize| match columns[column].quantity {
            Quantity::Ghz => 6,
            _ => {
                (columns[column].label.chars().count() as u16 + u16::from(stacked)).clamp(6, 14)
                    + gap
            }
        };
        self.label_width = totals
            .rows
            .iter()
            .map(|row| row.id.len() as u16)
            .max()
            .unwrap_or(0)
            + 1;
        self.label_width += 2 * u16::from(
            totals
                .compiled
                .header
                .machine
                .cpus
                .iter()
                .any(|cpu| cpu.kind.is_some()),
        );
        // The border, the cursor and the label, the least bar with its figure, and the least
        // sparkline.
        let mut left = self
            .areas
            .cores
            .width
            .saturating_sub(3 + self.label_width + 13 + 10);
        let further: Vec<usize> = (1..columns.len())
            .filter(|&column| column != self.lead)
            .collect();
        let (clock, metrics): (Vec<usize>, Vec<usize>) = further
            .iter()
            .partition(|&&column| columns[column].quantity == Quantity::Ghz);
        let (own, rest): (Vec<usize>, Vec<usize>) = metrics
            .iter()
            .partition(|&&column| matches!(columns[column].quantity, Quantity::Rate(_)));
        let mut wanted = [own, rest, clock].concat();
        let turn = first % wanted.len().max(1);
        wanted.rotate_left(turn);
        self.columns.clear();
        for column in (self.lead > 0)
            .then_some(self.lead)
            .into_iter()
            .chain(wanted)
        {
            if width(column) <= left || column == self.lead {
                left = left.saturating_sub(width(column));
                self.columns.push((column, width(column)));
            }
        }
        self.columns.sort_unstable();
        self.hidden = columns.len() - 1 - self.columns.len();
        let used: u16 = self.columns.iter().map(|column| column.1).sum();
        let free = self
            .areas
            .cores
            .width
            .saturating_sub(3 + self.label_width + 5 + used + 2);
        self.spark_width = (free.saturating_sub(8) - free.saturating_sub(16) / 2).min(SPARK);
        self.bar_width = free - self.spark_width;
    }

    fn arrange(&mut self, totals: &PlanTotals, state: &State) {
        let (rows, inner) = (
            &totals.rows,
            usize::from(self.areas.cores.height.saturating_sub(3)),
        );
        let pinned = rows
            .iter()
            .take_while(|row| matches!(row.kind, RowKind::Target | RowKind::All))
            .count();
        let wants_map = state
            .heat
            .unwrap_or(rows.len() > inner && state.sort.is_none() && inner > pinned + 2);
        let (width, height) = (
            self.areas.cores.width.saturating_sub(4),
            inner.saturating_sub(pinned + 1) as u16,
        );
        self.heat =
            wants_map.then(|| HeatMap::lay_out(totals, state.aggregator.by(), width, height));
        self.order.clear();
        match &self.heat {
            Some(map) => self
                .order
                .extend((0..pinned).chain(map.cells.iter().map(|cell| cell.0))),
            None => self.order.extend(0..rows.len()),
        }
        let sort = totals
            .compiled
            .columns
            .iter()
            .position(|column| Some(&column.name) == state.sort.as_ref());
        if let Some(column) = sort.filter(|_| self.heat.is_none()) {
            let tally = if state.totals {
                state.total(totals)
            } else {
                &self.tally
            };
            let key = |&row: &usize| {
                std::cmp::Reverse(
                    (f64::from(point(shown(totals, &rows[row], tally, column))).max(-1.0) * 1e4)
                        as i128,
                )
            };
            self.order[pinned..].sort_by_cached_key(key);
        }
        self.selected = self
            .order
            .iter()
            .position(|&row| rows[row].id == state.selected)
            .unwrap_or(0);
        let room = inner.saturating_sub(pinned).max(1);
        let place = self.selected.saturating_sub(pinned);
        self.scroll = self
            .scroll
            .clamp((place + 1).saturating_sub(room), place)
            .min((self.order.len() - pinned).saturating_sub(room));
        let visible: Vec<usize> = match self.heat {
            Some(_) => (0..pinned).chain([self.selected.max(pinned)]).collect(),
            None => (0..pinned)
                .chain(pinned + self.scroll..pinned + self.scroll + room)
                .collect(),
        };
        self.lines = visible
            .iter()
            .filter_map(|&at| self.order.get(at))
            .take(inner)
            .map(|&row| Line {
                row,
                ..Line::default()
            })
            .collect();
    }

    /// Adds the current tally's point to every trail, or a mark.
    fn extend(&mut self, totals: &PlanTotals, mark: bool) {
        let (row, tally, spark) = (
            &totals.rows[self.order[self.selected]],
            &self.tally,
            usize::from(SPARK),
        );
        let lead = |row: &Row| {
            if mark {
                MARK
            } else {
                point(shown(totals, row, tally, self.lead))
            }
        };
        self.lines
            .iter_mut()
            .for_each(|line| push(&mut line.trail, spark, lead(&totals.rows[line.row])));
        for (event, _, trail) in &mut self.rates {
            push(
                trail,
                spark,
                if mark {
                    MARK
                } else {
                    point(row.value(&totals.compiled, tally, Quantity::Rate(*event)))
                },
            );
        }
        push(&mut self.times, spark, tally.end.saturating_sub(tally.span));
        let (trail, length, _) = &mut self.chart;
        let width = usize::from(self.areas.chart.width.saturating_sub(9));
        push(trail, width, lead(row));
        // The chart fills from the left and jumps back when it is full, so most ticks change one
        // column.
        *length = if *length >= width {
            width * 3 / 4
        } else {
            *length + 1
        };
    }

    fn evaluate(&mut self, totals: &PlanTotals, state: &State) {
        let tally = if state.totals {
            state.total(totals)
        } else {
            &self.tally
        };
        for line in &mut self.lines {
            let columns = [0]
                .into_iter()
                .chain(self.columns.iter().map(|column| column.0));
            line.values.clear();
            line.values
                .extend(columns.map(|column| shown(totals, &totals.rows[line.row], tally, column)));
            let parts = 0..if totals.compiled.plan.lead == Lead::Stack {
                totals.compiled.plan.metrics.len()
            } else {
                0
            };
            line.stack.clear();
            line.stack.extend(parts.filter_map(|part| {
                Some((
                    part,
                    totals.rows[line.row]
                        .value(&totals.compiled, tally, Quantity::Metric(part.into()))?
                        .last?,
                ))
            }));
        }
        let (row, compiled) = (&totals.rows[self.order[self.selected]], &totals.compiled);
        for (event, value, _) in &mut self.rates {
            let total = || {
                row.count(compiled, tally, *event)
                    .map(|count| count.map(|count| count as f64))
            };
            *value = if state.totals {
                total()
            } else {
                row.value(compiled, tally, Quantity::Rate(*event))
            }
            .unwrap_or(*value);
        }
        let floor = if self.lead == 0 { 100.0 } else { 0.0 };
        for (whole, scale) in [false, true].into_iter().zip(&mut self.scales) {
            let lines = self.lines.iter().filter(|line| {
                matches!(totals.rows[line.row].kind, RowKind::Cpus(_)) != whole
                    || compiled.is_ratio(compiled.columns[self.lead].quantity)
            });
            *scale = top(lines
                .flat_map(|line| line.trail.iter().rev().take(self.spark_width.into()))
                .chain([&floor]));
        }
        self.chart.2 = top(self.chart.0.iter().rev().take(self.chart.1).chain([&floor]));
        let (column, (values, scale)) = (
            if state.heat_by_headline { self.lead } else { 0 },
            &mut self.heat_values,
        );
        let cells = self
            .heat
            .iter()
            .flat_map(|map| &map.cells)
            .map(|cell| &totals.rows[cell.0]);
        values.clear();
        values.extend(cells.map(|row| {
            shown(totals, row, tally, column)
                .and_then(|value| value.last)
                .map(|number| number as f32)
        }));
        *scale = if column == 0 {
            100.0
        } else {
            top(values.iter().flatten())
        };
    }
}

impl State {
    fn wants(&self) -> Wants {
        let plan = self.shown_totals().map(|totals| &totals.compiled.plan);
        let events = self
            .shown_totals()
            .map_or(0, |totals| rate_events(totals).count());
        let slots = plan.map_or(0, |plan| usize::from(plan.slots_in_play()));
        let lines = |text: &String| {
            text::wrap(text, usize::from(self.size.0.saturating_sub(2))).len() as u16
        };
        Wants {
            rows: self
                .shown_totals()
                .map_or(0, |totals| totals.rows.len().min(9999) as u16)
                + 1,
            details: events.max(slots).clamp(3, 12) as u16,
            // A message starts on the footer's line.
            notice: self
                .toast
                .as_ref()
                .map_or(0, |toast| lines(&toast.0).saturating_sub(1))
                .max(self.hint.is_some().into()),
            output: self.output.is_some(),
            timeline: self.replay.is_some(),
        }
    }

    /// Derives the whole view again, with its trails from history.
    pub(super) fn rebuild(&mut self) {
        let oldest = self
            .shown
            .and_then(|plan| self.history.of(plan).next())
            .map(|sample| sample.end);
        if self.cursor.is_some_and(|cursor| Some(cursor) < oldest) {
            self.cursor = oldest;
            self.say("history does not reach back that far; this is its oldest sample");
        }
        let old = std::mem::take(&mut self.view);
        let mut view = View {
            areas: Areas::divide(self.size, &self.wants()),

            lead: old.lead,
            scroll: old.scroll,
            ..View::default()
        };
        if let Some(totals) = self.shown_totals() {
            let (compiled, until) = (&totals.compiled, self.cursor.unwrap_or(u64::MAX));
            // Of a large machine, only as many samples are gone through as a key's answer has time
            // for.
            let affordable =
                (100_000 / (compiled.plan.groups.len() + totals.rows.len())).max(SPARK.into());
            let wanted = usize::from((view.areas.chart.width.saturating_sub(9) * 3 / 4).max(SPARK))
                .min(affordable);
            let mut samples: Vec<_> = self
                .history
                .of(compiled.plan.id)
                .rev()
                .skip_while(|sample| sample.end > until)
                .take(wanted)
                .collect();
            samples.reverse();
            samples
                .iter()
                .rev()
                .take(compiled.plan.turns().into())
                .rev()
                .for_each(|sample| view.tally.replace(compiled, sample));
            view.lead = view.choose_lead(totals);
            view.fit_columns(totals, self.first_column);
            view.arrange(totals, self);
            let row = &totals.rows[view.order[view.selected]];
            let events = rate_events(totals)
                .filter(|&event| row.count(compiled, &view.tally, event).is_some());
            view.rates = events
                .map(|event| (event, Value::missing(Status::Waiting), Trail::new()))
                .collect();
            view.tally = Tally::default();
            for sample in samples {
                let previous = view.tally.end;
                view.tally.replace(compiled, sample);
                (previous > 0 && self.is_marked(previous, sample.end))
                    .then(|| view.extend(totals, true));
                view.extend(totals, false);
            }
            view.evaluate(totals, self);
        }
        self.slots.focus.take_if(|_| view.areas.slots.is_empty());
        self.view = view;
        self.list_slots();
    }

    fn is_marked(&self, from: u64, to: u64) -> bool {
        self.marks
            .iter()
            .rev()
            .take_while(|mark| mark.time >= from)
            .any(|mark| mark.time < to)
    }

    /// Takes in the newest sample of the plan on the screen.
    pub(super) fn advance(&mut self) -> Redraw {
        let mut view = std::mem::take(&mut self.view);
        let (Some(totals), chart) = (self.shown_totals(), (view.chart.1, view.chart.2)) else {
            return Redraw::Nothing;
        };
        let marked = view.tally.end > 0 && self.is_marked(view.tally.end, self.now);
        let reordered =
            self.sort.is_some() && view.heat.is_none() || view.choose_lead(totals) != view.lead;
        if !reordered {
            self.history
                .of(totals.compiled.plan.id)
                .next_back()
                .into_iter()
                .for_each(|sample| view.tally.replace(&totals.compiled, sample));
            marked.then(|| view.extend(totals, true));
            view.extend(totals, false);
            view.evaluate(totals, self);
        }
        let turns = totals.compiled.plan.turns();
        let steady = !reordered
            && (view.areas.chart.is_empty()
                || (chart.0 + 1, chart.1) == (view.chart.1, view.chart.2));
        self.view = view;
        if reordered {
            self.rebuild();
        } else if turns > 1 {
            self.list_slots();
        }
        if steady { Redraw::Sample } else { Redraw::All }
    }
}

/// The clocks that only serve usage are no news.
fn rate_events(totals: &PlanTotals) -> impl Iterator<Item = EventId> {
    totals
        .compiled
        .shown_events()
        .filter(|(_, event)| {
            event.column || !matches!(event.role, Role::Mperf | Role::Tsc | Role::TaskClock)
        })
        .map(|(index, _)| index)
}
