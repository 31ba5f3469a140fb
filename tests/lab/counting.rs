//! The headline numbers against the lab's rates.

use std::collections::HashMap;

use crate::model::{rate, set};
use crate::on;
use crate::support::{Background, near, number, refused, row, stat, within};

/// The events behind the headlines, from the AMD tables.
struct Headlines {
    /// Their sum is the instruction-cache misses.
    fetch_misses: &'static [u64],
    l2_misses: u64,
    stalls: u64,
    stall_metric: &'static str,
}

impl Headlines {
    /// Each headline of cpu1 must be what these rates give, in events per cycle.
    fn check(&self, rate: impl Fn(u64) -> f64) {
        let stream = stat("-P ipc,ic-miss,l2-miss,dispatch-stalls -I 160ms -d 2s");
        let ipc = rate(INSTRUCTIONS);
        let fetch_misses: f64 = self.fetch_misses.iter().map(|&code| rate(code)).sum();
        for (preset, metric, expected) in [
            ("ipc", "ipc", ipc),
            ("ic-miss", "ic_mpki", 1000.0 * fetch_misses / ipc),
            ("l2-miss", "l2_mpki", 1000.0 * rate(self.l2_misses) / ipc),
            (
                "dispatch-stalls",
                self.stall_metric,
                100.0 * rate(self.stalls),
            ),
        ] {
            near(
                metric,
                number(&stream.total(preset, "cpu1")["metrics"][metric]),
                expected,
                0.02,
            );
        }
    }
}

const INSTRUCTIONS: u64 = 0xC0;

#[test]
fn headlines_match_the_rates_beside_the_watchdog() {
    let before_zen = |l2_misses| Headlines {
        fetch_misses: &[0x81],
        l2_misses,
        stalls: 0xD1,
        stall_metric: "stall_pct",
    };
    let zen = |stalls| Headlines {
        fetch_misses: &[0x82, 0x83],
        l2_misses: 0x0964,
        stalls,
        stall_metric: "stall_rob_pct",
    };
    for (chip, headlines) in [
        ("k10", before_zen(0x0F7E)),
        ("piledriver", before_zen(0x177E)),
        ("zen1", zen(0x40AF)),
        ("zen2", zen(0x20AF)),
        ("zen3", zen(0x20AF)),
        ("zen4", zen(0x20AF)),
        ("zen5", zen(0x20AF)),
    ] {
        on(&format!("-c {chip} -w"), || {
            let _spinner = Background::spinner(1);
            headlines.check(rate);
            let in_user_mode = stat("--mode user -d 500ms");
            near(
                "user ipc",
                number(&in_user_mode.total("ipc", "cpu1")["metrics"]["ipc"]),
                1.5,
                0.02,
            );

            let mut changed = HashMap::from([
                (INSTRUCTIONS, 0.5),
                (headlines.l2_misses, 0.03),
                (headlines.stalls, 0.45),
            ]);
            changed.extend(headlines.fetch_misses.iter().map(|&code| (code, 0.02)));
            for (code, rate) in &changed {
                set(&format!(
                    "rate 1 {} {} {:.0}",
                    code & 0xFF,
                    code >> 8,
                    rate * 1e6
                ));
            }
            headlines.check(|code| changed[&code]);
            let _other = Background::spinner(2);
            let stream = stat("-d 1s");
            near(
                "ipc of another CPU",
                number(&stream.total("ipc", "cpu2")["metrics"]["ipc"]),
                1.5,
                0.02,
            );
        });
    }
}

#[test]
fn usage_ignores_the_clock_and_all_divides_sums() {
    for chip in ["k10", "piledriver"] {
        on(&format!("-c {chip} -w"), || {
            let _spinner = Background::spinner(1);
            set("clock * 250");
            set("rate 1 0xc0 * 500000");
            let stream = stat("-P usage,ipc -d 2s");
            let metrics = &stream.total("usage", "cpu1")["metrics"];
            near("usage", number(&metrics["usage"]), 100.0, 0.05);
            near("unhalted_pct", number(&metrics["unhalted_pct"]), 25.0, 0.02);
            let sum = |event: &str| {
                (0..4)
                    .map(|cpu| number(&stream.total("ipc", &format!("cpu{cpu}"))["counts"][event]))
                    .sum::<f64>()
            };
            let all = number(&stream.total("ipc", "all")["metrics"]["ipc"]);
            near("all", all, sum("instructions") / sum("cycles"), 1e-9);
            within(
                "all",
                all < 0.8,
                format!("{all}, where a mean of ratios would be 1.25"),
            );
        });
    }
}

