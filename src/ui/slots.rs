//! The slot panel: who holds each counter of the selected CPU, and why anything is left out or
//! waits.

use super::pen::Pen;
use super::{bars, theme};
use crate::analysis::PlanTotals;
use crate::app::{SlotLine, State};
use crate::model::Plan;
use crate::model::control::{Control, ENABLE, INTERRUPT, Owner};
use crate::text;

pub(super) fn draw(pen: &mut Pen, state: &State, totals: &PlanTotals) {
    let (panel, plan, outer) = (&state.slots, &totals.compiled.plan, state.view.areas.slots);
    // Its lines change only with the turn, or when registers are read.
    if outer.is_empty() || !pen.all && plan.turns() == 1 && panel.registers.is_none() {
        return;
    }
    let area = pen.panel(
        outer,
        format_args!("Slots · cpu{}", state.slot_cpu().unwrap_or(0)),
        panel.focus.is_some(),
    );
    let first = (panel.focus.unwrap_or(0) + 1).saturating_sub(area.height.into());
    for (y, (at, line)) in (area.y..area.bottom()).zip(panel.lines.iter().enumerate().skip(first)) {
        draw_line(
            pen,
            state,
            plan,
            line,
            (area.x, y, area.width),
            panel.focus == Some(at),
        );
    }
    if !pen.all {
        return;
    }
    let none = (plan.slots == 0).then_some("This machine has no hardware counters.");
    let (used, notes) = (
        panel.lines.len() as u16,
        none.into_iter().chain(
            plan.notes
                .iter()
                .map(String::as_str)
                .filter(|_| none.is_none()),
        ),
    );
    let lines: Vec<String> = notes
        .flat_map(|note| text::wrap(note, area.width.into()))
        .collect();
    let fit = lines.len() <= area.height.saturating_sub(used).into();
    (area.y + used..)
        .zip(lines.iter().filter(|_| fit))
        .for_each(|(y, line)| pen.left(area.x, y, area.width, line, theme::FAINT));
    let inferred = panel.lines.iter().any(|line| line.inferred);
    let edge = match (fit, plan.notes.as_slice()) {
        (true, _) if inferred => "~ inferred, not read".into(),
        (true, _) => String::new(),
        (_, [only]) if plan.turns() == 1 => only.clone(),
        _ if plan.turns() > 1 => format!("takes {} turns; ? says why", plan.turns()),
        _ => "some are left out; ? says why".into(),
    };
    pen.edge(outer, &edge, theme::FAINT, theme::FAINT);
}

fn draw_line(
    pen: &mut Pen,
    state: &State,
    plan: &Plan,
    line: &SlotLine,
    (x, y, width): (u16, u16, u16),
    focused: bool,
) {
    pen.put(
        x - 1,
        y,
        if focused {
            '▸'
        } else if line.inferred {
            '~'
        } else {
            ' '
        },
        if focused { theme::TITLE } else { theme::FAINT },
    );
    // Intel's fixed counters follow the general ones.
    pen.put(
        x,
        y,
        char::from_digit(line.slot.into(), 10)
            .filter(|_| line.slot < plan.slots)
            .unwrap_or('F'),
        if focused { theme::TITLE } else { theme::PLAIN },
    );
    let style = match line.owner {
        Owner::K10top => theme::CALM,
        Owner::Free | Owner::Unknown => theme::FAINT,
        _ => theme::WARM,
    };
    let owner = if line.owner == Owner::K10top && width < 44 {
        7
    } else {
        14
    };
    pen.left(x + 2, y, owner, line.owner.label(), style);
    let (x, width) = (x + 2 + owner, width.saturating_sub(2 + owner));
    // perf sets the interrupt bit in all that it programs, so on our own slots it is no news.
    let hidden = if line.owner == Owner::K10top || line.owner == Owner::Watchdog {
        INTERRUPT | ENABLE
    } else {
        0
    };
    let code = line
        .control
        .map(|control| Control(control.0 & !hidden).describe())
        .unwrap_or_default();
    let left = width.saturating_sub(code.len() as u16 + 1);
    pen.right(x + left, y, width - left, &code, theme::FAINT);
    match state
        .slots
        .watched
        .as_ref()
        .filter(|watched| watched.0 == line.slot)
    {
        Some((_, trail)) => {
            let rate = trail
                .back()
                .filter(|rate| rate.is_finite())
                .map_or("–".into(), |&rate| text::short(rate.into()) + "/s");
            pen.left(x, y, left.min(8), &rate, theme::BOLD);
            bars::own_sparkline(
                pen,
                (x + 8, y, left.saturating_sub(8)),
                trail,
                theme::VIOLET,
            );
        }
        None => {
            let end = pen.text(
                x,
                y,
                left,
                line.event.map_or("", |event| &plan.events[event].name),
                theme::PLAIN,
            );
            pen.with(
                |text| text.extend([if end > x { " " } else { "" }, line.remark]),
                |pen, text| pen.left(end, y, x + left - end, text.trim_end(), theme::FAINT),
            );
        }
    }
}
