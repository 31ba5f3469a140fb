//! Which processes or threads the table has, and in which order.

use std::cmp::Ordering;
use std::collections::{HashMap, HashSet};

use crate::analysis::{Quantity, Row, RowKind, rest_row, task_rows};
use crate::model::{Name, Nanos, SECOND, TaskLevel};
use crate::text;
use crate::tui::view::View;

/// After the cursor has moved, no row changes its place for this long.
const STANDSTILL: Nanos = 3 * SECOND;

/// What a line is about. It stays the same from one sample to the next.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Identity {
    Process(i32),
    Thread(i32),
    /// The short processes of one name.
    Namesakes(Name),
}

/// One line of the table.
#[derive(Clone, Debug)]
pub struct ProcessLine {
    pub identity: Identity,
    pub pid: Option<i32>,
    pub name: Name,
    pub state: State,
}

#[derive(Clone, Debug)]
pub enum State {
    Ran(Box<Row>),
    /// It has not run, and is blocked in this call if that is known.
    Asleep(Option<Name>),
    /// It is no longer listed, and stays only because it is under the cursor.
    Gone,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum SortKey {
    #[default]
    Usage,
    /// The name of another column of figures.
    Column(String),
    Id,
    Name,
    Cpu,
}

#[derive(Debug, Default)]
pub struct ProcessList {
    pub level: TaskLevel,
    pub sort: SortKey,
    pub lines: Vec<ProcessLine>,
    /// What no line has.
    pub rest: Option<Row>,
    /// The place of the cursor, while the panel has the focus.
    pub cursor: Option<usize>,
    /// The time in the stream until which the lines keep their order.
    still_until: Nanos,
}

impl ProcessLine {
    pub fn row(&self) -> Option<&Row> {
        match &self.state {
            State::Ran(row) => Some(row),
            State::Asleep(_) | State::Gone => None,
        }
    }

    /// The pid, or for a thread the tid.
    pub fn id(&self) -> Option<i32> {
        match self.identity {
            Identity::Process(id) | Identity::Thread(id) => Some(id),
            Identity::Namesakes(_) => None,
        }
    }

    fn of_row(row: Row) -> Option<Self> {
        let task = row.task.as_ref()?;
        Some(Self {
            identity: match (task.tid, task.pid) {
                // A main thread is the same line as its sleeping process.
                (Some(tid), Some(pid)) if tid != pid => Identity::Thread(tid),
                (_, Some(pid)) => Identity::Process(pid),
                (_, None) => Identity::Namesakes(task.name.clone()),
            },
            pid: task.pid,
            name: task.name.clone(),
            state: State::Ran(Box::new(row)),
        })
    }
}

impl ProcessList {
    pub fn selected(&self) -> Option<&ProcessLine> {
        self.lines.get(self.cursor?)
    }

    pub fn select(&mut self, place: usize, now: Nanos) {
        self.cursor = Some(place);
        self.still_until = now + STANDSTILL;
    }

    /// The next update sorts all lines anew, and puts the cursor on the first.
    pub fn start_over(&mut self) {
        self.lines.clear();
        self.cursor = self.cursor.map(|_| 0);
        self.still_until = 0;
    }

    /// Lists those of `parent` that match the filter. Without the focus, sleepers only fill the
    /// `room`.
    pub fn update(&mut self, view: &View, parent: &Row, filter: &str, room: usize) {
        let mut rows = task_rows(view.compiled, view.tally, parent, self.level);
        rows.retain(|row| {
            let task = row.task.iter();
            task.into_iter()
                .any(|task| is_match(filter, &task.name, [task.pid, task.tid]))
        });
        self.rest = Some(rest_row(parent, &rows));
        let mut lines = Vec::from_iter(rows.into_iter().filter_map(ProcessLine::of_row));
        let needs_all = self.cursor.is_some() || matches!(self.sort, SortKey::Id | SortKey::Name);
        let limit = if needs_all { usize::MAX } else { room };
        add_sleepers(&mut lines, view, parent, filter, limit);

        let earlier = std::mem::take(&mut self.lines);
        let selected = self.cursor.and_then(|place| earlier.get(place));
        self.lines = self.in_order(view, lines, &earlier);
        if let (Some(place), Some(selected)) = (self.cursor, selected) {
            self.keep_under_cursor(place, selected);
        }
        let last = self.lines.len().saturating_sub(1);
        self.cursor = self.cursor.map(|place| place.min(last));
    }

