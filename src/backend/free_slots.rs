//! What a bank of slots has left.

use super::Encoding;
use crate::host::Host;
use crate::model::control::Control;
use crate::slots::{self, Competing, Mask, Need};

/// The slots of one core or unit that our events can use.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct FreeSlots {
    /// Most preferred first.
    pub numbers: Vec<u8>,
    pub shareable: Vec<SharedSlot>,
}

/// A slot of another program, which may be read if it counts the identical event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SharedSlot {
    pub number: u8,
    pub control: Control,
}

impl FreeSlots {
    pub fn of(numbers: impl IntoIterator<Item = u8>) -> Self {
        Self {
            numbers: numbers.into_iter().collect(),
            shareable: Vec::new(),
        }
    }

    /// Of a core on which nobody counts but, perhaps, the watchdog.
    pub fn nominal(host: &Host, is_watchdog_on: bool) -> Self {
        let mut free = Self::of(slots::numbers(host.all_slots()));
        if is_watchdog_on {
            free.numbers.retain(|&slot| slot != host.watchdog_slot());
        }
        // perf fills Intel's fixed counters first, and then the general ones upwards.
        free.numbers.sort_by_key(|&slot| host.is_general_slot(slot));
        free
    }

    pub fn count(&self) -> usize {
        self.numbers.len()
    }

    /// A slot for each event that takes one, or the indices of the events that compete.
    pub fn assign(&self, events: &[Encoding]) -> Result<Vec<Option<u8>>, Competing> {
        let mut needs = Vec::new();
        let mut event_of_need = Vec::new();
        for (index, event) in events.iter().enumerate() {
            if let Some(need) = event.need {
                needs.push(Need {
                    shared: self.counting_the_same(event),
                    ..need
                });
                event_of_need.push(index);
            }
        }
        match slots::assign(&needs, &self.numbers) {
            Ok(assigned) => {
                let mut slots = vec![None; events.len()];
                for (event, slot) in event_of_need.into_iter().zip(assigned) {
                    slots[event] = Some(slot);
                }
                Ok(slots)
            }
            Err(competing) => Err(competing.iter().map(|&need| event_of_need[need]).collect()),
        }
    }

    fn counting_the_same(&self, event: &Encoding) -> Mask {
        let same = self
            .shareable
            .iter()
            .filter(|slot| Some(slot.control) == event.control());
        same.map(|slot| 1 << slot.number).sum()
    }
}
