//! What repeated commands read and write.

use std::fs::File;
use std::io::{self, Seek};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, FileTypeExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail};
use nix::libc::O_TMPFILE;
use nix::poll::PollFlags;
use nix::sys::memfd::{MFdFlags, memfd_create};

use super::Job;
use crate::cli::UsageError;
use crate::host::caller::as_invoking_user;
use crate::host::poll::wait_for;
use crate::session::launch::Program;

/// So much of a failed run's standard error is shown.
const ERROR_TAIL_BYTES: u64 = 16 << 10;

pub(super) struct Streams {
    null: File,
    /// From `--input`.
    input: Option<File>,
    /// Holds the last run's standard error.
    errors: File,
    shows_output: bool,
}

impl Streams {
    pub fn open(input: Option<&Path>, shows_output: bool) -> anyhow::Result<Self> {
        Ok(Self {
            input: input.map(open_input).transpose()?,
            null: File::options().read(true).write(true).open("/dev/null")?,
            errors: scratch_file()?,
            shows_output,
        })
    }

    /// The jobs, and after them the one that prepares each run.
    pub fn programs<'a>(&'a self, jobs: &'a [Job], prepare: Option<&'a Job>) -> Vec<Program<'a>> {
        let input = self.input.as_ref().unwrap_or(&self.null);
        let mut programs: Vec<Program> = jobs.iter().map(|job| self.program(job, input)).collect();
        if let Some(prepare) = prepare {
            programs.push(self.program(prepare, &self.null));
        }
        programs
    }

    fn program<'a>(&'a self, job: &'a Job, input: &'a File) -> Program<'a> {
        let mut program = Program {
            stdin: Some(input.as_fd()),
            ..Program::new(&job.words)
        };
        if !self.shows_output {
            program.stdout = Some(self.null.as_fd());
            program.stderr = Some(self.errors.as_fd());
        }
        program
    }

    /// Puts the input back to its start, and empties the file of errors.
    pub fn reset(&self) -> io::Result<()> {
        if let Some(mut input) = self.input.as_ref() {
            input.rewind()?;
        }
        if self.errors.metadata()?.len() > 0 {
            self.errors.set_len(0)?;
            (&self.errors).rewind()?;
        }
        Ok(())
    }

    /// The end of what the last run wrote to standard error.
    pub fn error_tail(&self) -> io::Result<String> {
        let length = self.errors.metadata()?.len();
        let start = length.saturating_sub(ERROR_TAIL_BYTES);
        let mut tail = vec![0; (length - start) as usize];
        self.errors.read_exact_at(&mut tail, start)?;
        Ok(String::from_utf8_lossy(&tail).into())
    }

    pub fn unread_stdin_warning(&self) -> Option<String> {
        let warning =
            "the runs read /dev/null, and not k10top's standard input; give a file with --input";
        (self.input.is_none() && stdin_has_data()).then(|| warning.to_owned())
    }
}

/// Every run reads it from its start, which a pipe does not allow.
fn open_input(path: &Path) -> anyhow::Result<File> {
    // hyperfine's word for no input.
    let path = if path == "null" {
        Path::new("/dev/null")
    } else {
        path
    };
    let cannot_read = || format!("--input: cannot read {}", path.display());
    let not_a_file = || {
        UsageError(format!(
            "--input: {} cannot be read again for each run; name a file",
            path.display()
        ))
    };
    let kind = as_invoking_user(|| path.metadata())
        .with_context(cannot_read)?
        .file_type();
    if kind.is_fifo() || kind.is_dir() {
        bail!(not_a_file());
    }
    let mut file = as_invoking_user(|| File::open(path)).with_context(cannot_read)?;
    file.rewind().map_err(|_| not_a_file())?;
    Ok(file)
}

/// A file without a name: on disk if possible, since a command may write a great deal.
fn scratch_file() -> io::Result<File> {
    let on_disk = as_invoking_user(|| {
        File::options()
            .read(true)
            .append(true)
            .custom_flags(O_TMPFILE)
            .open("/var/tmp")
    });
    on_disk.or_else(|_| Ok(memfd_create("stderr", MFdFlags::MFD_CLOEXEC)?.into()))
}

/// Whether a file or a pipe has been put on our standard input with something in it.
fn stdin_has_data() -> bool {
    let Ok(stdin) = io::stdin().as_fd().try_clone_to_owned().map(File::from) else {
        return false;
    };
    match stdin.metadata() {
        Ok(file) if file.is_file() => file.len() > 0,
        Ok(pipe) if pipe.file_type().is_fifo() => {
            wait_for(&stdin, PollFlags::POLLIN, Some(Duration::ZERO)).contains(PollFlags::POLLIN)
        }
        _ => false,
    }
}
