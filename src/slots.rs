//! Gives events slots: a bipartite matching, since first fit fails sets that do fit family 15h's wiring.

/// A set of slots, one bit each.
pub type Mask = u32;

pub fn first(count: u8) -> Mask {
    (1 << count) - 1
}

pub fn numbers(mask: Mask) -> impl DoubleEndedIterator<Item = u8> {
    (0..Mask::BITS as u8).filter(move |slot| mask >> slot & 1 == 1)
}

/// What an event asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Need {
    /// The slots that are wired to it.
    pub wired: Mask,
    /// It takes an even slot and the one after it.
    pub pair: bool,
    /// Slots in which someone else already counts the identical event. They are available, though not free.
    pub shared: Mask,
}

/// A slot for each need. `free` lists the free slots, most preferred first; a shared slot is better than any.
///
/// The error is a set of needs that compete for too few slots.
pub fn assign(needs: &[Need], free: &[u8]) -> Result<Vec<u8>, Vec<usize>> {
    let mut slots = vec![0; needs.len()];
    place_pairs(needs, 0, free, &mut slots).map(|()| slots)
}

/// A pair is no matching problem, but there are at most three places for one, so each is tried.
fn place_pairs(needs: &[Need], from: usize, free: &[u8], slots: &mut [u8]) -> Result<(), Vec<usize>> {
    let Some(index) = (from..needs.len()).find(|&index| needs[index].pair) else {
        return match_singles(needs, free, slots);
    };
    let mut competing = Vec::new();
    for &slot in free {
        if slot % 2 == 0 && needs[index].wired >> slot & 1 == 1 && free.contains(&(slot + 1)) {
            slots[index] = slot;
            let rest: Vec<u8> = free.iter().copied().filter(|other| other / 2 != slot / 2).collect();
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

fn match_singles(needs: &[Need], free: &[u8], slots: &mut [u8]) -> Result<(), Vec<usize>> {
    let mut holders = [None; Mask::BITS as usize];
    for index in (0..needs.len()).filter(|&index| !needs[index].pair) {
        let mut visited = 0;
        if !augment(needs, free, index, &mut holders, &mut visited) {
            let mut competing: Vec<usize> = numbers(visited).filter_map(|slot| holders[usize::from(slot)]).collect();
            competing.push(index);
            competing.sort_unstable();
            return Err(competing);
        }
    }
    for (slot, holder) in (0..).zip(holders) {
        holder.into_iter().for_each(|index| slots[index] = slot);
    }
    Ok(())
}

fn augment(needs: &[Need], free: &[u8], index: usize, holders: &mut [Option<usize>], visited: &mut Mask) -> bool {
    let need = needs[index];
    let choices = || numbers(need.shared).chain(free.iter().copied()).filter(move |slot| need.wired >> slot & 1 == 1);
    let found = choices().find(|&slot| holders[usize::from(slot)].is_none()).or_else(|| {
        choices().find(|&slot| {
            let fresh = *visited >> slot & 1 == 0;
            *visited |= 1 << slot;
            fresh && holders[usize::from(slot)].is_some_and(|other| augment(needs, free, other, holders, visited))
        })
    });
    found.inspect(|&slot| holders[usize::from(slot)] = Some(index)).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn needs(masks: &[Mask]) -> Vec<Need> {
        masks.iter().map(|&wired| Need { wired, ..Need::default() }).collect()
    }

    #[test]
    fn fits_what_first_fit_cannot() {
        assert_eq!(assign(&needs(&[0x3F, 0x07, 0x07, 0x07]), &[0, 1, 2, 3, 4, 5]).unwrap()[0], 3);
        assert_eq!(assign(&needs(&[0x3F, 0x3F, 0x38, 0x08]), &[5, 4, 3, 2, 1, 0]).unwrap()[3], 3);
    }

    #[test]
    fn names_only_the_events_that_compete() {
        assert_eq!(assign(&needs(&[0x38, 0x07, 0x07, 0x07]), &[1, 2, 3, 4, 5]), Err(vec![1, 2, 3]));
    }

    #[test]
    fn prefers_a_shared_slot_and_then_the_order_given() {
        let shared = Need { wired: 0xF, shared: 0b10, pair: false };
        assert_eq!(assign(&[needs(&[0xF])[0], shared], &[3, 2, 0]), Ok(vec![3, 1]));
    }
}
