//! The msr back end: its numbers and its manners.

use std::sync::Arc;

use k10top::backend::{
    Backend, Counter, Encoding, Fault, FreeSlots, GroupRequest, MsrBackend, Scope, Survey, Times,
};
use k10top::model::BackendKind;
use k10top::session::Platform;
use nix::sys::signal::Signal;

use crate::model::{
    NOBODY, controls, enabled, field, only_the_watchdog_counts, public_copy, rate, set, tsc_hz,
};
use crate::on;
use crate::support::pty::Pty;
use crate::support::{
    Background, Stream, eventually, json, near, number, ok, refused, sh, stat, within,
};

#[test]
fn both_back_ends_agree() {
    for options in ["k10", "piledriver", "zen2", "zen4"]
        .into_iter()
        .flat_map(|chip| [format!("-c {chip} -n 2"), format!("-c {chip} -n 2 -w")])
    {
        on(&options, || {
            let _spinner = Background::spinner(1);
            let before = (controls(1), field(1, "global"));
            let presets = [
                "usage",
                "ipc",
                "ic-miss",
                "l2-miss",
                "dispatch-stalls",
                "fpu",
            ];
            let [direct, perf] = ["msr", "perf"].map(|backend| {
                let stream = stat(&format!(
                    "--backend {backend} -C 1 -P {} -I 280ms -n 18",
                    presets.join(",")
                ));
                assert!(
                    backend == "perf" || before == (controls(1), field(1, "global")),
                    "the registers are as they were found"
                );
                stream
            });
            let mut worst = 0f64;
            for preset in presets {
                for (name, value) in perf.total(preset, "cpu1")["metrics"].as_object().unwrap() {
                    let found = number(&direct.total(preset, "cpu1")["metrics"][name]);
                    let expected = number(value);
                    within(
                        name,
                        (found - expected).abs() <= 0.02 * expected,
                        format!("in {preset}, {found} and {expected}"),
                    );
                    worst = worst.max((found / expected - 1.0).abs());
                }
            }
            println!("largest difference: {:.2}%", 100.0 * worst);
        });
    }
}

#[test]
fn raw_events_land_in_slots_that_count_them() {
    for (options, watchdog) in [("-c piledriver", false), ("-c piledriver -w", true)] {
        on(options, || {
            let _spinner = Background::spinner(1);
            for backend in ["perf", "msr"] {
                let flagged = vec![("cpu/event=0x1d8,umask=0x3,cmask=2,inv,edge/", 0x1_0284_03D8)];
                let high = vec![("rc0", 0xC0), ("rc1", 0xC1), ("r01", 1), ("r03", 3)];
                let low = vec![("rc0", 0xC0), ("r80", 0x80), ("r81", 0x81), ("r76", 0x76)];
                for (events, takes_turns) in [(flagged, false), (high, false), (low, watchdog)] {
                    let specs: String = events
                        .iter()
                        .map(|(spec, _)| format!(" -e {spec}"))
                        .collect();
                    let ran = sh(&format!(
                        "$K stat --format json --backend {backend} -C 1 -I 600ms -n 2 {specs}"
                    ));
                    let stream = Stream::parse(&ran.out);
                    assert_eq!(
                        ran.err.contains("r80, r81, r76 compete"),
                        takes_turns,
                        "{ran:?}"
                    );
                    assert_eq!(ran.out.contains("waiting"), takes_turns, "{ran:?}");
                    for (spec, code) in events {
                        let counts = &stream
                            .rows("cpu1")
                            .into_iter()
                            .find(|row| row["counts"][spec].is_number())
                            .unwrap()["counts"];
                        near(
                            spec,
                            number(&counts[spec]) / number(&counts["aperf"]),
                            rate(code),
                            0.02,
                        );
                    }
                }
            }
        });
    }
}

