/* RV32 and RV64 decoder, including compressed instructions. */
#include "instruction.h"

#define GET_BITS K2P_GET_BITS

constexpr int RA = 1;
constexpr int SP = 2;
constexpr int S0 = 8;
constexpr int A0 = 10;
constexpr int AUIPC = 0x17;

static unsigned map_zero_register(unsigned number)
{
	return number ? number : K2P_NO_REGISTER;
}

static void classify_link_register(unsigned link, struct k2p_instruction *out)
{
	out->flow = link ? K2P_FLOW_CALL : K2P_FLOW_JUMP;
	if (link > RA) /* outlined functions and -msave-restore's prologues are called through t0 */
		out->category = K2P_CLASS_MILLICODE_CALL;
}

static void decode_indirect_jump(unsigned link, unsigned base_register, struct k2p_instruction *out)
{
	classify_link_register(link, out);
	k2p_describe_add(out, K2P_NO_REGISTER, map_zero_register(base_register), 0);
	if (!link && base_register == RA)
		out->flow = K2P_FLOW_RETURN;
}

static long long decode_compressed_jump_offset(u32 halfword)
{
	return k2p_sign_extend(
		GET_BITS(halfword, 12, 12) << 11 | GET_BITS(halfword, 11, 11) << 4 |
			GET_BITS(halfword, 10, 9) << 8 | GET_BITS(halfword, 8, 8) << 10 |
			GET_BITS(halfword, 7, 7) << 6 | GET_BITS(halfword, 6, 6) << 7 |
			GET_BITS(halfword, 5, 3) << 1 | GET_BITS(halfword, 2, 2) << 5,
		12);
}

static void decode_quadrant_0(u32 halfword, bool is_64_bit, struct k2p_instruction *out)
{
	unsigned funct3 = GET_BITS(halfword, 15, 13), to = 8 + GET_BITS(halfword, 4, 2);

	if (!halfword)
		out->flow = K2P_FLOW_STOP;
	else if (funct3 == 0) /* c.addi4spn */
		k2p_describe_add(out, to, SP,
				 GET_BITS(halfword, 12, 11) << 4 | GET_BITS(halfword, 10, 7) << 6 |
					 GET_BITS(halfword, 6, 6) << 2 |
					 GET_BITS(halfword, 5, 5) << 3);
	else if (funct3 == 4 && GET_BITS(halfword, 12, 12))
		k2p_describe_unknown_instruction(out);
	else if (funct3 == 2 || (funct3 == 3 && is_64_bit) ||  /* c.lw, c.ld */
		 (funct3 == 4 && !GET_BITS(halfword, 11, 11))) /* c.lbu, c.lh, c.lhu */
		k2p_clobber_register(out, to);
}

static void decode_quadrant_1(u32 halfword, bool is_64_bit, struct k2p_instruction *out)
{
	unsigned funct3 = GET_BITS(halfword, 15, 13),
		 to = map_zero_register(GET_BITS(halfword, 11, 7));
	long long constant =
		k2p_sign_extend(GET_BITS(halfword, 12, 12) << 5 | GET_BITS(halfword, 6, 2), 6);

	if ((halfword & 0xf8ff) ==
	    0x6081) /* c.mop, such as c.sspush: c.lui with an immediate of 0 */
		return;
	if (halfword == 1)
		out->category = K2P_CLASS_NOP;
	else if (funct3 == 0 || (funct3 == 1 && is_64_bit)) /* c.addi, c.addiw */
		k2p_describe_add(out, to, to, constant);
	else if (funct3 == 1 || funct3 == 5) /* c.jal, c.j */
		k2p_describe_branch(out, funct3 == 1 ? K2P_FLOW_CALL : K2P_FLOW_JUMP,
				    decode_compressed_jump_offset(halfword));
	else if (funct3 == 3 && !constant)
		k2p_describe_unknown_instruction(out);
	else if (funct3 == 3 && to == SP) /* c.addi16sp */
		k2p_describe_add(out, SP, SP,
				 k2p_sign_extend(GET_BITS(halfword, 12, 12) << 9 |
							 GET_BITS(halfword, 6, 6) << 4 |
							 GET_BITS(halfword, 5, 5) << 6 |
							 GET_BITS(halfword, 4, 3) << 7 |
							 GET_BITS(halfword, 2, 2) << 5,
						 10));
	else if (funct3 == 2 || funct3 == 3) /* c.li, c.lui */
		k2p_describe_add(out, to, K2P_NO_REGISTER, constant * (funct3 == 3 ? 4096 : 1));
	else if (funct3 == 4)
		k2p_clobber_register(out, 8 + GET_BITS(halfword, 9, 7));
	else /* c.beqz, c.bnez */
		k2p_describe_conditional_branch(
			out, k2p_sign_extend(GET_BITS(halfword, 12, 12) << 8 |
						     GET_BITS(halfword, 11, 10) << 3 |
						     GET_BITS(halfword, 6, 5) << 6 |
						     GET_BITS(halfword, 4, 3) << 1 |
						     GET_BITS(halfword, 2, 2) << 5,
					     9));
}

