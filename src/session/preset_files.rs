//! The user's preset files.

use std::fs::{self, File};
use std::io::{ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};

use crate::catalog::{Preset, Presets};
use crate::host::caller::{as_invoking_user, preset_folder};
use crate::output::Sink;
use crate::output::stderr::say;

const MAX_BYTES: u64 = 256 << 10;

/// The built-in presets, those in the user's folder, and the files `named` on the command
/// line. A broken file in the folder is reported and passed over; a named one is an error.
pub(super) fn load(named: &[PathBuf]) -> anyhow::Result<Presets> {
    let mut presets = Presets::default();
    for path in files_in_folder()
        .iter()
        .filter(|path| !named.contains(path))
    {
        if let Err(error) = add_file(&mut presets, path) {
            say(format_args!("skipping a preset: {error:#}"));
        }
    }
    for path in named {
        add_file(&mut presets, path)?;
    }
    Ok(presets)
}

fn files_in_folder() -> Vec<PathBuf> {
    let Some(folder) = preset_folder() else {
        return Vec::new();
    };
    let entries = match as_invoking_user(|| fs::read_dir(&folder)) {
        Ok(entries) => entries,
        Err(error) => {
            // A home folder that is closed to this user, as after `su`, has no presets of theirs.
            if folder.exists() {
                say(format_args!(
                    "skipping the presets in {}: {error}",
                    folder.display()
                ));
            }
            return Vec::new();
        }
    };
    let is_toml = |path: &Path| {
        path.extension()
            .is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
    };
    let mut paths: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).collect();
    paths.retain(|path| is_toml(path) && path.is_file());
    paths.sort();
    paths
}

fn add_file(presets: &mut Presets, path: &Path) -> anyhow::Result<()> {
    let name = path.display().to_string();
    let mut bytes = Vec::new();
    as_invoking_user(|| {
        File::open(path)?
            .take(MAX_BYTES + 1)
            .read_to_end(&mut bytes)
    })
    .with_context(|| format!("cannot read {name}"))?;
    if bytes.len() as u64 > MAX_BYTES {
        bail!(
            "{name}: a preset file may have {} kB at most; is this the right file?",
            MAX_BYTES >> 10
        );
    }
    let text = String::from_utf8(bytes)
        .map_err(|_| anyhow!("{name}: it is not UTF-8 text; save it as UTF-8"))?;
    let preset = Preset::parse(&text, &name).map_err(anyhow::Error::msg)?;
    presets.add(preset).map_err(anyhow::Error::msg)
}

/// Writes a new file into the user's folder, and adds its preset to `presets`. Returns the file.
pub fn save(draft: &Preset, presets: &mut Presets) -> anyhow::Result<PathBuf> {
    let text = draft.to_toml();
    // Reading it back checks it as the next start will. There is no file yet, so the error's
    // `file:line: ` prefix is cut off.
    let preset = Preset::parse(&text, "the preset").map_err(|message| {
        let (_place, cause) = message.split_once(": ").unwrap_or(("", &message));
        anyhow!("{cause}")
    })?;
    let name = preset.name();
    if presets.get(name).is_ok() {
        bail!("there is a preset named {name} already; choose another name");
    }
    let folder =
        preset_folder().context("there is no folder for presets; set HOME or XDG_CONFIG_HOME")?;
    let path = folder.join(format!("{name}.toml"));
    let write = || {
        as_invoking_user(|| fs::create_dir_all(&folder))?;
        let written = Sink::create_new(&path)?.write_all(text.as_bytes());
        if written.is_err() {
            // Half a file would be reported at every start, and would block the name.
            let _ = as_invoking_user(|| fs::remove_file(&path));
        }
        written
    };
    write().map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => anyhow!("{} exists; choose another name", path.display()),
        _ => anyhow!("cannot write {}: {error}", path.display()),
    })?;
    presets.add(preset).map_err(anyhow::Error::msg)?;
    Ok(path)
}
