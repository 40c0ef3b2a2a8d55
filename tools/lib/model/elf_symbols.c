/*
 * Reads the code symbols of an ELF file, one per address. The unwinder uses them as function
 * bounds, and symbols/table.c builds the symbol table of every output from them.
 */
#include "files.h"

#include <stdlib.h>

/* A compiler-generated label, or a mapping symbol. */
static bool is_local_label(const char *name)
{
	return name[0] == '$' || !strncmp(name, ".L", 2);
}

static bool is_code_symbol(const GElf_Sym *symbol, const char *name)
{
	unsigned type = GELF_ST_TYPE(symbol->st_info);

	if (!name || !*name || symbol->st_shndx == SHN_UNDEF || symbol->st_shndx == SHN_ABS)
		return false;
	if (type == STT_NOTYPE)
		return !is_local_label(name);
	return type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_OBJECT;
}

/*
 * Returns the bytes from `symbol` to the end of its section, or 0 if it is not in code. A linker
 * symbol for a section's end, such as etext, therefore has 0. `symbol_file` is the file that
 * defines it.
 */
static u64 get_max_symbol_size(const struct k2p_elf *elf, Elf *symbol_file, GElf_Word index,
			       const struct k2p_symbol *symbol, u64 value)
{
	GElf_Shdr section;

	if (elf->header.e_shnum && gelf_getshdr(elf_getscn(symbol_file, index), &section)) {
		u64 section_offset = value - (elf->header.e_type == ET_REL ? 0 : section.sh_addr);

		if (section.sh_flags & SHF_EXECINSTR)
			return section.sh_size - k2p_min(section_offset, section.sh_size);
		if (!symbol->function)
			return 0;
	}
	for (size_t i = 0; i < elf->segments.count; i++) {
		const struct k2p_segment *segment = &elf->segments.items[i];

		if (symbol->start - segment->address < segment->size)
			return segment->address + segment->size - symbol->start;
	}
	return 0;
}

/* Sorts by address, with the preferred alias first. */
static int compare_symbols(const void *left, const void *right)
{
	const struct k2p_symbol *a = left, *b = right;
	int order[] = {
		k2p_compare_u64(a->start, b->start),
		b->sized - a->sized,
		a->label - b->label,
		(a->binding == STB_WEAK) - (b->binding == STB_WEAK),
		(b->binding == STB_GLOBAL) - (a->binding == STB_GLOBAL),
	};

	for (size_t i = 0; i < K2P_ARRAY_SIZE(order); i++)
		if (order[i])
			return order[i];
	if (strspn(a->name, "_") != strspn(b->name, "_"))
		return k2p_compare_u64(strspn(a->name, "_"), strspn(b->name, "_"));
	if (strlen(a->name) != strlen(b->name))
		return k2p_compare_u64(strlen(b->name), strlen(a->name));
	return k2p_compare_u64(a->index, b->index);
}

/*
 * Keeps one symbol per address. An unsized symbol ends at the next symbol, and is dropped if it is
 * inside a sized one.
 */
static void deduplicate_symbols(struct k2p_elf *elf)
{
	struct k2p_symbol *symbols = elf->symbols.items;
	size_t kept = 0;
	u64 sized_end = 0;

	qsort(symbols, elf->symbols.count, sizeof(*symbols), compare_symbols);
	for (size_t i = 0; i < elf->symbols.count; i++) {
		struct k2p_symbol *last = kept ? &symbols[kept - 1] : nullptr;

		if ((last && symbols[i].start == last->start) ||
		    (!symbols[i].sized && symbols[i].start < sized_end))
			continue;
		if (last && !last->sized)
			last->end = k2p_min(last->end, symbols[i].start);
		if (symbols[i].sized)
			sized_end = k2p_max(sized_end, symbols[i].end);
		symbols[kept++] = symbols[i];
	}
	elf->symbols.count = kept;
}

