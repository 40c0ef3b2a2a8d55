/*
 * Builds a file's merged symbol table from its ELF symbols, its PLT and its FDEs. All outputs
 * resolve addresses through it.
 */
#include "../unwind/code.h"
#include "symbols.h"

static bool is_fde_start(const struct k2p_code *code, u64 address)
{
	const struct k2p_fde *fde = k2p_find_fde(code, address);

	return fde && fde->start == address;
}

/* Adds the target of each direct call in a symbol's code. */
static void add_call_targets(struct k2p_elf *elf, const struct k2p_symbol *symbol,
			     k2p_intervals *called)
{
	u64 mode_end;
	struct k2p_stream stream = {
		.arch = k2p_elf_get_arch(elf),
		.bytes = k2p_elf_get_bytes(elf, symbol->start, symbol->end - symbol->start),
		.start = symbol->start,
		.size = symbol->end - symbol->start,
		.thumb = symbol->thumb ||
			 k2p_get_arm_mode(k2p_get_code(elf), symbol->start, &mode_end) == 't',
	};

	for (u64 address = symbol->start; stream.bytes && stream.arch && address < symbol->end;) {
		struct k2p_instruction instruction = k2p_decode_instruction(&stream, address);

		address += instruction.length;
		/* A call to the next instruction only reads the pc. */
		if (instruction.flow == K2P_FLOW_CALL && instruction.direct &&
		    instruction.target != address)
			k2p_add_interval(elf->env, called, instruction.target,
					 instruction.target + 1);
	}
}

static bool is_inner_label(const struct k2p_symbol *symbol)
{
	return symbol->label && symbol->binding == STB_LOCAL;
}

/*
 * Assembly often has functions without a size, and named loops. Such a local label belongs to the
 * preceding function, unless it is called or an FDE starts there.
 */
static void add_symbols(struct k2p_elf *elf, k2p_symbols *functions)
{
	const struct k2p_code *code = elf->code;
	k2p_intervals called = {0};
	bool in_function = false;

	for (size_t i = 0; i < elf->symbols.count; i++)
		if (!elf->symbols.items[i].sized)
			add_call_targets(elf, &elf->symbols.items[i], &called);
	for (size_t i = 0; i < elf->symbols.count; i++) {
		const struct k2p_symbol *symbol = &elf->symbols.items[i];
		struct k2p_symbol *last = i ? &functions->items[functions->count - 1] : NULL;
		bool starts_function =
			!is_inner_label(symbol) || is_fde_start(code, symbol->start) ||
			k2p_intervals_overlap(&called, symbol->start, symbol->start + 1);

		if (!starts_function && in_function && last->end == symbol->start &&
		    k2p_lookup_region(elf->code, last->start) ==
			    k2p_lookup_region(elf->code, symbol->start)) {
			last->end = symbol->end;
			continue;
		}
		*K2P_ARRAY_PUSH(elf->env, *functions) = *symbol;
		in_function = starts_function && !symbol->sized;
	}
	k2p_free_memory(called.items);
}

/* A symbol without a size extends to the next one, but stripped functions may lie between. A vector
 * table has an FDE for each vector. */
static void truncate_at_next_fde(const struct k2p_elf *elf, struct k2p_symbol *symbol)
{
	const struct k2p_code *code = elf->code;
	size_t next = K2P_FIND_UPPER_BOUND(code->fdes, symbol->start);
	bool is_table = k2p_is_vector_table(elf, symbol) ||
			(!symbol->function && !symbol->label && !elf->stripped);

	if (!is_table && next < code->fdes.count &&
	    (!elf->has_local_symbols || is_fde_start(code, symbol->start)))
		symbol->end = k2p_min(symbol->end, code->fdes.items[next].start);
}

static void add_overlay_symbols(struct k2p_elf *elf, k2p_symbols *functions)
{
	for (size_t i = 0; i < elf->overlays.count; i++) {
		const struct k2p_interval *overlay = &elf->overlays.items[i];

		if (overlay->start >= elf->start && overlay->end <= elf->end)
			*K2P_ARRAY_PUSH(elf->env, *functions) = (struct k2p_symbol){
				.start = overlay->start,
				.end = overlay->end,
				.name = k2p_format_string(elf->env, "[overlay@0x%llx]",
							  overlay->start),
				.binding = STB_LOCAL,
			};
	}
}

static void add_ranges(struct k2p_env *env, struct k2p_symbol_table *table, size_t first)
{
	for (size_t i = first; i < table->functions.count; i++)
		*K2P_ARRAY_PUSH(env, table->ranges) = (struct k2p_address_range){
			table->functions.items[i].start, table->functions.items[i].end, i};
}

/* Adds a symbol FILE+ADDRESS for each function that has only an FDE, in the gaps of `table`. */
static void add_unnamed_functions(struct k2p_elf *elf, struct k2p_symbol_table *table)
{
	const struct k2p_code *code = elf->code;
	size_t named_count = table->functions.count;

	for (size_t i = 0; i < code->fdes.count; i++) {
		const struct k2p_fde *fde = &code->fdes.items[i];
		size_t next = K2P_FIND_UPPER_BOUND(table->ranges, fde->start);
		u64 end = next < table->ranges.count ? table->ranges.items[next].start : elf->end;

		if (fde->start < elf->start || fde->start >= k2p_min(fde->end, end) ||
		    k2p_find_address_range(&table->ranges, fde->start))
			continue;
		*K2P_ARRAY_PUSH(elf->env, table->functions) = (struct k2p_symbol){
			.start = fde->start,
			.end = k2p_min(fde->end, end),
			.name = k2p_format_string(elf->env, "%s+0x%llx", elf->name, fde->start),
			.binding = STB_LOCAL,
		};
	}
	add_ranges(elf->env, table, named_count);
	k2p_flatten_ranges(elf->env, &table->ranges);
}

const struct k2p_symbol_table *k2p_get_symbol_table(struct k2p_elf *elf)
{
	if (elf->table)
		return elf->table;
	struct k2p_symbol_table *table = elf->table = k2p_alloc_memory(elf->env, sizeof(*table));

	k2p_trim_unsized_symbols(k2p_get_code(elf));
	add_symbols(elf, &table->functions);
	for (size_t i = 0; i < table->functions.count; i++)
		if (!table->functions.items[i].sized)
			truncate_at_next_fde(elf, &table->functions.items[i]);
	k2p_add_plt_symbols(elf, &table->functions);
	add_overlay_symbols(elf, &table->functions);
	add_ranges(elf->env, table, 0);
	k2p_flatten_ranges(elf->env, &table->ranges);
	add_unnamed_functions(elf, table);
	return table;
}

struct k2p_symbol *k2p_find_function_symbol(struct k2p_elf *elf, u64 address)
{
	const struct k2p_symbol_table *table = k2p_get_symbol_table(elf);
	const struct k2p_address_range *range = k2p_find_address_range(&table->ranges, address);

	return range ? &table->functions.items[range->owner] : NULL;
}
