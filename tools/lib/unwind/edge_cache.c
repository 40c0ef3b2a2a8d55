/* Fills the caches of the frame-pointer fast path. See edge_cache.h. */
#include "edge_cache.h"

static u64 *allocate_bitmap(struct k2p_code *code, const struct k2p_region *region)
{
	return k2p_alloc_memory(code->env, (region->size / 64 + 1) * sizeof(u64));
}

static void set_bit(u64 *bits, u64 index)
{
	bits[index / 64] |= 1ULL << index % 64;
}

void k2p_cache_framed_leaf(const struct k2p_resolved_address *leaf)
{
	u64 address = leaf->address - leaf->bias;
	struct k2p_region *region = k2p_lookup_region(leaf->code, address);

	if (!region->framed_leaves)
		region->framed_leaves = allocate_bitmap(leaf->code, region);
	set_bit(region->framed_leaves, address - region->start);
}

void k2p_cache_frameless_leaf(const struct k2p_resolved_address *leaf,
			      struct k2p_frameless_leaf entry)
{
	u64 address = leaf->address - leaf->bias;
	struct k2p_region *region = k2p_lookup_region(leaf->code, address);

	if (!region->frameless_leaves)
		region->frameless_leaves =
			k2p_alloc_memory(leaf->code->env, region->size * sizeof(entry));
	region->frameless_leaves[address - region->start] = entry;
}

void k2p_cache_edge(const struct k2p_resolved_address *caller,
		    const struct k2p_resolved_address *callee)
{
	struct k2p_code *code = caller->code;
	const struct k2p_unwind_info *info = &code->infos.items[caller->info_index];
	const struct k2p_function *function = callee->info.function;
	u64 address = caller->address - caller->bias;
	struct k2p_region *region = k2p_lookup_region(code, address - 1);
	u32 offset = address - region->start;
	struct k2p_cached_edge edge = {
		.flags = offset % 4 | info->is_past_end * K2P_EDGE_PAST_END |
			 info->rule->has_frame_record * K2P_EDGE_FRAMED,
		.callee_size = K2P_ANY_CALLEE,
	};

	/* A function's end may be the next one's start, and then may be a fake return address. */
	if (!info->may_reach_any || !info->function || address == info->function->end) {
		if (!function || function->code != code ||
		    function->start - region->start >= region->size)
			return;
		edge.callee_start = function->start - region->start;
		edge.callee_size = function->end - function->start;
	}
	if (!region->edges)
		region->edges = k2p_alloc_memory(code->env, (region->size / 4 + 1) * sizeof(edge));
	region->edges[offset / 4] = edge;
}

static void mark_function_end(struct k2p_region *region, u64 end)
{
	if (end - 1 - region->start < region->size)
		set_bit(region->last_bytes, end - 1 - region->start);
}

static void mark_function_ends(struct k2p_code *code)
{
	const struct k2p_elf *elf = code->elf;
	struct k2p_region *region;

	for (size_t i = 0; i < code->regions.count; i++) {
		region = &code->regions.items[i];
		region->last_bytes = allocate_bitmap(code, region);
		mark_function_end(region, region->start + region->size);
	}
	for (size_t i = 0; i < elf->symbols.count + code->fdes.count; i++) {
		u64 end = i < elf->symbols.count ? elf->symbols.items[i].end
						 : code->fdes.items[i - elf->symbols.count].end;

		if ((region = k2p_lookup_region(code, end - 1)))
			mark_function_end(region, end);
	}
}

static struct k2p_text_range get_range_with_ends(const struct k2p_unwind_space *unwind_space,
						 u64 address)
{
	struct k2p_text_range text_range = k2p_find_text_range(unwind_space->space, address);

	if (text_range.size && text_range.region->last_bytes)
		return text_range;
	struct k2p_elf *elf = k2p_lookup_range(unwind_space->space, address)->elf;
	struct k2p_code *code = elf ? k2p_get_code(elf) : NULL;

	if (code && code->regions.count && !code->regions.items[0].last_bytes)
		mark_function_ends(code);
	return k2p_find_text_range(unwind_space->space, address);
}

/* Skips the return addresses that are in `range`, and not just past a function's end. */
static u64 *skip_inner_return_addresses(struct k2p_text_range text_range, u64 *entry,
					const u64 *end)
{
	const u64 *last_bytes = text_range.region->last_bytes;
	const u64 first = text_range.start + 1,
		  skipped = text_range.start - text_range.region_start;

	while (entry < end && *entry - first < text_range.size &&
	       !k2p_test_bit(last_bytes, *entry - first + skipped))
		entry++;
	return entry;
}

void k2p_adjust_return_addresses(const struct k2p_unwind_space *unwind_space, u64 *entry,
				 const u64 *end)
{
	while (entry < end) {
		const struct k2p_text_range text_range =
			get_range_with_ends(unwind_space, *entry - 1);

		if (!text_range.size) {
			entry++;
			continue;
		}
		entry = skip_inner_return_addresses(text_range, entry, end);
		if (entry < end && *entry - 1 - text_range.start < text_range.size) {
			struct k2p_resolved_address resolved;

			k2p_resolve_address(unwind_space, *entry, true, &resolved);
			*entry++ = k2p_get_display_address(&resolved);
		}
	}
}
