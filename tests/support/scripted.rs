//! A machine made of files, and a back end whose counts follow a script.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use k10top::backend::{Backend, Bank, Counter, Encoding, Fault, Request, Room, Scope, Times};
use k10top::commands::Machinery;

pub fn put(root: &Path, path: &str, text: impl std::fmt::Display) {
    fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
    fs::write(root.join(path), format!("{text}\n")).unwrap();
}

/// A Zen 4 with two threads a core, numbered half the machine apart, 16 CPUs an L3 and, from 32 CPUs, two sockets.
pub fn zen4(root: &Path, cpus: u32) {
    put(
        root,
        "proc/cpuinfo",
        "vendor_id : AuthenticAMD\ncpu family : 25\nmodel : 17\nmodel name : Scripted EPYC\nflags : perfctr_core aperfmperf",
    );
    put(root, "proc/stat", (0..cpus).map(|cpu| format!("cpu{cpu} 0 0 0 0 0 0 0 0\n")).collect::<String>() + "intr 0");
    put(root, "proc/sys/kernel/nmi_watchdog", 1);
    let formats = [("event", "0-7,32-35"), ("umask", "8-15"), ("edge", "18"), ("inv", "23"), ("cmask", "24-31")];
    let devices = "sys/bus/event_source/devices";
    formats
        .iter()
        .for_each(|(name, bits)| put(root, &format!("{devices}/cpu/format/{name}"), format!("config:{bits}")));
    for (file, text) in [("cpu/type", "4"), ("msr/type", "9"), ("msr/format/event", "config:0-63")] {
        put(root, &format!("{devices}/{file}"), text);
    }
    (0..)
        .zip(["tsc", "aperf", "mperf"])
        .for_each(|(code, name)| put(root, &format!("{devices}/msr/events/{name}"), format!("event={code}")));
    let (system, cores) = ("sys/devices/system", cpus / 2);
    let sharing = |core: u32, size: u32| {
        let (first, last) = (core / size * size, (core / size * size + size).min(cores) - 1);
        format!("{first}-{last},{}-{}", first + cores, last + cores)
    };
    let socket = if cpus >= 32 { cores / 2 } else { cores };
    put(root, &format!("{system}/cpu/present"), format!("0-{}", cpus - 1));
    put(root, &format!("{system}/node/online"), format!("0-{}", cores / socket - 1));
    (0..cores / socket)
        .for_each(|node| put(root, &format!("{system}/node/node{node}/cpulist"), sharing(node * socket, socket)));
    for cpu in 0..cpus {
        let (folder, core) = (format!("{system}/cpu/cpu{cpu}"), cpu % cores);
        put(root, &format!("{folder}/topology/thread_siblings_list"), sharing(core, 1));
        put(root, &format!("{folder}/topology/core_siblings_list"), sharing(core, socket));
        for (level, size) in [(2, 1), (3, 8)] {
            put(root, &format!("{folder}/cache/index{level}/level"), level);
            put(root, &format!("{folder}/cache/index{level}/shared_cpu_list"), sharing(core, size));
        }
    }
}

/// An event's count on a CPU over some nanoseconds.
pub type Script = fn(u32, &Encoding, u64) -> u64;

/// CPU 1 is busy at 3 GHz with an IPC of 2, and the others a fiftieth as busy with an IPC of 0.5.
pub fn one_busy(cpu: u32, event: &Encoding, nanoseconds: u64) -> u64 {
    let busy = if cpu == 1 { nanoseconds } else { nanoseconds / 50 };
    match (event.bank, event.config[0]) {
        (Bank::Clock, 0) => 2 * nanoseconds,
        (Bank::Clock, 2) => 2 * busy,
        (Bank::Clock, _) | (_, 0x76) => 3 * busy,
        (_, 0xC0) => {
            if cpu == 1 {
                6 * busy
            } else {
                3 * busy / 2
            }
        }
        (_, code) => busy / 100 + (busy ^ code ^ u64::from(cpu)).wrapping_mul(0x9E37_79B9_7F4A_7C15) % (busy / 100 + 1),
    }
}

pub struct Scripted(pub Script);

struct Group {
    script: Script,
    cpu: u32,
    events: Vec<Encoding>,
    since: Instant,
}

impl Backend for Scripted {
    fn name(&self) -> &'static str {
        "scripted"
    }

    fn permit(&self, _: &Scope, _: &Encoding, _: u32) -> Result<(), Fault> {
        Ok(())
    }

    fn room(&self, _: u32, _: bool) -> Room {
        Room { free: (1..6).collect(), shareable: Vec::new() }
    }

    fn open(&self, request: &Request) -> Result<Box<dyn Counter>, Fault> {
        Ok(Box::new(Group {
            script: self.0,
            cpu: request.cpus[0],
            events: request.events.clone(),
            since: Instant::now(),
        }))
    }
}

impl Counter for Group {
    fn start(&mut self) -> Result<(), Fault> {
        self.since = Instant::now();
        Ok(())
    }

    fn stop(&mut self) {}

    fn read(&mut self, counts: &mut [u64]) -> Result<Times, Fault> {
        let elapsed = std::mem::replace(&mut self.since, Instant::now()).elapsed().as_nanos() as u64;
        counts.iter_mut().zip(&self.events).for_each(|(count, event)| *count = (self.script)(self.cpu, event, elapsed));
        Ok(Times { enabled: elapsed, running: elapsed })
    }
}

pub fn machinery(root: &Path, script: Script) -> Machinery {
    Machinery { root: root.into(), backend: Some(Arc::new(Scripted(script))) }
}
