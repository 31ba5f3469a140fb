//! Every CPU as one cell, in blocks by topology, for machines whose rows do not fit. A cell shows
//! its value by height as well as by colour.

use std::collections::BTreeMap;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::{Modifier, Style};
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use crate::analysis::{Column, Quantity, Row, RowKind};
use crate::model::{CoreKind, Cpu, Level};
use crate::tui::theme;
use crate::tui::view::View;
use crate::tui::widgets::{Bar, HEIGHTS, figure, figure_with, top_of, usage_text};

/// The widths of a cell's name and figure, where it has them.
const NAME_WIDTH: u16 = 5;
const FIGURE_WIDTH: u16 = 6;
const WITH_FIGURE: u16 = NAME_WIDTH + 2 + FIGURE_WIDTH;
const WITH_BAR: u16 = 19;

#[derive(Clone, Copy, Debug, Default)]
struct Density {
    cell_width: u16,
    has_labels: bool,
    /// A block that does not fit into the rest of a line starts a new one.
    keeps_blocks_apart: bool,
}

/// From the roomiest to the densest.
const DENSITIES: [Density; 8] = [
    Density::labelled(WITH_BAR),
    Density::labelled(WITH_FIGURE),
    Density::labelled(5),
    Density::labelled(3),
    Density::labelled(2),
    Density::labelled(1),
    Density {
        has_labels: false,
        ..Density::labelled(1)
    },
    Density {
        cell_width: 1,
        has_labels: false,
        keeps_blocks_apart: false,
    },
];

impl Density {
    const fn labelled(cell_width: u16) -> Self {
        Self {
            cell_width,
            has_labels: true,
            keeps_blocks_apart: true,
        }
    }
}

/// Orders the blocks.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct BlockKey {
    is_of_units: bool,
    socket: Option<u32>,
    node: Option<u32>,
    number: Option<u32>,
    is_efficient: bool,
}

/// CPUs that share something, by the indices of their rows.
#[derive(Default)]
struct Block {
    label: String,
    rows: Vec<usize>,
}

/// Positions are relative to the map's corner.
#[derive(Debug, Default)]
pub struct HeatMap {
    cell_width: u16,
    /// The index of each cell's row, in the order that the cursor visits them.
    cells: Vec<(usize, Position)>,
    labels: Vec<(String, Position)>,
    lines: u16,
    area: Rect,
    /// Where even the densest map is too large, so many lines are scrolled past.
    scrolled: u16,
}

impl HeatMap {
    /// The roomiest layout that fits.
    pub fn lay_out(view: &View, area: Rect) -> Self {
        let blocks = blocks(view);
        let mut map = Self::default();
        for density in DENSITIES {
            map = Self::flow(&blocks, density, area);
            if map.lines <= area.height {
                break;
            }
        }
        if map.lines < area.height {
            map.area.y += 1;
            map.area.height -= 1;
        }
        map
    }

    fn flow(blocks: &[Block], density: Density, area: Rect) -> Self {
        let cell_width = density.cell_width;
        let longest_label = blocks.iter().map(|block| block.label.len() as u16).max();
        let indent = match longest_label {
            Some(length @ 1..) if density.has_labels => length + 1,
            _ => 0,
        };
        let mut map = Self {
            cell_width,
            area,
            ..Self::default()
        };
        let mut at = Position::ORIGIN;
        for block in blocks {
            let end = usize::from(at.x + indent) + block.rows.len() * usize::from(cell_width);
            if density.keeps_blocks_apart && at.x > 0 && end > area.width.into() {
                at = Position::new(0, at.y + 1);
            }
            if indent > 0 {
                map.labels.push((block.label.clone(), at));
            }
            at.x += indent;
            for &row in &block.rows {
                if at.x + cell_width > area.width {
                    at = Position::new(indent, at.y + 1);
                }
                map.cells.push((row, at));
                at.x += cell_width;
            }
            at.x += u16::from(density.keeps_blocks_apart) + u16::from(density.has_labels);
        }
        map.lines = at.y + 1;
        map
    }

    pub fn rows(&self) -> impl Iterator<Item = usize> {
        self.cells.iter().map(|&(row, _)| row)
    }

    pub fn cells_per_line(&self) -> usize {
        self.cells.iter().filter(|(_, at)| at.y == 0).count()
    }

    /// Whether its cells need no scale to be read.
    pub fn has_figures(&self) -> bool {
        self.cell_width >= WITH_FIGURE
    }

    pub fn scroll_to(&mut self, row: usize) {
        let cell = self.cells.iter().find(|&&(own, _)| own == row);
        let line = cell.map_or(0, |(_, at)| at.y);
        self.scrolled = (line + 1).saturating_sub(self.area.height);
    }

    pub fn row_at(&self, position: Position) -> Option<usize> {
        let is_hit =
            |&&(_, at): &&(usize, Position)| self.place(at, self.cell_width).contains(position);
        self.cells.iter().find(is_hit).map(|&(row, _)| row)
    }

    /// It is empty for what is scrolled out of sight.
    fn place(&self, at: Position, width: u16) -> Rect {
        let Some(line) = at.y.checked_sub(self.scrolled) else {
            return Rect::ZERO;
        };
        Rect::new(self.area.x + at.x, self.area.y + line, width, 1).intersection(self.area)
    }

