//! What every counting command starts from: the host, a back end and the presets. It turns the
//! user's choice of presets and events into resolved presets.

use std::path::Path;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use anyhow::{Context as _, bail};
use indexmap::IndexSet;
use typed_index_collections::TiVec;

use super::{Platform, preset_files};
use crate::backend::{
    AbsentBackend, Backend, Encoding, Fault, FreeSlots, MsrBackend, PerfBackend, Scope,
    fit_slots_to_kernel,
};
use crate::catalog::{Chip, Preset, Presets, Spec};
use crate::cli::{BackendChoice, CountingOptions, UsageError};
use crate::collect::CounterSet;
use crate::host::clock::Clock;
use crate::host::{Host, affinity};
use crate::model::{Header, Mode, PlanId, Status, TargetName};
use crate::output::stderr::say;
use crate::plan::{Context, ExtraEvent, Failure, ResolvedPreset};
use crate::text;

const MAX_EXTRA_EVENTS: usize = 128;

/// A preset, and the events that are added to it.
#[derive(Clone, Debug, PartialEq)]
pub struct Selection {
    pub preset: Arc<Preset>,
    pub extras: Vec<ExtraEvent>,
}

impl Selection {
    pub fn new(preset: Preset, extras: Vec<ExtraEvent>) -> Self {
        Self {
            preset: Arc::new(preset),
            extras,
        }
    }
}

/// A selection that has been given a plan id.
struct Planned {
    selection: Selection,
    resolved: Arc<ResolvedPreset>,
}

pub struct Planner {
    pub host: Arc<Host>,
    pub backend: Arc<dyn Backend>,
    pub clock: Arc<dyn Clock>,
    pub presets: Presets,
    /// The watched CPUs.
    pub cpus: Vec<u32>,
    pub scope: Scope,
    /// What the row of a target is called, whether or not that is being counted.
    pub target: Option<TargetName>,
    pub mode: Mode,
    /// From `-e`.
    pub extras: Vec<ExtraEvent>,
    /// Whether to add the counters that give usage and clocks.
    pub adds_clocks: bool,
    /// What is asked for again keeps its plan, and so its history and totals.
    planned: TiVec<PlanId, Planned>,
}

impl Planner {
    /// It starts out on all CPUs. With `chip`, it is for a typical machine that has it.
    pub fn new(
        platform: &Platform,
        options: &CountingOptions,
        chip: Option<&'static Chip>,
    ) -> anyhow::Result<Self> {
        let mut host = platform.host(chip)?;
        if host.root == Path::new("/") && platform.backend.is_none() {
            fit_slots_to_kernel(&mut host);
        }
        let mut host = Arc::new(host);
        let presets = preset_files::load(&options.preset_file)?;
        let backend: Arc<dyn Backend> = if chip.is_some() {
            Arc::new(AbsentBackend(FreeSlots::nominal(
                &host,
                host.is_watchdog_on,
            )))
        } else if let Some(backend) = &platform.backend {
            backend.clone()
        } else if options.backend == BackendChoice::Msr {
            Arc::make_mut(&mut host).assume_registers();
            Arc::new(open_msr_backend(host.clone())?)
        } else {
            Arc::new(PerfBackend::new(host.clone()))
        };
        Ok(Self {
            cpus: host.topology.ids(),
            host,
            backend,
            clock: platform.clock.clone(),
            presets,
            scope: Scope::Cpus,
            target: None,
            mode: options.mode.unwrap_or_default(),
            extras: extra_events(&options.event)?,
            adds_clocks: true,
            planned: TiVec::new(),
        })
    }

    /// Refuses CPUs that the machine does not have.
    pub fn check_cpus(&self, option: &str, cpus: &[u32]) -> Result<(), UsageError> {
        let topology = &self.host.topology;
        match cpus.iter().find(|&&cpu| topology.cpu(cpu).is_none()) {
            Some(cpu) => Err(UsageError(format!(
                "{option}: there is no cpu{cpu}; this machine has {}",
                text::list(&topology.ids())
            ))),
            None => Ok(()),
        }
    }

    /// Refuses CPUs that a command could not run on.
    pub fn check_pin(&self, cpus: &[u32]) -> anyhow::Result<()> {
        if cpus.is_empty() {
            return Ok(());
        }
        self.check_cpus("--pin", cpus)?;
        if let Some(cpu) = affinity::out_of_reach(cpus)?.first() {
            bail!(UsageError(format!(
                "--pin: cpu{cpu} is offline or outside this cpuset; choose other CPUs"
            )));
        }
        Ok(())
    }

    /// Why this user cannot count the scope in this mode, if so.
    pub fn denial(&self, mode: Mode) -> Option<Fault> {
        self.backend
            .permit(&self.scope, &Encoding::always_present(mode), 0)
            .err()
    }

    /// Counts a target from now on. Unless a mode was asked for, an ordinary user falls back to
    /// user mode, and gets a notice.
    pub fn follow(
        &mut self,
        scope: Scope,
        asked_mode: Option<Mode>,
    ) -> anyhow::Result<Option<String>> {
        if self.backend.programs_slots() {
            bail!(UsageError::new(
                "--backend msr counts CPUs, not processes; add -a, or use --backend perf"
            ));
        }
        self.scope = scope;
        if asked_mode.is_none()
            && let Some(fault) = self.denial(Mode::All)
            && fault.status == Status::Denied
            && self.denial(Mode::User).is_none()
        {
            self.mode = Mode::User;
            return Ok(Some(format!("counting user mode only; {fault}")));
        }
        Ok(None)
    }

