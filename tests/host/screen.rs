//! The screen without a terminal: recorded messages and keys go in, and a buffer comes out.
//!
//! After a change that is meant, `INSTA_UPDATE=always cargo test screen` writes the snapshots anew.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexSet;
use insta::assert_snapshot;
use k10top::catalog::COMMON;
use k10top::model::{Cause, Interval, ListedProcess, Message, Mode, SECOND, Tasks};
use k10top::tui::{App, Effect, Entry, Input, Key, Mouse, Obstacle, Setup};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use crate::properties::{for_all, inflated, messages};
use crate::support::machine::Machine;
use crate::support::ok;
use crate::{DEMO, WITH_PROCESSES};

/// Made in the lab, by an ordinary user on a chip without counters.
const NO_COUNTERS: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/fixtures/no-counters.jsonl.gz"
);
const SIZES: [(u16, u16); 3] = [(80, 24), (120, 40), (200, 50)];

struct Screen {
    app: App,
    buffer: Buffer,
}

fn live(hint: Option<&str>) -> Setup {
    Setup::Live {
        interval: Duration::from_millis(500),
        hint: hint.map(String::from),
        pinned_cpu: None,
    }
}

fn replay() -> Setup {
    Setup::Replay {
        is_seekable: true,
        by: None,
    }
}

fn entry(name: &str, about: &str) -> Entry {
    Entry {
        name: name.into(),
        about: about.into(),
        obstacle: None,
    }
}

/// All but its end, with CPUs for rows.
fn stream_of(recording: &str) -> Vec<Message> {
    let mut stream = messages(recording);
    stream.pop();
    if let Message::Header(header) = &mut stream[0] {
        Arc::make_mut(header).by = Default::default();
    }
    stream
}

/// Of a machine with so many CPUs.
fn scripted_stream(cpus: u32, options: &str) -> Vec<Message> {
    let machine = Machine::zen4(cpus).with_time_running();
    let mut stream = stream_of(&ok(&format!("{machine} stat --record - {options} | zcat")));
    // It is real, and so never the same.
    for interval in intervals(&mut stream) {
        interval.overhead = Default::default();
    }
    stream
}

fn intervals(stream: &mut [Message]) -> impl Iterator<Item = &mut Interval> {
    stream.iter_mut().filter_map(|message| match message {
        Message::Interval(interval) => Some(interval),
        _ => None,
    })
}

fn tasks_of(interval: &mut Interval) -> &mut Tasks {
    Arc::make_mut(interval.tasks.as_mut().unwrap())
}

impl Screen {
    fn new(setup: Setup, (width, height): (u16, u16)) -> Self {
        let mut screen = Self {
            app: App::new(setup),
            buffer: Buffer::default(),
        };
        screen.give(Input::Resize(width, height));
        screen
    }

    fn showing(setup: Setup, size: (u16, u16), stream: Vec<Message>) -> Self {
        let mut screen = Self::new(setup, size);
        screen.play(stream);
        screen
    }

    /// A live k10 with processes, on which all common presets work.
    fn with_counters(size: (u16, u16)) -> Self {
        let mut screen = Self::showing(live(None), size, stream_of(&inflated(WITH_PROCESSES)));
        let presets = COMMON.map(|name| entry(name, &format!("What {name} counts")));
        screen.give(Input::Presets(presets.into()));
        screen.give(Input::Events(vec![
            entry("branch_misses", "0x0C3 Mispredicted branches"),
            entry("mispredicted_returns", "0x0C9 Returns that went elsewhere"),
            entry("syscalls:sys_enter_fsync", ""),
        ]));
        screen
    }

    fn give(&mut self, input: Input) {
        if let Input::Resize(width, height) = input {
            self.buffer = Buffer::empty(Rect::new(0, 0, width, height));
        }
        self.app.update(input);
    }

    fn play(&mut self, stream: impl IntoIterator<Item = Message>) {
        for message in stream {
            self.give(Input::Stream(message));
        }
    }

    /// Returns the effects, but for the requests for registers.
    fn press(&mut self, keys: &str) -> Vec<Effect> {
        self.app.take_effects();
        for key in keys.chars() {
            self.give(Input::Key(match key {
                '\r' => Key::Enter,
                '\x1b' => Key::Escape,
                key => Key::Char(key),
            }));
        }
        self.effects()
    }

    fn effects(&mut self) -> Vec<Effect> {
        let mut effects = self.app.take_effects();
        effects.retain(|effect| !matches!(effect, Effect::Inspect { .. }));
        effects
    }

