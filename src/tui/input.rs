//! What goes into the screen, and what it asks to be done.

use std::sync::Arc;
use std::time::Duration;

use ratatui::layout::Position;

use crate::model::{Cue, Message, Mode, Nanos, Plan};

pub enum Input {
    Stream(Message),
    Key(Key),
    Mouse(Mouse),
    Paste(String),
    Resize(u16, u16),
    /// The presets, as far as they have been looked into.
    Presets(Vec<Entry>),
    Events(Vec<Entry>),
    /// The last lines of the command's output.
    Output(Vec<String>),
    /// Whether a recording is being made.
    Recording(bool),
    /// Whether a process of the table is followed as the target.
    Following(bool),
    /// The answer to an effect.
    Say(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Key {
    Char(char),
    Control(char),
    Function(u8),
    Up,
    Down,
    Left,
    Right,
    PageUp,
    PageDown,
    Home,
    End,
    Tab,
    BackTab,
    Enter,
    Escape,
    Backspace,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mouse {
    Click(Position),
    WheelUp(Position),
    WheelDown(Position),
}

/// A preset or an event that can be chosen.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Entry {
    pub name: String,
    pub about: String,
    pub obstacle: Option<Obstacle>,
}

/// Why a preset cannot be counted here.
#[derive(Clone, Debug, PartialEq)]
pub struct Obstacle {
    pub reason: String,
    /// Another user could count it.
    pub is_denial: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    Quit,
    Suspend,
    Preset(String),
    /// The next or the previous preset that can be counted.
    Cycle {
        forward: bool,
    },
    Release,
    Mode(Mode),
    /// Count the CPUs in place of the target, or the other way.
    SwapScope,
    /// Make the process with this pid the target.
    Follow(i32),
    Unfollow,
    /// Whether the processes are to be counted whatever it costs.
    FullDetail(bool),
    Interval(Duration),
    Mark(String),
    ToggleRecording {
        now: Nanos,
    },
    /// Read this CPU's slots after each swap or, if `is_live`, at each tick.
    Inspect {
        cpu: u32,
        is_live: bool,
    },
    /// Answer with all presets and events.
    List,
    /// Count what `plan` does, less one event and with another.
    Edit {
        plan: Arc<Plan>,
        remove: Option<String>,
        add: Option<String>,
    },
    Save {
        plan: Arc<Plan>,
        name: String,
    },
    Cue(Cue),
}
