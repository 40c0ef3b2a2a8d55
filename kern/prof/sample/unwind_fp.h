/*
 * The frame pointer unwinder: follows one context's chain, and passes each return address to the
 * encoder. It caches no stack words. Atomic context; only sample.c includes this.
 *
 * unwind_one_frame() defines the behaviour. unwind_frames_fast() is a fast path with the same
 * result, and tests/fast_path compares builds with and without it.
 */
#ifndef KPROF_UNWIND_FP_H
#define KPROF_UNWIND_FP_H

#include "leaf_caller.h"

/* Returns true if state->fp cannot have been visited. Only user chains may descend. */
KPROF_HOT bool is_new_frame(struct kprof_unwind_state *state, bool user)
{
	if (KPROF_UNLIKELY(state->fp <= state->previous)) {
		if (!KPROF_IS_ENABLED(USER) || !user)
			return false;
		state->visited_low = kprof_min(state->visited_low, state->ascent_start);
		state->visited_high = kprof_max(state->visited_high, state->previous);
		state->ascent_start = state->fp;
	}
	return !KPROF_IS_ENABLED(USER) || state->fp > state->visited_high ||
	       state->fp < state->visited_low;
}

/* Returns true if `word`, the return address slot of the first record, is a frame pointer. */
KPROF_HOT bool is_short_leaf(const struct kprof_context *context, uintptr_t word)
{
	if (!KPROF_FRAME_SHORT_LEAF || (context->flags & KPROF_AT_CALL) || word <= context->fp)
		return false;
	if (kprof_is_user_context(context))
		return word - context->fp < KPROF_MAX_STACK_DISTANCE &&
		       !(word & (KPROF_WORD_SIZE - 1));
	return kprof_is_frame_on_stack(context, word);
}

/* Stores the index of the record's return address, and sets *caller to the saved fp in words. */
KPROF_HOT bool encode_frame(struct kprof_encoder *encoder, struct kprof_dictionary dictionary,
			    uint8_t *out, const kprof_stack_word *record, uintptr_t *caller)
{
	if (KPROF_UNLIKELY(!kprof_put_address(encoder, dictionary, out,
					      kprof_load_stack_word(record + 1))))
		return false;
	*caller = kprof_load_rotated_word(record);
	return true;
}

KPROF_HOT bool finish_fast_unwind(struct kprof_encoder *encoder, uint8_t *out, uintptr_t last_frame,
				  uintptr_t next_frame, uintptr_t *previous, uintptr_t *fp)
{
	encoder->segment.next = out;
	*previous = kprof_rotate_to_bytes(last_frame);
	*fp = kprof_rotate_to_bytes(next_frame);
	return true;
}

/*
 * Starts at a frame whose record begins in `span`, and unwinds while frames ascend within the span
 * and each return address gets an index. Updates *fp and *previous. Returns false if only the slow
 * path can continue.
 *
 * One comparison validates each frame. Its `offset` is its address, rotated right to give words,
 * minus `limit_word`: a small negative number inside the span, positive above the span, and far out
 * of range if misaligned. So as an unsigned number `offset` increases only for a frame that is
 * aligned, inside the span, and above the previous one.
 */
KPROF_HOT bool unwind_frames_fast(struct kprof_encoder *encoder,
				  const struct kprof_stack_span *span, uintptr_t *fp,
				  uintptr_t *previous, bool user)
{
	/* The span's last word, where no record can begin. */
	uintptr_t top = span->low + span->size - KPROF_WORD_SIZE;
	uintptr_t limit_word = (top - kprof_get_frame_record(0)) >> KPROF_WORD_SHIFT;
	const kprof_stack_word *base = (const void *)(top + span->shift);
	uintptr_t offset = kprof_rotate_to_words(*fp) - limit_word, next = 0;
	uint8_t *out = encoder->segment.next, *limit = encoder->segment.limit;
	struct kprof_dictionary dictionary = kprof_get_dictionary(encoder);

	/* An address in the dictionary has already passed the text filter. */
	dictionary.accepted = &kprof_get_text_filter(encoder, user)->inner;
	if (KPROF_UNLIKELY(!offset) || KPROF_UNLIKELY(out == limit))
		return false;
	/* Unrolled twice, so that `offset` and `next` swap roles without a copy. */
	for (;;) {
		if (KPROF_UNLIKELY(!encode_frame(encoder, dictionary, out, base + (intptr_t)offset,
						 &next)))
			break;
		next -= limit_word;
		KPROF_OPTIMIZER_HIDE_VAR(
			next); /* or the compiler also keeps its old value, for the exit */
		if (KPROF_UNLIKELY(++out == limit) || KPROF_UNLIKELY(next <= offset))
			return finish_fast_unwind(encoder, out, offset + limit_word,
						  next + limit_word, previous, fp);
		if (KPROF_UNLIKELY(!encode_frame(encoder, dictionary, out, base + (intptr_t)next,
						 &offset))) {
			offset = next;
			break;
		}
		offset -= limit_word;
		KPROF_OPTIMIZER_HIDE_VAR(offset);
		if (KPROF_UNLIKELY(++out == limit) || KPROF_UNLIKELY(offset <= next))
			return finish_fast_unwind(encoder, out, next + limit_word,
						  offset + limit_word, previous, fp);
	}
	/* The slow path handles this frame, and accepts any lower address as `previous`. */
	if (out != encoder->segment.next)
		finish_fast_unwind(encoder, out, offset + limit_word - 1, offset + limit_word,
				   previous, fp);
	return false;
}

