//! A line of a recording, as it is stored. Times are in seconds.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::{Busy, Header, Overhead, Plan, PlanId, Reading, Tasks};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum LineKind {
    Header,
    Plan,
    Counting,
    /// An interval.
    Sample,
    Mark,
    Exit,
    #[default]
    End,
}

/// Any line. One flat struct parses several times faster than an enum that is tagged by a field.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct RecordedLine<'a> {
    #[serde(rename = "type")]
    pub kind: LineKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub format: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header: Option<Arc<Header>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub definition: Option<Arc<Plan>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plans: Option<Vec<PlanId>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<PlanId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub readings: Option<Cow<'a, [Reading]>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counts: Option<Cow<'a, [u64]>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub busy: Option<Cow<'a, [Busy]>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub own: Option<Overhead>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tasks: Option<Arc<Tasks>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u8>,
    /// The CRC-32 of all earlier lines, without their ends. It vouches for a recording that has
    /// been gunzipped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checksum: Option<u32>,
}

impl RecordedLine<'_> {
    /// A line with no field but its type.
    pub fn of(kind: LineKind) -> Self {
        Self {
            kind,
            ..Self::default()
        }
    }
}
