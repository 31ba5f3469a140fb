//! Where a replay is in its recording.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::widgets::{Clear, Widget};

use crate::model::{Nanos, seconds};
use crate::text;
use crate::tui::samples::Samples;
use crate::tui::theme;

const MAX_LABEL_WIDTH: u16 = 36;

pub fn draw(samples: &Samples, area: Rect, buffer: &mut Buffer) {
    let Some(replay) = &samples.replay else {
        return;
    };
    let here = samples.here();
    let length = replay.timeline.length.max(samples.now).max(1);
    let state = if replay.has_ended && samples.standstill.is_none() {
        "end".into()
    } else if replay.is_paused {
        "paused".into()
    } else {
        format!("{}x", replay.speed)
    };
    // A pipe has no timeline, and only the marks that have been played.
    let marks = replay.timeline.marks.iter().chain(&samples.marks);
    let passed = marks.filter(|mark| mark.time <= here);
    let phase = passed.max_by_key(|mark| mark.time);
    let label = format!(
        "{state} {} of {} {}",
        text::time(seconds(here)),
        text::time(seconds(length)),
        phase.map_or("", |mark| &mark.text)
    );

    let label_width = (area.width / 2).min(MAX_LABEL_WIDTH);
    let layout = Layout::horizontal([Constraint::Length(label_width), Constraint::Fill(1)]);
    let [label_area, track] = area.layout(&layout.horizontal_margin(1).spacing(1));
    Clear.render(area, buffer);
    text::fit(&label, label_area.width).render(label_area, buffer);

    let x_of = |time: Nanos| {
        let share = time.min(length) as f64 / length as f64;
        track.x + (share * f64::from(track.width - 1)).round() as u16
    };
    let mut put = |x: u16, symbol, style| {
        buffer[(x, track.y)].set_symbol(symbol).set_style(style);
    };
    for x in track.x..x_of(here) {
        put(x, "━", theme::ACCENT);
    }
    for x in x_of(here)..track.right() {
        put(x, "─", theme::FAINT);
    }
    for mark in &replay.timeline.marks {
        put(x_of(mark.time), "┃", theme::WARM);
    }
    put(x_of(here), "●", theme::TITLE);
}
