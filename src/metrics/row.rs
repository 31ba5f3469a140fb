//! Rows, and the one place where sums are divided.

use std::collections::{BTreeMap, HashMap};

use super::scheme::{Part, Scheme, Subject};
use super::tally::Tally;
use super::value::Value;
use crate::formula::MAX_OPERANDS;
use crate::model::{Level, Place, Role, Status};

/// Busy time that the kernel rounds to 10 ms is good to 2.5% over this long.
const LONG_ENOUGH_NS: u64 = 400_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowKind {
    Target,
    All,
    /// One CPU, or all of a core, cache, node or socket.
    Cpus(Level),
    Unit,
}

/// Some sources of a plan, with their groups in the order of the sources.
#[derive(Clone, Debug, Default)]
struct Members {
    sources: Vec<u32>,
    groups: Vec<u32>,
    /// How many sources each domain has.
    domains: BTreeMap<u8, u32>,
}

#[derive(Clone, Debug)]
pub struct Row {
    pub id: String,
    pub kind: RowKind,
    /// Its CPUs' places in the machine's list.
    pub cpus: Vec<usize>,
    own: Members,
    /// Where metrics find their operands, if in more places than the row's own: a unit's CPUs, a CPU's siblings.
    wider: Option<Members>,
}

/// The target, `all`, the CPUs gathered `by` a level, then the shared units.
///
/// With `nested`, a machine with several nodes gets a row for each, above its CPUs.
pub fn rows(scheme: &Scheme, by: Level, nested: bool) -> Vec<Row> {
    let (plan, machine) = (&scheme.plan, &scheme.header.machine);
    let mut groups_of = vec![Vec::new(); plan.sources.len()];
    (0..).zip(&plan.groups).for_each(|(index, group)| groups_of[group.source as usize].push(index));
    let (mut sources_of, mut targets, mut units) = (vec![Vec::new(); machine.cpus.len()], Vec::new(), BTreeMap::new());
    for (index, source) in (0..).zip(&plan.sources) {
        match &source.place {
            Place::Cpu(id) => sources_of[machine.position(*id).expect("the scheme checked it")].push(index),
            Place::Target => targets.push(index),
            Place::Unit { level, number, cpus } => {
                units.entry((*level, *number)).or_insert((cpus, Vec::new())).1.push(index)
            }
        }
    }
    let members = |cpus: &[usize], more: &[u32]| {
        let sources: Vec<u32> = cpus.iter().flat_map(|&cpu| &sources_of[cpu]).chain(more).copied().collect();
        let mut domains = BTreeMap::new();
        sources.iter().for_each(|&source| *domains.entry(plan.sources[source as usize].domain).or_default() += 1);
        Members {
            groups: sources.iter().flat_map(|&source| &groups_of[source as usize]).copied().collect(),
            sources,
            domains,
        }
    };
    let row = |id: String, kind, cpus: Vec<usize>, more: &[u32]| Row {
        id,
        kind,
        own: members(&cpus, more),
        cpus,
        wider: None,
    };

    let mut rows =
        Vec::from_iter((!targets.is_empty()).then(|| row("target".into(), RowKind::Target, Vec::new(), &targets)));
    let all_units: Vec<u32> = units.values().flat_map(|unit| &unit.1).copied().collect();
    rows.push(row("all".into(), RowKind::All, (0..machine.cpus.len()).collect(), &all_units));

    let gather = |level: Level| {
        let mut sets: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for (at, cpu) in machine.cpus.iter().enumerate() {
            // A CPU whose topology is unknown keeps a row of its own.
            sets.entry(cpu.at(level).map_or((true, cpu.id), |number| (false, number))).or_default().push(at);
        }
        sets.into_iter().map(move |((alone, number), cpus)| (if alone { Level::Cpu } else { level }, number, cpus))
    };
    let mut sets: Vec<_> = gather(by).collect();
    let nodes: Vec<_> = gather(Level::Node).filter(|node| node.0 == Level::Node).collect();
    if nested && by < Level::Node && nodes.len() > 1 {
        sets.splice(0..0, nodes);
        sets.sort_by_key(|set| machine.cpus[set.2[0]].node.unwrap_or(u32::MAX));
    }
    let cores: HashMap<u32, Vec<usize>> = gather(Level::Core)
        .filter(|core| plan.per_core && core.0 == Level::Core)
        .map(|core| (core.1, core.2))
        .collect();
    for (level, number, cpus) in sets {
        let unit = units.remove(&(level, number)).map(|unit| unit.1).unwrap_or_default();
        let core = machine.cpus[cpus[0]].core.filter(|_| level == Level::Cpu).and_then(|core| cores.get(&core));
        let wider = core.map(|siblings| members(siblings, &[]));
        rows.push(Row { wider, ..row(level.row_id(number), RowKind::Cpus(level), cpus, &unit) });
    }
    for ((level, number), (cpus, sources)) in units {
        let cpus: Vec<usize> = cpus.iter().filter_map(|&id| machine.position(id)).collect();
        rows.push(Row {
            wider: Some(members(&cpus, &sources)),
            ..row(level.row_id(number), RowKind::Unit, Vec::new(), &sources)
        });
    }
    rows
}

