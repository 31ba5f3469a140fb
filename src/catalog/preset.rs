//! One preset: its file format, and the checks that need no machine.

use std::collections::HashSet;
use std::ops::Range;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::{Chip, Spec};
use crate::formula::{Formula, SECONDS};
use crate::text::suggestion;

/// The most events, and the most metrics, that a preset may have.
pub const MAX_ITEMS: usize = 128;
/// Tags that describe a machine and not its chip.
const HOST_TAGS: [&str; 3] = ["no-l3", "avx512", "intel-smt"];

/// One text, or alternatives of which the first that the chip can count is used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected text in quotes, or a list of such texts")]
pub enum Specs {
    One(String),
    Any(Vec<String>),
}

impl Specs {
    pub fn each(&self) -> &[String] {
        match self {
            Self::One(text) => std::slice::from_ref(text),
            Self::Any(texts) => texts,
        }
    }
}

type Events = IndexMap<String, Spanned<Specs>>;
type Tags = Vec<Spanned<String>>;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Metric {
    pub name: Spanned<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub label: String,
    pub formula: Spanned<Specs>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub about: String,
    /// It uses slots that are left over, and gets no turn of its own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spare: bool,
    /// If its events are too many for one turn, they take turns and it is estimated from a round.
    #[serde(default, skip_serializing_if = "is_default")]
    pub across_turns: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub chips: Tags,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Variant {
    chips: Tags,
    unavailable: Option<String>,
    /// Why a metric that other chips have is missing.
    note: Option<String>,
    #[serde(default)]
    events: Events,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LeadKey {
    Usage,
    Stack,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Preset {
    name: Spanned<String>,
    #[serde(default)]
    pub title: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub about: String,
    #[serde(default, skip_serializing_if = "is_default")]
    chips: Tags,
    /// Adds the metric `ipc` where slots are left over.
    #[serde(default, skip_serializing_if = "is_default")]
    ipc: bool,
    lead: Option<LeadKey>,
    largest: Option<String>,
    /// An event that, where it is used, makes the metrics hold for whole cores only.
    pub per_core: Option<String>,
    #[serde(default)]
    events: Events,
    #[serde(default, rename = "variant", skip_serializing_if = "is_default")]
    variants: Vec<Variant>,
    #[serde(default, rename = "metric", skip_serializing_if = "is_default")]
    pub metrics: Vec<Metric>,
    /// For a user's file: its path, and where its lines start.
    #[serde(skip)]
    origin: Option<(String, Vec<usize>)>,
}

fn unplaced<T>(value: T) -> Spanned<T> {
    Spanned::new(0..0, value)
}

impl Metric {
    pub fn new(name: &str, label: &str, formula: &str, about: &str, spare: bool) -> Self {
        let (name, formula) = (unplaced(name.to_owned()), unplaced(Specs::One(formula.to_owned())));
        Self { name, label: label.into(), formula, about: about.into(), spare, across_turns: false, chips: Vec::new() }
    }
}

impl Preset {
    /// A preset that counts nothing yet.
    pub fn empty(name: &str, title: &str) -> Self {
        let blank: Self = toml::from_str("name = ''").expect("only the name is required");
        Self { name: unplaced(name.into()), title: title.into(), ..blank }
    }

    pub(super) fn built_in(text: &str) -> Self {
        toml::from_str::<Self>(text).expect("every built-in preset is tested").expanded()
    }

    /// Reads a user's file. An error names the file, the line and the cause.
    pub fn parse(text: &str, path: &str) -> Result<Self, String> {
        let starts = text.match_indices('\n').map(|(at, _)| at + 1).collect();
        let origin = Some((path.to_owned(), starts));
        let mut preset = match toml::from_str::<Self>(text) {
            Ok(preset) => Self { origin, ..preset },
            Err(error) => {
                let quoted: Vec<&str> = error.message().split('`').skip(1).step_by(2).collect();
                let hint = quoted.split_first().map_or_else(String::new, |(wrong, valid)| suggestion(wrong, valid));
                let place = Self { origin, ..Self::empty("", "") }.place(error.span().unwrap_or(0..0));
                return Err(format!("{place}{}{hint}", error.message()));
            }
        };
        *preset.name.get_mut() = preset.name().trim().to_ascii_lowercase();
        preset.check().map_err(|(span, cause)| preset.place(span) + &cause)?;
        Ok(preset.expanded())
    }

    fn expanded(mut self) -> Self {
        if std::mem::take(&mut self.ipc) {
            for (name, spec) in [("instructions", "instructions"), ("cycles", "active-cycles")] {
                self.events.entry(name.into()).or_insert_with(|| unplaced(Specs::One(spec.into())));
            }
            // Of the metrics that use leftover slots, it has the first pick.
            let at = self.metrics.iter().position(|metric| metric.spare).unwrap_or(self.metrics.len());
            self.metrics.insert(at, Metric::new("ipc", "IPC", "instructions / cycles", "Instructions per cycle", true));
        }
        self
    }

    /// `path:line: ` for a place in a user's file.
    pub fn place(&self, span: Range<usize>) -> String {
        let place = |(path, starts): &(String, Vec<usize>)| {
            format!("{path}:{}: ", starts.partition_point(|&at| at <= span.start) + 1)
        };
        self.origin.as_ref().map(place).unwrap_or_default()
    }

    fn check(&self) -> Result<(), (Range<usize>, String)> {
        let spelled = |name: &str, dash| {
            let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_' || dash && c == '-';
            (1..=64).contains(&name.len()) && name.chars().all(allowed)
        };
        if !spelled(self.name(), true) || self.name() == "all" {
            return Err((self.name.span(), "a preset's name is up to 64 of a-z, 0-9, _ and -, and not 'all'".into()));
        }
        let events = || self.events.iter().chain(self.variants.iter().flat_map(|variant| &variant.events));
        if events().count() == 0 || events().count().max(self.metrics.len()) > MAX_ITEMS {
            return Err((
                0..0,
                format!("a preset needs an [events] table, with at most {MAX_ITEMS} events and metrics"),
            ));
        }
        for (name, specs) in events() {
            if name == SECONDS {
                return Err((specs.span(), format!("'{SECONDS}' is the time counted; give the event another name")));
            }
            specs
                .get_ref()
                .each()
                .iter()
                .try_for_each(|spec| Spec::parse(spec).map(drop))
                .map_err(|cause| (specs.span(), cause))?;
        }
        let tags = Chip::all()
            .iter()
            .flat_map(|chip| chip.tags.iter().chain([&chip.name]).map(String::as_str))
            .chain(HOST_TAGS);
        let used =
            self.variants.iter().map(|variant| &variant.chips).chain(self.metrics.iter().map(|metric| &metric.chips));
        for tag in used.chain([&self.chips]).flatten() {
            if !tags.clone().any(|known| known.eq_ignore_ascii_case(tag.get_ref())) {
                return Err((tag.span(), format!("there is no chip '{tag}'{}", suggestion(tag.get_ref(), tags))));
            }
        }
        let implied = ["instructions", "cycles"].into_iter().filter(|_| self.ipc);
        let names: Vec<&str> = events().map(|(name, _)| name.as_str()).chain(implied).collect();
        let mut seen = HashSet::new();
        for metric in &self.metrics {
            let (name, at) = (metric.name.get_ref(), metric.formula.span());
            if !spelled(&name.to_ascii_lowercase(), false) || ["usage", "ghz"].contains(&name.as_str()) {
                return Err((
                    metric.name.span(),
                    "a metric's name is up to 64 letters, digits and _, and not usage or ghz".into(),
                ));
            }
            if metric.chips.is_empty() && !seen.insert(name) && self.variants.is_empty() {
                return Err((metric.name.span(), format!("there are two metrics named '{name}'; rename one")));
            }
            for formula in metric.formula.get_ref().each() {
                let operands = Formula::parse(formula).map_err(|cause| (at.clone(), cause))?.operands;
                if let Some(wrong) = operands.iter().find(|operand| !names.contains(&operand.as_str())) {
                    let hint = suggestion(wrong, names.iter().chain([&SECONDS]));
                    return Err((at, format!("the formula names '{wrong}', which is not under [events]{hint}")));
                } else if operands.is_empty() {
                    return Err((at, "the formula names no event; use one from [events]".into()));
                }
            }
        }
        Ok(())
    }

    pub fn name(&self) -> &str {
        self.name.get_ref()
    }

    pub fn is_users(&self) -> bool {
        self.origin.is_some()
    }

    pub fn lead(&self) -> crate::model::Lead {
        use crate::model::Lead;
        match self.lead {
            Some(LeadKey::Usage) => Lead::Usage,
            Some(LeadKey::Stack) => Lead::Stack,
            None => self.largest.clone().map_or(Lead::First, Lead::Largest),
        }
    }

    pub fn add_event(&mut self, name: &str, spec: &str) {
        self.events.insert(name.into(), unplaced(Specs::One(spec.into())));
    }

    /// Its events on a machine that has the tags for which `is` holds, or why it has none there.
    pub fn events_for(&self, is: &dyn Fn(&str) -> bool) -> Result<IndexMap<&str, &Spanned<Specs>>, String> {
        if !applies(&self.chips, is) {
            let chips: Vec<&str> = self.chips.iter().map(|chip| chip.get_ref().as_str()).collect();
            return Err(format!("it is for other chips ({})", chips.join(", ")));
        }
        let variants = || self.variants.iter().filter(|variant| applies(&variant.chips, is));
        match variants().find_map(|variant| variant.unavailable.clone()) {
            Some(reason) => Err(reason),
            None => Ok(self
                .events
                .iter()
                .chain(variants().flat_map(|v| &v.events))
                .map(|(name, specs)| (name.as_str(), specs))
                .collect()),
        }
    }

    pub fn notes_for(&self, is: &dyn Fn(&str) -> bool) -> Vec<String> {
        self.variants
            .iter()
            .filter(|variant| applies(&variant.chips, is))
            .filter_map(|variant| variant.note.clone())
            .collect()
    }

    pub fn metrics_for<'a>(&'a self, is: &'a dyn Fn(&str) -> bool) -> impl Iterator<Item = &'a Metric> {
        self.metrics.iter().filter(|metric| applies(&metric.chips, is))
    }

    pub fn to_toml(&self) -> String {
        toml::to_string(self).expect("a preset is plain data")
    }
}

fn applies(tags: &Tags, is: &dyn Fn(&str) -> bool) -> bool {
    tags.is_empty() || tags.iter().any(|tag| is(&tag.get_ref().to_ascii_lowercase()))
}
