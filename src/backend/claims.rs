//! Which slots each k10top holds, kept in `/run/k10top` so that those of a killed one can be told and freed.
//!
//! A file is an array of control values, indexed by CPU and slot. Its owner holds a lock on it for as long as it
//! lives, so an unlocked file marks leftovers.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::model::control::{Control, MAX_SLOTS, Owner};

fn folder(root: &Path) -> PathBuf {
    root.join("run/k10top")
}

pub(super) struct Claims {
    file: File,
    path: PathBuf,
}

fn offset(cpu: u32, slot: u8) -> u64 {
    8 * (u64::from(cpu) * MAX_SLOTS as u64 + u64::from(slot))
}

impl Claims {
    pub fn create(root: &Path) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(folder(root))?;
        let found = fs::symlink_metadata(folder(root))?;
        if !found.is_dir() || found.mode() & 0o022 != 0 || found.uid() != nix::unistd::geteuid().as_raw() {
            return Err(io::Error::other("others can write to it; remove it"));
        }
        // It gets its real name only once it is locked, or another k10top could take it for a leftover.
        let name = format!("{}-{}", std::process::id(), std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos());
        let (unlocked, path) = (folder(root).join(&name), folder(root).join(name + ".claims"));
        let file = File::options().read(true).write(true).create_new(true).mode(0o600).open(&unlocked)?;
        file.lock()?;
        fs::rename(unlocked, &path)?;
        Ok(Self { file, path })
    }

    /// Every claim file, with whether its owner still runs.
    pub fn all(root: &Path) -> impl Iterator<Item = (Self, bool)> {
        let paths = fs::read_dir(folder(root)).into_iter().flatten().flatten().map(|entry| entry.path());
        paths.filter(|path| path.extension().is_some_and(|extension| extension == "claims")).filter_map(|path| {
            let file = File::open(&path).ok()?;
            let alive = file.try_lock_shared().is_err();
            Some((Self { file, path }, alive))
        })
    }

    /// Zero withdraws the claim.
    pub fn set(&self, cpu: u32, slot: u8, control: Control) -> io::Result<()> {
        self.file.write_all_at(&control.0.to_le_bytes(), offset(cpu, slot))
    }

    pub fn get(&self, cpu: u32, slot: u8) -> Option<Control> {
        let mut bytes = [0; 8];
        self.file.read_exact_at(&mut bytes, offset(cpu, slot)).ok()?;
        Some(Control(u64::from_le_bytes(bytes))).filter(|control| control.0 != 0)
    }

    pub fn remove(&self) {
        // A file that stays behind is unlocked, and the next start removes it.
        let _ = fs::remove_file(&self.path);
    }
}

/// Who set a slot by hand to `control`. A running k10top counts before a killed one that had the same value.
pub(super) fn owner(root: &Path, cpu: u32, slot: u8, control: Control) -> Owner {
    let claimants = Claims::all(root).filter(|(claims, _)| claims.get(cpu, slot) == Some(control));
    claimants
        .map(|(_, alive)| alive)
        .max()
        .map_or(Owner::Other, |alive| if alive { Owner::K10top } else { Owner::Leftover })
}
