//! The headline numbers against the lab's rates.

use crate::model::{rate, set};
use crate::on;
use crate::support::{Background, near, number, refused, row, stat};

#[test]
fn headlines_match_the_rates_beside_the_watchdog() {
    // The events of ic_mpki, l2_mpki and the leading stall, from the AMD tables.
    let zen = |rob| (vec![0x82, 0x83], 0x0964, "stall_rob_pct", rob);
    for (chip, (fetch, l2, stall, cause)) in [
        ("k10", (vec![0x81], 0x0F7E, "stall_pct", 0xD1)),
        ("piledriver", (vec![0x81], 0x177E, "stall_pct", 0xD1)),
        ("zen1", zen(0x40AF)),
        ("zen2", zen(0x20AF)),
        ("zen3", zen(0x20AF)),
        ("zen4", zen(0x20AF)),
        ("zen5", zen(0x20AF)),
    ] {
        on(&format!("-c {chip} -w"), || {
            let _spinner = Background::spinner(1);
            let usual = [
                1.5,
                fetch.iter().map(|&code| rate(code)).sum::<f64>() / 1.5e-3,
                rate(l2) / 1.5e-3,
                100.0 * rate(cause),
            ];
            let changed = [0.5, 40.0 * fetch.len() as f64, 60.0, 45.0];
            for (cpu1, options) in [(usual, "-d 2s"), (changed, "-d 2s")] {
                let stream = stat(&format!("-P ipc,ic-miss,l2-miss,dispatch-stalls -I 160ms {options}"));
                let headlines =
                    [("ipc", "ipc"), ("ic-miss", "ic_mpki"), ("l2-miss", "l2_mpki"), ("dispatch-stalls", stall)];
                for (at, (preset, metric)) in headlines.into_iter().enumerate() {
                    near(metric, number(&stream.total(preset, "cpu1")["metrics"][metric]), cpu1[at], 0.02);
                }
                if cpu1 == usual {
                    near(
                        "user ipc",
                        number(&stat("--mode user -d 500ms").total("ipc", "cpu1")["metrics"]["ipc"]),
                        1.5,
                        0.02,
                    );
                }
                let rates =
                    fetch.iter().map(|&code| (code, 20_000)).chain([(0xC0, 500_000), (l2, 30_000), (cause, 450_000)]);
                rates.for_each(|(code, ppm)| set(&format!("rate 1 {} {} {ppm}", code & 0xFF, code >> 8)));
            }
            let _other = Background::spinner(2);
            let stream = stat("-d 1s");
            near("ipc of another CPU", number(&stream.total("ipc", "cpu2")["metrics"]["ipc"]), 1.5, 0.02);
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
                (0..4).map(|cpu| number(&stream.total("ipc", &format!("cpu{cpu}"))["counts"][event])).sum::<f64>()
            };
            let all = number(&stream.total("ipc", "all")["metrics"]["ipc"]);
            near("all", all, sum("instructions") / sum("cycles"), 1e-9);
            assert!(all < 0.8, "a mean of ratios would be 1.25");
        });
    }
}

#[test]
fn family_15h_stays_right_when_the_watchdog_or_a_pinned_user_comes_and_goes() {
    on("-c piledriver -w", || {
        let _spinner = Background::spinner(1);
        let script =
            "sleep 1; sysctl -q kernel.nmi_watchdog=0; sleep 1; perf stat -o /dev/null -a -e rc2:D sleep 1; sleep 1";
        let stream = stat(&format!("-P fpu -a -I 100ms -o /dev/stdout -- sh -c '{script}'"));
        let values: Vec<f64> =
            stream.rows("cpu1").iter().filter_map(|row| row["metrics"]["flops_per_cycle"].as_f64()).collect();
        assert!(values.len() > 20 && values.iter().all(|&value| value > 0.6), "{values:?}");
    });
}

#[test]
fn impossible_counts_are_suspect_and_impossible_presets_refused() {
    on("-c k10 -w", || {
        let _spinner = Background::spinner(1);
        set("rate * 0x76 * 1");
        let stream = stat("-n 2");
        assert!(stream.of("total")[0]["causes"].to_string().contains("next to no cycles"));
        refused("$K stat -n 1", 0, &["next to no cycles", "k10top doctor"]);
        for row in stream.rows("cpu1").into_iter().chain([stream.total("ipc", "cpu1")]) {
            assert!(row["metrics"]["ipc"].is_null() && row["status"]["ipc"] == "suspect", "{row}");
        }
    });
    for chip in ["bobcat", "jaguar"] {
        on(&format!("-c {chip} -w"), || refused("$K stat -P dispatch-stalls", 1, &["no dispatch-stall events"]));
    }
    on("-c no-pmu", || {
        assert_eq!(stat("-n 1 -I 100").of("total")[0]["preset"], "os");
        refused("$K stat -n 1 -I 100", 0, &["os in place of ipc", "no hardware counters"]);
        refused("$K stat -P ipc", 1, &["no hardware counters"]);
    });
}

#[test]
fn top_down_and_hybrid_cores() {
    let shares = |expected: [f64; 4]| {
        let stream = stat("-P topdown -d 1s");
        let names = ["retiring_pct", "bad_speculation_pct", "frontend_pct", "backend_pct"];
        names.iter().zip(expected).for_each(|(name, share)| {
            near(name, number(&stream.total("topdown", "cpu1")["metrics"][name]), share, 0.02)
        });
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
        let (recovery, bubbles) = (4.0 * rate(0x0100_010D), rate(0x019C));
        shares([0.28, 0.12 + recovery, bubbles, 3.6 - recovery - bubbles].map(|slots| 25.0 * slots));
    });
    on("-c alderlake -w", || {
        let _spinners = [1, 3].map(Background::spinner);
        shares([40.0, 10.2, 20.0, 29.8]);
        let stream = stat("-P ipc,l2-miss -d 2s");
        assert_eq!(stream.0[0]["cpus"][3]["kind"], "E");
        near("efficiency core's ipc", number(&stream.total("ipc", "cpu3")["metrics"]["ipc"]), 1.5, 0.02);
        assert_eq!(stream.total("l2-miss", "cpu3")["status"]["l2_mpki"], "unsupported");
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
            let l3 = if chip.starts_with("zen") { "l3-0 l3-1" } else { "node0 node1" };
            for (total, units) in stream.of("total").into_iter().zip([l3, memory]) {
                let ids = total["rows"].as_array().unwrap().iter().map(|row| row["id"].as_str().unwrap());
                assert!(ids.filter(|id| *id != "all" && !id.starts_with("cpu")).eq(units.split(' ')), "{total}");
                for event in row(total, &units[..units.find(' ').unwrap()])["counts"].as_object().unwrap().keys() {
                    let sum: f64 = units.split(' ').map(|id| number(&row(total, id)["counts"][event])).sum();
                    assert!(sum > 0.0 && sum == number(&row(total, "all")["counts"][event]), "{event} in {total}");
                }
            }
        });
    }
}
