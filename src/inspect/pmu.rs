//! The chip's counters, who holds them, and what this user may do. Finding out writes nothing.

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use crate::backend::{Fault, MsrBackend, OwnEvents, read_slots};
use crate::catalog::{Chip, Northbridge};
use crate::host::Host;
use crate::model::control::{
    Control, EDGE, ENABLE, INTERRUPT, INVERT, KERNEL, Owner, Slot, USER, WIDTH,
};
use crate::model::{BackendKind, Mode, SourceId};
use crate::output::{Grid, Page};
use crate::plan::{UnitKind, list_events, units};
use crate::session::Planner;
use crate::text::list;

#[derive(Serialize)]
pub struct PmuReport {
    model: String,
    chip: String,
    family: u32,
    model_number: u32,
    width: u32,
    events: usize,
    slots_implemented: usize,
    slots_available: usize,
    implemented: Vec<u32>,
    /// On every CPU.
    available: Vec<u32>,
    watchdog: bool,
    units: Vec<UnitEntry>,
    backends: [BackendEntry; 2],
    cpus: Vec<CpuEntry>,
    #[serde(flatten)]
    trial: Option<Trial>,
}

#[derive(Serialize)]
struct UnitEntry {
    id: String,
    pmu: String,
    cpus: String,
}

#[derive(Serialize)]
struct BackendEntry {
    name: BackendKind,
    usable: bool,
    remedy: Option<String>,
}

#[derive(Serialize)]
struct CpuEntry {
    cpu: u32,
    slots: Vec<SlotEntry>,
    /// Why its registers could not be read.
    #[serde(skip)]
    fault: Option<Fault>,
}

#[derive(Serialize)]
struct SlotEntry {
    slot: u8,
    owner: Owner,
    #[serde(flatten)]
    registers: Option<RegisterFields>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    inferred: bool,
}

#[derive(Serialize)]
struct RegisterFields {
    #[serde(skip)]
    value: Control,
    control: String,
    count: u64,
    event: u16,
    umask: u8,
    cmask: u8,
    enabled: bool,
    user: bool,
    kernel: bool,
    edge: bool,
    invert: bool,
    interrupt: bool,
}

/// Where the events of `-e` would be counted.
#[derive(Serialize)]
struct Trial {
    /// Each turn's slots, by event.
    turns: Vec<IndexMap<String, u8>>,
    #[serde(skip)]
    notes: Vec<String>,
}

impl PmuReport {
    pub fn gather(planner: &mut Planner) -> anyhow::Result<Self> {
        let trial = if planner.extras.is_empty() {
            None
        } else {
            Some(Trial::of_extras(planner)?)
        };
        let host = &planner.host;
        let cpus: Vec<CpuEntry> = host
            .topology
            .ids()
            .into_iter()
            .map(|cpu| CpuEntry::read(host, cpu))
            .collect();
        let implemented: Vec<u32> = (0..host.usable_slots().into()).collect();
        let mut available = implemented.clone();
        available.retain(|&slot| !cpus.iter().any(|cpu| cpu.slots[slot as usize].is_held()));
        let has_table = host.has_counters() && host.chip.is_listed();
        Ok(Self {
            model: host.identity.name.clone(),
            chip: host.chip.name.clone(),
            family: host.identity.family,
            model_number: host.identity.model,
            width: WIDTH,
            events: if has_table {
                host.chip.events().by_name.len()
            } else {
                list_events(host).len()
            },
            slots_implemented: implemented.len(),
            slots_available: available.len(),
            implemented,
            available,
            watchdog: host.is_watchdog_on,
            units: shared_units(host),
            backends: [
                BackendEntry::new(BackendKind::Perf, planner.denial(Mode::All)),
                BackendEntry::new(BackendKind::Msr, MsrBackend::check(host).err()),
            ],
            cpus,
            trial,
        })
    }

    pub fn page(&self, planner: &Planner) -> Page {
        Page {
            before: self.facts(planner),
            grid: self.slot_grid(planner.host.chip),
            after: self.remarks(),
        }
    }

