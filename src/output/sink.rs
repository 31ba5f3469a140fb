//! Where output goes. Files are made with the rights of the user who called sudo.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::Format;
use crate::host::caller::as_caller;

/// A file, unbuffered, whose errors name it.
pub struct Sink {
    file: File,
    name: String,
    /// Set if each `replace` is to be atomic.
    path: Option<PathBuf>,
}

/// Fails if the file exists.
pub fn create_new(path: &Path) -> io::Result<Sink> {
    Ok(Sink { file: as_caller(|| File::create_new(path))?, name: path.display().to_string(), path: None })
}

impl Sink {
    pub fn stdout() -> anyhow::Result<Self> {
        Ok(Self { file: io::stdout().as_fd().try_clone_to_owned()?.into(), name: "standard output".into(), path: None })
    }

    pub fn stderr() -> anyhow::Result<Self> {
        Ok(Self { file: io::stderr().as_fd().try_clone_to_owned()?.into(), name: "standard error".into(), path: None })
    }

    /// Overwrites, as `>` does. No path, or `-`, is standard output.
    pub fn open(path: Option<&Path>) -> anyhow::Result<Self> {
        let Some(path) = path.filter(|path| *path != "-") else { return Self::stdout() };
        let file = as_caller(|| File::create(path)).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self { file, name: path.display().to_string(), path: None })
    }

    /// Like `open`, but for Prometheus a regular file keeps its content until it is replaced whole.
    pub fn for_format(path: Option<&Path>, format: Option<Format>) -> anyhow::Result<Self> {
        let is_regular =
            |path: &&Path| *path != "-" && fs::symlink_metadata(path).ok().is_none_or(|found| found.is_file());
        let Some(path) = path.filter(is_regular).filter(|_| format == Some(Format::Prometheus)) else {
            return Self::open(path);
        };
        Self::probe(path)?;
        Ok(Self { name: path.display().to_string(), path: Some(path.into()), ..Self::stdout()? })
    }

    /// Fails if `open` would, and changes nothing.
    pub fn probe(path: &Path) -> anyhow::Result<()> {
        let tried = as_caller(|| match fs::symlink_metadata(path) {
            _ if path == "-" => Ok(()),
            Ok(_) if path.is_file() || path.is_dir() => File::options().append(true).open(path).map(drop),
            Ok(_) => Ok(()),
            Err(_) => File::create_new(path).and_then(|_| fs::remove_file(path)),
        });
        tried.with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether another program has to take what is written, and may never.
    pub fn has_reader(&self) -> bool {
        self.file.metadata().is_ok_and(|file| !file.is_file())
    }

    pub(super) fn is_replaceable(&self) -> bool {
        self.path.is_some()
    }

    /// Makes `text` the whole content of a regular file, at once and readable by all.
    pub(super) fn replace(&mut self, text: &[u8]) -> io::Result<()> {
        let Some(path) = &self.path else { return self.write_all(text) };
        let draft = path.with_added_extension(format!("{}.tmp", std::process::id()));
        let written = as_caller(|| {
            let mut file = File::create_new(&draft)?;
            let done = file
                .set_permissions(Permissions::from_mode(0o644))
                .and_then(|()| file.write_all(text))
                .and_then(|()| fs::rename(&draft, path));
            done.inspect_err(|_| drop(fs::remove_file(&draft)))
        });
        written.map_err(|error| self.named(&error))
    }

    fn named(&self, error: &io::Error) -> io::Error {
        let remedy = if error.kind() == io::ErrorKind::StorageFull { "; free some space" } else { "" };
        io::Error::new(error.kind(), format!("cannot write {}: {error}{remedy}", self.name))
    }
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes).map_err(|error| self.named(&error))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
