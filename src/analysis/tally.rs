//! Sums of scaled readings: of one interval, of a phase, or of a whole run.

use std::collections::HashMap;
use std::sync::Arc;

use typed_index_collections::TiVec;

use super::CompiledPlan;
use super::plausible::impossibility;
use crate::model::{
    Busy, Cause, Causes, EventId, GroupId, Interval, Nanos, Reading, Status, Tasks,
};

/// The times of one group's readings, added up.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct GroupSum {
    /// Whether any reading had no gap.
    pub has_counted: bool,
    pub is_from_earlier_turn: bool,
    /// The gravest gap of any reading.
    pub gap: Option<Status>,
    pub span: Nanos,
    pub enabled: Nanos,
    pub running: Nanos,
    /// A target's CPU time that the group did not see.
    pub missed: Nanos,
    /// The cycles and the busy time of those readings that have both.
    pub clock_cycles: u64,
    pub clock_time: Nanos,
}

/// What the readings have shown of an event that a hypervisor may filter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    /// It has not been read, or was never in doubt.
    #[default]
    None,
    OnlyZeros,
    HasCounted,
}

/// The counts and times of a plan's groups, added up over some intervals.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub(super) groups: TiVec<GroupId, GroupSum>,
    /// The compiled plan says where each group's counts start.
    pub(super) counts: Vec<u64>,
    /// One for each watched CPU.
    pub(super) busy: Vec<Busy>,
    /// It is empty unless the plan has an unproven event. `replace` keeps it.
    evidence: TiVec<EventId, Evidence>,
    /// How long the plan was counting.
    pub span: Nanos,
    pub intervals: u64,
    /// The end of the last interval.
    pub end: Nanos,
    /// What led to the statuses of its values.
    pub causes: Causes,
    /// Who ran. Only the methods that say so change it, since few tallies need it.
    pub tasks: Option<Arc<Tasks>>,
    /// Who ran in each of the other turns, the last time.
    pub(super) earlier_turns: Vec<Arc<Tasks>>,
}

impl Tally {
    /// Makes this the tally of `interval` alone, but remembers what other turns last counted.
    pub fn replace(&mut self, compiled: &CompiledPlan, interval: &Interval) {
        for sum in &mut self.groups {
            sum.is_from_earlier_turn = true;
        }
        self.busy.clear();
        self.span = 0;
        self.intervals = 0;
        self.causes = Causes::default();
        self.add(compiled, interval);
    }

    pub fn add(&mut self, compiled: &CompiledPlan, interval: &Interval) {
        self.grow_to_fit(compiled);
        for (reading, counts) in interval.readings_with_counts(&compiled.plan) {
            self.add_reading(compiled, reading, counts);
        }
        if self.evidence.contains(&Evidence::OnlyZeros) {
            self.causes.insert(Cause::Filtered);
        }
        for busy in &interval.busy {
            let cause = match busy.gap {
                Some(Status::Suspect) => Cause::IdleTimeJumped,
                Some(Status::Denied) => Cause::CpuHidden,
                _ => continue,
            };
            self.causes.insert(cause);
        }
        self.extend_time(&interval.busy, interval.length, interval.end);
        self.intervals += 1;
    }

    pub fn replace_tasks(&mut self, compiled: &CompiledPlan, interval: &Interval) {
        self.earlier_turns.extend(self.tasks.take());
        let kept = usize::from(compiled.plan.turns()) - 1;
        let outdated = self.earlier_turns.len().saturating_sub(kept);
        self.earlier_turns.drain(..outdated);
        self.tasks = scaled_tasks(compiled, interval);
    }

    pub fn add_tasks(&mut self, later: &Tasks) {
        Arc::make_mut(self.tasks.get_or_insert_default()).merge(later);
    }

    /// Adds a later tally of the same plan.
    pub fn merge(&mut self, compiled: &CompiledPlan, later: &Self) {
        self.grow_to_fit(compiled);
        for (sum, other) in self.groups.iter_mut().zip(&later.groups) {
            sum.merge(other);
        }
        for (sum, &count) in self.counts.iter_mut().zip(&later.counts) {
            *sum = sum.saturating_add(count);
        }
        for (evidence, &other) in self.evidence.iter_mut().zip(&later.evidence) {
            *evidence = other.max(*evidence);
        }
        self.causes.insert_all(later.causes);
        self.extend_time(&later.busy, later.span, later.end);
        self.intervals += later.intervals;
    }

