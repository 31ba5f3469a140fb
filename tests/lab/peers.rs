//! Our encodings and figures against libpfm's and LIKWID's.

use std::collections::BTreeMap;

use crate::on;
use crate::support::{Background, json, near, number, ok, stat};

/// Our names and libpfm's, for the events that the presets rest on.
const SAME: &str = "\
    cycles CPU_CLK_UNHALTED,instructions RETIRED_INSTRUCTIONS,uops RETIRED_UOPS,branches RETIRED_BRANCH_INSTRUCTIONS,\
    branch_misses RETIRED_MISPREDICTED_BRANCH_INSTRUCTIONS,taken_branches RETIRED_TAKEN_BRANCH_INSTRUCTIONS,\
    ic_fetches INSTRUCTION_CACHE_FETCHES,ic_misses INSTRUCTION_CACHE_MISSES,ic_refills_l2 INSTRUCTION_CACHE_REFILLS_FROM_L2,\
    ic_refills_system INSTRUCTION_CACHE_REFILLS_FROM_SYSTEM,dc_accesses DATA_CACHE_ACCESSES,dispatch_stalls DISPATCH_STALLS,\
    stall_rob_full DISPATCH_STALL_FOR_REORDER_BUFFER_FULL,stall_rob_full DISPATCH_STALL_FOR_RETIRE_QUEUE_FULL,\
    stall_ls_full DISPATCH_STALL_FOR_LS_FULL,decoder_empty DECODER_EMPTY,l2_misses.code L2_CACHE_MISS:INSTRUCTIONS,\
    l2_misses.data L2_CACHE_MISS:DATA,l2_requests.data REQUESTS_TO_L2:DATA,ls_not_halted_cyc CYCLES_NOT_IN_HALT,\
    ex_ret_instr RETIRED_INSTRUCTIONS,ex_ret_brn RETIRED_BRANCH_INSTRUCTIONS,ex_ret_brn_misp RETIRED_BRANCH_INSTRUCTIONS_MISPREDICTED,\
    ex_ret_brn_tkn RETIRED_TAKEN_BRANCH_INSTRUCTIONS,ic_cache_fill_l2 INSTRUCTION_CACHE_REFILLS_FROM_L2,\
    ic_cache_fill_sys INSTRUCTION_CACHE_REFILLS_FROM_SYSTEM";

#[derive(Clone, Copy, Debug, PartialEq)]
struct Code {
    select: u64,
    umask: u64,
}

impl Code {
    fn of_config(config: u64) -> Self {
        Self {
            select: config & 0xFF | config >> 24 & 0xF00,
            umask: config >> 8 & 0xFF,
        }
    }

    /// The code of an entry of `events --format json`, if it is of a PMU that libpfm lists.
    fn of_listed(event: &serde_json::Value) -> Option<Self> {
        if !["core", "nb", "l2"].contains(&event["scope"].as_str()?) {
            return None;
        }
        Some(Self {
            select: event["select"].as_u64()?,
            umask: event["umask"].as_u64()?,
        })
    }
}

/// The names that libpfm may have for our event.
fn libpfm_names(chip: &str, name: &str) -> Vec<String> {
    let mut names: Vec<String> = SAME
        .split(',')
        .filter_map(|pair| pair.strip_prefix(name)?.strip_prefix(' '))
        .map(str::to_owned)
        .collect();
    if chip == "skylake" {
        names.push(name.to_uppercase().replace('.', ":"));
    }
    names
}