/* Unwinds the frame at state->fp. Returns false if the chain ends there. */
static bool unwind_one_frame(struct kprof_encoder *encoder, struct kprof_unwind_state *state,
			     const struct kprof_context *context)
{
	uintptr_t record = kprof_get_frame_record(state->fp), next, address;

	if ((record & (KPROF_WORD_SIZE - 1)) ||
	    !is_new_frame(state, kprof_is_user_context(context)) ||
	    !kprof_read_stack(&state->span, context, record, &next) ||
	    !kprof_read_stack(&state->span, context, record + KPROF_WORD_SIZE, &address)) {
		/*
		 * A kernel chain ends with an arbitrary value: the fp that its first frame saved.
		 */
		if (kprof_is_user_context(context))
			*encoder->segment.flags |= KPROF_PART_BROKEN;
		return false;
	}
	if (!state->previous && is_short_leaf(context, address)) {
		next = address;
		address = context->lr;
	} else if (!kprof_strip_pac(address)) {
		next = 0;
	}
	/* In code without frame pointers, state->fp may point to the program's data. */
	address = kprof_filter_return_address(
		kprof_get_text_filter(encoder, kprof_is_user_context(context)), context, address);
	if (!kprof_put_frame(encoder, address))
		return false;
	state->previous = state->fp;
	state->fp = next;
	return true;
}

/* Unwinds up to `max_frames` frames from state->fp. Returns false if the chain has ended. */
static KPROF_OUTLINED bool unwind_frames(struct kprof_encoder *encoder,
					 struct kprof_unwind_state *state,
					 const struct kprof_context *context, size_t max_frames)
{
	state->span.size = state->visited_high = 0;
	state->visited_low = UINTPTR_MAX;
	state->ascent_start = context->fp;
	for (; max_frames; max_frames--)
		if (!state->fp || !unwind_one_frame(encoder, state, context))
			return false;
	return true;
}

/*
 * Writes the segment of `context` at `out`, and returns its end. state->fp and state->previous then
 * show how the chain ended.
 */
KPROF_HOT uint8_t *kprof_put_chain(struct kprof_encoder *encoder, struct kprof_unwind_state *state,
				   const struct kprof_context *context, bool user, bool at_call,
				   uint8_t *out)
{
	bool has_chain =
		KPROF_FRAME_HAS_CHAIN && (user ? KPROF_IS_ENABLED(USER) : context->stack_high != 0);
	struct kprof_stack_span span = {0, 0, 0};

	if (!KPROF_FOR_SPEED) /* or the compiler duplicates the next call */
		KPROF_OPTIMIZER_HIDE_VAR(has_chain);
	/* Candidates supplement a chain, or replace it if the architecture has none. */
	begin_fp_segment(encoder, state->top_words, &span, context, out,
			 (user ? KPROF_PART_USER : 0) | (at_call ? KPROF_PART_AT_CALL : 0) |
				 (has_chain ? 0 : KPROF_PART_BROKEN),
			 !at_call && (has_chain || !KPROF_FRAME_HAS_CHAIN));

	uintptr_t fp = KPROF_FRAME_HAS_CHAIN && has_chain ? context->fp : 0, previous = 0;
	bool has_more = true;

	/* The fast path does not handle the short record of gcc's leaves, which is always first. */
	if (KPROF_FOR_SPEED && KPROF_FRAME_SHORT_LEAF) {
		state->fp = fp;
		state->previous = 0;
		has_more = unwind_frames(encoder, state, context, 1);
		fp = state->fp;
		previous = state->previous;
	}
	/*
	 * On x86 the top-of-stack scan has found the first span. The fast path stays in one span.
	 */
	if (KPROF_FOR_SPEED && has_more && fp > previous) {
		if (KPROF_FRAME_HAS_LINK || KPROF_UNLIKELY(fp & (KPROF_WORD_SIZE - 1)) ||
		    KPROF_UNLIKELY(kprof_get_frame_record(fp) - span.low >= span.size))
			span = kprof_get_stack_span(context, user, kprof_get_frame_record(fp));
		while (KPROF_LIKELY(span.size) &&
		       unwind_frames_fast(encoder, &span, &fp, &previous, user) &&
		       KPROF_UNLIKELY(fp) && fp > previous)
			span = kprof_get_stack_span(context, user, kprof_get_frame_record(fp));
	}
	/* No segment follows a user chain, so the caller does not read the state. */
	if (KPROF_FOR_SPEED && user && KPROF_LIKELY(!fp))
		return kprof_end_indices(encoder, user);
	state->fp = fp;
	state->previous = previous;
	/*
	 * A kernel chain often ends in a port's misaligned marker, which the slow path would
	 * reject.
	 */
	if (has_more && KPROF_UNLIKELY(fp) &&
	    !(KPROF_FOR_SPEED && !user && (fp & (KPROF_WORD_SIZE - 1))))
		unwind_frames(encoder, state, context, SIZE_MAX);
	return kprof_end_indices(encoder, user);
}

/* Returns the value that terminates a kernel context's chain, which may mark a trap frame. */
static inline uintptr_t kprof_find_chain_terminator(const struct kprof_context *context)
{
	uintptr_t fp = context->fp;

	for (uintptr_t previous = 0; fp > previous && kprof_is_frame_on_stack(context, fp);) {
		const kprof_stack_word *record = (const void *)kprof_get_frame_record(fp);
		uintptr_t address = kprof_load_stack_word(record + 1);
		bool is_short = !previous && is_short_leaf(context, address);

		previous = fp;
		fp = is_short ? address : kprof_load_stack_word(record);
	}
	return fp;
}

#endif
