//! What the counting commands start from: the host, a back end and the presets, and the recipes made of them.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, anyhow, bail};

use super::{Usage, say};
use crate::backend::{Absent, Backend, Fault, Msr, Perf, Room, Scope};
use crate::catalog::{Chip, Preset, Presets, Spec};
use crate::cli::{BackendChoice, Counting};
use crate::host::Host;
use crate::host::caller::{as_caller, preset_folder};
use crate::model::{Header, Mode, Status};
use crate::plan::{Context, Extra, Failure, Recipe};

const MAX_PRESET_BYTES: u64 = 256 << 10;
const MAX_EVENTS: usize = 128;

/// Where the machine is found. Tests and benchmarks give a tree of files and a back end of their own.
pub struct Machinery {
    pub root: PathBuf,
    pub backend: Option<Arc<dyn Backend>>,
}

/// A preset, and the events that are added to it.
pub(super) type Choice = (Arc<Preset>, Vec<Extra>);

pub(super) struct Session {
    pub host: Arc<Host>,
    pub backend: Arc<dyn Backend>,
    pub presets: Presets,
    pub cpus: Vec<u32>,
    pub scope: Scope,
    pub mode: Mode,
    /// From `-e`.
    pub extras: Vec<Extra>,
    pub clocks: bool,
    /// What is asked for again keeps its plan, and so its history and totals.
    made: Vec<(Choice, Arc<Recipe>)>,
}

