//! Presets that users write.

use crate::folder;
use crate::support::{ok, refused, sh};

const CLEAN: &str = "name = \"my-misses\"\ntitle = \"Défauts du cache\"\n\n[events]\nfetches = \"r80\"\nmisses = \"cpu/event=0x81/\"\n\n\
                     [[metric]]\nname = \"miss_pct\"\nformula = \"100 * misses / fetches\"\n";
const SHOW: &str = "$K presets my-misses --chip k10 --format json --preset-file p.toml";

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let (folder, cd) = folder();
    let read = |text: &str| {
        std::fs::write(folder.path().join("p.toml"), text).unwrap();
        ok(&format!("{cd} {SHOW}"))
    };
    let clean = read(CLEAN);
    assert!(clean.contains("Défauts") && clean.contains(r#""config":129"#));
    for variant in [
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace(" = ", "\t=\t"),
        CLEAN.replace("my-", "My-").replace('\n', " \n\n"),
    ] {
        assert_eq!(read(&variant), clean);
    }
}

#[test]
fn a_mistake_gets_its_line_and_the_nearest_name() {
    let (folder, cd) = folder();
    let deep = format!("{}misses{}", "(".repeat(10_000), ")".repeat(10_000));
    for (right, wrong, code, words) in [
        (
            "100 * misses",
            "100 * mises",
            1,
            ["p.toml:10:", "did you mean 'misses'"],
        ),
        (
            "formula",
            "formual",
            1,
            ["p.toml:10:", "did you mean 'formula'"],
        ),
        (
            "\"r80\"",
            "\"ic_fetchs\"",
            2,
            ["p.toml:5:", "did you mean 'ic_fetches'"],
        ),
        ("my-misses", "../x", 1, ["p.toml:1:", "a-z"]),
        ("my-misses", "ipc", 1, ["p.toml:1:", "built-in"]),
        ("100 * misses", &deep, 1, ["p.toml:10:", "longer than"]),
        (
            "100 * misses",
            &deep[9_900..10_106],
            1,
            ["p.toml:10:", "nested"],
        ),
    ] {
        std::fs::write(folder.path().join("p.toml"), CLEAN.replace(right, wrong)).unwrap();
        refused(&format!("{cd} {SHOW}"), code, &words);
    }
    refused(
        &format!("{cd} truncate -s 100M p.toml; {SHOW}"),
        1,
        &["256 kB at most"],
    );
}

#[test]
fn one_broken_file_in_the_folder_does_not_stop_the_others() {
    let (folder, _) = folder();
    crate::support::machine::put(folder.path(), "k10top/presets/a.toml", "name = ");
    crate::support::machine::put(folder.path(), "k10top/presets/b.toml", CLEAN);
    let ran = sh(&format!(
        "XDG_CONFIG_HOME='{}' $K presets --chip k10",
        folder.path().display()
    ));
    assert!(
        ran.code == 0 && ran.out.contains("my-misses") && ran.err.contains("a.toml:1:"),
        "{ran:?}"
    );
}
