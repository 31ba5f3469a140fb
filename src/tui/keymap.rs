//! The one table of keys. It makes the dispatch, the help and the footer.

use super::Key;
use Action as A;
use Key::{Char, Control, Function};

/// Where a binding holds. Several contexts are active at once, and the first that has a key wins.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Context {
    Help,
    Picker,
    /// A line of text is being typed.
    Prompt,
    Cores,
    Processes,
    Slots,
    Following,
    /// There is no slot panel.
    NoSlots,
    Live,
    Replay,
    /// Nothing lies over the panels.
    Panels,
    Always,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Movement {
    Up,
    Down,
    PageUp,
    PageDown,
    First,
    Last,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    Back,
    Forward,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Quit,
    Suspend,
    Help,
    Move(Movement),
    Confirm,
    Back,
    Erase,
    EraseAll,

    /// The preset with this index among the common ones.
    Preset(usize),
    CyclePreset(Direction),
    FindPreset,
    AddEvent,
    Release,
    Mode,
    SwapScope,
    Unfollow,
    Interval(Direction),
    Mark,
    Record,

    FocusProcesses,
    FocusSlots,
    Sort,
    Group,
    ToggleMap,
    ToggleMapColour,
    ScrollColumns(Direction),
    Filter,
    ToggleThreads,
    ClearSlot,
    WatchSlot,
    SavePreset,

    ToggleTotals,
    ZeroTotals,
    Pause,
    Step(Direction),
    Speed(Direction),
    GoToMark(Direction),
    Skip(Direction),
}

/// Keys that the help explains together.
pub struct Binding {
    pub context: Context,
    pub keys: &'static [(Key, Action)],
    /// The keys as they are shown, and what they do. Without `help`, the help leaves it out.
    pub label: &'static str,
    pub help: &'static str,
    /// Its word in the footer, if it has a place there.
    pub hint: &'static str,
}

const fn bind(
    context: Context,
    label: &'static str,
    hint: &'static str,
    help: &'static str,
    keys: &'static [(Key, Action)],
) -> Binding {
    Binding {
        context,
        keys,
        label,
        help,
        hint,
    }
}

const MOVES: &[(Key, Action)] = &[
    (Key::Up, A::Move(Movement::Up)),
    (Key::Down, A::Move(Movement::Down)),
    (Char('k'), A::Move(Movement::Up)),
    (Char('j'), A::Move(Movement::Down)),
    (Key::PageUp, A::Move(Movement::PageUp)),
    (Key::PageDown, A::Move(Movement::PageDown)),
    (Key::Home, A::Move(Movement::First)),
    (Key::End, A::Move(Movement::Last)),
];

