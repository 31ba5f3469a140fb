//! The scheduler's account of one thread, from one look to the next.

use super::Look;
use super::calls::Sighting;
use super::folder::SchedulerTimes;
use crate::host::USER_TICK;
use crate::host::process::Stat;
use crate::model::{BlockedIn, Name, Nanos, SECOND, Stint, ThreadTime, Waits};

/// A thread that has been notable stays listed for so long, and is looked at whether or not it ran.
const LINGER: Nanos = 5 * SECOND;
/// A new thread may take another name for so long, however little it runs.
const YOUTH: Nanos = 2 * SECOND;
/// The call of a thread that is not notable is looked up this often at most.
const BETWEEN_IDLE_POLLS: Nanos = 10 * SECOND;
/// Blocked for less than this part of its time, a thread may not have been blocked at all: the
/// kernel adds to a running thread's time only at its own ticks.
const LEAST_BLOCKED_PART: Nanos = 50;
/// A call is replaced once this many more looks have found another.
const MAX_CONFIDENCE: u8 = 3;
/// Looks between ticks stop after so many have found the thread running.
const MAX_MISSES: u8 = 40;

/// All times but `times` are those of the stream.
#[derive(Debug, Default)]
pub(super) struct ThreadAccount {
    pub tid: i32,
    /// `None` until it is first listed.
    pub name: Option<Name>,
    times: SchedulerTimes,
    /// Whether all that it has run since `times` belongs to the next look.
    pub has_baseline: bool,
    /// It was found at the last listing, and has not been looked at.
    pub is_unseen: bool,
    /// It was ready to run on this CPU at the last look.
    pub ready_on: Option<u32>,
    /// Whether the stream knows of it, and so has to hear of its end.
    pub was_listed: bool,
    pub looked_at: Nanos,
    /// Until then it is looked at in any case.
    hot_until: Nanos,
    young_until: Nanos,

    /// How often it had slept, when that was last looked up.
    times_blocked: Option<u64>,
    pub call: Option<Name>,
    confidence: u8,
    /// It is one of the kernel's own.
    makes_no_calls: bool,
    are_calls_hidden: bool,
    /// It has not run since it was seen in its call.
    is_call_certain: bool,
    pub polled_at: Option<Nanos>,
    misses: u8,
    /// It was blocked for a fair part of the last interval, in a call that is not known.
    pub awaits_sighting: bool,
}

/// What a look at a thread found.
#[expect(
    clippy::large_enum_variant,
    reason = "it is only returned, and a box would allocate at every tick"
)]
pub(super) enum Progress {
    Gone,
    /// Nothing that is worth an entry.
    None,
    /// The entry lacks what belongs to the process. The `Stat` is there if it was read.
    Listed(ThreadTime, Option<Stat>),
}

impl ThreadAccount {
    /// With a baseline, the next look reports its whole life.
    pub fn new(tid: i32, has_baseline: bool) -> Self {
        Self {
            tid,
            has_baseline,
            is_unseen: true,
            ..Self::default()
        }
    }

    pub fn is_hot(&self, now: Nanos) -> bool {
        now <= self.hot_until
    }

    pub fn take_baseline(&mut self, pid: i32, look: &mut Look) {
        if let Some(times) = look.folder.times(pid, self.tid) {
            self.times = times;
            self.has_baseline = true;
            self.is_unseen = false;
        }
    }

    pub fn look(&mut self, pid: i32, look: &mut Look) -> Progress {
        self.looked_at = look.now;
        self.ready_on = None;
        self.awaits_sighting = false;
        let Some(times) = look.folder.times(pid, self.tid) else {
            return Progress::Gone;
        };
        let ran = times.ran.saturating_sub(self.times.ran);
        let mut queued = times.queued.saturating_sub(self.times.queued);
        self.times.ran = times.ran;
        self.times.queued = times.queued.max(self.times.queued);
        let is_unseen = std::mem::take(&mut self.is_unseen);
        if is_unseen {
            self.young_until = look.now + YOUTH;
        }

        let is_notable = ran >= look.notable_time();
        if !std::mem::replace(&mut self.has_baseline, true) {
            // Some of that is older than this interval. The next look tells whether it goes on.
            if is_notable {
                self.hot_until = look.now + 2 * look.span;
            }
            return Progress::None;
        }
        if is_notable {
            self.hot_until = look.now + LINGER;
        } else if ran == 0 && !(self.was_listed && self.is_hot(look.now)) && !is_unseen {
            return Progress::None;
        }
        self.is_call_certain &= ran == 0;

        let mut stat = None;
        if self.needs_stat(is_notable, ran, look) {
            stat = look.folder.stat(pid, self.tid);
        }
        let mut entry = ThreadTime {
            tid: self.tid,
            life: look.span,
            ..ThreadTime::default()
        };
        if let Some(stat) = &stat {
            self.note_stat(stat);
            let age = look.since_boot.saturating_sub(stat.start_time * USER_TICK);
            entry.is_new = is_unseen && age < look.span + USER_TICK;
            entry.life = age.max(ran + queued).min(look.span);
            // The kernel adds a wait only when it is over.
            if ran == 0 && stat.is_ready() && !is_unseen {
                self.times.queued += look.span.saturating_sub(queued);
                queued = look.span;
            }
        }
        entry.stints.push(Stint {
            cpu: stat.as_ref().map(|stat| stat.cpu),
            ran,
            ..Stint::default()
        });
        if look.folder.has_schedstat {
            let waits = Waits {
                span: entry.life,
                running: ran,
                queued: queued.min(look.span),
            };
            self.add_waits(&mut entry, waits, pid, look);
        }
        self.was_listed = true;
        Progress::Listed(entry, stat)
    }

