//! Numbers that name a plan and its parts. Each has a type of its own, so that none is taken for
//! another.

use serde::{Deserialize, Serialize};

/// Defines the index of a `TiVec`. It is stored as a bare number.
macro_rules! index_type {
    ($(#[$comment:meta])* $name:ident($number:ty)) => {
        $(#[$comment])*
        #[derive(
            Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash,
            serde::Serialize, serde::Deserialize,
        )]
        pub struct $name(pub $number);

        impl From<usize> for $name {
            fn from(index: usize) -> Self {
                Self(index as $number)
            }
        }

        impl From<$name> for usize {
            fn from(id: $name) -> Self {
                id.0 as usize
            }
        }
    };
}
pub(crate) use index_type;

index_type! {
    /// A plan of a stream. All its revisions have the same id.
    PlanId(u32)
}
index_type! {
    /// An index into a plan's `events`.
    EventId(u16)
}
index_type! {
    /// An index into a plan's `metrics`.
    MetricId(u16)
}
index_type! {
    /// An index into a plan's `sources`.
    SourceId(u32)
}
index_type! {
    /// An index into a plan's `groups`.
    GroupId(u32)
}

/// A kind of counter bank. Only events of one domain can be in a group, and so be read together.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Domain(u8);

impl Domain {
    /// A core's slots, and whatever can join their group.
    pub const CORE: Self = Self(0);
    pub const SOFTWARE: Self = Self(1);
    /// The CPUs' clocks, while the slots go to a target.
    pub const CPU_CLOCKS: Self = Self(2);

    /// Whether what it counts can be divided among the threads that ran.
    pub fn follows_threads(self) -> bool {
        self == Self::CORE || self == Self::SOFTWARE
    }

    /// The domain of a plan's first kind of shared unit, its second, and so on.
    pub fn of_unit(kind: usize) -> Self {
        Self(Self::CPU_CLOCKS.0 + 1 + kind as u8)
    }
}
