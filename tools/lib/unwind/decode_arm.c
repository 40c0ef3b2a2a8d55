/* 32-bit Arm decoder, for both A32 and Thumb. */
#include "instruction.h"

#define GET_BITS K2P_GET_BITS

constexpr int IP = 12;
constexpr int SP = 13;
constexpr int LR = 14;
constexpr int PC = K2P_ARM_PC;
constexpr int ALWAYS = 14;

/* A write to pc is a return if the value comes from lr or from the stack frame. */
static void classify_pc_write(struct k2p_instruction *out)
{
	const struct k2p_transfer *transfer = &out->transfer;
	bool loaded = transfer->loads && transfer->registers[transfer->count - 1] == PC;
	bool copied = out->sum.to == PC && out->sum.from == LR && !out->sum.constant &&
		      out->sum.other == K2P_NO_REGISTER;

	if (out->flow != K2P_FLOW_FALLTHROUGH)
		return;
	if (copied || (loaded && (transfer->base == SP || transfer->count > 1)))
		out->flow = K2P_FLOW_RETURN;
	else if (loaded || out->sum.to == PC || out->clobbers >> PC & 1)
		out->flow = K2P_FLOW_JUMP;
}

/* ldm and stm. `increments` and `pre_indexed` select the addressing mode: IA, IB, DA or DB. */
static void decode_register_list(u32 list, bool loads, unsigned base, bool increments,
				 bool pre_indexed, bool write_back, struct k2p_instruction *out)
{
	int size = 4 * k2p_count_bits(list);

	out->transfer = (struct k2p_transfer){.loads = loads && list, .base = base};
	out->transfer.offset = increments ? 4 * pre_indexed : 4 * !pre_indexed - size;
	for (unsigned number = 0; number <= PC; number++)
		if (list >> number & 1)
			k2p_extend_transfer(out, number);
	if (write_back && !(loads && list >> base & 1))
		k2p_describe_add(out, base, base, increments ? size : -size);
	if (!loads && list >> PC)
		out->category = K2P_CLASS_SAVE_PC;
}

/* Armv8.1-M's vector instructions and system register accesses. */
static void decode_vector_extension(u32 word, struct k2p_instruction *out)
{
	unsigned base = GET_BITS(word, 19, 16);
	int size = 4 * GET_BITS(word, 6, 0);

	if ((word & 0xfe201f80) == 0xec200f80) /* vldr and vstr of a system register */
		k2p_describe_add(out, base, base, GET_BITS(word, 23, 23) ? size : -size);
	else if ((word & 0x0e200000) == 0x0c200000 && word >> 24 != 0xfd) /* with write-back */
		k2p_clobber_register(out, GET_BITS(word, 12, 12) ? base : base & 7);
	else if ((word & 0xfd201000) == 0xfd200000) /* the same, widening and pre-indexed */
		k2p_clobber_register(out, base & 7);
	else if ((word & 0x0f800050) == 0x0e800000) /* vaddv and other reductions */
		k2p_clobber_register(out, GET_BITS(word, 15, 13) << 1);
}

/* vldm, vstm and moves from a coprocessor, which A32 and Thumb encode identically. */
static void decode_coprocessor(u32 word, struct k2p_instruction *out)
{
	unsigned base = GET_BITS(word, 19, 16), to = GET_BITS(word, 15, 12);
	int size = 4 * GET_BITS(word, 7, 0);
	unsigned coprocessor = GET_BITS(word, 11, 8);

	/* SIMD and floating-point arithmetic. */
	if (GET_BITS(word, 25, 24) == 3 ||
	    (word >> 28 == 0xf && coprocessor >= 8 && coprocessor < 14))
		return;
	if ((word & 0x0ff00000) == 0x0c500000) {
		k2p_clobber_register(out, to);
		k2p_clobber_register(out, base);
	} else if ((word & 0x0f100010) == 0x0e100010) {
		k2p_clobber_register(out, to == PC ? K2P_NO_REGISTER : to);
	} else if (coprocessor >= 14) {
		decode_vector_extension(word, out);
	} else if ((word & 0x0f000010) == 0x0e000000 && coprocessor < 8) {
		k2p_describe_unknown_instruction(
			out); /* a custom instruction may write any register */
	} else if ((word & 0x0e200000) == 0x0c200000) {
		k2p_describe_add(out, base, base, GET_BITS(word, 23, 23) ? size : -size);
	}
}