    /// Clicks on the last place where this text stands.
    fn click(&mut self, text: &str) {
        let lines = self.lines();
        let y = lines.iter().rposition(|own| own.contains(text)).unwrap();
        let x = lines[y][..lines[y].find(text).unwrap()].chars().count();
        self.give(Input::Mouse(Mouse::Click(Position::new(
            x as u16, y as u16,
        ))));
    }

    fn lines(&mut self) -> Vec<String> {
        self.app.draw(&mut self.buffer);
        let lines = self
            .buffer
            .content
            .chunks(self.buffer.area.width.max(1).into());
        let text = |line: &[ratatui::buffer::Cell]| line.iter().map(|own| own.symbol()).collect();
        lines.map(text).collect()
    }

    fn text(&mut self) -> String {
        self.lines().join("\n")
    }

    /// The first line that has `word`.
    #[track_caller]
    fn line(&mut self, word: &str) -> String {
        let found = self.lines().into_iter().find(|line| line.contains(word));
        found.unwrap_or_else(|| panic!("no {word} on:\n{}", self.text()))
    }

    #[track_caller]
    fn see(&mut self, word: &str) {
        self.line(word);
    }

    /// The names in the table of processes, from the top.
    fn names(&mut self) -> Vec<String> {
        let lines = self.lines().into_iter();
        let rows = lines
            .skip_while(|line| !line.contains("blocked in"))
            .skip(1);
        let rows = rows.take_while(|line| !line.contains("  rest "));
        let name = |line: String| line.chars().skip(9).take(12).collect::<String>();
        rows.map(|line| name(line).trim().to_owned()).collect()
    }

    /// The text, and then a letter for each cell's style.
    fn picture(&mut self) -> String {
        let mut picture = String::new();
        for line in self.lines() {
            writeln!(picture, "{}", line.trim_end()).unwrap();
        }
        let mut styles = IndexSet::new();
        for line in self.buffer.content.chunks(self.buffer.area.width.into()) {
            let mut letters = String::new();
            for cell in line {
                let (index, _) = styles.insert_full((cell.fg, cell.bg, cell.modifier));
                let is_blank = cell.symbol() == " " && cell.modifier.is_empty();
                letters.push(if is_blank {
                    ' '
                } else {
                    (b'a' + index as u8) as char
                });
            }
            writeln!(picture, "{}", letters.trim_end()).unwrap();
        }
        for (letter, (fg, bg, modifier)) in ('a'..).zip(styles) {
            writeln!(picture, "{letter}: {fg} on {bg}, {modifier:?}").unwrap();
        }
        picture
    }
}

#[test]
fn every_panel_at_three_sizes() {
    let large_machine = scripted_stream(256, "-n 3 --no-processes");
    for size @ (width, height) in SIZES {
        let snapshot = |name: &str, screen: &mut Screen| {
            assert_snapshot!(format!("{name}-{width}x{height}"), screen.picture());
        };
        let mut screen = Screen::with_counters(size);
        snapshot("counters", &mut screen);
        screen.give(Input::Output(vec!["compiling".into(), "linking".into()]));
        screen.press("wHjj");
        snapshot("threads-and-output", &mut screen);
        for (keys, name) in [
            ("?", "help"),
            ("\x1b\x1bs\rmisp", "picker"),
            ("\x1bSmine", "save"),
        ] {
            screen.press(keys);
            snapshot(name, &mut screen);
        }

        let hint = Some("run `sudo k10top` to count CPUs");
        let mut screen = Screen::showing(live(hint), size, stream_of(&inflated(NO_COUNTERS)));
        let sleeper = |pid, name: &str, call: &str| ListedProcess {
            pid,
            name: name.into(),
            in_target: false,
            call: Some(call.into()),
        };
        let sleepers = [
            sleeper(40, "sshd", "poll"),
            sleeper(41, "cron", "nanosleep"),
        ];
        screen.play([Message::Processes(sleepers.into())]);
        snapshot("no-counters", &mut screen);

        snapshot(
            "heat-map",
            &mut Screen::showing(replay(), size, large_machine.clone()),
        );
    }
}

#[test]
fn eight_cpus_keep_their_bars_beside_a_command_that_says_nothing() {
    let stream = scripted_stream(8, "-n 2 -- sleep 100");
    let mut screen = Screen::showing(live(None), (80, 24), stream);
    assert!(
        screen.line("│ cpu1 ").contains("▇▇▇▇▇▇▇▇"),
        "{}",
        screen.text()
    );
    for panel in [
        "cpu7 ",
        "Processes · sleep ",
        "Event rates",
        "Slots",
        "a counts the CPUs",
    ] {
        screen.see(panel);
    }
    assert!(!screen.text().contains("Output"));
}

