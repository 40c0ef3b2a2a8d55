/*
 * Builds the copy of an ELF file that perf reads from its cache, in which the converter's symbol
 * table replaces the file's own. Only the original's ELF header changes: all new data is appended,
 * with a new section header table.
 */
#include "buildid_cache.h"

#include "../../lib/base/checked.h"

#include <unistd.h>

#define NOTE_SECTION ".note.gnu.build-id"

struct elf_writer {
	struct k2p_env *env;
	const struct k2p_dso *object;
	struct k2p_elf *file; /* the file that is copied */
	struct k2p_elf
		*symbol_file; /* the source of the symbol table: `file`, or the stripped file */
	struct k2p_elf_copy *result;
	GElf_Ehdr header;
	K2P_ARRAY(GElf_Shdr) sections;
	k2p_bytes section_names, symbols, symbol_names;
	bool is_64_bit;
};

/* Appends `data`, which has the layout of the file's ELF class, in the file's byte order. */
static void put_translated_data(struct elf_writer *writer, k2p_bytes *to, void *data, size_t size,
				Elf_Type type)
{
	Elf_Data bytes = {.d_buf = data, .d_type = type, .d_version = EV_CURRENT, .d_size = size};

	gelf_xlatetof(writer->file->elf, &bytes, &bytes, writer->header.e_ident[EI_DATA]);
	k2p_append_bytes(writer->env, to, data, size);
}

static void put_symbol(struct elf_writer *writer, k2p_bytes *to, GElf_Sym generic)
{
	Elf32_Sym elf32 = {generic.st_name, generic.st_value, generic.st_size,
			   generic.st_info, generic.st_other, generic.st_shndx};

	if (writer->is_64_bit)
		put_translated_data(writer, to, &generic, sizeof(generic), ELF_T_SYM);
	else
		put_translated_data(writer, to, &elf32, sizeof(elf32), ELF_T_SYM);
}

static void put_section(struct elf_writer *writer, k2p_bytes *to, GElf_Shdr generic)
{
	Elf32_Shdr elf32 = {generic.sh_name,   generic.sh_type,	  generic.sh_flags,
			    generic.sh_addr,   generic.sh_offset, generic.sh_size,
			    generic.sh_link,   generic.sh_info,	  generic.sh_addralign,
			    generic.sh_entsize};

	if (writer->is_64_bit)
		put_translated_data(writer, to, &generic, sizeof(generic), ELF_T_SHDR);
	else
		put_translated_data(writer, to, &elf32, sizeof(elf32), ELF_T_SHDR);
}

static void put_header(struct elf_writer *writer, k2p_bytes *to, GElf_Ehdr generic)
{
	Elf32_Ehdr elf32 = {{0},
			    generic.e_type,
			    generic.e_machine,
			    generic.e_version,
			    generic.e_entry,
			    generic.e_phoff,
			    generic.e_shoff,
			    generic.e_flags,
			    generic.e_ehsize,
			    generic.e_phentsize,
			    generic.e_phnum,
			    generic.e_shentsize,
			    generic.e_shnum,
			    generic.e_shstrndx};

	memcpy(elf32.e_ident, generic.e_ident, EI_NIDENT);
	if (writer->is_64_bit)
		put_translated_data(writer, to, &generic, sizeof(generic), ELF_T_EHDR);
	else
		put_translated_data(writer, to, &elf32, sizeof(elf32), ELF_T_EHDR);
}

static u32 add_string(struct elf_writer *writer, k2p_bytes *to, const char *text)
{
	size_t offset = to->count;

	k2p_append_bytes(writer->env, to, text, strlen(text) + 1);
	return offset;
}

/* Returns the offset of the appended bytes in the copy. */
static u64 append_data(struct elf_writer *writer, const void *data, size_t size)
{
	k2p_bytes *appended = &writer->result->appended;

	(void)K2P_ARRAY_EXTEND(writer->env, *appended, -(writer->file->size + appended->count) % 8);
	k2p_append_bytes(writer->env, appended, data, size);
	return writer->file->size + appended->count - size;
}

static void fill_section(struct elf_writer *writer, size_t index, k2p_bytes *bytes)
{
	writer->sections.items[index].sh_offset = append_data(writer, bytes->items, bytes->count);
	writer->sections.items[index].sh_size = bytes->count;
	k2p_free_memory(bytes->items);
}

