//! `k10top compare`.

use anyhow::bail;

use crate::cli::{CompareOptions, UsageError};
use crate::output::stderr::say;
use crate::session::files::keep_apart;
use crate::session::repeats::{self, Job, read_baseline};
use crate::session::{Platform, exit};

pub(super) fn run(options: &CompareOptions, platform: &Platform) -> anyhow::Result<u8> {
    let jobs = jobs(options)?;
    keep_apart(
        options.repeating.output.as_deref(),
        options.baseline.as_deref(),
    )?;
    let baseline = options.baseline.as_deref().map(read_baseline).transpose()?;

    let mut results = repeats::measure(&options.repeating, &jobs, platform)?;
    if let Some(baseline) = baseline {
        results.insert_baseline(baseline);
    }
    results.compare();

    // A tripped rule decides the exit status even if the results cannot be printed.
    let printed = repeats::print(&options.repeating, &results);
    let objections = results.objections(&options.fail_if);
    for objection in &objections {
        say(objection);
    }
    if objections.is_empty() {
        printed
    } else {
        Ok(exit::RULE_TRIPPED)
    }
}

fn jobs(options: &CompareOptions) -> anyhow::Result<Vec<Job>> {
    if options.commands.len() < 2 && options.baseline.is_none() {
        bail!(UsageError::new(
            "compare needs two commands, each in quotes, or one and --baseline"
        ));
    }
    if options.name.len() > options.commands.len() {
        bail!(UsageError::new(
            "there are more names than commands; give --name once for each"
        ));
    }
    let mut jobs = Vec::new();
    for command in &options.commands {
        jobs.push(if options.shell {
            Job::through_shell(command)
        } else {
            Job::split(command)?
        });
    }
    for (job, name) in jobs.iter_mut().zip(&options.name) {
        job.name.clone_from(name);
    }
    Ok(jobs)
}
