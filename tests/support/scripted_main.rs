//! k10top on a made-up machine, for the tests and the benchmark: `scripted FOLDER [OPTIONS]`.
//!
//! The folder stands for `/`. If it has a file `time_limit`, time is simulated: whenever all of
//! k10top's threads are asleep, the clock jumps to the next deadline, as long as that is within the
//! number of milliseconds in the file. No thread is then ever late, however busy the real machine
//! is.

#![allow(dead_code)]

mod clock;
mod scripted;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Arc, Once};
use std::time::Duration;
use std::{env, fs, io, thread};

use clap::Parser;
use clock::ManualClock;
use k10top::cli::Cli;
use k10top::host::clock::{Alarm, Clock, SystemClock};
use k10top::model::{MILLISECOND, Nanos};
use k10top::session::Platform;
use scripted::{Scripted, one_busy};

struct SimulatedClock {
    clock: ManualClock,
    limit_file: PathBuf,
    timekeeper: Once,
}

impl Clock for SimulatedClock {
    fn now(&self) -> Nanos {
        self.clock.now()
    }

    fn time_suspended(&self) -> Nanos {
        0
    }

    /// No thread may start before k10top has forked its helpers and blocked its signals, and no
    /// alarm is needed before.
    fn alarm(&self) -> io::Result<Box<dyn Alarm>> {
        self.timekeeper.call_once(|| {
            let clock = self.clock.clone();
            let limit_file = self.limit_file.clone();
            thread::spawn(move || keep_time(&clock, &limit_file));
        });
        self.clock.alarm()
    }
}

fn keep_time(clock: &ManualClock, limit_file: &Path) {
    loop {
        let limit = fs::read_to_string(limit_file)
            .ok()
            .and_then(|text| text.trim().parse::<u64>().ok());
        let is_allowed =
            |deadline: &Nanos| limit.is_some_and(|limit| *deadline <= limit * MILLISECOND);
        match clock.next_deadline().filter(is_allowed) {
            Some(deadline) if are_other_threads_asleep() => clock.advance_to(deadline),
            Some(_) => thread::sleep(Duration::from_micros(100)),
            None => thread::sleep(Duration::from_millis(2)),
        }
    }
}

fn are_other_threads_asleep() -> bool {
    let threads = fs::read_dir("/proc/self/task").unwrap().flatten();
    let states = threads.filter_map(|thread| fs::read_to_string(thread.path().join("stat")).ok());
    states.filter(|stat| !stat.contains(") S ")).count() == 1
}

fn main() -> ExitCode {
    let root = PathBuf::from(env::args_os().nth(1).expect("a folder"));
    let limit_file = root.join("time_limit");
    let clock: Arc<dyn Clock> = if limit_file.exists() {
        Arc::new(SimulatedClock {
            clock: ManualClock::default(),
            limit_file,
            timekeeper: Once::new(),
        })
    } else {
        Arc::new(SystemClock)
    };
    let backend = Arc::new(Scripted::new(one_busy, clock.clone()));
    let platform = Platform {
        root,
        backend: Some(backend),
        clock,
    };
    k10top::commands::execute(Cli::parse_from(env::args_os().skip(1)), &platform).into()
}
