//! The lines around the panels: header, tabs, the command's output, the timeline and the footer.

use std::fmt::Write;

use super::pen::Pen;
use super::theme;
use crate::app::State;
use crate::catalog::COMMON;
use crate::model::seconds;
use crate::text;

/// A chip's name without the words that every one has.
fn short_model(model: &str) -> String {
    let model = model
        .replace("(R)", "")
        .replace("(TM)", "")
        .replace("(tm)", "");
    let words = model
        .split_whitespace()
        .take_while(|word| !["@", "with"].contains(word));
    words
        .filter(|word| !["Processor", "CPU"].contains(word) && !word.ends_with("-Core"))
        .collect::<Vec<_>>()
        .join(" ")
}

pub(super) fn header(pen: &mut Pen, state: &State) {
    const RIGHT: u16 = 22;
    let (header, width) = (&state.aggregator.header, state.size.0);
    let room = if width >= 70 { width - RIGHT } else { width };
    if pen.all {
        let x = pen.text(1, 0, 6, "k10top", theme::TITLE) + 2;
        let mode = state
            .shown_totals()
            .map_or(header.mode, |totals| totals.compiled.plan.mode);
        let pace = if state.replay.is_some() {
            "replay".into()
        } else {
            text::time(state.interval.as_secs_f64())
        };
        let facts = format!(" · {} · {pace} · {}", header.backend.name(), mode.label());
        let flags = [
            (state.is_paused(), " PAUSED "),
            (state.recording.is_some(), " REC "),
        ]
        .into_iter()
        .filter(|flag| flag.0)
        .map(|flag| flag.1);
        let flags: String = flags.collect();
        let left = room.saturating_sub(
            x + facts.chars().count() as u16 + flags.len() as u16 + u16::from(!flags.is_empty()),
        );
        let x = pen.text(
            x,
            0,
            left,
            &short_model(&header.machine.model),
            theme::PLAIN,
        );
        let x = pen.text(x, 0, room.saturating_sub(x), &facts, theme::FAINT);
        pen.text(x + 1, 0, width, &flags, theme::CHOSEN);
    }
    let build = |text: &mut String| match (state.cursor, state.shown_totals(), state.own) {
        // A jump in a replay starts the totals anew.
        _ if state.totals && state.replay.is_some() && state.totals_since > Some(0) => {
            text.push_str("totals since ");
            text::push_time(text, seconds(state.totals_since.unwrap_or(0)));
        }
        (_, Some(totals), _) if state.totals => {
            text.push_str("totals of ");
            text::push_time(text, seconds(state.total(totals).span));
        }
        (Some(cursor), ..) => {
            text.push_str("at ");
            text::push_time(text, seconds(cursor));
        }
        (.., Some((share, cpu))) if state.replay.is_none() => {
            text.push_str("self ");
            text::push_fixed(text, share, if share < 9.995 { 2 } else { 0 });
            text.extend(["% on cpu", itoa::Buffer::new().format(cpu)]);
        }
        _ => {}
    };
    pen.with(build, |pen, text| {
        pen.right(
            room,
            0,
            (width - room).saturating_sub(1),
            text,
            if state.totals {
                theme::TITLE
            } else {
                theme::FAINT
            },
        )
    });
}

pub(super) fn tabs(pen: &mut Pen, state: &State) {
    let current = state
        .shown_totals()
        .map_or("", |totals| &totals.compiled.plan.preset);
    let mut tabs: Vec<(String, &str)> = (1..=9)
        .zip(COMMON)
        .map(|(key, name)| (format!("{key} "), name))
        .collect();
    tabs.extend(
        (!current.is_empty() && !COMMON[..9].contains(&current)).then(|| (String::new(), current)),
    );
    let width = |tabs: &[(String, &str)]| {
        tabs.iter()
            .map(|tab| tab.0.len() + tab.1.len() + 2)
            .sum::<usize>()
            + 7
    };
    // The last ones go first, and the current one stays.
    while let Some(last) = tabs
        .iter()
        .rposition(|tab| tab.1 != current)
        .filter(|_| width(&tabs) > state.size.0.into())
    {
        tabs.remove(last);
    }
    let mut x = 0;
    for (key, name) in tabs {
        let known = state.presets.iter().find(|preset| preset.name == name);
        let available = known.map_or(state.replay.is_none(), |preset| preset.obstacle.is_none());
        let (ends, key_style, style) = match (name == current, available) {
            (true, _) => (["▐", "▌"], theme::CHOSEN, theme::CHOSEN),
            (_, true) => ([" ", " "], theme::TITLE, theme::PLAIN),
            _ => ([" ", " "], theme::FAINT, theme::FAINT),
        };
        for (text, style) in [
            (ends[0], theme::ACCENT),
            (&key, key_style),
            (name, style),
            (ends[1], theme::ACCENT),
        ] {
            x = pen.text(x, 1, state.size.0.saturating_sub(x), text, style);
        }
    }
    let x = pen.text(x + 1, 1, 2, "p ", theme::TITLE);
    pen.text(x, 1, 4, "more", theme::PLAIN);
}

