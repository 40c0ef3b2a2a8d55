/*
 * Synthesizes symbols for PLT stubs. A stub jumps through a GOT slot, whose relocation has the
 * target's name. Linkers use many PLT layouts, so a stub is recognized by its instructions, not by
 * its position.
 */
#include "symbols.h"

#include "../base/checked.h"
#include "../unwind/instruction.h"

#include <stdlib.h>

constexpr int MAX_STUB_SIZE = 24;

struct stub {
	u64 slot, start, end;
};

struct search {
	struct k2p_elf *elf;
	u64 got; /* the value of %ebx in i386's position-independent stubs */
	K2P_ARRAY(struct stub) stubs;
};

/* The contents of a PLT section. Addresses outside it read as 0. */
struct bytes {
	const u8 *data;
	u64 start, size;
};

static u32 read_word(const struct bytes *bytes, u64 address)
{
	u32 word = 0;

	for (unsigned i = 0; i < 4; i++)
		if (address + i - bytes->start < bytes->size)
			word |= (u32)bytes->data[address + i - bytes->start] << 8 * i;
	return word;
}

/* jmp *slot, after an optional endbr and bnd. */
static bool match_x86_stub(const struct search *search, const struct bytes *bytes,
			   struct stub *stub)
{
	u64 address = stub->start;
	u32 opcode = read_word(bytes, address) & 0xffff, operand = read_word(bytes, address + 2);

	if (opcode == 0x25ff && search->elf->header.e_machine == EM_X86_64)
		stub->slot = address + 6 + k2p_sign_extend(operand, 32);
	else if (opcode == 0x25ff || opcode == 0xa3ff)
		stub->slot = (u32)(operand + (opcode == 0xa3ff ? search->got : 0));
	else
		return false;
	stub->start -= (u8)read_word(bytes, stub->start - 1) == 0xf2;
	stub->start -= (read_word(bytes, stub->start - 4) | 1 << 24) == 0xfb1e0ff3 ? 4 : 0;
	return stub->start % 8 == 0;
}

/* adrp x16, page; ldr x17, [x16, offset], after an optional bti c. */
static bool match_aarch64_stub(const struct bytes *bytes, struct stub *stub)
{
	u64 address = stub->start;
	u32 page = read_word(bytes, address), load = read_word(bytes, address + 4);

	stub->slot = (address & ~0xfffULL) + (u64)(load >> 10 & 0xfff) * 8 +
		     ((u64)k2p_sign_extend((page >> 3 & 0x1ffffc) | (page >> 29 & 3), 21) << 12);
	stub->start -= read_word(bytes, address - 4) == 0xd503245f ? 4 : 0;
	return (page & 0x9f00001f) == 0x90000010 && (load & 0xffc003ff) == 0xf9400211;
}

/* auipc t3, high; ld or lw t3, low(t3). */
static bool match_riscv_stub(const struct bytes *bytes, struct stub *stub)
{
	u32 high = read_word(bytes, stub->start), load = read_word(bytes, stub->start + 4);

	stub->slot =
		stub->start + k2p_sign_extend(high & ~0xfffu, 32) + k2p_sign_extend(load >> 20, 12);
	return (high & 0xfff) == 0xe17 && (load & 0xfefff) == 0xe2e03;
}

/* add ip, pc, #N; add ip, ip, #N as often as needed; ldr pc, [ip, #N]!, after an optional bx pc. */
static bool match_arm_stub(const struct bytes *bytes, struct stub *stub)
{
	u64 address = stub->start;
	u32 slot = address + 8, word = read_word(bytes, address);

	if (word >> 12 != 0xe28fc)
		return false;
	do {
		u32 value = word & 0xff, rotation = (word >> 8 & 15) * 2;

		slot += value >> rotation | value << (-rotation & 31);
		word = read_word(bytes, address += 4);
	} while (word >> 12 == 0xe28cc);
	stub->slot = slot + (word & 0xfff);
	stub->start -= (u16)read_word(bytes, stub->start - 4) == 0x4778 ? 4 : 0;
	return word >> 12 == 0xe5bcf;
}

static bool match_stub(const struct search *search, const struct bytes *bytes, struct stub *stub)
{
	switch (search->elf->header.e_machine) {
	case EM_X86_64:
	case EM_386:
		return match_x86_stub(search, bytes, stub);
	case EM_AARCH64:
		return match_aarch64_stub(bytes, stub);
	case EM_RISCV:
		return match_riscv_stub(bytes, stub);
	case EM_ARM:
		return match_arm_stub(bytes, stub);
	default:
		return false;
	}
}

