//! Plays a recording into a mailbox at its own pace, and obeys cues.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::sync::Arc;
use std::sync::mpsc::TryRecvError;
use std::thread;
use std::time::Duration;

use super::Reader;
use super::index::{AnyReader, Index, reader_at};
use super::reader::Bookmark;
use crate::host::clock::{Alarm, Clock};
use crate::host::poll::{self, Receiver, Sender, WaitSet};
use crate::model::{Cue, Message, Nanos, PlanId};
use crate::stream::Mailbox;

/// Keys that come faster than the player can obey are ignored past this many.
const MAX_CUES: usize = 256;
/// How long to wait before looking again at a full mailbox.
const PAUSE_WHEN_FULL: Duration = Duration::from_micros(200);

/// A recording whose first message has been read, so that a wrong file is refused before the screen
/// is taken.
pub struct OpenRecording {
    file: Arc<File>,
    is_seekable: bool,
    reader: AnyReader,
    first_message: Message,
}

impl OpenRecording {
    pub fn open(file: File) -> anyhow::Result<Self> {
        let is_seekable = file.metadata()?.is_file();
        let file = Arc::new(file);
        let mut reader = if is_seekable {
            reader_at(&file, Bookmark::default())
        } else {
            let pipe: Box<dyn BufRead + Send> = Box::new(BufReader::new(file.clone()));
            Reader::new(pipe)
        };
        let first_message = reader.read()?;
        Ok(Self {
            file,
            is_seekable,
            reader,
            first_message,
        })
    }
}

/// The handle of the thread that plays.
pub struct Player {
    cues: Sender<Cue>,
    /// Whether the input is a file, and no pipe.
    pub is_seekable: bool,
}

impl Player {
    pub fn start(
        recording: OpenRecording,
        mailbox: Mailbox,
        clock: Arc<dyn Clock>,
    ) -> io::Result<Self> {
        let OpenRecording {
            file,
            is_seekable,
            reader,
            first_message,
        } = recording;
        let index = Arc::new(Index::default());
        if is_seekable {
            let index = index.clone();
            let file = file.clone();
            let mailbox = mailbox.clone();
            thread::Builder::new()
                .name("index".into())
                .spawn(move || index.scan(&file, &mailbox))?;
        }
        let playback = Playback {
            file,
            index,
            reader,
            mailbox,
            next: Some(first_message),
            held_counting: None,
            steady_plan: None,
            position: None,
        };
        let pace = Pace::new(clock)?;
        let (cues, received) = poll::channel(MAX_CUES)?;
        thread::Builder::new()
            .name("player".into())
            .spawn(move || playback.play(pace, &received))?;
        Ok(Self { cues, is_seekable })
    }

    pub fn cue(&self, cue: Cue) {
        // The player may be waiting for a pipe, or for the very thread that asks.
        self.cues.offer(cue);
    }
}

/// Turns times in the recording into times of the clock.
struct Pace {
    clock: Arc<dyn Clock>,
    alarm: Box<dyn Alarm>,
    /// `None` while paused.
    speed: Option<f64>,
    /// The recording was at `anchor_position` when the clock said `anchor_time`.
    anchor_position: Nanos,
    anchor_time: Nanos,
}

impl Pace {
    fn new(clock: Arc<dyn Clock>) -> io::Result<Self> {
        Ok(Self {
            alarm: clock.alarm()?,
            speed: Some(1.0),
            anchor_position: 0,
            anchor_time: clock.now(),
            clock,
        })
    }

    fn anchor_at(&mut self, position: Nanos) {
        self.anchor_position = position;
        self.anchor_time = self.clock.now();
    }

    fn deadline_for(&self, position: Nanos) -> Option<Nanos> {
        let ahead = position.saturating_sub(self.anchor_position) as f64 / self.speed?;
        Some(self.anchor_time.saturating_add(ahead as Nanos))
    }
}

/// The state of the thread that plays a recording.
struct Playback {
    file: Arc<File>,
    index: Arc<Index>,
    reader: AnyReader,
    mailbox: Mailbox,
    /// Read, and not yet posted. `None` after the end.
    next: Option<Message>,
    /// Kept back until the next interval, so that a pause never ends on a plan that has none.
    held_counting: Option<Vec<PlanId>>,
    /// The plan of the last interval, unless what is counted changed with it.
    steady_plan: Option<PlanId>,
    /// The end of the last interval that was posted.
    position: Option<Nanos>,
}

