//! The threads and descendants of a process.

use std::fs;

fn numbers_in(folder: &str) -> Vec<i32> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect()
}

pub fn threads(pid: i32) -> Vec<i32> {
    numbers_in(&format!("/proc/{pid}/task"))
}

/// Our own open descriptors.
pub fn descriptors() -> Vec<i32> {
    numbers_in("/proc/self/fd")
}

/// `pid`, its children, their children and so on.
pub fn family(pid: i32) -> Vec<i32> {
    let (mut found, mut next) = (vec![pid], 0);
    while let Some(&parent) = found.get(next) {
        for thread in threads(parent) {
            let children = super::read(format!("/proc/{parent}/task/{thread}/children")).unwrap_or_default();
            found.extend(children.split(' ').filter_map(|child| child.parse::<i32>().ok()));
        }
        next += 1;
    }
    found
}

pub fn name(pid: i32) -> Option<String> {
    super::read(format!("/proc/{pid}/comm"))
}

/// Whether it exists and is no zombie.
pub fn is_alive(pid: i32) -> bool {
    let status = super::read(format!("/proc/{pid}/stat")).unwrap_or_default();
    status.rsplit_once(") ").is_some_and(|(_, rest)| !rest.starts_with(['Z', 'X']))
}

/// The process that a thread belongs to.
pub fn of_thread(thread: i32) -> Option<i32> {
    super::read(format!("/proc/{thread}/status"))?
        .lines()
        .find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok())
}
