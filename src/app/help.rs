//! The text of the help: the keys, and what each column and sign on the screen means.

use super::State;
use crate::model::Status;
use crate::text::wrap;

const KEYS: &[(&str, &str)] = &[
    ("1-9", "the first nine presets"),
    ("← → Tab", "previous, next preset"),
    ("p", "search all presets"),
    ("0", "release every slot"),
    ("↑ ↓ j k", "select a row"),
    ("s", "focus the slot panel"),
    ("g  o", "group rows; sort them"),
    ("v  c", "heat map or table; its colour"),
    ("< >", "scroll the columns"),
    ("t  z", "totals or rates; zero them"),
    ("space", "pause the view"),
    ("[ ]", "step through history"),
    ("+ -", "interval, or replay speed"),
    ("{ } , .", "replay: to a mark; skip"),
    ("u", "user+kernel, user, kernel"),
    ("a", "count the CPUs or the target"),
    ("m  R", "set a mark; record"),
    ("q  Ctrl-Z", "quit; release and suspend"),
];

/// The widest that the help gets, inside its border.
pub const HELP_WIDTH: u16 = 96;

impl State {
    /// Each line's bold start, and its rest.
    pub fn help(&self) -> Vec<(String, String)> {
        let width = usize::from(self.size.0.saturating_sub(4).clamp(30, HELP_WIDTH));
        let mut lines = Vec::new();
        let mut entry =
            |term: &str, text: &str| {
                let indent = if term.is_empty() {
                    0
                } else {
                    13.max(term.chars().count() + 1).min(width / 2)
                };
                let texts = if text.is_empty() {
                    vec![String::new()]
                } else {
                    wrap(text, width - indent)
                };
                lines.extend(texts.into_iter().enumerate().map(|(at, text)| {
                    (format!("{:indent$}", if at == 0 { term } else { "" }), text)
                }));
            };
        if let Some(compiled) = self.shown_totals().map(|totals| &totals.compiled) {
            entry(
                &compiled.plan.preset,
                &format!("{}. {}", compiled.plan.title, compiled.plan.about),
            );
            entry("", "");
            for column in &compiled.columns {
                entry(
                    &column.label,
                    &format!(
                        "{}{}{} = {}",
                        column.about,
                        if column.about.is_empty() { "" } else { ": " },
                        column.name,
                        column.formula
                    ),
                );
            }
            compiled
                .plan
                .notes
                .iter()
                .for_each(|note| entry("note", note));
            entry("", "");
        }
        self.hint.iter().for_each(|hint| entry("more", hint));
        entry("–", "missing; the table's lower edge says why");
        entry(
            "~  *",
            &format!(
                "{}; {}",
                Status::Scaled.meaning(),
                Status::Partial.meaning()
            ),
        );
        entry("dimmed", "counted in an earlier turn");
        entry("~ at a slot", "inferred: its register was not read");
        entry("", "");
        let key = |(keys, does): &(&str, &str)| format!("{keys:10}{does:30}");
        let keys = KEYS.chunks(if width >= 76 { 2 } else { 1 }).map(|pair| {
            (
                String::new(),
                pair.iter()
                    .map(key)
                    .collect::<String>()
                    .trim_end()
                    .to_owned(),
            )
        });
        lines.extend(keys);
        lines
    }
}
