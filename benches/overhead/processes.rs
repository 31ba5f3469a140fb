//! The default screen beside the other process monitors, and what it does to other programs.

use std::path::Path;
use std::time::{Duration, Instant};

use crate::measure::{first_frame, let_run, rounds};
use crate::support::machine::put;
use crate::support::{Background, K10TOP, eventually, median, ok, workload};
use crate::{contender, table};

const INTERVAL_MS: u64 = 500;
const SIZE: (u16, u16) = (120, 40);
/// A folder with a btop and an htop that are newer than the system's.
const NEWER_PEERS: &str = "K10TOP_NEWER_PEERS";

pub fn run(folder: &Path) {
    let workload = workload();
    beside_peers(folder);
    {
        let _sleepers = Background::start(&format!("{workload} sleepers 2000"));
        eventually("they all sleep", || process_count() > 2000);
        beside_peers(folder);
    }
    eventually("they have all gone", || process_count() < 2000);

    let threads = Background::start(&format!("{workload} idle 20000"));
    eventually("they all sleep", || threads.status("Threads:") > 20_000);
    let slowest = slowest_answer();
    println!("\nWith 20,000 threads, the slowest key takes {slowest:.1} ms");
    drop(threads);

    println!("\n| a byte back and forth | alone, ns | watched, ns | ratio |\n|---|--:|--:|--:|");
    ping_pong(
        "on one CPU",
        &format!("taskset -c 0 {workload} pingpong 100000"),
    );
    ping_pong("on any", &format!("{workload} pingpong 20000"));
}

/// The milliseconds until the help has opened or closed, at worst. The keys come at every phase of
/// the ticks, while the table has the focus and shows threads.
fn slowest_answer() -> f64 {
    let (mut screen, _) = first_frame("$K", SIZE);
    screen.parser.process(&screen.bytes);
    screen.press("wH", "Threads");
    let mut slowest = Duration::ZERO;
    for press in 0..200 {
        let start = Instant::now();
        screen.send("?");
        screen.until("the answer", |own| {
            own.text().contains("Help") == (press % 2 == 0)
        });
        slowest = slowest.max(start.elapsed());
        screen.pump_for(2, 10);
    }
    slowest.as_secs_f64() * 1e3
}

fn process_count() -> usize {
    k10top::host::process::all().len()
}

fn beside_peers(folder: &Path) {
    let settings = format!("shown_boxes = \"cpu proc\"\nupdate_ms = {INTERVAL_MS}");
    put(folder, "btop/btop.conf", settings);
    let config = format!("XDG_CONFIG_HOME={}", folder.display());
    let mut commands = vec![
        ("btop", format!("{config} btop")),
        ("htop", format!("{config} htop -d 5")),
        ("top", "top -d 0.5".into()),
    ];
    if let Ok(newer) = std::env::var(NEWER_PEERS) {
        commands.push(("btop, newer", format!("{config} {newer}/btop")));
        commands.push(("htop, newer", format!("{config} {newer}/htop -d 5")));
    }
    let peers = commands.len();

    let copy = tempfile::Builder::new().tempfile_in("/tmp").unwrap();
    let copy = copy.into_temp_path();
    std::fs::copy(K10TOP, &copy).unwrap();
    let as_user = "setpriv --reuid 65534 --regid 65534 --clear-groups";
    commands.push(("k10top", "$K".into()));
    commands.push(("k10top, as a user", format!("{as_user} {}", copy.display())));
    let contenders = commands.into_iter();
    let contenders = contenders.map(|(name, command)| contender(name, command, INTERVAL_MS));
    let title = format!("default screen, {} processes", process_count());
    table(&title, SIZE, peers, &Vec::from_iter(contenders));
}

/// The program's own figure varies by far more than 1%, so many short runs take turns.
fn ping_pong(name: &str, line: &str) {
    const ROUNDS: usize = 12;
    const RUNS: usize = 5;
    let times = rounds(&[false, true], ROUNDS, |&is_watched| {
        let mut screen = is_watched.then(|| first_frame("$K", SIZE).0);
        // Once k10top has stopped following the switches, the kernel takes a second to notice.
        let mut times = Vec::new();
        let start = Instant::now();
        while times.len() < RUNS {
            let time: f64 = ok(line).trim().parse().unwrap();
            if start.elapsed() > Duration::from_millis(1500) {
                times.push(time);
            }
            if let Some(screen) = &mut screen {
                let_run(screen, Duration::from_millis(1));
            }
        }
        median(&times)
    });
    let (alone, watched) = (median(&times[0]), median(&times[1]));
    println!(
        "| {name} | {alone:.0} | {watched:.0} | {:.3} |",
        watched / alone
    );
}
