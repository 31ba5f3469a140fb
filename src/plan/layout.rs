//! Lays a recipe out in the room that each source has now.

use std::collections::HashMap;

use super::Recipe;
use super::recipe::Site;
use super::turns::{Want, pack};
use crate::backend::{Backend, Bank, Encoding, Request, Room, Scope};
use crate::model::{Group, Place, Plan};

/// What each CPU's core had left when it was last looked at.
#[derive(Debug, Default)]
pub struct Rooms(HashMap<u32, Room>);

/// A turn's events, and the slots that they are expected in.
type Turn = (Vec<u16>, Vec<Option<u8>>);

impl Recipe {
    fn site(&self, source: u32) -> &Site {
        &self.sites[source as usize]
    }

    fn encodings(&self, source: u32, events: &[u16]) -> Vec<Encoding> {
        let site = self.site(source);
        let kind = site.unit.as_ref().and_then(|unit| unit.kind);
        let encodings = events.iter().filter_map(|&event| self.events[usize::from(event)].on(site.core_pmu));
        encodings.map(|encoding| Encoding { kind: kind.unwrap_or(encoding.kind), ..encoding }).collect()
    }

    /// Those of `events` that belong to the source's domain, or `None` if it cannot count one of them.
    fn share(&self, source: u32, events: &[u16]) -> Option<Vec<u16>> {
        let source = &self.plan.sources[source as usize];
        let own: Vec<u16> = events
            .iter()
            .copied()
            .filter(|&event| self.plan.events[usize::from(event)].domain == source.domain)
            .collect();
        (!own.iter().any(|event| source.lacks.contains(event))).then_some(own)
    }

    fn uses_core_slots(&self, source: u32) -> bool {
        let (site, domain) = (self.site(source), self.plan.sources[source as usize].domain);
        site.unit.as_ref().is_none_or(|unit| unit.kind.is_none())
            && self
                .events
                .iter()
                .zip(&self.plan.events)
                .any(|(event, known)| known.domain == domain && event.any().need.is_some())
    }

    /// Looks at the room of the sources that use core slots: of all, or with a probe at those for which `which` holds.
    pub fn survey(&self, backend: &dyn Backend, rooms: &mut Rooms, which: Option<&dyn Fn(u32) -> bool>) {
        for source in (0..self.sites.len() as u32)
            .filter(|&source| which.is_none_or(|which| which(source)) && self.uses_core_slots(source))
        {
            rooms.0.extend(self.site(source).cpus.iter().map(|&cpu| (cpu, backend.room(cpu, which.is_some()))));
        }
    }

    /// A target may run anywhere, so it has the room of the fullest core.
    pub fn room(&self, source: u32, rooms: &Rooms) -> Room {
        let site = self.site(source);
        match &site.unit {
            Some(unit) if unit.kind.is_some() => Room { free: (0..unit.slots).collect(), shareable: Vec::new() },
            _ => site
                .cpus
                .iter()
                .filter_map(|cpu| rooms.0.get(cpu))
                .min_by_key(|room| room.free.len())
                .unwrap_or(&self.nominal)
                .clone(),
        }
    }

    fn turns(&self, source: u32, room: &Room) -> Vec<Turn> {
        let assign = |events: &[u16]| room.assign(&self.encodings(source, events));
        let countable = |event: &u16| self.share(source, &[*event]).is_some_and(|own| !own.is_empty());
        let base: Vec<u16> = self.base.iter().copied().filter(countable).collect();
        let wants =
            self.wants.iter().filter_map(|want| Some(Want { events: self.share(source, &want.events)?, ..*want }));
        let mut turns = pack(&base, &wants.collect::<Vec<_>>(), |events| assign(events).is_ok());
        if turns.is_empty() {
            // What takes no slot is still counted.
            let all = (0..self.events.len() as u16).filter(countable);
            turns.push(all.filter(|&event| self.events[usize::from(event)].any().need.is_none()).collect());
        }
        turns
            .into_iter()
            .filter(|turn| !turn.is_empty())
            .filter_map(|turn| Some((assign(&turn).ok()?, turn)))
            .map(|(slots, turn)| (turn, slots))
            .collect()
    }

    /// Whether the source would count more if other programs let go.
    pub fn is_cramped(&self, source: u32, rooms: &Rooms) -> bool {
        let room = self.room(source, rooms);
        let events = |room: &Room| self.turns(source, room).into_iter().map(|turn| turn.0).collect::<Vec<_>>();
        room.free.len() < self.nominal.free.len()
            && self.uses_core_slots(source)
            && events(&room) != events(&self.nominal)
    }

