//! The syntax of an event, as perf spells it. What a spec means on a chip is decided in `plan`.

use crate::model::Mode;

const MAX_LENGTH: usize = 300;
/// The letters that perf takes after a colon, as in `cycles:upp`.
const MODIFIERS: &str = "uUkKpPSWDGHI";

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
        for item in between_slashes.split(',') {
            if is_label(item) {
                spec.add_item(item.trim())?;
            } else {
                spec.add_items(item)?;
            }
        }
        spec.add_items(suffix)?;
        Ok(spec)
    }

    fn add_items(&mut self, with_colons: &str) -> Result<(), String> {
        for item in with_colons.split(':') {
            self.add_item(item.trim())?;
        }
        Ok(())
    }

    fn add_item(&mut self, item: &str) -> Result<(), String> {
        if is_label(item) {
            let (_, label) = item.split_once('=').unwrap_or_default();
            let label = label.trim().trim_matches(['\'', '"']);
            self.label = (!label.is_empty()).then(|| label.to_owned());
        } else if item.chars().all(|letter| MODIFIERS.contains(letter)) {
            self.add_modifiers(item)?;
        } else {
            self.terms.extend(parse_terms(item)?);
        }
        Ok(())
    }

    fn add_modifiers(&mut self, letters: &str) -> Result<(), String> {
        for letter in letters.chars() {
            let mode = match letter {
                'u' | 'U' => Mode::User,
                'k' | 'K' => Mode::Kernel,
                'G' | 'H' | 'I' => {
                    return Err(format!(
                        "k10top cannot filter by :{letter}, only by :u and :k; drop it"
                    ));
                }
                // These say how perf samples or schedules an event, and change no count.
                _ => continue,
            };
            let has_the_other = self.mode.is_some_and(|earlier| earlier != mode);
            self.mode = Some(if has_the_other { Mode::All } else { mode });
        }
        Ok(())
    }

    /// Splits the list of an `-e` into groups of specs. `{cycles,instructions}:u` is one group,
    /// whose modifier goes to each spec. Any other spec is a group of its own.
    pub fn split_list(text: &str) -> Result<Vec<Vec<String>>, String> {
        let mut groups = Vec::new();
        for item in split_at_outer_commas(text) {
            let Some(rest) = item.strip_prefix('{') else {
                groups.push(vec![item.to_owned()]);
                continue;
            };
            let (members, modifier) = rest
                .split_once('}')
                .filter(|(members, modifier)| {
                    !members.contains('{') && (modifier.is_empty() || modifier.starts_with(':'))
                })
                .ok_or_else(|| format!("{item}: write a group as {{cycles,instructions}}:u"))?;
            let specs = split_at_outer_commas(members).map(|spec| format!("{spec}{modifier}"));
            groups.push(specs.collect());
        }
        Ok(groups)
    }
}

fn is_label(item: &str) -> bool {
    item.split_once('=')
        .is_some_and(|(key, _)| key.trim().eq_ignore_ascii_case("name"))
}

/// Splits at the commas that stand outside slashes and braces.
fn split_at_outer_commas(text: &str) -> impl Iterator<Item = &str> {
    let mut is_between_slashes = false;
    let mut is_in_braces = false;
    let is_boundary = move |c| {
        match c {
            '/' => is_between_slashes = !is_between_slashes,
            '{' | '}' => is_in_braces = c == '{',
            _ => {}
        }
        c == ',' && !is_between_slashes && !is_in_braces
    };
    text.split(is_boundary)
        .map(str::trim)
        .filter(|item| !item.is_empty())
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
        assert_eq!(
            Spec::split_list("a, cpu/x=1,y/u,{b, c}:k").unwrap(),
            [vec!["a"], vec!["cpu/x=1,y/u"], vec!["b:k", "c:k"]]
        );
        assert!(Spec::split_list("{a,b").is_err());
        for text in [
            "cycles:upp",
            "cycles:P:u",
            "cpu_core/cycles:u/",
            "cpu/cycles/:u",
        ] {
            assert_eq!(Spec::parse(text).unwrap().mode, Some(Mode::User), "{text}");
        }
    }
}
