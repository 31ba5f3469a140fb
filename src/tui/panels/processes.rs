//! The table of the processes or threads of the selected row.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{self, Cell, Table, Widget};

use super::process_list::{Identity, ProcessLine, ProcessList, SortKey, State, usage_decimals};
use super::{cursor, explain};
use crate::analysis::{Quantity, Row, RowKind, TaskFigures, Wait};
use crate::model::{Cause, Causes, Interval, Nanos, Status, TaskLevel, ThreadTime};
use crate::text;
use crate::tui::columns::{Columns, fit_metrics, heading, scrolled_to};
use crate::tui::keymap::Movement;
use crate::tui::theme;
use crate::tui::view::View;
use crate::tui::widgets::{
    Bar, Frame, PanelArea, Point, Sparkline, TextField, figure, figure_with, top_of, usage_text,
};

/// Each with the spaces before it. The id has the cursor there.
const NAME_WIDTH: u16 = 17;
const USAGE_WIDTH: u16 = 6;
const CPU_WIDTH: u16 = 5;
const QUEUED_WIDTH: u16 = 7;
const BLOCKED_WIDTH: u16 = 18;
/// What is left beside the metrics goes to a sparkline, then widens the name and the call by this
/// much each, and then goes to a bar too.
const MORE_TEXT: u16 = 6;
const BAR_WIDTHS: std::ops::RangeInclusive<u16> = 8..=21;
const SPARKLINE_WIDTHS: std::ops::RangeInclusive<u16> = 12..=82;
/// A share of time below this is left blank, so that the others stand out.
const LEAST_WAIT: f64 = 1.5;
/// From this share on, being queued holds a program up.
const MUCH_QUEUED: f64 = 20.0;

/// What a column of the table holds.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Content {
    Id,
    Name,
    Bar,
    Usage,
    Cpu,
    Queued,
    Blocked,
    /// The column with this index among those of tasks.
    Metric(usize),
    Sparkline,
}

#[derive(Debug, Default)]
pub struct Processes {
    list: ProcessList,
    pub filter: TextField,
    pub is_typing: bool,
    /// The id of the row whose processes these are.
    parent_id: String,
    scrolled: usize,
    columns: Columns<Content>,
    area: PanelArea,
}

impl Processes {
    pub fn set_focus(&mut self, is_focused: bool) {
        self.list.cursor = is_focused.then_some(0);
        self.is_typing = false;
    }

    pub fn set_level(&mut self, level: TaskLevel) {
        self.list.level = level;
        self.list.start_over();
    }

    pub fn toggle_threads(&mut self) {
        self.set_level(match self.list.level {
            TaskLevel::Process => TaskLevel::Thread,
            TaskLevel::Thread => TaskLevel::Process,
        });
    }

    /// Call it when the filter has changed.
    pub fn start_over(&mut self) {
        self.list.start_over();
    }