/* The offset from sp in c.ldsp or c.sdsp. */
static u32 decode_doubleword_offset(u32 halfword, bool loads)
{
	return loads ? GET_BITS(halfword, 12, 12) << 5 | GET_BITS(halfword, 6, 5) << 3 |
			       GET_BITS(halfword, 4, 2) << 6
		     : GET_BITS(halfword, 12, 10) << 3 | GET_BITS(halfword, 9, 7) << 6;
}

static void decode_quadrant_2(u32 halfword, bool is_64_bit, struct k2p_instruction *out)
{
	unsigned funct3 = GET_BITS(halfword, 15, 13), to = GET_BITS(halfword, 11, 7),
		 other = GET_BITS(halfword, 6, 2);
	unsigned high = GET_BITS(halfword, 12, 12);

	if (funct3 == (is_64_bit ? 3 : 2)) /* c.ldsp, c.lwsp */
		k2p_describe_transfer(out, true, map_zero_register(to), SP,
				      is_64_bit ? decode_doubleword_offset(halfword, true)
						: high << 5 | GET_BITS(halfword, 6, 4) << 2 |
							  GET_BITS(halfword, 3, 2) << 6);
	else if (funct3 == (is_64_bit ? 7 : 6)) /* c.sdsp, c.swsp */
		k2p_describe_transfer(out, false, map_zero_register(other), SP,
				      is_64_bit ? decode_doubleword_offset(halfword, false)
						: GET_BITS(halfword, 12, 9) << 2 |
							  GET_BITS(halfword, 8, 7) << 6);
	else if (funct3 == 0 || funct3 == 2) /* c.slli, c.lwsp */
		k2p_clobber_register(out, map_zero_register(to));
	else if (funct3 == 4 && other && high) /* c.add */
		k2p_describe_add_register(out, map_zero_register(to), map_zero_register(to), other,
					  0, false);
	else if (funct3 == 4 && other) /* c.mv */
		k2p_describe_add(out, map_zero_register(to), other, 0);
	else if (funct3 == 4 && to) /* c.jr, c.jalr */
		decode_indirect_jump(high, to, out);
	else if (funct3 == 4) /* c.ebreak */
		out->flow = K2P_FLOW_STOP;
}

/* Returns the number of register s`index`. */
static unsigned get_saved_register(unsigned index)
{
	return index + (index < 2 ? S0 : 16);
}

/* cm.push, cm.pop, cm.popretz and cm.popret. The registers are at the frame's top, ra lowest. */
static void decode_push_or_pop(u32 halfword, int word_size, struct k2p_instruction *out)
{
	unsigned list = GET_BITS(halfword, 7, 4), operation = GET_BITS(halfword, 10, 9);
	int count = list == 15 ? 13 : list - 3, size = count * word_size;
	int frame_size = (size + 15) / 16 * 16 + 16 * GET_BITS(halfword, 3, 2);

	k2p_describe_transfer(out, operation, RA, SP, operation ? frame_size - size : -size);
	for (int i = 1; i < count; i++)
		k2p_extend_transfer(out, get_saved_register(i - 1));
	k2p_describe_add(out, SP, SP, operation ? frame_size : -frame_size);
	if (operation >= 2)
		out->flow = K2P_FLOW_RETURN;
}

/* Zcmp and Zcmt. */
static void decode_compressed_macro(u32 halfword, int word_size, struct k2p_instruction *out)
{
	if ((halfword & 0xf903) == 0xb802 && GET_BITS(halfword, 7, 4) >= 4)
		decode_push_or_pop(halfword, word_size, out);
	else if ((halfword & 0xfc63) == 0xac22) /* cm.mvsa01 */
		out->clobbers = 1u << get_saved_register(GET_BITS(halfword, 9, 7)) |
				1u << get_saved_register(GET_BITS(halfword, 4, 2));
	else if ((halfword & 0xfc63) == 0xac62) /* cm.mva01s */
		out->clobbers = 3 << A0;
	else if ((halfword & 0xfc03) == 0xa002) /* cm.jt and cm.jalt, through the table at jvt */
		classify_link_register(GET_BITS(halfword, 9, 2) >= 32, out);
	else
		k2p_describe_unknown_instruction(out);
}

