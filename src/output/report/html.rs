//! Text and grids as HTML.

use crate::output::Grid;
use crate::text::plain;

pub(super) fn escaped(text: &str) -> String {
    plain(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

pub(super) fn table(grid: &Grid, class: &str) -> String {
    let mut rows = row("th", &grid.headings);
    for cells in &grid.rows {
        rows += &row("td", cells);
    }
    format!("<div class=scroll><table class={class}>{rows}</table></div>\n")
}

/// HTML closes rows and cells by itself.
fn row(tag: &str, cells: &[String]) -> String {
    let mut row = String::from("<tr>");
    for cell in cells {
        row += &format!("<{tag}>{}", escaped(cell));
    }
    row + "\n"
}
