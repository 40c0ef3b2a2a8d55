/*
 * Lists the targets of all direct calls in a file. This decodes all of its code, so it runs only
 * when a stack reaches a function that may be an entry point.
 */
#include "code.h"

#include <stdlib.h>

static int compare_addresses(const void *left, const void *right)
{
	return k2p_compare_u64(*(const u64 *)left, *(const u64 *)right);
}

static void list_call_targets(struct k2p_code *code, const struct k2p_region *region)
{
	struct k2p_stream stream = k2p_make_stream(code, region);

	for (u64 address = region->start, mode_end; address < region->start + region->size;
	     address = mode_end) {
		char mode = k2p_get_arm_mode(code, address, &mode_end);

		stream.thumb = mode == 't';
		mode_end = k2p_min(mode_end, region->start + region->size);
		while (mode != 'd' && address < mode_end) {
			const struct k2p_instruction instruction =
				k2p_decode_instruction(&stream, address);

			if (instruction.flow == K2P_FLOW_CALL && instruction.direct)
				*K2P_ARRAY_PUSH(code->env, code->called) = instruction.target;
			address += instruction.length;
		}
	}
}

static void sort_targets(struct k2p_code *code)
{
	if (code->called.count)
		qsort(code->called.items, code->called.count, sizeof(u64), compare_addresses);
}

static bool is_thread_listed(const struct k2p_code *code, u64 address)
{
	size_t count = K2P_FIND_UPPER_BOUND(code->called, address);

	return count && code->called.items[count - 1] == address;
}

/* Adds the functions that the called thunks are named after. */
static void list_thunk_targets(struct k2p_code *code)
{
	const k2p_symbols *symbols = &code->elf->symbols;
	struct k2p_table names = {0};
	size_t length;

	for (size_t i = 0; i < symbols->count; i++) {
		const char *name = k2p_find_thunk_target_name(symbols->items[i].name, &length);

		if (name && is_thread_listed(code, symbols->items[i].start))
			k2p_table_get(code->env, &names, name, length, 0);
	}
	if (!names.entries.count)
		return;
	for (size_t i = 0; i < symbols->count; i++)
		if (k2p_table_find(&names, symbols->items[i].name, strlen(symbols->items[i].name)))
			*K2P_ARRAY_PUSH(code->env, code->called) = symbols->items[i].start;
	sort_targets(code);
}

bool k2p_is_called(struct k2p_code *code, u64 address)
{
	if (!code->calls_listed) {
		code->calls_listed = true;
		for (size_t i = 0; i < code->regions.count; i++)
			list_call_targets(code, &code->regions.items[i]);
		sort_targets(code);
		list_thunk_targets(code);
	}
	return is_thread_listed(code, address);
}