static void find_stubs(struct search *search, const GElf_Shdr *section)
{
	const struct bytes bytes = {
		k2p_elf_get_bytes(search->elf, section->sh_addr, section->sh_size),
		section->sh_addr, section->sh_size};
	size_t first = search->stubs.count;

	for (u64 offset = 0; bytes.data && offset < bytes.size; offset++) {
		struct stub stub = {.start = bytes.start + offset};

		if (!match_stub(search, &bytes, &stub))
			continue;
		stub.end = k2p_min(k2p_add_saturating(stub.start, MAX_STUB_SIZE),
				   k2p_add_saturating(bytes.start, bytes.size));
		if (search->stubs.count > first) {
			struct stub *last = &search->stubs.items[search->stubs.count - 1];

			last->end = k2p_min(last->end, stub.start);
		}
		*K2P_ARRAY_PUSH(search->elf->env, search->stubs) = stub;
	}
}

static int compare_slots(const void *left, const void *right)
{
	return k2p_compare_u64(((const struct stub *)left)->slot,
			       ((const struct stub *)right)->slot);
}

static const char *get_target_name(const struct k2p_elf *elf, const GElf_Shdr *section,
				   const GElf_Rela *relocation)
{
	Elf_Scn *table = elf_getscn(elf->elf, section->sh_link);
	GElf_Shdr header;
	GElf_Sym symbol;

	if (GELF_R_SYM(relocation->r_info))
		return gelf_getshdr(table, &header) &&
				       gelf_getsym(elf_getdata(table, NULL),
						   GELF_R_SYM(relocation->r_info), &symbol)
			       ? elf_strptr(elf->elf, header.sh_link, symbol.st_name)
			       : NULL;
	/*
	 * An IFUNC relocation has only the address of the resolver, which has the function's name.
	 */
	const struct k2p_symbol *resolver = k2p_find_symbol(elf, relocation->r_addend);

	if (!relocation->r_addend)
		return NULL;
	return resolver && resolver->start == (u64)relocation->r_addend
		       ? resolver->name
		       : k2p_format_string(elf->env, "*ABS*+0x%llx", (u64)relocation->r_addend);
}

static bool read_relocation(Elf_Data *data, const GElf_Shdr *section, int index, GElf_Rela *out)
{
	GElf_Rel rel;

	if (section->sh_type == SHT_RELA)
		return gelf_getrela(data, index, out);
	if (!gelf_getrel(data, index, &rel))
		return false;
	*out = (GElf_Rela){rel.r_offset, rel.r_info, 0};
	return true;
}

static void add_stub_symbols(const struct search *search, Elf_Data *data, const GElf_Shdr *section,
			     k2p_symbols *symbols)
{
	struct k2p_env *env = search->elf->env;
	GElf_Rela relocation;

	for (int i = 0; read_relocation(data, section, i, &relocation); i++) {
		const struct stub key = {.slot = relocation.r_offset};
		const struct stub *stub = bsearch(&key, search->stubs.items, search->stubs.count,
						  sizeof(key), compare_slots);
		const char *name = stub ? get_target_name(search->elf, section, &relocation) : NULL;

		if (name && *name)
			*K2P_ARRAY_PUSH(env, *symbols) = (struct k2p_symbol){
				.start = stub->start,
				.end = stub->end,
				.name = k2p_format_string(env, "%s@plt", name),
				.readable = k2p_format_string(env, "%s@plt",
							      k2p_demangle_name(env, name)),
				.binding = STB_LOCAL,
			};
	}
}

void k2p_add_plt_symbols(struct k2p_elf *elf, k2p_symbols *symbols)
{
	static const char *const section_names[] = {".plt", ".plt.sec", ".plt.got", ".plt.bnd",
						    ".iplt"};
	struct search search = {.elf = elf};
	GElf_Shdr section;

	if (k2p_find_section(elf->elf, ".got.plt", &section) ||
	    k2p_find_section(elf->elf, ".got", &section))
		search.got = section.sh_addr;
	for (size_t i = 0; i < K2P_ARRAY_SIZE(section_names); i++)
		if (k2p_find_section(elf->elf, section_names[i], &section))
			find_stubs(&search, &section);
	if (!search.stubs.count)
		return;
	qsort(search.stubs.items, search.stubs.count, sizeof(struct stub), compare_slots);
	for (Elf_Scn *scn = NULL;
	     (scn = elf_nextscn(elf->elf, scn)) && gelf_getshdr(scn, &section);)
		if ((section.sh_type == SHT_RELA || section.sh_type == SHT_REL) &&
		    (section.sh_flags & SHF_ALLOC))
			add_stub_symbols(&search, elf_getdata(scn, NULL), &section, symbols);
	k2p_free_memory(search.stubs.items);
}
