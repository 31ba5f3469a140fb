//! The least that a monitor can do: sleep, read `/proc/stat` and one group for each CPU, and write
//! 64 bytes.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::time::Duration;

use k10top::sys::perf::{Attributes, Observed, open};
use k10top::text::parse_list;
use perf_event_open_sys::bindings::*;

fn software_event(config: u32) -> Attributes {
    let read_format =
        PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
    Attributes {
        type_: PERF_TYPE_SOFTWARE,
        config: config.into(),
        read_format: read_format.into(),
        ..Attributes::default()
    }
}

pub fn run(interval: Duration) -> ! {
    let online = fs::read_to_string("/sys/devices/system/cpu/online").unwrap();
    let mut leaders = Vec::new();
    let mut members = Vec::new();
    for cpu in parse_list(&online).unwrap() {
        let leader = open(
            software_event(PERF_COUNT_SW_CONTEXT_SWITCHES),
            Observed::Cpu(cpu),
            None,
        )
        .unwrap();
        for config in [PERF_COUNT_SW_CPU_MIGRATIONS, PERF_COUNT_SW_PAGE_FAULTS] {
            members.push(open(software_event(config), Observed::Cpu(cpu), Some(&leader)).unwrap());
        }
        leaders.push(leader);
    }
    let stat = File::open("/proc/stat").unwrap();
    let mut buffer = [0; 4096];
    loop {
        std::thread::sleep(interval);
        stat.read_at(&mut buffer, 0).unwrap();
        for leader in &leaders {
            nix::unistd::read(leader, &mut buffer).unwrap();
        }
        io::stdout().write_all(&[b'\n'; 64]).unwrap();
    }
}
