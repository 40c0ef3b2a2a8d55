//! A workload with a known profile: 75% under `parse_request` and 25% under `send_reply`. Both
//! spend it in `core::fmt`, so the callchains pass through code that has no frame pointers.

use core::fmt::{self, Write};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

static CHECKSUM: AtomicU32 = AtomicU32::new(0);

struct Checksum(u32);

impl Write for Checksum {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for byte in text.bytes() {
            self.0 = self.0.rotate_left(5) ^ u32::from(byte);
        }
        Ok(())
    }
}

/// Every number has seven digits, so every line costs the same.
#[inline(never)]
fn compute_checksum(lines: u32) -> u32 {
    let mut sum = Checksum(CHECKSUM.load(Relaxed));

    for number in 1_000_000..1_000_000 + lines {
        let _ = writeln!(sum, "{number:>9} is {number:#x}");
    }
    sum.0
}

#[inline(never)]
fn parse_request() {
    CHECKSUM.store(compute_checksum(30), Relaxed)
}

#[inline(never)]
fn send_reply() {
    CHECKSUM.store(compute_checksum(10), Relaxed)
}

#[inline(never)]
pub fn handle_request() {
    parse_request();
    send_reply();
    CHECKSUM.fetch_add(1, Relaxed);
}
