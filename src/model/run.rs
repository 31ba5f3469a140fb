//! What the kernel tells of a command once it has ended.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{MICROSECOND, Nanos};

/// One scored run of one of the commands of `run` or `compare`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Run {
    /// The command's place on the command line, from 0.
    pub command: usize,
    /// Which turn of its plan was counted.
    pub turn: u16,
    pub wall: Duration,
    pub usage: ResourceUsage,
    /// The processes that it left behind, in words.
    pub left_running: Option<String>,
}

/// What the kernel accounted to a process and the children that it waited for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ResourceUsage {
    pub user_us: i64,
    pub system_us: i64,
    pub peak_kib: i64,
    pub faults: i64,
    pub major_faults: i64,
    pub switches: i64,
}

impl ResourceUsage {
    pub fn cpu_time(&self) -> Nanos {
        (self.user_us + self.system_us) as u64 * MICROSECOND
    }

    pub fn peak_pages(&self) -> u64 {
        const KIB_PER_PAGE: u64 = 4;
        self.peak_kib as u64 / KIB_PER_PAGE
    }

    /// Takes in another process. As with a child that is waited for, the peak is the larger of the
    /// two.
    pub fn add(&mut self, other: &Self) {
        self.user_us += other.user_us;
        self.system_us += other.system_us;
        self.peak_kib = self.peak_kib.max(other.peak_kib);
        self.faults += other.faults;
        self.major_faults += other.major_faults;
        self.switches += other.switches;
    }

    /// Leaves out what the process had used up to some moment. The kernel may move time between
    /// user and system.
    pub fn subtract(&mut self, earlier: &Self) {
        self.user_us = (self.user_us - earlier.user_us).max(0);
        self.system_us = (self.system_us - earlier.system_us).max(0);
        self.faults -= earlier.faults;
        self.switches -= earlier.switches;
    }
}
