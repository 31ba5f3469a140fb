//! Seeded property tests: the allocator against brute force, and our parsers against noise.

use std::io::{Read, Write};

use k10top::app::{Input, Key, Outcome, Replay, State, update};
use k10top::catalog::{Preset, Spec};
use k10top::formula::Formula;
use k10top::model::Message;
use k10top::output::{Format, Printer, Sink, report::Report};
use k10top::record::Reader;
use k10top::slots::{Need, assign};
use k10top::ui::{Canvas, draw};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// `PROPTEST_CASES` raises the number of cases, for fuzzing.
fn seeded(cases: u32) -> ProptestConfig {
    let cases = if std::env::var_os("PROPTEST_CASES").is_some() { ProptestConfig::default().cases } else { cases };
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(10), failure_persistence: None, ..ProptestConfig::default() }
}

/// The slots that a need would take by starting at `slot`, if it may.
fn takes(need: &Need, slot: u8, free: u32) -> Option<u32> {
    let (bits, allowed) = if need.pair { (3 << slot, free) } else { (1 << slot, free | need.shared) };
    (need.wired >> slot & 1 == 1 && bits & !allowed == 0 && !(need.pair && slot % 2 == 1)).then_some(bits)
}

fn fits(needs: &[Need], free: u32, used: u32) -> bool {
    let Some((need, rest)) = needs.split_first() else { return true };
    (0..6).filter_map(|slot| takes(need, slot, free)).any(|bits| bits & used == 0 && fits(rest, free, used | bits))
}

fn inflated(path: &str) -> String {
    let mut text = String::new();
    flate2::read::MultiGzDecoder::new(std::fs::File::open(path).unwrap()).read_to_string(&mut text).unwrap();
    text
}

fn messages(text: &str) -> Vec<Message> {
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    packed.write_all(text.as_bytes()).unwrap();
    let packed = packed.finish().unwrap();
    let mut reader = Reader::new(packed.as_slice());
    std::iter::from_fn(|| reader.read().ok().filter(|message| !matches!(message, Message::End)))
        .chain([Message::End])
        .collect()
}

/// Draws after each input, and checks that drawing only what changed gives the same screen as drawing all.
fn show(inputs: impl Iterator<Item = Input>, replay: bool) {
    let (mut state, mut canvas) = (State::new(std::time::Duration::from_millis(100)), Canvas::default());
    state.replay = replay.then(|| Replay { speed: 1.0, ..Replay::default() });
    for input in [Input::Resize(80, 24)].into_iter().chain(inputs) {
        if let Input::Resize(width, height) = input {
            canvas = Canvas::new(width, height);
        }
        let mut outcome = Outcome::default();
        update(&mut state, input, &mut outcome);
        if outcome.redraw != k10top::app::Redraw::Nothing {
            let mut fresh = Canvas::new(state.size.0, state.size.1);
            draw(&state, &mut canvas, outcome.redraw);
            draw(&state, &mut fresh, k10top::app::Redraw::All);
            let text = |canvas: &Canvas| {
                canvas
                    .buffer
                    .content
                    .chunks(state.size.0.max(1).into())
                    .map(|line| line.iter().map(|cell| cell.symbol()).collect::<String>() + "\n")
                    .collect::<String>()
            };
            assert!(text(&canvas) == text(&fresh), "kept:\n{}fresh:\n{}", text(&canvas), text(&fresh));
        }
    }
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn the_allocator_agrees_with_brute_force(free in 0u32..64, wishes in prop::collection::vec((1u32..64, prop::bool::weighted(0.15), 0u32..12), 0..7)) {
        let needs: Vec<Need> = wishes.iter().map(|&(wired, pair, shared)| Need { wired, pair, shared: 1 << shared & 63 & !free }).collect();
        match assign(&needs, &k10top::slots::numbers(free).rev().collect::<Vec<_>>()) {
            Ok(slots) => {
                let taken = needs.iter().zip(slots).try_fold(0, |used, (need, slot)| takes(need, slot, free).filter(|bits| bits & used == 0).map(|bits| used | bits));
                prop_assert!(taken.is_some());
            }
            Err(competing) => prop_assert!(!fits(&needs, free, 0) && !competing.is_empty()),
        }
    }

    #[test]
    fn formulas_and_specs_are_parsed_or_refused(text in "([-+*/(),.:= ]|[0-9]{1,3}|e|a|é|min|clamp|seconds|cpu|r|name|0x){0,24}") {
        if let Ok(formula) = Formula::parse(&text) {
            prop_assert!(formula.evaluate(&[2.0; 32], 1.0).is_none_or(f64::is_finite));
        }
        prop_assert!(Spec::parse(&text).err().is_none_or(|cause| !cause.is_empty()));
    }
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn a_damaged_preset_is_read_or_refused_with_its_line(at in any::<prop::sample::Index>(), length in 0usize..20, noise in "[\\[\\]{}=\"',.\n a-z]{0,6}") {
        let mut text = include_str!("../../assets/presets/ic-miss.toml").to_owned();
        let at = at.index(text.len() - length);
        text.replace_range(at..at + length, &noise);
        prop_assert!(Preset::parse(&text, "p").err().is_none_or(|cause| cause.starts_with("p:")));
    }

    #[test]
    fn a_damaged_recording_never_panics(edits in prop::collection::vec((any::<prop::sample::Index>(), prop::sample::select(vec!["0", "1", "7", "255", "65535", "4294967295", "18446744073709551615", "-9223372036854775808", "1e300", "null"])), 1..4)) {
        let mut text = inflated(crate::FIXTURE);
        for (index, number) in edits {
            let starts: Vec<usize> = (1..text.len()).filter(|&at| text.as_bytes()[at].is_ascii_digit() && b":,[".contains(&text.as_bytes()[at - 1])).collect();
            let at = *index.get(&starts);
            text.replace_range(at..at + text[at..].find([',', ']', '}']).unwrap(), number);
        }
        let (messages, mut report) = (messages(&text), Report::default());
        for format in [Format::Json, Format::Table, Format::Csv, Format::Prometheus] {
            let mut printer = Printer::new(format, None, Sink::open(Some("/dev/null".as_ref())).unwrap());
            prop_assert!(messages.iter().all(|message| printer.print(message).is_ok()));
        }
        messages.iter().for_each(|message| report.take(message));
        prop_assert!(report.render(None).starts_with("<!doctype html>"));
        show(messages.into_iter().map(Input::Stream), true);
    }
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn a_storm_of_keys_and_sizes(replay: bool, steps in prop::collection::vec((0usize..70, 0u16..130, 0u16..45), 250)) {
        let special = [Key::Up, Key::Down, Key::Left, Key::Right, Key::PageDown, Key::End, Key::Enter, Key::Escape, Key::Escape, Key::Escape, Key::Backspace];
        let keys: Vec<Key> = "123459ps?gotzvc<> []+-{},.uamRxwS界".chars().map(Key::Char).chain(special).collect();
        let mut stream = messages(&inflated(crate::DEMO)).into_iter();
        let inputs = steps.into_iter().flat_map(|(choice, width, height)| match choice {
            _ if choice < keys.len() => vec![Input::Key(keys[choice])],
            50 => [(0, 0), (1, 1), (10, 3), (79, 23), (40, 10)].map(|(width, height)| Input::Resize(width, height)).into(),
            51..55 => vec![Input::Resize(width, height)],
            55 => vec![Input::Output(vec!["界 wide".into()]), Input::Say("a long message ".repeat(width.into()))],
            _ => stream.by_ref().take(6).map(Input::Stream).collect(),
        });
        show(inputs, replay);
    }
}