#[test]
fn slots_of_others_are_shared_or_left_alone() {
    on("-c k10 -w", || {
        let _spinner = Background::spinner(1);
        ok("wrmsr -a 0xc0010003 0x4300c0; perf stat -o /dev/null -a -e rc2,rc3 true");
        for backend in ["msr", "perf"] {
            let mut running = Background::start(&format!(
                "$K stat --backend {backend} --format json -I 200ms -d 2s -o /tmp/out"
            ));
            // The kernel itself stops the watchdog for a moment whenever it rearranges its events.
            let untouched = || {
                (0..4).all(|cpu| {
                    (controls(cpu)[0] | 1 << 22, controls(cpu)[3]) == (0x53_0076, 0x43_00C0)
                })
            };
            eventually("it ends", || {
                assert!(untouched());
                running.has_ended()
            });
            assert!(untouched());
            let stream = Stream::parse(&ok("cat /tmp/out"));
            near(
                "ipc",
                number(&stream.total("ipc", "cpu1")["metrics"]["ipc"]),
                1.5,
                0.02,
            );
            // Only by sharing the instructions do three events fit into two slots.
            assert_eq!(
                stream.total("ipc", "cpu1")["metrics"]["uops_per_instruction"].is_number(),
                backend == "msr"
            );
        }
        // About half a second below the wrap.
        ok("wrmsr -p 1 0xc0010007 $(( (1 << 48) - 2500000000 ))");
        let stream = stat("--backend msr -I 300ms -n 6");
        assert!(ok("rdmsr -p 1 0xc0010007").trim().len() < 12, "it wrapped");
        for row in stream.rows("cpu1") {
            near("across the wrap", number(&row["metrics"]["ipc"]), 1.5, 0.15);
        }

        ok("wrmsr -a 0xc0010003 0; perf stat -o /dev/null -a -e rc0,rc2,rc3 true");
        near(
            "after perf used every slot",
            number(&stat("--backend msr -d 1s").total("ipc", "cpu1")["metrics"]["ipc"]),
            1.5,
            0.02,
        );
    });
}

#[test]
fn a_slot_that_perf_takes_gives_a_gap_and_no_wrong_number() {
    for (chip, events) in [("k10", "rc2,rc3,rc4"), ("zen4", "rc2,rc3,rc4,rc5,rc6")] {
        on(&format!("-c {chip} -w"), || {
            let _spinner = Background::spinner(1);
            let script =
                format!("sleep 1; perf stat -o /dev/null -a -e {events} sleep 1.5; sleep 2");
            let stream = stat(&format!(
                "--backend msr -a -I 250ms -o /dev/stdout -- sh -c '{script}'"
            ));
            let rows = &stream.rows("cpu1")[..stream.rows("cpu1").len() - 1];
            for ipc in rows.iter().filter_map(|row| row["metrics"]["ipc"].as_f64()) {
                near("ipc", ipc, 1.5, 0.133);
            }
            let mut statuses: Vec<&str> = rows
                .iter()
                .map(|row| row["status"]["ipc"].as_str().unwrap_or("ok"))
                .collect();
            statuses.dedup();
            assert!(
                statuses.starts_with(&["ok", "taken"]) && statuses.ends_with(&["no-slot", "ok"]),
                "{statuses:?}"
            );
            assert!(only_the_watchdog_counts());
        });
    }
}

#[test]
fn every_way_out_frees_the_slots() {
    on("-c zen4 -w", || {
        let start = || {
            let mut pty = Pty::start("$K --backend msr -P fpu", (80, 24));
            pty.see("FLOP/s");
            assert!(enabled(2).contains(&0xF_0000_00FF));
            pty
        };
        for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
            let mut pty = start();
            pty.process.signal(signal);
            assert_eq!(pty.finish(), Some(0));
            assert!(only_the_watchdog_counts() && ok("ls /run/k10top").is_empty());
        }
        for (subcommand, quit) in [("", "q"), ("stat", "\x03")] {
            let mut pty =
                Pty::start_job(&format!("$K {subcommand} --backend msr -P fpu"), (80, 24));
            pty.until("the first values", |pty| {
                pty.text().contains("cpu3") && enabled(2).len() > 1
            });
            pty.press("\x1a", "stopped");
            assert!(pty.is_restored() && only_the_watchdog_counts());
            pty.send("\n");
            pty.until("the return", |pty| {
                enabled(2).len() > 1 && pty.is_restored() == (subcommand == "stat")
            });
            pty.send(quit);
            assert_eq!(pty.finish(), Some(0));
            assert!(only_the_watchdog_counts() && ok("ls /run/k10top").is_empty());
        }
        let owners = || json("$K pmu --format json")["cpus"][1]["slots"].to_string();
        let mut pty = start();
        ok("$K stat --backend msr -P usage -n 1 -I 50");
        assert!(
            owners().contains("k10top") && !owners().contains("leftover"),
            "a running k10top's slots are no leftovers"
        );
        pty.process.signal(Signal::SIGKILL);
        pty.process.wait();
        assert!(owners().contains("leftover") && ok("$K pmu").contains("leftover"));
        assert!(sh("$K stat --backend msr -n 1 -I 50").err.contains("freed"));
        assert!(only_the_watchdog_counts() && ok("ls /run/k10top").is_empty());
    });
}

