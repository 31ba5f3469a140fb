//! Turns the cells that differ from the last frame into few escape sequences.

use std::hash::{DefaultHasher, Hasher};
use std::io::Write;

use ratatui::buffer::{Buffer, Cell, CellWidth};
use ratatui::layout::{Position, Rect};
use ratatui::style::{Color, Modifier};

use super::abilities::{Abilities, Paint};

const MODIFIER_CODES: [(Modifier, u16); 9] = [
    (Modifier::BOLD, 1),
    (Modifier::DIM, 2),
    (Modifier::ITALIC, 3),
    (Modifier::UNDERLINED, 4),
    (Modifier::SLOW_BLINK, 5),
    (Modifier::RAPID_BLINK, 6),
    (Modifier::REVERSED, 7),
    (Modifier::HIDDEN, 8),
    (Modifier::CROSSED_OUT, 9),
];
/// The first codes of the colours. The bright ones follow 60 further on.
const FOREGROUND: u16 = 30;
const BACKGROUND: u16 = 40;

/// How the terminal draws what comes next.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Look {
    foreground: Paint,
    background: Paint,
    modifier: Modifier,
}

impl Look {
    /// Whether a space in it looks like any other.
    fn hides_spaces(self) -> bool {
        let visible = Modifier::REVERSED | Modifier::UNDERLINED | Modifier::CROSSED_OUT;
        self.background == Paint::Default && !self.modifier.intersects(visible)
    }
}

/// A cell in a third of its size. The whole screen is compared at each tick, with cold caches.
#[derive(Clone, Copy, PartialEq)]
struct Face {
    /// The character or, for a symbol of several, a hash that no character has.
    symbol: u32,
    foreground: Color,
    background: Color,
    modifier: Modifier,
}

impl Face {
    #[inline(always)]
    fn of(cell: &Cell) -> Self {
        let mut characters = cell.symbol().chars();
        let symbol = match characters.next() {
            Some(only) if characters.as_str().is_empty() => only.into(),
            _ => key_of_cluster(cell.symbol()),
        };
        Self {
            symbol,
            foreground: cell.fg,
            background: cell.bg,
            modifier: cell.modifier,
        }
    }
}

#[cold]
fn key_of_cluster(symbol: &str) -> u32 {
    const PAST_UNICODE: u32 = 1 << 31;
    let mut hasher = DefaultHasher::new();
    hasher.write(symbol.as_bytes());
    hasher.finish() as u32 | PAST_UNICODE
}

/// What the terminal shows in one place.
#[derive(Clone, Copy)]
struct Shown {
    face: Face,
    /// How many columns it takes. It is 0 where `face` is not what is there, as in the second half
    /// of a wide character.
    columns: u8,
}

pub struct Encoder {
    abilities: Abilities,
    shown: Vec<Shown>,
    area: Rect,
    look: Look,
    /// `None` where it is not known.
    cursor: Option<Position>,
}

impl Encoder {
    pub fn new(abilities: Abilities) -> Self {
        Self {
            abilities,
            shown: Vec::new(),
            area: Rect::ZERO,
            look: Look::default(),
            cursor: None,
        }
    }

    /// The next frame starts from a blank screen.
    pub fn forget(&mut self) {
        self.area = Rect::ZERO;
    }

    /// Appends what makes the terminal show `buffer`.
    pub fn encode(&mut self, buffer: &Buffer, out: &mut Vec<u8>) {
        if buffer.area != self.area {
            self.clear(buffer.area, out);
        }
        self.cursor = None;
        let width = usize::from(buffer.area.width.max(1));
        for (y, line) in buffer.content.chunks(width).enumerate() {
            let mut x = 0;
            while x < width {
                let shown = &self.shown[y * width + x];
                let is_same = shown.face == Face::of(&line[x])
                    && (shown.columns == 1 || (shown.columns == 2 && line[x + 1].symbol() == " "));
                x += if is_same {
                    shown.columns.into()
                } else {
                    self.send(line, Position::new(x as u16, y as u16), out)
                };
            }
        }
    }

    fn clear(&mut self, area: Rect, out: &mut Vec<u8>) {
        let blank = Shown {
            face: Face::of(&Cell::EMPTY),
            columns: 1,
        };
        self.shown = vec![blank; area.area() as usize];
        self.area = area;
        self.look = Look::default();
        out.extend(b"\x1b[m\x1b[2J");
    }

