//! A PMU as sysfs publishes it: its type, its CPUs, the bits of its fields and its named events.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::{read, read_list};

/// A field's configuration word and its bits there.
type Fields = BTreeMap<String, (usize, u64)>;

/// The layout of AMD's core slots, for PMUs that are assumed and not read.
const CORE_FIELDS: &str = "event config:0-7,32-35;umask config:8-15;edge config:18;inv config:23;cmask config:24-31";
const UNIT_FIELDS: &str = "event config:0-7,32-37;umask config:8-15,24-27;enallslices config:46;enallcores config:47;\
                           sliceid config:48-50;threadmask config:56-57";

#[derive(Clone, Debug)]
pub struct Pmu {
    pub name: String,
    pub kind: u32,
    /// On a hybrid chip, the CPUs that it serves.
    pub cpus: Option<Vec<u32>>,
    /// For shared units, one CPU of each.
    pub cpumask: Option<Vec<u32>>,
    folder: Option<PathBuf>,
    assumed_events: Vec<String>,
    fields: OnceLock<Fields>,
}

fn entries(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<String> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    // By length first, so that amd_umc_10 follows amd_umc_9.
    names.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
    names
}

fn field(format: &str) -> Option<(usize, u64)> {
    let (word, bits) = format.split_once(':')?;
    let bits = crate::text::parse_list(bits).ok()?.into_iter().filter_map(|bit| 1u64.checked_shl(bit)).sum();
    Some((["config", "config1", "config2"].iter().position(|known| *known == word)?, bits))
}

impl Pmu {
    pub(super) fn read_all(root: &Path) -> Vec<Self> {
        let devices = root.join("sys/bus/event_source/devices");
        let counts =
            |name: &String| !["software", "breakpoint", "tracepoint", "kprobe", "uprobe"].contains(&name.as_str());
        let pmu = |name: String| {
            let folder = devices.join(&name);
            let kind = read(folder.join("type"))?.parse().ok()?;
            let (cpus, cpumask) = (read_list(folder.join("cpus")), read_list(folder.join("cpumask")));
            Some(Self {
                name,
                kind,
                cpus,
                cpumask,
                folder: Some(folder),
                assumed_events: Vec::new(),
                fields: OnceLock::new(),
            })
        };
        let mut pmus: Vec<Self> = entries(&devices).into_iter().filter(counts).filter_map(pmu).collect();
        pmus.sort_by_key(|pmu| pmu.name == "cpu_atom");
        pmus
    }

    /// From `name` or `name:event,event`. The events are numbered in that order, as the `msr` PMU's are.
    pub(super) fn assumed(description: &str) -> Self {
        let (name, events) = description.split_once(':').unwrap_or((description, ""));
        let is_unit = !name.starts_with("cpu") && name != "msr";
        let formats =
            if is_unit { UNIT_FIELDS } else { CORE_FIELDS }.split(';').filter_map(|entry| entry.split_once(' '));
        let fields: Fields = formats.filter_map(|(name, format)| Some((name.to_owned(), field(format)?))).collect();
        let assumed_events = events.split_terminator(',').map(str::to_owned).collect();
        Self {
            name: name.into(),
            kind: 4,
            cpus: None,
            cpumask: is_unit.then(|| vec![0]),
            folder: None,
            assumed_events,
            fields: fields.into(),
        }
    }

    pub fn is_assumed(&self) -> bool {
        self.folder.is_none()
    }

    pub fn is_core(&self) -> bool {
        self.name == "cpu" || self.name.starts_with("cpu_") || self.cpus.is_some() && self.cpumask.is_none()
    }

    pub fn serves(&self, cpu: u32) -> bool {
        self.cpus.as_ref().is_none_or(|cpus| cpus.binary_search(&cpu).is_ok())
    }

    /// Its name without the number that tells several of a kind apart: `amd_umc` for `amd_umc_3`.
    pub fn family(&self) -> &str {
        self.name
            .rsplit_once('_')
            .filter(|(_, number)| number.parse::<u32>().is_ok())
            .map_or(&self.name, |(family, _)| family)
    }

    pub fn fields(&self) -> &Fields {
        self.fields.get_or_init(|| {
            let folder = self.folder.iter().map(|folder| folder.join("format"));
            let files = folder
                .flat_map(|folder| entries(&folder).into_iter().map(move |name| (read(folder.join(&name)), name)));
            files.filter_map(|(format, name)| Some((name, field(&format?)?))).collect()
        })
    }

    /// Puts `value` into the field's bits, lowest first.
    pub fn set(&self, config: &mut [u64; 3], name: &str, value: u64) -> Result<(), String> {
        let Some(&(word, bits)) = self.fields().get(name) else {
            let names: Vec<&str> = self.fields().keys().map(String::as_str).collect();
            let hint = crate::text::suggestion(name, &names);
            return Err(format!("the PMU {} has no field '{name}', only {}{hint}", self.name, names.join(", ")));
        };
        if value.checked_shr(bits.count_ones()).unwrap_or(0) != 0 {
            return Err(format!("{name}={value:#x} does not fit the field's {} bits", bits.count_ones()));
        }
        let places = (0..64).filter(|bit| bits >> bit & 1 == 1).enumerate();
        config[word] = config[word] & !bits | places.map(|(from, to)| (value >> from & 1) << to).sum::<u64>();
        Ok(())
    }

    /// A named event's terms and scale.
    pub fn event(&self, name: &str) -> Option<(String, f64)> {
        let Some(folder) = &self.folder else {
            return self
                .assumed_events
                .iter()
                .position(|own| own == name)
                .map(|number| (format!("event={number}"), 1.0));
        };
        // A name is never a path, and `.scale` and the like only describe an event.
        let path = (!name.contains(['/', '.']) && !name.is_empty()).then(|| folder.join("events").join(name))?;
        Some((read(&path)?, read(path.with_extension("scale")).and_then(|scale| scale.parse().ok()).unwrap_or(1.0)))
    }

    pub fn event_names(&self) -> Vec<String> {
        let published = self.folder.iter().flat_map(|folder| entries(&folder.join("events")));
        published.filter(|name| !name.contains('.')).chain(self.assumed_events.clone()).collect()
    }
}
