//! Runs commands over and over, once for each turn of each preset, so that nothing is multiplexed.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::Seek;
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::sync::Arc;
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::resource::{UsageWho, getrusage};

use super::keys::{Keys, Meanings};
use super::{Outcome, Profile, doubts};
use crate::backend::{Backend, Scope};
use crate::host::caller::as_caller;
use crate::host::process::{self, NewestPid, Stat};
use crate::host::{CpuState, Host, ProcStat, Spent};
use crate::launch::{Ending, Launcher, Program};
use crate::metrics::statistics::Summary;
use crate::metrics::{Scheme, Subject, Tally, Value, rows};
use crate::model::{Cause, Header, Level, Sample, Status};
use crate::plan::Recipe;
use crate::sampler::{Allowance, Balance, Miss, Station};
use crate::sys::process::ResourceUsage;

pub struct Job {
    pub name: String,
    pub command: Vec<OsString>,
}

/// A run failed, and nothing is scored.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Stopped {
    pub code: u8,
    message: String,
    /// The end of what it wrote to standard error.
    pub stderr: String,
}

/// Each name's values over the runs, and the gravest status that it had.
type Series = IndexMap<String, (Vec<f64>, Option<Status>)>;

#[derive(Default)]
struct Scores {
    runs: usize,
    /// What the first run that left processes behind left, in words.
    left_running: Option<String>,
    metrics: Series,
    counts: Series,
}

fn note(series: &mut Series, name: &str, value: Value) {
    if !series.contains_key(name) {
        series.insert(name.into(), Default::default());
    }
    let (values, status) = &mut series[name];
    values.extend(value.get());
    *status = value.status.filter(|&status| status != Status::Waiting).max(*status);
}

pub struct Runner<'a> {
    pub host: &'a Host,
    pub backend: Arc<dyn Backend>,
    pub header: Arc<Header>,
    /// It has the programs of [`Streams::programs`].
    pub launcher: &'a Launcher,
    pub streams: &'a Streams,
    pub allowance: Allowance,
    pub newest_pid: NewestPid,
    pub recipes: Vec<Arc<Recipe>>,
    /// Whether the kernel's own counts are wanted as rates too: the preset `os`.
    pub os: bool,
    pub repeat: usize,
    pub warmup: usize,
    pub prepare: Option<&'a Job>,
    pub pin: &'a [u32],
}

/// A preset with its open counters, and the compiled form of its latest plan.
struct Bench {
    station: Station,
    scheme: Scheme,
    keys: Keys,
}

/// What the commands read and write.
pub struct Streams {
    null: File,
    /// From `--input`.
    input: Option<File>,
    /// Holds the last run's standard error.
    errors: File,
    shows_output: bool,
}

impl Streams {
    pub fn new(input: Option<File>, shows_output: bool) -> std::io::Result<Self> {
        let null = File::options().read(true).write(true).open("/dev/null")?;
        Ok(Self { null, input, errors: scratch_file()?, shows_output })
    }

    /// The jobs, and after them the one that prepares each run.
    pub fn programs<'a>(&'a self, jobs: &'a [Job], prepare: Option<&'a Job>) -> Vec<Program<'a>> {
        let program = |job: &'a Job, input: &'a File| {
            let mut streams = [Some(input.as_fd()), Some(self.null.as_fd()), Some(self.errors.as_fd())];
            if self.shows_output {
                streams[1..].fill(None);
            }
            Program { words: &job.command, streams, is_detached: false }
        };
        let mut programs: Vec<_> =
            jobs.iter().map(|job| program(job, self.input.as_ref().unwrap_or(&self.null))).collect();
        programs.extend(prepare.map(|job| program(job, &self.null)));
        programs
    }
}

/// A file without a name: on disk if possible, since a command may write a great deal.
fn scratch_file() -> std::io::Result<File> {
    let on_disk =
        as_caller(|| File::options().read(true).append(true).custom_flags(nix::libc::O_TMPFILE).open("/var/tmp"));
    on_disk.or_else(|_| Ok(memfd_create("stderr", MFdFlags::MFD_CLOEXEC)?.into()))
}

