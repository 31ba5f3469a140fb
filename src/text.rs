//! Numbers, lists and other people's text, made fit to print.

use std::borrow::Cow;
use std::fmt::Write;

use unicode_truncate::UnicodeTruncateStr;
use unicode_width::UnicodeWidthStr;

/// The highest CPU number that a list may name. Linux itself stops at 8192 CPUs.
pub const MAX_CPU: u32 = 8191;

/// `text` with everything that could steer a terminal spelled out, as in `\u{1b}`.
pub fn plain(text: &str) -> Cow<'_, str> {
    let steers =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(steers) {
        return text.into();
    }
    let mut safe = String::new();
    for c in text.chars() {
        if steers(c) {
            safe.extend(c.escape_default())
        } else {
            safe.push(c)
        }
    }
    safe.into()
}

/// As `plain`, in at most `width` columns. Text that is cut off ends in `…`.
pub fn fit(text: &str, width: u16) -> String {
    // Terminals disagree on whether the sign for half a character takes a column.
    let mut text = plain(text).replace(char::REPLACEMENT_CHARACTER, "?");
    if text.width() > width.into() {
        let (kept, _) = text.unicode_truncate(width.saturating_sub(1).into());
        text.truncate(kept.len());
        if width > 0 {
            text.push('…');
        }
    }
    text
}

/// Appends `value` with a fixed number of decimals. This runs for every cell of every frame, where
/// `core::fmt`'s exact float printing would be the largest cost.
pub fn push_fixed(out: &mut String, value: f64, decimals: u32) {
    let unit = 10u64.pow(decimals);
    let scaled = (value.abs() * unit as f64 + 0.5) as u64;
    let mut digits = itoa::Buffer::new();
    if value < 0.0 && scaled > 0 {
        out.push('-');
    }
    out.push_str(digits.format(scaled / unit));
    if decimals > 0 {
        out.push('.');
        // The added 1 keeps the leading zeros, and is cut off again.
        out.push_str(&digits.format(unit + scaled % unit)[1..]);
    }
}

/// Appends `value` to three significant digits, with a suffix for powers of 1000: `2.37G`.
pub fn push_short(out: &mut String, mut value: f64) {
    let mut suffixes = "kMGTPE".chars();
    let mut suffix = None;
    while value.abs() >= 999.5 {
        suffix = suffixes.next();
        if suffix.is_none() {
            return out.push_str(">1e21");
        }
        value /= 1000.0;
    }
    let decimals = match value.abs() {
        0.0 | 99.95.. => 0,
        9.995.. => 1,
        0.0995.. => 2,
        0.0005.. => 3,
        _ => return out.push_str("<.001"),
    };
    push_fixed(out, value, decimals);
    out.extend(suffix);
}

pub fn short(value: f64) -> String {
    let mut out = String::new();
    push_short(&mut out, value);
    out
}

pub fn is_percentage(name: &str) -> bool {
    name == "usage" || name.ends_with("_pct")
}

/// As `short`, without the zeros that end its decimals: `1.5k`.
pub fn round_figure(value: f64) -> String {
    let figure = short(value);
    let digits = figure.trim_end_matches(char::is_alphabetic);
    format!("{}{}", trim_zeros(digits), &figure[digits.len()..])
}

/// Appends a metric's value in the form that its name implies.
pub fn push_metric(out: &mut String, name: &str, value: f64) {
    if is_percentage(name) && value.abs() < 1e5 {
        let decimals = if value.abs() < 99.95 { 1 } else { 0 };
        push_fixed(out, value, decimals);
        out.push('%');
    } else {
        push_short(out, value);
    }
}

pub fn metric(name: &str, value: f64) -> String {
    let mut out = String::new();
    push_metric(&mut out, name, value);
    out
}

/// The next of 1, 1.5, 2, 3, 5, 7, 10, 15… at or above `value`, for the top of a scale.
pub fn round_up(value: f64) -> f64 {
    if value <= 1e-9 {
        return 1.0;
    }
    let power_of_ten = (-9..30)
        .map(|power| 10f64.powi(power))
        .find(|unit| value <= unit * 10.001)
        .unwrap_or(value);
    for step in [1.0, 1.5, 2.0, 3.0, 5.0, 7.0, 10.0] {
        let top = step * power_of_ten;
        if value <= top * 1.0001 {
            return top;
        }
    }
    value
}

