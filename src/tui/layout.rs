//! How the screen is divided. Space goes to what has something to say.

use ratatui::layout::{Constraint, Layout, Rect};

use super::widgets::PanelArea;

/// Below this, only a request for more room is shown.
pub const LEAST_WIDTH: u16 = 40;
pub const LEAST_HEIGHT: u16 = 10;
/// From this width on, the event rates and the slots stand beside the processes.
const WIDE: u16 = 160;
const SIDE_WIDTH: u16 = 62;
/// The lines inside a chart's border, with its time axis.
const CHART_LINES: std::ops::RangeInclusive<u16> = 5..=7;
const TALLEST_CHART: u16 = 13;
/// A table's line of headings.
const HEADINGS: u16 = 1;

/// The panel that gets the keys.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Focus {
    #[default]
    Cores,
    Processes,
    Slots,
}

/// How many lines each panel has to show. One that has none takes no room.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Wants {
    pub cores: u16,
    pub has_processes: bool,
    /// The processes are those of a target, and so probably few.
    pub has_target: bool,
    pub rates: u16,
    pub slots: u16,
    pub output: u16,
    pub has_timeline: bool,
    pub footer: u16,
    pub focus: Focus,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Areas {
    pub header: Rect,
    pub tabs: Rect,
    /// All that the panels share, and that an overlay may cover.
    pub body: Rect,
    pub cores: PanelArea,
    pub chart: PanelArea,
    pub processes: PanelArea,
    pub output: PanelArea,
    pub rates: PanelArea,
    pub slots: PanelArea,
    pub timeline: Rect,
    pub footer: Rect,
}

/// The lines inside each panel's border.
#[derive(Clone, Copy, Default)]
struct Heights {
    cores: u16,
    chart: u16,
    processes: u16,
    output: u16,
    details: u16,
}

/// Hands out lines to the panels.
struct Budget {
    left: u16,
    /// What a panel's border takes.
    border: u16,
}

impl Budget {
    /// Lets a panel grow to `wanted` lines, as far as any are left. One that is not shown yet needs
    /// `least`.
    fn grow(&mut self, height: &mut u16, least: u16, wanted: u16) {
        if *height == 0 {
            if wanted == 0 || self.left < self.border + least.min(wanted) {
                return;
            }
            self.left -= self.border;
        }
        let more = wanted.saturating_sub(*height).min(self.left);
        *height += more;
        self.left -= more;
    }
}

impl Areas {
    /// All are empty if the screen is too small.
    pub fn divide(screen: Rect, wants: &Wants) -> Self {
        if screen.width < LEAST_WIDTH || screen.height < LEAST_HEIGHT {
            return Self::default();
        }
        let [header, tabs, body, timeline, footer] = screen.layout(&Layout::vertical([
            Constraint::Length(1),
            Constraint::Length(1),
            Constraint::Fill(1),
            Constraint::Length(wants.has_timeline.into()),
            Constraint::Length(wants.footer),
        ]));
        let has_side = screen.width >= WIDE && wants.has_processes && wants.slots > 0;
        let (heights, share_borders) = share_out(body.height, wants, has_side);
        let [cores, chart, processes, output, details] = stack(body, heights, share_borders);
        let mut areas = Self {
            header,
            tabs,
            body,
            cores,
            chart,
            processes,
            output,
            timeline,
            footer,
            ..Self::default()
        };
        if has_side {
            let side;
            [areas.processes, side] = processes.split(Layout::horizontal([
                Constraint::Fill(1),
                Constraint::Length(SIDE_WIDTH),
            ]));
            [areas.rates, areas.slots] = side.split(Layout::vertical([
                Constraint::Fill(1),
                Constraint::Length(wants.slots + 2),
            ]));
            areas.rates.is_open_below = false;
            areas.slots.joins_above = false;
        } else {
            [areas.rates, areas.slots] =
                details.split(Layout::horizontal([Constraint::Fill(1); 2]));
        }
        areas
    }
}

