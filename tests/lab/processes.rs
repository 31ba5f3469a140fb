//! Processes and threads: their counts against the lab's rates, and their times against the
//! kernel's.

use serde_json::Value;

use crate::model::{NOBODY, public_copy, stat_as_nobody};
use crate::on;
use crate::support::pty::Pty;
use crate::support::{
    Background, Stream, eventually, near, number, ok, row, stat, within, workload,
};

/// It spins on cpu1 under that name, and retires so many instructions a million cycles.
fn spinner_with_ipc(name: &str, rate: u32) -> Background {
    ok(&format!("ln -sf /bin/sh /tmp/{name}"));
    let spinner = Background::start(&format!(
        "taskset -c 1 /tmp/{name} -c 'echo \"rate self 0xc0 * {rate}\" >/proc/k10lab; \
         : >/tmp/{name}.began; while :; do :; done'"
    ));
    eventually("it has its rate", || {
        std::fs::exists(format!("/tmp/{name}.began")).unwrap()
    });
    spinner
}

/// Its user and system time so far, in hundredths of a second.
fn cpu_ticks(process: &Background) -> f64 {
    let stat = process.proc("stat");
    let times = stat.split(' ').skip(13).take(2);
    times.map(|ticks| ticks.parse::<f64>().unwrap()).sum()
}

fn total_of<'a>(stream: &'a Stream, process: &Background) -> &'a Value {
    row(stream.of("total")[0], &format!("pid{}", process.pid()))
}

fn rows(sheet: &Value) -> &Vec<Value> {
    sheet["rows"].as_array().unwrap()
}

#[test]
fn two_spinners_on_one_cpu_have_their_own_ipc_and_keys_change_their_columns() {
    for chip in ["k10", "zen4", "raptorlake"] {
        on(&format!("-c {chip} -w"), || {
            let slow = spinner_with_ipc("slow", 500_000);
            let quick = spinner_with_ipc("quick", 3_000_000);
            // An emulated switch takes some 20 µs, at the rate of the thread that leaves. That is
            // 3% of the slow one's instructions at the usual 4 ms between switches.
            ok("echo 20 >/proc/sys/kernel/sched_rr_timeslice_ms");
            ok(&format!(
                "chrt -r -p 1 {}; chrt -r -p 1 {}",
                slow.pid(),
                quick.pid()
            ));
            let stream = stat("--by process -d 2s");
            for (spinner, ipc) in [(&slow, 0.5), (&quick, 3.0)] {
                let total = total_of(&stream, spinner);
                near("IPC", number(&total["metrics"]["ipc"]), ipc, 0.03);
                near("usage", number(&total["metrics"]["usage"]), 50.0, 0.1);
                near("queued", number(&total["metrics"]["queued_pct"]), 50.0, 0.1);
                assert!(total["status"].is_null(), "{total}");
            }

            let mut pty = Pty::start("$K", (100, 30));
            pty.until("the slow one's IPC", |pty| {
                pty.line(" slow ").contains("▼0.5")
            });
            for (key, column) in [("3", "IC MPKI"), ("4", "L2 MPKI"), ("5", "")] {
                let before = pty.line("blocked in");
                pty.send(key);
                pty.until("another column with a figure", |pty| {
                    let (headings, line) = (pty.line("blocked in"), pty.line(" quick "));
                    headings != before && headings.contains(column) && line.contains('.')
                });
            }
        });
    }
}

#[test]
fn a_spinner_that_never_switches_has_its_counts_from_the_first_sample() {
    on("-c zen2 -w", || {
        let spinner = spinner_with_ipc("alone", 500_000);
        ok(&format!("chrt -f -p 1 {}", spinner.pid()));
        for options in ["", "-C 1"] {
            let stream = stat(&format!("--by process -n 1 -I 300ms {options}"));
            let metrics = &total_of(&stream, &spinner)["metrics"];
            near("IPC", number(&metrics["ipc"]), 0.5, 0.03);
            within("usage", number(&metrics["usage"]) > 85.0, metrics);
        }
    });
}

#[test]
fn short_commands_are_named_and_short_threads_have_their_own_counts() {
    let workload = workload();
    on("-c zen2 -w", || {
        ok(&format!(
            "cp {workload} /tmp/brief; cp {workload} /tmp/pool"
        ));
        let script = "sh -c 'i=0; while [ $i -lt 1500 ]; do /tmp/brief; i=$((i+1)); done'";
        for (scope, whole, cpus) in [("-a", "all", 4.0), ("", "target", 1.0)] {
            let stream = Stream::parse(&ok(&format!(
                "$K stat --by process {scope} --pin 1 --format json -o /dev/stdout -- {script}"
            )));
            let total = stream.of("total")[0];
            let usage = |id: &str| number(&row(total, id)["metrics"]["usage"]);
            let rest = usage("rest") / (cpus * usage(whole));
            println!("rest of {whole}: {rest:.3} of the busy time");
            within("rest", rest < 0.1, total);
            near(
                "commands",
                number(&row(total, "name:brief")["processes"]),
                1500.0,
                0.01,
            );
        }

        let pool = Background::start("/tmp/pool faults 200");
        let stream = stat("--by thread --top 1000 -P os -d 1500ms");
        let is_whole_toucher = |row: &&Value| {
            row["name"] == "toucher"
                && row["pid"] == pool.pid()
                && (200.0..210.0).contains(&number(&row["counts"]["page_faults"]))
        };
        let total = rows(stream.of("total")[0]);
        let named = total.iter().filter(|row| row["name"] == "toucher").count();
        // The first and the last may have been cut by the start and the end.
        let whole = total.iter().filter(is_whole_toucher).count();
        assert!(named >= 10 && whole + 2 >= named, "{total:?}");
    });
}

