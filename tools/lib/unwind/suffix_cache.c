/* Caches the last complete callchain of a sparse stack. See suffix_cache.h. */
#include "suffix_cache.h"

void k2p_begin_suffix_lookup(struct k2p_suffix_cache *cache,
			     const struct k2p_unwind_space *unwind_space,
			     const struct k2p_callchain_segment *segment)
{
	const struct k2p_sparse_stack *stack = segment->sparse_stack;
	const struct k2p_maps *space = unwind_space->space, *process = space->process;
	const struct k2p_suffix_key key = {
		.session = unwind_space->session,
		.images = {space->image, process ? process->image : NULL},
		.names = {space->count, process ? process->count : 0},
		.end = stack->end,
		.flags = segment->flags & (KPROF_PART_MORE | KPROF_PART_CUT | KPROF_PART_BROKEN),
	};
	u32 old = cache->word_count, new = stack->count;

	cache->new_frame_count = 0;
	if (memcmp(&key, &cache->key, sizeof(key)) != 0) {
		cache->key = key;
		cache->frame_count = 0;
		return;
	}
	while (old && new && cache->words[old - 1].address == stack->words[new - 1].address &&
	       cache->words[old - 1].value == stack->words[new - 1].value)
		old--, new--;
	cache->unchanged_from = k2p_max(old ? cache->words[old - 1].address + 1 : 0,
					new ? stack->words[new - 1].address + 1 : 0);
}

void k2p_store_suffix(struct k2p_suffix_cache *cache, const struct k2p_sparse_stack *stack,
		      bool matched)
{
	if (!matched)
		cache->frame_count = 0;
	while (cache->new_frame_count && cache->frame_count < KPROF_MAX_DEPTH)
		cache->frames[cache->frame_count++] = cache->new_frames[--cache->new_frame_count];
	cache->word_count = stack->count;
	memcpy(cache->words, stack->words, stack->count * sizeof(*cache->words));
}
