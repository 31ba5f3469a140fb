//! One CPU's counter registers, through `/dev/cpu/N/msr`. Their numbers are those of AMD's manuals.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use nix::errno::Errno;

use super::Fault;
use crate::host::Host;
use crate::host::privilege::{as_root, this_program_as_root};
use crate::model::Status;
use crate::model::control::Control;

/// The four slots that every family has: four control registers, and then four counters.
const LEGACY_PERF_CTL0: u32 = 0xC001_0000;
const LEGACY_PERF_CTR0: u32 = 0xC001_0004;
const LEGACY_SLOTS: u8 = 4;
/// The six slots from family 15h on: each control register is followed by its counter.
const PERF_CTL0: u32 = 0xC001_0200;
const PERF_CTR0: u32 = 0xC001_0201;
/// From Zen 4, a slot counts only while its bit is set here too.
pub(super) const GLOBAL_ENABLE: u32 = 0xC000_0301;
const TSC: u32 = 0x10;
const MPERF: u32 = 0xE7;
const APERF: u32 = 0xE8;

/// The register behind an event of perf's `msr` PMU.
pub(super) fn clock_register(config: u64) -> Option<u32> {
    [TSC, APERF, MPERF]
        .get(usize::try_from(config).ok()?)
        .copied()
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    ReadOnly,
    ReadWrite,
}

/// An open `/dev/cpu/N/msr`.
pub(super) struct Device {
    file: File,
    pub cpu: u32,
    has_legacy_slots_only: bool,
}

impl Device {
    pub fn open(host: &Host, cpu: u32, access: Access) -> Result<Self, Fault> {
        if !host.chip.has_known_registers() {
            return Err(Fault::unsupported(
                "k10top knows the registers of AMD's families 0Fh to Zen 6 only; use --backend \
                 perf",
            ));
        }
        let path = host.root.join(format!("dev/cpu/{cpu}/msr"));
        let opened = File::options()
            .read(true)
            .write(access == Access::ReadWrite)
            .open(&path);
        let file = opened.map_err(|error| open_fault(host, cpu, &path, &error))?;
        Ok(Self {
            file,
            cpu,
            has_legacy_slots_only: host.slots <= LEGACY_SLOTS,
        })
    }

    fn control_register(&self, slot: u8) -> u32 {
        if self.has_legacy_slots_only {
            LEGACY_PERF_CTL0 + u32::from(slot)
        } else {
            PERF_CTL0 + 2 * u32::from(slot)
        }
    }

    pub fn counter_register(&self, slot: u8) -> u32 {
        if self.has_legacy_slots_only {
            LEGACY_PERF_CTR0 + u32::from(slot)
        } else {
            PERF_CTR0 + 2 * u32::from(slot)
        }
    }

    pub fn control(&self, slot: u8) -> Result<Control, Fault> {
        self.read(self.control_register(slot)).map(Control)
    }

    pub fn set_control(&self, slot: u8, control: Control) -> Result<(), Fault> {
        self.write(self.control_register(slot), control.0)
    }

    pub fn count(&self, slot: u8) -> Result<u64, Fault> {
        self.read(self.counter_register(slot))
    }

    pub fn set_count(&self, slot: u8, count: u64) -> Result<(), Fault> {
        self.write(self.counter_register(slot), count)
    }

    pub fn read(&self, register: u32) -> Result<u64, Fault> {
        let mut bytes = [0; 8];
        self.file
            .read_exact_at(&mut bytes, register.into())
            .map_err(|error| self.fault("read", register, &error))?;
        Ok(u64::from_le_bytes(bytes))
    }

    pub fn write(&self, register: u32, value: u64) -> Result<(), Fault> {
        self.file
            .write_all_at(&value.to_le_bytes(), register.into())
            .map_err(|error| self.fault("write", register, &error))
    }

    fn fault(&self, verb: &str, register: u32, error: &io::Error) -> Fault {
        let cpu = self.cpu;
        match errno(error) {
            Errno::ENXIO => Status::Offline.into(),
            Errno::EPERM => Fault::new(
                Status::Denied,
                "the kernel refuses register writes (lockdown, or msr.allow_writes=off); use \
                 --backend perf",
            ),
            _ => Fault::new(
                Status::Error,
                format!(
                    "cpu{cpu}: cannot {verb} register {register:#X}: {error}; try --backend perf"
                ),
            ),
        }
    }
}

fn open_fault(host: &Host, cpu: u32, path: &Path, error: &io::Error) -> Fault {
    let path = path.display();
    let is_offline = || {
        let switch = host.setting(&format!("sys/devices/system/cpu/cpu{cpu}/online"));
        switch.as_deref() == Some("0")
    };
    match errno(error) {
        Errno::ENOENT | Errno::ENXIO if is_offline() => Status::Offline.into(),
        Errno::ENOENT => Fault::new(
            Status::Error,
            format!("run `{}`: {path} is missing", as_root("modprobe msr")),
        ),
        Errno::EMFILE => Fault::out_of_files(),
        Errno::EACCES | Errno::EPERM => Fault::new(
            Status::Denied,
            format!(
                "run `{} --backend msr`: {path} needs root with CAP_SYS_RAWIO",
                this_program_as_root()
            ),
        ),
        _ => Fault::new(Status::Error, format!("cannot open {path}: {error}")),
    }
}

fn errno(error: &io::Error) -> Errno {
    Errno::from_raw(error.raw_os_error().unwrap_or(0))
}
