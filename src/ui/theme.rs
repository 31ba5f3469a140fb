//! Colours of middle brightness, which read on dark and light backgrounds alike. Meaning never
//! rests on them alone.

use ratatui::style::{Color, Modifier, Style};

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = PLAIN.add_modifier(Modifier::BOLD);
pub const FAINT: Style = PLAIN.fg(Color::Indexed(244));
pub const STALE: Style = PLAIN.add_modifier(Modifier::DIM);
pub const ACCENT: Style = PLAIN.fg(Color::Indexed(32));
pub const TITLE: Style = ACCENT.add_modifier(Modifier::BOLD);
pub const CHOSEN: Style = TITLE.add_modifier(Modifier::REVERSED);
pub const CALM: Style = PLAIN.fg(Color::Indexed(36));
pub const WARM: Style = PLAIN.fg(Color::Indexed(172));
pub const HOT: Style = PLAIN.fg(Color::Indexed(161));
pub const VIOLET: Style = PLAIN.fg(Color::Indexed(134));

/// The parts of a stacked bar, which differ in texture too.
pub const STACK: [(char, Style); 5] = [
    ('█', CALM),
    ('▚', HOT),
    ('▒', VIOLET),
    ('▓', WARM),
    ('░', FAINT),
];

/// For a share from 0 to 1.
pub fn heat(share: f32) -> Style {
    match share {
        0.85.. => HOT,
        0.5.. => WARM,
        _ => CALM,
    }
}
