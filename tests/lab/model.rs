//! The lab's known answers, from its README, and its `/proc/k10lab`.

use std::fs;

use crate::support::{K10TOP, Stream, ok};

/// Runs what follows as an ordinary user.
pub const NOBODY: &str = "setpriv --reuid 65534 --regid 65534 --clear-groups";

/// A command that computes for a fraction of a second.
pub const WORK: &str = "sh -c 'i=0; while [ $i -lt 5000 ]; do i=$((i+1)); done'";

/// A copy of k10top that any user can reach.
pub fn public_copy() -> &'static str {
    fs::copy(K10TOP, "/tmp/k10top").unwrap();
    "/tmp/k10top"
}

/// `stat --format json` with these options, as an ordinary user. That user cannot open our pipes by
/// their names.
pub fn stat_as_nobody(options: &str) -> Stream {
    let output = "/tmp/of-nobody.json";
    let k10top = public_copy();
    Stream::parse(&ok(&format!(
        "{NOBODY} {k10top} stat --format json -o {output} {options} && cat {output}"
    )))
}

/// Events per cycle, for perf's raw `config`.
pub fn rate(config: u64) -> f64 {
    let event = config & 0xFF | config >> 24 & 0xF00;
    let umask = config >> 8 & 0xFF;
    let cmask = config >> 24 & 0xFF;
    let edge = config >> 18 & 1;
    let invert = config >> 23 & 1;
    match (event, umask, cmask + edge + invert) {
        (0x76 | 0x3C, _, 0) => 1.0,
        (0xC0, _, 0) => 1.5,
        (0xC1, _, 0) => 1.7,
        (0xC2, _, 0) => 0.28,
        (0xC4, _, 0) => 0.16,
        (0x80, _, 0) | (0x18E, 0x1F, 0) => 0.25,
        (0x40, _, 0) => 0.45,
        (0x29, _, 0) => 0.5,
        (0x7D | 0x60, _, 0) => 0.04,
        (0xD1, _, 0) => 0.2,
        (0xAA, _, 0) => 1.9,
        (0x03, _, 0) => 0.8,
        (0x00, _, 0) => 0.12,
        (0x1A0, _, 0) => 1.2,
        (0x28F, 0x07, 0) => 0.3,
        _ => {
            (1000 + (event * 131 + umask * 17 + cmask * 701 + edge * 307 + invert * 503) % 9000)
                as f64
                / 1e6
        }
    }
}

/// Events per TSC tick, for a shared bank.
pub fn shared_rate(config: u64) -> f64 {
    (1000 + ((config & 0xFF) * 131 + (config >> 8 & 0xFF) * 17) % 9000) as f64 / 1e6
}

/// BogoMIPS are twice the TSC's rate, whereas `cpu MHz` follows the core's clock.
pub fn tsc_hz() -> f64 {
    ok("grep -m1 bogomips /proc/cpuinfo | cut -d: -f2")
        .trim()
        .parse::<f64>()
        .unwrap()
        * 0.5e6
}

pub fn set(line: &str) {
    fs::write("/proc/k10lab", line).unwrap();
}

fn lines(start: &str) -> Vec<Vec<String>> {
    let text = fs::read_to_string("/proc/k10lab").unwrap();
    text.lines()
        .filter(|line| line.starts_with(start))
        .map(|line| line.split(' ').map(str::to_owned).collect())
        .collect()
}

/// `reads`, `writes` or `global` of a CPU.
pub fn field(cpu: u32, name: &str) -> String {
    lines(&format!("cpu {cpu} "))[0]
        .iter()
        .skip_while(|word| *word != name)
        .nth(1)
        .unwrap()
        .clone()
}

pub fn controls(cpu: u32) -> Vec<u64> {
    lines(&format!("slot {cpu} "))
        .iter()
        .map(|words| u64::from_str_radix(&words[4][2..], 16).unwrap())
        .collect()
}

/// The event bits of the slots that are enabled, in order.
pub fn enabled(cpu: u32) -> Vec<u64> {
    controls(cpu)
        .into_iter()
        .filter(|control| control & 1 << 22 != 0)
        .map(|control| control & 0xF_FF84_FFFF)
        .collect()
}

pub fn only_the_watchdog_counts() -> bool {
    (0..4).all(|cpu| enabled(cpu) == [0x76])
}