static u32 rotate_right(u32 value, unsigned count)
{
	return value >> count | value << (-count & 31);
}

static void decode_arm_data(u32 word, struct k2p_instruction *out)
{
	constexpr int SUB = 2;
	constexpr int ADD = 4;
	constexpr int MOV = 13;
	unsigned operation = GET_BITS(word, 24, 21), to = GET_BITS(word, 15, 12);
	unsigned from = operation == MOV ? K2P_NO_REGISTER : GET_BITS(word, 19, 16);
	long long constant = rotate_right(GET_BITS(word, 7, 0), 2 * GET_BITS(word, 11, 8));
	bool adds = operation == SUB || operation == ADD || operation == MOV;

	if (operation >> 2 == 2) /* comparisons */
		return;
	if (to == PC && GET_BITS(word, 20, 20))
		out->flow = K2P_FLOW_EXCEPTION_RETURN;
	else if (adds && GET_BITS(word, 25, 25))
		k2p_describe_add(out, to, from, operation == SUB ? -constant : constant);
	else if (operation == MOV && !GET_BITS(word, 11, 4))
		k2p_describe_add(out, to, GET_BITS(word, 3, 0), 0);
	else if (adds && !GET_BITS(word, 6, 4))
		k2p_describe_add_register(out, to, from, GET_BITS(word, 3, 0),
					  GET_BITS(word, 11, 7), operation == SUB);
	else
		k2p_clobber_register(out, to);
}

/* A load or store of `words` full words, or of a byte or halfword if `words` is 0. */
static void decode_arm_access(u32 word, bool loads, unsigned words, bool by_register, int offset,
			      struct k2p_instruction *out)
{
	unsigned number = GET_BITS(word, 15, 12), base = GET_BITS(word, 19, 16);
	bool pre_indexed = GET_BITS(word, 24, 24),
	     write_back = !pre_indexed || GET_BITS(word, 21, 21);

	offset = GET_BITS(word, 23, 23) ? offset : -offset;
	if (write_back && by_register)
		k2p_clobber_register(out, base);
	else if (write_back)
		k2p_describe_add(out, base, base, offset);
	if (words && !by_register) {
		k2p_describe_transfer(out, loads, number, base, pre_indexed ? offset : 0);
		if (words == 2)
			k2p_extend_transfer(out, number | 1);
	} else if (loads) {
		k2p_clobber_register(out, number);
		k2p_clobber_register(out, number | (words == 2));
	}
}

static void decode_arm_miscellaneous(u32 body, struct k2p_instruction *out)
{
	unsigned to = GET_BITS(body, 15, 12);

	if ((body & 0x0ffffff0) == 0x012fff10) /* bx */
		k2p_describe_add(out, PC, GET_BITS(body, 3, 0), 0);
	else if ((body & 0x0ffffff0) == 0x012fff30) /* blx */
		out->flow = K2P_FLOW_CALL;
	else if (body == 0x0160006e) /* eret */
		out->flow = K2P_FLOW_EXCEPTION_RETURN;
	else if (body == 0x0320f000 || body == 0x0320f003)
		out->category = body & 3 ? K2P_CLASS_IDLE : K2P_CLASS_NOP;
	else if ((body & 0x0ff1fff0) == 0x0121f000) /* msr cpsr_c */
		out->category = K2P_CLASS_UNMASK;
	else if ((body & 0x0ff00000) == 0x03000000) /* movw */
		k2p_describe_add(out, to, K2P_NO_REGISTER,
				 GET_BITS(body, 19, 16) << 12 | GET_BITS(body, 11, 0));
	else if ((body & 0x0f900080) == 0x01000080) /* halfword multiply */
		k2p_clobber_register(out, GET_BITS(body, 19, 16));
	else if (to != PC && (body & 0x0ff000f0) != 0x01200070) /* all but msr and bkpt */
		k2p_clobber_register(out, to);
}

