//! The one way in which a watch ends. It loses nothing that can be written, and takes a bounded
//! time once the user has asked for it.

use std::io;
use std::sync::Arc;

use super::launch::Ending;
use super::{Signals, exit};
use crate::host::clock::Clock;
use crate::host::poll::WaitSet;
use crate::model::{MILLISECOND, Nanos, SECOND};
use crate::output::stderr::say_unless_stalled;
use crate::stream::{Consumers, Ended, Purpose};

/// How long an output may stand still once the user has asked for the end.
const PATIENCE_WHEN_ASKED: Nanos = 2 * SECOND;
/// How long the reader of a recording may stand still at any other end. Nobody is watching it, as
/// they would a pager.
const PATIENCE_WITH_RECORDING: Nanos = 5 * SECOND;
const BETWEEN_LOOKS: Nanos = 100 * MILLISECOND;

/// Why a watch or a replay ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Departure {
    /// By a key, a signal or a hang-up.
    Asked,
    /// There is nothing more to watch.
    Over,
}

/// A watch whose counting and command have ended. Its consumers may still be writing.
pub struct StoppedWatch {
    pub ending: Option<Ending>,
    pub consumers: Consumers,
    pub(super) clock: Arc<dyn Clock>,
    pub(super) has_counter_failed: bool,
}

impl StoppedWatch {
    /// Waits until all is written, and gives up on outputs that stand still for too long. A signal
    /// that comes meanwhile asks for the end too. `report` hears of each output that ends.
    pub fn finish_outputs(
        &mut self,
        signals: &Signals,
        mut departure: Departure,
        mut report: impl FnMut(Ended),
    ) -> io::Result<()> {
        let mut alarm = self.clock.alarm()?;
        let mut progress = self.consumers.progress();
        let mut last_progress = self.clock.now();
        while !self.consumers.is_empty() {
            alarm.set(Some(self.clock.now() + BETWEEN_LOOKS));
            let mut sources = WaitSet::default();
            sources.add(signals);
            sources.add(&self.consumers);
            sources.add(&alarm);
            let ready = sources.wait(None);

            for ended in self.consumers.take_ended(&ready) {
                report(ended);
            }
            if self.consumers.progress() != progress {
                progress = self.consumers.progress();
                last_progress = self.clock.now();
            }
            while let Some(caught) = signals.next() {
                if !caught.ends_us {
                    continue;
                }
                // Whoever asks twice wants no more waiting.
                if departure == Departure::Asked {
                    self.give_up(|_| true);
                }
                departure = Departure::Asked;
            }
            let standstill = self.clock.now() - last_progress;
            self.give_up(|purpose| {
                patience(purpose, departure).is_some_and(|patience| standstill >= patience)
            });
        }
        Ok(())
    }

    /// A command's own failure comes before ours.
    pub fn exit_status(&self) -> u8 {
        let has_failed = self.has_counter_failed || self.consumers.has_failed();
        match &self.ending {
            Some(ending) if ending.status != exit::DONE => ending.status,
            Some(_) if has_failed => exit::OWN_FAILURE,
            None if has_failed => exit::FAILURE,
            Some(_) | None => exit::DONE,
        }
    }

    fn give_up(&mut self, which: impl Fn(Purpose) -> bool) {
        for name in self.consumers.abandon(which) {
            say_unless_stalled(format_args!("{name} is not being read, so its end is lost"));
        }
    }
}

/// How long an output may stand still. `None` is for ever.
fn patience(purpose: Purpose, departure: Departure) -> Option<Nanos> {
    match (departure, purpose) {
        (Departure::Asked, _) => Some(PATIENCE_WHEN_ASKED),
        (Departure::Over, Purpose::Recording { has_reader: true }) => Some(PATIENCE_WITH_RECORDING),
        (Departure::Over, Purpose::Recording { has_reader: false } | Purpose::Main) => None,
    }
}
