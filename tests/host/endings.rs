//! Every way out loses nothing that it can keep, takes a bounded time, and signals only what k10top
//! started.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use k10top::host::process::is_alive;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::support::machine::Machine;
use crate::support::pty::Pty;
use crate::support::{Background, Stream, eventually, json, ok, refused, sh};
use crate::{folder, pid_in};

#[test]
fn a_child_that_k10top_inherited_is_left_alone() {
    let line =
        "sleep 100 >/dev/null 2>&1 & echo $!; exec $K stat -n 1 -I 10 -o /dev/null -- sleep 100";
    let ran = sh(line);
    let server: i32 = ran.out.trim().parse().unwrap();
    assert!(ran.code == 143 && is_alive(server), "{ran:?}");
    ok(&format!("kill {server}"));
}

#[test]
fn an_orphan_in_a_session_of_its_own_ends_with_a_killed_k10top() {
    for (subcommand, whole_group) in [("stat", false), ("run", false), ("stat", true)] {
        let (folder, _) = folder();
        let note = folder.path().join("pid");
        let script = format!(
            "(setsid sh -c 'echo $$ >{}; exec sleep 100' &); sleep 100",
            note.display()
        );
        let line = format!(
            "$K {subcommand} -- sh -c {} 2>/dev/null",
            shell_words::quote(&script)
        );
        let k10top = Background::start(&format!("setsid {line}"));
        let orphan = pid_in(&note);
        if whole_group {
            killpg(Pid::from_raw(k10top.pid()), Signal::SIGKILL).unwrap();
        } else {
            k10top.signal(Signal::SIGKILL);
        }
        eventually("the orphan ends", || !is_alive(orphan));
    }
}

#[test]
fn a_command_that_ends_by_itself_keeps_its_daemon() {
    let daemon: i32 = ok("$K stat -- sh -c 'sleep 100 >/dev/null 2>&1 & echo $!'")
        .trim()
        .parse()
        .unwrap();
    assert!(is_alive(daemon));
    ok(&format!("kill {daemon}"));
}

#[test]
fn a_failed_write_stops_that_output_only() {
    let ran = sh("$K stat -I 10 -n 3 --format json --record /dev/full");
    assert!(
        ran.code == 1 && ran.err.matches("No space left").count() == 1,
        "{ran:?}"
    );
    assert_eq!(Stream::parse(&ran.out).of("total")[0]["samples"], 3);

    // The command ends only once the failure has been reported.
    let (_folder, cd) = folder();
    let command = "sh -c 'until grep -q \"No space\" err; do sleep 0.01; done; echo whole'";
    let ran = sh(&format!(
        "{cd} $K stat --record /dev/full -o out -- {command} 2>err"
    ));
    assert!(
        ran.code == 125 && ran.out == "whole\n" && ok(&format!("{cd} cat out")).contains("Total"),
        "{ran:?}"
    );
    let ran = sh(&format!(
        "{cd} rm err; $K stat -o /dev/full --record r -- {command} 2>err"
    ));
    assert!(
        ran.code == 125 && ok(&format!("{cd} zcat r | tail -1")).contains("end"),
        "{ran:?}"
    );

    let mut pty = Pty::start(
        "$K --record /dev/full -- sh -c 'echo hello; exec sleep 100'",
        (100, 50),
    );
    pty.see("the recording stopped");
    pty.see("│ hello");
    pty.send("q");
    assert_eq!(pty.finish(), Some(143));
    assert!(
        ["hello", "Total", "No space left"]
            .iter()
            .all(|word| pty.text().contains(word)),
        "{}",
        pty.text()
    );
}

/// A FIFO that is full, and whose reader takes nothing.
fn stalled_fifo(path: &Path) -> File {
    nix::unistd::mkfifo(path, nix::sys::stat::Mode::S_IRWXU).unwrap();
    let mut fifo = File::options()
        .read(true)
        .write(true)
        .custom_flags(nix::libc::O_NONBLOCK)
        .open(path)
        .unwrap();
    while std::io::Write::write(&mut fifo, &[0; 4096]).is_ok() {}
    fifo
}

#[test]
fn the_dashboard_ends_though_its_recording_is_not_read() {
    let (folder, _) = folder();
    let path = folder.path().join("fifo");
    let _fifo = stalled_fifo(&path);
    let machine = Machine::zen4(2).with_time_stopped();
    let mut pty = Pty::start(&format!("{machine} --record {}", path.display()), (120, 24));
    pty.see("REC");
    pty.press("R", "closing the recording");
    pty.press("?", "Help");
    pty.send("q");
    pty.until("the terminal is given back at once", |pty| {
        pty.is_restored()
    });
    machine.run_until(2000);
    assert_eq!(pty.finish(), Some(1));
    assert!(pty.text().contains("is not being read"), "{}", pty.text());
}

#[test]
fn stat_ends_on_a_signal_though_nothing_is_read() {
    let (folder, _) = folder();
    let path = folder.path().join("fifo");
    let note = folder.path().join("pid");
    let machine = Machine::zen4(2).with_time_stopped();
    let _fifo = stalled_fifo(&path);
    let command = format!("sh -c 'echo $$ >{}; exec sleep 100'", note.display());
    let mut k10top = Background::start(&format!(
        "{machine} stat -P usage --record {0} -- {command} 2>{0}",
        path.display()
    ));
    pid_in(&note);
    k10top.signal(Signal::SIGTERM);
    machine.run_until(10_000);
    assert_eq!(k10top.wait(), Some(143));
}

