//! `k10top`.

use super::stat;
use crate::cli::{BatchOptions, ScreenOptions, WatchOptions};
use crate::dashboard;
use crate::output::stderr::say;
use crate::session::Platform;
use crate::tui::terminal;

pub(super) fn run(
    options: &WatchOptions,
    screen: &ScreenOptions,
    platform: &Platform,
) -> anyhow::Result<u8> {
    let asks_for_text =
        options.format.is_some() || options.output.is_some() || options.records_to_stdout();
    if !asks_for_text {
        if terminal::is_usable() {
            return dashboard::show_live(options, screen, platform);
        }
        say("there is no terminal for the dashboard, so this is `k10top stat`");
    }
    stat::run(options, &BatchOptions::default(), platform)
}