fn read_preset(path: &Path) -> anyhow::Result<Preset> {
    let (name, mut bytes) = (path.display().to_string(), Vec::new());
    as_caller(|| File::open(path)?.take(MAX_PRESET_BYTES + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {name}"))?;
    if bytes.len() as u64 > MAX_PRESET_BYTES {
        bail!("{name}: a preset file may have {} kB at most; is this the right file?", MAX_PRESET_BYTES >> 10);
    }
    let text = String::from_utf8(bytes).map_err(|_| anyhow!("{name}: it is not UTF-8 text; save it as UTF-8"))?;
    Preset::parse(&text, &name).map_err(anyhow::Error::msg)
}

/// A broken file in the folder is reported and passed over; one that was named is an error.
fn load_presets(files: &[PathBuf]) -> anyhow::Result<Presets> {
    let mut presets = Presets::default();
    let entries =
        as_caller(|| preset_folder().and_then(|folder| std::fs::read_dir(folder).ok())).into_iter().flatten().flatten();
    let is_preset = |path: &PathBuf| {
        path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml")) && path.is_file()
    };
    let found: std::collections::BTreeSet<PathBuf> = entries.map(|entry| entry.path()).filter(is_preset).collect();
    for path in found.iter().chain(files) {
        match read_preset(path).and_then(|preset| presets.add(preset).map_err(anyhow::Error::msg)) {
            Err(error) if files.contains(path) => return Err(error),
            Err(error) => say(format_args!("skipping a preset: {error:#}")),
            Ok(()) => {}
        }
    }
    Ok(presets)
}

impl Session {
    /// With `chip`, for a typical machine that has it.
    pub fn new(machinery: &Machinery, counting: &Counting, chip: Option<&'static Chip>) -> anyhow::Result<Self> {
        let (mut host, presets) = (machinery.host(chip)?, load_presets(&counting.preset_file)?);
        let backend: Arc<dyn Backend> = match &machinery.backend {
            _ if chip.is_some() => Arc::new(Absent(Room::nominal(&host, true))),
            Some(backend) => backend.clone(),
            None if counting.backend == BackendChoice::Msr => {
                Arc::make_mut(&mut host).assume_registers();
                let (backend, freed) = Msr::new(host.clone()).context("cannot use --backend msr")?;
                say("--backend msr writes registers, which taints the kernel until the next boot");
                (freed > 0).then(|| say(format_args!("freed {freed} slots that a killed k10top had left")));
                Arc::new(backend)
            }
            None => Arc::new(Perf::new(host.clone())),
        };
        let specs = counting.event.iter().flat_map(|list| Spec::split_list(list));
        let extras: Vec<Extra> = specs.map(|spec| Extra { spec: spec.into(), always: false }).collect();
        if extras.len() > MAX_EVENTS || extras.is_empty() && !counting.event.is_empty() {
            bail!(Usage(format!("-e takes 1 to {MAX_EVENTS} events, such as cycles or r81")));
        }
        let (cpus, mode) = (host.topology.ids(), counting.mode.unwrap_or_default());
        Ok(Self { host, backend, presets, cpus, scope: Scope::Cpus, mode, extras, clocks: true, made: Vec::new() })
    }

    /// Refuses CPUs that the machine does not have.
    pub fn check_cpus(&self, option: &str, cpus: &[u32]) -> Result<(), Usage> {
        let missing = cpus.iter().find(|&&cpu| self.host.topology.cpu(cpu).is_none());
        missing.map_or(Ok(()), |cpu| {
            Err(Usage(format!(
                "{option}: there is no cpu{cpu}; this machine has {}",
                crate::text::list(&self.host.topology.ids())
            )))
        })
    }

    /// Refuses CPUs that a command could not run on.
    pub fn check_pin(&self, cpus: &[u32]) -> anyhow::Result<()> {
        if cpus.is_empty() {
            return Ok(());
        }
        self.check_cpus("--pin", cpus)?;
        if let Some(cpu) = crate::launch::out_of_reach(cpus)?.first() {
            bail!(Usage(format!("--pin: cpu{cpu} is offline or outside this cpuset; choose other CPUs")));
        }
        Ok(())
    }

    /// Why this user cannot count the scope in this mode, if so.
    pub fn denial(&self, mode: Mode) -> Option<Fault> {
        self.backend.permit(&self.scope, &crate::backend::Encoding::dummy(mode), 0).err()
    }

    /// Follows a target. Unless a mode was asked for, an ordinary user falls back to user mode, and is told.
    pub fn follow(&mut self, scope: Scope, asked: Option<Mode>) -> anyhow::Result<Option<String>> {
        if self.backend.is_direct() {
            bail!(Usage("--backend msr counts CPUs, not processes; add -a, or use --backend perf".into()));
        }
        self.scope = scope;
        let fault = self
            .denial(Mode::All)
            .filter(|fault| fault.status == Status::Denied && asked.is_none() && self.denial(Mode::User).is_none());
        self.mode = if fault.is_some() { Mode::User } else { self.mode };
        Ok(fault.map(|fault| format!("counting user mode only; {fault}")))
    }

    pub fn context(&self) -> Context<'_> {
        Context {
            host: &self.host,
            backend: &*self.backend,
            cpus: &self.cpus,
            scope: &self.scope,
            mode: self.mode,
            clocks: self.clocks,
        }
    }

    pub fn recipe(&mut self, choice: &Choice) -> Result<Arc<Recipe>, Failure> {
        let same = |(made, recipe): &&(Choice, Arc<Recipe>)| {
            made == choice && recipe.scope == self.scope && recipe.plan.mode == self.mode
        };
        if let Some((_, recipe)) = self.made.iter().find(same) {
            return Ok(recipe.clone());
        }
        let mut recipe = Recipe::new(&self.context(), &choice.0, &choice.1)?;
        recipe.plan.id = self.made.len() as u32;
        self.made.push((choice.clone(), Arc::new(recipe)));
        Ok(self.made[self.made.len() - 1].1.clone())
    }

    pub fn made(&self, plan: u32) -> &Recipe {
        &self.made[plan as usize].1
    }

    pub fn choice(&self, name: &str) -> Result<Choice, Failure> {
        Ok((self.presets.get(name)?, self.extras.clone()))
    }

    /// Why the preset cannot be counted here, if so.
    pub fn obstacle(&self, name: &str) -> Option<Failure> {
        self.presets
            .get(name)
            .map_err(Failure::from)
            .and_then(|preset| Recipe::new(&self.context(), &preset, &[]))
            .err()
    }

    /// What `-P` and `-e` ask for. With neither, those of `defaults` that can be counted, `most` at most.
    pub fn choose(&self, names: &[String], defaults: &[&str], most: usize) -> Result<Vec<Choice>, Failure> {
        if names.is_empty() && !self.extras.is_empty() {
            return Ok(vec![(Arc::new(Preset::empty("events", "The events of -e")), self.extras.clone())]);
        }
        let available = |name: &&str| self.obstacle(name).is_none();
        let mut chosen = indexmap::IndexSet::new();
        for name in names.iter().map(|name| name.trim().to_ascii_lowercase()) {
            match name.as_str() {
                "all" => chosen.extend(self.presets.names().filter(available).map(str::to_owned)),
                _ => drop(chosen.insert(name)),
            }
        }
        chosen.extend(
            defaults.iter().copied().filter(|name| names.is_empty() && available(name)).take(most).map(str::to_owned),
        );
        chosen.iter().map(|name| self.choice(name)).collect()
    }

    pub fn recipes(&mut self, choices: &[Choice]) -> anyhow::Result<Vec<Arc<Recipe>>> {
        let recipe = |choice: &Choice| self.recipe(choice).with_context(|| format!("cannot count {}", choice.0.name()));
        choices.iter().map(recipe).collect()
    }

    pub fn header(&self, target: Option<String>) -> Header {
        Header {
            machine: self.host.describe(&self.cpus),
            backend: self.backend.name().into(),
            mode: self.mode,
            started_us: std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64,
            target,
            ..Header::default()
        }
    }
}
