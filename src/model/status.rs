//! Why a value is missing or needs care: its status and, where the status alone does not tell, the
//! cause.

use serde::{Deserialize, Serialize};

/// Where several apply, the later one is reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Scaled,
    Partial,
    Idle,
    Waiting,
    Paused,
    Offline,
    Unsupported,
    NoSlot,
    Taken,
    Denied,
    Suspect,
    Error,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Scaled => "scaled",
            Self::Partial => "partial",
            Self::Idle => "idle",
            Self::Waiting => "waiting",
            Self::Paused => "paused",
            Self::Offline => "offline",
            Self::Unsupported => "unsupported",
            Self::NoSlot => "no-slot",
            Self::Taken => "taken",
            Self::Denied => "denied",
            Self::Suspect => "suspect",
            Self::Error => "error",
        }
    }

    pub fn meaning(self) -> &'static str {
        match self {
            Self::Scaled => "an estimate: it was counted for part of the time",
            Self::Partial => "a sum that lacks some of its CPUs, processes or samples",
            Self::Idle => "too little ran to divide by",
            Self::Waiting => "it is not its turn yet",
            Self::Paused => "counting it would have slowed the machine",
            Self::Offline => "the CPU was offline or asleep",
            Self::Unsupported => "this machine or kind of core cannot count it",
            Self::NoSlot => "other programs hold the counter slots",
            Self::Taken => "another program overwrote the slot",
            Self::Denied => "this user may not count it",
            Self::Suspect => "the count cannot be true",
            Self::Error => "the counter could not be read",
        }
    }

    /// What stands before a number that has this status.
    pub fn sign(self) -> Option<char> {
        match self {
            Self::Scaled => Some('~'),
            Self::Partial => Some('*'),
            _ => None,
        }
    }
}

/// What led to a status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    Unfollowed,
    Switching,
    CgroupReplaced,
    CgroupGone,
    GroupChanging,
    SlotsShifted,
    MayHaveWrapped,
    TooManyEvents,
    ClockTooFast,
    IpcTooHigh,
    TooFewEvents,
    IdleTimeJumped,
    CpuHidden,
    Filtered,
    TargetHasSlots,
    SwitchesTooFast,
    SwitchesLost,
    NoSwitchRecords,
}

impl Cause {
    const ALL: [Self; 18] = [
        Self::Unfollowed,
        Self::Switching,
        Self::CgroupReplaced,
        Self::CgroupGone,
        Self::GroupChanging,
        Self::SlotsShifted,
        Self::MayHaveWrapped,
        Self::TooManyEvents,
        Self::ClockTooFast,
        Self::IpcTooHigh,
        Self::TooFewEvents,
        Self::IdleTimeJumped,
        Self::CpuHidden,
        Self::Filtered,
        Self::TargetHasSlots,
        Self::SwitchesTooFast,
        Self::SwitchesLost,
        Self::NoSwitchRecords,
    ];

    /// The statuses that it can lead to.
    pub fn statuses(self) -> &'static [Status] {
        match self {
            Self::CgroupGone => &[Status::Offline, Status::Partial],
            Self::CpuHidden => &[Status::Denied, Status::Partial],
            Self::TargetHasSlots => &[Status::NoSlot],
            Self::SwitchesTooFast => &[Status::Paused, Status::Partial],
            Self::SwitchesLost => &[Status::Partial],
            Self::NoSwitchRecords => &[Status::Unsupported],
            _ => &[Status::Suspect, Status::Partial],
        }
    }

    /// Short enough for the lower edge of a table of 80 columns.
    pub fn summary(self) -> &'static str {
        match self {
            Self::Unfollowed => "the counters missed part of the target's CPU time",
            Self::Switching => "the target ran on while the counters were switched",
            Self::CgroupReplaced => "the cgroup was removed and made again",
            Self::CgroupGone => "the cgroup does not exist now",
            Self::GroupChanging => "threads came and went too fast to read the counters",
            Self::SlotsShifted => "events were moved to slots that do not count them",
            Self::MayHaveWrapped => "the counters went unread so long that they may have wrapped",
            Self::TooManyEvents => "a counter gave over 64 events a cycle",
            Self::ClockTooFast => "the cycle counter ran at over 10 GHz",
            Self::IpcTooHigh => "the counters gave an IPC of over 16",
            Self::TooFewEvents => "a busy CPU counted next to no cycles or instructions",
            Self::IdleTimeJumped => "the kernel's idle time ran backwards or too fast",
            Self::CpuHidden => "this container's /proc/stat does not show the CPU",
            Self::Filtered => "an event has never counted, so the hypervisor may filter it",
            Self::TargetHasSlots => "the target has the slots, so its processes have no counts",
            Self::SwitchesTooFast => "context switches came too fast to follow for free",
            Self::SwitchesLost => "records of context switches were lost",
            Self::NoSwitchRecords => "there are no records of context switches to count by",
        }
    }

    /// The summary, and what the user can do or has to know.
    pub fn explain(self) -> String {
        let more = match self {
            Self::Unfollowed => {
                "counters cannot follow into a setuid program, and may miss a process that starts \
                 or leaves its parent while they are opened. Usage is the kernel's own figure; \
                 `stat -a` and `--cgroup` count it all"
            }
            Self::Switching => {
                "usage is the kernel's own figure; a longer interval or a single preset loses less"
            }
            Self::CgroupReplaced => {
                "its first moments were not counted, and counting goes on in the new one"
            }
            Self::CgroupGone => "counting goes on when it is back",
            Self::GroupChanging => {
                "they were opened again; a cgroup (--cgroup) does not have this trouble"
            }
            Self::SlotsShifted => {
                "another program or the NMI watchdog came or went, and that sample is left out"
            }
            Self::MayHaveWrapped => {
                "k10top was stopped for minutes; --backend perf counts through that"
            }
            Self::TooManyEvents | Self::ClockTooFast | Self::IpcTooHigh | Self::TooFewEvents => {
                "virtual PMUs and resumed machines do this; check the counters with `k10top doctor`"
            }
            Self::Filtered => {
                "its zero is not shown as a count. Clouds often pass all events only on their \
                 largest or bare-metal machines"
            }
            Self::TargetHasSlots => "-a counts the CPUs, and with them each process",
            Self::SwitchesTooFast => {
                "processes have no counts for that time; `stat --by process` follows every switch"
            }
            Self::SwitchesLost => "what they counted is in `rest`; watch fewer CPUs with -C",
            Self::NoSwitchRecords => {
                "they need --backend perf, and for each CPU 12 open files and 36 kB of locked \
                 memory"
            }
            Self::IdleTimeJumped => "that sample has no usage",
            Self::CpuHidden => {
                "its usage is unknown; run k10top on the host, or watch the container's CPUs with \
                 -C"
            }
        };
        format!("{}: {more}", self.summary())
    }
}

/// A set of causes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Causes(u32);

impl Causes {
    /// True if it was not in the set.
    pub fn insert(&mut self, cause: Cause) -> bool {
        let is_new = !self.contains(cause);
        self.0 |= 1 << cause as u32;
        is_new
    }

    pub fn insert_all(&mut self, others: Self) {
        self.0 |= others.0;
    }

    pub fn contains(self, cause: Cause) -> bool {
        self.0 & 1 << cause as u32 != 0
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn iter(self) -> impl Iterator<Item = Cause> {
        Cause::ALL
            .into_iter()
            .filter(move |&cause| self.contains(cause))
    }
}