    /// Lines that look equal keep the order that they had.
    fn in_order(
        &self,
        view: &View,
        lines: Vec<ProcessLine>,
        earlier: &[ProcessLine],
    ) -> Vec<ProcessLine> {
        struct Ranked {
            line: ProcessLine,
            number: f64,
            earlier_place: usize,
        }
        let places = earlier.iter().enumerate();
        let places: HashMap<&Identity, usize> =
            places.map(|(at, own)| (&own.identity, at)).collect();
        let quantity = self.sorted_quantity(view);
        let mut ranked = Vec::new();
        for line in lines {
            ranked.push(Ranked {
                number: line
                    .row()
                    .map_or(f64::MIN, |row| as_shown(view, row, quantity)),
                earlier_place: places.get(&line.identity).copied().unwrap_or(usize::MAX),
                line,
            });
        }
        let stands_still = self.cursor.is_some() && view.samples.now < self.still_until;
        let cpu = |line: &ProcessLine| line.row().and_then(|row| row.task.as_ref()?.cpu);
        ranked.sort_by(|a, b| {
            let by_key = match self.sort {
                _ if stands_still => Ordering::Equal,
                SortKey::Usage | SortKey::Column(_) => b.number.total_cmp(&a.number),
                SortKey::Id => a.line.id().cmp(&b.line.id()),
                SortKey::Name => a.line.name.cmp(&b.line.name),
                SortKey::Cpu => cpu(&a.line)
                    .unwrap_or(u32::MAX)
                    .cmp(&cpu(&b.line).unwrap_or(u32::MAX)),
            };
            by_key.then(a.earlier_place.cmp(&b.earlier_place))
        });
        ranked.into_iter().map(|ranked| ranked.line).collect()
    }

    /// Usage, if the preset on the screen lacks the column that was chosen.
    pub fn sorted_quantity(&self, view: &View) -> Quantity {
        let mut columns = view.compiled.task_columns.iter();
        let column = match &self.sort {
            SortKey::Column(name) => columns.find(|column| column.name == *name),
            _ => None,
        };
        column.map_or(Quantity::Usage, |column| column.quantity)
    }

    /// The others sort themselves around it.
    fn keep_under_cursor(&mut self, place: usize, selected: &ProcessLine) {
        let mut lines = self.lines.iter();
        let line = match lines.position(|line| line.identity == selected.identity) {
            Some(index) => self.lines.remove(index),
            None => ProcessLine {
                state: State::Gone,
                ..selected.clone()
            },
        };
        let place = place.min(self.lines.len());
        self.lines.insert(place, line);
        self.cursor = Some(place);
    }
}

/// How many decimals a process's usage is shown with.
pub fn usage_decimals(usage: f64) -> u32 {
    u32::from(usage < 9.95)
}

/// The value to sort by, with no more digits than the screen has.
fn as_shown(view: &View, row: &Row, quantity: Quantity) -> f64 {
    let Some(number) = view.number(row, quantity) else {
        return f64::MIN / 2.0;
    };
    match quantity {
        Quantity::Usage if usage_decimals(number) == 1 => (10.0 * number).round() / 10.0,
        Quantity::Usage | Quantity::Wait(_) => number.round(),
        _ => number,
    }
}

fn is_match(filter: &str, name: &str, ids: [Option<i32>; 2]) -> bool {
    let filter = filter.trim();
    let has_id = |id: i32| id.to_string().starts_with(filter);
    filter.is_empty() || text::matches(filter, &[name]) || ids.into_iter().flatten().any(has_id)
}

/// Adds the processes that did not run, the newest first, until there are `limit` lines. They are
/// on no CPU, and known only as they are now.
fn add_sleepers(
    lines: &mut Vec<ProcessLine>,
    view: &View,
    parent: &Row,
    filter: &str,
    limit: usize,
) {
    let is_whole = matches!(parent.kind, RowKind::All | RowKind::Target);
    if !is_whole || view.samples.standstill.is_some() || view.tally.tasks.is_none() {
        return;
    }
    let awake: HashSet<i32> = lines.iter().filter_map(|line| line.pid).collect();
    for process in view.samples.processes.iter().rev() {
        if lines.len() >= limit {
            break;
        }
        if (process.in_target || parent.kind == RowKind::All)
            && !awake.contains(&process.pid)
            && is_match(filter, &process.name, [Some(process.pid), None])
        {
            lines.push(ProcessLine {
                identity: Identity::Process(process.pid),
                pid: Some(process.pid),
                name: process.name.clone(),
                state: State::Asleep(process.call.clone()),
            });
        }
    }
}
