//! An event as one PMU takes it.

use perf_event_open_sys::bindings::{
    PERF_COUNT_SW_CPU_CLOCK, PERF_COUNT_SW_DUMMY, PERF_COUNT_SW_TASK_CLOCK, PERF_TYPE_SOFTWARE,
};

pub use crate::host::Config;
use crate::model::Mode;
use crate::model::control::Control;
use crate::slots::Need;

/// What does the counting.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bank {
    /// A core slot. The `config` is the event bits of the control register.
    Raw,
    /// A core slot, with an event that the kernel chooses.
    Generic,
    /// TSC, APERF and the like, which take no slot.
    Clock,
    Software,
    /// The slots of a shared unit, such as an L3 cache.
    Unit,
}

/// What perf needs to open an event, and what it takes of a core's slots.
#[derive(Clone, Debug, PartialEq)]
pub struct Encoding {
    pub bank: Bank,
    /// perf's number for the PMU.
    pub pmu_type: u32,
    pub config: Config,
    pub mode: Mode,
    /// `None` if it takes no slot.
    pub need: Option<Need>,
    /// The `config` of an event that must lead its group: Intel's `slots`, for the top-down shares.
    pub leader: Option<u64>,
    /// The `config` of further tracepoints, whose counts are added to its own.
    pub summands: Vec<u64>,
}

impl Encoding {
    /// An event that takes no slot and needs no leader.
    pub fn new(bank: Bank, pmu_type: u32, config: Config, mode: Mode) -> Self {
        Self {
            bank,
            pmu_type,
            config,
            mode,
            need: None,
            leader: None,
            summands: Vec::new(),
        }
    }

    pub fn software(config: u32, mode: Mode) -> Self {
        Self::new(
            Bank::Software,
            PERF_TYPE_SOFTWARE,
            Config::of(config.into()),
            mode,
        )
    }

    /// An event that every kernel has, for finding out what a user may do.
    pub fn always_present(mode: Mode) -> Self {
        Self::software(PERF_COUNT_SW_CPU_CLOCK, mode)
    }

    /// An event that any user may open, and that counts nothing.
    pub fn nothing() -> Self {
        Self::software(PERF_COUNT_SW_DUMMY, Mode::User)
    }

    pub fn is_nothing(&self) -> bool {
        self.pmu_type == PERF_TYPE_SOFTWARE && self.config.main == u64::from(PERF_COUNT_SW_DUMMY)
    }

    /// Whether a core's own PMU counts it.
    pub fn is_of_a_core(&self) -> bool {
        matches!(self.bank, Bank::Raw | Bank::Generic)
    }

    /// The same event with another code.
    pub fn with_config(&self, config: u64) -> Self {
        Self {
            config: Config::of(config),
            summands: Vec::new(),
            ..*self
        }
    }

    /// The nanoseconds for which a target runs. They are the same in any mode, and any user may
    /// count user mode.
    pub fn task_clock() -> Self {
        Self::software(PERF_COUNT_SW_TASK_CLOCK, Mode::User)
    }

    /// The event bits of a core slot's control register, where they are known.
    pub fn code(&self) -> Option<u64> {
        (self.bank == Bank::Raw).then_some(self.config.main)
    }

    pub fn control(&self) -> Option<Control> {
        self.code().map(|code| Control::counting(code, self.mode))
    }
}
