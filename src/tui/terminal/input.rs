//! Keys and clicks from crossterm, which is asked only when the terminal is readable: on a hung-up
//! one it would spin.

use std::time::Duration;

use crossterm::event::{
    self, Event, KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind,
};
use ratatui::layout::Position;

use crate::tui::{Input, Key, Mouse};

/// More keys than this at once are a paste into a terminal that does not bracket them.
const MAX_BURST: usize = 1024;

/// All that has been typed.
pub fn read_inputs() -> std::io::Result<Vec<Input>> {
    let mut inputs = Vec::new();
    // With a timeout of zero it never sees a key.
    while event::poll(Duration::from_millis(1))? {
        let input = match event::read()? {
            Event::Key(event) => key(event).map(Input::Key),
            Event::Mouse(event) => mouse(event).map(Input::Mouse),
            Event::Paste(text) => Some(Input::Paste(text)),
            _ => None,
        };
        if inputs.len() <= MAX_BURST {
            inputs.extend(input);
        }
    }
    if inputs.len() > MAX_BURST {
        inputs.clear();
    }
    Ok(inputs)
}

fn key(event: KeyEvent) -> Option<Key> {
    let has_control = event.modifiers.contains(KeyModifiers::CONTROL);
    Some(match event.code {
        // Some terminals send it for their Backspace key.
        KeyCode::Char('h') if has_control => Key::Backspace,
        // crossterm reads the byte of Ctrl-\ as Ctrl-4.
        KeyCode::Char('4') if has_control => Key::Control('\\'),
        KeyCode::Char(letter) if has_control => Key::Control(letter),
        KeyCode::Char(letter) => Key::Char(letter),
        KeyCode::F(number) => Key::Function(number),
        KeyCode::Up => Key::Up,
        KeyCode::Down => Key::Down,
        KeyCode::Left => Key::Left,
        KeyCode::Right => Key::Right,
        KeyCode::PageUp => Key::PageUp,
        KeyCode::PageDown => Key::PageDown,
        KeyCode::Home => Key::Home,
        KeyCode::End => Key::End,
        KeyCode::Tab => Key::Tab,
        KeyCode::BackTab => Key::BackTab,
        KeyCode::Enter => Key::Enter,
        KeyCode::Esc => Key::Escape,
        KeyCode::Backspace => Key::Backspace,
        KeyCode::Delete => Key::Delete,
        _ => return None,
    })
}

fn mouse(event: MouseEvent) -> Option<Mouse> {
    let position = Position::new(event.column, event.row);
    match event.kind {
        MouseEventKind::Down(MouseButton::Left) => Some(Mouse::Click(position)),
        MouseEventKind::ScrollUp => Some(Mouse::WheelUp(position)),
        MouseEventKind::ScrollDown => Some(Mouse::WheelDown(position)),
        _ => None,
    }
}
