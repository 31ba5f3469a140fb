//! All that the stream has brought, and which sample of it is on the screen.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use super::view::View;
use crate::analysis::{Aggregator, History, NodeRows, PlanTotals, Tally};
use crate::model::{Interval, ListedProcess, MILLISECOND, Mark, Message, Nanos, PlanId, Timeline};

const MAX_MARKS: usize = 256;

/// How a recording is being played.
#[derive(Debug)]
pub struct Replay {
    pub speed: f64,
    pub is_paused: bool,
    pub has_ended: bool,
    pub is_seekable: bool,
    pub timeline: Timeline,
}

/// What k10top itself costs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OwnCost {
    pub percent: f64,
    pub cpu: u32,
}

/// The view stands still, while the stream goes on.
#[derive(Debug)]
pub struct Standstill {
    /// The end of the sample on the screen.
    pub time: Nanos,
    /// Each plan's totals when it began.
    totals: HashMap<PlanId, Tally>,
}

#[derive(Debug, Default)]
pub struct Samples {
    pub aggregator: Aggregator,
    pub history: History,
    /// The latest marks, and how many there have been.
    pub marks: VecDeque<Mark>,
    pub marks_seen: usize,
    pub processes: Arc<[ListedProcess]>,
    /// The plans that are being counted, and the one on the screen.
    pub counting: Vec<PlanId>,
    pub shown: Option<PlanId>,
    /// The end of the newest sample, now and when those plans took over.
    pub now: Nanos,
    counting_since: Nanos,
    pub replay: Option<Replay>,
    pub standstill: Option<Standstill>,
    pub shows_totals: bool,
    /// When the first sample in the totals began.
    pub totals_since: Option<Nanos>,
    pub own_cost: Option<OwnCost>,
    /// Our CPU time and the wall time since `own_cost` was set.
    own_time: Nanos,
    own_span: Nanos,
    /// The sample on the screen, where that is not its plan's latest as it is.
    substitute: Option<Tally>,
    /// The index of the column that charts follow.
    lead: usize,
}

impl Samples {
    pub fn new(replay: Option<Replay>) -> Self {
        Self {
            aggregator: Aggregator::new(None, NodeRows::With).with_tasks(),
            replay,
            ..Self::default()
        }
    }

    /// Gives back an interval that history no longer needs.
    pub fn follow(&mut self, message: Message) -> Option<Interval> {
        self.aggregator.apply(&message);
        match message {
            Message::Interval(interval) => return self.add(interval),
            Message::Counting(plans) => {
                if !self.shown.is_some_and(|shown| plans.contains(&shown)) {
                    self.shown = plans.first().copied();
                    self.standstill = None;
                    self.counting_since = self.now;
                }
                self.counting = plans;
            }
            Message::Mark(mark) => {
                self.marks_seen += 1;
                if self.marks.len() == MAX_MARKS {
                    self.marks.pop_front();
                }
                self.marks.push_back(mark);
            }
            Message::Processes(list) => self.processes = list,
            Message::Rewind => self.rewind(),
            Message::Timeline(timeline) => {
                if let Some(replay) = &mut self.replay {
                    replay.timeline = timeline;
                }
            }
            Message::End => {
                if let Some(replay) = &mut self.replay {
                    replay.has_ended = true;
                    replay.is_paused = true;
                }
            }
            Message::Header(_)
            | Message::Plan(_)
            | Message::Run(_)
            | Message::Exit(_)
            | Message::Registers(_)
            | Message::Notice(_) => {}
        }
        None
    }

    fn add(&mut self, interval: Interval) -> Option<Interval> {
        self.now = interval.end;
        self.totals_since.get_or_insert(interval.start());
        self.own_time = self.own_time.saturating_add(interval.overhead.cpu_time);
        self.own_span += interval.length;
        // Once a second is often enough to read, and steadier.
        if self.own_span >= 950 * MILLISECOND {
            self.own_cost = Some(OwnCost {
                percent: 100.0 * self.own_time as f64 / self.own_span as f64,
                cpu: interval.overhead.cpu,
            });
            self.own_time = 0;
            self.own_span = 0;
        }
        self.history.push(interval)
    }

    fn rewind(&mut self) {
        self.history = History::default();
        self.marks.clear();
        self.standstill = None;
        self.now = 0;
        self.counting_since = 0;
        self.totals_since = None;
        if let Some(replay) = &mut self.replay {
            replay.has_ended = false;
        }
    }

