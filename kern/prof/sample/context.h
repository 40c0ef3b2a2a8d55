/*
 * Captures the context of the profiler's caller, for a sample without an interrupt. Atomic context.
 */
#ifndef KPROF_CONTEXT_H
#define KPROF_CONTEXT_H

#include "sample.h"
#include "sparse_stack.h"

/* Captures the running thread, without registers. It assigns each field to avoid a memset call. */
KPROF_HOT void kprof_capture_thread_context(struct kprof_context *context)
{
	context->pc = context->fp = context->sp = context->lr = 0;
	context->stack_low = context->stack_high = 0;
	context->pid = context->tid = context->flags = 0;
	context->task = NULL;
	kprof_port_this_context(context);
}

/*
 * Sets the registers of `context`, so that its callchain begins at the caller of the function that
 * this is inlined into. That function must not make a tail call before the sample is recorded.
 */
KPROF_INLINE void kprof_capture_caller_context(struct kprof_context *context, bool is_sparse)
{
#ifdef KPROF_READ_REGISTERS
	if (KPROF_IS_ENABLED(DWARF) && is_sparse) {
		kprof_context_here(context);
		context->flags |= KPROF_OWN_FRAME;
		return;
	}
#endif
	(void)is_sparse;
	kprof_context_from_frame(context, __builtin_frame_address(0));
}

#endif
