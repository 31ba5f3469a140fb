//! A PMU as sysfs publishes it: its type, its CPUs, the bits of its fields and its named events.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use perf_event_open_sys::bindings::PERF_TYPE_RAW;

use super::{read, read_list};
use crate::model::CoreKind;
use crate::text;

/// The layout of AMD's slots, for PMUs that are assumed and not read.
const CORE_FIELDS: &[(&str, &str)] = &[
    ("event", "config:0-7,32-35"),
    ("umask", "config:8-15"),
    ("edge", "config:18"),
    ("inv", "config:23"),
    ("cmask", "config:24-31"),
];
const UNIT_FIELDS: &[(&str, &str)] = &[
    ("event", "config:0-7,32-37"),
    ("umask", "config:8-15,24-27"),
    ("enallslices", "config:46"),
    ("enallcores", "config:47"),
    ("sliceid", "config:48-50"),
    ("threadmask", "config:56-57"),
];
/// PMUs of the kernel itself, which have no counter hardware behind them.
const NOT_HARDWARE: [&str; 5] = ["software", "breakpoint", "tracepoint", "kprobe", "uprobe"];

/// The three words that tell perf which event is meant. `main` is the one that it calls `config`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Config {
    pub main: u64,
    pub config1: u64,
    pub config2: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ConfigWord {
    Main,
    Config1,
    Config2,
}

impl ConfigWord {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "config" => Some(Self::Main),
            "config1" => Some(Self::Config1),
            "config2" => Some(Self::Config2),
            _ => None,
        }
    }
}

impl Config {
    pub fn of(main: u64) -> Self {
        Self {
            main,
            ..Self::default()
        }
    }

    pub fn word_mut(&mut self, word: ConfigWord) -> &mut u64 {
        match word {
            ConfigWord::Main => &mut self.main,
            ConfigWord::Config1 => &mut self.config1,
            ConfigWord::Config2 => &mut self.config2,
        }
    }
}

/// Where a field such as `umask` lies.
#[derive(Clone, Copy, Debug)]
struct Field {
    word: ConfigWord,
    bits: u64,
}

impl Field {
    /// Reads `config:0-7,32-35`.
    fn parse(format: &str) -> Option<Self> {
        let (word, bits) = format.split_once(':')?;
        let bits = text::parse_list(bits)
            .ok()?
            .into_iter()
            .filter_map(|bit| 1u64.checked_shl(bit))
            .sum();
        Some(Self {
            word: ConfigWord::named(word)?,
            bits,
        })
    }

    /// Spreads `value` over the field's bits, lowest first.
    fn spread(self, mut value: u64) -> u64 {
        let mut spread = 0;
        for bit in (0..u64::BITS).filter(|bit| self.bits >> bit & 1 == 1) {
            spread |= (value & 1) << bit;
            value >>= 1;
        }
        spread
    }
}

/// An event that a PMU has a name for.
pub struct PublishedEvent {
    /// As in `event=0x3c,umask=1`.
    pub terms: String,
    pub scale: f64,
}

/// A performance monitoring unit: one kind of counter hardware, as perf knows it.
#[derive(Clone, Debug)]
pub struct Pmu {
    pub name: String,
    /// perf's number for it.
    pub pmu_type: u32,
    /// On a hybrid chip, the CPUs that it serves.
    pub cpus: Option<Vec<u32>>,
    /// For shared units, one CPU of each.
    pub cpumask: Option<Vec<u32>>,
    origin: Origin,
    fields: OnceLock<BTreeMap<String, Field>>,
}

/// Where a PMU's fields and events are looked up.
#[derive(Clone, Debug)]
enum Origin {
    Sysfs {
        folder: PathBuf,
    },
    /// It is not on this machine, or its driver is missing. An event's index is its code.
    Assumed {
        events: Vec<String>,
    },
}

fn file_names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<String> = entries
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect();
    // By length first, so that amd_umc_10 follows amd_umc_9.
    names.sort_by(|a, b| a.len().cmp(&b.len()).then_with(|| a.cmp(b)));
    names
}

impl Pmu {
    /// On a hybrid chip, the performance cores come before the efficiency cores.
    pub(super) fn read_all(root: &Path) -> Vec<Self> {
        let devices = root.join("sys/bus/event_source/devices");
        let mut pmus = Vec::new();
        for name in file_names(&devices) {
            if !NOT_HARDWARE.contains(&name.as_str()) {
                pmus.extend(Self::read(devices.join(&name), name));
            }
        }
        pmus.sort_by_key(|pmu| pmu.core_kind() == Some(CoreKind::Efficiency));
        pmus
    }

    fn read(folder: PathBuf, name: String) -> Option<Self> {
        Some(Self {
            name,
            pmu_type: read(folder.join("type"))?.parse().ok()?,
            cpus: read_list(folder.join("cpus")),
            cpumask: read_list(folder.join("cpumask")),
            origin: Origin::Sysfs { folder },
            fields: OnceLock::new(),
        })
    }

    /// From `name` or `name:event,event`. The events are numbered in that order, as the `msr` PMU's
    /// are.
    pub(super) fn assumed(description: &str) -> Self {
        let (name, events) = description.split_once(':').unwrap_or((description, ""));
        let mut pmu = Self {
            name: name.into(),
            pmu_type: PERF_TYPE_RAW,
            cpus: None,
            cpumask: None,
            origin: Origin::Assumed {
                events: events.split_terminator(',').map(str::to_owned).collect(),
            },
            fields: OnceLock::new(),
        };
        if !pmu.is_core() && !pmu.is_clocks() {
            pmu.cpumask = Some(vec![0]);
        }
        pmu
    }

