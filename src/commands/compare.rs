//! `k10top compare`.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::{Context, bail};

use super::run::{measure, print, through_shell};
use super::session::Machinery;
use super::{Usage, keep_apart, say};
use crate::cli::Compare;
use crate::host::caller::as_caller;
use crate::profile::{Job, Profile};

const MAX_BASELINE_BYTES: u64 = 64 << 20;

/// Stands for a character that quotes or a backslash have made plain.
const QUOTED: char = '"';

/// The command with all that is quoted blanked out. `$` and backticks keep their meaning between double quotes.
fn unquoted(command: &str) -> String {
    let mut open_quote = None;
    let mut is_escaped = false;
    let mut bare = String::new();
    for c in command.chars() {
        let mut shown = QUOTED;
        match (open_quote, c) {
            _ if is_escaped => is_escaped = false,
            (None | Some('"'), '\\') => is_escaped = true,
            (None, '\'' | '"') => open_quote = Some(c),
            (None, _) | (Some('"'), '$' | '`') => shown = c,
            (Some(quote), _) if quote == c => open_quote = None,
            (Some(_), _) => {}
        }
        bare.push(shown);
    }
    bare
}

/// The first sign that only a shell would understand.
fn shell_syntax(command: &str) -> Option<char> {
    let bare = unquoted(command);
    if let Some(sign) = bare.chars().find(|&c| "|&;<>()*?$`\n".contains(c)) {
        return Some(sign);
    }
    for (place, word) in bare.split_whitespace().enumerate() {
        let between = |open, close| Some(word.split_once(open)?.1.split_once(close)?.0);
        if word.starts_with(['~', '#']) || (place == 0 && ["!", "{"].contains(&word)) {
            return word.chars().next();
        } else if between('[', ']').is_some() {
            return Some('[');
        } else if between('{', '}').is_some_and(|list| list.contains(',') || list.contains("..")) {
            return Some('{');
        }
    }
    None
}

fn split(command: &str) -> Result<Job, Usage> {
    let words = shell_words::split(command).map_err(|error| Usage(format!("cannot split `{command}`: {error}")))?;
    let first = words.first().ok_or_else(|| Usage("a command is empty; give each in quotes".into()))?;
    let assigns =
        first.split_once('=').is_some_and(|(name, _)| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'));
    match shell_syntax(command.trim()).or(assigns.then_some('=')) {
        Some(sign) => Err(Usage(format!(
            "`{command}` has an unquoted {sign:?}, and commands run without a shell; add --shell, or quote it"
        ))),
        None => Ok(Job { name: command.into(), command: words.into_iter().map(Into::into).collect() }),
    }
}

fn read_baseline(path: &Path) -> anyhow::Result<Profile> {
    let mut text = String::new();
    BufReader::new(as_caller(|| File::open(path))?).take(MAX_BASELINE_BYTES).read_to_string(&mut text)?;
    let mut profile: Profile = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
    profile.results.truncate(1);
    anyhow::ensure!(!profile.results.is_empty(), "it has no results");
    Ok(profile)
}

pub(super) fn run(options: &Compare, machinery: &Machinery) -> anyhow::Result<u8> {
    if options.commands.len() < 2 && options.baseline.is_none() {
        bail!(Usage("compare needs two commands, each in quotes, or one and --baseline".into()));
    } else if options.name.len() > options.commands.len() {
        bail!(Usage("there are more names than commands; give --name once for each".into()));
    }
    let job = |command: &String| if options.shell { Ok(through_shell(command)) } else { split(command) };
    let mut jobs = options.commands.iter().map(job).collect::<Result<Vec<_>, _>>()?;
    jobs.iter_mut().zip(&options.name).for_each(|(job, name)| job.name.clone_from(name));
    keep_apart(options.repeating.output.as_deref(), &Vec::from_iter(options.baseline.as_deref()))?;
    let unusable =
        |path: &Path| format!("cannot use {} as a baseline (make one with `run --format json`)", path.display());
    let baseline =
        options.baseline.as_deref().map(|path| read_baseline(path).with_context(|| unusable(path))).transpose()?;

    let mut profile = measure(&options.repeating, &jobs, machinery)?;
    if let Some(mut baseline) = baseline {
        if (&baseline.chip, baseline.mode) != (&profile.chip, profile.mode) {
            profile.warnings.push(format!(
                "the baseline is from {} ({}), so it may differ for that reason; measure it again here",
                baseline.chip,
                baseline.mode.label()
            ));
        }
        baseline.results[0].command += " (baseline)";
        profile.results.insert(0, baseline.results.remove(0));
        profile.order.iter_mut().for_each(|place| *place += 1);
    }
    profile.compare();
    let (base, others) = (&profile.results[0], &profile.results[1..]);
    let tripped: Vec<String> =
        others.iter().flat_map(|other| options.fail_if.iter().filter_map(|rule| rule.verdict(base, other))).collect();
    let printed = print(&options.repeating, &profile);
    tripped.iter().for_each(say);
    if tripped.is_empty() { printed } else { Ok(3) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_unquoted_shell_syntax_is_refused() {
        for plain in [
            "./a --x=1 'b|c'",
            r#"grep "a;b" \> f"#,
            "echo '$HOME'",
            "git show HEAD~1 a#b '~'",
            "[ -f x ]",
            "find -exec a {} +",
        ] {
            assert!(split(plain).is_ok(), "{plain}");
        }
        for shell in [
            "a | b",
            "a>b",
            "a; b",
            "X=1 a",
            r#"echo "$HOME""#,
            "ls *.rs",
            "ls ~/x",
            "ls a?",
            "ls [ab]",
            "ls a{b,c}",
            "ls #a",
            "! a",
        ] {
            assert!(split(shell).is_err_and(|usage| usage.0.contains("--shell")), "{shell}");
        }
    }
}
