//! What real machines do to a monitor.

use serde_json::Value;

use crate::model::{NOBODY, only_the_watchdog_counts, public_copy};
use crate::on;
use crate::support::pty::Pty;
use crate::support::{Background, Stream, near, number, ok, refused, sh, stat, within};

/// The statuses of a value from sample to sample, without repeats.
fn course<'a>(rows: &[&'a Value], name: &str) -> Vec<&'a str> {
    let mut statuses: Vec<&str> = rows
        .iter()
        .map(|row| row["status"][name].as_str().unwrap_or("ok"))
        .collect();
    statuses.dedup();
    statuses
}

#[test]
fn unplugged_cpus_give_a_gap_and_then_right_values() {
    on("-c zen2 -w", || {
        let plug =
            |cpu: u32, on: u32| format!("echo {on} >/sys/devices/system/cpu/cpu{cpu}/online");
        for backend in ["perf", "msr"] {
            ok(&format!("{}; {}", plug(1, 0), plug(2, 0)));
            let spin = "timeout 2.5 taskset -c 1 sh -c \"while :; do :; done\"; true";
            // cpu3 goes and comes between two ticks.
            let script = format!(
                "sleep 1.1; {}; {}; {}; {}; {spin}",
                plug(3, 0),
                plug(3, 1),
                plug(1, 1),
                plug(2, 1)
            );
            let stream = stat(&format!(
                "--backend {backend} -a -I 1s -o /dev/stdout -- sh -c '{script}'"
            ));
            assert_eq!(course(&stream.rows("cpu1"), "cycles"), ["offline", "ok"]);
            assert_eq!(course(&stream.rows("cpu0"), "cycles"), ["ok"]);
            assert!(
                backend == "msr"
                    || course(&stream.rows("cpu3"), "cycles") == ["ok", "offline", "ok"],
                "{:?}",
                stream.rows("cpu3")
            );
            assert_eq!(stream.total("ipc", "all")["status"]["cycles"], "partial");
            near(
                "after its return",
                number(&stream.total("ipc", "cpu1")["metrics"]["ipc"]),
                1.5,
                0.02,
            );
            let script = format!(
                "sleep 0.6; {}; sleep 0.6; {}; sleep 1.5",
                plug(2, 0),
                plug(2, 1)
            );
            let stream = stat(&format!(
                "--backend {backend} -a -I 200ms -o /dev/stdout -- sh -c '{script}'"
            ));
            let statuses = course(&stream.rows("cpu2"), "cycles");
            assert!(
                statuses.starts_with(&["ok", "offline"])
                    && statuses.ends_with(&["ok"])
                    && only_the_watchdog_counts(),
                "{statuses:?}"
            );
        }
    });
}

#[test]
fn a_pinned_user_costs_columns_and_never_a_wrong_number() {
    on("-c k10 -w", || {
        let _spinner = Background::spinner(1);
        let pin = |events: &str| format!("perf stat -o /dev/null -a -e {events} sleep 2");
        let script = format!(
            "sleep 1; {}; {}; sleep 1.5",
            pin("rc2:D"),
            pin("rc2:D,rc3:D,rc4:D")
        );
        let stream = Stream::parse(&ok(&format!(
            "({} &); sleep 1; $K stat --format json -a -I 200ms -o /dev/stdout -- sh -c '{script}'",
            pin("rc2:D")
        )));
        let rows = stream.rows("cpu1");
        for ipc in rows.iter().filter_map(|row| row["metrics"]["ipc"].as_f64()) {
            near("ipc", ipc, 1.5, 0.066);
        }
        assert!(rows.iter().any(|row| row["status"]["ipc"] == "no-slot"));
        assert!(
            rows.iter()
                .any(|row| row["status"]["uops_per_cycle"] == "no-slot"
                    && row["metrics"]["ipc"].is_number()),
            "it made do with fewer"
        );
        assert!(
            rows[rows.len() - 2]["metrics"]["uops_per_cycle"].is_number(),
            "it recovered"
        );
    });
}

