//! Launched commands under `stat`, `run` and `compare`.

use k10top::host::process::is_alive;
use nix::sys::signal::Signal;

use crate::support::machine::Machine;
use crate::support::pty::Pty;
use crate::support::{Background, Stream, eventually, json, ok, refused, sh};
use crate::{await_text, folder, pid_in};

#[test]
fn exit_statuses_pass_through() {
    for (command, code) in [
        ("false", 1),
        ("sh -c 'exit 43'", 43),
        ("sh -c 'kill -SEGV $$'", 139),
        ("no-such-program", 127),
    ] {
        let quoted = shell_words::quote(command);
        for line in [
            format!("$K stat -- {command}"),
            format!("$K -- {command}"),
            format!("$K run -- {command}"),
            format!("$K compare true {quoted}"),
        ] {
            assert_eq!(sh(&line).code, code, "{line}");
        }
    }
    refused(
        "$K run -- sh -c 'echo broken >&2; exit 1'",
        1,
        &["nothing is scored", "stderr: broken"],
    );
    refused("$K stat -o /nonexistent/x -- true", 125, &["cannot write"]);
    refused("$K stat -I 5", 2, &["least interval"]);
    refused("$K stat -d 5", 2, &["unit"]);
}

#[test]
fn a_command_gets_what_it_would_have_had() {
    let look = "sh -c 'grep -E \"^(Sig[BI]|Cpus_allowed:)\" /proc/self/status; ulimit -Sn; env | grep -Ev \"^(_|K10TOP_MARK_FD|SHLVL)=\" | sort; cat; ls /proc/self/fd | grep -vx 9; printf \"\\0\\377\"'";
    let around = |launcher: &str| {
        ok(&format!(
            "ulimit -Sn 200; trap '' HUP; echo input | {launcher} {look} 7</dev/null | od -c"
        ))
    };
    assert_eq!(around("$K stat --"), around("env"));
    assert_eq!(
        ok("echo input | $K run -r 1 --warmup 0 -P os --show-output -o /dev/null -- cat"),
        ""
    );
}

#[test]
fn no_command_outlives_k10top() {
    let (folder, _) = folder();
    let machine = Machine::zen4(2).with_time_stopped();
    let ways = [
        ("$K stat".to_owned(), Some(Signal::SIGKILL), None),
        ("$K run".to_owned(), Some(Signal::SIGKILL), None),
        ("$K stat".to_owned(), Some(Signal::SIGTERM), Some(137)),
        (format!("{machine} stat -d 1s"), None, Some(137)),
    ];
    // The command ignores SIGTERM, so all ways are tried at once: each has to wait for the grace.
    let mut running = Vec::new();
    for (number, (k10top, signal, status)) in ways.into_iter().enumerate() {
        let note = folder.path().join(number.to_string());
        let script = format!(
            "sh -c 'trap \"\" TERM; sleep 100 & echo $! >{}; wait'",
            note.display()
        );
        let k10top = Background::start(&format!("{k10top} -- {script} 2>/dev/null"));
        let grandchild = pid_in(&note);
        match signal {
            Some(signal) => k10top.signal(signal),
            None => machine.run_until(1000),
        }
        running.push((k10top, status, grandchild));
    }
    for (mut k10top, status, grandchild) in running {
        assert_eq!(k10top.wait(), status);
        eventually("the grandchild ends", || !is_alive(grandchild));
    }
}

#[test]
fn marks_close_intervals_and_split_the_summary() {
    let (_folder, cd) = folder();
    let command =
        "sh -c 'echo warm >&$K10TOP_MARK_FD; until grep -q mark out; do sleep 0.01; done'";
    let lines = Stream::parse(&ok(&format!(
        "{cd} $K stat -I 1h --format json -o out -- {command}; cat out"
    )))
    .lines;
    let types = [
        "header", "sample", "mark", "sample", "exit", "phase", "phase", "total",
    ];
    assert!(
        lines.iter().map(|line| &line["type"]).eq(types),
        "{lines:?}"
    );
    assert_eq!(lines[2]["time"], lines[1]["time"]);
    assert_eq!(lines[6]["phase"], "warm");
}