static size_t add_section(struct elf_writer *writer, const char *name, GElf_Shdr section)
{
	section.sh_name = add_string(writer, &writer->section_names, name);
	*K2P_ARRAY_PUSH(writer->env, writer->sections) = section;
	return writer->sections.count - 1;
}

/* perf adds dynamic symbols to its table, but ignores absolute ones. */
static void hide_dynamic_symbols(struct elf_writer *writer, size_t index)
{
	Elf_Data *data = elf_getdata(elf_getscn(writer->file->elf, index), NULL);
	k2p_bytes hidden = {0};
	GElf_Sym symbol;

	for (int i = 0; gelf_getsym(data, i, &symbol); i++) {
		if (symbol.st_shndx != SHN_UNDEF)
			symbol.st_shndx = SHN_ABS;
		put_symbol(writer, &hidden, symbol);
	}
	fill_section(writer, index, &hidden);
}

/*
 * perf finds sections by name. From these it would synthesize its own, often wrong, PLT symbols,
 * and Hotspot would load more symbols.
 */
static bool is_extra_symbol_source(const char *name)
{
	return !strcmp(name, ".rela.plt") || !strcmp(name, ".rel.plt") ||
	       !strcmp(name, ".gnu_debugdata");
}

/* Returns the index of the file's own symbol table, or 0. */
static size_t copy_sections(struct elf_writer *writer)
{
	Elf *elf = writer->file->elf;
	size_t names = 0, table = 0;
	GElf_Shdr section;

	elf_getshdrstrndx(elf, &names);
	add_section(writer, "", (GElf_Shdr){0});
	for (Elf_Scn *scn = NULL; (scn = elf_nextscn(elf, scn)) && gelf_getshdr(scn, &section);) {
		const char *name = elf_strptr(elf, names, section.sh_name);

		if (writer->header.e_type == ET_REL)
			section.sh_addr = 0; /* libdwfl has assigned it an address in memory */
		size_t index = add_section(writer, name ? name + is_extra_symbol_source(name) : "",
					   section);

		if (section.sh_type == SHT_SYMTAB)
			table = index;
		if (section.sh_type == SHT_DYNSYM)
			hide_dynamic_symbols(writer, index);
		if (section.sh_type == SHT_SYMTAB_SHNDX)
			writer->sections.items[index].sh_type = SHT_NULL;
	}
	return table;
}

/* objdump needs the mapping symbols, and shows the names of variables. */
static bool is_objdump_symbol(const struct elf_writer *writer, const GElf_Sym *symbol,
			      const char *name)
{
	unsigned type = GELF_ST_TYPE(symbol->st_info);

	if (type == STT_OBJECT && symbol->st_shndx < writer->sections.count)
		return !(writer->sections.items[symbol->st_shndx].sh_flags & SHF_EXECINSTR);
	return type == STT_NOTYPE && *name == '$';
}

/*
 * Relocations refer to the old symbols by index, so each keeps its index. Those that also keep
 * their names become hidden labels, which perf ignores.
 */
static void retain_original_symbols(struct elf_writer *writer, size_t table)
{
	Elf *elf = writer->file->elf;
	Elf_Data *data = table ? elf_getdata(elf_getscn(elf, table), NULL) : NULL;
	GElf_Sym symbol;

	add_string(writer, &writer->symbol_names, "");
	put_symbol(writer, &writer->symbols, (GElf_Sym){0});
	for (int i = 1; gelf_getsym(data, i, &symbol); i++) {
		const char *name =
			elf_strptr(elf, writer->sections.items[table].sh_link, symbol.st_name);
		bool keeps_name = name && is_objdump_symbol(writer, &symbol, name);
		u8 label = GELF_ST_INFO(GELF_ST_BIND(symbol.st_info), STT_NOTYPE);

		symbol.st_name = keeps_name ? add_string(writer, &writer->symbol_names, name) : 0;
		symbol.st_other = STV_HIDDEN;
		if (keeps_name)
			symbol.st_info = label;
		if (symbol.st_shndx == SHN_XINDEX ||
		    (!keeps_name && writer->header.e_type != ET_REL))
			symbol = (GElf_Sym){.st_info = label};
		put_symbol(writer, &writer->symbols, symbol);
	}
}

