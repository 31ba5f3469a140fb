//! `k10top events`.

use super::session::Machinery;
use crate::cli::Events;
use crate::output::Grid;
use crate::plan::list_events;
use crate::text;

pub(super) fn run(options: &Events, machinery: &Machinery) -> anyhow::Result<u8> {
    let (host, query) = (machinery.host(options.chip)?, options.text.join(" "));
    let all = list_events(&host);
    let found: Vec<_> =
        all.iter().filter(|event| text::matches(&query, &[&event.name, &event.code(), &event.about])).collect();
    if host.cores().next().is_none() {
        super::say(format_args!(
            "this machine has no hardware counters; `--chip {}` lists those of its chip",
            host.chip.name
        ));
    } else if found.is_empty() {
        super::say(format_args!(
            "no event matches '{query}'{}",
            text::suggestion(&query, all.iter().map(|event| &event.name))
        ));
    }
    let slots = host.chip.is_wired();
    let mut grid =
        Grid::new(["name", "code", "scope"].into_iter().chain(slots.then_some("slots")).chain(["description"]));
    for event in &found {
        let wired = slots.then(|| event.slots.clone().unwrap_or_default());
        grid.push(
            [event.name.clone(), event.code(), event.scope.clone()]
                .into_iter()
                .chain(wired)
                .chain([event.about.clone()]),
        );
    }
    options.listing.print(&serde_json::to_value(found)?, ("", &grid, ""))
}
