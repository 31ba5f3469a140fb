//! The one module that knows how a `Buffer` reaches the terminal, and how keys come back.

mod abilities;
mod encoder;
mod input;

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::sync::{Mutex, PoisonError};

pub use abilities::{Abilities, Colours, Signs};
use anyhow::Context;
pub use encoder::Encoder;
pub use input::read_inputs;
use nix::libc::{O_NOCTTY, O_NONBLOCK};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::termios::{self, SetArg, Termios};
use ratatui::buffer::Buffer;
use ratatui::layout::{Rect, Size};

/// The alternate screen, no cursor, no wrapping, and bracketed paste.
const ENTER: &[u8] = b"\x1b[?1049h\x1b[?25l\x1b[?7l\x1b[?2004h";
/// Clicks and the wheel, at any column. Movements are not reported, and so wake nobody.
const TAKE_MOUSE: &[u8] = b"\x1b[?1000h\x1b[?1006h";
const LEAVE: &[u8] = b"\x1b[m\x1b[?1006l\x1b[?1000l\x1b[?2004l\x1b[?7h\x1b[?25h\x1b[?1049l";
/// Larger windows are used in part, so that a wrong size cannot ask for gigabytes.
const LARGEST: Size = Size::new(1000, 500);
/// For a serial line, or a terminal that nobody has sized, which says 0x0.
const USUAL: Size = Size::new(80, 24);

/// While the screen is taken: the terminal and its settings from before. A panic's hook must reach
/// them.
static TAKEN: Mutex<Option<(File, Termios)>> = Mutex::new(None);

/// Errors are ignored, since the terminal may be gone. One that has stopped reading gets a second.
fn give_back() {
    if let Some((mut tty, settings)) = TAKEN.lock().unwrap_or_else(PoisonError::into_inner).take() {
        let _ = poll(&mut [PollFd::new(tty.as_fd(), PollFlags::POLLOUT)], 1000u16);
        let _ = tty.write_all(LEAVE);
        let _ = termios::tcsetattr(&tty, SetArg::TCSANOW, &settings);
    }
}

pub fn is_usable() -> bool {
    io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

/// Dropping it gives the screen back.
pub struct Terminal {
    tty: File,
    /// Our standard input from before the terminal took its place.
    pub stdin: OwnedFd,
    /// It keeps the last frame, so that a panel that has not changed need not be drawn.
    pub buffer: Buffer,
    takes_mouse: bool,
    encoder: Encoder,
    /// What the terminal has not taken yet.
    pending: Vec<u8>,
}

impl Terminal {
    /// Opens the terminal afresh, so that making it non-blocking does not change the shell's.
    /// crossterm reads standard input, and would block on half an escape sequence.
    pub fn open(takes_mouse: bool) -> anyhow::Result<Self> {
        let open = |path| {
            File::options()
                .read(true)
                .write(true)
                .custom_flags(O_NONBLOCK | O_NOCTTY)
                .open(path)
        };
        let tty = open("/proc/self/fd/1")
            .or_else(|_| open("/dev/tty"))
            .context("cannot open the terminal; use `k10top stat`")?;
        let stdin = io::stdin().as_fd().try_clone_to_owned()?;
        nix::unistd::dup2_stdin(&tty)?;
        Ok(Self {
            tty,
            stdin,
            buffer: Buffer::default(),
            takes_mouse,
            encoder: Encoder::new(Abilities::from_environment()),
            pending: Vec::new(),
        })
    }

    /// Takes the screen, if it is not taken.
    pub fn enter(&mut self) -> anyhow::Result<()> {
        static HOOK: std::sync::Once = std::sync::Once::new();
        HOOK.call_once(|| {
            let report = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                give_back();
                report(panic);
            }));
        });
        let mut taken = TAKEN.lock().unwrap_or_else(PoisonError::into_inner);
        let mut raw = termios::tcgetattr(&self.tty)?;
        if taken.is_none() {
            *taken = Some((self.tty.try_clone()?, raw.clone()));
        }
        termios::cfmakeraw(&mut raw);
        termios::tcsetattr(&self.tty, SetArg::TCSANOW, &raw)?;
        self.pending.extend(ENTER);
        if self.takes_mouse {
            self.pending.extend(TAKE_MOUSE);
        }
        Ok(())
    }

    pub fn leave(&mut self) {
        self.pending.clear();
        give_back();
    }

    /// Starts over with a blank screen of the window's size, which it returns.
    pub fn reset(&mut self) -> Size {
        let size = match crate::sys::process::window_size(&self.tty) {
            Ok((0, 0)) | Err(_) => USUAL,
            Ok((width, height)) => Size::new(width.min(LARGEST.width), height.min(LARGEST.height)),
        };
        self.buffer = Buffer::empty(Rect::new(0, 0, size.width, size.height));
        self.encoder.forget();
        size
    }

    /// Whether the terminal has yet to take the last frame. No other is drawn until it has.
    pub fn is_behind(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Sends what has changed in the buffer, in one write.
    pub fn present(&mut self) -> io::Result<()> {
        self.encoder.encode(&self.buffer, &mut self.pending);
        self.flush()
    }

    pub fn flush(&mut self) -> io::Result<()> {
        if !self.is_behind() {
            return Ok(());
        }
        match self.tty.write(&self.pending) {
            Ok(taken) => drop(self.pending.drain(..taken)),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

impl AsFd for Terminal {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.tty.as_fd()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        give_back();
    }
}