static void add_symbol(struct elf_writer *writer, const char *name, u64 value, u64 size,
		       u16 section)
{
	unsigned type = section == SHN_ABS ? STT_NOTYPE : STT_FUNC;

	put_symbol(writer, &writer->symbols,
		   (GElf_Sym){.st_name = add_string(writer, &writer->symbol_names, name),
			      .st_info = GELF_ST_INFO(STB_GLOBAL, type),
			      .st_shndx = section,
			      .st_value = value,
			      .st_size = size});
}

/*
 * In kernel mode perf maps .text correctly, and most other sections not at all. So all symbols are
 * assigned to an additional, empty section of that name, which spans the code.
 */
static size_t add_text_section(struct elf_writer *writer)
{
	const struct k2p_elf *symbol_file = writer->symbol_file;
	const struct k2p_segment *first = symbol_file->segments.items;
	bool linked = writer->header.e_type != ET_REL;
	/* For an SHT_NOBITS section, perf would read the header from the other file of a pair. */
	bool paired = symbol_file->debug && !writer->result->is_standalone;

	return add_section(writer, ".text",
			   (GElf_Shdr){
				   .sh_type = paired ? SHT_PROGBITS : SHT_NOBITS,
				   .sh_flags = SHF_ALLOC,
				   .sh_addr = linked ? symbol_file->start : 0,
				   .sh_offset = linked && first && !paired ? first->offset : 0,
				   .sh_size = paired ? 0 : symbol_file->end - symbol_file->start,
				   .sh_addralign = 1,
			   });
}

static void add_function_symbols(struct elf_writer *writer)
{
	struct k2p_elf *symbol_file = writer->symbol_file;
	const struct k2p_symbol_table *table = k2p_get_symbol_table(symbol_file);
	const struct k2p_dso *object = writer->object;
	size_t text_section = add_text_section(writer);
	u64 base = writer->header.e_type == ET_REL ? symbol_file->start : 0;

	/* perf relocates a kernel by the first symbol that has the reference symbol's name. */
	if (object->reference && object->reference_address)
		add_symbol(writer, object->reference, object->reference_value, 0, SHN_ABS);
	if (object->reference && symbol_file->relocation_symbol)
		add_symbol(writer, KPROF_ANCHOR_SYMBOL,
			   symbol_file->relocation_symbol->start |
				   symbol_file->relocation_symbol->thumb,
			   0, SHN_ABS);
	for (size_t i = 0; i < table->ranges.count; i++) {
		const struct k2p_address_range *range = &table->ranges.items[i];
		struct k2p_symbol *function = &table->functions.items[range->owner];

		add_symbol(writer, k2p_get_demangled_name(symbol_file, function),
			   (range->start - base) | function->thumb, range->end - range->start,
			   text_section);
	}
}

static void replace_symbols(struct elf_writer *writer, size_t table)
{
	/*
	 * perf reads source lines from the file with a section named .symtab. Others use sh_type.
	 */
	bool lines_elsewhere = writer->file->debug && !writer->result->is_standalone;

	retain_original_symbols(writer, table);
	add_function_symbols(writer);
	if (!table)
		table = add_section(writer, "", (GElf_Shdr){.sh_type = SHT_SYMTAB, .sh_info = 1});
	size_t names = add_section(writer, ".strtab", (GElf_Shdr){.sh_type = SHT_STRTAB});
	GElf_Shdr *section = &writer->sections.items[table];

	section->sh_name = add_string(writer, &writer->section_names,
				      lines_elsewhere ? ".kprof.symtab" : ".symtab");
	section->sh_link = names;
	section->sh_entsize = writer->is_64_bit ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
	section->sh_addralign = writer->is_64_bit ? 8 : 4;
	fill_section(writer, table, &writer->symbols);
	fill_section(writer, names, &writer->symbol_names);
}