#[test]
fn ctrl_z_does_nothing_where_no_shell_could_undo_it() {
    let mut pty = Pty::start("$K", (80, 24));
    pty.see("q quit");
    pty.press("\x1a", "Ctrl-Z does nothing here");
    pty.send("q");
    assert_eq!(pty.finish(), Some(0));

    let mut pty = Pty::start(
        "$K stat -o /dev/null -- sh -c 'echo ready; read line; exit $line'",
        (80, 24),
    );
    pty.see("ready");
    pty.press("\x1a", "^Z");
    pty.send("43\n");
    assert_eq!(pty.finish(), Some(43));
}

#[test]
fn no_mark_is_lost() {
    let machine = Machine::zen4(2).with_time_stopped();
    for count in [1000, 15_000] {
        let command =
            format!("sh -c 'seq {count} >&$K10TOP_MARK_FD; printf last >&$K10TOP_MARK_FD'");
        let out = ok(&format!(
            "{machine} stat -a -P usage -C 0 --format csv -o /dev/stdout -- {command}"
        ));
        let marks = out
            .lines()
            .filter(|line| line.starts_with("mark,"))
            .map(|line| line.split(',').nth(4).unwrap());
        assert!(
            marks.eq((1..=count)
                .map(|number| number.to_string())
                .chain(["last".to_owned()]))
        );
    }
}

#[test]
fn the_exit_status_is_in_every_output() {
    let (_folder, cd) = folder();
    for (options, status) in [
        ("-- sh -c 'exit 43'", 43),
        ("-n 1 -I 10 -- sleep 100", 143),
        ("-- no-such-program", 127),
    ] {
        assert_eq!(
            sh(&format!(
                "{cd} $K stat --format json -o out --record r --force {options}"
            ))
            .code,
            status
        );
        let printed = ok(&format!("{cd} cat out"));
        let lines = Stream::parse(&printed).lines;
        assert_eq!(
            lines[lines.len() - 2],
            serde_json::json!({"type": "exit", "status": status})
        );
        assert_eq!(ok(&format!("{cd} $K replay r --format json")), printed);
        assert!(
            ok(&format!("{cd} $K replay r --format csv")).contains(&format!(",status,{status},"))
        );
        assert!(ok(&format!("{cd} $K report r -o -")).contains(&format!("<td>{status}\n")));
    }
}

#[test]
fn a_run_that_leaves_a_process_behind_gets_no_verdict() {
    let (folder, _) = folder();
    let server = format!(
        "while [ -d {} ]; do sleep 0.2; done &",
        folder.path().display()
    );
    let commands = format!("--shell -P os -r 2 --warmup 0 true '{server}'");
    let report = json(&format!("$K compare --format json {commands}"));
    let [whole, cut] = [0, 1].map(|place| &report["results"][place]);
    assert!(
        whole["status"]["wall_s"].is_null() && cut["status"]["wall_s"] == "partial",
        "{report}"
    );
    assert!(
        cut["change"]["wall_s"].is_null()
            && report["warnings"].to_string().contains("left running"),
        "{report}"
    );
    let ran = sh(&format!("$K compare --fail-if 'wall_s>+5%' {commands}"));
    assert!(
        ran.code == 3 && ran.out.contains("no verdict") && !ran.out.contains("faster"),
        "{ran:?}"
    );

    // Neither a server that was there before nor a helper that was killed is left behind by the
    // run.
    let report = json(&format!(
        "$K run -P os -r 3 --prepare '{server}' --format json -- sh -c 'sleep 100 & kill -9 $!'"
    ));
    assert!(
        report["results"][0]["status"]["wall_s"].is_null(),
        "{report}"
    );
}

#[test]
fn every_run_gets_the_input() {
    let (_folder, cd) = folder();
    let run = format!("{cd} seq 7 >file; $K run -P os -r 2 --show-output -o /dev/null");
    let ran = sh(&format!("{run} --input file --prepare cat -- wc -l"));
    assert!(
        ran.out == "7\n7\n7\n" && !ran.err.contains("--input"),
        "{ran:?}"
    );
    refused(&format!("{run} -- wc -l <file"), 0, &["--input"]);
    refused(
        &format!("{run} --input <(seq 3) -- wc -l"),
        2,
        &["again for each run"],
    );
    refused(
        &format!("{run} --input nothing -- wc -l"),
        125,
        &["cannot read nothing"],
    );
    refused("$K compare 'ls ~/x' true", 2, &["'~'", "--shell"]);
}

#[test]
fn a_name_that_is_cut_within_a_character_is_still_a_process() {
    let (folder, cd) = folder();
    ok(&format!("{cd} cp /bin/sleep öööööööö"));
    let sleeper = Background::start(&format!("{}/öööööööö 100", folder.path().display()));
    eventually("its exec", || sleeper.proc("cmdline").starts_with('/'));
    let stream = Stream::parse(&ok(&format!(
        "$K stat -n 1 -I 10 --format json -p {}",
        sleeper.pid()
    )));
    assert!(
        stream.lines[0]["target"]
            .as_str()
            .unwrap()
            .starts_with("ööööööö")
            && is_alive(sleeper.pid())
    );
}
