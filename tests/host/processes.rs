//! This machine's real processes, as any user sees them. Figures that need a quiet machine or root
//! are held against their references in the lab.

use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::support::pty::Pty;
use crate::support::{Background, Stream, eventually, number, ok, refused, row, sh, workload};
use crate::{FIXTURE, WITH_PROCESSES, folder};

/// It spins under a name, which bash reads with its escapes.
fn named(name: &str) -> Background {
    let process = Background::start(&format!("{} named $'{name}'", workload()));
    eventually("it takes its name", || {
        !["bash\n", "workload\n"].contains(&process.proc("comm").as_str())
    });
    process
}

/// Asks until a sample shows it, since a busy machine may not have run it in any one.
fn eventually_in_a_sample(options: &str, holds: impl Fn(&Value) -> bool) {
    eventually(options, || {
        let stream = crate::support::stat(&format!("{options} -I 100 -n 4"));
        stream.of("sample").into_iter().any(&holds)
    });
}

fn rows(sample: &Value) -> &Vec<Value> {
    sample["rows"].as_array().unwrap()
}

#[test]
fn threads_that_wait_for_a_lock_are_blocked_in_futex() {
    let locker = Background::start(&format!("{} lock 4", workload()));
    let pid = locker.pid();
    eventually_in_a_sample(&format!("--by thread -p {pid}"), |sample| {
        let is_waiting = |row: &&Value| {
            row["blocked_in"] == "futex"
                && row["pid"] == pid
                && row["id"] != format!("tid{pid}")
                && number(&row["metrics"]["blocked_pct"]) > 20.0
        };
        rows(sample).iter().filter(is_waiting).count() >= 2
    });
}

#[test]
fn a_name_with_escapes_a_newline_and_half_a_character_stays_text() {
    let process = named(r"=\e[2J\n<b>\xc3");
    let (pid, spelled) = (process.pid(), r"=\u{1b}[2J\n<b>�");
    let (_folder, cd) = folder();
    eventually("it has run in a sample", || {
        ok(&format!(
            "{cd} $K stat --by process -p {pid} -I 100 -n 2 --record r --force"
        ));
        ok(&format!("{cd} $K replay r --format json")).contains(&format!("\"pid{pid}\""))
    });
    let replayed = |format: &str| ok(&format!("{cd} $K replay r --format {format}"));
    let total = Stream::parse(&replayed("json"));
    let name = &row(total.of("total")[0], &format!("pid{pid}"))["name"];
    assert_eq!(name, "=\x1b[2J\n<b>�");
    let on_a_terminal = spelled.replace('�', "?");
    assert!(replayed("table").contains(&format!("pid{pid}  {on_a_terminal}")));
    assert!(replayed("csv").contains(&format!(",'{spelled},")));
    let report = ok(&format!("{cd} $K report r -o -"));
    assert!(report.contains(r"<td>=\u{1b}[2J\n&lt;b&gt;�"), "{report}");
    for text in [replayed("table"), replayed("csv"), report] {
        assert!(!text.contains(['\x1b']) && !text.contains("\n<b>"));
    }

    let mut pty = Pty::start(&format!("$K -I 100 -p {pid}"), (120, 40));
    pty.see(&format!("{pid}  {on_a_terminal}"));
    assert!(pty.line("k10top").starts_with(" k10top"), "{}", pty.text());
}

#[test]
fn p_takes_names_and_lists_and_ends_with_the_last() {
    let name = format!("Twin{}", std::process::id());
    let twins = [named(&name), named(&name)];
    let other = Background::start("sleep 100");
    let [first, second, third] = [twins[0].pid(), twins[1].pid(), other.pid()];
    let options = format!("-p '{}, {third}' -I 50 --format json", name.to_lowercase());
    let stream = Stream::parse(&ok(&format!("$K stat -n 1 {options}")));
    let target = stream.of("header")[0]["target"]
        .as_str()
        .unwrap()
        .to_owned();
    for pid in [first, second, third] {
        assert!(target.contains(&pid.to_string()), "{target}");
    }
    let row = row(stream.of("total")[0], "target");
    assert!(row["name"].as_str().unwrap().starts_with(&name), "{row}");

    let (folder, _) = folder();
    let out = folder.path().join("out");
    let mut k10top = Background::start(&format!("$K stat {options} -o {}", out.display()));
    crate::await_text(&out, "sample");
    drop(twins);
    let samples = || std::fs::read_to_string(&out).unwrap().lines().count();
    let so_far = samples();
    eventually("it goes on for the third", || samples() > so_far + 2);
    drop(other);
    assert_eq!(k10top.wait(), Some(0));

    refused(
        "$K stat -p no-such-name",
        1,
        &["no process is named 'no-such-name'"],
    );
    refused("$K stat -p 0", 2, &["pid from 1"]);
}

