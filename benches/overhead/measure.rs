//! What a process costs, seen from outside.

use std::time::{Duration, Instant};

use k10top::host::process::cpu_time;

use crate::support::pty::Pty;
use crate::support::{median, shell};

const ROUNDS: usize = 3;

#[derive(Clone, Copy, Default)]
pub struct Cost {
    /// For each tick: the CPU time of all threads, and what was written.
    pub microseconds: f64,
    pub bytes: f64,
    pub peak_kb: f64,
    /// What it has allocated, as opposed to the files that it maps.
    pub anonymous_kb: f64,
    pub first_ms: f64,
}

impl Cost {
    fn median(costs: &[Self]) -> Self {
        let of = |part: fn(&Self) -> f64| median(&Vec::from_iter(costs.iter().map(part)));
        Self {
            microseconds: of(|cost| cost.microseconds),
            bytes: of(|cost| cost.bytes),
            peak_kb: of(|cost| cost.peak_kb),
            anonymous_kb: of(|cost| cost.anonymous_kb),
            first_ms: of(|cost| cost.first_ms),
        }
    }
}

/// Measures each candidate once a round, and gives each one's measurements.
pub fn rounds<C, M>(
    candidates: &[C],
    count: usize,
    mut measure: impl FnMut(&C) -> M,
) -> Vec<Vec<M>> {
    let mut measurements: Vec<Vec<M>> = candidates.iter().map(|_| Vec::new()).collect();
    for _ in 0..count {
        for (candidate, own) in candidates.iter().zip(&mut measurements) {
            own.push(measure(candidate));
        }
    }
    measurements
}

/// Each candidate's median cost.
pub fn in_turns<C>(candidates: &[C], measure: impl FnMut(&C) -> Cost) -> Vec<Cost> {
    rounds(candidates, ROUNDS, measure)
        .iter()
        .map(|costs| Cost::median(costs))
        .collect()
}

/// Each shell line's median wall time.
pub fn seconds(lines: &[&str], count: usize) -> Vec<f64> {
    let times = rounds(lines, count, |line| {
        let start = Instant::now();
        assert!(
            shell(&format!("{line} >/dev/null 2>&1"))
                .status()
                .unwrap()
                .success(),
            "{line}"
        );
        start.elapsed().as_secs_f64()
    });
    times.iter().map(|times| median(times)).collect()
}

fn has_drawn_cpus(pty: &Pty) -> bool {
    let has = |word: &str| {
        pty.bytes
            .windows(word.len())
            .any(|bytes| bytes == word.as_bytes())
    };
    ["cpu0", "C0", "Tasks", "all "].into_iter().any(has)
}

/// Starts a line on a terminal. Gives the milliseconds from just before its `exec` until a row of
/// CPUs is drawn, or NaN for a program that draws none.
pub fn first_frame(line: &str, size: (u16, u16)) -> (Pty, f64) {
    let script = format!("printf @; read -r; exec env {line}");
    let mut pty = Pty::start(&format!("bash -c {}", shell_words::quote(&script)), size);
    pty.see("@");
    let start = Instant::now();
    pty.send("\n");
    while !has_drawn_cpus(&pty) {
        if start.elapsed() > Duration::from_millis(300) {
            return (pty, f64::NAN);
        }
        pty.receive(5);
    }
    (pty, start.elapsed().as_secs_f64() * 1e3)
}

/// Takes the program's output for so long, as a terminal would.
pub fn let_run(pty: &mut Pty, time: Duration) {
    let end = Instant::now() + time;
    while let Some(left) = end.checked_duration_since(Instant::now()) {
        pty.receive(left.as_millis() as u16);
    }
}

/// What the program has used and written since it started.
fn cost_so_far(pty: &Pty) -> Cost {
    let io = pty.process.proc("io");
    let written = io
        .lines()
        .find_map(|line| line.strip_prefix("wchar: "))
        .unwrap();
    Cost {
        microseconds: cpu_time(pty.process.pid()).unwrap() as f64 / 1e3,
        bytes: written.parse().unwrap(),
        ..Cost::default()
    }
}

/// The cost in steady state of a program that ticks every `interval` milliseconds.
pub fn on_terminal(line: &str, interval: u64, size: (u16, u16)) -> Cost {
    let tick = Duration::from_millis(interval);
    let ticks = (2000 / interval).max(8) as u32;
    let (mut pty, first_ms) = first_frame(line, size);
    // Both ends of the measurement then fall between two ticks.
    let_run(&mut pty, Duration::from_millis(300) + tick / 4);
    let before = cost_so_far(&pty);
    let_run(&mut pty, tick * ticks);
    let after = cost_so_far(&pty);
    Cost {
        microseconds: (after.microseconds - before.microseconds) / f64::from(ticks),
        bytes: (after.bytes - before.bytes) / f64::from(ticks),
        peak_kb: pty.process.status("VmHWM:") as f64,
        anonymous_kb: pty.process.status("RssAnon:") as f64,
        first_ms,
    }
}

/// With history filled: the milliseconds until the screen answers a key, for the slowest of several
/// kinds.
pub fn slowest_key(line: &str) -> f64 {
    let (mut pty, _) = first_frame(line, (200, 50));
    let_run(&mut pty, Duration::from_secs(3));
    // With no more ticks, all that is drawn is an answer.
    pty.send("+".repeat(12));
    let times = rounds(b"jtcv??32o", ROUNDS, |&key| {
        let_run(&mut pty, Duration::from_millis(60));
        let start = Instant::now();
        let mut last_output = Duration::ZERO;
        pty.send([key]);
        while !pty.receive(40).is_empty() {
            last_output = start.elapsed();
        }
        last_output.as_secs_f64() * 1e3
    });
    times.iter().map(|times| median(times)).fold(0.0, f64::max)
}
