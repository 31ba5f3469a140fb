//! `k10top pmu`.

use crate::cli::{CountingOptions, PmuOptions};
use crate::inspect::pmu::PmuReport;
use crate::session::{Planner, Platform, exit};

pub(super) fn run(options: &PmuOptions, platform: &Platform) -> anyhow::Result<u8> {
    let counting = CountingOptions {
        event: options.event.clone(),
        ..CountingOptions::default()
    };
    let mut planner = Planner::new(platform, &counting, None)?;
    let report = PmuReport::gather(&mut planner)?;
    options.listing.print(&report.page(&planner), &report)?;
    Ok(exit::DONE)
}
