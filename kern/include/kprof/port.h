/*
 * The functions that a kernel provides. The minimal configuration requires only the first four, and
 * memcpy, memset, memmove and memcmp. Each CONFIG_KPROF_* option requires those under its name.
 * kprof.h defines "process context", "atomic context" and "any context".
 */
#ifndef KPROF_PORT_H
#define KPROF_PORT_H

#include <kprof/kprof.h>

/* What kprof_port_user_span() returns. */
struct kprof_span {
	const void *bytes; /* where the kernel can read them */
	size_t size;	   /* 0: not readable */
};

/* The port's header may define any function below as static inline, to avoid the call. */
#ifdef CONFIG_KPROF_PORT_INLINE
#include <kprof_port_inline.h>
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Kernel code outside kernel_start and kernel_size, or that does not run at its link address. */
struct kprof_code {
	uintptr_t start, size; /* run-time range */
	uintptr_t linked_at;   /* the address of `start` in the ELF file */
};

#define KPROF_CODE_MAX 4

struct kprof_host {
	unsigned cpus;	   /* including those not yet started */
	uint64_t clock_hz; /* frequency of kprof_port_clock() */
	/*
	 * The interval between calls of kprof_tick() on one CPU. With CONFIG_KPROF_TIMER, the
	 * minimum period at which the system still makes progress; 0 then means 20.
	 */
	uint32_t tick_us;

	/* The rest is optional. */
	const char *name;
	uint64_t memory; /* bytes; the queue uses at most 1/32 of it */
	/*
	 * The run-time range of the kernel's text; it may include unmapped memory. A sample records
	 * only the stack words that point into it, into `code`, into a mapping or up the stack.
	 * The default is 16 MiB on each side of kprof_init(), or 1 MiB on Cortex-M.
	 */
	uintptr_t kernel_start, kernel_size;
	/*
	 * Without a build id, the end of a session reads the code around sampled pcs in that range,
	 * for checksums. Give one if that code is patched, execute-only, or unmapped after it ran.
	 */
	const uint8_t *build_id;
	size_t build_id_size;
	const struct kprof_code *code; /* such as a trampoline, or code copied to RAM */
	size_t code_count;	       /* at most KPROF_CODE_MAX */
	/*
	 * From 16 to 32, if kprof_port_clock() is a wrapping counter of that width. kprof then
	 * extends it to 64 bits, and must read it, in a tick or a poll, at least twice per wrap.
	 */
	unsigned clock_bits;
	uint32_t boot_id; /* differs from boot to boot: a random number, or the time of day */
	/*
	 * With CONFIG_KPROF_HOTPLUG: `cpus` is only the number of possible CPUs. The CPU that calls
	 * kprof_init() is online, and each other after its kprof_cpu_set_online(). CPUs that never
	 * come online are omitted from all output.
	 */
	bool cpus_come_late;
};

/* Called once, by kprof_init(), with *host zeroed. Its pointers must remain valid. */
void kprof_port_describe(struct kprof_host *host);

/* Any context. Returns this CPU's index, from 0 to cpus - 1. */
unsigned kprof_port_cpu(void);

/* Any context, so it must take no lock. Monotonic, and synchronized between CPUs. */
uint64_t kprof_port_clock(void);

/*
 * Prints one line, which ends in '\n'. It may be slow. Its context is that of the caller of
 * kprof_dump_console(), kprof_dump_panic(), kprof_port_check() or kprof_printx().
 */
void kprof_port_write(const char *bytes, size_t length);

/* ---- CONFIG_KPROF_HEAP ---- */

/*
 * Process context. Returns KPROF_PAGE_SIZE uninitialized bytes, aligned to 8, that an NMI can
 * access without a fault; or NULL, which fails a command or loses samples, which are counted. Page
 * alignment avoids false sharing between CPUs, and keeps blocks contiguous in a memory image.
 */
void *kprof_port_page_alloc(void);
void kprof_port_page_free(void *page);

/* ---- CONFIG_KPROF_THREADS ---- */

/* Process context. A non-recursive sleeping lock, which replaces the profiler's spin lock. */
void kprof_port_lock(void);
void kprof_port_unlock(void);

/*
 * Process context. Sleeps for about `milliseconds`. Returns false if the caller is being killed or
 * signalled, which ends a blocked read.
 */
bool kprof_port_sleep(unsigned milliseconds);

