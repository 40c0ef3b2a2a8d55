/* kprof in Unikraft: threads, their stacks and their off-CPU intervals. */
#include <uk/plat/memory.h>
#include <uk/plat/time.h>
#include <uk/thread.h>
#if CONFIG_LIBUKVMEM
#include <uk/vmem.h>
#endif

#include "port.h"

/* The maximum size of the frames that are already pushed on a new thread's stack. */
#define MAX_INITIAL_FRAME_BYTES 64

uintptr_t kprof_port_pin(void)
{
	return ukplat_lcpu_save_irqf();
}

void kprof_port_unpin(uintptr_t state)
{
	ukplat_lcpu_restore_irqf(state);
}

uintptr_t kprof_threads_lock(void) __attribute__((alias("kprof_port_pin")));
void kprof_threads_unlock(uintptr_t state) __attribute__((alias("kprof_port_unpin")));

/* The first two threads have no parent: the idle thread, and the one on the boot stack. */
static int add_thread(struct uk_thread *thread, struct uk_thread *parent)
{
	uintptr_t sp = thread->ctx.sp, low = (uintptr_t)thread->_mem.stack, high = sp;
	struct ukplat_memregion_desc *boot;
	unsigned flags = parent ? 0 : sp ? KPROF_THREAD_IDLE : KPROF_THREAD_RUNNING;

	if (thread->ctx.ip) /* limited to whole pages, since a guard page may follow */
		high = MIN(sp + MAX_INITIAL_FRAME_BYTES, low + PAGE_ALIGN_UP(sp - low));
	if (!low && high)
		low = high - CONFIG_LIBKPROF_LIBC_STACK_KB * 1024;
#if CONFIG_LIBUKVMEM
	/* Stacks are mapped on demand, and a sample must not cause a page fault. */
	if (high)
		uk_vma_advise(uk_vas_get_active(), PAGE_ALIGN_DOWN(low),
			      PAGE_ALIGN_UP(high) - PAGE_ALIGN_DOWN(low), UK_VMA_ADV_WILLNEED, 0);
#endif
	if (!parent && !sp &&
	    ukplat_memregion_find_next(-1, UKPLAT_MEMRT_STACK, 0, 0, &boot) >= 0) {
		low = boot->vbase + boot->pg_off;
		high = low + boot->len;
	}

	uintptr_t state = kprof_port_pin();

	kprof_thread_add(thread, thread->name, low, high, flags);
	kprof_port_unpin(state);
	return 0;
}

static void remove_thread(struct uk_thread *thread)
{
	uintptr_t state = kprof_port_pin();

	kprof_thread_remove(thread);
	kprof_port_unpin(state);
}
UK_THREAD_INIT_PRIO_FLAGS(add_thread, remove_thread, UK_PRIO_EARLIEST, 0);

/*
 * No interrupt switches threads, so interrupts are disabled only while they could record a wake-up.
 */
void __real_ukarch_ctx_switch(struct ukarch_ctx *from, struct ukarch_ctx *to);
void __wrap_ukarch_ctx_switch(struct ukarch_ctx *from, struct ukarch_ctx *to)
{
	struct uk_thread *previous = __containerof(from, struct uk_thread, ctx);
	struct uk_thread *next = uk_thread_current();
	bool records_offcpu = kprof_watches_switches();
	uintptr_t state = records_offcpu ? kprof_port_pin() : 0;
	struct kprof_context here;

	here.flags = 0;
	kprof_context_here(&here);
	if (next && to == &next->ctx) {
		if (records_offcpu && uk_thread_is_runnable(previous))
			kprof_thread_ready(previous, NULL);
		kprof_thread_switch(&here, next);
	}
	if (records_offcpu)
		kprof_port_unpin(state);
	__real_ukarch_ctx_switch(from, to);
	__asm__ volatile(""); /* no tail call: `here` describes this frame */
}

/* Neither an interrupt nor the thread in which the scheduler expires a sleep is a waker. */
#define WRAP_WAKE(wake, has_waker)                                                                 \
	void __real_##wake(struct uk_thread *thread);                                              \
	void __wrap_##wake(struct uk_thread *thread)                                               \
	{                                                                                          \
		uintptr_t state = kprof_port_pin();                                                \
                                                                                                   \
		if (kprof_watches_switches() && !uk_thread_is_runnable(thread))                    \
			kprof_thread_ready(thread, has_waker ? uk_thread_current() : NULL);        \
		kprof_port_unpin(state);                                                           \
		__real_##wake(thread);                                                             \
	}
WRAP_WAKE(uk_thread_wake, (__nsec)thread->wakeup_time - 1 >= ukplat_monotonic_clock())
WRAP_WAKE(uk_thread_wake_isr, false)