/* Multiply and media instructions encode their destination in one of two fields. */
static void decode_arm_arithmetic(u32 body, struct k2p_instruction *out)
{
	bool multiplies = body >> 24 == 0 || body >> 23 == 0xe;
	bool is_long = body >> 23 == 1;

	if (multiplies)
		k2p_clobber_register(out, GET_BITS(body, 19, 16));
	if ((!multiplies || is_long) && GET_BITS(body, 15, 12) != PC)
		k2p_clobber_register(out, GET_BITS(body, 15, 12));
}

static void decode_arm_unconditional(u32 word, struct k2p_instruction *out)
{
	if (GET_BITS(word, 27, 25) == 5) /* blx */
		k2p_describe_branch(out, K2P_FLOW_CALL,
				    8 + k2p_sign_extend(GET_BITS(word, 23, 0) << 2 |
								GET_BITS(word, 24, 24) << 1,
							26));
	else if ((word & 0xfffffebf) == 0xf1080080) /* cpsie */
		out->category = K2P_CLASS_UNMASK;
	else if ((word & 0xfe50ffff) == 0xf8100a00) /* rfe */
		out->flow = K2P_FLOW_EXCEPTION_RETURN;
	else if (GET_BITS(word, 27, 24) == 4 && !GET_BITS(word, 20, 20) &&
		 GET_BITS(word, 3, 0) != PC)
		k2p_clobber_register(
			out, GET_BITS(word, 19, 16)); /* vld1 and similar, with write-back */
	else if ((word & 0xfe5fffe0) == 0xf84d0500)   /* srs */
		k2p_clobber_register(out, GET_BITS(word, 21, 21) ? SP : K2P_NO_REGISTER);
	else if (GET_BITS(word, 27, 26) == 3 && GET_BITS(word, 25, 24) != 3)
		decode_coprocessor(word, out);
	/* cps, setend, setpan, SIMD, preloads and barriers have no effect. */
	else if (GET_BITS(word, 27, 27) || (word >> 25 == 0x78 && word >> 21 != 0xf10 >> 1))
		k2p_describe_unknown_instruction(out);
}

static void decode_arm_conditional(const struct k2p_stream *stream, u32 body,
				   struct k2p_instruction *out)
{
	unsigned group = body >> 25;
	bool loads = GET_BITS(body, 20, 20), doubles = !loads && GET_BITS(body, 6, 6);

	if (body == 0x01a00000) /* mov r0, r0 */
		out->category = K2P_CLASS_NOP;
	else if (body >> 24 == 0xf) /* svc */
		out->category = K2P_CLASS_SYSCALL;
	else if ((body & 0x0ff000f0) == 0x07f000f0) /* udf */
		out->flow = K2P_FLOW_STOP;
	else if ((body & 0x0e0000f0) == 0x90 || (group == 3 && GET_BITS(body, 4, 4)))
		decode_arm_arithmetic(body, out);
	else if ((body & 0x0e000090) == 0x90) /* halfword and doubleword accesses */
		decode_arm_access(body, doubles ? !GET_BITS(body, 5, 5) : loads, 2 * doubles,
				  !GET_BITS(body, 22, 22),
				  GET_BITS(body, 11, 8) << 4 | GET_BITS(body, 3, 0), out);
	else if ((body & 0x0d900000) == 0x01000000)
		decode_arm_miscellaneous(body, out);
	else if (group < 2)
		decode_arm_data(body, out);
	else if (body >> 16 == 0x59f)
		k2p_describe_literal_load(stream, out->address + 8 + GET_BITS(body, 11, 0),
					  GET_BITS(body, 15, 12), out);
	else if (group < 4)
		decode_arm_access(body, loads, !GET_BITS(body, 22, 22), group == 3,
				  GET_BITS(body, 11, 0), out);
	else if (group == 4 && loads && GET_BITS(body, 22, 22) && GET_BITS(body, 15, 15))
		out->flow = K2P_FLOW_EXCEPTION_RETURN;
	else if (group == 4)
		decode_register_list(GET_BITS(body, 15, 0), loads, GET_BITS(body, 19, 16),
				     GET_BITS(body, 23, 23), GET_BITS(body, 24, 24),
				     GET_BITS(body, 21, 21), out);
	else if (group == 5)
		k2p_describe_branch(out, GET_BITS(body, 24, 24) ? K2P_FLOW_CALL : K2P_FLOW_JUMP,
				    8 + k2p_sign_extend(GET_BITS(body, 23, 0) << 2, 26));
	else
		decode_coprocessor(body, out);
}

