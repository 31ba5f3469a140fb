//! Cuts what a CPU's group counts into stretches, each from one context switch to the next.

/// It works on the words of the group's reads, of which the last counts the switches.
#[derive(Debug)]
pub struct Stretches {
    /// The kernel's number for the event that writes the group's totals at each switch.
    pub event_id: u64,
    /// For each word, the index of the requested event that it belongs to.
    requested: Vec<Option<usize>>,
    /// The words at the end of the last stretch, and at the last read.
    at_cut: Vec<u64>,
    at_read: Vec<u64>,
}

impl Stretches {
    /// The first stretch begins at the read that gave `words`.
    pub fn new(event_id: u64, requested: Vec<Option<usize>>, words: &[u64]) -> Self {
        Self {
            event_id,
            requested,
            at_cut: words.to_vec(),
            at_read: words.to_vec(),
        }
    }

    pub fn note_read(&mut self, words: &[u64]) {
        self.at_read.copy_from_slice(words);
    }

    /// Whether the switch that had these totals came after the last read.
    pub fn is_after_read(&self, words: &[[u8; 8]]) -> bool {
        words.last().map(|&word| u64::from_ne_bytes(word)) > self.at_read.last().copied()
    }

    /// Ends a stretch at a switch, and adds its counts to those of the requested events.
    pub fn cut_at_switch(&mut self, words: &[[u8; 8]], counts: &mut Vec<u64>) {
        let words = words.iter().map(|&word| u64::from_ne_bytes(word));
        cut(&self.requested, &mut self.at_cut, words, counts);
    }

    /// Ends a stretch at the last read.
    pub fn cut_at_read(&mut self, counts: &mut Vec<u64>) {
        let words = self.at_read.iter().copied();
        cut(&self.requested, &mut self.at_cut, words, counts);
    }
}

fn cut(
    requested: &[Option<usize>],
    at_cut: &mut [u64],
    words: impl Iterator<Item = u64>,
    counts: &mut Vec<u64>,
) {
    for ((word, earlier), &requested) in words.zip(at_cut).zip(requested) {
        if let Some(index) = requested {
            counts.resize(counts.len().max(index + 1), 0);
            counts[index] += word.saturating_sub(*earlier);
        }
        // A switch just before the first read has lower totals than that read.
        *earlier = word.max(*earlier);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stretches_add_up_to_what_was_read() {
        // A filler, two summands of the second event, the first event, and the switches.
        let requested = vec![None, Some(1), Some(1), Some(0), None];
        let mut stretches = Stretches::new(1, requested, &[5, 10, 20, 100, 3]);
        let switch = [9u64, 11, 22, 130, 4].map(u64::to_ne_bytes);
        stretches.note_read(&[9, 15, 22, 200, 4]);
        assert!(!stretches.is_after_read(&switch));
        assert!(stretches.is_after_read(&[9u64, 15, 22, 200, 5].map(u64::to_ne_bytes)));

        let [mut first, mut second] = [Vec::new(), Vec::new()];
        stretches.cut_at_switch(&switch, &mut first);
        stretches.cut_at_read(&mut second);
        assert_eq!([first, second], [[30, 3], [70, 4]]);
    }
}