#[test]
fn the_slots_are_those_of_the_cpu_that_the_target_is_pinned_to() {
    let setup = Setup::Live {
        interval: Duration::from_secs(1),
        hint: None,
        pinned_cpu: Some(1),
    };
    let stream = scripted_stream(2, "-n 1 -- sleep 100");
    Screen::showing(setup, (80, 24), stream).see("Slots · cpu1");
}

#[test]
fn a_value_past_its_threshold_is_flagged_and_a_small_one_fills_no_chart() {
    let mut screen = Screen::showing(live(None), (120, 40), scripted_stream(2, "-n 4"));
    assert!(screen.line("│ cpu0 ").contains(" ▼0.50 "));
    assert!(screen.line("│ cpu1 ").contains("  2.00 "));

    // The script stalls for under 1% of the cycles, and 25% is high for the queue that leads.
    let stream = scripted_stream(2, "-n 4 -P dispatch-stalls");
    let mut screen = Screen::showing(live(None), (120, 40), stream);
    assert!(
        screen.line("│ cpu1 ").ends_with(" ▁▁▁▁ │"),
        "{}",
        screen.text()
    );
    screen.see("││  30% ");
}

#[test]
fn time_on_another_preset_is_a_gap() {
    let mut stream = scripted_stream(2, "-n 8");
    for interval in intervals(&mut stream).skip(4) {
        interval.end += 3 * SECOND;
    }
    let mut screen = Screen::showing(live(None), (120, 40), stream);
    assert!(
        screen.line("│ cpu1 ").ends_with(" ████      ████ │"),
        "{}",
        screen.text()
    );
    assert!(
        screen.line("│    0 ").ends_with(" ⣿⣿   ⣿⣿ │"),
        "{}",
        screen.text()
    );
}

#[test]
fn the_header_names_no_mode_that_the_values_ignore() {
    for (preset, label) in [("ipc", Mode::User.label()), ("os", Mode::All.label())] {
        let stream = scripted_stream(2, &format!("-n 1 --mode user -P {preset}"));
        let header = Screen::showing(live(None), (80, 24), stream).line("k10top");
        assert!(header.contains(label), "{header}");
    }
}

#[test]
fn a_slots_picker_puts_events_first_and_no_list_has_other_chips_presets() {
    let mut screen = Screen::with_counters((120, 40));
    let of_another_chip = Entry {
        obstacle: Some(Obstacle {
            reason: "it is for other chips".into(),
            is_denial: false,
        }),
        ..entry("op-cache", "")
    };
    screen.give(Input::Presets(vec![
        entry("branch", "Mispredictions"),
        of_another_chip,
    ]));
    for (typed, event) in [
        ("misp", "mispredicted_returns"),
        ("branch_m:u", "branch_misses:u"),
        ("syscalls:sys_enter_fs", "syscalls:sys_enter_fsync"),
    ] {
        let effects = screen.press(&format!("s\r{typed}\r\x1b"));
        let [Effect::Edit { add, .. }] = effects.as_slice() else {
            panic!("{effects:?}");
        };
        assert_eq!(add.as_deref(), Some(event));
    }
    screen.press("p");
    assert!(!screen.text().contains("op-cache"));
    screen.press("op-cache");
    screen.see("it is for other chips");
}

#[test]
fn rows_do_not_jump_under_the_cursor() {
    let mut stream = stream_of(&inflated(NO_COUNTERS));
    let last = intervals(&mut stream).last().unwrap().clone();
    let mut screen = Screen::showing(live(None), (80, 24), stream);
    let sample = |seconds: u64, ran: [u64; 3]| {
        let mut interval = last.clone();
        interval.end += seconds * SECOND;
        let tasks = tasks_of(&mut interval);
        let model = tasks
            .threads
            .iter()
            .find(|own| own.is_main())
            .unwrap()
            .clone();
        tasks.threads.clear();
        for ((pid, name), tenths) in (1..).zip(["one", "two", "three"]).zip(ran) {
            let mut thread = model.clone();
            (thread.pid, thread.tid, thread.process) = (pid, pid, name.into());
            thread.stints[0].ran = tenths * tasks.span / 10;
            tasks.threads.extend((tenths > 0).then_some(thread));
        }
        [Message::Interval(interval)]
    };
    screen.play(sample(1, [9, 5, 1]));
    screen.press("wj");
    screen.play(sample(2, [1, 2, 9]));
    assert_eq!(screen.names()[..3], ["one", "two", "three"]);
    // Once the cursor has rested, the others are sorted around it.
    screen.play(sample(9, [2, 1, 9]));
    assert_eq!(screen.names()[..3], ["three", "two", "one"]);
    screen.play(sample(10, [2, 0, 9]));
    assert!(screen.line("▸    2").contains("gone"));
    assert_eq!(screen.press("k\r"), [Effect::Follow(3)]);
}

