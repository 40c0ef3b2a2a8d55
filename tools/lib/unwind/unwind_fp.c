/*
 * Validates a frame-pointer callchain, and inserts the caller of a frameless leaf. An inferred
 * caller that fails validation is omitted, unless the next frame confirms it. A recorded frame is
 * always kept, with a marker on its callee's side if the edge between them is invalid.
 */
#include "unwinder.h"

#include "edge_cache.h"

static void resolve_caller(const struct k2p_unwind_space *unwind_space, u64 value,
			   bool is_return_address, struct k2p_resolved_address *resolved)
{
	k2p_resolve_address(unwind_space,
			    k2p_get_code_address(unwind_space->session, unwind_space->space, value),
			    is_return_address, resolved);
}

/* Returns the index of `slot` among x86's top-of-stack words, or -1 if it is outside them. */
static int get_top_word_index(const struct k2p_resolved_address *leaf, struct k2p_stack_slot slot)
{
	const struct k2p_rule *rule = leaf->info.rule;
	long long offset = (long long)rule->cfa.offset + slot.offset;
	int word = leaf->code->machine.word_size;

	if (rule->cfa.base != K2P_BASE_SP || rule->cfa_loaded || slot.base != K2P_BASE_CFA ||
	    offset < 0 || offset % word || offset / word >= KPROF_WINDOW_WORDS)
		return -1;
	return (int)(offset / word);
}

/* Returns the leaf's return address candidate, or 0 if the profiler did not record it. */
K2P_INLINE u64 get_caller_candidate(const struct k2p_callchain_segment *segment,
				    struct k2p_frameless_leaf leaf)
{
	if (segment->flags & KPROF_PART_LINK)
		return segment->values[0];
	if (!(segment->window >> leaf.caller_word & 1))
		return 0;
	return segment->values[k2p_count_bits(segment->window & ((1u << leaf.caller_word) - 1))];
}

/* On x86 the top-of-stack words show whether a saved frame pointer equals the register. */
K2P_INLINE bool is_fp_unchanged(const struct k2p_callchain_segment *segment,
				struct k2p_frameless_leaf leaf)
{
	return (segment->copies << 1 | 1) >> leaf.saved_word & 1;
}

/* Locates the leaf's return address in a sample. `is_known` is false if no sample can have it. */
static struct k2p_frameless_leaf describe_leaf(const struct k2p_resolved_address *leaf)
{
	const struct k2p_rule *rule = leaf->info.rule;

	if (k2p_has_link_register(&leaf->code->machine))
		return (struct k2p_frameless_leaf){.is_known = rule->caller_in_link};
	int word = get_top_word_index(leaf, rule->return_address);

	return (struct k2p_frameless_leaf){word >= 0, word >= 0 ? word : 0,
					   1 + get_top_word_index(leaf, rule->saved_fp)};
}

static bool is_trap_code(const struct k2p_resolved_address *resolved)
{
	return resolved->info.rule->interrupted || k2p_is_trap_entry(resolved);
}

static enum k2p_failure_cause get_missing_rule_cause(const struct k2p_rule *rule)
{
	return rule->kind == K2P_RULE_REGISTER_UNAVAILABLE ? K2P_REGISTER_UNAVAILABLE : K2P_NO_RULE;
}

/* Returns true if the segment has a value at `index`, and it follows a direct call to `callee`. */
static bool has_direct_caller_at(const struct k2p_unwind_space *unwind_space,
				 const struct k2p_callchain_segment *segment, u32 index,
				 const struct k2p_resolved_address *callee)
{
	struct k2p_resolved_address caller;

	if (index == segment->count)
		return false;
	resolve_caller(unwind_space, segment->values[index], true, &caller);
	return caller.code == callee->code && caller.info.call == K2P_DIRECT_CALL &&
	       callee->info.function && caller.info.target == callee->info.function->start;
}

