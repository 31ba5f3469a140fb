//! Reads through a recording beside the player, to learn its length, its marks and the places at
//! which reading can begin.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::Reader;
use super::reader::Bookmark;
use crate::model::{Message, Nanos, Timeline};
use crate::stream::Mailbox;

const MAX_MARKS: usize = 4096;
/// How often the timeline of a long recording is posted while it grows.
const BETWEEN_REPORTS: Duration = Duration::from_millis(250);

pub(super) type AnyReader = Reader<Box<dyn BufRead + Send>>;

/// Reads a shared file from a position of its own.
struct FileCursor {
    file: Arc<File>,
    offset: u64,
}

impl Read for FileCursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read_at(buffer, self.offset)?;
        self.offset += length as u64;
        Ok(length)
    }
}

pub(super) fn reader_at(file: &Arc<File>, bookmark: Bookmark) -> AnyReader {
    let cursor = FileCursor {
        file: file.clone(),
        offset: bookmark.offset,
    };
    Reader::resume(Box::new(BufReader::new(cursor)), bookmark)
}

struct IndexEntry {
    bookmark: Bookmark,
    /// The end of the last interval before it.
    time: Nanos,
}

#[derive(Default)]
pub(super) struct Index(Mutex<Vec<IndexEntry>>);

impl Index {
    fn entries(&self) -> MutexGuard<'_, Vec<IndexEntry>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Where to begin reading for a time. It is one gzip member earlier than needed, which gives
    /// the sparklines a past.
    pub fn bookmark_for(&self, time: Nanos) -> Bookmark {
        let entries = self.entries();
        let earlier = &entries[..entries.partition_point(|entry| entry.time < time)];
        match earlier {
            [.., one_before, _] => one_before.bookmark,
            _ => Bookmark::default(),
        }
    }

    /// Fills the index, and posts the timeline and any flaw.
    pub fn scan(&self, file: &Arc<File>, mailbox: &Mailbox) {
        let mut reader = reader_at(file, Bookmark::default());
        let mut timeline = Timeline::default();
        let mut last_offset = 0;
        let mut last_report = Instant::now();
        let complaint = loop {
            match reader.read() {
                Ok(Message::Interval(interval)) => {
                    // Several recordings that were packed into one gzip member have no places of
                    // their own.
                    if reader.bookmark.offset != last_offset {
                        last_offset = reader.bookmark.offset;
                        self.entries().push(IndexEntry {
                            bookmark: reader.bookmark,
                            time: timeline.length,
                        });
                    }
                    timeline.length = interval.end;
                }
                Ok(Message::Mark(mark)) => {
                    if timeline.marks.len() < MAX_MARKS {
                        timeline.marks.push(mark);
                    }
                }
                Ok(Message::End) => break reader.flaw.map(|flaw| flaw.warning().to_owned()),
                Ok(
                    Message::Header(_)
                    | Message::Plan(_)
                    | Message::Counting(_)
                    | Message::Run(_)
                    | Message::Exit(_)
                    | Message::Registers(_)
                    | Message::Processes(_)
                    | Message::Notice(_)
                    | Message::Rewind
                    | Message::Timeline(_),
                ) => {}
                // The player may have shown changed intervals already: gzip finds damage only at
                // the end of a member.
                Err(error) => break Some(error.to_string()),
            }
            if last_report.elapsed() > BETWEEN_REPORTS {
                last_report = Instant::now();
                mailbox.post(Message::Timeline(timeline.clone()));
                mailbox.ring();
            }
        };
        mailbox.post(Message::Timeline(timeline));
        if let Some(complaint) = complaint {
            mailbox.post(Message::Notice(complaint));
        }
        mailbox.ring();
    }
}
