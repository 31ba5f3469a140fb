//! The syntax of an event, as perf spells it. What a spec means on a chip is decided in `plan`.

use crate::model::Mode;

const MAX_LENGTH: usize = 300;

/// `key=value`, or a bare word: a flag, a unit mask or, between slashes, an event's name.
#[derive(Clone, Debug, PartialEq)]
pub struct Term {
    pub key: String,
    pub value: Option<u64>,
}

impl Term {
    pub fn new(key: &str, value: u64) -> Self {
        Self {
            key: key.into(),
            value: Some(value),
        }
    }

    fn parse(text: &str) -> Result<Self, String> {
        let text = text.to_ascii_lowercase();
        let Some((key, value)) = text.split_once('=') else {
            return Ok(Self {
                key: text,
                value: None,
            });
        };
        let key = key.trim();
        let value = value.trim();
        let number = match value.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16),
            None => value.parse(),
        };
        match number {
            Ok(number) => Ok(Self::new(key, number)),
            Err(_) => Err(format!(
                "{key}={value} is not a number; write it in decimal, or in hex with 0x"
            )),
        }
    }
}

/// What a spec starts with.
#[derive(Clone, Debug, PartialEq)]
pub enum SpecBase {
    /// `ic_misses`, `l2_requests.code.data`
    Name(String),
    /// `r0481`
    Raw(u64),
    /// `cpu/…/`
    Pmu(String),
}

impl SpecBase {
    fn of_word(word: &str) -> Self {
        let word = word.trim().to_ascii_lowercase();
        if let Some(digits) = word.strip_prefix('r')
            && let Ok(code) = u64::from_str_radix(digits.strip_prefix("0x").unwrap_or(digits), 16)
        {
            return Self::Raw(code);
        }
        Self::Name(word)
    }
}

/// An event as the user wrote it, taken apart.
#[derive(Clone, Debug, PartialEq)]
pub struct Spec {
    pub base: SpecBase,
    pub terms: Vec<Term>,
    pub mode: Option<Mode>,
    /// From `name=`.
    pub label: Option<String>,
}

impl Spec {
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text.is_empty() || text.len() > MAX_LENGTH {
            return Err(format!(
                "an event takes 1 to {MAX_LENGTH} characters, such as cycles, r81 or \
                 cpu/event=0x81/"
            ));
        }
        let (base, between_slashes, suffix) = if let Some((pmu, rest)) = text.split_once('/') {
            let (inner, suffix) = rest
                .rsplit_once('/')
                .ok_or("the closing '/' is missing, as in cpu/event=0x81/")?;
            (
                SpecBase::Pmu(pmu.trim().to_ascii_lowercase()),
                inner,
                suffix,
            )
        } else {
            let (word, suffix) = text.split_once(':').unwrap_or((text, ""));
            (SpecBase::of_word(word), "", suffix)
        };
        let mut spec = Self {
            base,
            terms: Vec::new(),
            mode: None,
            label: None,
        };
        for item in between_slashes.split(',').chain(suffix.split(':')) {
            spec.add_item(item.trim())?;
        }
        Ok(spec)
    }

    fn add_item(&mut self, item: &str) -> Result<(), String> {
        if let Some((key, label)) = item.split_once('=')
            && key.trim().eq_ignore_ascii_case("name")
        {
            let label = label.trim().trim_matches(['\'', '"']);
            self.label = (!label.is_empty()).then(|| label.to_owned());
            return Ok(());
        }
        match (item.to_ascii_lowercase().as_str(), self.mode) {
            ("uk" | "ku", _) | ("u", Some(Mode::Kernel)) | ("k", Some(Mode::User)) => {
                self.mode = Some(Mode::All)
            }
            ("u", _) => self.mode = Some(Mode::User),
            ("k", _) => self.mode = Some(Mode::Kernel),
            _ => self.terms.extend(parse_terms(item)?),
        }
        Ok(())
    }

    /// Splits `cycles,cpu/event=1,umask=2/` at the commas that stand outside slashes.
    pub fn split_list(text: &str) -> impl Iterator<Item = &str> {
        let mut is_between_slashes = false;
        let is_boundary = move |c| {
            if c == '/' {
                is_between_slashes = !is_between_slashes;
            }
            c == ',' && !is_between_slashes
        };
        text.split(is_boundary)
            .map(str::trim)
            .filter(|item| !item.is_empty())
    }
}

/// Reads `event=0x3c,umask=1,any`.
pub fn parse_terms(text: &str) -> Result<Vec<Term>, String> {
    text.split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty())
        .map(Term::parse)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_each_spelling() {
        assert_eq!(
            Spec::parse("R0481:u").map(|spec| (spec.base, spec.mode)),
            Ok((SpecBase::Raw(0x481), Some(Mode::User)))
        );
        assert_eq!(
            Spec::parse("ref-cycles").unwrap().base,
            SpecBase::Name("ref-cycles".into())
        );
        let spec = Spec::parse(" CPU/event=0x81, cmask=1,inv,name=Mine/k").unwrap();
        assert_eq!(
            spec.terms,
            [
                Term::new("event", 0x81),
                Term::new("cmask", 1),
                Term {
                    key: "inv".into(),
                    value: None
                }
            ]
        );
        assert_eq!(
            (spec.label.as_deref(), spec.mode),
            (Some("Mine"), Some(Mode::Kernel))
        );
        assert!(Spec::split_list("a, cpu/x=1,y/u,b").eq(["a", "cpu/x=1,y/u", "b"]));
    }
}
