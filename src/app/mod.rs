//! The dashboard's state machine. [`update`] is pure: it changes the state, and returns what is to
//! be done as values.

mod areas;
mod heat;
mod help;
mod keys;
mod picker;
mod slot_panel;
mod state;
mod travel;
mod update;
mod view;

use std::sync::Arc;
use std::time::Duration;

pub use areas::Areas;
pub use heat::HeatMap;
pub use help::HELP_WIDTH;
pub use keys::Key;
pub use picker::{Choice, Entry, Picker};
pub use slot_panel::SlotLine;
pub use state::{Overlay, Replay, State};
pub use update::update;
pub use view::{Line, MARK, Trail, View, top};

use crate::model::{Cue, Interval, Message, Mode, Plan};

pub enum Input {
    Stream(Message),
    Key(Key),
    Paste(String),
    Resize(u16, u16),
    /// The presets, each with the reason why it cannot be counted, as far as that has been looked
    /// into.
    Presets(Vec<Entry>),
    Events(Vec<Entry>),
    /// The last lines of the command's output.
    Output(Vec<String>),
    /// The file that is being recorded to, if any.
    Recording(Option<String>),
    /// The answer to an effect.
    Say(String),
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
    Interval(Duration),
    Mark(String),
    ToggleRecording {
        now: u64,
    },
    Inspect {
        cpu: u32,
        live: bool,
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

/// How much of the screen is out of date.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Redraw {
    #[default]
    Nothing,
    Values,
    /// The values, and the chart has one more column.
    Sample,
    All,
}

#[derive(Debug, Default)]
pub struct Outcome {
    pub redraw: Redraw,
    pub effects: Vec<Effect>,
    /// A sample that history no longer needs.
    pub spare: Option<Interval>,
}

impl Outcome {
    fn need(&mut self, redraw: Redraw) {
        self.redraw = if (self.redraw, redraw) == (Redraw::Sample, Redraw::Sample) {
            Redraw::All
        } else {
            self.redraw.max(redraw)
        };
    }
}
