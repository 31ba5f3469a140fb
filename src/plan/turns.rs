//! Packs events into turns that each fit the slots.

use crate::model::EventId;

/// Events that must be counted together: a metric's operands, or one event for its own sake.
#[derive(Clone, Debug)]
pub(super) struct Want {
    pub events: Vec<EventId>,
    /// It only uses slots that are left over, and gets no turn of its own.
    pub is_spare: bool,
}

impl Want {
    pub fn single(event: EventId) -> Self {
        Self {
            events: vec![event],
            is_spare: false,
        }
    }

    fn is_met_by(&self, turn: &[EventId]) -> bool {
        self.events.iter().all(|event| turn.contains(event))
    }

    /// Adds its events to the turn if they fit, and tells whether they did.
    fn join(&self, turn: &mut Vec<EventId>, fits: impl Fn(&[EventId]) -> bool) -> bool {
        let mut wider = turn.clone();
        wider.extend(self.events.iter().filter(|event| !turn.contains(event)));
        if !fits(&wider) {
            return false;
        }
        *turn = wider;
        true
    }
}

/// Each want goes into the first turn that has slots for it, or into a new one. There is no turn if
/// `in_every_turn` does not fit.
pub(super) fn pack(
    in_every_turn: &[EventId],
    wants: &[Want],
    fits: impl Fn(&[EventId]) -> bool,
) -> Vec<Vec<EventId>> {
    if !fits(in_every_turn) {
        return Vec::new();
    }
    let mut turns = vec![in_every_turn.to_vec()];
    for want in wants.iter().filter(|want| !want.is_spare) {
        if turns.iter().any(|turn| want.is_met_by(turn))
            || turns.iter_mut().any(|turn| want.join(turn, &fits))
        {
            continue;
        }
        let mut new_turn = in_every_turn.to_vec();
        if want.join(&mut new_turn, &fits) {
            turns.push(new_turn);
        }
    }
    // Slots that are left over go to the spare wants first. Then they repeat what they can, so that
    // fewer values wait.
    for want in wants.iter().filter(|want| want.is_spare).chain(wants) {
        for turn in &mut turns {
            want.join(turn, &fits);
        }
    }
    turns
}

#[cfg(test)]
mod tests {
    use super::*;

    fn events(numbers: &[u16]) -> Vec<EventId> {
        numbers.iter().copied().map(EventId).collect()
    }

    #[test]
    fn the_headline_is_in_every_turn_and_spares_open_none() {
        let want = |numbers: &[u16], is_spare| Want {
            events: events(numbers),
            is_spare,
        };
        let wants = [
            want(&[0, 2], false),
            want(&[3], true),
            want(&[1, 4], false),
            want(&[5, 6], false),
        ];
        let with_slots = |slots| pack(&events(&[0, 1]), &wants, |turn| turn.len() <= slots);
        assert_eq!(with_slots(3), [events(&[0, 1, 2]), events(&[0, 1, 4])]);
        assert_eq!(
            with_slots(4),
            [events(&[0, 1, 2, 4]), events(&[0, 1, 5, 6])]
        );
        assert!(with_slots(1).is_empty());
    }
}
