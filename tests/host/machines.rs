//! Odd and large machines, as trees of files with scripted counters.

use std::sync::Arc;

use k10top::backend::{Bank, Encoding};
use k10top::host::Host;
use k10top::inspect::doctor::{Diagnosis, Verdict};
use k10top::session::Platform;
use nix::errno::Errno;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use crate::support::machine::Machine;
use crate::support::pty::Pty;
use crate::support::scripted::{Script, Scripted};
use crate::support::{Ran, Stream, near, number, ok, row, sh};

fn row_ids(stream: &Stream) -> Vec<&str> {
    let rows = stream.of("total")[0]["rows"].as_array().unwrap();
    rows.iter().map(|row| row["id"].as_str().unwrap()).collect()
}

#[test]
fn rows_follow_the_kernels_lists() {
    let machine = Machine::zen4(32).with_time_running();
    let by = |level: &str| {
        Stream::parse(&ok(&format!(
            "{machine} stat -n 1 --format json --by {level}"
        )))
    };
    // cpu1 and its sibling cpu17: 6 + 0.03 instructions in 3 + 0.06 cycles.
    near(
        "core1",
        number(&by("core").total("ipc", "core1")["metrics"]["ipc"]),
        6.03 / 3.06,
        1e-9,
    );
    assert_eq!(row_ids(&by("l3")), ["all", "l3-0", "l3-1"]);

    machine.put("sys/devices/system/node/online", "0,2-3");
    machine.put("sys/devices/system/node/node2/cpulist", "");
    machine.put("sys/devices/system/node/node3/cpulist", "8-15,24-31");
    assert_eq!(row_ids(&by("NODE")), ["all", "node0", "node3"]);

    machine.put("sys/devices/system/cpu/present", "0,5,16,21,40");
    let cpus = Host::read(machine.root()).unwrap().topology.cpus;
    assert!(
        cpus.iter()
            .map(|cpu| cpu.core)
            .eq([Some(0), Some(1), Some(0), Some(1), None])
    );
    assert_eq!(
        by("core").total("ipc", "cpu40")["status"]["usage"],
        "offline"
    );

    machine.remove("sys/devices");
    assert_eq!(
        row_ids(&by("socket")).len(),
        33,
        "without sysfs, /proc/stat lists the CPUs"
    );
}

#[test]
fn totals_are_the_sums_of_their_samples_and_turns_wait() {
    let machine = Machine::zen4(4).with_time_running();
    let stream = Stream::parse(&ok(&format!(
        "{machine} stat -P ipc,dispatch-stalls-2 -n 12 --format json"
    )));
    assert_eq!(stream.of("sample").len(), 12);
    for total in stream.of("total") {
        let mut samples = stream.of("sample");
        samples.retain(|sample| sample["preset"] == total["preset"]);
        for (event, count) in row(total, "all")["counts"].as_object().unwrap() {
            let counts = samples
                .iter()
                .filter_map(|sample| row(sample, "all")["counts"][event].as_u64());
            assert_eq!(Some(counts.sum()), count.as_u64());
        }
    }
    let first_turn = row(stream.of("sample")[1], "cpu1");
    assert!(
        first_turn["metrics"]["stall_taken_pct"].is_null(),
        "{first_turn}"
    );
    assert_eq!(first_turn["status"]["stall_taken_pct"], "waiting");
}

#[test]
fn a_period_spaces_the_rounds_and_has_to_hold_one() {
    let machine = Machine::zen4(2).with_time_running();
    let options = "stat -P ipc,branch -I 1s -d 65s --format json --period";
    let stream = Stream::parse(&ok(&format!("{machine} {options} 30s")));
    assert!(
        stream
            .of("sample")
            .iter()
            .map(|sample| number(&sample["time"]))
            .eq([1.0, 2.0, 31.0, 32.0, 61.0, 62.0])
    );
    crate::support::refused(
        &format!("{machine} {options} 1s"),
        2,
        &["shorter than a round of 2s"],
    );
}

/// How many cells of the heat map show this sign. Each block of cells follows its cache's name.
fn cells(pty: &Pty, sign: char) -> usize {
    let text = pty.text();
    let blocks = text
        .split("l3-")
        .skip(1)
        .filter_map(|rest| rest.split(['│', '\n']).next());
    blocks.map(|block| block.matches(sign).count()).sum()
}

