//! The table of the target, the CPUs and the shared units: a usage bar, the metrics and a sparkline
//! for each.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{self, Cell, Table, Widget};
use unicode_width::UnicodeWidthStr;

use super::heat_map::HeatMap;
use super::{cursor, explain};
use crate::analysis::{Column, Quantity, Row, RowKind, TimePart, Value};
use crate::model::{Lead, Level, Nanos, Status, seconds};
use crate::text;
use crate::tui::columns::{Columns, fit_metrics, heading, scrolled_to};
use crate::tui::keymap::Movement;
use crate::tui::theme;
use crate::tui::trails::{Series, Trails};
use crate::tui::view::View;
use crate::tui::widgets::{
    Bar, Fill, Frame, PanelArea, Point, Sparkline, figure, figure_with, top_of, usage_text,
};

const BAR_WIDTHS: std::ops::RangeInclusive<u16> = 8..=32;
const USAGE_WIDTH: u16 = 6;
/// With the two spaces before it.
const LEAST_SPARKLINE: u16 = 10;
/// The index of usage among a plan's columns.
const USAGE: usize = 0;

/// What a column of the table holds.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Content {
    Label,
    Bar,
    /// The plan's column with this index.
    Figure(usize),
    Sparkline,
}

#[derive(Debug, Default)]
pub struct Cores {
    /// The id of the selected row. Rows differ between presets, and it stays selected where it
    /// exists.
    selected_id: String,
    /// The name of the column that rows are sorted by.
    sort: Option<String>,
    /// Whether the user asked for the heat map or the table, whatever fits.
    wants_map: Option<bool>,
    maps_headline: bool,

    /// The indices of the rows in the order that the cursor visits them, the cursor's place among
    /// them, and how many are scrolled past.
    order: Vec<usize>,
    cursor: usize,
    scrolled: usize,
    /// The indices of the rows that have a line.
    lines: Vec<usize>,
    columns: Columns<Content>,
    hidden_columns: usize,
    map: Option<HeatMap>,
    pub trails: Trails,
    area: PanelArea,
}

impl Cores {
    /// The index of the selected row.
    pub fn selected(&self) -> usize {
        self.order.get(self.cursor).copied().unwrap_or(0)
    }

    pub fn select(&mut self, view: &View, movement: Movement) {
        let map = self.map.as_ref();
        let page = map.map_or(self.lines.len(), HeatMap::cells_per_line);
        let place = movement.from(self.cursor, page, self.order.len());
        self.selected_id
            .clone_from(&view.rows[self.order[place]].id);
    }

    /// The target's row if there is one, and otherwise `all`.
    pub fn select_first(&mut self) {
        self.selected_id.clear();
    }

    /// Selects a row, or sorts by a column.
    pub fn click(&mut self, view: &View, position: Position) {
        let inner = self.area.inner();
        let row = match position.y.checked_sub(inner.y) {
            None => return,
            Some(0) => {
                let column = match self.columns.at(position.x, inner) {
                    Some(Content::Figure(index)) => Some(index),
                    Some(Content::Bar) => Some(USAGE),
                    _ => None,
                };
                return self.sort_by(view, column);
            }
            Some(line) => self.lines.get(usize::from(line) - 1).copied(),
        };
        if let Some(row) = row.or_else(|| self.map.as_ref()?.row_at(position)) {
            self.selected_id.clone_from(&view.rows[row].id);
        }
    }

    /// After the last column, the rows have their own order again.
    pub fn sort_by_next(&mut self, view: &View) {
        let next = self.sorted_column(view).map_or(USAGE, |index| index + 1);
        self.sort_by(view, Some(next));
    }

    fn sort_by(&mut self, view: &View, index: Option<usize>) {
        let column = index.and_then(|index| view.compiled.columns.get(index));
        self.sort = column.map(|column| column.name.clone());
        self.wants_map = None;
    }

    fn sorted_column(&self, view: &View) -> Option<usize> {
        let name = self.sort.as_ref()?;
        let mut columns = view.compiled.columns.iter();
        columns.position(|column| column.name == *name)
    }

    pub fn toggle_map(&mut self) {
        self.wants_map = Some(self.map.is_none());
    }

    pub fn toggle_map_colour(&mut self) {
        self.maps_headline = !self.maps_headline;
    }