void k2p_decode_arm(struct k2p_stream *stream, u32 word, struct k2p_instruction *out)
{
	out->conditional = word >> 28 < ALWAYS;
	if (word >> 28 > ALWAYS)
		decode_arm_unconditional(word, out);
	else
		decode_arm_conditional(stream, GET_BITS(word, 27, 0), out);
	classify_pc_write(out);
	/* Before Armv5, `mov lr, pc` and then a jump made an indirect call. */
	if (out->flow == K2P_FLOW_JUMP && GET_BITS(stream->previous, 27, 0) == 0x01a0e00f)
		out->flow = K2P_FLOW_CALL;
	stream->previous = word;
}

/* 16-bit instructions with the prefix 1011. */
static void decode_thumb_miscellaneous(struct k2p_stream *stream, u32 halfword,
				       struct k2p_instruction *out)
{
	int size = 4 * GET_BITS(halfword, 6, 0);

	if (halfword >> 8 == 0xb0)
		k2p_describe_add(out, SP, SP, GET_BITS(halfword, 7, 7) ? -size : size);
	else if ((halfword & 0xf500) == 0xb100) /* cbz */
		k2p_describe_conditional_branch(
			out, 4 + (GET_BITS(halfword, 9, 9) << 6 | GET_BITS(halfword, 7, 3) << 1));
	else if ((halfword & 0xfe00) == 0xb400) /* push */
		decode_register_list(GET_BITS(halfword, 7, 0) | GET_BITS(halfword, 8, 8) << LR,
				     false, SP, false, true, true, out);
	else if ((halfword & 0xfe00) == 0xbc00) /* pop */
		decode_register_list(GET_BITS(halfword, 7, 0) | GET_BITS(halfword, 8, 8) << PC,
				     true, SP, true, false, true, out);
	else if ((halfword & 0xf700) == 0xb200) /* extensions and reversals */
		k2p_clobber_register(out, GET_BITS(halfword, 2, 0));
	else if ((halfword & 0xfffa) == 0xb662) /* cpsie */
		out->category = K2P_CLASS_UNMASK;
	else if (halfword == 0xbf00 || halfword == 0xbf30)
		out->category = halfword == 0xbf00 ? K2P_CLASS_NOP : K2P_CLASS_IDLE;
	else if (halfword >> 8 == 0xbf && GET_BITS(halfword, 3, 0)) /* it */
		stream->conditionals_left = 4 - __builtin_ctz(halfword);
	else if (halfword >> 8 < 0xbe && halfword >> 7 != 0xb60 >> 3) /* not bkpt, a hint or cps */
		k2p_describe_unknown_instruction(out);
}

/* 16-bit instructions with the prefix 00 or 01000. */
static void decode_thumb_data(u32 halfword, struct k2p_instruction *out)
{
	unsigned low = GET_BITS(halfword, 2, 0), middle = GET_BITS(halfword, 5, 3),
		 high = GET_BITS(halfword, 10, 8);
	unsigned destination = GET_BITS(halfword, 7, 7) << 3 | low,
		 other = GET_BITS(halfword, 6, 3);
	int imm3 = GET_BITS(halfword, 8, 6), byte = GET_BITS(halfword, 7, 0);

	if (halfword >> 11 == 0) /* lsls */
		k2p_describe_add_register(out, low, K2P_NO_REGISTER, middle,
					  GET_BITS(halfword, 10, 6), false);
	else if (halfword >> 10 == 6)
		k2p_describe_add_register(out, low, middle, imm3, 0, GET_BITS(halfword, 9, 9));
	else if (halfword >> 10 == 7)
		k2p_describe_add(out, low, middle, GET_BITS(halfword, 9, 9) ? -imm3 : imm3);
	else if (halfword >> 11 == 4) /* movs */
		k2p_describe_add(out, high, K2P_NO_REGISTER, byte);
	else if (halfword >> 12 == 3)
		k2p_describe_add(out, high, high, GET_BITS(halfword, 11, 11) ? -byte : byte);
	else if (halfword == 0x46c0) /* mov r8, r8 */
		out->category = K2P_CLASS_NOP;
	else if (halfword >> 8 == 0x44)
		k2p_describe_add_register(out, destination, destination, other, 0, false);
	else if (halfword >> 8 == 0x46 || halfword >> 7 == 0x8e) /* mov, bx */
		k2p_describe_add(out, halfword >> 8 == 0x46 ? destination : PC, other, 0);
	else if (halfword >> 7 == 0x8f) /* blx */
		out->flow = K2P_FLOW_CALL;
	/* The remaining ones write a low register, except cmp, cmn and tst. */
	else if (halfword >> 11 != 5 && halfword >> 8 != 0x45 && halfword >> 7 != 0x85 &&
		 halfword >> 6 != 0x108)
		k2p_clobber_register(out, low);
}

