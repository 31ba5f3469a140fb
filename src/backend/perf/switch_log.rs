//! The records of all that one CPU switches between, and of the threads that begin and end there.

use std::ops::ControlFlow;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use nix::errno::Errno;

use super::members::member_attributes;
use super::records::{OWNER_FIELDS, Record, first_record};
use crate::backend::Encoding;
use crate::sys::perf::{self, Observed};
use crate::sys::ring::Ring;

const MIN_RING_BYTES: usize = 32 << 10;
/// No record that we ask for is longer.
const MAX_RECORD_BYTES: usize = 2 << 10;

/// Its descriptor is readable when the ring is half full.
pub struct SwitchLog {
    ring: Ring,
    /// It counts nothing. Unlike a group that takes turns, it is always on, and so misses no
    /// record.
    pub(super) owner: OwnedFd,
    /// Taken from the ring, and not yet handed out.
    unread: Vec<u8>,
}

impl SwitchLog {
    /// The ring is smaller than `ring_bytes` if this user may not lock so much memory.
    pub(super) fn open(cpu: u32, mut ring_bytes: usize) -> nix::Result<Self> {
        let mut attributes = member_attributes(&Encoding::nothing());
        attributes.sample_type = OWNER_FIELDS;
        attributes.set_sample_id_all(1);
        attributes.set_context_switch(1);
        attributes.set_task(1);
        attributes.set_comm(1);
        let owner = perf::open(attributes, Observed::Cpu(cpu), None)?;
        let ring = loop {
            match Ring::map(&owner, ring_bytes) {
                Err(Errno::EPERM | Errno::ENOMEM) if ring_bytes > MIN_RING_BYTES => ring_bytes /= 2,
                result => break result?,
            }
        };
        Ok(Self {
            ring,
            owner,
            unread: Vec::new(),
        })
    }

    /// Hands out the records in their order. One at which `take` breaks comes again next time.
    pub fn read(&mut self, mut take: impl FnMut(Record) -> ControlFlow<()>) {
        let left_over = self.unread.len();
        self.ring.read_into(&mut self.unread);
        let was_full = self.unread.len() - left_over + MAX_RECORD_BYTES > self.ring.capacity();

        let mut position = 0;
        while let Some((record, length)) = first_record(&self.unread[position..]) {
            if record.is_some_and(|record| take(record).is_break()) {
                break;
            }
            position += length;
        }
        self.unread.drain(..position);
        // Each CPU has such a buffer, and few need it large.
        if self.unread.capacity() > 4 * position.max(MIN_RING_BYTES) {
            self.unread.shrink_to(MIN_RING_BYTES);
        }
        // The kernel tells of a loss only with the next record, which may be long in coming.
        if was_full {
            let _ = take(Record::Lost);
        }
    }
}

impl AsFd for SwitchLog {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.owner.as_fd()
    }
}
