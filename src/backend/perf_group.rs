//! One group of perf events: on a CPU, on each thread of a process, or on each CPU for a cgroup.

use std::fs::File;
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit};

use super::{Bank, Counter, Encoding, Fault, Request, Scope, Times};
use crate::host::Host;
use crate::host::privilege::this_program_as_root;
use crate::model::{Cause, Mode, Status};
use crate::sys::perf::{self, Attributes, Subject};

/// GROUP, TOTAL_TIME_ENABLED and TOTAL_TIME_RUNNING: a read gives the member count, both times, then the counts.
const READ_FORMAT: u64 = 11;
const HEAD: usize = 3;
/// Descriptors that counters leave for files and pipes.
pub const SPARE_DESCRIPTORS: usize = 12;
/// How often a group that is being inherited is tried, and the pause in between.
const READ_ATTEMPTS: u32 = 100;
const READ_PAUSE: Duration = Duration::from_micros(50);

pub(super) fn attributes(event: &Encoding, leads: bool) -> Attributes {
    let mut attributes = Attributes { type_: event.kind, read_format: READ_FORMAT, ..Attributes::default() };
    perf::set_config(&mut attributes, event.config);
    // Members are opened enabled: the kernel leaves disabled ones out of its check that the group fits.
    attributes.set_disabled(leads.into());
    attributes.set_exclude_kernel((event.mode == Mode::User).into());
    attributes.set_exclude_user((event.mode == Mode::Kernel).into());
    attributes
}

/// Retired branches, which any general slot of any chip can count.
pub(super) fn filler(host: &Host, cpu: u32) -> Encoding {
    let hybrid = host.cores().nth(host.core_of(cpu)).filter(|_| host.cores().count() > 1);
    let config = 4 | hybrid.map_or(0, |pmu| u64::from(pmu.kind) << 32);
    Encoding { bank: Bank::Generic, kind: 0, config: [config, 0, 0], ..Encoding::dummy(Mode::User) }
}

/// The events in the order to open them, each with its place in the request. Fillers have none.
///
/// Many kernels forget family 15h's wiring and fill slots upwards, where an event then counts nothing. So the events
/// go in the order of their slots, and fillers take every other free slot: no other group can then run beside this
/// one and shift it.
fn arrange(host: &Host, request: &Request) -> Vec<(Encoding, Option<usize>)> {
    let placed = request.events.iter().enumerate().map(|(place, event)| (request.slots[place], *event, Some(place)));
    let mut members: Vec<_> = placed.collect();
    let confined = |event: &Encoding| {
        event.bank != Bank::Unit && event.need.is_some_and(|need| !need.wired & host.all_slots() != 0)
    };
    if host.chip.is_wired() && request.events.iter().any(confined) {
        let unused = request.room.free.iter().filter(|&&slot| !request.slots.contains(&Some(slot)));
        members.extend(unused.map(|&slot| (Some(slot), filler(host, 0), None)));
    }
    // A hardware event must lead.
    members
        .sort_by_key(|(slot, event, _)| (matches!(event.bank, Bank::Clock | Bank::Software), slot.unwrap_or(u8::MAX)));
    let leader = request.events.iter().find_map(|event| Some(Encoding { config: [event.leader?, 0, 0], ..*event }));
    let mut arranged = Vec::from_iter(leader.map(|event| (event, None)));
    arranged.extend(members.into_iter().map(|(_, event, place)| (event, place)));
    // The kernel's times for a cgroup arrive late, or start from a false value. A clock in the group is right.
    if matches!(request.scope, Scope::Cgroup(_)) {
        arranged.push((Encoding::task_clock(), None));
    }
    arranged
}

struct Instance {
    // Members are declared, and so closed, before their leader. Otherwise they would live on as single events.
    _members: Vec<OwnedFd>,
    leader: OwnedFd,
}

