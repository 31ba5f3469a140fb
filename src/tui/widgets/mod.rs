//! The small parts that several panels are made of.

mod bar;
mod figure;
mod frame;
mod sparkline;
mod text_field;

pub use bar::{Bar, Fill};
pub use figure::{figure, figure_with, usage_text};
pub use frame::{Frame, PanelArea};
pub use sparkline::{HEIGHTS, Point, Sparkline, top_of};
pub use text_field::TextField;
