//! One group of perf events: on a CPU, on each thread of a process, or on each CPU for a cgroup.

use std::fs::File;
use std::io::ErrorKind;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit};
use perf_event_open_sys::bindings::PERF_COUNT_SW_CONTEXT_SWITCHES;

use super::members::{GroupMember, arrange, leader_attributes, member_attributes};
use super::records::TOTALS_FIELDS;
use crate::backend::{
    Counter, Encoding, Fault, GroupRequest, Scope, Start, Stretches, SwitchLog, Times,
};
use crate::host::Host;
use crate::host::privilege::this_program_as_root;
use crate::model::{Cause, MILLISECOND, Mode, Nanos, Status, nanos};
use crate::sys::perf::{self, Attributes, Observed};

/// Descriptors that counters leave for files and pipes.
pub const SPARE_DESCRIPTORS: usize = 12;
/// Where things stand among the words of a read. The first is the number of members.
const ENABLED_WORD: usize = 1;
const RUNNING_WORD: usize = 2;
const FIRST_COUNT_WORD: usize = 3;
/// How often a group that is being inherited is tried, and the pause in between.
const READ_ATTEMPTS: u32 = 100;
const READ_PAUSE: Duration = Duration::from_micros(50);

pub(super) struct PerfGroup {
    instances: Vec<Instance>,
    members: Vec<GroupMember>,
    scope: Scope,
    start: Start,
    /// Room for one instance's read.
    buffer: Vec<u8>,
    /// The words of a read, summed over the instances: now, and at the read before.
    totals: Vec<u64>,
    previous_totals: Vec<u64>,
    /// Runs while the group is enabled, to check the kernel's time against.
    stopwatch: Stopwatch,
    /// The first CPU of its request.
    cpu: u32,
    /// While it is there, the last member writes the group's totals at each context switch.
    stretches: Option<Stretches>,
}

impl PerfGroup {
    pub fn open(host: &Host, request: &GroupRequest) -> Result<Self, Fault> {
        let members = arrange(host, request);
        let cgroup_folder;
        let observed: Vec<Observed> = match request.scope {
            Scope::Cpus => vec![Observed::Cpu(request.cpus[0])],
            Scope::Process(_) => request
                .threads
                .iter()
                .copied()
                .map(Observed::Thread)
                .collect(),
            Scope::Cgroup(path) => {
                cgroup_folder = open_cgroup(path)?;
                request
                    .cpus
                    .iter()
                    .map(|&cpu| Observed::Cgroup {
                        folder: &cgroup_folder,
                        cpu,
                    })
                    .collect()
            }
        };
        let words = FIRST_COUNT_WORD + members.len();
        Ok(Self {
            instances: open_instances(&members, &observed, request)?,
            members,
            scope: request.scope.clone(),
            start: request.start,
            buffer: vec![0; words * size_of::<u64>()],
            totals: vec![0; words],
            previous_totals: vec![0; words],
            stopwatch: Stopwatch::default(),
            cpu: request.cpus.first().copied().unwrap_or(0),
            stretches: None,
        })
    }

    pub fn descriptors(host: &Host, request: &GroupRequest) -> usize {
        let instances = match request.scope {
            Scope::Cpus => 1,
            Scope::Process(_) => request.threads.len(),
            // Its folder is open meanwhile.
            Scope::Cgroup(_) => request.cpus.len() + 1,
        };
        instances * arrange(host, request).len()
    }

    fn read_totals(&mut self) -> Result<(), Fault> {
        self.totals.fill(0);
        for instance in &self.instances {
            // Unplugging a CPU takes its groups apart for good. A cgroup's others go on, but its
            // sum would be low.
            if read_patiently(&instance.leader, &mut self.buffer)? != self.buffer.len() {
                return Err(Status::Offline.into());
            }
            let (words, _) = self.buffer.as_chunks();
            for (total, word) in self.totals.iter_mut().zip(words) {
                *total = total.wrapping_add(u64::from_ne_bytes(*word));
            }
        }
        Ok(())
    }

    /// Call it when a member has joined or left.
    fn fit_buffers(&mut self) {
        let words = FIRST_COUNT_WORD + self.members.len();
        self.buffer.resize(words * size_of::<u64>(), 0);
        self.totals.resize(words, 0);
        self.previous_totals.resize(words, 0);
    }

