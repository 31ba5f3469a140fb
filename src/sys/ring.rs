//! The buffer through which the kernel hands over a perf event's records.

use std::ffi::c_void;
use std::num::NonZeroUsize;
use std::os::fd::OwnedFd;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering};

use nix::errno::Errno;
use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};
use nix::unistd::{SysconfVar, sysconf};
use perf_event_open_sys::bindings::perf_event_mmap_page;

/// One control page, and then the data.
pub struct Ring {
    start: NonNull<c_void>,
    page_bytes: usize,
    data_bytes: usize,
}

// SAFETY: the mapping belongs to no thread, and only `&mut self` reaches it.
unsafe impl Send for Ring {}

impl Ring {
    /// It holds at least `bytes`, rounded up to a power of two of pages.
    pub fn map(event: &OwnedFd, bytes: usize) -> nix::Result<Self> {
        let page_bytes = sysconf(SysconfVar::PAGE_SIZE)?.ok_or(Errno::EINVAL)? as usize;
        let data_bytes = bytes.max(page_bytes).next_power_of_two();
        let length = NonZeroUsize::new(page_bytes + data_bytes).ok_or(Errno::EINVAL)?;
        // A ring that we could not write to would overwrite its own records.
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: the kernel chooses the address, so no memory of ours is replaced.
        let start = unsafe { mmap(None, length, access, MapFlags::MAP_SHARED, event, 0) }?;
        Ok(Self {
            start,
            page_bytes,
            data_bytes,
        })
    }

    pub fn capacity(&self) -> usize {
        self.data_bytes
    }

    /// Appends the records that wait, and frees their room. It makes no system call.
    pub fn read_into(&mut self, out: &mut Vec<u8>) {
        let control = self.start.as_ptr().cast::<perf_event_mmap_page>();
        // SAFETY: both are aligned words of the control page, which is mapped as long as `self`
        // lives. The kernel reads and writes them whole.
        let (head, tail) = unsafe {
            (
                AtomicU64::from_ptr(&raw mut (*control).data_head),
                AtomicU64::from_ptr(&raw mut (*control).data_tail),
            )
        };
        let end = head.load(Ordering::Acquire);
        for piece in pieces(tail.load(Ordering::Relaxed), end, self.data_bytes) {
            // SAFETY: the piece lies within the data, and the kernel leaves all between the tail
            // and the head alone until the tail has moved.
            out.extend_from_slice(unsafe {
                let data = self.start.as_ptr().cast::<u8>().add(self.page_bytes);
                std::slice::from_raw_parts(data.add(piece.start), piece.len())
            });
        }
        tail.store(end, Ordering::Release);
    }
}

/// Where the bytes from `tail` to `head` are in a ring of this size: up to its end, and from its
/// start. Both positions only ever grow.
pub fn pieces(tail: u64, head: u64, size: usize) -> [std::ops::Range<usize>; 2] {
    let length = head.wrapping_sub(tail).min(size as u64) as usize;
    let start = (tail % size as u64) as usize;
    let first = length.min(size - start);
    [start..start + first, 0..length - first]
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and nothing borrows from it.
        let _ = unsafe { munmap(self.start, self.page_bytes + self.data_bytes) };
    }
}
