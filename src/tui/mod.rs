//! The screen. [`App`] takes inputs, asks for effects and draws into a buffer; it does no I/O and
//! reads no clock. Only [`terminal`] knows how that buffer reaches a terminal.

mod actions;
mod app;
mod columns;
mod input;
mod keymap;
mod layout;
mod panels;
mod samples;
mod screen;
pub mod terminal;
mod theme;
mod trails;
mod travel;
mod view;
mod widgets;

pub use app::{App, Setup};
pub use input::{Effect, Entry, Input, Key, Mouse, Obstacle};
