//! The sampler tick by tick, on scripted counters and a clock that the test moves.

use std::sync::Arc;
use std::time::Duration;

use k10top::analysis::{Aggregator, Quantity, Value};
use k10top::cli::CountingOptions;
use k10top::collect::{Placement, Sampler, SamplerSetup, Timing};
use k10top::host::poll::wait_for;
use k10top::model::{BackendKind, MILLISECOND, Message, Nanos, PlanId, SECOND, Status};
use k10top::session::{Planner, Platform};
use k10top::stream::{Inbox, Mailbox};
use nix::poll::PollFlags;

use crate::support::clock::ManualClock;
use crate::support::eventually;
use crate::support::machine::Machine;
use crate::support::scripted::{Scripted, one_busy};

const EVERY_SECOND: Timing = Timing {
    interval: Duration::from_secs(1),
    period: None,
    duration: None,
    count: None,
};

struct Rig {
    clock: ManualClock,
    backend: Scripted,
    sampler: Sampler,
    inbox: Inbox,
    aggregator: Aggregator,
    /// The ends of the intervals that have been received, and the plan of the last.
    ends: Vec<Nanos>,
    last_plan: PlanId,
}

impl Rig {
    fn start(machine: &Machine, kind: BackendKind, presets: &[&str], timing: Timing) -> Self {
        let clock = ManualClock::default();
        let mut backend = Scripted::new(one_busy, Arc::new(clock.clone()));
        backend.kind = kind;
        let platform = Platform {
            root: machine.root().into(),
            backend: Some(Arc::new(backend.clone())),
            clock: Arc::new(clock.clone()),
        };
        let mut planner = Planner::new(&platform, &CountingOptions::default(), None).unwrap();
        let selections: Vec<_> = presets
            .iter()
            .map(|name| planner.select(name).unwrap())
            .collect();
        let (mailbox, inbox) = Mailbox::new().unwrap();
        let setup = SamplerSetup {
            presets: planner.resolve_all(&selections).unwrap(),
            header: planner.header(),
            host: planner.host,
            backend: planner.backend,
            clock: planner.clock,
            timing,
            placement: Placement::default(),
            followed: None,
            polled_processes: Vec::new(),
            detail: None,
            lists_processes: false,
            mailboxes: vec![mailbox],
        };
        let rig = Self {
            clock,
            backend,
            sampler: Sampler::start(setup).unwrap(),
            inbox,
            aggregator: Aggregator::default(),
            ends: Vec::new(),
            last_plan: PlanId(0),
        };
        rig.await_sleep();
        rig
    }

    /// Counts one preset on two CPUs, every second.
    fn counting(preset: &str) -> Self {
        Self::start(
            &Machine::zen4(2),
            BackendKind::Perf,
            &[preset],
            EVERY_SECOND,
        )
    }

    fn is_over(&self) -> bool {
        !wait_for(&self.sampler, PollFlags::POLLIN, Some(Duration::ZERO)).is_empty()
    }

    fn await_sleep(&self) {
        eventually("the sampler sleeps", || {
            self.clock.next_deadline().is_some() || self.is_over()
        });
    }

    /// Moves the clock to the sampler's deadline, and waits until it has done what was due.
    fn wake(&self) {
        self.clock.advance_to(self.clock.next_deadline().unwrap());
        self.await_sleep();
    }

    fn receive(&mut self) {
        self.inbox.take();
        while let Some(message) = self.inbox.pop() {
            self.aggregator.apply(&message);
            if let Message::Interval(interval) = message {
                self.ends.push(interval.end);
                self.last_plan = interval.plan;
            }
        }
    }

    fn tick(&mut self) {
        self.wake();
        self.receive();
    }

