//! One CPU's counter registers, through `/dev/cpu/N/msr`, and who holds each slot.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use nix::errno::Errno;

use super::{Fault, claims};
use crate::host::Host;
use crate::host::privilege::{as_root, this_program_as_root};
use crate::model::Status;
use crate::model::control::{Control, ENABLE, INTERRUPT, MERGE, Owner, Slot};

/// From Zen 4, a slot counts only while its bit is set here too.
pub(super) const GLOBAL_ENABLE: u32 = 0xC000_0301;

pub(super) struct Device {
    file: File,
    pub cpu: u32,
    extended: bool,
}

impl Device {
    pub fn open(host: &Host, cpu: u32, writable: bool) -> Result<Self, Fault> {
        if !host.chip.has_known_registers() {
            return Err(Fault::unsupported(
                "k10top knows the registers of AMD's families 0Fh to Zen 5 only; use --backend perf",
            ));
        }
        let path = host.root.join(format!("dev/cpu/{cpu}/msr"));
        let file = File::options().read(true).write(writable).open(&path).map_err(|error| match errno(&error) {
            Errno::ENOENT | Errno::ENXIO
                if host.setting(&format!("sys/devices/system/cpu/cpu{cpu}/online")).as_deref() == Some("0") =>
            {
                Status::Offline.into()
            }
            Errno::ENOENT => {
                Fault::new(Status::Error, format!("run `{}`: {} is missing", as_root("modprobe msr"), path.display()))
            }
            Errno::EMFILE => Fault::out_of_files(),
            Errno::EACCES | Errno::EPERM => Fault::new(
                Status::Denied,
                format!(
                    "run `{} --backend msr`: {} needs root with CAP_SYS_RAWIO",
                    this_program_as_root(),
                    path.display()
                ),
            ),
            _ => Fault::new(Status::Error, format!("cannot open {}: {error}", path.display())),
        })?;
        Ok(Self { file, cpu, extended: host.slots > 4 })
    }

    pub fn control(&self, slot: u8) -> u32 {
        if self.extended { 0xC001_0200 + 2 * u32::from(slot) } else { 0xC001_0000 + u32::from(slot) }
    }

    pub fn counter(&self, slot: u8) -> u32 {
        self.control(slot) + if self.extended { 1 } else { 4 }
    }

    pub fn read(&self, register: u32) -> Result<u64, Fault> {
        let mut bytes = [0; 8];
        self.file.read_exact_at(&mut bytes, register.into()).map_err(|error| self.fault("read", register, &error))?;
        Ok(u64::from_le_bytes(bytes))
    }

    pub fn write(&self, register: u32, value: u64) -> Result<(), Fault> {
        self.file
            .write_all_at(&value.to_le_bytes(), register.into())
            .map_err(|error| self.fault("write", register, &error))
    }

    pub fn fetch(&self, slot: u8) -> Result<Control, Fault> {
        self.read(self.control(slot)).map(Control)
    }

    fn fault(&self, verb: &str, register: u32, error: &io::Error) -> Fault {
        match errno(error) {
            Errno::ENXIO => Status::Offline.into(),
            Errno::EPERM => Fault::new(
                Status::Denied,
                "the kernel refuses register writes (lockdown, or msr.allow_writes=off); use --backend perf",
            ),
            _ => Fault::new(
                Status::Error,
                format!("cpu{}: cannot {verb} register {register:#X}: {error}; try --backend perf", self.cpu),
            ),
        }
    }
}

fn errno(error: &io::Error) -> Errno {
    Errno::from_raw(error.raw_os_error().unwrap_or(0))
}

/// What this process counts on a CPU through perf, which does not tell in which slots.
#[derive(Debug, Default)]
pub struct Ours {
    pub controls: Vec<Control>,
    /// How many events the kernel encodes: generic ones, and fillers.
    pub others: usize,
}

/// Reads a CPU's slots and names their owners. It writes nothing.
pub fn inspect(host: &Host, cpu: u32, ours: &Ours) -> Result<Vec<Slot>, Fault> {
    let device = Device::open(host, cpu, false)?;
    let (mut watchdog, mut unmatched, mut others) = (host.watchdog_now(), ours.controls.clone(), ours.others);
    let mut slots: Vec<Slot> = Vec::new();
    for slot in 0..host.slots {
        let control = device.fetch(slot)?;
        let same = unmatched.iter().position(|own| *own == control.as_requested());
        let owner = match slots.last() {
            _ if !control.has(ENABLE) => Owner::Free,
            Some(even) if control == MERGE && even.owner != Owner::Free => even.owner,
            // perf sets the interrupt bit in all that it programs.
            _ if !control.has(INTERRUPT) => claims::owner(&host.root, cpu, slot, control),
            _ if control.code() == 0x76 && std::mem::take(&mut watchdog) => Owner::Watchdog,
            _ if same.map(|at| unmatched.swap_remove(at)).is_some() => Owner::K10top,
            _ if others > 0 => {
                others -= 1;
                Owner::K10top
            }
            _ => Owner::Other,
        };
        slots.push(Slot { owner, control, count: device.read(device.counter(slot))? });
    }
    Ok(slots)
}
