/* Symbolizes a location from k2p_locate_frame(). */
#include "symbols.h"

void k2p_symbolize_location(struct k2p_location *location)
{
	struct k2p_elf *elf = location->object ? location->object->elf : NULL;

	location->symbol = elf ? k2p_find_function_symbol(elf, location->address) : NULL;
	if (location->symbol)
		location->name = k2p_get_demangled_name(elf, location->symbol);
	else if (!location->name)
		location->name = "[unknown]";
}

unsigned k2p_get_location_frames(const struct k2p_location *location,
				 struct k2p_source_frame source_frames[K2P_MAX_INLINED])
{
	struct k2p_symbol *symbol = location->symbol;

	if (!symbol) {
		source_frames[0] =
			(struct k2p_source_frame){location->name, location->name, NULL, 0};
		return 1;
	}
	/* A return address may be on a different line from its call. */
	bool after_call = location->is_return_address && location->address > symbol->start;

	unsigned count = k2p_get_source_frames(location->object->elf, symbol,
					       location->address - after_call, source_frames);
	unsigned hooks = 0;

	/* Skip the inlined call that emits an event, or it would be the leaf of all its samples. */
	while (hooks + 1 < count && (!strcmp(source_frames[hooks].function, "kprof_report") ||
				     !strcmp(source_frames[hooks].function, "kprof_report_at")))
		hooks++;
	memmove(source_frames, source_frames + hooks, (count - hooks) * sizeof(*source_frames));
	return count - hooks;
}
