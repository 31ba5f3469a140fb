//! Spinners that keep idle CPUs in user mode, so that the kernel's idle loop is not counted as
//! kernel work.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;

use crate::host::affinity::{THIS_THREAD, pin};
use crate::model::{Mode, Plan};
use crate::sys::process::yield_to_everything;

const STACK_BYTES: usize = 64 << 10;

/// Whether all of its events that can tell the modes apart leave user mode out, so that spinning
/// there changes no count.
pub(super) fn counts_kernel_only(plan: &Plan) -> bool {
    let mut filtered = plan
        .events
        .iter()
        .filter(|event| event.code.is_some() || event.mode != Mode::All)
        .peekable();
    filtered.peek().is_some() && filtered.all(|event| event.mode == Mode::Kernel)
}

/// They spin, at the lowest priority, until this is dropped.
pub(super) struct Soak {
    is_on: Arc<AtomicBool>,
}

impl Soak {
    /// Returns once each spinner is in place. A CPU that we may not run on gets none.
    pub fn start(cpus: &[u32]) -> Self {
        let is_on = Arc::new(AtomicBool::new(true));
        // Nothing is sent: the channel closes when every spinner has dropped its end.
        let (unplaced, all_placed) = mpsc::channel::<()>();
        for &cpu in cpus {
            let is_on = is_on.clone();
            let unplaced = unplaced.clone();
            let _ = thread::Builder::new()
                .name("soak".into())
                .stack_size(STACK_BYTES)
                .spawn(move || {
                    let is_placed = pin(THIS_THREAD, cpu);
                    // At the lowest priority it may not run again for long, so it reports first.
                    drop(unplaced);
                    if is_placed && yield_to_everything().is_ok() {
                        while is_on.load(Ordering::Relaxed) {
                            std::hint::spin_loop();
                        }
                    }
                });
        }
        drop(unplaced);
        let _ = all_placed.recv();
        Self { is_on }
    }
}

impl Drop for Soak {
    fn drop(&mut self) {
        self.is_on.store(false, Ordering::Relaxed);
    }
}
