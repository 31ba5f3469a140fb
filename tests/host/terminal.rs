//! The real binary on a terminal.

use nix::sys::signal::Signal;

use crate::folder;
use crate::support::machine::Machine;
use crate::support::pty::Pty;
use crate::support::{Stream, eventually, ok};

fn dashboard(line: &str) -> Pty {
    let mut pty = Pty::start(line, (80, 24));
    pty.see("q quit");
    pty
}

#[test]
fn every_way_out_restores_the_terminal() {
    for keys in ["q", "\x03", "?q"] {
        let mut pty = dashboard("$K </dev/null");
        pty.send(keys);
        assert_eq!(pty.finish(), Some(0));
    }
    let mut pty = Pty::start_job("$K", (80, 24));
    pty.see("q quit");
    pty.press("\x1a", "stopped");
    assert!(pty.is_restored());
    pty.press("\n", "Cores");
    pty.send("q");
    assert_eq!(pty.finish(), Some(0));
    let mut pty = dashboard("$K");
    pty.process.signal(Signal::SIGTERM);
    assert_eq!(pty.finish(), Some(0));
}

#[test]
fn a_panic_restores_the_terminal() {
    if std::env::var_os("PANIC_ON_A_TERMINAL").is_some() {
        let mut terminal = k10top::tui::terminal::Terminal::open(true).unwrap();
        terminal
            .enter()
            .and_then(|()| Ok(terminal.present()?))
            .unwrap();
        std::mem::forget(terminal);
        panic!("on purpose");
    }
    let this = std::env::current_exe().unwrap();
    let mut pty = Pty::start(
        &format!(
            "PANIC_ON_A_TERMINAL=1 '{}' --nocapture a_panic_restores",
            this.display()
        ),
        (80, 60),
    );
    assert_eq!(pty.finish(), Some(101));
    assert!(
        pty.text().contains("on purpose")
            && String::from_utf8_lossy(&pty.bytes).contains("\x1b[?1049h")
    );
}

#[test]
fn a_hang_up_ends_it_even_with_sighup_ignored() {
    let mut pty = dashboard("--ignore-signal=HUP $K");
    pty.send("\x1b[");
    pty.hang_up();
    assert_eq!(pty.process.wait(), Some(0));
}

#[test]
fn presets_keep_their_history_and_totals() {
    let machine = Machine::zen4(4);
    // Once its eight bars are there, no further tick can come.
    machine.run_until(800);
    let mut pty = dashboard(&format!("{machine} -I 100"));
    pty.until("history", |pty| {
        pty.line("cpu1 ").ends_with(" ████████ │") && pty.line("cpu1 ").contains(" 2.00 ")
    });
    pty.press("3", "IC MPKI");
    pty.until("no value under the new labels", |pty| {
        pty.line("cpu1 ").contains("waiting") && pty.text().contains("– waiting: ")
    });
    pty.send("2");
    pty.until("the earlier history", |pty| {
        pty.line("cpu1 ").contains(" ████████ ")
    });
    pty.press("t", "Event totals");
    assert!(!pty.text().contains("totals of 0"));
    pty.press("z", "totals of 0");
    pty.press("u?", "ipc = instructions / cycles");
    pty.see("user only");
}

#[test]
fn a_swaps_between_the_target_and_the_cpus() {
    let machine = Machine::zen4(2);
    machine.run_until(500);
    let mut pty = dashboard(&format!("{machine} -- sleep 100"));
    // The script counts a target as it does cpu0.
    let counts_target = |pty: &mut Pty| {
        pty.line("│▸sleep ").contains("▼0.50") && !pty.line("cpu1 ").contains(" 2.00")
    };
    pty.until("the target's IPC", counts_target);
    pty.send("a");
    pty.until("the CPUs' plan", |pty| {
        pty.line("cpu1 ").contains("waiting")
    });
    machine.run_until(1200);
    pty.until("the CPUs' IPC", |pty| {
        pty.line("cpu1 ").contains(" 2.00") && pty.line("│▸sleep ").is_empty()
    });
    pty.send("a");
    pty.until("the target again", |pty| !pty.line("│▸sleep ").is_empty());

    dashboard(&machine.to_string()).press("a", "there is no target");
}

