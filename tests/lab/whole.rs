//! A target is counted whole, or its values say what is missing. The kernel's accounting gives the
//! right values.

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::model::{NOBODY, public_copy};
use crate::on;
use crate::support::pty::Pty;
use crate::support::{
    Background, Stream, eventually, json, near, number, ok, row, sh, stat, within, workload,
};

const SPIN: &str = "sh -c 'while :; do :; done'";

fn replay(path: &str) -> Stream {
    Stream::parse(&sh(&format!("$K replay {path} --format json")).out)
}

/// Swaps to the preset `usage` once the target is busy, and returns the target's row of that
/// preset's total.
fn after_a_swap(pty: &mut Pty, recording: &str) -> Value {
    let busy_samples = |preset: &str| {
        let stream = replay(recording);
        let samples = stream
            .of("sample")
            .into_iter()
            .filter(|sample| sample["preset"] == preset);
        samples
            .filter(|sample| row(sample, "target")["metrics"]["usage"].as_f64() > Some(50.0))
            .count()
    };
    pty.until("the busy target", |_| busy_samples("ipc") >= 1);
    pty.send("1");
    pty.until("the busy target after the swap", |_| {
        busy_samples("usage") >= 4
    });
    // The command is ended on the way out, and would lower the total.
    let total = replay(recording).total("usage", "target").clone();
    pty.send("q");
    pty.finish();
    total
}

/// A shell that runs `line` once k10top follows it.
fn shell_under_k10top(line: &str, recording: &str) -> (Background, Pty) {
    let script =
        format!("until [ -s {recording} ]; do sleep 0.1; done; sleep 0.5; {line}; sleep 100");
    let shell = Background::start(&format!("sh -c {}", shell_words::quote(&script)));
    let pty = Pty::start(
        &format!("$K -I 300ms --record {recording} -p {}", shell.pid()),
        (100, 30),
    );
    (shell, pty)
}

#[test]
fn a_swap_keeps_children_and_orphans() {
    on("-c k10 -w", || {
        let (_shell, mut pty) = shell_under_k10top(&format!("timeout 15 {SPIN}"), "/tmp/child");
        let total = after_a_swap(&mut pty, "/tmp/child");
        near(
            "a later child's usage",
            number(&total["metrics"]["usage"]),
            100.0,
            0.1,
        );
        assert!(total["status"].is_null(), "{total}");

        let line = format!("$K -I 300ms --record /tmp/orphan -- sh -c \"({SPIN} &); sleep 100\"");
        let total = after_a_swap(&mut Pty::start(&line, (100, 30)), "/tmp/orphan");
        near(
            "an orphan's usage",
            number(&total["metrics"]["usage"]),
            100.0,
            0.1,
        );
        assert!(total["status"].is_null(), "{total}");

        // This orphan is gone from the tree before k10top looks, so no new counter finds it.
        let (_shell, mut pty) = shell_under_k10top(&format!("(timeout 15 {SPIN} &)"), "/tmp/lost");
        let total = after_a_swap(&mut pty, "/tmp/lost");
        near(
            "a lost orphan's usage",
            number(&total["metrics"]["usage"]),
            100.0,
            0.1,
        );
        if total["status"]["task_clock_ns"].is_null() {
            let seen = number(&total["counts"]["task_clock_ns"]) / 1e9;
            near(
                "its counted time",
                seen,
                number(&total["seconds"]["task_clock_ns"]),
                0.1,
            );
        }
    });
}

#[test]
fn a_chain_of_short_threads_is_followed() {
    let workload = workload();
    on("-c k10 -w", || {
        let chain = Background::start(&format!("{workload} chain"));
        for _ in 0..3 {
            let stream = stat(&format!("-p {} -I 300ms -n 6", chain.pid()));
            near(
                "usage",
                number(&stream.total("ipc", "target")["metrics"]["usage"]),
                100.0,
                0.2,
            );
            let last = stream.rows("target")[5];
            assert!(last["status"].is_null(), "{last}");
            near("ipc", number(&last["metrics"]["ipc"]), 1.5, 0.02);
        }
    });
}

