//! All that the dashboard knows.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use super::slot_panel::SlotPanel;
use super::{Entry, Picker, View};
use crate::analysis::{Aggregator, History, NodeRows, PlanTotals, Row, Tally};
use crate::model::{Mark, PlanId};

#[derive(Debug, Default)]
pub enum Overlay {
    #[default]
    None,
    /// With the lines scrolled past.
    Help(usize),
    Picker(Picker),
    /// The name under which the counted events are to be saved.
    Save(String),
}

#[derive(Debug, Default)]
pub struct Replay {
    pub speed: f64,
    pub paused: bool,
    pub ended: bool,
    pub seekable: bool,
    /// The length and the marks of the whole recording.
    pub length: u64,
    pub marks: Vec<Mark>,
}

#[derive(Debug, Default)]
pub struct State {
    pub aggregator: Aggregator,
    pub(super) history: History,
    /// The latest marks, and how many there have been.
    pub marks: VecDeque<Mark>,
    pub(super) marks_seen: usize,
    /// The plans that are being counted, and the one on the screen.
    pub(super) counting: Vec<PlanId>,
    pub(super) shown: Option<PlanId>,
    pub presets: Vec<Entry>,
    pub(super) events: Vec<Entry>,
    pub interval: Duration,
    pub replay: Option<Replay>,
    pub recording: Option<String>,
    /// The command's last lines; `None` without a command.
    pub output: Option<Vec<String>>,
    /// How to unlock what this user cannot count.
    pub hint: Option<String>,
    /// A message, and the time in the stream until which it stays.
    pub toast: Option<(String, u64)>,
    /// The time of the newest sample.
    pub now: u64,
    /// Our own share of a CPU in percent, and that CPU.
    pub own: Option<(f64, u32)>,
    /// Our CPU time and the wall time since `own` was last set.
    pub(super) own_sum: (u64, u64),

    pub size: (u16, u16),
    /// While paused: the time of the sample on the screen.
    pub cursor: Option<u64>,
    pub totals: bool,
    /// Each plan's totals when the view was paused.
    pub(super) frozen: HashMap<PlanId, Tally>,
    /// When the first sample in the totals began.
    pub totals_since: Option<u64>,
    /// The selected row's id. Rows differ between presets, and it stays selected where it exists.
    pub(super) selected: String,
    /// The name of the column that rows are sorted by.
    pub sort: Option<String>,
    /// How many of the further metrics are scrolled past.
    pub(super) first_column: usize,
    /// Whether the user asked for the heat map or the table, whatever fits.
    pub(super) heat: Option<bool>,
    pub heat_by_headline: bool,
    pub slots: SlotPanel,
    pub overlay: Overlay,
    pub view: View,
}

impl State {
    pub fn new(interval: Duration) -> Self {
        Self {
            aggregator: Aggregator::new(None, NodeRows::With),
            interval,
            ..Self::default()
        }
    }

    pub fn shown_totals(&self) -> Option<&PlanTotals> {
        self.aggregator.plans.get(&self.shown?)
    }

    pub fn total<'a>(&'a self, totals: &'a PlanTotals) -> &'a Tally {
        self.cursor
            .and_then(|_| self.frozen.get(&totals.compiled.plan.id))
            .unwrap_or(&totals.total)
    }

    pub fn selected_row(&self) -> Option<&Row> {
        self.shown_totals()?
            .rows
            .get(*self.view.order.get(self.view.selected)?)
    }

    /// The CPU whose slots the panel shows.
    pub fn slot_cpu(&self) -> Option<u32> {
        let place = self
            .selected_row()
            .and_then(|row| row.cpus.first().copied());
        Some(
            self.aggregator
                .header
                .machine
                .cpus
                .get(place.unwrap_or(0))?
                .id,
        )
    }

    pub fn is_paused(&self) -> bool {
        self.cursor.is_some() || self.replay.as_ref().is_some_and(|replay| replay.paused)
    }

    pub(super) fn say(&mut self, text: impl Into<String>) {
        self.toast = Some((text.into(), self.now + 8_000_000_000));
    }
}
