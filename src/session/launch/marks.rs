//! The pipe to which a command writes one line for each mark.

use std::fs::File;
use std::io::Read;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use nix::fcntl::{FcntlArg, OFlag, fcntl};

use crate::model::Mark;

/// Each mark closes a sample, so few are taken at a time.
const BYTES_AT_A_TIME: usize = 512;
/// The most bytes that UTF-8 takes for a character.
const BYTES_PER_CHAR: usize = 4;

pub struct Marks {
    pipe: File,
    /// Held so that the pipe never reports a hang-up, whatever the command closes.
    writing: OwnedFd,
    line: Vec<u8>,
}

impl Marks {
    pub fn new() -> nix::Result<Self> {
        let (reading, writing) = nix::unistd::pipe2(OFlag::O_CLOEXEC)?;
        fcntl(&reading, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        Ok(Self {
            pipe: reading.into(),
            writing,
            line: Vec::new(),
        })
    }

    /// The end that the command writes to.
    pub fn writing_end(&self) -> BorrowedFd<'_> {
        self.writing.as_fd()
    }

    /// Some of the marks that have arrived.
    pub fn read(&mut self) -> Vec<String> {
        self.read_at_most(BYTES_AT_A_TIME)
    }

    /// All that the command wrote before it ended, a last line without its end included. A process
    /// that it left behind may go on writing, so this takes no more than the pipe holds.
    pub fn read_rest(&mut self) -> Vec<String> {
        let capacity = fcntl(&self.pipe, FcntlArg::F_GETPIPE_SZ).unwrap_or(1 << 16);
        let mut marks = self.read_at_most(capacity as usize);
        if !self.line.is_empty() {
            marks.push(self.take_line());
        }
        marks
    }

    fn read_at_most(&mut self, limit: usize) -> Vec<String> {
        let mut bytes = vec![0; limit];
        let length = self.pipe.read(&mut bytes).unwrap_or(0);
        let mut marks = Vec::new();
        for &byte in &bytes[..length] {
            if byte == b'\n' {
                marks.push(self.take_line());
            } else if self.line.len() < BYTES_PER_CHAR * Mark::MAX_CHARS {
                self.line.push(byte);
            }
        }
        marks
    }

    fn take_line(&mut self) -> String {
        let line = std::mem::take(&mut self.line);
        String::from_utf8_lossy(&line)
            .trim()
            .chars()
            .take(Mark::MAX_CHARS)
            .collect()
    }
}

/// It is readable while marks wait.
impl AsFd for Marks {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.pipe.as_fd()
    }
}