    fn facts(&self, planner: &Planner) -> String {
        let host = &planner.host;
        let mut text = String::new();
        let mut add = |name: &str, fact: &str| text += &format!("{name:9} {fact}\n");
        add("model", &self.model);
        add(
            "chip",
            &format!(
                "{}; family {:X}h, model {:X}h",
                host.chip.title, self.family, self.model_number
            ),
        );
        add(
            "slots",
            &format!(
                "{} implemented, {} available",
                count_and_list(&self.implemented),
                count_and_list(&self.available)
            ),
        );
        add("width", &format!("{WIDTH} bits"));
        add(
            "events",
            &format!("{}; `k10top events` lists them", self.events),
        );
        if !host.has_counters() {
            let obstacle = planner.obstacle("ipc").map(|obstacle| obstacle.to_string());
            add("counters", &obstacle.unwrap_or_default());
        } else if host.has_fixed_counters {
            add(
                "fixed",
                "instructions, cycles and reference cycles have counters of their own",
            );
        }
        if self.watchdog {
            add(
                "watchdog",
                "the NMI watchdog holds a counter; `sysctl kernel.nmi_watchdog=0` would free it",
            );
        }
        for unit in &self.units {
            add("unit", &format!("{}  {}  {}", unit.id, unit.pmu, unit.cpus));
        }
        for backend in &self.backends {
            match &backend.remedy {
                None => add(backend.name.name(), "usable"),
                Some(remedy) => add(backend.name.name(), &format!("not usable: {remedy}")),
            }
        }
        text + "\n"
    }

    /// The slots of all CPUs, with those that are alike folded into one.
    fn slot_grid(&self, chip: &Chip) -> Grid {
        let mut cpus_by_lines: IndexMap<Vec<Vec<String>>, Vec<u32>> = IndexMap::new();
        for cpu in &self.cpus {
            let lines = cpu.slots.iter().map(|slot| slot.cells(chip)).collect();
            cpus_by_lines.entry(lines).or_default().push(cpu.cpu);
        }
        let mut grid = Grid::new(["cpus", "slot", "owner", "control", "event"]);
        for (lines, cpus) in cpus_by_lines {
            for cells in lines {
                grid.push([list(&cpus)].into_iter().chain(cells));
            }
        }
        grid
    }

    fn remarks(&self) -> String {
        let mut text = String::new();
        let mut faults = self.cpus.iter().filter_map(|cpu| cpu.fault.as_ref());
        if let Some(fault) = faults.find(|fault| !fault.reason.is_empty()) {
            text +=
                &format!("\nThe owners are inferred, as the registers cannot be read: {fault}\n");
        }
        if self
            .cpus
            .iter()
            .flat_map(|cpu| &cpu.slots)
            .any(|slot| slot.owner == Owner::Leftover)
        {
            text += "\nA killed k10top left slots behind; \
                     the next start with --backend msr frees them.\n";
        }
        if let Some(trial) = &self.trial {
            for (number, slots) in (1..).zip(&trial.turns) {
                text += &format!(
                    "\nTurn {number} would use the slots {}",
                    serde_json::json!(slots)
                );
            }
            for note in &trial.notes {
                text += &format!("\n{note}");
            }
            text += "\n";
        }
        text
    }
}

fn count_and_list(slots: &[u32]) -> String {
    if slots.is_empty() {
        "0".into()
    } else {
        format!("{} ({})", slots.len(), list(slots))
    }
}

fn shared_units(host: &Host) -> Vec<UnitEntry> {
    let shared_pmus = host.pmus.iter().filter(|pmu| pmu.is_shared_unit());
    let mut kinds: IndexSet<UnitKind> = shared_pmus
        .map(|pmu| UnitKind::Pmu(pmu.family().into()))
        .collect();
    if host.has_counters() && host.chip.northbridge == Some(Northbridge::CoreSlots) {
        kinds.insert(UnitKind::NorthbridgeInCoreSlots);
    }
    let mut entries = Vec::new();
    for kind in &kinds {
        let pmu = match kind {
            UnitKind::Pmu(family) => family,
            UnitKind::NorthbridgeInCoreSlots => "northbridge, in core slots",
        };
        for unit in units(host, kind) {
            entries.push(UnitEntry {
                id: unit.level.row_id(unit.number),
                pmu: pmu.into(),
                cpus: list(&unit.cpus),
            });
        }
    }
    entries
}

