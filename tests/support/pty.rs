//! A program on a pseudo-terminal, and the screen that it draws.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::time::Instant;

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::poll::{PollFd, PollFlags, poll};
use nix::pty::{Winsize, openpty};
use nix::sys::termios::{LocalFlags, tcgetattr};

use super::{Background, PATIENCE, shell};

pub struct Pty {
    pub process: Background,
    master: Option<File>,
    slave: OwnedFd,
    pub parser: vt100::Parser,
    /// All that it wrote.
    pub bytes: Vec<u8>,
}

fn side(cells: u16) -> std::num::NonZeroU16 {
    cells.max(2).try_into().unwrap()
}

impl Pty {
    /// Runs a shell line in a session of its own, with the terminal as its controlling one.
    pub fn start(line: &str, (columns, lines): (u16, u16)) -> Self {
        let pty = openpty(
            &Winsize {
                ws_row: lines,
                ws_col: columns,
                ws_xpixel: 0,
                ws_ypixel: 0,
            },
            None,
        )
        .unwrap();
        for end in [&pty.master, &pty.slave] {
            fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).unwrap();
        }
        let end = || pty.slave.try_clone().unwrap();
        let mut command = shell(&format!(
            "exec setsid -c bash -c {}",
            shell_words::quote(&format!("exec env --default-signal=INT {line}"))
        ));
        command
            .env("TERM", "xterm-256color")
            .env("LC_ALL", "C.UTF-8")
            .env_remove("NO_COLOR")
            .stdin(end())
            .stdout(end())
            .stderr(end());
        let process = Background::spawn(&mut command);
        Self {
            process,
            master: Some(pty.master.into()),
            slave: pty.slave,
            parser: vt100::Parser::new(side(lines), side(columns), 0),
            bytes: Vec::new(),
        }
    }

    /// Runs a line as the job of a shell, which prints `stopped` if the job stops and then resumes
    /// it on Enter.
    pub fn start_job(line: &str, size: (u16, u16)) -> Self {
        let script = format!(
            "{line}; status=$?; [ $status = 148 ] || exit $status; echo stopped; read -r _; fg"
        );
        Self::start(&format!("sh -m -c {}", shell_words::quote(&script)), size)
    }

    /// Reads what comes within `milliseconds`, without interpreting it.
    pub fn receive(&mut self, milliseconds: u16) -> &[u8] {
        let master = self.master.as_mut().unwrap();
        let mut buffer = [0; 1 << 16];
        let start = self.bytes.len();
        if poll(
            &mut [PollFd::new(master.as_fd(), PollFlags::POLLIN)],
            milliseconds,
        ) == Ok(1)
        {
            let length = master.read(&mut buffer).unwrap_or(0);
            self.bytes.extend(&buffer[..length]);
        }
        &self.bytes[start..]
    }

    /// False if nothing came.
    pub fn pump(&mut self, milliseconds: u16) -> bool {
        let length = self.receive(milliseconds).len();
        self.parser
            .process(&self.bytes[self.bytes.len() - length..]);
        length > 0
    }

    /// Takes what comes in `rounds` waits of at most `milliseconds` each.
    pub fn pump_for(&mut self, rounds: u64, milliseconds: u16) {
        for _ in 0..rounds {
            self.pump(milliseconds);
        }
    }

    pub fn text(&self) -> String {
        let screen = self.parser.screen();
        screen
            .rows(0, screen.size().1.get())
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// The first line that has `word`.
    pub fn line(&self, word: &str) -> String {
        self.text()
            .lines()
            .find(|line| line.contains(word))
            .unwrap_or("")
            .to_owned()
    }

    #[track_caller]
    pub fn until(&mut self, what: &str, mut holds: impl FnMut(&mut Self) -> bool) {
        let start = Instant::now();
        while !holds(self) {
            assert!(
                start.elapsed() < PATIENCE,
                "never saw {what} on:\n{}",
                self.text()
            );
            self.pump(5);
        }
    }

    #[track_caller]
    pub fn see(&mut self, text: &str) {
        self.until(text, |pty| pty.text().contains(text));
    }

    pub fn send(&mut self, keys: impl AsRef<[u8]>) {
        for chunk in keys.as_ref().chunks(1024) {
            self.master.as_mut().unwrap().write_all(chunk).unwrap();
            while self.pump(0) {}
        }
    }

    #[track_caller]
    pub fn press(&mut self, keys: &str, expected: &str) {
        self.send(keys);
        self.see(expected);
    }

    pub fn resize(&mut self, columns: u16, lines: u16) {
        self.parser
            .screen_mut()
            .set_size(side(lines), side(columns));
        assert!(
            shell(&format!("stty rows {lines} cols {columns}"))
                .stdin(self.slave.try_clone().unwrap())
                .status()
                .unwrap()
                .success()
        );
    }

    pub fn hang_up(&mut self) {
        self.master = None;
    }

    pub fn is_restored(&self) -> bool {
        let screen = self.parser.screen();
        let flags = tcgetattr(&self.slave).unwrap().local_flags;
        !screen.alternate_screen()
            && !screen.hide_cursor()
            && !screen.bracketed_paste()
            && screen.mouse_protocol_mode() == vt100::MouseProtocolMode::None
            && flags.contains(LocalFlags::ICANON | LocalFlags::ECHO)
    }

    /// Waits for its end, and checks that it gave the terminal back.
    #[track_caller]
    pub fn finish(&mut self) -> Option<i32> {
        self.until("the end", |pty| pty.process.has_ended());
        // `poll` on a terminal first delivers all that has been written to it.
        while self.pump(0) {}
        assert!(
            self.is_restored(),
            "the terminal was not restored:\n{}",
            self.text()
        );
        self.process.wait()
    }
}
