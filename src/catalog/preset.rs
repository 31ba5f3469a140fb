//! One preset, in the form of its file. `docs/writing-presets.md` describes the keys.

use std::ops::Range;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::preset_check::check;
use crate::model::{Lead, Thresholds, is_default};
use crate::text::suggestion;

/// The names and specs of the events that `ipc = true` adds.
pub(super) const IPC_EVENTS: [(&str, &str); 2] = [
    ("instructions", "instructions"),
    ("cycles", "active-cycles"),
];

/// One text, or alternatives of which the first that the chip can count is used. On a hybrid chip,
/// each kind of core takes the first event that it has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(
    untagged,
    expecting = "expected text in quotes, or a list of such texts"
)]
pub enum Alternatives {
    One(String),
    Any(Vec<String>),
}

impl Alternatives {
    pub fn each(&self) -> &[String] {
        match self {
            Self::One(text) => std::slice::from_ref(text),
            Self::Any(texts) => texts,
        }
    }
}

type Events = IndexMap<String, Spanned<Alternatives>>;
type Tags = Vec<Spanned<String>>;
/// Tells whether the machine has a tag, or its chip that name.
type HasTag<'a> = &'a dyn Fn(&str) -> bool;

/// A value that a formula derives from events.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Metric {
    pub(super) name: Spanned<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub label: String,
    pub(super) formula: Spanned<Alternatives>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub about: String,
    /// Past these, its value is flagged.
    high: Option<f64>,
    low: Option<f64>,
    /// It uses slots that are left over, and gets no turn of its own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spare: bool,
    /// If its events are too many for one turn, they take turns and it is estimated from a round.
    #[serde(default, skip_serializing_if = "is_default")]
    pub across_turns: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) chips: Tags,
}

/// What differs on some chips.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Variant {
    pub chips: Tags,
    unavailable: Option<String>,
    /// Why a metric that other chips have is missing.
    note: Option<String>,
    #[serde(default)]
    pub events: Events,
}

/// The values of the key `lead`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum LeadKey {
    Usage,
    Stack,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Preset {
    pub(super) name: Spanned<String>,
    #[serde(default)]
    pub title: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub about: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) chips: Tags,
    /// Adds the metric `ipc` where slots are left over.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) ipc: bool,
    lead: Option<LeadKey>,
    largest: Option<String>,
    /// An event that, where it is used, makes the metrics hold for whole cores only.
    pub per_core: Option<String>,
    #[serde(default)]
    pub(super) events: Events,
    #[serde(default, rename = "variant", skip_serializing_if = "is_default")]
    pub(super) variants: Vec<Variant>,
    #[serde(default, rename = "metric", skip_serializing_if = "is_default")]
    pub metrics: Vec<Metric>,
    /// A built-in preset has none.
    #[serde(skip)]
    file: Option<PresetFile>,
}

/// Enough of a user's file to say where a mistake is.
#[derive(Clone, Debug, PartialEq)]
struct PresetFile {
    path: String,
    /// The offsets of its line ends.
    line_ends: Vec<usize>,
}

impl PresetFile {
    fn place(&self, span: Range<usize>) -> String {
        let line = 1 + self.line_ends.partition_point(|&end| end < span.start);
        format!("{}:{line}: ", self.path)
    }
}

/// A value that comes from no file.
fn unplaced<T>(value: T) -> Spanned<T> {
    Spanned::new(0..0, value)
}

impl Metric {
    pub fn new(name: &str, label: &str, formula: &str, about: &str) -> Self {
        Self {
            name: unplaced(name.into()),
            label: label.into(),
            formula: unplaced(Alternatives::One(formula.into())),
            about: about.into(),
            high: None,
            low: None,
            spare: false,
            across_turns: false,
            chips: Vec::new(),
        }
    }

    pub fn name(&self) -> &str {
        self.name.get_ref()
    }

    pub fn thresholds(&self) -> Thresholds {
        Thresholds {
            high: self.high,
            low: self.low,
        }
    }

    pub fn with_thresholds(self, Thresholds { high, low }: Thresholds) -> Self {
        Self { high, low, ..self }
    }

    pub fn formulas(&self) -> &[String] {
        self.formula.get_ref().each()
    }
}

impl Preset {
    /// A preset that counts nothing yet.
    pub fn empty(name: &str, title: &str) -> Self {
        let blank: Self = toml::from_str("name = ''").expect("only the name is required");
        Self {
            name: unplaced(name.into()),
            title: title.into(),
            ..blank
        }
    }

    pub(super) fn built_in(text: &str) -> Self {
        let mut preset: Self = toml::from_str(text).expect("every built-in preset is tested");
        preset.expand_ipc();
        preset
    }

