//! Why the kernel refuses a counter, and the smallest change that would make it agree.

use nix::errno::Errno;
use nix::unistd::Uid;

use super::Host;

/// What is to be counted, as the highest `perf_event_paranoid` level that allows it to any user.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reach {
    Cpus = 0,
    OwnKernelMode = 1,
    OwnUserMode = 2,
}

/// `command`, as this system runs one as root.
pub fn as_root(command: &str) -> String {
    let installed = |name: &&str| {
        ["/usr/bin", "/bin", "/usr/local/bin"].iter().any(|bin| std::path::Path::new(bin).join(name).exists())
    };
    match ["sudo", "doas", "run0"].into_iter().find(installed) {
        _ if Uid::effective().is_root() => command.to_owned(),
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
    let capabilities =
        status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("CapEff:")?.trim(), 16).ok());
    capabilities.is_some_and(|bits| bits >> CAP_PERFMON & 1 == 1)
}

/// The remedy comes first, so that a narrow screen shows it whole.
pub fn explain(host: &Host, reach: Reach, error: Errno) -> String {
    let level =
        host.setting("proc/sys/kernel/perf_event_paranoid").and_then(|level| level.parse::<i32>().ok()).unwrap_or(2);
    let lower = |to: i32| as_root(&format!("sysctl kernel.perf_event_paranoid={to}"));
    let what = ["count CPUs", "count kernel mode", "count anything"][reach as usize];
    match error {
        Errno::ENOSYS => {
            "perf_event_open is missing: use a kernel with CONFIG_PERF_EVENTS, or allow the call in the sandbox".into()
        }
        Errno::EPERM => "a seccomp filter blocks perf_event_open: start the container with --cap-add PERFMON".into(),
        Errno::EACCES if level <= reach as i32 => {
            "a security module (SELinux, AppArmor or lockdown) refuses perf_event_open: allow it in the policy".into()
        }
        Errno::EACCES if level > 2 && has_perfmon(host) && !Uid::effective().is_root() => {
            format!("run `{}`: at level {level}, CAP_PERFMON is not enough", lower(2))
        }
        Errno::EACCES if Uid::effective().is_root() => {
            format!(
                "start the container with --cap-add PERFMON, or run `{}` on the host: it is {level}",
                lower(reach as i32)
            )
        }
        Errno::EACCES => {
            format!(
                "run `{}` to {what}: perf_event_paranoid is {level} (or: {})",
                this_program_as_root(),
                lower(reach as i32)
            )
        }
        _ => format!("perf_event_open failed: {}", error.desc()),
    }
}