    /// Call it when anything but the sample has changed, before `follow_sample`.
    pub fn arrange(&mut self, view: &View, scrolled_columns: usize, area: PanelArea) {
        self.area = area;
        self.choose_columns(view, scrolled_columns);
        let inner = area.padded();
        let room = usize::from(inner.height.saturating_sub(1));
        let pinned = pinned_rows(view);
        let is_crowded = view.rows.len() > room && room > pinned + 2 && self.sort.is_none();
        self.map = None;
        if self.wants_map.unwrap_or(is_crowded) {
            // Above it are the headings, the pinned rows and the selected one.
            let above = pinned as u16 + 2;
            let below = Rect {
                y: inner.y + above,
                height: inner.height.saturating_sub(above),
                ..inner
            };
            self.map = Some(HeatMap::lay_out(view, below));
        }
    }

    /// Puts the rows in order, and brings their sparklines up to date.
    pub fn follow_sample(&mut self, view: &View) {
        let pinned = pinned_rows(view);
        self.order.clear();
        match &self.map {
            Some(map) => self.order.extend((0..pinned).chain(map.rows())),
            None => self.order.extend(0..view.rows.len()),
        }
        if let Some(index) = self.sorted_column(view).filter(|_| self.map.is_none()) {
            let quantity = view.compiled.columns[index].quantity;
            let numbers = view.rows.iter().map(|row| view.number(row, quantity));
            let keys = Vec::from_iter(numbers.map(|number| number.unwrap_or(f64::MIN)));
            self.order[pinned..].sort_by(|&a, &b| keys[b].total_cmp(&keys[a]));
        }
        let is_selected = |&row: &usize| view.rows[row].id == self.selected_id;
        self.cursor = self.order.iter().position(is_selected).unwrap_or(0);

        let height = usize::from(self.area.inner().height.saturating_sub(1));
        let (above, others) = self.order.split_at(pinned);
        let place = self.cursor.saturating_sub(pinned);
        let mut room = height.saturating_sub(pinned);
        if let Some(map) = &mut self.map {
            map.scroll_to(self.order[self.cursor]);
            room = 1;
        }
        self.scrolled = scrolled_to(place, self.scrolled, room, others.len());
        let shown = others.iter().skip(self.scrolled).take(room);
        self.lines = above.iter().chain(shown).take(height).copied().collect();

        let quantity = view.lead_column().quantity;
        let series = self.lines.iter().map(|&row| Series { row, quantity });
        let width = self.sparkline_area(self.area.inner()).width;
        self.trails.update(view, series.collect(), width.into());
    }

    /// The bar and the headline stay. Further metrics fill what is left, and then the bar and the
    /// sparkline grow.
    fn choose_columns(&mut self, view: &View, scrolled: usize) {
        let columns = &view.compiled.columns;
        let labels = view.rows.iter().map(|row| label(view, row, false).width());
        let width = self.area.inner().width;
        let label_width = (labels.max().unwrap_or(0) as u16 + 1).min(width / 3);
        let fixed = label_width + BAR_WIDTHS.start() + USAGE_WIDTH + LEAST_SPARKLINE;
        let room = width.saturating_sub(fixed);
        let candidates = (USAGE + 1..columns.len()).collect();
        let lead = view.lead_column().quantity;
        let metrics = fit_metrics(columns, candidates, lead, scrolled, room);
        self.hidden_columns = columns.len() - 1 - metrics.len();

        let spare = room - metrics.iter().map(|metric| metric.width).sum::<u16>();
        let bar_width = (BAR_WIDTHS.start() + spare / 2).min(*BAR_WIDTHS.end());
        self.columns = Columns::default();
        self.columns.push(Content::Label, label_width);
        self.columns.push(Content::Bar, bar_width);
        self.columns.push(Content::Figure(USAGE), USAGE_WIDTH);
        for metric in metrics {
            self.columns
                .push(Content::Figure(metric.index), metric.width);
        }
        let used: u16 = self.columns.iter().map(|(_, width)| width).sum();
        self.columns
            .push(Content::Sparkline, width.saturating_sub(used));
    }

    fn sparkline_area(&self, line: Rect) -> Rect {
        let mut area = self.columns.area_of(Content::Sparkline, line);
        area.x += 2;
        area.width = area.width.saturating_sub(2);
        area
    }