#[test]
fn a_setuid_program_is_counted_or_known_to_be_missing() {
    let workload = workload();
    on("-c k10 -w", || {
        ok(&format!(
            "install -m 4755 {workload} /tmp/setuid; install {workload} /tmp/plain"
        ));
        let under_sudo = "SUDO_UID=65534 SUDO_GID=65534 $K".to_owned();
        for (k10top, may_trace) in [
            (under_sudo, true),
            (format!("{NOBODY} {}", public_copy()), false),
        ] {
            let ran = sh(&format!(
                "{k10top} stat -I 300ms --format json -- env /tmp/setuid spin 2000 2>&1"
            ));
            let lines: Vec<&str> = ran
                .out
                .lines()
                .filter(|line| line.starts_with('{'))
                .collect();
            let stream = Stream::parse(&lines.join("\n"));
            let total = stream.total("ipc", "target");
            let cpu_seconds = number(&total["metrics"]["usage"]) / 100.0
                * number(&stream.of("total")[0]["interval"]);
            near("CPU time", cpu_seconds, 2.0, 0.1);
            assert!(
                total["status"]["instructions"].is_string()
                    && ran.out.contains("k10top: the counters missed")
            );
            // Root opens the counters again, on the program that shook them off.
            let later = stream.rows("target")[4];
            assert_eq!(
                later["status"]["instructions"].is_null(),
                may_trace,
                "{later}"
            );
            assert_eq!(
                later["counts"]["instructions"].is_number(),
                may_trace,
                "{later}"
            );

            let run = |last: &str| {
                let command = format!("sh -c '/tmp/plain spin 100; /tmp/{last} spin 200'");
                json(&format!(
                    "{k10top} run -P ipc -r 2 --format json -- {command}"
                ))
            };
            assert!(run("plain")["results"][0]["status"]["instructions"].is_null());
            let short = run("setuid");
            assert_eq!(short["results"][0]["status"]["instructions"], "partial");
            assert!(short["warnings"].to_string().contains("setuid"), "{short}");
        }
    });
}

#[test]
fn a_cgroup_is_followed_through_a_restart_and_a_move() {
    for chip in ["k10", "alderlake"] {
        on(&format!("-c {chip} -w"), || {
            let folder = "/sys/fs/cgroup/svc";
            ok(&format!("mkdir {folder}"));
            let spinner = Background::spinner(1);
            let enter = format!(
                "mkdir {folder}; echo {} >{folder}/cgroup.procs",
                spinner.pid()
            );
            let mut k10top =
                Background::start("$K stat --cgroup svc -I 300ms -n 10 --format json -o /tmp/out");
            eventually("a sample", || {
                std::fs::read_to_string("/tmp/out").is_ok_and(|out| out.contains("sample"))
            });
            // Stopped, k10top cannot find the new cgroup before anything has run in it.
            k10top.signal(Signal::SIGSTOP);
            ok(&format!("rmdir {folder}; {enter}; sleep 0.1"));
            k10top.signal(Signal::SIGCONT);
            assert_eq!(k10top.wait(), Some(0));
            let stream = Stream::parse(&ok("cat /tmp/out"));
            let last = stream.rows("target")[9];
            near(
                "usage after the restart",
                number(&last["metrics"]["usage"]),
                100.0,
                0.1,
            );
            assert!(last["status"].is_null(), "{last}");
            assert_eq!(stream.total("ipc", "target")["status"]["cycles"], "partial");
            assert!(
                stream.of("total")[0]["causes"]
                    .to_string()
                    .contains("the cgroup")
            );

            for cpu in [0, 3, 1, 0] {
                ok(&format!("taskset -pc {cpu} {}", spinner.pid()));
                let stream = stat("--cgroup svc -I 300ms -n 3");
                let total = stream.total("ipc", "target");
                near(
                    "usage after a move",
                    number(&total["metrics"]["usage"]),
                    100.0,
                    0.1,
                );
                near("ipc", number(&total["metrics"]["ipc"]), 1.5, 0.02);
                let on_its_cpu = stat("-I 500ms -n 1")
                    .total("ipc", &format!("cpu{cpu}"))
                    .clone();
                near(
                    "ghz",
                    number(&total["metrics"]["ghz"]),
                    number(&on_its_cpu["metrics"]["ghz"]),
                    0.05,
                );
                assert!(total["status"].is_null(), "{total}");
            }
        });
    }
}

#[test]
fn run_counts_orphans_and_keeps_meanings_apart() {
    on("-c piledriver -w", || {
        let command =
            "sh -c '(dd if=/dev/zero of=/dev/null bs=32M count=1 2>/dev/null &); sleep 1'";
        let expected = number(&json(&format!(
            "perf stat -x, -e page-faults {command} 2>&1 | cut -d, -f1"
        )));
        let result = &json(&format!("$K run -P os -r 1 --format json -- {command}"))["results"][0];
        near(
            "page faults",
            number(&result["counts"]["page_faults"]["mean"]),
            expected,
            0.02,
        );

        let metrics = |options: &str| {
            json(&format!("$K run {options} -r 2 --format json -- seq 9999"))["results"][0]["metrics"].clone()
        };
        let both = metrics("-P dc-miss,dc-activity");
        for (preset, key) in [
            ("dc-miss", "dc_hit_pct"),
            ("dc-activity", "dc-activity:dc_hit_pct"),
        ] {
            let alone = number(&metrics(&format!("-P {preset}"))["dc_hit_pct"]["mean"]);
            near(key, number(&both[key]["mean"]), alone, 0.02);
        }
        for (name, event) in [("one", "rc0"), ("two", "rc2")] {
            let events = format!("[events]\nx = '{event}'\ncycles = 'cycles'");
            let text = format!(
                "name = '{name}'\n{events}\n[[metric]]\nname = 'rate'\nformula = 'x / cycles'"
            );
            std::fs::write(format!("/tmp/{name}.toml"), text).unwrap();
        }
        let users = metrics("--preset-file /tmp/one.toml --preset-file /tmp/two.toml -P one,two");
        near("the first", number(&users["rate"]["mean"]), 1.5, 0.02);
        near("the second", number(&users["two:rate"]["mean"]), 0.28, 0.02);
    });
}