#[test]
fn compare_interleaves_and_judges() {
    let (folder, cd) = folder();
    let report = json(&format!(
        "{cd} $K compare -P os -r 4 --warmup 0 --shell --prepare 'echo -n . >>log' --format json 'echo -n a >>log' 'echo -n b >>log'"
    ));
    assert_eq!(
        std::fs::read_to_string(folder.path().join("log")).unwrap(),
        ".a.b.b.a.a.b.b.a"
    );
    assert_eq!(report["order"].to_string(), "[0,1,1,0,0,1,1,0]");

    // Peak memory differs by the buffer, whatever the machine is doing.
    let small = "dd if=/dev/zero of=/dev/null count=1 bs=20M";
    let large = "dd if=/dev/zero of=/dev/null count=1 bs=40M";
    ok(&format!(
        "{cd} $K run -P os -r 3 --format json -o base.json -- {small}"
    ));
    let against = |rule: &str| {
        format!(
            "{cd} $K compare -P os -r 3 --baseline base.json --format markdown --name '<b>' --fail-if '{rule}' '{large}'"
        )
    };
    refused(&against("max_rss_bytes>+50%"), 3, &["tripped"]);
    refused(
        &against("max_rss>+50%"),
        3,
        &["not measured", "did you mean 'max_rss_bytes'"],
    );
    let passed = ok(&against("max_rss_bytes>+150%"));
    assert!(
        passed.contains("| higher |") && passed.contains(r"\<b\>"),
        "{passed}"
    );
    refused("$K compare 'a | b' c", 2, &["--shell"]);
}

#[test]
fn a_command_outlives_the_reader_of_its_counts() {
    let (_folder, cd) = folder();
    // It ends only once `head` has gone, and k10top has had something more to print.
    let command = "sh -c 'until [ -e gone ]; do sleep 0.01; done; echo x >&$K10TOP_MARK_FD; sleep 0.05; exit 43'";
    let line = format!(
        "{cd} $K stat -- {command} 2>&1 | (head -1; exec <&-; touch gone); exit ${{PIPESTATUS[0]}}"
    );
    assert_eq!(sh(&line).code, 43);
}

#[test]
fn marks_neither_use_up_the_samples_nor_hold_up_the_end() {
    let command = "sh -c 'seq 3 >&$K10TOP_MARK_FD; sleep 0.05; exit 43'";
    assert_eq!(
        sh(&format!("$K stat -n 2 -I 1h -o /dev/null -- {command}")).code,
        43
    );
    assert_eq!(
        sh("$K stat -d 50ms -o /dev/null -- sh -c 'yes >&$K10TOP_MARK_FD'").code,
        143
    );
    ok("$K stat -- sh -c 'echo x >&$K10TOP_MARK_FD' 3</dev/null 4<&3 5<&3 6<&3 7<&3");
}

#[test]
fn the_first_ctrl_c_is_the_commands() {
    let script =
        r#"trap "sleep 0.05; exit 7" INT; echo ready $((6 * 7)); while sleep 0.1; do :; done"#;
    let mut pty = Pty::start(&format!("$K stat -- sh -c '{script}'"), (80, 24));
    pty.see("ready 42");
    pty.send("\x03");
    assert_eq!(pty.finish(), Some(7));
}

#[test]
fn an_orphan_on_our_terminal_is_ended_too() {
    let (folder, _) = folder();
    let note = folder.path().join("pid");
    let script = format!(
        r#"(trap "" HUP; sleep 100 & echo $! >{}); sleep 100"#,
        note.display()
    );
    let mut pty = Pty::start(
        &format!("$K stat -o /dev/null -- sh -c '{script}'"),
        (80, 24),
    );
    let orphan = pid_in(&note);
    pty.process.signal(Signal::SIGTERM);
    assert_eq!(pty.finish(), Some(143));
    assert!(!is_alive(orphan));
}

#[test]
fn an_interrupted_stat_prints_its_totals() {
    let (folder, _) = folder();
    let out = folder.path().join("out");
    let mut k10top = Background::start(&format!(
        "$K stat -I 1h --format json -o {} 2>/dev/null",
        out.display()
    ));
    await_text(&out, "header");
    k10top.signal(Signal::SIGINT);
    assert_eq!(k10top.wait(), Some(0));
    assert_eq!(
        Stream::parse(&std::fs::read_to_string(out).unwrap()).of("total")[0]["samples"],
        1
    );
}

#[test]
fn exits_and_wake_ups_are_not_taken_for_missed_time() {
    let script = "i=0; while [ $i -lt 1500 ]; do /bin/true; i=$((i+1)); done; dd if=/dev/zero bs=200M count=1 | wc -c";
    let stream = Stream::parse(&ok(&format!(
        "$K stat -I 50 --format json -o /dev/stdout -- sh -c '({script}) >&2'"
    )));
    // Debian lets an ordinary user count nothing.
    let is_whole = |row: &&serde_json::Value| {
        row["status"]["task_clock_ns"].is_null()
            && (row["counts"]["task_clock_ns"].is_number() || row["status"]["usage"] == "denied")
    };
    assert!(
        stream.rows("target").iter().all(is_whole),
        "{:?}",
        stream.lines
    );
}