    pub fn draw(&self, view: &View, buffer: &mut Buffer) {
        let inner = self.area.inner();
        let width = self.sparkline_area(inner).width;
        let points =
            Vec::from_iter((0..self.lines.len()).map(|own| self.trails.points(own, width)));
        let mut gravest = None;
        let mut rows = Vec::new();
        for &index in &self.lines {
            rows.push(self.table_row(view, index, &mut gravest));
        }

        let subject = match view.samples.aggregator.by().level() {
            Level::Cpu => String::new(),
            level => format!("by {}", level.name()),
        };
        Frame::new("Cores", &subject)
            .legend(self.legend(view))
            .note(self.note(view, gravest))
            .draw(self.area, buffer);
        let cells_of_time = points.iter().map(Vec::len).max().unwrap_or(0);
        Table::new(rows, self.columns.constraints())
            .header(self.headings(view, cells_of_time))
            .column_spacing(0)
            .render(inner, buffer);

        let lines = inner.rows().skip(1).zip(&self.lines).zip(&points);
        for ((line, &index), own_points) in lines {
            let row = &view.rows[index];
            Bar::of_usage(view, row).render(self.columns.area_of(Content::Bar, line), buffer);
            let top = self.top_for(view, row, &points);
            draw_past(
                view,
                row,
                own_points,
                top,
                self.sparkline_area(line),
                buffer,
            );
        }
        if let Some(map) = &self.map {
            map.draw(view, self.mapped_column(view), self.selected(), buffer);
        }
    }

    /// Rows share a scale. For a rate, sums and single CPUs each have their own.
    fn top_for(&self, view: &View, row: &Row, points: &[Vec<Point>]) -> f64 {
        let column = view.lead_column();
        let is_part = |row: &Row| matches!(row.kind, RowKind::Cpus(_));
        let is_ratio = view.compiled.is_ratio(column.quantity);
        let shares_scale = |&index: &usize| is_ratio || is_part(&view.rows[index]) == is_part(row);
        let sharing = self
            .lines
            .iter()
            .zip(points)
            .filter(|(own, _)| shares_scale(own));
        let values = sharing
            .flat_map(|(_, points)| points)
            .filter_map(Point::value);
        top_of(values, column.least_top())
    }

    fn headings(&self, view: &View, cells_of_time: usize) -> widgets::Row<'static> {
        let sorted = self.sorted_column(view);
        let cells = self.columns.iter().map(|(content, width)| match content {
            Content::Label | Content::Bar => Cell::default(),
            Content::Figure(index) => {
                let column = &view.compiled.columns[index];
                let is_lead = index == view.lead && index != USAGE;
                let style = if is_lead { theme::TITLE } else { theme::FAINT };
                heading(&column.label, width, sorted == Some(index), style)
            }
            Content::Sparkline if view.plan().lead == Lead::Stack || cells_of_time == 0 => {
                Cell::default()
            }
            Content::Sparkline => {
                let span = seconds(self.trails.step().saturating_mul(cells_of_time as Nanos));
                let label = format!("last {}", text::time(span.round().max(1.0)));
                heading(&label, width, false, theme::FAINT)
            }
        });
        widgets::Row::new(cells)
    }

    /// `gravest` is raised to the gravest status that the row shows.
    fn table_row(
        &self,
        view: &View,
        index: usize,
        gravest: &mut Option<Status>,
    ) -> widgets::Row<'static> {
        let row = &view.rows[index];
        let mut cells = Vec::new();
        for (content, _) in self.columns.iter() {
            cells.push(match content {
                Content::Label => label(view, row, index == self.selected()),
                Content::Bar | Content::Sparkline => Line::default(),
                Content::Figure(index) => {
                    let column = &view.compiled.columns[index];
                    let value = view.value(row, column.quantity);
                    // A value that waits for its turn is only faint, and has no sign to explain.
                    let has_sign = |value: &Value| value.last.is_none() || value.get().is_some();
                    *gravest = (*gravest).max(value.filter(has_sign).and_then(|own| own.status));
                    match index {
                        USAGE => figure_with(value, theme::PLAIN, usage_text),
                        _ if index == view.lead => figure(value, column, theme::BOLD),
                        _ => figure(value, column, theme::PLAIN),
                    }
                }
            });
        }
        widgets::Row::new(cells)
    }

    fn mapped_column<'a>(&self, view: &View<'a>) -> &'a Column {
        &view.compiled.columns[if self.maps_headline { view.lead } else { USAGE }]
    }

    /// What the parts of the bars stand for.
    fn legend(&self, view: &View) -> Vec<Span<'static>> {
        let mut entries = Vec::new();
        if view.plan().lead == Lead::Stack {
            for (index, metric) in view.plan().metrics.iter().enumerate() {
                entries.push((Fill::of_share(index), text::fit(&metric.label, 12)));
            }
        } else if view
            .value(
                &view.rows[pinned_rows(view) - 1],
                Quantity::Time(TimePart::User),
            )
            .is_some()
        {
            entries.extend(TimePart::ALL.map(|part| (Fill::of_time(part), part.name().into())));
        }
        let mut legend = Vec::new();
        for (fill, name) in entries {
            legend.extend([
                " ".into(),
                fill.sample(),
                Span::styled(format!(" {name} "), theme::FAINT),
            ]);
        }
        legend
    }

    /// The one thing about the table that most needs saying.
    fn note(&self, view: &View, gravest: Option<Status>) -> Option<(String, Style)> {
        let explanation = gravest.map(|status| explain(status, view.tally.causes));
        let is_slight = matches!(gravest, None | Some(Status::Idle));
        let hidden_rows = self.order.len() - self.lines.len();
        let mut notes = Vec::new();
        match &self.map {
            Some(map) if !map.has_figures() && gravest <= Some(Status::Waiting) => {
                let column = self.mapped_column(view);
                let top = text::metric(&column.name, map.top(view, column));
                notes.push(format!("{}: · none, █ {top}", column.label));
            }
            _ if !is_slight => return explanation,
            _ => {}
        }
        if view.plan().has_target() && view.compiled.columns[view.lead].quantity != Quantity::Usage
        {
            notes.push("a counts the CPUs in place of the target".into());
        }
        if self.map.is_some() {
            notes.push("c colour  v table".into());
        } else if hidden_rows > 0 {
            notes.push(format!("↓ {hidden_rows} more rows"));
        }
        if self.hidden_columns > 0 {
            notes.push(format!("> {} more columns", self.hidden_columns));
        }
        notes.extend(explanation.filter(|_| is_slight).map(|(text, _)| text));
        let room = usize::from(self.area.rect.width.saturating_sub(14));
        while notes.len() > 1 && notes.join("   ").width() > room {
            notes.pop();
        }
        (!notes.is_empty()).then(|| (notes.join("   "), theme::FAINT))
    }
}

