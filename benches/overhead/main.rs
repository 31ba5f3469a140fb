//! `cargo bench [-- PART…]`: k10top and its peers as whole processes at their real pace, in turns.
//!
//! The parts are `processes`, `dashboard`, `stat`, `run`, `large` and `files`. It needs btop, htop,
//! perf and jq, and the right to count CPUs. `docs/overhead.md` has the method and the results.

#[path = "../../tests/support/mod.rs"]
mod support;

mod files;
mod limit;
mod measure;
mod processes;

use std::path::Path;
use std::time::Duration;

use measure::{Cost, first_frame, in_turns, on_terminal, seconds, slowest_key};
use support::machine::{Machine, put};

const SOFTWARE_EVENTS: &str = "context-switches,cpu-migrations,page-faults";

/// A line of a table.
struct Contender {
    name: &'static str,
    command: String,
    /// How often it ticks, in milliseconds.
    interval: u64,
}

fn contender(name: &'static str, command: String, interval: u64) -> Contender {
    Contender {
        name,
        command,
        interval,
    }
}

fn the_limit(interval: u64, redirection: &str) -> Contender {
    let this = std::env::current_exe().unwrap();
    contender(
        "the limit",
        format!("{} --limit {interval} {redirection}", this.display()),
        interval,
    )
}

/// The ratios are to the lightest of the first `peers` contenders.
fn table(title: &str, size: (u16, u16), peers: usize, contenders: &[Contender]) {
    println!(
        "\n| {title} | µs a tick | ratio | bytes a tick | ratio | peak MB | ratio \
         | anonymous MB | first frame, ms |\n|---|--:|--:|--:|--:|--:|--:|--:|--:|"
    );
    let costs = in_turns(contenders, |contender| {
        on_terminal(&contender.command, contender.interval, size)
    });
    let by_time = |a: &&Cost, b: &&Cost| a.microseconds.total_cmp(&b.microseconds);
    let peer = *costs[..peers].iter().min_by(by_time).unwrap();
    for (contender, cost) in contenders.iter().zip(costs) {
        println!(
            "| {} | {:.0} | {:.2} | {:.0} | {:.2} | {:.1} | {:.2} | {:.1} | {:.1} |",
            contender.name,
            cost.microseconds,
            cost.microseconds / peer.microseconds,
            cost.bytes,
            cost.bytes / peer.bytes,
            cost.peak_kb / 1024.0,
            cost.peak_kb / peer.peak_kb,
            cost.anonymous_kb / 1024.0,
            cost.first_ms
        );
    }
}

fn dashboard(folder: &Path) {
    let config = format!("XDG_CONFIG_HOME={}", folder.display());
    for (interval, width, height) in [
        (100, 120, 40),
        (1000, 120, 40),
        (100, 80, 24),
        (100, 250, 70),
        (10, 120, 40),
    ] {
        // Neither peer goes below 100 ms, so at 10 ms it is their tick at 100 ms that counts.
        let peers_interval = interval.max(100);
        put(
            folder,
            "btop/btop.conf",
            format!("shown_boxes = \"cpu\"\nupdate_ms = {peers_interval}"),
        );
        let ours = format!("$K --no-processes -I {interval}");
        let mut contenders = vec![
            contender(
                "btop, CPU box only",
                format!("{config} btop"),
                peers_interval,
            ),
            contender("k10top --no-processes", ours.clone(), interval),
        ];
        if interval == 100 && width == 120 {
            let recording = format!("{ours} --force --record {}/r", folder.display());
            contenders.push(contender("k10top, recording", recording, interval));
            contenders.push(contender("htop", format!("{config} htop -d 1"), interval));
            contenders.push(the_limit(interval, ""));
        }
        table(
            &format!("dashboard, {interval} ms, {width}x{height}"),
            (width, height),
            1,
            &contenders,
        );
    }
}

fn stat(folder: &Path) {
    let out = folder.join("out").display().to_string();
    for interval in [100, 10, 1000] {
        let perf = format!("perf stat -a -A -x, -I {interval} -e {SOFTWARE_EVENTS} -o {out}");
        let ours = |format: &str| format!("$K stat -P os -I {interval} --format {format} -o {out}");
        let mut contenders = vec![
            contender("perf stat -a -A -x,", perf, interval),
            contender("json", ours("json"), interval),
        ];
        if interval == 100 {
            for format in ["table", "csv", "prometheus"] {
                contenders.push(contender(format, ours(format), interval));
            }
            let recording = format!("{} --force --record {out}.gz", ours("json"));
            contenders.push(contender("json, recording", recording, interval));
        }
        contenders.push(the_limit(interval, &format!(">{out}")));
        table(&format!("stat, {interval} ms"), (120, 40), 1, &contenders);
    }
}

fn run() {
    println!("\n| | perf stat, ms | k10top, ms | ratio |\n|---|--:|--:|--:|");
    for (name, peer, ours) in [
        (
            "200 runs of `true`",
            "perf stat -r 200 true",
            "$K run -P os -r 200 -- true",
        ),
        (
            "start, count `true`, end",
            "perf stat true",
            "$K stat -- true",
        ),
    ] {
        let times = seconds(&[peer, ours], 7);
        println!(
            "| {name} | {:.1} | {:.1} | {:.2} |",
            1e3 * times[0],
            1e3 * times[1],
            times[1] / times[0]
        );
    }
}

fn large() {
    println!(
        "\n| scripted CPUs, 100 ms | dashboard at 200x50, µs a CPU | slowest key, ms | peak MB \
         | stat json, µs a CPU |\n|--:|--:|--:|--:|--:|"
    );
    for cpus in [2, 64, 256, 1024] {
        let machine = Machine::zen4(cpus);
        let screen = on_terminal(&format!("{machine} -I 100"), 100, (200, 50));
        let json = on_terminal(
            &format!("{machine} stat --format json -o /dev/null -I 100"),
            100,
            (200, 50),
        );
        println!(
            "| {cpus} | {:.1} | {:.1} | {:.1} | {:.1} |",
            screen.microseconds / f64::from(cpus),
            slowest_key(&format!("{machine} -I 10")),
            screen.peak_kb / 1024.0,
            json.microseconds / f64::from(cpus)
        );
    }
    let machine = Machine::zen4(2);
    let costs = in_turns(&["-P ipc", "-e r76,rc0,rc1"], |options| {
        let (_, first_ms) = first_frame(&format!("{machine} {options}"), (120, 40));
        Cost {
            first_ms,
            ..Cost::default()
        }
    });
    println!(
        "\nFirst frame: {:.1} ms with a preset and the chip's table, {:.1} ms with raw codes",
        costs[0].first_ms, costs[1].first_ms
    );
}

fn main() {
    let mut parts: Vec<String> = std::env::args()
        .skip(1)
        .filter(|argument| argument != "--bench")
        .collect();
    if let [option, milliseconds] = parts.as_slice()
        && option == "--limit"
    {
        limit::run(Duration::from_millis(milliseconds.parse().unwrap()));
    }
    if parts.is_empty() {
        parts = ["processes", "dashboard", "stat", "run", "large", "files"]
            .map(String::from)
            .into();
    }
    let folder = tempfile::tempdir().unwrap();
    for part in parts {
        match part.as_str() {
            "processes" => processes::run(folder.path()),
            "dashboard" => dashboard(folder.path()),
            "stat" => stat(folder.path()),
            "run" => run(),
            "large" => large(),
            "files" => files::run(folder.path()),
            _ => panic!("there is no part '{part}'"),
        }
    }
}