/// The two tables spell names differently, so all other events are matched by their select, and
/// each of our mask bits must be one that libpfm has for it. `libpfm-exceptions.txt` lists those
/// that are not, with the reason.
#[test]
fn encodings_are_libpfms() {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("pfm_list").display().to_string();
    ok(&format!(
        "cc -Wall -Wextra -Werror {}/tests/lab/pfm_list.c -lpfm -o {program}",
        env!("CARGO_MANIFEST_DIR")
    ));
    let mut differences = std::collections::BTreeSet::new();
    let mut compared = 0;
    let mut named = 0;
    for (chip, pmus) in [
        ("k8", "amd64_k8_revg"),
        ("k10", "amd64_fam10h_istanbul"),
        ("turion", "amd64_fam11h_turion"),
        ("llano", "amd64_fam12h_llano"),
        ("bobcat", "amd64_fam14h_bobcat"),
        ("piledriver", "amd64_fam15h_interlagos amd64_fam15h_nb"),
        ("jaguar", "amd64_fam16h"),
        ("zen1", "amd64_fam17h_zen1"),
        ("zen2", "amd64_fam17h_zen2"),
        ("zen3", "amd64_fam19h_zen3"),
        ("zen4", "amd64_fam19h_zen4"),
        ("skylake", "skl"),
    ] {
        let listed = ok(&format!(
            "for pmu in {pmus}; do LIBPFM_FORCE_PMU=$pmu {program}; done"
        ));
        let theirs: BTreeMap<&str, Code> = listed
            .lines()
            .filter_map(|line| line.split_once(' '))
            .map(|(name, config)| (name, Code::of_config(config.parse().unwrap())))
            .collect();
        assert!(theirs.len() > 50, "libpfm does not know {pmus}");
        let events = json(&format!("$K events --chip {chip} --format json"));
        for event in events.as_array().unwrap() {
            let Some(ours) = Code::of_listed(event) else {
                continue;
            };
            let name = event["name"].as_str().unwrap();
            for their_name in libpfm_names(chip, name) {
                if let Some(twin) = theirs.get(their_name.as_str()) {
                    assert_eq!(ours, *twin, "{name} on {chip}");
                    named += 1;
                }
            }
            let known_bits = theirs
                .values()
                .filter(|code| code.select == ours.select)
                .map(|code| code.umask)
                .reduce(|bits, umask| bits | umask);
            if let Some(known_bits) = known_bits {
                if ours.umask & !known_bits != 0 {
                    differences.insert(format!("{chip} {:#05x}", ours.select));
                }
                compared += 1;
            }
        }
    }
    println!(
        "libpfm: {compared} encodings by select, {named} by name, {} exceptions",
        differences.len()
    );
    let known = include_str!("libpfm-exceptions.txt")
        .lines()
        .filter(|line| !line.starts_with('#'))
        .filter_map(|line| line.split(": ").next());
    assert_eq!(differences, known.map(str::to_owned).collect());
}

#[test]
fn likwid_agrees() {
    for chip in ["k10", "zen2"] {
        on(&format!("-c {chip}"), || {
            let _spinner = Background::spinner(1);
            let likwid = |group: &str, metric: &str| {
                let printed = ok(&format!(
                    "timeout 60 likwid-perfctr -f -M 0 -c 1 -g {group} -O -S 2s"
                ));
                printed
                    .lines()
                    .find_map(|line| {
                        line.strip_prefix(metric)?
                            .split(',')
                            .nth(1)?
                            .parse::<f64>()
                            .ok()
                    })
                    .unwrap_or_else(|| panic!("{printed}"))
            };
            let ours = |options: &str| {
                stat(&format!("{options} -C 1 -d 2s")).of("total")[0]["rows"][1].clone()
            };
            let branch = &ours("-P branch")["metrics"];
            near(
                "branch_mpki",
                number(&branch["branch_mpki"]),
                1000.0 * likwid("BRANCH", "Branch misprediction rate"),
                0.02,
            );
            near(
                "branch_miss_pct",
                number(&branch["branch_miss_pct"]),
                100.0 * likwid("BRANCH", "Branch misprediction ratio"),
                0.02,
            );
            // LIKWID counts the two kinds of refill as the misses, which our preset does on Zen
            // only.
            let misses = match &ours(if chip == "zen2" {
                "-P ic-miss"
            } else {
                "-e r82,r83,rc0"
            }) {
                row if chip == "zen2" => number(&row["metrics"]["ic_mpki"]),
                row => {
                    1000.0 * (number(&row["counts"]["r82"]) + number(&row["counts"]["r83"]))
                        / number(&row["counts"]["rc0"])
                }
            };
            near(
                "instruction-cache misses",
                misses,
                1000.0 * likwid("ICACHE", "L1I miss rate"),
                0.02,
            );
        });
    }
}
