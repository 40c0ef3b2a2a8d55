//! Execution contexts, and the calls that sample them.

use crate::sys::*;
use core::marker::PhantomData;
use core::ops::Range;

/// An interrupted context. Only the pc is required; the other fields improve the callchain.
#[repr(transparent)]
pub struct Context(pub(crate) kprof_context);

impl Context {
    /// Kernel code at `pc`, in no thread, with no stack.
    #[inline]
    pub fn new(pc: usize) -> Context {
        // All zeros is each field's default.
        Context(kprof_context {
            pc,
            ..unsafe { core::mem::zeroed() }
        })
    }

    /// Sets the stack pointer, frame pointer and link register; 0 for any that is unknown.
    #[inline]
    pub fn set_registers(&mut self, sp: usize, fp: usize, lr: usize) -> &mut Self {
        (self.0.sp, self.0.fp, self.0.lr) = (sp, fp, lr);
        self
    }

    /// Sets the kernel stack that sp and fp point into. Without it, only the pc is recorded.
    ///
    /// # Safety
    /// All of `stack` stays readable for as long as kprof may use this context.
    #[inline]
    pub unsafe fn set_stack(&mut self, stack: Range<usize>) -> &mut Self {
        (self.0.stack_low, self.0.stack_high) = (stack.start, stack.end);
        self
    }

    /// Marks the context as user mode. `stack_top` is the top of its stack, if known.
    #[inline]
    pub fn set_user(&mut self, stack_top: Option<usize>) -> &mut Self {
        self.0.flags &= !KPROF_BOUNDED;
        self.0.flags |= KPROF_USER | stack_top.map_or(0, |_| KPROF_BOUNDED);
        (self.0.stack_low, self.0.stack_high) = (0, stack_top.unwrap_or(0));
        self
    }

    /// Marks the pc as a return address, as in an off-CPU thread.
    #[inline]
    pub fn set_at_call_flag(&mut self) -> &mut Self {
        self.0.flags |= KPROF_AT_CALL;
        self
    }

    /// Sets the process id and the thread id.
    #[inline]
    pub fn set_thread(&mut self, pid: u32, tid: u32) -> &mut Self {
        (self.0.pid, self.0.tid) = (pid, tid);
        self
    }

    /// Resets to the context outside a trap: kernel code at `pc` in the same thread, with no stack.
    #[inline]
    pub fn move_to(&mut self, pc: usize) -> &mut Self {
        self.0 = kprof_context {
            pid: self.0.pid,
            tid: self.0.tid,
            task: self.0.task,
            ..Context::new(pc).0
        };
        self
    }

    /// The stack pointer.
    pub fn sp(&self) -> usize {
        self.0.sp
    }

    /// The frame pointer.
    pub fn fp(&self) -> usize {
        self.0.fp
    }

    /// The process id and the thread id.
    pub fn thread(&self) -> (u32, u32) {
        (self.0.pid, self.0.tid)
    }

    /// Whether a sparse stack is being recorded, so that the frame pointer may be invalid.
    pub fn is_sparse(&self) -> bool {
        self.0.flags & KPROF_SPARSE != 0
    }

    pub(crate) fn as_raw(&mut self) -> *mut kprof_context {
        &mut self.0
    }
}

/// Proof that the caller is in atomic context: it cannot be preempted or migrate to another CPU.
/// Its methods take no lock, allocate nothing and never block.
pub struct Pinned(PhantomData<*const ()>);

impl Pinned {
    /// # Safety
    /// The caller is in an interrupt or NMI, or has interrupts disabled, until it drops the result.
    #[inline]
    pub unsafe fn new() -> Pinned {
        Pinned(PhantomData)
    }

    /// Call it on every tick of every CPU. It records a sample if one is due.
    #[inline]
    pub fn tick(&self, context: &mut Context) {
        unsafe { kprof_tick(context.as_raw()) }
    }

    /// The same, for a kernel with its own unwinder. `addresses[0]` is the leaf.
    #[inline]
    pub fn tick_stack(&self, context: &Context, addresses: &[usize]) {
        unsafe { kprof_tick_stack(&context.0, addresses.as_ptr(), addresses.len()) }
    }

    /// Call it when this CPU's sampling timer fires. Returns the next deadline, in clock ticks.
    #[cfg(feature = "timer")]
    #[inline]
    pub fn timer_interrupt(&self, context: &mut Context) -> Option<u64> {
        Some(unsafe { kprof_timer_interrupt(context.as_raw()) }).filter(|&time| time != 0)
    }

    /// Handles all of kprof's NMI sources. Returns false if none of them raised this NMI.
    #[cfg(feature = "nmi")]
    #[inline]
    pub fn nmi(&self, context: &mut Context) -> bool {
        unsafe { kprof_nmi(context.as_raw()) }
    }
}
