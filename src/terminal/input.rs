//! Keys from crossterm, which is asked only when the terminal is readable: on a hung-up one it
//! would spin.

use std::time::Duration;

use crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};

use crate::app::{Input, Key};

fn key(event: KeyEvent) -> Option<Key> {
    Some(match event.code {
        // crossterm reads the byte of Ctrl-\ as Ctrl-4.
        KeyCode::Char(c) if event.modifiers.contains(KeyModifiers::CONTROL) => {
            Key::Control(if c == '4' { '\\' } else { c })
        }
        KeyCode::Char(c) => Key::Char(c),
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

/// More keys than this at once are a paste into a terminal that does not bracket them.
const MAX_BURST: usize = 1024;

/// All that has been typed.
pub fn read_inputs() -> std::io::Result<Vec<Input>> {
    let mut inputs = Vec::new();
    // With a timeout of zero it never sees a key.
    while event::poll(Duration::from_millis(1))? {
        let input = match event::read()? {
            Event::Key(event) => key(event).map(Input::Key),
            Event::Paste(text) => Some(Input::Paste(text)),
            _ => None,
        };
        inputs.extend(input.filter(|_| inputs.len() <= MAX_BURST));
    }
    Ok(if inputs.len() > MAX_BURST {
        Vec::new()
    } else {
        inputs
    })
}
