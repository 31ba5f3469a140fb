//! Lists the files in `assets/events` and `assets/presets`, so that a new one needs no Rust.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    for folder in ["events", "presets"] {
        println!("cargo::rerun-if-changed=assets/{folder}");
        let mut entries = Vec::new();
        for entry in fs::read_dir(Path::new("assets").join(folder))? {
            let file = entry?.file_name();
            if let Some(name) = file.to_str().and_then(|file| file.strip_suffix(".toml")) {
                let path = format!("/assets/{folder}/{name}.toml");
                let text = format!("include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), {path:?}))");
                entries.push(format!("Asset {{ name: {name:?}, text: {text} }}"));
            }
        }
        entries.sort();
        let out = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
        fs::write(
            Path::new(&out).join(format!("{folder}.rs")),
            format!("[{}]", entries.join(",\n")),
        )?;
    }
    Ok(())
}
