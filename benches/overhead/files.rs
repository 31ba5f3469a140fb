//! Replay and report on long recordings of 64 CPUs at 100 ms.

use std::fs::File;
use std::io::{BufReader, BufWriter};
use std::path::Path;
use std::time::Duration;

use k10top::model::{MILLISECOND, Message, Nanos};
use k10top::stream::recording::{Reader, Recorder};
use k10top::tui::{App, Input, Setup};

use crate::measure::{first_frame, seconds};
use crate::support::machine::Machine;
use crate::support::{json, number, ok};

const CPUS: u32 = 64;
const INTERVAL: Nanos = 100 * MILLISECOND;
const INTERVALS_AN_HOUR: u64 = 36_000;

/// Repeats a short recording's intervals, with a busy CPU that wanders, until there are `count`.
fn stretch(seed: &Path, count: u64, mut take: impl FnMut(Message)) {
    let mut reader = Reader::new(BufReader::new(File::open(seed).unwrap()));
    let mut pool = Vec::new();
    loop {
        match reader.read().unwrap() {
            Message::Interval(interval) => pool.push(interval),
            Message::End => break,
            other => take(other),
        }
    }
    for (tick, interval) in (1..=count).zip(pool.iter().cycle()) {
        let mut interval = interval.clone();
        interval.end = tick * INTERVAL;
        interval.length = INTERVAL;
        interval
            .busy
            .rotate_right(tick as usize / 500 % CPUS as usize);
        take(Message::Interval(interval));
    }
    take(Message::End);
}

/// The dashboard's memory after an hour and after a day of samples at the default interval.
fn day(seed: &Path) {
    const AN_HOUR: u64 = 7200;
    let mut app = App::new(Setup::Live {
        interval: Duration::from_millis(500),
        hint: None,
        pinned_cpu: None,
    });
    app.update(Input::Resize(120, 40));
    let mut intervals = 0;
    stretch(seed, 24 * AN_HOUR, |message| {
        let is_interval = matches!(message, Message::Interval(_));
        app.update(Input::Stream(message));
        intervals += u64::from(is_interval);
        if is_interval && [AN_HOUR, 24 * AN_HOUR].contains(&intervals) {
            print!(
                "\nAfter {} h: {}",
                intervals / AN_HOUR,
                ok("grep RssAnon /proc/$PPID/status")
            );
        }
    });
}

fn bytes_of(path: &Path) -> f64 {
    path.metadata().unwrap().len() as f64
}

pub fn run(folder: &Path) {
    let seed = folder.join("seed");
    let path = folder.join("long");
    let file = path.display();
    ok(&format!(
        "{} stat -I 100 -n 20 -o /dev/null --record {}",
        Machine::zen4(CPUS),
        seed.display()
    ));
    day(&seed);
    println!(
        "\n| 64 CPUs at 100 ms | file, MB | replay's first frame, ms | report, s \
         | ratio to zcat and jq | page, kB | peak MB |\n|---|--:|--:|--:|--:|--:|--:|"
    );
    for hours in [1, 10] {
        let mut recorder = Recorder::new(BufWriter::new(File::create(&path).unwrap()), 0);
        stretch(&seed, hours * INTERVALS_AN_HOUR, |message| {
            recorder.write(&message).unwrap()
        });
        let (_, first) = first_frame(&format!("$K replay {file}"), (120, 40));
        let run = json(&format!(
            "$K run -P os -r 1 --warmup 0 --format json -- $K report {file} -o {file}.html"
        ));
        let metrics = &run["results"][0]["metrics"];
        let time = number(&metrics["wall_s"]["mean"]);
        let peak = number(&metrics["max_rss_bytes"]["mean"]) / 1e6;
        let mut ratio = String::new();
        if hours == 1 {
            ratio = format!(
                "{:.2}",
                time / seconds(&[&format!("zcat {file} | jq -c .time")], 1)[0]
            );
        }
        let megabytes = bytes_of(&path) / 1e6;
        let page = bytes_of(&path.with_extension("html")) / 1e3;
        println!(
            "| {hours} h | {megabytes:.0} | {first:.1} | {time:.1} | {ratio} | {page:.0} | {peak:.0} |"
        );
    }
}