/* Zilsd's and Zclsd's load or store of an even and an odd register on RV32. */
static void describe_pair(bool loads, unsigned first, unsigned base, int offset,
			  struct k2p_instruction *out)
{
	k2p_describe_transfer(out, loads, first, base, offset);
	k2p_extend_transfer(out, first == K2P_NO_REGISTER ? first : first | 1);
}

/* The compressed floating-point loads and stores, whose encodings other extensions reuse. */
static void decode_shared_encoding(const struct k2p_stream *stream, u32 halfword,
				   struct k2p_instruction *out)
{
	bool is_double = !GET_BITS(halfword, 14, 14), loads = !GET_BITS(halfword, 15, 15);

	if (stream->riscv_extensions & (is_double ? K2P_RISCV_ZCD : K2P_RISCV_ZCF))
		return;
	if (!(stream->riscv_extensions & (is_double ? K2P_RISCV_ZCMP : K2P_RISCV_ZCLSD)))
		k2p_describe_unknown_instruction(out);
	else if (is_double)
		decode_compressed_macro(halfword, stream->arch == KPROF_ARCH_RISCV64 ? 8 : 4, out);
	else if (halfword & 2) /* c.ldsp, c.sdsp */
		describe_pair(loads, map_zero_register(halfword >> (loads ? 7 : 2) & 31), SP,
			      decode_doubleword_offset(halfword, loads), out);
	else if (loads) /* c.ld */
		out->clobbers = 3u << (8 + GET_BITS(halfword, 4, 2));
}

static void decode_system(u32 word, struct k2p_instruction *out)
{
	if (word == 0x10500073) /* wfi */
		out->category = K2P_CLASS_IDLE;
	else if (word == 0x00000073) /* ecall */
		out->category = K2P_CLASS_SYSCALL;
	else if ((word & 0xdfffffff) == 0x10200073 || word == 0x70200073) /* sret, mret, mnret */
		out->flow = K2P_FLOW_EXCEPTION_RETURN;
	else if (word == 0x00100073 || word == 0xc0001073) /* ebreak, unimp */
		out->flow = K2P_FLOW_STOP;
	/* csrw or csrs, to sstatus or mstatus */
	else if ((word & 0xdff0307f) == 0x10001073 || (word & 0xdff0307f) == 0x10002073)
		out->category = K2P_CLASS_UNMASK;
	k2p_clobber_register(out, map_zero_register(GET_BITS(word, 11, 7)));
}

static void decode_control_flow(u32 word, u32 previous, struct k2p_instruction *out)
{
	unsigned opcode = GET_BITS(word, 6, 0), link = GET_BITS(word, 11, 7),
		 from = GET_BITS(word, 19, 15);

	if (opcode == 0x63) {
		k2p_describe_conditional_branch(
			out,
			k2p_sign_extend(GET_BITS(word, 31, 31) << 12 | GET_BITS(word, 30, 25) << 5 |
						GET_BITS(word, 11, 8) << 1 |
						GET_BITS(word, 7, 7) << 11,
					13));
	} else if (opcode == 0x6f) { /* jal */
		k2p_describe_branch(out, K2P_FLOW_JUMP,
				    k2p_sign_extend(GET_BITS(word, 31, 31) << 20 |
							    GET_BITS(word, 30, 21) << 1 |
							    GET_BITS(word, 20, 20) << 11 |
							    GET_BITS(word, 19, 12) << 12,
						    21));
		classify_link_register(link, out);
	} else if (GET_BITS(word, 14, 12)) {
		k2p_describe_unknown_instruction(out);
	} else if ((previous & 0xfff) == (from << 7 | AUIPC)) { /* jalr, as a far call or jump */
		k2p_describe_branch(out, K2P_FLOW_JUMP,
				    k2p_sign_extend(previous & 0xfffff000, 32) +
					    k2p_sign_extend(word >> 20, 12) - 4);
		classify_link_register(link, out);
	} else {
		decode_indirect_jump(link, from, out);
	}
}

