//! Turns the cells that changed into the fewest escape sequences, in the colours and signs that the
//! terminal has.

use ratatui::style::{Color, Modifier};

use crate::ui::Canvas;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Abilities {
    /// 0, 16 or 256.
    pub colours: u16,
    pub unicode: bool,
    /// Linux's console has block and line signs, but few of them.
    pub console: bool,
}

impl Abilities {
    pub fn from_environment() -> Self {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let (term, locale) = (
            variable("TERM").unwrap_or_default(),
            ["LC_ALL", "LC_CTYPE", "LANG"]
                .into_iter()
                .find_map(variable),
        );
        let rich = ["256", "direct", "kitty", "alacritty", "foot", "ghostty"]
            .iter()
            .any(|word| term.contains(word))
            || variable("COLORTERM").is_some();
        Self {
            colours: if variable("NO_COLOR").is_some() {
                0
            } else if rich {
                256
            } else {
                16
            },
            unicode: locale.is_none_or(|locale| {
                locale
                    .to_ascii_lowercase()
                    .replace('-', "")
                    .contains("utf8")
            }),
            console: term == "linux",
        }
    }

    fn sign(self, sign: char) -> char {
        const SIGNS: &str = "╭╮╰╯─│━┃●▸▁▂▃▄▅▆▇█▏▎▍▌▋▊▉▐▚▒▓░·–…←→↑↓";
        const CONSOLE: &str = "┌┐└┘─│═║■>_░░▒▒▒██  ▌▌▌██▐#▒▓░·-~←→↑↓";
        const ASCII: &str = "++++-|=|O>_.,:ox%#  :]:##[/+=..-~<>^v";
        let table = match (self.unicode, self.console) {
            _ if sign.is_ascii() => return sign,
            (true, false) => return sign,
            (true, true) => CONSOLE,
            (false, _) => ASCII,
        };
        SIGNS
            .chars()
            .zip(table.chars())
            .find(|pair| pair.0 == sign)
            .map_or(if self.unicode { sign } else { '?' }, |pair| pair.1)
    }
}

/// A colour's number, or 0 for the default, and the modifiers.
type Look = (u8, Modifier);

pub struct Encoder {
    abilities: Abilities,
    /// What the terminal shows. The second half of a wide character is NUL.
    shown: Vec<(char, Look)>,
    look: Look,
    needs_clearing: bool,
}

const BLANK: (char, Look) = (' ', (0, Modifier::empty()));

fn number(out: &mut Vec<u8>, number: u16) {
    out.extend(itoa::Buffer::new().format(number).bytes());
}

impl Encoder {
    pub fn new(abilities: Abilities) -> Self {
        Self {
            abilities,
            shown: Vec::new(),
            look: BLANK.1,
            needs_clearing: false,
        }
    }

    /// The next frame starts from a blank screen.
    pub fn clear(&mut self, canvas: &Canvas) {
        (self.shown, self.look, self.needs_clearing) =
            (vec![BLANK; canvas.buffer.content.len()], BLANK.1, true);
    }

    pub fn encode(&mut self, canvas: &mut Canvas, out: &mut Vec<u8>) {
        if std::mem::take(&mut self.needs_clearing) {
            out.extend(b"\x1b[m\x1b[2J");
        }
        let width = usize::from(canvas.buffer.area.width);
        for (y, changed) in (0..).zip(&mut canvas.changed) {
            let mut cursor = None;
            for x in std::mem::take(changed) {
                let at = usize::from(y) * width + usize::from(x);
                let cell = &canvas.buffer.content[at];
                let colour =
                    if let (Color::Indexed(colour), 1..) = (cell.fg, self.abilities.colours) {
                        colour
                    } else {
                        0
                    };
                let (sign, look) = (
                    cell.symbol().chars().next().unwrap_or('\0'),
                    (colour, cell.modifier),
                );
                let invisible = sign == ' ' && !cell.modifier.contains(Modifier::REVERSED);
                let new = if invisible { BLANK } else { (sign, look) };
                if std::mem::replace(&mut self.shown[at], new) == new
                    || sign == '\0' && self.abilities.unicode
                {
                    continue;
                }
                Self::go(out, cursor, x, y);
                if !invisible || self.look.1.contains(Modifier::REVERSED) {
                    self.dress(out, new.1);
                }
                out.extend(
                    self.abilities
                        .sign(if sign == '\0' { ' ' } else { sign })
                        .encode_utf8(&mut [0; 4])
                        .bytes(),
                );
                // Terminals disagree on wide characters, so the cursor's place is not assumed after
                // one.
                cursor = (unicode_width::UnicodeWidthChar::width(sign) == Some(1)).then_some(x + 1);
            }
        }
    }

    fn go(out: &mut Vec<u8>, cursor: Option<u16>, x: u16, y: u16) {
        if cursor != Some(x) {
            out.extend(b"\x1b[");
            number(out, cursor.map_or(y + 1, |cursor| x - cursor));
            if cursor.is_none() {
                out.push(b';');
                number(out, x + 1);
            }
            out.push(if cursor.is_some() { b'C' } else { b'H' });
        }
    }

    fn dress(&mut self, out: &mut Vec<u8>, look: Look) {
        let old = std::mem::replace(&mut self.look, look);
        if old == look {
            return;
        }
        out.extend(b"\x1b[");
        let grey = |look: Look| look.0 >= 232 && self.abilities.colours < 256;
        if old.1 != look.1 || look.0 == 0 || grey(old) || grey(look) {
            out.extend(b"0;");
            let codes = [
                (Modifier::BOLD, b"1;"),
                (Modifier::DIM, b"2;"),
                (Modifier::REVERSED, b"7;"),
            ];
            out.extend(
                codes
                    .iter()
                    .filter(|code| look.1.contains(code.0))
                    .flat_map(|code| code.1),
            );
        }
        match look.0 {
            0 => drop(out.pop()),
            _ if grey(look) => out.push(b'2'),
            colour if self.abilities.colours == 256 => {
                out.extend(b"38;5;");
                number(out, colour.into());
            }
            // The nearest of the eight basic colours: the strong ones of its red, green and blue.
            colour => {
                let parts = [36, 6, 1].map(|unit| colour.saturating_sub(16) / unit % 6);
                let strong = |part: usize| {
                    u16::from(2 * parts[part] >= parts[0].max(parts[1]).max(parts[2]))
                };
                number(out, 30 + strong(0) + 2 * strong(1) + 4 * strong(2));
            }
        }
        out.push(b'm');
    }
}
