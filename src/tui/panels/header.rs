//! The first line: the machine, how it is counted, and what k10top itself costs.

use std::time::Duration;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Clear, Widget};
use unicode_width::UnicodeWidthStr;

use crate::model::seconds;
use crate::text;
use crate::tui::theme;
use crate::tui::view::View;

/// On a narrower screen, the corner is left out.
const WIDTH_WITH_CORNER: u16 = 70;
const CORNER_WIDTH: u16 = 20;

#[derive(Debug, Default)]
pub struct Header {
    /// A replay has none.
    pub interval: Option<Duration>,
    pub is_recording: bool,
}

impl Header {
    /// All of it that changes with a sample.
    pub fn corner(view: &View) -> Span<'static> {
        let samples = view.samples;
        let time = |time| text::time(seconds(time));
        let (text, style) = match (samples.totals_since, samples.own_cost) {
            // A jump in a replay starts the totals anew.
            (Some(since @ 1..), _) if samples.shows_totals && samples.replay.is_some() => {
                (format!("totals since {}", time(since)), theme::TITLE)
            }
            _ if samples.shows_totals => {
                (format!("totals of {}", time(view.tally.span)), theme::TITLE)
            }
            _ if samples.standstill.is_some() => {
                (format!("at {}", time(samples.here())), theme::FAINT)
            }
            (_, Some(cost)) if samples.replay.is_none() => {
                let mut text = String::from("self ");
                let decimals = if cost.percent < 9.995 { 2 } else { 0 };
                text::push_fixed(&mut text, cost.percent, decimals);
                (format!("{text}% on cpu{}", cost.cpu), theme::FAINT)
            }
            _ => Default::default(),
        };
        Span::styled(text + " ", style)
    }

    pub fn draw(&self, view: &View, area: Rect, buffer: &mut Buffer) {
        const NAME: &str = " k10top  ";
        let header = &view.compiled.header;
        let counters = match view.plan().slots {
            0 => "no counters",
            _ => header.backend.name(),
        };
        let pace = match self.interval {
            Some(interval) => text::time(interval.as_secs_f64()),
            None => "replay".into(),
        };
        let mode = view.plan().effective_mode().label();
        let facts = format!(" · {counters} · {pace} · {mode} ");
        let mut flags = String::new();
        if view.samples.is_paused() {
            flags += " PAUSED ";
        }
        if self.is_recording {
            flags += " REC ";
        }

        Clear.render(area, buffer);
        let mut room = area.width;
        if area.width >= WIDTH_WITH_CORNER && (flags.is_empty() || area.width >= 100) {
            room -= CORNER_WIDTH;
        }
        let for_model = room.saturating_sub((NAME.len() + facts.width() + flags.len()) as u16);
        let line = Line::from_iter([
            Span::styled(NAME, theme::TITLE),
            Span::raw(text::fit(&short_model(&header.machine.model), for_model)),
            Span::styled(facts, theme::FAINT),
            Span::styled(flags, theme::CHOSEN),
        ]);
        let corner = Self::corner(view);
        if line.width() + corner.width() <= area.width.into() {
            corner.into_right_aligned_line().render(area, buffer);
        }
        line.render(area, buffer);
    }
}

/// A chip's name without the words that every one has.
fn short_model(model: &str) -> String {
    let mut model = model.to_owned();
    for sign in ["(R)", "(TM)", "(tm)"] {
        model = model.replace(sign, "");
    }
    let words = model
        .split_whitespace()
        .take_while(|word| !["@", "with"].contains(word))
        .filter(|word| !["Processor", "CPU"].contains(word) && !word.ends_with("-Core"));
    Vec::from_iter(words).join(" ")
}