pub(super) struct PerfGroup {
    instances: Vec<Instance>,
    places: Vec<Option<usize>>,
    on_cpu: bool,
    /// The last event is a clock, which stands in for the kernel's times.
    has_own_clock: bool,
    at_exec: bool,
    bytes: Vec<u8>,
    /// The words of a read, summed over the instances: now, and at the read before.
    totals: Vec<u64>,
    previous: Vec<u64>,
    /// The least time that it has been enabled since the last read: a span that is closed, and the start of an open one.
    enabled: (Duration, Option<Instant>),
}

impl PerfGroup {
    pub fn open(host: &Host, request: &Request) -> Result<Self, Fault> {
        let (events, places): (Vec<_>, Vec<_>) = arrange(host, request).into_iter().unzip();
        let folder: OwnedFd;
        let subjects: Vec<Subject> = match request.scope {
            Scope::Cpus => vec![Subject::Cpu(request.cpus[0])],
            Scope::Process(_) => request.threads.iter().copied().map(Subject::Thread).collect(),
            Scope::Cgroup(path) => {
                let opened = File::open(path).map_err(|error| match error.kind() {
                    std::io::ErrorKind::NotFound => Fault::caused(Status::Offline, Cause::CgroupGone),
                    _ => Fault::new(Status::Error, format!("cannot open {}: {error}", path.display())),
                });
                folder = opened?.into();
                request.cpus.iter().map(|&cpu| Subject::Cgroup(&folder, cpu)).collect()
            }
        };
        let limit = getrlimit(Resource::RLIMIT_NOFILE).map_or(u64::MAX, |limits| limits.0);
        let open = |event, subject, leader: Option<&OwnedFd>| {
            let mut attributes = attributes(event, leader.is_none());
            attributes.set_inherit(matches!(subject, Subject::Thread(_)).into());
            attributes.set_enable_on_exec((request.at_exec && leader.is_none()).into());
            let descriptor = perf::open(attributes, subject, leader)?;
            if descriptor.as_raw_fd() as u64 + (SPARE_DESCRIPTORS as u64) < limit {
                Ok(descriptor)
            } else {
                Err(Errno::EMFILE)
            }
        };
        let on_cpu = *request.scope == Scope::Cpus;
        let mut instances = Vec::new();
        let mut refusal = None;
        for subject in subjects {
            let instance = open(&events[0], subject, None).and_then(|leader| {
                let members = events[1..].iter().map(|event| open(event, subject, Some(&leader)));
                Ok(Instance { _members: members.collect::<nix::Result<_>>()?, leader })
            });
            match instance {
                Ok(instance) => instances.push(instance),
                // The thread has ended, or one of the cgroup's CPUs is offline.
                Err(Errno::ESRCH | Errno::ENODEV) if !on_cpu => {}
                // It runs a setuid program. The others can still be counted, and its CPU time will be seen to be missing.
                Err(error @ (Errno::EACCES | Errno::EPERM)) if matches!(subject, Subject::Thread(_)) => {
                    refusal = Some(error);
                }
                Err(error) => return Err(fault(error, request.scope)),
            }
        }
        if let Some(error) = refusal.filter(|_| instances.is_empty()) {
            return Err(fault(error, request.scope));
        }
        let (words, at_exec) = (HEAD + events.len(), request.at_exec && !on_cpu);
        let (totals, previous) = (vec![0; words], vec![0; words]);
        Ok(Self {
            instances,
            places,
            on_cpu,
            has_own_clock: matches!(request.scope, Scope::Cgroup(_)),
            at_exec,
            bytes: vec![0; 8 * words],
            totals,
            previous,
            enabled: Default::default(),
        })
    }

    pub fn descriptors(host: &Host, request: &Request) -> usize {
        let instances = match request.scope {
            Scope::Cpus => 1,
            Scope::Process(_) => request.threads.len(),
            // Its folder is open meanwhile.
            Scope::Cgroup(_) => request.cpus.len() + 1,
        };
        instances * arrange(host, request).len()
    }

    fn close_span(&mut self) {
        self.enabled.0 += self.enabled.1.take().map_or(Duration::ZERO, |since| since.elapsed());
    }
}

