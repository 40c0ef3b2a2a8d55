/* AArch64 decoder. Register 31 is sp; where it encodes xzr, it maps to K2P_NO_REGISTER. */
#include "instruction.h"

#define GET_BITS K2P_GET_BITS

constexpr int LR = 30;
constexpr int SP = 31;

static unsigned map_zero_register(unsigned number)
{
	return number == SP ? K2P_NO_REGISTER : number;
}

static void decode_immediate(u32 word, struct k2p_instruction *out)
{
	unsigned to = GET_BITS(word, 4, 0), from = GET_BITS(word, 9, 5);
	long long constant = (long long)GET_BITS(word, 21, 10) << 12 * GET_BITS(word, 22, 22);
	long long move_immediate = (long long)GET_BITS(word, 20, 5) << 16 * GET_BITS(word, 21, 21);
	/* add, sub, and, orr and eor can write sp, unless they set the flags. */
	bool may_write_sp = ((word & 0x3f000000) == 0x11000000) ||
			    ((word & 0x1f800000) == 0x12000000 && GET_BITS(word, 30, 29) != 3);

	if ((word & 0xbf800000) == 0x91000000) /* add, sub */
		k2p_describe_add(out, to, from, GET_BITS(word, 30, 30) ? -constant : constant);
	else if ((word & 0x7fc00000) == 0x52800000) /* movz */
		k2p_describe_add(out, map_zero_register(to), K2P_NO_REGISTER, move_immediate);
	else
		k2p_clobber_register(out, may_write_sp ? to : map_zero_register(to));
}

static void decode_register_operation(u32 word, struct k2p_instruction *out)
{
	unsigned to = GET_BITS(word, 4, 0), from = GET_BITS(word, 9, 5),
		 other = GET_BITS(word, 20, 16);

	if ((word & 0xbfe0e000) == 0x8b206000) /* add, sub (extended register), which can use sp */
		k2p_describe_add_register(out, to, from, map_zero_register(other),
					  GET_BITS(word, 12, 10), GET_BITS(word, 30, 30));
	else if ((word & 0x3f200000) == 0x0b200000 || (word & 0xffe0fc00) == 0x9ac01000 ||
		 (word & 0xbfe0e000) == 0x9a002000) /* the other extensions, irg, addpt and subpt */
		k2p_clobber_register(out, to);
	else if ((word & 0xffe0ffe0) == 0xaa0003e0) /* mov */
		k2p_describe_add(out, map_zero_register(to), map_zero_register(other), 0);
	else if ((word & 0xffffc000) != 0xdac10000 && (word & 0x1fe00000) != 0x1a400000)
		k2p_clobber_register(
			out,
			map_zero_register(to)); /* all except pointer authentication and ccmp */
}

static void decode_load_store_pair(u32 word, struct k2p_instruction *out)
{
	unsigned first = map_zero_register(GET_BITS(word, 4, 0)),
		 second = map_zero_register(GET_BITS(word, 14, 10));
	unsigned base = GET_BITS(word, 9, 5), size = GET_BITS(word, 31, 30),
		 indexing = GET_BITS(word, 24, 23);
	bool vector = GET_BITS(word, 26, 26), loads = GET_BITS(word, 22, 22);
	bool stores_tag = !vector && size == 1 && !loads; /* stgp */
	unsigned scale = stores_tag ? 2 : vector ? k2p_min(size, 2) : size >> 1;
	int offset = k2p_sign_extend(GET_BITS(word, 21, 15), 7) * (4 << scale);

	if (indexing & 1)
		k2p_describe_add(out, base, base, offset);
	if (!vector && size >= 2) {
		k2p_describe_transfer(out, loads, first, base, indexing == 1 ? 0 : offset);
		k2p_extend_transfer(out, second);
	} else if (!vector && loads) {
		k2p_clobber_register(out, first);
		k2p_clobber_register(out, second);
	}
}

static void decode_load_store(u32 word, struct k2p_instruction *out)
{
	unsigned number = map_zero_register(GET_BITS(word, 4, 0)), base = GET_BITS(word, 9, 5);
	unsigned size = GET_BITS(word, 31, 30), operation = GET_BITS(word, 23, 22);
	bool scaled = GET_BITS(word, 24, 24), by_register = !scaled && GET_BITS(word, 21, 21);
	bool atomic = by_register && !GET_BITS(word, 11, 10);
	unsigned indexing = scaled || by_register ? 0 : GET_BITS(word, 11, 10);
	int offset =
		scaled ? GET_BITS(word, 21, 10) * 8 : k2p_sign_extend(GET_BITS(word, 20, 12), 9);

	if (indexing & 1)
		k2p_describe_add(out, base, base, offset);
	if (GET_BITS(word, 26, 26))
		return;
	if (by_register && GET_BITS(word, 10, 10)) { /* ldraa */
		k2p_clobber_register(out, number);
		k2p_clobber_register(out, GET_BITS(word, 11, 11) ? base : K2P_NO_REGISTER);
	} else if (size == 3 && operation < 2 && !by_register)
		k2p_describe_transfer(out, operation, number, base, indexing == 1 ? 0 : offset);
	else if (atomic || (operation && !(size == 3 && operation == 2))) /* all loads but prfm */
		k2p_clobber_register(out, number);
}

