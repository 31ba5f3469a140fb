//! Reads a recording back into messages. It trusts nothing: every size is bounded, and every index checked.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};
use flate2::bufread::GzDecoder;

use super::{FORMAT, Kind, Line};
use crate::metrics::Scheme;
use crate::model::{Header, Mark, Message, Plan, Sample};
use crate::text::MAX_CPU;

const MAX_LINE: u64 = 8 << 20;
/// The most that the plans may take in memory, by estimate.
const MAX_PLAN_BYTES: usize = 96 << 20;
/// Real recordings shrink 3 to 30 times.
const MAX_RATIO: u64 = 250;
/// Ten years.
const MAX_SECONDS: f64 = 3.2e8;

struct Counted<R> {
    inner: R,
    offset: u64,
}

impl<R: BufRead> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner.read(buffer).inspect(|&length| self.offset += length as u64)
    }
}

impl<R: BufRead> BufRead for Counted<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.inner.fill_buf()
    }

    fn consume(&mut self, length: usize) {
        self.offset += length as u64;
        self.inner.consume(length);
    }
}

pub struct Reader<R> {
    member: Option<BufReader<GzDecoder<Counted<R>>>>,
    /// Where the current gzip member starts. A new reader can begin there.
    pub member_offset: u64,
    /// It ended without its last line: the recorder was killed, or still runs.
    pub cut_short: bool,
    inflated: u64,
    lines: u64,
    line: Vec<u8>,
    header: Option<Arc<Header>>,
    plans: HashMap<u32, Arc<Plan>>,
    plan_bytes: usize,
    counting: Vec<u32>,
    time: u64,
    ended: bool,
}

fn nanoseconds(seconds: Option<f64>) -> anyhow::Result<u64> {
    let seconds =
        seconds.filter(|seconds| (0.0..MAX_SECONDS).contains(seconds)).context("a time is missing or out of range")?;
    Ok((seconds * 1e6).round() as u64 * 1000)
}

impl<R: BufRead> Reader<R> {
    pub fn new(input: R) -> Self {
        Self {
            member: Some(Self::open(Counted { inner: input, offset: 0 })),
            member_offset: 0,
            cut_short: false,
            inflated: 0,
            lines: 0,
            line: Vec::new(),
            header: None,
            plans: HashMap::new(),
            plan_bytes: 0,
            counting: Vec::new(),
            time: 0,
            ended: false,
        }
    }

    fn open(input: Counted<R>) -> BufReader<GzDecoder<Counted<R>>> {
        BufReader::with_capacity(64 << 10, GzDecoder::new(input))
    }

    /// False at the end, whole or not.
    fn read_line(&mut self) -> anyhow::Result<bool> {
        self.line.clear();
        while let Some(member) = &mut self.member {
            match member.take(MAX_LINE).read_until(b'\n', &mut self.line) {
                Ok(0) => {
                    let mut input = self.member.take().expect("it was just read").into_inner().into_inner();
                    self.member_offset = input.offset;
                    self.member = (!input.fill_buf()?.is_empty()).then(|| Self::open(input));
                }
                Ok(_) => {
                    self.inflated += self.line.len() as u64;
                    let packed = member.get_ref().get_ref().offset;
                    ensure!((self.line.len() as u64) < MAX_LINE, "a line is longer than {} MB", MAX_LINE >> 20);
                    ensure!(self.inflated < (2 << 20) + MAX_RATIO * packed, "it inflates more than {MAX_RATIO} times");
                    if self.line.ends_with(b"\n") {
                        return Ok(true);
                    }
                }
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => (self.member, self.ended) = (None, false),
                Err(error) => return Err(error.into()),
            }
        }
        self.cut_short = !self.ended;
        ensure!(self.header.is_some(), "it is empty, or cut short before its first line");
        Ok(false)
    }

    /// The next message; `End` at the end, however it came.
    pub fn read(&mut self) -> anyhow::Result<Message> {
        loop {
            self.lines += 1;
            let message = self.read_line().and_then(|more| if more { self.parse() } else { Ok(Some(Message::End)) });
            match message {
                Ok(Some(message)) => return Ok(message),
                Ok(None) => {}
                Err(error) if error.is::<Newer>() => return Err(error),
                Err(error) if self.header.is_none() => {
                    bail!("not a k10top recording ({error}); make one with --record")
                }
                Err(error) => bail!("the recording is damaged at line {} ({error}); use another copy", self.lines),
            }
        }
    }

    /// `None` for a line that only repeats what is known.
    fn parse(&mut self) -> anyhow::Result<Option<Message>> {
        if self.header.is_none() {
            // A later format may change all but this field.
            #[derive(serde::Deserialize)]
            struct Version {
                format: u32,
            }
            let format = serde_json::from_slice::<Version>(&self.line)?.format;
            ensure!(format <= FORMAT, Newer(format));
        }
        ensure!(!self.ended, "more follows its end");
        let line: Line = serde_json::from_slice(&self.line)?;
        let missing = || anyhow!("a field is missing");
        ensure!(self.header.is_some() || line.kind == Kind::Header, "it does not start with a header");
        Ok(match line.kind {
            Kind::Header => self.admit_header(line.header.ok_or_else(missing)?)?.map(Message::Header),
            Kind::Plan => self.admit_plan(line.definition.ok_or_else(missing)?)?.map(Message::Plan),
            Kind::Counting => {
                let plans = line.plans.ok_or_else(missing)?;
                ensure!(plans.iter().all(|plan| self.plans.contains_key(plan)), "a plan is used before it is defined");
                (std::mem::replace(&mut self.counting, plans.clone()) != plans).then_some(Message::Counting(plans))
            }
            Kind::Sample => Some(Message::Sample(self.admit_sample(Sample {
                plan: line.plan.ok_or_else(missing)?,
                time: nanoseconds(line.time)?,
                interval: nanoseconds(line.interval)?,
                readings: line.readings.ok_or_else(missing)?.into_owned(),
                counts: line.counts.ok_or_else(missing)?.into_owned(),
                busy: line.busy.ok_or_else(missing)?.into_owned(),
                own: line.own.unwrap_or_default(),
            })?)),
            Kind::Mark => {
                let text = line.text.ok_or_else(missing)?.chars().take(Mark::MAX_CHARS).collect();
                Some(Message::Mark(Mark { time: nanoseconds(line.time)?, text }))
            }
            Kind::End => {
                self.ended = true;
                None
            }
        })
    }

    fn admit_header(&mut self, header: Arc<Header>) -> anyhow::Result<Option<Arc<Header>>> {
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
        ensure!(self.header.as_ref().is_none_or(|first| ids(first) == own), "its list of CPUs changes");
        Ok((self.header.replace(header.clone()).as_ref() != Some(&header)).then_some(header))
    }

    fn admit_plan(&mut self, plan: Arc<Plan>) -> anyhow::Result<Option<Arc<Plan>>> {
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
            None => 4 * self.line.len() + 400 * header.machine.cpus.len() + (16 << 10),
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

#[derive(Debug, thiserror::Error)]
#[error("the recording has format {0}, and this k10top reads up to format {FORMAT}; use a newer k10top")]
struct Newer(u32);
