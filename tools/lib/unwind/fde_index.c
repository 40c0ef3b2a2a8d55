/*
 * Indexes the FDEs of a file's .eh_frame and .debug_frame.
 *
 * A linker that discards a function leaves its FDE in .debug_frame, at or near address 0, where a
 * kernel may have real code. libdw would return the dead FDE's rows for that code, so its length is
 * set to 0 in libdw's private copy of the section, before libdw first reads it.
 */
#include "code.h"

#include "../base/checked.h"

#include <dwarf.h>
#include <stdlib.h>

constexpr int COMPRESSED_WITH_ZSTD = 2;

struct section {
	struct k2p_code *code;
	const unsigned char *elf_ident; /* e_ident of the ELF file that contains it */
	Elf_Data *data;
	u64 address;
	bool is_eh_frame;
};

struct candidate {
	struct k2p_fde fde;
	u8 *length; /* the address_range field in the section */
	size_t length_size;
	bool overlaps;
};

typedef K2P_ARRAY(struct candidate) candidate_list;

/* Reads a value in a DW_EH_PE_* encoding, without applying its base. */
static u64 read_encoded_value(const struct section *section, struct k2p_cursor *cursor,
			      u32 encoding)
{
	u32 form = encoding & 7;
	unsigned size = form					     ? 1u << (form - 1)
			: section->elf_ident[EI_CLASS] == ELFCLASS64 ? 8
								     : 4;
	u64 value = 0;

	if (form == DW_EH_PE_uleb128)
		return k2p_read_varint(cursor);
	cursor->has_error |= size > sizeof(value);
	for (unsigned i = 0; i < k2p_min(size, sizeof(value)); i++) {
		u64 byte = k2p_read_byte(cursor);

		value = section->elf_ident[EI_DATA] == ELFDATA2MSB ? value << 8 | byte
								   : value | byte << 8 * i;
	}
	return encoding & DW_EH_PE_signed && size && size < 8
		       ? (u64)k2p_sign_extend(value, 8 * size)
		       : value;
}

/* Returns the address encoding of the FDEs that refer to the CIE at `offset`. */
static u32 get_address_encoding(const struct section *section, Dwarf_Off offset)
{
	Dwarf_CFI_Entry entry;
	Dwarf_Off next;

	if (dwarf_next_cfi(section->elf_ident, section->data, section->is_eh_frame, offset, &next,
			   &entry) ||
	    !dwarf_cfi_cie_p(&entry))
		return DW_EH_PE_omit;
	const u8 *data = entry.cie.augmentation_data;

	if (entry.cie.augmentation[0] != 'z' || !data)
		return DW_EH_PE_absptr;
	struct k2p_cursor cursor = {data, data + entry.cie.augmentation_data_size, false};

	for (const char *letter = entry.cie.augmentation; *letter; letter++) {
		u32 encoding = strchr("RPL", *letter) ? k2p_read_byte(&cursor) : 0;

		if (*letter == 'R')
			return encoding;
		if (*letter == 'P')
			read_encoded_value(section, &cursor, encoding);
	}
	return DW_EH_PE_absptr;
}

static bool read_fde(const struct section *section, const Dwarf_FDE *fde,
		     struct candidate *candidate)
{
	u32 encoding = get_address_encoding(section, fde->CIE_pointer);
	struct k2p_cursor cursor = {fde->start, fde->end, false};
	u64 start = read_encoded_value(section, &cursor, encoding);

	if ((encoding & 0xf0) == DW_EH_PE_pcrel)
		start += section->address + (fde->start - (const u8 *)section->data->d_buf);
	else if (encoding & 0xf0)
		return false;
	if (section->elf_ident[EI_CLASS] == ELFCLASS32)
		start = (u32)start;
	/* Some Thumb assembly has the Thumb bit set in its FDE, and therefore in all its rows. */
	if (section->code->elf->header.e_machine == EM_ARM)
		candidate->fde.bias -= start & 1;
	candidate->length = (u8 *)cursor.position;
	candidate->fde.start = start + candidate->fde.bias;
	candidate->fde.end = candidate->fde.start + read_encoded_value(section, &cursor, encoding);
	candidate->length_size = cursor.position - candidate->length;
	return !cursor.has_error && candidate->fde.start != candidate->fde.end;
}