static void decode_thumb16(struct k2p_stream *stream, u32 halfword, struct k2p_instruction *out)
{
	unsigned high = GET_BITS(halfword, 10, 8), offset = 4 * GET_BITS(halfword, 7, 0),
		 group = halfword >> 12;
	bool loads = GET_BITS(halfword, 11, 11);

	out->length = 2;
	if (halfword < 0x4800)
		decode_thumb_data(halfword, out);
	else if (group == 4)
		k2p_describe_literal_load(stream, (out->address & ~3ULL) + 4 + offset, high, out);
	else if (group < 9 && (loads || halfword >> 9 == 0x2b))
		k2p_clobber_register(out, GET_BITS(halfword, 2, 0));
	else if (group == 9)
		k2p_describe_transfer(out, loads, high, SP, offset);
	else if (group == 0xa)
		k2p_describe_add(out, high, loads ? SP : PC, offset);
	else if (group == 0xb)
		decode_thumb_miscellaneous(stream, halfword, out);
	else if (group == 0xc)
		decode_register_list(GET_BITS(halfword, 7, 0), loads, high, true, false, true, out);
	else if (halfword >> 8 == 0xdf) /* svc */
		out->category = K2P_CLASS_SYSCALL;
	else if (halfword >> 8 == 0xde) /* udf */
		out->flow = K2P_FLOW_STOP;
	else if (group == 0xd && GET_BITS(halfword, 11, 8) < ALWAYS)
		k2p_describe_conditional_branch(
			out, 4 + k2p_sign_extend(GET_BITS(halfword, 7, 0) << 1, 9));
	else if (group == 0xe)
		k2p_describe_branch(out, K2P_FLOW_JUMP,
				    4 + k2p_sign_extend(GET_BITS(halfword, 10, 0) << 1, 12));
}

/* In the functions below, `word` has the first halfword in bits 31:16, as in the Arm ARM. */

/* Armv8.1-M's low-overhead loops, which count in lr. */
static void decode_thumb_loop(u32 word, struct k2p_instruction *out)
{
	int distance = GET_BITS(word, 10, 1) << 2 | GET_BITS(word, 11, 11) << 1;
	bool ends_loop = GET_BITS(word, 19, 16) == PC, branches = !GET_BITS(word, 13, 13);

	if (GET_BITS(word, 26, 23)) /* branch future */
		k2p_describe_unknown_instruction(out);
	if (branches) /* wls, le */
		k2p_describe_conditional_branch(out, 4 + (ends_loop ? -distance : distance));
	/* All but le without a counter, lctp and vctp. */
	if (ends_loop ? branches && !GET_BITS(word, 21, 21) : branches || !distance)
		k2p_clobber_register(out, LR);
}

