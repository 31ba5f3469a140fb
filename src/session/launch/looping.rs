//! `--loop`: a shell that starts the command again and again.
//!
//! Counters are inherited, so one parent that stays keeps all runs counted, with no pause to open
//! them anew.

use std::ffi::OsString;
use std::time::{Duration, Instant};

/// `exec` keeps the shell from running a built-in of the command's name.
const SCRIPT: &str = r#"run=1
while :; do
    (exec "$@") || exit
    run=$((run + 1))
    echo "run $run" >&"$K10TOP_MARK_FD"
done"#;

/// Each mark closes a sample, so a very short command gets one only this often.
const BETWEEN_MARKS: Duration = Duration::from_millis(100);

pub fn in_a_loop(command: &[OsString]) -> Vec<OsString> {
    let shell = ["/bin/sh", "-c", SCRIPT, "k10top"].map(OsString::from);
    [&shell, command].concat()
}

/// Thins out the marks between the runs. The command's own marks all pass.
#[derive(Default)]
pub struct RunMarks {
    last: Option<Instant>,
}

impl RunMarks {
    pub fn admits(&mut self, mark: &str) -> bool {
        let number = mark.strip_prefix("run ");
        if number.is_none_or(|number| number.parse::<u64>().is_err()) {
            return true;
        }
        let is_due = self.last.is_none_or(|last| last.elapsed() >= BETWEEN_MARKS);
        if is_due {
            self.last = Some(Instant::now());
        }
        is_due
    }
}
