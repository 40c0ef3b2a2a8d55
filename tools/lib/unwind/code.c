/* Loads what the unwinder needs from an ELF file: its ABI, text regions and Arm mapping symbols. */
#include "code.h"

#include "../base/checked.h"

#include <stdlib.h>

constexpr int THUMB_FP = 7;
constexpr int NONE = K2P_NO_REGISTER;

static const struct k2p_machine machines[] = {
	{KPROF_ARCH_X86_64, 8, K2P_X86_SP, K2P_X86_FP, NONE, 7, 6, 0, 0, 8, false},
	{KPROF_ARCH_I386, 4, K2P_X86_SP, K2P_X86_FP, NONE, 4, 5, 0, 0, 4, false},
	{KPROF_ARCH_AARCH64, 8, 31, 29, 30, 31, 29, 0x3, 0, 8, false},
	{KPROF_ARCH_ARM, 4, 13, 11, 14, 13, 11, 0xf, 0, 4, false},
	{KPROF_ARCH_RISCV32, 4, 2, 8, 1, 2, 8, 0xc00, -8, -4, true},
	{KPROF_ARCH_RISCV64, 8, 2, 8, 1, 2, 8, 0xc00, -16, -8, true},
};

/* The first member of both a region and a mode is its start address. */
static int compare_starts(const void *left, const void *right)
{
	return k2p_compare_u64(*(const u64 *)left, *(const u64 *)right);
}

static void read_regions(struct k2p_code *code)
{
	const struct k2p_elf *elf = code->elf;
	size_t string_table = 0;
	GElf_Shdr section;

	elf_getshdrstrndx(elf->elf, &string_table);
	for (Elf_Scn *scn = NULL;
	     (scn = elf_nextscn(elf->elf, scn)) && gelf_getshdr(scn, &section);) {
		const char *name = elf_strptr(elf->elf, string_table, section.sh_name);

		if (!(section.sh_flags & SHF_EXECINSTR) || section.sh_type != SHT_PROGBITS ||
		    !section.sh_size || section.sh_size > K2P_MAX_REGION_SIZE ||
		    !k2p_is_in_bounds(section.sh_offset, section.sh_size, elf->size) ||
		    k2p_is_in_overlay(elf, section.sh_addr))
			continue;
		*K2P_ARRAY_PUSH(code->env, code->regions) = (struct k2p_region){
			.start = section.sh_addr,
			.size = k2p_min(section.sh_size, K2P_U64_MAX - section.sh_addr),
			.bytes = elf->bytes + section.sh_offset,
			.is_plt = name && (!strncmp(name, ".plt", 4) || !strcmp(name, ".iplt")),
		};
	}
	/* A file without section headers can still be executed. */
	for (size_t i = 0; !elf->header.e_shnum && i < elf->segments.count; i++) {
		const struct k2p_segment *segment = &elf->segments.items[i];

		if (segment->offset < elf->size && segment->size <= K2P_MAX_REGION_SIZE)
			*K2P_ARRAY_PUSH(code->env, code->regions) = (struct k2p_region){
				.start = segment->address,
				.size = k2p_min(
					k2p_min(segment->size, K2P_U64_MAX - segment->address),
					elf->size - segment->offset),
				.bytes = elf->bytes + segment->offset,
			};
	}
	if (code->regions.count)
		qsort(code->regions.items, code->regions.count, sizeof(*code->regions.items),
		      compare_starts);
}

static void read_modes(struct k2p_code *code)
{
	Dwfl_Module *module = code->elf->module;
	int count = dwfl_module_getsymtab(module);

	for (int i = 1; i < count; i++) {
		GElf_Sym symbol;
		GElf_Addr address;
		GElf_Word section;
		const char *name =
			dwfl_module_getsym_info(module, i, &symbol, &address, &section, NULL, NULL);

		if (name && name[0] == '$' && name[1] && strchr("atd", name[1]) &&
		    (!name[2] || name[2] == '.') && section != (GElf_Word)-1 &&
		    k2p_lookup_region(code, address))
			*K2P_ARRAY_PUSH(code->env, code->modes) =
				(struct k2p_arm_mode){address, name[1]};
	}
	if (code->modes.count)
		qsort(code->modes.items, code->modes.count, sizeof(*code->modes.items),
		      compare_starts);
}

static bool contains_text(const Elf_Data *data, const char *text)
{
	return data && data->d_buf && memmem(data->d_buf, data->d_size, text, strlen(text));
}

