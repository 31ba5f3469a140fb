//! The only module with `unsafe`: system calls that `nix` does not wrap safely, and loops in
//! assembly.
#![allow(unsafe_code)]

pub mod perf;
pub mod process;
pub mod ring;
pub mod spawn;
#[cfg(target_arch = "x86_64")]
pub mod workloads;