    /// The preset of that name, with the events of `-e`.
    pub fn select(&self, name: &str) -> Result<Selection, Failure> {
        Ok(Selection {
            preset: self.presets.get(name)?,
            extras: self.extras.clone(),
        })
    }

    /// The events of `-e` as a preset of their own.
    pub fn select_extras(&self) -> Selection {
        Selection::new(
            Preset::empty("events", "The events of -e"),
            self.extras.clone(),
        )
    }

    /// What `-P` and `-e` ask for. It is empty if there is neither.
    pub fn select_asked(&self, names: &[String]) -> Result<Vec<Selection>, Failure> {
        if names.is_empty() && !self.extras.is_empty() {
            return Ok(vec![self.select_extras()]);
        }
        let mut chosen = IndexSet::new();
        for name in names {
            let name = name.trim().to_ascii_lowercase();
            if name == "all" {
                chosen.extend(
                    self.presets
                        .names()
                        .filter(|name| self.can_count(name))
                        .map(str::to_owned),
                );
            } else {
                chosen.insert(name);
            }
        }
        chosen.iter().map(|name| self.select(name)).collect()
    }

    /// Why the preset cannot be counted here, if so.
    pub fn obstacle(&self, name: &str) -> Option<Failure> {
        match self.presets.get(name) {
            Ok(preset) => ResolvedPreset::new(&self.context(), &preset, &[]).err(),
            Err(unknown) => Some(unknown.into()),
        }
    }

    pub fn can_count(&self, name: &str) -> bool {
        self.obstacle(name).is_none()
    }

    /// Resolves it for the present scope and mode, and gives it a plan id.
    pub fn resolve(&mut self, selection: &Selection) -> Result<Arc<ResolvedPreset>, Failure> {
        let target = self.target.clone().filter(|_| self.scope != Scope::Cpus);
        for Planned {
            selection: earlier,
            resolved,
        } in &self.planned
        {
            if earlier == selection
                && resolved.scope == self.scope
                && resolved.plan.target == target
                && resolved.plan.mode == self.mode
            {
                return Ok(resolved.clone());
            }
        }
        let mut resolved =
            ResolvedPreset::new(&self.context(), &selection.preset, &selection.extras)?;
        if self.host.is_virtual() {
            resolved.mark_unproven_events(&*self.backend);
        }
        resolved.plan.id = self.planned.next_key();
        resolved.plan.target = target;
        let resolved = Arc::new(resolved);
        self.planned.push(Planned {
            selection: selection.clone(),
            resolved: resolved.clone(),
        });
        Ok(resolved)
    }

    pub fn resolve_all(
        &mut self,
        selections: &[Selection],
    ) -> anyhow::Result<Vec<Arc<ResolvedPreset>>> {
        let mut all = Vec::new();
        for selection in selections {
            let resolved = self
                .resolve(selection)
                .with_context(|| format!("cannot count {}", selection.preset.name()))?;
            all.push(resolved);
        }
        Ok(all)
    }

    /// What a plan was laid out from.
    pub fn resolved(&self, plan: PlanId) -> &ResolvedPreset {
        &self.planned[plan].resolved
    }

    /// For counting without the sampler.
    pub fn counter_set(&self, preset: Arc<ResolvedPreset>) -> CounterSet {
        CounterSet::new(self.backend.clone(), self.clock.clone(), preset, None)
    }

    /// A header for a stream that starts now.
    pub fn header(&self) -> Header {
        Header {
            machine: self.host.describe(&self.cpus),
            backend: self.backend.kind(),
            mode: self.mode,
            started_us: UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64,
            ..Header::default()
        }
    }

    fn context(&self) -> Context<'_> {
        Context {
            host: &self.host,
            backend: &*self.backend,
            cpus: &self.cpus,
            scope: &self.scope,
            mode: self.mode,
            adds_clocks: self.adds_clocks,
        }
    }
}

fn open_msr_backend(host: Arc<Host>) -> anyhow::Result<MsrBackend> {
    let backend = MsrBackend::new(host).context("cannot use --backend msr")?;
    let freed = backend.free_leftovers();
    say("--backend msr writes registers, which taints the kernel until the next boot");
    if freed > 0 {
        say(format_args!(
            "freed {freed} slots that a killed k10top had left"
        ));
    }
    Ok(backend)
}

/// Each `-e` may have a list.
fn extra_events(lists: &[String]) -> Result<Vec<ExtraEvent>, UsageError> {
    let mut extras = Vec::new();
    for list in lists {
        for group in Spec::split_list(list).map_err(UsageError)? {
            for (position, spec) in group.into_iter().enumerate() {
                extras.push(ExtraEvent {
                    joins_previous: position > 0,
                    ..ExtraEvent::new(spec)
                });
            }
        }
    }
    if extras.len() > MAX_EXTRA_EVENTS || (extras.is_empty() && !lists.is_empty()) {
        return Err(UsageError(format!(
            "-e takes 1 to {MAX_EXTRA_EVENTS} events, such as cycles or r81"
        )));
    }
    Ok(extras)
}
