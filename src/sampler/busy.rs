//! How busy each CPU was, by the kernel's accounting.
//!
//! `/proc/stat` counts in steps of 10 ms. Each difference is passed on as it is, so that sums are exact, together
//! with the share over the last half second, which is what a short sample can honestly show.

use std::collections::VecDeque;
use std::io;

use crate::host::{Host, IdleTimes};
use crate::model::{Busy, Status};

const WINDOW: u64 = 500_000_000;
const CHECKPOINT: u64 = WINDOW / 5;
/// Over less than this, one step would be more than a quarter of the scale.
const LEAST_WINDOW: u64 = 4 * IdleTimes::TICK;

/// Idle times by CPU number; `None` for a CPU that is offline.
#[derive(Clone, Default)]
struct Snapshot {
    time: u64,
    idle: Vec<Option<u64>>,
}

pub(super) struct BusyMeter {
    source: IdleTimes,
    now: Snapshot,
    before: Snapshot,
    checkpoints: VecDeque<Snapshot>,
    /// By CPU number.
    pub busy: Vec<Busy>,
}

impl BusyMeter {
    pub fn new(host: &Host) -> io::Result<Self> {
        let count = host.topology.cpus.last().map_or(0, |cpu| cpu.id as usize + 1);
        let now = Snapshot { time: 0, idle: vec![None; count] };
        let checkpoints = vec![now.clone(); (WINDOW / CHECKPOINT) as usize + 1].into();
        Ok(Self {
            source: IdleTimes::open(&host.root)?,
            before: now.clone(),
            now,
            checkpoints,
            busy: vec![Busy::default(); count],
        })
    }

    pub fn is_online(&self, cpu: u32) -> bool {
        self.now.idle.get(cpu as usize).is_some_and(Option::is_some)
    }

    /// Whether it came online during the last interval.
    pub fn has_returned(&self, cpu: u32) -> bool {
        self.is_online(cpu) && self.before.idle[cpu as usize].is_none()
    }

    /// Whether any CPU came or went during the last interval.
    pub fn has_changed(&self) -> bool {
        self.now.idle.iter().zip(&self.before.idle).any(|(now, before)| now.is_some() != before.is_some())
    }

    fn snapshot(&mut self, time: u64) {
        std::mem::swap(&mut self.now, &mut self.before);
        self.now.time = time;
        let idle = &mut self.now.idle;
        idle.fill(None);
        // If the file cannot be read, every CPU has a gap.
        let _ =
            self.source.read(|cpu, time| idle.get_mut(cpu as usize).into_iter().for_each(|idle| *idle = Some(time)));
    }

    /// Forgets the past: counting starts, or starts again after a pause.
    pub fn restart(&mut self, time: u64) {
        self.snapshot(time);
        self.forget();
    }

    /// Starts the window anew at the last snapshot.
    pub fn forget(&mut self) {
        for checkpoint in &mut self.checkpoints {
            checkpoint.time = self.now.time;
            checkpoint.idle.clone_from(&self.now.idle);
        }
    }

    pub fn measure(&mut self, time: u64) {
        self.snapshot(time);
        let span = time - self.before.time;
        let then = self.checkpoints.iter().rposition(|old| time - old.time >= WINDOW).unwrap_or(0);
        for cpu in 0..self.busy.len() {
            let gap = |status| Busy { gap: Some(status), ..Busy::default() };
            self.busy[cpu] = match self.now.idle[cpu].zip(self.before.idle[cpu]) {
                None => gap(Status::Offline),
                // Idle and I/O-wait time are rounded apart, so their sum may be one step off either way.
                Some((now, before))
                    if now + IdleTimes::TICK < before || now > before + span + span / 10 + 5 * IdleTimes::TICK =>
                {
                    gap(Status::Suspect)
                }
                Some((now, before)) => {
                    let oldest = self
                        .checkpoints
                        .range(then..)
                        .chain([&self.before])
                        .find_map(|old| Some((time - old.time, old.idle[cpu]?)));
                    let share = |(window, idle): (u64, u64)| {
                        10_000 - (now.saturating_sub(idle).min(window) as f64 * 1e4 / window as f64) as i16
                    };
                    let recent = oldest.filter(|oldest| oldest.0 >= LEAST_WINDOW).map_or(-1, share);
                    Busy { gap: None, span, busy: span as i64 - (now as i64 - before as i64), recent: Some(recent) }
                }
            };
            if self.busy[cpu].gap.is_some() {
                self.checkpoints.iter_mut().for_each(|old| old.idle[cpu] = None);
            }
        }
        if self.checkpoints.back().is_some_and(|last| time - last.time >= CHECKPOINT) {
            self.checkpoints.rotate_left(1);
            let newest = self.checkpoints.back_mut().expect("there are checkpoints");
            newest.time = time;
            newest.idle.clone_from(&self.now.idle);
        }
    }
}
