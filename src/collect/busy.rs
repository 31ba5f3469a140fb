//! How busy each CPU was, by the kernel's accounting.
//!
//! `/proc/stat` counts in steps of 10 ms. Each difference is passed on as it is, so that sums are
//! exact, together with the share over the last half second, which is what a short interval can
//! honestly show.

use std::collections::VecDeque;
use std::io;

use crate::host::{CpuState, CpuTimes, Host, ProcStat, USER_TICK};
use crate::model::{Busy, MILLISECOND, Nanos, RecentShare, Split, Status};

const WINDOW: Nanos = 500 * MILLISECOND;
const BETWEEN_CHECKPOINTS: Nanos = WINDOW / 5;
/// Over less than this, one step would be more than a quarter of the scale.
const MIN_WINDOW: Nanos = 4 * USER_TICK;

/// Each CPU's busy time up to some moment, by CPU number. `None` where there has been a gap since.
#[derive(Clone)]
struct Checkpoint {
    time: Nanos,
    busy: Vec<Option<i64>>,
}

pub(super) struct BusyMeter {
    source: ProcStat,
    time: Nanos,
    /// The next five are by CPU number.
    states: Vec<CpuState>,
    earlier_states: Vec<CpuState>,
    busy_so_far: Vec<i64>,
    /// Of the last interval.
    pub busy: Vec<Busy>,
    pub stolen: Vec<Nanos>,
    /// Oldest first. They reach back one window.
    checkpoints: VecDeque<Checkpoint>,
}

impl BusyMeter {
    pub fn new(host: &Host, reads_switches: bool) -> io::Result<Self> {
        let count = host.topology.id_limit();
        let checkpoint = Checkpoint {
            time: 0,
            busy: vec![None; count],
        };
        Ok(Self {
            source: ProcStat::open(&host.root, reads_switches)?,
            time: 0,
            states: vec![CpuState::Offline; count],
            earlier_states: vec![CpuState::Offline; count],
            busy_so_far: vec![0; count],
            busy: vec![Busy::default(); count],
            stolen: vec![0; count],
            checkpoints: vec![checkpoint; (WINDOW / BETWEEN_CHECKPOINTS) as usize + 1].into(),
        })
    }

    /// The machine's context switches so far.
    pub fn switches(&self) -> u64 {
        self.source.switches
    }

    pub fn is_online(&self, cpu: u32) -> bool {
        self.states
            .get(cpu as usize)
            .is_some_and(|&state| state != CpuState::Offline)
    }

    fn was_online(&self, cpu: u32) -> bool {
        self.earlier_states
            .get(cpu as usize)
            .is_some_and(|&state| state != CpuState::Offline)
    }

    /// Whether any CPU came or went during the last interval.
    pub fn has_any_cpu_changed(&self) -> bool {
        (0..self.states.len() as u32).any(|cpu| self.is_online(cpu) != self.was_online(cpu))
    }

    fn read(&mut self, time: Nanos) {
        std::mem::swap(&mut self.states, &mut self.earlier_states);
        self.source.read(&mut self.states);
        self.time = time;
    }

    /// Forgets the past: counting starts, or starts again after a pause.
    pub fn restart(&mut self, time: Nanos) {
        self.read(time);
        self.restart_window();
    }

    /// Starts the window anew at the last reading.
    pub fn restart_window(&mut self) {
        for index in 0..self.checkpoints.len() {
            self.take_checkpoint(index);
        }
    }

    fn take_checkpoint(&mut self, index: usize) {
        let checkpoint = &mut self.checkpoints[index];
        checkpoint.time = self.time;
        for (cpu, busy) in checkpoint.busy.iter_mut().enumerate() {
            *busy = self.states[cpu].times().map(|_| self.busy_so_far[cpu]);
        }
    }

    /// Closes an interval at `time`.
    pub fn measure(&mut self, time: Nanos) {
        let span = time - self.time;
        self.read(time);
        let window_start = self
            .checkpoints
            .iter()
            .rposition(|old| time - old.time >= WINDOW)
            .unwrap_or(0);
        for cpu in 0..self.busy.len() {
            self.busy[cpu] = match self.measure_cpu(cpu, span) {
                Ok(busy) => {
                    self.busy_so_far[cpu] += busy;
                    Busy {
                        gap: None,
                        span,
                        busy,
                        recent: self.recent_share(cpu, window_start, span, busy),
                        split: self.split(cpu),
                    }
                }
                Err(status) => {
                    for checkpoint in &mut self.checkpoints {
                        checkpoint.busy[cpu] = None;
                    }
                    Busy::missing(status)
                }
            };
        }
        if self
            .checkpoints
            .back()
            .is_some_and(|last| time - last.time >= BETWEEN_CHECKPOINTS)
        {
            self.checkpoints.rotate_left(1);
            self.take_checkpoint(self.checkpoints.len() - 1);
        }
    }

