//! Reads a recording back into messages. It trusts nothing: every size is bounded, and every index checked.

use std::collections::HashMap;
use std::io::BufRead;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};
use flate2::Crc;

use super::lines::Lines;
use super::{FORMAT, Flaw, Kind, Line};
use crate::metrics::Scheme;
use crate::model::{Exit, Header, Mark, Message, Plan, Sample};
use crate::text::MAX_CPU;

/// The most that the plans may take in memory, by estimate.
const MAX_PLAN_BYTES: usize = 96 << 20;
/// Ten years.
const MAX_SECONDS: f64 = 3.2e8;

/// A file may hold several recordings, one after another. They are read as one stream, in which each goes on from the
/// time at which the last one ended, and has plans, and so totals, of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Part {
    start_time: u64,
    first_plan: u32,
}

/// A place at which a new reader can begin.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Bookmark {
    pub offset: u64,
    part: Part,
}

pub struct Reader<R> {
    lines: Lines<R>,
    line_number: u64,
    /// The last place at which the header and the plans were repeated.
    pub bookmark: Bookmark,
    /// Known at the end.
    pub flaw: Option<Flaw>,
    part: Part,
    /// When the part's recording was started, by its own header.
    part_started_us: u64,
    /// Of the part's lines so far. `None` if reading began in its middle.
    checksum: Option<Crc>,
    header: Option<Arc<Header>>,
    plans: HashMap<u32, Arc<Plan>>,
    plan_bytes: usize,
    counting: Vec<u32>,
    time: u64,
    has_ended: bool,
}

fn nanoseconds(seconds: Option<f64>) -> anyhow::Result<u64> {
    let seconds =
        seconds.filter(|seconds| (0.0..MAX_SECONDS).contains(seconds)).context("a time is missing or out of range")?;
    Ok((seconds * 1e6).round() as u64 * 1000)
}

impl<R: BufRead> Reader<R> {
    pub fn new(input: R) -> Self {
        Self::resume(input, Bookmark::default())
    }

    /// `input` starts at the bookmark's offset.
    pub fn resume(input: R, bookmark: Bookmark) -> Self {
        Self {
            lines: Lines::new(input),
            line_number: 0,
            bookmark,
            flaw: None,
            part: bookmark.part,
            part_started_us: 0,
            checksum: (bookmark.offset == 0).then(Crc::new),
            header: None,
            plans: HashMap::new(),
            plan_bytes: 0,
            counting: Vec::new(),
            time: 0,
            has_ended: false,
        }
    }

    /// The next message; `End` at the end, however it came.
    pub fn read(&mut self) -> anyhow::Result<Message> {
        loop {
            self.line_number += 1;
            match self.read_line() {
                Ok(Some(message)) => return Ok(message),
                Ok(None) => {}
                Err(error) if error.is::<Unreadable>() => return Err(error),
                Err(error) if self.header.is_none() => {
                    bail!("not a k10top recording ({error}); make one with --record")
                }
                Err(error) => {
                    bail!("the recording is damaged at line {} ({error}); use another copy", self.line_number)
                }
            }
        }
    }

    /// `None` for a line that has nothing new.
    fn read_line(&mut self) -> anyhow::Result<Option<Message>> {
        if !self.lines.advance()? {
            ensure!(self.header.is_some(), "it is empty, or cut short before its first line");
            if self.lines.is_cut || !self.has_ended {
                self.flaw.get_or_insert(Flaw::CutShort);
            }
            return Ok(Some(Message::End));
        }
        if self.lines.line().is_empty() {
            return Ok(None);
        }
        match self.parse() {
            Err(_) if self.lines.may_be_fragment && self.header.is_some() => {
                self.lines.is_cut = true;
                Ok(None)
            }
            parsed => parsed,
        }
    }

