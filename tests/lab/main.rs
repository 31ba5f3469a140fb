//! Tests against the real kernel on emulated counters: `cargo test --profile lab --test lab`.
//!
//! Each test boots the lab and runs itself again in there, where it may write registers and unplug
//! CPUs.

#[path = "../support/mod.rs"]
mod support;

mod catalogue;
mod counting;
mod dashboard;
mod guests;
mod headlines;
mod intel;
mod lightness;
mod machines;
mod model;
mod peers;
mod perf_tables;
mod processes;
mod registers;
mod targets;
mod whole;

use std::io::Write;
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

use support::{MISSED_TOLERANCE, Ran};

/// Runs `body` on a machine with these options of `lab`. A test may call it for several machines.
fn on(options: &str, body: impl FnOnce()) {
    if let Ok(booted) = std::env::var("IN_LAB") {
        if booted == options {
            body();
        }
        return;
    }
    let _turn = take_turn();
    let mut ran = run_this_test_in_lab(options);
    // The host can pause an emulated CPU between two register reads, which no product could help.
    // Any other failure is final.
    if ran.err.contains(MISSED_TOLERANCE) {
        // Unlike `eprintln!`, this is shown if the test goes on to pass, too.
        let _ = writeln!(
            std::io::stderr(),
            "trying again on {options} after:\n{}",
            ran.err
        );
        ran = run_this_test_in_lab(options);
    }
    assert!(
        ran.code == 0 && ran.out.contains(" 1 passed"),
        "on {options}:\n{}\n{}",
        ran.out,
        ran.err
    );
    for figures in ran
        .out
        .lines()
        .filter(|line| line.contains(": ") && !line.starts_with("test result"))
    {
        println!("[{options}] {figures}");
    }
}

/// A lab needs the host's CPUs to itself.
fn take_turn() -> MutexGuard<'static, ()> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner)
}

fn run_this_test_in_lab(options: &str) -> Ran {
    let mut lab = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/lab"));
    lab.args(["--timeout", "900"]).args(options.split(' '));
    lab.args(["--", "env", &format!("IN_LAB={options}")]);
    lab.arg(std::env::current_exe().unwrap());
    lab.args(["--exact", "--nocapture", "--include-ignored"]);
    lab.arg(std::thread::current().name().unwrap());
    lab.output().unwrap().into()
}