    /// A column's value in the last interval, or an event's rate.
    fn latest(&self, row_id: &str, name: &str) -> Value {
        let totals = &self.aggregator.plans[&self.last_plan];
        let column = totals
            .compiled
            .columns
            .iter()
            .find(|column| column.name == name);
        let quantity = match column {
            Some(column) => column.quantity,
            None => Quantity::Rate(totals.plan().event_named(name).unwrap()),
        };
        let row = totals.rows.iter().find(|row| row.id == row_id).unwrap();
        row.value(&totals.compiled, &totals.latest, quantity)
            .unwrap()
    }

    fn total(&self, plan: u32, event: &str) -> Value<u64> {
        let totals = &self.aggregator.plans[&PlanId(plan)];
        let event = totals.plan().event_named(event).unwrap();
        totals
            .leading_row()
            .count(&totals.compiled, &totals.total, event)
            .unwrap()
    }
}

/// What the script gives both CPUs together in a second: 6 and 0.03 instructions a nanosecond.
const INSTRUCTIONS_A_SECOND: u64 = 6_030_000_000;

#[test]
fn a_stalled_consumer_gets_merged_intervals_with_every_count() {
    let mut rig = Rig::start(
        &Machine::zen4(2),
        BackendKind::Perf,
        &["ipc", "branch"],
        EVERY_SECOND,
    );
    for _ in 0..200 {
        rig.wake();
    }
    rig.receive();
    assert!(rig.ends.len() < 40, "{:?}", rig.ends);
    for plan in [0, 1] {
        assert_eq!(
            rig.total(plan, "instructions"),
            Value::new(100 * INSTRUCTIONS_A_SECOND, None)
        );
    }
}

#[test]
fn counts_are_scaled_while_others_take_turns_with_us() {
    let mut rig = Rig::counting("ipc");
    rig.backend.conditions().running_share = Some(0.25);
    rig.tick();
    let expected = Value {
        last: Some(6e9),
        status: Some(Status::Scaled),
        coverage: 0.25,
    };
    assert_eq!(rig.latest("cpu1", "instructions"), expected);
    assert_eq!(rig.latest("cpu1", "ipc").get(), Some(2.0));
}

#[test]
fn pinned_slots_give_no_slot_then_a_smaller_plan_and_then_the_whole_one_again() {
    let mut rig = Rig::counting("branch");
    let turns = |rig: &Rig| rig.aggregator.plans[&PlanId(0)].plan().turns();
    rig.tick();
    assert_eq!(
        (rig.latest("cpu1", "branch_mpki").status, turns(&rig)),
        (None, 1)
    );

    rig.backend.conditions().pinned_slots = 3;
    rig.tick();
    assert_eq!(
        rig.latest("cpu1", "branch_mpki"),
        Value::missing(Status::NoSlot)
    );
    rig.tick();
    assert_eq!(rig.latest("cpu1", "branch_mpki").status, None);
    assert_eq!(
        rig.latest("cpu1", "branch_miss_pct"),
        Value::missing(Status::NoSlot)
    );
    let notes = &rig.aggregator.plans[&PlanId(0)].plan().notes;
    assert!(
        notes.concat().contains("other programs hold slots"),
        "{notes:?}"
    );

    rig.backend.conditions().pinned_slots = 0;
    rig.tick();
    rig.tick();
    assert_eq!(rig.latest("cpu1", "branch_miss_pct").status, None);
    // One of the five seconds was not counted.
    assert_eq!(
        rig.total(0, "instructions"),
        Value::new(4 * INSTRUCTIONS_A_SECOND, Some(Status::Partial))
    );
}

#[test]
fn a_slot_that_is_taken_costs_one_interval_of_its_cpu() {
    let mut rig = Rig::start(&Machine::zen4(2), BackendKind::Msr, &["ipc"], EVERY_SECOND);
    rig.backend.conditions().next_read = Some(Status::Taken);
    rig.tick();
    assert_eq!(rig.latest("cpu0", "ipc"), Value::missing(Status::Taken));
    assert_eq!(
        rig.latest("all", "ipc"),
        Value::new(2.0, Some(Status::Partial))
    );
    rig.tick();
    assert_eq!(rig.latest("cpu0", "ipc"), Value::new(0.5, None));
}

