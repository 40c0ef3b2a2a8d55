/*
 * A frame pointer chain omits the caller of a frameless leaf. The converter recovers it from return
 * address candidates: the link register, or on x86 selected top-of-stack words. Atomic context;
 * only unwind_fp.h includes this.
 */
#ifndef KPROF_LEAF_CALLER_H
#define KPROF_LEAF_CALLER_H

#include "encode.h"
#include "unwind_state.h"

/* The assumed maximum distance between two addresses on one user stack. */
#define KPROF_MAX_STACK_DISTANCE (8u << 20)

/* Copies up to `count` words from sp, and returns the number that were readable. */
static KPROF_NOINLINE size_t copy_top_words(struct kprof_top_words *top,
					    const struct kprof_context *context, size_t count)
{
	struct kprof_stack_span span = {0, 0, 0};
	size_t i = 0;

	while (i < count && kprof_read_stack(&span, context, context->sp + i * KPROF_WORD_SIZE,
					     &top->candidates[i]))
		i++;
	return i;
}

/* The state of a scan of the top-of-stack words, from the highest address down. */
struct top_words_scan {
	const kprof_stack_word *words;
	uintptr_t fp;
	struct kprof_bounds text; /* encloses all code addresses */
	uintptr_t *candidate;	  /* the last one found */
	unsigned masks;		  /* bits 0-7: candidates; bits 8-15: copies of fp */
};

KPROF_HOT void scan_top_word(struct top_words_scan *scan, size_t i,
			     const struct kprof_context *context)
{
	uintptr_t word = kprof_load_stack_word(scan->words + i);

	if (KPROF_UNLIKELY(word == scan->fp)) {
		scan->masks |= 0x100u << i;
	} else if (KPROF_FOR_SPEED ? KPROF_UNLIKELY(kprof_is_in_bounds(scan->text, word))
				   : kprof_is_text_address(context, word)) {
		*--scan->candidate = word;
		scan->masks |= 1u << i;
	}
}

/*
 * Removes the candidates that are in a gap between text ranges, and returns the new `masks`. The
 * others move to the end of top->candidates, from top->first_candidate.
 */
static KPROF_NOINLINE unsigned remove_data_candidates(struct kprof_top_words *top,
						      const struct kprof_context *context,
						      unsigned masks)
{
	uintptr_t *candidate = top->first_candidate = top->candidates + KPROF_WINDOW_WORDS;

	for (unsigned bit = 1u << (KPROF_WINDOW_WORDS - 1); bit; bit >>= 1) {
		if (!(masks & bit))
			continue;
		if (kprof_is_text_address(context, *--candidate))
			*--top->first_candidate = *candidate;
		else
			masks &= ~bit;
	}
	return masks;
}

/*
 * Scans the words from sp up to the frame pointer, at most KPROF_WINDOW_WORDS. Writes the masks
 * after the segment's flags, and returns their end. Stores the candidates at the end of
 * top->candidates, from *first_candidate.
 */
KPROF_HOT uint8_t *put_top_word_masks(uint8_t *flags, struct kprof_top_words *top,
				      const uintptr_t **first_candidate,
				      struct kprof_stack_span *span,
				      const struct kprof_context *context, bool user,
				      const struct kprof_text_filter *filter)
{
	/* Without sp the span stays empty, and so does the set of candidates. */
	if (KPROF_LIKELY(context->sp))
		*span = kprof_get_stack_span(context, user, context->sp);

	size_t count = kprof_rotate_to_words(context->fp - context->sp);
	struct top_words_scan scan = {
		.words = (const void *)(span->low + span->shift),
		.fp = context->fp,
		.text = KPROF_FOR_SPEED ? filter->outer : (struct kprof_bounds){0, 0},
		.candidate = top->candidates + KPROF_WINDOW_WORDS,
	};

	if (KPROF_LIKELY(count >= KPROF_WINDOW_WORDS))
		count = KPROF_WINDOW_WORDS;
	if (KPROF_UNLIKELY(span->size < count * KPROF_WORD_SIZE)) {
		/* Only a user stack continues in another span. */
		if (KPROF_IS_ENABLED(USER) && user && span->size) {
			count = copy_top_words(top, context, count);
			scan.words = top->candidates;
		} else {
			count = span->size >> KPROF_WORD_SHIFT;
		}
	}
#define SCAN_WORD(n) scan_top_word(&scan, KPROF_WINDOW_WORDS - 1 - (n), context)
	KPROF_REPEAT(8, KPROF_WINDOW_WORDS - count, SCAN_WORD);
#undef SCAN_WORD
	if (KPROF_FOR_SPEED && KPROF_UNLIKELY(filter->has_gaps)) {
		scan.masks = remove_data_candidates(top, context, scan.masks);
		scan.candidate = top->first_candidate;
	}
	*first_candidate = scan.candidate;
	*(kprof_unaligned16 *)(flags + 1) = kprof_convert_le16((uint16_t)scan.masks);
	if (KPROF_LIKELY(scan.masks < 0x100))
		return flags + 2;
	*flags |= KPROF_PART_FP_COPY;
	return flags + 3;
}

/*
 * Writes a segment up to its first caller. Includes the return address candidates of `context`
 * if `with_candidates` is set.
 */
KPROF_HOT void begin_fp_segment(struct kprof_encoder *encoder, struct kprof_top_words *top,
				struct kprof_stack_span *span, const struct kprof_context *context,
				uint8_t *out, unsigned flags, bool with_candidates)
{
	bool user = flags & KPROF_PART_USER;
	struct kprof_text_filter *filter = kprof_get_text_filter(encoder, user);

	if (KPROF_FOR_SPEED && kprof_is_text_filter_stale(filter, context->pc))
		kprof_update_text_filter(filter, context);
	encoder->segment.flags = out;
	/* Without candidates a chain counts as complete, so a port with no sp gives an empty set.
	 */
	if (KPROF_UNLIKELY(!with_candidates ||
			   !(KPROF_FRAME_HAS_CHAIN || context->sp || context->lr))) {
		*out = (uint8_t)flags;
		kprof_begin_indices(encoder, out + 1, user, context->pc, 0);
	} else if (KPROF_FRAME_HAS_LINK) {
		out[0] = (uint8_t)(flags | KPROF_PART_LINK);
		out[1] = (uint8_t)kprof_min(kprof_rotate_to_words(context->fp - context->sp),
					    KPROF_GAP_UNKNOWN);

		uintptr_t link = kprof_filter_return_address(filter, context, context->lr);

		kprof_put_single_address(
			encoder, kprof_begin_indices(encoder, out + 2, user, context->pc, 1), link);
	} else {
		const uintptr_t *candidate, *end = top->candidates + KPROF_WINDOW_WORDS;

		*out = (uint8_t)(flags | KPROF_PART_WINDOW);
		out = put_top_word_masks(out, top, &candidate, span, context, user, filter);
		out = kprof_begin_indices(encoder, out, user, context->pc,
					  (size_t)(end - candidate));
		while (candidate != end)
			kprof_put_single_address(encoder, out++, *candidate++);
	}
}

#endif
