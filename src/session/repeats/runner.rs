//! Makes the runs, and emits them as a stream: for each scored one, a `Run` and then its interval.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;

use super::Job;
use super::progress::RunProgress;
use super::streams::Streams;
use crate::backend::{Scope, Start};
use crate::cli::RepeatOptions;
use crate::collect::{Afterwards, Allowance, Balance, CounterSet, Miss};
use crate::host::Spent;
use crate::host::process::{self, NewestPid, Stat};
use crate::model::{Cause, Interval, Message, Nanos, Place, Run, nanos};
use crate::plan::ResolvedPreset;
use crate::session::launch::{Child, Ending, Launcher};
use crate::session::{Planner, exit};

/// A run failed, and nothing is scored.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct RunFailed {
    pub status: u8,
    message: String,
    /// The end of what it wrote to standard error.
    pub stderr: String,
}

type Emit<'a> = &'a mut dyn FnMut(&Message);

/// One turn of one preset. Each command has a run for it in every round.
#[derive(Clone, Copy)]
struct Pass {
    /// An index into the counter sets.
    set: usize,
    turn: u16,
    is_last_of_set: bool,
}

pub(super) struct Runner<'a> {
    planner: &'a Planner,
    /// It has the jobs, and after them `prepare`.
    launcher: &'a Launcher,
    streams: &'a Streams,
    jobs: &'a [Job],
    prepare: Option<&'a Job>,
    sets: Vec<CounterSet>,
    passes: Vec<Pass>,
    allowance: Allowance,
    newest_pid: NewestPid,
    runs_done: u64,
    /// By job: what the first of its runs to leave processes behind left. Naming them takes time.
    named_leftovers: Vec<Option<String>>,
    /// The stream's time, which passes only in scored runs.
    time: Nanos,
    /// The CPU time of all that has been run.
    pub commands_time: Nanos,
}

impl<'a> Runner<'a> {
    pub fn new(
        planner: &'a Planner,
        presets: Vec<Arc<ResolvedPreset>>,
        launcher: &'a Launcher,
        streams: &'a Streams,
        jobs: &'a [Job],
        prepare: Option<&'a Job>,
    ) -> anyhow::Result<Self> {
        let sets: Vec<CounterSet> = presets
            .into_iter()
            .map(|preset| planner.counter_set(preset))
            .collect();
        let mut passes = Vec::new();
        for (index, set) in sets.iter().enumerate() {
            let turns = set.plan.turns();
            passes.extend((0..turns).map(|turn| Pass {
                set: index,
                turn,
                is_last_of_set: turn + 1 == turns,
            }));
        }
        Ok(Self {
            planner,
            launcher,
            streams,
            jobs,
            prepare,
            sets,
            passes,
            allowance: Allowance::measure(),
            newest_pid: NewestPid::open().context("cannot read /proc/loadavg; mount /proc")?,
            runs_done: 0,
            named_leftovers: vec![None; jobs.len()],
            time: 0,
            commands_time: 0,
        })
    }

    pub fn turns_per_round(&self) -> usize {
        self.passes.len()
    }

    pub fn run_all(
        &mut self,
        options: &RepeatOptions,
        progress: &RunProgress,
        emit: Emit,
    ) -> anyhow::Result<()> {
        emit(&Message::Header(Arc::new(self.planner.header())));
        for set in &self.sets {
            emit(&Message::Plan(set.plan.clone()));
        }
        emit(&Message::Counting(
            self.sets.iter().map(|set| set.plan.id).collect(),
        ));

        for _ in 0..options.warmup {
            for job in 0..self.jobs.len() {
                self.get_ready(job, progress)?;
                self.run_unscored(job, &self.jobs[job])?;
            }
        }
        for round in 0..options.repeat as usize {
            self.run_round(round, progress, emit)?;
        }
        emit(&Message::End);
        Ok(())
    }

    fn run_round(
        &mut self,
        round: usize,
        progress: &RunProgress,
        emit: Emit,
    ) -> anyhow::Result<()> {
        for (pass_number, pass) in self.passes.clone().into_iter().enumerate() {
            for place in 0..self.jobs.len() {
                // Each command takes each place in turn, so that heat and drift hit all alike.
                let job = (place + round + pass_number) % self.jobs.len();
                self.get_ready(job, progress)?;
                self.run_scored(job, pass, emit)?;
            }
            let set = &mut self.sets[pass.set];
            if pass.is_last_of_set && set.is_short_of_slots() && set.survey_short_sources() {
                emit(&Message::Plan(set.plan.clone()));
            }
        }
        Ok(())
    }