pub(super) fn output(pen: &mut Pen, state: &State) {
    let Some(lines) = &state.output else { return };
    let area = pen.panel(
        state.view.areas.output,
        format_args!(
            "Output · {}",
            state.aggregator.header.target.as_deref().unwrap_or("")
        ),
        false,
    );
    let mut lines = lines[lines.len().saturating_sub(area.height.into())..].iter();
    (area.y..area.bottom()).for_each(|y| {
        pen.left(
            area.x,
            y,
            area.width,
            lines.next().map_or("", String::as_str),
            theme::PLAIN,
        )
    });
}

pub(super) fn timeline(pen: &mut Pen, state: &State) {
    let (Some(replay), area) = (&state.replay, state.view.areas.timeline) else {
        return;
    };
    let (here, length) = (
        state.cursor.unwrap_or(state.now),
        replay.length.max(state.now).max(1),
    );
    let mark = replay
        .marks
        .iter()
        .chain(&state.marks)
        .filter(|mark| mark.time <= here)
        .max_by_key(|mark| mark.time);
    let build = |text: &mut String| {
        let _ = match (replay.ended && state.cursor.is_none(), replay.paused) {
            (true, _) => write!(text, "end "),
            (_, true) => write!(text, "paused "),
            _ => write!(text, "{}x ", replay.speed),
        };
        let _ = write!(
            text,
            "{} of {} {}",
            text::time(seconds(here)),
            text::time(seconds(length)),
            mark.map_or("", |mark| &mark.text)
        );
    };
    let label = (area.width / 2).min(36);
    pen.with(build, |pen, text| {
        pen.left(1, area.y, label - 1, text, theme::PLAIN)
    });
    let width = area.width - label - 2;
    let place =
        |time: u64| (time.min(length) as f64 / length as f64 * f64::from(width - 1)).round() as u16;
    let mut cells: Vec<_> = (0..width)
        .map(|at| {
            if at < place(here) {
                ('━', theme::ACCENT)
            } else {
                ('─', theme::FAINT)
            }
        })
        .collect();
    replay
        .marks
        .iter()
        .for_each(|mark| cells[usize::from(place(mark.time))] = ('┃', theme::WARM));
    cells[usize::from(place(here))] = ('●', theme::TITLE);
    (label + 1..)
        .zip(cells)
        .for_each(|(x, (symbol, style))| pen.put(x, area.y, symbol, style));
}

pub(super) fn footer(pen: &mut Pen, state: &State) {
    let (areas, width) = (&state.view.areas, state.size.0 - 2);
    let lines = state
        .toast
        .iter()
        .flat_map(|toast| text::wrap(&toast.0, width.into()))
        .take(3)
        .collect::<Vec<_>>();
    state
        .hint
        .iter()
        .for_each(|hint| _ = pen.text(1, areas.notice.y, width, hint, theme::WARM));
    (areas.footer.bottom() - lines.len() as u16..)
        .zip(&lines)
        .for_each(|(y, line)| pen.left(1, y, width, line, theme::WARM));
    let keys = match () {
        () if !lines.is_empty() => return,
        () if state.slots.focus.is_some() => {
            "↑↓ slot,Enter edit,x clear,w watch,S save,s back,? help,q quit"
        }
        () if state.replay.is_some() => {
            "space pause,[] step,{} mark,+- speed,←→ preset,↑↓ core,t totals,? help,q quit"
        }
        () => {
            "←→ preset,↑↓ core,s slots,g group,space pause,m mark,t totals,o sort,u mode,R record,? help,q quit"
        }
    };
    let mut keys: Vec<&str> = keys.split(',').collect();
    while keys.len() > 2
        && keys
            .iter()
            .map(|key| key.chars().count() + 2)
            .sum::<usize>()
            > usize::from(width) + 2
    {
        keys.remove(keys.len() - 3);
    }
    let mut x = 1;
    for (key, does) in keys.iter().filter_map(|key| key.split_once(' ')) {
        x = pen.text(x, areas.footer.y, width, key, theme::TITLE);
        x = pen.text(x + 1, areas.footer.y, width, does, theme::FAINT) + 2;
    }
}
