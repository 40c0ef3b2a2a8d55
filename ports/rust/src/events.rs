//! Software events, such as allocations and lock contention.

use crate::error::{call_with_error, Error};
use crate::sys::*;
use crate::{Context, Name, Profiler};
use core::cell::UnsafeCell;
use core::ptr::{addr_of, null, null_mut};
use core::sync::atomic::{AtomicU32, Ordering};

/// What an event's weight measures.
#[derive(Clone, Copy, Debug)]
#[repr(u32)]
pub enum Unit {
    /// Occurrences.
    Times = KPROF_TIMES,
    /// Memory.
    Bytes = KPROF_BYTES,
    /// Time.
    Nanoseconds = KPROF_NANOSECONDS,
}

/// The type of an event's tag, which identifies the lock, cache or call that emitted it.
#[derive(Clone, Copy, Debug)]
#[repr(u32)]
pub enum Tag {
    /// No tag.
    None = KPROF_UNTAGGED,
    /// An address, which the converter names from the kernel's data symbols.
    Address = KPROF_BY_ADDRESS,
    /// A number.
    Number = KPROF_BY_NUMBER,
}

/// An event. Keep it in a `static`, and [declare](Profiler::declare) it once.
pub struct Event(UnsafeCell<kprof_software_event>);

// kprof changes it only under its lock, and `watches` only atomically.
unsafe impl Sync for Event {}

impl Event {
    /// The name has letters, digits and `-_.`.
    pub const fn new(name: Name, unit: Unit, tag: Tag) -> Event {
        Event(UnsafeCell::new(kprof_software_event {
            name: name.as_raw(),
            unit: unit as unit_t,
            tag: tag as tagging_t,
            about: null(),
            changed: None,
            tag_names: null(),
            tag_name_count: 0,
            watches: 0,
            next: null_mut(),
        }))
    }

    /// Whether the event is open. Test it before reading a clock to compute a weight.
    #[inline(always)]
    pub fn is_watched(&self) -> bool {
        let watches = unsafe { &*addr_of!((*self.0.get()).watches).cast::<AtomicU32>() };
        watches.load(Ordering::Relaxed) != 0
    }

    /// Emits the event, attributed to the caller. Any context, including locks and the allocator.
    #[inline(always)]
    pub fn report(&self, weight: u64, tag: usize) {
        self.emit_event(weight, tag, null())
    }

    /// Emits the event, attributed to `context`.
    #[inline(always)]
    pub fn report_at(&self, weight: u64, tag: usize, context: &Context) {
        self.emit_event(weight, tag, &context.0)
    }

    #[inline(always)]
    fn emit_event(&self, weight: u64, tag: usize, context: *const kprof_context) {
        if self.is_watched() {
            unsafe {
                kprof_report_slow(self.0.get(), weight, tag, context);
                // Prevents a tail call, which would remove the caller's frame.
                core::arch::asm!("", options(nomem, nostack, preserves_flags));
            }
        }
    }
}

/// How a [`Watch`] samples while a session runs.
#[derive(Clone, Copy, Debug)]
pub enum Sampling {
    /// Counts without sampling.
    Never,
    /// One sample per this many units.
    Period(u32),
    /// This many samples per second, on each CPU.
    Frequency(u32),
}

/// A software event counter, open until it is dropped. Dropping it takes kprof's lock.
#[derive(Debug)]
pub struct Watch(c_int);

impl Watch {
    /// The total weight emitted since the counter was opened.
    pub fn count(&self) -> u64 {
        unsafe { kprof_watch_read(self.0) }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        unsafe { kprof_watch_close(self.0) }
    }
}

impl Profiler {
    /// Registers `event`, for [`watch`](Profiler::watch) and for `prof`.
    pub fn declare(self, event: &'static Event) -> Result<(), Error> {
        call_with_error(|error| unsafe { kprof_declare_events(event.0.get(), 1, error) as isize })
            .map(drop)
    }

    /// Opens a counter for a declared `event`, in the process `pid` or in all.
    pub fn watch(
        self,
        event: &Event,
        sampling: Sampling,
        pid: Option<u32>,
    ) -> Result<Watch, Error> {
        let mut options: kprof_watch_options = unsafe { core::mem::zeroed() };

        options.pid = pid.unwrap_or(0);
        match sampling {
            Sampling::Never => {}
            Sampling::Period(period) => options.period = period,
            Sampling::Frequency(frequency) => options.frequency = frequency,
        }
        call_with_error(|error| unsafe {
            kprof_watch_open((*event.0.get()).name, &options, error) as isize
        })
        .map(|number| Watch(number as c_int))
    }
}
