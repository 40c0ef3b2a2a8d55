/* Fills in a context from a frame pointer, for ports. Any context. */
#include "../core/arch.h"

static uintptr_t read_frame_record_word(const void *frame, int index)
{
	const kprof_stack_word *record = (const void *)kprof_get_frame_record((uintptr_t)frame);

	return KPROF_FRAME_HAS_CHAIN ? record[index] : 0;
}

uintptr_t kprof_saved_fp(const void *frame)
{
	return read_frame_record_word(frame, 0);
}

void kprof_context_from_frame(struct kprof_context *context, const void *frame)
{
	context->fp = read_frame_record_word(frame, 0);
	context->pc = KPROF_FRAME_HAS_CHAIN ? read_frame_record_word(frame, 1)
					    : (uintptr_t)__builtin_return_address(0);
	context->sp = context->lr = 0;
	context->flags |= KPROF_AT_CALL;
}
