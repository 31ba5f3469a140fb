//! Replay and report on long recordings of 64 CPUs at 100 ms.

use std::fs::File;
use std::io::{BufReader, BufWriter};
use std::path::Path;

use k10top::app::{Input, Outcome, State, update};
use k10top::model::Message;
use k10top::record::{Reader, Recorder};

use crate::measure::{first_frame, seconds};
use crate::support::scripted::zen4;
use crate::support::{json, number, ok};

/// Repeats a short recording's samples, with a busy CPU that wanders, until there are `samples`.
fn stretch(seed: &Path, samples: u64, mut take: impl FnMut(Message)) {
    let mut reader = Reader::new(BufReader::new(File::open(seed).unwrap()));
    let mut pool = Vec::new();
    loop {
        match reader.read().unwrap() {
            Message::Sample(sample) => pool.push(sample),
            Message::End => break,
            other => take(other),
        }
    }
    for (tick, sample) in (1..=samples).zip(pool.iter().cycle()) {
        let mut sample = sample.clone();
        (sample.time, sample.interval) = (tick * 100_000_000, 100_000_000);
        sample.busy.rotate_right(tick as usize / 500 % 64);
        take(Message::Sample(sample));
    }
    take(Message::End);
}

/// The dashboard's state after an hour and after a day of samples at the default interval.
fn day(seed: &Path) {
    let (mut state, mut samples) = (State::new(std::time::Duration::from_millis(500)), 0);
    update(&mut state, Input::Resize(120, 40), &mut Outcome::default());
    stretch(seed, 172_800, |message| {
        samples += u32::from(matches!(message, Message::Sample(_)));
        let is_due = matches!(message, Message::Sample(_)) && [7200, 172_800].contains(&samples);
        update(&mut state, Input::Stream(message), &mut Outcome::default());
        is_due.then(|| print!("\nAfter {} h: {}", samples / 7200, ok("grep RssAnon /proc/$PPID/status")));
    });
}

pub fn run(folder: &Path, this: &str) {
    let (root, seed, path) = (folder.join("root"), folder.join("seed"), folder.join("long"));
    zen4(&root, 64);
    ok(&format!("{this} --scripted {} stat -I 100 -n 20 -o /dev/null --record {}", root.display(), seed.display()));
    day(&seed);
    println!(
        "\n| 64 CPUs at 100 ms | file, MB | replay's first frame, ms | report, s | ratio to zcat and jq | page, kB | peak MB |\n|---|--:|--:|--:|--:|--:|--:|"
    );
    for hours in [1, 10] {
        let mut recorder = Recorder::new(BufWriter::new(File::create(&path).unwrap()), 0);
        stretch(&seed, hours * 36_000, |message| recorder.write(&message).unwrap());
        let (file, size) = (path.display(), |path: &Path| path.metadata().unwrap().len() as f64);
        let first = first_frame(&format!("$K replay {file}"), (120, 40)).1;
        let report = &json(&format!("$K run -P os -r 1 --warmup 0 --format json -- $K report {file} -o {file}.html"))["results"]
            [0]["metrics"];
        let (time, peak) = (number(&report["wall_s"]["mean"]), number(&report["max_rss_bytes"]["mean"]) / 1e6);
        let ratio =
            (hours == 1).then(|| format!("{:.2}", time / seconds(&[&format!("zcat {file} | jq -c .time")], 1)[0]));
        let (megabytes, page) = (size(&path) / 1e6, size(&path.with_extension("html")) / 1e3);
        println!(
            "| {hours} h | {megabytes:.0} | {first:.1} | {time:.1} | {} | {page:.0} | {peak:.0} |",
            ratio.unwrap_or_default()
        );
    }
}
