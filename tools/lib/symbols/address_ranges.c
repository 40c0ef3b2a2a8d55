/* Converts nested or overlapping address ranges to disjoint ones, for binary search. */
#include "../unwind/code.h"
#include "symbols.h"

#include <stdlib.h>

static int compare_ranges(const void *left, const void *right)
{
	const struct k2p_address_range *a = left, *b = right;

	return a->start != b->start ? k2p_compare_u64(a->start, b->start)
				    : k2p_compare_u64(a->owner, b->owner);
}

/* Assigns the addresses from `done` to `limit` to the active ranges; the last has priority. */
static void assign_addresses(struct k2p_env *env, k2p_address_ranges *active,
			     k2p_address_ranges *flat, u64 done, u64 limit)
{
	while (active->count) {
		const struct k2p_address_range *top = &active->items[active->count - 1];
		struct k2p_address_range *last = flat->count ? &flat->items[flat->count - 1] : NULL;
		u64 end = k2p_min(top->end, limit);

		if (end > done && last && last->owner == top->owner && last->end == done)
			last->end = end;
		else if (end > done)
			*K2P_ARRAY_PUSH(env, *flat) =
				(struct k2p_address_range){done, end, top->owner};
		if (top->end > limit)
			return;
		done = k2p_max(done, end);
		active->count--;
	}
}

void k2p_flatten_ranges(struct k2p_env *env, k2p_address_ranges *ranges)
{
	k2p_address_ranges active = {0}, flat = {0}; /* `active` is sorted by owner */

	if (ranges->count)
		qsort(ranges->items, ranges->count, sizeof(*ranges->items), compare_ranges);
	for (size_t i = 0; i < ranges->count; i++) {
		const struct k2p_address_range *range = &ranges->items[i];
		struct k2p_address_range *slot = K2P_ARRAY_PUSH(env, active);

		for (; slot > active.items && slot[-1].owner > range->owner; slot--)
			*slot = slot[-1];
		*slot = *range;
		assign_addresses(env, &active, &flat, range->start,
				 i + 1 < ranges->count ? range[1].start : K2P_U64_MAX);
	}
	k2p_free_memory(active.items);
	k2p_free_memory(ranges->items);
	*ranges = flat;
}

const struct k2p_address_range *k2p_find_address_range(const k2p_address_ranges *flat, u64 address)
{
	size_t count = K2P_FIND_UPPER_BOUND(*flat, address);

	return count && address < flat->items[count - 1].end ? &flat->items[count - 1] : NULL;
}
