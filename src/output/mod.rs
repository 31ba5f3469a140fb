//! Everything that is printed: the stream in each format, summaries, lists and the report.

mod csv;
mod grid;
mod json;
pub mod profile;
mod prometheus;
pub mod report;
mod sink;
mod stream;
mod table;

pub use grid::Grid;
pub use sink::{Sink, create_new};
pub use stream::Printer;
pub use table::summary;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Format {
    #[default]
    Table,
    Csv,
    Json,
    Prometheus,
    Markdown,
}

/// The wall-clock time of a moment in the stream.
fn timestamp(header: &crate::model::Header, time: u64) -> humantime::Rfc3339Timestamp {
    humantime::format_rfc3339_millis(
        std::time::UNIX_EPOCH + std::time::Duration::from_micros(header.started_us + time / 1000),
    )
}
