//! Puts the panels in their places, and draws those whose inputs have changed.

use std::sync::Arc;

use ratatui::buffer::Buffer;
use ratatui::text::Span;
use ratatui::widgets::Widget;

use super::app::Overlay;
use super::keymap::{self, Action, Binding};
use super::layout::{Areas, Focus, LEAST_HEIGHT, LEAST_WIDTH, Wants};
use super::panels::header::Header;
use super::panels::slots::Subject;
use super::panels::{chart, rates, save, timeline};
use super::view::View;
use super::{App, Effect};
use crate::analysis::{Row, RowKind, task_rows};
use crate::model::{ListedProcess, Nanos, TaskLevel};

/// The most lines that the event rates and the slots ask for.
const MAX_DETAIL_LINES: usize = 12;

/// What a panel was last drawn from.
#[derive(Debug, Default)]
struct Inputs<T>(Option<T>);

impl<T: PartialEq> Inputs<T> {
    /// Notes the new ones.
    fn change_to(&mut self, inputs: T) -> bool {
        let has_changed = self.0.as_ref() != Some(&inputs);
        self.0 = Some(inputs);
        has_changed
    }
}

/// The inputs of what the buffer holds.
#[derive(Debug, Default)]
pub(super) struct Drawn {
    revision: Inputs<u64>,
    header: Inputs<Span<'static>>,
    /// The end of the sample.
    sample: Inputs<Nanos>,
    chart: Inputs<chart::Showing>,
    processes: Inputs<(Nanos, Arc<[ListedProcess]>)>,
    output: Inputs<u64>,
    slots: Inputs<u64>,
    /// The time, and how many marks there have been.
    timeline: Inputs<(Nanos, usize)>,
}

impl App {
    /// Brings the panels up to date with the inputs so far.
    pub(super) fn arrange(&mut self) {
        if !std::mem::take(&mut self.has_news) {
            return;
        }
        if self.samples.catch_up_with_history() {
            self.say("history does not reach back that far; this is its oldest sample");
            self.revision += 1;
        }
        let lead_before = self.samples.view().map(|view| view.lead);
        self.samples.prepare_view();
        let Some(view) = self.samples.view() else {
            return;
        };
        let wants = self.wants_of(&view);
        if wants != self.wants || Some(view.lead) != lead_before {
            self.revision += 1;
        }
        if self.arranged.replace(self.revision) != Some(self.revision) {
            self.wants = wants;
            self.areas = Areas::divide(self.screen, &wants);
            self.arrange_around_samples();
        }
        self.follow_sample();
    }

    fn wants_of(&self, view: &View) -> Wants {
        let plan = view.plan();
        // A user who may count nothing is told so in one line.
        let has_counters =
            plan.slots > 0 && !(plan.events.is_empty() && self.footer.hint.is_some());
        let detail_lines = |lines: usize| match has_counters {
            true => lines.clamp(1, MAX_DETAIL_LINES) as u16,
            false => 0,
        };
        Wants {
            cores: view.rows.len().min(u16::MAX as usize / 2) as u16,
            has_processes: view.compiled.header.has_tasks,
            has_target: plan.has_target(),
            rates: detail_lines(rates::events_of(view).count()),
            slots: detail_lines(plan.slots_in_play().into()),
            output: self.output.wanted_lines(),
            has_timeline: self.samples.replay.is_some(),
            footer: self.footer.height(self.screen.width),
            focus: self.focus,
        }
    }

    /// Arranges what no sample changes.
    fn arrange_around_samples(&mut self) {
        let has_lost_panel = match self.focus {
            Focus::Cores => false,
            Focus::Processes => self.areas.processes.is_empty(),
            Focus::Slots => self.areas.slots.is_empty(),
        };
        if has_lost_panel && !self.areas.body.is_empty() {
            self.set_focus(Focus::Cores);
            if self.wants.slots > 0 {
                self.say("that panel needs a taller window");
            }
        }
        let Some(view) = self.samples.view() else {
            return;
        };
        let areas = &self.areas;
        self.tabs
            .arrange(&self.presets, &view.plan().preset, areas.tabs);
        self.cores
            .arrange(&view, self.scrolled_columns, areas.cores);
        match &mut self.overlay {
            Some(Overlay::Help(help)) => {
                help.arrange(&view, self.footer.hint.as_deref(), areas.body)
            }
            Some(Overlay::Picker(picker)) => picker.arrange(areas.body),
            Some(Overlay::Save(_)) | None => {}
        }
    }

    fn follow_sample(&mut self) {
        let Some(view) = self.samples.view() else {
            return;
        };
        let areas = &self.areas;
        self.cores.follow_sample(&view);
        let selected = self.cores.selected();
        if !areas.chart.is_empty() {
            self.chart.arrange(&view, selected, areas.chart);
        }
        if !areas.processes.is_empty() {
            let parent = parent_of_processes(&view, selected);
            self.processes
                .arrange(&view, parent, self.scrolled_columns, areas.processes);
        }
        if !areas.rates.is_empty() {
            self.rates.arrange(&view, selected, areas.rates);
        }
        if areas.slots.is_empty() {
            return;
        }
        let subject = self.subject_of_slots(&view, &view.rows[selected]);
        self.slots
            .arrange(&view, subject, self.focus == Focus::Slots, areas.slots);
        let inspection = Effect::Inspect {
            cpu: self.slots.cpu(),
            is_live: self.slots.is_live(),
        };
        if self.samples.replay.is_none() && self.inspection.as_ref() != Some(&inspection) {
            self.effects.push(inspection.clone());
            self.inspection = Some(inspection);
        }
    }

