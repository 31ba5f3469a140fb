//! The selected row's events, each with its rate or total and a sparkline.

use ratatui::buffer::Buffer;
use ratatui::layout::Constraint;
use ratatui::text::Line;
use ratatui::widgets::{self, Paragraph, Table, Widget, Wrap};
use unicode_width::UnicodeWidthStr;

use crate::analysis::{Quantity, Row};
use crate::model::{EventId, Role};
use crate::text;
use crate::tui::theme;
use crate::tui::trails::{Series, Trails};
use crate::tui::view::View;
use crate::tui::widgets::{Frame, PanelArea, Sparkline, figure_with};

/// With the space on either side.
const FIGURE_WIDTH: u16 = 10;
const LEAST_SPARKLINE: u16 = 6;

#[derive(Debug, Default)]
pub struct Rates {
    /// Those of the selected row.
    events: Vec<EventId>,
    pub trails: Trails,
    area: PanelArea,
    name_width: u16,
}

/// The clocks that only serve usage are no news.
pub fn events_of(view: &View) -> impl Iterator<Item = EventId> {
    let events = view.compiled.shown_events().filter(|(_, event)| {
        event.column || !matches!(event.role, Role::Mperf | Role::Tsc | Role::TaskClock)
    });
    events.map(|(id, _)| id)
}

impl Rates {
    /// `row` is the index of the selected one.
    pub fn arrange(&mut self, view: &View, row: usize, area: PanelArea) {
        self.area = area;
        let has_it =
            |&event: &EventId| view.value(&view.rows[row], Quantity::Rate(event)).is_some();
        self.events = events_of(view).filter(has_it).collect();
        let names = self.events.iter().map(|&own| &view.plan().events[own].name);
        let longest = names.map(|name| name.width()).max().unwrap_or(0);
        let width = area.padded().width;
        let most = width.saturating_sub(FIGURE_WIDTH + LEAST_SPARKLINE);
        self.name_width = longest.min(most.into()) as u16;

        let shown = self.events.iter().take(area.inner().height.into());
        let series = shown.map(|&event| Series {
            row,
            quantity: Quantity::Rate(event),
        });
        self.trails.update(view, series.collect(), width.into());
    }

    pub fn draw(&self, view: &View, row: &Row, buffer: &mut Buffer) {
        let inner = self.area.padded();
        let shows_totals = view.samples.shows_totals;
        let title = if shows_totals {
            "Event totals"
        } else {
            "Event rates"
        };
        let hidden = self.events.len().saturating_sub(inner.height.into());
        Frame::new(title, &view.label(row))
            .note((hidden > 0).then(|| (format!("{hidden} more in a taller window"), theme::FAINT)))
            .draw(self.area, buffer);
        if self.events.is_empty() {
            let reason = if view.plan().has_target() {
                "The slots count the target; a counts the CPUs instead."
            } else {
                "No events are counted for this row."
            };
            let reason = Paragraph::new(reason).style(theme::FAINT);
            return reason.wrap(Wrap { trim: true }).render(inner, buffer);
        }

        let lines = self.events.iter().map(|&event| {
            let name = text::fit(&view.plan().events[event].name, self.name_width);
            widgets::Row::new([Line::raw(name), amount(view, row, event)])
        });
        let widths = [self.name_width, FIGURE_WIDTH - 1].map(Constraint::Length);
        Table::new(lines, widths)
            .column_spacing(0)
            .render(inner, buffer);
        for (index, mut area) in inner.rows().take(self.events.len()).enumerate() {
            area.x += self.name_width + FIGURE_WIDTH;
            let area = area.intersection(inner);
            let points = self.trails.points(index, area.width);
            Sparkline::fitted(&points, theme::EVENTS).render(area, buffer);
        }
    }
}

fn amount(view: &View, row: &Row, event: EventId) -> Line<'static> {
    if view.samples.shows_totals {
        let count = row.count(view.compiled, view.tally, event);
        let count = count.map(|count| count.map(|count| count as f64));
        return figure_with(count, theme::PLAIN, text::push_short);
    }
    let rate = view.value(row, Quantity::Rate(event));
    figure_with(rate, theme::PLAIN, |text, rate| {
        text::push_short(text, rate);
        text.push_str("/s");
    })
}