/* perf ignores a cached file unless a note section has the build id of its cache entry. */
static void add_build_id(struct elf_writer *writer)
{
	const struct k2p_build_id *id = &writer->object->id;
	Elf64_Nhdr header = {sizeof("GNU"), id->size, NT_GNU_BUILD_ID};
	k2p_bytes note = {0};

	put_translated_data(writer, &note, &header, sizeof(header), ELF_T_WORD);
	add_string(writer, &note, "GNU");
	k2p_append_bytes(writer->env, &note, id->bytes, (id->size + 3) & ~3);
	fill_section(writer,
		     add_section(writer, NOTE_SECTION,
				 (GElf_Shdr){.sh_type = SHT_NOTE, .sh_addralign = 4}),
		     &note);
}

/* perf 6.1 reads file offsets from a debug file's segments, where objcopy has zeroed them. */
static void copy_program_headers(struct elf_writer *writer)
{
	const struct k2p_elf *program = writer->symbol_file;
	const GElf_Ehdr *from = &program->header;
	size_t size = (size_t)from->e_phnum * from->e_phentsize;

	if (from->e_phentsize != writer->header.e_phentsize ||
	    !k2p_is_in_bounds(from->e_phoff, size, program->size))
		return;
	writer->header.e_phoff = append_data(writer, program->bytes + from->e_phoff, size);
	writer->header.e_phnum = from->e_phnum;
}

static void finish_sections(struct elf_writer *writer)
{
	size_t names = add_section(writer, ".shstrtab", (GElf_Shdr){.sh_type = SHT_STRTAB});
	k2p_bytes table = {0};

	if (writer->sections.count >= SHN_LORESERVE)
		k2p_raise_error(writer->env, "'%s' has too many sections: %zu, the limit is %u",
				writer->file->path, writer->sections.count, SHN_LORESERVE - 1);
	fill_section(writer, names, &writer->section_names);
	for (size_t i = 0; i < writer->sections.count; i++)
		put_section(writer, &table, writer->sections.items[i]);
	writer->header.e_shoff = append_data(writer, table.items, table.count);
	writer->header.e_shentsize = writer->is_64_bit ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr);
	writer->header.e_shnum = writer->sections.count;
	writer->header.e_shstrndx = names;
	k2p_free_memory(table.items);
	k2p_free_memory(writer->sections.items);
}

/* libdw modifies the headers of the sections that it decompresses, so the file is reopened. */
static struct k2p_elf *reopen_elf(struct k2p_elf *file, struct k2p_elf *reopened)
{
	*reopened = *file;
	reopened->elf = elf_begin(file->fd, ELF_C_READ, NULL);
	return reopened;
}

static void close_elf(void *elf)
{
	elf_end(elf);
}

void k2p_build_elf_copy(struct k2p_elf_copy *result, const struct k2p_dso *object,
			struct k2p_elf *file)
{
	struct k2p_cache_trailer *trailer = &result->trailer;
	struct k2p_elf reopened;
	struct elf_writer writer = {
		.env = file->env,
		.object = object,
		.file = reopen_elf(file, &reopened),
		.symbol_file = object->elf,
		.result = result,
		.header = file->header,
		.is_64_bit = file->header.e_ident[EI_CLASS] == ELFCLASS64,
	};
	k2p_bytes header = {0};
	GElf_Shdr section;

	k2p_defer_cleanup(file->env, close_elf, reopened.elf);
	*trailer = (struct k2p_cache_trailer){.size = file->size};
	memcpy(trailer->magic, K2P_TRAILER_MAGIC, sizeof(trailer->magic));
	if (!reopened.elf ||
	    pread(file->fd, trailer->header, K2P_HEADER_BYTES, 0) != K2P_HEADER_BYTES)
		k2p_raise_error(file->env, "cannot reread the ELF header of '%s'", file->path);
	replace_symbols(&writer, copy_sections(&writer));
	if (!file->id.size || !k2p_find_section(reopened.elf, NOTE_SECTION, &section))
		add_build_id(&writer);
	if (file != object->elf)
		copy_program_headers(&writer);
	finish_sections(&writer);
	put_header(&writer, &header, writer.header);
	memcpy(result->header, trailer->header, K2P_HEADER_BYTES);
	memcpy(result->header, header.items, header.count);
	k2p_free_memory(header.items);
	trailer->checksum = k2p_compute_crc32c(file->env, &file->files->crc, result->appended.items,
					       result->appended.count);
	k2p_run_cleanup(file->env, close_elf, reopened.elf);
}