    pub fn is_assumed(&self) -> bool {
        matches!(self.origin, Origin::Assumed { .. })
    }

    pub fn is_core(&self) -> bool {
        self.name == "cpu"
            || self.name.starts_with("cpu_")
            || (self.cpus.is_some() && !self.is_shared_unit())
    }

    pub fn is_shared_unit(&self) -> bool {
        self.cpumask.is_some()
    }

    /// Whether it is the one that reads TSC, APERF and MPERF.
    pub fn is_clocks(&self) -> bool {
        self.name == "msr"
    }

    pub fn core_kind(&self) -> Option<CoreKind> {
        match self.name.as_str() {
            "cpu_core" => Some(CoreKind::Performance),
            "cpu_atom" | "cpu_lowpower" => Some(CoreKind::Efficiency),
            _ => None,
        }
    }

    /// False for a kind of core that the machine lacks, or of which none has been online.
    pub fn has_cpus(&self) -> bool {
        self.cpus.as_ref().is_none_or(|cpus| !cpus.is_empty())
    }

    /// The kernel lists only the CPUs that are online, and a CPU's kind never changes.
    pub(super) fn add_current_cpus(&mut self) {
        if let (Origin::Sysfs { folder }, Some(cpus)) = (&self.origin, &mut self.cpus) {
            cpus.extend(read_list(folder.join("cpus")).unwrap_or_default());
            cpus.sort_unstable();
            cpus.dedup();
        }
    }

    pub fn serves(&self, cpu: u32) -> bool {
        self.cpus
            .as_ref()
            .is_none_or(|cpus| cpus.binary_search(&cpu).is_ok())
    }

    /// Its name without the number that tells several of a kind apart: `amd_umc` for `amd_umc_3`.
    pub fn family(&self) -> &str {
        match self.name.rsplit_once('_') {
            Some((family, number)) if number.parse::<u32>().is_ok() => family,
            _ => &self.name,
        }
    }

    fn fields(&self) -> &BTreeMap<String, Field> {
        self.fields.get_or_init(|| match &self.origin {
            Origin::Sysfs { folder } => {
                let folder = folder.join("format");
                let read_field = |name: String| {
                    let field = Field::parse(&read(folder.join(&name))?)?;
                    Some((name, field))
                };
                file_names(&folder)
                    .into_iter()
                    .filter_map(read_field)
                    .collect()
            }
            Origin::Assumed { .. } => {
                let formats = if self.is_shared_unit() {
                    UNIT_FIELDS
                } else {
                    CORE_FIELDS
                };
                formats
                    .iter()
                    .filter_map(|&(name, format)| Some((name.to_owned(), Field::parse(format)?)))
                    .collect()
            }
        })
    }

    pub fn has_field(&self, name: &str) -> bool {
        self.fields().contains_key(name)
    }

    /// The bits of the main word that lie in no field. A PMU that publishes no fields may take any.
    pub fn stray_bits(&self, config: &Config) -> u64 {
        if self.fields().is_empty() {
            return 0;
        }
        let mut stray = config.main;
        for field in self
            .fields()
            .values()
            .filter(|field| field.word == ConfigWord::Main)
        {
            stray &= !field.bits;
        }
        stray
    }

    pub fn set_field(&self, config: &mut Config, name: &str, value: u64) -> Result<(), String> {
        let Some(field) = self.fields().get(name) else {
            let names: Vec<&str> = self.fields().keys().map(String::as_str).collect();
            let hint = text::suggestion(name, &names);
            return Err(format!(
                "the PMU {} has no field '{name}', only {}{hint}",
                self.name,
                names.join(", ")
            ));
        };
        let width = field.bits.count_ones();
        if value.checked_shr(width).unwrap_or(0) != 0 {
            return Err(format!(
                "{name}={value:#x} does not fit the field's {width} bits"
            ));
        }
        let word = config.word_mut(field.word);
        *word = *word & !field.bits | field.spread(value);
        Ok(())
    }

    pub fn event(&self, name: &str) -> Option<PublishedEvent> {
        match &self.origin {
            Origin::Assumed { events } => {
                let code = events.iter().position(|own| own == name)?;
                Some(PublishedEvent {
                    terms: format!("event={code}"),
                    scale: 1.0,
                })
            }
            // A name is never a path, and `.scale` and the like only describe an event.
            Origin::Sysfs { .. } if name.is_empty() || name.contains(['/', '.']) => None,
            Origin::Sysfs { folder } => {
                let path = folder.join("events").join(name);
                let terms = read(&path)?;
                let scale = read(path.with_extension("scale")).and_then(|scale| scale.parse().ok());
                Some(PublishedEvent {
                    terms,
                    scale: scale.unwrap_or(1.0),
                })
            }
        }
    }

    pub fn event_names(&self) -> Vec<String> {
        match &self.origin {
            Origin::Assumed { events } => events.clone(),
            Origin::Sysfs { folder } => {
                let mut names = file_names(&folder.join("events"));
                names.retain(|name| !name.contains('.'));
                names
            }
        }
    }
}
