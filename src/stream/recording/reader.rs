//! Reads a recording back into messages. It trusts nothing: every size is bounded, and every index
//! checked.

use std::collections::HashMap;
use std::io::BufRead;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};
use flate2::Crc;

use super::line::{LineKind, RecordedLine};
use super::lines::Lines;
use super::{FORMAT, Flaw};
use crate::analysis::CompiledPlan;
use crate::model::{
    Exit, Header, Interval, MICROSECOND, Mark, Message, Nanos, Plan, PlanId, Reading, Stint,
    seconds,
};
use crate::text::MAX_CPU;

/// The most that the plans may take in memory, by estimate.
const MAX_PLAN_BYTES: usize = 96 << 20;
/// The estimates, beside the text of a plan's line.
const BYTES_PER_PLAN: usize = 16 << 10;
const BYTES_PER_GROUP_OR_CPU: usize = 400;
/// A date some 4,500 years on. A later one could overflow.
const MAX_STARTED_US: u64 = 1 << 57;
/// Ten years.
const MAX_SECONDS: f64 = 3.2e8;

/// A file may hold several recordings, one after another. They are read as one stream, in which
/// each goes on from the time at which the last one ended, and has plans, and so totals, of its
/// own.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Part {
    start_time: Nanos,
    /// What is added to the ids of its plans.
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
    plans: HashMap<PlanId, Arc<Plan>>,
    /// The memory that they take, by estimate.
    plan_bytes: usize,
    counting: Vec<PlanId>,
    /// The end of the last interval.
    time: Nanos,
    has_ended: bool,
}

