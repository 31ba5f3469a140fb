//! Draws the state into a ratatui `Buffer`. Views only read.
//!
//! The buffer is kept between frames. Borders and headings are drawn when all is out of date; at a
//! tick each view writes its values over the old ones, padded to their width.

mod bars;
mod chart;
mod cores;
mod edges;
mod heat;
mod overlay;
mod pen;
mod rates;
mod slots;
mod theme;

pub use pen::Canvas;
use pen::Pen;

use crate::app::{Redraw, State};

pub fn draw(state: &State, canvas: &mut Canvas, redraw: Redraw) {
    // Values under an overlay would be written over it.
    let all = redraw == Redraw::All || !matches!(state.overlay, crate::app::Overlay::None);
    let pen = &mut Pen::new(canvas, all);
    let areas = &state.view.areas;
    if areas.footer.is_empty() {
        pen.text(0, 0, state.size.0, "k10top needs 40x10", theme::PLAIN);
        return;
    }
    edges::header(pen, state);
    if let Some(totals) = state.shown_totals() {
        cores::draw(pen, state, totals);
        (all || redraw == Redraw::Sample).then(|| chart::draw(pen, state, totals));
        rates::draw(pen, state, totals);
        slots::draw(pen, state, totals);
    }
    edges::output(pen, state);
    edges::timeline(pen, state);
    if all {
        edges::tabs(pen, state);
        edges::footer(pen, state);
        overlay::draw(pen, state);
    }
}
