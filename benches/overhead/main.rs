//! `cargo bench [-- PART…]`: k10top and its peers as whole processes at their real pace, in turns.
//!
//! The parts are `dashboard`, `stat`, `run`, `large` and `files`. It needs btop, htop, perf and jq, and the right to
//! count CPUs. `docs/overhead.md` has the method and the results.

#[path = "../../tests/support/mod.rs"]
mod support;

mod files;
mod limit;
mod measure;

use std::path::Path;

use clap::Parser;
use measure::{Cost, in_turns, on_terminal, seconds};
use support::scripted::{machinery, one_busy, put, zen4};

const SOFTWARE: &str = "context-switches,cpu-migrations,page-faults";

fn print(name: &str, cost: &Cost, peer: &Cost) {
    let Cost { microseconds, bytes, peak_kb, first_ms } = cost;
    let (time, output, memory) = (microseconds / peer.microseconds, bytes / peer.bytes, peak_kb / peer.peak_kb);
    println!(
        "| {name} | {microseconds:.0} | {time:.2} | {bytes:.0} | {output:.2} | {:.1} | {memory:.2} | {first_ms:.1} |",
        peak_kb / 1024.0
    );
}

/// The first line is the peer that the ratios are to.
fn table(title: &str, interval: u64, size: (u16, u16), lines: &[(&str, String)]) {
    println!(
        "\n| {title} | µs a tick | ratio | bytes a tick | ratio | peak MB | ratio | first frame, ms |\n|---|--:|--:|--:|--:|--:|--:|--:|"
    );
    let costs = in_turns(lines.len(), |at| on_terminal(&lines[at].1, interval, size));
    lines.iter().zip(&costs).for_each(|(line, cost)| print(line.0, cost, &costs[0]));
}

fn dashboard(folder: &Path, this: &str) {
    for (interval, size) in [(100, (120, 40)), (1000, (120, 40)), (100, (80, 24)), (100, (250, 70)), (10, (120, 40))] {
        // Neither peer goes below 100 ms, so at 10 ms it is their tick at 100 ms that counts.
        put(folder, "btop/btop.conf", format!("shown_boxes = \"cpu\"\nupdate_ms = {}", interval.max(100)));
        let config = format!("XDG_CONFIG_HOME={}", folder.display());
        let mut lines = vec![
            ("btop, CPU box only", format!("TICK={} {config} btop", interval.max(100))),
            ("k10top", format!("$K -I {interval}")),
        ];
        if (interval, size) == (100, (120, 40)) {
            lines.push(("k10top, recording", format!("$K -I {interval} --force --record {}/r", folder.display())));
            lines
                .extend([("htop", format!("{config} htop -d 1")), ("the limit", format!("{this} --limit {interval}"))]);
        }
        table(&format!("dashboard, {interval} ms, {}x{}", size.0, size.1), interval, size, &lines);
    }
}

fn stat(folder: &Path, this: &str) {
    for interval in [100, 10, 1000] {
        let (out, ours) = (folder.join("out").display().to_string(), format!("$K stat -P os -I {interval}"));
        let mut lines =
            vec![("perf stat -a -A -x,", format!("perf stat -a -A -x, -I {interval} -e {SOFTWARE} -o {out}"))];
        let formats = if interval == 100 { &["json", "table", "csv", "prometheus"][..] } else { &["json"] };
        lines.extend(formats.iter().map(|&format| (format, format!("{ours} --format {format} -o {out}"))));
        lines.extend(
            (interval == 100)
                .then(|| ("json, recording", format!("{ours} --format json -o {out} --force --record {out}.gz"))),
        );
        lines.push(("the limit", format!("{this} --limit {interval} >{out}")));
        table(&format!("stat, {interval} ms"), interval, (120, 40), &lines);
    }
}

fn run() {
    let pairs = [
        ("200 runs of `true`", "perf stat -r 200 true", "$K run -P os -r 200 -- true"),
        ("start, count `true`, end", "perf stat true", "$K stat -- true"),
    ];
    println!("\n| | perf stat, ms | k10top, ms | ratio |\n|---|--:|--:|--:|");
    for (name, peer, ours) in pairs {
        let times = seconds(&[peer, ours], 7);
        println!("| {name} | {:.1} | {:.1} | {:.2} |", 1e3 * times[0], 1e3 * times[1], times[1] / times[0]);
    }
}

fn large(folder: &Path, this: &str) {
    println!(
        "\n| scripted CPUs, 100 ms | dashboard at 200x50, µs a CPU | slowest key, ms | peak MB | stat json, µs a CPU |\n|--:|--:|--:|--:|--:|"
    );
    for cpus in [2, 64, 256, 1024] {
        let root = folder.join(cpus.to_string());
        zen4(&root, cpus);
        let line = format!("{this} --scripted {}", root.display());
        let [screen, json] = ["", "stat --format json -o /dev/null"]
            .map(|options| on_terminal(&format!("{line} {options} -I 100"), 100, (200, 50)));
        let (key, each) =
            (measure::slowest_key(&format!("{line} -I 10")), |cost: &Cost| cost.microseconds / f64::from(cpus));
        println!("| {cpus} | {:.1} | {key:.1} | {:.1} | {:.1} |", each(&screen), screen.peak_kb / 1024.0, each(&json));
    }
    let lines = ["-P ipc", "-e r76,rc0,rc1"]
        .map(|options| format!("{this} --scripted {} {options}", folder.join("2").display()));
    let first = |at: usize| Cost { first_ms: measure::first_frame(&lines[at], (120, 40)).1, ..Cost::default() };
    let costs = in_turns(2, first);
    println!(
        "\nFirst frame: {:.1} ms with a preset and the chip's table, {:.1} ms with raw codes",
        costs[0].first_ms, costs[1].first_ms
    );
}

fn main() -> std::process::ExitCode {
    let arguments: Vec<String> = std::env::args().filter(|argument| argument != "--bench").collect();
    match arguments.get(1).map(String::as_str) {
        Some("--limit") => limit::run(arguments[2].parse().unwrap()),
        Some("--scripted") => {
            return k10top::commands::execute(
                Parser::parse_from(&arguments[2..]),
                &machinery(arguments[2].as_ref(), one_busy),
            )
            .into();
        }
        _ => {}
    }
    let (folder, this) = (tempfile::tempdir().unwrap(), std::env::current_exe().unwrap().display().to_string());
    let wanted = |part: &str| arguments.len() == 1 || arguments.iter().any(|argument| argument == part);
    wanted("dashboard").then(|| dashboard(folder.path(), &this));
    wanted("stat").then(|| stat(folder.path(), &this));
    wanted("run").then(run);
    wanted("large").then(|| large(folder.path(), &this));
    wanted("files").then(|| files::run(folder.path(), &this));
    std::process::ExitCode::SUCCESS
}