/* Returns true if the value at `index` confirms `caller`, whose edge has failed validation. */
static bool is_patched_call(const struct k2p_unwind_space *unwind_space,
			    const struct k2p_callchain_segment *segment, u32 index,
			    const struct k2p_resolved_address *caller)
{
	return k2p_follows_call_site(caller) && caller->info.rule->has_frame_record &&
	       has_direct_caller_at(unwind_space, segment, index, caller);
}

/* Entry code zeroes the link register before it jumps to a function that has no caller. */
static bool is_entered_without_caller(const struct k2p_callchain_segment *segment,
				      const struct k2p_resolved_address *leaf)
{
	return (segment->flags & KPROF_PART_LINK) && !segment->values[0] &&
	       !(segment->flags & KPROF_PART_BROKEN) && leaf->info.rule->caller_in_link &&
	       leaf->info.function && !k2p_is_called(leaf->code, leaf->info.function->start);
}

enum leaf_result {
	CHAIN_VALID,
	CHAIN_VALID_AFTER_FAILURE,
	CHAIN_INVALID,
	STACK_COMPLETE,
};

/* Handles a leaf that may be frameless. If it adds the caller, that becomes `*last`. */
static enum leaf_result repair_leaf(struct k2p_unwind_state *state,
				    const struct k2p_callchain_segment *segment,
				    struct k2p_resolved_address *last)
{
	const struct k2p_rule *rule = last->info.rule;
	bool is_chain_empty = segment->count == segment->candidate_count;
	struct k2p_resolved_address caller;

	if (rule->kind == K2P_RULE_OUTERMOST ||
	    (is_chain_empty && (segment->flags & KPROF_PART_MORE) && k2p_is_trap_entry(last)))
		return STACK_COMPLETE;
	if (rule->kind != K2P_RULE_KNOWN || k2p_is_trap_entry(last)) {
		/* Without a rule, the first recorded caller must call the leaf directly. */
		if (is_chain_empty ? !k2p_can_be_outermost(last)
				   : !has_direct_caller_at(&state->unwind_space, segment,
							   segment->candidate_count, last))
			k2p_mark_failure(state, last, get_missing_rule_cause(rule));
		return CHAIN_VALID_AFTER_FAILURE;
	}
	const struct k2p_frameless_leaf leaf = describe_leaf(last);
	/* The callchain is valid if the profiler started it from the caller's frame pointer. */
	bool is_chain_valid = leaf.saved_word ? is_fp_unchanged(segment, leaf) : rule->fp_intact;
	u64 candidate = leaf.is_known ? get_caller_candidate(segment, leaf) : 0;

	resolve_caller(&state->unwind_space, candidate, !rule->interrupted, &caller);
	bool is_fake = candidate && caller.is_return_address &&
		       k2p_is_fake_return_address(&state->unwind_space, &caller, last);
	bool is_disproved = caller.is_return_address && !k2p_is_possible_caller(&caller, last);

	if (candidate && is_disproved && is_chain_valid &&
	    caller.info.function != last->info.function &&
	    is_patched_call(&state->unwind_space, segment, segment->candidate_count, &caller)) {
		k2p_mark_failure(state, last, K2P_PATCHED_CALL);
		k2p_add_resolved_frame(state, &caller);
		*last = caller;
		return CHAIN_VALID;
	}
	if (!candidate || is_fake || is_disproved ||
	    caller.unavailable_cause == K2P_UNMAPPED_CODE) {
		if (is_chain_empty && (is_fake || k2p_can_be_outermost(last) ||
				       is_entered_without_caller(segment, last)))
			return STACK_COMPLETE;
		k2p_mark_failure(state, last, candidate ? K2P_INVALID_CALLER : K2P_NO_FRAME_RECORD);
		return is_chain_valid ? CHAIN_VALID_AFTER_FAILURE : CHAIN_INVALID;
	}
	k2p_add_resolved_frame(state, &caller);
	if (is_chain_valid && caller.is_return_address && caller.info.rule->has_frame_record &&
	    !is_trap_code(&caller)) {
		k2p_cache_frameless_leaf(last, leaf);
		k2p_cache_edge(&caller, last);
	}
	if (!is_chain_valid && !k2p_can_be_outermost(&caller))
		k2p_mark_failure(state, last, K2P_NO_FRAME_RECORD);
	*last = caller;
	return is_chain_valid ? CHAIN_VALID : CHAIN_INVALID;
}

