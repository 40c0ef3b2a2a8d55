/*
 * Compares the words of one stack chunk with their cached copies, and selects the changes that may
 * affect the sparse stack. Most words are unchanged, and most changed ones are data, so this loop
 * dominates the cost of a sparse stack. Atomic context; only sparse_stack.c includes this.
 */
#ifndef KPROF_STACK_DIFF_H
#define KPROF_STACK_DIFF_H

#include "sparse_stack.h"

struct kprof_chunk_diff {
	const kprof_stack_word *words; /* the chunk's first word, which may be outside the span */
	const kprof_stack_word *span_start;
	const struct kprof_context *context;
	uintptr_t *copies;
	struct kprof_bounds text, stack; /* enclose all code addresses, and all stack pointers */
	uint32_t recorded_mask;
};

/*
 * Returns true if `word`, at index `i`, could be the xPSR of a Cortex-M exception frame: its Thumb
 * bit is set, the reserved bits below that are clear, and it follows an even code address.
 */
static bool is_stacked_xpsr(const struct kprof_chunk_diff *diff, size_t i, uintptr_t word)
{
	if (!KPROF_IS_CORTEX_M || (word & (0x01000000 | KPROF_XPSR_RESERVED)) != 0x01000000 ||
	    diff->words + i == diff->span_start)
		return false;

	uintptr_t pc = kprof_load_stack_word(diff->words + i - 1);

	return !(pc & 1) && kprof_is_text_address(diff->context, pc);
}

/* Returns the value to cache for `word`, which must change whenever its classification can. */
KPROF_HOT uintptr_t make_cached_word(uintptr_t word, bool is_xpsr)
{
	return is_xpsr ? word ^ 0xa5000000 : word;
}

/* Returns true if put_change() would ignore `word`, which avoids the call. */
KPROF_HOT bool is_data_word(const struct kprof_chunk_diff *diff, uintptr_t word)
{
	return !KPROF_IS_CORTEX_M && !kprof_is_in_bounds(diff->text, kprof_strip_pac(word)) &&
	       !kprof_is_in_bounds(diff->stack, word);
}

/* Sets bit `i` of *changed_mask if the word needs put_change(). Otherwise updates its copy. */
KPROF_HOT void compare_word(const struct kprof_chunk_diff *diff, size_t i, uint32_t *changed_mask)
{
	uintptr_t word = kprof_load_stack_word(diff->words + i);

	if (KPROF_LIKELY(make_cached_word(word, is_stacked_xpsr(diff, i, word)) == diff->copies[i]))
		return;
	if (!(diff->recorded_mask >> i & 1) && is_data_word(diff, word))
		diff->copies[i] = word;
	else
		*changed_mask |= 1u << i;
}

/*
 * Compares the words [first, end), at least one. Returns the mask of those that need put_change().
 */
KPROF_HOT uint32_t diff_chunk(struct kprof_chunk_diff diff, size_t first, size_t end)
{
	size_t shift = KPROF_LINE_WORDS - end;
	uint32_t changed_mask = 0;

	/* The unrolled loop has a fixed end, so shift the indices to end there. */
	diff.words = (const void *)((uintptr_t)diff.words - shift * KPROF_WORD_SIZE);
	diff.copies = (void *)((uintptr_t)diff.copies - shift * KPROF_WORD_SIZE);
	diff.recorded_mask <<= shift;
#define COMPARE_WORD(i) compare_word(&diff, i, &changed_mask)
	KPROF_REPEAT(32, first + shift, COMPARE_WORD);
#undef COMPARE_WORD
	/* NOLINTNEXTLINE(clang-analyzer-core.BitwiseShift): `end` is not 0 */
	return changed_mask >> shift;
}

#endif
