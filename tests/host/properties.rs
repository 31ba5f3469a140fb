//! Seeded property tests: the allocator against brute force, and our parsers against noise.

use std::io::Read;

use k10top::catalog::{Preset, Spec};
use k10top::formula::{Formula, MAX_OPERANDS};
use k10top::model::Message;
use k10top::output::report::Report;
use k10top::output::{Format, Printer, Sink};
use k10top::slots::{self, Mask, Need, assign};
use k10top::stream::recording::Reader;
use k10top::tui::Input;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::string::string_regex;
use proptest::test_runner::{RngSeed, TestRunner};

/// Tries `property` on so many values of the strategy. `PROPTEST_CASES` raises the number, for
/// fuzzing.
#[track_caller]
pub fn for_all<S: Strategy>(cases: u32, strategy: S, property: impl Fn(S::Value)) {
    let mut config = ProptestConfig {
        rng_seed: RngSeed::Fixed(10),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = cases;
    }
    let result = TestRunner::new(config).run(&strategy, |value| {
        property(value);
        Ok(())
    });
    result.unwrap_or_else(|failure| panic!("{failure}"));
}

const SLOTS: u8 = 6;

/// The slots that a need would take by starting at `slot`, if it may.
fn takes(need: &Need, slot: u8, free: Mask) -> Option<Mask> {
    let (taken, allowed) = if need.pair {
        (0b11 << slot, free)
    } else {
        (1 << slot, free | need.shared)
    };
    let is_aligned = !need.pair || slot.is_multiple_of(2);
    (need.wired >> slot & 1 == 1 && taken & !allowed == 0 && is_aligned).then_some(taken)
}

fn fits(needs: &[Need], free: Mask, used: Mask) -> bool {
    let Some((need, rest)) = needs.split_first() else {
        return true;
    };
    (0..SLOTS)
        .filter_map(|slot| takes(need, slot, free))
        .any(|taken| taken & used == 0 && fits(rest, free, used | taken))
}

#[test]
fn the_allocator_agrees_with_brute_force() {
    let all = slots::first(SLOTS);
    // Half of the needs have a shared slot.
    let need = (1..=all, prop::bool::weighted(0.15), 0..2 * SLOTS).prop_map(
        move |(wired, pair, shared)| Need {
            wired,
            pair,
            shared: 1 << shared & all,
        },
    );
    for_all(3000, (0..=all, vec(need, 0..7)), |(free, mut needs)| {
        for need in &mut needs {
            need.shared &= !free;
        }
        match assign(&needs, &Vec::from_iter(slots::numbers(free).rev())) {
            Ok(assigned) => {
                let mut used = 0;
                for (need, slot) in needs.iter().zip(assigned) {
                    let taken = takes(need, slot, free).unwrap();
                    assert_eq!(taken & used, 0);
                    used |= taken;
                }
            }
            Err(competing) => assert!(!fits(&needs, free, 0) && !competing.is_empty()),
        }
    });
}

#[test]
fn formulas_and_specs_are_parsed_or_refused() {
    let pieces = "([-+*/(),.:= ]|[0-9]{1,3}|e|a|é|min|clamp|seconds|cpu|r|name|0x){0,24}";
    for_all(3000, string_regex(pieces).unwrap(), |text| {
        if let Ok(formula) = Formula::parse(&text) {
            assert!(
                formula
                    .evaluate(&[2.0; MAX_OPERANDS], 1.0)
                    .is_none_or(f64::is_finite)
            );
        }
        if let Err(cause) = Spec::parse(&text) {
            assert!(!cause.is_empty());
        }
    });
}

#[test]
fn a_damaged_preset_is_read_or_refused_with_its_line() {
    let noise = string_regex("[\\[\\]{}=\"',.\n a-z]{0,6}").unwrap();
    for_all(
        60,
        (any::<Index>(), 0..20usize, noise),
        |(start, length, noise)| {
            let mut text = include_str!("../../assets/presets/ic-miss.toml").to_owned();
            let start = start.index(text.len() - length);
            text.replace_range(start..start + length, &noise);
            if let Err(cause) = Preset::parse(&text, "p") {
                assert!(cause.starts_with("p:"), "{cause}");
            }
        },
    );
}

pub fn inflated(path: &str) -> String {
    let mut text = String::new();
    flate2::read::MultiGzDecoder::new(std::fs::File::open(path).unwrap())
        .read_to_string(&mut text)
        .unwrap();
    text
}

/// Up to the first error, and then the end.
pub fn messages(recording: &str) -> Vec<Message> {
    let mut reader = Reader::new(recording.as_bytes());
    let mut messages = Vec::new();
    while !matches!(messages.last(), Some(Message::End)) {
        messages.push(reader.read().unwrap_or(Message::End));
    }
    messages
}

fn replace_a_number(json: &mut String, which: Index, replacement: &str) {
    let bytes = json.as_bytes();
    let starts: Vec<usize> = (1..bytes.len())
        .filter(|&at| bytes[at].is_ascii_digit() && b":,[".contains(&bytes[at - 1]))
        .collect();
    let start = *which.get(&starts);
    let length = json[start..].find([',', ']', '}']).unwrap();
    json.replace_range(start..start + length, replacement);
}

#[test]
fn a_damaged_recording_never_panics() {
    const EXTREMES: &[&str] = &[
        "0",
        "1",
        "7",
        "255",
        "65535",
        "4294967295",
        "18446744073709551615",
        "-9223372036854775808",
        "1e300",
        "null",
    ];
    let recordings = [inflated(crate::FIXTURE), inflated(crate::WITH_PROCESSES)];
    let edits = vec((any::<Index>(), select(EXTREMES)), 1..4);
    for_all(80, (any::<Index>(), edits), |(recording, edits)| {
        let mut text = recording.get(&recordings).clone();
        for (which, replacement) in edits {
            replace_a_number(&mut text, which, replacement);
        }
        let messages = messages(&text);
        for format in [Format::Json, Format::Table, Format::Csv, Format::Prometheus] {
            let mut printer = Printer::new(
                format,
                None,
                Sink::open(Some("/dev/null".as_ref())).unwrap(),
            );
            for message in &messages {
                printer.print(message).unwrap();
            }
        }
        let mut report = Report::default();
        for message in &messages {
            report.apply(message);
        }
        assert!(report.render(None).starts_with("<!doctype html>"));
        crate::screen::show(messages.into_iter().map(Input::Stream).collect(), true);
    });
}
