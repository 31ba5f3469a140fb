//! `k10top pmu`: the chip's counters and who holds them. It writes nothing.

use serde_json::{Value, json};

use super::session::{Machinery, Session};
use crate::backend::{Msr, Ours, inspect};
use crate::cli::{Counting, Pmu};
use crate::host::Host;
use crate::model::Mode;
use crate::model::control::{Control, EDGE, ENABLE, INTERRUPT, INVERT, KERNEL, Owner, USER, WIDTH};
use crate::output::Grid;
use crate::plan::{list_events, units};
use crate::text::list;

/// A slot's owner, and its control and counter values if they could be read.
type Found = (Owner, Option<(Control, u64)>);

fn look(host: &Host, cpu: u32, count: u8) -> (Vec<Found>, Option<String>) {
    let guess =
        |slot| (if host.watchdog && slot == host.watchdog_slot() { Owner::Watchdog } else { Owner::Unknown }, None);
    match inspect(host, cpu, &Ours::default()) {
        Ok(slots) if count > 0 => {
            (slots.iter().map(|slot| (slot.owner, Some((slot.control, slot.count)))).collect(), None)
        }
        found => {
            ((0..count).map(guess).collect(), found.err().map(|fault| fault.reason).filter(|reason| !reason.is_empty()))
        }
    }
}

fn slot_json(slot: usize, (owner, registers): &Found) -> Value {
    let Some((control, count)) = registers else { return json!({"slot": slot, "owner": owner, "inferred": true}) };
    json!({
        "slot": slot, "owner": owner, "control": format!("{:#x}", control.0), "count": count, "event": control.select(),
        "umask": control.umask(), "cmask": control.cmask(), "enabled": control.has(ENABLE), "user": control.has(USER),
        "kernel": control.has(KERNEL), "edge": control.has(EDGE), "invert": control.has(INVERT), "interrupt": control.has(INTERRUPT),
    })
}

/// The slots of all CPUs, with those that are alike folded into one.
fn slot_grid(host: &Host, cpus: &[(u32, Vec<Found>)]) -> Grid {
    let mut alike: indexmap::IndexMap<Vec<[String; 3]>, Vec<u32>> = indexmap::IndexMap::new();
    for (cpu, slots) in cpus {
        let line = |(owner, registers): &Found| {
            let control = registers.map(|registers| registers.0);
            let name = |control: Control| {
                let same = |entry: &&crate::catalog::TableEvent| {
                    (entry.select, entry.umask) == (control.select(), control.umask().into())
                };
                host.chip
                    .events()
                    .iter()
                    .find(|entry| same(&entry.1))
                    .map(|entry| format!(" ({})", entry.0))
                    .unwrap_or_default()
            };
            let event =
                control.filter(|control| control.has(ENABLE)).map(|control| control.describe() + &name(control));
            [
                owner.label().into(),
                control.map_or("not read".into(), |control| format!("{:#x}", control.0)),
                event.unwrap_or_default(),
            ]
        };
        alike.entry(slots.iter().map(line).collect()).or_default().push(*cpu);
    }
    let mut grid = Grid::new(["cpus", "slot", "owner", "control", "event"]);
    for (lines, cpus) in alike {
        lines
            .into_iter()
            .enumerate()
            .for_each(|(slot, line)| grid.push([list(&cpus), slot.to_string()].into_iter().chain(line)));
    }
    grid
}

fn shared_units(host: &Host) -> Vec<Value> {
    let families: indexmap::IndexSet<_> =
        host.pmus.iter().filter(|pmu| pmu.cpumask.is_some()).map(|pmu| Some(pmu.family())).collect();
    let in_core_slots =
        host.chip.northbridge == Some(crate::catalog::Northbridge::CoreSlots) && host.cores().next().is_some();
    let unit = |family: Option<&str>, unit: crate::plan::Unit| json!({"id": unit.level.row_id(unit.number), "pmu": family.unwrap_or("northbridge, in core slots"), "cpus": list(&unit.cpus)});
    families
        .into_iter()
        .chain(in_core_slots.then_some(None))
        .flat_map(|family| units(host, family).into_iter().map(move |own| unit(family, own)))
        .collect()
}

