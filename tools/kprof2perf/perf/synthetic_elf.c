/* Writes the synthetic ELF files: one function for a marker, or one for each label. */
#include "buildid_cache.h"

#define NOTE_SECTION ".note.gnu.build-id"

struct note {
	Elf64_Nhdr header;
	char owner[4];
	u8 id[K2P_BUILD_ID_SIZE];
};

static struct note make_note(const struct k2p_build_id *id)
{
	struct note note = {{sizeof(note.owner), sizeof(note.id), NT_GNU_BUILD_ID}, "GNU", {0}};

	memcpy(note.id, id->bytes, sizeof(note.id));
	return note;
}

enum section_index {
	STRTAB_SECTION = 1,
	TEXT_SECTION,
	BUILD_ID_SECTION,
	SYMTAB_SECTION,
	SECTION_COUNT,
};

static const char section_names[] = "\0.strtab\0.text\0" NOTE_SECTION "\0.symtab";

/* The start of the file. The code, section headers, symbols and string table follow. */
struct file_prefix {
	Elf64_Ehdr header;
	Elf64_Phdr segment;
	struct note note;
	u8 padding[K2P_MARKER_OFFSET - sizeof(Elf64_Ehdr) - sizeof(Elf64_Phdr) -
		   sizeof(struct note)];
};

static void write_elf_file(struct k2p_output *output, const struct k2p_build_id *id, size_t count,
			   const k2p_bytes *symbols, const k2p_bytes *names)
{
	static const u8 function[K2P_SYNTHETIC_FUNCTION_SIZE];
	const u64 code_end = K2P_GET_LABEL_OFFSET(count);
	const u64 symtab_offset = code_end + SECTION_COUNT * sizeof(Elf64_Shdr);
	const struct file_prefix file_prefix = {
		.header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64,
				       __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? ELFDATA2MSB
									      : ELFDATA2LSB,
				       EV_CURRENT},
			   .e_type = ET_DYN,
			   .e_machine = EM_X86_64,
			   .e_version = EV_CURRENT,
			   .e_phoff = offsetof(struct file_prefix, segment),
			   .e_shoff = code_end,
			   .e_ehsize = sizeof(Elf64_Ehdr),
			   .e_phentsize = sizeof(Elf64_Phdr),
			   .e_phnum = 1,
			   .e_shentsize = sizeof(Elf64_Shdr),
			   .e_shnum = SECTION_COUNT,
			   .e_shstrndx = STRTAB_SECTION},
		.segment = {PT_LOAD, PF_R | PF_X, 0, 0, 0, code_end, code_end, K2P_MARKER_SIZE},
		.note = make_note(id),
	};
	const Elf64_Shdr sections[SECTION_COUNT] = {
		[STRTAB_SECTION] = {1, SHT_STRTAB, 0, 0, symtab_offset + symbols->count,
				    names->count, 0, 0, 1, 0},
		[TEXT_SECTION] = {9, SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR, K2P_MARKER_OFFSET,
				  K2P_MARKER_OFFSET, code_end - K2P_MARKER_OFFSET, 0, 0, 1, 0},
		[BUILD_ID_SECTION] = {15, SHT_NOTE, 0, 0, offsetof(struct file_prefix, note),
				      sizeof(file_prefix.note), 0, 0, 4, 0},
		[SYMTAB_SECTION] = {15 + sizeof(NOTE_SECTION), SHT_SYMTAB, 0, 0, symtab_offset,
				    symbols->count, STRTAB_SECTION, 1, 8, sizeof(Elf64_Sym)},
	};

	k2p_output_write(output, &file_prefix, sizeof(file_prefix));
	for (size_t i = 0; i < count; i++)
		k2p_output_write(output, function, sizeof(function));
	k2p_output_write(output, sections, sizeof(sections));
	k2p_output_write(output, symbols->items, symbols->count);
	k2p_output_write(output, names->items, names->count);
}

void k2p_write_marker_elf(struct k2p_output *output, const struct k2p_profile *profile,
			  const struct k2p_dso *marker)
{
	bool is_label_file = marker == profile->label_dso;
	size_t count = is_label_file ? profile->labels.entries.count : 1;
	k2p_bytes symbols = {0}, names = {0};

	(void)K2P_ARRAY_EXTEND(profile->env, symbols, sizeof(Elf64_Sym));
	k2p_append_bytes(profile->env, &names, section_names, sizeof(section_names));
	for (size_t i = 0; i < count; i++) {
		const char *name = is_label_file ? k2p_get_label(profile, i)->name : marker->path;
		const Elf64_Sym symbol = {names.count,
					  ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
					  0,
					  TEXT_SECTION,
					  K2P_GET_LABEL_OFFSET(i),
					  K2P_SYNTHETIC_FUNCTION_SIZE};

		k2p_append_bytes(profile->env, &symbols, &symbol, sizeof(symbol));
		k2p_append_bytes(profile->env, &names, name, strlen(name) + 1);
	}
	write_elf_file(output, &marker->id, count, &symbols, &names);
}
