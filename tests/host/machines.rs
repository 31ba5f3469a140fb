//! Odd and large machines, as trees of files with scripted counters.

use k10top::backend::{Bank, Encoding};
use k10top::commands::examine;
use k10top::host::Host;

use crate::scripted;
use crate::support::pty::Pty;
use crate::support::scripted::{machinery, put};
use crate::support::{Stream, near, number, ok, row, sh};

fn ids(stream: &Stream) -> Vec<&str> {
    stream.of("total")[0]["rows"].as_array().unwrap().iter().map(|row| row["id"].as_str().unwrap()).collect()
}

#[test]
fn rows_follow_the_kernels_lists() {
    let (root, k10top) = scripted(32);
    let by = |level: &str| Stream::parse(&ok(&format!("{k10top} stat -n 1 -I 50 --format json --by {level}")));
    // cpu1 and its sibling cpu17: 6 + 0.03 instructions in 3 + 0.06 cycles.
    near("core1", number(&by("core").total("ipc", "core1")["metrics"]["ipc"]), 6.03 / 3.06, 0.01);
    assert_eq!(ids(&by("l3")), ["all", "l3-0", "l3-1"]);
    put(root.path(), "sys/devices/system/node/online", "0,2-3");
    put(root.path(), "sys/devices/system/node/node2/cpulist", "");
    put(root.path(), "sys/devices/system/node/node3/cpulist", "8-15,24-31");
    assert_eq!(ids(&by("NODE")), ["all", "node0", "node3"]);

    put(root.path(), "sys/devices/system/cpu/present", "0,5,16,21,40");
    let cores: Vec<_> = Host::read(root.path()).unwrap().topology.cpus.iter().map(|cpu| cpu.core).collect();
    assert_eq!(cores, [Some(0), Some(1), Some(0), Some(1), None]);
    assert_eq!(by("core").total("ipc", "cpu40")["status"]["usage"], "offline");
    std::fs::remove_dir_all(root.path().join("sys/devices")).unwrap();
    assert_eq!(ids(&by("socket")).len(), 33, "without sysfs, /proc/stat lists the CPUs");
}

#[test]
fn idle_time_that_steps_back_is_a_gap() {
    let (root, k10top) = scripted(2);
    put(root.path(), "proc/stat", "cpu0 0 0 0 9000 0\ncpu1 0 0 0 9000 0");
    let step = format!("sleep 0.3; echo cpu0 0 0 0 1000 1<>{}/proc/stat; sleep 0.3", root.path().display())
        .replace("echo", "printf '%s '");
    let stream =
        Stream::parse(&ok(&format!("{k10top} stat -P ipc -a -I 50 --format json -o /dev/stdout -- sh -c \"{step}\"")));
    assert_eq!(
        stream
            .rows("cpu0")
            .iter()
            .filter(|row| row["status"]["usage"] == "suspect" && row["metrics"]["usage"].is_null())
            .count(),
        1
    );
}

#[test]
fn totals_are_the_sums_of_their_samples_and_turns_wait() {
    let (_root, k10top) = scripted(4);
    let stream = Stream::parse(&ok(&format!("{k10top} stat -P ipc,dispatch-stalls-2 -I 10 -n 12 --format json")));
    assert_eq!(stream.of("sample").len(), 12);
    for total in stream.of("total") {
        for (event, count) in row(total, "all")["counts"].as_object().unwrap() {
            let samples = stream.of("sample").into_iter().filter(|sample| sample["preset"] == total["preset"]);
            assert_eq!(
                samples.filter_map(|sample| row(sample, "all")["counts"][event].as_u64()).sum::<u64>(),
                count.as_u64().unwrap()
            );
        }
    }
    let first = row(stream.of("sample")[1], "cpu1");
    assert!(
        first["metrics"]["stall_taken_pct"].is_null() && first["status"]["stall_taken_pct"] == "waiting",
        "{first}"
    );
}