pub(super) fn run(options: &Pmu, machinery: &Machinery) -> anyhow::Result<u8> {
    let mut session = Session::new(machinery, &Counting { event: options.event.clone(), ..Counting::default() }, None)?;
    let (host, mut unread) = (session.host.clone(), None);
    let count = if host.cores().next().is_some() { host.slots } else { 0 };
    let mut cpus = Vec::new();
    for cpu in host.topology.ids() {
        let (slots, reason) = look(&host, cpu, count);
        unread = unread.or(reason.filter(|_| count > 0));
        cpus.push((cpu, slots));
    }
    let implemented: Vec<u32> = (0..count.into()).collect();
    let is_held = |slot: u32| {
        cpus.iter().any(|cpu| matches!(cpu.1[slot as usize].0, Owner::Watchdog | Owner::Other | Owner::K10top))
    };
    let available: Vec<u32> = implemented.iter().copied().filter(|&slot| !is_held(slot)).collect();
    let backends = [("perf", session.denial(Mode::All)), ("msr", Msr::check(&host).err())];
    let (identity, units) = (&host.identity, shared_units(&host));
    let events = if count > 0 && host.chip.is_listed() { host.chip.events().len() } else { list_events(&host).len() };
    let slots =
        |slots: &[Found]| slots.iter().enumerate().map(|(slot, found)| slot_json(slot, found)).collect::<Value>();
    let mut json = json!({
        "model": identity.name, "chip": host.chip.name, "family": identity.family, "model_number": identity.model, "width": WIDTH,
        "events": events, "slots_implemented": implemented.len(), "slots_available": available.len(), "implemented": implemented,
        "available": available, "watchdog": host.watchdog, "units": units,
        "backends": backends.iter().map(|(name, fault)| json!({"name": name, "usable": fault.is_none(), "remedy": fault.as_ref().map(|fault| &fault.reason)})).collect::<Value>(),
        "cpus": cpus.iter().map(|(cpu, found)| json!({"cpu": cpu, "slots": slots(found)})).collect::<Value>(),
    });

    let counted = |slots: &[u32]| {
        format!("{}{}", slots.len(), if slots.is_empty() { String::new() } else { format!(" ({})", list(slots)) })
    };
    let mut facts = vec![
        ("model", identity.name.clone()),
        ("chip", format!("{}; family {:X}h, model {:X}h", host.chip.title, identity.family, identity.model)),
        ("slots", format!("{} implemented, {} available", counted(&implemented), counted(&available))),
        ("width", format!("{WIDTH} bits")),
        ("events", format!("{events}; `k10top events` lists them")),
    ];
    facts.extend(
        (count == 0)
            .then(|| ("counters", session.obstacle("ipc").map(|obstacle| obstacle.to_string()).unwrap_or_default())),
    );
    facts.extend(
        (count > 0 && host.chip.fixed_counters)
            .then(|| ("fixed", "instructions, cycles and reference cycles have counters of their own".into())),
    );
    facts.extend(host.watchdog.then(|| {
        ("watchdog", "the NMI watchdog holds a counter; `sysctl kernel.nmi_watchdog=0` would free it".into())
    }));
    facts.extend(
        units.iter().map(|unit| ("unit", ["id", "pmu", "cpus"].map(|key| unit[key].as_str().unwrap_or("")).join("  "))),
    );
    facts.extend(
        backends.iter().map(|(name, fault)| {
            (*name, fault.as_ref().map_or("usable".into(), |fault| format!("not usable: {fault}")))
        }),
    );
    let mut after: String = unread
        .iter()
        .map(|reason| format!("\nThe owners are inferred, as the registers cannot be read: {reason}\n"))
        .collect();
    if cpus.iter().flat_map(|cpu| &cpu.1).any(|slot| slot.0 == Owner::Leftover) {
        after += "\nA killed k10top left slots behind; the next start with --backend msr frees them.\n";
    }
    if !session.extras.is_empty() {
        let choices = session.choose(&[], &[], 0)?;
        let plan =
            crate::sampler::Station::new(session.backend.clone(), session.recipes(&choices)?.remove(0), None).plan;
        let turns = plan.groups.iter().filter(|group| group.source == 0).map(|group| {
            let placed = group
                .events
                .iter()
                .zip(&group.slots)
                .filter_map(|(&event, slot)| Some((plan.events[usize::from(event)].name.clone(), json!((*slot)?))));
            placed.collect::<Value>()
        });
        json["turns"] = turns.clone().collect();
        after.extend((1..).zip(turns).map(|(turn, slots)| format!("\nTurn {turn} would use the slots {slots}")));
        after.extend(plan.notes.iter().map(|note| format!("\n{note}")).chain(["\n".into()]));
    }
    let before: String = facts.iter().map(|(name, fact)| format!("{name:9} {fact}\n")).chain(["\n".into()]).collect();
    options.listing.print(&json, (&before, &slot_grid(&host, &cpus), &after))
}
