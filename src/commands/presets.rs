//! `k10top presets`.

use crate::catalog::Chip;
use crate::cli::{CountingOptions, PresetsOptions};
use crate::inspect::presets::{self, Matrix, PresetEntry};
use crate::plan::Failure;
use crate::session::{Planner, Platform, exit};

pub(super) fn run(options: &PresetsOptions, platform: &Platform) -> anyhow::Result<u8> {
    let counting = CountingOptions {
        event: options.event.clone(),
        preset_file: options.preset_file.clone(),
        ..CountingOptions::default()
    };
    if options.matrix {
        let mut matrix = Matrix::default();
        for chip in Chip::all() {
            matrix.add_chip(&mut Planner::new(platform, &counting, Some(chip))?)?;
        }
        options.listing.print(&matrix.page(), &matrix)?;
        return Ok(exit::DONE);
    }

    let mut planner = Planner::new(platform, &counting, options.chip)?;
    if let Some(name) = &options.name {
        let entry = PresetEntry::new(&mut planner, name)?;
        if let Some(mistake @ Failure::Mistake(_)) = entry.failure() {
            return Err(mistake.clone().into());
        }
        options
            .listing
            .print(&entry.page(&planner.host.chip.title), &[&entry])?;
    } else {
        let entries = PresetEntry::all(&mut planner)?;
        options
            .listing
            .print(&presets::list_page(&entries), &entries)?;
    }
    Ok(exit::DONE)
}
