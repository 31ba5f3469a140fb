//! Seeded property tests: the allocator against brute force, and our parsers against noise.

use std::io::Read;
use std::time::Duration;

use k10top::app::{Input, Key, Outcome, Redraw, Replay, State, update};
use k10top::catalog::{Preset, Spec};
use k10top::formula::{Formula, MAX_OPERANDS};
use k10top::model::Message;
use k10top::output::report::Report;
use k10top::output::{Format, Printer, Sink};
use k10top::slots::{self, Mask, Need, assign};
use k10top::stream::recording::Reader;
use k10top::ui::{Canvas, draw};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::string::string_regex;
use proptest::test_runner::{RngSeed, TestRunner};

/// Tries `property` on so many values of the strategy. `PROPTEST_CASES` raises the number, for
/// fuzzing.
#[track_caller]
fn for_all<S: Strategy>(cases: u32, strategy: S, property: impl Fn(S::Value)) {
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

fn inflated(path: &str) -> String {
    let mut text = String::new();
    flate2::read::MultiGzDecoder::new(std::fs::File::open(path).unwrap())
        .read_to_string(&mut text)
        .unwrap();
    text
}

/// Up to the first error, and then the end.
fn messages(recording: &str) -> Vec<Message> {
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
    let whole = inflated(crate::FIXTURE);
    for_all(60, vec((any::<Index>(), select(EXTREMES)), 1..4), |edits| {
        let mut text = whole.clone();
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
        show(messages.into_iter().map(Input::Stream).collect(), true);
    });
}

fn text_of(canvas: &Canvas) -> String {
    let mut text = String::new();
    for line in canvas
        .buffer
        .content
        .chunks(canvas.buffer.area.width.max(1).into())
    {
        text.extend(line.iter().map(|cell| cell.symbol()));
        text.push('\n');
    }
    text
}

/// Draws after each input, and checks that drawing only what changed gives the same screen as
/// drawing all.
fn show(inputs: Vec<Input>, is_replay: bool) {
    let mut state = State::new(Duration::from_millis(100));
    if is_replay {
        state.replay = Some(Replay {
            speed: 1.0,
            ..Replay::default()
        });
    }
    let mut kept = Canvas::default();
    for input in [Input::Resize(80, 24)].into_iter().chain(inputs) {
        if let Input::Resize(width, height) = input {
            kept = Canvas::new(width, height);
        }
        let mut outcome = Outcome::default();
        update(&mut state, input, &mut outcome);
        if outcome.redraw == Redraw::Nothing {
            continue;
        }
        draw(&state, &mut kept, outcome.redraw);
        if outcome.redraw != Redraw::All {
            let (width, height) = state.size;
            let mut fresh = Canvas::new(width, height);
            draw(&state, &mut fresh, Redraw::All);
            assert!(
                text_of(&kept) == text_of(&fresh),
                "kept:\n{}fresh:\n{}",
                text_of(&kept),
                text_of(&fresh)
            );
        }
    }
}

#[derive(Clone, Debug)]
enum Step {
    Press(Key),
    Resize(u16, u16),
    LongTexts(usize),
    Messages,
}

#[test]
fn a_storm_of_keys_and_sizes() {
    use Key::{Backspace, Down, End, Enter, Escape, Left, PageDown, Right, Up};
    let mut keys: Vec<Key> = "123459ps?gotzvc<> []+-{},.uamRxwS界"
        .chars()
        .map(Key::Char)
        .collect();
    keys.extend([
        Up, Down, Left, Right, PageDown, End, Enter, Escape, Escape, Escape, Backspace,
    ]);
    let awkward_size = select(&[(0, 0), (1, 1), (10, 3), (79, 23), (40, 10)]);
    let step = prop_oneof![
        45 => select(keys).prop_map(Step::Press),
        3 => awkward_size.prop_map(|(width, height)| Step::Resize(width, height)),
        5 => (0..130u16, 0..45u16).prop_map(|(width, height)| Step::Resize(width, height)),
        1 => (0..130usize).prop_map(Step::LongTexts),
        20 => Just(Step::Messages),
    ];
    let demo = messages(&inflated(crate::DEMO));
    for_all(12, (any::<bool>(), vec(step, 250)), |(is_replay, steps)| {
        let mut stream = demo.iter().cloned();
        let mut inputs = Vec::new();
        for step in steps {
            match step {
                Step::Press(key) => inputs.push(Input::Key(key)),
                Step::Resize(width, height) => inputs.push(Input::Resize(width, height)),
                Step::LongTexts(length) => {
                    inputs.push(Input::Output(vec!["界 wide".into()]));
                    inputs.push(Input::Say("a long message ".repeat(length)));
                }
                Step::Messages => inputs.extend(stream.by_ref().take(6).map(Input::Stream)),
            }
        }
        show(inputs, is_replay);
    });
}
