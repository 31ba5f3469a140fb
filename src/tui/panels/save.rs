//! Asks for the name under which the counted events are saved as a preset.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::widgets::Widget;

use super::overlay_area;
use crate::tui::widgets::{Frame, TextField};

pub fn draw(name: &TextField, body: Rect, buffer: &mut Buffer) {
    let area = overlay_area(body, 1);
    Frame::new("Save these events as a preset", "")
        .focused(true)
        .draw(area, buffer);
    let inner = area.padded();
    name.line("a name such as my-misses", inner.width)
        .render(inner, buffer);
}
