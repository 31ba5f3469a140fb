//! The exact text of the help, of each output format and of the lists of presets.
//!
//! After a change that is meant, `INSTA_UPDATE=always cargo test snapshots` writes them anew.

use insta::assert_snapshot;
use k10top::catalog::Chip;

use crate::support::ok;
use crate::{FIXTURE, WITH_PROCESSES};

#[test]
fn help() {
    assert_snapshot!("help", ok("COLUMNS=100 $K --help"));
    for command in [
        "stat", "run", "compare", "replay", "report", "pmu", "doctor", "presets", "events",
    ] {
        assert_snapshot!(
            format!("help-{command}"),
            ok(&format!("COLUMNS=100 $K {command} --help"))
        );
    }
}

#[test]
fn each_format_of_a_recording() {
    for format in ["table", "csv", "json", "prometheus"] {
        assert_snapshot!(
            format!("format-{format}"),
            ok(&format!("$K replay {FIXTURE} --format {format}"))
        );
    }
    assert_snapshot!("format-report", ok(&format!("$K report {FIXTURE} -o -")));
}

#[test]
fn each_format_of_processes() {
    for format in ["table", "csv", "json"] {
        let last_lines =
            format!("$K replay {WITH_PROCESSES} --top 4 --format {format} | tail -n 45");
        let is_total = if format == "json" { "| tail -n 1" } else { "" };
        assert_snapshot!(
            format!("processes-{format}"),
            ok(&format!("{last_lines} {is_total}"))
        );
    }
}

#[test]
fn presets_of_each_chip() {
    let mut lists = String::new();
    for chip in Chip::all() {
        lists += &format!("{}\n", chip.name);
        // The hint differs between users: it may start with sudo.
        lists += &ok(&format!(
            "$K presets --chip {} | sed 's/try `.*modprobe/try `modprobe/'",
            chip.name
        ));
    }
    assert_snapshot!("presets", lists);
}

#[test]
fn one_preset_in_each_format() {
    for format in ["table", "csv", "json", "markdown"] {
        assert_snapshot!(
            format!("preset-{format}"),
            ok(&format!(
                "$K presets dispatch-stalls --chip k10 --format {format}"
            ))
        );
    }
}
