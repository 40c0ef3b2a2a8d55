/*
 * Runs a unit's line number program (DWARF 2 to 5). libdw's implementation sorts the rows of all
 * sequences together, so those of discarded functions cannot be told from live ones.
 */
#include "debug.h"

#include <stdlib.h>

/* The rows of one contiguous address range. The last row only marks the end. */
struct sequence {
	u64 start, end;
	size_t first, count;
};

struct program {
	struct k2p_debug *debug;
	struct k2p_cursor bytes;
	bool big_endian;
	u32 instruction_size, line_range, opcode_base;
	int line_base;
	const u8 *operand_counts; /* of the standard opcodes, from 1 */
	struct k2p_line_row state;
	K2P_ARRAY(struct k2p_line_row) rows;
	K2P_ARRAY(struct sequence) sequences;
	size_t sequence_start;
};

static u64 read_fixed_size(struct program *program, u64 size)
{
	u64 value = 0;

	for (unsigned i = 0; i < k2p_min(size, sizeof(value)); i++) {
		u64 byte = k2p_read_byte(&program->bytes);

		value = program->big_endian ? value << 8 | byte : value | byte << 8 * i;
	}
	return value;
}

static u64 read_sleb128(struct k2p_cursor *bytes)
{
	const u8 *start = bytes->position;
	u64 value = k2p_read_varint(bytes), bits = 7 * (u64)(bytes->position - start);

	return bits && bits < 64 && value >> (bits - 1) ? value | ~0ULL << bits : value;
}

/* Returns the position `size` bytes ahead. If fewer remain, sets `bad` and returns the end. */
static const u8 *get_next_position(struct k2p_cursor *bytes, u64 size)
{
	bytes->has_error |= size > (u64)(bytes->end - bytes->position);
	return bytes->has_error ? bytes->end : bytes->position + size;
}

/* Reads the fields that the opcodes need. libdw reads the file names, which follow. */
static void read_header(struct program *program)
{
	struct k2p_cursor *bytes = &program->bytes;
	u64 length = read_fixed_size(program, 4);
	unsigned offset_size = length == 0xffffffff ? 8 : 4;

	bytes->end =
		get_next_position(bytes, offset_size == 8 ? read_fixed_size(program, 8) : length);
	u64 version = read_fixed_size(program, 2);

	read_fixed_size(program, version >= 5 ? 2 : 0); /* the sizes of an address and a segment */
	const u8 *opcodes = get_next_position(bytes, read_fixed_size(program, offset_size));

	program->instruction_size = k2p_read_byte(bytes);
	read_fixed_size(program, version >= 4 ? 2 : 1); /* operations in a bundle, and is_stmt */
	program->line_base = (int)(k2p_read_byte(bytes) ^ 0x80) - 0x80;
	program->line_range = k2p_read_byte(bytes);
	program->opcode_base = k2p_read_byte(bytes);
	program->operand_counts = bytes->position;
	get_next_position(bytes, program->opcode_base - 1);
	bytes->has_error |= version < 2 || version > 5 || !program->line_range;
	bytes->position = opcodes;
}

static void add_row(struct program *program)
{
	struct k2p_line_row *row = K2P_ARRAY_PUSH(program->debug->elf->env, program->rows);

	*row = program->state;
	row->address &= program->debug->mask;
}

static void end_sequence(struct program *program)
{
	size_t first = program->sequence_start;

	program->state.line = 0;
	add_row(program);
	const struct sequence sequence = {program->rows.items[first].address,
					  program->state.address & program->debug->mask, first,
					  program->rows.count - first};

	if (k2p_is_code(program->debug, sequence.start) && sequence.start < sequence.end)
		*K2P_ARRAY_PUSH(program->debug->elf->env, program->sequences) = sequence;
	else
		program->rows.count = first;
	program->sequence_start = program->rows.count;
	program->state = (struct k2p_line_row){0, 1, 1};
}

static void run_extended_opcode(struct program *program)
{
	u64 size = k2p_read_varint(&program->bytes);
	const u8 *next = get_next_position(&program->bytes, size);
	u32 opcode = size ? k2p_read_byte(&program->bytes) : 0;

	if (opcode == DW_LNE_end_sequence)
		end_sequence(program);
	else if (opcode == DW_LNE_set_address)
		program->state.address = read_fixed_size(program, size - 1);
	program->bytes.position = next;
}

static void advance_address(struct program *program, u64 instructions)
{
	program->state.address += instructions * program->instruction_size;
}

