/*
 * A fast path for sparse stacks. A callchain's outer frames are usually those of the previous
 * sample, and a step depends only on its starting frame and the words above it. So when the cursor
 * reaches a frame of the last complete callchain, with the same words above it, the rest of that
 * callchain is reused.
 */
#ifndef K2P_SUFFIX_CACHE_H
#define K2P_SUFFIX_CACHE_H

#include "../dump/sparse_stack.h"
#include "step.h"

/* A frame that a step reached through a return address. */
struct k2p_cached_frame {
	u64 address, display_address;
	u64 sp, fp; /* fp is K2P_U64_MAX if it is unknown */
};

/* Every input of unwinding other than the registers and the stack words. */
struct k2p_suffix_key {
	const struct k2p_session *session;
	/* of the address space, and of the process whose mappings it borrows */
	const struct k2p_process_image *images[2];
	u64 names[2], end, flags;
};

/* The last complete callchain of kernel or user mode. A zeroed cache is empty. */
struct k2p_suffix_cache {
	struct k2p_suffix_key key;
	u32 word_count, frame_count;
	struct k2p_stack_word words[K2P_MAX_WORDS];
	struct k2p_cached_frame frames[KPROF_MAX_DEPTH]; /* outermost first */
	const struct k2p_function *function_at_top;	 /* as in struct k2p_unwind_state */

	/* For the sample being unwound. */
	u64 unchanged_from; /* the words from this address up are unchanged */
	u32 new_frame_count;
	struct k2p_cached_frame new_frames[KPROF_MAX_DEPTH]; /* innermost first */
};

void k2p_begin_suffix_lookup(struct k2p_suffix_cache *cache,
			     const struct k2p_unwind_space *unwind_space,
			     const struct k2p_callchain_segment *segment);

/*
 * Call after each step. Returns true if the cursor's frame equals `frames[frame_count - 1]` of the
 * cached callchain. The lower entries are its callers.
 */
[[nodiscard]] static inline bool k2p_match_suffix(struct k2p_suffix_cache *cache,
						  const struct k2p_unwind_cursor *cursor)
{
	const struct k2p_cached_frame current = {
		cursor->frame.address, k2p_get_display_address(&cursor->frame), cursor->sp,
		cursor->has_fp ? cursor->fp : K2P_U64_MAX};

	/* Frames inside a trap are dropped, so that the cache has only ordinary calls. */
	if (!cursor->frame.is_return_address || cursor->has_link ||
	    cache->new_frame_count == KPROF_MAX_DEPTH) {
		cache->new_frame_count = 0;
		return false;
	}
	while (cache->frame_count && cache->frames[cache->frame_count - 1].sp < current.sp)
		cache->frame_count--;
	if (cache->frame_count && current.sp >= cache->unchanged_from &&
	    !memcmp(&current, &cache->frames[cache->frame_count - 1], sizeof(current)))
		return true;
	cache->new_frames[cache->new_frame_count++] = current;
	return false;
}

/* Caches a complete callchain. Unless it `matched` the cache, it replaces all cached frames. */
void k2p_store_suffix(struct k2p_suffix_cache *cache, const struct k2p_sparse_stack *stack,
		      bool matched);

#endif
