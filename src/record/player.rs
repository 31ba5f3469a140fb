//! Plays a recording into a mailbox at its own pace, while a second thread indexes the file for seeking.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use super::Reader;
use super::reader::Bookmark;
use crate::model::{Cue, Message};
use crate::sampler::Mailbox;

const MAX_MARKS: usize = 4096;

/// Each place to begin at, with the time of the last sample before it.
type Index = Arc<Mutex<Vec<(Bookmark, u64)>>>;

/// Reads a shared file from a position of its own.
struct At(Arc<File>, u64);

impl Read for At {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read_at(buffer, self.1).inspect(|&length| self.1 += length as u64)
    }
}

type AnyReader = Reader<Box<dyn BufRead + Send>>;

fn reader_at(file: &Arc<File>, bookmark: Bookmark) -> AnyReader {
    Reader::resume(Box::new(BufReader::new(At(file.clone(), bookmark.offset))), bookmark)
}

pub struct Player {
    cues: mpsc::Sender<Cue>,
    /// Whether the input is a file, and no pipe.
    pub seekable: bool,
}

/// The input, of which the first message has been read, so that a wrong file is refused before the screen is taken.
pub struct Reel {
    file: Arc<File>,
    reader: AnyReader,
    first: Message,
}

impl Reel {
    pub fn open(file: File) -> anyhow::Result<Self> {
        let file = Arc::new(file);
        let mut reader = if file.metadata()?.is_file() {
            reader_at(&file, Bookmark::default())
        } else {
            Reader::new(Box::new(BufReader::new(file.clone())) as _)
        };
        Ok(Self { first: reader.read()?, reader, file })
    }
}

impl Player {
    pub fn start(reel: Reel, mailbox: Mailbox) -> io::Result<Self> {
        let ((cues, received), index) = (mpsc::channel(), Index::default());
        let seekable = reel.file.metadata()?.is_file();
        let deck = Deck {
            next: Some(reel.first),
            reader: reel.reader,
            file: reel.file,
            mailbox,
            index,
            counting: None,
            plan: None,
            time: 0,
        };
        if seekable {
            let (file, mailbox, index) = (deck.file.clone(), deck.mailbox.clone(), deck.index.clone());
            thread::Builder::new().name("index".into()).spawn(move || scan(&file, &mailbox, &index))?;
        }
        thread::Builder::new().name("player".into()).spawn(move || deck.play(&received))?;
        Ok(Self { cues, seekable })
    }

    pub fn cue(&self, cue: Cue) {
        let _ = self.cues.send(cue);
    }
}

fn scan(file: &Arc<File>, mailbox: &Mailbox, index: &Index) {
    let (mut reader, mut marks, mut time, mut bookmark, mut told) =
        (reader_at(file, Bookmark::default()), Vec::new(), 0, Bookmark::default(), Instant::now());
    loop {
        let message = reader.read().unwrap_or_else(|error| {
            // The player may have shown changed samples already: gzip finds damage only at the end of a member.
            mailbox.post(Message::Notice(error.to_string()));
            Message::End
        });
        let ended = matches!(message, Message::End);
        match message {
            Message::Sample(sample) => {
                // Several recordings that were packed into one gzip member have no places of their own.
                if reader.bookmark.offset != bookmark.offset {
                    bookmark = reader.bookmark;
                    index.lock().unwrap_or_else(PoisonError::into_inner).push((bookmark, time));
                }
                time = sample.time;
            }
            Message::Mark(mark) if marks.len() < MAX_MARKS => marks.push(mark),
            _ => {}
        }
        if ended || told.elapsed() > Duration::from_millis(250) {
            told = Instant::now();
            mailbox.post(Message::Timeline(time, marks.clone()));
            if let Some(flaw) = reader.flaw.filter(|_| ended) {
                mailbox.post(Message::Notice(flaw.warning().into()));
            }
            mailbox.ring();
        }
        if ended {
            return;
        }
    }
}