    /// The pid of the selected process, or why it cannot be followed.
    pub fn selected_pid(&self) -> Result<i32, &'static str> {
        let line = self
            .list
            .selected()
            .ok_or("there is no process to follow")?;
        line.pid
            .ok_or("these processes have ended; follow the one that starts them")
    }

    pub fn select(&mut self, movement: Movement, now: Nanos) {
        let from = self.list.cursor.unwrap_or(0);
        let place = movement.from(from, self.room(), self.list.lines.len());
        self.list.select(place, now);
    }

    /// Selects a line, or sorts by a column.
    pub fn click(&mut self, view: &View, position: Position) {
        let inner = self.area.inner();
        let Some(line) = position.y.checked_sub(inner.y).map(usize::from) else {
            return;
        };
        if line == 0 {
            let content = self.columns.at(position.x, inner);
            if let Some(key) = content.and_then(|content| sort_key_of(view, content)) {
                self.sort_by(key);
            }
        } else if line <= self.shown().len() {
            self.list.select(self.scrolled + line - 1, view.samples.now);
        }
    }

    /// Goes through the columns from the left, and round.
    pub fn sort_by_next(&mut self, view: &View) {
        let contents = self.columns.iter().filter(|&(own, _)| own != Content::Bar);
        let keys = Vec::from_iter(contents.filter_map(|(own, _)| sort_key_of(view, own)));
        let place = keys.iter().position(|key| *key == self.list.sort);
        let next = place.and_then(|place| keys.get(place + 1).or(keys.first()));
        self.sort_by(next.cloned().unwrap_or_default());
    }

    fn sort_by(&mut self, key: SortKey) {
        self.list.sort = key;
        self.list.start_over();
    }

    /// The lines for processes: without the headings and, if there are enough, that of `rest`.
    fn room(&self) -> usize {
        let lines = usize::from(self.area.inner().height.saturating_sub(1));
        lines - usize::from(lines >= 3)
    }

    fn shown(&self) -> &[ProcessLine] {
        let lines = self.list.lines.get(self.scrolled..).unwrap_or_default();
        &lines[..lines.len().min(self.room())]
    }

    pub fn arrange(&mut self, view: &View, parent: &Row, scrolled_columns: usize, area: PanelArea) {
        self.area = area;
        if self.parent_id != parent.id {
            self.parent_id.clone_from(&parent.id);
            self.list.start_over();
        }
        let room = self.room();
        self.list.update(view, parent, self.filter.text(), room);
        let (selected, count) = (self.list.cursor.unwrap_or(0), self.list.lines.len());
        self.scrolled = scrolled_to(selected, self.scrolled, room, count);
        self.choose_columns(view, scrolled_columns);
    }

    fn choose_columns(&mut self, view: &View, scrolled: usize) {
        const SHORT_IDS: u16 = 5;
        const LONG_IDS: u16 = 7;
        let has_long_id = |line: &ProcessLine| line.id() >= Some(10i32.pow(SHORT_IDS.into()));
        let newest = view.samples.processes.last().map(|process| process.pid);
        let needs_long = self.shown().iter().any(has_long_id) || newest >= Some(90_000);
        let id_width = 1 + if needs_long { LONG_IDS } else { SHORT_IDS };

        let mut room = self.area.inner().width;
        let mut take = |width: u16| {
            let granted = if width <= room { width } else { 0 };
            room -= granted;
            granted
        };
        let [id, name, usage] = [id_width, NAME_WIDTH, USAGE_WIDTH].map(&mut take);
        let [blocked, queued, cpu] = [BLOCKED_WIDTH, QUEUED_WIDTH, CPU_WIDTH].map(&mut take);
        let columns = &view.compiled.task_columns;
        let is_metric = |&index: &usize| {
            let quantity = columns[index].quantity;
            matches!(quantity, Quantity::Metric(_) | Quantity::Rate(_))
                && view.compiled.applies_to_tasks(quantity)
        };
        let candidates = (0..columns.len()).filter(is_metric).collect();
        let lead = view.lead_column().quantity;
        let metrics = fit_metrics(columns, candidates, lead, scrolled, room);
        room -= metrics.iter().map(|metric| metric.width).sum::<u16>();

        let least_sparkline = *SPARKLINE_WIDTHS.start();
        let beyond_sparkline = room.checked_sub(least_sparkline).unwrap_or(room);
        let more_text = (beyond_sparkline / 2).min(MORE_TEXT);
        room -= 2 * more_text;
        let bar = match room / 3 {
            third if third >= *BAR_WIDTHS.start() => third.min(*BAR_WIDTHS.end()),
            _ => 0,
        };
        let sparkline = if room >= least_sparkline {
            room - bar
        } else {
            0
        };

        self.columns = Columns::default();
        self.columns.push(Content::Id, id);
        self.columns.push(Content::Name, name + more_text);
        self.columns.push(Content::Bar, bar);
        self.columns.push(Content::Usage, usage);
        self.columns.push(Content::Cpu, cpu);
        self.columns.push(Content::Queued, queued);
        self.columns
            .push(Content::Blocked, blocked + more_text.min(blocked));
        for metric in metrics {
            self.columns
                .push(Content::Metric(metric.index), metric.width);
        }
        self.columns.push(Content::Sparkline, sparkline);
    }

    pub fn draw(&self, view: &View, parent: &Row, buffer: &mut Buffer) {
        let title = match self.list.level {
            TaskLevel::Process => "Processes",
            TaskLevel::Thread => "Threads",
        };
        Frame::new(title, &view.label(parent))
            .focused(self.list.cursor.is_some())
            .legend(self.filter_legend())
            .note(self.note(view))
            .draw(self.area, buffer);

        let inner = self.area.inner();
        let mut rows = Vec::new();
        for (place, line) in (self.scrolled..).zip(self.shown()) {
            rows.push(self.table_row(view, line, self.list.cursor == Some(place)));
        }
        let mut table = Table::new(rows, self.columns.constraints())
            .header(self.headings(view))
            .column_spacing(0);
        if let Some(rest) = &self.list.rest
            && usize::from(inner.height) > self.room() + 1
        {
            table = table.footer(self.row_of_rest(view, rest));
        }
        table.render(inner, buffer);

        for (area, line) in inner.rows().skip(1).zip(self.shown()) {
            if let Some(row) = line.row() {
                let mut bar_area = self.columns.area_of(Content::Bar, area);
                bar_area.x += 1;
                bar_area.width = bar_area.width.saturating_sub(1);
                Bar::of_usage(view, row).render(bar_area, buffer);
                self.draw_past(view, line, area, buffer);
            }
        }
    }

    fn draw_past(&self, view: &View, line: &ProcessLine, area: Rect, buffer: &mut Buffer) {
        let area = self.columns.area_of(Content::Sparkline, area);
        let cells = area.width.min(*SPARKLINE_WIDTHS.end()).saturating_sub(2);
        let history = view.samples.history.all().rev();
        let past = history.skip_while(|interval| interval.end > view.samples.here());
        let points = past.map(|interval| usage_in(interval, line, self.list.level));
        let points = Vec::from_iter(points.take(cells.into()));
        let top = top_of(points.iter().filter_map(Point::value), 100.0);
        Sparkline::new(&points, top, theme::ACCENT).render(area, buffer);
    }

    fn headings(&self, view: &View) -> widgets::Row<'static> {
        let sorted = match self.list.sorted_quantity(view) {
            Quantity::Usage if matches!(self.list.sort, SortKey::Column(_)) => &SortKey::Usage,
            _ => &self.list.sort,
        };
        let cells = self.columns.iter().map(|(content, width)| {
            let is_sorted = sort_key_of(view, content).as_ref() == Some(sorted);
            let right = |label: &str| heading(label, width, is_sorted, theme::FAINT);
            let left = |label: &str| match is_sorted {
                true => Span::styled(format!(" ↓{label}"), theme::TITLE).into(),
                false => Span::styled(format!("  {label}"), theme::FAINT).into(),
            };
            match content {
                Content::Id if self.list.level == TaskLevel::Thread => right("tid"),
                Content::Id => right("pid"),
                Content::Name => left("name"),
                Content::Bar => Cell::default(),
                Content::Usage => right("usage"),
                Content::Cpu => right("cpu"),
                Content::Queued => right("queued"),
                Content::Blocked => left("blocked in"),
                Content::Metric(index) => right(&view.compiled.task_columns[index].label),
                Content::Sparkline => right("past usage"),
            }
        });
        widgets::Row::new(cells)
    }

    fn table_row(
        &self,
        view: &View,
        line: &ProcessLine,
        is_selected: bool,
    ) -> widgets::Row<'static> {
        let style = match line.state {
            _ if is_selected => theme::TITLE,
            State::Ran(_) => theme::PLAIN,
            State::Asleep(_) | State::Gone => theme::FAINT,
        };
        let cells = self
            .columns
            .iter()
            .map(|(content, width)| match (content, &line.state) {
                (Content::Id, _) => {
                    let id = line.id().map(|id| id.to_string()).unwrap_or_default();
                    let id = format!("{id:>0$}", usize::from(width - 1));
                    let style = if is_selected { style } else { theme::FAINT };
                    Line::from_iter([cursor(is_selected), Span::styled(id, style)])
                }
                (Content::Name, _) => name_of(line, width, style),
                (_, State::Ran(row)) => cell_of(view, row, content, width),
                (Content::Blocked, State::Asleep(call)) => {
                    let text = format!("  100% {}", call.as_deref().unwrap_or_default());
                    Span::styled(text::fit(&text, width), theme::FAINT).into()
                }
                (Content::Usage, State::Asleep(_)) => faint_right("0%"),
                (Content::Usage, State::Gone) => faint_right("gone"),
                _ => Line::default(),
            });
        widgets::Row::new(cells)
    }

    fn row_of_rest(&self, view: &View, rest: &Row) -> widgets::Row<'static> {
        let cells = self.columns.iter().map(|(content, width)| match content {
            Content::Name => Span::styled("  rest", theme::FAINT).into(),
            _ => cell_of(view, rest, content, width),
        });
        widgets::Row::new(cells)
    }

    fn filter_legend(&self) -> Vec<Span<'static>> {
        let room = self.area.rect.width / 2;
        let mut spans = if self.is_typing {
            self.filter.line("a name or a pid", room).spans
        } else if self.filter.text().is_empty() {
            return Vec::new();
        } else {
            let text = text::fit(self.filter.text(), room.saturating_sub(10));
            vec![Span::styled(format!("filter: {text}"), theme::WARM)]
        };
        spans.insert(0, " ".into());
        spans.push(" ".into());
        spans
    }

    /// Why something is missing, and what brings it.
    fn note(&self, view: &View) -> Option<(String, Style)> {
        let is_live = view.samples.replay.is_none();
        let faint = |text: &str| Some((text.into(), theme::FAINT));
        let is_filtered = self.is_typing || !self.filter.text().is_empty();
        if is_filtered && self.area.is_open_below {
            return None;
        }
        let Some(tasks) = &view.tally.tasks else {
            return match view.tally.intervals {
                0 => faint("– waiting: the first sample is being taken"),
                _ => faint("history no longer has the processes of this sample"),
            };
        };
        let is_metric = |(content, _)| matches!(content, Content::Metric(_));
        let cause = tasks.cause.filter(|_| self.columns.iter().any(is_metric));
        let figures = || {
            self.shown()
                .iter()
                .filter_map(|line| line.row()?.task.as_ref())
        };
        match cause {
            Some(Cause::TargetHasSlots) if is_live => {
                faint("– the target has the slots; a brings these metrics")
            }
            Some(Cause::SwitchesTooFast) if is_live && tasks.attributed == 0 => Some((
                "– paused: too many context switches; w counts anyway".into(),
                theme::WARM,
            )),
            Some(cause) => {
                let mut causes = Causes::default();
                causes.insert(cause);
                let status = match tasks.attributed {
                    0 => cause.statuses()[0],
                    _ => Status::Partial,
                };
                Some(explain(status, causes))
            }
            None if figures().any(|task| task.are_calls_hidden) => {
                faint("– the calls of other users' processes need root")
            }
            None if figures().any(|task| task.copies > 0) => {
                faint("×N: so many short processes of that name")
            }
            None => None,
        }
    }
}