/* Returns false for a missing file, and for code in a file with neither its symbol nor any CFI. */
static bool can_validate_frame(const struct k2p_resolved_address *resolved)
{
	return resolved->code ? resolved->info.function || resolved->code->fdes.count
			      : resolved->unavailable_cause != K2P_MISSING_ELF_FILE;
}

/*
 * Returns why the next frame record may not belong to this frame, or K2P_NO_FAILURE. `caller` is
 * that record's return address, or NULL if there is none.
 */
static enum k2p_failure_cause check_frame_record(const struct k2p_resolved_address *resolved,
						 const struct k2p_resolved_address *caller)
{
	const struct k2p_rule *rule = resolved->info.rule;

	if (resolved->unavailable_cause == K2P_UNMAPPED_CODE ||
	    resolved->unavailable_cause == K2P_OVERLAY)
		return resolved->unavailable_cause;
	if (is_trap_code(resolved))
		return K2P_TRAP_IN_CHAIN;
	if (rule->has_frame_record || !can_validate_frame(resolved) ||
	    k2p_can_be_outermost(resolved))
		return K2P_NO_FAILURE;
	if (rule->kind == K2P_RULE_KNOWN)
		return K2P_NO_FRAME_RECORD;
	/* Without a rule, only a direct path shows that the chain skips no caller. */
	return caller && k2p_has_direct_path(&caller->info, resolved->info.function)
		       ? K2P_NO_FAILURE
		       : get_missing_rule_cause(rule);
}

/* Checks the edge to `caller`, which is the value before index `next`. */
static void check_edge(struct k2p_unwind_state *state, const struct k2p_callchain_segment *segment,
		       u32 next, const struct k2p_resolved_address *callee,
		       const struct k2p_resolved_address *caller)
{
	enum k2p_failure_cause cause = check_frame_record(callee, caller);

	if (cause) {
		k2p_mark_failure(state, callee, cause);
	} else if (!k2p_is_possible_caller(caller, callee)) {
		if (callee->info.rule->kind != K2P_RULE_OUTERMOST)
			k2p_mark_failure(
				state, callee,
				is_patched_call(&state->unwind_space, segment, next, caller)
					? K2P_PATCHED_CALL
					: K2P_INVALID_CALLER);
	} else if (caller->unavailable_cause == K2P_UNMAPPED_CODE && state->builder.markers) {
		/*
		 * Generated code can make calls, but after a failure such an address is probably
		 * data.
		 */
		k2p_mark_failure(state, callee, K2P_INVALID_CALLER);
	} else if (caller->code && can_validate_frame(caller) &&
		   !check_frame_record(caller, NULL) &&
		   !k2p_is_fake_return_address(&state->unwind_space, caller, callee)) {
		k2p_cache_edge(caller, callee);
	}
}