impl Playback {
    fn play(mut self, mut pace: Pace, cues: &Receiver<Cue>) {
        loop {
            match cues.try_receive() {
                Ok(cue) => self.obey(cue, &mut pace),
                Err(TryRecvError::Disconnected) => return,
                // The first interval comes at once, in a pause too.
                Err(TryRecvError::Empty) if self.position.is_none() && self.next.is_some() => {
                    self.step()
                }
                Err(TryRecvError::Empty) => {
                    self.step_or_sleep(&mut pace, cues);
                    continue;
                }
            }
            pace.anchor_at(self.position.unwrap_or(0));
        }
    }

    fn step_or_sleep(&mut self, pace: &mut Pace, cues: &Receiver<Cue>) {
        let deadline = self
            .next_position()
            .and_then(|position| pace.deadline_for(position));
        if deadline.is_some_and(|deadline| deadline <= pace.clock.now()) {
            self.step();
            return;
        }
        pace.alarm.set(deadline);
        let mut sources = WaitSet::default();
        sources.add(&pace.alarm);
        sources.add(cues);
        cues.acknowledge(&sources.wait(None));
    }

    fn obey(&mut self, cue: Cue, pace: &mut Pace) {
        match cue {
            Cue::Play { speed, from } => {
                pace.speed = Some(speed);
                if let Some(time) = from {
                    self.seek(time);
                }
            }
            Cue::Pause => pace.speed = None,
            Cue::Seek(time) => self.seek(time),
            Cue::Skip(time) => {
                self.seek(time);
                if self.position.unwrap_or(0) < time {
                    self.step();
                }
            }
            Cue::Step(wanted) => {
                self.step();
                while self.next.is_some() && self.steady_plan.is_some_and(|plan| plan != wanted) {
                    self.step();
                }
            }
        }
    }

    /// The time at which the next message is due. `None` after the end.
    fn next_position(&self) -> Option<Nanos> {
        if let Message::Interval(interval) = self.next.as_ref()? {
            Some(interval.end)
        } else {
            Some(self.position.unwrap_or(0))
        }
    }

    fn step(&mut self) {
        if let Some(position) = self.next_position() {
            self.post_up_to(position);
        }
    }

    fn seek(&mut self, time: Nanos) {
        self.reader = reader_at(&self.file, self.index.bookmark_for(time));
        self.position = None;
        self.held_counting = None;
        self.next = Some(Message::Rewind);
        self.post_up_to(time);
    }

    /// Posts the intervals that end by `time`, and all else up to the next one.
    fn post_up_to(&mut self, time: Nanos) {
        let is_later = |message: &Message| {
            if let Message::Interval(interval) = message {
                return interval.end > time;
            }
            false
        };
        while let Some(message) = self.next.take_if(|next| !is_later(next)) {
            let is_last = matches!(message, Message::End);
            self.post(message);
            if !is_last {
                self.next = Some(self.read());
            }
        }
    }

    fn post(&mut self, message: Message) {
        if let Message::Counting(plans) = &message
            && self.position.is_some()
        {
            self.held_counting = Some(plans.clone());
            return;
        }
        if let Message::Interval(interval) = &message {
            self.position = Some(interval.end);
            self.steady_plan = Some(interval.plan);
            if let Some(plans) = self.held_counting.take() {
                self.steady_plan = None;
                self.post_unmerged(Message::Counting(plans));
            }
        }
        self.post_unmerged(message);
    }

    /// Unlike a live machine, a recording can wait for its consumer.
    fn post_unmerged(&self, message: Message) {
        while self.mailbox.is_full() {
            thread::sleep(PAUSE_WHEN_FULL);
        }
        self.mailbox.post(message);
        self.mailbox.ring();
    }

    /// A failure is posted as a notice, and ends the stream.
    fn read(&mut self) -> Message {
        let complaint = match self.reader.read() {
            Ok(Message::End) => self.reader.flaw.map(|flaw| flaw.warning().to_owned()),
            Ok(message) => return message,
            Err(error) => Some(error.to_string()),
        };
        if let Some(complaint) = complaint {
            self.mailbox.post(Message::Notice(complaint));
        }
        Message::End
    }
}
