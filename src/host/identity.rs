//! The first CPU's entry in `/proc/cpuinfo`. Its flags honour the kernel's quirks, which CPUID does
//! not.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

#[derive(Clone, Debug, Default)]
pub struct Identity {
    pub vendor: String,
    pub family: u32,
    pub model: u32,
    pub name: String,
    pub(super) flags: String,
}

impl Identity {
    /// What cannot be read stays empty.
    pub(super) fn read(root: &Path) -> Self {
        let mut identity = Self::default();
        let Ok(file) = File::open(root.join("proc/cpuinfo")) else {
            return identity;
        };
        let lines = BufReader::new(file).lines().map_while(Result::ok);
        for line in lines.take_while(|line| !line.is_empty()) {
            let Some((key, value)) = line.split_once(':') else {
                continue;
            };
            let value = value.trim();
            match key.trim() {
                "vendor_id" => identity.vendor = value.into(),
                "cpu family" => identity.family = value.parse().unwrap_or(0),
                "model" => identity.model = value.parse().unwrap_or(0),
                "model name" => identity.name = value.into(),
                "flags" => identity.flags = value.into(),
                _ => {}
            }
        }
        identity
    }
}
