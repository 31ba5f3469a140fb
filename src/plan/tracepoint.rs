//! Turns `system:name`, which may have wildcards, into the sum of the tracepoints that it matches.

use std::io::{self, ErrorKind};

use glob::{MatchOptions, Pattern};
use perf_event_open_sys::bindings::PERF_TYPE_TRACEPOINT;

use super::Failure;
use crate::backend::{Bank, Config, Encoding, Fault};
use crate::host::privilege::this_program_as_root;
use crate::host::{Host, Tracefs};
use crate::model::{Mode, Status};
use crate::text::suggestion;

/// Each takes a descriptor on every CPU or thread, and the kernel takes tens of milliseconds to
/// close one.
const MAX_MATCHES: usize = 128;
/// Patterns for every system call, and the one tracepoint that counts them all.
const WHOLE_SYSTEMS: [(&str, &str); 2] = [
    ("syscalls:sys_enter_*", "raw_syscalls:sys_enter"),
    ("syscalls:sys_exit_*", "raw_syscalls:sys_exit"),
];

pub(super) fn encode(host: &Host, written: &str, mode: Mode) -> Result<Encoding, Failure> {
    let tracefs = Tracefs::open(&host.root).map_err(unreadable)?;
    let mut ids = Vec::new();
    for name in matching_names(&tracefs, written)? {
        ids.push(tracefs.id(name).map_err(unreadable)?);
    }
    let config = Config::of(ids.remove(0));
    let mut encoding = Encoding::new(Bank::Software, PERF_TYPE_TRACEPOINT, config, mode);
    encoding.summands = ids;
    Ok(encoding)
}

/// At least one.
fn matching_names<'a>(tracefs: &'a Tracefs, written: &str) -> Result<Vec<&'a str>, String> {
    let text = match WHOLE_SYSTEMS.iter().find(|(whole, _)| *whole == written) {
        Some((_, single)) => single,
        None => written,
    };
    let pattern = Pattern::new(text).map_err(|error| format!("{written}: {}", error.msg))?;
    let in_any_case = MatchOptions {
        case_sensitive: false,
        ..MatchOptions::default()
    };
    let names: Vec<&str> = tracefs
        .names()
        .filter(|name| pattern.matches_with(name, in_any_case))
        .collect();
    match names.len() {
        0 => Err(format!(
            "this machine has no event or tracepoint '{written}' (`k10top events` lists them){}",
            suggestion(written, tracefs.names())
        )),
        1..=MAX_MATCHES => Ok(names),
        count => Err(format!(
            "it matches {count} tracepoints, and one event adds up at most {MAX_MATCHES}; narrow \
             the pattern"
        )),
    }
}

fn unreadable(error: io::Error) -> Fault {
    if error.kind() == ErrorKind::PermissionDenied {
        let remedy = this_program_as_root();
        Fault::new(
            Status::Denied,
            format!("if it is a tracepoint, run `{remedy}`: this user may not read tracefs"),
        )
    } else {
        Fault::unsupported(format!(
            "this kernel offers no tracepoints (tracefs: {error})"
        ))
    }
}
