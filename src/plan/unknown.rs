//! What to say about an event's name that this machine does not have.

use super::list_events;
use crate::catalog::{Chip, GENERIC_EVENTS, Spec, SpecBase, events_like};
use crate::host::Host;
use crate::text::{did_you_mean, normal_spelling, suggestion};

/// Names that the kernel publishes only on some chips, or that only perf itself knows.
const PREFIXES_ELSEWHERE: [&str; 1] = ["topdown-"];
const NAMES_ELSEWHERE: [&str; 5] = [
    "slots",
    "mem-loads",
    "mem-stores",
    "user_time",
    "system_time",
];

/// `; did you mean …` with the same event or a near spelling, or nothing.
pub fn hint_for_event(host: &Host, name: &str) -> String {
    let mut known: Vec<String> = list_events(host)
        .into_iter()
        .map(|event| event.name)
        .collect();
    // Where there are no counters, they lead to a message that says so.
    let generic_names = GENERIC_EVENTS.iter().flat_map(|event| event.names);
    known.extend(generic_names.map(|&name| name.to_owned()));
    let spelling = normal_spelling(name);
    let respelled = known.iter().find(|own| normal_spelling(own) == spelling);
    let synonym = events_like(name).iter().find(|other| known.contains(other));
    if let Some(same) = respelled.or(synonym) {
        return did_you_mean(same);
    }
    // What resembles a real event of another chip is some other event.
    if exists_elsewhere(name) {
        return String::new();
    }
    // People leave out the PMU of a published event.
    let bare_names = known.iter().map(|own| own.split('/').nth(1).unwrap_or(own));
    suggestion(name, bare_names)
}

/// Whether the spec names an event of some other machine than this, and so is not misspelt.
pub(super) fn is_for_another_machine(host: &Host, spec: &str) -> bool {
    let Ok(Spec {
        base: SpecBase::Name(name),
        ..
    }) = Spec::parse(spec)
    else {
        return false;
    };
    let is_here = host.chip.tables().any(|table| table.find(&name).is_some())
        || host.pmus.iter().any(|pmu| pmu.event(&name).is_some());
    !is_here && exists_elsewhere(&name)
}

fn exists_elsewhere(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let mut tables = Chip::all().iter().flat_map(Chip::tables);
    NAMES_ELSEWHERE.contains(&name.as_str())
        || PREFIXES_ELSEWHERE
            .iter()
            .any(|prefix| name.starts_with(prefix))
        || tables.any(|table| table.has_exactly(&name))
}