static void end_segment(struct k2p_unwind_state *state, const struct k2p_callchain_segment *segment,
			const struct k2p_resolved_address *last)
{
	enum k2p_failure_cause cause = check_frame_record(last, NULL);

	if (cause == K2P_TRAP_IN_CHAIN && (segment->flags & KPROF_PART_MORE))
		cause = K2P_NO_FAILURE; /* the next segment is the interrupted code */
	if (!cause && (state->unwind_space.session->info.flags & KPROF_SESSION_NO_CHAIN))
		cause = K2P_NO_FRAME_RECORD;
	if (!cause && (segment->flags & KPROF_PART_BROKEN))
		cause = K2P_UNREADABLE_STACK;
	/* A value that is not a return address cannot be the outermost frame. */
	if (!cause && last->is_return_address && last->info.call == K2P_NO_CALL)
		cause = K2P_INVALID_CALLER;
	if (segment->flags & KPROF_PART_CUT)
		cause = K2P_LIMIT_REACHED;
	bool is_entry =
		cause && (last->info.rule->kind == K2P_RULE_OUTERMOST ||
			  (cause != K2P_LIMIT_REACHED && !last->info.rule->has_frame_record &&
			   k2p_can_be_outermost(last)));

	if (cause && !is_entry)
		k2p_mark_failure(state, last, cause);
}

K2P_INLINE u64 clear_thumb_bit(const struct k2p_unwind_space *unwind_space, u64 address)
{
	return address & (unwind_space->session->arch == KPROF_ARCH_ARM ? ~1ULL : ~0ULL);
}

/* Adds the values from index `next` while their edges are cached. Returns the next index. */
K2P_INLINE u32 add_cached_frames(struct k2p_unwind_state *state,
				 const struct k2p_callchain_segment *segment, u32 next,
				 struct k2p_edge_cursor cursor)
{
	const u64 mask = clear_thumb_bit(&state->unwind_space, ~0ULL);
	const unaligned_u64 *values = segment->values;
	const u32 count = segment->count;
	u64 *out = state->builder.next;

	for (; next < count; next++) {
		u64 address = values[next] & mask;
		const struct k2p_cached_edge *edge = k2p_follow_cached_edge(&cursor, address);

		if (!edge ||
		    __builtin_expect(!(edge->flags & K2P_EDGE_FRAMED) && next + 1 < count, 0))
			break;
		*out++ = address - !!(edge->flags & K2P_EDGE_PAST_END);
	}
	state->builder.next = out;
	return next;
}

K2P_INLINE struct k2p_edge_cursor make_edge_cursor(const struct k2p_unwind_space *unwind_space,
						   u64 address)
{
	const struct k2p_text_range text_range = k2p_find_text_range(unwind_space->space, address);

	return (struct k2p_edge_cursor){unwind_space->space, text_range,
					address - text_range.region_start};
}

static bool is_complete_at(const struct k2p_callchain_segment *segment, u32 next)
{
	return next == segment->count && !(segment->flags & (KPROF_PART_CUT | KPROF_PART_BROKEN));
}

/* Adds the value at `index`, which becomes `*last`. Returns false if the segment ends instead. */
static bool add_caller(struct k2p_unwind_state *state, const struct k2p_callchain_segment *segment,
		       u32 index, struct k2p_resolved_address *last, bool skip_edge_check)
{
	struct k2p_resolved_address caller;

	resolve_caller(&state->unwind_space, segment->values[index], true, &caller);
	if (index + 1 == segment->count && !(segment->flags & KPROF_PART_CUT) &&
	    last->info.rule->has_frame_record &&
	    k2p_is_fake_return_address(&state->unwind_space, &caller, last))
		return false;
	/* perf would parse such an address as a context entry. */
	if (caller.address >= K2P_CONTEXT_MIN ||
	    state->builder.markers == K2P_MAX_MARKERS_PER_SEGMENT) {
		k2p_mark_failure(state, last, K2P_INVALID_CALLER);
		return false;
	}
	/* Trap entry may build a frame record with the interrupted pc, which follows no call. */
	if (k2p_is_trap_entry(last) && caller.info.function && caller.info.call == K2P_NO_CALL)
		resolve_caller(&state->unwind_space, segment->values[index], false, &caller);
	else if (!skip_edge_check)
		check_edge(state, segment, index + 1, last, &caller);
	k2p_add_resolved_frame(state, &caller);
	state->unvalidated |= !can_validate_frame(&caller);
	*last = caller;
	return true;
}

