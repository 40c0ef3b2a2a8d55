/*
 * A fast path for frame-pointer callchains: it caches the leaves and call edges that passed
 * validation, in tables small enough for the CPU's cache. It only repeats results of unwind_fp.c,
 * which handles every miss.
 */
#ifndef K2P_EDGE_CACHE_H
#define K2P_EDGE_CACHE_H

#include "step.h"

/* An edge's flags. The two lowest bits are those of its return address. */
constexpr int K2P_EDGE_PAST_END = 4;
constexpr int K2P_EDGE_FRAMED = 8; /* without it, the frame is valid only as the outermost one */
constexpr int K2P_ANY_CALLEE = 2 * K2P_MAX_REGION_SIZE - 1; /* as `callee_size` */

/* A leaf without a frame record, and where a sample has its return address and saved fp. */
struct k2p_frameless_leaf {
	u8 is_known : 1;
	u8 caller_word : 3; /* index among x86's top-of-stack words */
	u8 saved_word : 4;  /* 1 + the index of the saved fp; 0 if the register is intact */
};

/*
 * A region has one entry per four bytes, in which two calls rarely end. Addresses are offsets in
 * the region.
 */
struct k2p_cached_edge {
	u32 callee_start;
	u32 flags : 4;
	u32 callee_size : 28; /* 0 in an empty entry */
};

/* The intersection of one mapping and one region of its file. */
struct k2p_text_range {
	u64 start, size;
	u64 region_start; /* the region's run-time address */
	struct k2p_region *region;
};

/* Returns an empty range unless the unwinder has already loaded the file at `address`. */
K2P_INLINE struct k2p_text_range k2p_find_text_range(struct k2p_maps *space, u64 address)
{
	const struct k2p_range *range = k2p_lookup_range(space, address);
	struct k2p_code *code = range->elf ? range->elf->code : NULL;
	struct k2p_region *region = code ? k2p_lookup_region(code, address - range->bias) : NULL;

	if (!region)
		return (struct k2p_text_range){0};
	u64 offset = address - range->bias - region->start;
	u64 below = k2p_min(offset, address - range->start);
	u64 above = k2p_min(region->size - offset, range->start + range->size - address);

	return (struct k2p_text_range){address - below, below + above, address - offset, region};
}

K2P_INLINE bool k2p_test_bit(const u64 *bits, u64 index)
{
	return bits[index / 64] >> index % 64 & 1;
}

/* Returns true if the leaf at `pc`, which a nonempty range contains, has a frame record. */
K2P_INLINE bool k2p_is_framed_leaf(const struct k2p_text_range *text_range, u64 pc)
{
	return text_range->size && text_range->region->framed_leaves &&
	       k2p_test_bit(text_range->region->framed_leaves, pc - text_range->region_start);
}

/* Returns the leaf's entry, which is zero unless it is cached as frameless. */
K2P_INLINE struct k2p_frameless_leaf k2p_get_frameless_leaf(const struct k2p_text_range *text_range,
							    u64 pc)
{
	return text_range->size && text_range->region->frameless_leaves
		       ? text_range->region->frameless_leaves[pc - text_range->region_start]
		       : (struct k2p_frameless_leaf){0};
}

/* A cursor over cached edges. `inner` is the last frame's offset in the range's region. */
struct k2p_edge_cursor {
	struct k2p_maps *space;
	struct k2p_text_range text_range;
	u32 inner;
};

/* Returns the edge from the last frame to `address`, and advances; or NULL on a cache miss. */
K2P_INLINE const struct k2p_cached_edge *k2p_follow_cached_edge(struct k2p_edge_cursor *cursor,
								u64 address)
{
	struct k2p_text_range *text_range = &cursor->text_range;

	if (__builtin_expect(address - 1 - text_range->start >= text_range->size, 0)) {
		*text_range = k2p_find_text_range(cursor->space, address - 1);
		cursor->inner = K2P_MAX_REGION_SIZE; /* matches only K2P_ANY_CALLEE */
		if (!text_range->size)
			return NULL;
	}
	if (__builtin_expect(!text_range->region->edges, 0))
		return NULL;
	u32 offset = address - text_range->region_start;
	const struct k2p_cached_edge *edge = &text_range->region->edges[offset / 4];

	if (edge->flags % 4 != offset % 4 ||
	    cursor->inner - edge->callee_start >= edge->callee_size)
		return NULL;
	cursor->inner = offset - 1;
	return edge;
}

void k2p_cache_framed_leaf(const struct k2p_resolved_address *leaf);
void k2p_cache_frameless_leaf(const struct k2p_resolved_address *leaf,
			      struct k2p_frameless_leaf entry);
/* Caches a valid edge, after which a callchain may continue or end at `caller` with no marker. */
void k2p_cache_edge(const struct k2p_resolved_address *caller,
		    const struct k2p_resolved_address *callee);
/* Decrements each return address in [`entry`, `end`) that is just past its function's end. */
void k2p_adjust_return_addresses(const struct k2p_unwind_space *unwind_space, u64 *entry,
				 const u64 *end);

#endif
