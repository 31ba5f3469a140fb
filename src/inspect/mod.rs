//! What `pmu`, `doctor` and `presets` find out. Each result is serialised as the command's JSON,
//! and makes its own page for people.

pub mod doctor;
mod known_loops;
pub mod pmu;
pub mod presets;