    fn parse(&mut self) -> anyhow::Result<Option<Message>> {
        if self.header.is_none() || self.has_ended {
            // A later format may change all but this field.
            #[derive(serde::Deserialize)]
            struct Version {
                format: u32,
            }
            let format = serde_json::from_slice::<Version>(self.lines.line())?.format;
            ensure!(format <= FORMAT, Unreadable::Newer(format));
        }
        let line: Line = serde_json::from_slice(self.lines.line())?;
        ensure!(
            line.kind == Kind::Header || (self.header.is_some() && !self.has_ended),
            "it does not start with a header"
        );
        let missing = || anyhow!("a field is missing");
        let message = match line.kind {
            Kind::Header => self.admit_header(line.header.ok_or_else(missing)?)?.map(Message::Header),
            Kind::Plan => self.admit_plan(line.definition.ok_or_else(missing)?)?.map(Message::Plan),
            Kind::Counting => self.admit_counting(&line.plans.ok_or_else(missing)?)?.map(Message::Counting),
            Kind::Sample => Some(Message::Sample(self.admit_sample(Sample {
                plan: self.plan_id(line.plan.ok_or_else(missing)?),
                time: self.time_in_stream(line.time)?,
                interval: nanoseconds(line.interval)?,
                readings: line.readings.ok_or_else(missing)?.into_owned(),
                counts: line.counts.ok_or_else(missing)?.into_owned(),
                busy: line.busy.ok_or_else(missing)?.into_owned(),
                own: line.own.unwrap_or_default(),
            })?)),
            Kind::Mark => {
                let text = line.text.ok_or_else(missing)?.chars().take(Mark::MAX_CHARS).collect();
                Some(Message::Mark(Mark { time: self.time_in_stream(line.time)?, text }))
            }
            Kind::Exit => {
                let status = line.status.ok_or_else(missing)?;
                Some(Message::Exit(Exit { time: self.time_in_stream(line.time)?, status }))
            }
            Kind::End => {
                self.admit_end(line.checksum);
                None
            }
        };
        if let Some(checksum) = &mut self.checksum {
            checksum.update(self.lines.line());
        }
        Ok(message)
    }

    fn plan_id(&self, id_in_part: u32) -> u32 {
        self.part.first_plan.saturating_add(id_in_part)
    }

    fn time_in_stream(&self, seconds: Option<f64>) -> anyhow::Result<u64> {
        let time = self.part.start_time + nanoseconds(seconds)?;
        ensure!((time as f64) < 1e9 * MAX_SECONDS, "a time is out of range");
        Ok(time)
    }

    fn admit_end(&mut self, stated: Option<u32>) {
        self.has_ended = true;
        // gzip has a checksum of its own, which stays true when someone edits a recording and packs it again.
        if let (Some(stated), Some(found)) = (stated, &self.checksum)
            && self.lines.is_plain
            && stated != found.sum()
        {
            self.flaw = Some(Flaw::Altered);
        }
    }

    fn admit_counting(&mut self, ids_in_part: &[u32]) -> anyhow::Result<Option<Vec<u32>>> {
        let plans: Vec<u32> = ids_in_part.iter().map(|&id| self.plan_id(id)).collect();
        ensure!(plans.iter().all(|plan| self.plans.contains_key(plan)), "a plan is used before it is defined");
        if plans == self.counting {
            return Ok(None);
        }
        self.counting.clone_from(&plans);
        Ok(Some(plans))
    }

    fn start_part(&mut self) {
        if !self.has_ended {
            self.flaw.get_or_insert(Flaw::CutShort);
        }
        let first_plan = self.plans.keys().max().map_or(self.part.first_plan, |last| last.saturating_add(1));
        self.part = Part { start_time: self.time.max(self.part.start_time), first_plan };
        self.checksum = Some(Crc::new());
        self.has_ended = false;
    }

