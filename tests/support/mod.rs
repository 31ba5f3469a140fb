//! What the tests and the benchmark share. Each uses a part of it.
#![allow(dead_code)]

pub mod clock;
pub mod machine;
pub mod pty;
pub mod scripted;

use std::fmt::Display;
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use k10top::analysis::statistics::Summary;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

pub const K10TOP: &str = env!("CARGO_BIN_EXE_k10top");

/// No test depends on it to pass. It only keeps one that fails from hanging.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// A shell line, in which `$K` is k10top. The user's own presets stay out of it.
pub fn shell(line: &str) -> Command {
    let mut command = Command::new("bash");
    command
        .args(["-c", line])
        .env("K", K10TOP)
        .env("XDG_CONFIG_HOME", "/nonexistent")
        .env_remove("SUDO_UID")
        .env_remove("DOAS_USER")
        .env_remove("PKEXEC_UID")
        .stdin(Stdio::null());
    command
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code().unwrap_or(-1),
            out: text(&output.stdout),
            err: text(&output.stderr),
        }
    }
}

pub fn sh(line: &str) -> Ran {
    shell(line).output().unwrap().into()
}

/// The output of a line that must succeed.
#[track_caller]
pub fn ok(line: &str) -> String {
    let ran = sh(line);
    assert_eq!(ran.code, 0, "{line}: {ran:?}");
    ran.out
}

#[track_caller]
pub fn json(line: &str) -> Value {
    serde_json::from_str(&ok(line)).unwrap()
}

/// A line must end with this status, and say all of `words`.
#[track_caller]
pub fn refused(line: &str, code: i32, words: &[&str]) {
    let ran = sh(line);
    assert!(
        ran.code == code && words.iter().all(|word| ran.err.contains(word)),
        "{line}: {ran:?}"
    );
}

/// What `stat --format json` printed.
pub struct Stream {
    pub lines: Vec<Value>,
}

impl Stream {
    pub fn parse(text: &str) -> Self {
        let parse =
            |line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"));
        Self {
            lines: text.lines().map(parse).collect(),
        }
    }

    pub fn of(&self, kind: &str) -> Vec<&Value> {
        self.lines
            .iter()
            .filter(|line| line["type"] == kind)
            .collect()
    }

    #[track_caller]
    pub fn total(&self, preset: &str, id: &str) -> &Value {
        row(
            self.of("total")
                .into_iter()
                .find(|total| total["preset"] == preset)
                .unwrap_or_else(|| panic!("no total for {preset}")),
            id,
        )
    }

    /// One row of each sample.
    pub fn rows(&self, id: &str) -> Vec<&Value> {
        self.of("sample")
            .into_iter()
            .map(|sample| row(sample, id))
            .collect()
    }
}

#[track_caller]
pub fn stat(options: &str) -> Stream {
    Stream::parse(&ok(&format!("$K stat --format json {options}")))
}

#[track_caller]
pub fn row<'a>(line: &'a Value, id: &str) -> &'a Value {
    line["rows"]
        .as_array()
        .unwrap()
        .iter()
        .find(|row| row["id"] == id)
        .unwrap_or_else(|| panic!("no row {id} in {line}"))
}

#[track_caller]
pub fn number(value: &Value) -> f64 {
    value
        .as_f64()
        .unwrap_or_else(|| panic!("{value} is no number"))
}

/// Prints the figure too, for `--nocapture`.
#[track_caller]
pub fn near(what: &str, found: f64, expected: f64, share: f64) {
    println!("{what}: {found:.5} for {expected:.5}");
    within(
        what,
        (found - expected).abs() <= share * expected.abs(),
        format_args!("{found} is not within {share} of {expected}"),
    );
}

/// Marks a failure that noise can cause. In the lab, and only there, such a test gets a second
/// attempt.
pub const MISSED_TOLERANCE: &str = "missed tolerance";

#[track_caller]
pub fn within(what: &str, holds: bool, figures: impl Display) {
    assert!(holds, "{MISSED_TOLERANCE} for {what}: {figures}");
}

#[track_caller]
pub fn median(values: &[f64]) -> f64 {
    Summary::of(values).expect("there are values").median
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "never happened: {what}");
        // What comes soon is seen soon, and a long wait takes little from the machine.
        std::thread::sleep((start.elapsed() / 8).min(Duration::from_millis(10)));
    }
}

/// A process that is killed when this is dropped.
pub struct Background {
    child: Child,
}

impl Background {
    pub fn start(line: &str) -> Self {
        Self::spawn(&mut shell(&format!("exec {line}")))
    }

    pub fn spawn(command: &mut Command) -> Self {
        Self {
            child: command.spawn().unwrap(),
        }
    }

    pub fn pid(&self) -> i32 {
        self.child.id() as i32
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn spinner(cpu: u32) -> Self {
        let spinner = Self::start(&format!("taskset -c {cpu} sh -c 'while :; do :; done'"));
        eventually("the spinner starts", || spinner.proc("comm") == "sh\n");
        spinner
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid()), signal).unwrap();
    }

    pub fn wait(&mut self) -> Option<i32> {
        eventually("the process ends", || self.has_ended());
        self.child.wait().unwrap().code()
    }

    pub fn proc(&self, file: &str) -> String {
        let bytes = std::fs::read(format!("/proc/{}/{file}", self.pid())).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// A number from its `status` file.
    pub fn status(&self, key: &str) -> u64 {
        self.proc("status")
            .lines()
            .find_map(|line| {
                line.strip_prefix(key)?
                    .split_whitespace()
                    .next()?
                    .parse()
                    .ok()
            })
            .unwrap()
    }

    /// Without the files of busy processes: up to 48 of those stay open, as the processes come and
    /// go.
    pub fn descriptors(&self) -> usize {
        let open = std::fs::read_dir(format!("/proc/{}/fd", self.pid())).unwrap();
        let files = open.filter_map(|entry| std::fs::read_link(entry.ok()?.path()).ok());
        let (of_processes, others): (Vec<_>, Vec<_>) = files.partition(|file| {
            let folder = file
                .strip_prefix("/proc")
                .map(|rest| rest.to_string_lossy());
            folder.is_ok_and(|folder| folder.starts_with(|first: char| first.is_ascii_digit()))
        });
        assert!(of_processes.len() <= 50, "{of_processes:?}");
        others.len()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Builds `tests/support/workload.c`, and returns its path. A lab test calls it before `on`:
/// compiling under emulation is slow.
pub fn workload() -> String {
    static BUILT: std::sync::Once = std::sync::Once::new();
    let path = concat!(env!("CARGO_TARGET_TMPDIR"), "/workload");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/workload.c");
    if std::env::var_os("IN_LAB").is_none() {
        BUILT.call_once(|| {
            _ = ok(&format!(
                "gcc -O1 -Wall -Wextra -Werror -static -pthread -o {path} {source}"
            ))
        });
    }
    path.into()
}