/* Clobbers the register, or xzr, whose number is in the five bits of `word` from `low`. */
static void clobber_field(u32 word, unsigned low, struct k2p_instruction *out)
{
	k2p_clobber_register(out, map_zero_register(word >> low & 31));
}

static void decode_exclusive_access(u32 word, struct k2p_instruction *out)
{
	bool is_pair = !GET_BITS(word, 23, 23);
	bool swaps = GET_BITS(word, 24, 24) ? !is_pair
					    : GET_BITS(word, 21, 21) && !(is_pair && word >> 31);

	if (swaps || !GET_BITS(word, 22, 22)) { /* the result of cas, or the status of stxr */
		clobber_field(word, 16, out);
		if (swaps && is_pair)
			clobber_field(word | 1 << 16, 16, out);
	} else {
		clobber_field(word, 0, out);
		clobber_field(word, 10, out);
	}
}

/* The encodings that extensions share: memory tags, memory copies, RCpc and 128-bit atomics. */
static void decode_memory_extension(u32 word, struct k2p_instruction *out)
{
	unsigned base = GET_BITS(word, 9, 5), form = GET_BITS(word, 11, 10),
		 operation = GET_BITS(word, 23, 22);

	if ((word & 0xff200000) == 0xd9200000) { /* stg and similar, ldg */
		if (form & 1)
			k2p_describe_add(out, base, base,
					 16 * k2p_sign_extend(GET_BITS(word, 20, 12), 9));
		else if (!form && operation & 1)
			clobber_field(word, 0, out);
	} else if (GET_BITS(word, 21, 21) || form == 1) { /* ldclrp and similar; cpy, set */
		clobber_field(word, 0, out);
		clobber_field(word, 16, out);
		if (!GET_BITS(word, 21, 21))
			clobber_field(word, 5, out);
	} else if (GET_BITS(word, 26, 26)) { /* ldapur and stlur of a vector */
		if (form != 2)
			k2p_describe_unknown_instruction(out);
	} else if (!form) { /* ldapur, stlur */
		if (operation)
			clobber_field(word, 0, out);
	} else if (form != 2 || operation > 1 || !GET_BITS(word, 12, 12)) {
		k2p_describe_unknown_instruction(out);
	} else if (operation) { /* ldiapp, without write-back */
		clobber_field(word, 0, out);
		clobber_field(word, 16, out);
	}
}

static void decode_memory(u32 word, struct k2p_instruction *out)
{
	if ((word & 0x38000000) == 0x28000000)
		decode_load_store_pair(word, out);
	else if ((word & 0x38000000) == 0x38000000)
		decode_load_store(word, out);
	else if ((word & 0x3e000000) == 0x08000000)
		decode_exclusive_access(word, out);
	else if ((word & 0x3b000000) == 0x19000000)
		decode_memory_extension(word, out);
	else if ((word & 0xbe800000) == 0x0c800000) /* ld1, st1 and similar, with write-back */
		k2p_clobber_register(out, GET_BITS(word, 9, 5));
	else if ((word & 0x3f000000) == 0x18000000 && word >> 30 != 3) /* ldr of a literal */
		clobber_field(word, 0, out);
	else if ((word & 0xbe000000) == 0x8c000000)
		k2p_describe_unknown_instruction(out);
}

static void decode_system(u32 word, struct k2p_instruction *out)
{
	if (word == 0xd503201f)
		out->category = K2P_CLASS_NOP;
	else if (word == 0xd503207f) /* wfi */
		out->category = K2P_CLASS_IDLE;
	else if ((word & 0xfffff3ff) == 0xd50343ff) /* msr daifclr, of both IRQ and FIQ */
		out->category = K2P_CLASS_UNMASK_ALL;
	else if ((word & 0xffe0001f) == 0xd4000001) /* svc */
		out->category = K2P_CLASS_SYSCALL;
	else if ((word & 0xfffff2ff) == 0xd50342ff || (word & 0xffffffe0) == 0xd51b4220 ||
		 (word & 0xffffffe0) == 0xd5184600) /* msr to daifclr, daif and icc_pmr_el1 */
		out->category = K2P_CLASS_UNMASK;
	else if ((word & 0xffe00000) == 0xd5200000) /* mrs */
		clobber_field(word, 0, out);
	else if ((word & 0xffe0001f) == 0xd4200000) /* brk */
		out->flow = K2P_FLOW_STOP;
	/* Hints, barriers, sys and msr have no effect; nor do hvc, smc and hlt. */
	else if ((word & 0xffa00000) != 0xd5000000 && (word & 0xffe0001e) != 0xd4000002 &&
		 (word & 0xffe0001f) != 0xd4400000)
		k2p_describe_unknown_instruction(out);
}

