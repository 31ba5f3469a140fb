//! A machine made of files, on which the program `scripted` runs k10top.

use std::fmt::Display;
use std::fs;
use std::path::Path;

use tempfile::TempDir;

const DEVICES: &str = "sys/bus/event_source/devices";
const SYSTEM: &str = "sys/devices/system";
const CORES_PER_L3: u32 = 8;

pub fn put(root: &Path, path: &str, text: impl Display) {
    fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
    fs::write(root.join(path), format!("{text}\n")).unwrap();
}

/// It is displayed as the command that runs k10top on it.
pub struct Machine {
    folder: TempDir,
}

impl Machine {
    /// A Zen 4 with two threads a core, numbered half the machine apart, 16 CPUs an L3 and, from 32
    /// CPUs, two sockets. Its time is real.
    pub fn zen4(cpus: u32) -> Self {
        // A large one has thousands of files, which a disk is slow to make.
        let folder = tempfile::tempdir_in("/dev/shm")
            .or_else(|_| tempfile::tempdir())
            .unwrap();
        let machine = Self { folder };
        machine.put(
            "proc/cpuinfo",
            "vendor_id : AuthenticAMD\ncpu family : 25\nmodel : 17\nmodel name : Scripted EPYC\n\
             flags : perfctr_core aperfmperf",
        );
        let lines: String = (0..cpus)
            .map(|cpu| format!("cpu{cpu} 0 0 0 0 0 0 0 0\n"))
            .collect();
        machine.put("proc/stat", lines + "intr 0");
        machine.put("proc/sys/kernel/nmi_watchdog", 1);
        machine.add_pmus();
        machine.add_topology(cpus);
        machine
    }

    /// Its time stands still until `run_until` is called.
    pub fn with_time_stopped(self) -> Self {
        self.run_until(0);
        self
    }

    /// Its time passes as fast as k10top can follow.
    pub fn with_time_running(self) -> Self {
        const A_DAY_IN_MILLISECONDS: u64 = 86_400_000;
        self.run_until(A_DAY_IN_MILLISECONDS);
        self
    }

    /// Lets simulated time pass, up to so many milliseconds since the start. It does not wait for
    /// that.
    pub fn run_until(&self, milliseconds: u64) {
        self.put("time_limit", milliseconds);
    }

    pub fn root(&self) -> &Path {
        self.folder.path()
    }

    pub fn put(&self, path: &str, text: impl Display) {
        put(self.root(), path, text);
    }

    pub fn remove(&self, folder: &str) {
        fs::remove_dir_all(self.root().join(folder)).unwrap();
    }

    /// The busy time then comes from `/proc/stat`.
    pub fn remove_mperf(&self) {
        self.remove(&format!("{DEVICES}/msr"));
    }

    fn add_pmus(&self) {
        for (file, text) in [
            ("cpu/type", "4"),
            ("cpu/format/event", "config:0-7,32-35"),
            ("cpu/format/umask", "config:8-15"),
            ("cpu/format/edge", "config:18"),
            ("cpu/format/inv", "config:23"),
            ("cpu/format/cmask", "config:24-31"),
            ("msr/type", "9"),
            ("msr/format/event", "config:0-63"),
            ("msr/events/tsc", "event=0"),
            ("msr/events/aperf", "event=1"),
            ("msr/events/mperf", "event=2"),
        ] {
            self.put(&format!("{DEVICES}/{file}"), text);
        }
    }

    fn add_topology(&self, cpus: u32) {
        let cores = cpus / 2;
        let sockets = if cpus >= 32 { 2 } else { 1 };
        let cores_per_socket = cores / sockets;
        // The CPUs of the block of `size` cores that a core is in.
        let block = |core: u32, size: u32| {
            let first = core / size * size;
            let last = (first + size).min(cores) - 1;
            format!("{first}-{last},{}-{}", first + cores, last + cores)
        };
        self.put(&format!("{SYSTEM}/cpu/present"), format!("0-{}", cpus - 1));
        self.put(
            &format!("{SYSTEM}/node/online"),
            format!("0-{}", sockets - 1),
        );
        for node in 0..sockets {
            self.put(
                &format!("{SYSTEM}/node/node{node}/cpulist"),
                block(node * cores_per_socket, cores_per_socket),
            );
        }
        for cpu in 0..cpus {
            let core = cpu % cores;
            for (file, text) in [
                ("topology/thread_siblings_list", block(core, 1)),
                ("topology/core_siblings_list", block(core, cores_per_socket)),
                ("cache/index2/level", "2".into()),
                ("cache/index2/shared_cpu_list", block(core, 1)),
                ("cache/index3/level", "3".into()),
                ("cache/index3/shared_cpu_list", block(core, CORES_PER_L3)),
            ] {
                self.put(&format!("{SYSTEM}/cpu/cpu{cpu}/{file}"), text);
            }
        }
    }
}

impl Display for Machine {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            formatter,
            "'{}' '{}'",
            env!("CARGO_BIN_EXE_scripted"),
            self.root().display()
        )
    }
}
