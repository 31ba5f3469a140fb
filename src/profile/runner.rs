//! Runs commands over and over, once for each turn of each preset, so that nothing is multiplexed.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::sync::Arc;
use std::time::Instant;

use indexmap::IndexMap;
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::resource::{UsageWho, getrusage};

use super::{Outcome, Profile, doubts};
use crate::backend::{Backend, Fault, Scope};
use crate::host::caller::as_caller;
use crate::host::{Host, IdleTimes};
use crate::launch::{Ending, Launcher};
use crate::metrics::statistics::Summary;
use crate::metrics::{Scheme, Subject, Tally, Value, rows};
use crate::model::{Header, Level, Sample, Status};
use crate::plan::Recipe;
use crate::sampler::Station;
use crate::sys::process::Usage;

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
    pub launcher: &'a Launcher<'a>,
    pub recipes: Vec<Arc<Recipe>>,
    /// Whether the kernel's own counts are wanted as rates too: the preset `os`.
    pub os: bool,
    pub repeat: usize,
    pub warmup: usize,
    pub prepare: Option<Job>,
    pub show_output: bool,
    pub pin: &'a [u32],
}

/// A preset with its open counters, and the compiled form of its latest plan.
struct Bench {
    station: Station,
    scheme: Scheme,
}

struct Streams {
    null: File,
    /// Holds the last run's standard error.
    errors: File,
}

/// A file without a name: on disk if possible, since a command may write a great deal.
fn scratch_file() -> std::io::Result<File> {
    let on_disk =
        as_caller(|| File::options().read(true).append(true).custom_flags(nix::libc::O_TMPFILE).open("/var/tmp"));
    on_disk.or_else(|_| Ok(memfd_create("stderr", MFdFlags::MFD_CLOEXEC)?.into()))
}

/// What `wait4` gives, and so no event or metric of the same name.
const FROM_THE_KERNEL: [&str; 10] = [
    "wall_s",
    "user_s",
    "system_s",
    "usage",
    "max_rss_bytes",
    "page_faults_per_s",
    "context_switches_per_s",
    "page_faults",
    "context_switches",
    "major_faults",
];