static int compare_fdes(const void *left, const void *right)
{
	const struct k2p_fde *a = left, *b = right;

	return a->start != b->start ? k2p_compare_u64(a->start, b->start)
				    : k2p_compare_u64(a->end, b->end);
}

static bool has_matching_symbol(const struct k2p_code *code, const struct k2p_fde *fde)
{
	const struct k2p_symbol *symbol = k2p_find_symbol(code->elf, fde->start);

	return symbol && symbol->function && symbol->start == fde->start && symbol->end == fde->end;
}

static bool is_in_code(struct k2p_code *code, const struct k2p_fde *fde)
{
	return fde->start < fde->end && k2p_lookup_region(code, fde->end - 1) &&
	       /* The FDE of a signal trampoline starts one byte before its code. */
	       (k2p_lookup_region(code, fde->start) || k2p_lookup_region(code, fde->start + 1));
}

/* An FDE at address 0, or one that overlaps another, is kept only if it matches a symbol. */
static void drop_dead_fdes(struct k2p_code *code, candidate_list *candidates)
{
	struct candidate *last_ending = NULL;

	for (size_t i = 0; i < candidates->count; i++) {
		struct candidate *candidate = &candidates->items[i];

		if (!is_in_code(code, &candidate->fde) ||
		    (candidate->fde.start - candidate->fde.bias <= 1 &&
		     !has_matching_symbol(code, &candidate->fde))) {
			candidate->fde.table = NULL;
			continue;
		}
		if (last_ending && candidate->fde.start < last_ending->fde.end)
			last_ending->overlaps = candidate->overlaps = true;
		if (!last_ending || candidate->fde.end > last_ending->fde.end)
			last_ending = candidate;
	}
	for (size_t i = 0; i < candidates->count; i++) {
		struct candidate *candidate = &candidates->items[i];

		if (candidate->overlaps && !has_matching_symbol(code, &candidate->fde))
			candidate->fde.table = NULL;
		if (!candidate->fde.table)
			memset(candidate->length, 0, candidate->length_size);
	}
}

static void add_fdes(const struct section *section, Dwarf_CFI *table, Dwarf_Addr bias)
{
	struct k2p_code *code = section->code;
	size_t previous_count = code->fdes.count;
	candidate_list candidates = {0};
	Dwarf_CFI_Entry entry;

	for (Dwarf_Off offset = 0, next = 0;; offset = next) {
		int status = dwarf_next_cfi(section->elf_ident, section->data, section->is_eh_frame,
					    offset, &next, &entry);
		struct candidate candidate = {.fde = {.table = table, .bias = bias}};

		if (status > 0 || next <= offset || next == (Dwarf_Off)-1)
			break;
		if (!status && !dwarf_cfi_cie_p(&entry) &&
		    read_fde(section, &entry.fde, &candidate))
			*K2P_ARRAY_PUSH(code->env, candidates) = candidate;
	}
	if (!candidates.count)
		return;
	qsort(candidates.items, candidates.count, sizeof(*candidates.items), compare_fdes);
	drop_dead_fdes(code, &candidates);
	for (size_t i = 0; i < candidates.count; i++) {
		const struct k2p_fde *new = &candidates.items[i].fde;
		size_t before = k2p_find_upper_bound(code->fdes.items, previous_count, sizeof(*new),
						     new->end - 1);

		/* If both sections describe a function, the first section's FDE is kept. */
		if (new->table && (!before || code->fdes.items[before - 1].end <= new->start))
			*K2P_ARRAY_PUSH(code->env, code->fdes) = *new;
	}
	k2p_free_memory(candidates.items);
	if (code->fdes.count)
		qsort(code->fdes.items, code->fdes.count, sizeof(*code->fdes.items), compare_fdes);
}

static Elf_Scn *find_section_with_data(Elf *elf, const char *name, GElf_Shdr *header)
{
	Elf_Scn *section = k2p_find_section(elf, name, header);

	return section && header->sh_type != SHT_NOBITS ? section : NULL;
}

static void add_section(struct k2p_code *code, Elf *elf, const char *name, Dwarf_CFI *table,
			Dwarf_Addr bias)
{
	GElf_Shdr header = {0};
	Elf_Data *data =
		table ? elf_getdata(find_section_with_data(elf, name, &header), NULL) : NULL;

	if (!data || !data->d_buf || (header.sh_flags & SHF_COMPRESSED))
		return;
	const struct section section = {code, (const unsigned char *)elf_getident(elf, NULL), data,
					header.sh_addr, !strcmp(name, ".eh_frame")};

	add_fdes(&section, table, bias);
}