    fn get_ready(&mut self, job: usize, progress: &RunProgress) -> anyhow::Result<()> {
        progress.before_run(self.runs_done, &self.jobs[job]);
        self.runs_done += 1;
        match self.prepare {
            Some(prepare) => self.run_unscored(self.jobs.len(), prepare),
            None => Ok(()),
        }
    }

    /// `program` is the job's index in the launcher.
    fn run_unscored(&mut self, program: usize, job: &Job) -> anyhow::Result<()> {
        let mut child = self.hold(program)?;
        self.finish(&mut child, job)?;
        Ok(())
    }

    /// The counters are opened on the waiting child, start at its `exec`, and are read once, after
    /// its end.
    fn run_scored(&mut self, job: usize, pass: Pass, emit: Emit) -> anyhow::Result<()> {
        let mut child = self.hold(job)?;
        let pid = child.pid();
        let set = &mut self.sets[pass.set];
        set.scope = Scope::Process(pid);
        set.turns_taken = pass.turn.into();
        set.start_due_groups(Start::AtExec, |_| true, &mut || vec![pid]);
        let ending = self.finish(&mut child, &self.jobs[job])?;
        let interval = self.read_counters(pass, pid, &ending);

        if self.named_leftovers[job].is_none() && !ending.left_running.is_empty() {
            self.named_leftovers[job] = Some(describe(&ending.left_running));
        }
        let left_running = if ending.left_running.is_empty() {
            None
        } else {
            self.named_leftovers[job].clone()
        };
        emit(&Message::Run(Run {
            command: job,
            turn: pass.turn,
            wall: ending.wall,
            usage: ending.usage,
            left_running,
        }));
        emit(&Message::Interval(interval));
        let set = &mut self.sets[pass.set];
        for fault in set.take_faults() {
            let files_needed = || process::descriptors().len() + set.descriptors(&[pid]);
            emit(&Message::Notice(fault.explain(files_needed)));
        }
        Ok(())
    }

    fn hold(&self, program: usize) -> anyhow::Result<Child> {
        self.streams.reset()?;
        self.launcher.hold(program)
    }

    /// Lets the child go, and waits for its end.
    fn finish(&mut self, child: &mut Child, job: &Job) -> anyhow::Result<Ending> {
        child.release();
        let ending = child.wait();
        self.commands_time += ending.usage.cpu_time();
        let status = ending.status;
        if status == exit::DONE {
            return Ok(ending);
        }
        let message = ending.failure.unwrap_or_else(|| {
            format!(
                "{} failed with status {status}, so nothing is scored",
                job.name
            )
        });
        Err(RunFailed {
            status,
            message,
            stderr: self.streams.error_tail()?,
        }
        .into())
    }

    fn read_counters(&mut self, pass: Pass, pid: i32, ending: &Ending) -> Interval {
        let wall = nanos(ending.wall);
        self.time += wall;
        let mut interval = Interval {
            end: self.time,
            length: wall,
            ..Interval::default()
        };
        let exits = 1 + process::started_between(pid, self.newest_pid.read());
        let set = &mut self.sets[pass.set];
        set.read(&mut interval, Afterwards::Stop, |seen| {
            judge(self.allowance, seen.cpu_time, ending, exits)
        });
        set.close(Place::is_target);
        // The groups were open for longer than the command ran.
        for reading in &mut interval.readings {
            reading.span = wall;
        }
        interval
    }
}

/// Holds the time that the counters saw against the kernel's accounting of the run.
fn judge(allowance: Allowance, seen: Nanos, ending: &Ending, exits: u64) -> Option<Miss> {
    let usage = &ending.usage;
    let freed_pages = usage.peak_pages().max(usage.faults as u64);
    let spent = Spent {
        cpu_time: usage.cpu_time(),
        exits,
        freed_pages,
        ..Spent::default()
    };
    let cpu_time = Balance::from_exec(allowance).missed(
        seen,
        &spent,
        usage.switches as u64,
        nanos(ending.wall),
        0,
    )?;
    Some(Miss::Part {
        cpu_time,
        cause: Cause::Unfollowed,
    })
}

/// The first few processes, by name.
fn describe(processes: &[i32]) -> String {
    const MAX_NAMED: usize = 3;
    /// A shell's background job has the shell's name until its `exec`.
    const EXEC_TIME: Duration = Duration::from_millis(50);
    let start = Instant::now();
    let mut names = Vec::new();
    for &pid in processes.iter().take(MAX_NAMED) {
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
    if processes.len() > MAX_NAMED {
        names.push(format!("{} more", processes.len() - MAX_NAMED));
    }
    names.join(", ")
}
