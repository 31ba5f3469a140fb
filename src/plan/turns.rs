//! Packs events into turns that each fit the slots.

/// Events that must be counted together: a metric's operands, or one event for its own sake.
#[derive(Clone, Debug)]
pub(super) struct Want {
    pub events: Vec<u16>,
    /// It gets no turn of its own.
    pub spare: bool,
}

fn joined(turn: &[u16], more: &[u16]) -> Vec<u16> {
    turn.iter().chain(more.iter().filter(|event| !turn.contains(event))).copied().collect()
}

/// Every turn holds `base`. Each want goes into the first turn with room, or a new one; slots that are then left
/// over repeat what they can, so that fewer values wait.
pub(super) fn pack(base: &[u16], wants: &[Want], fits: impl Fn(&[u16]) -> bool) -> Vec<Vec<u16>> {
    if !fits(base) {
        return Vec::new();
    }
    let mut turns = vec![base.to_vec()];
    let add = |turn: &mut Vec<u16>, want: &Want| {
        Some(joined(turn, &want.events)).filter(|wider| fits(wider)).map(|wider| *turn = wider)
    };
    for want in wants.iter().filter(|want| !want.spare) {
        let present = turns.iter().any(|turn| want.events.iter().all(|event| turn.contains(event)));
        if !present && !turns.iter_mut().any(|turn| add(turn, want).is_some()) {
            let mut turn = base.to_vec();
            turns.extend(add(&mut turn, want).map(|()| turn));
        }
    }
    for want in wants.iter().filter(|want| want.spare).chain(wants) {
        for turn in &mut turns {
            add(turn, want);
        }
    }
    turns
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_headline_is_in_every_turn_and_spares_open_none() {
        let want = |events: &[u16], spare| Want { events: events.to_vec(), spare };
        let wants = [want(&[0, 2], false), want(&[3], true), want(&[1, 4], false), want(&[5, 6], false)];
        assert_eq!(pack(&[0, 1], &wants, |turn| turn.len() <= 3), [[0, 1, 2], [0, 1, 4]]);
        assert_eq!(pack(&[0, 1], &wants, |turn| turn.len() <= 4), [[0, 1, 2, 4], [0, 1, 5, 6]]);
        assert!(pack(&[0, 1], &wants, |turn| turn.len() <= 1).is_empty());
    }
}
