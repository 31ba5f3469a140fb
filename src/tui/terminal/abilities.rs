//! The colours and signs that a terminal has, and what stands in for the others.

use ratatui::style::Color;

use crate::tui::theme::rgb_of;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Colours {
    None,
    Sixteen,
    Many,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Signs {
    Ascii,
    /// Linux's console has block and line signs, but few of them.
    Console,
    Unicode,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Abilities {
    pub colours: Colours,
    pub signs: Signs,
}

/// A colour as a terminal is told it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Paint {
    #[default]
    Default,
    /// The default, dimmed: the sixteen have no grey that reads on every background.
    Dim,
    /// One of the sixteen, or of the 256.
    Basic(u8),
    Indexed(u8),
    Rgb([u8; 3]),
}

/// Signs, with what stands for them on the console and in ASCII.
const STAND_INS: [(&str, &str, &str); 6] = [
    ("╭╮╰╯├┤┬─│━┃", "┌┐└┘├┤┬─│═║", "+++++++-|=|"),
    ("▁▂▃▄▅▆▇█", "_░░▒▒▓██", "_.,:ox##"),
    ("▌▐", "▌▐", "]["),
    ("●▸▲▼", "■>▲▼", "O>^v"),
    ("·–…×", "·-~x", ".-~x"),
    ("←→↑↓", "←→↑↓", "<>^v"),
];
const BRAILLE: std::ops::RangeInclusive<char> = '\u{2800}'..='\u{28ff}';

impl Abilities {
    pub fn from_environment() -> Self {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let terminal = variable("TERM").unwrap_or_default();
        let rich_terminals = ["256", "direct", "kitty", "alacritty", "foot", "ghostty"];
        let is_rich = rich_terminals.iter().any(|word| terminal.contains(word));
        let colours = if variable("NO_COLOR").is_some() {
            Colours::None
        } else if is_rich || variable("COLORTERM").is_some() {
            Colours::Many
        } else {
            Colours::Sixteen
        };

        // With no locale set, it is the C locale.
        let locale = ["LC_ALL", "LC_CTYPE", "LANG"]
            .into_iter()
            .find_map(variable);
        let locale = locale.unwrap_or_default().to_ascii_lowercase();
        let signs = if !locale.replace('-', "").contains("utf8") {
            Signs::Ascii
        } else if terminal == "linux" {
            Signs::Console
        } else {
            Signs::Unicode
        };
        Self { colours, signs }
    }

    /// What to show in place of a symbol that the terminal lacks.
    pub fn stand_in(self, symbol: &str) -> Option<char> {
        if self.signs == Signs::Unicode || symbol.is_ascii() {
            return None;
        }
        let sign = symbol.chars().next()?;
        let pick = |console: &str, ascii: &str, index: usize| match self.signs {
            Signs::Console => console.chars().nth(index),
            _ => ascii.chars().nth(index),
        };
        if BRAILLE.contains(&sign) {
            let dots = (sign as u32 - *BRAILLE.start() as u32).count_ones();
            return pick(" _░▒█", " _.:#", dots.div_ceil(2) as usize);
        }
        for (signs, console, ascii) in STAND_INS {
            if let Some(index) = signs.chars().position(|own| own == sign) {
                return pick(console, ascii, index);
            }
        }
        (self.signs == Signs::Ascii).then_some('?')
    }

    pub fn paint(self, colour: Color) -> Paint {
        let paint = match colour {
            _ if self.colours == Colours::None => Paint::Default,
            Color::Reset => Paint::Default,
            Color::Indexed(index @ ..16) => Paint::Basic(index),
            Color::Indexed(index) => Paint::Indexed(index),
            Color::Rgb(red, green, blue) => Paint::Rgb([red, green, blue]),
            named => basic(named),
        };
        match (self.colours, paint) {
            (Colours::Sixteen, Paint::Indexed(index)) => nearest_basic(rgb_of(index)),
            (Colours::Sixteen, Paint::Rgb(levels)) => nearest_basic(levels),
            _ => paint,
        }
    }
}

fn basic(named: Color) -> Paint {
    use Color::*;
    const IN_ORDER: [Color; 16] = [
        Black,
        Red,
        Green,
        Yellow,
        Blue,
        Magenta,
        Cyan,
        Gray,
        DarkGray,
        LightRed,
        LightGreen,
        LightYellow,
        LightBlue,
        LightMagenta,
        LightCyan,
        White,
    ];
    let index = IN_ORDER.iter().position(|&own| own == named);
    index.map_or(Paint::Default, |index| Paint::Basic(index as u8))
}

/// The one of the first eight that has the strong ones of its red, green and blue.
fn nearest_basic(levels: [u8; 3]) -> Paint {
    let [red, green, blue] = levels.map(u32::from);
    let strongest = red.max(green).max(blue);
    // Orange has half as much green as red, and is nearer to yellow.
    let is_strong = |level: u32| u8::from(2 * level > strongest && level >= strongest.min(95));
    match is_strong(red) + 2 * is_strong(green) + 4 * is_strong(blue) {
        _ if red == green && green == blue => Paint::Dim,
        // White would vanish on a light background.
        7 => Paint::Basic(5),
        index => Paint::Basic(index),
    }
}
