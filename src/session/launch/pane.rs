//! A command's output while the dashboard has the screen. It is a terminal, so that lines arrive as
//! they are written.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Read;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use nix::fcntl::{FcntlArg, FdFlag, OFlag, fcntl};
use nix::pty::{Winsize, openpty};
use nix::sys::termios::{self, SetArg};

use crate::host::caller::caller;

const KEPT_BYTES: usize = 1 << 20;
const BYTES_PER_READ: usize = 16 << 10;
const READS_AT_A_TIME: usize = 64;

pub struct Pane {
    master: File,
    kept: VecDeque<u8>,
    /// Bytes that no longer fit.
    pub dropped: u64,
    /// The end that the command writes to. Holding it keeps the other from reporting a hang-up.
    pub slave: OwnedFd,
}

impl Pane {
    pub fn new(columns: u16) -> nix::Result<Self> {
        let pty = openpty(
            &Winsize {
                ws_row: 24,
                ws_col: columns,
                ws_xpixel: 0,
                ws_ypixel: 0,
            },
            None,
        )?;
        let mut settings = termios::tcgetattr(&pty.slave)?;
        termios::cfmakeraw(&mut settings);
        termios::tcsetattr(&pty.slave, SetArg::TCSANOW, &settings)?;
        fcntl(&pty.master, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        for end in [&pty.master, &pty.slave] {
            fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
        }
        // The command may open it again, as /dev/stdout.
        let _ = nix::unistd::fchown(&pty.slave, caller().map(|caller| caller.uid), None);
        Ok(Self {
            master: pty.master.into(),
            kept: VecDeque::new(),
            dropped: 0,
            slave: pty.slave,
        })
    }

    /// Takes what waits, but not so much that keys would have to wait.
    pub fn drain(&mut self) {
        let mut bytes = [0; BYTES_PER_READ];
        for _ in 0..READS_AT_A_TIME {
            let Ok(length @ 1..) = self.master.read(&mut bytes) else {
                break;
            };
            let excess = (self.kept.len() + length).saturating_sub(KEPT_BYTES);
            self.kept.drain(..excess);
            self.kept.extend(&bytes[..length]);
            self.dropped += excess as u64;
        }
    }

    /// A number that changes when there is new output.
    pub fn received(&self) -> u64 {
        self.dropped + self.kept.len() as u64
    }

    /// The lines in the last `bytes` of output, without escape sequences. A carriage return starts
    /// its line again.
    pub fn lines(&self, bytes: usize) -> Vec<String> {
        let tail: Vec<u8> = self
            .kept
            .range(self.kept.len().saturating_sub(bytes)..)
            .copied()
            .collect();
        let text = anstream::adapter::strip_str(&String::from_utf8_lossy(&tail)).to_string();
        text.lines().map(as_shown).collect()
    }
}

fn as_shown(line: &str) -> String {
    let last_version = line
        .trim_end_matches('\r')
        .rsplit('\r')
        .next()
        .unwrap_or("");
    crate::text::plain(&last_version.replace('\t', "    ")).into_owned()
}

impl AsFd for Pane {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.master.as_fd()
    }
}