fn fault(error: Errno, scope: &Scope) -> Fault {
    let (status, reason) = match (error, scope) {
        (Errno::ENODEV, _) => return Status::Offline.into(),
        (Errno::EMFILE, _) => return Fault::out_of_files(),
        (Errno::EBADF | Errno::ENOENT, Scope::Cgroup(path)) if !path.exists() => {
            return Fault::caused(Status::Offline, Cause::CgroupGone);
        }
        (Errno::EACCES | Errno::EPERM, Scope::Process(pid)) => (
            Status::Denied,
            format!("run `{}` to count process {pid}: this user may not trace it", this_program_as_root()),
        ),
        (Errno::EACCES | Errno::EPERM, _) => {
            (Status::Denied, format!("run `{}`: the kernel refuses an event", this_program_as_root()))
        }
        (Errno::EBUSY, _) => (Status::NoSlot, "another program uses the counters exclusively; end it".into()),
        (Errno::EBADF | Errno::ENOENT, Scope::Cgroup(path)) => (
            Status::Error,
            format!("{} is no cgroup that perf can count; name a folder under /sys/fs/cgroup", path.display()),
        ),
        (Errno::ENOENT | Errno::EINVAL | Errno::EOPNOTSUPP, _) => (
            Status::Unsupported,
            format!("the kernel refuses a group of events ({}); try fewer or other events", error.desc()),
        ),
        _ => (Status::Error, format!("perf_event_open failed: {}", error.desc())),
    };
    Fault::new(status, reason)
}

/// A group that children inherit cannot be read while one of them is ending.
fn read_patiently(leader: &OwnedFd, bytes: &mut [u8]) -> Result<usize, Fault> {
    for _ in 0..READ_ATTEMPTS {
        match nix::unistd::read(leader, bytes) {
            Err(Errno::ECHILD) => std::thread::sleep(READ_PAUSE),
            result => {
                return result
                    .map_err(|error| Fault::new(Status::Error, format!("cannot read a counter: {}", error.desc())));
            }
        }
    }
    Err(Status::Waiting.into())
}

impl Counter for PerfGroup {
    fn start(&mut self) -> Result<(), Fault> {
        if !std::mem::take(&mut self.at_exec) {
            let enabled = self.instances.iter().try_for_each(|instance| perf::switch(&instance.leader, true));
            enabled.map_err(|error| Fault::new(Status::Error, format!("cannot start a counter: {}", error.desc())))?;
        }
        self.enabled.1 = Some(Instant::now());
        Ok(())
    }

    fn stop(&mut self) {
        self.close_span();
        for instance in &self.instances {
            // A group that cannot be stopped is dead, which the next read reports.
            let _ = perf::switch(&instance.leader, false);
        }
    }

    fn read(&mut self, counts: &mut [u64]) -> Result<Times, Fault> {
        let on = self.enabled.1.is_some();
        self.close_span();
        self.totals.fill(0);
        for instance in &self.instances {
            // Unplugging a CPU takes its groups apart for good. A cgroup's others go on, but its sum would be low.
            if read_patiently(&instance.leader, &mut self.bytes)? != self.bytes.len() {
                return Err(Status::Offline.into());
            }
            let words = self.bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
            self.totals.iter_mut().zip(words).for_each(|(total, word)| *total = total.wrapping_add(word));
        }
        let least = std::mem::replace(&mut self.enabled, (Duration::ZERO, on.then(Instant::now))).0.as_nanos() as u64;
        let moved = |word: usize| self.totals[word].wrapping_sub(self.previous[word]);
        let mut times = Times { enabled: moved(1), running: moved(2) };
        if self.has_own_clock {
            let counted = moved(self.totals.len() - 1);
            times = Times { enabled: counted, running: counted };
        }
        // A group of one cannot fall apart, but its time stops.
        if self.on_cpu && times.enabled.saturating_add(1_000_000) < least - least / 20 {
            return Err(Status::Offline.into());
        }
        for (word, place) in (HEAD..).zip(&self.places) {
            place.iter().for_each(|&place| counts[place] = moved(word));
        }
        std::mem::swap(&mut self.totals, &mut self.previous);
        Ok(times)
    }
}
