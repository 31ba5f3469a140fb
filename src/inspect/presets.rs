//! Which presets can be counted on a machine, and how.

use indexmap::IndexMap;
use serde::{Serialize, Serializer};

use crate::catalog::PRESETS_WITH_KEYS;
use crate::host::{Host, Pmu};
use crate::model::EventId;
use crate::model::control::Control;
use crate::output::{Grid, Page};
use crate::plan::{Failure, ResolvedPreset};
use crate::session::Planner;
use crate::text::wrap;

const PAGE_WIDTH: usize = 78;

#[derive(Serialize)]
pub struct PresetEntry {
    name: String,
    available: bool,
    title: String,
    about: String,
    #[serde(flatten)]
    availability: Availability,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Availability {
    Available(Layout),
    Unavailable {
        #[serde(serialize_with = "as_text")]
        reason: Failure,
    },
}

fn as_text<S: Serializer>(failure: &Failure, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(failure)
}

/// How a preset is counted where nobody else counts.
#[derive(Serialize)]
struct Layout {
    turns: u16,
    notes: Vec<String>,
    events: Vec<EventEntry>,
    metrics: Vec<MetricEntry>,
}

#[derive(Serialize)]
struct EventEntry {
    name: String,
    spec: String,
    config: Option<u64>,
    /// On a hybrid chip, the `config` on each kind of core that has one, by the name of its PMU.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    configs: IndexMap<String, u64>,
    counted: bool,
    /// The `config` for people.
    #[serde(skip)]
    code: String,
}

#[derive(Serialize)]
struct MetricEntry {
    name: String,
    formula: String,
    about: String,
    counted: bool,
}

impl Layout {
    fn of(preset: &ResolvedPreset, host: &Host) -> Self {
        let plan = preset.nominal_plan();
        // Only another machine's kernel could give the codes of the events that it publishes.
        let assumed_pmus = host.pmus.iter().filter(|pmu| pmu.is_assumed());
        let with_unknown_codes: Vec<String> = assumed_pmus.flat_map(Pmu::event_names).collect();
        let mut layout = Self {
            turns: plan.turns(),
            notes: plan.notes,
            events: Vec::new(),
            metrics: Vec::new(),
        };
        for (id, event) in plan.events.into_iter_enumerated() {
            let is_unknown = with_unknown_codes
                .iter()
                .any(|name| event.spec.contains(name));
            let config = if is_unknown {
                None
            } else {
                preset.config(id, None)
            };
            let configs = if is_unknown {
                IndexMap::new()
            } else {
                configs_by_pmu(preset, id, host)
            };
            let code = match (config, event.code) {
                _ if !configs.is_empty() => describe_each(&configs),
                (None, _) => String::new(),
                (Some(_), Some(code)) => Control(code).describe(),
                (Some(config), None) => format!("config {config:#x}"),
            };
            layout.events.push(EventEntry {
                name: event.name,
                spec: event.spec,
                config,
                configs,
                counted: event.shown,
                code,
            });
        }
        for metric in plan.metrics {
            layout.metrics.push(MetricEntry {
                name: metric.name,
                formula: metric.formula,
                about: metric.about,
                counted: metric.shown,
            });
        }
        layout
    }
}

/// It is empty unless the chip is a hybrid.
fn configs_by_pmu(preset: &ResolvedPreset, event: EventId, host: &Host) -> IndexMap<String, u64> {
    let kinds: Vec<_> = host
        .core_pmus_enumerated()
        .filter(|(_, pmu)| pmu.has_cpus())
        .collect();
    let mut configs = IndexMap::new();
    if kinds.len() > 1 {
        for (id, pmu) in kinds {
            if let Some(config) = preset.config(event, Some(id)) {
                configs.insert(pmu.name.clone(), config);
            }
        }
    }
    configs
}

fn describe_each(configs: &IndexMap<String, u64>) -> String {
    let describe = |(pmu, &config)| format!("{pmu} {}", Control(config).describe());
    configs.iter().map(describe).collect::<Vec<_>>().join(", ")
}

impl PresetEntry {
    /// Fails only if there is no preset of that name.
    pub fn new(planner: &mut Planner, name: &str) -> Result<Self, Failure> {
        let selection = planner.select(name)?;
        let availability = match planner.resolve(&selection) {
            Ok(resolved) => Availability::Available(Layout::of(&resolved, &planner.host)),
            Err(reason) => Availability::Unavailable { reason },
        };
        Ok(Self {
            name: selection.preset.name().into(),
            available: matches!(availability, Availability::Available(_)),
            title: selection.preset.title.clone(),
            about: selection.preset.about.clone(),
            availability,
        })
    }

