//! `k10top events`.

use crate::cli::EventsOptions;
use crate::output::stderr::say;
use crate::output::{Grid, Page};
use crate::plan::{ListedEvent, hint_for_event, list_events, list_tracepoints};
use crate::session::{Platform, exit};
use crate::text;

pub(super) fn run(options: &EventsOptions, platform: &Platform) -> anyhow::Result<u8> {
    let host = platform.host(options.chip)?;
    let query = options.text.join(" ");
    let mut all = list_events(&host);
    all.extend(list_tracepoints(&host));
    let is_match =
        |event: &&ListedEvent| text::matches(&query, &[&event.name, &event.code(), &event.about]);
    let found: Vec<&ListedEvent> = all.iter().filter(is_match).collect();
    if !host.has_counters() {
        say(format_args!(
            "this machine has no hardware counters; `--chip {}` lists those of its chip",
            host.chip.name
        ));
    }
    if found.is_empty() {
        let hint = hint_for_event(&host, &query);
        say(format_args!("no event matches '{query}'{hint}"));
    }

    let slots_heading = host.chip.is_wired().then_some("slots");
    let mut grid = Grid::new(["name", "code", "scope"])
        .with_texts(slots_heading)
        .with_texts(["description"]);
    for event in &found {
        let mut cells = vec![event.name.clone(), event.code(), event.scope.clone()];
        if slots_heading.is_some() {
            cells.push(event.slots.clone().unwrap_or_default());
        }
        cells.push(event.about.clone());
        grid.push(cells);
    }
    options.listing.print(&Page::of(grid), &found)?;
    Ok(exit::DONE)
}
