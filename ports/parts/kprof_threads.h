/*
 * A thread table, for a kernel that has no processes, no thread ids and no spare field in its
 * threads. It keeps a record for each thread, keyed by any pointer that identifies it: its handle.
 * In the profile each thread is a separate process, numbered from 2 in order of creation.
 *
 * It defines kprof_port_this_context(), kprof_port_announce_all() and kprof_port_each_task(), for
 * the features that need them. Thread names need CONFIG_KPROF_PROCESSES, and off-CPU time needs
 * CONFIG_KPROF_TASKS.
 *
 * "Locked" means that the caller holds the lock of kprof_threads_lock(), as a scheduler's hooks
 * usually already do. Every function may be called before kprof_init().
 */
#ifndef KPROF_THREADS_H
#define KPROF_THREADS_H

#include "kprof_parts.h"

/* Live threads beyond this count share the name "unlisted", and have no callchains. */
#ifndef KPROF_THREADS_MAX
#define KPROF_THREADS_MAX 256
#endif

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Provided by the kernel. Between them the caller is in atomic context, and no CPU switches
 * threads: acquire the scheduler's lock, or on a single CPU disable interrupts. `state` is the
 * result of kprof_threads_lock().
 */
uintptr_t kprof_threads_lock(void);
void kprof_threads_unlock(uintptr_t state);

enum kprof_thread_flag {
	KPROF_THREAD_IDLE = 1,	  /* its id is 0, and its off-CPU time is not recorded */
	KPROF_THREAD_RUNNING = 2, /* it is the calling thread: a CPU's first */
};

/*
 * Locked, before the thread first runs. `name` must outlive the thread, and may be NULL. An
 * existing record for `handle` is replaced.
 */
void kprof_thread_add(const void *handle, const char *name, uintptr_t stack_low,
		      uintptr_t stack_high, unsigned flags);

/*
 * Locked, with CONFIG_KPROF_TASKS. Optional: sets the initial registers of a thread that was just
 * added. Its first off-CPU interval otherwise has only the frame [incomplete].
 */
void kprof_thread_starts_at(const void *handle, const struct kprof_context *start);

/* Locked. Sets the thread's name. */
void kprof_thread_rename(const void *handle, const char *name);

/* Locked, before its stack is freed. A thread that removes itself stays until its last switch. */
void kprof_thread_remove(const void *handle);

/*
 * Locked, on any stack, before `next` runs on this CPU. `leaving` has the registers with which the
 * current thread will resume, from kprof_context_here() or an exception frame. If it is NULL,
 * the off-CPU interval has only the frame [incomplete].
 */
void kprof_thread_switch(const struct kprof_context *leaving, const void *next);

/* Locked. Optional: see kprof_task_ready(). `waker` is a handle, or NULL. */
void kprof_thread_ready(const void *handle, const void *waker);

/*
 * Any context, including an NMI. Sets the pid, tid, task and stack bounds of `context` from its sp.
 * The thread is the one whose stack contains sp, since no variable changes atomically with the
 * stack in a context switch. If there is none, it is the CPU's current thread, with no bounds.
 */
void kprof_thread_describe(struct kprof_context *context);

#ifdef __cplusplus
}
#endif

#endif