/* Process context, under the lock. Notifies the kernel to start or stop calling kprof_poll(). */
void kprof_port_session(bool running);

/* ---- CONFIG_KPROF_TIMER ---- */

enum kprof_timer_source {
	KPROF_TIMER_OFF,
	KPROF_TIMER_IRQ,
	KPROF_TIMER_NMI, /* only with CONFIG_KPROF_NMI */
};

/*
 * Process context, on any CPU. Makes the sampling timer of `cpu` fire soon, or as soon as that CPU
 * has started; its handler calls kprof_timer_interrupt(). KPROF_TIMER_OFF disables it; one more
 * interrupt is harmless.
 */
void kprof_port_timer(unsigned cpu, enum kprof_timer_source source);

/* ---- CONFIG_KPROF_NMI ---- */

/*
 * Atomic context, from kprof_nmi(). If the sampling timer has raised an NMI on this CPU, handles it
 * as its interrupt handler would, and returns true.
 */
bool kprof_port_timer_nmi(struct kprof_context *context);

/* ---- CONFIG_KPROF_TRAPS ---- */

/*
 * Atomic context. A kernel frame pointer chain has ended, and context->fp is its terminator. If the
 * chain began at an interrupt, exception, system call or stack switch, sets pc, fp, sp, lr, flags
 * and the stack bounds to those of the outer context, and returns true.
 *
 * With sparse stacks the context also has KPROF_SPARSE, and its sp is that of the inner context. A
 * kernel built without frame pointers must then ignore context->fp, and use the nearest trap frame
 * above that sp from its own records.
 */
bool kprof_port_outer_context(struct kprof_context *context);

/* ---- CONFIG_KPROF_USER ---- */

/*
 * Atomic context. Returns the user memory of the context's task from `address`, which is
 * word-aligned: usually the rest of its page, through the kernel's mapping, or a copy in a per-CPU
 * buffer. It must stay readable until the next call or the end of the sample. The function must not
 * fault or page in, and must reject kernel, device and non-canonical addresses.
 */
struct kprof_span kprof_port_user_span(const struct kprof_context *context, uintptr_t address);

/* ---- CONFIG_KPROF_PROCESSES ---- */

/*
 * Process context, under the lock, at the start of a session. Calls kprof_announce_*() for every
 * live process and mapping.
 */
void kprof_port_announce_all(void);

/* ---- CONFIG_KPROF_TASKS, CONFIG_KPROF_TRACE or CONFIG_KPROF_EVENTS ---- */

/* Any context. Sets the caller's stack bounds, pid, tid and task in the zeroed *context. */
void kprof_port_this_context(struct kprof_context *context);

/* ---- CONFIG_KPROF_TASKS ---- */

/*
 * `parent_pid` is that of the task's parent process, or 0. `waiting` is where the task will resume,
 * with KPROF_AT_CALL, or NULL if it is running.
 */
typedef void kprof_task_visitor(struct kprof_task *task, uint32_t parent_pid,
				struct kprof_context *waiting, void *argument);

/*
 * Process context. Calls `visit` for every thread, in atomic context, while that thread can be
 * neither switched to nor freed.
 */
void kprof_port_each_task(kprof_task_visitor *visit, void *argument);

/* ---- CONFIG_KPROF_EVENTS ---- */

/*
 * Any context. The code between the two calls is in atomic context: disable interrupts or
 * preemption. They nest, and `state` is the result of kprof_port_pin(). Neither they nor
 * kprof_port_cpu() may emit a software event.
 */
uintptr_t kprof_port_pin(void);
void kprof_port_unpin(uintptr_t state);

/* ---- CONFIG_KPROF_PORT_ATOMICS ---- */

/*
 * Any context. These delimit a short critical section that excludes interrupts and other CPUs, for
 * example by masking interrupts and taking a hardware lock. They do not nest. `state` is the result
 * of kprof_port_atomic_begin().
 */
uintptr_t kprof_port_atomic_begin(void);
void kprof_port_atomic_end(uintptr_t state);

/* ---- CONFIG_KPROF_MPSTAT ---- */

/*
 * Process context. Notifies the kernel to start or stop calling kprof_cpu_enter(),
 * kprof_user_begins() and kprof_user_ends(), so that they cost nothing while disabled. When `on`,
 * every running CPU reports its state once. kprof_init() enables it.
 */
void kprof_port_mpstat(bool on);

#ifdef __cplusplus
}
#endif

#endif
