//! Adds the events of `-e` and of the slot panel to a preset's own.

use super::{Builder, NamedEvent};
use crate::backend::Encoding;
use crate::catalog::Spec;
use crate::model::{EventId, Mode, Role, Status};
use crate::plan::event::{Home, ResolvedEvent};
use crate::plan::resolve::{Author, resolve_first};
use crate::plan::turns::Want;
use crate::plan::unknown::is_for_another_machine;
use crate::plan::{ExtraEvent, Failure};

impl Builder<'_> {
    /// An event that cannot be counted here costs only its own column, unless nothing else is left.
    pub fn add_extras(&mut self, extras: &[ExtraEvent]) -> Result<(), Failure> {
        let mut counts_something = !self.resolved.events.is_empty();
        let mut first_refusal = None;
        for group in extras.chunk_by(|_, next| next.joins_previous) {
            let first_want = self.resolved.wants.len();
            let mut together = Vec::new();
            for extra in group {
                let named = |failure: Failure| failure.within(&format!("event {}: ", extra.spec));
                match resolve_first(self.context, &[&extra.spec], Author::User) {
                    Ok(event) => {
                        together.push(self.add_extra(extra, &event).map_err(named)?);
                        counts_something = true;
                    }
                    Err(failure) => {
                        self.add_refused(extra, &failure).map_err(named)?;
                        first_refusal.get_or_insert(named(failure));
                    }
                }
            }
            // Each of them is wanted on its own too, in case they fit in no turn together.
            if together.len() > 1 {
                self.resolved.wants.insert(
                    first_want,
                    Want {
                        events: together,
                        is_spare: false,
                    },
                );
            }
        }
        match first_refusal {
            Some(failure) if !counts_something => Err(failure),
            _ => Ok(()),
        }
    }

    /// Gives the event a column that has only a status. A misspelt one is an error.
    fn add_refused(&mut self, extra: &ExtraEvent, failure: &Failure) -> Result<(), Failure> {
        let status = match failure {
            Failure::Refused(fault) => fault.status,
            Failure::Mistake(_) if is_for_another_machine(self.context.host, &extra.spec) => {
                Status::Unsupported
            }
            Failure::Mistake(_) => return Err(failure.clone()),
        };
        let name = name_of(extra)?;
        if self.resolved.plan.event_named(&name).is_none() {
            let encodings = vec![Some(Encoding::nothing())];
            let stand_in = ResolvedEvent::new(&extra.spec, Home::Software, encodings, Role::Other);
            let id = self.add_column(NamedEvent {
                name: &name,
                event: &stand_in,
            });
            let described = &mut self.resolved.plan.events[id];
            described.refusal = Some(status);
            described.mode = Mode::All;
        }
        self.resolved
            .plan
            .notes
            .push(format!("no {name}: {failure}"));
        Ok(())
    }

    fn add_extra(&mut self, extra: &ExtraEvent, event: &ResolvedEvent) -> Result<EventId, Failure> {
        let name = name_of(extra)?;
        if let Some(namesake) = self.resolved.plan.event_named(&name) {
            self.reconcile(namesake, event)?;
        }
        let id = self.add_column(NamedEvent { name: &name, event });
        let in_every_turn = &self.resolved.in_every_turn;
        if extra.is_in_every_turn
            && !in_every_turn.contains(&id)
            && self.fits_one_turn(&[in_every_turn.as_slice(), &[id]].concat())
        {
            self.resolved.in_every_turn.push(id);
        }
        Ok(id)
    }

    /// An extra event has the name of one that is there already, so it has to count the same.
    fn reconcile(&mut self, namesake: EventId, extra: &ResolvedEvent) -> Result<(), String> {
        let known = &mut self.resolved.events[namesake];
        let described = &mut self.resolved.plan.events[namesake];
        let encoding = extra.first_encoding();
        // Real cycles are as good as the APERF that stood in for them.
        if known.role == Role::Aperf
            && extra.role == Role::Cycles
            && encoding.mode == self.context.mode
        {
            described.spec = extra.spec();
            described.role = extra.role;
            described.code = extra.code();
            *known = extra.clone();
        } else if known.encodings != extra.encodings {
            return Err(format!(
                "another event is already called '{}'; add name=OTHER to this one",
                described.name
            ));
        }
        Ok(())
    }
}

/// Its key in the output: that of `name=`, or the spec as it was typed.
fn name_of(extra: &ExtraEvent) -> Result<String, String> {
    let label = Spec::parse(&extra.spec)?.label;
    Ok(label.unwrap_or_else(|| extra.spec.clone()))
}
