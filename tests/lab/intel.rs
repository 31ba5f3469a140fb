//! What is particular to Intel's chips: kinds of core, sibling threads and the top-down register.

use crate::model::{NOBODY, WORK, public_copy, rate, set, stat_as_nobody};
use crate::on;
use crate::support::{Background, near, number, ok, stat};

fn switch_cpu(cpu: u32, state: u32) -> String {
    format!("echo {state} >/sys/devices/system/cpu/cpu{cpu}/online")
}

#[test]
fn a_chip_without_e_cores_counts_a_command_whole() {
    on("-c i5-12400 -w", || {
        for preset in ["ipc", "ic-miss", "l2-miss", "topdown"] {
            let options = format!("-P {preset} -- {WORK}");
            for stream in [
                stat(&format!("-o /dev/stdout {options}")),
                stat_as_nobody(&options),
            ] {
                let total = stream.total(preset, "target");
                assert!(
                    total["status"].as_object().is_none_or(|all| all.is_empty()),
                    "{total}"
                );
            }
        }
        for user in ["", NOBODY] {
            let k10top = format!("{user} {}", public_copy());
            let repeats = ok(&format!("{k10top} run -r 2 --format json -- {WORK}"));
            assert!(
                repeats.contains("l2_mpki") && !repeats.contains("partial"),
                "{repeats}"
            );
        }
    });
}

#[test]
fn a_hybrid_counts_a_command_on_both_kinds_and_a_late_cpu_as_its_own() {
    on("-c meteorlake -w", || {
        set("rate * 0xd1 0x80 5000");
        set("rate * 0xc8 3 900000");
        let work = "timeout 0.5 sha1sum /dev/zero";
        let on_both = format!("sh -c 'taskset -c 1 {work} & taskset -c 3 {work}; wait'");
        for (preset, metric) in [("l2-miss", "l2_mpki"), ("fpu", "flops_per_s")] {
            let stream = stat(&format!("-P {preset} -I 10s -o /dev/stdout -- {on_both}"));
            let total = stream.total(preset, "target");
            assert!(number(&total["metrics"][metric]) > 0.0);
            assert!(total["status"][metric].is_null(), "{total}");
        }

        // With both E-cores offline, their PMU has no CPU at the start.
        ok(&format!("{}; {}", switch_cpu(2, 0), switch_cpu(3, 0)));
        let script = format!(
            "sleep 0.7; {}; taskset -c 3 timeout 1.5 sha1sum /dev/zero; true",
            switch_cpu(3, 1)
        );
        let stream = stat(&format!(
            "-P l2-miss,fpu -a -I 200ms -o /dev/stdout -- sh -c '{script}'"
        ));
        let late = &stream.total("l2-miss", "cpu3")["metrics"];
        near(
            "a late E-core's l2_mpki",
            number(&late["l2_mpki"]),
            5.0 / 1.5,
            0.02,
        );
        let late = &stream.total("fpu", "cpu3")["counts"];
        near(
            "its FLOPs a cycle",
            number(&late["by1"]) / number(&late["cycles"]),
            0.9,
            0.02,
        );
        // CPUs that have never been online are not missed.
        assert!(stream.rows("all")[0]["status"]["l2_mpki"].is_null());
    });
}

#[test]
fn top_down_on_one_of_two_threads_is_not_doubled() {
    on("-c skylake --threads 2", || {
        set("rate * 0x0e 1 400000");
        let spinner = Background::spinner(1);
        let retiring = 100.0 * 0.28 / 4.0;
        for (stream, row) in [
            (stat("-P topdown -C 1 -d 1s"), "cpu1"),
            (
                stat(&format!("-P topdown -p {} -d 500ms", spinner.pid())),
                "target",
            ),
            (stat_as_nobody(&format!("-P topdown -- {WORK}")), "target"),
        ] {
            let metrics = &stream.total("topdown", row)["metrics"];
            near(
                "retiring_pct",
                number(&metrics["retiring_pct"]),
                retiring,
                0.02,
            );
            near(
                "frontend_pct",
                number(&metrics["frontend_pct"]),
                25.0 * rate(0x019C),
                0.02,
            );
        }
    });
}

#[test]
fn events_can_be_pasted_from_perf() {
    on("-c alderlake -w", || {
        let _spinners = [1, 3].map(Background::spinner);
        let counts = |events: &str, cpu: &str| {
            stat(&format!("-e '{events}' -n 1 -I 500ms")).total("events", cpu)["counts"].clone()
        };
        let shares = "topdown-retiring,topdown-bad-spec,topdown-fe-bound,topdown-be-bound";
        for events in [format!("{{slots,{shares}}}"), format!("{shares},slots")] {
            let found = counts(&events, "cpu1");
            near(
                "retiring",
                number(&found["topdown-retiring"]) / number(&found["slots"]),
                0.4,
                0.02,
            );
        }
        let events = "{cycles,instructions}:u,cycles:P,cpu_core/cycles:k/,INST_RETIRED.ANY:pp";
        let found = counts(events, "cpu1");
        for (event, per_cycle) in [
            ("cycles:u", 0.9),
            ("instructions:u", 0.9 * 1.5),
            ("cpu_core/cycles:k/", 0.1),
            ("INST_RETIRED.ANY:pp", 1.5),
        ] {
            near(
                event,
                number(&found[event]) / number(&found["cycles:P"]),
                per_cycle,
                0.02,
            );
        }
    });
}
