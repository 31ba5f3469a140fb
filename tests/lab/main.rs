//! Tests against the real kernel on emulated counters: `cargo test --profile lab --test lab`.
//!
//! Each test boots the lab and runs itself again in there, where it may write registers and unplug CPUs.

#[path = "../support/mod.rs"]
mod support;

mod catalogue;
mod counting;
mod dashboard;
mod lightness;
mod machines;
mod model;
mod peers;
mod registers;
mod targets;
mod whole;

use std::io::Write;
use std::process::Command;
use std::sync::{Mutex, PoisonError};

/// Runs `body` on a machine with these options of `lab`. A test may call it for several machines.
fn on(options: &str, body: impl FnOnce()) {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    match std::env::var("IN_LAB") {
        Ok(wanted) => return (wanted == options).then(body).unwrap_or(()),
        Err(_) => drop(body),
    }
    let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
    let mut lab = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/lab"));
    lab.args(["--timeout", "900"]).args(options.split(' ')).args(["--", "env", &format!("IN_LAB={options}")]);
    lab.arg(std::env::current_exe().unwrap()).args([
        "--exact",
        "--nocapture",
        "--include-ignored",
        std::thread::current().name().unwrap(),
    ]);
    let mut attempt = || support::Ran::from(lab.output().unwrap());
    let passed = |ran: &support::Ran| ran.code == 0 && ran.out.contains(" 1 passed");
    let mut ran = attempt();
    if !passed(&ran) {
        // The host can pause an emulated CPU between two register reads, which no product could help.
        let _ = writeln!(std::io::stderr(), "trying again on {options} after:\n{}", ran.err);
        ran = attempt();
    }
    assert!(passed(&ran), "on {options}:\n{}\n{}", ran.out, ran.err);
    ran.out
        .lines()
        .filter(|line| line.contains(": ") && !line.starts_with("test result"))
        .for_each(|line| println!("[{options}] {line}"));
}
