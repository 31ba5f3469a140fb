//! The files that options name: recordings to write and to read, and outputs that must not
//! overwrite them.

use std::fs::{self, File};
use std::io::{self, BufReader, ErrorKind, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, anyhow, bail};

use crate::cli::{UsageError, WatchOptions};
use crate::host::caller::as_invoking_user;
use crate::model::Message;
use crate::output::stderr::say;
use crate::output::{Sink, is_standard_stream};
use crate::stream::recording::{Flaw, Reader};

/// Refuses an output that would overwrite a file that is in use.
pub fn keep_apart(output: Option<&Path>, in_use: Option<&Path>) -> Result<(), UsageError> {
    if let (Some(output), Some(in_use)) = (output, in_use)
        && let (Ok(one), Ok(other)) = (fs::metadata(output), fs::metadata(in_use))
        && one.is_file()
        && (one.dev(), one.ino()) == (other.dev(), other.ino())
    {
        return Err(UsageError(format!(
            "-o would overwrite {}, which is in use; name another file",
            output.display()
        )));
    }
    Ok(())
}

/// The file of `--record`, if there is one. It will hold the names of other users' processes, so
/// only its owner may read it.
pub fn create_recording(options: &WatchOptions) -> anyhow::Result<Option<Sink>> {
    let Some(path) = &options.record else {
        return Ok(None);
    };
    if is_standard_stream(path) && io::stdout().is_terminal() {
        bail!(UsageError::new(
            "--record - would write compressed data to the terminal; pipe it, or name a file"
        ));
    }
    let is_replaced = fs::metadata(path).is_ok_and(|found| options.force || !found.is_file());
    let sink = if is_replaced || is_standard_stream(path) {
        let sink = Sink::open(Some(path))?;
        sink.make_private();
        sink
    } else {
        Sink::create_private(path).map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => anyhow!(
                "{} exists; name another file, or add --force to replace it",
                path.display()
            ),
            _ => anyhow!("cannot write {}: {error}", path.display()),
        })?
    };
    keep_apart(options.output.as_deref(), Some(path))?;
    Ok(Some(sink))
}

pub fn open_recording(path: &Path) -> anyhow::Result<File> {
    if !is_standard_stream(path) {
        return as_invoking_user(|| File::open(path))
            .with_context(|| format!("cannot read {}", path.display()));
    }
    if io::stdin().is_terminal() {
        bail!(UsageError::new(
            "- reads a recording from standard input; pipe one in, or name a file"
        ));
    }
    Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
}

/// Hands over every message, the end included. Says, and returns, what is wrong with the recording.
pub fn read_recording(
    path: &Path,
    mut take: impl FnMut(&Message) -> anyhow::Result<()>,
) -> anyhow::Result<Option<Flaw>> {
    let mut reader = Reader::new(BufReader::new(open_recording(path)?));
    loop {
        let message = reader.read().with_context(|| path.display().to_string())?;
        take(&message)?;
        if let Message::End = message {
            break;
        }
    }
    if let Some(flaw) = reader.flaw {
        say(flaw.warning());
    }
    Ok(reader.flaw)
}