impl Row {
    /// `None` where the column does not apply to this row.
    pub fn value(&self, scheme: &Scheme, tally: &Tally, subject: Subject) -> Option<Value> {
        match subject {
            Subject::Usage => self.usage(scheme, tally),
            Subject::Ghz => self.ghz(scheme, tally),
            Subject::Metric(index) => self.metric(scheme, tally, index),
            Subject::Rate(event) => {
                let mut count = [0];
                let seconds = self.own.sum(scheme, tally, &scheme.counts[event], &mut count)?;
                Some(seconds.then(|seconds| (seconds > 0.0).then(|| count[0] as f64 / seconds)))
            }
        }
    }

    pub fn count(&self, scheme: &Scheme, tally: &Tally, event: usize) -> Option<Value<u64>> {
        let mut count = [0];
        Some(self.own.sum(scheme, tally, &scheme.counts[event], &mut count)?.then(|_| Some(count[0])))
    }

    /// How long the event was counted, in seconds.
    pub fn seconds(&self, scheme: &Scheme, tally: &Tally, event: usize) -> Option<f64> {
        self.own.sum(scheme, tally, &scheme.counts[event], &mut [0])?.get()
    }

    /// Whether its CPUs did so little that their ratios mostly describe our own reading of them.
    pub fn hardly_ran(&self, scheme: &Scheme, tally: &Tally) -> bool {
        matches!(self.kind, RowKind::Cpus(_))
            && self
                .usage(scheme, tally)
                .and_then(Value::get)
                .is_some_and(|usage| usage * (self.cpus.len() as f64) < 0.5)
    }

    fn usage(&self, scheme: &Scheme, tally: &Tally) -> Option<Value> {
        if self.kind == RowKind::Target {
            return Some(self.target_usage(scheme, tally));
        }
        let (mut sum, mut counted, mut gap) = (0.0, 0, None);
        for &cpu in &self.cpus {
            let busy = tally.busy.get(cpu).copied().unwrap_or_default();
            let share = match busy.recent.filter(|_| busy.span < LONG_ENOUGH_NS) {
                _ if busy.span == 0 => None,
                Some(recent) => (recent >= 0).then(|| f64::from(recent) / 100.0),
                None => Some(100.0 * busy.busy as f64 / busy.span as f64),
            };
            gap = gap.max(busy.gap.or(share.is_none().then_some(Status::Waiting)));
            sum += share.unwrap_or(0.0).clamp(0.0, 100.0);
            counted += u32::from(share.is_some());
        }
        match counted {
            0 => gap.map(Value::missing),
            _ => Some(Value::new(sum / f64::from(counted), gap.map(|_| Status::Partial))),
        }
    }

    /// The task clock and, where it missed some of the target, what the kernel accounted beyond it.
    fn target_usage(&self, scheme: &Scheme, tally: &Tally) -> Value {
        let Some(clock) = scheme.plan.events.iter().position(|event| event.role == Role::TaskClock) else {
            return Value::missing(Status::Denied);
        };
        let (mut cpu_time, mut missed, mut span, mut gap) = (0.0, 0.0, 0.0, None);
        for &group in &self.own.groups {
            let (shape, offset) = scheme.groups[group as usize];
            if let Some(positions) = &scheme.counts[clock].positions[shape]
                && let Some(sum) = tally.sums.get(group as usize).filter(|sum| !sum.stale)
            {
                cpu_time += tally.counts[offset + usize::from(positions[0])] as f64;
                missed += sum.missed as f64;
                span += sum.span as f64;
                gap = gap.max(sum.gap);
            }
        }
        if missed > 0.0 && span > 0.0 {
            return Value::new(100.0 * (cpu_time + missed) / span, gap.map(|_| Status::Partial));
        }
        match self.value(scheme, tally, Subject::Rate(clock)) {
            Some(nanoseconds_per_second) => nanoseconds_per_second.then(|rate| Some(rate / 1e7)),
            None => Value::missing(Status::Denied),
        }
    }

    fn ghz(&self, scheme: &Scheme, tally: &Tally) -> Option<Value> {
        let (mut cycles, mut busy, mut counted, mut gap, mut applies) = (0.0, 0.0, false, None, false);
        let mut missed = false;
        for &group in
            self.own.groups.iter().filter(|&&group| scheme.shapes[scheme.groups[group as usize].0].clock.is_some())
        {
            applies = true;
            if let Some(sum) = tally.sums.get(group as usize).filter(|sum| !sum.stale) {
                (cycles, busy) = (cycles + sum.clock.0 as f64, busy + sum.clock.1 as f64);
                (counted, gap) = (counted | sum.counted, gap.max(sum.gap));
                missed |= sum.missed > 0;
            }
        }
        applies.then(|| match counted {
            true if busy > 0.0 => Value::new(cycles / busy, (missed || gap.is_some()).then_some(Status::Partial)),
            true if missed => Value::missing(Status::Suspect),
            true => Value::missing(Status::Idle),
            false => Value::missing(gap.unwrap_or(Status::Waiting)),
        })
    }