    fn admit_header(&mut self, mut header: Arc<Header>) -> anyhow::Result<Option<Arc<Header>>> {
        let ids = |header: &Header| header.machine.cpus.iter().map(|cpu| cpu.id).collect::<Vec<_>>();
        let own = ids(&header);
        ensure!(
            own.is_sorted_by(|a, b| a < b) && own.last().is_some_and(|&id| id <= MAX_CPU),
            "its list of CPUs is unsound"
        );
        ensure!(
            header.machine.cpus.iter().all(|cpu| matches!(cpu.kind, None | Some('P' | 'E'))),
            "a CPU is of no known kind"
        );
        ensure!(header.started_us < 1 << 57, "its date is out of range");
        if let Some(earlier) = &self.header {
            let is_another_recording = self.has_ended || header.started_us != self.part_started_us;
            let is_same_machine =
                earlier.machine.chip == header.machine.chip && earlier.machine.cpus == header.machine.cpus;
            ensure!(is_same_machine || !is_another_recording, Unreadable::OtherCpus);
            ensure!(ids(earlier) == own, "its list of CPUs changes");
            // The first recording decides how all are printed.
            Arc::make_mut(&mut header).by = earlier.by;
            Arc::make_mut(&mut header).timestamps = earlier.timestamps;
            if is_another_recording {
                self.start_part();
            }
        }
        self.part_started_us = header.started_us;
        // So that the start and a time in the stream still add up to the wall-clock time.
        Arc::make_mut(&mut header).started_us = header.started_us.saturating_sub(self.part.start_time / 1000);
        let is_repeated = self.header.as_ref() == Some(&header);
        // A header that only tells of a new CPU's topology is not followed by the plans.
        if is_repeated || self.part != self.bookmark.part {
            self.bookmark = Bookmark { offset: self.lines.offset, part: self.part };
        }
        self.header = Some(header.clone());
        Ok((!is_repeated).then_some(header))
    }

    fn admit_plan(&mut self, mut plan: Arc<Plan>) -> anyhow::Result<Option<Arc<Plan>>> {
        Arc::make_mut(&mut plan).id = self.plan_id(plan.id);
        let header = self.header.clone().unwrap_or_default();
        let earlier = self.plans.get(&plan.id);
        if earlier == Some(&plan) {
            return Ok(None);
        }
        let groups = earlier.map_or(&[][..], |earlier| &earlier.groups);
        let kept = groups.len() <= plan.groups.len()
            && groups.iter().zip(&plan.groups).all(|(old, new)| old.events == new.events);
        ensure!(
            kept && earlier.is_none_or(|earlier| earlier.events.len() == plan.events.len()),
            "a plan changes its events"
        );
        self.plan_bytes += match earlier {
            Some(_) => 400 * (plan.groups.len() - groups.len()),
            None => 4 * self.lines.line().len() + 400 * header.machine.cpus.len() + (16 << 10),
        };
        ensure!(self.plan_bytes < MAX_PLAN_BYTES, "it has too many plans");
        Scheme::new(header, plan.clone()).map_err(anyhow::Error::msg)?;
        self.plans.insert(plan.id, plan.clone());
        Ok(Some(plan))
    }

    fn admit_sample(&mut self, sample: Sample) -> anyhow::Result<Sample> {
        let plan = self.plans.get(&sample.plan).context("a plan is used before it is defined")?;
        let widths = sample
            .readings
            .iter()
            .map(|reading| plan.groups.get(reading.group as usize).map(|group| group.events.len()));
        let cpus = self.header.as_ref().map(|header| header.machine.cpus.len());
        ensure!(
            widths.sum::<Option<usize>>() == Some(sample.counts.len()) && cpus == Some(sample.busy.len()),
            "a sample does not match its plan"
        );
        ensure!(std::mem::replace(&mut self.time, sample.time) < sample.time, "time runs backwards");
        Ok(sample)
    }
}

/// The file is sound, and cannot be read for another reason.
#[derive(Debug, thiserror::Error)]
enum Unreadable {
    #[error("the recording has format {0}, and this k10top reads up to format {FORMAT}; use a newer k10top")]
    Newer(u32),
    #[error("another recording follows in this file, and it is of other CPUs; replay the two one by one")]
    OtherCpus,
}
