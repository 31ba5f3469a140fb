//! Each online CPU's idle time, from `/proc/stat`. It needs no privilege and interrupts no CPU.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

pub struct IdleTimes {
    file: File,
    text: Vec<u8>,
}

impl IdleTimes {
    /// The unit of `/proc/stat`, in nanoseconds, whatever the kernel's own tick is.
    pub const TICK: u64 = 10_000_000;

    pub fn open(root: &Path) -> io::Result<Self> {
        Ok(Self { file: File::open(root.join("proc/stat"))?, text: vec![0; 1024] })
    }

    pub(super) fn online(root: &Path) -> io::Result<Vec<u32>> {
        let mut cpus = Vec::new();
        Self::open(root)?.read(|cpu, _| cpus.push(cpu))?;
        Ok(cpus)
    }

    /// Calls `found` with each CPU's number and its nanoseconds of idling and waiting for I/O.
    pub fn read(&mut self, mut found: impl FnMut(u32, u64)) -> io::Result<()> {
        // The CPUs come first, and the long line of interrupts after them is not worth copying.
        let length = loop {
            let length = self.file.read_at(&mut self.text, 0)?;
            if length < self.text.len() || lines(&self.text).any(|line| line.len() >= 3 && !line.starts_with(b"cpu")) {
                break length;
            }
            self.text.resize(2 * length, 0);
        };
        for line in lines(&self.text[..length]).map_while(|line| line.strip_prefix(b"cpu")) {
            let digit = |number: u64, byte: &u8| number.wrapping_mul(10).wrapping_add(u64::from(byte & 15));
            let mut numbers = line.split(|&byte| byte == b' ').map(|word| word.iter().fold(0, digit));
            if let (Some(b'0'..=b'9'), Some(cpu), Some(idle)) = (line.first(), numbers.next(), numbers.nth(3)) {
                found(cpu as u32, idle.saturating_add(numbers.next().unwrap_or(0)).saturating_mul(Self::TICK));
            }
        }
        Ok(())
    }
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == b'\n')
}