    /// The row's first CPU. A target has the slots of whichever CPU it runs on.
    fn subject_of_slots(&self, view: &View, row: &Row) -> Subject {
        let cpus = &view.compiled.header.machine.cpus;
        let first = cpus[row.cpus.first().copied().unwrap_or(0)].id;
        if row.kind != RowKind::Target {
            let label = format!("cpu{first}");
            return Subject { cpu: first, label };
        }
        let busiest = task_rows(view.compiled, view.sample, row, TaskLevel::Process);
        let seen_on = busiest.first().and_then(|own| own.task.as_ref()?.cpu);
        match seen_on.or(self.pinned_cpu.filter(|_| !self.is_following)) {
            Some(cpu) => Subject {
                cpu,
                label: format!("cpu{cpu}"),
            },
            None => Subject {
                cpu: first,
                label: "where the target runs".into(),
            },
        }
    }

    /// Whether any input has come since the last frame.
    pub fn needs_drawing(&self) -> bool {
        self.has_news || self.drawn.revision.0 != Some(self.revision)
    }

    /// `buffer` has the screen's size, and holds the last frame.
    pub fn draw(&mut self, buffer: &mut Buffer) {
        self.arrange();
        let is_anew = self.drawn.revision.change_to(self.revision);
        if is_anew {
            buffer.reset();
            self.drawn = Drawn::default();
            self.drawn.revision.change_to(self.revision);
        }
        if self.samples.shown_totals().is_none() {
            return;
        }
        if self.areas.body.is_empty() {
            let request = format!("k10top needs {LEAST_WIDTH}x{LEAST_HEIGHT}");
            return Span::raw(request).render(buffer.area, buffer);
        }
        if is_anew {
            self.tabs.draw(buffer);
            self.footer
                .draw(self.useful_bindings(), self.areas.footer, buffer);
        }
        self.draw_panels(buffer);
        match &self.overlay {
            Some(Overlay::Help(help)) => help.draw(buffer),
            Some(Overlay::Picker(picker)) => picker.draw(buffer),
            Some(Overlay::Save(name)) => save::draw(name, self.areas.body, buffer),
            None => {}
        }
    }

    fn draw_panels(&mut self, buffer: &mut Buffer) {
        let Some(view) = self.samples.view() else {
            return;
        };
        let Self { drawn, areas, .. } = self;
        let selected = self.cores.selected();
        let row = &view.rows[selected];
        let time = self.samples.here();
        if drawn.header.change_to(Header::corner(&view)) {
            self.header.draw(&view, areas.header, buffer);
        }
        if drawn.sample.change_to(time) {
            self.cores.draw(&view, buffer);
            if !areas.rates.is_empty() {
                self.rates.draw(&view, row, buffer);
            }
        }
        if !areas.chart.is_empty() && drawn.chart.change_to(self.chart.showing(&view)) {
            self.chart.draw(&view, row, buffer);
        }
        let list = self.samples.processes.clone();
        if !areas.processes.is_empty() && drawn.processes.change_to((time, list)) {
            let parent = parent_of_processes(&view, selected);
            self.processes.draw(&view, parent, buffer);
        }
        if !areas.output.is_empty() && drawn.output.change_to(self.output.changes) {
            let command = view.compiled.header.target.as_deref();
            self.output
                .draw(command.unwrap_or_default(), areas.output, buffer);
        }
        if !areas.slots.is_empty() && drawn.slots.change_to(self.slots.changes) {
            self.slots.draw(view.plan(), buffer);
        }
        if !areas.timeline.is_empty()
            && drawn
                .timeline
                .change_to((self.samples.now, self.samples.marks_seen))
        {
            timeline::draw(&self.samples, areas.timeline, buffer);
        }
    }

    /// The footer offers no key that could only refuse.
    fn useful_bindings(&self) -> Vec<&'static Binding> {
        let working = self.presets.iter().filter(|own| own.obstacle.is_none());
        let has_other_presets = working.count() > 1;
        let is_useful = |binding: &&Binding| match binding.action() {
            Action::CyclePreset(_) => has_other_presets,
            Action::FocusProcesses => self.wants.has_processes && self.focus != Focus::Processes,
            Action::Confirm if self.overlay.is_none() && !self.processes.is_typing => {
                self.samples.replay.is_none()
            }
            _ => true,
        };
        keymap::active(&self.contexts()).filter(is_useful).collect()
    }
}

/// No process runs on a shared unit, so its row shows those of the first.
fn parent_of_processes<'a>(view: &View<'a>, selected: usize) -> &'a Row {
    match &view.rows[selected] {
        row if row.kind == RowKind::Unit => &view.rows[0],
        row => row,
    }
}