    /// A member can join a group that counts, so nothing is lost meanwhile.
    fn add_switch_member(&mut self, log: &SwitchLog) -> Result<(), Fault> {
        let event = Encoding::software(PERF_COUNT_SW_CONTEXT_SWITCHES, Mode::All);
        let mut attributes = member_attributes(&event);
        attributes.sample_type = TOTALS_FIELDS;
        perf::set_period(&mut attributes, 1);
        let instance = &mut self.instances[0];
        let failed = |error| open_fault(error, &Scope::Cpus);
        let member = perf::open(attributes, Observed::Cpu(self.cpu), Some(&instance.leader))
            .map_err(failed)?;
        perf::set_output(&member, &log.owner).map_err(failed)?;
        let event_id = perf::id(&member).map_err(failed)?;
        instance.members.push(member);
        self.members.push(GroupMember::added(event));
        self.fit_buffers();

        let read = self.read_totals();
        let mut requested = vec![None; FIRST_COUNT_WORD];
        requested.extend(self.members.iter().map(|member| member.requested));
        self.stretches = Some(Stretches::new(event_id, requested, &self.totals));
        read
    }

    fn change_of(&self, word: usize) -> u64 {
        self.totals[word].wrapping_sub(self.previous_totals[word])
    }

    fn times(&self) -> Times {
        if let Scope::Cgroup(_) = self.scope {
            // The last member is a task clock, which stands in for the kernel's times.
            let counted = self.change_of(self.totals.len() - 1);
            return Times {
                enabled: counted,
                running: counted,
            };
        }
        Times {
            enabled: self.change_of(ENABLED_WORD),
            running: self.change_of(RUNNING_WORD),
        }
    }
}

impl Counter for PerfGroup {
    fn start(&mut self) -> Result<(), Fault> {
        if self.start == Start::Now {
            for instance in &self.instances {
                perf::enable(&instance.leader).map_err(|error| {
                    Fault::new(
                        Status::Error,
                        format!("cannot start a counter: {}", error.desc()),
                    )
                })?;
            }
        }
        self.start = Start::Now;
        self.stopwatch.start();
        Ok(())
    }

    fn stop(&mut self) {
        self.stopwatch.stop();
        for instance in &self.instances {
            // A group that cannot be stopped is dead, which the next read reports.
            let _ = perf::disable(&instance.leader);
        }
    }

    fn read(&mut self, counts: &mut [u64]) -> Result<Times, Fault> {
        // The read itself is left out, so that our time is never longer than the kernel's.
        let was_running = self.stopwatch.stop();
        let read = self.read_totals();
        if was_running {
            self.stopwatch.start();
        }
        read?;
        let least_enabled = self.stopwatch.take();
        let times = self.times();
        // A group of one cannot fall apart when its CPU is unplugged, but its time stops.
        if self.scope == Scope::Cpus
            && times.enabled.saturating_add(MILLISECOND) < least_enabled - least_enabled / 20
        {
            return Err(Status::Offline.into());
        }
        counts.fill(0);
        for (word, member) in (FIRST_COUNT_WORD..).zip(&self.members) {
            if let Some(index) = member.requested {
                counts[index] += self.change_of(word);
            }
        }
        if let Some(stretches) = &mut self.stretches {
            stretches.note_read(&self.totals);
        }
        std::mem::swap(&mut self.totals, &mut self.previous_totals);
        Ok(times)
    }

    fn log_switches(&mut self, log: Option<&SwitchLog>) -> Result<(), Fault> {
        match log {
            Some(log) if self.stretches.is_none() => self.add_switch_member(log)?,
            None if self.stretches.take().is_some() => {
                self.instances[0].members.pop();
                self.members.pop();
                self.fit_buffers();
            }
            Some(_) | None => {}
        }
        Ok(())
    }

    fn stretches(&mut self) -> Option<&mut Stretches> {
        self.stretches.as_mut()
    }
}

/// Adds up the wall time between each `start` and `stop`.
#[derive(Default)]
struct Stopwatch {
    elapsed: Duration,
    running_since: Option<Instant>,
}

impl Stopwatch {
    fn start(&mut self) {
        self.running_since = Some(Instant::now());
    }

    /// True if it was running.
    fn stop(&mut self) -> bool {
        let Some(since) = self.running_since.take() else {
            return false;
        };
        self.elapsed += since.elapsed();
        true
    }

    /// Its time up to the last stop, which is then set to zero.
    fn take(&mut self) -> Nanos {
        nanos(std::mem::take(&mut self.elapsed))
    }
}

/// The group on one CPU or thread.
struct Instance {
    // Members are declared, and so closed, before their leader. Otherwise they would live on as
    // single events.
    members: Vec<OwnedFd>,
    leader: OwnedFd,
}

