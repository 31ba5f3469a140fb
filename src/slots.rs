//! Gives events slots: a bipartite matching, since first fit fails sets that do fit family 15h's
//! wiring.

/// A set of slots, one bit each.
pub type Mask = u32;

/// The slots from 0 up to `count`.
pub fn first(count: u8) -> Mask {
    (1 << count) - 1
}

fn contains(mask: Mask, slot: u8) -> bool {
    mask >> slot & 1 == 1
}

pub fn numbers(mask: Mask) -> impl DoubleEndedIterator<Item = u8> {
    (0..Mask::BITS as u8).filter(move |&slot| contains(mask, slot))
}

/// What an event asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Need {
    /// The slots that are wired to it.
    pub wired: Mask,
    /// It takes an even slot and the one after it.
    pub pair: bool,
    /// Slots in which someone else already counts the identical event. They are available, though
    /// not free.
    pub shared: Mask,
}

impl Need {
    pub const ANY_SLOT: Self = Self {
        wired: Mask::MAX,
        pair: false,
        shared: 0,
    };
}

/// The indices of needs that compete for too few slots, in rising order.
pub type Competing = Vec<usize>;

/// A slot for each need. `free` lists the free slots, most preferred first; a shared slot is better
/// than any.
pub fn assign(needs: &[Need], free: &[u8]) -> Result<Vec<u8>, Competing> {
    let mut slots = vec![0; needs.len()];
    place_pairs(needs, 0, free, &mut slots)?;
    Ok(slots)
}

/// Places the pairs from the need `from` on, and then all single events. There are at most three
/// places for a pair, so each is tried.
fn place_pairs(
    needs: &[Need],
    from: usize,
    free: &[u8],
    slots: &mut [u8],
) -> Result<(), Competing> {
    let Some(index) = (from..needs.len()).find(|&index| needs[index].pair) else {
        return place_singles(needs, free, slots);
    };
    let mut competing = Vec::new();
    for &slot in free {
        if slot % 2 == 0 && contains(needs[index].wired, slot) && free.contains(&(slot + 1)) {
            slots[index] = slot;
            let rest: Vec<u8> = free
                .iter()
                .copied()
                .filter(|&other| other != slot && other != slot + 1)
                .collect();
            match place_pairs(needs, index + 1, &rest, slots) {
                Ok(()) => return Ok(()),
                Err(others) => competing = others,
            }
        }
    }
    competing.push(index);
    competing.sort_unstable();
    Err(competing)
}

fn place_singles(needs: &[Need], free: &[u8], slots: &mut [u8]) -> Result<(), Competing> {
    let mut matching = Matching {
        needs,
        free,
        holders: [None; Mask::BITS as usize],
        tried: 0,
    };
    for index in (0..needs.len()).filter(|&index| !needs[index].pair) {
        matching.tried = 0;
        if !matching.place(index) {
            let mut competing: Competing = numbers(matching.tried)
                .filter_map(|slot| matching.holder(slot))
                .collect();
            competing.push(index);
            competing.sort_unstable();
            return Err(competing);
        }
    }
    for (slot, holder) in (0..).zip(matching.holders) {
        if let Some(index) = holder {
            slots[index] = slot;
        }
    }
    Ok(())
}

/// Kuhn's algorithm: a need that finds all its slots held moves one of the holders elsewhere.
struct Matching<'a> {
    needs: &'a [Need],
    free: &'a [u8],
    /// By slot: the index of the need that has it.
    holders: [Option<usize>; Mask::BITS as usize],
    /// The slots whose holders have been asked to move for the need that is being placed.
    tried: Mask,
}

impl Matching<'_> {
    fn holder(&self, slot: u8) -> Option<usize> {
        self.holders[usize::from(slot)]
    }

    fn place(&mut self, index: usize) -> bool {
        let need = self.needs[index];
        let free = self.free;
        let choices = || {
            numbers(need.shared)
                .chain(free.iter().copied())
                .filter(move |&slot| contains(need.wired, slot))
        };
        let empty = choices().find(|&slot| self.holder(slot).is_none());
        let Some(slot) = empty.or_else(|| choices().find(|&slot| self.vacate(slot))) else {
            return false;
        };
        self.holders[usize::from(slot)] = Some(index);
        true
    }

    fn vacate(&mut self, slot: u8) -> bool {
        if contains(self.tried, slot) {
            return false;
        }
        self.tried |= 1 << slot;
        self.holder(slot).is_some_and(|holder| self.place(holder))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn needs(masks: &[Mask]) -> Vec<Need> {
        masks
            .iter()
            .map(|&wired| Need {
                wired,
                ..Need::default()
            })
            .collect()
    }

    #[test]
    fn fits_what_first_fit_cannot() {
        assert_eq!(
            assign(&needs(&[0x3F, 0x07, 0x07, 0x07]), &[0, 1, 2, 3, 4, 5]).unwrap()[0],
            3
        );
        assert_eq!(
            assign(&needs(&[0x3F, 0x3F, 0x38, 0x08]), &[5, 4, 3, 2, 1, 0]).unwrap()[3],
            3
        );
    }

    #[test]
    fn names_only_the_events_that_compete() {
        assert_eq!(
            assign(&needs(&[0x38, 0x07, 0x07, 0x07]), &[1, 2, 3, 4, 5]),
            Err(vec![1, 2, 3])
        );
    }

    #[test]
    fn prefers_a_shared_slot_and_then_the_order_given() {
        let shared = Need {
            wired: 0xF,
            shared: 0b10,
            pair: false,
        };
        assert_eq!(
            assign(&[needs(&[0xF])[0], shared], &[3, 2, 0]),
            Ok(vec![3, 1])
        );
    }
}
