//! The parts of the system that tests can replace: its files, its counters and its clock.

use std::path::PathBuf;
use std::sync::Arc;

use crate::backend::Backend;
use crate::catalog::Chip;
use crate::host::Host;
use crate::host::clock::{Clock, SystemClock};

/// The default is the real system. Tests and benchmarks give a tree of files, a back end and a
/// clock of their own.
pub struct Platform {
    /// Where `/proc` and `/sys` are found.
    pub root: PathBuf,
    /// It overrides `--backend`.
    pub backend: Option<Arc<dyn Backend>>,
    pub clock: Arc<dyn Clock>,
}

impl Default for Platform {
    fn default() -> Self {
        Self {
            root: "/".into(),
            backend: None,
            clock: Arc::new(SystemClock),
        }
    }
}

impl Platform {
    /// Reads this machine. For `--chip`, it makes up a typical machine with that chip instead.
    pub fn host(&self, chip: Option<&'static Chip>) -> anyhow::Result<Host> {
        match chip {
            Some(chip) => Ok(Host::typical(chip)),
            None => Host::read(&self.root),
        }
    }
}