#[test]
fn enter_follows_a_process_until_it_ends() {
    let name = format!("lead{}", std::process::id());
    let process = named(&name);
    let pid = process.pid();
    let mut pty = Pty::start("$K -I 100", (100, 30));
    pty.see("w who");
    // Ctrl-H erases as Backspace does.
    pty.press(
        &format!("w/{name}xx\x08\x7f\r"),
        &format!("filter: {name} "),
    );
    pty.see(&format!("{pid}  {name}"));
    pty.press("\r", &format!("▸{name} {pid} "));
    pty.press("\x1b", "▸all");
    pty.press(&format!("/{name}\r"), &format!("{pid}  {name}"));
    pty.press("\r", &format!("Processes · {name} {pid}"));
    drop(process);
    pty.see("the followed process has ended");
    pty.see("▸all");
    pty.press("\x1bOP", "Help");
    pty.send("\x1b[21~");
    assert_eq!(pty.finish(), Some(0));
}

#[test]
fn the_mouse_is_taken_unless_it_is_declined() {
    let mut pty = Pty::start("$K -C 0", (80, 24));
    pty.see("▸all");
    let line = pty.text().lines().position(|own| own.contains("│ cpu0"));
    pty.press(&format!("\x1b[<0;4;{}M", line.unwrap() + 1), "▸cpu0");
    pty.press("\x1b[<64;4;5M", "▸all");

    let mut pty = Pty::start("$K --no-mouse --no-processes", (80, 24));
    pty.see("▸all");
    assert_eq!(
        pty.parser.screen().mouse_protocol_mode(),
        vt100::MouseProtocolMode::None
    );
    assert!(!pty.text().contains("Processes"));
    pty.press("w", "--no-processes leaves them out");
}

#[test]
fn loop_starts_a_command_again_until_it_fails() {
    let (_folder, cd) = folder();
    let third_fails = "echo >>runs; [ $(wc -l <runs) -lt 3 ] || exit 7";
    let ran = sh(&format!(
        "{cd} $K stat --loop --format json -o out -- sh -c '{third_fails}'"
    ));
    assert_eq!(ran.code, 7, "{ran:?}");
    assert_eq!(ok(&format!("{cd} wc -l <runs")), "3\n");
    let stream = Stream::parse(&ok(&format!("{cd} cat out")));
    assert_eq!(stream.of("mark")[0]["text"], "run 2");
    refused("$K --loop", 2, &["CMD"]);
}

#[test]
fn a_recording_is_private_and_prints_what_stat_printed() {
    let (folder, cd) = folder();
    let mode = |name| {
        folder
            .path()
            .join(name)
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777
    };
    for (format, by) in [("json", "thread"), ("csv", "process"), ("table", "process")] {
        let printed = ok(&format!(
            "{cd} umask 0; $K stat --by {by} --top 3 -I 50 -n 3 --format {format} --record r --force"
        ));
        assert_eq!(ok(&format!("{cd} $K replay r --format {format}")), printed);
        assert_eq!(mode("r"), 0o600);
        ok(&format!("{cd} chmod 666 r"));
    }
    ok(&format!(
        "{cd} umask 0; $K stat -I 10 -n 1 --record - >piped"
    ));
    assert_eq!(mode("piped"), 0o600);
    assert!(ok(&format!("{cd} $K replay piped --by process --format csv")).contains(",rest,"));
}

#[test]
fn rows_and_rest_add_up_to_all_in_a_recording_of_the_lab() {
    let stream = Stream::parse(&ok(&format!(
        "$K replay {WITH_PROCESSES} --top 3 --format json"
    )));
    for sheet in stream.lines.iter().filter(|line| line["rows"].is_array()) {
        let [all, parts @ ..] = rows(sheet).as_slice() else {
            panic!("{sheet}");
        };
        assert_eq!((parts.len(), &parts[3]["id"]), (4, &"rest".into()));
        for (event, count) in all["counts"].as_object().unwrap() {
            let counts = parts.iter().map(|part| part["counts"][event].as_u64());
            assert_eq!(
                counts.sum::<Option<u64>>(),
                count.as_u64(),
                "{event} in {sheet}"
            );
        }
    }
}

#[test]
fn rows_of_processes_are_refused_where_they_make_no_sense() {
    refused("$K stat --top 3", 2, &["--by process"]);
    refused(
        "$K stat --by process --format prometheus",
        2,
        &["--format json"],
    );
    refused(
        "$K stat --by thread --no-processes",
        2,
        &["drop --no-processes"],
    );
    refused(
        &format!("$K replay {FIXTURE} --by process --format json"),
        1,
        &["has no processes"],
    );
}