/// Appends a length of time: `250ms`, `12.5s`, `3:07`, `1:02:03`.
pub fn push_time(out: &mut String, seconds: f64) {
    let whole = seconds as u64;
    // Writing to a string cannot fail.
    let _ = match seconds {
        ..0.000_999_5 => write!(out, "{}us", (seconds * 1e6).round()),
        ..0.9995 => write!(out, "{}ms", trim_zeros(&short(seconds * 1e3))),
        ..120.0 => write!(out, "{}s", trim_zeros(&short(seconds))),
        ..3600.0 => write!(out, "{}:{:02}", whole / 60, whole % 60),
        _ => write!(
            out,
            "{}:{:02}:{:02}",
            whole / 3600,
            whole / 60 % 60,
            whole % 60
        ),
    };
}

fn trim_zeros(number: &str) -> &str {
    if number.contains('.') {
        number.trim_end_matches('0').trim_end_matches('.')
    } else {
        number
    }
}

pub fn time(seconds: f64) -> String {
    let mut out = String::new();
    push_time(&mut out, seconds);
    out
}

/// Reads a list in the kernel's form, `0-3,8`, into ascending numbers.
pub fn parse_list(text: &str) -> Result<Vec<u32>, String> {
    let mut numbers = std::collections::BTreeSet::new();
    for item in text
        .split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty())
    {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        match (first.trim().parse::<u32>(), last.trim().parse::<u32>()) {
            (Ok(first), Ok(last)) if first <= last && last <= MAX_CPU => {
                numbers.extend(first..=last)
            }
            _ => {
                return Err(format!(
                    "'{item}' is no CPU or rising range up to {MAX_CPU}; write a list such as 0-3,8"
                ));
            }
        }
    }
    Ok(numbers.into_iter().collect())
}

/// Writes ascending numbers in the kernel's form.
pub fn list(numbers: &[u32]) -> String {
    let runs = numbers.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(",")
}

/// `; did you mean 'x'?` for the name that `wrong` is a slip or the start of, or nothing. A name
/// that is merely alike is usually something else, and would mislead.
pub fn suggestion<S: AsRef<str>>(wrong: &str, names: impl IntoIterator<Item = S>) -> String {
    const MAX_LENGTH: usize = 300;
    const MIN_PREFIX: usize = 3;
    if wrong.len() > MAX_LENGTH {
        return String::new();
    }
    let wrong = normal_spelling(wrong);
    let allowed_slips = (wrong.len() / 3).min(2);
    let mut nearest: Option<(usize, S)> = None;
    for name in names {
        let spelling = normal_spelling(name.as_ref());
        let slips = strsim::osa_distance(&wrong, &spelling);
        let is_start = wrong.len() >= MIN_PREFIX && spelling.starts_with(&wrong);
        let is_nearest = nearest.as_ref().is_none_or(|&(fewest, _)| slips < fewest);
        if (slips <= allowed_slips || is_start) && is_nearest {
            nearest = Some((slips, name));
        }
    }
    match nearest {
        Some((_, name)) => did_you_mean(name.as_ref()),
        None => String::new(),
    }
}

pub fn did_you_mean(name: &str) -> String {
    format!("; did you mean '{name}'?")
}

/// In lower case, and with `-` for each sign that tools put between words.
pub fn normal_spelling(name: &str) -> String {
    name.trim().to_lowercase().replace(['_', '.', ' '], "-")
}

/// Whether every word of `query` occurs in one of `fields`, in any letter case.
pub fn matches(query: &str, fields: &[&str]) -> bool {
    let text = fields.join("\n").to_lowercase();
    query
        .to_lowercase()
        .split_whitespace()
        .all(|word| text.contains(word))
}

/// Breaks `text` at spaces into lines of at most `width` characters.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.chars().count() + 1 + word.chars().count() <= width => {
                line.extend([" ", word])
            }
            _ => {
                let letters: Vec<char> = word.chars().collect();
                lines.extend(letters.chunks(width.max(1)).map(String::from_iter));
            }
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_three_digits_and_never_round_to_zero() {
        let cases = [
            (0.0, "0"),
            (0.0001, "<.001"),
            (0.0213, "0.021"),
            (1.5, "1.50"),
            (21.44, "21.4"),
        ];
        for (value, text) in
            cases
                .into_iter()
                .chain([(999.6, "1.00k"), (2.37e9, "2.37G"), (-5e3, "-5.00k")])
        {
            assert_eq!(short(value), text);
        }
        assert_eq!(metric("ic_hit_pct", 98.24), "98.2%");
        assert_eq!(
            [time(0.5), time(12.5), time(3723.0)],
            ["500ms", "12.5s", "1:02:03"]
        );
    }

    #[test]
    fn lists_round_trip_and_refuse_nonsense() {
        assert_eq!(list(&parse_list(" 8, 0-3,2\n").unwrap()), "0-3,8");
        for bad in ["3-1", "x", "0-4000000000", "-1"] {
            assert!(parse_list(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(plain("é\x1b[2J\u{9b}\n"), "é\\u{1b}[2J\\u{9b}\\n");
    }
}
