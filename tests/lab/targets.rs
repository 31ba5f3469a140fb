//! Launched commands, processes and cgroups, as root, as an ordinary user and under sudo.

use crate::model::{NOBODY, public_copy};
use crate::on;
use crate::support::pty::Pty;
use crate::support::{Background, Stream, json, near, number, ok, sh, stat};

const WORK: &str = "sh -c 'i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done'";

#[test]
fn a_command_is_counted_all_the_time() {
    for chip in ["k10", "alderlake"] {
        on(&format!("-c {chip} -w"), || {
            // It moves between the two kinds of core.
            let work = format!(
                "sh -c \"taskset -c 0 {0}; taskset -c 3 {0}\"",
                WORK.replace('$', "\\$")
            );
            for k10top in ["$K".to_owned(), format!("{NOBODY} {}", public_copy())] {
                let result = &json(&format!(
                    "{k10top} run -P ipc -r 2 --warmup 0 --format json -- {work}"
                ))["results"][0];
                near(
                    "run's ipc",
                    number(&result["metrics"]["ipc"]["mean"]),
                    1.5,
                    0.02,
                );
                assert!(result["status"]["ipc"].is_null(), "{result}");
                let mut pty = Pty::start(&format!("{k10top} -I 100ms -- {work}"), (100, 30));
                pty.until("the target's IPC", |pty| {
                    pty.line("│▸sh ").contains(" 1.50")
                });
                assert_eq!(pty.finish(), Some(0));
                assert!(
                    pty.line("target ").contains(" 1.50")
                        && !pty.line("target ").contains(['~', '*']),
                    "{}",
                    pty.text()
                );
            }
        });
    }
}

#[test]
fn run_says_when_another_monitor_holds_the_slots() {
    on("-c k10 -w", || {
        let _perf = Background::start("perf stat -o /dev/null -a -e '{rc2,rc3,rc4}' sleep 60");
        crate::support::eventually("perf starts", || crate::model::enabled(3).len() == 4);
        let ran = sh(&format!("$K run -P ipc -r 2 --format json -- {WORK}"));
        assert!(
            (ran.out.contains(r#""ipc":"no-slot""#) || ran.out.contains(r#""ipc":"scaled""#))
                && ran.err.contains("another monitor"),
            "{ran:?}"
        );
    });
}

#[test]
fn page_faults_are_those_of_perf_stat() {
    on("-c no-pmu", || {
        // Each `sort` starts threads.
        ok("seq 200000 >/tmp/numbers");
        let work = "sh -c 'for i in 1 2 3; do sort --parallel=4 /tmp/numbers; dd if=/dev/zero bs=16M count=1; done >/dev/null 2>&1'";
        let expected = number(&json(&format!(
            "perf stat -x, -r 2 -e page-faults {work} 2>&1 | cut -d, -f1"
        )));
        for k10top in ["$K".to_owned(), format!("{NOBODY} {}", public_copy())] {
            let result = json(&format!("{k10top} run -P os -r 2 --format json -- {work}"));
            near(
                "page faults",
                number(&result["results"][0]["counts"]["page_faults"]["mean"]),
                expected,
                0.02,
            );
        }
        let stream = Stream::parse(&ok(&format!(
            "(sleep 2; exec {work}) & $K stat -P os --format json -p $!"
        )));
        near(
            "with -p",
            number(&stream.total("os", "target")["counts"]["page_faults"]),
            expected,
            0.02,
        );
    });
}

#[test]
fn a_cgroup_and_turns_of_a_process() {
    on("-c k10 -w", || {
        let spinner = Background::spinner(1);
        ok(&format!(
            "mkdir /sys/fs/cgroup/job; echo {} >/sys/fs/cgroup/job/cgroup.procs",
            spinner.pid()
        ));
        for target in ["--cgroup job".to_owned(), format!("-p {}", spinner.pid())] {
            let stream = stat(&format!("{target} -P ipc,dispatch-stalls -I 200ms -n 8"));
            near(
                "ipc",
                number(&stream.total("ipc", "target")["metrics"]["ipc"]),
                1.5,
                0.02,
            );
            near(
                "usage",
                number(&stream.total("ipc", "target")["metrics"]["usage"]),
                100.0,
                0.1,
            );
            near(
                "stalls",
                number(&stream.total("dispatch-stalls", "target")["metrics"]["stall_pct"]),
                20.0,
                0.02,
            );
            assert!(
                stream.total("ipc", "all")["counts"]["instructions"].is_null(),
                "a target is no part of all"
            );
        }
    });
}

#[test]
fn under_sudo_commands_and_files_are_the_callers() {
    on("-c k10 -w", || {
        let k10top = public_copy();
        ok(
            "useradd -m -G audio ada; echo 'ada ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/ada; echo 127.0.0.1 lab >>/etc/hosts",
        );
        ok("echo 'permit nopass ada' >/etc/doas.conf; install -d -m 770 -g audio /tmp/sound");
        // pkexec needs a bus and a polkit daemon, so only what it does is done here.
        let pkexec = "setpriv --groups 0 env PKEXEC_UID=$(id -u ada)".to_owned();
        let tools = ["sudo", "doas"]
            .map(|tool| format!("setpriv --reuid ada --regid ada --init-groups {tool}"));
        for tool in tools.into_iter().chain([pkexec]) {
            let as_ada = |options: &str| {
                sh(&format!(
                    "cd /home/ada; rm -f out run.gz; {tool} {k10top} {options}"
                ))
            };
            let ran = as_ada("stat -o out --record run.gz -- sh -c 'id -un; id -Gn; echo $HOME'");
            assert_eq!(ran.out, "ada\nada audio\n/home/ada\n", "{tool}: {ran:?}");
            let files = ok("cd /home/ada; stat -c %U:%G out run.gz; grep -c 'Total, ipc' out");
            assert_eq!(files, "ada:ada\nada:ada\n1\n");
            // The command has root's groups, and -o is opened with ada's.
            assert_eq!(
                as_ada("stat -o /tmp/sound/out --as-root -- id -G").out,
                "0\n"
            );
            ok("install -m 660 /dev/null /tmp/roots");
            assert!(
                as_ada("stat -o /tmp/roots --as-root -- true")
                    .err
                    .contains("Permission denied")
            );
            assert!(
                as_ada("stat -n 1 -o /etc/passwd")
                    .err
                    .contains("Permission denied")
            );
            assert!(
                as_ada("presets --preset-file /etc/shadow")
                    .err
                    .contains("Permission denied")
            );
        }
        crate::support::refused(
            "DOAS_USER=nobody-at-all $K stat -- id",
            125,
            &["no account", "DOAS_USER"],
        );
    });
}