#[test]
fn processes_are_those_of_the_selected_row_and_can_be_filtered_and_sorted() {
    let mut screen = Screen::with_counters((120, 40));
    screen.press("jj");
    screen.see("Processes · cpu1");
    let names = screen.names();
    let has = |name: &str| names.iter().any(|own| own == name);
    assert!(
        has("postgres") && has("zstd") && !has("locker"),
        "{names:?}"
    );

    screen.click("IC MPKI");
    assert_eq!(screen.effects(), [Effect::FullDetail(true)]);
    assert_eq!(screen.names()[0], "postgres");
    screen.press("/ZST\r");
    assert_eq!(screen.names()[..2], ["zstd", ""]);
    assert_eq!(screen.press("\x1b\x1b"), [Effect::FullDetail(false)]);

    screen.click("cpu2 ");
    screen.press("wH");
    screen.see("Threads · cpu2");
    assert_eq!(screen.names()[..3], ["locker"; 3]);
    screen.effects();
    screen.click("6 branch");
    assert_eq!(screen.effects(), [Effect::Preset("branch".into())]);
}

#[test]
fn missing_counts_of_processes_say_what_brings_them() {
    for (cause, words) in [
        (Cause::TargetHasSlots, "a brings these metrics"),
        (
            Cause::SwitchesTooFast,
            "paused: too many context switches; w counts anyway",
        ),
    ] {
        let mut stream = stream_of(&inflated(WITH_PROCESSES));
        for tasks in intervals(&mut stream).map(tasks_of) {
            *tasks = Tasks {
                cause: Some(cause),
                ..tasks.without_counts()
            };
        }
        let mut screen = Screen::showing(live(None), (120, 40), stream);
        screen.see(words);
        assert!(screen.line("postgres").contains("   –   "));
    }
}

/// Draws after each input, and checks that skipping panels gives the same screen as drawing all.
pub fn show(inputs: Vec<Input>, is_replay: bool) {
    let mut screen = Screen::new(if is_replay { replay() } else { live(None) }, (80, 24));
    for input in inputs {
        screen.give(input);
        let kept = screen.text();
        let area = screen.buffer.area;
        screen.give(Input::Resize(area.width, area.height));
        let fresh = screen.text();
        assert!(kept == fresh, "kept:\n{kept}\nfresh:\n{fresh}");
    }
}

#[derive(Clone, Debug)]
enum Step {
    Press(Key),
    Point(Mouse),
    Resize(u16, u16),
    LongTexts(usize),
    Messages,
}

#[test]
fn a_storm_of_keys_clicks_and_sizes() {
    use Key::{Backspace, Down, End, Enter, Escape, Left, PageDown, Right, Up};
    let letters = "123459ps?gotzvc<> []+-{},.uamRxwwHS/界".chars();
    let mut keys = Vec::from_iter(letters.map(Key::Char));
    keys.extend([
        Up, Down, Left, Right, PageDown, End, Enter, Escape, Escape, Escape, Backspace,
    ]);
    let awkward_size = select(&[(0, 0), (1, 1), (10, 3), (79, 23), (40, 10), (160, 10)]);
    let place = || (0..130u16, 0..45u16).prop_map(Position::from);
    let step = prop_oneof![
        45 => select(keys).prop_map(Step::Press),
        6 => place().prop_map(|at| Step::Point(Mouse::Click(at))),
        2 => place().prop_map(|at| Step::Point(Mouse::WheelDown(at))),
        3 => awkward_size.prop_map(|(width, height)| Step::Resize(width, height)),
        5 => (0..180u16, 0..45u16).prop_map(|(width, height)| Step::Resize(width, height)),
        1 => (0..130usize).prop_map(Step::LongTexts),
        20 => Just(Step::Messages),
    ];
    let streams = [DEMO, WITH_PROCESSES].map(|path| messages(&inflated(path)));
    let case = (any::<bool>(), 0..streams.len(), vec(step, 120));
    for_all(10, case, |(is_replay, which, steps)| {
        let mut stream = streams[which].iter().cloned();
        let mut inputs = Vec::new();
        for step in steps {
            match step {
                Step::Press(key) => inputs.push(Input::Key(key)),
                Step::Point(mouse) => inputs.push(Input::Mouse(mouse)),
                Step::Resize(width, height) => inputs.push(Input::Resize(width, height)),
                Step::LongTexts(length) => {
                    inputs.push(Input::Output(vec!["界 wide".into()]));
                    inputs.push(Input::Say("a long message ".repeat(length)));
                }
                Step::Messages => inputs.extend(stream.by_ref().take(3).map(Input::Stream)),
            }
        }
        show(inputs, is_replay);
    });
}