    fn measure_cpu(&mut self, cpu: usize, span: Nanos) -> Result<i64, Status> {
        match (self.earlier_states[cpu], self.states[cpu]) {
            (CpuState::Online(before), CpuState::Online(now)) => {
                self.stolen[cpu] = now.steal.saturating_sub(before.steal);
                busy_time(&before, &now, span).ok_or(Status::Suspect)
            }
            (CpuState::Offline, _) | (_, CpuState::Offline) => Err(Status::Offline),
            _ => Err(Status::Denied),
        }
    }

    fn split(&self, cpu: usize) -> Option<Split> {
        let before = self.earlier_states[cpu].times()?;
        let now = self.states[cpu].times()?;
        let steps = |part: fn(&CpuTimes) -> Nanos| {
            (part(&now).saturating_sub(part(&before)) / Split::UNIT) as u32
        };
        Some(Split {
            user: steps(|times| times.user),
            system: steps(|times| times.work - times.user),
            iowait: steps(|times| times.iowait),
            steal: steps(|times| times.steal),
        })
    }

    /// How much of the time for which a CPU wanted to run was stolen, in the last interval.
    pub fn stolen_share(&self, cpu: u32) -> f64 {
        /// With less left than a tenth, there is nothing to go by.
        const MOST: f64 = 0.9;
        let Some(busy) = self.busy.get(cpu as usize) else {
            return 0.0;
        };
        let stolen = self.stolen[cpu as usize] as f64;
        (stolen / (stolen + busy.busy.max(1) as f64)).min(MOST)
    }

    /// Over the window or, after a gap, over the last interval.
    fn recent_share(
        &self,
        cpu: usize,
        window_start: usize,
        last_span: Nanos,
        last_busy: i64,
    ) -> RecentShare {
        let since =
            |old: &Checkpoint| Some((self.time - old.time, self.busy_so_far[cpu] - old.busy[cpu]?));
        let (span, busy) = self
            .checkpoints
            .range(window_start..)
            .find_map(since)
            .unwrap_or((last_span, last_busy));
        if span < MIN_WINDOW {
            return RecentShare::Unknown;
        }
        let hundredths = (1e4 * busy as f64 / span as f64).clamp(0.0, 1e4).ceil();
        RecentShare::HundredthsOfPercent(hundredths as i16)
    }
}

/// The time that was neither idle nor stolen. `None` if the idle time cannot be true.
fn busy_time(before: &CpuTimes, now: &CpuTimes, span: Nanos) -> Option<i64> {
    let idle = now.idle.wrapping_sub(before.idle) as i64;
    // Idle and I/O-wait time are rounded apart, so their sum may be one step off either way.
    let possible = -(USER_TICK as i64)..=(span + span / 10 + 5 * USER_TICK) as i64;
    if !possible.contains(&idle) {
        return None;
    }
    let awake = span as i64 - idle;
    let stolen = now
        .steal
        .saturating_sub(before.steal)
        .min(i64::MAX as u64 / 2) as i64;
    // Time that is stolen from an idle CPU counts as idle too. So the work that the kernel saw,
    // less its rounding, stays.
    let work = now.work.saturating_sub(before.work).min(span) as i64 - 2 * USER_TICK as i64;
    Some((awake - stolen).max(work.min(awake)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::SECOND;

    /// The arguments and the result are percent of a second.
    fn busy_percent(work: u64, idle: u64, steal: u64) -> Option<i64> {
        let [work, idle, steal] = [work, idle, steal].map(|percent| percent * SECOND / 100);
        busy_time(
            &CpuTimes::default(),
            &CpuTimes {
                work,
                idle,
                steal,
                ..CpuTimes::default()
            },
            SECOND,
        )
        .map(|busy| busy / 10_000_000)
    }

    #[test]
    fn stolen_time_is_not_busy_time() {
        assert_eq!(busy_percent(10, 30, 60), Some(10));
        // The ticks missed short bursts, and the idle clock did not.
        assert_eq!(busy_percent(10, 75, 0), Some(25));
        // All 20% were stolen while it idled.
        assert_eq!(busy_percent(50, 50, 20), Some(48));
        assert_eq!(busy_percent(0, 200, 0), None);
    }
}