impl BackendEntry {
    fn new(name: BackendKind, fault: Option<Fault>) -> Self {
        Self {
            name,
            usable: fault.is_none(),
            remedy: fault.map(|fault| fault.reason),
        }
    }
}

impl CpuEntry {
    fn read(host: &Host, cpu: u32) -> Self {
        let mut entry = Self {
            cpu,
            slots: Vec::new(),
            fault: None,
        };
        if !host.has_counters() {
            return entry;
        }
        match read_slots(host, cpu, OwnEvents::default()) {
            Ok(slots) => entry.slots.extend(
                (0..)
                    .zip(slots)
                    .map(|(number, slot)| SlotEntry::read(number, slot)),
            ),
            Err(fault) => {
                entry
                    .slots
                    .extend((0..host.slots).map(|number| SlotEntry::inferred(host, number)));
                entry.fault = Some(fault);
            }
        }
        entry
    }
}

impl SlotEntry {
    fn read(
        number: u8,
        Slot {
            owner,
            control,
            count,
        }: Slot,
    ) -> Self {
        let registers = RegisterFields {
            value: control,
            control: format!("{:#x}", control.0),
            count,
            event: control.select(),
            umask: control.umask(),
            cmask: control.cmask(),
            enabled: control.has(ENABLE),
            user: control.has(USER),
            kernel: control.has(KERNEL),
            edge: control.has(EDGE),
            invert: control.has(INVERT),
            interrupt: control.has(INTERRUPT),
        };
        Self {
            slot: number,
            owner,
            registers: Some(registers),
            inferred: false,
        }
    }

    fn inferred(host: &Host, number: u8) -> Self {
        let has_watchdog = host.is_watchdog_on && number == host.watchdog_slot();
        Self {
            slot: number,
            owner: if has_watchdog {
                Owner::Watchdog
            } else {
                Owner::Unknown
            },
            registers: None,
            inferred: true,
        }
    }

    fn is_held(&self) -> bool {
        matches!(self.owner, Owner::Watchdog | Owner::Other | Owner::K10top)
    }

    fn cells(&self, chip: &Chip) -> Vec<String> {
        let mut cells = vec![self.slot.to_string(), self.owner.label().into()];
        cells.extend(match &self.registers {
            None => ["not read".into(), String::new()],
            Some(fields) if !fields.enabled => [fields.control.clone(), String::new()],
            Some(fields) => [
                fields.control.clone(),
                describe_with_name(fields.value, chip),
            ],
        });
        cells
    }
}

fn describe_with_name(control: Control, chip: &Chip) -> String {
    let mut table = chip.events().by_name.iter();
    match table.find(|(_, event)| {
        event.select == control.select() && event.umask == u16::from(control.umask())
    }) {
        Some((name, _)) => format!("{} ({name})", control.describe()),
        None => control.describe(),
    }
}

impl Trial {
    /// On the first source.
    fn of_extras(planner: &mut Planner) -> anyhow::Result<Self> {
        let preset = planner.resolve_all(&[planner.select_extras()])?.remove(0);
        let plan = planner.counter_set(preset).plan;
        let mut turns = Vec::new();
        for group in plan
            .groups
            .iter()
            .filter(|group| group.source == SourceId(0))
        {
            let mut slots = IndexMap::new();
            for (&event, slot) in group.events.iter().zip(&group.slots) {
                if let Some(slot) = *slot {
                    slots.insert(plan.events[event].name.clone(), slot);
                }
            }
            turns.push(slots);
        }
        Ok(Self {
            turns,
            notes: plan.notes.clone(),
        })
    }
}