    /// Sends one cell of the line, and returns how many columns it took.
    fn send(&mut self, line: &[Cell], at: Position, out: &mut Vec<u8>) -> usize {
        let x = usize::from(at.x);
        let index = usize::from(at.y) * line.len() + x;
        let cell = &line[x];
        let face = Face::of(cell);
        let look = self.look_of(face);
        let is_wide = cell.cell_width() > 1;
        // A panel may have been drawn over its second half.
        let is_cut = is_wide && line.get(x + 1).is_none_or(|next| next.symbol() != " ");
        let symbol = if is_cut { " " } else { cell.symbol() };
        let columns = if is_wide && !is_cut { 2 } else { 1 };

        let before = &self.shown[index];
        let is_blank = symbol == " " && look.hides_spaces();
        let was_blank = before.columns == 1
            && before.face.symbol == u32::from(' ')
            && self.look_of(before.face).hides_spaces();
        if !(is_blank && was_blank) {
            self.move_to(at, out);
            if !(is_blank && self.look.hides_spaces()) {
                self.change_look(look, out);
            }
            match self.abilities.stand_in(symbol) {
                Some(sign) => drop(write!(out, "{sign:columns$}")),
                None => out.extend(symbol.bytes()),
            }
            // Terminals disagree on the width of all but single, narrow characters.
            let is_sure = !is_wide && symbol.chars().count() == 1;
            self.cursor = is_sure.then_some(Position::new(at.x + 1, at.y));
        }

        self.shown[index] = Shown {
            face,
            columns: if is_cut { 0 } else { columns as u8 },
        };
        if columns == 2 {
            self.shown[index + 1].columns = 0;
        }
        columns
    }

    fn look_of(&self, face: Face) -> Look {
        let mut look = Look {
            foreground: self.abilities.paint(face.foreground),
            background: self.abilities.paint(face.background),
            modifier: face.modifier,
        };
        if look.foreground == Paint::Dim {
            look.foreground = Paint::Default;
            look.modifier |= Modifier::DIM;
        }
        look
    }

    fn move_to(&self, at: Position, out: &mut Vec<u8>) {
        match self.cursor {
            Some(cursor) if cursor == at => {}
            Some(cursor) if cursor.y == at.y => push_sequence(out, &[at.x - cursor.x], b'C'),
            _ => push_sequence(out, &[at.y + 1, at.x + 1], b'H'),
        }
    }

    fn change_look(&mut self, look: Look, out: &mut Vec<u8>) {
        let mut before = std::mem::replace(&mut self.look, look);
        if before == look {
            return;
        }
        let mut codes = Codes::new();
        // Starting from nothing is shorter than taking modifiers back one by one.
        if !look.modifier.contains(before.modifier) || look == Look::default() {
            codes.push(0);
            before = Look::default();
        }
        for (modifier, code) in MODIFIER_CODES {
            if look.modifier.contains(modifier) && !before.modifier.contains(modifier) {
                codes.push(code);
            }
        }
        if look.foreground != before.foreground {
            push_colour(&mut codes, look.foreground, FOREGROUND);
        }
        if look.background != before.background {
            push_colour(&mut codes, look.background, BACKGROUND);
        }
        push_sequence(out, &codes, b'm');
    }
}

type Codes = smallvec::SmallVec<[u16; 16]>;

/// `first` is the code of black.
fn push_colour(codes: &mut Codes, paint: Paint, first: u16) {
    match paint {
        Paint::Default | Paint::Dim => codes.push(first + 9),
        Paint::Basic(index @ ..8) => codes.push(first + u16::from(index)),
        Paint::Basic(bright) => codes.push(first + 60 + u16::from(bright - 8)),
        Paint::Indexed(index) => codes.extend([first + 8, 5, index.into()]),
        Paint::Rgb(levels) => {
            codes.extend([first + 8, 2]);
            codes.extend(levels.map(u16::from));
        }
    }
}

fn push_sequence(out: &mut Vec<u8>, numbers: &[u16], command: u8) {
    out.extend(b"\x1b[");
    for (index, &number) in numbers.iter().enumerate() {
        if index > 0 {
            out.push(b';');
        }
        out.extend(itoa::Buffer::new().format(number).bytes());
    }
    out.push(command);
}
