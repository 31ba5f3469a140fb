//! A preset as it applies to this machine, user, scope and mode: all of a plan but its turns.

use typed_index_collections::TiVec;

use super::builder::Builder;
use super::event::ResolvedEvent;
use super::sites::Site;
use super::turns::Want;
use super::{Context, Failure};
use crate::backend::{Backend, Bank, FreeSlots, Scope};
use crate::catalog::{Alternatives, Metric, Preset};
use crate::host::CorePmuId;
use crate::model::{EventId, MetricId, Plan, SourceId};

/// An event that is counted beside a preset's own.
#[derive(Clone, Debug, PartialEq)]
pub struct ExtraEvent {
    pub spec: String,
    /// As the headline's events are.
    pub is_in_every_turn: bool,
    /// It is in braces with the event before it, and shares a turn with it if the slots allow.
    pub joins_previous: bool,
}

impl ExtraEvent {
    pub fn new(spec: impl Into<String>) -> Self {
        Self {
            spec: spec.into(),
            is_in_every_turn: false,
            joins_previous: false,
        }
    }

    pub fn in_every_turn(spec: impl Into<String>) -> Self {
        Self {
            is_in_every_turn: true,
            ..Self::new(spec)
        }
    }
}

#[derive(Clone, Debug)]
pub struct ResolvedPreset {
    /// It has no groups yet.
    pub plan: Plan,
    pub scope: Scope,
    pub(super) events: TiVec<EventId, ResolvedEvent>,
    pub(super) sites: TiVec<SourceId, Site>,
    pub(super) operands: TiVec<MetricId, Vec<EventId>>,
    pub(super) in_every_turn: Vec<EventId>,
    pub(super) wants: Vec<Want>,
    /// Whether northbridges in core slots take turns. Without the node-id register, Linux takes all
    /// sockets for one node, and so lets no two of them use the same slot number.
    pub(super) nodes_take_turns: bool,
    /// Those of a core on which nobody else counts.
    pub(super) nominal_slots: FreeSlots,
}

impl ResolvedPreset {
    pub fn new(context: &Context, preset: &Preset, extras: &[ExtraEvent]) -> Result<Self, Failure> {
        let mut builder = Builder::new(context, preset);
        builder.add_preset(preset)?;
        builder.add_extras(extras)?;
        Ok(builder.finish())
    }

    /// Marks the events that the back end has not seen to count. It is for virtual machines.
    pub fn mark_unproven_events(&mut self, backend: &dyn Backend) {
        for (event, described) in self.events.iter().zip(&mut self.plan.events) {
            let mut encodings = event.encodings.iter().flatten();
            described.unproven =
                encodings.any(|encoding| encoding.is_of_a_core() && !backend.is_proven(encoding));
        }
    }

    /// The `config` that perf is given for an event, unless the kernel chooses the code. Without a
    /// `core_pmu`, it is that on the first kind of core that has the event.
    pub fn config(&self, event: EventId, core_pmu: Option<CorePmuId>) -> Option<u64> {
        let event = &self.events[event];
        let encoding = match core_pmu {
            Some(core_pmu) => event
                .encoding_on(core_pmu)
                .filter(|own| own.is_of_a_core())?,
            None => event.first_encoding(),
        };
        matches!(encoding.bank, Bank::Raw | Bank::Unit).then_some(encoding.config.main)
    }

    /// Equal for two events, of any presets, exactly if they count the same.
    pub fn event_meaning(&self, event: EventId) -> String {
        let event = &self.events[event];
        format!("{:?} * {}", event.encodings, event.scale)
    }

    /// The preset that counts what `plan` shows, less the event named `without`. The plan must have
    /// been laid out from this one.
    pub fn to_preset(&self, plan: &Plan, name: &str, without: Option<&str>) -> Preset {
        let mut preset = Preset::empty(name, &plan.title);
        let is_kept = |&event: &EventId| without != Some(plan.events[event].name.as_str());
        let mut events: Vec<EventId> = plan
            .events
            .keys()
            .filter(|&event| plan.events[event].column && plan.events[event].refusal.is_none())
            .collect();
        for (metric, operands) in plan.metrics.iter().zip(&self.operands) {
            if !metric.shown {
                continue;
            }
            // If the metric goes, its other events stay in their slots and get columns of their
            // own.
            events.extend(operands);
            if operands.iter().all(is_kept) {
                let mut kept =
                    Metric::new(&metric.name, &metric.label, &metric.formula, &metric.about)
                        .with_thresholds(metric.thresholds);
                let was_spare = self
                    .wants
                    .iter()
                    .any(|want| want.is_spare && want.events == *operands);
                kept.spare = was_spare && !preset.metrics.is_empty();
                kept.across_turns = metric.spread;
                preset.metrics.push(kept);
            }
        }
        for event in events.into_iter().filter(is_kept) {
            let specs = match self.events[event].specs.as_slice() {
                [only] => Alternatives::One(only.clone()),
                several => Alternatives::Any(several.to_vec()),
            };
            preset.add_alternatives(&plan.events[event].name, specs);
        }
        preset
    }
}
