//! The headlines of the founding presets on Intel's cores and Zen 6, from codes that are written
//! down here and not taken from the presets.

use crate::model::{rate, set};
use crate::support::{near, number, stat};

const INSTRUCTIONS_PER_CYCLE: f64 = 1.5;
/// The lab gives every unit mask of event 0xD1 one rate, so these are set to tell them apart. Each
/// is in events per million cycles.
const LOAD_RATES: [(u64, u64); 4] = [(0x08, 31_000), (0x10, 7_000), (0x40, 23_000), (0x80, 5_000)];

/// The `config` of each headline's events, on one kind of core.
struct Core {
    ic_misses: &'static [u64],
    l2_misses: u64,
    dc_misses: &'static [u64],
    branch_misses: u64,
    stall_metric: &'static str,
    stalls: u64,
}

const SKYLAKE: Core = Core {
    ic_misses: &[0x0283],
    l2_misses: 0x2724,
    dc_misses: &[0x08D1],
    branch_misses: 0xC5,
    stall_metric: "stall_pct",
    stalls: 0x0400_04A3,
};
const HASWELL: Core = Core {
    ic_misses: &[0x0280],
    ..SKYLAKE
};
const GOLDEN_COVE: Core = Core {
    ic_misses: &[0xE424],
    ..SKYLAKE
};
const GRACEMONT: Core = Core {
    l2_misses: 0x10D1,
    stalls: 0x0100_0074,
    ..HASWELL
};
const CRESTMONT: Core = Core {
    l2_misses: 0x80D1,
    dc_misses: &[0x40D1],
    ..GRACEMONT
};
const SKYMONT: Core = Core {
    stalls: 0x0100_02A4,
    ..CRESTMONT
};
const ZEN6: Core = Core {
    ic_misses: &[0x82, 0x83],
    l2_misses: 0x0964,
    dc_misses: &[0x0143, 0x0243, 0x1443, 0xC843],
    branch_misses: 0xC3,
    stall_metric: "stall_rob_pct",
    stalls: 0x80AF,
};

/// Those of cpu1 and, on a hybrid, of cpu3.
fn cores_of(chip: &str) -> &'static [Core] {
    match chip {
        "zen6" => &[ZEN6],
        "haswell" => &[HASWELL],
        "skylake" | "icelake" | "tigerlake" => &[SKYLAKE],
        "sapphirerapids" | "i5-12400" => &[GOLDEN_COVE],
        "n100" => &[GRACEMONT],
        "alderlake" | "raptorlake" => &[GOLDEN_COVE, GRACEMONT],
        "meteorlake" => &[GOLDEN_COVE, CRESTMONT],
        "arrowlake" => &[GOLDEN_COVE, SKYMONT],
        _ => &[],
    }
}

fn rate_as_set(config: u64) -> f64 {
    match LOAD_RATES
        .iter()
        .find(|(umask, _)| config == umask << 8 | 0xD1)
    {
        Some(&(_, per_million)) => per_million as f64 / 1e6,
        None => rate(config),
    }
}

/// The CPUs have to be busy. It changes the lab's rates for good.
pub fn check(chip: &str) {
    let cores = cores_of(chip);
    if cores.is_empty() {
        return;
    }
    for (umask, per_million) in LOAD_RATES {
        set(&format!("rate * 0xd1 {umask} {per_million}"));
    }
    let stream = stat("-P ic-miss,l2-miss,dispatch-stalls,dc-miss,branch -I 200ms -n 10");
    for (core, cpu) in cores.iter().zip(["cpu1", "cpu3"]) {
        let per_thousand = |configs: &[u64]| {
            1000.0 * configs.iter().copied().map(rate_as_set).sum::<f64>() / INSTRUCTIONS_PER_CYCLE
        };
        for (preset, metric, expected) in [
            ("ic-miss", "ic_mpki", per_thousand(core.ic_misses)),
            ("l2-miss", "l2_mpki", per_thousand(&[core.l2_misses])),
            ("dc-miss", "dc_mpki", per_thousand(core.dc_misses)),
            ("branch", "branch_mpki", per_thousand(&[core.branch_misses])),
            (
                "dispatch-stalls",
                core.stall_metric,
                100.0 * rate(core.stalls),
            ),
        ] {
            let found = number(&stream.total(preset, cpu)["metrics"][metric]);
            near(&format!("{cpu} {metric}"), found, expected, 0.02);
            assert!(
                stream.total(preset, "all")["status"][metric].is_null(),
                "{metric}"
            );
        }
    }
}
