/* Sets of integers, stored as sorted, disjoint intervals. A zeroed set is empty. */
#include "base.h"

/* Returns the index of the first interval that ends after `number`. */
static size_t find_first_interval_after(const k2p_intervals *set, u64 number)
{
	size_t low = 0, high = set->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (set->items[middle].end > number)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

bool k2p_intervals_overlap(const k2p_intervals *set, u64 start, u64 end)
{
	size_t index = find_first_interval_after(set, start);

	return index < set->count && set->items[index].start < end;
}

void k2p_add_interval(struct k2p_env *env, k2p_intervals *set, u64 start, u64 end)
{
	size_t first = start ? find_first_interval_after(set, start - 1) : 0, after = first;
	size_t count = set->count;

	for (; after < count && set->items[after].start <= end; after++) {
		start = k2p_min(start, set->items[after].start);
		end = k2p_max(end, set->items[after].end);
	}
	if (after == first)
		(void)K2P_ARRAY_PUSH(env, *set);
	memmove(set->items + first + 1, set->items + after, (count - after) * sizeof(*set->items));
	set->items[first] = (struct k2p_interval){start, end};
	set->count = first + 1 + count - after;
}
