//! The control register of an AMD core slot. Its event bits are also perf's raw `config`, on Intel
//! too.

use serde::Serialize;

use super::{MILLISECOND, Mode, Nanos, PlanId};

/// The low eight bits of the event select. Its high four are at `HIGH_SELECT_SHIFT`.
const LOW_SELECT: u64 = 0xFF;
const UMASK_SHIFT: u32 = 8;
pub const USER: u64 = 1 << 16;
pub const KERNEL: u64 = 1 << 17;
pub const EDGE: u64 = 1 << 18;
pub const INTERRUPT: u64 = 1 << 20;
pub const ENABLE: u64 = 1 << 22;
pub const INVERT: u64 = 1 << 23;
const CMASK_SHIFT: u32 = 24;
const HIGH_SELECT_SHIFT: u32 = 32;
/// All but the bits that choose between guest and host.
const BELOW_GUEST_BITS: u64 = 0xF_FFFF_FFFF;
/// Event select, unit mask, edge, invert and counter mask.
pub const EVENT_BITS: u64 = 0xF_FF84_FFFF;

/// Event selects that all AMD families share. Intel has the same for instructions.
pub const AMD_CYCLES: u16 = 0x76;
pub const INSTRUCTIONS: u16 = 0xC0;
pub const AMD_BRANCHES: u16 = 0xC2;
pub const AMD_BRANCH_MISSES: u16 = 0xC3;
pub const INTEL_CYCLES: u16 = 0x3C;

/// What the odd slot of a Zen pair holds.
pub const MERGE: Control = Control(0xF_0040_00FF);
/// The most slots that an AMD core has.
pub const MAX_SLOTS: usize = 6;
/// Counters are this wide, and wrap.
pub const WIDTH: u32 = 48;
/// A clock and a counter are never read at the same instant, and may be this far apart.
pub const READ_SKEW: Nanos = 5 * MILLISECOND;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Control(pub u64);

impl Control {
    pub const CLEARED: Self = Self(0);

    /// A running counter for the event bits in `code`. The interrupt bit is never set.
    pub fn counting(code: u64, mode: Mode) -> Self {
        let mode_bits = match mode {
            Mode::All => USER | KERNEL,
            Mode::User => USER,
            Mode::Kernel => KERNEL,
        };
        Self(code & EVENT_BITS | mode_bits | ENABLE)
    }

    pub fn code_of(select: u16, umask: u8) -> u64 {
        let select = u64::from(select);
        select & LOW_SELECT | u64::from(umask) << UMASK_SHIFT | (select >> 8) << HIGH_SELECT_SHIFT
    }

    pub fn has(self, bit: u64) -> bool {
        self.0 & bit != 0
    }

    pub fn disabled(self) -> Self {
        Self(self.0 & !ENABLE)
    }

    /// perf sets the interrupt bit in all that it programs, and tools that write registers do not.
    pub fn is_from_perf(self) -> bool {
        self.has(INTERRUPT)
    }

    /// Without what perf adds when it programs a slot: the interrupt, guest and host bits.
    pub fn as_requested(self) -> Self {
        Self(self.0 & !INTERRUPT & BELOW_GUEST_BITS)
    }

    pub fn code(self) -> u64 {
        self.0 & EVENT_BITS
    }

    pub fn select(self) -> u16 {
        let high = self.0 >> HIGH_SELECT_SHIFT & 0xF;
        (high << 8 | self.0 & LOW_SELECT) as u16
    }

    pub fn umask(self) -> u8 {
        (self.0 >> UMASK_SHIFT) as u8
    }

    pub fn cmask(self) -> u8 {
        (self.0 >> CMASK_SHIFT) as u8
    }

    /// Before Zen: whether the event counts the whole node's traffic.
    pub fn is_northbridge(self) -> bool {
        const NORTHBRIDGE_SELECTS: u16 = 0xE0;
        self.select() & NORTHBRIDGE_SELECTS == NORTHBRIDGE_SELECTS
            && self.select() != MERGE.select()
    }

    /// The event and its flags, as in `0x1D8:03 c2 inv edge u`. Both modes are the default and go
    /// unsaid.
    pub fn describe(self) -> String {
        let mut text = spell(self.select(), self.umask().into());
        if self.cmask() != 0 {
            text += &format!(" c{}", self.cmask());
        }
        let flags = [
            (" inv", self.has(INVERT)),
            (" edge", self.has(EDGE)),
            (" u", self.has(USER) && !self.has(KERNEL)),
            (" k", self.has(KERNEL) && !self.has(USER)),
            (" int", self.has(INTERRUPT)),
        ];
        for (name, is_set) in flags {
            if is_set {
                text += name;
            }
        }
        text
    }
}

/// An event select and its unit mask, as in `0x1D8:03`.
pub fn spell(select: u16, umask: u16) -> String {
    if umask == 0 {
        format!("0x{select:03X}")
    } else {
        format!("0x{select:03X}:{umask:02X}")
    }
}

/// How far a counter moved, across a wrap.
pub fn advance(old: u64, new: u64) -> u64 {
    new.wrapping_sub(old) & ((1 << WIDTH) - 1)
}

/// Whether one core can count so many events in that time. More means that someone reset the
/// counter.
pub fn possible(count: u64, time: Nanos) -> bool {
    /// 64 events a cycle at 10 GHz.
    const MAX_PER_NANOSECOND: u64 = 640;
    count / MAX_PER_NANOSECOND <= time.saturating_add(READ_SKEW)
}

/// Whether a counter that went unread for so long may have come full circle, which its value would
/// not show.
pub fn may_have_wrapped(unread_for: Nanos) -> bool {
    possible(1 << WIDTH, unread_for)
}

/// Who holds a slot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Owner {
    Watchdog,
    Other,
    K10top,
    /// A k10top that was killed.
    Leftover,
    Free,
    #[default]
    Unknown,
}

impl Owner {
    pub fn label(self) -> &'static str {
        match self {
            Self::Watchdog => "NMI watchdog",
            Self::Other => "other program",
            Self::K10top => "k10top",
            Self::Leftover => "leftover",
            Self::Free => "free",
            Self::Unknown => "unknown",
        }
    }
}

/// A slot's two registers.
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
    /// What was being counted then.
    pub plan: PlanId,
    pub time: Nanos,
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
            assert_eq!(
                (control.0, control.select(), control.umask()),
                (value, select, umask)
            );
        }
        assert_eq!(
            Control(0x1_02D5_03D8).describe(),
            "0x1D8:03 c2 inv edge u int"
        );
    }

    #[test]
    fn a_wrap_is_small_and_a_reset_is_impossible() {
        assert_eq!(advance((1 << 48) - 5, 7), 12);
        assert!(!possible(advance(1_000_000, 7), 1_000_000_000));
        // At 640 events a nanosecond, 2^48 take 439.8 s.
        assert!(!may_have_wrapped(439_000_000_000) && may_have_wrapped(440_000_000_000));
    }
}