struct Deck {
    file: Arc<File>,
    reader: AnyReader,
    mailbox: Mailbox,
    index: Index,
    /// Read, and not yet given. `None` after the end.
    next: Option<Message>,
    /// Kept back until the next sample, so that a pause never ends on a plan that has none.
    counting: Option<Vec<u32>>,
    /// The plan of the last sample, or `None` if what is counted changed with it.
    plan: Option<u32>,
    /// Of the last sample that was given.
    time: u64,
}

impl Deck {
    fn read(&mut self) -> Message {
        match self.reader.read() {
            Ok(Message::End) => {
                if let Some(flaw) = self.reader.flaw {
                    self.mailbox.post(Message::Notice(flaw.warning().into()));
                }
            }
            Ok(message) => return message,
            Err(error) => self.mailbox.post(Message::Notice(error.to_string())),
        }
        Message::End
    }

    /// Gives the samples up to `time`, and all else up to the next one.
    fn run_to(&mut self, time: u64) {
        while let Some(message) =
            self.next.take_if(|next| !matches!(next, Message::Sample(sample) if sample.time > time))
        {
            let ended = matches!(message, Message::End);
            if let Message::Sample(sample) = &message {
                (self.time, self.plan) = (sample.time, self.counting.is_none().then_some(sample.plan));
                self.counting.take().into_iter().for_each(|plans| self.mailbox.post(Message::Counting(plans)));
            }
            match message {
                Message::Counting(plans) if self.time > 0 => self.counting = Some(plans),
                _ => self.mailbox.post(message),
            }
            self.mailbox.ring();
            while self.mailbox.is_full() {
                thread::sleep(Duration::from_micros(200));
            }
            self.next = (!ended).then(|| self.read());
        }
    }

    fn upcoming(&self) -> Option<u64> {
        self.next.as_ref().map(|next| if let Message::Sample(sample) = next { sample.time } else { self.time + 1 })
    }

    fn seek(&mut self, time: u64) {
        let index = self.index.lock().unwrap_or_else(PoisonError::into_inner);
        // Starting one member earlier gives the sparklines a past.
        let place = index.partition_point(|entry| entry.1 < time).checked_sub(2);
        let bookmark = place.map_or(Bookmark::default(), |at| index[at].0);
        drop(index);
        (self.reader, self.time, self.next) = (reader_at(&self.file, bookmark), 0, Some(Message::Rewind));
        self.counting = None;
        self.run_to(time);
    }

    /// False at the end.
    fn step(&mut self) -> bool {
        self.upcoming().inspect(|&time| self.run_to(time)).is_some()
    }

    fn play(mut self, cues: &mpsc::Receiver<Cue>) {
        // The moment at which a time of the recording was reached.
        let (mut speed, mut anchor) = (1.0, (Instant::now(), 0));
        loop {
            // The first sample comes at once.
            let due = self.upcoming().filter(|_| speed > 0.0 || self.time == 0).map(|time| match self.time {
                0 => Duration::ZERO,
                _ => Duration::from_nanos(time.saturating_sub(anchor.1))
                    .div_f64(speed)
                    .saturating_sub(anchor.0.elapsed()),
            });
            let fresh = self.time == 0;
            match cues.recv_timeout(due.unwrap_or(Duration::MAX)) {
                Ok(Cue::Play { speed: new, from }) => {
                    speed = new;
                    from.into_iter().for_each(|time| self.seek(time));
                }
                Ok(Cue::Pause) => speed = 0.0,
                Ok(Cue::Seek(time)) => self.seek(time),
                Ok(Cue::Skip(time)) => {
                    self.seek(time);
                    (self.time < time).then(|| self.step());
                }
                Ok(Cue::Step(plan)) => while self.step() && self.plan.is_some_and(|given| given != plan) {},
                Err(RecvTimeoutError::Timeout) => {
                    self.step();
                    if !fresh {
                        continue;
                    }
                }
                Err(RecvTimeoutError::Disconnected) => return,
            }
            anchor = (Instant::now(), self.time);
        }
    }
}