impl Instance {
    fn open(
        members: &[GroupMember],
        observed: Observed,
        start: Start,
        file_limit: u64,
    ) -> nix::Result<Self> {
        let open = |mut attributes: Attributes, leader: Option<&OwnedFd>| {
            attributes.set_inherit(matches!(observed, Observed::Thread(_)).into());
            let descriptor = perf::open(attributes, observed, leader)?;
            if descriptor.as_raw_fd() as u64 + SPARE_DESCRIPTORS as u64 >= file_limit {
                return Err(Errno::EMFILE);
            }
            Ok(descriptor)
        };
        let mut attributes = leader_attributes(&members[0].event);
        attributes.set_enable_on_exec((start == Start::AtExec).into());
        let leader = open(attributes, None)?;
        let mut others = Vec::new();
        for member in &members[1..] {
            others.push(open(member_attributes(&member.event), Some(&leader))?);
        }
        Ok(Self {
            members: others,
            leader,
        })
    }
}

fn open_instances(
    members: &[GroupMember],
    observed: &[Observed],
    request: &GroupRequest,
) -> Result<Vec<Instance>, Fault> {
    let file_limit = getrlimit(Resource::RLIMIT_NOFILE).map_or(u64::MAX, |(soft, _)| soft);
    let mut instances = Vec::new();
    let mut refusal = None;
    for &observed in observed {
        match (
            Instance::open(members, observed, request.start, file_limit),
            observed,
        ) {
            (Ok(instance), _) => instances.push(instance),
            // The thread has ended, or one of the cgroup's CPUs is offline.
            (Err(Errno::ESRCH | Errno::ENODEV), Observed::Thread(_) | Observed::Cgroup { .. }) => {}
            // It runs a setuid program. The others can still be counted, and its CPU time will be
            // seen to be missing.
            (Err(error @ (Errno::EACCES | Errno::EPERM)), Observed::Thread(_)) => {
                refusal = Some(error)
            }
            (Err(error), _) => return Err(open_fault(error, request.scope)),
        }
    }
    match refusal {
        Some(error) if instances.is_empty() => Err(open_fault(error, request.scope)),
        _ => Ok(instances),
    }
}

fn open_cgroup(path: &Path) -> Result<OwnedFd, Fault> {
    match File::open(path) {
        Ok(folder) => Ok(folder.into()),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            Err(Fault::caused(Status::Offline, Cause::CgroupGone))
        }
        Err(error) => Err(Fault::new(
            Status::Error,
            format!("cannot open {}: {error}", path.display()),
        )),
    }
}

pub(super) fn open_fault(error: Errno, scope: &Scope) -> Fault {
    match (error, scope) {
        (Errno::ENODEV, _) => Status::Offline.into(),
        (Errno::EMFILE, _) => Fault::out_of_files(),
        (Errno::EBADF | Errno::ENOENT, Scope::Cgroup(path)) if !path.exists() => {
            Fault::caused(Status::Offline, Cause::CgroupGone)
        }
        (Errno::EBADF | Errno::ENOENT, Scope::Cgroup(path)) => Fault::new(
            Status::Error,
            format!(
                "{} is no cgroup that perf can count; name a folder under /sys/fs/cgroup",
                path.display()
            ),
        ),
        (Errno::EACCES | Errno::EPERM, Scope::Process(pid)) => Fault::new(
            Status::Denied,
            format!(
                "run `{}` to count process {pid}: this user may not trace it",
                this_program_as_root()
            ),
        ),
        (Errno::EACCES | Errno::EPERM, _) => Fault::new(
            Status::Denied,
            format!(
                "run `{}`: the kernel refuses an event",
                this_program_as_root()
            ),
        ),
        (Errno::EBUSY, _) => Fault::new(
            Status::NoSlot,
            "another program uses the counters exclusively; end it",
        ),
        (Errno::ENOENT | Errno::EINVAL | Errno::EOPNOTSUPP, _) => Fault::unsupported(format!(
            "the kernel refuses a group of events ({}); try fewer or other events",
            error.desc()
        )),
        _ => Fault::new(
            Status::Error,
            format!("perf_event_open failed: {}", error.desc()),
        ),
    }
}

/// A group that children inherit cannot be read while one of them is ending.
fn read_patiently(leader: &OwnedFd, buffer: &mut [u8]) -> Result<usize, Fault> {
    for _ in 0..READ_ATTEMPTS {
        match nix::unistd::read(leader, buffer) {
            Ok(length) => return Ok(length),
            Err(Errno::ECHILD) => std::thread::sleep(READ_PAUSE),
            Err(error) => {
                return Err(Fault::new(
                    Status::Error,
                    format!("cannot read a counter: {}", error.desc()),
                ));
            }
        }
    }
    Err(Status::Waiting.into())
}
