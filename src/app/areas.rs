//! How the screen is divided. Scrolling and selection depend on it, so it is part of the state and
//! not of drawing.

use ratatui::layout::Rect;

/// Below this, only a request for more room is shown.
const LEAST: (u16, u16) = (40, 10);

/// Each panel's area includes its border. An empty one is not shown.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Areas {
    pub cores: Rect,
    pub chart: Rect,
    pub output: Rect,
    pub rates: Rect,
    pub slots: Rect,
    pub timeline: Rect,
    /// The hint, or a message too long for the footer.
    pub notice: Rect,
    pub footer: Rect,
}

pub(super) struct Wants {
    /// Lines inside the border.
    pub rows: u16,
    pub details: u16,
    pub notice: u16,
    pub output: bool,
    pub timeline: bool,
}

impl Areas {
    pub(super) fn divide((width, height): (u16, u16), wants: &Wants) -> Self {
        if width < LEAST.0 || height < LEAST.1 {
            return Self::default();
        }
        // The header and the tabs come first.
        let mut rest = Rect::new(0, 2, width, height - 2);
        let take = |rest: &mut Rect, lines: u16| {
            rest.height -= lines;
            Rect::new(0, rest.bottom(), width, lines)
        };
        let (footer, notice, timeline) = (
            take(&mut rest, 1),
            take(&mut rest, wants.notice.min(2)),
            take(&mut rest, wants.timeline.into()),
        );
        let room = rest
            .height
            .saturating_sub(if wants.output { 12 } else { 8 });
        let details = take(
            &mut rest,
            if room < 5 {
                0
            } else {
                (wants.details + 2).min(room).min(8.max(height / 3))
            },
        );
        let (rates, slots) = (
            Rect {
                width: width / 2,
                ..details
            },
            Rect {
                x: width / 2,
                width: width - width / 2,
                ..details
            },
        );
        let spare = rest.height.saturating_sub(wants.rows.saturating_add(2));
        let output = if wants.output && rest.height >= 10 {
            (if spare >= 14 { spare / 2 } else { spare })
                .max(4)
                .max(rest.height / 4)
        } else {
            0
        };
        let output = take(&mut rest, output);
        let chart = take(
            &mut rest,
            Some(spare.saturating_sub(output.height))
                .filter(|&spare| spare >= 5)
                .unwrap_or(0),
        );
        Self {
            cores: rest,
            chart,
            output,
            rates,
            slots,
            timeline,
            notice,
            footer,
        }
    }
}