fn sort_key_of(view: &View, content: Content) -> Option<SortKey> {
    Some(match content {
        Content::Id => SortKey::Id,
        Content::Name => SortKey::Name,
        Content::Bar | Content::Usage => SortKey::Usage,
        Content::Cpu => SortKey::Cpu,
        Content::Queued => SortKey::Column("queued_pct".into()),
        Content::Blocked => SortKey::Column("blocked_pct".into()),
        Content::Metric(index) => SortKey::Column(view.compiled.task_columns[index].name.clone()),
        Content::Sparkline => return None,
    })
}

fn faint_right(text: &'static str) -> Line<'static> {
    Span::styled(text, theme::FAINT).into_right_aligned_line()
}

fn name_of(line: &ProcessLine, width: u16, style: Style) -> Line<'static> {
    let task = line.row().and_then(|row| row.task.as_ref());
    let suffix = match task {
        Some(task) if task.copies > 1 => format!(" ×{}", task.copies),
        _ => String::new(),
    };
    let room = width.saturating_sub(2 + suffix.chars().count() as u16);
    Line::from_iter([
        Span::styled(format!("  {}", text::fit(&line.name, room)), style),
        Span::styled(suffix, theme::ACCENT),
    ])
}

fn cell_of(view: &View, row: &Row, content: Content, width: u16) -> Line<'static> {
    // A thread that has ended took the account of its waits with it, which is no news.
    let wait = |wait| {
        let value = view.value(row, Quantity::Wait(wait))?;
        let is_slight = value.last.is_some_and(|share| share < LEAST_WAIT);
        (!is_slight && value.status != Some(Status::Idle)).then_some(value)
    };
    let task = row.task.as_ref();
    match content {
        Content::Usage => {
            let usage = view.value(row, Quantity::Usage);
            let is_busy = row.kind == RowKind::Task && !row.hardly_ran(view.compiled, view.tally);
            let style = if is_busy { theme::BOLD } else { theme::FAINT };
            figure_with(usage, style, |text, usage| {
                text::push_fixed(text, usage, usage_decimals(usage));
                text.push('%');
            })
        }
        Content::Cpu => match task.and_then(|task| task.cpu) {
            Some(cpu) => Span::styled(cpu.to_string(), theme::FAINT).into_right_aligned_line(),
            None => Line::default(),
        },
        Content::Queued => {
            let queued = wait(Wait::Queued);
            let is_much = queued.and_then(|own| own.last) >= Some(MUCH_QUEUED);
            let style = if is_much { theme::WARM } else { theme::PLAIN };
            figure_with(queued, style, usage_text)
        }
        Content::Blocked => match (wait(Wait::Blocked).and_then(|own| own.last), task) {
            (Some(share), Some(task)) => blocked_in(view, row, task, share, width),
            _ => Line::default(),
        },
        Content::Metric(index) => {
            let column = &view.compiled.task_columns[index];
            figure(view.value(row, column.quantity), column, theme::PLAIN)
        }
        Content::Id | Content::Name | Content::Bar | Content::Sparkline => Line::default(),
    }
}