    /// The value at which a cell is full.
    pub fn top(&self, view: &View, column: &Column) -> f64 {
        if column.quantity == Quantity::Usage {
            return column.least_top();
        }
        let values = self
            .rows()
            .filter_map(|row| view.number(&view.rows[row], column.quantity));
        top_of(values.map(|value| value as f32), column.least_top())
    }

    pub fn draw(&self, view: &View, column: &Column, selected: usize, buffer: &mut Buffer) {
        for (label, at) in &self.labels {
            Span::styled(label, theme::FAINT).render(self.place(*at, self.area.width), buffer);
        }
        let top = self.top(view, column);
        for &(index, at) in &self.cells {
            let area = self.place(at, self.cell_width);
            if area.is_empty() {
                continue;
            }
            let row = &view.rows[index];
            let share = view.number(row, column.quantity).map(|value| value / top);
            let (mut symbol, mut style) = sign_of(share);
            if self.has_figures() {
                let sign = Span::styled(symbol, style);
                draw_roomy_cell(view, row, column, sign, index == selected, area, buffer);
                continue;
            }
            if index == selected {
                // A full cell would look empty when reversed.
                symbol = symbol.min(HEIGHTS[HEIGHTS.len() - 2]);
                style = style.add_modifier(Modifier::REVERSED);
            }
            for x in area.x..area.x + (area.width - 1).max(1) {
                buffer[(x, area.y)].set_symbol(symbol).set_style(style);
            }
        }
    }
}

fn sign_of(share: Option<f64>) -> (&'static str, Style) {
    match share {
        None => ("–", theme::FAINT),
        Some(..0.03) => ("·", theme::FAINT),
        Some(share) => {
            let eighths = ((8.0 * share).round() as usize).clamp(1, HEIGHTS.len());
            (HEIGHTS[eighths - 1], theme::heat(share))
        }
    }
}

/// The CPU's number, its sign or its bar, and its figure.
fn draw_roomy_cell(
    view: &View,
    row: &Row,
    column: &Column,
    sign: Span,
    is_selected: bool,
    area: Rect,
    buffer: &mut Buffer,
) {
    let part =
        |offset: u16, width: u16| Rect::new(area.x + offset, area.y, width, 1).intersection(area);
    let name_style = if is_selected {
        theme::CHOSEN
    } else {
        theme::FAINT
    };
    let name = Span::styled(row.id.trim_start_matches("cpu"), name_style);
    let value = view.value(row, column.quantity);
    let is_usage = column.quantity == Quantity::Usage;
    if is_usage && area.width == WITH_BAR {
        Line::from(name)
            .right_aligned()
            .render(part(0, NAME_WIDTH - 1), buffer);
        let bar = part(NAME_WIDTH, WITH_BAR - NAME_WIDTH - FIGURE_WIDTH + 1);
        Bar::of_usage(view, row).render(bar, buffer);
    } else {
        Line::from(name)
            .right_aligned()
            .render(part(0, NAME_WIDTH), buffer);
        sign.render(part(NAME_WIDTH + 1, 1), buffer);
    }
    let figure = if is_usage {
        figure_with(value, theme::PLAIN, usage_text)
    } else {
        figure(value, column, theme::PLAIN)
    };
    let width = if is_usage { area.width } else { WITH_FIGURE };
    figure.render(part(0, width), buffer);
}

/// By the lowest level above the rows at which the machine has several parts.
fn blocks(view: &View) -> Vec<Block> {
    let by = view.samples.aggregator.by().level();
    let cpus = &view.compiled.header.machine.cpus;
    let divides = |&level: &Level| {
        let differs = |cpu: &Cpu| cpu.at(level).is_some() && cpu.at(level) != cpus[0].at(level);
        level > by && cpus.iter().any(differs)
    };
    let level = [Level::L3, Level::Node, Level::Socket]
        .into_iter()
        .find(divides);

    let mut blocks: BTreeMap<BlockKey, Block> = BTreeMap::new();
    for (index, row) in view.rows.iter().enumerate() {
        let (key, label) = match row.kind {
            RowKind::Cpus(own) if own == by || own == Level::Cpu => {
                block_of(&cpus[row.cpus[0]], level)
            }
            RowKind::Unit => {
                let key = BlockKey {
                    is_of_units: true,
                    ..BlockKey::default()
                };
                (key, "units".into())
            }
            _ => continue,
        };
        let block = blocks.entry(key).or_default();
        block.label = label;
        block.rows.push(index);
    }
    let mut blocks = Vec::from_iter(blocks.into_values());
    // SMT siblings stand side by side.
    let core_of = |&row: &usize| view.rows[row].cpus.first().map(|&cpu| cpus[cpu].core);
    for block in &mut blocks {
        block.rows.sort_by_key(core_of);
    }
    blocks
}

fn block_of(cpu: &Cpu, level: Option<Level>) -> (BlockKey, String) {
    let number = level.and_then(|level| cpu.at(level));
    let label = match (level, number, cpu.kind) {
        (Some(level), Some(number), _) => level.row_id(number),
        (_, _, Some(kind)) => kind.letter().into(),
        _ => String::new(),
    };
    let key = BlockKey {
        is_of_units: false,
        socket: cpu.socket,
        node: cpu.node,
        number,
        is_efficient: cpu.kind == Some(CoreKind::Efficiency),
    };
    (key, label)
}