/* For the instructions that neither branch nor have a result that stack analysis tracks. */
static void decode_destination(const struct k2p_stream *stream, u32 word, unsigned to,
			       struct k2p_instruction *out)
{
	unsigned opcode = GET_BITS(word, 6, 0), funct3 = GET_BITS(word, 14, 12),
		 function = word >> 27;
	bool writes = false;

	if (opcode == 0x53 || (opcode & 0x73) == 0x43) /* floating point */
		writes = stream->riscv_extensions & K2P_RISCV_ZFINX ||
			 (opcode == 0x53 &&
			  (function == 0x14 || function == 0x18 || function == 0x1c));
	else if (opcode == 0x57) /* vectors: vsetvl; vmv.x.s, vcpop and vfirst */
		writes = funct3 == 7 || (funct3 == 2 && word >> 26 == 0x10);
	else if ((opcode == 0x03 && funct3 < 7) || opcode == 0x2f || (opcode & 0x57) == 0x13 ||
		 opcode == AUIPC)
		writes = true;
	/* Stores, floating-point and vector loads, fences and vector cryptography have no effect.
	 */
	else if (!(opcode == 0x23 && funct3 < 4) && opcode != 0x07 && opcode != 0x27 &&
		 opcode != 0x0f && opcode != 0x77)
		k2p_describe_unknown_instruction(out);
	if (writes)
		k2p_clobber_register(out, to);
}

static void decode_uncompressed_instruction(const struct k2p_stream *stream, u32 word,
					    struct k2p_instruction *out)
{
	bool is_64_bit = stream->arch == KPROF_ARCH_RISCV64;
	int store_offset = k2p_sign_extend(GET_BITS(word, 31, 25) << 5 | GET_BITS(word, 11, 7), 12);
	unsigned opcode = GET_BITS(word, 6, 0), funct3 = GET_BITS(word, 14, 12);
	unsigned to = map_zero_register(GET_BITS(word, 11, 7)),
		 from = map_zero_register(GET_BITS(word, 19, 15));
	unsigned other = map_zero_register(GET_BITS(word, 24, 20));

	if (word == 0x13)
		out->category = K2P_CLASS_NOP;
	else if (opcode == 0x63 || opcode == 0x67 || opcode == 0x6f)
		decode_control_flow(word, stream->previous, out);
	else if (opcode == 0x73)
		decode_system(word, out);
	else if ((opcode == 0x13 || opcode == 0x1b) && !funct3) /* addi, addiw */
		k2p_describe_add(out, to, from, k2p_sign_extend(word >> 20, 12));
	else if (opcode == 0x37) /* lui */
		k2p_describe_add(out, to, K2P_NO_REGISTER, k2p_sign_extend(word & 0xfffff000, 32));
	else if ((word & 0xbe00707f) == 0x33) /* add, sub */
		k2p_describe_add_register(out, to, from, other, 0, GET_BITS(word, 30, 30));
	else if (opcode == 0x03 && funct3 == (is_64_bit ? 3 : 2))
		k2p_describe_transfer(out, true, to, from, k2p_sign_extend(word >> 20, 12));
	else if (opcode == 0x23 && funct3 == (is_64_bit ? 3 : 2))
		k2p_describe_transfer(out, false, other, from, store_offset);
	else if (opcode == 0x03 && funct3 == 3)
		describe_pair(true, to, from, k2p_sign_extend(word >> 20, 12), out);
	else if (opcode == 0x23 && funct3 == 3)
		describe_pair(false, other, from, store_offset, out);
	else
		decode_destination(stream, word, to, out);
}

void k2p_decode_riscv(struct k2p_stream *stream, u32 word, struct k2p_instruction *out)
{
	static void (*const quadrants[])(u32, bool, struct k2p_instruction *) = {
		decode_quadrant_0, decode_quadrant_1, decode_quadrant_2};
	bool is_64_bit = stream->arch == KPROF_ARCH_RISCV64;

	/* The low bits give the length, also of an unknown instruction. */
	out->length = (word & 3) != 3	      ? 2
		      : (word & 0x3f) == 0x1f ? 6
		      : (word & 0x7f) == 0x3f ? 8
					      : 4;
	if (out->length > 2)
		decode_uncompressed_instruction(stream, word, out);
	else if (!(word & 1) && GET_BITS(word, 13, 13) && !(is_64_bit && GET_BITS(word, 14, 14)))
		decode_shared_encoding(stream, (u16)word, out);
	else
		quadrants[word & 3]((u16)word, is_64_bit, out);
	stream->previous = word;
}