impl Runner<'_> {
    fn benches(&self) -> Vec<Bench> {
        let mut meanings = Meanings::new();
        let mut benches = Vec::new();
        for recipe in &self.recipes {
            let station = Station::new(self.backend.clone(), recipe.clone(), None);
            benches.push(Bench { scheme: self.scheme(&station), station, keys: meanings.keys_for(recipe) });
        }
        benches
    }

    fn scheme(&self, station: &Station) -> Scheme {
        Scheme::new(self.header.clone(), station.plan.clone()).expect("our own plans are sound")
    }

    /// `progress` hears of each run before it starts, with how many there are.
    pub fn measure(&self, jobs: &[Job], mut progress: impl FnMut(usize, usize, &Job)) -> anyhow::Result<Profile> {
        let mut benches = self.benches();
        let passes: Vec<(usize, u64)> = benches
            .iter()
            .enumerate()
            .flat_map(|(at, bench)| (0..bench.station.plan.turns().into()).map(move |turn| (at, turn)))
            .collect();
        let total = jobs.len() * (self.warmup + self.repeat * passes.len());
        let (mut scores, mut profile) = (Vec::from_iter(jobs.iter().map(|_| Scores::default())), Profile::default());
        profile.warnings.extend(benches.iter().filter_map(|bench| bench.keys.warning.clone()));
        let (load, mut done, mut commands_time) = (Load::now(self.host), 0, 0);
        let mut run = |index: usize, bench: Option<(&mut Bench, &mut Tally)>| {
            progress(done, total, &jobs[index]);
            done += 1;
            if let Some(prepare) = self.prepare {
                commands_time += self.run(jobs.len(), prepare, None)?.usage.cpu_time();
            }
            let ending = self.run(index, &jobs[index], bench)?;
            commands_time += ending.usage.cpu_time();
            anyhow::Ok(ending)
        };
        for index in (0..jobs.len()).cycle().take(jobs.len() * self.warmup) {
            run(index, None)?;
        }
        let mut tallies = vec![Tally::default(); jobs.len()];
        for repeat in 0..self.repeat {
            for (pass, &(at, turn)) in passes.iter().enumerate() {
                // Each command takes each place in turn, so that heat and drift hit all alike.
                for index in (0..jobs.len()).map(|place| (place + repeat + pass) % jobs.len()) {
                    let bench = &mut benches[at];
                    bench.station.round = turn;
                    (turn == 0).then(|| tallies[index] = Tally::default());
                    let ending = run(index, Some((bench, &mut tallies[index])))?;
                    scores[index].add_ending(&ending, self.os);
                    scores[index].add_counters(bench, &tallies[index]);
                    profile.order.push(index);
                    profile.failed |= tallies[index].failed();
                    profile.warnings.extend(tallies[index].causes.iter().map(Cause::explain));
                    for fault in std::mem::take(&mut bench.station.faults) {
                        let needed = || process::descriptors().len() + bench.station.descriptors(&[0]);
                        profile.warnings.push(fault.explain(needed));
                    }
                }
                let bench = &mut benches[at];
                let is_last_turn = passes.get(pass + 1).is_none_or(|next| next.0 != at);
                if is_last_turn && bench.station.is_troubled() && bench.station.review(false) {
                    bench.scheme = self.scheme(&bench.station);
                }
            }
        }
        for (job, scores) in jobs.iter().zip(&scores) {
            if let Some(left) = &scores.left_running {
                profile.warnings.push(format!(
                    "{} ended and left running {left}, so its values are partial and get no verdict; make it wait, \
                     or start servers with --prepare",
                    job.name
                ));
            }
        }
        profile.results = jobs.iter().zip(scores).map(|(job, scores)| scores.into_outcome(job, self.os)).collect();
        profile
            .warnings
            .extend(profile.results.iter().flat_map(|outcome| doubts::about(outcome, !self.pin.is_empty())));
        profile.warnings.extend(load.doubts(self.host, self.pin, commands_time));
        profile.warnings = profile.warnings.into_iter().collect::<indexmap::IndexSet<_>>().into_iter().collect();
        (profile.chip, profile.mode) = (self.header.machine.chip.clone(), self.header.mode);
        Ok(profile)
    }

    /// The counters are opened on the waiting child, start at its `exec`, and are read once, after its end.
    fn run(&self, program: usize, job: &Job, mut bench: Option<(&mut Bench, &mut Tally)>) -> anyhow::Result<Ending> {
        let streams = self.streams;
        if let Some(mut input) = streams.input.as_ref() {
            input.rewind()?;
        }
        let mut child = self.launcher.hold(program)?;
        if let Some((bench, _)) = &mut bench {
            bench.station.scope = Scope::Process(child.pid());
            bench.station.start(true, |_| true, &mut || vec![child.pid()]);
        }
        child.release();
        let ending = child.wait();
        if let Some((bench, tally)) = bench {
            let mut sample = Sample { interval: ending.wall.as_nanos() as u64, ..Sample::default() };
            let exits = 1 + process::started_between(child.pid(), self.newest_pid.read());
            bench.station.read(&mut sample, None, |seen| self.judge(seen.cpu_time, &ending, exits));
            bench.station.close(|_| true);
            sample.readings.iter_mut().for_each(|reading| reading.span = sample.interval);
            tally.replace(&bench.scheme, &sample);
        }
        let length = streams.errors.metadata()?.len();
        if ending.code != 0 {
            let mut tail = vec![0; length.min(16 << 10) as usize];
            let _ = streams.errors.read_at(&mut tail, length.saturating_sub(16 << 10));
            let message = ending
                .failure
                .unwrap_or_else(|| format!("{} failed with status {}, so nothing is scored", job.name, ending.code));
            return Err(Stopped { code: ending.code, message, stderr: String::from_utf8_lossy(&tail).into() }.into());
        } else if length > 0 {
            streams.errors.set_len(0)?;
            nix::unistd::lseek(&streams.errors, 0, nix::unistd::Whence::SeekSet)?;
        }
        Ok(ending)
    }

    /// Holds the time that the counters saw against the kernel's accounting of the run.
    fn judge(&self, seen: u64, ending: &Ending, exits: u64) -> Option<Miss> {
        let usage = &ending.usage;
        let freed_pages = usage.peak_pages().max(usage.faults as u64);
        let spent = Spent { cpu_time: usage.cpu_time(), exits, freed_pages, ..Spent::default() };
        let wall = ending.wall.as_nanos() as u64;
        let cpu_time = Balance::from_exec(self.allowance).missed(seen, &spent, usage.switches as u64, wall, 0)?;
        Some(Miss::Part { cpu_time, cause: Cause::Unfollowed })
    }
}

