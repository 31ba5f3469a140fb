//! Every event of every preset on every chip, against the lab's rate for its encoding.

use serde_json::Value;

use crate::model::{rate, shared_rate, tsc_hz};
use crate::support::{Background, Stream, json, median, near, number, row, sh, stat, within};
use crate::{headlines, on};

const CHIPS: [&str; 26] = [
    "k8",
    "k10",
    "turion",
    "llano",
    "bobcat",
    "bulldozer",
    "piledriver",
    "jaguar",
    "zen1",
    "zen2",
    "zen3",
    "zen4",
    "zen5",
    "zen6",
    "haswell",
    "skylake",
    "icelake",
    "tigerlake",
    "sapphirerapids",
    "n100",
    "i5-12400",
    "alderlake",
    "raptorlake",
    "meteorlake",
    "arrowlake",
    "no-pmu",
];
const FAMILIES_BEFORE_ZEN: usize = 8;
const NORTHBRIDGE_IN_CORE_SLOTS: [&str; 5] = ["k8", "k10", "turion", "llano", "bobcat"];
/// How far a count may be off against another of its group, and against the clock, which is read at
/// another moment.
const AGAINST_GROUP: f64 = 0.005;
const AGAINST_CLOCK: f64 = 0.03;

const HYBRIDS: [&str; 4] = ["alderlake", "raptorlake", "meteorlake", "arrowlake"];
/// The unit masks of Intel's top-down shares start here. Their select is 0.
const FIRST_SHARE: u64 = 0x8000;

/// The lab's machine, seen through one busy CPU.
struct Lab<'a> {
    chip: &'a str,
    cpu: &'a str,
    /// On a hybrid chip, the PMU of that CPU.
    pmu: Option<&'a str>,
    tsc_hz: f64,
}

impl Lab<'_> {
    /// The CPU's cycles by another count of the same sample.
    fn cycles_beside(&self, event: &str, counts: &Value) -> Option<f64> {
        let cycles_per_tsc = if CHIPS[..FAMILIES_BEFORE_ZEN].contains(&self.chip) {
            1.0
        } else {
            1.25
        };
        let per_cycle = [
            ("mperf", 1.0 / cycles_per_tsc),
            ("cycles", 1.0),
            ("instructions", 1.5),
        ];
        per_cycle
            .into_iter()
            .filter(|&(name, _)| name != event)
            .find_map(|(name, rate)| Some(counts[name].as_f64()? / rate))
    }

    /// How far the event's count is off, in units of what is allowed. `None` if the sample lacks
    /// it.
    fn error(&self, sample: &Value, event: &str, config: u64) -> Option<f64> {
        let ticks = self.tsc_hz * number(&sample["interval"]);
        let of_core = &row(sample, self.cpu)["counts"];
        let (count, expected, allowed) = if let Some(count) = of_core.get(event) {
            match self.cycles_beside(event, of_core) {
                Some(cycles) => (count, cycles * rate(config), AGAINST_GROUP),
                None => (count, ticks * rate(config), AGAINST_CLOCK),
            }
        } else {
            let rate = if NORTHBRIDGE_IN_CORE_SLOTS.contains(&self.chip) {
                rate(config)
            } else {
                shared_rate(config)
            };
            (
                &last_row(sample)["counts"][event],
                ticks * rate,
                AGAINST_CLOCK,
            )
        };
        Some((count.as_f64()? / expected - 1.0) / allowed)
    }

    fn median_error(&self, stream: &Stream, preset: &str, event: &str, config: u64) -> f64 {
        let samples = stream
            .of("sample")
            .into_iter()
            .filter(|sample| sample["preset"] == preset);
        let errors: Vec<f64> = samples
            .filter_map(|sample| self.error(sample, event, config))
            .collect();
        median(&errors).abs()
    }

    /// Returns how many events were held against their rates.
    fn check_rates(&self, stream: &Stream, preset: &Value) -> usize {
        let name = preset["name"].as_str().unwrap();
        // Energy has an answer of its own.
        if name == "power" {
            return 0;
        }
        let mut longer = None;
        let mut checked = 0;
        for event in counted(&preset["events"]) {
            // Generic events have the kernel's codes.
            let config = self
                .pmu
                .map_or(&event["config"], |pmu| &event["configs"][pmu]);
            let Some(config) = config.as_u64() else {
                continue;
            };
            // Intel's top-down shares have answers of their own.
            if name == "topdown" && config >= FIRST_SHARE && config & 0xFF == 0 {
                continue;
            }
            let event = event["name"].as_str().unwrap();
            let mut error = self.median_error(stream, name, event, config);
            if error > 1.0 {
                // The host can pause an emulated CPU between a clock and a counter, which matters
                // less in a long sample.
                let samples = 5.0 * number(&preset["turns"]);
                let longer =
                    longer.get_or_insert_with(|| stat(&format!("-P {name} -I 250ms -n {samples}")));
                error = self.median_error(longer, name, event, config);
            }
            within(
                event,
                error <= 1.0,
                format!("in {name}, {error} times too far off the rate of {config:#x}"),
            );
            checked += 1;
        }
        checked
    }
}

