//! Session control and dump output.

use crate::error::{call_with_error, Error, ErrorKind};
use crate::sys::*;
use core::sync::atomic::{AtomicBool, Ordering};

/// Proof that [`init`] has succeeded. Copy it freely.
///
/// Its methods take kprof's lock and may allocate, so they are for a thread or the boot path. In an
/// interrupt they may deadlock.
#[derive(Clone, Copy, Debug)]
pub struct Profiler(());

/// The totals at the top of kpstat.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Samples that were attempted.
    pub taken: u64,
    /// Samples that are in the dump.
    pub kept: u64,
    /// Samples that were dropped for lack of buffer space.
    pub lost: u64,
    /// Bytes allocated for samples and sideband records.
    pub memory: u64,
    /// Whether a session runs.
    pub running: bool,
}

static CLAIMED: AtomicBool = AtomicBool::new(false);

#[cfg(target_has_atomic = "8")]
fn claim_initialization() -> bool {
    !CLAIMED.swap(true, Ordering::Acquire)
}

/// This target has no atomic exchange, so concurrent calls are not detected.
#[cfg(not(target_has_atomic = "8"))]
fn claim_initialization() -> bool {
    let was_free = !CLAIMED.load(Ordering::Acquire);
    CLAIMED.store(true, Ordering::Release);
    was_free
}

/// Initializes kprof, which allocates nothing yet. After one success, further calls fail.
pub fn init() -> Result<Profiler, Error> {
    if !claim_initialization() {
        return Err(Error::new(ErrorKind::Busy, "init() was already called"));
    }
    let result = call_with_error(|error| unsafe { kprof_init(error) as isize });

    CLAIMED.store(result.is_ok(), Ordering::Release);
    result.map(|_| Profiler(()))
}

impl Profiler {
    /// Starts a session.
    pub fn start(self) -> Result<(), Error> {
        call_with_error(|error| unsafe { kprof_start(error) as isize }).map(drop)
    }

    /// Stops the session.
    pub fn stop(self) {
        unsafe { kprof_stop() }
    }

    /// Makes the samples so far readable.
    pub fn flush(self) {
        unsafe { kprof_flush() }
    }

    /// Discards the samples so far.
    pub fn clear(self) {
        unsafe { kprof_clear() }
    }

    /// Moves full blocks to the queue, and refills the free list.
    pub fn poll(self) {
        unsafe { kprof_poll() }
    }

    /// The totals so far.
    pub fn stats(self) -> Stats {
        let mut raw: kprof_stats = unsafe { core::mem::zeroed() };

        unsafe { kprof_get_stats(&mut raw) };
        Stats {
            taken: raw.taken,
            kept: raw.kept,
            lost: raw.lost,
            memory: raw.memory,
            running: raw.running,
        }
    }

    /// Checks the port for several ticks, prints a line per failed check, and returns their count.
    pub fn port_check(self) -> u32 {
        unsafe { kprof_port_check().unsigned_abs() }
    }

    /// Records the self-test workload, for `kprof2perf --check` to validate from the dump.
    /// `yield_now` lets another thread run.
    #[cfg(feature = "check")]
    pub fn check_run(self, yield_now: Option<extern "C" fn()>) -> Result<(), Error> {
        let yield_now = yield_now.map(|function| function as unsafe extern "C" fn());
        call_with_error(|error| unsafe { kprof_check_run(yield_now, error) as isize }).map(drop)
    }

    /// Prints the complete dump through [`Port::write`](crate::Port::write).
    pub fn dump_console(self) -> Result<(), Error> {
        self.dump_console_lines(usize::MAX).map(drop)
    }

    /// Prints up to `lines` more lines of it, and returns whether any remain.
    pub fn dump_console_lines(self, lines: usize) -> Result<bool, Error> {
        call_with_error(|error| unsafe { kprof_dump_console(lines, error) as isize })
            .map(|more| more != 0)
    }

    /// Consumes the dump's next bytes. 0 means the end of a stopped session, and
    /// [`ErrorKind::Again`] that a running session has no data yet.
    #[cfg(feature = "stream")]
    pub fn read(self, buffer: &mut [u8]) -> Result<usize, Error> {
        call_with_error(|error| unsafe {
            kprof_read(buffer.as_mut_ptr().cast(), buffer.len(), error)
        })
    }

    /// Runs kpctl commands, separated by newlines or `;`. If one is invalid, none runs.
    #[cfg(feature = "commands")]
    pub fn command(self, text: impl AsRef<[u8]>) -> Result<(), Error> {
        let text = text.as_ref();
        call_with_error(|error| unsafe { kprof_command(text.as_ptr(), text.len(), error) as isize })
            .map(drop)
    }

    /// Copies the text of kpctl from `offset` on, and returns the bytes copied.
    #[cfg(feature = "commands")]
    pub fn read_settings(self, buffer: &mut [u8], offset: usize) -> usize {
        unsafe { kprof_read_settings(buffer.as_mut_ptr(), buffer.len(), offset) }
    }

    /// The same for kpstat.
    #[cfg(feature = "commands")]
    pub fn read_stats(self, buffer: &mut [u8], offset: usize) -> usize {
        unsafe { kprof_read_stats(buffer.as_mut_ptr(), buffer.len(), offset) }
    }
}

/// Prints all blocks, including partly filled ones, with no lock and no allocation.
///
/// # Safety
/// The other CPUs are halted, and interrupts are disabled.
#[cfg(feature = "panic")]
pub unsafe fn dump_panic() {
    kprof_dump_panic()
}
