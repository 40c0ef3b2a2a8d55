/* Resolves an address to its source file, line and inlined calls. */
#include "../unwind/code.h"
#include "debug.h"

static struct k2p_source_frame find_source_line(struct k2p_debug *debug, struct k2p_unit *unit,
						u64 address)
{
	size_t count = K2P_FIND_UPPER_BOUND(unit->rows, address);
	const struct k2p_line_row *row = count ? &unit->rows.items[count - 1] : NULL;

	if (!row || !row->line)
		return (struct k2p_source_frame){0};
	return (struct k2p_source_frame){.file = k2p_get_unit_file(debug, unit, row->file),
					 .line = row->line};
}

/* Returns the inlined function's names, with the file and line of its call site. */
static const struct k2p_source_frame *
describe_inlined_call(struct k2p_debug *debug, struct k2p_unit *unit, struct k2p_scope *call)
{
	struct k2p_source_frame *source_frame = &call->source_frame;
	Dwarf_Attribute attribute;
	Dwarf_Word file, line = 0;

	if (source_frame->function)
		return source_frame;
	const char *name = k2p_get_linkage_name(&call->die);

	source_frame->linkage = name ? name : "[unknown]";
	source_frame->function = k2p_demangle_name(debug->elf->env, source_frame->linkage);
	if (!dwarf_formudata(dwarf_attr(&call->die, DW_AT_call_file, &attribute), &file))
		source_frame->file = k2p_get_unit_file(debug, unit, file);
	dwarf_formudata(dwarf_attr(&call->die, DW_AT_call_line, &attribute), &line);
	source_frame->line = line;
	return source_frame;
}

unsigned k2p_get_source_frames(struct k2p_elf *elf, struct k2p_symbol *symbol, u64 address,
			       struct k2p_source_frame source_frames[K2P_MAX_INLINED])
{
	struct k2p_debug *debug = k2p_get_debug_info(elf);
	struct k2p_unit *unit =
		k2p_is_in_overlay(elf, address) ? NULL : k2p_find_unit(debug, address);
	const struct k2p_address_range *range =
		unit ? k2p_find_address_range(&unit->ranges, address) : NULL;
	unsigned count = 0;

	source_frames[0] =
		unit ? find_source_line(debug, unit, address) : (struct k2p_source_frame){0};
	for (struct k2p_scope *scope = range ? &unit->scopes.items[range->owner] : NULL;
	     scope && scope->outer; scope = &unit->scopes.items[scope->outer - 1]) {
		const struct k2p_source_frame *call = describe_inlined_call(debug, unit, scope);

		/* A marker replaces the calls beyond the limit. The last one supplies its line. */
		if (count < K2P_MAX_INLINED - 1) {
			source_frames[count].function = call->function;
			source_frames[count++].linkage = call->linkage;
		} else {
			source_frames[count - 1] = (struct k2p_source_frame){
				.function = K2P_INCOMPLETE_NAME, .linkage = K2P_INCOMPLETE_NAME};
		}
		source_frames[count] = *call;
	}
	source_frames[count].linkage = symbol->name;
	source_frames[count].function = k2p_get_demangled_name(elf, symbol);
	return count + 1;
}
