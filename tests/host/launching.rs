//! Launched commands under `stat`, `run` and `compare`.

use nix::sys::signal::Signal;

use crate::folder;
use crate::support::pty::Pty;
use crate::support::{Background, Stream, eventually, json, ok, refused, sh};

#[test]
fn exit_statuses_pass_through() {
    for (command, code) in
        [("false", 1), ("sh -c 'exit 43'", 43), ("sh -c 'kill -SEGV $$'", 139), ("no-such-program", 127)]
    {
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
    refused("$K run -- sh -c 'echo broken >&2; exit 1'", 1, &["nothing is scored", "stderr: broken"]);
    refused("$K stat -o /nonexistent/x -- true", 125, &["cannot write"]);
    refused("$K stat -I 5", 2, &["least interval"]);
    refused("$K stat -d 5", 2, &["unit"]);
}

#[test]
fn a_command_gets_what_it_would_have_had() {
    let look = "sh -c 'grep -E \"^(Sig[BI]|Cpus_allowed:)\" /proc/self/status; ulimit -Sn; env | grep -Ev \"^(_|K10TOP_MARK_FD|SHLVL)=\" | sort; cat; ls /proc/self/fd | grep -vx 9; printf \"\\0\\377\"'";
    let around = |launcher: &str| {
        ok(&format!("ulimit -Sn 200; trap '' HUP; echo input | {launcher} {look} 7</dev/null | od -c"))
    };
    assert_eq!(around("$K stat --"), around("env"));
    assert_eq!(ok("echo input | $K run -r 1 --warmup 0 -P os --show-output -o /dev/null -- cat"), "");
}

#[test]
fn no_command_outlives_k10top() {
    let (folder, _) = folder();
    let note = folder.path().join("pid");
    let script = format!("sh -c 'trap \"\" TERM; sleep 100 & echo $! >{}; wait'", note.display());
    for (options, signal) in [
        ("stat", Some(Signal::SIGKILL)),
        ("run", Some(Signal::SIGKILL)),
        ("stat", Some(Signal::SIGTERM)),
        ("stat -d 500ms", None),
    ] {
        let _ = std::fs::remove_file(&note);
        let mut k10top = Background::start(&format!("$K {options} -- {script} 2>/dev/null"));
        let pid = || std::fs::read_to_string(&note).ok()?.trim().parse().ok();
        eventually("it starts", || pid().is_some());
        signal.into_iter().for_each(|signal| k10top.signal(signal));
        assert_eq!(k10top.wait(), (signal != Some(Signal::SIGKILL)).then_some(137));
        eventually("the grandchild ends", || !k10top::host::process::is_alive(pid().unwrap()));
    }
}

#[test]
fn marks_close_intervals_and_split_the_summary() {
    let stream = Stream::parse(&ok(
        "$K stat -I 1m --format json -o /dev/stdout -- sh -c 'echo warm >&$K10TOP_MARK_FD; sleep 0.2'",
    ));
    assert!(
        stream
            .0
            .iter()
            .map(|line| &line["type"])
            .eq(["header", "sample", "mark", "sample", "exit", "phase", "phase", "total"])
    );
    assert_eq!((&stream.0[2]["time"], &stream.0[6]["phase"]), (&stream.0[1]["time"], &"warm".into()));
}

#[test]
fn compare_interleaves_and_judges() {
    let (folder, cd) = folder();
    let report = json(&format!(
        "{cd} $K compare -P os -r 4 --warmup 0 --shell --prepare 'echo -n . >>log' --format json 'echo -n a >>log' 'echo -n b >>log'"
    ));
    assert_eq!(std::fs::read_to_string(folder.path().join("log")).unwrap(), ".a.b.b.a.a.b.b.a");
    assert_eq!(report["order"].to_string(), "[0,1,1,0,0,1,1,0]");

    // Peak memory differs by the buffer, whatever the machine is doing.
    let (small, large) = ("dd if=/dev/zero of=/dev/null count=1 bs=20M", "dd if=/dev/zero of=/dev/null count=1 bs=40M");
    ok(&format!("{cd} $K run -P os -r 3 --format json -o base.json -- {small}"));
    let against = |rule: &str| {
        format!(
            "{cd} $K compare -P os -r 3 --baseline base.json --format markdown --name '<b>' --fail-if '{rule}' '{large}'"
        )
    };
    refused(&against("max_rss_bytes>+50%"), 3, &["tripped"]);
    refused(&against("max_rss>+50%"), 3, &["not measured", "did you mean 'max_rss_bytes'"]);
    let passed = ok(&against("max_rss_bytes>+150%"));
    assert!(passed.contains("| higher |") && passed.contains(r"\<b\>"), "{passed}");
    refused("$K compare 'a | b' c", 2, &["--shell"]);
}

#[test]
fn a_command_is_left_alone_by_readers_marks_and_ctrl_c() {
    assert_eq!(sh("$K stat -I 10 -- sh -c 'sleep 0.3; exit 43' 2>&1 | head -1; exit ${PIPESTATUS[0]}").code, 43);
    assert_eq!(sh("$K stat -n 2 -I 1m -o /dev/null -- sh -c 'seq 3 >&$K10TOP_MARK_FD; sleep 0.2; exit 43'").code, 43);
    assert_eq!(sh("$K stat -d 200ms -o /dev/null -- sh -c 'yes >&$K10TOP_MARK_FD'").code, 143);
    ok("$K stat -- sh -c 'echo x >&$K10TOP_MARK_FD' 3</dev/null 4<&3 5<&3 6<&3 7<&3");
    let mut pty = Pty::start(
        "$K stat -- sh -c 'trap \"sleep 0.2; exit 7\" INT; echo ready $((6 * 7)); while sleep 0.1; do :; done'",
        (80, 24),
    );
    pty.see("ready 42");
    pty.send("\x03");
    assert_eq!(pty.finish(), Some(7));
    let mut pty = Pty::start(
        "$K 2>/dev/null stat -d 300ms -o /dev/null -- sh -c '(trap \"\" HUP; sleep 30 & echo $!); sleep 30'",
        (80, 24),
    );
    assert_eq!(pty.finish(), Some(143));
    assert!(!k10top::host::process::is_alive(pty.text().trim().parse().unwrap()), "an orphan is ended too");
}

#[test]
fn exits_and_wake_ups_are_not_taken_for_missed_time() {
    let script = "i=0; while [ $i -lt 1500 ]; do /bin/true; i=$((i+1)); done; dd if=/dev/zero bs=200M count=1 | wc -c";
    let stream = Stream::parse(&ok(&format!("$K stat -I 50 --format json -o /dev/stdout -- sh -c '({script}) >&2'")));
    // Debian lets an ordinary user count nothing.
    let is_whole = |row: &&serde_json::Value| {
        row["status"]["task_clock_ns"].is_null()
            && (row["counts"]["task_clock_ns"].is_number() || row["status"]["usage"] == "denied")
    };
    assert!(stream.rows("target").iter().all(is_whole), "{:?}", stream.0);
}
