//! Which slots each k10top holds, kept in `/run/k10top` so that those of a killed one can be told
//! and freed.
//!
//! A file is an array of control values, indexed by CPU and slot. Its owner holds a lock on it for
//! as long as it lives, so an unlocked file marks leftovers.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::libc::{S_IWGRP, S_IWOTH};

use crate::model::control::{Control, MAX_SLOTS, Owner};

fn folder(root: &Path) -> PathBuf {
    root.join("run/k10top")
}

pub(super) struct Claims {
    file: File,
    path: PathBuf,
    pub is_owner_alive: bool,
}

fn offset(cpu: u32, slot: u8) -> u64 {
    let index = u64::from(cpu) * MAX_SLOTS as u64 + u64::from(slot);
    index * size_of::<Control>() as u64
}

impl Claims {
    pub fn create(root: &Path) -> io::Result<Self> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(folder(root))?;
        let found = fs::symlink_metadata(folder(root))?;
        let others_may_write = found.mode() & (S_IWGRP | S_IWOTH) != 0;
        if !found.is_dir() || others_may_write || found.uid() != nix::unistd::geteuid().as_raw() {
            return Err(io::Error::other("others can write to it; remove it"));
        }
        // It gets its real name only once it is locked, or another k10top could take it for a
        // leftover.
        let now = std::time::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_nanos();
        let unlocked = folder(root).join(format!("{}-{now}", std::process::id()));
        let path = unlocked.with_extension("claims");
        let file = File::options()
            .read(true)
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&unlocked)?;
        file.lock()?;
        fs::rename(unlocked, &path)?;
        Ok(Self {
            file,
            path,
            is_owner_alive: true,
        })
    }

    /// Those of every k10top, running or killed.
    pub fn all(root: &Path) -> impl Iterator<Item = Self> {
        let paths = fs::read_dir(folder(root))
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        paths
            .filter(|path| {
                path.extension()
                    .is_some_and(|extension| extension == "claims")
            })
            .filter_map(|path| {
                let file = File::open(&path).ok()?;
                let is_owner_alive = file.try_lock_shared().is_err();
                Some(Self {
                    file,
                    path,
                    is_owner_alive,
                })
            })
    }

    pub fn set(&self, cpu: u32, slot: u8, control: Control) -> io::Result<()> {
        self.file
            .write_all_at(&control.0.to_le_bytes(), offset(cpu, slot))
    }

    pub fn withdraw(&self, cpu: u32, slot: u8) -> io::Result<()> {
        self.set(cpu, slot, Control::CLEARED)
    }

    pub fn get(&self, cpu: u32, slot: u8) -> Option<Control> {
        let mut bytes = [0; 8];
        self.file
            .read_exact_at(&mut bytes, offset(cpu, slot))
            .ok()?;
        let control = Control(u64::from_le_bytes(bytes));
        (control != Control::CLEARED).then_some(control)
    }

    pub fn remove(&self) {
        // A file that stays behind is unlocked, and the next start removes it.
        let _ = fs::remove_file(&self.path);
    }
}

/// Who set a slot by hand to `control`. A running k10top counts before a killed one that had the
/// same value.
pub(super) fn owner(root: &Path, cpu: u32, slot: u8, control: Control) -> Owner {
    let mut owner = Owner::Other;
    for claims in Claims::all(root).filter(|claims| claims.get(cpu, slot) == Some(control)) {
        if claims.is_owner_alive {
            return Owner::K10top;
        }
        owner = Owner::Leftover;
    }
    owner
}