#[test]
fn each_privilege_gets_what_it_can_and_the_remedy() {
    on("-c k10 -w", || {
        let user = format!("{NOBODY} {}", public_copy());
        for (level, cpus, mode) in [
            (-1, "ipc", "all"),
            (0, "ipc", "all"),
            (1, "usage", "all"),
            (2, "usage", "user"),
            (3, "usage", ""),
        ] {
            ok(&format!("sysctl kernel.perf_event_paranoid={level}"));
            let ran = sh(&format!("{user} stat --format json -n 1 -I 100"));
            assert_eq!(Stream::parse(&ran.out).of("total")[0]["preset"], cpus);
            assert_eq!(
                ran.err.contains(&format!("perf_event_paranoid is {level}")),
                cpus == "usage",
                "{ran:?}"
            );
            let result = sh(&format!("{user} run -r 1 -P ipc --format json -- true"));
            assert!(
                if mode.is_empty() {
                    result.code == 125
                } else {
                    result.out.contains(&format!(r#""mode":"{mode}""#))
                },
                "{level}: {result:?}"
            );
        }
        let perfmon = format!(
            "{NOBODY} --inh-caps +perfmon --ambient-caps +perfmon /tmp/k10top stat -P ipc -n 1 -I 50"
        );
        refused(
            &perfmon,
            1,
            &["CAP_PERFMON is not enough", "perf_event_paranoid=2"],
        );
        ok(&format!("sysctl kernel.perf_event_paranoid=2; {perfmon}"));

        let ran = sh("prlimit --nofile=30 $K stat --format json -n 1 -I 100");
        assert!(
            ran.code == 1
                && ran.err.contains("ulimit")
                && Stream::parse(&ran.out).rows("cpu0")[0]["counts"]["cycles"].is_number(),
            "{ran:?}"
        );
        assert_eq!(
            Stream::parse(&ran.out).rows("cpu3")[0]["status"]["cycles"],
            "error"
        );
        for options in [
            "",
            "--backend msr -P os,ipc",
            "-P ipc,dispatch-stalls",
            "-- sleep 1",
        ] {
            let with_limit = |limit: &str| {
                sh(&format!(
                    "prlimit --nofile={limit} $K stat -n 6 -I 20 {options}"
                ))
            };
            let mut complaints = (10..30)
                .rev()
                .map(|limit| with_limit(&limit.to_string()).err);
            let refusal = complaints
                .find(|complaint| complaint.contains("the counters need"))
                .unwrap();
            let needed = refusal
                .split("ulimit -n ")
                .nth(1)
                .expect(&refusal)
                .split('`')
                .next()
                .unwrap();
            assert!(
                !with_limit(needed).err.contains("open files"),
                "{options}: {needed} are not enough"
            );
        }

        ok("mkdir /sys/fs/cgroup/one; echo 0 >/sys/fs/cgroup/one/cpuset.cpus");
        for confined in ["taskset -c 0", "echo $$ >/sys/fs/cgroup/one/cgroup.procs;"] {
            let stream = Stream::parse(&ok(&format!(
                "{confined} $K stat --format json -n 1 -I 100"
            )));
            assert!(stream.rows("cpu3")[0]["counts"]["cycles"].is_number());
        }
        ok("mkdir /sys/fs/cgroup/two; echo 0-1 >/sys/fs/cgroup/two/cpuset.cpus");
        for subcommand in ["stat", "run"] {
            let line = format!(
                "echo $$ >/sys/fs/cgroup/two/cgroup.procs; $K {subcommand} --pin 1,3 -- true"
            );
            refused(&line, 2, &["cpu3", "cpuset"]);
        }
        assert!(
            ok("taskset -c 0 $K stat --pin 1,3 -- grep allowed_list /proc/self/status")
                .contains("1,3")
        );
    });
}

#[test]
fn soak_spins_only_for_kernel_only_sets() {
    on("-c zen2 -n 2", || {
        let usage = |mode: &str| {
            number(
                &stat(&format!("--soak --mode {mode} -d 1s")).total("ipc", "all")["metrics"]["usage"],
            )
        };
        near("usage while soaking", usage("kernel"), 100.0, 0.1);
        let idle = usage("user");
        within("usage without", idle < 50.0, idle);
    });
}

#[test]
#[ignore = "takes ten minutes"]
fn a_long_run_with_swaps_and_hotplug_stays_flat() {
    on("-c zen2 -w", || {
        for backend in ["perf", "msr"] {
            let mut pty = Pty::start(&format!("$K --backend {backend} -I 10ms"), (100, 30));
            let start = std::time::Instant::now();
            let mut kilobytes = Vec::new();
            let mut descriptors = Vec::new();
            while start.elapsed().as_secs() < 300 {
                for (key, online) in "3456789012".chars().zip([0, 1].repeat(5)) {
                    pty.send(key.to_string());
                    ok(&format!(
                        "echo {online} >/sys/devices/system/cpu/cpu2/online"
                    ));
                    pty.pump_for(30, 10);
                }
                kilobytes.push(pty.process.status("RssAnon:"));
                descriptors.push(pty.process.descriptors());
                pty.bytes.clear();
            }
            println!("{backend}: {kilobytes:?} kB, {descriptors:?} descriptors");
            let last = kilobytes.len() - 1;
            assert!(
                kilobytes[last] <= kilobytes[last / 2] + 128
                    && descriptors[last] <= descriptors[last / 2]
            );
            pty.send("q");
            assert!(pty.finish() == Some(0) && only_the_watchdog_counts());
        }
    });
}
