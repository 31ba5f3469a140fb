//! Everything that is printed: the stream in each format, the results of repeats, lists, the
//! report, and messages to the user.

mod commentary;
mod csv;
mod format;
mod grid;
mod json;
mod page;
mod printer;
mod prometheus;
pub mod repeats;
pub mod report;
mod sheet;
mod sink;
pub mod stderr;
mod summary;
mod table;

pub use commentary::Commentary;
pub use format::Format;
pub use grid::Grid;
pub use page::Page;
pub use printer::Printer;
pub use sink::{Sink, is_standard_stream};
pub use summary::summary;