/// Where lines are short, panels share their borders. That is then true.
fn share_out(height: u16, wants: &Wants, has_side: bool) -> (Heights, bool) {
    const ENOUGH_PROCESSES: u16 = 6;
    const ROOM_FOR_MAP: u16 = 30;
    let roomy = Budget {
        left: height,
        border: 2,
    };
    let heights = heights_from(roomy, wants, has_side);
    let needs_map = wants.cores > height * 3 / 4 && height >= ROOM_FOR_MAP;
    let is_enough = (heights.cores >= wants.cores + HEADINGS || needs_map)
        && (heights.processes >= ENOUGH_PROCESSES + HEADINGS || !wants.has_processes)
        && (heights.details >= wants.rates.max(wants.slots) || has_side);
    if is_enough {
        return (heights, false);
    }
    // The last panel has a lower border all the same.
    let tight = Budget {
        left: height - 1,
        border: 1,
    };
    (heights_from(tight, wants, has_side), true)
}

/// First each panel gets the least that is of use, and then more, in the order of their worth.
fn heights_from(mut budget: Budget, wants: &Wants, has_side: bool) -> Heights {
    const LEAST_DETAILS: u16 = 3;
    /// The headings, the pinned rows, the selected one and a small map.
    const LEAST_CORES: u16 = 6;
    const USUAL_PROCESSES: u16 = 8;
    let body = budget.left;
    let cores = wants.cores + HEADINGS;
    let mut details = wants.rates.max(wants.slots);
    let mut processes = HEADINGS
        + match wants.focus {
            Focus::Processes => body / 2,
            _ if wants.has_target => (body / 8).max(2),
            _ if details > 0 => (body / 6).max(3),
            _ => (body / 4).max(6),
        };
    if has_side {
        processes = processes.max(wants.rates + wants.slots + 2);
        details = 0;
    }
    let if_any = |lines: u16| if wants.has_processes { lines } else { 0 };

    let mut heights = Heights::default();
    budget.grow(&mut heights.cores, 1, cores.min(LEAST_CORES));
    if wants.focus == Focus::Slots {
        budget.grow(&mut heights.details, 1, details);
    }
    budget.grow(&mut heights.processes, 2, if_any(processes));
    budget.grow(&mut heights.details, 2, details.min(LEAST_DETAILS));
    budget.grow(&mut heights.output, 1, wants.output.min(2));
    // Rows that do not fit become a map, which can do with less.
    let fit = cores <= heights.cores + budget.left;
    budget.grow(
        &mut heights.cores,
        1,
        if fit { cores } else { body * 11 / 20 },
    );
    budget.grow(&mut heights.details, 2, details);
    budget.grow(
        &mut heights.processes,
        2,
        if_any(USUAL_PROCESSES + HEADINGS),
    );

    let chart = if wants.has_processes {
        (body / 5).clamp(*CHART_LINES.start(), *CHART_LINES.end())
    } else {
        (budget.left / 2).clamp(*CHART_LINES.start(), TALLEST_CHART)
    };
    budget.grow(&mut heights.chart, *CHART_LINES.start(), chart);
    let output = heights.output + budget.left - if_any(budget.left / 2);
    budget.grow(&mut heights.output, 1, wants.output.min(output));
    budget.grow(&mut heights.processes, 2, if_any(u16::MAX));
    budget.grow(&mut heights.cores, 1, cores);
    heights
}

/// The panels' areas from top to bottom.
fn stack(body: Rect, heights: Heights, share_borders: bool) -> [PanelArea; 5] {
    let inner = [
        heights.cores,
        heights.chart,
        heights.processes,
        heights.output,
        heights.details,
    ];
    let last = inner.iter().rposition(|&lines| lines > 0);
    let is_open_below = |index: usize| share_borders && Some(index) != last;
    let constraints: [Constraint; 5] = std::array::from_fn(|index| match inner[index] {
        0 => Constraint::Length(0),
        lines => Constraint::Length(lines + 2 - u16::from(is_open_below(index))),
    });
    let rects: [Rect; 5] = body.layout(&Layout::vertical(constraints));
    std::array::from_fn(|index| PanelArea {
        rect: rects[index],
        joins_above: share_borders && index > 0,
        is_open_below: is_open_below(index),
    })
}