#[test]
fn a_user_has_the_kernels_times_and_calls_with_or_without_the_right_to_trace() {
    let workload = workload();
    on("-c no-pmu", || {
        ok(&format!("cp {workload} /tmp/locker"));
        let locker = Background::start(&format!("{NOBODY} /tmp/locker lock 4"));
        let reader = Background::start(&format!(
            "{NOBODY} sh -c 'exec dd bs=1 of=/dev/null status=none' < <(while sleep 0.05; do echo; done)"
        ));
        let of_root = Background::start("/tmp/locker lock 2");
        for scope in [0, 1] {
            ok(&format!("echo {scope} >/proc/sys/kernel/yama/ptrace_scope"));
            let stream = stat_as_nobody("--by process --top 100 -d 3s");
            assert_eq!(total_of(&stream, &locker)["blocked_in"], "futex");
            assert_eq!(total_of(&stream, &reader)["blocked_in"], "read");
            assert!(total_of(&stream, &of_root)["blocked_in"].is_null());
            let metrics = &total_of(&stream, &locker)["metrics"];
            let usage = number(&metrics["usage"]);
            // Its four threads share that alike.
            let waits = number(&metrics["blocked_pct"]) + number(&metrics["queued_pct"]);
            near("waits", waits, 100.0 - usage / 4.0, 0.05);
        }
        assert!(!ok("dmesg").contains("ptrace"), "Yama logs each refusal");

        // It only runs while it is watched, so that k10top and the kernel tell of the same time.
        let pid = locker.pid();
        ok(&format!("kill -STOP {pid}; sleep 0.2"));
        let before = cpu_ticks(&locker);
        let stream = stat_as_nobody(&format!(
            "-a --by process -- sh -c 'kill -CONT {pid}; sleep 3; kill -STOP {pid}; sleep 0.2'"
        ));
        let usage = number(&total_of(&stream, &locker)["metrics"]["usage"]);
        let ticks = usage * number(&stream.of("total")[0]["interval"]);
        near("CPU time", ticks, cpu_ticks(&locker) - before, 0.02);

        let stream = stat_as_nobody("-P usage -d 1s");
        let metrics = &stream.total("usage", "all")["metrics"];
        let parts = number(&metrics["user_pct"]) + number(&metrics["system_pct"]);
        near("user and system", parts, number(&metrics["usage"]), 1e-6);
        assert!(
            metrics["iowait_pct"] == 0.0 && metrics["steal_pct"] == 0.0,
            "{metrics}"
        );
    });
}

#[test]
fn a_storm_of_switches_pauses_the_counts_until_they_are_asked_for() {
    let workload = workload();
    // In a guest the limit is 500 a second, which even an emulated CPU passes.
    on("-c zen2 -g", || {
        let mut pty = Pty::start("$K", (100, 30));
        pty.see("Processes");
        let storm = Background::start(&format!("taskset -c 1 {workload} pingpong 100000000"));
        pty.see("paused: too many context switches");
        assert!(pty.line("cpu1 ").contains("1.50") && pty.line("workload").contains('–'));
        pty.send("w");
        pty.until("the counts", |pty| pty.line("workload").contains(" 1.50 "));
        pty.press("w", "paused: too many context switches");
        drop(storm);
        pty.until("the end of the pause", |pty| !pty.text().contains("paused"));

        // While k10top is stopped, nobody empties the ring.
        let _storm = Background::start(&format!("taskset -c 1 {workload} pingpong 100000000"));
        pty.send("w+++");
        pty.until("the counts", |pty| pty.line("workload").contains(" 1.50 "));
        ok(&format!(
            "kill -STOP {0}; sleep 2; kill -CONT {0}",
            pty.process.pid()
        ));
        pty.see("partial: records of context switches were lost");
    });
}

#[test]
fn the_capability_alone_names_no_hidden_process_of_another_user() {
    let workload = workload();
    on("-c zen2 -w", || {
        ok(&format!(
            "cp {workload} /tmp/secret; cp {workload} /tmp/own; setcap cap_perfmon=ep {}",
            public_copy()
        ));
        let forever = |program: &str| format!("sh -c 'while :; do {program}; done'");
        let _secret = Background::start(&forever("/tmp/secret"));
        let _own = Background::start(&format!("{NOBODY} {}", forever("/tmp/own")));
        let names = || {
            ok(&format!(
                "{NOBODY} /tmp/k10top stat --by process --top 999 -n 2 --format csv"
            ))
        };

        // `/proc` shows this user the one that runs at a tick, and no more.
        let visible = names();
        assert!(
            visible.contains(",name:own,") && !visible.contains(",name:secret,"),
            "{visible}"
        );
        ok("mount -o remount,hidepid=2 /proc");
        let hidden = names();
        assert!(
            hidden.contains(",name:own,") && !hidden.contains("secret"),
            "{hidden}"
        );
    });
}