static void run_opcode(struct program *program)
{
	struct k2p_cursor *bytes = &program->bytes;
	u32 opcode = k2p_read_byte(bytes);

	if (opcode >= program->opcode_base) {
		opcode -= program->opcode_base;
		advance_address(program, opcode / program->line_range);
		program->state.line += program->line_base + opcode % program->line_range;
		add_row(program);
	} else if (!opcode) {
		run_extended_opcode(program);
	} else if (opcode == DW_LNS_copy) {
		add_row(program);
	} else if (opcode == DW_LNS_advance_pc) {
		advance_address(program, k2p_read_varint(bytes));
	} else if (opcode == DW_LNS_advance_line) {
		program->state.line += read_sleb128(bytes);
	} else if (opcode == DW_LNS_set_file) {
		program->state.file = k2p_read_varint(bytes);
	} else if (opcode == DW_LNS_const_add_pc) {
		advance_address(program, (255 - program->opcode_base) / program->line_range);
	} else if (opcode == DW_LNS_fixed_advance_pc) {
		program->state.address += read_fixed_size(program, 2);
	} else {
		for (unsigned i = 0; i < program->operand_counts[opcode - 1]; i++)
			k2p_read_varint(bytes);
	}
}

/* Of the sequences at address 0, the live one starts just after its function's declaration. */
static size_t find_sequence_at_zero(const struct program *program,
				    const struct k2p_zero_code *zero_code)
{
	size_t best = SIZE_MAX;
	u64 min_distance = K2P_U64_MAX;

	for (size_t i = 0; i < program->sequences.count; i++) {
		const struct sequence *sequence = &program->sequences.items[i];
		u32 lines_after = program->rows.items[sequence->first].line - zero_code->line;
		u64 distance = 2 * (u64)lines_after + (sequence->end != zero_code->end);

		if (!sequence->start && sequence->end >= zero_code->end &&
		    distance < min_distance) {
			min_distance = distance;
			best = i;
		}
	}
	return best;
}

static int compare_sequences(const void *left, const void *right)
{
	return k2p_compare_u64(((const struct sequence *)left)->start,
			       ((const struct sequence *)right)->start);
}

static void retain_live_rows(struct program *program, struct k2p_unit *unit)
{
	struct k2p_debug *debug = program->debug;
	u64 end = 0;

	qsort(program->sequences.items, program->sequences.count, sizeof(struct sequence),
	      compare_sequences);
	size_t zero_code = unit == debug->zero_code.unit
				   ? find_sequence_at_zero(program, &debug->zero_code)
				   : SIZE_MAX;

	for (size_t i = 0; i < program->sequences.count; i++) {
		const struct sequence *sequence = &program->sequences.items[i];

		if (sequence->start ? sequence->start < end : i != zero_code)
			continue;
		memcpy(K2P_ARRAY_EXTEND(debug->elf->env, unit->rows, sequence->count),
		       program->rows.items + sequence->first,
		       sequence->count * sizeof(struct k2p_line_row));
		end = sequence->end;
		if (i == zero_code)
			debug->zero_code.end = end;
	}
}

void k2p_index_rows(struct k2p_debug *debug, struct k2p_unit *unit)
{
	Elf *debug_elf = dwarf_getelf(debug->dwarf);
	Dwarf_Attribute attribute;
	Dwarf_Word offset;
	GElf_Shdr header;

	if (!dwarf_attr(&unit->die, DW_AT_stmt_list, &attribute))
		return;
	/* libdw has decompressed the section in place, and libdwfl has relocated it. */
	Elf_Scn *section = k2p_find_section(debug_elf, ".debug_line", &header);
	Elf_Data *data = elf_getdata(
		section ? section : k2p_find_section(debug_elf, ".zdebug_line", &header), NULL);

	if (!data || !data->d_buf || dwarf_formudata(&attribute, &offset) ||
	    offset >= data->d_size) {
		k2p_warn_debug_info(debug, "its line table is missing or truncated");
		return;
	}
	struct program program = {
		.debug = debug,
		.bytes = {(const u8 *)data->d_buf + offset, (const u8 *)data->d_buf + data->d_size,
			  false},
		.big_endian = debug->elf->header.e_ident[EI_DATA] == ELFDATA2MSB,
		.state = {0, 1, 1},
	};

	read_header(&program);
	while (!program.bytes.has_error && program.bytes.position < program.bytes.end)
		run_opcode(&program);
	if (program.bytes.has_error)
		k2p_warn_debug_info(debug, "its line table is corrupt, or newer than DWARF 5");
	if (program.sequences.count)
		retain_live_rows(&program, unit);
	k2p_free_memory(program.rows.items);
	k2p_free_memory(program.sequences.items);
}
