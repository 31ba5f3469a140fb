//! Recordings: the stream as gzipped JSON Lines. `docs/formats.md` describes the format.

mod lines;
mod player;
mod reader;
mod writer;

use std::borrow::Cow;
use std::sync::Arc;

pub use player::{Player, Reel};
pub use reader::Reader;
use serde::{Deserialize, Serialize};
pub use writer::Recorder;

use crate::model::{Busy, Header, Plan, Reading};

pub const FORMAT: u32 = 2;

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
                "the recording is cut short (its k10top was killed, or still runs); every whole sample is shown"
            }
            Self::Altered => {
                "the recording does not match its checksum, so it was damaged or edited; its values may be wrong"
            }
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Header,
    Plan,
    Counting,
    Sample,
    Mark,
    Exit,
    #[default]
    End,
}

/// Any line. One flat struct parses several times faster than an enum that is tagged by a field.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Line<'a> {
    #[serde(rename = "type")]
    kind: Kind,
    #[serde(skip_serializing_if = "Option::is_none")]
    format: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    header: Option<Arc<Header>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    definition: Option<Arc<Plan>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    plans: Option<Vec<u32>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    interval: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    plan: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    readings: Option<Cow<'a, [Reading]>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    counts: Option<Cow<'a, [u64]>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    busy: Option<Cow<'a, [Busy]>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    own: Option<(u64, u32)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<u8>,
    /// The CRC-32 of all earlier lines, without their ends. It vouches for a recording that has been gunzipped.
    #[serde(skip_serializing_if = "Option::is_none")]
    checksum: Option<u32>,
}