    pub fn all(planner: &mut Planner) -> Result<Vec<Self>, Failure> {
        let names: Vec<String> = planner.presets.names().map(str::to_owned).collect();
        names.iter().map(|name| Self::new(planner, name)).collect()
    }

    pub fn failure(&self) -> Option<&Failure> {
        match &self.availability {
            Availability::Available(_) => None,
            Availability::Unavailable { reason } => Some(reason),
        }
    }

    fn turns(&self) -> Option<u16> {
        match &self.availability {
            Availability::Available(layout) => Some(layout.turns),
            Availability::Unavailable { .. } => None,
        }
    }

    /// Its events, formulas and notes.
    pub fn page(&self, chip_title: &str) -> Page {
        let mut page = Page::of(Grid::new(["event", "spec", "code"]));
        page.before = format!(
            "{}: {}\n{}\n",
            self.name,
            self.title,
            paragraph(&self.about, "")
        );
        let layout = match &self.availability {
            Availability::Available(layout) => layout,
            Availability::Unavailable { reason } => {
                let sentence = format!("It cannot be counted on {chip_title}: {reason}");
                page.after = format!("\n{}", paragraph(&sentence, ""));
                return page;
            }
        };
        for event in &layout.events {
            page.grid.push([&event.name, &event.spec, &event.code]);
        }
        for metric in &layout.metrics {
            page.after += &format!(
                "\n{} = {}\n{}",
                metric.name,
                metric.formula,
                paragraph(&metric.about, "    ")
            );
        }
        for note in &layout.notes {
            page.after += &format!("\n{}", paragraph(&format!("Note: {note}"), ""));
        }
        page
    }
}

fn paragraph(text: &str, indent: &str) -> String {
    let lines = wrap(text, PAGE_WIDTH - indent.len());
    lines
        .iter()
        .map(|line| format!("{indent}{line}\n"))
        .collect()
}

/// One line for each preset.
pub fn list_page(entries: &[PresetEntry]) -> Page {
    let mut grid = Grid::new(["key", "name", "title", "here"]);
    for (number, entry) in (1..).zip(entries) {
        let key = if number <= PRESETS_WITH_KEYS {
            number.to_string()
        } else {
            String::new()
        };
        let here = match &entry.availability {
            Availability::Available(Layout { turns: 1, .. }) => "yes".into(),
            Availability::Available(Layout { turns, .. }) => format!("yes, in {turns} turns"),
            Availability::Unavailable { reason } => format!("no: {reason}"),
        };
        grid.push([&key, &entry.name, &entry.title, &here]);
    }
    Page::of(grid)
}

/// How many turns each preset takes on each chip, beside the watchdog.
#[derive(Default, Serialize)]
#[serde(transparent)]
pub struct Matrix {
    turns_by_preset_and_chip: IndexMap<String, IndexMap<String, Option<u16>>>,
}

impl Matrix {
    pub fn add_chip(&mut self, planner: &mut Planner) -> Result<(), Failure> {
        for entry in PresetEntry::all(planner)? {
            let turns = entry.turns();
            let by_chip = self.turns_by_preset_and_chip.entry(entry.name).or_default();
            by_chip.insert(planner.host.chip.name.clone(), turns);
        }
        Ok(())
    }

    pub fn page(&self) -> Page {
        let chips = self
            .turns_by_preset_and_chip
            .values()
            .take(1)
            .flat_map(IndexMap::keys);
        let mut grid = Grid::new(["preset"]).with_texts(chips);
        for (preset, by_chip) in &self.turns_by_preset_and_chip {
            let mut cells = vec![preset.clone()];
            for turns in by_chip.values() {
                cells.push(turns.map(|turns| turns.to_string()).unwrap_or_default());
            }
            grid.push(cells);
        }
        Page::of(grid)
    }
}
