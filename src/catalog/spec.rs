//! The syntax of an event, as perf spells it. What a spec means on a chip is decided in `plan`.

use crate::model::Mode;

const MAX_LENGTH: usize = 300;

/// `key=value`, or a bare word: a flag, a unit mask or, between slashes, an event's name.
pub type Term = (String, Option<u64>);

#[derive(Clone, Debug, PartialEq)]
pub enum Base {
    /// `ic_misses`, `l2_requests.code.data`
    Name(String),
    /// `r0481`
    Raw(u64),
    /// `cpu/…/`
    Pmu(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Spec {
    pub base: Base,
    pub terms: Vec<Term>,
    pub mode: Option<Mode>,
    /// From `name=`.
    pub label: Option<String>,
}

impl Spec {
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text.is_empty() || text.len() > MAX_LENGTH {
            return Err(format!("an event takes 1 to {MAX_LENGTH} characters, such as cycles, r81 or cpu/event=0x81/"));
        }
        let (base, inner, suffix) = match text.split_once('/') {
            Some((pmu, rest)) => {
                let (inner, suffix) =
                    rest.rsplit_once('/').ok_or("the closing '/' is missing, as in cpu/event=0x81/")?;
                (Base::Pmu(pmu.trim().to_ascii_lowercase()), inner, suffix)
            }
            None => {
                let (name, suffix) = text.split_once(':').unwrap_or((text, ""));
                let name = name.trim().to_ascii_lowercase();
                let digits = name.strip_prefix('r').map(|digits| digits.strip_prefix("0x").unwrap_or(digits));
                let raw = digits.and_then(|digits| u64::from_str_radix(digits, 16).ok());
                (raw.map_or(Base::Name(name), Base::Raw), "", suffix)
            }
        };
        let mut spec = Self { base, terms: Vec::new(), mode: None, label: None };
        for item in inner.split(',').chain(suffix.split(':')).map(str::trim) {
            match (item.to_ascii_lowercase().as_str(), item.split_once('=')) {
                ("u", _) => spec.mode = Some(if spec.mode == Some(Mode::Kernel) { Mode::All } else { Mode::User }),
                ("k", _) => spec.mode = Some(if spec.mode == Some(Mode::User) { Mode::All } else { Mode::Kernel }),
                ("uk" | "ku", _) => spec.mode = Some(Mode::All),
                (_, Some((key, label))) if key.trim().eq_ignore_ascii_case("name") => {
                    spec.label =
                        Some(label.trim().trim_matches(['\'', '"']).to_owned()).filter(|label| !label.is_empty());
                }
                _ => spec.terms.extend(parse_terms(item)?),
            }
        }
        Ok(spec)
    }

    /// Splits `cycles,cpu/event=1,umask=2/` at the commas that stand outside slashes.
    pub fn split_list(text: &str) -> impl Iterator<Item = &str> {
        let mut inside = false;
        let boundary = move |c| {
            inside ^= c == '/';
            c == ',' && !inside
        };
        text.split(boundary).map(str::trim).filter(|item| !item.is_empty())
    }
}

/// Reads `event=0x3c,umask=1,any`.
pub fn parse_terms(text: &str) -> Result<Vec<Term>, String> {
    let term = |item: &str| {
        let item = item.to_ascii_lowercase();
        let Some((key, value)) = item.split_once('=') else { return Ok((item, None)) };
        let (key, value) = (key.trim(), value.trim());
        let number = value.strip_prefix("0x").map_or_else(|| value.parse(), |digits| u64::from_str_radix(digits, 16));
        let number =
            number.map_err(|_| format!("{key}={value} is not a number; write it in decimal, or in hex with 0x"))?;
        Ok((key.to_owned(), Some(number)))
    };
    text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(term).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_each_spelling() {
        assert_eq!(Spec::parse("R0481:u").map(|spec| (spec.base, spec.mode)), Ok((Base::Raw(0x481), Some(Mode::User))));
        assert_eq!(Spec::parse("ref-cycles").unwrap().base, Base::Name("ref-cycles".into()));
        let spec = Spec::parse(" CPU/event=0x81, cmask=1,inv,name=Mine/k").unwrap();
        assert_eq!(spec.terms, [("event".into(), Some(0x81)), ("cmask".into(), Some(1)), ("inv".into(), None)]);
        assert_eq!((spec.label.as_deref(), spec.mode), (Some("Mine"), Some(Mode::Kernel)));
        assert!(Spec::split_list("a, cpu/x=1,y/u,b").eq(["a", "cpu/x=1,y/u", "b"]));
    }
}
