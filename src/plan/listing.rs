//! Every event that has a name on a machine.

use serde::Serialize;

use crate::catalog::{self, EventScope, EventTable, GENERIC_EVENTS, Generic, TableEvent};
use crate::host::{Host, Tracefs};
use crate::model::control::{self, Control};
use crate::{slots, text};

#[derive(Debug, Default, Serialize)]
pub struct ListedEvent {
    pub name: String,
    pub select: Option<u16>,
    pub umask: Option<u16>,
    /// `core`, the PMU of one kind of core, a shared unit, `software` or `tracepoint`.
    pub scope: String,
    /// The slots that it is wired to, if not all.
    pub slots: Option<String>,
    #[serde(rename = "description")]
    pub about: String,
}

impl ListedEvent {
    /// It is empty where the kernel chooses the code.
    pub fn code(&self) -> String {
        match (self.select, self.umask) {
            (Some(select), Some(umask)) => control::spell(select, umask),
            _ => String::new(),
        }
    }

    fn without_code(name: &str, scope: &str, about: &str) -> Self {
        Self {
            name: name.into(),
            scope: scope.into(),
            about: about.into(),
            ..Self::default()
        }
    }

    fn in_table(host: &Host, name: String, entry: &TableEvent, umask: u16) -> Self {
        let mut event = Self::without_code(&name, entry.scope.name(), &entry.about);
        event.select = Some(entry.select);
        event.umask = Some(umask);
        if entry.unconfirmed {
            event.about += " (unconfirmed: only one source lists it)";
        }
        if host.chip.is_wired() && entry.scope == EventScope::Core {
            let wired = host
                .chip
                .wired_slots(Some(Control::code_of(entry.select, umask as u8)));
            let numbers: Vec<u32> = slots::numbers(wired).map(u32::from).collect();
            event.slots = Some(text::list(&numbers));
        }
        event
    }
}

/// The chip's table with each unit mask, then the kernel's generic names, then what sysfs
/// publishes.
pub fn list_events(host: &Host) -> Vec<ListedEvent> {
    let mut events = Vec::new();
    let pmus: Vec<_> = host.core_pmus().filter(|pmu| pmu.has_cpus()).collect();
    for pmu in &pmus {
        let first = events.len();
        add_table(host, host.chip.events_of_pmu(&pmu.name), &mut events);
        if pmus.len() > 1 {
            for event in &mut events[first..] {
                event.scope.clone_from(&pmu.name);
            }
        }
    }
    add_generic(host, &mut events);
    add_published(host, &mut events);
    events
}

/// There are none for a user who may not read tracefs.
pub fn list_tracepoints(host: &Host) -> Vec<ListedEvent> {
    let Ok(tracefs) = Tracefs::open(&host.root) else {
        return Vec::new();
    };
    let mut names: Vec<&str> = tracefs.names().collect();
    names.sort_unstable();
    let listed = |name| ListedEvent::without_code(name, "tracepoint", "Passes of this tracepoint");
    names.into_iter().map(listed).collect()
}

fn add_table(host: &Host, table: &EventTable, events: &mut Vec<ListedEvent>) {
    for (name, entry) in &table.by_name {
        events.push(ListedEvent::in_table(
            host,
            name.clone(),
            entry,
            entry.umask,
        ));
        for (mask, &umask) in &entry.masks {
            events.push(ListedEvent::in_table(
                host,
                format!("{name}.{mask}"),
                entry,
                umask,
            ));
        }
    }
}

fn add_generic(host: &Host, events: &mut Vec<ListedEvent>) {
    for generic in GENERIC_EVENTS {
        let scope = match generic.event {
            Generic::Software(_) | Generic::Duration => "software",
            Generic::Hardware(_) | Generic::Cache(_) if host.has_counters() => "core",
            Generic::Hardware(_) | Generic::Cache(_) => continue,
        };
        let name = generic.names[0];
        if !host.has_counters() || !host.chip.events().by_name.contains_key(name) {
            events.push(ListedEvent::without_code(name, scope, generic.about));
        }
    }
}

fn add_published(host: &Host, events: &mut Vec<ListedEvent>) {
    for pmu in host.pmus.iter().filter(|pmu| pmu.has_cpus()) {
        let scope = if pmu.is_core() { "core" } else { pmu.family() };
        for name in pmu.event_names() {
            let spec = format!("{}/{name}/", pmu.family());
            if catalog::generic(&name).is_none() && !events.iter().any(|known| known.name == spec) {
                events.push(ListedEvent::without_code(
                    &spec,
                    scope,
                    "Published by the kernel",
                ));
            }
        }
    }
}
