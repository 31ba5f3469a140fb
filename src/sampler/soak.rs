//! Spinners that keep idle CPUs in user mode, so that the kernel's idle loop is not counted as kernel work.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

/// They spin, at the lowest priority, until this is dropped.
pub(super) struct Soak(Arc<AtomicBool>);

impl Soak {
    /// Returns once each spinner is in place. A CPU that we may not run on gets none.
    pub fn start(cpus: impl Iterator<Item = u32>) -> Self {
        let (on, (ready, all_ready)) = (Arc::new(AtomicBool::new(true)), std::sync::mpsc::channel::<()>());
        for cpu in cpus {
            let (on, ready) = (on.clone(), ready.clone());
            let _ = thread::Builder::new().name("soak".into()).stack_size(64 << 10).spawn(move || {
                let placed = super::placement::pin(nix::unistd::gettid(), cpu);
                // At the lowest priority it may not run again for long, so it reports first.
                drop(ready);
                if placed && crate::sys::process::yield_to_everything().is_ok() {
                    while on.load(Ordering::Relaxed) {
                        std::hint::spin_loop();
                    }
                }
            });
        }
        drop(ready);
        let _ = all_ready.recv();
        Self(on)
    }
}

impl Drop for Soak {
    fn drop(&mut self) {
        self.0.store(false, Ordering::Relaxed);
    }
}