    /// Sums each part of the operands, brings the parts to the same length of time, and only then divides.
    fn metric(&self, scheme: &Scheme, tally: &Tally, index: usize) -> Option<Value> {
        let (metric, spread) = (&scheme.metrics[index], scheme.plan.metrics[index].spread);
        metric.parts.iter().find(|part| self.own.domains.contains_key(&part.domain))?;
        let members = self.wider.as_ref().unwrap_or(&self.own);
        let (mut operands, mut result) = ([0.0; MAX_OPERANDS], None::<Value>);
        for part in &metric.parts {
            let mut counts = [0; MAX_OPERANDS];
            let mut seconds = members.sum(scheme, tally, part, &mut counts)?;
            if spread && seconds.last.is_some() {
                seconds.status = seconds.status.filter(|&status| status != Status::Waiting).max(Some(Status::Scaled));
                seconds.coverage /= f64::from(scheme.plan.turns());
            }
            let so_far = result.unwrap_or(seconds);
            let stretch = so_far.last.zip(seconds.last).map_or(1.0, |(first, this)| first / this.max(1e-9));
            for (&(place, event), count) in part.operands.iter().zip(counts) {
                let stretch = if result.is_some() { stretch } else { 1.0 };
                operands[place] = count as f64 * scheme.plan.events[usize::from(event)].scale * stretch;
            }
            let (status, coverage) = (so_far.status.max(seconds.status), so_far.coverage.min(seconds.coverage));
            result = Some(Value { last: seconds.last.and(so_far.last), status, coverage });
        }
        Some(result?.then(|seconds| metric.formula.evaluate(&operands, seconds)))
    }
}

impl Members {
    /// Adds the part's operands into `counts`, over the groups that have them all. The value is the mean time for
    /// which a source counted them, in seconds.
    fn sum(&self, scheme: &Scheme, tally: &Tally, part: &Part, counts: &mut [u64]) -> Option<Value> {
        let expected = *self.domains.get(&part.domain)?;
        let (mut gap, mut planned) = (None, false);
        for stale in [false, true] {
            let (mut span, mut enabled, mut running, mut sources, mut last) = (0.0, 0.0, 0.0, 0, None);
            let mut missed = 0.0;
            for &index in &self.groups {
                let (group, (shape, offset)) = (&scheme.plan.groups[index as usize], scheme.groups[index as usize]);
                let Some(positions) = &part.positions[shape] else { continue };
                planned |= group.active();
                let Some(sum) = tally.sums.get(index as usize).filter(|sum| sum.stale == stale) else { continue };
                gap = gap.max(sum.gap.filter(|_| !stale));
                if !sum.counted || stale && !group.active() {
                    continue;
                }
                for (count, &at) in counts.iter_mut().zip(positions) {
                    *count = count.saturating_add(tally.counts[offset + usize::from(at)]);
                }
                (span, enabled, running) =
                    (span + sum.span as f64, enabled + sum.enabled as f64, running + sum.running as f64);
                missed += sum.missed as f64;
                sources += u32::from(last.replace(group.source) != Some(group.source));
            }
            // The target ran and the counters saw next to none of it, so what they have is no count.
            if missed > 100.0 * enabled {
                return Some(Value::missing(if stale { Status::Waiting } else { Status::Suspect }));
            }
            // A task on a hybrid chip may have run only on the cores that lack the event.
            gap = gap.or((sources > 0 && sources < expected && enabled == 0.0).then_some(Status::Unsupported));
            if sources > 0 && (enabled > 0.0 || sources == expected) {
                // On a hybrid chip, each source reports the same missed time.
                let whole = enabled + missed / f64::from(sources);
                let coverage = if running < whole { running / whole } else { 1.0 };
                let partial = (gap.is_some() || sources < expected || missed > 0.0).then_some(Status::Partial);
                let status =
                    stale.then_some(Status::Waiting).or(partial).or((coverage < 1.0).then_some(Status::Scaled));
                return Some(Value { last: Some(span / f64::from(sources) / 1e9), status, coverage });
            }
            if gap.is_some() {
                break;
            }
        }
        let mut sources = self.sources.iter().map(|&source| &scheme.plan.sources[source as usize]);
        Some(Value::missing(match gap {
            Some(gap) => gap,
            None if planned => Status::Waiting,
            None if sources
                .any(|s| s.domain == part.domain && !part.operands.iter().any(|o| s.lacks.contains(&o.1))) =>
            {
                Status::NoSlot
            }
            None => Status::Unsupported,
        }))
    }
}
