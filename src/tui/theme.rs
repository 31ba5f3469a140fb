//! Colours of middle brightness, which read on dark and light backgrounds alike. Meaning never
//! rests on them alone.

use ratatui::style::{Color, Modifier, Style};

pub const GREY: Color = Color::Indexed(243);
pub const BLUE: Color = Color::Indexed(31);
pub const GREEN: Color = Color::Indexed(29);
pub const ORANGE: Color = Color::Indexed(130);
pub const RED: Color = Color::Indexed(162);
pub const VIOLET: Color = Color::Indexed(98);

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = PLAIN.add_modifier(Modifier::BOLD);
pub const FAINT: Style = PLAIN.fg(GREY);
pub const ACCENT: Style = PLAIN.fg(BLUE);
pub const TITLE: Style = ACCENT.add_modifier(Modifier::BOLD);
pub const CHOSEN: Style = TITLE.add_modifier(Modifier::REVERSED);
pub const CALM: Style = PLAIN.fg(GREEN);
pub const WARM: Style = PLAIN.fg(ORANGE);
pub const HOT: Style = PLAIN.fg(RED);
pub const FLAGGED: Style = HOT.add_modifier(Modifier::BOLD);
pub const EVENTS: Style = PLAIN.fg(VIOLET);

/// For a share from 0 to 1.
pub fn heat(share: f64) -> Style {
    match share {
        0.85.. => HOT,
        0.5.. => WARM,
        _ => CALM,
    }
}

/// The red, green and blue of one of the 256 colours past the first 16, which each terminal
/// chooses for itself.
pub fn rgb_of(index: u8) -> [u8; 3] {
    const FIRST_OF_CUBE: u8 = 16;
    const FIRST_GREY: u8 = 232;
    const LEVELS: [u8; 6] = [0, 95, 135, 175, 215, 255];
    if index >= FIRST_GREY {
        return [8 + 10 * (index - FIRST_GREY); 3];
    }
    let place = index.saturating_sub(FIRST_OF_CUBE);
    [36, 6, 1].map(|unit| LEVELS[usize::from(place / unit % 6)])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As WCAG 2 defines it.
    fn luminance(index: u8) -> f64 {
        let [red, green, blue] = rgb_of(index).map(|level| match f64::from(level) / 255.0 {
            dark @ ..0.04045 => dark / 12.92,
            light => ((light + 0.055) / 1.055).powf(2.4),
        });
        0.2126 * red + 0.7152 * green + 0.0722 * blue
    }

    #[test]
    fn every_colour_has_a_contrast_of_four_on_white_and_on_black() {
        for colour in [GREY, BLUE, GREEN, ORANGE, RED, VIOLET] {
            let Color::Indexed(index) = colour else {
                panic!("{colour} depends on the terminal");
            };
            let own = luminance(index) + 0.05;
            assert!(1.05 / own >= 4.0 && own / 0.05 >= 4.0, "{colour}");
        }
    }
}
