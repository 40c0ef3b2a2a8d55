/*
 * Reads a context's stack. Every word comes from a span that is known to be readable: within the
 * kernel stack's bounds, or returned by kprof_port_user_span(). Atomic context.
 */
#ifndef KPROF_STACK_H
#define KPROF_STACK_H

#include <kprof/port.h>

#include "../../lib/compiler.h"
#include "../../lib/features.h"
#include "../core/arch.h"

/* `size` bytes of aligned words from address `low`, readable at their address plus `shift`. */
struct kprof_stack_span {
	uintptr_t low, size, shift;
};

KPROF_HOT bool kprof_is_user_context(const struct kprof_context *context)
{
	return context->flags & KPROF_USER;
}

/*
 * Returns the span that starts at `address`, which is empty if `address` is misaligned or
 * unreadable. `user` repeats the context's flag, so that a caller can pass a constant.
 */
KPROF_HOT struct kprof_stack_span kprof_get_stack_span(const struct kprof_context *context,
						       bool user, uintptr_t address)
{
	struct kprof_stack_span span = {address, 0, 0};

	if (KPROF_UNLIKELY(address & (KPROF_WORD_SIZE - 1)))
		return span;
	if (!user) {
		if (address >= context->stack_low && address < context->stack_high)
			span.size = context->stack_high - address;
	} else if (KPROF_IS_ENABLED(USER)) {
		struct kprof_span mapped = kprof_port_user_span(context, address);

		span.size = mapped.size;
		span.shift = (uintptr_t)mapped.bytes - address;
	}
	span.size &= ~(KPROF_WORD_SIZE - 1);
	return span;
}

/*
 * Moves *span to the aligned `address`, unless it contains it. Returns false if it is unreadable.
 */
KPROF_HOT bool kprof_advance_stack_span(struct kprof_stack_span *span,
					const struct kprof_context *context, bool user,
					uintptr_t address)
{
	if (address - span->low < span->size)
		return true;
	*span = kprof_get_stack_span(context, user, address);
	return span->size != 0;
}

/*
 * Stack reads deliberately cross the bounds of C objects. Each word must be read once, since
 * another thread may change it between a check and its use. Hiding the value's origin ensures that
 * and, unlike a volatile access, lets the compiler choose the instruction.
 */
KPROF_UNSANITIZED uintptr_t kprof_load_stack_word(const kprof_stack_word *word)
{
	uintptr_t value = *word;

	KPROF_OPTIMIZER_HIDE_VAR(value);
	return value;
}

/* `address` is aligned. */
KPROF_HOT bool kprof_read_stack(struct kprof_stack_span *span, const struct kprof_context *context,
				uintptr_t address, uintptr_t *word)
{
	if (!kprof_advance_stack_span(span, context, kprof_is_user_context(context), address))
		return false;
	*word = kprof_load_stack_word((const void *)(address + span->shift));
	return true;
}

/* Converts `bytes` to words by rotation, so that a misaligned value gives a very large result. */
KPROF_HOT uintptr_t kprof_rotate_to_words(uintptr_t bytes)
{
	return bytes >> KPROF_WORD_SHIFT | bytes << (8 * KPROF_WORD_SIZE - KPROF_WORD_SHIFT);
}

/* As kprof_load_stack_word(), and rotates the value; x86 does both in one instruction. */
KPROF_UNSANITIZED uintptr_t kprof_load_rotated_word(const kprof_stack_word *word)
{
	uintptr_t value = kprof_rotate_to_words(*word);

	KPROF_OPTIMIZER_HIDE_VAR(value);
	return value;
}

KPROF_HOT uintptr_t kprof_rotate_to_bytes(uintptr_t words)
{
	return words << KPROF_WORD_SHIFT | words >> (8 * KPROF_WORD_SIZE - KPROF_WORD_SHIFT);
}

#endif
