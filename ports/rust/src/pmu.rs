//! Hardware counters. Events are opened through the [file](crate::files) `counters`.

use crate::sys::*;
use crate::{Context, Pinned};

impl Pinned {
    /// Call it from the overflow interrupt. Returns false if no kprof counter raised it.
    #[inline]
    pub fn pmu_interrupt(&self, context: &mut Context) -> bool {
        unsafe { kprof_pmu_interrupt(context.as_raw()) }
    }

    /// Call it on every CPU, every 1 to 10 ms.
    ///
    /// # Safety
    /// Interrupts are disabled, and the caller is not in an NMI.
    #[inline]
    pub unsafe fn pmu_tick(&self) {
        kprof_pmu_tick()
    }
}

/// Declares that QEMU emulates this Arm or RISC-V CPU.
///
/// # Safety
/// The counters have not been used yet.
pub unsafe fn emulated() {
    kprof_pmu_emulated()
}

/// Declares that the kernel runs in machine mode. `selectors` has the mhpmevent value for each of
/// perf's generic events, or 0.
///
/// # Safety
/// The kernel runs in machine mode, and the counters have not been used yet.
#[cfg(any(target_arch = "riscv32", target_arch = "riscv64"))]
pub unsafe fn riscv_machine_mode(selectors: &'static [u64; 10]) {
    kprof_pmu_riscv_machine_mode(selectors.as_ptr().cast())
}

/// Declares that the kernel runs in supervisor mode, on SBI firmware.
///
/// # Safety
/// The kernel runs in supervisor mode, and the counters have not been used yet.
#[cfg(any(target_arch = "riscv32", target_arch = "riscv64"))]
pub unsafe fn riscv_supervisor_mode() {
    kprof_pmu_riscv_supervisor_mode()
}
