//! The devices of QEMU's q35 machine: the serial port, the HPET and power-off.

use core::arch::{asm, global_asm};
use core::fmt;
use core::ops::Range;

global_asm!(include_str!("entry.s"), options(att_syntax));

extern "C" {
    static STACK: [u8; 16384];
    fn timer_entry();
}

const SERIAL: u16 = 0x3f8;
const PIC: u16 = 0x20;
const TIMER_VECTOR: usize = 32;

const HPET_CAPABILITIES: *const u64 = 0xfed0_0000_usize as _;
const HPET_CONTROL: *mut u64 = 0xfed0_0010_usize as _;
const HPET_COUNTER: *const u64 = 0xfed0_00f0_usize as _;
const HPET_TIMER_CONTROL: *mut u64 = 0xfed0_0100_usize as _;
const HPET_TIMER_COMPARATOR: *mut u64 = 0xfed0_0108_usize as _;

unsafe fn write_port(port: u16, byte: u8) {
    asm!("out dx, al", in("dx") port, in("al") byte);
}

pub fn stack() -> Range<usize> {
    let bytes = unsafe { core::ptr::addr_of!(STACK) };
    bytes as usize..bytes.wrapping_add(1) as usize
}

pub struct Serial;

impl Serial {
    /// QEMU's port is always ready for the next byte.
    pub fn send(bytes: &[u8]) {
        for &byte in bytes {
            unsafe { write_port(SERIAL, byte) }
        }
    }
}

impl fmt::Write for Serial {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        Serial::send(text.as_bytes());
        Ok(())
    }
}

pub fn clock() -> u64 {
    unsafe { HPET_COUNTER.read_volatile() }
}

pub fn clock_hz() -> u64 {
    let femtoseconds = unsafe { HPET_CAPABILITIES.read_volatile() } >> 32;
    1_000_000_000_000_000 / femtoseconds
}

/// Arms a one-shot interrupt for `deadline`. QEMU's HPET fires immediately if that is past.
pub fn set_timer(deadline: u64) {
    unsafe { HPET_TIMER_COMPARATOR.write_volatile(deadline) }
}

/// Starts the clock, and routes the timer's interrupt to `handle_timer_interrupt`.
///
/// # Safety
/// Call it once.
pub unsafe fn enable_timer_interrupt() {
    static mut GATES: [[u64; 2]; TIMER_VECTOR + 1] = [[0; 2]; TIMER_VECTOR + 1];
    const INTERRUPT_GATE: u64 = 0x8e00_0008_0000; // present, into the code segment

    #[repr(C, packed)]
    struct IdtPointer(u16, usize);

    let entry = timer_entry as usize as u64;
    GATES[TIMER_VECTOR][0] = INTERRUPT_GATE | (entry & 0xffff) | (entry >> 16 << 48);
    let table = IdtPointer(16 * TIMER_VECTOR as u16 + 15, GATES.as_ptr() as usize);
    asm!("lidt [{}]", in(reg) &table);

    // ICW2 to ICW4 and the mask: vector base, cascade line, automatic EOI, and only IRQ 0.
    write_port(PIC, 0x11);
    for word in [TIMER_VECTOR as u8, 0x04, 0x03, 0xfe] {
        write_port(PIC + 1, word);
    }
    HPET_TIMER_CONTROL.write_volatile(0x4); // interrupt enabled
    HPET_CONTROL.write_volatile(0x3); // counter enabled, with legacy replacement routing
    asm!("sti");
}

pub fn disable_interrupts() {
    unsafe { asm!("cli") }
}

/// QEMU exits with status 0 only after a success.
pub fn power_off(success: bool) -> ! {
    loop {
        match success {
            true => unsafe { asm!("out dx, ax", in("dx") 0x604, in("ax") 0x2000, options(nomem)) },
            false => unsafe { write_port(0x501, 0) },
        }
    }
}
