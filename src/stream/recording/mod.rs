//! Recordings: the stream as gzipped JSON Lines. `docs/formats.md` describes the format.

mod index;
mod line;
mod lines;
mod player;
mod reader;
mod writer;

pub use player::{OpenRecording, Player};
pub use reader::Reader;
pub use writer::Recorder;

/// The format that is written. Every earlier one is read too.
pub const FORMAT: u32 = 3;

/// What is wrong with a recording that could be read all the same.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    CutShort,
    Altered,
}

impl Flaw {
    pub fn warning(self) -> &'static str {
        match self {
            Self::CutShort => {
                "the recording is cut short (its k10top was killed, or still runs); every whole \
                 sample is shown"
            }
            Self::Altered => {
                "the recording does not match its checksum, so it was damaged or edited; its \
                 values may be wrong"
            }
        }
    }
}