    /// The revision of `earlier` that fits `rooms`.
    pub fn lay_out(&self, earlier: &Plan, rooms: &Rooms) -> Plan {
        let mut plan = earlier.clone();
        plan.groups.iter_mut().for_each(|group| group.turns = 0);
        let mut known: HashMap<(u32, Turn), usize> = HashMap::new();
        known.extend(
            plan.groups
                .iter()
                .enumerate()
                .map(|(at, group)| ((group.source, (group.events.clone(), group.slots.clone())), at)),
        );
        let (mut packed, mut used) = (HashMap::new(), HashMap::<u32, Vec<u8>>::new());
        let mut notes = self.plan.notes.clone();
        let is_northbridge = |site: &Site| site.unit.as_ref().is_some_and(|unit| unit.kind.is_none());
        let (nodes, mut node) = (self.sites.iter().filter(|site| is_northbridge(site)).count() as u16, 0);
        notes.extend(
            (self.staggered && nodes > 1)
                .then(|| "the nodes take turns, as perf counts one at a time; --backend msr counts all".into()),
        );
        for (source, site) in (0..).zip(&self.sites) {
            let mut room = self.room(source, rooms);
            // A northbridge that is counted in core slots gets those that its CPU leaves.
            let in_core_slots = is_northbridge(site);
            let (shift, shifts) = if in_core_slots && self.staggered { (node, nodes) } else { (0, 1) };
            node += u16::from(in_core_slots);
            if let Some(used) = used.get(&site.cpus.first().copied().unwrap_or(0)).filter(|_| in_core_slots) {
                room.free.retain(|slot| !used.contains(slot));
            }
            let key = (self.plan.sources[source as usize].domain, site.core_pmu, room.clone());
            let turns: &Vec<Turn> = packed.entry(key).or_insert_with(|| {
                let turns = self.turns(source, &room);
                notes.extend(self.remarks(source, &room, &turns));
                turns
            });
            for (turn, (events, slots)) in (0..).zip(turns) {
                let group = Group {
                    source,
                    events: events.clone(),
                    slots: slots.clone(),
                    turn: turn * shifts + shift,
                    turns: turns.len() as u16 * shifts,
                };
                match known.remove(&(source, (events.clone(), slots.clone()))) {
                    Some(at) => plan.groups[at] = group,
                    None => plan.groups.push(group),
                }
                if let Place::Cpu(cpu) = self.plan.sources[source as usize].place {
                    used.entry(cpu).or_default().extend(slots.iter().flatten());
                }
            }
        }
        let turns: Vec<&[u16]> = packed.values().flatten().map(|turn| turn.0.as_slice()).collect();
        self.show(&mut plan, &turns, &mut notes);
        plan.notes = notes.into_iter().collect::<indexmap::IndexSet<_>>().into_iter().collect();
        plan
    }

    /// Shows what fits in some turn. The headline and the user's own events are shown anyway, with their status.
    fn show(&self, plan: &mut Plan, turns: &[&[u16]], notes: &mut Vec<String>) {
        let counted = |events: &[u16]| turns.iter().any(|turn| events.iter().all(|event| turn.contains(event)));
        let domain = |event: &u16| self.plan.events[usize::from(*event)].domain;
        let mut left_out = Vec::new();
        for (index, (metric, operands)) in plan.metrics.iter_mut().zip(&self.operands).enumerate() {
            let together = |first: &u16| {
                operands
                    .iter()
                    .copied()
                    .filter(|other| if metric.spread { other == first } else { domain(other) == domain(first) })
                    .collect::<Vec<_>>()
            };
            let fits = operands.iter().all(|first| counted(&together(first)));
            metric.shown |= fits || index == 0 && self.wants.first().is_some_and(|want| !want.spare);
            left_out.extend((!fits).then(|| metric.name.clone()));
        }
        notes.extend((!left_out.is_empty()).then(|| format!("no slot for {}", left_out.join(", "))));
        for (index, event) in (0..).zip(&mut plan.events) {
            event.shown |= event.column || self.base.contains(&index) || counted(&[index]);
        }
    }

    /// Names the events that compete, where not all fit at once.
    fn remarks(&self, source: u32, room: &Room, turns: &[Turn]) -> Option<String> {
        let wanted =
            self.wants.iter().filter(|want| !want.spare).filter_map(|want| self.share(source, &want.events)).flatten();
        let wanted: Vec<u16> = wanted.collect::<indexmap::IndexSet<_>>().into_iter().collect();
        let competing = room.assign(&self.encodings(source, &wanted)).err()?;
        let names: Vec<&str> =
            competing.iter().map(|&at| self.plan.events[usize::from(wanted[at])].name.as_str()).collect();
        let crowded = self.uses_core_slots(source)
            && self.site(source).unit.is_none()
            && room.free.len() < self.nominal.free.len();
        let cause = if crowded { "; other programs hold slots (see `k10top pmu`)" } else { "" };
        Some(match turns.len() {
            0 | 1 => format!("too few slots for {}{cause}", names.join(", ")),
            turns => format!("{} compete for slots, so counting takes {turns} turns{cause}", names.join(", ")),
        })
    }

    /// What the back end needs to open a group.
    pub fn request<'a>(&'a self, scope: &'a Scope, group: &'a Group, room: &'a Room, at_exec: bool) -> Request<'a> {
        let (site, is_target) =
            (self.site(group.source), self.plan.sources[group.source as usize].place == Place::Target);
        Request {
            scope: if is_target { scope } else { &Scope::Cpus },
            cpus: &site.cpus,
            node: site.unit.as_ref().filter(|unit| unit.kind.is_none()).map_or(&[], |unit| &unit.cpus),
            threads: &[],
            events: self.encodings(group.source, &group.events),
            slots: &group.slots,
            room,
            at_exec: at_exec && is_target,
        }
    }

    /// The `config` that perf is given for an event, unless the kernel chooses the code.
    pub fn config(&self, event: usize) -> Option<u64> {
        Some(self.events[event].any())
            .filter(|encoding| matches!(encoding.bank, Bank::Raw | Bank::Unit))
            .map(|encoding| encoding.config[0])
    }

    /// Equal for two events, of any presets, exactly if they count the same.
    pub fn event_meaning(&self, event: usize) -> String {
        let event = &self.events[event];
        format!("{:?}", (&event.encodings, event.scale))
    }

    /// The plan for a machine on which nobody else counts.
    pub fn nominal_plan(&self) -> Plan {
        self.lay_out(&self.plan, &Rooms::default())
    }
}
