//! What a process costs, seen from outside.

use std::time::{Duration, Instant};

use nix::time::{clock_getcpuclockid, clock_gettime};
use nix::unistd::Pid;

use crate::support::pty::Pty;
use crate::support::shell;

const ROUNDS: usize = 3;

#[derive(Clone, Copy, Default)]
pub struct Cost {
    /// For each tick: the CPU time of all threads, and what was written.
    pub microseconds: f64,
    pub bytes: f64,
    pub peak_kb: f64,
    pub first_ms: f64,
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    k10top::metrics::statistics::Summary::of(&values.collect::<Vec<_>>()).unwrap().median
}

/// Measures each of `count` candidates once a round, and gives the medians.
pub fn in_turns(count: usize, measure: impl Fn(usize) -> Cost) -> Vec<Cost> {
    let rounds: Vec<Vec<Cost>> = (0..ROUNDS).map(|_| (0..count).map(&measure).collect()).collect();
    let of = |at: usize, part: fn(&Cost) -> f64| median(rounds.iter().map(|round| part(&round[at])));
    (0..count)
        .map(|at| Cost {
            microseconds: of(at, |c| c.microseconds),
            bytes: of(at, |c| c.bytes),
            peak_kb: of(at, |c| c.peak_kb),
            first_ms: of(at, |c| c.first_ms),
        })
        .collect()
}

/// Starts a line on a terminal. Gives the milliseconds from just before its `exec` until a row of CPUs is drawn, or
/// NaN for a program that draws none.
pub fn first_frame(line: &str, size: (u16, u16)) -> (Pty, f64) {
    let mut pty =
        Pty::start(&format!("bash -c {}", shell_words::quote(&format!("printf @; read -r; exec env {line}"))), size);
    pty.see("@");
    let start = Instant::now();
    pty.send("\n");
    let draws = |pty: &Pty| {
        ["cpu0", "C0", "Tasks", "all "]
            .iter()
            .any(|word| pty.bytes.windows(word.len()).any(|bytes| bytes == word.as_bytes()))
    };
    while !draws(&pty) && start.elapsed().as_millis() < 300 {
        pty.receive(5);
    }
    let elapsed = if draws(&pty) { start.elapsed().as_secs_f64() * 1e3 } else { f64::NAN };
    (pty, elapsed)
}

/// The cost in steady state. A line that starts with `TICK=` ticks at that interval instead.
pub fn on_terminal(line: &str, interval: u64, size: (u16, u16)) -> Cost {
    let interval = line.strip_prefix("TICK=").map_or(interval, |rest| rest.split(' ').next().unwrap().parse().unwrap());
    let ((mut pty, first_ms), tick) = (first_frame(line, size), Duration::from_millis(interval));
    let clock = clock_getcpuclockid(Pid::from_raw(pty.process.0.id() as i32)).unwrap();
    let mut after = |time: Duration| {
        let end = Instant::now() + time;
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            pty.receive(left.as_millis() as u16);
        }
        let written =
            pty.process.proc("io").lines().find_map(|line| line.strip_prefix("wchar: ")?.parse::<f64>().ok()).unwrap();
        (Duration::from(clock_gettime(clock).unwrap()).as_secs_f64() * 1e6, written)
    };
    let ticks = (2000 / interval).max(4) as u32;
    let (before, end) = (after(Duration::from_millis(300) + tick / 4), after(tick * ticks));
    let each = |total: f64| total / f64::from(ticks);
    Cost {
        microseconds: each(end.0 - before.0),
        bytes: each(end.1 - before.1),
        peak_kb: pty.process.status("VmHWM:") as f64,
        first_ms,
    }
}

/// The median wall time of each line, run in turns.
pub fn seconds(lines: &[&str], rounds: usize) -> Vec<f64> {
    let time = |line: &&str| {
        let start = Instant::now();
        assert!(shell(&format!("{line} >/dev/null 2>&1")).status().unwrap().success(), "{line}");
        start.elapsed().as_secs_f64()
    };
    let rounds: Vec<Vec<f64>> = (0..rounds).map(|_| lines.iter().map(time).collect()).collect();
    (0..lines.len()).map(|at| median(rounds.iter().map(|round| round[at]))).collect()
}

/// With history filled: the milliseconds until the screen answers a key, for the slowest of several kinds.
pub fn slowest_key(line: &str) -> f64 {
    let (mut pty, _) = first_frame(line, (200, 50));
    let settle = |pty: &mut Pty, time: u128| {
        let start = Instant::now();
        while start.elapsed().as_millis() < time {
            pty.receive(5);
        }
    };
    settle(&mut pty, 3000);
    // With no more ticks, all that is drawn is an answer.
    pty.send("+".repeat(12));
    let mut answer = |key: char| {
        settle(&mut pty, 60);
        let (start, mut last) = (Instant::now(), Duration::ZERO);
        pty.send(key.to_string());
        while !pty.receive(40).is_empty() {
            last = start.elapsed();
        }
        last.as_secs_f64() * 1e3
    };
    let keys = "jtcv?32o";
    let rounds: Vec<Vec<f64>> = (0..ROUNDS)
        .map(|_| {
            keys.chars().flat_map(|key| if key == '?' { vec![key; 2] } else { vec![key] }).map(&mut answer).collect()
        })
        .collect();
    (0..rounds[0].len()).map(|at| median(rounds.iter().map(|round| round[at]))).fold(0.0, f64::max)
}
