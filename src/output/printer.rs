//! Prints a stream, live or replayed, in one of `stat`'s formats.

use std::io::{self, Write};

use super::csv::Csv;
use super::json::Json;
use super::sheet::{Sheet, StreamFormat};
use super::table::Table;
use super::{Format, Sink, prometheus};
use crate::analysis::{Aggregator, NodeRows};
use crate::model::{By, MILLISECOND, Message, Nanos};

/// A little under a second, so that at `-I 1s` every tick is in time. A collector scrapes far less
/// often.
const BETWEEN_REWRITES: Nanos = 950 * MILLISECOND;

/// Whether a format adds lines as they come, or rewrites its whole output.
enum Manner {
    Stream {
        format: Box<dyn StreamFormat>,
        has_header: bool,
    },
    /// Prometheus takes a state, and no stream.
    State { last_rewrite: Option<Nanos> },
}

pub struct Printer {
    pub aggregator: Aggregator,
    manner: Manner,
    sink: Sink,
    text: Vec<u8>,
}

impl Printer {
    /// `by` overrides what the stream's header asks for.
    pub fn new(format: Format, by: Option<By>, sink: Sink) -> Self {
        let stream = |format: Box<dyn StreamFormat>| Manner::Stream {
            format,
            has_header: false,
        };
        let manner = match format {
            Format::Json => stream(Box::new(Json)),
            Format::Csv => stream(Box::<Csv>::default()),
            Format::Table | Format::Markdown => stream(Box::<Table>::default()),
            Format::Prometheus => Manner::State { last_rewrite: None },
        };
        let node_rows = if format == Format::Table {
            NodeRows::With
        } else {
            NodeRows::Without
        };
        Self {
            aggregator: Aggregator::new(by, node_rows),
            manner,
            sink,
            text: Vec::new(),
        }
    }

    /// Whatever a message prints goes out in one write.
    pub fn print(&mut self, message: &Message) -> io::Result<()> {
        self.aggregator.apply(message);
        self.text.clear();
        match &mut self.manner {
            Manner::Stream { format, has_header } => {
                let out = &mut self.text;
                let aggregator = &self.aggregator;
                match message {
                    Message::Header(header) if !*has_header => {
                        *has_header = true;
                        format.header(out, header, aggregator.by())?;
                    }
                    Message::Interval(interval) => {
                        let totals = &aggregator.plans[&interval.plan];
                        format.sheet(out, &Sheet::latest(aggregator, totals))?
                    }
                    Message::Mark(mark) => format.mark(out, &aggregator.header, mark)?,
                    Message::Exit(exit) => format.exit(out, &aggregator.header, exit)?,
                    Message::End => format.end(out, aggregator)?,
                    Message::Header(_)
                    | Message::Plan(_)
                    | Message::Counting(_)
                    | Message::Run(_)
                    | Message::Registers(_)
                    | Message::Processes(_)
                    | Message::Notice(_)
                    | Message::Rewind
                    | Message::Timeline(_) => {}
                }
                self.sink.write_all(out)
            }
            Manner::State { last_rewrite } => {
                if let Message::Interval(interval) = message
                    && self.sink.is_replaced_by_each_write()
                    && last_rewrite.is_none_or(|last| interval.end >= last + BETWEEN_REWRITES)
                {
                    *last_rewrite = Some(interval.end);
                } else if !matches!(message, Message::End) {
                    return Ok(());
                }
                prometheus::write(&mut self.text, &self.aggregator)?;
                self.sink.write_whole(&self.text)
            }
        }
    }
}
