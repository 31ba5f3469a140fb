//! The records of a perf ring, from their bytes.

use perf_event_open_sys::bindings::{
    PERF_RECORD_COMM, PERF_RECORD_EXIT, PERF_RECORD_FORK, PERF_RECORD_LOST,
    PERF_RECORD_MISC_SWITCH_OUT, PERF_RECORD_SAMPLE, PERF_RECORD_SWITCH_CPU_WIDE,
    PERF_SAMPLE_IDENTIFIER, PERF_SAMPLE_READ, PERF_SAMPLE_TID, PERF_SAMPLE_TIME,
};

use crate::model::Nanos;

/// The fields that end each record of the event that owns a ring.
pub(super) const OWNER_FIELDS: u64 = (PERF_SAMPLE_TID | PERF_SAMPLE_TIME) as u64;
const OWNER_FIELDS_BYTES: usize = 16;
/// The fields of a sample that has a group's totals.
pub(super) const TOTALS_FIELDS: u64 =
    (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_READ) as u64;
const HEADER_BYTES: usize = 8;

/// A thread, as the kernel names it in a record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Task {
    pub pid: i32,
    pub tid: i32,
}

impl Task {
    /// The idle task, or one outside our pid namespace.
    pub fn is_nobody(self) -> bool {
        self.tid == 0
    }

    /// A thread gives up its ids before its last switch.
    pub fn is_dying(self) -> bool {
        self.tid < 0 || self.pid < 0
    }
}

/// Times are those of `CLOCK_MONOTONIC`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Record<'a> {
    /// It comes twice, from the thread that leaves the CPU and from the one that gets it.
    Switch {
        time: Nanos,
        from: Task,
        to: Task,
    },
    /// The words of a group's read, at the moment when `task` left the CPU.
    Totals {
        event_id: u64,
        task: Task,
        words: &'a [[u8; 8]],
    },
    Fork {
        time: Nanos,
        child: Task,
        parent: Task,
    },
    /// A thread has a new name, by `exec` or by its own choice.
    Name {
        time: Nanos,
        task: Task,
        name: &'a [u8],
    },
    Exit {
        time: Nanos,
        task: Task,
    },
    /// The ring was full, and records are missing here.
    Lost,
}

/// Takes fields off the front of a record.
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (field, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*field)
    }

    fn id(&mut self) -> Option<i32> {
        self.take().map(i32::from_ne_bytes)
    }

    fn word(&mut self) -> Option<u64> {
        self.take().map(u64::from_ne_bytes)
    }

    fn task(&mut self) -> Option<Task> {
        Some(Task {
            pid: self.id()?,
            tid: self.id()?,
        })
    }

    /// A text that ends in NUL, and is followed by the owner's fields.
    fn text(&mut self) -> Option<&'a [u8]> {
        let length = self.0.len().checked_sub(OWNER_FIELDS_BYTES)?;
        self.0.split_off(..length)?.split(|&byte| byte == 0).next()
    }
}

/// The first record of `bytes`, if it is of a kind that we use, and its length. `None` if no whole
/// record is there.
pub fn first_record(bytes: &[u8]) -> Option<(Option<Record<'_>>, usize)> {
    let mut header = Fields(bytes);
    let kind = u32::from_ne_bytes(header.take()?);
    let flags = u16::from_ne_bytes(header.take()?);
    let length = usize::from(u16::from_ne_bytes(header.take()?));
    let body = bytes.get(HEADER_BYTES..length)?;
    Some((parse(kind, flags.into(), Fields(body)), length))
}

fn parse(kind: u32, flags: u32, mut fields: Fields) -> Option<Record> {
    Some(match kind {
        PERF_RECORD_SWITCH_CPU_WIDE => {
            let other = fields.task()?;
            let own = fields.task()?;
            let time = fields.word()?;
            let is_leaving = flags & PERF_RECORD_MISC_SWITCH_OUT != 0;
            let (from, to) = if is_leaving {
                (own, other)
            } else {
                (other, own)
            };
            Record::Switch { time, from, to }
        }
        PERF_RECORD_SAMPLE => Record::Totals {
            event_id: fields.word()?,
            task: fields.task()?,
            words: fields.0.as_chunks().0,
        },
        PERF_RECORD_FORK | PERF_RECORD_EXIT => {
            let [pid, parent_pid] = [fields.id()?, fields.id()?];
            let [tid, parent_tid] = [fields.id()?, fields.id()?];
            let time = fields.word()?;
            let task = Task { pid, tid };
            if kind == PERF_RECORD_EXIT {
                return Some(Record::Exit { time, task });
            }
            Record::Fork {
                time,
                child: task,
                parent: Task {
                    pid: parent_pid,
                    tid: parent_tid,
                },
            }
        }
        PERF_RECORD_COMM => {
            let task = fields.task()?;
            let name = fields.text()?;
            let _writer = fields.task()?;
            Record::Name {
                time: fields.word()?,
                task,
                name,
            }
        }
        PERF_RECORD_LOST => Record::Lost,
        _ => return None,
    })
}
