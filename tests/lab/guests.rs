//! Cloud machines: few slots, no top-down register, and events that the hypervisor filters.

use crate::model::{WORK, rate, set, stat_as_nobody};
use crate::on;
use crate::support::{Background, Stream, eventually, json, near, number, sh, stat};

#[test]
fn two_slots_give_each_headline() {
    on("-c zen5 -g --slots 2", || {
        assert_eq!(json("$K pmu --format json")["slots_implemented"], 2);
        let _spinner = Background::spinner(1);
        let headlines = [
            ("ipc", "ipc", 1.5),
            ("branch", "branch_mpki", rate(0xC3) / 1.5e-3),
            ("ic-miss", "ic_mpki", rate(0x1060) / 1.5e-3),
            ("l2-miss", "l2_mpki", rate(0x0964) / 1.5e-3),
            ("dc-miss", "dc_mpki", rate(0xDF43) / 1.5e-3),
            ("dtlb", "dtlb_mpki", rate(0xF045) / 1.5e-3),
            ("dispatch-stalls", "stall_rob_pct", 100.0 * rate(0x20AF)),
            ("dispatch-stalls", "stall_store_pct", 100.0 * rate(0x04AE)),
            ("topdown", "retiring_pct", 100.0 * 1.7 / 8.0),
        ];
        let presets = headlines.map(|(preset, ..)| preset).join(",");
        let stream = stat(&format!("-P {presets} -I 100ms -n 32"));
        for (preset, metric, expected) in headlines {
            near(
                metric,
                number(&stream.total(preset, "cpu1")["metrics"][metric]),
                expected,
                0.02,
            );
        }
        let of_user = stat_as_nobody(&format!("-P branch -- {WORK}"));
        let found = &of_user.total("branch", "target")["metrics"]["branch_mpki"];
        near(
            "a user's branch_mpki",
            number(found),
            rate(0xC3) / 1.5e-3,
            0.02,
        );
    });
}

#[test]
fn top_down_falls_back_to_general_events() {
    on("-c sapphirerapids -g", || {
        let _spinner = Background::spinner(1);
        for line in [
            "0xa4 1 6000000",
            "0xc2 2 2400000",
            "0x9c 1 1200000",
            "0xa4 2 1800000",
        ] {
            set(&format!("rate * {line}"));
        }
        let stream = stat("-P topdown -d 1s");
        let total = stream.total("topdown", "cpu1");
        for (metric, share) in [
            ("retiring_pct", 40.0),
            ("bad_speculation_pct", 10.0),
            ("frontend_pct", 20.0),
            ("backend_pct", 30.0),
        ] {
            near(metric, number(&total["metrics"][metric]), share, 0.02);
            assert!(total["status"][metric].is_null(), "{total}");
        }
        let stream = stat("-e topdown.slots,cycles -n 1 -I 100ms");
        assert_eq!(
            stream.total("events", "cpu1")["status"]["topdown.slots"],
            "unsupported"
        );
    });
}

#[test]
fn a_filtered_event_has_a_status_and_a_true_zero_has_none() {
    on("-c zen4 -g", || {
        let integer_code = Background::start(
            "sh -c 'echo \"rate self 0x03 * 0\" >/proc/k10lab; : >/tmp/began; while :; do :; done'",
        );
        eventually("it has set its rate", || {
            std::fs::exists("/tmp/began").unwrap()
        });
        let flops = format!("-P fpu -p {} -d 500ms", integer_code.pid());
        let stream = stat(&flops);
        let total = stream.total("fpu", "target");
        assert_eq!(total["metrics"]["flops_per_s"], 0.0);
        assert!(total["status"]["flops_per_s"].is_null(), "{total}");

        set("rate * 0x64 * 0");
        for (options, row) in [("-d 300ms".into(), "all"), (format!("-- {WORK}"), "target")] {
            let ran = sh(&format!(
                "$K stat -P l2-miss --format json -o /dev/stdout {options}"
            ));
            let stream = Stream::parse(&ran.out);
            let total = stream.total("l2-miss", row);
            assert_eq!(total["status"]["l2_mpki"], "suspect");
            assert!(
                total["metrics"]["l2_mpki"].is_null() && total["counts"]["l2_misses"].is_null()
            );
            assert!(total["metrics"]["ipc"].is_number());
            assert!(
                stream.of("total")[0]["causes"]
                    .to_string()
                    .contains("hypervisor")
            );
            assert!(ran.err.contains("hypervisor"), "{ran:?}");
        }
        let repeats = sh(&format!("$K run -r 2 -P l2-miss -- {WORK}"));
        let line = repeats.out.lines().find(|line| line.starts_with("l2_mpki"));
        assert!(
            line.is_some_and(|line| line.contains("suspect")),
            "{repeats:?}"
        );
        assert!(
            repeats.err.contains("hypervisor") || repeats.out.contains("hypervisor"),
            "{repeats:?}"
        );

        set("rate * 0x03 * 0");
        assert_eq!(
            stat(&flops).total("fpu", "target")["status"]["flops_per_s"],
            "suspect"
        );
    });
}