    /// Whether the group was read in the last interval.
    pub fn is_current(&self, group: GroupId) -> bool {
        self.current(group)
            .is_some_and(|sum| sum.has_counted || sum.gap.is_some())
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        size_of::<Self>()
            + size_of_val(&*self.groups)
            + size_of_val(&*self.counts)
            + size_of_val(&*self.busy)
    }

    /// Whether a counter could not be read.
    pub fn has_failed(&self) -> bool {
        self.groups.iter().any(|sum| sum.gap == Some(Status::Error))
    }

    /// Whether the event is unproven, and has counted nothing on any source.
    pub(super) fn may_be_filtered(&self, event: EventId) -> bool {
        self.evidence.get(event) == Some(&Evidence::OnlyZeros)
    }

    pub(super) fn current(&self, group: GroupId) -> Option<&GroupSum> {
        self.groups
            .get(group)
            .filter(|sum| !sum.is_from_earlier_turn)
    }

    /// A revision of the plan may have more groups.
    fn grow_to_fit(&mut self, compiled: &CompiledPlan) {
        self.groups
            .resize(compiled.groups.len(), GroupSum::default());
        self.counts.resize(compiled.count_len, 0);
        self.busy
            .resize(compiled.header.machine.cpus.len(), Busy::default());
        let events = &compiled.plan.events;
        if events.iter().any(|event| event.unproven) {
            self.evidence.resize(events.len(), Evidence::None);
        }
    }

    fn add_evidence(&mut self, compiled: &CompiledPlan, reading: &Reading, counts: &[u64]) {
        let plan = &compiled.plan;
        for (&event, &count) in plan.groups[reading.group].events.iter().zip(counts) {
            if plan.events[event].unproven {
                let shown = if count > 0 {
                    Evidence::HasCounted
                } else {
                    Evidence::OnlyZeros
                };
                self.evidence[event] = shown.max(self.evidence[event]);
            }
        }
    }

    fn add_reading(&mut self, compiled: &CompiledPlan, reading: &Reading, counts: &[u64]) {
        let (gap, cause) = find_gap(compiled, reading, counts);
        for cause in [reading.cause, cause].into_iter().flatten() {
            self.causes.insert(cause);
        }
        let first_count = compiled.groups[reading.group].first_count;
        let sums = &mut self.counts[first_count..first_count + counts.len()];
        let group = &mut self.groups[reading.group];
        if group.is_from_earlier_turn {
            *group = GroupSum::default();
            sums.fill(0);
        }
        if gap.is_some() {
            group.gap = group.gap.max(gap);
            return;
        }
        for (sum, &count) in sums.iter_mut().zip(counts) {
            *sum = sum.saturating_add(scaled(count, reading));
        }
        let mut times = GroupSum {
            has_counted: true,
            span: reading.span,
            enabled: reading.enabled,
            running: reading.running.min(reading.enabled),
            missed: reading.missed,
            ..GroupSum::default()
        };
        if let Some(position) = compiled.shape_of(reading.group).clock
            && reading.knows_busy_time()
        {
            times.clock_cycles = scaled(counts[position], reading);
            times.clock_time = reading.busy;
        }
        group.merge(&times);
        // Nothing is expected of a target that slept.
        if !self.evidence.is_empty() && reading.running > 0 {
            self.add_evidence(compiled, reading, counts);
        }
    }

    fn extend_time(&mut self, busy: &[Busy], span: Nanos, end: Nanos) {
        for (sum, busy) in self.busy.iter_mut().zip(busy) {
            sum.merge(busy);
        }
        self.span = self.span.saturating_add(span);
        self.end = self.end.max(end);
    }
}

/// Why the reading's counts cannot be used, if so, and what is impossible about them.
fn find_gap(
    compiled: &CompiledPlan,
    reading: &Reading,
    counts: &[u64],
) -> (Option<Status>, Option<Cause>) {
    if reading.gap.is_some() {
        return (reading.gap, None);
    }
    if reading.never_ran() {
        return (Some(Status::NoSlot), None);
    }
    let cause = impossibility(compiled, reading, counts);
    (cause.map(|_| Status::Suspect), cause)
}