    pub fn shown_totals(&self) -> Option<&PlanTotals> {
        self.aggregator.plans.get(&self.shown?)
    }

    /// The time that the screen shows.
    pub fn here(&self) -> Nanos {
        self.standstill.as_ref().map_or(self.now, |own| own.time)
    }

    pub fn is_paused(&self) -> bool {
        self.standstill.is_some() || self.replay.as_ref().is_some_and(|own| own.is_paused)
    }

    pub fn stand_still_at(&mut self, time: Nanos) {
        let plans = self.aggregator.plans.iter();
        let standstill = self.standstill.get_or_insert_with(|| Standstill {
            time,
            totals: plans.map(|(&id, own)| (id, own.total.clone())).collect(),
        });
        standstill.time = time;
    }

    pub fn zero_totals(&mut self) {
        self.aggregator.zero();
        self.totals_since = None;
        if let Some(standstill) = &mut self.standstill {
            for total in standstill.totals.values_mut() {
                *total = Tally::default();
            }
        }
    }

    /// Moves a standstill that history has left behind to its oldest sample. True if it did.
    pub fn catch_up_with_history(&mut self) -> bool {
        let oldest = self.shown.and_then(|plan| self.history.of(plan).next());
        match (&mut self.standstill, oldest) {
            (Some(standstill), Some(oldest)) if standstill.time < oldest.end => {
                standstill.time = oldest.end;
                true
            }
            _ => false,
        }
    }

    /// Call it before `view`, when anything has changed.
    pub fn prepare_view(&mut self) {
        let Some(totals) = self.shown_totals() else {
            return;
        };
        let substitute = if self.standstill.is_some() {
            Some(self.tally_from_history(totals))
        } else if self.awaits_first_sample(totals) {
            // Who is busy does not depend on the preset, so the table need not go blank.
            let newest = self.history.all().next_back();
            let tasks = newest.and_then(|interval| interval.tasks.as_ref());
            let mut tally = totals.latest.clone();
            tally.tasks = tasks.map(|tasks| Arc::new(tasks.without_counts()));
            Some(tally)
        } else {
            None
        };
        self.lead = self.choose_lead(totals);
        self.substitute = substitute;
    }

    pub fn view(&self) -> Option<View<'_>> {
        let totals = self.shown_totals()?;
        let sample = self.substitute.as_ref().unwrap_or(&totals.latest);
        let frozen = self.standstill.as_ref();
        let total = frozen.and_then(|own| own.totals.get(&totals.plan().id));
        Some(View {
            samples: self,
            compiled: &totals.compiled,
            rows: &totals.rows,
            sample,
            tally: if self.shows_totals {
                total.unwrap_or(&totals.total)
            } else {
                sample
            },
            is_outdated: !self.shows_totals
                && self.standstill.is_none()
                && self.awaits_first_sample(totals),
            lead: self.lead,
        })
    }

    /// Its latest sample, if it has any, is from before the last swap.
    fn awaits_first_sample(&self, totals: &PlanTotals) -> bool {
        self.counting.contains(&totals.plan().id) && totals.latest.end <= self.counting_since
    }

    /// A whole round is gone through, for the values of the other turns.
    fn tally_from_history(&self, totals: &PlanTotals) -> Tally {
        let newest_first = self.history.of(totals.plan().id).rev();
        let until_here = newest_first.skip_while(|interval| interval.end > self.here());
        let round: Vec<_> = until_here.take(totals.plan().turns().into()).collect();
        let mut tally = Tally::default();
        for interval in round.into_iter().rev() {
            tally.replace(&totals.compiled, interval);
            tally.replace_tasks(&totals.compiled, interval);
        }
        tally
    }

    /// Of several columns that can lead, the largest does. It keeps the lead until another is
    /// clearly larger.
    fn choose_lead(&self, totals: &PlanTotals) -> usize {
        const ADVANTAGE: f64 = 1.2;
        let compiled = &totals.compiled;
        if let [only] = compiled.leads[..] {
            return only;
        }
        let size = |&column: &usize| {
            let quantity = compiled.columns[column].quantity;
            let value = totals.rows[0].value(compiled, &totals.total, quantity);
            let number = value.and_then(|value| value.last).unwrap_or(0.0);
            number * if column == self.lead { ADVANTAGE } else { 1.0 }
        };
        // Of equals, `max_by` takes the last.
        let last_first = compiled.leads.iter().copied().rev();
        last_first
            .max_by(|a, b| size(a).total_cmp(&size(b)))
            .unwrap_or(0)
    }
}
