//! Why the kernel refuses a counter, and the smallest change that would make it agree.

use std::path::Path;

use nix::errno::Errno;
use nix::unistd::Uid;

use super::Host;

/// The level of Linux itself. Debian and Ubuntu add higher ones, at which even CAP_PERFMON is
/// refused.
const DEFAULT_PARANOIA: i32 = 2;

/// What is to be counted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reach {
    Cpus,
    OwnKernelMode,
    OwnUserMode,
}

impl Reach {
    /// The highest `perf_event_paranoid` level that allows it to any user.
    fn highest_level(self) -> i32 {
        match self {
            Self::Cpus => 0,
            Self::OwnKernelMode => 1,
            Self::OwnUserMode => 2,
        }
    }

    fn purpose(self) -> &'static str {
        match self {
            Self::Cpus => "count CPUs",
            Self::OwnKernelMode => "count kernel mode",
            Self::OwnUserMode => "count anything",
        }
    }
}

fn is_installed(program: &str) -> bool {
    ["/usr/bin", "/bin", "/usr/local/bin"]
        .iter()
        .any(|folder| Path::new(folder).join(program).exists())
}

/// `command`, as this system runs one as root.
pub fn as_root(command: &str) -> String {
    if Uid::effective().is_root() {
        return command.to_owned();
    }
    match ["sudo", "doas", "run0"]
        .into_iter()
        .find(|tool| is_installed(tool))
    {
        Some(tool) => format!("{tool} {command}"),
        None => format!("su -c {}", shell_words::quote(command)),
    }
}

/// This program with its full path, since root's PATH lacks `~/.cargo/bin`.
pub fn this_program_as_root() -> String {
    let path = std::env::current_exe().unwrap_or_else(|_| "k10top".into());
    as_root(&shell_words::quote(&path.to_string_lossy()))
}

fn has_perfmon(host: &Host) -> bool {
    const CAP_PERFMON: u32 = 38;
    let status = host.setting("proc/self/status").unwrap_or_default();
    let capabilities = status
        .lines()
        .find_map(|line| u64::from_str_radix(line.strip_prefix("CapEff:")?.trim(), 16).ok());
    capabilities.is_some_and(|bits| bits >> CAP_PERFMON & 1 == 1)
}

/// The user, if only the program's capability lets them count the whole machine.
pub fn user_of_capability(host: &Host) -> Option<u32> {
    let user = Uid::effective();
    (!user.is_root() && has_perfmon(host)).then_some(user.as_raw())
}

/// The remedy comes first, so that a narrow screen shows it whole.
pub fn explain(host: &Host, reach: Reach, error: Errno) -> String {
    match error {
        Errno::ENOSYS => {
            "perf_event_open is missing: use a kernel with CONFIG_PERF_EVENTS, or allow \
                          the call in the sandbox"
                .into()
        }
        Errno::EPERM => {
            "a seccomp filter blocks perf_event_open: start the container with --cap-add \
                         PERFMON"
                .into()
        }
        Errno::EACCES => explain_denial(host, reach),
        _ => format!("perf_event_open failed: {}", error.desc()),
    }
}

fn explain_denial(host: &Host, reach: Reach) -> String {
    let setting = host.setting("proc/sys/kernel/perf_event_paranoid");
    let level = setting
        .and_then(|level| level.parse().ok())
        .unwrap_or(DEFAULT_PARANOIA);
    let lower_to = |level: i32| as_root(&format!("sysctl kernel.perf_event_paranoid={level}"));
    let lower_enough = lower_to(reach.highest_level());
    if level <= reach.highest_level() {
        "a security module (SELinux, AppArmor or lockdown) refuses perf_event_open: allow it in \
         the policy"
            .into()
    } else if Uid::effective().is_root() {
        format!(
            "start the container with --cap-add PERFMON, or run `{lower_enough}` on the host: it \
             is {level}"
        )
    } else if level > DEFAULT_PARANOIA && has_perfmon(host) {
        format!(
            "run `{}`: at level {level}, CAP_PERFMON is not enough",
            lower_to(DEFAULT_PARANOIA)
        )
    } else {
        format!(
            "run `{}` to {}: perf_event_paranoid is {level} (or: {lower_enough})",
            this_program_as_root(),
            reach.purpose()
        )
    }
}