impl Runner<'_> {
    fn benches(&self) -> Vec<Bench> {
        let stations = self.recipes.iter().map(|recipe| Station::new(self.backend.clone(), recipe.clone(), None));
        stations.map(|station| Bench { scheme: self.scheme(&station), station }).collect()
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
        let streams =
            Streams { null: File::options().read(true).write(true).open("/dev/null")?, errors: scratch_file()? };
        let (mut scores, mut profile) = (Vec::from_iter(jobs.iter().map(|_| Scores::default())), Profile::default());
        let (load, mut done) = (Load::now(self.host), 0);
        let mut run = |job: &Job, bench: Option<(&mut Bench, &mut Tally)>| {
            progress(done, total, job);
            done += 1;
            self.prepare.iter().try_for_each(|prepare| self.run(prepare, &streams, None).map(drop))?;
            self.run(job, &streams, bench)
        };
        for job in jobs.iter().cycle().take(jobs.len() * self.warmup) {
            run(job, None)?;
        }
        let mut tallies = vec![Tally::default(); jobs.len()];
        for repeat in 0..self.repeat {
            for (pass, &(at, turn)) in passes.iter().enumerate() {
                // Each command takes each place in turn, so that heat and drift hit all alike.
                for index in (0..jobs.len()).map(|place| (place + repeat + pass) % jobs.len()) {
                    let bench = &mut benches[at];
                    bench.station.round = turn;
                    (turn == 0).then(|| tallies[index] = Tally::default());
                    let ending = run(&jobs[index], Some((bench, &mut tallies[index])))?;
                    scores[index].add_ending(&ending, self.os);
                    scores[index].add_counters(&bench.scheme, &tallies[index]);
                    profile.order.push(index);
                    profile.failed |= tallies[index].failed();
                    profile.warnings.extend(bench.station.faults.drain(..).map(|fault| fault.reason));
                }
                let bench = &mut benches[at];
                let is_last_turn = passes.get(pass + 1).is_none_or(|next| next.0 != at);
                if is_last_turn && bench.station.is_troubled() && bench.station.review(false) {
                    bench.scheme = self.scheme(&bench.station);
                }
            }
        }
        profile.results = jobs.iter().zip(scores).map(|(job, scores)| scores.into_outcome(job, self.os)).collect();
        profile
            .warnings
            .extend(profile.results.iter().flat_map(|outcome| doubts::about(outcome, !self.pin.is_empty())));
        profile.warnings.extend(load.doubts(self.host, self.pin));
        profile.warnings = profile.warnings.into_iter().collect::<indexmap::IndexSet<_>>().into_iter().collect();
        (profile.chip, profile.mode) = (self.header.machine.chip.clone(), self.header.mode);
        Ok(profile)
    }

    /// The counters are opened on the waiting child, start at its `exec`, and are read once, after its end.
    fn run(&self, job: &Job, streams: &Streams, mut bench: Option<(&mut Bench, &mut Tally)>) -> anyhow::Result<Ending> {
        let dropped = [Some(streams.null.as_fd()), Some(streams.null.as_fd()), Some(streams.errors.as_fd())];
        let mut child = self.launcher.hold(
            &job.command,
            if self.show_output { [dropped[0], None, None] } else { dropped },
            false,
        )?;
        if let Some((bench, _)) = &mut bench {
            bench.station.scope = Scope::Process { pid: child.pid(), family: false };
            bench.station.start(true, |_| true);
        }
        child.release();
        let ending = child.ending(true).expect("waiting blocks").clone();
        if let Some((bench, tally)) = bench {
            let mut sample = Sample { interval: ending.wall.as_nanos() as u64, ..Sample::default() };
            bench.station.read(&mut sample, Some(bench.station.round));
            bench.station.close(|_| true);
            sample.readings.iter_mut().for_each(|reading| reading.span = sample.interval);
            let counted: u64 = sample.readings.iter().map(|reading| reading.enabled).sum();
            if counted > 0 && counted < 100 * (ending.usage.user_us + ending.usage.system_us) as u64 {
                sample.readings.iter_mut().for_each(|reading| reading.gap = Some(Status::Denied));
                let reason = "most of the time went uncounted: the kernel lets no counter follow a setuid program; run it as root";
                bench.station.faults.push(Fault::new(Status::Denied, reason));
            }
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
        self.runs += 1;
    }

    fn add_counters(&mut self, scheme: &Scheme, tally: &Tally) {
        let row = &rows(scheme, Level::Socket, false)[0];
        for column in scheme
            .columns
            .iter()
            .filter(|column| !matches!(column.subject, Subject::Rate(_)) && !FROM_THE_KERNEL.contains(&&*column.name))
        {
            row.value(scheme, tally, column.subject)
                .into_iter()
                .for_each(|value| note(&mut self.metrics, &column.name, value));
        }
        for (index, event) in scheme.events().filter(|(_, event)| !FROM_THE_KERNEL.contains(&&*event.name)) {
            let count = row.count(scheme, tally, index).map(|count| count.then(|count| Some(count as f64)));
            count.into_iter().for_each(|count| note(&mut self.counts, &event.name, count));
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
        let mut idle = HashMap::new();
        let _ = IdleTimes::open(&host.root).and_then(|mut times| times.read(|cpu, time| idle.extend([(cpu, time)])));
        let usages = [UsageWho::RUSAGE_SELF, UsageWho::RUSAGE_CHILDREN]
            .into_iter()
            .flat_map(getrusage)
            .map(|usage| Usage::from(*usage.as_ref()));
        Self { at: Instant::now(), idle, own: usages.map(|usage| (usage.user_us + usage.system_us) as f64 / 1e6).sum() }
    }

    fn doubts(&self, host: &Host, pin: &[u32]) -> Vec<String> {
        let (now, elapsed) = (Self::now(host), self.at.elapsed().as_secs_f64());
        let busy =
            |(cpu, idle): (&u32, &u64)| Some((*cpu, elapsed - idle.saturating_sub(*self.idle.get(cpu)?) as f64 / 1e9));
        let busy: Vec<_> = now.idle.iter().filter_map(busy).collect();
        doubts::about_load(&busy, elapsed, now.own - self.own, pin, &host.topology.with_siblings(pin))
    }
}
