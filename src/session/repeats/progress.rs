//! Tells how many runs there will be, and shows a bar while they go on.

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::Job;
use crate::cli::RepeatOptions;
use crate::output::stderr::say;
use crate::session::Selection;
use crate::text::plain;

const MAX_DRAWS_A_SECOND: u8 = 5;

/// The progress bar of `run` and `compare`. It is drawn between runs only: a steady tick would be a
/// thread that wakes during them. Dropping it clears the bar.
pub(super) struct RunProgress {
    bar: ProgressBar,
}

impl RunProgress {
    /// Prints the number of runs to come. Each repeat takes one run for each turn, a set of events
    /// that fits the slots at once; `turns` counts those of all presets.
    pub fn start(
        options: &RepeatOptions,
        commands: usize,
        turns: usize,
        selections: &[Selection],
    ) -> anyhow::Result<Self> {
        let RepeatOptions { warmup, repeat, .. } = *options;
        let total = commands * (warmup as usize + repeat as usize * turns);
        let mut line = format!("{total} runs: {warmup} to warm up and {repeat}");
        if turns > 1 {
            line += &format!(" for each of {turns} turns");
        }
        let presets: Vec<&str> = selections
            .iter()
            .map(|selection| selection.preset.name())
            .collect();
        line += &format!(" ({})", presets.join(", "));
        if commands > 1 {
            line += ", for each command";
        }
        say(line);

        let target = if options.show_output {
            ProgressDrawTarget::hidden()
        } else {
            ProgressDrawTarget::stderr_with_hz(MAX_DRAWS_A_SECOND)
        };
        let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {eta} {wide_msg}")?;
        Ok(Self {
            bar: ProgressBar::with_draw_target(Some(total as u64), target).with_style(style),
        })
    }

    pub fn before_run(&self, runs_done: u64, job: &Job) {
        if !self.bar.is_hidden() {
            self.bar.set_position(runs_done);
            self.bar.set_message(plain(&job.name).into_owned());
        }
    }
}

impl Drop for RunProgress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
