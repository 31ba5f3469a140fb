//! Chips, event tables and presets: the data in `assets/`, and the files that users write in the
//! same format.

mod chip;
mod event_table;
mod generic;
mod preset;
mod preset_check;
mod presets;
mod spec;
mod synonyms;

pub use chip::{Chip, Northbridge};
pub use event_table::{EventScope, EventTable, Found, TableEvent};
pub use generic::{GENERIC_EVENTS, Generic, GenericEvent, HardwareEvent, generic};
pub use preset::{Alternatives, Metric, Preset};
pub use presets::{COMMON, PRESETS_WITH_KEYS, Presets};
pub use spec::{Spec, SpecBase, Term, parse_terms};

pub use synonyms::events_like;

/// A file of `assets/`, which `build.rs` puts into the program.
struct Asset {
    name: &'static str,
    text: &'static str,
}
