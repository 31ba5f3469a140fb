//! The data in `assets/`, and the commands that list it.

use std::collections::HashMap;

use k10top::backend::{AbsentBackend, FreeSlots, Scope};
use k10top::catalog::{COMMON, Chip, Preset};
use k10top::formula::Formula;
use k10top::host::Host;
use k10top::model::Mode;
use k10top::plan::{Context, ExtraEvent, Failure, ResolvedPreset};

use crate::support::{json, ok, refused};

/// The built-in presets, read as a user's files would be.
fn built_in_presets() -> Vec<Preset> {
    let mut presets = Vec::new();
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/assets/presets")).unwrap()
    {
        let path = entry.unwrap().path();
        let preset = Preset::parse(&std::fs::read_to_string(&path).unwrap(), "asset").unwrap();
        assert_eq!(preset.name(), path.file_stem().unwrap());
        presets.push(preset);
    }
    presets
}

/// A built-in preset passes over an event whose name the machine does not know, so a misspelt one
/// would only lose a column.
#[test]
fn no_metric_is_lost_to_an_unknown_event() {
    assert!(is_mistake(
        &Host::typical(Chip::named("k10").unwrap()),
        "no_such_event"
    ));
    let mut checked = 0;
    for preset in built_in_presets() {
        for chip in Chip::all().iter().filter(|chip| chip.has_known_registers()) {
            let host = Host::typical(chip);
            for (metric, has_known_events) in metrics_on(&preset, &host) {
                assert!(
                    has_known_events,
                    "{metric} of {} on {}",
                    preset.name(),
                    chip.name
                );
                checked += 1;
            }
        }
    }
    assert!(checked > 500, "only {checked} metrics were checked");
}

/// The metrics that the preset has events for on this host, and whether the host knows all the
/// events of any of their formulas.
fn metrics_on<'a>(preset: &'a Preset, host: &Host) -> HashMap<&'a str, bool> {
    let has_tag = |tag: &str| host.has_tag(tag);
    let mut metrics = HashMap::new();
    let Ok(events) = preset.events_for(&has_tag) else {
        return metrics;
    };
    // Only the kernel knows which energy counters a machine has.
    let is_known = |spec: &String| spec.starts_with("power/energy-") || !is_mistake(host, spec);
    for metric in preset.metrics_for(&has_tag) {
        for formula in metric.formulas() {
            let operands = Formula::parse(formula).unwrap().operands;
            let specs: Option<Vec<_>> = operands
                .iter()
                .map(|name| events.get(name.as_str()))
                .collect();
            if let Some(specs) = specs {
                *metrics.entry(metric.name()).or_default() |= specs
                    .iter()
                    .all(|specs| specs.get_ref().each().iter().any(is_known));
            }
        }
    }
    metrics
}

fn is_mistake(host: &Host, spec: &str) -> bool {
    let context = Context {
        host,
        backend: &AbsentBackend(FreeSlots::default()),
        cpus: &[0],
        scope: &Scope::Cpus,
        mode: Mode::All,
        adds_clocks: false,
    };
    let extra = ExtraEvent {
        spec: spec.into(),
        is_in_every_turn: false,
    };
    matches!(
        ResolvedPreset::new(&context, &Preset::empty("test", ""), &[extra]),
        Err(Failure::Mistake(_))
    )
}

#[test]
fn one_vocabulary_on_every_chip() {
    let headlines = HashMap::from([
        ("ipc", "ipc"),
        ("ic-miss", "ic_mpki"),
        ("l2-miss", "l2_mpki"),
        ("branch", "branch_mpki"),
        ("dtlb", "dtlb_mpki"),
    ]);
    for chip in Chip::all() {
        let presets = json(&format!("$K presets --chip {} --format json", chip.name));
        let presets = presets.as_array().unwrap();
        assert!(
            presets
                .iter()
                .take(COMMON.len())
                .map(|preset| &preset["name"])
                .eq(&COMMON)
        );
        for preset in presets {
            assert_eq!(preset["available"] == false, preset["reason"].is_string());
            if let Some(&headline) = headlines.get(preset["name"].as_str().unwrap())
                && preset["available"] == true
            {
                assert_eq!(preset["metrics"][0]["name"], headline, "on {}", chip.name);
            }
        }
    }
}

#[test]
fn an_unlisted_model_gets_generic_events() {
    assert_eq!(
        [(0x1A, 0x50), (0x1A, 0x44), (0x17, 0x55)].map(|(family, model)| Chip::identify(
            "AuthenticAMD",
            family,
            model
        )
        .name
        .as_str()),
        ["other-amd", "zen5", "zen1"]
    );
    let preset = &json("$K presets ic-miss --chip other-amd --format json")[0];
    assert!(
        preset["events"]
            .as_array()
            .unwrap()
            .iter()
            .all(|event| event["config"].is_null())
            && preset["notes"].to_string().contains("generic")
    );
}

#[test]
fn events_are_spelled_as_perf_does() {
    let config = |chip: &str, spec: &str| {
        let preset = json(&format!(
            "$K presets os --chip {chip} --format json -e '{spec}'"
        ));
        preset[0]["events"][3]["config"].as_u64().unwrap()
    };
    assert_eq!(
        config("zen4", "ic_tag_hit_miss.instruction_cache_miss:u"),
        0x1_0000_188E
    );
    assert_eq!(
        config("zen4", "cpu/event=0x1a0,umask=1,cmask=6/"),
        0x1_0600_01A0
    );
    assert_eq!(config("k10", "L2_Misses.code.data"), 0x037E);
    assert_eq!(config("k10", "cpu/dc_accesses,cmask=2/"), 0x0200_0040);
    assert_eq!(config("piledriver", "l3_reads"), 0x4_0000_F7E0);
    refused(
        "$K presets os --chip k10 -e r430076",
        2,
        &["enable, interrupt"],
    );
    refused(
        "$K presets os --chip k10 -e ic_missses",
        2,
        &["did you mean 'ic_misses'"],
    );
    refused(
        "$K presets os --chip k10 -e cpu/event=0x1000/",
        2,
        &["does not fit"],
    );
    refused("$K stat -P ic-mis", 2, &["did you mean 'ic-miss'"]);
    assert!(ok("$K events --chip k10 reorder BUFFER").contains("stall_rob_full"));
}

#[test]
fn the_documented_table_is_the_catalogues() {
    let table = ok("$K presets --matrix --format markdown");
    assert!(
        include_str!("../../docs/presets.md").contains(&table),
        "put this into docs/presets.md:\n{table}"
    );
}
