//! Every event that has a name on a machine.

use serde::Serialize;

use crate::catalog::{GENERIC_NAMES, Generic};
use crate::host::Host;
use crate::model::control::{self, Control};
use crate::slots;

#[derive(Debug, Default, Serialize)]
pub struct Listed {
    pub name: String,
    pub select: Option<u16>,
    pub umask: Option<u16>,
    /// `core`, a shared unit, or `software`.
    pub scope: String,
    /// The slots that it is wired to, if not all.
    pub slots: Option<String>,
    #[serde(rename = "description")]
    pub about: String,
}

impl Listed {
    pub fn code(&self) -> String {
        self.select.zip(self.umask).map(|(select, umask)| control::spell(select, umask)).unwrap_or_default()
    }
}

/// The chip's table with each unit mask, then the kernel's generic names, then what sysfs publishes.
pub fn list_events(host: &Host) -> Vec<Listed> {
    let (mut events, has_counters) = (Vec::new(), host.cores().next().is_some());
    for (name, entry) in host.chip.events().iter().filter(|_| has_counters) {
        let about = format!(
            "{}{}",
            entry.about,
            if entry.unconfirmed { " (unconfirmed: only one source lists it)" } else { "" }
        );
        let masks = entry.masks.iter().map(|(mask, &umask)| (format!("{name}.{mask}"), umask));
        for (name, umask) in [(name.clone(), entry.umask)].into_iter().chain(masks) {
            let wired = host.chip.wired_slots(Some(Control::code_of(entry.select, umask as u8)));
            let confined = host.chip.is_wired() && entry.scope == crate::catalog::Scope::Core;
            let slots = confined.then(|| crate::text::list(&slots::numbers(wired).map(u32::from).collect::<Vec<_>>()));
            events.push(Listed {
                name,
                select: Some(entry.select),
                umask: Some(umask),
                scope: entry.scope.name().into(),
                slots,
                about: about.clone(),
            });
        }
    }
    for (names, generic, about) in GENERIC_NAMES {
        let (name, software) = (names.split(' ').next().unwrap_or(names), matches!(generic, Generic::Software(_)));
        if (software || has_counters) && !host.chip.events().contains_key(name) {
            events.push(Listed {
                name: name.into(),
                scope: if software { "software" } else { "core" }.into(),
                about: (*about).into(),
                ..Listed::default()
            });
        }
    }
    for (pmu, name) in host.pmus.iter().flat_map(|pmu| pmu.event_names().into_iter().map(move |name| (pmu, name))) {
        let (scope, spec) =
            (if pmu.is_core() { "core" } else { pmu.family() }.into(), format!("{}/{name}/", pmu.family()));
        if crate::catalog::generic(&name).is_none() && !events.iter().any(|known| known.name == spec) {
            events.push(Listed { name: spec, scope, about: "Published by the kernel".into(), ..Listed::default() });
        }
    }
    events
}