/* Adds the values from index `next`. `last` is the frame before them. */
static void check_chain(struct k2p_unwind_state *state, const struct k2p_callchain_segment *segment,
			u32 next, struct k2p_resolved_address *last)
{
	while (next < segment->count) {
		const struct k2p_unwind_space *unwind_space = &state->unwind_space;
		u32 previous = next;

		if (last->info.rule->has_frame_record && !is_trap_code(last))
			next = add_cached_frames(
				state, segment, next,
				make_edge_cursor(unwind_space,
						 last->address - last->is_return_address));
		if (next > previous && is_complete_at(segment, next))
			return;
		if (next > previous)
			resolve_caller(unwind_space, segment->values[next - 1], true, last);
		if (next < segment->count && !add_caller(state, segment, next++, last, false))
			return;
	}
	end_segment(state, segment, last);
}

static void check_chain_from_leaf(struct k2p_unwind_state *state,
				  const struct k2p_callchain_segment *segment)
{
	enum leaf_result result = CHAIN_VALID;
	u32 next = segment->candidate_count;
	struct k2p_resolved_address last;

	if (!k2p_resolve_leaf(state, segment, &last))
		return;
	k2p_add_resolved_frame(state, &last);
	state->unvalidated |= last.unavailable_cause == K2P_MISSING_ELF_FILE;
	if (last.unavailable_cause == K2P_MISSING_ELF_FILE && k2p_may_omit_leaf_caller(segment))
		k2p_mark_failure(state, &last, K2P_MISSING_ELF_FILE);
	else if (last.code && !last.is_return_address && !last.info.rule->has_frame_record)
		result = repair_leaf(state, segment, &last);
	else if (last.code && !last.is_return_address && !is_trap_code(&last))
		k2p_cache_framed_leaf(&last);
	if (result == CHAIN_INVALID || result == STACK_COMPLETE)
		return;
	if (result == CHAIN_VALID || next == segment->count ||
	    add_caller(state, segment, next++, &last, true))
		check_chain(state, segment, next, &last);
}

void k2p_validate_fp_callchain(struct k2p_unwind_state *state,
			       const struct k2p_callchain_segment *segment)
{
	const struct k2p_unwind_space *unwind_space = &state->unwind_space;
	u64 pc = clear_thumb_bit(unwind_space, segment->pc), caller = 0;
	struct k2p_edge_cursor cursor = make_edge_cursor(unwind_space, pc);
	const struct k2p_cached_edge *edge = NULL;
	bool is_known = !(segment->flags & KPROF_PART_AT_CALL);

	if (is_known && !k2p_is_framed_leaf(&cursor.text_range, pc)) {
		const struct k2p_frameless_leaf leaf =
			k2p_get_frameless_leaf(&cursor.text_range, pc);

		if (leaf.is_known && is_fp_unchanged(segment, leaf)) {
			caller = clear_thumb_bit(unwind_space, get_caller_candidate(segment, leaf));
			edge = k2p_follow_cached_edge(&cursor, caller);
		}
		is_known = edge && (edge->flags & K2P_EDGE_FRAMED);
	}
	if (!is_known) {
		check_chain_from_leaf(state, segment);
		return;
	}
	k2p_add_frame(&state->builder, pc, false);
	if (edge)
		k2p_add_frame(&state->builder, caller - !!(edge->flags & K2P_EDGE_PAST_END), true);
	u32 next = add_cached_frames(state, segment, segment->candidate_count, cursor);
	u64 outermost = next > segment->candidate_count ? segment->values[next - 1] : caller;
	struct k2p_resolved_address last;

	if (is_complete_at(segment, next) &&
	    !(unwind_space->session->info.flags & KPROF_SESSION_NO_CHAIN))
		return;
	resolve_caller(unwind_space, outermost ? outermost : pc, outermost, &last);
	check_chain(state, segment, next, &last);
}
