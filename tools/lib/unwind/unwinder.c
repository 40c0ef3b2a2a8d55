/* Selects the unwind method for each segment of a sample, and counts incomplete callchains. */
#include "unwinder.h"

#include "edge_cache.h"
#include "tail_calls.h"

void k2p_mark_failure(struct k2p_unwind_state *state, const struct k2p_resolved_address *callee,
		      enum k2p_failure_cause cause)
{
	const struct k2p_function *function = callee->info.function;

	k2p_add_marker(&state->builder,
		       cause == K2P_LIMIT_REACHED ? K2P_TRUNCATED : K2P_INCOMPLETE);
	if (cause == K2P_NO_FRAME_RECORD && function && function->saves_pc)
		cause = K2P_APCS_FRAME;
	if (!state->first_failure.cause)
		state->first_failure =
			(struct k2p_unwind_failure){callee->object, function, cause, 0};
}

bool k2p_resolve_leaf(struct k2p_unwind_state *state, const struct k2p_callchain_segment *segment,
		      struct k2p_resolved_address *first)
{
	const struct k2p_unwind_space *unwind_space = &state->unwind_space;

	k2p_resolve_address(
		unwind_space,
		k2p_get_leaf_address(unwind_space->session, unwind_space->space, segment),
		segment->flags & KPROF_PART_AT_CALL, first);
	if (!first->code || first->code->machine.word_size == unwind_space->session->word_size)
		return true;
	k2p_add_resolved_frame(state, first);
	k2p_mark_failure(state, first, K2P_WORD_SIZE_MISMATCH);
	return false;
}

/*
 * A segment with no return address candidates was unwound by the kernel, unless it starts at a
 * call.
 */
static void add_recorded_segment(struct k2p_unwind_state *state, const struct k2p_sample *sample,
				 const struct k2p_callchain_segment *segment)
{
	u64 *callers = state->builder.next + 2;
	enum k2p_marker marker = k2p_add_recorded_frames(&state->builder, sample, segment);

	k2p_adjust_return_addresses(&state->unwind_space, callers, state->builder.next);
	state->unvalidated = true;
	if (marker != K2P_NO_MARKER) {
		struct k2p_resolved_address last;

		k2p_resolve_address(&state->unwind_space, state->builder.next[-1], false, &last);
		k2p_mark_failure(state, &last,
				 marker == K2P_TRUNCATED ? K2P_LIMIT_REACHED
							 : K2P_UNREADABLE_STACK);
	}
}

static void unwind_segment(struct k2p_unwind_state *state, const struct k2p_sample *sample,
			   const struct k2p_callchain_segment *segment)
{
	struct k2p_unwind_space *unwind_space = &state->unwind_space;

	unwind_space->user = segment->flags & KPROF_PART_USER;
	unwind_space->space = k2p_get_sample_maps(sample, unwind_space->user);
	k2p_begin_segment(&state->builder, segment);
	u64 *first = state->builder.next;

	if (segment->sparse_stack)
		k2p_unwind_sparse_stack(state, segment);
	else if (segment->flags & (KPROF_PART_LINK | KPROF_PART_WINDOW | KPROF_PART_AT_CALL))
		k2p_validate_fp_callchain(state, segment);
	else {
		add_recorded_segment(state, sample, segment);
		return;
	}
	k2p_insert_tail_calls(unwind_space, &state->builder, first,
			      sample->record->segment_count - 1 -
				      (segment - sample->record->segments));
}

static void count_failure(struct k2p_elf_unwinder *unwinder,
			  const struct k2p_unwind_failure *failure)
{
	const u64 key[] = {(uintptr_t)failure->object, (uintptr_t)failure->function,
			   failure->cause};
	struct k2p_unwind_failure *entry =
		k2p_table_get(unwinder->env, &unwinder->failures, key, sizeof(key), sizeof(*entry));

	if (!entry->samples)
		*entry = *failure;
	entry->samples++;
	unwinder->incomplete_samples++;
}

static void unwind_sample(struct k2p_unwinder *base, const struct k2p_sample *sample,
			  struct k2p_callchain *chain)
{
	struct k2p_elf_unwinder *unwinder = (struct k2p_elf_unwinder *)base;
	struct k2p_unwind_state state = {.builder = k2p_begin_callchain(chain),
					 .unwind_space = {.session = sample->session},
					 .suffix_caches = unwinder->suffix_caches};

	for (u32 i = 0; i < sample->record->segment_count; i++)
		unwind_segment(&state, sample, &sample->record->segments[i]);
	k2p_end_callchain(&state.builder);
	unwinder->samples++;
	unwinder->last_failure = state.first_failure;
	unwinder->last_function_at_top = state.function_at_top;
	if (state.first_failure.cause)
		count_failure(unwinder, &state.first_failure);
	else
		unwinder->unvalidated += state.unvalidated;
}

struct k2p_elf_unwinder *k2p_create_unwinder(struct k2p_env *env)
{
	struct k2p_elf_unwinder *unwinder = k2p_alloc_memory(env, sizeof(*unwinder));

	unwinder->unwinder.unwind_sample = unwind_sample;
	unwinder->env = env;
	return unwinder;
}