#[test]
fn every_cpu_is_on_the_screen_and_the_busy_one_stands_out() {
    for (cpus, size) in [(256, (80, 24)), (1024, (200, 50))] {
        let machine = Machine::zen4(cpus);
        machine.run_until(500);
        let mut pty = Pty::start(&machine.to_string(), size);
        pty.until("one busy cell among all", |pty| {
            let busy = cells(pty, '█');
            busy > 0 && cells(pty, '·') == (cpus as usize - 1) * busy
        });
        pty.press("o", "↓usage");
        pty.until("the busy CPU on top", |pty| {
            pty.text()
                .lines()
                .nth(5)
                .is_some_and(|line| line.contains("cpu1 "))
        });
        pty.press("gg", "Cores · by l3");
    }
}

#[test]
fn doctor_tells_sound_counters_from_unsound() {
    fn sound(_: u32, event: &Encoding, _: u64) -> u64 {
        match (event.bank, event.config.main) {
            (Bank::Raw, 0xC0 | 0x76 | 0x1F03) => 16_000_000,
            (Bank::Raw, 0xC2) => 4_000_000,
            (Bank::Raw, 0xC3) => 2_100_000,
            (Bank::Raw, 0x0143 | 0x82) => 1_000_000,
            _ => 0,
        }
    }
    fn with_half_the_branches(cpu: u32, event: &Encoding, time: u64) -> u64 {
        sound(cpu, event, time) / if event.config.main == 0xC2 { 2 } else { 1 }
    }
    let machine = Machine::zen4(2);
    let verdicts = |script: Script| -> Vec<Verdict> {
        let mut platform = Platform {
            root: machine.root().into(),
            ..Platform::default()
        };
        platform.backend = Some(Arc::new(Scripted::new(script, platform.clock.clone())));
        Diagnosis::make(&platform)
            .unwrap()
            .checks
            .iter()
            .map(|check| check.verdict)
            .collect()
    };
    let mut expected = [Verdict::Ok; 6];
    assert_eq!(verdicts(sound), expected);
    expected[1] = Verdict::Mismatch;
    assert_eq!(verdicts(with_half_the_branches), expected);
    assert_eq!(verdicts(|_, _, _| 0), [Verdict::Mismatch; 6]);
    machine.remove("sys/bus");
    assert_eq!(verdicts(sound), [Verdict::Skipped; 6]);
}

/// Runs a shell line for which `perf_event_open` fails. The filter stays with the thread that set
/// it.
fn with_perf_failing(error: Errno, line: &'static str) -> Ran {
    let thread = std::thread::spawn(move || {
        let rules = [(nix::libc::SYS_perf_event_open, Vec::new())].into();
        let architecture = std::env::consts::ARCH.try_into().unwrap();
        let filter = SeccompFilter::new(
            rules,
            SeccompAction::Allow,
            SeccompAction::Errno(error as u32),
            architecture,
        );
        let program: BpfProgram = filter.unwrap().try_into().unwrap();
        seccompiler::apply_filter(&program).unwrap();
        sh(line)
    });
    thread.join().unwrap()
}

#[test]
fn a_seccomp_filter_is_named_and_usage_still_shows() {
    for (error, cause) in [
        (Errno::EPERM, "seccomp"),
        (Errno::ENOSYS, "CONFIG_PERF_EVENTS"),
    ] {
        let ran = with_perf_failing(error, "$K stat -n 1 -I 100 --format json");
        assert!(ran.err.contains(cause), "{ran:?}");
        assert!(
            Stream::parse(&ran.out).total("usage", "all")["metrics"]["usage"].is_number(),
            "{ran:?}"
        );
    }
}

#[test]
fn a_container_that_renumbers_its_cpus_has_none_offline() {
    let machine = Machine::zen4(4).with_time_running();
    machine.put("sys/devices/system/cpu/online", "0-3");
    machine.put("proc/stat", "cpu0 0 0 0 0 0\ncpu1 0 0 0 0 0");
    machine.put("proc/1/status", "Cpus_allowed_list:\t1,3");
    machine.remove_mperf();
    let ran = sh(&format!("{machine} stat -n 1 --format json"));
    let stream = Stream::parse(&ran.out);
    for cpu in ["cpu1", "cpu3"] {
        assert_eq!(stream.total("ipc", cpu)["metrics"]["usage"], 100.0);
    }
    for cpu in ["cpu0", "cpu2"] {
        let total = stream.total("ipc", cpu);
        assert_eq!(total["status"]["usage"], "denied");
        assert!(total["counts"]["cycles"].is_number(), "{total}");
    }
    assert!(
        !ran.out.contains("offline") && ran.err.contains("container"),
        "{ran:?}"
    );
}
