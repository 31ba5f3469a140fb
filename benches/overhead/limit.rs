//! The least that a monitor can do: sleep, read `/proc/stat` and one group for each CPU, and write 64 bytes.

use std::io::Write;
use std::os::unix::fs::FileExt;

use k10top::sys::perf::{Attributes, Subject, open};

pub fn run(milliseconds: u64) -> ! {
    let cpus = k10top::text::parse_list(&std::fs::read_to_string("/sys/devices/system/cpu/online").unwrap()).unwrap();
    let event = |config| Attributes { type_: 1, config, read_format: 11, ..Attributes::default() };
    let group = |&cpu: &u32| {
        let leader = open(event(3), Subject::Cpu(cpu), None).unwrap();
        ([4, 2].map(|config| open(event(config), Subject::Cpu(cpu), Some(&leader)).unwrap()), leader)
    };
    let (groups, stat, mut bytes) =
        (Vec::from_iter(cpus.iter().map(group)), std::fs::File::open("/proc/stat").unwrap(), [0; 4096]);
    loop {
        std::thread::sleep(std::time::Duration::from_millis(milliseconds));
        stat.read_at(&mut bytes, 0).unwrap();
        groups.iter().for_each(|group| _ = nix::unistd::read(&group.1, &mut bytes).unwrap());
        std::io::stdout().write_all(&[b'\n'; 64]).unwrap();
    }
}
