//! What the encoder sends is played into another terminal emulator, which has to show the buffer.

use k10top::tui::terminal::{Abilities, Colours, Encoder, Signs};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use ratatui::buffer::{Buffer, Cell, CellWidth};
use ratatui::layout::Rect;
use ratatui::style::{Color, Modifier, Style};

use crate::properties::for_all;

const AREA: Rect = Rect::new(0, 0, 14, 3);
const TEXTS: &[&str] = &[
    "a", " ", "   ", "xyz", "界", "界界", "e\u{301}", "▇▅", "⣿", "│",
];
/// ratatui's colours, and the emulator's for them.
const COLOURS: &[(Color, vt100::Color)] = &[
    (Color::Reset, vt100::Color::Default),
    (Color::Red, vt100::Color::Idx(1)),
    (Color::LightBlue, vt100::Color::Idx(12)),
    (Color::Indexed(31), vt100::Color::Idx(31)),
    (Color::Indexed(243), vt100::Color::Idx(243)),
    (Color::Rgb(1, 2, 3), vt100::Color::Rgb(1, 2, 3)),
];
const MODIFIERS: &[Modifier] = &[
    Modifier::empty(),
    Modifier::BOLD,
    Modifier::REVERSED,
    Modifier::UNDERLINED,
    Modifier::ITALIC.union(Modifier::BOLD),
];

#[derive(Clone, Debug)]
struct Stroke {
    x: u16,
    y: u16,
    text: &'static str,
    style: Style,
}

fn stroke() -> impl Strategy<Value = Stroke> {
    let colour = || select(COLOURS).prop_map(|(colour, _)| colour);
    let place = (0..AREA.width, 0..AREA.height);
    let style = (colour(), colour(), select(MODIFIERS))
        .prop_map(|(fg, bg, modifier)| Style::reset().fg(fg).bg(bg).add_modifier(modifier));
    (place, select(TEXTS), style).prop_map(|((x, y), text, style)| Stroke { x, y, text, style })
}

fn emulators(colour: Color) -> vt100::Color {
    COLOURS.iter().find(|(own, _)| *own == colour).unwrap().1
}

fn assert_shows(shown: &vt100::Cell, cell: &Cell, symbol: &str) {
    assert_eq!(shown.contents().trim(), symbol.trim());
    let has = |modifier| cell.modifier.contains(modifier);
    assert_eq!(shown.bgcolor(), emulators(cell.bg));
    assert_eq!(shown.inverse(), has(Modifier::REVERSED));
    assert_eq!(shown.underline(), has(Modifier::UNDERLINED));
    // A plain space looks the same in any colour.
    if symbol != " " || shown.inverse() || shown.underline() {
        assert_eq!(shown.fgcolor(), emulators(cell.fg));
        assert_eq!(shown.bold(), has(Modifier::BOLD));
        assert_eq!(shown.italic(), has(Modifier::ITALIC));
    }
}

fn assert_screen_is(screen: &vt100::Screen, buffer: &Buffer) {
    for y in 0..AREA.height {
        let mut x = 0;
        while x < AREA.width {
            let cell = &buffer[(x, y)];
            let is_wide = cell.cell_width() == 2;
            let is_cut = is_wide && buffer[(x + 1, y)].symbol() != " ";
            let symbol = if is_cut { " " } else { cell.symbol() };
            assert_shows(screen.cell(y, x).unwrap(), cell, symbol);
            x += if is_wide && !is_cut { 2 } else { 1 };
        }
    }
}

#[test]
fn what_is_sent_equals_the_buffer_frame_after_frame() {
    for_all(500, vec(vec(stroke(), 0..10), 1..6), |frames| {
        let mut encoder = Encoder::new(Abilities {
            colours: Colours::Many,
            signs: Signs::Unicode,
        });
        let [height, width] = [AREA.height, AREA.width].map(|side| side.try_into().unwrap());
        let mut terminal = vt100::Parser::new(height, width, 0);
        let mut buffer = Buffer::empty(AREA);
        for strokes in frames {
            for Stroke { x, y, text, style } in strokes {
                buffer.set_string(x, y, text, style);
            }
            let mut bytes = Vec::new();
            encoder.encode(&buffer, &mut bytes);
            terminal.process(&bytes);
            assert_screen_is(terminal.screen(), &buffer);
        }
    });
}

#[test]
fn a_frame_that_has_not_changed_sends_nothing() {
    let mut encoder = Encoder::new(Abilities {
        colours: Colours::Sixteen,
        signs: Signs::Ascii,
    });
    let buffer = Buffer::with_lines(["╭界▇⣿▲x"]);
    let mut bytes = Vec::new();
    encoder.encode(&buffer, &mut bytes);
    assert_eq!(bytes, b"\x1b[m\x1b[2J\x1b[1;1H+? \x1b[1;4H##^x");
    bytes.clear();
    encoder.encode(&buffer, &mut bytes);
    assert_eq!(bytes, b"");
}
