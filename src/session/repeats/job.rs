//! A command that is to be repeated.

use std::ffi::OsString;

use crate::cli::UsageError;
use crate::session::launch::quote;

pub struct Job {
    /// What the results call it.
    pub name: String,
    pub words: Vec<OsString>,
}

impl Job {
    pub fn of_words(words: &[OsString]) -> Self {
        Self {
            name: quote(words),
            words: words.to_vec(),
        }
    }

    pub fn through_shell(command: &str) -> Self {
        Self {
            name: command.into(),
            words: ["sh", "-c", command].map(OsString::from).into(),
        }
    }

    /// Splits it into words as sh would. It refuses all else that a shell would do with it.
    pub fn split(command: &str) -> Result<Self, UsageError> {
        let words = shell_words::split(command)
            .map_err(|error| UsageError(format!("cannot split `{command}`: {error}")))?;
        let Some(first) = words.first() else {
            return Err(UsageError::new("a command is empty; give each in quotes"));
        };
        if let Some(sign) = shell_syntax(command.trim()).or(is_assignment(first).then_some('=')) {
            return Err(UsageError(format!(
                "`{command}` has an unquoted {sign:?}, and commands run without a shell; add \
                 --shell, or quote it"
            )));
        }
        Ok(Self {
            name: command.into(),
            words: words.into_iter().map(OsString::from).collect(),
        })
    }
}

fn is_assignment(word: &str) -> bool {
    word.split_once('=')
        .is_some_and(|(name, _)| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
}

/// Stands for a character that quotes or a backslash have made plain.
const QUOTED: char = '"';

/// The command with all that is quoted blanked out. `$` and backticks keep their meaning between
/// double quotes.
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
        let between = |open, close| {
            let (_, rest) = word.split_once(open)?;
            let (inside, _) = rest.split_once(close)?;
            Some(inside)
        };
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
            assert!(Job::split(plain).is_ok(), "{plain}");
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
            assert!(
                Job::split(shell).is_err_and(|error| error.to_string().contains("--shell")),
                "{shell}"
            );
        }
    }
}
