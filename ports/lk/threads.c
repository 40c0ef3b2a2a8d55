/* kprof in LK: threads, their stacks and their off-CPU intervals. */
#include <kernel/thread.h>
#include <lk/init.h>

#include "port.h"

extern const char __stack_end[];

uintptr_t kprof_port_pin(void)
{
	return arch_interrupt_save().restore_irqs;
}

void kprof_port_unpin(uintptr_t state)
{
	arch_interrupt_restore((arch_interrupt_saved_state_t){state});
}

uintptr_t kprof_threads_lock(void)
{
	return spin_lock_irqsave(&thread_lock).restore_irqs;
}

void kprof_threads_unlock(uintptr_t state)
{
	spin_unlock_irqrestore(&thread_lock, (arch_interrupt_saved_state_t){state});
}

static void add_thread(thread_t *thread, uintptr_t stack, size_t size, unsigned flags)
{
	uintptr_t state = kprof_threads_lock();

	kprof_thread_add(thread, thread->name, stack, stack + size, flags);
	kprof_threads_unlock(state);
}

/* A CPU boots on its idle thread's stack. These stacks are contiguous, with CPU 0's at the top. */
static void add_idle_thread(uint level)
{
	size_t size = ARCH_DEFAULT_STACK_SIZE;

	add_thread(get_current_thread(), (uintptr_t)__stack_end - (kprof_port_cpu() + 1) * size,
		   size, KPROF_THREAD_IDLE | KPROF_THREAD_RUNNING);
}
LK_INIT_HOOK_FLAGS(kprof_idle, add_idle_thread, LK_INIT_LEVEL_KERNEL, LK_INIT_FLAG_ALL_CPUS);

DECLARE_WRAPPER(arch_thread_initialize);
void __wrap_arch_thread_initialize(thread_t *thread)
{
	__real_arch_thread_initialize(thread);
	add_thread(thread, (uintptr_t)thread->stack, thread->stack_size, 0);
}

/* The scheduler holds its lock. */
DECLARE_WRAPPER(arch_context_switch);
void __wrap_arch_context_switch(thread_t *previous, thread_t *next)
{
	const struct kprof_context *preempted = kprof_lk_preempted[kprof_port_cpu()];
	struct kprof_context here;

	here.flags = 0;
	kprof_context_here(&here);
	kprof_lk_preempted[kprof_port_cpu()] = NULL;
	if (previous->state == THREAD_DEATH)
		kprof_thread_remove(previous);
	if (previous->state == THREAD_READY)
		kprof_thread_ready(previous, NULL);
	kprof_thread_switch(preempted ? preempted : &here, next);
	__real_arch_context_switch(previous, next);
	__asm__ volatile(""); /* no tail call: `here` describes this frame */
}
