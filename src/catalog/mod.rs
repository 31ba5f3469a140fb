//! Chips, event tables and presets: the data in `assets/`, and the files that users write in the same format.

mod chip;
mod events;
mod preset;
mod presets;
mod spec;

pub use chip::{Chip, Northbridge};
pub use events::{GENERIC_NAMES, Generic, Scope, TableEvent, generic};
pub use preset::{Metric, Preset, Specs};
pub use presets::{COMMON, Presets};
pub use spec::{Base, Spec, Term, parse_terms};