#[test]
fn family_15h_stays_right_when_the_watchdog_or_a_pinned_user_comes_and_goes() {
    on("-c piledriver -w", || {
        let _spinner = Background::spinner(1);
        let script = "sleep 1; sysctl -q kernel.nmi_watchdog=0; sleep 1; perf stat -o /dev/null -a -e rc2:D sleep 1; sleep 1";
        let stream = stat(&format!(
            "-P fpu -a -I 100ms -o /dev/stdout -- sh -c '{script}'"
        ));
        let values: Vec<f64> = stream
            .rows("cpu1")
            .iter()
            .filter_map(|row| row["metrics"]["flops_per_cycle"].as_f64())
            .collect();
        assert!(values.iter().all(|&value| value > 0.6), "{values:?}");
        within("samples with a value", values.len() > 20, values.len());
    });
}

#[test]
fn impossible_counts_are_suspect_and_impossible_presets_refused() {
    on("-c k10 -w", || {
        let _spinner = Background::spinner(1);
        set("rate * 0x76 * 1");
        let stream = stat("-n 2");
        assert!(
            stream.of("total")[0]["causes"]
                .to_string()
                .contains("next to no cycles")
        );
        refused("$K stat -n 1", 0, &["next to no cycles", "k10top doctor"]);
        for row in stream
            .rows("cpu1")
            .into_iter()
            .chain([stream.total("ipc", "cpu1")])
        {
            assert!(
                row["metrics"]["ipc"].is_null() && row["status"]["ipc"] == "suspect",
                "{row}"
            );
        }
    });
    for chip in ["bobcat", "jaguar"] {
        on(&format!("-c {chip} -w"), || {
            refused(
                "$K stat -P dispatch-stalls",
                1,
                &["no dispatch-stall events"],
            )
        });
    }
    on("-c no-pmu", || {
        assert_eq!(stat("-n 1 -I 100").of("total")[0]["preset"], "os");
        refused(
            "$K stat -n 1 -I 100",
            0,
            &["os in place of ipc", "no hardware counters"],
        );
        refused("$K stat -P ipc", 1, &["no hardware counters"]);
    });
}

#[test]
fn top_down_and_hybrid_cores() {
    let shares = |expected: [f64; 4]| {
        let stream = stat("-P topdown -d 1s");
        let names = [
            "retiring_pct",
            "bad_speculation_pct",
            "frontend_pct",
            "backend_pct",
        ];
        for (name, share) in names.into_iter().zip(expected) {
            near(
                name,
                number(&stream.total("topdown", "cpu1")["metrics"][name]),
                share,
                0.02,
            );
        }
    };
    for (chip, width, stalled) in [("zen4", 6.0, 2.9), ("zen5", 8.0, 4.9)] {
        on(&format!("-c {chip} -w"), || {
            let _spinner = Background::spinner(1);
            set(&format!("rate * 0x1a0 0x1e {}", (stalled * 1e6) as u64));
            shares([1.7, 0.2, 1.2, stalled].map(|slots| 100.0 * slots / width));
        });
    }
    on("-c skylake -w", || {
        let _spinner = Background::spinner(1);
        set("rate * 0x0e 1 400000");
        let recovery = 4.0 * rate(0x010D);
        let bubbles = rate(0x019C);
        shares(
            [0.28, 0.12 + recovery, bubbles, 3.6 - recovery - bubbles].map(|slots| 25.0 * slots),
        );
    });
    on("-c alderlake -w", || {
        let _spinners = [1, 3].map(Background::spinner);
        shares([40.0, 10.2, 20.0, 29.8]);
        let stream = stat("-P ipc,op-cache -d 2s");
        assert_eq!(stream.lines[0]["cpus"][3]["kind"], "E");
        near(
            "efficiency core's ipc",
            number(&stream.total("ipc", "cpu3")["metrics"]["ipc"]),
            1.5,
            0.02,
        );
        assert_eq!(
            stream.total("op-cache", "cpu3")["status"]["decoded_pct"],
            "unsupported"
        );
    });
}

#[test]
fn a_shared_unit_is_counted_once() {
    for (chip, memory) in [
        ("k10", "node0 node1"),
        ("piledriver", "node0 node1"),
        ("zen2", "node0 node1"),
        ("zen4", "umc0 umc1 umc2 umc3"),
    ] {
        on(&format!("-c {chip} -w -n 8 --sockets 2"), || {
            let stream = stat("-P l3,memory -I 100ms -n 12");
            let l3 = if chip.starts_with("zen") {
                "l3-0 l3-1"
            } else {
                "node0 node1"
            };
            for (total, units) in stream.of("total").into_iter().zip([l3, memory]) {
                let ids = total["rows"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|row| row["id"].as_str().unwrap());
                assert!(
                    ids.filter(|id| *id != "all" && !id.starts_with("cpu"))
                        .eq(units.split(' ')),
                    "{total}"
                );
                for event in row(total, &units[..units.find(' ').unwrap()])["counts"]
                    .as_object()
                    .unwrap()
                    .keys()
                {
                    let sum: f64 = units
                        .split(' ')
                        .map(|id| number(&row(total, id)["counts"][event]))
                        .sum();
                    assert!(
                        sum > 0.0 && sum == number(&row(total, "all")["counts"][event]),
                        "{event} in {total}"
                    );
                }
            }
        });
    }
}