#[test]
fn any_size_and_a_huge_paste() {
    let mut pty = dashboard("$K -I 20");
    for keys in ["", "?", "?p"] {
        pty.send(keys);
        for (columns, lines) in [(0, 0), (1, 1), (10, 3), (79, 23), (80, 24)] {
            pty.resize(columns, lines);
            pty.pump_for(3, 10);
        }
        pty.see("1 usage");
    }
    pty.send(format!("\x1b[200~{}\x1b[201~", "q".repeat(1 << 20)));
    pty.see("nothing matches");
    pty.send("\x03");
    assert_eq!(pty.finish(), Some(0));
}

#[test]
fn poor_terminals_get_what_they_can_show() {
    let machine = Machine::zen4(4).with_time_running();
    let output = |environment: &str| {
        let mut pty = Pty::start(
            &format!("{environment} {machine} -P topdown -I 20 -n 3"),
            (80, 24),
        );
        assert_eq!(pty.finish(), Some(0));
        String::from_utf8(pty.bytes).unwrap()
    };
    let has_colour = |text: &str| {
        (30..=38).any(|code| text.contains(&format!("{code}m")) || text.contains("38;5;"))
    };
    assert!(output("LC_ALL=C").is_ascii());
    assert!(!has_colour(&output("NO_COLOR=1")));
    let console = output("-u COLORTERM TERM=linux");
    assert!(
        has_colour(&console) && !console.contains("38;5;") && !console.contains(['╭', '▁', '▸'])
    );
    let dumb = output("TERM=dumb");
    assert!(!dumb.contains('\x1b') && dumb.contains("Total, topdown"));
}

#[test]
fn a_terminal_that_stops_reading_stops_neither_counting_nor_signals() {
    let (folder, _) = folder();
    let machine = Machine::zen4(16);
    machine.run_until(1500);
    let file = folder.path().join("r").display().to_string();
    let mut pty = Pty::start(&format!("{machine} -I 10 --record {file}"), (250, 70));
    let samples = || {
        Stream::parse(&crate::support::sh(&format!("$K replay {file} --format json")).out)
            .of("sample")
            .len()
    };
    eventually("far more frames than the terminal holds", || {
        samples() == 150
    });
    pty.process.signal(Signal::SIGTERM);
    assert_eq!(pty.process.wait(), Some(0));
    assert!(ok(&format!("zcat {file} | tail -1")).contains("end"));
}

#[test]
fn a_commands_output_stays_in_its_pane_and_then_in_the_scrollback() {
    let script = r#"printf "\033[2J\033[Hhello\033]0;title\a\n"; head -c 12000000 /dev/zero | tr "\0" "\n"; echo flooded; echo x >/dev/tty; sleep 100"#;
    let mut pty = dashboard(&format!("$K -I 50 -- sh -c '{script}'"));
    pty.see("│ flooded");
    assert!(
        pty.line("k10top").starts_with(" k10top")
            && pty.text().contains("│▸sh ")
            && pty.process.status("RssAnon:") < 10_000
    );
    pty.send("q");
    assert_eq!(pty.finish(), Some(143));
    assert!(pty.text().contains("ended with status 143"));
    let mut quick = Pty::start("$K -I 1m -- sh -c 'echo hello; exit 43'", (80, 50));
    assert_eq!(quick.finish(), Some(43));
    assert!(
        quick.text().starts_with("hello") && quick.text().contains("k10top run --"),
        "{}",
        quick.text()
    );
}

#[test]
fn r_records_into_a_new_file() {
    let (folder, cd) = folder();
    let mut pty = dashboard(&format!("-C '{}' $K -I 20", folder.path().display()));
    pty.press("R", "REC");
    pty.press("m", "┃");
    pty.press("R", "recording is closed");
    let replayed = crate::support::sh(&format!("{cd} $K replay k10top-*.jsonl.gz --format json"));
    assert!(
        replayed.out.contains("mark 1") && replayed.err.is_empty(),
        "{replayed:?}"
    );
}