/* Link-time optimization adds a suffix to a function whose name is not unique. */
static bool is_relocation_symbol(const char *name)
{
	size_t length = sizeof(KPROF_ANCHOR_SYMBOL) - 1;

	return !strncmp(name, KPROF_ANCHOR_SYMBOL, length) &&
	       (!name[length] || !strcmp(name + length, KPROF_RENAMED_SUFFIX) ||
		!strncmp(name + length, ".lto_priv.", 10) || !strncmp(name + length, ".llvm.", 6));
}

static void read_symbol(struct k2p_elf *elf, int index)
{
	GElf_Sym raw;
	GElf_Addr address;
	GElf_Word section;
	Elf *symbol_file;
	const char *name = dwfl_module_getsym_info(elf->module, index, &raw, &address, &section,
						   &symbol_file, nullptr);

	elf->has_local_symbols |= name && GELF_ST_TYPE(raw.st_info) == STT_FILE;
	if (!is_code_symbol(&raw, name) || section == (GElf_Word)-1)
		return;
	unsigned type = GELF_ST_TYPE(raw.st_info);
	bool thumb = elf->header.e_machine == EM_ARM && (raw.st_value & 1) &&
		     (type == STT_FUNC || type == STT_GNU_IFUNC);
	struct k2p_symbol symbol = {
		.start = address & ~(u64)thumb,
		.name = name,
		.index = index,
		.binding = GELF_ST_BIND(raw.st_info),
		.sized = raw.st_size != 0,
		.thumb = thumb,
		.function = type == STT_FUNC || type == STT_GNU_IFUNC,
		.label = type == STT_NOTYPE && !raw.st_size,
	};
	u64 max_size =
		get_max_symbol_size(elf, symbol_file, section, &symbol, raw.st_value & ~(u64)thumb);

	if (!max_size || symbol.start < elf->start || symbol.start >= elf->end ||
	    k2p_is_in_overlay(elf, symbol.start))
		return;
	elf->has_local_symbols |= symbol.binding == STB_LOCAL;
	max_size = k2p_min(max_size, elf->end - symbol.start);
	symbol.end = symbol.start + (symbol.sized ? k2p_min(raw.st_size, max_size) : max_size);
	*K2P_ARRAY_PUSH(elf->env, elf->symbols) = symbol;
	if (!symbol.start)
		*K2P_ARRAY_PUSH(elf->env, elf->names_at_zero) = name;
	if (is_relocation_symbol(name))
		*K2P_ARRAY_PUSH(elf->env, elf->relocation_symbols) = symbol;
}

void k2p_read_symbols(struct k2p_elf *elf)
{
	int count = dwfl_module_getsymtab(elf->module);

	for (int i = 1; i < count; i++)
		read_symbol(elf, i);
	if (elf->symbols.count)
		deduplicate_symbols(elf);
}

struct k2p_symbol *k2p_find_symbol(const struct k2p_elf *elf, u64 address)
{
	constexpr int MAX_NESTED_SYMBOLS = 8; /* assembly may have entry points inside a function */
	size_t low = K2P_FIND_UPPER_BOUND(elf->symbols, address);

	for (size_t back = 1; back <= k2p_min(low, MAX_NESTED_SYMBOLS); back++)
		if (address < elf->symbols.items[low - back].end)
			return &elf->symbols.items[low - back];
	return nullptr;
}

bool k2p_get_symbol_value(const struct k2p_elf *elf, const char *name, u64 *value)
{
	int count = dwfl_module_getsymtab(elf->module);

	for (int i = 1; i < count; i++) {
		GElf_Sym symbol;
		GElf_Addr address;
		const char *found = dwfl_module_getsym_info(elf->module, i, &symbol, &address,
							    nullptr, nullptr, nullptr);

		if (found && symbol.st_shndx != SHN_UNDEF && !strcmp(found, name)) {
			*value = symbol.st_value;
			return true;
		}
	}
	return false;
}
