//! The searchable list of presets and events.

use crate::text;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Entry {
    pub name: String,
    pub about: String,
    /// Why it cannot be counted here.
    pub obstacle: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Choice {
    Preset(Entry),
    Event(Entry),
}

#[derive(Debug, Default)]
pub struct Picker {
    pub query: String,
    pub choices: Vec<Choice>,
    pub cursor: usize,
    /// The slot that is being edited, and the event that it holds. Without one, only presets are
    /// offered.
    pub slot: Option<(u8, Option<String>)>,
}

impl Picker {
    /// What follows a colon is flags for the chosen event, as in `dc_acc:cmask=2:u`. Text that
    /// names nothing in the list is offered as typed, for raw codes.
    pub(super) fn search(&mut self, presets: &[Entry], events: &[Entry]) {
        let query = self.query.trim();
        let (words, flags) = query.split_at(query.find(':').unwrap_or(query.len()));
        let found = |entries: &[Entry]| {
            let mut found: Vec<Entry> = entries
                .iter()
                .filter(|entry| text::matches(words, &[&entry.name, &entry.about]))
                .cloned()
                .collect();
            found.sort_by_key(|entry| {
                (
                    !entry.name.eq_ignore_ascii_case(words),
                    !text::matches(words, &[&entry.name]),
                )
            });
            found
        };
        self.choices = found(presets)
            .into_iter()
            .filter(|_| flags.is_empty())
            .map(Choice::Preset)
            .collect();
        if self.slot.is_some() {
            let events = found(events);
            let exact = events
                .first()
                .filter(|first| first.name.eq_ignore_ascii_case(words))
                .is_some();
            let typed = (!words.is_empty() && !exact && !words.contains(' ')).then(|| Entry {
                name: words.into(),
                about: "as typed".into(),
                obstacle: None,
            });
            let is_code = words.contains('/')
                || words
                    .strip_prefix('r')
                    .is_some_and(|digits| digits.starts_with(|c: char| c.is_ascii_digit()));
            let (first, last) = if is_code {
                (typed, None)
            } else {
                (None, typed)
            };
            let events = first.into_iter().chain(events).chain(last).map(|event| {
                Choice::Event(Entry {
                    name: event.name + flags,
                    ..event
                })
            });
            let presets = self.choices.len();
            self.choices.extend(events);
            self.cursor = if (exact || is_code)
                && !self.choices.first().is_some_and(
                    |first| matches!(first, Choice::Preset(preset) if preset.name == words),
                ) {
                presets
            } else {
                0
            };
        } else {
            self.cursor = 0;
        }
    }
}
