//! Our Intel and Zen encodings against perf's tables, from the kernel source that the lab is built
//! from.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use k10top::catalog::{Chip, EventScope, TableEvent, parse_terms};
use serde_json::Value;

use crate::support::{json, ok};

/// Each kind of core: a chip that has it, its PMU there, and perf's folders with the same core. A
/// hybrid's folder is followed by the unit.
const CORES: [(&str, &str, &str); 17] = [
    ("zen1", "cpu", "amdzen1"),
    ("zen2", "cpu", "amdzen2"),
    ("zen3", "cpu", "amdzen3"),
    ("zen4", "cpu", "amdzen4"),
    ("zen5", "cpu", "amdzen5"),
    ("haswell", "cpu", "haswell haswellx"),
    ("broadwell", "cpu", "broadwell broadwellx broadwellde"),
    ("skylake", "cpu", "skylake skylakex cascadelakex"),
    ("icelake", "cpu", "icelake icelakex"),
    ("tigerlake", "cpu", "tigerlake rocketlake"),
    (
        "alderlake",
        "cpu_core",
        "alderlake:cpu_core sapphirerapids emeraldrapids",
    ),
    (
        "meteorlake",
        "cpu_core",
        "meteorlake:cpu_core graniterapids",
    ),
    ("lunarlake", "cpu_core", "lunarlake:cpu_core"),
    ("tremont", "cpu", "elkhartlake snowridgex"),
    ("alderlake", "cpu_atom", "alderlake:cpu_atom alderlaken"),
    (
        "meteorlake",
        "cpu_atom",
        "meteorlake:cpu_atom sierraforest grandridge",
    ),
    ("lunarlake", "cpu_atom", "lunarlake:cpu_atom"),
];

#[derive(Clone, Copy, Debug, PartialEq)]
struct Code {
    select: u64,
    umask: u64,
    cmask: u64,
    invert: u64,
    edge: u64,
}

impl Code {
    fn of_ours(event: &TableEvent) -> Self {
        let terms = parse_terms(&event.terms).unwrap();
        let term = |key: &str| {
            let found = terms.iter().find(|term| term.key == key);
            found.map_or(0, |term| term.value.unwrap_or(1))
        };
        Self {
            select: event.select.into(),
            umask: event.umask.into(),
            cmask: term("cmask"),
            invert: term("inv"),
            edge: term("edge"),
        }
    }

    fn of_perfs(event: &Value) -> Self {
        let field = |key: &str| {
            // Events that need a further register list two codes.
            let text = event[key]
                .as_str()
                .unwrap_or("0")
                .split(',')
                .next()
                .unwrap();
            match text.to_ascii_lowercase().strip_prefix("0x") {
                Some(digits) => u64::from_str_radix(digits, 16).unwrap(),
                None => text.parse().unwrap(),
            }
        };
        let is_fixed = event["Counter"]
            .as_str()
            .is_some_and(|text| text.starts_with("Fixed"));
        // Like perf, we give the first two fixed counters their general codes.
        let (select, umask) = match (field("EventCode"), field("UMask") | field("RdWrMask")) {
            (0, 1) if is_fixed => (0xC0, 0),
            (0, 2) if is_fixed => (0x3C, 0),
            code => code,
        };
        Self {
            select,
            umask,
            cmask: field("CounterMask"),
            invert: field("Invert"),
            edge: field("EdgeDetect"),
        }
    }
}

/// perf's entries for a core by name, one from each folder that has it.
struct PerfTable(HashMap<String, Vec<Value>>);

impl PerfTable {
    fn read(tables: &Path, folders: &str) -> Self {
        let mut by_name: HashMap<String, Vec<Value>> = HashMap::new();
        for folder in folders.split(' ') {
            let (folder, unit) = folder.split_once(':').unwrap_or((folder, ""));
            for file in fs::read_dir(tables.join(folder)).unwrap() {
                let entries: Value =
                    serde_json::from_slice(&fs::read(file.unwrap().path()).unwrap()).unwrap();
                for entry in entries.as_array().into_iter().flatten() {
                    if let Some(name) = entry["EventName"].as_str()
                        && (unit.is_empty() || entry["Unit"] == unit)
                    {
                        by_name
                            .entry(name.to_ascii_lowercase())
                            .or_default()
                            .push(entry.clone());
                    }
                }
            }
        }
        Self(by_name)
    }