/// The target's task clock over all presets, in nanoseconds, and whether any of it has a status.
fn counted_time(stream: &Stream) -> (f64, bool) {
    let totals = stream.of("total");
    let targets = || totals.iter().map(|total| row(total, "target"));
    let time = targets()
        .filter_map(|target| target["counts"]["task_clock_ns"].as_f64())
        .sum();
    (
        time,
        targets().any(|target| target["status"]["task_clock_ns"].is_string()),
    )
}

/// What an exit hides from the counters, in nanoseconds, by a shell loop of 1,500 `true`. That loop
/// has no status.
fn allowance_for_an_exit(workload: &str) -> f64 {
    // The workload is static, and so starts several times sooner under emulation than the system's
    // `true`.
    let script = format!(
        "i=0; while [ $i -lt 1500 ]; do {workload}; i=$((i+1)); done; cat /proc/$$/stat >/tmp/stat"
    );
    let stream = stat(&format!("-o /dev/stdout -- sh -c '{script}'"));
    assert!(
        stream
            .rows("target")
            .iter()
            .all(|row| row["status"]["task_clock_ns"].is_null()),
        "{:?}",
        stream.lines
    );
    let accounted = 1e7 * number(&json("awk '{print $14 + $15 + $16 + $17}' /tmp/stat"));
    ((accounted - counted_time(&stream).0) / 1500.0).max(0.0)
}

/// What the dashboard counted of a random tree of processes, and what the kernel accounted to it.
struct Tree {
    counted: f64,
    has_status: bool,
    accounted: f64,
    /// Of processes and threads.
    exits: usize,
}

fn newest_pid() -> usize {
    std::fs::read_to_string("/proc/loadavg")
        .unwrap()
        .split_whitespace()
        .last()
        .unwrap()
        .parse()
        .unwrap()
}

/// Odd seeds are launched, and even ones followed with `-p`. `keys` are pressed at random until the
/// tree has ended.
fn count_tree(workload: &str, seed: u64, keys: &[u8]) -> Tree {
    ok("rm -f /tmp/times /tmp/tree");
    let first_id = newest_pid();
    let tree = format!("{workload} tree {seed} /tmp/times");
    let gate = "until [ -s /tmp/tree ]; do sleep 0.1; done; sleep 0.5";
    let running = seed
        .is_multiple_of(2)
        .then(|| Background::start(&format!("sh -c '{gate}; exec {tree}'")));
    let target = running.as_ref().map_or(format!("-- {tree}"), |running| {
        format!("-p {}", running.pid())
    });
    let mut pty = Pty::start(
        &format!("$K -I 100ms --record /tmp/tree {target}"),
        (80, 24),
    );
    pty.see("q quit");
    let mut random = seed;
    while !pty.process.has_ended() {
        random = random
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        pty.send([keys[(random >> 33) as usize % keys.len()]]);
        pty.pump_for(1 + (random >> 50) % 12, 30);
    }
    let exits = newest_pid() - first_id;
    let times: Vec<f64> = ok("cat /tmp/times")
        .lines()
        .map(|line| line.parse().unwrap())
        .collect();
    let (counted, has_status) = counted_time(&replay("/tmp/tree"));
    Tree {
        counted,
        has_status,
        accounted: times.iter().sum(),
        exits,
    }
}

#[test]
fn random_trees_under_random_swaps_are_counted_whole() {
    let workload = workload();
    // With more emulated CPUs than real ones, an exit costs several times more in a busy tree than
    // in the loop.
    on("-c k10 -w -n 2", || {
        let allowance = allowance_for_an_exit(&workload);
        println!("allowance for an exit: {:.0} us", allowance / 1e3);
        for seed in 1..=8 {
            // `t` swaps nothing, so nothing can be missed. A swap may miss a process that starts at
            // that moment.
            for (keys, may_miss) in [(&b"t"[..], false), (b"123456789", true)] {
                let Tree {
                    counted,
                    has_status,
                    accounted,
                    exits,
                } = count_tree(&workload, seed, keys);
                let share = counted / accounted;
                println!(
                    "seed {seed}, swaps {may_miss}: {share:.3} of {accounted:.2e} ns, {exits} exits, status {has_status}"
                );
                let margin = 0.03 * accounted + exits as f64 * allowance;
                assert!(may_miss || !has_status);
                within(
                    "counted time",
                    has_status || counted >= accounted - margin,
                    share,
                );
                within("counted time", counted <= accounted + margin, share);
            }
        }
    });
}
