//! What a command that lists things prints.

use std::io::Write;
use std::path::Path;

use serde::Serialize;

use super::{Format, Grid, Sink};
use crate::text::plain;

/// A grid, and the lines that people get around it.
#[derive(Default)]
pub struct Page {
    pub before: String,
    pub grid: Grid,
    pub after: String,
}

impl Page {
    pub fn of(grid: Grid) -> Self {
        Self {
            grid,
            ..Self::default()
        }
    }

    /// JSON is made from `data`, and CSV is the grid alone.
    pub fn print(
        &self,
        data: &impl Serialize,
        format: Format,
        path: Option<&Path>,
    ) -> anyhow::Result<()> {
        let text = match format {
            Format::Json => serde_json::to_string(data)? + "\n",
            Format::Csv => self.grid.render(format),
            _ => plain_lines(&self.before) + &self.grid.render(format) + &plain_lines(&self.after),
        };
        Sink::open(path)?.write_all(text.as_bytes())?;
        Ok(())
    }
}

fn plain_lines(text: &str) -> String {
    let lines: Vec<_> = text.split('\n').map(plain).collect();
    lines.join("\n")
}