static bool find_segment(Elf *elf, u32 type, u64 address, GElf_Phdr *segment)
{
	for (int i = 0; gelf_getphdr(elf, i, segment); i++)
		if (segment->p_type == type &&
		    (type != PT_LOAD || address - segment->p_vaddr < segment->p_filesz))
			return true;
	return false;
}

/* Without section headers, .eh_frame is located through the PT_GNU_EH_FRAME segment. */
static void add_unnamed_eh_frame(struct k2p_code *code, Dwarf_CFI *table, Dwarf_Addr bias)
{
	constexpr int ENCODING_OFFSET = 1;
	constexpr int POINTER_OFFSET = 4;
	Elf *elf = code->elf->elf;
	struct section section = {code, code->elf->header.e_ident, .is_eh_frame = true};
	GElf_Phdr segment;
	const Elf_Data *index =
		find_segment(elf, PT_GNU_EH_FRAME, 0, &segment)
			? elf_getdata_rawchunk(elf, segment.p_offset, segment.p_filesz, ELF_T_BYTE)
			: NULL;

	if (!table || !index || index->d_size < POINTER_OFFSET)
		return;
	const u8 *bytes = index->d_buf;
	struct k2p_cursor cursor = {bytes + POINTER_OFFSET, bytes + index->d_size, false};

	section.address = segment.p_vaddr + POINTER_OFFSET +
			  read_encoded_value(&section, &cursor, bytes[ENCODING_OFFSET]);
	if ((bytes[ENCODING_OFFSET] & 0xf0) != DW_EH_PE_pcrel ||
	    !find_segment(elf, PT_LOAD, section.address, &segment))
		return;
	u64 skipped = section.address - segment.p_vaddr;

	section.data = elf_getdata_rawchunk(elf, k2p_add_saturating(segment.p_offset, skipped),
					    segment.p_filesz - skipped, ELF_T_BYTE);
	if (section.data)
		add_fdes(&section, table, bias);
}

static enum k2p_cfi_status get_cfi_status(const struct k2p_code *code, Elf *debug,
					  bool read_debug_frame)
{
	GElf_Shdr header;
	GElf_Chdr compression;
	Elf_Scn *frames = find_section_with_data(debug, ".debug_frame", &header);

	if (frames && gelf_getchdr(frames, &compression) && !read_debug_frame)
		return compression.ch_type == COMPRESSED_WITH_ZSTD ? K2P_CFI_ZSTD_COMPRESSED
								   : K2P_CFI_UNREADABLE;
	if (code->fdes.count)
		return K2P_CFI_PRESENT;
	if (frames)
		return K2P_CFI_UNREADABLE;
	if (code->elf->header.e_type == ET_REL)
		return K2P_CFI_NOT_RELOCATED;
	return find_section_with_data(debug, ".debug_info", &header) ? K2P_CFI_DISCARDED
								     : K2P_CFI_NOT_GENERATED;
}

void k2p_index_fdes(struct k2p_code *code)
{
	const struct k2p_elf *elf = code->elf;
	Dwarf_Addr bias = 0;
	/* libdwfl does not relocate an object file's .eh_frame. */
	Dwarf_CFI *table =
		elf->header.e_type == ET_REL ? NULL : dwfl_module_eh_cfi(elf->module, &bias);

	if (elf->header.e_shnum)
		add_section(code, elf->elf, ".eh_frame", table, bias);
	else
		add_unnamed_eh_frame(code, table, bias);
	size_t count = code->fdes.count;

	table = dwfl_module_dwarf_cfi(elf->module, &bias);
	if (table) {
		Elf *debug_elf = dwarf_getelf(dwfl_module_getdwarf(elf->module, &bias));

		add_section(code, debug_elf, ".debug_frame", table, bias);
		add_section(code, debug_elf, ".zdebug_frame", table, bias);
	}
	code->cfi_status = get_cfi_status(code, elf->debug ? elf->debug->elf : elf->elf,
					  code->fdes.count > count);
}

const struct k2p_fde *k2p_find_fde(const struct k2p_code *code, u64 address)
{
	size_t count = K2P_FIND_UPPER_BOUND(code->fdes, address);

	return count && address < code->fdes.items[count - 1].end ? &code->fdes.items[count - 1]
								  : NULL;
}