#[test]
fn a_counter_that_cannot_be_read_fails_the_run() {
    let mut rig = Rig::counting("ipc");
    rig.backend.conditions().next_read = Some(Status::Error);
    rig.tick();
    assert_eq!(rig.latest("cpu0", "ipc"), Value::missing(Status::Error));
    assert!(rig.sampler.finish().unwrap());
    assert!(!Rig::counting("ipc").sampler.finish().unwrap());
}

#[test]
fn between_the_rounds_of_a_period_nothing_counts() {
    let timing = Timing {
        period: Some(Duration::from_secs(10)),
        count: Some(5),
        ..EVERY_SECOND
    };
    let mut rig = Rig::start(
        &Machine::zen4(2),
        BackendKind::Perf,
        &["ipc", "branch"],
        timing,
    );
    let mut counting_groups = Vec::new();
    while !rig.is_over() {
        rig.tick();
        counting_groups.push(rig.backend.conditions().counting_groups);
    }
    assert_eq!(rig.ends, [1, 2, 11, 12, 21].map(|seconds| seconds * SECOND));
    assert_eq!(counting_groups, [2, 0, 2, 2, 0, 2, 0]);
    assert_eq!(
        rig.total(0, "instructions").get(),
        Some(3 * INSTRUCTIONS_A_SECOND)
    );
}

#[test]
fn registers_are_looked_at_every_ten_seconds_of_a_long_interval() {
    let timing = Timing {
        interval: Duration::from_mins(30),
        ..EVERY_SECOND
    };
    for (kind, checks_per_cpu) in [(BackendKind::Msr, 179), (BackendKind::Perf, 0)] {
        let mut rig = Rig::start(&Machine::zen4(2), kind, &["ipc"], timing);
        while rig.ends.is_empty() {
            rig.tick();
        }
        assert_eq!(rig.backend.conditions().wrap_checks, 2 * checks_per_cpu);
    }
}

#[test]
fn an_interval_in_which_the_machine_slept_is_a_gap() {
    let mut rig = Rig::counting("ipc");
    rig.clock.suspend_for(500 * MILLISECOND);
    rig.tick();
    for name in ["usage", "ipc"] {
        assert_eq!(rig.latest("cpu1", name), Value::missing(Status::Offline));
    }
    rig.tick();
    assert_eq!(rig.latest("cpu1", "ipc"), Value::new(2.0, None));
}

#[test]
fn stolen_time_is_no_usage() {
    let machine = Machine::zen4(2);
    machine.remove_mperf();
    let mut rig = Rig::start(&machine, BackendKind::Perf, &["usage"], EVERY_SECOND);
    // Of 100 ticks, 10 are user time, 30 idle and 60 stolen.
    machine.put(
        "proc/stat",
        "cpu0 10 0 0 30 0 0 0 60\ncpu1 0 0 0 100 0 0 0 0",
    );
    rig.tick();
    assert_eq!(rig.latest("cpu0", "usage"), Value::new(10.0, None));
}

#[test]
fn idle_time_that_steps_back_is_a_gap() {
    let machine = Machine::zen4(2);
    machine.put("proc/stat", "cpu0 0 0 0 9000 0\ncpu1 0 0 0 9000 0");
    let mut rig = Rig::start(&machine, BackendKind::Perf, &["ipc"], EVERY_SECOND);
    machine.put("proc/stat", "cpu0 0 0 0 1000 0\ncpu1 0 0 0 9000 0");
    rig.tick();
    assert_eq!(rig.latest("cpu0", "usage"), Value::missing(Status::Suspect));
    rig.tick();
    assert_eq!(rig.latest("cpu0", "usage"), Value::new(2.0, None));
}
