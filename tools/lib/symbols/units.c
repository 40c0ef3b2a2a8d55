/* Opens a file's DWARF and indexes its compilation units by address, or warns why it cannot. */
#include "debug.h"

#include <elfutils/libdwelf.h>

constexpr int COMPRESSED_WITH_ZSTD = 2;

void k2p_warn_debug_info(struct k2p_debug *debug, const char *cause)
{
	const struct k2p_elf *elf = debug->elf->debug ? debug->elf->debug : debug->elf;

	if (!debug->warned)
		k2p_log_message(elf->env, KPROF2PERF_WARNING,
				"source lines or inlined frames of %s are missing: %s", elf->path,
				cause);
	debug->warned = true;
}

/* libdw silently ignores a section that it cannot decompress. */
static void check_compression(struct k2p_debug *debug, Elf *debug_elf)
{
	GElf_Shdr section;
	GElf_Chdr compression;

	for (Elf_Scn *scn = NULL;
	     (scn = elf_nextscn(debug_elf, scn)) && gelf_getshdr(scn, &section);) {
		if (!(section.sh_flags & SHF_COMPRESSED) || !gelf_getchdr(scn, &compression) ||
		    elf_compress(scn, 0, 0) >= 0)
			continue;
		k2p_warn_debug_info(debug,
				    compression.ch_type == COMPRESSED_WITH_ZSTD
					    ? "its debug sections are compressed with zstd, which "
					      "this libelf cannot read; run `objcopy "
					      "--decompress-debug-sections` on it"
					    : "a compressed debug section is corrupt");
		return;
	}
}

/* dwz moves the DWARF that several files share to a supplementary file. */
static void open_supplementary_file(struct k2p_debug *debug)
{
	const char *name;
	const void *id;
	ssize_t id_size = dwelf_dwarf_gnu_debugaltlink(debug->dwarf, &name, &id);

	if (id_size <= 0)
		return;
	const struct k2p_build_id expected_id = k2p_make_build_id(id, id_size);
	struct k2p_elf *shared =
		k2p_find_file_in_roots(debug->elf->files, k2p_get_basename(name), &expected_id);
	Dwarf_Addr bias;

	if (shared)
		dwarf_setalt(debug->dwarf, dwfl_module_getdwarf(shared->module, &bias));
	if (!dwarf_getalt(debug->dwarf))
		k2p_warn_debug_info(debug,
				    k2p_format_string(debug->elf->env,
						      "its supplementary DWARF file '%s' is not in "
						      "any --root directory",
						      name));
}

static void open_dwarf(struct k2p_debug *debug)
{
	struct k2p_elf *elf = debug->elf;
	Dwarf_Addr bias;
	GElf_Shdr section;
	GElf_Word crc;

	debug->dwarf = dwfl_module_getdwarf(elf->module, &bias);
	const char *cause = debug->dwarf ? NULL : dwfl_errmsg(-1);
	Elf *debug_elf = debug->dwarf ? dwarf_getelf(debug->dwarf)
			 : elf->debug ? elf->debug->elf
				      : elf->elf;
	const char *link = dwelf_elf_gnu_debuglink(elf->elf, &crc);

	check_compression(debug, debug_elf);
	if (debug->dwarf)
		open_supplementary_file(debug);
	else if (k2p_find_section(debug_elf, ".debug_info", &section))
		k2p_warn_debug_info(debug, cause);
	else if (link && !elf->debug && !elf->stripped)
		k2p_warn_debug_info(debug,
				    k2p_format_string(elf->env,
						      "its separate debug file '%s' was not found",
						      link));
}

/* Returns the end of the unit's range that starts at 0, or 0 if there is none. */
static u64 add_ranges(struct k2p_debug *debug, size_t index)
{
	Dwarf_Die *die = &debug->units.items[index].die;
	Dwarf_Addr base, start, end;
	ptrdiff_t offset = 0;
	u64 end_from_zero = 0;

	while ((offset = dwarf_ranges(die, offset, &base, &start, &end)) > 0) {
		const struct k2p_address_range range = {start & debug->mask, end & debug->mask,
							index};

		if (!range.start)
			end_from_zero = k2p_max(end_from_zero, range.end);
		else if (range.start < range.end && k2p_is_code(debug, range.start))
			*K2P_ARRAY_PUSH(debug->elf->env, debug->ranges) = range;
	}
	if (offset < 0)
		k2p_warn_debug_info(debug, dwarf_errmsg(-1));
	return end_from_zero;
}

static void index_unit(struct k2p_debug *debug, struct k2p_unit *unit)
{
	if (unit->indexed)
		return;
	unit->indexed = true;
	k2p_index_rows(debug, unit);
	k2p_index_scopes(debug, unit);
}

/* libdw would find a unit through .debug_aranges, which clang does not write. */
static void list_units(struct k2p_debug *debug)
{
	struct k2p_zero_code assembly = {0};
	unsigned assembly_count = 0;
	Dwarf_Die die;
	int status;
	u8 type;

	for (Dwarf_CU *cu = NULL;
	     !(status = dwarf_get_units(debug->dwarf, cu, &cu, NULL, &type, &die, NULL));)
		if (type == DW_UT_compile || type == DW_UT_skeleton)
			K2P_ARRAY_PUSH(debug->elf->env, debug->units)->die = die;
	if (status < 0)
		k2p_warn_debug_info(debug, dwarf_errmsg(-1));
	for (size_t i = 0; i < debug->units.count; i++) {
		struct k2p_unit *unit = &debug->units.items[i];
		u64 end = add_ranges(debug, i);

		if (!end || !debug->elf->names_at_zero.count)
			continue;
		k2p_find_code_at_zero(debug, unit);
		if (dwarf_srclang(&unit->die) == DW_LANG_Mips_Assembler && !assembly_count++)
			assembly = (struct k2p_zero_code){.unit = unit, .end = end};
	}
	/*
	 * An assembly unit may have no subprogram DIE; it is used only if it is the sole candidate.
	 */
	if (!debug->zero_code.unit && assembly_count == 1)
		debug->zero_code = assembly;
	if (debug->zero_code.unit) {
		index_unit(debug, debug->zero_code.unit);
		*K2P_ARRAY_PUSH(debug->elf->env, debug->ranges) = (struct k2p_address_range){
			0, debug->zero_code.end, debug->zero_code.unit - debug->units.items};
	}
	k2p_flatten_ranges(debug->elf->env, &debug->ranges);
}

struct k2p_debug *k2p_get_debug_info(struct k2p_elf *elf)
{
	if (elf->source)
		return elf->source;
	struct k2p_debug *debug = elf->source = k2p_alloc_memory(elf->env, sizeof(*debug));

	debug->elf = elf;
	debug->mask = elf->header.e_ident[EI_CLASS] == ELFCLASS32 ? UINT32_MAX : K2P_U64_MAX;
	open_dwarf(debug);
	if (debug->dwarf)
		list_units(debug);
	return debug;
}

struct k2p_unit *k2p_find_unit(struct k2p_debug *debug, u64 address)
{
	const struct k2p_address_range *range = k2p_find_address_range(&debug->ranges, address);

	if (!range)
		return NULL;
	index_unit(debug, &debug->units.items[range->owner]);
	return &debug->units.items[range->owner];
}
