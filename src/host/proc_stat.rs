//! How each CPU spent its time, from `/proc/stat`. It needs no privilege and interrupts no CPU.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::{read, read_list};
use crate::model::{MILLISECOND, Nanos};

/// The unit of times in `/proc`, whatever the rate of the kernel's timer is.
pub const USER_TICK: Nanos = 10 * MILLISECOND;

/// One CPU's times since boot.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CpuTimes {
    /// Idling and waiting for I/O. Most kernels take it from a precise clock.
    pub idle: Nanos,
    /// What the hypervisor gave to others while this CPU wanted to run.
    pub steal: Nanos,
    /// Programs, the kernel and interrupts. The kernel samples it on its timer, and so misses short
    /// bursts.
    pub work: Nanos,
    /// The parts of `work` and of `idle` that went to programs and to waiting for I/O.
    pub user: Nanos,
    pub iowait: Nanos,
}

/// What `/proc/stat` tells of a CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum CpuState {
    #[default]
    Offline,
    /// It is online, and a container's `/proc/stat` leaves it out.
    Hidden,
    Online(CpuTimes),
}

impl CpuState {
    pub fn times(self) -> Option<CpuTimes> {
        match self {
            Self::Online(times) => Some(times),
            Self::Offline | Self::Hidden => None,
        }
    }
}

/// A CPU's line. In a container, its label need not be the CPU's number.
#[derive(Clone, Copy, Debug)]
struct CpuLine {
    label: u32,
    times: CpuTimes,
}

/// Which CPU each line is about.
#[derive(Debug, Default)]
struct LineNumbering {
    /// The labels that this was worked out for.
    labels: Vec<u32>,
    /// The CPU number of each line. It is empty if they are unknown.
    cpus: Vec<u32>,
    /// If the lines are renumbered, all online CPUs: those without a line are hidden.
    online: Vec<u32>,
    /// How many reads in a row have found the lines renumbered.
    confirmations: u32,
}

impl LineNumbering {
    /// While a CPU is coming online, the file looks renumbered for a moment. Finding out reads a
    /// file for each CPU, so it is not repeated for good.
    fn is_in_doubt(&self) -> bool {
        const ENOUGH_CONFIRMATIONS: u32 = 10;
        !self.online.is_empty() && self.confirmations < ENOUGH_CONFIRMATIONS
    }
}

/// The open `/proc/stat`, and the buffers that each read reuses.
pub struct ProcStat {
    root: PathBuf,
    file: File,
    text: Vec<u8>,
    /// Whether to read on past the CPUs, over the long line of interrupts, to the number of context
    /// switches.
    reads_switches: bool,
    lines: Vec<CpuLine>,
    numbering: LineNumbering,
    /// Context switches of the whole machine since boot, if they are read.
    pub switches: u64,
}

impl ProcStat {
    pub fn open(root: &Path, reads_switches: bool) -> io::Result<Self> {
        Ok(Self {
            root: root.into(),
            file: File::open(root.join("proc/stat"))?,
            text: vec![0; 1024],
            reads_switches,
            lines: Vec::new(),
            numbering: LineNumbering::default(),
            switches: 0,
        })
    }

    /// The numbers in the labels of the CPUs' lines. They stand in for the CPUs where `/sys` is
    /// missing.
    pub(super) fn labels(root: &Path) -> io::Result<Vec<u32>> {
        let mut stat = Self::open(root, false)?;
        stat.read_lines()?;
        Ok(stat.lines.iter().map(|line| line.label).collect())
    }

    /// Fills in the state of each CPU, by its number. If the file cannot be read, all are offline.
    pub fn read(&mut self, states: &mut [CpuState]) {
        states.fill(CpuState::Offline);
        if self.read_lines().is_err() {
            return;
        }
        let same_labels = self
            .lines
            .iter()
            .map(|line| &line.label)
            .eq(&self.numbering.labels);
        if !same_labels {
            self.numbering = self.find_numbering(states.len() as u32);
        } else if self.numbering.is_in_doubt() {
            self.numbering = LineNumbering {
                confirmations: self.numbering.confirmations + 1,
                ..self.find_numbering(states.len() as u32)
            };
        }
        for &cpu in &self.numbering.online {
            states[cpu as usize] = CpuState::Hidden;
        }
        for (line, &cpu) in self.lines.iter().zip(&self.numbering.cpus) {
            if let Some(state) = states.get_mut(cpu as usize) {
                *state = CpuState::Online(line.times);
            }
        }
    }