fn nanoseconds(seconds: Option<f64>) -> anyhow::Result<Nanos> {
    let seconds = seconds
        .filter(|seconds| (0.0..MAX_SECONDS).contains(seconds))
        .context("a time is missing or out of range")?;
    Ok((seconds * 1e6).round() as u64 * MICROSECOND)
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
                    bail!(
                        "the recording is damaged at line {} ({error}); use another copy",
                        self.line_number
                    )
                }
            }
        }
    }

    /// `None` for a line that has nothing new.
    fn read_line(&mut self) -> anyhow::Result<Option<Message>> {
        if !self.lines.advance()? {
            ensure!(
                self.header.is_some(),
                "it is empty, or cut short before its first line"
            );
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
        let line: RecordedLine = serde_json::from_slice(self.lines.line())?;
        ensure!(
            line.kind == LineKind::Header || (self.header.is_some() && !self.has_ended),
            "it does not start with a header"
        );
        let missing = || anyhow!("a field is missing");
        let message = match line.kind {
            LineKind::Header => self
                .admit_header(line.header.ok_or_else(missing)?)?
                .map(Message::Header),
            LineKind::Plan => self
                .admit_plan(line.definition.ok_or_else(missing)?)?
                .map(Message::Plan),
            LineKind::Counting => self
                .admit_counting(&line.plans.ok_or_else(missing)?)?
                .map(Message::Counting),
            LineKind::Sample => Some(Message::Interval(self.admit_interval(Interval {
                plan: self.plan_id(line.plan.ok_or_else(missing)?),
                end: self.time_in_stream(line.time)?,
                length: nanoseconds(line.interval)?,
                readings: line.readings.ok_or_else(missing)?.into_owned(),
                counts: line.counts.ok_or_else(missing)?.into_owned(),
                busy: line.busy.ok_or_else(missing)?.into_owned(),
                overhead: line.own.unwrap_or_default(),
                tasks: line.tasks,
            })?)),
            LineKind::Mark => {
                let text = line
                    .text
                    .ok_or_else(missing)?
                    .chars()
                    .take(Mark::MAX_CHARS)
                    .collect();
                Some(Message::Mark(Mark {
                    time: self.time_in_stream(line.time)?,
                    text,
                }))
            }
            LineKind::Exit => {
                let status = line.status.ok_or_else(missing)?;
                Some(Message::Exit(Exit {
                    time: self.time_in_stream(line.time)?,
                    status,
                }))
            }
            LineKind::End => {
                self.admit_end(line.checksum);
                None
            }
        };
        if let Some(checksum) = &mut self.checksum {
            checksum.update(self.lines.line());
        }
        Ok(message)
    }

    fn plan_id(&self, id_in_part: PlanId) -> PlanId {
        PlanId(self.part.first_plan.saturating_add(id_in_part.0))
    }

    fn time_in_stream(&self, seconds_in_part: Option<f64>) -> anyhow::Result<Nanos> {
        let time = self.part.start_time + nanoseconds(seconds_in_part)?;
        ensure!(seconds(time) < MAX_SECONDS, "a time is out of range");
        Ok(time)
    }

    fn admit_end(&mut self, stated: Option<u32>) {
        self.has_ended = true;
        // gzip has a checksum of its own, which stays true when someone edits a recording and packs
        // it again.
        if let (Some(stated), Some(found)) = (stated, &self.checksum)
            && self.lines.is_plain
            && stated != found.sum()
        {
            self.flaw = Some(Flaw::Altered);
        }
    }

    fn admit_counting(&mut self, ids_in_part: &[PlanId]) -> anyhow::Result<Option<Vec<PlanId>>> {
        let plans: Vec<PlanId> = ids_in_part.iter().map(|&id| self.plan_id(id)).collect();
        ensure!(
            plans.iter().all(|plan| self.plans.contains_key(plan)),
            "a plan is used before it is defined"
        );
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
        let first_plan = self
            .plans
            .keys()
            .max()
            .map_or(self.part.first_plan, |PlanId(last)| last.saturating_add(1));
        self.part = Part {
            start_time: self.time.max(self.part.start_time),
            first_plan,
        };
        self.checksum = Some(Crc::new());
        self.has_ended = false;
    }

    /// `None` if it only repeats the last one.
    fn admit_header(&mut self, header: Arc<Header>) -> anyhow::Result<Option<Arc<Header>>> {
        let mut header = Arc::unwrap_or_clone(header);
        let cpus = header.machine.cpu_ids();
        let is_rising = cpus.is_sorted_by(|a, b| a < b);
        ensure!(
            is_rising && cpus.last().is_some_and(|&last| last <= MAX_CPU),
            "its list of CPUs is unsound"
        );
        ensure!(
            header.started_us < MAX_STARTED_US,
            "its date is out of range"
        );
        if let Some(earlier) = self.header.clone() {
            self.continue_from(&earlier, &mut header)?;
        }
        self.part_started_us = header.started_us;
        // So that the start and a time in the stream still add up to the wall-clock time.
        header.started_us = header
            .started_us
            .saturating_sub(self.part.start_time / MICROSECOND);

        let header = Arc::new(header);
        let is_repeated = self.header.as_ref() == Some(&header);
        // A header that only tells of a new CPU's topology is not followed by the plans.
        if is_repeated || self.part != self.bookmark.part {
            self.bookmark = Bookmark {
                offset: self.lines.offset,
                part: self.part,
            };
        }
        self.header = Some(header.clone());
        Ok((!is_repeated).then_some(header))
    }

    /// A later header is a repetition, a revision, or the start of another recording.
    fn continue_from(&mut self, earlier: &Header, header: &mut Header) -> anyhow::Result<()> {
        if self.has_ended || header.started_us != self.part_started_us {
            let is_same_machine = earlier.machine.chip == header.machine.chip
                && earlier.machine.cpus == header.machine.cpus;
            ensure!(is_same_machine, Unreadable::OtherCpus);
            self.start_part();
        }
        ensure!(
            earlier.machine.cpu_ids() == header.machine.cpu_ids(),
            "its list of CPUs changes"
        );
        // The first recording decides how all are printed.
        header.by = earlier.by;
        header.top = earlier.top;
        header.timestamps = earlier.timestamps;
        Ok(())
    }

    /// `None` if it only repeats what is known.
    fn admit_plan(&mut self, mut plan: Arc<Plan>) -> anyhow::Result<Option<Arc<Plan>>> {
        Arc::make_mut(&mut plan).id = self.plan_id(plan.id);
        let header = self.header.clone().unwrap_or_default();
        self.plan_bytes += match self.plans.get(&plan.id) {
            Some(earlier) if *earlier == plan => return Ok(None),
            Some(earlier) => {
                ensure!(is_revision(earlier, &plan), "a plan changes its events");
                BYTES_PER_GROUP_OR_CPU * (plan.groups.len() - earlier.groups.len())
            }
            None => {
                BYTES_PER_PLAN
                    + 4 * self.lines.line().len()
                    + BYTES_PER_GROUP_OR_CPU * header.machine.cpus.len()
            }
        };
        ensure!(self.plan_bytes < MAX_PLAN_BYTES, "it has too many plans");
        CompiledPlan::new(header, plan.clone()).map_err(anyhow::Error::msg)?;
        self.plans.insert(plan.id, plan.clone());
        Ok(Some(plan))
    }

    fn admit_interval(&mut self, mut interval: Interval) -> anyhow::Result<Interval> {
        let plan = self
            .plans
            .get(&interval.plan)
            .context("a plan is used before it is defined")?;
        let events_of = |reading: &Reading| Some(plan.groups.get(reading.group)?.events.len());
        let events: Option<usize> = interval.readings.iter().map(events_of).sum();
        let cpus = self.header.as_ref().map(|header| header.machine.cpus.len());
        ensure!(
            events == Some(interval.counts.len()) && cpus == Some(interval.busy.len()),
            "a sample does not match its plan"
        );
        if let Some(tasks) = &mut interval.tasks {
            let fits = |stint: &Stint| match stint.group {
                Some(id) => {
                    plan.groups.get(id).map(|own| own.events.len()) == Some(stint.counts.len())
                }
                None => stint.counts.is_empty(),
            };
            let mut stints = tasks.threads.iter().flat_map(|thread| &thread.stints);
            ensure!(
                stints.all(fits),
                "a thread's counts do not match their plan"
            );
            Arc::make_mut(tasks).sort();
        }
        ensure!(interval.end > self.time, "time runs backwards");
        self.time = interval.end;
        Ok(interval)
    }
}

/// Whether what was counted under the earlier plan stays valid under the later.
fn is_revision(earlier: &Plan, later: &Plan) -> bool {
    let mut groups = earlier.groups.iter().zip(&later.groups);
    earlier.events.len() == later.events.len()
        && earlier.groups.len() <= later.groups.len()
        && groups.all(|(old, new)| old.events == new.events)
}

/// The file is sound, and cannot be read for another reason.
#[derive(Debug, thiserror::Error)]
enum Unreadable {
    #[error(
        "the recording has format {0}, and this k10top reads up to format {FORMAT}; use a newer \
         k10top"
    )]
    Newer(u32),
    #[error(
        "another recording follows in this file, and it is of other CPUs; replay the two one by one"
    )]
    OtherCpus,
}