    /// All unit-mask bits that a core's event has, or `None` if it has no such event.
    fn mask_bits(&self, select: u64) -> Option<u64> {
        let of_cores = self
            .0
            .values()
            .flatten()
            .filter(|entry| entry["Unit"].is_null());
        let codes = of_cores
            .map(Code::of_perfs)
            .filter(|code| code.select == select);
        codes
            .map(|code| code.umask)
            .reduce(|bits, umask| bits | umask)
    }
}

/// Returns the folder of the x86 tables.
fn unpack(into: &Path) -> PathBuf {
    let tables = "tools/perf/pmu-events/arch/x86";
    ok(&format!(
        "tar -C '{}' -xf /usr/src/linux-source-6.12.tar.xz --strip-components=1 --wildcards '*/{tables}/*'",
        into.display()
    ));
    into.join(tables)
}

/// Whether our event has perf's code, and takes only slots that perf allows it.
fn agrees(ours: &TableEvent, perfs: &Value, chip: &Chip) -> bool {
    let slots = ours.slots.clone().unwrap_or((0..chip.slots).collect());
    let fits_its_slots = match perfs["Counter"].as_str() {
        Some(allowed) if !allowed.starts_with("Fixed") && ours.scope == EventScope::Core => slots
            .iter()
            .all(|slot| allowed.split(',').any(|own| own == slot.to_string())),
        _ => true,
    };
    Code::of_ours(ours) == Code::of_perfs(perfs) && fits_its_slots
}

/// The presets' raw codes for a core's events, such as `r20af`.
fn raw_codes(chip: &str) -> BTreeSet<u64> {
    let presets = json(&format!("$K presets --chip {chip} --format json"));
    let mut codes = BTreeSet::new();
    for preset in presets.as_array().unwrap() {
        for event in preset["events"].as_array().into_iter().flatten() {
            let digits = event["spec"].as_str().unwrap().strip_prefix('r');
            codes.extend(digits.and_then(|digits| u64::from_str_radix(digits, 16).ok()));
        }
    }
    codes
}

#[test]
fn encodings_are_perfs() {
    // The labs of other tests must not be slowed.
    let _turn = crate::take_turn();
    let folder = tempfile::tempdir().unwrap();
    let tables = unpack(folder.path());
    let mut differences = BTreeSet::new();
    let mut equal = 0;
    for (name, pmu, folders) in CORES {
        let chip = Chip::named(name).unwrap();
        let perfs = PerfTable::read(&tables, folders);
        for (event, ours) in &chip.events_of_pmu(pmu).by_name {
            match perfs.0.get(event) {
                Some(entries) if entries.iter().all(|entry| agrees(ours, entry, chip)) => {
                    equal += 1
                }
                Some(_) => _ = differences.insert(format!("{name} {pmu} differs {event}")),
                None => _ = differences.insert(format!("{name} {pmu} lacks {event}")),
            }
        }
        for code in raw_codes(name) {
            let known_bits = perfs.mask_bits(code & 0xFF);
            if known_bits.is_some_and(|bits| code >> 8 & !bits == 0) {
                equal += 1;
            } else {
                differences.insert(format!("{name} {pmu} lacks r{code:04x}"));
            }
        }
    }
    println!(
        "perf's tables: {equal} encodings equal, {} exceptions",
        differences.len()
    );
    let mut excepted = BTreeSet::new();
    for line in include_str!("perf-exceptions.txt").lines() {
        if !line.is_empty() && !line.starts_with('#') {
            excepted.insert(line.to_owned());
        }
    }
    let unexplained: Vec<&String> = differences.symmetric_difference(&excepted).collect();
    assert!(unexplained.is_empty(), "{unexplained:#?}");
}

/// The chips that are not compared share their cores with those that are. Zen 6 is newer than the
/// tables.
#[test]
fn every_table_is_compared() {
    let compared: Vec<_> = CORES
        .iter()
        .map(|(chip, pmu, _)| Chip::named(chip).unwrap().events_of_pmu(pmu))
        .collect();
    for chip in Chip::all() {
        if (chip.is("intel") || chip.is("zen")) && chip.name != "zen6" {
            for table in chip.tables() {
                assert!(
                    compared.iter().any(|&other| std::ptr::eq(other, table)),
                    "{}",
                    chip.name
                );
            }
        }
    }
}