/* cbgt and similar, cbb and cbh. */
static bool is_compare_and_branch(u32 word)
{
	bool has_valid_size = GET_BITS(word, 24, 24)   ? !GET_BITS(word, 14, 14)
			      : GET_BITS(word, 15, 15) ? !(word >> 31)
						       : !GET_BITS(word, 14, 14);

	return (word & 0x7e000000) == 0x74000000 && GET_BITS(word, 23, 22) != 2 && has_valid_size;
}

static bool is_return(u32 word)
{
	return word == (0xd65f0000 | LR << 5) ||    /* ret */
	       (word & 0xfffffbe0) == 0xd65f0be0 || /* retaa, retaasppcr */
	       (word & 0xffc0001f) == 0x5500001f;   /* retaasppc */
}

static void decode_branch(u32 word, struct k2p_instruction *out)
{
	if ((word & 0x7c000000) == 0x14000000) /* b, bl */
		k2p_describe_branch(out, word >> 31 ? K2P_FLOW_CALL : K2P_FLOW_JUMP,
				    k2p_sign_extend(GET_BITS(word, 25, 0) << 2, 28));
	else if (word >> 24 == 0x54 || (word & 0x7e000000) == 0x34000000) /* b.cond, cbz */
		k2p_describe_conditional_branch(out,
						k2p_sign_extend(GET_BITS(word, 23, 5) << 2, 21));
	else if ((word & 0x7e000000) == 0x36000000) /* tbz */
		k2p_describe_conditional_branch(out,
						k2p_sign_extend(GET_BITS(word, 18, 5) << 2, 16));
	else if (is_compare_and_branch(word))
		k2p_describe_conditional_branch(out,
						k2p_sign_extend(GET_BITS(word, 13, 5) << 2, 11));
	else if ((word & 0xfefff000) == 0xd63f0000) /* blr */
		out->flow = K2P_FLOW_CALL;
	else if (is_return(word))
		out->flow = K2P_FLOW_RETURN;
	else if ((word & 0xfffff000) == 0xd69f0000) /* eret */
		out->flow = K2P_FLOW_EXCEPTION_RETURN;
	else if ((word & 0xfefff000) == 0xd61f0000 ||
		 (word & 0xfffffc1f) == 0xd65f0000) /* br, and ret through another register */
		out->flow = K2P_FLOW_JUMP;
	else
		decode_system(word, out);
}

/* For the floating-point, SIMD, SVE and SME instructions. */
static bool has_integer_destination(u32 word)
{
	static const struct {
		u32 mask, value;
	} patterns[] = {
		{0x5f3e0000, 0x1e180000}, /* fcvtzs to fixed point */
		{0xbfe0ec00, 0x0e002c00}, /* smov, umov */
		{0xff20e000, 0x0420e000}, /* cntb, incb and similar */
		{0xfffff000, 0x04bf5000}, /* rdvl, rdsvl */
		{0xff2ee000, 0x0520a000}, /* lasta, clasta */
		{0xff38c000, 0x25208000}, /* cntp, firstp, lastp */
		{0xff38f800, 0x25288800}, /* incp and similar */
	};
	unsigned operation = GET_BITS(word, 18, 16);

	for (size_t i = 0; i < K2P_ARRAY_SIZE(patterns); i++)
		if ((word & patterns[i].mask) == patterns[i].value)
			return true;
	/* fmov, and the conversions to an integer */
	return (word & 0x5f20fc00) == 0x1e200000 && operation != 2 && operation != 3 &&
	       operation != 7;
}

void k2p_decode_aarch64(u32 word, struct k2p_instruction *out)
{
	if (GET_BITS(word, 28, 26) == 4)
		decode_immediate(word, out);
	else if (GET_BITS(word, 28, 26) == 5)
		decode_branch(word, out);
	else if (GET_BITS(word, 27, 25) == 5)
		decode_register_operation(word, out);
	else if ((word & 0x0a000000) == 0x08000000)
		decode_memory(word, out);
	else if (has_integer_destination(word))
		clobber_field(word, 0, out);
	else if ((word & 0xffa0f000) ==
		 0x04205000) /* addvl, addsvl: the vector length is unknown */
		k2p_clobber_register(out, GET_BITS(word, 4, 0));
	else if (word >> 16 == 0) /* udf */
		out->flow = K2P_FLOW_STOP;
	else if (GET_BITS(word, 27, 25) != 7 && GET_BITS(word, 28, 25) != 2 &&
		 (word & 0x9e000000) != 0x80000000) /* neither SIMD, SVE nor SME */
		k2p_describe_unknown_instruction(out);
}