/* The attributes have the ISA string, such as "rv32i2p1_m2p0_zca1p0_zcmp1p0". */
static u8 read_riscv_extensions(const struct k2p_elf *elf)
{
	unsigned float_abi = elf->header.e_flags & EF_RISCV_FLOAT_ABI;
	const Elf_Data *isa = NULL;
	GElf_Shdr section;
	u8 extensions = 0;

	for (Elf_Scn *scn = NULL;
	     (scn = elf_nextscn(elf->elf, scn)) && gelf_getshdr(scn, &section);)
		if (section.sh_type == SHT_RISCV_ATTRIBUTES)
			isa = elf_rawdata(scn, NULL);
	if (contains_text(isa, "_zcmp") || contains_text(isa, "_zcmt"))
		extensions |= K2P_RISCV_ZCMP;
	else if (contains_text(isa, "_zcd") ||
		 (contains_text(isa, "_d2p") && contains_text(isa, "_c2p")) ||
		 (!isa && float_abi >= EF_RISCV_FLOAT_ABI_DOUBLE))
		extensions |= K2P_RISCV_ZCD;
	if (contains_text(isa, "_zclsd"))
		extensions |= K2P_RISCV_ZCLSD;
	else if (float_abi || contains_text(isa, "_f2p"))
		extensions |= K2P_RISCV_ZCF;
	return extensions | (contains_text(isa, "_zfinx") ? K2P_RISCV_ZFINX : 0);
}

struct k2p_code *k2p_get_code(struct k2p_elf *elf)
{
	if (elf->code)
		return elf->code;
	struct k2p_code *code = elf->code = k2p_alloc_memory(elf->env, sizeof(*code));

	code->env = elf->env;
	code->elf = elf;
	(void)K2P_ARRAY_PUSH(code->env, code->infos); /* index 0 means that no entry is cached */
	read_regions(code);
	if (elf->header.e_machine == EM_ARM)
		read_modes(code);
	if (elf->header.e_machine == EM_RISCV)
		code->riscv_extensions = read_riscv_extensions(elf);
	k2p_index_fdes(code);
	return code;
}

/* On Arm, the frame register and the frame record layout depend on the kernel's compiler flags. */
static void set_arm_frame_layout(struct k2p_machine *machine, const struct k2p_session_record *info)
{
	if (info->frame_register == THUMB_FP)
		machine->fp = machine->dwarf_fp = THUMB_FP;
	machine->short_records = info->saved_fp_offset == -1ULL;
	if (machine->short_records) {
		machine->saved_fp_offset = -machine->word_size;
		machine->return_address_offset = 0;
	}
}

struct k2p_code *k2p_get_unwind_code(struct k2p_elf *elf, const struct k2p_session *session,
				     bool user)
{
	if (elf->code && elf->code->machine.arch)
		return elf->code;
	/*
	 * A 64-bit kernel may be wrapped in an ELF32 file, so the dump's architecture takes
	 * precedence.
	 */
	enum kprof_arch arch =
		user || !session->has_session_record ? k2p_elf_get_arch(elf) : session->arch;

	for (size_t i = 0; i < K2P_ARRAY_SIZE(machines); i++) {
		if (machines[i].arch != arch)
			continue;
		struct k2p_code *code = k2p_get_code(elf);

		code->machine = machines[i];
		if (arch == KPROF_ARCH_ARM)
			set_arm_frame_layout(&code->machine, &session->info);
		k2p_trim_unsized_symbols(code);
		return code;
	}
	return NULL;
}

struct k2p_region *k2p_search_regions(struct k2p_code *code, u64 address)
{
	size_t count = K2P_FIND_UPPER_BOUND(code->regions, address);
	struct k2p_region *region = count ? &code->regions.items[count - 1] : NULL;

	if (!region || address - region->start >= region->size)
		return NULL;
	return code->recent_region = region;
}

char k2p_get_arm_mode(const struct k2p_code *code, u64 address, u64 *mode_end)
{
	size_t count = K2P_FIND_UPPER_BOUND(code->modes, address);

	*mode_end = count < code->modes.count ? code->modes.items[count].start : K2P_U64_MAX;
	return count ? code->modes.items[count - 1].letter : 0;
}

const struct k2p_rule *k2p_intern_rule(struct k2p_code *code, const struct k2p_rule *rule)
{
	if (!code->recent_rule || memcmp(code->recent_rule, rule, sizeof(*rule)) != 0)
		code->recent_rule = k2p_get_table_entry(k2p_table_get(code->env, &code->rules, rule,
								      sizeof(*rule), 0))
					    ->key;
	return code->recent_rule;
}