static void decode_thumb_branch(u32 word, struct k2p_instruction *out)
{
	u32 sign = GET_BITS(word, 26, 26), j1 = GET_BITS(word, 13, 13), j2 = GET_BITS(word, 11, 11);
	long long distance =
		4 + k2p_sign_extend(sign << 24 | (j1 == sign) << 23 | (j2 == sign) << 22 |
					    GET_BITS(word, 25, 16) << 12 |
					    GET_BITS(word, 10, 0) << 1,
				    25);

	if (GET_BITS(word, 12, 12))
		k2p_describe_branch(out, GET_BITS(word, 14, 14) ? K2P_FLOW_CALL : K2P_FLOW_JUMP,
				    distance);
	else if (GET_BITS(word, 14, 14) && word & 1)
		decode_thumb_loop(word, out);
	else if (GET_BITS(word, 14, 14)) /* blx, to A32 code */
		k2p_describe_branch(out, K2P_FLOW_CALL, distance - (long long)(out->address & 2));
	else if (GET_BITS(word, 25, 22) < ALWAYS)
		k2p_describe_conditional_branch(
			out, 4 + k2p_sign_extend(sign << 20 | j2 << 19 | j1 << 18 |
							 GET_BITS(word, 21, 16) << 12 |
							 GET_BITS(word, 10, 0) << 1,
						 21));
	else if (word >> 8 == 0xf3de8f) /* subs pc, lr */
		out->flow = K2P_FLOW_EXCEPTION_RETURN;
	else if (word >> 21 == 0xf3e >> 1) /* mrs */
		k2p_clobber_register(out, GET_BITS(word, 11, 8));
	else if ((word & 0xfff0fffe) == 0xf3808808) /* msr to msp or psp */
		k2p_clobber_register(out, GET_BITS(word, 0, 0) ? K2P_NO_REGISTER : SP);
	else if ((word & 0xfff0fffe) == 0xf3808810) /* msr to primask or basepri */
		out->category = K2P_CLASS_UNMASK;
	else if (word == 0xf3af8000)
		out->category = K2P_CLASS_NOP;
	else if (word >> 20 == 0xf7f && GET_BITS(word, 13, 13)) /* udf */
		out->flow = K2P_FLOW_STOP;
	else if ((word & ~0x10) == 0xf3af800d) /* pac, pacbti */
		k2p_clobber_register(out, IP);
	/* msr, hints, cps, barriers, hvc and smc have no effect. */
	else if (word >> 22 != 0xf38 >> 2 && word >> 21 != 0xf7e >> 1)
		k2p_describe_unknown_instruction(out);
}

static u32 expand_thumb_constant(u32 bits)
{
	static const u32 patterns[] = {1, 0x00010001, 0x01000100, 0x01010101};

	return bits >> 10 ? rotate_right(0x80 | GET_BITS(bits, 6, 0), bits >> 7)
			  : GET_BITS(bits, 7, 0) * patterns[bits >> 8];
}

static void decode_thumb32_data(u32 word, struct k2p_instruction *out)
{
	unsigned to = GET_BITS(word, 11, 8), from = GET_BITS(word, 19, 16),
		 first = word >> 16 & 0xfbf0;
	u32 bits =
		GET_BITS(word, 26, 26) << 11 | GET_BITS(word, 14, 12) << 8 | GET_BITS(word, 7, 0);
	bool subtracts = GET_BITS(word, 21, 21);
	long long constant = GET_BITS(word, 25, 25) ? bits : expand_thumb_constant(bits);

	if ((word & 0xfff00ff0) == 0xfb500f10) /* bxaut */
		k2p_describe_add(out, PC, from, 0);
	/* Armv8.1-M's long shifts also write the first register of a pair. */
	if ((word & 0xfff0000f) == 0xea50000d || (word & 0xfff0800f) == 0xea50000f)
		k2p_clobber_register(out, to == PC ? from : from & ~1);
	if (to == PC) /* comparisons */
		return;
	if ((word & 0xffe00030) == 0xeb000000 || (word & 0xffe00030) == 0xeba00000)
		k2p_describe_add_register(out, to, from, GET_BITS(word, 3, 0),
					  GET_BITS(word, 14, 12) << 2 | GET_BITS(word, 7, 6),
					  subtracts);
	else if ((first & ~0x10) == 0xf100 || (first & ~0x10) == 0xf1a0 || first == 0xf200 ||
		 first == 0xf2a0)
		k2p_describe_add(out, to, from, subtracts ? -constant : constant);
	else if (first == 0xf240) /* movw */
		k2p_describe_add(out, to, K2P_NO_REGISTER, from << 12 | bits);
	else if ((first & ~0x10) == 0xf040 && from == PC) /* mov */
		k2p_describe_add(out, to, K2P_NO_REGISTER, constant);
	else
		k2p_clobber_register(out, to);
	if (word >> 23 == 0xfb8 >> 3 && GET_BITS(word, 15, 12) != PC) /* a long multiplication */
		k2p_clobber_register(out, GET_BITS(word, 15, 12));
}

