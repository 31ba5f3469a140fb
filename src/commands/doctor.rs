//! `k10top doctor`.

use crate::cli::ListingOptions;
use crate::inspect::doctor::Diagnosis;
use crate::session::{Platform, exit};

pub(super) fn run(options: &ListingOptions, platform: &Platform) -> anyhow::Result<u8> {
    let diagnosis = Diagnosis::make(platform)?;
    options.print(&diagnosis.page(), &diagnosis)?;
    Ok(if diagnosis.is_sound() {
        exit::DONE
    } else {
        exit::FAILURE
    })
}
