//! The data in `assets/`, and the commands that list it.

use std::collections::HashMap;
use std::sync::LazyLock;

use k10top::backend::{AbsentBackend, FreeSlots, Scope};
use k10top::catalog::{COMMON, Chip, Preset, Presets};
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
        for chip in Chip::all().iter().filter(|chip| chip.is_listed()) {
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
    let has_tag = |tag: &str| context_of(host).has_tag(tag);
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

fn context_of(host: &Host) -> Context<'_> {
    static BACKEND: LazyLock<AbsentBackend> = LazyLock::new(|| AbsentBackend(FreeSlots::default()));
    Context {
        host,
        backend: &*BACKEND,
        cpus: &[0],
        scope: &Scope::Cpus,
        mode: Mode::All,
        adds_clocks: false,
    }
}

fn is_mistake(host: &Host, spec: &str) -> bool {
    let context = context_of(host);
    let extra = ExtraEvent::new(spec);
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
        [(0x1A, 0x30), (0x1A, 0x44), (0x17, 0x55)].map(|(family, model)| Chip::identify(
            "AuthenticAMD",
            family,
            model
        )
        .name
        .as_str()),
        ["other-amd", "zen5", "zen1"]
    );
    let preset = &json("$K presets dc-miss --chip other-amd --format json")[0];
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
fn a_chip_that_is_neither_intel_nor_amd_gets_no_preset_of_doubtful_meaning() {
    let presets = json("$K presets --chip other --format json");
    let available = presets
        .as_array()
        .unwrap()
        .iter()
        .filter(|preset| preset["available"] == true);
    assert!(available.map(|preset| &preset["name"]).eq(&[
        "usage",
        "ipc",
        "ic-miss",
        "dispatch-stalls",
        "dc-miss",
        "os"
    ]));
}

/// The models are those of the kernel's `intel-family.h`.
#[test]
fn intel_models_get_the_table_of_their_core() {
    for (model, chip, pmu, l1_miss_umask) in [
        (0x3F, "haswell", "cpu", 0x08),
        (0x9C, "tremont", "cpu", 0x08),
        (0xBE, "n100", "cpu", 0x08),
        (0xAF, "sierraforest", "cpu", 0x40),
        (0xBF, "raptorlake", "cpu_atom", 0x08),
        (0xB5, "meteorlake", "cpu_atom", 0x40),
        (0xC5, "arrowlake", "cpu_lowpower", 0x40),
    ] {
        let found = Chip::identify("GenuineIntel", 6, model);
        assert_eq!(found.name, chip);
        assert_eq!(
            found.events_of_pmu(pmu).by_name["mem_load_uops_retired.l1_miss"].umask,
            l1_miss_umask
        );
    }
    assert!(
        Chip::named("skylake")
            .unwrap()
            .events_of_pmu("cpu_atom")
            .by_name
            .is_empty()
    );
    assert_eq!(Chip::identify("GenuineIntel", 19, 1).name, "other-intel");
}

#[test]
fn without_amd_umc_only_servers_count_memory_and_from_both_sockets() {
    let memory = Presets::default().get("memory").unwrap();
    let mut host = Host::typical(Chip::named("zen4").unwrap());
    host.pmus.retain(|pmu| pmu.family() != "amd_umc");
    host.identity.model = 0x61;
    assert!(ResolvedPreset::new(&context_of(&host), &memory, &[]).is_err());
    host.identity.model = 0x11;
    let plan = ResolvedPreset::new(&context_of(&host), &memory, &[])
        .unwrap()
        .plan;
    // perf's masks are 0x7FE for this socket's requests, and 0xBFE for the other's.
    assert!(
        plan.events
            .first()
            .unwrap()
            .spec
            .contains(&format!("umask={:#x}", 0x7FE | 0xBFE))
    );
}

#[test]
fn events_with_errata_are_left_out() {
    for (chip, preset, metric) in [
        ("zen5", "ic-miss", "ic_hit_pct"),
        ("zen5", "dtlb", "tlb_flushes_per_s"),
        ("zen3", "op-cache", "decoded_pct"),
        ("zen1", "ic-miss", "ic_hit_pct"),
        ("hygon", "dtlb", "dtlb_load_walk_pct"),
    ] {
        let metrics =
            &json(&format!("$K presets {preset} --chip {chip} --format json"))[0]["metrics"];
        assert!(
            metrics[0]["counted"] == true && !metrics.to_string().contains(metric),
            "{metric} on {chip}"
        );
    }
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
