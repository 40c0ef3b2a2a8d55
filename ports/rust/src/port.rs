//! The interface that a kernel implements.

#[allow(unused_imports)] // a minimal port needs few of them
use {
    crate::{sys::*, Context, Name, Pinned},
    core::{ops::Range, ptr::NonNull},
};

/// The kernel's description. Set the first three fields, and end with `..Host::default()`.
#[derive(Default)]
pub struct Host {
    /// The CPU count, including CPUs that are not online yet.
    pub cpus: u32,
    /// The frequency of [`Port::clock`].
    pub clock_hz: u64,
    /// The tick interval. With `timer`, the minimum sampling period; 0 then means 20.
    pub tick_us: u32,
    /// The kernel's name in reports.
    pub name: Option<Name>,
    /// The machine's memory in bytes, of which kprof's queue uses at most 1/32.
    pub memory: u64,
    /// The run-time address range of the kernel's text.
    pub kernel: Range<usize>,
    /// The ELF file's build id.
    pub build_id: &'static [u8],
    /// Additional kernel text ranges; at most four.
    pub code: &'static [Code],
    /// The clock's width, from 16 to 32 bits, if it is a narrow counter that wraps.
    pub clock_bits: u32,
    /// A number that differs from boot to boot.
    pub boot_id: u32,
}

impl Host {
    fn write_to(self, host: &mut kprof_host) {
        host.cpus = self.cpus;
        host.clock_hz = self.clock_hz;
        host.tick_us = self.tick_us;
        host.name = self.name.map_or(core::ptr::null(), Name::as_raw);
        host.memory = self.memory;
        (host.kernel_start, host.kernel_size) = (self.kernel.start, self.kernel.len());
        if !self.build_id.is_empty() {
            (host.build_id, host.build_id_size) = (self.build_id.as_ptr(), self.build_id.len());
        }
        (host.code, host.code_count) = (self.code.as_ptr().cast(), self.code.len());
        host.clock_bits = self.clock_bits;
        host.boot_id = self.boot_id;
    }
}

/// Kernel text outside [`Host::kernel`], or whose run-time address is not its link address.
#[repr(transparent)]
pub struct Code(kprof_code);

impl Code {
    /// `size` bytes with run-time address `start` and link address `linked_at`.
    pub const fn new(start: usize, size: usize, linked_at: usize) -> Code {
        Code(kprof_code {
            start,
            size,
            linked_at,
        })
    }
}

/// A page that the kernel allocates for kprof.
#[repr(C, align(8))]
pub struct Page(pub [core::mem::MaybeUninit<u8>; KPROF_PAGE_SIZE]);

/// How an interrupt is delivered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// Disabled.
    Off,
    /// As a maskable interrupt.
    Irq,
    /// As an NMI, if the kernel has them.
    Nmi,
}

#[cfg(any(feature = "timer", feature = "pmu"))]
impl Delivery {
    fn from_raw(value: u32, irq: u32, nmi: u32) -> Delivery {
        match value {
            _ if value == irq => Delivery::Irq,
            _ if value == nmi => Delivery::Nmi,
            _ => Delivery::Off,
        }
    }
}

/// The kernel's port: four methods, and more for some features. [`port!`](crate::port) registers
/// the value that implements it.
///
/// # Safety
/// Each method meets the contract of the `kprof_port_` function of its name in kprof.h. In
/// particular, no two CPUs have the same [`cpu`](Port::cpu), and no method unwinds.
pub unsafe trait Port: Sync {
    /// Called once, by [`init`](crate::init).
    fn describe(&self) -> Host;
    /// Any context. Returns this CPU's number, from 0.
    fn cpu(&self) -> u32;
    /// Any context, so it takes no lock. Monotonic, and synchronized between CPUs.
    fn clock(&self) -> u64;
    /// Prints one line, which ends in `\n`. It may be slow.
    fn write(&self, line: &[u8]);

    /// Allocates a page that an NMI can access without a fault. kprof owns it until it is freed.
    #[cfg(feature = "heap")]
    fn page_alloc(&self) -> Option<NonNull<Page>>;
    /// # Safety
    /// The page came from [`page_alloc`](Port::page_alloc), and is no longer used.
    #[cfg(feature = "heap")]
    unsafe fn page_free(&self, page: NonNull<Page>);