/// The interval's tasks, whose counts are scaled or left out as those of their CPUs are.
fn scaled_tasks(compiled: &CompiledPlan, interval: &Interval) -> Option<Arc<Tasks>> {
    let mut tasks = interval.tasks.clone()?;
    // The reading to scale by, or `None` for a group whose counts mean nothing.
    let mut flawed: HashMap<GroupId, Option<&Reading>> = HashMap::new();
    for (reading, counts) in interval.readings_with_counts(&compiled.plan) {
        if let (Some(_), _) = find_gap(compiled, reading, counts) {
            flawed.insert(reading.group, None);
        } else if reading.running < reading.enabled {
            flawed.entry(reading.group).or_insert(Some(reading));
        }
    }
    if flawed.is_empty() {
        return Some(tasks);
    }
    for thread in &mut Arc::make_mut(&mut tasks).threads {
        for stint in &mut thread.stints {
            if let Some(flaw) = stint.group.and_then(|group| flawed.get(&group)) {
                for count in &mut stint.counts {
                    *count = flaw.map_or(0, |reading| scaled(*count, reading));
                }
            }
        }
    }
    Some(tasks)
}

/// What the count would be if its group had had slots all the time. Each reading is scaled and
/// rounded once, so that totals are exactly the sums of what was printed.
fn scaled(count: u64, reading: &Reading) -> u64 {
    if reading.running >= reading.enabled {
        return count;
    }
    (count as f64 * reading.enabled as f64 / reading.running as f64).round() as u64
}

impl GroupSum {
    fn merge(&mut self, other: &Self) {
        self.has_counted |= other.has_counted;
        self.gap = self.gap.max(other.gap);
        self.span = self.span.saturating_add(other.span);
        self.enabled = self.enabled.saturating_add(other.enabled);
        self.running = self.running.saturating_add(other.running);
        self.missed = self.missed.saturating_add(other.missed);
        self.clock_cycles = self.clock_cycles.saturating_add(other.clock_cycles);
        self.clock_time = self.clock_time.saturating_add(other.clock_time);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::fixture::{counted, interval, two_cpus_in_two_turns};
    use crate::model::SECOND;

    #[test]
    fn each_reading_is_scaled_by_its_own_times() {
        let compiled = two_cpus_in_two_turns();
        let mut tally = Tally::default();
        tally.add(
            &compiled,
            &interval(&[(
                Reading {
                    running: SECOND / 4,
                    ..counted(0)
                },
                [100, 50],
            )]),
        );
        tally.add(&compiled, &interval(&[(counted(0), [100, 50])]));
        // Scaling the sum would give 200 * 2 / 1.25 = 320.
        assert_eq!(tally.counts[..2], [500, 250]);
        assert_eq!(tally.span, 2 * SECOND);
    }

    #[test]
    fn a_group_that_never_ran_has_no_slot_and_adds_nothing() {
        let compiled = two_cpus_in_two_turns();
        let mut tally = Tally::default();
        tally.add(
            &compiled,
            &interval(&[(
                Reading {
                    running: 0,
                    ..counted(0)
                },
                [7, 7],
            )]),
        );
        assert_eq!(tally.groups[GroupId(0)].gap, Some(Status::NoSlot));
        assert_eq!(tally.counts[..2], [0, 0]);
    }

    #[test]
    fn an_impossible_count_is_suspect_and_names_its_cause() {
        let compiled = two_cpus_in_two_turns();
        let mut tally = Tally::default();
        tally.add(&compiled, &interval(&[(counted(0), [1, 11 * SECOND])]));
        assert_eq!(tally.groups[GroupId(0)].gap, Some(Status::Suspect));
        assert!(tally.causes.iter().eq([Cause::ClockTooFast]));
    }

    #[test]
    fn merging_tallies_or_intervals_gives_what_adding_them_does() {
        let compiled = two_cpus_in_two_turns();
        let first = interval(&[(counted(0), [1, 2]), (counted(2), [3, 4])]);
        let taken = Reading {
            gap: Some(Status::Taken),
            ..counted(2)
        };
        let second = interval(&[(counted(0), [10, 20]), (taken, [0, 0])]);
        let tally_of = |interval: &Interval| {
            let mut tally = Tally::default();
            tally.add(&compiled, interval);
            tally
        };

        let mut of_tallies = tally_of(&first);
        of_tallies.merge(&compiled, &tally_of(&second));
        let mut merged = first.clone();
        merged.merge(&second, &compiled.plan);
        for tally in [of_tallies, tally_of(&merged)] {
            assert_eq!(tally.counts, [11, 22, 0, 0, 3, 4, 0, 0]);
            assert_eq!(tally.groups[GroupId(2)].gap, Some(Status::Taken));
            assert_eq!(tally.span, 2 * SECOND);
        }
    }
}