/// It is a shared unit's, if the preset has any.
fn last_row(line: &Value) -> &Value {
    line["rows"].as_array().unwrap().last().unwrap()
}

/// Those of a preset's events or metrics that have slots.
fn counted(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array()
        .unwrap()
        .iter()
        .filter(|item| item["counted"] == true)
}

fn check_that_all_has_values(stream: &Stream, preset: &Value) {
    let name = preset["name"].as_str().unwrap();
    let total = stream
        .of("total")
        .into_iter()
        .find(|total| total["preset"] == name)
        .unwrap();
    let rows = [row(total, "cpu1"), row(total, "cpu3"), last_row(total)];
    for metric in counted(&preset["metrics"]) {
        let metric = metric["name"].as_str().unwrap();
        assert!(
            rows.iter().any(|row| row["metrics"][metric].is_number()),
            "{name} lacks {metric}: {total}"
        );
    }
    // A spinner has no page faults.
    if name == "os" {
        return;
    }
    for event in counted(&preset["events"]) {
        let event = event["name"].as_str().unwrap();
        assert!(
            rows.iter()
                .any(|row| row["counts"][event].as_u64() > Some(0)),
            "{name} counted no {event}: {total}"
        );
    }
}

fn check(chip: &str) {
    let mut spinners = vec![Background::spinner(1)];
    let mut lab = Lab {
        chip,
        cpu: "cpu1",
        pmu: None,
        tsc_hz: tsc_hz(),
    };
    let mut of_e_core = None;
    if HYBRIDS.contains(&chip) {
        spinners.push(Background::spinner(3));
        lab.pmu = Some("cpu_core");
        of_e_core = Some(Lab {
            cpu: "cpu3",
            pmu: Some("cpu_atom"),
            ..lab
        });
    }
    let presets = json("$K presets --format json");
    let available: Vec<&Value> = presets
        .as_array()
        .unwrap()
        .iter()
        .filter(|preset| preset["available"] == true)
        .collect();
    let stream = stat(&format!("-P all -I 40ms -n {}", 4 * available.len()));
    let mut checked = 0;
    for preset in &available {
        check_that_all_has_values(&stream, preset);
        for lab in [&lab].into_iter().chain(&of_e_core) {
            checked += lab.check_rates(&stream, preset);
        }
    }
    if chip.starts_with("zen") {
        let stream = stat("-P power -d 1s");
        near(
            "watts",
            number(&stream.total("power", "socket0")["metrics"]["package_watts"]),
            65.0,
            0.02,
        );
    }
    headlines::check(chip);
    println!("{} presets: {checked} events", available.len());
}

#[test]
fn every_event_counts_at_its_rate() {
    for chip in CHIPS {
        on(&format!("-c {chip} -w -n 4"), || check(chip));
    }
}

#[test]
fn doctor_reports_that_the_counts_do_not_follow_the_code() {
    on("-c zen3 -w", || {
        let ran = sh("$K doctor");
        assert!(
            ran.code == 1 && ran.out.contains("mismatch") && !ran.out.contains("skipped"),
            "{ran:?}"
        );
    });
}
