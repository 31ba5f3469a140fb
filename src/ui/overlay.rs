//! What is laid over the panels: the help, the picker, and the prompt for a preset's name.

use ratatui::layout::Rect;

use super::pen::Pen;
use super::theme;
use crate::app::{Choice, HELP_WIDTH, Overlay, Picker, State};
use crate::text;

/// Clears a centred panel with room for `lines`, and returns its inside.
fn open(pen: &mut Pen, state: &State, title: &str, lines: usize, keys: &str) -> Rect {
    let (width, height) = (
        state.size.0.min(HELP_WIDTH + 4),
        (lines.min(999) as u16 + 2).min(state.size.1 - 2),
    );
    let area = Rect::new(
        (state.size.0 - width) / 2,
        2 + (state.size.1 - 2 - height) / 3,
        width,
        height,
    );
    (area.y..area.bottom()).for_each(|y| pen.fill(area.x, y, width, ' ', theme::PLAIN));
    let inner = pen.panel(area, format_args!("{title}"), true);
    pen.edge(area, keys, theme::FAINT, theme::ACCENT);
    inner
}

fn prompt(pen: &mut Pen, area: Rect, typed: &str, example: &str) {
    let skipped = typed
        .chars()
        .count()
        .saturating_sub(usize::from(area.width.saturating_sub(4)));
    let x = pen.text(
        area.x,
        area.y,
        area.width - 1,
        &format!("> {}", typed.chars().skip(skipped).collect::<String>()),
        theme::BOLD,
    );
    pen.put(x, area.y, ' ', theme::CHOSEN);
    typed
        .is_empty()
        .then(|| pen.text(x + 2, area.y, area.width - 4, example, theme::FAINT));
}

pub(super) fn draw(pen: &mut Pen, state: &State) {
    match &state.overlay {
        Overlay::None => {}
        Overlay::Help(scroll) => {
            let lines = state.help();
            let more = lines.len() > scroll + usize::from(state.size.1 - 4);
            let area = open(
                pen,
                state,
                "Help",
                lines.len(),
                if more {
                    "↓ more  Esc close"
                } else {
                    "Esc close"
                },
            );
            for (y, (term, text)) in (area.y..area.bottom()).zip(lines.iter().skip(*scroll)) {
                let x = pen.text(area.x, y, area.width, term, theme::TITLE);
                pen.text(x, y, area.right() - x, text, theme::PLAIN);
            }
        }
        Overlay::Picker(picker) => draw_picker(pen, state, picker),
        Overlay::Save(name) => {
            let area = open(
                pen,
                state,
                "Save these events as a preset",
                1,
                "Enter save  Esc cancel",
            );
            prompt(pen, area, name, "a name such as my-misses");
        }
    }
}

fn draw_picker(pen: &mut Pen, state: &State, picker: &Picker) {
    let (title, example) = match &picker.slot {
        Some((slot, _)) => (
            format!("Slot {slot}"),
            "words, a code such as r0481, then flags such as :cmask=1:inv:edge:u",
        ),
        None => ("Presets".into(), "type to search"),
    };
    let area = open(
        pen,
        state,
        &title,
        30,
        "↑↓ select  Enter choose  Esc cancel",
    );
    prompt(pen, area, &picker.query, example);
    let (room, names) = (
        usize::from(area.height.saturating_sub(3)),
        (area.width / 2).min(if picker.slot.is_some() { 44 } else { 22 }),
    );
    let first = (picker.cursor + 1).saturating_sub(room);
    picker.choices.is_empty().then(|| {
        pen.text(
            area.x,
            area.y + 1,
            area.width,
            "nothing matches",
            theme::FAINT,
        )
    });
    for (y, (at, choice)) in
        (area.y + 1..).zip(picker.choices.iter().enumerate().skip(first).take(room))
    {
        let (Choice::Preset(entry) | Choice::Event(entry)) = choice;
        let style = match choice {
            _ if at == picker.cursor => theme::CHOSEN,
            _ if entry.obstacle.is_some() => theme::FAINT,
            Choice::Preset(_) => theme::BOLD,
            Choice::Event(_) => theme::PLAIN,
        };
        let about = entry
            .obstacle
            .as_ref()
            .map_or(entry.about.clone(), |obstacle| format!("– {obstacle}"));
        pen.text(area.x, y, names - 1, &entry.name, style);
        pen.text(area.x + names, y, area.width - names, &about, theme::FAINT);
        if at == picker.cursor {
            pen.put(area.x - 1, y, '▸', theme::TITLE);
            let lines = text::wrap(&about, area.width.into());
            (area.bottom() - 2..area.bottom())
                .zip(lines)
                .for_each(|(y, line)| pen.left(area.x, y, area.width, &line, theme::PLAIN));
        }
    }
}
