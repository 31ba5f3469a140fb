//! Rows of text under headings, as an aligned table, CSV or Markdown.

use std::borrow::Cow;

use unicode_width::UnicodeWidthStr;

use super::Format;
use crate::text::plain;

/// Text that no spreadsheet takes for a formula, and no terminal for a command.
pub(super) fn csv_text(text: &str) -> Cow<'_, str> {
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{}", plain(text)).into() } else { plain(text) }
}

/// Text that Markdown and HTML leave as it is.
pub(super) fn markdown_text(text: &str) -> String {
    plain(text).chars().flat_map(|c| "\\`*[]<>|&~#!@$".contains(c).then_some('\\').into_iter().chain([c])).collect()
}

#[derive(Debug, Default)]
pub struct Grid {
    /// The headings come first. One that starts with `>` is aligned to the right.
    pub(super) rows: Vec<Vec<String>>,
}

impl Grid {
    pub fn new<S: Into<String>>(headings: impl IntoIterator<Item = S>) -> Self {
        let mut grid = Self::default();
        grid.push(headings);
        grid
    }

    pub fn push<S: Into<String>>(&mut self, row: impl IntoIterator<Item = S>) {
        self.rows.push(row.into_iter().map(Into::into).collect());
    }

    pub(super) fn cells(&self) -> impl Iterator<Item = impl Iterator<Item = &str>> {
        let rows = self.rows.iter().enumerate();
        rows.map(|(at, row)| row.iter().map(move |cell| cell.strip_prefix('>').filter(|_| at == 0).unwrap_or(cell)))
    }

    pub fn render(&self, format: Format) -> String {
        let right = |column: usize| self.rows[0].get(column).is_some_and(|heading| heading.starts_with('>'));
        match format {
            Format::Csv => {
                let mut writer = csv::WriterBuilder::new().flexible(true).from_writer(Vec::new());
                for row in self.cells() {
                    writer.write_record(row.map(|cell| csv_text(cell).into_owned())).expect("memory takes any write");
                }
                String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).into()
            }
            Format::Markdown => {
                let mut lines: Vec<Vec<String>> = self.cells().map(|row| row.map(markdown_text).collect()).collect();
                lines.insert(
                    1,
                    (0..self.rows[0].len()).map(|column| if right(column) { "--:" } else { "---" }.into()).collect(),
                );
                lines.iter().map(|cells| format!("| {} |\n", cells.join(" | "))).collect()
            }
            _ => {
                let mut widths = vec![0; self.rows.iter().map(Vec::len).max().unwrap_or(0)];
                self.cells().for_each(|row| {
                    widths.iter_mut().zip(row).for_each(|(width, cell)| *width = plain(cell).width().max(*width))
                });
                let cell = |(column, cell): (usize, &str)| {
                    let padding = " ".repeat(widths[column] - plain(cell).width());
                    if right(column) { padding + &plain(cell) } else { plain(cell).into_owned() + &padding }
                };
                self.cells()
                    .map(|row| row.enumerate().map(cell).collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n")
                    .collect()
            }
        }
    }
}
