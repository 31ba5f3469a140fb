//! Every event of every preset on every chip, against the lab's rate for its encoding.

use serde_json::Value;

use crate::model::{rate, shared_rate, tsc_hz};
use crate::on;
use crate::support::{Background, json, number, row, sh, stat};

const CHIPS: &str =
    "k8 k10 turion llano bobcat bulldozer piledriver jaguar zen1 zen2 zen3 zen4 zen5 skylake alderlake no-pmu";

/// How far the event's count is off in each sample that has it, in units of what is allowed: 0.5% against another
/// count of its group, and 3% against the clock, which is read at another moment.
fn errors(chip: &str, samples: &[&Value], name: &str, config: u64, hz: f64) -> Vec<f64> {
    let clock = if chip.starts_with("zen") || chip.ends_with("lake") { 1.25 } else { 1.0 };
    let in_core_slots = ["k8", "k10", "turion", "llano", "bobcat"].contains(&chip);
    let error = |sample: &&Value| {
        let core = &row(sample, "cpu1")["counts"];
        if let Some(count) = core.get(name) {
            let references = [("mperf", 1.0 / clock), ("cycles", 1.0), ("instructions", 1.5)]
                .into_iter()
                .filter(|reference| reference.0 != name);
            let cycles = references.filter_map(|(reference, rate)| Some(core[reference].as_f64()? / rate)).next();
            let ratio = count.as_f64()? / cycles.unwrap_or(hz * number(&sample["interval"])) / rate(config);
            return Some((ratio - 1.0).abs() / if cycles.is_some() { 0.005 } else { 0.03 });
        }
        let count = sample["rows"].as_array()?.last()?["counts"][name].as_f64()?;
        let rate = if in_core_slots { rate(config) } else { shared_rate(config) };
        Some((count / (hz * number(&sample["interval"])) / rate - 1.0).abs() / 0.03)
    };
    samples.iter().filter_map(error).collect()
}

fn check(chip: &str) {
    let (_spinner, hz, presets) = (Background::spinner(1), tsc_hz(), json("$K presets --format json"));
    let available: Vec<&Value> =
        presets.as_array().unwrap().iter().filter(|preset| preset["available"] == true).collect();
    let stream = stat(&format!("-P all -I 40ms -n {}", 4 * available.len()));
    let mut checked = 0;
    for preset in &available {
        let name = preset["name"].as_str().unwrap();
        let total = stream.of("total").into_iter().find(|total| total["preset"] == name).unwrap();
        let mut again = None;
        let rows = [row(total, "cpu1"), total["rows"].as_array().unwrap().last().unwrap()];
        for metric in preset["metrics"].as_array().unwrap().iter().filter(|metric| metric["counted"] == true) {
            assert!(
                rows.iter().any(|row| row["metrics"][metric["name"].as_str().unwrap()].is_number()),
                "{name} lacks {metric}: {total}"
            );
        }
        for event in
            preset["events"].as_array().unwrap().iter().filter(|event| event["counted"] == true && name != "os")
        {
            let key = event["name"].as_str().unwrap();
            assert!(rows.iter().any(|row| row["counts"][key].as_u64() > Some(0)), "{name} counted no {key}: {total}");
            // Energy and Intel's top-down shares have answers of their own, and generic events the kernel's codes.
            let Some(config) =
                event["config"].as_u64().filter(|_| name != "power" && (name, chip) != ("topdown", "alderlake"))
            else {
                continue;
            };
            let error =
                |samples: &[&Value]| errors(chip, samples, key, config, hz).into_iter().fold(f64::MAX, f64::min);
            let mut least =
                error(&stream.of("sample").into_iter().filter(|sample| sample["preset"] == name).collect::<Vec<_>>());
            if least > 1.0 {
                // The host can pause an emulated CPU between a clock and a counter, which matters less in a long sample.
                let again: &crate::support::Stream = again
                    .get_or_insert_with(|| stat(&format!("-P {name} -I 300ms -n {}", 3.0 * number(&preset["turns"]))));
                least = error(&again.of("sample"));
            }
            assert!(least <= 1.0, "{name}: {key} is {least} times too far off the rate of {config:#x}");
            checked += 1;
        }
    }
    if chip.starts_with("zen") {
        crate::support::near(
            "watts",
            number(&stat("-P power -d 1s").total("power", "socket0")["metrics"]["package_watts"]),
            65.0,
            0.02,
        );
    }
    println!("{} presets: {checked} events", available.len());
}

#[test]
fn every_event_counts_at_its_rate() {
    CHIPS.split(' ').for_each(|chip| on(&format!("-c {chip} -w -n 4"), || check(chip)));
}

#[test]
fn doctor_reports_that_the_counts_do_not_follow_the_code() {
    on("-c zen3 -w", || {
        let ran = sh("$K doctor");
        assert!(ran.code == 1 && ran.out.contains("mismatch") && !ran.out.contains("skipped"), "{ran:?}");
    });
}