    /// Reads a user's file. An error names the file, the line and the cause.
    pub fn parse(text: &str, path: &str) -> Result<Self, String> {
        let file = PresetFile {
            path: path.into(),
            line_ends: text.match_indices('\n').map(|(offset, _)| offset).collect(),
        };
        let mut preset: Self = toml::from_str(text).map_err(|error: toml::de::Error| {
            if text.lines().any(|line| line.trim() == "EVENTSET") {
                return format!(
                    "{path}: it is a LIKWID group, and presets are TOML: put its events under \
                     [events] and each metric in a [[metric]], as docs/writing-presets.md shows"
                );
            }
            let place = file.place(error.span().unwrap_or(0..0));
            format!(
                "{place}{}{}",
                error.message(),
                hint_for_key(error.message())
            )
        })?;
        *preset.name.get_mut() = preset.name().trim().to_ascii_lowercase();
        check(&preset).map_err(|mistake| file.place(mistake.span) + &mistake.cause)?;
        preset.file = Some(file);
        preset.expand_ipc();
        Ok(preset)
    }

    /// Replaces `ipc = true` by the events and the metric that it stands for.
    fn expand_ipc(&mut self) {
        if !self.ipc {
            return;
        }
        self.ipc = false;
        for (name, spec) in IPC_EVENTS {
            if !self.events.contains_key(name) {
                self.add_event(name, spec);
            }
        }
        let mut ipc = Metric::new(
            "ipc",
            "IPC",
            "instructions / cycles",
            "Instructions per cycle",
        );
        ipc.spare = true;
        ipc.low = Some(1.0);
        // Of the metrics that use leftover slots, it has the first pick.
        let first_spare = self.metrics.iter().position(|metric| metric.spare);
        self.metrics
            .insert(first_spare.unwrap_or(self.metrics.len()), ipc);
    }

    /// `path:line: ` for some bytes of a user's file, and nothing for a built-in preset.
    pub fn place(&self, span: Range<usize>) -> String {
        self.file
            .as_ref()
            .map(|file| file.place(span))
            .unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        self.name.get_ref()
    }

    pub fn is_from_file(&self) -> bool {
        self.file.is_some()
    }

    pub fn lead(&self) -> Lead {
        match (self.lead, &self.largest) {
            (Some(LeadKey::Usage), _) => Lead::Usage,
            (Some(LeadKey::Stack), _) => Lead::Stack,
            (None, Some(prefix)) => Lead::Largest(prefix.clone()),
            (None, None) => Lead::First,
        }
    }

    pub fn add_event(&mut self, name: &str, spec: &str) {
        self.add_alternatives(name, Alternatives::One(spec.into()));
    }

    pub fn add_alternatives(&mut self, name: &str, specs: Alternatives) {
        self.events.insert(name.into(), unplaced(specs));
    }

    /// Its events on a machine, or why it has none there.
    pub fn events_for(
        &self,
        has_tag: HasTag,
    ) -> Result<IndexMap<&str, &Spanned<Alternatives>>, String> {
        if !applies(&self.chips, has_tag) {
            let chips: Vec<&str> = self
                .chips
                .iter()
                .map(|chip| chip.get_ref().as_str())
                .collect();
            return Err(format!("it is for other chips ({})", chips.join(", ")));
        }
        let mut tables = vec![&self.events];
        for variant in self.variants_for(has_tag) {
            if let Some(reason) = &variant.unavailable {
                return Err(reason.clone());
            }
            tables.push(&variant.events);
        }
        // A later table overrides an earlier one.
        Ok(tables
            .into_iter()
            .flatten()
            .map(|(name, specs)| (name.as_str(), specs))
            .collect())
    }

    pub fn notes_for(&self, has_tag: HasTag) -> Vec<String> {
        self.variants_for(has_tag)
            .into_iter()
            .filter_map(|variant| variant.note.clone())
            .collect()
    }

    pub fn metrics_for(&self, has_tag: HasTag) -> Vec<&Metric> {
        self.metrics
            .iter()
            .filter(|metric| applies(&metric.chips, has_tag))
            .collect()
    }

    fn variants_for(&self, has_tag: HasTag) -> Vec<&Variant> {
        self.variants
            .iter()
            .filter(|variant| applies(&variant.chips, has_tag))
            .collect()
    }

    pub fn to_toml(&self) -> String {
        toml::to_string(self).expect("a preset is plain data")
    }
}

fn applies(tags: &Tags, has_tag: HasTag) -> bool {
    tags.is_empty()
        || tags
            .iter()
            .any(|tag| has_tag(&tag.get_ref().to_ascii_lowercase()))
}

/// serde's message on an unknown key has that key and then the valid ones, each in backticks.
fn hint_for_key(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    match quoted.next() {
        Some(wrong) => suggestion(wrong, quoted),
        None => String::new(),
    }
}
