//! A Rust kernel that profiles itself, and prints the dump. This file is the complete port.
#![no_std]
#![no_main]

mod board;
mod work;

use core::fmt::Write;
use kprof::{Context, Delivery, Host, Pinned, Port};

struct Kernel;
kprof::port!(Kernel);

// There is one CPU, and reading the clock takes no lock.
unsafe impl Port for Kernel {
    fn describe(&self) -> Host {
        Host {
            cpus: 1,
            clock_hz: board::clock_hz(),
            name: Some(kprof::name!("rust")),
            ..Host::default()
        }
    }

    fn cpu(&self) -> u32 {
        0
    }

    fn clock(&self) -> u64 {
        board::clock()
    }

    fn write(&self, line: &[u8]) {
        board::Serial::send(line)
    }

    /// `Delivery::Off` needs no action: the next interrupt does not rearm the timer.
    fn timer(&self, _cpu: u32, delivery: Delivery) {
        if delivery != Delivery::Off {
            board::set_timer(board::clock())
        }
    }
}

#[no_mangle]
extern "C" fn handle_timer_interrupt(pc: usize, sp: usize, fp: usize) {
    let mut context = Context::new(pc);

    // This is an interrupt, and the kernel has only one stack.
    let pinned = unsafe { Pinned::new() };
    unsafe { context.set_registers(sp, fp, 0).set_stack(board::stack()) };
    if let Some(deadline) = pinned.timer_interrupt(&mut context) {
        board::set_timer(deadline)
    }
}

fn profile_workload() -> Result<(), kprof::Error> {
    let profiler = kprof::init()?;

    assert_eq!(profiler.port_check(), 0);
    profiler.start()?;
    let end = board::clock() + 3 * board::clock_hz();
    while board::clock() < end {
        work::handle_request();
    }
    profiler.stop();
    profiler.dump_console()
}

#[no_mangle]
extern "C" fn kernel_main() -> ! {
    unsafe { board::enable_timer_interrupt() };
    if let Err(error) = profile_workload() {
        panic!("{error}");
    }
    board::power_off(true)
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    board::disable_interrupts();
    unsafe { kprof::dump_panic() }; // there is no other CPU
    let _ = writeln!(board::Serial, "{info}");
    board::power_off(false)
}
