/* Indexes a unit's subprograms and inlined subroutines by address. */
#include "debug.h"

constexpr int MAX_DEPTH = 4 * K2P_MAX_INLINED;

struct walk {
	struct k2p_debug *debug;
	struct k2p_unit *unit;
	bool finds_zero_code; /* instead of indexing */
};

static const char *get_string_attribute(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

const char *k2p_get_linkage_name(Dwarf_Die *die)
{
	const char *name = get_string_attribute(die, DW_AT_linkage_name);

	name = name ? name : get_string_attribute(die, DW_AT_MIPS_linkage_name);
	return name ? name : get_string_attribute(die, DW_AT_name);
}

const char *k2p_get_unit_file(struct k2p_debug *debug, struct k2p_unit *unit, u64 number)
{
	Dwarf_Files *files;
	size_t count;

	if (dwarf_getsrcfiles(&unit->die, &files, &count)) {
		k2p_warn_debug_info(debug, dwarf_errmsg(-1));
		return NULL;
	}
	const char *name = dwarf_filesrc(files, number, NULL, NULL);

	return name ? k2p_replace_unprintable(debug->elf->env, name) : NULL;
}

/* Returns true if a symbol at address 0 is `name`, with or without a compiler suffix. */
static bool has_symbol_at_zero(const struct k2p_elf *elf, const char *name)
{
	for (size_t i = 0, length = strlen(name); i < elf->names_at_zero.count; i++) {
		const char *symbol = elf->names_at_zero.items[i];

		if (!strncmp(symbol, name, length) && (!symbol[length] || symbol[length] == '.'))
			return true;
	}
	return false;
}

static void match_code_at_zero(const struct walk *walk, Dwarf_Die *function, u64 end)
{
	struct k2p_debug *debug = walk->debug;
	const char *name = k2p_get_linkage_name(function);
	int line = 0;

	/* An overridden weak function has the same name, but rarely the same size. */
	if (!name || !has_symbol_at_zero(debug->elf, name) ||
	    (debug->zero_code.function && debug->zero_code.end == debug->elf->symbols.items->end))
		return;
	dwarf_decl_line(function, &line);
	debug->zero_code = (struct k2p_zero_code){walk->unit, function->addr, end, line};
}

/* Adds the ranges of `die` for the next scope. Returns false if it has no live code. */
static bool add_ranges(const struct walk *walk, Dwarf_Die *die, bool inlined)
{
	struct k2p_debug *debug = walk->debug;
	struct k2p_unit *unit = walk->unit;
	size_t previous_count = unit->ranges.count;
	Dwarf_Addr base, start, end;

	for (ptrdiff_t offset = 0; (offset = dwarf_ranges(die, offset, &base, &start, &end)) > 0;) {
		start &= debug->mask;
		end &= debug->mask;
		if (walk->finds_zero_code && !start)
			match_code_at_zero(walk, die, end);
		if (!walk->finds_zero_code && start < end && k2p_is_code(debug, start) &&
		    (start || inlined || die->addr == debug->zero_code.function))
			*K2P_ARRAY_PUSH(debug->elf->env, unit->ranges) =
				(struct k2p_address_range){start, end, unit->scopes.count};
	}
	return unit->ranges.count > previous_count;
}

/*
 * g++ nests the code of a lambda or a local class in the declaring function, even if that has no
 * code, and rustc nests methods in enumerations. Every DIE is therefore visited.
 */
static void walk_children(const struct walk *walk, Dwarf_Die *parent, size_t outer, unsigned depth)
{
	struct k2p_unit *unit = walk->unit;
	Dwarf_Die die;

	if (depth == MAX_DEPTH) {
		k2p_warn_debug_info(walk->debug, "its DWARF entries are nested too deeply");
		return;
	}
	int status = dwarf_child(parent, &die);

	for (; !status; status = dwarf_siblingof(&die, &die)) {
		int tag = dwarf_tag(&die);
		bool inlined = tag == DW_TAG_inlined_subroutine;
		size_t inner = tag == DW_TAG_subprogram ? 0 : outer;

		if ((tag == DW_TAG_subprogram || (inlined && outer)) &&
		    add_ranges(walk, &die, inlined)) {
			*K2P_ARRAY_PUSH(walk->debug->elf->env, unit->scopes) =
				(struct k2p_scope){.die = die, .outer = inner};
			inner = unit->scopes.count;
		}
		if (dwarf_haschildren(&die) > 0)
			walk_children(walk, &die, inner, depth + 1);
	}
	if (status < 0)
		k2p_warn_debug_info(walk->debug, dwarf_errmsg(-1));
}

static void warn_missing_dwo(struct k2p_debug *debug, struct k2p_unit *unit)
{
	const char *name = get_string_attribute(&unit->die, DW_AT_dwo_name);

	name = name ? name : get_string_attribute(&unit->die, DW_AT_GNU_dwo_name);
	k2p_warn_debug_info(
		debug,
		k2p_format_string(debug->elf->env,
				  "its split DWARF file %s is missing or from a different build "
				  "(a .dwp package needs elfutils 0.191)",
				  name ? name : "(.dwo)"));
}

static void walk_unit(const struct walk *walk)
{
	Dwarf_Die top = walk->unit->die, split = {0};
	u8 type = DW_UT_compile;

	dwarf_cu_info(top.cu, NULL, &type, NULL, &split, NULL, NULL, NULL);
	if (type == DW_UT_skeleton && !split.addr)
		warn_missing_dwo(walk->debug, walk->unit);
	else
		walk_children(walk, type == DW_UT_skeleton ? &split : &top, 0, 0);
}

void k2p_index_scopes(struct k2p_debug *debug, struct k2p_unit *unit)
{
	walk_unit(&(struct walk){debug, unit, false});
	k2p_flatten_ranges(debug->elf->env, &unit->ranges);
}

void k2p_find_code_at_zero(struct k2p_debug *debug, struct k2p_unit *unit)
{
	walk_unit(&(struct walk){debug, unit, true});
}
