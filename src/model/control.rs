//! The control register of an AMD core slot. Its event bits are also perf's raw `config`, on Intel too.

use serde::Serialize;

use super::Mode;

pub const USER: u64 = 1 << 16;
pub const KERNEL: u64 = 1 << 17;
pub const EDGE: u64 = 1 << 18;
pub const INTERRUPT: u64 = 1 << 20;
pub const ENABLE: u64 = 1 << 22;
pub const INVERT: u64 = 1 << 23;
/// Event select, unit mask, edge, invert and counter mask.
pub const EVENT_BITS: u64 = 0xF_FF84_FFFF;
/// What the odd slot of a Zen pair holds.
pub const MERGE: Control = Control(0xF_0040_00FF);
/// The most slots that an AMD core has.
pub const MAX_SLOTS: usize = 6;
/// Counters are this wide, and wrap.
pub const WIDTH: u32 = 48;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Control(pub u64);

impl Control {
    /// A running counter for the event bits in `code`. The interrupt bit is never set.
    pub fn counting(code: u64, mode: Mode) -> Self {
        let rings = [USER | KERNEL, USER, KERNEL][mode as usize];
        Self(code & EVENT_BITS | rings | ENABLE)
    }

    pub fn code_of(select: u16, umask: u8) -> u64 {
        u64::from(select & 0xFF) | u64::from(umask) << 8 | u64::from(select >> 8) << 32
    }

    pub fn has(self, bit: u64) -> bool {
        self.0 & bit != 0
    }

    pub fn disabled(self) -> Self {
        Self(self.0 & !ENABLE)
    }

    /// Without what perf adds when it programs a slot: the interrupt, guest and host bits.
    pub fn as_requested(self) -> Self {
        Self(self.0 & !INTERRUPT & 0xF_FFFF_FFFF)
    }

    pub fn code(self) -> u64 {
        self.0 & EVENT_BITS
    }

    pub fn select(self) -> u16 {
        (self.0 & 0xFF | self.0 >> 24 & 0xF00) as u16
    }

    pub fn umask(self) -> u8 {
        (self.0 >> 8) as u8
    }

    pub fn cmask(self) -> u8 {
        (self.0 >> 24) as u8
    }

    /// Before Zen: whether the event counts the whole node's traffic.
    pub fn is_northbridge(self) -> bool {
        self.select() & 0xE0 == 0xE0 && self.select() != MERGE.select()
    }

    /// The event and its flags, as in `0x1D8:03 c2 inv edge u`. Both rings are the default and go unsaid.
    pub fn describe(self) -> String {
        let mut text = spell(self.select(), self.umask().into());
        if self.cmask() != 0 {
            text += &format!(" c{}", self.cmask());
        }
        let ring = |this, other| self.has(this) && !self.has(other);
        let flags = [self.has(INVERT), self.has(EDGE), ring(USER, KERNEL), ring(KERNEL, USER), self.has(INTERRUPT)];
        text.extend([" inv", " edge", " u", " k", " int"].iter().zip(flags).filter(|flag| flag.1).map(|flag| *flag.0));
        text
    }
}

/// An event select and its unit mask, as in `0x1D8:03`.
pub fn spell(select: u16, umask: u16) -> String {
    if umask == 0 { format!("0x{select:03X}") } else { format!("0x{select:03X}:{umask:02X}") }
}

/// How far a counter moved, across a wrap.
pub fn advance(old: u64, new: u64) -> u64 {
    new.wrapping_sub(old) & ((1 << WIDTH) - 1)
}

/// Whether one core can count `count` events in `nanoseconds`: 64 a cycle at 10 GHz, and some slack for the moment
/// between reading the clock and the counter. More means that someone reset the counter.
pub fn possible(count: u64, nanoseconds: u64) -> bool {
    count / 640 <= nanoseconds.saturating_add(5_000_000)
}

/// Whether a counter that went unread for so long may have come full circle, which its value would not show.
pub fn may_have_wrapped(nanoseconds: u64) -> bool {
    possible(1 << WIDTH, nanoseconds)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Owner {
    Watchdog,
    Other,
    K10top,
    Leftover,
    Free,
    #[default]
    Unknown,
}

impl Owner {
    pub fn label(self) -> &'static str {
        ["NMI watchdog", "other program", "k10top", "leftover", "free", "unknown"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Slot {
    pub owner: Owner,
    pub control: Control,
    pub count: u64,
}

/// One CPU's slots as they were read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Registers {
    pub cpu: u32,
    pub plan: u32,
    pub time: u64,
    pub slots: Vec<Slot>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_the_published_vectors() {
        for (select, umask, flags, value) in [
            (0x076, 0, 0, 0x43_0076),
            (0x07E, 0x17, 0, 0x43_177E),
            (0x001, 0, INVERT | 1 << 24, 0x1C3_0001),
            (0x1D8, 0, 0, 0x1_0043_00D8),
            (0x4E0, 0xF7, INTERRUPT, 0x4_0043_F7E0),
        ] {
            let control = Control::counting(Control::code_of(select, umask) | flags, Mode::All);
            assert_eq!((control.0, control.select(), control.umask()), (value, select, umask));
        }
        assert_eq!(Control(0x1_02D5_03D8).describe(), "0x1D8:03 c2 inv edge u int");
    }

    #[test]
    fn a_wrap_is_small_and_a_reset_is_impossible() {
        assert_eq!(advance((1 << 48) - 5, 7), 12);
        assert!(!possible(advance(1_000_000, 7), 1_000_000_000));
        // At 640 events a nanosecond, 2^48 take 439.8 s.
        assert!(!may_have_wrapped(439_000_000_000) && may_have_wrapped(440_000_000_000));
    }
}