static void decode_thumb_pair(u32 word, struct k2p_instruction *out)
{
	unsigned base = GET_BITS(word, 19, 16), first = GET_BITS(word, 15, 12),
		 second = GET_BITS(word, 11, 8);
	bool loads = GET_BITS(word, 20, 20), pre_indexed = GET_BITS(word, 24, 24);
	int offset = (GET_BITS(word, 23, 23) ? 4 : -4) * (int)GET_BITS(word, 7, 0);

	if (!pre_indexed &&
	    !GET_BITS(word, 21, 21)) { /* ldrex and strex; tbb and tbh, which load pc */
		if (loads || !GET_BITS(word, 23, 23))
			k2p_clobber_register(out, loads ? first : second);
		return;
	}
	k2p_describe_transfer(out, loads, first, base, pre_indexed ? offset : 0);
	k2p_extend_transfer(out, second);
	if (GET_BITS(word, 21, 21))
		k2p_describe_add(out, base, base, offset);
}

static void decode_thumb_single(const struct k2p_stream *stream, u32 word,
				struct k2p_instruction *out)
{
	unsigned base = GET_BITS(word, 19, 16), number = GET_BITS(word, 15, 12);
	bool loads = GET_BITS(word, 20, 20), is_word = GET_BITS(word, 22, 21) == 2;
	bool has_imm12 = GET_BITS(word, 23, 23) || base == PC,
	     indexed = !has_imm12 && GET_BITS(word, 11, 11);
	int offset = has_imm12 ? (int)GET_BITS(word, 11, 0)
			       : (GET_BITS(word, 9, 9) ? 1 : -1) * (int)GET_BITS(word, 7, 0);

	if (GET_BITS(word, 24, 24) && !loads) { /* vld1 and similar */
		k2p_clobber_register(out, GET_BITS(word, 3, 0) == PC ? K2P_NO_REGISTER : base);
		return;
	}
	if (GET_BITS(word, 22, 21) == 3)
		k2p_describe_unknown_instruction(out);
	if (indexed && GET_BITS(word, 8, 8))
		k2p_describe_add(out, base, base, offset);
	if (word >> 16 == 0xf8df)
		k2p_describe_literal_load(stream, (out->address & ~3ULL) + 4 + offset, number, out);
	else if (is_word && (has_imm12 || indexed))
		k2p_describe_transfer(out, loads, number, base,
				      has_imm12 || GET_BITS(word, 10, 10) ? offset : 0);
	else if (loads && (is_word || number != PC)) /* all loads but pld */
		k2p_clobber_register(out, number);
}

static void decode_thumb32(const struct k2p_stream *stream, u32 word, struct k2p_instruction *out)
{
	unsigned order = GET_BITS(word, 24, 23);

	if (word == K2P_SECURE_GATEWAY)
		return;
	if (word >> 16 == 0xe89f) /* clrm */
		out->clobbers = GET_BITS(word, 14, 0);
	else if ((word & 0xfe400000) == 0xe8000000 && (order == 1 || order == 2))
		decode_register_list(GET_BITS(word, 15, 0), GET_BITS(word, 20, 20),
				     GET_BITS(word, 19, 16), order == 1, order == 2,
				     GET_BITS(word, 21, 21), out);
	else if ((word & 0xfe500000) == 0xe8100000) /* rfe */
		out->flow = K2P_FLOW_EXCEPTION_RETURN;
	else if ((word & 0xfe500000) == 0xe8000000) /* srs */
		k2p_clobber_register(out, GET_BITS(word, 21, 21) ? SP : K2P_NO_REGISTER);
	else if ((word & 0xfe400000) == 0xe8400000)
		decode_thumb_pair(word, out);
	else if ((word & 0xec000000) == 0xec000000)
		decode_coprocessor(word, out);
	else if ((word & 0xf8008000) == 0xf0008000)
		decode_thumb_branch(word, out);
	else if ((word & 0xfe000000) == 0xf8000000)
		decode_thumb_single(stream, word, out);
	else
		decode_thumb32_data(word, out);
}

void k2p_decode_thumb(struct k2p_stream *stream, u32 word, struct k2p_instruction *out)
{
	out->conditional = stream->conditionals_left;
	stream->conditionals_left -= out->conditional;
	if ((u16)word >> 11 < 0x1d)
		decode_thumb16(stream, (u16)word, out);
	else
		decode_thumb32(stream, word << 16 | word >> 16, out);
	classify_pc_write(out);
}
