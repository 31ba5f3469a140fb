//! Where output goes. Files are made with the rights of the user who called sudo.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::Format;
use crate::host::caller::as_invoking_user;

const PRIVATE: u32 = 0o600;

/// In place of a file, `-` means standard output or input.
pub fn is_standard_stream(path: &Path) -> bool {
    path == "-"
}

/// A file, unbuffered, whose errors name it.
pub struct Sink {
    destination: Destination,
    name: String,
}

enum Destination {
    Open(File),
    /// A regular file that each write replaces whole.
    Replaced(PathBuf),
}

impl Sink {
    pub fn stdout() -> io::Result<Self> {
        Ok(Self::of(
            io::stdout().as_fd().try_clone_to_owned()?.into(),
            "standard output",
        ))
    }

    pub fn stderr() -> io::Result<Self> {
        Ok(Self::of(
            io::stderr().as_fd().try_clone_to_owned()?.into(),
            "standard error",
        ))
    }

    /// Fails if the file exists.
    pub fn create_new(path: &Path) -> io::Result<Self> {
        Ok(Self::of(
            as_invoking_user(|| File::create_new(path))?,
            path.display(),
        ))
    }

    /// A file that only its owner may read, from the moment at which it exists. It fails if the
    /// file is there already.
    pub fn create_private(path: &Path) -> io::Result<Self> {
        let mut options = File::options();
        options.write(true).create_new(true).mode(PRIVATE);
        Ok(Self::of(
            as_invoking_user(|| options.open(path))?,
            path.display(),
        ))
    }

    /// Lets only its owner read it, if it is a regular file. Some file systems have no such rights.
    pub fn make_private(&self) {
        if let Destination::Open(file) = &self.destination
            && !self.has_reader()
        {
            let _ = as_invoking_user(|| file.set_permissions(Permissions::from_mode(PRIVATE)));
        }
    }

    /// Overwrites, as `>` does. No path, or `-`, is standard output.
    pub fn open(path: Option<&Path>) -> anyhow::Result<Self> {
        match path {
            Some(path) if !is_standard_stream(path) => {
                let file = as_invoking_user(|| File::create(path))
                    .with_context(|| format!("cannot write {}", path.display()))?;
                Ok(Self::of(file, path.display()))
            }
            _ => Ok(Self::stdout()?),
        }
    }

    /// Like `open`, but for Prometheus a regular file keeps its content until it is replaced whole.
    pub fn for_format(path: Option<&Path>, format: Format) -> anyhow::Result<Self> {
        let is_regular_or_new = |path: &Path| {
            fs::symlink_metadata(path)
                .ok()
                .is_none_or(|found| found.is_file())
        };
        if let Some(path) = path
            && format == Format::Prometheus
            && !is_standard_stream(path)
            && is_regular_or_new(path)
        {
            Self::probe(path)?;
            return Ok(Self {
                destination: Destination::Replaced(path.into()),
                name: path.display().to_string(),
            });
        }
        Self::open(path)
    }

    /// Fails if `open` would, and changes nothing.
    pub fn probe(path: &Path) -> anyhow::Result<()> {
        if is_standard_stream(path) {
            return Ok(());
        }
        let tried = as_invoking_user(|| match fs::symlink_metadata(path) {
            Ok(_) if path.is_file() || path.is_dir() => {
                File::options().append(true).open(path).map(drop)
            }
            // Opening a pipe or a device would have effects of its own.
            Ok(_) => Ok(()),
            Err(_) => File::create_new(path).and_then(|_| fs::remove_file(path)),
        });
        tried.with_context(|| format!("cannot write {}", path.display()))
    }

    fn of(file: File, name: impl ToString) -> Self {
        Self {
            destination: Destination::Open(file),
            name: name.to_string(),
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether another program has to take what is written, and may never.
    pub fn has_reader(&self) -> bool {
        match &self.destination {
            Destination::Open(file) => file.metadata().is_ok_and(|file| !file.is_file()),
            Destination::Replaced(_) => false,
        }
    }

    /// Like `write_all`, but a file that each write replaces is replaced by an empty text too.
    pub(super) fn write_whole(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.is_replaced_by_each_write() {
            self.write(bytes).map(drop)
        } else {
            self.write_all(bytes)
        }
    }

    pub(super) fn is_replaced_by_each_write(&self) -> bool {
        matches!(self.destination, Destination::Replaced(_))
    }
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = match &mut self.destination {
            Destination::Open(file) => file.write(bytes),
            Destination::Replaced(path) => {
                as_invoking_user(|| replace(path, bytes)).map(|()| bytes.len())
            }
        };
        written.map_err(|error| {
            let remedy = if error.kind() == io::ErrorKind::StorageFull {
                "; free some space"
            } else {
                ""
            };
            io::Error::new(
                error.kind(),
                format!("cannot write {}: {error}{remedy}", self.name),
            )
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Makes `content` the whole file, at once and readable by all.
fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let draft = path.with_added_extension(format!("{}.tmp", std::process::id()));
    let mut file = File::create_new(&draft)?;
    let mut finish = || {
        file.set_permissions(Permissions::from_mode(0o644))?;
        file.write_all(content)?;
        fs::rename(&draft, path)
    };
    let result = finish();
    if result.is_err() {
        let _ = fs::remove_file(&draft);
    }
    result
}
