//! Context switches and off-CPU intervals.
//!
//! kprof writes to a [`Task`] in these calls, and only the scheduler's own locking keeps two CPUs
//! from doing so concurrently. That is why they are unsafe.

use crate::sys::*;
use crate::{Context, Pinned};
use core::cell::UnsafeCell;
use core::ptr::{addr_of, null};
use core::sync::atomic::{AtomicU32, Ordering};

/// kprof's per-thread state. Embed one in each thread, including idle threads, with pid 0.
#[repr(transparent)]
pub struct Task(UnsafeCell<kprof_task>);

// Nothing safe reads what the unsafe calls write, except `new`, as kprof allows.
unsafe impl Send for Task {}
unsafe impl Sync for Task {}

/// Receives a thread, its parent's pid or 0, and its saved context unless it is running.
pub type Visitor<'a> = dyn FnMut(&Task, u32, Option<&mut Context>) + 'a;

impl Task {
    /// Any context, before the thread first runs. `parent` is the thread that creates it.
    pub fn new(parent: Option<&Task>, pid: u32, tid: u32) -> Task {
        let task = Task(unsafe { core::mem::zeroed() });

        unsafe { kprof_task_init(task.as_raw(), as_raw_or_null(parent), pid, tid) };
        task
    }

    /// Optional, before a thread's last switch, which then records its short off-CPU intervals.
    ///
    /// # Safety
    /// No other CPU is switching to or from this thread.
    pub unsafe fn exit(&self) {
        kprof_task_exit(self.as_raw())
    }

    pub(crate) fn as_raw(&self) -> *mut kprof_task {
        self.0.get()
    }
}

fn as_raw_or_null(task: Option<&Task>) -> *const kprof_task {
    task.map_or(null(), |task| task.as_raw())
}

/// Whether the context switch hooks are enabled. If not, their arguments need not be built.
#[inline(always)]
pub fn watches_switches() -> bool {
    let watchers = unsafe { &*addr_of!(kprof_switch_watchers).cast::<AtomicU32>() };
    watchers.load(Ordering::Relaxed) != 0
}

impl Context {
    /// Sets the context's task.
    ///
    /// # Safety
    /// `task` does not move for as long as kprof may use this context.
    #[inline]
    pub unsafe fn set_task(&mut self, task: &Task) -> &mut Self {
        self.0.task = task.as_raw();
        self
    }
}

impl Pinned {
    /// Call it after each switch, on the new thread's stack.
    ///
    /// # Safety
    /// `next` runs on this CPU, and `previous` cannot run again or be freed until this returns.
    #[inline(always)]
    pub unsafe fn task_switched(&self, previous: &Task, next: &Task) {
        if watches_switches() {
            kprof_task_switched_slow(previous.as_raw(), next.as_raw())
        }
    }

    /// An alternative to `task_switched`, on any stack, before `next` runs. `context` is where
    /// `previous` will resume.
    ///
    /// # Safety
    /// No other CPU can run or free either thread until this returns.
    #[inline(always)]
    pub unsafe fn task_switching(&self, previous: &Task, context: Option<&Context>, next: &Task) {
        if watches_switches() {
            let context = context.map_or(null(), |context| &context.0);
            kprof_task_switching_slow(previous.as_raw(), context, next.as_raw())
        }
    }

    /// Optional. `task` was woken, preempted or first made ready.
    ///
    /// # Safety
    /// It cannot be switched to until this returns.
    #[inline(always)]
    pub unsafe fn task_ready(&self, task: &Task, waker: Option<&Task>) {
        if watches_switches() {
            kprof_task_ready_slow(task.as_raw(), as_raw_or_null(waker))
        }
    }
}
