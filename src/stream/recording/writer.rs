//! Appends the stream to a recording. Each line is flushed, so a killed run loses none.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use flate2::write::GzEncoder;
use flate2::{Compression, Crc};

use super::FORMAT;
use super::line::{LineKind, RecordedLine};
use crate::model::{Header, Interval, MICROSECOND, Message, Nanos, PlanId, seconds};

/// A new gzip member starts after this many intervals, and repeats all that a reader needs to begin
/// there.
const INTERVALS_PER_MEMBER: u32 = 300;

/// The lines that each member repeats, in their order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Repeated {
    Header,
    Plan(PlanId),
    Counting,
}

pub struct Recorder<W: Write> {
    /// `None` after the end.
    member: Option<GzEncoder<BufWriter<W>>>,
    intervals_in_member: u32,
    /// The time in the stream that is 0 in the recording.
    origin: Nanos,
    repeated: BTreeMap<Repeated, Vec<u8>>,
    /// The line that was written last.
    text: Vec<u8>,
    checksum: Crc,
}

impl<W: Write> Recorder<W> {
    pub fn new(out: W, origin: Nanos) -> Self {
        Self {
            member: Some(GzEncoder::new(BufWriter::new(out), Compression::fast())),
            intervals_in_member: 0,
            origin,
            repeated: BTreeMap::new(),
            text: Vec::new(),
            checksum: Crc::new(),
        }
    }

    pub fn write(&mut self, message: &Message) -> io::Result<()> {
        match message {
            Message::Header(header) => self.write_header(header),
            Message::Plan(plan) => {
                let line = RecordedLine {
                    definition: Some(plan.clone()),
                    ..RecordedLine::of(LineKind::Plan)
                };
                self.write_repeated(Repeated::Plan(plan.id), &line)
            }
            Message::Counting(plans) => {
                let line = RecordedLine {
                    plans: Some(plans.clone()),
                    ..RecordedLine::of(LineKind::Counting)
                };
                self.write_repeated(Repeated::Counting, &line)
            }
            Message::Interval(interval) => self.write_interval(interval),
            Message::Mark(mark) => self.write_line(&RecordedLine {
                time: Some(self.seconds_in_recording(mark.time)),
                text: Some(mark.text.clone()),
                ..RecordedLine::of(LineKind::Mark)
            }),
            Message::Exit(exit) => self.write_line(&RecordedLine {
                time: Some(self.seconds_in_recording(exit.time)),
                status: Some(exit.status),
                ..RecordedLine::of(LineKind::Exit)
            }),
            Message::End => self.write_end(),
            // These are of the moment, or of streams that are not recorded.
            Message::Registers(_)
            | Message::Processes(_)
            | Message::Notice(_)
            | Message::Run(_)
            | Message::Rewind
            | Message::Timeline(_) => Ok(()),
        }
    }

    fn seconds_in_recording(&self, time: Nanos) -> f64 {
        seconds(time.saturating_sub(self.origin))
    }

    fn write_header(&mut self, header: &Header) -> io::Result<()> {
        let header = Header {
            started_us: header.started_us + self.origin / MICROSECOND,
            ..header.clone()
        };
        let line = RecordedLine {
            format: Some(FORMAT),
            header: Some(Arc::new(header)),
            ..RecordedLine::of(LineKind::Header)
        };
        self.write_repeated(Repeated::Header, &line)
    }

    fn write_interval(&mut self, interval: &Interval) -> io::Result<()> {
        if self.intervals_in_member == INTERVALS_PER_MEMBER {
            self.start_member()?;
        }
        self.intervals_in_member += 1;
        self.write_line(&RecordedLine {
            time: Some(self.seconds_in_recording(interval.end)),
            interval: Some(seconds(interval.length)),
            plan: Some(interval.plan),
            readings: Some((&interval.readings).into()),
            counts: Some((&interval.counts).into()),
            busy: Some((&interval.busy).into()),
            own: Some(interval.overhead),
            tasks: interval.tasks.clone(),
            ..RecordedLine::of(LineKind::Sample)
        })
    }

    fn write_end(&mut self) -> io::Result<()> {
        self.write_line(&RecordedLine {
            checksum: Some(self.checksum.sum()),
            ..RecordedLine::of(LineKind::End)
        })?;
        match self.member.take() {
            Some(last) => last.finish()?.flush(),
            None => Ok(()),
        }
    }

    fn write_repeated(&mut self, which: Repeated, line: &RecordedLine) -> io::Result<()> {
        self.write_line(line)?;
        self.repeated.insert(which, self.text.clone());
        Ok(())
    }

    fn write_line(&mut self, line: &RecordedLine) -> io::Result<()> {
        let Some(member) = &mut self.member else {
            return Ok(());
        };
        self.text.clear();
        serde_json::to_writer(&mut self.text, line)?;
        self.checksum.update(&self.text);
        self.text.push(b'\n');
        member.write_all(&self.text)?;
        member.flush()
    }

    fn start_member(&mut self) -> io::Result<()> {
        let Some(full) = self.member.take() else {
            return Ok(());
        };
        let member = self
            .member
            .insert(GzEncoder::new(full.finish()?, Compression::fast()));
        for line in self.repeated.values() {
            self.checksum.update(line.trim_ascii_end());
            member.write_all(line)?;
        }
        self.intervals_in_member = 0;
        Ok(())
    }
}
