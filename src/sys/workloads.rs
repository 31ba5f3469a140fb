//! Loops whose event counts are known. They are in assembly so that no compiler changes the answer,
//! and use only instructions that a K8 has.

use std::arch::asm;
use std::num::NonZeroUsize;

use nix::sys::mman::{MapFlags, ProtFlags, mmap_anonymous, mprotect, munmap};

/// Four instructions a round, of which one is a branch.
pub fn count_down(rounds: u64) {
    // SAFETY: it changes only the registers that it names.
    unsafe {
        asm!(
            "2:",
            "add {a}, 1",
            "xor {b}, {a}",
            "dec {n}",
            "jnz 2b",
            a = inout(reg) 0u64 => _,
            b = inout(reg) 0u64 => _,
            n = inout(reg) rounds.max(1) => _,
            options(nomem, nostack),
        );
    }
}

/// Each round has one branch on a pseudo-random bit, which no predictor gets right more than half
/// the time.
pub fn toss_coins(rounds: u64) {
    // SAFETY: it changes only the registers that it names.
    unsafe {
        asm!(
            "2:",
            "imul {x}, {m}",
            "add {x}, 1",
            "js 3f",
            "nop",
            "3:",
            "dec {n}",
            "jnz 2b",
            x = inout(reg) 1u64 => _,
            m = in(reg) 6_364_136_223_846_793_005u64,
            n = inout(reg) rounds.max(1) => _,
            options(nomem, nostack),
        );
    }
}

/// Four double-precision FLOPs a round.
pub fn add_and_multiply(rounds: u64) {
    // SAFETY: it changes only the registers that it names.
    unsafe {
        asm!(
            "2:",
            "addsd {a}, {one}",
            "mulsd {b}, {one}",
            "addsd {c}, {one}",
            "mulsd {d}, {one}",
            "dec {n}",
            "jnz 2b",
            a = inout(xmm_reg) 1.0 => _,
            b = inout(xmm_reg) 1.0 => _,
            c = inout(xmm_reg) 1.0 => _,
            d = inout(xmm_reg) 1.0 => _,
            one = in(xmm_reg) 1.0,
            n = inout(reg) rounds.max(1) => _,
            options(nomem, nostack),
        );
    }
}

/// A few floating-point operations of each kind and width that this CPU has. Chips count them
/// apart.
pub fn compute_in_every_width() {
    // SAFETY: each block runs only where the CPU has its instructions, and changes only registers
    // that a C function may.
    unsafe {
        asm!(
            "xorps xmm0, xmm0",
            "addss xmm0, xmm0",
            "addsd xmm0, xmm0",
            "addps xmm0, xmm0",
            "addpd xmm0, xmm0",
            "mulss xmm0, xmm0",
            "mulpd xmm0, xmm0",
            "sqrtss xmm0, xmm0",
            "sqrtpd xmm0, xmm0",
            clobber_abi("C"),
            options(nomem, nostack),
        );
        if is_x86_feature_detected!("fma") {
            asm!(
                "vzeroall",
                "vfmadd231ps ymm0, ymm0, ymm0",
                "vfmadd231pd ymm0, ymm0, ymm0",
                "vzeroupper",
                clobber_abi("C"),
                options(nomem, nostack),
            );
        }
        if is_x86_feature_detected!("avx512f") {
            asm!(
                "vzeroall",
                "vaddps zmm0, zmm0, zmm0",
                "vaddpd zmm0, zmm0, zmm0",
                "vzeroupper",
                clobber_abi("C"),
                options(nomem, nostack),
            );
        }
    }
}

/// Jumps through 64-byte lines of code in the order given, `passes` times. `around` gets the loop
/// to run.
pub fn jump_through(
    order: &[usize],
    passes: u64,
    around: impl FnOnce(&dyn Fn()),
) -> nix::Result<()> {
    const LINE: usize = 64;
    const RETURN: u8 = 0xC3;
    /// It is followed by a 32-bit distance from the end of the instruction.
    const JUMP: u8 = 0xE9;
    const JUMP_LENGTH: usize = 5;
    let mut code = vec![RETURN; order.len() * LINE];
    let mut seen = vec![false; order.len()];
    for &line in order {
        assert!(!seen[line], "each line comes once");
        seen[line] = true;
    }
    for step in order.windows(2) {
        let from = step[0] * LINE;
        let distance = (step[1] * LINE) as i32 - (from + JUMP_LENGTH) as i32;
        code[from] = JUMP;
        code[from + 1..from + JUMP_LENGTH].copy_from_slice(&distance.to_le_bytes());
    }
    let length = NonZeroUsize::new(code.len()).ok_or(nix::Error::EINVAL)?;
    // SAFETY: the mapping is new, as long as `code`, and unmapped only after its last use. Every
    // line of it is a jump to another line or a return, so calling one keeps the C calling
    // convention.
    unsafe {
        let memory = mmap_anonymous(None, length, ProtFlags::PROT_WRITE, MapFlags::MAP_PRIVATE)?;
        memory
            .cast::<u8>()
            .as_ptr()
            .copy_from_nonoverlapping(code.as_ptr(), code.len());
        let allowed = mprotect(
            memory,
            code.len(),
            ProtFlags::PROT_READ | ProtFlags::PROT_EXEC,
        );
        if allowed.is_ok() {
            let entry: extern "C" fn() = std::mem::transmute(memory.byte_add(order[0] * LINE));
            around(&|| {
                for _ in 0..passes {
                    entry();
                }
            });
        }
        munmap(memory, code.len()).and(allowed)
    }
}