    /// The file tells its CPU and its name, which matter little for the many threads that wake for
    /// a moment.
    fn needs_stat(&self, is_notable: bool, ran: Nanos, look: &Look) -> bool {
        if ran == 0 {
            return !(self.is_call_certain || self.makes_no_calls) || self.name.is_none();
        }
        is_notable || look.is_detailed || self.name.is_none() || look.now <= self.young_until
    }

    pub fn note_stat(&mut self, stat: &Stat) {
        if self.name.as_deref() != Some(&stat.name) {
            self.name = Some(stat.name.as_str().into());
        }
        self.ready_on = stat.is_ready().then_some(stat.cpu);
        self.makes_no_calls = stat.is_kernel_thread();
    }

    /// Whether it is known not to have slept since this was last asked.
    fn has_stayed_awake(&mut self, pid: i32, look: &mut Look) -> bool {
        let before = self.times_blocked;
        self.times_blocked = look.folder.times_blocked(pid, self.tid);
        before.is_some() && before == self.times_blocked
    }

    fn add_waits(&mut self, entry: &mut ThreadTime, mut waits: Waits, pid: i32, look: &mut Look) {
        let least = waits.span / LEAST_BLOCKED_PART;
        // A wait for a CPU is added only when it ends, and until then looks like blocked time.
        let may_be_queued = self.ready_on.is_some() && self.call.is_none();
        let is_doubtful = waits.blocked() >= least || self.times_blocked.is_none();
        let accounted = waits.running + waits.queued;
        if accounted > waits.span
            || (may_be_queued && is_doubtful && self.has_stayed_awake(pid, look))
        {
            waits.span = accounted;
        }
        entry.waits = Some(waits);
        let blocked = waits.blocked();
        if self.makes_no_calls || blocked < least {
            return;
        }
        let is_hot = self.is_hot(look.now);
        let pause = if is_hot || look.is_detailed {
            0
        } else {
            BETWEEN_IDLE_POLLS
        };
        let is_due = self
            .polled_at
            .is_none_or(|then| then.saturating_add(pause) < look.now);
        if is_due && !self.is_call_certain && !self.are_calls_hidden && look.take_poll() {
            self.poll(pid, look, waits.running == 0);
        }

        entry.are_calls_hidden = self.are_calls_hidden;
        if let Some(call) = self.call.clone() {
            entry.blocked_in.push(BlockedIn {
                call,
                time: blocked,
            });
        } else {
            self.awaits_sighting = is_hot && !self.are_calls_hidden && self.misses < MAX_MISSES;
        }
    }

    /// Looks at its call. One look says little about a thread that is in and out of several, so
    /// they vote, unless it `has_stood_still`.
    pub fn poll(&mut self, pid: i32, look: &mut Look, has_stood_still: bool) {
        self.polled_at = Some(look.now);
        match look.calls.sight(look.folder, pid, self.tid) {
            Sighting::Hidden => self.are_calls_hidden = true,
            Sighting::Nothing => self.misses = self.misses.saturating_add(1),
            Sighting::Blocked(call) => {
                if self.call.as_ref() == Some(&call) {
                    self.confidence = (self.confidence + 1).min(MAX_CONFIDENCE);
                } else if self.confidence > 0 && !has_stood_still {
                    self.confidence -= 1;
                } else {
                    self.call = Some(call);
                    self.confidence = 0;
                }
                self.is_call_certain = has_stood_still;
            }
        }
        self.awaits_sighting &=
            self.call.is_none() && !self.are_calls_hidden && self.misses < MAX_MISSES;
    }
}
