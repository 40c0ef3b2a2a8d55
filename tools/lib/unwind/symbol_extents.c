/*
 * A symbol without a size extends to the next symbol. In a stripped file, functions without a
 * symbol may lie between, so there it ends with the code that control can reach from its start.
 */
#include "code.h"

/* An unconditional jump over more bytes is taken for a tail call. */
constexpr int MAX_LOCAL_JUMP = 256;
constexpr int AARCH64_VECTOR_TABLE_SIZE = 2048;

static u64 find_reachable_end(struct k2p_code *code, const struct k2p_region *region,
			      const struct k2p_symbol *symbol)
{
	struct k2p_stream stream = k2p_make_stream(code, region);
	u64 address = symbol->start, last_target = address, mode_end;
	u64 end = k2p_min(symbol->end, region->start + region->size);

	stream.thumb = symbol->thumb || k2p_get_arm_mode(code, address, &mode_end) == 't';
	do {
		const struct k2p_instruction instruction = k2p_decode_instruction(&stream, address);

		if (instruction.flow == K2P_FLOW_JUMP && instruction.direct &&
		    (instruction.conditional || instruction.target - address <= MAX_LOCAL_JUMP))
			last_target = k2p_max(last_target, instruction.target);
		address += instruction.length;
		/* i386 code reads its pc by a call to the next instruction. */
		bool reads_pc = stream.arch == KPROF_ARCH_I386 && instruction.target == address;
		bool continues = instruction.conditional || instruction.flow == K2P_FLOW_CALL ||
				 instruction.flow == K2P_FLOW_FALLTHROUGH;

		if ((!continues && address > last_target) ||
		    (!reads_pc && k2p_is_called(code, address)))
			break;
	} while (address < end);
	return k2p_min(address, end);
}

bool k2p_is_vector_table(const struct k2p_elf *elf, const struct k2p_symbol *symbol)
{
	return !symbol->function && elf->header.e_machine == EM_AARCH64 &&
	       symbol->start % AARCH64_VECTOR_TABLE_SIZE == 0;
}

void k2p_trim_unsized_symbols(struct k2p_code *code)
{
	struct k2p_elf *elf = code->elf;

	if (code->are_symbols_trimmed || elf->has_local_symbols || !k2p_elf_get_arch(elf))
		return;
	code->are_symbols_trimmed = true;
	for (size_t i = 0; i < elf->symbols.count; i++) {
		struct k2p_symbol *symbol = &elf->symbols.items[i];
		const struct k2p_region *region = k2p_lookup_region(code, symbol->start);
		const struct k2p_fde *fde = k2p_find_fde(code, symbol->start);

		if (symbol->sized || !region)
			continue;
		if (k2p_is_vector_table(elf, symbol))
			symbol->end = symbol->start + k2p_min(symbol->end - symbol->start,
							      AARCH64_VECTOR_TABLE_SIZE);
		else
			symbol->end = fde ? k2p_min(symbol->end, fde->end)
					  : find_reachable_end(code, region, symbol);
	}
}
