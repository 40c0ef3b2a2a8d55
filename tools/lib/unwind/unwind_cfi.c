/* Unwinds a sparse stack, and decides from the final step whether the callchain is complete. */
#include "unwinder.h"

struct reader {
	struct k2p_stack_source source;
	const struct k2p_sparse_stack *stack;
	u32 next; /* reads mostly ascend, so each search starts at the previous result */
};

K2P_INLINE u32 seek_address(struct reader *reader, u64 address)
{
	const struct k2p_stack_word *words = reader->stack->words;
	u32 index = reader->next, count = reader->stack->count;

	while (index && words[index - 1].address >= address)
		index--;
	while (index < count && words[index].address < address)
		index++;
	return reader->next = index;
}

static enum k2p_read_status read_word(struct k2p_stack_source *source, u64 address, u64 *word)
{
	struct reader *reader = (struct reader *)source;
	const struct k2p_sparse_stack *stack = reader->stack;
	u32 index = seek_address(reader, address);

	if (address >= stack->end)
		return K2P_WORD_ABOVE_TOP;
	if (index == stack->count || stack->words[index].address != address)
		return K2P_WORD_IS_DATA;
	*word = stack->words[index].value;
	return K2P_WORD_READ;
}

/* Returns true if any word above the cursor's frame could be a return address. */
static bool has_code_above(const struct k2p_unwind_cursor *cursor, struct reader *reader)
{
	const struct k2p_sparse_stack *stack = reader->stack;

	for (u32 index = seek_address(reader, cursor->sp); index < stack->count; index++) {
		u64 value = stack->words[index].value;
		struct k2p_resolved_address resolved;

		if (value >= stack->sp && value <= stack->end)
			continue;
		k2p_resolve_address(&cursor->unwind_space,
				    k2p_get_code_address(cursor->unwind_space.session,
							 cursor->unwind_space.space, value),
				    true, &resolved);
		if (resolved.unavailable_cause == K2P_MISSING_ELF_FILE ||
		    resolved.unavailable_cause == K2P_OVERLAY ||
		    (resolved.code && resolved.info.call != K2P_NO_CALL))
			return true;
	}
	return false;
}

static enum k2p_failure_cause get_failure_cause(const struct k2p_unwind_cursor *cursor,
						struct reader *reader, u32 flags,
						enum k2p_step_result result)
{
	enum k2p_failure_cause truncation_cause = flags & KPROF_PART_CUT      ? K2P_LIMIT_REACHED
						  : flags & KPROF_PART_BROKEN ? K2P_UNREADABLE_STACK
									      : K2P_NO_FAILURE;

	/* A halt-mode sampler that sets neither flag has found that this return address is fake. */
	if ((cursor->unwind_space.session->info.flags & KPROF_SESSION_OUTSIDE) &&
	    !truncation_cause && result == K2P_UNWIND_FAILED && cursor->cause == K2P_INVALID_CALLER)
		return K2P_NO_FAILURE;
	switch (result) {
	case K2P_OUTERMOST:
		return K2P_NO_FAILURE;
	case K2P_ABOVE_STACK_TOP:
		return truncation_cause;
	case K2P_OTHER_STACK:
		return flags & KPROF_PART_MORE ? K2P_NO_FAILURE : cursor->cause;
	case K2P_NO_CALLER:
		return truncation_cause || has_code_above(cursor, reader) ? cursor->cause
									  : K2P_NO_FAILURE;
	default:
		return cursor->cause;
	}
}

/* A sparse stack records a saved frame pointer only if it points within the stack's bounds. */
static bool is_saved_fp_missing(const struct k2p_unwind_cursor *cursor)
{
	return cursor->cause == K2P_REGISTER_UNAVAILABLE && cursor->frame.is_return_address &&
	       !cursor->has_fp && cursor->frame.info.function &&
	       cursor->frame.info.rule->cfa.base == K2P_BASE_FP;
}

/* Adds the cached callers of the frame at which the cursor matched `cache`. */
static void add_cached_suffix(struct k2p_unwind_state *state, const struct k2p_suffix_cache *cache)
{
	for (u32 i = cache->frame_count - 1; i--;)
		k2p_add_frame(&state->builder, cache->frames[i].display_address, true);
	if (cache->function_at_top)
		state->function_at_top = cache->function_at_top;
}

void k2p_unwind_sparse_stack(struct k2p_unwind_state *state,
			     const struct k2p_callchain_segment *segment)
{
	const struct k2p_sparse_stack *stack = segment->sparse_stack;
	u64 depth = state->unwind_space.session->info.depth;
	struct reader reader = {{read_word}, stack, 0};
	struct k2p_unwind_cursor cursor = {
		.unwind_space = state->unwind_space,
		.source = &reader.source,
		.sp = stack->sp,
		.fp = stack->fp,
		.link = stack->link,
		.has_fp = stack->fp,
		.has_link = !(segment->flags & KPROF_PART_AT_CALL),
	};
	struct k2p_suffix_cache *cache = &state->suffix_caches[cursor.unwind_space.user];
	enum k2p_step_result result = K2P_STEPPED;

	if (!k2p_resolve_leaf(state, segment, &cursor.frame))
		return;
	depth = depth ? k2p_min(depth, KPROF_MAX_DEPTH) : KPROF_MAX_DEPTH;
	k2p_begin_suffix_lookup(cache, &cursor.unwind_space, segment);
	if (segment->flags & KPROF_PART_OWN)
		result = k2p_unwind_step(&cursor);
	k2p_add_resolved_frame(state, &cursor.frame);
	for (u64 callers = 0; result == K2P_STEPPED; callers++) {
		const struct k2p_resolved_address callee = cursor.frame;

		result = k2p_unwind_step(&cursor);
		if (result != K2P_STEPPED)
			break;
		/*
		 * The cursor has crossed a trap, into the context at which the next segment starts.
		 */
		if (!cursor.frame.is_return_address && (segment->flags & KPROF_PART_MORE) &&
		    cursor.sp >= stack->end)
			return;
		if (callers == depth) {
			k2p_mark_failure(state, &callee, K2P_LIMIT_REACHED);
			return;
		}
		if (cursor.is_edge_unproven) {
			if (state->builder.markers == K2P_MAX_MARKERS_PER_SEGMENT) {
				k2p_mark_failure(state, &callee, K2P_INVALID_CALLER);
				return;
			}
			k2p_mark_failure(state, &callee, K2P_PATCHED_CALL);
			cache->new_frame_count = 0; /* the cache has no markers */
		}
		k2p_add_resolved_frame(state, &cursor.frame);
		if (!k2p_match_suffix(cache, &cursor))
			continue;
		if (callers + cache->frame_count <= depth) {
			add_cached_suffix(state, cache);
			k2p_store_suffix(cache, stack, true);
			return;
		}
	}
	enum k2p_failure_cause cause = get_failure_cause(&cursor, &reader, segment->flags, result);

	if (cause)
		k2p_mark_failure(state, &cursor.frame, cause);

	bool exceeds_top = !cursor.unwind_space.user &&
			   (cause ? is_saved_fp_missing(&cursor) : result == K2P_ABOVE_STACK_TOP);

	if (exceeds_top)
		state->function_at_top = cursor.frame.info.function;
	if (!cause) {
		cache->function_at_top = exceeds_top ? cursor.frame.info.function : NULL;
		k2p_store_suffix(cache, stack, false);
	}
}
