//! A preset as it applies to this machine, user, scope and mode: all of a plan but its turns.

use typed_index_collections::TiVec;

use super::builder::Builder;
use super::event::ResolvedEvent;
use super::sites::Site;
use super::turns::Want;
use super::{Context, Failure};
use crate::backend::{Bank, FreeSlots, Scope};
use crate::catalog::{Metric, Preset};
use crate::model::{EventId, MetricId, Plan, SourceId};

/// An event that is counted beside a preset's own.
#[derive(Clone, Debug, PartialEq)]
pub struct ExtraEvent {
    pub spec: String,
    /// As the headline's events are.
    pub is_in_every_turn: bool,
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
        for extra in extras {
            builder
                .add_extra(extra)
                .map_err(|failure| failure.within(&format!("event {}: ", extra.spec)))?;
        }
        Ok(builder.finish())
    }

    /// The `config` that perf is given for an event, unless the kernel chooses the code.
    pub fn config(&self, event: EventId) -> Option<u64> {
        let encoding = self.events[event].first_encoding();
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
            .filter(|&event| plan.events[event].column)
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
                    Metric::new(&metric.name, &metric.label, &metric.formula, &metric.about);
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
            preset.add_event(&plan.events[event].name, &plan.events[event].spec);
        }
        preset
    }
}