    fn read_lines(&mut self) -> io::Result<()> {
        let last_needed: &[u8] = if self.reads_switches {
            b"btime"
        } else {
            b"intr"
        };
        let length = loop {
            let length = self.file.read_at(&mut self.text, 0)?;
            if length < self.text.len()
                || split_lines(&self.text).any(|line| line.starts_with(last_needed))
            {
                break length;
            }
            self.text.resize(2 * length, 0);
        };
        self.lines.clear();
        for line in split_lines(&self.text[..length]) {
            if let Some(line) = parse_cpu_line(line) {
                self.lines.push(line);
            } else if let Some(switches) = line.strip_prefix(b"ctxt ") {
                self.switches = parse_number(switches);
            }
        }
        Ok(())
    }

    /// Tools such as LXCFS list only the CPUs of the container's cpuset, and number them from zero.
    fn find_numbering(&self, cpu_count: u32) -> LineNumbering {
        let labels: Vec<u32> = self.lines.iter().map(|line| line.label).collect();
        let is_from_zero = labels.iter().copied().eq(0..labels.len() as u32);
        let lacks_online_cpu = (labels.len() as u32..cpu_count).any(|cpu| self.is_online(cpu));
        if !(is_from_zero && lacks_online_cpu) {
            return LineNumbering {
                cpus: labels.clone(),
                labels,
                ..LineNumbering::default()
            };
        }
        LineNumbering {
            labels,
            cpus: self.cpuset().unwrap_or_default(),
            online: (0..cpu_count).filter(|&cpu| self.is_online(cpu)).collect(),
            confirmations: 0,
        }
    }

    fn is_online(&self, cpu: u32) -> bool {
        let folder = self.root.join("sys/devices/system/cpu");
        match read(folder.join(format!("cpu{cpu}/online"))) {
            Some(state) => state == "1",
            // A CPU that cannot be unplugged has no `online` file.
            None => read_list(folder.join("online")).is_some_and(|online| online.contains(&cpu)),
        }
    }

    /// The CPUs of the container, if there is one for each line. PID 1 usually may run on the whole
    /// cpuset, while our own affinity may be narrower.
    fn cpuset(&self) -> Option<Vec<u32>> {
        let allowed = |process: &str| {
            let status = read(self.root.join(format!("proc/{process}/status")))?;
            let list = status
                .lines()
                .find_map(|line| line.strip_prefix("Cpus_allowed_list:"))?;
            crate::text::parse_list(list)
                .ok()
                .filter(|cpus| cpus.len() == self.lines.len())
        };
        allowed("1").or_else(|| allowed("self"))
    }
}

fn split_lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == b'\n')
}

/// Straight from the bytes, since this runs for ten numbers of every CPU at every tick.
fn parse_number(digits: &[u8]) -> u64 {
    let mut number: u64 = 0;
    for digit in digits {
        number = number
            .wrapping_mul(10)
            .wrapping_add(u64::from(digit.wrapping_sub(b'0')));
    }
    number
}

/// `None` for any other line, the sum over all CPUs included.
fn parse_cpu_line(line: &[u8]) -> Option<CpuLine> {
    let rest = line
        .strip_prefix(b"cpu")
        .filter(|rest| rest.first().is_some_and(u8::is_ascii_digit))?;
    let mut numbers = rest.split(|&byte| byte == b' ').map(parse_number);
    let label = numbers.next()? as u32;
    let mut next = || numbers.next().unwrap_or(0).saturating_mul(USER_TICK);
    let [user, nice, system, idle, iowait, irq, softirq, steal] = std::array::from_fn(|_| next());
    let work = [user, nice, system, irq, softirq]
        .into_iter()
        .fold(0, u64::saturating_add);
    Some(CpuLine {
        label,
        times: CpuTimes {
            idle: idle.saturating_add(iowait),
            steal,
            work,
            user: user.saturating_add(nice),
            iowait,
        },
    })
}