fn blocked_in(view: &View, row: &Row, task: &TaskFigures, share: f64, width: u16) -> Line<'static> {
    let mut figure = String::new();
    usage_text(&mut figure, share);
    let figure = format!("{figure:>6} ");
    let call = match &task.call {
        Some(call) => text::fit(call, width.saturating_sub(figure.len() as u16)),
        None if task.are_calls_hidden => "–".into(),
        None => String::new(),
    };
    if row.hardly_ran(view.compiled, view.tally) {
        return Span::styled(figure + &call, theme::FAINT).into();
    }
    Line::from_iter([Span::raw(figure), Span::styled(call, theme::EVENTS)])
}

/// A gap where it did not run.
fn usage_in(interval: &Interval, line: &ProcessLine, level: TaskLevel) -> Point {
    let Some(tasks) = interval.tasks.as_ref().filter(|tasks| tasks.span > 0) else {
        return Point::Gap;
    };
    let pid = line.pid.unwrap_or(ThreadTime::SEVERAL);
    let first = tasks.threads.partition_point(|thread| thread.pid < pid);
    let mut ran: Nanos = 0;
    for thread in tasks.threads[first..]
        .iter()
        .take_while(|own| own.pid == pid)
    {
        let is_it = match &line.identity {
            Identity::Namesakes(name) => thread.process == *name,
            _ => level == TaskLevel::Process || Some(thread.tid) == line.id(),
        };
        if is_it {
            ran = ran.saturating_add(thread.ran());
        }
    }
    match 100.0 * ran as f64 / tasks.span as f64 {
        ..0.5 => Point::Gap,
        usage => Point::Value(usage as f32),
    }
}