/// In the order of the footer, which drops the last ones of each context first.
#[rustfmt::skip]
pub const BINDINGS: &[Binding] = {
    use Context::*;
    use Direction::{Back, Forward};
    use Key::{BackTab, Backspace, Delete, Enter, Escape, Left, Right, Tab};
    &[
        bind(Help, "↑↓", "scroll", "", MOVES),
        bind(Help, "Esc", "close", "", &[
            (Escape, A::Back), (Enter, A::Back), (Char('?'), A::Back), (Char('h'), A::Back),
            (Function(1), A::Back),
        ]),
        bind(Help, "q", "quit", "", &[(Char('q'), A::Quit)]),
        bind(Picker, "↑↓", "select", "", MOVES),
        bind(Prompt, "Enter", "confirm", "", &[(Enter, A::Confirm)]),
        bind(Prompt, "Esc", "cancel", "", &[(Escape, A::Back)]),
        bind(Prompt, "Ctrl-U", "erase", "", &[(Control('u'), A::EraseAll), (Backspace, A::Erase)]),

        bind(Processes, "↑↓", "select", "select a process", MOVES),
        bind(Processes, "Enter", "follow", "follow it as the target", &[(Enter, A::Confirm)]),
        bind(Processes, "Esc", "back", "go back", &[(Escape, A::Back)]),
        bind(Processes, "/", "filter", "filter by name or pid", &[(Char('/'), A::Filter)]),
        bind(Processes, "o", "sort", "sort by the next column", &[(Char('o'), A::Sort)]),
        bind(Processes, "H", "threads", "threads or processes", &[(Char('H'), A::ToggleThreads)]),

        bind(Slots, "↑↓", "slot", "select a slot", MOVES),
        bind(Slots, "Enter", "edit", "put an event into it", &[(Enter, A::Confirm)]),
        bind(Slots, "x", "clear", "clear it", &[
            (Char('x'), A::ClearSlot), (Delete, A::ClearSlot), (Backspace, A::ClearSlot),
        ]),
        bind(Slots, "w", "watch", "watch another program's slot", &[(Char('w'), A::WatchSlot)]),
        bind(Slots, "S", "save", "save the events as a preset", &[(Char('S'), A::SavePreset)]),
        bind(Slots, "Esc", "back", "go back", &[(Escape, A::Back), (Char('s'), A::Back)]),

        bind(Following, "Esc", "unfollow", "", &[(Escape, A::Unfollow)]),

        bind(Panels, "1-9", "", "the first nine presets", &[
            (Char('1'), A::Preset(0)), (Char('2'), A::Preset(1)), (Char('3'), A::Preset(2)),
            (Char('4'), A::Preset(3)), (Char('5'), A::Preset(4)), (Char('6'), A::Preset(5)),
            (Char('7'), A::Preset(6)), (Char('8'), A::Preset(7)), (Char('9'), A::Preset(8)),
        ]),
        bind(Panels, "←→", "preset", "previous, next preset; also Tab", &[
            (Left, A::CyclePreset(Back)), (Right, A::CyclePreset(Forward)),
            (BackTab, A::CyclePreset(Back)), (Tab, A::CyclePreset(Forward)),
        ]),
        bind(Panels, "p", "", "search the presets", &[
            (Char('p'), A::FindPreset), (Char('/'), A::FindPreset),
        ]),
        bind(Panels, "w", "who", "focus the processes", &[(Char('w'), A::FocusProcesses)]),
        bind(Cores, "↑↓", "core", "select a row; also j and k", MOVES),
        bind(NoSlots, "s", "", "", &[(Char('s'), A::AddEvent)]),
        bind(Live, "s", "slots", "focus the slots, or add an event", &[(Char('s'), A::FocusSlots)]),
        bind(Panels, "space", "pause", "pause the view", &[(Char(' '), A::Pause)]),
        bind(Replay, "{}", "mark", "go to a mark", &[
            (Char('{'), A::GoToMark(Back)), (Char('}'), A::GoToMark(Forward)),
        ]),
        bind(Replay, "+-", "speed", "faster, slower", &[
            (Char('+'), A::Speed(Forward)), (Char('='), A::Speed(Forward)),
            (Char('-'), A::Speed(Back)),
        ]),
        bind(Replay, ",.", "skip", "skip a tenth", &[
            (Char(','), A::Skip(Back)), (Char('.'), A::Skip(Forward)),
        ]),
        bind(Live, "m", "mark", "set a mark", &[(Char('m'), A::Mark)]),
        bind(Panels, "t", "totals", "totals or rates", &[(Char('t'), A::ToggleTotals)]),
        bind(Panels, "z", "", "zero the totals", &[(Char('z'), A::ZeroTotals)]),
        bind(Panels, "[]", "step", "step through history", &[
            (Char('['), A::Step(Back)), (Char(']'), A::Step(Forward)),
        ]),
        bind(Panels, "g", "group", "group the CPUs", &[(Char('g'), A::Group)]),
        bind(Panels, "o", "sort", "sort by the next column", &[(Char('o'), A::Sort)]),
        bind(Panels, "v", "", "heat map or table", &[(Char('v'), A::ToggleMap)]),
        bind(Panels, "c", "", "map usage or the headline", &[(Char('c'), A::ToggleMapColour)]),
        bind(Panels, "<>", "", "bring in other columns", &[
            (Char('<'), A::ScrollColumns(Back)), (Char('>'), A::ScrollColumns(Forward)),
        ]),
        bind(Live, "+-", "interval", "longer, shorter interval", &[
            (Char('+'), A::Interval(Forward)), (Char('='), A::Interval(Forward)),
            (Char('-'), A::Interval(Back)),
        ]),
        bind(Live, "R", "record", "start or stop a recording", &[(Char('R'), A::Record)]),
        bind(Live, "u", "", "user+kernel, user, kernel", &[(Char('u'), A::Mode)]),
        bind(Live, "a", "", "count the CPUs or the target", &[(Char('a'), A::SwapScope)]),
        bind(Live, "0", "", "release every slot", &[(Char('0'), A::Release)]),
        bind(Panels, "?", "help", "this help; also F1", &[
            (Char('?'), A::Help), (Char('h'), A::Help), (Function(1), A::Help),
        ]),
        bind(Panels, "q", "quit", "quit; also F10 and Ctrl-C", &[(Char('q'), A::Quit)]),
        bind(Always, "Ctrl-C", "", "", &[
            (Control('c'), A::Quit), (Control('\\'), A::Quit), (Function(10), A::Quit),
        ]),
        bind(Always, "Ctrl-Z", "", "release and suspend", &[(Control('z'), A::Suspend)]),
    ]
};

impl Binding {
    /// That of its first key.
    pub fn action(&self) -> Action {
        self.keys[0].1
    }
}

pub fn action_of(key: Key, contexts: &[Context]) -> Option<Action> {
    for &context in contexts {
        let bindings = BINDINGS.iter().filter(|own| own.context == context);
        for &(bound, action) in bindings.flat_map(|binding| binding.keys) {
            if bound == key {
                return Some(action);
            }
        }
    }
    None
}

/// The bindings that hold in these contexts, without those whose first key another one has taken.
pub fn active(contexts: &[Context]) -> impl Iterator<Item = &'static Binding> {
    BINDINGS.iter().filter(move |binding| {
        let (key, _) = binding.keys[0];
        let position = contexts.iter().position(|&own| own == binding.context);
        position.is_some_and(|position| action_of(key, &contexts[..position]).is_none())
    })
}

impl Movement {
    /// The place that it leads to among `count`, of which a page shows `page`.
    pub fn from(self, place: usize, page: usize, count: usize) -> usize {
        let last = count.saturating_sub(1);
        let wanted = match self {
            Self::Up => place.saturating_sub(1),
            Self::Down => place + 1,
            Self::PageUp => place.saturating_sub(page),
            Self::PageDown => place + page,
            Self::First => 0,
            Self::Last => last,
        };
        wanted.min(last)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_context_has_a_key_twice_and_the_focused_panel_wins() {
        for binding in BINDINGS {
            for &(key, action) in binding.keys {
                assert_eq!(action_of(key, &[binding.context]), Some(action), "{key:?}");
            }
        }
        let w_in = |focus| action_of(Char('w'), &[focus, Context::Panels]);
        assert_eq!(w_in(Context::Cores), Some(A::FocusProcesses));
        assert_eq!(w_in(Context::Slots), Some(A::WatchSlot));
    }
}
