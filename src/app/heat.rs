//! Lays out every CPU as one cell, in blocks by topology, for machines whose rows do not fit.

use std::collections::BTreeMap;

use crate::analysis::{PlanTotals, RowKind};
use crate::model::{CoreKind, Level};

/// Positions are relative to the map's corner.
#[derive(Debug, Default)]
pub struct HeatMap {
    pub cell_width: u16,
    /// Each cell's row, column and line, in the order that the cursor visits them.
    pub cells: Vec<(usize, u16, u16)>,
    pub labels: Vec<(String, u16, u16)>,
    pub lines: u16,
}

/// Cell width, whether blocks are labelled, and whether they stand apart: from roomiest to densest.
const STYLES: [(u16, bool, bool); 7] = [
    (13, true, true),
    (5, true, true),
    (3, true, true),
    (2, true, true),
    (1, true, true),
    (1, false, true),
    (1, false, false),
];

impl HeatMap {
    /// The roomiest layout that fits. If none does, the densest has more lines than `height`.
    pub(super) fn lay_out(totals: &PlanTotals, by: Level, width: u16, height: u16) -> Self {
        let cpus = &totals.compiled.header.machine.cpus;
        let divides = |level: &Level| {
            *level > by
                && cpus.iter().any(|cpu| {
                    cpu.at(*level)
                        .is_some_and(|own| Some(own) != cpus[0].at(*level))
                })
        };
        let level = [Level::L3, Level::Node, Level::Socket]
            .into_iter()
            .find(divides);
        let mut blocks: BTreeMap<_, (String, Vec<usize>)> = BTreeMap::new();
        for (index, row) in totals.rows.iter().enumerate() {
            let (key, label) = match row.cpus.first().map(|&at| &cpus[at]) {
                Some(cpu) if [by, Level::Cpu].map(RowKind::Cpus).contains(&row.kind) => {
                    let number = level.and_then(|level| cpu.at(level));
                    let label = level
                        .zip(number)
                        .map(|(level, number)| level.row_id(number))
                        .or(cpu.kind.map(|kind| kind.letter().into()));
                    (
                        (
                            false,
                            cpu.socket,
                            cpu.node,
                            number,
                            cpu.kind == Some(CoreKind::Efficiency),
                        ),
                        label.unwrap_or_default(),
                    )
                }
                _ if row.kind == RowKind::Unit => ((true, None, None, None, false), "units".into()),
                _ => continue,
            };
            blocks
                .entry(key)
                .or_insert((label, Vec::new()))
                .1
                .push(index);
        }
        // SMT siblings stand side by side.
        let mut blocks: Vec<_> = blocks.into_values().collect();
        blocks.iter_mut().for_each(|block| {
            block
                .1
                .sort_by_key(|&row| totals.rows[row].cpus.first().map(|&at| cpus[at].core))
        });
        let mut maps = STYLES
            .iter()
            .map(|&style| Self::flow(&blocks, style, width));
        maps.clone()
            .find(|map| map.lines <= height)
            .or_else(|| maps.next_back())
            .unwrap_or_default()
    }

    fn flow(
        blocks: &[(String, Vec<usize>)],
        (cell_width, labelled, apart): (u16, bool, bool),
        width: u16,
    ) -> Self {
        let indent = blocks
            .iter()
            .filter(|block| labelled && !block.0.is_empty())
            .map(|block| block.0.len() as u16 + 1)
            .max()
            .unwrap_or(0);
        let (mut map, mut x, mut y) = (
            Self {
                cell_width,
                ..Self::default()
            },
            0,
            0,
        );
        for (label, rows) in blocks {
            if apart
                && x > 0
                && usize::from(x + indent) + rows.len() * usize::from(cell_width) > width.into()
            {
                (x, y) = (0, y + 1);
            }
            map.labels
                .extend((indent > 0).then(|| (label.clone(), x, y)));
            x += indent;
            for &row in rows {
                if x + cell_width > width {
                    (x, y) = (indent, y + 1);
                }
                map.cells.push((row, x, y));
                x += cell_width;
            }
            x += u16::from(apart) + u16::from(labelled);
        }
        Self {
            lines: y + 1,
            ..map
        }
    }
}
