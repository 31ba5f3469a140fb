//! Events as people type and paste them: tracepoints, perf's spellings, and help with wrong names.

use std::collections::HashMap;

use k10top::host::Tracefs;

use crate::support::machine::Machine;
use crate::support::{Stream, json, number, ok, refused, sh, stat};

#[test]
fn tracepoints_count_and_are_listed() {
    let dd = "dd if=/dev/zero of=/dev/null count=700 status=none";
    if Tracefs::open("/".as_ref()).is_err() {
        return refused(
            &format!("$K stat -e syscalls:sys_enter_write -- {dd}"),
            125,
            &["tracefs"],
        );
    }
    let mounts = ok("grep -c tracefs /proc/mounts; true");
    let events = "syscalls:sys_enter_write,SYSCALLS:sys_enter_read,syscalls:sys_enter_writ*,\
                  syscalls:sys_enter_*";
    let stream = stat(&format!("-e '{events}' -o /dev/stdout -- {dd}"));
    let count = |event: &str| number(&stream.total("events", "target")["counts"][event]);
    assert_eq!(count("syscalls:sys_enter_write"), 700.0);
    // It also matches writev, which dd does not call.
    assert_eq!(count("syscalls:sys_enter_writ*"), 700.0);
    assert!(count("SYSCALLS:sys_enter_read") >= 700.0);
    assert!(count("syscalls:sys_enter_*") > 700.0 + count("SYSCALLS:sys_enter_read"));

    let both = stat(&format!(
        "-e 'syscalls:sys_e*_write' -o /dev/stdout -- {dd}"
    ));
    assert_eq!(
        both.total("events", "target")["counts"]["syscalls:sys_e*_write"],
        1400
    );
    assert!(ok("$K events fsync").contains("syscalls:sys_enter_fsync"));
    refused(
        "$K stat -e syscalls:sys_enter_fsnyc",
        2,
        &["did you mean 'syscalls:sys_enter_fsync'"],
    );
    refused("$K stat -e '*:*'", 2, &["narrow the pattern"]);
    assert_eq!(ok("grep -c tracefs /proc/mounts; true"), mounts);
}

#[test]
fn an_event_that_the_machine_lacks_costs_only_its_column() {
    let machine = Machine::zen4(2).with_time_running();
    let events = "cycles,slots,BR_MISP_RETIRED.ALL_BRANCHES,cpu_core/cycles/,duration_time";
    let ran = sh(&format!(
        "{machine} stat -e {events} -n 2 -I 250 --format json"
    ));
    let stream = Stream::parse(&ran.out);
    let all = stream.total("events", "all");
    assert!(
        ran.code == 0 && number(&all["counts"]["cycles"]) > 0.0,
        "{ran:?}"
    );
    assert_eq!(all["counts"]["duration_time"], 500_000_000);
    for event in ["slots", "BR_MISP_RETIRED.ALL_BRANCHES", "cpu_core/cycles/"] {
        assert_eq!(all["status"][event], "unsupported");
        assert!(ran.err.contains(&format!("no {event}: ")), "{ran:?}");
    }
    for (events, code, words) in [
        ("cycles,instrcutions", 2, "did you mean 'instructions'"),
        ("cycles,cpy/event=1/", 2, "did you mean 'cpu'"),
        ("cycles:G", 2, "only by :u and :k"),
        ("{cycles,instructions", 2, "write a group as"),
        ("cpu_core/cycles/", 1, "no cpu_core counters"),
    ] {
        refused(&format!("{machine} stat -e '{events}'"), code, &[words]);
    }
}

#[test]
fn a_group_shares_a_turn() {
    let machine = Machine::zen4(2).with_time_running();
    let events = "r1,r2,r3,r4,r5,{r6,r7}:u";
    let stream = Stream::parse(&ok(&format!(
        "{machine} stat -e '{events}' -n 2 --format json"
    )));
    let mut with_the_group = 0;
    for all in stream.rows("all") {
        assert_eq!(
            all["counts"]["r6:u"].is_null(),
            all["counts"]["r7:u"].is_null()
        );
        with_the_group += usize::from(all["counts"]["r6:u"].is_number());
    }
    assert_eq!(with_the_group, 1);
}

#[test]
fn a_suggestion_is_the_same_thing_or_nothing() {
    for (wrong, right) in [
        ("stat -P FLOPS_DP", "fpu"),
        ("stat -P L2CACHE", "l2-miss"),
        ("stat -P 3", "ic-miss"),
        ("stat -P dispatch", "dispatch-stalls"),
        ("stat -e cyclse", "cycles"),
        ("stat -e INSTR_RETIRED_ANY", "instructions"),
    ] {
        let error = sh(&format!("$K {wrong} -n 1")).err;
        assert!(
            error.contains(&format!("did you mean '{right}'?")),
            "{error}"
        );
    }
    let on_chip = |chip: &str, event: &str| {
        let ran = sh(&format!("$K presets os --chip {chip} -e {event}"));
        (ran.out + &ran.err).replace('\n', " ")
    };
    assert!(on_chip("zen4", "BR_MISP_RETIRED.ALL_BRANCHES").contains("mean 'branch-misses'"));
    assert!(on_chip("skylake", "L2_RQSTS_MISS").contains("mean 'l2_rqsts.miss'"));
    assert!(!on_chip("zen4", "IDQ.MITE_UOPS").contains("did you mean"));
    assert!(!on_chip("n100", "mem_load_uops_retired.l3_miss").contains("did you mean"));
    assert!(!sh("$K stat -P QPI").err.contains("did you mean"));

    let folder = tempfile::tempdir().unwrap();
    let group = folder.path().join("MINE.txt");
    std::fs::write(
        &group,
        "SHORT Mine\r\n\r\nEVENTSET\r\nPMC0  RETIRED_UOPS\r\n",
    )
    .unwrap();
    refused(
        &format!("$K presets --preset-file {}", group.display()),
        1,
        &["LIKWID group", "TOML"],
    );
}

#[test]
fn every_synonym_leads_to_something() {
    #[derive(serde::Deserialize)]
    struct Synonyms {
        presets: HashMap<String, String>,
        events: HashMap<String, Vec<String>>,
    }
    let synonyms: Synonyms = toml::from_str(include_str!("../../assets/synonyms.toml")).unwrap();
    let presets = k10top::catalog::Presets::default();
    for preset in synonyms.presets.values() {
        assert!(presets.get(preset).is_ok(), "{preset}");
    }
    let listed = ["k10", "zen1", "zen4", "haswell", "icelake"]
        .map(|chip| json(&format!("$K events --chip {chip} --format json")).to_string())
        .concat();
    for event in synonyms.events.values().flatten() {
        assert!(listed.contains(&format!("\"{event}\"")), "{event}");
    }
}
