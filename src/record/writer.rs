//! Appends the stream to a recording. Each sample is flushed, so a killed run loses none.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use flate2::write::GzEncoder;
use flate2::{Compression, Crc};

use super::{FORMAT, Kind, Line};
use crate::model::{Header, Message, seconds};

/// A new gzip member starts after this many samples, and repeats all that a reader needs to begin there.
const SAMPLES_PER_MEMBER: u32 = 300;

pub struct Recorder<W: Write> {
    /// `None` after the end.
    member: Option<GzEncoder<BufWriter<W>>>,
    samples: u32,
    /// The time in the stream that is 0 in the recording.
    origin: u64,
    /// The latest header, each plan, and what is counting, as lines and in that order.
    preamble: BTreeMap<(u8, u32), Vec<u8>>,
    line: Vec<u8>,
    checksum: Crc,
}

impl<W: Write> Recorder<W> {
    pub fn new(out: W, origin: u64) -> Self {
        let member = Some(GzEncoder::new(BufWriter::new(out), Compression::fast()));
        Self { member, samples: 0, origin, preamble: BTreeMap::new(), line: Vec::new(), checksum: Crc::new() }
    }

    pub fn write(&mut self, message: &Message) -> io::Result<()> {
        let (line, repeated) = match message {
            Message::Header(header) => (
                Line {
                    kind: Kind::Header,
                    format: Some(FORMAT),
                    header: Some(Arc::new(Header {
                        started_us: header.started_us + self.origin / 1000,
                        ..Header::clone(header)
                    })),
                    ..Line::default()
                },
                Some((0, 0)),
            ),
            Message::Plan(plan) => {
                (Line { kind: Kind::Plan, definition: Some(plan.clone()), ..Line::default() }, Some((1, plan.id)))
            }
            Message::Counting(plans) => {
                (Line { kind: Kind::Counting, plans: Some(plans.clone()), ..Line::default() }, Some((2, 0)))
            }
            Message::Sample(sample) => {
                self.make_room()?;
                let line = Line {
                    kind: Kind::Sample,
                    time: Some(seconds(sample.time - self.origin)),
                    interval: Some(seconds(sample.interval)),
                    plan: Some(sample.plan),
                    readings: Some((&sample.readings).into()),
                    counts: Some((&sample.counts).into()),
                    busy: Some((&sample.busy).into()),
                    own: Some(sample.own),
                    ..Line::default()
                };
                (line, None)
            }
            Message::Mark(mark) => (
                Line {
                    kind: Kind::Mark,
                    time: Some(seconds(mark.time.saturating_sub(self.origin))),
                    text: Some(mark.text.clone()),
                    ..Line::default()
                },
                None,
            ),
            Message::Exit(exit) => {
                let time = Some(seconds(exit.time.saturating_sub(self.origin)));
                (Line { kind: Kind::Exit, time, status: Some(exit.status), ..Line::default() }, None)
            }
            Message::End => (Line { kind: Kind::End, checksum: Some(self.checksum.sum()), ..Line::default() }, None),
            _ => return Ok(()),
        };
        self.line.clear();
        serde_json::to_writer(&mut self.line, &line)?;
        self.checksum.update(&self.line);
        self.line.push(b'\n');
        if let Some(key) = repeated {
            self.preamble.insert(key, self.line.clone());
        }
        let Some(member) = &mut self.member else { return Ok(()) };
        member.write_all(&self.line)?;
        match self.member.take_if(|_| line.kind == Kind::End) {
            Some(last) => last.finish()?.flush(),
            None => self.member.iter_mut().try_for_each(Write::flush),
        }
    }

    fn make_room(&mut self) -> io::Result<()> {
        if let Some(full) = self.member.take_if(|_| self.samples == SAMPLES_PER_MEMBER) {
            let member = self.member.insert(GzEncoder::new(full.finish()?, Compression::fast()));
            for line in self.preamble.values() {
                self.checksum.update(line.trim_ascii_end());
                member.write_all(line)?;
            }
            self.samples = 0;
        }
        self.samples += 1;
        Ok(())
    }
}