/// The target and `all` always stand at the top.
fn pinned_rows(view: &View) -> usize {
    let is_whole = |row: &&Row| matches!(row.kind, RowKind::Target | RowKind::All);
    view.rows.iter().take_while(is_whole).count()
}

fn label(view: &View, row: &Row, is_selected: bool) -> Line<'static> {
    let by = view.samples.aggregator.by().level();
    let style = match row.kind {
        _ if is_selected => theme::TITLE,
        RowKind::Cpus(level) if level == by => theme::PLAIN,
        RowKind::Unit => theme::PLAIN,
        _ => theme::BOLD,
    };
    let mut line = Line::from_iter([cursor(is_selected), Span::styled(view.label(row), style)]);
    if let RowKind::Cpus(Level::Cpu | Level::Core) = row.kind
        && let Some(kind) = view.compiled.header.machine.cpus[row.cpus[0]].kind
    {
        line.push_span(Span::styled(format!(" {}", kind.letter()), theme::FAINT));
    }
    line
}

/// The headline's sparkline, the shares of a stack, or the status of a row that has neither.
fn draw_past(view: &View, row: &Row, points: &[Point], top: f64, area: Rect, buffer: &mut Buffer) {
    let column = view.lead_column();
    let is_stack = view.plan().lead == Lead::Stack;
    let Some(lead) = view.value(row, column.quantity) else {
        return;
    };
    let has_past = !is_stack && points.iter().any(|point| point.value().is_some());
    match lead.status.filter(|_| lead.last.is_none()) {
        Some(status) if status > Status::Waiting || !has_past => {
            let (_, style) = explain(status, view.tally.causes);
            Line::from(Span::styled(status.name(), style))
                .right_aligned()
                .render(area, buffer);
        }
        _ if is_stack => {
            let mut bar = Bar::default();
            for (index, id) in view.plan().metrics.keys().enumerate() {
                let percent = view.number(row, Quantity::Metric(id));
                bar.push(Fill::of_share(index), percent.unwrap_or(0.0));
            }
            bar.render(area, buffer);
        }
        _ => Sparkline::new(points, top, theme::ACCENT)
            .flagged_as(column)
            .render(area, buffer),
    }
}
