//! A bar of parts, side by side.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Span;
use ratatui::widgets::Widget;
use smallvec::SmallVec;

use crate::analysis::{CpuUsage, Quantity, Row, TimePart};
use crate::tui::theme;
use crate::tui::view::View;

/// How a part is drawn. Parts differ in height as well as in colour.
#[derive(Clone, Copy, Debug)]
pub struct Fill {
    symbol: &'static str,
    style: Style,
}

impl Fill {
    /// It is a little lower than its line, so that the bars of neighbouring rows stay apart.
    pub const BUSY: Self = Self::new("▇", theme::CALM);
    const TRACK: Self = Self::new("·", theme::FAINT);
    /// For metrics that are shares of one whole.
    const SHARES: [Self; 5] = [
        Self::BUSY,
        Self::new("▃", theme::HOT),
        Self::new("▆", theme::EVENTS),
        Self::new("▄", theme::WARM),
        Self::new("▂", theme::FAINT),
    ];

    const fn new(symbol: &'static str, style: Style) -> Self {
        Self { symbol, style }
    }

    pub fn of_time(part: TimePart) -> Self {
        match part {
            TimePart::User => Self::BUSY,
            TimePart::System => Self::new("▅", theme::WARM),
            TimePart::Iowait => Self::new("▃", theme::EVENTS),
            TimePart::Steal => Self::new("▂", theme::HOT),
        }
    }

    pub fn of_share(index: usize) -> Self {
        Self::SHARES[index % Self::SHARES.len()]
    }

    /// One cell of it, for a legend.
    pub fn sample(self) -> Span<'static> {
        Span::styled(self.symbol, self.style)
    }
}

/// Each part has its length in percent of the whole.
#[derive(Debug, Default)]
pub struct Bar(SmallVec<[(Fill, f64); 5]>);

impl Bar {
    pub fn push(&mut self, fill: Fill, percent: f64) {
        self.0.push((fill, percent));
    }

    /// A row's usage, with its parts where they are known. `None` if it has no usage.
    pub fn of_usage(view: &View, row: &Row) -> Option<Self> {
        /// A target that is just past some whole CPUs still fills their bar.
        const SLACK: f64 = 5.0;
        let usage = view.value(row, Quantity::Usage)?.last.unwrap_or(0.0);
        let cpus = CpuUsage::of(&row.cpus, view.tally);
        let part = |part| cpus.part(part).and_then(|value| value.last);
        let mut bar = Self::default();
        if row.task.is_none() && part(TimePart::User).is_some() {
            let [_, system, iowait, steal] = TimePart::ALL.map(|own| part(own).unwrap_or(0.0));
            let percents = [usage - system, system, iowait, steal];
            for (part, percent) in TimePart::ALL.into_iter().zip(percents) {
                bar.push(Fill::of_time(part), percent);
            }
        } else {
            // A target or a process has 100 for each CPU, so its bar grows with them.
            bar.push(
                Fill::BUSY,
                usage / ((usage - SLACK) / 100.0).ceil().max(1.0),
            );
        }
        Some(bar)
    }
}

impl Widget for Bar {
    fn render(self, area: Rect, buffer: &mut Buffer) {
        let mut percent = 0.0;
        let mut x = area.x;
        for (fill, length) in self.0.into_iter().chain([(Fill::TRACK, 100.0)]) {
            percent += length.max(0.0);
            let cells = (percent.min(100.0) / 100.0 * f64::from(area.width)).round() as u16;
            while x < area.x + cells {
                buffer[(x, area.y)]
                    .set_symbol(fill.symbol)
                    .set_style(fill.style);
                x += 1;
            }
        }
    }
}
