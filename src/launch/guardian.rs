//! Ends a command with all that it started: when asked, and from a process of its own when k10top is killed.

use std::fs::File;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use nix::fcntl::OFlag;
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{self, Pid};

use crate::host::process;

const GRACE: Duration = Duration::from_secs(2);

/// Sends SIGTERM, and SIGKILL to what is left after the grace. `meanwhile` runs between looks.
fn terminate(leader: Pid, mut family: Vec<i32>, mut meanwhile: impl FnMut()) {
    let send = |family: &[i32], signal| {
        // The group exists only if the command leads one. Its members get the signal once.
        let _ = killpg(leader, signal);
        for pid in family.iter().map(|&pid| Pid::from_raw(pid)).filter(|&pid| unistd::getpgid(Some(pid)) != Ok(leader))
        {
            let _ = kill(pid, signal);
        }
    };
    send(&family, Signal::SIGTERM);
    send(&family, Signal::SIGCONT);
    let start = Instant::now();
    while start.elapsed() < GRACE {
        meanwhile();
        family.retain(|&pid| process::is_alive(pid));
        if family.is_empty() && killpg(leader, None).is_err() {
            return;
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    send(&family.into_iter().flat_map(process::family).collect::<Vec<_>>(), Signal::SIGKILL);
}

/// It sleeps until our end of the pipe closes, and then ends the command that the note names.
pub(super) struct Guardian {
    pid: Pid,
    note: File,
    _alive: OwnedFd,
}

impl Guardian {
    pub fn start() -> std::io::Result<Self> {
        let (note, (wait, alive)) =
            (File::from(memfd_create("k10top", MFdFlags::MFD_CLOEXEC)?), unistd::pipe2(OFlag::O_CLOEXEC)?);
        let pid = crate::sys::process::fork_helper(|| {
            // Neither a signal to our group nor `pkill k10top` reaches it, and it holds no pipe of ours open.
            let _ = (unistd::setsid(), nix::sys::prctl::set_name(c"k10-guardian"));
            for descriptor in
                process::descriptors().into_iter().filter(|&own| own != note.as_raw_fd() && own != wait.as_raw_fd())
            {
                let _ = unistd::close(descriptor);
            }
            let mut bytes = [0; 4];
            while unistd::read(&wait, &mut bytes) == Err(nix::Error::EINTR) {}
            if let (Ok(()), pid @ 1..) = (note.read_exact_at(&mut bytes, 0), i32::from_ne_bytes(bytes)) {
                terminate(Pid::from_raw(pid), process::family(pid), || ());
            }
        })?;
        // What the command orphans becomes ours, and so stays in reach.
        nix::sys::prctl::set_child_subreaper(true)?;
        Ok(Self { pid, note, _alive: alive })
    }

    /// Ends the command, its group, and all else that descends from us.
    pub fn terminate(&self, command: Pid, meanwhile: impl FnMut()) {
        let family = process::family(unistd::getpid().as_raw()).into_iter().skip(1);
        terminate(command, family.filter(|&pid| pid != self.pid.as_raw()).collect(), meanwhile);
    }

    pub fn watch(&self, command: Option<Pid>) {
        let _ = self.note.write_all_at(&command.map_or(0, Pid::as_raw).to_ne_bytes(), 0);
    }
}