    /// Acquires kprof's sleeping lock, which is never acquired recursively.
    #[cfg(feature = "threads")]
    fn lock(&self);
    /// # Safety
    /// The caller holds that lock.
    #[cfg(feature = "threads")]
    unsafe fn unlock(&self);
    /// Sleeps for about `milliseconds`. Returns false if the caller is killed or signalled.
    #[cfg(feature = "threads")]
    fn sleep(&self, milliseconds: u32) -> bool;
    /// Starts or stops the kernel's calls of [`poll`](crate::Profiler::poll).
    #[cfg(feature = "threads")]
    fn session(&self, running: bool);

    /// Makes the sampling timer of `cpu` fire soon, or disables it.
    #[cfg(feature = "timer")]
    fn timer(&self, cpu: u32, delivery: Delivery);
    /// If the sampling timer has raised an NMI for this CPU, handles it and returns true.
    #[cfg(feature = "nmi")]
    fn timer_nmi(&self, pinned: &Pinned, context: &mut Context) -> bool;

    /// Called at the end of a kernel frame chain. If it started at a trap,
    /// [moves](Context::move_to) `context` to the interrupted code, and returns true.
    #[cfg(feature = "traps")]
    fn outer_context(&self, context: &mut Context) -> bool;
    /// Returns the kernel address of the user `address` and the readable byte count, which is 0 if
    /// it is unmapped. It is not a slice, since other user threads may write to that memory.
    #[cfg(feature = "user")]
    fn user_span(&self, context: &Context, address: usize) -> (*const u8, usize);
    /// At session start, [emits records](crate::announce) for every live process and mapping.
    #[cfg(feature = "processes")]
    fn announce_all(&self);

    /// Any context. Sets the caller's stack, thread and task.
    #[cfg(any(feature = "tasks", feature = "events"))]
    fn this_context(&self, context: &mut Context);
    /// Visits every thread, in atomic context, while that thread can neither run nor be freed.
    #[cfg(feature = "tasks")]
    fn each_task(&self, visit: &mut crate::tasks::Visitor);
    /// Any context. Disables interrupts or preemption. Calls nest.
    #[cfg(feature = "events")]
    fn pin(&self) -> usize;
    /// # Safety
    /// `state` is what the matching [`pin`](Port::pin) returned.
    #[cfg(feature = "events")]
    unsafe fn unpin(&self, state: usize);

    /// Runs `function` on `cpu` with interrupts disabled, and waits. Skips an offline CPU.
    #[cfg(feature = "pmu")]
    fn pmu_call(&self, cpu: u32, function: &(dyn Fn() + Sync));
    /// Routes and unmasks this CPU's overflow interrupt.
    #[cfg(feature = "pmu")]
    fn pmu_route(&self, delivery: Delivery);
    /// Reads a register, and returns `None` if that faulted.
    #[cfg(all(feature = "pmu", any(target_arch = "x86", target_arch = "x86_64")))]
    fn msr_read(&self, msr: u32) -> Option<u64>;
    /// Writes a register, and returns false if that faulted.
    ///
    /// # Safety
    /// The register is one of the PMU's.
    #[cfg(all(feature = "pmu", any(target_arch = "x86", target_arch = "x86_64")))]
    unsafe fn msr_write(&self, msr: u32, value: u64) -> bool;
}

/// Registers the kernel's [`Port`], given as a constant expression. A kernel has exactly one.
#[macro_export]
macro_rules! port {
    ($port:expr) => {
        #[no_mangle]
        static KPROF_RUST_PORT: &dyn $crate::Port = &$port;
    };
}

#[inline(always)]
fn get_port() -> &'static dyn Port {
    extern "Rust" {
        static KPROF_RUST_PORT: &'static dyn Port;
    }
    unsafe { KPROF_RUST_PORT }
}

macro_rules! hooks {
    ($(
        $(#[$condition:meta])*
        fn $hook:ident($($name:ident: $parameter:ty),*) $(-> $result:ty)? $body:block
    )*) => {$(
        $(#[$condition])*
        #[no_mangle]
        unsafe extern "C" fn $hook($($name: $parameter),*) $(-> $result)? $body
    )*};
}

include!("hooks.rs");
