//! Rows of text under headings, as an aligned table, CSV or Markdown.

use std::borrow::Cow;

use unicode_width::UnicodeWidthStr;

use super::Format;
use crate::text::plain;

/// Text that no spreadsheet takes for a formula, and no terminal for a command.
pub(super) fn spreadsheet_safe(text: &str) -> Cow<'_, str> {
    if text.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{}", plain(text)).into()
    } else {
        plain(text)
    }
}

/// Text that Markdown and HTML leave as it is.
pub(super) fn markdown_text(text: &str) -> String {
    let mut escaped = String::new();
    for c in plain(text).chars() {
        if "\\`*[]<>|&~#!@$".contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

#[derive(Clone, Copy, Debug)]
enum Alignment {
    Left,
    Right,
}

#[derive(Debug, Default)]
pub struct Grid {
    pub(super) headings: Vec<String>,
    alignments: Vec<Alignment>,
    /// A row may end early.
    pub(super) rows: Vec<Vec<String>>,
}

impl Grid {
    /// Starts with columns of text.
    pub fn new<S: Into<String>>(headings: impl IntoIterator<Item = S>) -> Self {
        Self::default().with_texts(headings)
    }

    /// Adds columns that are aligned to the left.
    pub fn with_texts<S: Into<String>>(self, headings: impl IntoIterator<Item = S>) -> Self {
        self.with_columns(headings, Alignment::Left)
    }

    /// Adds columns that are aligned to the right.
    pub fn with_numbers<S: Into<String>>(self, headings: impl IntoIterator<Item = S>) -> Self {
        self.with_columns(headings, Alignment::Right)
    }

    fn with_columns<S: Into<String>>(
        mut self,
        headings: impl IntoIterator<Item = S>,
        alignment: Alignment,
    ) -> Self {
        self.headings.extend(headings.into_iter().map(Into::into));
        self.alignments.resize(self.headings.len(), alignment);
        self
    }

    pub fn push<S: Into<String>>(&mut self, row: impl IntoIterator<Item = S>) {
        self.rows.push(row.into_iter().map(Into::into).collect());
    }

    pub fn render(&self, format: Format) -> String {
        match format {
            Format::Csv => self.to_csv(),
            Format::Markdown => self.to_markdown(),
            Format::Table | Format::Json | Format::Prometheus => self.to_aligned_text(),
        }
    }

    fn headings_and_rows(&self) -> impl Iterator<Item = &Vec<String>> {
        [&self.headings].into_iter().chain(&self.rows)
    }

    fn to_csv(&self) -> String {
        let mut writer = csv::Writer::from_writer(Vec::new());
        for row in self.headings_and_rows() {
            let cells = row.iter().map(|cell| spreadsheet_safe(cell).into_owned());
            writer
                .write_record(cells)
                .expect("every row has all columns");
        }
        String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).into()
    }

    fn to_markdown(&self) -> String {
        let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
        let escaped = |row: &[String]| row.iter().map(|cell| markdown_text(cell)).collect();
        let rule = |alignment: &Alignment| match alignment {
            Alignment::Left => "---".to_owned(),
            Alignment::Right => "--:".to_owned(),
        };
        let mut text = line(escaped(&self.headings));
        text += &line(self.alignments.iter().map(rule).collect());
        for row in &self.rows {
            text += &line(escaped(row));
        }
        text
    }

    fn to_aligned_text(&self) -> String {
        let mut widths = vec![0; self.headings.len()];
        for row in self.headings_and_rows() {
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = plain(cell).width().max(*width);
            }
        }
        let mut text = String::new();
        for row in self.headings_and_rows() {
            let mut cells = Vec::new();
            for (column, cell) in row.iter().enumerate() {
                let cell = plain(cell);
                let padding = " ".repeat(widths[column] - cell.width());
                cells.push(match self.alignments[column] {
                    Alignment::Left => format!("{cell}{padding}"),
                    Alignment::Right => format!("{padding}{cell}"),
                });
            }
            text += cells.join("  ").trim_end();
            text.push('\n');
        }
        text
    }
}