#[test]
fn registers_are_read_within_a_long_interval_so_that_no_wrap_is_missed() {
    on("-c k10 -n 2", || {
        let _spinner = Background::spinner(1);
        let mut k10top =
            Background::start("$K stat --backend msr -C 1 -I 5h --format json -o /tmp/out");
        eventually("the header", || {
            ok("cat /tmp/out 2>/dev/null; true").contains("header")
        });
        let reads = field(1, "reads");
        eventually("a read between samples", || field(1, "reads") != reads);
        k10top.signal(Signal::SIGINT);
        assert_eq!(k10top.wait(), Some(0));
        let stream = Stream::parse(&ok("cat /tmp/out"));
        let total = stream.total("ipc", "cpu1");
        assert_eq!(stream.of("sample").len(), 1);
        near(
            "cycles",
            number(&total["counts"]["cycles"]) / number(&total["seconds"]["cycles"]),
            tsc_hz(),
            0.03,
        );
    });
}

#[test]
fn a_panic_frees_the_slots() {
    /// The real back end, whose counters panic at their first read.
    struct DoomedBackend(MsrBackend);
    struct DoomedCounter(Box<dyn Counter>);

    impl Backend for DoomedBackend {
        fn kind(&self) -> BackendKind {
            self.0.kind()
        }
        fn permit(&self, scope: &Scope, event: &Encoding, cpu: u32) -> Result<(), Fault> {
            self.0.permit(scope, event, cpu)
        }
        fn free_slots(&self, cpu: u32, survey: Survey) -> FreeSlots {
            self.0.free_slots(cpu, survey)
        }
        fn open(&self, request: &GroupRequest) -> Result<Box<dyn Counter>, Fault> {
            Ok(Box::new(DoomedCounter(self.0.open(request)?)))
        }
    }
    impl Counter for DoomedCounter {
        fn start(&mut self) -> Result<(), Fault> {
            self.0.start()
        }
        fn stop(&mut self) {}
        fn read(&mut self, _: &mut [u64]) -> Result<Times, Fault> {
            panic!("with {} slots enabled", enabled(0).len());
        }
    }

    on("-c k10 -w", || {
        let mut platform = Platform::default();
        let backend = MsrBackend::new(platform.host(None).unwrap().into()).unwrap();
        platform.backend = Some(Arc::new(DoomedBackend(backend)));
        let cli = clap::Parser::parse_from(["k10top", "stat", "-o", "/dev/null"]);
        assert_eq!(k10top::commands::execute(cli, &platform), 1);
        assert!(only_the_watchdog_counts() && field(0, "writes").parse::<u32>().unwrap() > 9);
    });
}

#[test]
fn faults_name_their_cause_and_pmu_the_owners() {
    on("-c k10 -w", || {
        let writes = field(1, "writes");
        let pmu = json("$K pmu --format json");
        assert_eq!(
            [
                &pmu["slots_implemented"],
                &pmu["slots_available"],
                &pmu["width"]
            ],
            [4, 3, 48]
        );
        assert_eq!(pmu["cpus"][3]["slots"][0]["owner"], "watchdog");
        assert_eq!(writes, field(1, "writes"));
        let user = format!("{NOBODY} {}", public_copy());
        assert!(ok(&format!("{user} pmu")).contains("NMI watchdog"));
        stat("-n 1 -I 50");
        assert_eq!(
            ok("echo $(( $(cat /proc/sys/kernel/tainted) & 4 ))"),
            "0\n",
            "auto writes no register"
        );

        refused(
            &format!("{user} stat --backend msr"),
            1,
            &["needs root", "/tmp/k10top --backend msr"],
        );
        let _spinner = Background::spinner(1);
        let script = "sleep 0.7; echo fail 2 1 >/proc/k10lab; sleep 0.8; echo fail 2 0 >/proc/k10lab; sleep 0.9";
        let ran = sh(&format!(
            "(sh -c '{script}' &); $K stat --backend msr --format json -I 250ms -d 3s"
        ));
        let stream = Stream::parse(&ran.out);
        assert!(
            ran.code == 1 && ran.err.contains("cpu2: cannot read") && ran.err.contains("taints"),
            "{ran:?}"
        );
        assert!(
            stream
                .rows("cpu2")
                .iter()
                .any(|row| row["status"]["cycles"] == "error")
        );
        assert!(
            stream.rows("cpu2").last().unwrap()["counts"]["cycles"].is_number()
                && only_the_watchdog_counts()
        );
        assert!(
            stream
                .rows("cpu1")
                .iter()
                .all(|row| row["metrics"]["ipc"].is_number())
        );
        set("fail 2 0");
        refused(
            "rm /dev/cpu/*/msr; $K stat --backend msr",
            1,
            &["is missing", "modprobe msr"],
        );
    });
    on("-c k10 -k lockdown=integrity", || {
        refused("$K stat --backend msr", 1, &["lockdown", "--backend perf"])
    });
}