/// The first few processes, by name.
fn describe(processes: &[i32]) -> String {
    const MOST_NAMED: usize = 3;
    /// A shell's background job has the shell's name until its `exec`.
    const EXEC_TIME: Duration = Duration::from_millis(50);
    let start = Instant::now();
    let mut names = Vec::new();
    for &pid in processes.iter().take(MOST_NAMED) {
        let mut name = "a process".to_owned();
        while let Some(stat) = Stat::read(pid) {
            name.clone_from(&stat.name);
            if !stat.awaits_exec() || !stat.is_alive() || start.elapsed() > EXEC_TIME {
                break;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        names.push(format!("{name} (pid {pid})"));
    }
    if processes.len() > MOST_NAMED {
        names.push(format!("{} more", processes.len() - MOST_NAMED));
    }
    names.join(", ")
}

impl Scores {
    /// These come from `wait4`, so they are right for any user and in containers.
    fn add_ending(&mut self, ending: &Ending, os: bool) {
        let (wall, usage) = (ending.wall.as_secs_f64(), ending.usage);
        let (user, system) = (usage.user_us as f64 / 1e6, usage.system_us as f64 / 1e6);
        let times =
            [("wall_s", wall), ("user_s", user), ("system_s", system), ("usage", 100.0 * (user + system) / wall)];
        let counts = [
            ("page_faults", usage.faults as f64),
            ("context_switches", usage.switches as f64),
            ("major_faults", usage.major_faults as f64),
        ];
        let rates = [("page_faults_per_s", counts[0].1 / wall), ("context_switches_per_s", counts[1].1 / wall)];
        for (name, number) in times
            .into_iter()
            .chain([("max_rss_bytes", usage.peak_kib as f64 * 1024.0)])
            .chain(rates.into_iter().filter(|_| os))
        {
            note(&mut self.metrics, name, Value::new(number, None));
        }
        counts.into_iter().for_each(|(name, number)| note(&mut self.counts, name, Value::new(number, None)));
        if !ending.left_running.is_empty() && self.left_running.is_none() {
            self.left_running = Some(describe(&ending.left_running));
        }
        self.runs += 1;
    }

    fn add_counters(&mut self, bench: &Bench, tally: &Tally) {
        let scheme = &bench.scheme;
        let row = &rows(scheme, Level::Socket, false)[0];
        for column in &scheme.columns {
            let key = match column.subject {
                Subject::Metric(index) => &bench.keys.metrics[index],
                Subject::Ghz => &column.name,
                Subject::Usage | Subject::Rate(_) => continue,
            };
            if let Some(value) = row.value(scheme, tally, column.subject) {
                note(&mut self.metrics, key, value);
            }
        }
        for (index, _) in scheme.events() {
            if let Some(count) = row.count(scheme, tally, index) {
                note(&mut self.counts, &bench.keys.events[index], count.then(|count| Some(count as f64)));
            }
        }
    }

    fn into_outcome(mut self, job: &Job, os: bool) -> Outcome {
        // Only perf counts migrations, and only for those who may count kernel mode.
        if let Some((moves, wall)) = self.counts.get("migrations").zip(self.metrics.get("wall_s")).filter(|_| os) {
            let rates = moves.0.iter().zip(&wall.0).map(|(moves, wall)| moves / wall).collect();
            self.metrics.insert("migrations_per_s".into(), (rates, moves.1));
        } else if os {
            note(&mut self.counts, "migrations", Value::missing(Status::Denied));
            note(&mut self.metrics, "migrations_per_s", Value::missing(Status::Denied));
        }
        let mut outcome = Outcome { command: job.name.clone(), runs: self.runs, ..Outcome::default() };
        for (series, summaries) in [(self.metrics, &mut outcome.metrics), (self.counts, &mut outcome.counts)] {
            for (name, (values, status)) in series {
                // Where some runs have a value, a gap in others only makes it partial.
                let status = match status {
                    Some(Status::Idle | Status::Offline | Status::Unsupported | Status::Error)
                        if !values.is_empty() =>
                    {
                        Some(Status::Partial)
                    }
                    Some(Status::NoSlot) if !values.is_empty() => Some(Status::Scaled),
                    None if values.is_empty() => Some(Status::NoSlot),
                    status => status,
                };
                let status = status.max(self.left_running.as_ref().map(|_| Status::Partial));
                outcome.status.extend(status.map(|status| (name.clone(), status)));
                summaries.insert(name, Summary::of(&values));
            }
        }
        outcome
    }
}

/// What the machine and we have done so far.
struct Load {
    at: Instant,
    idle: HashMap<u32, u64>,
    own: f64,
}

impl Load {
    fn now(host: &Host) -> Self {
        let mut states = vec![CpuState::Offline; host.topology.cpus.last().map_or(0, |cpu| cpu.id as usize + 1)];
        if let Ok(mut stat) = ProcStat::open(&host.root, false) {
            stat.read(&mut states);
        }
        let not_busy = |(cpu, state): (u32, CpuState)| state.times().map(|times| (cpu, times.idle + times.steal));
        let own = getrusage(UsageWho::RUSAGE_SELF).map_or(0, |usage| ResourceUsage::from(*usage.as_ref()).cpu_time());
        Self { at: Instant::now(), idle: (0..).zip(states).filter_map(not_busy).collect(), own: own as f64 / 1e9 }
    }

    fn doubts(&self, host: &Host, pin: &[u32], commands_time: u64) -> Vec<String> {
        let (now, elapsed) = (Self::now(host), self.at.elapsed().as_secs_f64());
        let busy =
            |(cpu, idle): (&u32, &u64)| Some((*cpu, elapsed - idle.saturating_sub(*self.idle.get(cpu)?) as f64 / 1e9));
        let busy: Vec<_> = now.idle.iter().filter_map(busy).collect();
        doubts::about_load(
            &busy,
            elapsed,
            now.own - self.own + commands_time as f64 / 1e9,
            pin,
            &host.topology.with_siblings(pin),
        )
    }
}
