//! The data in `assets/`, and the commands that list it.

use k10top::catalog::{COMMON, Chip, Preset};

use crate::support::{json, ok, refused};

#[test]
fn every_preset_passes_the_checks_for_users_files_and_names_real_events() {
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/assets/presets")).unwrap() {
        let path = entry.unwrap().path();
        let preset = Preset::parse(&std::fs::read_to_string(&path).unwrap(), "asset").unwrap();
        assert_eq!(preset.name(), path.file_stem().unwrap());
    }
    for chip in Chip::all().iter().filter(|chip| chip.has_known_registers()) {
        // A built-in preset passes over an event that does not resolve, and says so in these words.
        let listed = ok(&format!("$K presets --chip {} --format json", chip.name));
        let misses = listed.match_indices(" event here").map(|(at, _)| &listed[at - 24..at]);
        assert!(
            misses.clone().all(|spec| spec.contains("power/energy-")),
            "{}: {:?}",
            chip.name,
            misses.collect::<Vec<_>>()
        );
    }
}

#[test]
fn one_vocabulary_on_every_chip() {
    let headlines = [
        ("ipc", "ipc"),
        ("ic-miss", "ic_mpki"),
        ("l2-miss", "l2_mpki"),
        ("branch", "branch_mpki"),
        ("dtlb", "dtlb_mpki"),
    ];
    for chip in Chip::all() {
        let presets = json(&format!("$K presets --chip {} --format json", chip.name));
        assert!(presets.as_array().unwrap().iter().take(COMMON.len()).map(|preset| &preset["name"]).eq(&COMMON));
        for preset in presets.as_array().unwrap() {
            assert_eq!(preset["available"] == false, preset["reason"].is_string());
            let headline =
                headlines.iter().find(|headline| preset["name"] == headline.0 && preset["available"] == true);
            assert!(
                headline.is_none_or(|headline| preset["metrics"][0]["name"] == headline.1),
                "{}: {preset}",
                chip.name
            );
        }
    }
}

#[test]
fn an_unlisted_model_gets_generic_events() {
    assert_eq!(
        [(0x1A, 0x50), (0x1A, 0x44), (0x17, 0x55)]
            .map(|(family, model)| Chip::identify("AuthenticAMD", family, model).name.as_str()),
        ["other-amd", "zen5", "zen1"]
    );
    let preset = &json("$K presets ic-miss --chip other-amd --format json")[0];
    assert!(
        preset["events"].as_array().unwrap().iter().all(|event| event["config"].is_null())
            && preset["notes"].to_string().contains("generic")
    );
}

#[test]
fn events_are_spelled_as_perf_does() {
    let config = |chip: &str, spec: &str| {
        let preset = json(&format!("$K presets os --chip {chip} --format json -e '{spec}'"));
        preset[0]["events"][3]["config"].as_u64().unwrap()
    };
    assert_eq!(config("zen4", "ic_tag_hit_miss.instruction_cache_miss:u"), 0x1_0000_188E);
    assert_eq!(config("zen4", "cpu/event=0x1a0,umask=1,cmask=6/"), 0x1_0600_01A0);
    assert_eq!(config("k10", "L2_Misses.code.data"), 0x037E);
    assert_eq!(config("k10", "cpu/dc_accesses,cmask=2/"), 0x0200_0040);
    assert_eq!(config("piledriver", "l3_reads"), 0x4_0000_F7E0);
    refused("$K presets os --chip k10 -e r430076", 2, &["enable, interrupt"]);
    refused("$K presets os --chip k10 -e ic_missses", 2, &["did you mean 'ic_misses'"]);
    refused("$K presets os --chip k10 -e cpu/event=0x1000/", 2, &["does not fit"]);
    refused("$K stat -P ic-mis", 2, &["did you mean 'ic-miss'"]);
    assert!(ok("$K events --chip k10 reorder BUFFER").contains("stall_rob_full"));
}

#[test]
fn the_documented_table_is_the_catalogues() {
    let table = ok("$K presets --matrix --format markdown");
    assert!(include_str!("../../docs/presets.md").contains(&table), "put this into docs/presets.md:\n{table}");
}
