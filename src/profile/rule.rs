//! `--fail-if 'wall_s>+5%'`: it trips only when the whole 95% interval is past the threshold.

use std::str::FromStr;

use super::Outcome;

#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    text: String,
    metric: String,
    above: bool,
    ratio: f64,
}

impl FromStr for Rule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text.rfind(['<', '>']).and_then(|at| {
            let percent: f64 = text[at + 1..].replace(' ', "").strip_suffix('%')?.parse().ok()?;
            Some((text[..at].trim(), text[at..].starts_with('>'), percent))
                .filter(|parts| !parts.0.is_empty() && percent.is_finite())
        });
        let (metric, above, percent) =
            parts.ok_or("write a metric, > or <, and a change in percent, in quotes: 'wall_s>+5%' or 'ipc<-3%'")?;
        Ok(Self { text: text.into(), metric: metric.into(), above, ratio: 1.0 + percent / 100.0 })
    }
}

impl Rule {
    /// Why the rule trips on `other`, if it does. What was not measured never passes.
    pub fn verdict(&self, base: &Outcome, other: &Outcome) -> Option<String> {
        let (rule, command) = (&self.text, &other.command);
        let names = || other.values().map(|value| value.0);
        let name = names().find(|name| name.eq_ignore_ascii_case(&self.metric)).unwrap_or(&self.metric);
        if base.is_partial(name) || other.is_partial(name) {
            return Some(format!("'{rule}' fails for {command}: {name} is partial, so there is no verdict"));
        }
        let means = base.get(name).zip(other.get(name)).map(|(base, other)| (base.mean, other.mean, other.min));
        let (low, high) = match (other.change.as_ref().and_then(|changes| changes.get(name)), means) {
            (Some(change), _) => (change.low, change.high),
            // Against a base of zero there is no ratio, but the answer is plain.
            (None, Some((0.0, 0.0, _))) => (1.0, 1.0),
            (None, Some((0.0, _, least))) => (if least > 0.0 { f64::INFINITY } else { 0.0 }, f64::INFINITY),
            (None, Some(_)) => {
                return Some(format!("'{rule}' fails for {command}: an interval needs two runs of each; raise -r"));
            }
            (None, None) => {
                let hint = if names().any(|known| known == name) {
                    String::new()
                } else {
                    crate::text::suggestion(name, names())
                };
                return Some(format!("'{rule}' fails for {command}: {name} was not measured on both sides{hint}"));
            }
        };
        let past = if self.above { low > self.ratio } else { high < self.ratio };
        past.then(|| {
            format!(
                "'{rule}' tripped for {command}: {name} changed by {:+.1}% to {:+.1}%",
                100.0 * (low - 1.0),
                100.0 * (high - 1.0)
            )
        })
    }
}