#[test]
fn every_cpu_is_on_the_screen_and_the_busy_one_stands_out() {
    for (cpus, size) in [(256, (80, 24)), (1024, (200, 50))] {
        let (_root, k10top) = scripted(cpus);
        let mut pty = Pty::start(&format!("{k10top} -I 200"), size);
        let cells = |pty: &Pty, sign: char| {
            let blocks: Vec<String> =
                pty.text().split("l3-").skip(1).map(|block| block.split(['│', '\n']).next().unwrap().into()).collect();
            blocks.iter().map(|block| block.matches(sign).count()).sum::<usize>()
        };
        pty.until("one busy cell among all", |pty| {
            cells(pty, '█') > 0 && cells(pty, '·') == (cpus as usize - 1) * cells(pty, '█')
        });
        pty.press("o", "usage↓");
        pty.until("the busy CPU on top", |pty| pty.text().lines().nth(5).is_some_and(|line| line.contains("cpu1 ")));
        pty.press("gg", "Cores by l3");
    }
}

#[test]
fn doctor_tells_sound_counters_from_unsound() {
    fn sound(_: u32, event: &Encoding, _: u64) -> u64 {
        match (event.bank, event.config[0]) {
            (Bank::Raw, 0xC0 | 0x76 | 0x1F03) => 16_000_000,
            (Bank::Raw, 0xC2) => 4_000_000,
            (Bank::Raw, 0xC3) => 2_100_000,
            (Bank::Raw, 0x0143 | 0x82) => 1_000_000,
            _ => 0,
        }
    }
    let (root, _) = scripted(2);
    let verdicts = |script| {
        examine(&machinery(root.path(), script)).unwrap().iter().map(|finding| finding.verdict).collect::<Vec<_>>()
    };
    assert_eq!(verdicts(sound), ["ok"; 6]);
    let halved = |cpu, event: &Encoding, time| sound(cpu, event, time) / if event.config[0] == 0xC2 { 2 } else { 1 };
    assert_eq!(verdicts(halved), ["ok", "mismatch", "ok", "ok", "ok", "ok"]);
    assert_eq!(verdicts(|_, _, _| 0), ["mismatch"; 6]);
    std::fs::remove_dir_all(root.path().join("sys/bus")).unwrap();
    assert_eq!(verdicts(sound), ["skipped"; 6]);
}

#[test]
fn a_seccomp_filter_is_named_and_usage_still_shows() {
    for (errno, cause) in [(1, "seccomp"), (38, "CONFIG_PERF_EVENTS")] {
        let thread = std::thread::spawn(move || {
            use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
            let (rules, arch) =
                ([(nix::libc::SYS_perf_event_open, Vec::new())].into(), std::env::consts::ARCH.try_into().unwrap());
            let filter: BpfProgram = SeccompFilter::new(rules, SeccompAction::Allow, SeccompAction::Errno(errno), arch)
                .unwrap()
                .try_into()
                .unwrap();
            seccompiler::apply_filter(&filter).unwrap();
            sh("$K stat -n 1 -I 100 --format json")
        });
        let ran = thread.join().unwrap();
        assert!(
            ran.err.contains(cause) && Stream::parse(&ran.out).total("usage", "all")["metrics"]["usage"].is_number(),
            "{ran:?}"
        );
    }
}

#[test]
fn a_container_that_renumbers_its_cpus_has_none_offline() {
    let (root, k10top) = scripted(4);
    put(root.path(), "sys/devices/system/cpu/online", "0-3");
    put(root.path(), "proc/stat", "cpu0 0 0 0 0 0\ncpu1 0 0 0 0 0");
    put(root.path(), "proc/1/status", "Cpus_allowed_list:\t1,3");
    // Without MPERF, the busy time comes from /proc/stat.
    std::fs::remove_dir_all(root.path().join("sys/bus/event_source/devices/msr")).unwrap();
    let ran = sh(&format!("{k10top} stat -n 1 -I 50 --format json"));
    let stream = Stream::parse(&ran.out);
    for cpu in ["cpu1", "cpu3"] {
        assert_eq!(stream.total("ipc", cpu)["metrics"]["usage"], 100.0);
    }
    for cpu in ["cpu0", "cpu2"] {
        let total = stream.total("ipc", cpu);
        assert!(total["status"]["usage"] == "denied" && total["counts"]["cycles"].is_number(), "{total}");
    }
    assert!(!ran.out.contains("offline") && ran.err.contains("container"), "{ran:?}");
}
