/*
 * x86-64 and i386 decoder. It finds the length of every instruction, but tracks writes only to the
 * stack pointer and the frame pointer.
 */
#include "instruction.h"

constexpr int SP = K2P_X86_SP;
constexpr int FP = K2P_X86_FP;
constexpr int MAX_INSTRUCTION_SIZE = 15;
constexpr int REX_B = 1;
constexpr int REX_X = 2;
constexpr int REX_R = 4;
constexpr int REX_W = 8;
constexpr int REX_PRESENT = 0x40;
constexpr int REX2_PREFIX = 0xd5;
/* Opcode maps beyond those of the legacy escape bytes. */
constexpr int APX_MAP = 4;
constexpr int MSR_MAP = 7;
constexpr int FIRST_XOP_MAP = 8;

/*
 * What follows each opcode:
 *   .  nothing         m  a ModRM operand     p  it is a prefix
 *   b  a byte          B  ModRM and a byte    w  two bytes           e  three
 *   z  two or four     Z  ModRM and those     v  two, four or eight  o  an address
 *   f  a far pointer   t  ModRM, and an immediate if the instruction is test
 *   D  ModRM and four  ?  the opcode is unassigned
 */
static const char first_map[] = "mmmmbz..mmmmbz..mmmmbz..mmmmbz.."
				"mmmmbzp.mmmmbzp.mmmmbzp.mmmmbzp."
				"................................"
				"..mmppppzZbB....bbbbbbbbbbbbbbbb"
				"BZBBmmmmmmmmmmmm..........f....."
				"oooo....bz......bbbbbbbbvvvvvvvv"
				"BBw.mmBZe.w..b..mmmmbb..mmmmmmmm"
				"bbbbbbbbzzfb....p.pp..tt......mm";
static const char second_map[] = "mmmm?.....?.?m.Bmmmmmmmmmmmmmmmm"
				 "mmmm????mmmmmmmm......?.????????"
				 "mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmm"
				 "mmmmmmmmmmmmmmmmBBBBmmm.mmmmmmmm"
				 "zzzzzzzzzzzzzzzzmmmmmmmmmmmmmmmm"
				 "...mBmmm...mBmmmmmmmmmmmmmBmmmmm"
				 "mmBmBBBm........mmmmmmmmmmmmmmmm"
				 "mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmm";
static const char map_0f38[] = "mmmmmmmmmmmm????m???mm?m????mmm?mmmmmm??mmmm????mmmmmm?mmmmmmmmm"
			       "mm??????????????????????????????????????????????????????????????"
			       "mmm???????mm????????????????????????????????????????????????????"
			       "????????mmmmmm?m????????m??mmmmm????????????????mm???mm?mmmmm???";
static const char map_0f3a[] = "????????BBBBBBBB????BBBB????????BBB?????????????????????????????"
			       "BBB?B???????????????????????????BBBB????????????????????????????"
			       "????????????????????????????????????????????????????????????????"
			       "????????????B?BB???????????????B????????????????B???????????????";
/* APX's EVEX forms of the general-purpose instructions. */
static const char apx_map[] = "mmmm????mmmm????mmmm????mmmm????mmmmB???mmmmB???mmmm????mmmm????"
			      "mmmmmmmmmmmmmmmm????????????????mm???mm??Z?B????????????????????"
			      "BZ?Bmm??m?mm???m?????????????????????m???????m?m????????????????"
			      "BB??????????????mmmm????????????????????????????mmm?mmttmm??m?mm";

struct fields {
	struct k2p_cursor cursor;
	bool is_64_bit;
	bool has_operand_size_prefix, has_address_size_prefix, vector;
	bool has_rex2, has_new_destination, suppresses_flags; /* APX: REX2, and EVEX's ND and NF */
	u8 repeat, rex, map, opcode;
	u8 high_rex; /* APX: bit 4 of the register numbers, at REX_R, REX_X and REX_B */
	u8 vvvv;     /* the register in a VEX, EVEX or XOP prefix */
	/* From ModRM. `base` is K2P_NO_REGISTER unless the operand is at base + displacement. */
	u8 extension, reg, rm, base;
	bool rm_is_register;
	long long displacement, immediate;
};

static long long read_signed_integer(struct k2p_cursor *cursor, unsigned size)
{
	u64 value = 0;

	for (unsigned i = 0; i < size; i++)
		value |= (u64)k2p_read_byte(cursor) << 8 * i;
	return size ? k2p_sign_extend(value, 8 * size) : 0;
}

/* Returns bits 3 and 4 of the register number that `rex_bit` extends. */
static unsigned get_register_extension(const struct fields *f, unsigned rex_bit)
{
	return (f->rex & rex_bit ? 8 : 0) | (f->high_rex & rex_bit ? 16 : 0);
}

/* The opcodes of the VEX, EVEX and XOP prefixes are also those of les, lds, bound and pop. */
static bool is_vector_prefix(const struct fields *f)
{
	u8 next = f->cursor.position < f->cursor.end ? *f->cursor.position : 0;

	if (f->opcode == 0x8f)
		return (next & 0x1f) >= FIRST_XOP_MAP;
	return (f->opcode == 0xc4 || f->opcode == 0xc5 || f->opcode == 0x62) &&
	       (f->is_64_bit || next >= 0xc0);
}

static void read_vector_prefix(struct fields *f)
{
	bool is_short = f->opcode == 0xc5, is_evex = f->opcode == 0x62;
	u32 first = k2p_read_byte(&f->cursor);
	u32 second = is_short ? first : k2p_read_byte(&f->cursor);
	u32 third = is_evex ? k2p_read_byte(&f->cursor) : 0;

	f->vector = true;
	f->map = is_short ? 1 : first & (is_evex ? 7 : 0x1f);
	f->cursor.has_error |= !f->map || (f->map >= FIRST_XOP_MAP) != (f->opcode == 0x8f) ||
			       (f->map == APX_MAP && !(is_evex && f->is_64_bit));
	f->repeat = (const u8[]){0, 0, 0xf3, 0xf2}[second & 3];
	f->has_operand_size_prefix = (second & 3) == 1;
	f->vvvv = ~second >> 3 & (f->is_64_bit ? 15 : 7);
	if (f->is_64_bit)
		f->rex = REX_PRESENT | (is_short ? ~first >> 5 & REX_R
						 : (~first >> 5 & 7) | (second >> 4 & REX_W));
	if (f->is_64_bit && is_evex) {
		f->high_rex = (~first >> 2 & REX_R) | (~second >> 1 & REX_X) | (first >> 3 & REX_B);
		f->vvvv |= ~third << 1 & 16;
		f->has_new_destination = f->map == APX_MAP && third >> 4 & 1;
		f->suppresses_flags = third >> 2 & 1;
	}
	f->opcode = k2p_read_byte(&f->cursor);
}

static void read_rex2_prefix(struct fields *f)
{
	u32 payload = k2p_read_byte(&f->cursor);

	f->has_rex2 = true;
	f->map = payload >> 7;
	f->rex = REX_PRESENT | (payload & 15);
	f->high_rex = payload >> 4 & 7;
	f->opcode = k2p_read_byte(&f->cursor);
}

static void read_opcode(struct fields *f)
{
	for (;;) {
		f->opcode = k2p_read_byte(&f->cursor);
		bool is_rex = f->is_64_bit && f->opcode >> 4 == 4;

		if (!is_rex && first_map[f->opcode] != 'p')
			break;
		f->rex = is_rex ? f->opcode : 0;
		f->has_operand_size_prefix |= f->opcode == 0x66;
		f->has_address_size_prefix |= f->opcode == 0x67;
		f->repeat = f->opcode >> 1 == 0xf2 >> 1 ? f->opcode : f->repeat;
	}
	if (is_vector_prefix(f)) {
		read_vector_prefix(f);
	} else if (f->is_64_bit && f->opcode == REX2_PREFIX) {
		read_rex2_prefix(f);
	} else if (f->opcode == 0x0f) {
		f->opcode = k2p_read_byte(&f->cursor);
		f->map = f->opcode == 0x38 ? 2 : f->opcode == 0x3a ? 3 : 1;
		if (f->map > 1)
			f->opcode = k2p_read_byte(&f->cursor);
	}
}

static void read_modrm(struct fields *f)
{
	u32 modrm = k2p_read_byte(&f->cursor), mod = modrm >> 6, base = modrm & 7;
	bool indexed = false;

	f->extension = modrm >> 3 & 7;
	f->reg = f->extension | get_register_extension(f, REX_R);
	f->rm = base | get_register_extension(f, REX_B);
	f->rm_is_register = mod == 3;
	if (f->rm_is_register)
		return;
	if (f->has_address_size_prefix && !f->is_64_bit) {
		read_signed_integer(&f->cursor, !mod && base == 6 ? 2 : mod);
		return;
	}
	if (base == SP) {
		u32 sib = k2p_read_byte(&f->cursor);

		base = sib & 7;
		indexed = (sib >> 3 & 7) != SP || get_register_extension(f, REX_X);
	}
	bool absolute = !mod && base == FP;

	f->displacement = read_signed_integer(&f->cursor, absolute || mod == 2 ? 4 : mod);
	if (!absolute && !indexed && !f->has_address_size_prefix)
		f->base = base | get_register_extension(f, REX_B);
}

static unsigned get_immediate_size(const struct fields *f, char form)
{
	unsigned full = f->has_operand_size_prefix && !(f->rex & REX_W) ? 2 : 4;

	switch (form) {
	case 'b':
	case 'B':
		return 1;
	case 'w':
		return 2;
	case 'e':
		return 3;
	case 'D':
		return 4;
	case 'z':
	case 'Z':
		return full;
	case 'v':
		return f->rex & REX_W ? 8 : full;
	case 'o':
		return (f->is_64_bit ? 8 : 4) >> f->has_address_size_prefix;
	case 'f':
		return full + 2;
	case 't':
		return f->extension > 1 ? 0 : f->opcode & 1 ? full : 1;
	default:
		return 0;
	}
}

/* `opcodes` is a constant, so this compiles to a few comparisons. */
K2P_INLINE bool is_opcode_in_list(u8 opcode, const char *opcodes)
{
	bool found = false;

#pragma GCC unroll 32
	for (size_t i = 0; i < strlen(opcodes); i++)
		found |= opcode == (u8)opcodes[i];
	return found;
}

static bool is_jmpabs(const struct fields *f)
{
	return f->has_rex2 && !f->map && f->opcode == 0xa1 && !(f->rex & REX_W);
}

/* Returns true for the first map's opcodes that 64-bit mode reserves, or that REX2 does. */
static bool is_reserved_opcode(const struct fields *f)
{
	u8 row = f->opcode >> 4;

	if (f->has_rex2 && !is_jmpabs(f) &&
	    (is_opcode_in_list(row, "\x04\x07\x0a\x0e") || first_map[f->opcode] == 'p' ||
	     is_opcode_in_list(f->opcode, "\x0f\x62\xc4\xc5\xd5")))
		return true;
	/* The far jump 0xea remains known: boot code has it in the 32-bit part of a function. */
	return f->is_64_bit &&
	       is_opcode_in_list(f->opcode, "\x06\x07\x0e\x16\x17\x1e\x1f\x27\x2f\x37\x3f\x60\x61"
					    "\x82\x9a\xce\xd4\xd6");
}

/* Returns the opcode's character in the legend of `first_map`. */
static char get_operand_form(const struct fields *f)
{
	/* In each of the other vector maps, all opcodes have one form. */
	static const char vector_forms[] = "??mB?mmDBmD";

	if (!f->map)
		return is_reserved_opcode(f) ? '?' : first_map[f->opcode];
	if (f->map == 1)
		return second_map[f->opcode];
	if (f->map == APX_MAP)
		return apx_map[f->opcode];
	if (!f->vector)
		return (f->map == 2 ? map_0f38 : map_0f3a)[f->opcode];
	return f->map < sizeof(vector_forms) - 1 ? vector_forms[f->map] : '?';
}

/* Returns true if the ModRM extension selects no instruction in the opcode's group. */
static bool is_reserved_extension(const struct fields *f)
{
	if (f->map && f->map != APX_MAP)
		return false;
	if (f->opcode == 0xff)
		return f->extension == 7 || (f->map && f->extension > 1 && f->extension < 6);
	if (f->opcode >> 1 == 0xc6 >> 1)
		return f->extension && f->extension != 7;
	return f->opcode == 0xfe ? f->extension > 1 : f->opcode == 0x8f && f->extension;
}

static void read_fields(struct fields *f)
{
	read_opcode(f);
	char form = get_operand_form(f);

	if (is_opcode_in_list(form, "mBZDt"))
		read_modrm(f);
	f->immediate = read_signed_integer(&f->cursor, get_immediate_size(f, form));
	f->cursor.has_error |= form == '?' || is_reserved_extension(f);
}

static unsigned get_opcode_register(const struct fields *f)
{
	return (f->opcode & 7) | get_register_extension(f, REX_B);
}

static void clobber_operand(const struct fields *f, unsigned number, bool is_byte,
			    struct k2p_instruction *out)
{
	/* With no REX prefix, the byte registers 4 to 7 are ah, ch, dh and bh. */
	k2p_clobber_register(out, is_byte && !f->rex ? number & 3 : number);
}

static void decode_first_map_writes(const struct fields *f, struct k2p_instruction *out)
{
	u8 opcode = f->opcode;
	bool arithmetic = opcode < 0x38 && (opcode & 7) < 4;
	bool is_byte = !(opcode & 1) && opcode != 0x8c;

	if (arithmetic ? opcode & 2 : is_opcode_in_list(opcode, "\x63\x69\x6b\x86\x87\x8a\x8b\x8d"))
		clobber_operand(f, f->reg, is_byte, out);
	if (f->rm_is_register &&
	    (arithmetic ? !(opcode & 2)
			: is_opcode_in_list(
				  opcode, "\x86\x87\x88\x89\x8c\xc0\xc1\xc6\xc7\xd0\xd1\xd2\xd3") ||
				  (opcode >> 2 == 0x80 >> 2 && f->extension != 7) ||
				  (opcode >> 1 == 0xf6 >> 1 && f->extension >> 1 == 1) ||
				  (opcode >> 1 == 0xfe >> 1 && f->extension < 2)))
		clobber_operand(f, f->rm, is_byte, out);
	/* inc and dec, xchg with the accumulator, and mov of a constant */
	if (opcode >> 4 == 4 || opcode >> 3 == 0x90 >> 3 || opcode >> 4 == 0xb)
		clobber_operand(f, get_opcode_register(f), opcode >> 3 == 0xb0 >> 3, out);
}

static void decode_apx_map_writes(const struct fields *f, struct k2p_instruction *out)
{
	u8 opcode = f->opcode;
	bool is_conditional = opcode >> 4 == 4, sets = is_conditional && f->repeat;

	/* In setcc and in imul with an immediate, the ND bit only zeroes the upper bits. */
	if (f->has_new_destination && !sets && !is_opcode_in_list(opcode, "\x69\x6b"))
		k2p_clobber_register(out, f->vvvv);
	else if (sets || (is_conditional && f->suppresses_flags) ||
		 is_opcode_in_list(opcode, "\x24\x2c\x61\xa5\xad\xf8"))
		k2p_clobber_register(out, f->rm_is_register ? f->rm : K2P_NO_REGISTER);
	else if (is_conditional || is_opcode_in_list(opcode, "\x60\x66\x88\xaf\xf0\xf1\xf4\xf5"))
		k2p_clobber_register(out, f->reg);
	else
		decode_first_map_writes(f, out);
}

static void decode_escape_map_writes(const struct fields *f, struct k2p_instruction *out)
{
	u8 opcode = f->opcode;
	bool sets = f->map == 1 && opcode >> 4 == 9 && !f->vector, to_reg, to_rm;
	/* Scalar conversions to an integer. */
	bool converts = f->repeat && (is_opcode_in_list(opcode, "\x2c\x2d") ||
				      (f->vector && is_opcode_in_list(opcode, "\x78\x79")));

	if (f->map == 1) {
		to_reg = (opcode >> 4 == 4 && !f->vector) || converts ||
			 is_opcode_in_list(
				 opcode,
				 "\x02\x03\x50\xaf\xb6\xb7\xb8\xbc\xbd\xbe\xbf\xc1\xc5\xd7") ||
			 (f->vector && opcode == 0x93);
		to_rm = sets ||
			is_opcode_in_list(opcode,
					  "\x20\x21\xa4\xa5\xab\xac\xad\xb1\xb3\xbb\xc1\xc7") ||
			(opcode == 0x7e && !f->repeat) || (opcode == 0xba && f->extension > 4) ||
			(f->repeat && is_opcode_in_list(opcode, "\x1e\xae") && f->extension < 2);
		if (opcode >> 3 == 0xc8 >> 3) /* bswap */
			k2p_clobber_register(out, get_opcode_register(f));
	} else if (f->map <= 3) {
		to_reg = opcode >= 0xf0 ? opcode != 0xf3 && (opcode != 0xf1 || f->repeat)
			 : f->vector	? opcode >= 0xe0		/* cmpccxadd */
					: opcode >> 1 == 0x8a >> 1;	/* movrs */
		to_rm = f->map == 3 && opcode >> 2 == 0x14 >> 2;	/* pextr */
		if (f->vector && is_opcode_in_list(opcode, "\xf3\xf6")) /* blsr and similar, mulx */
			k2p_clobber_register(out, f->vvvv);
	} else if (f->map < MSR_MAP) {
		to_reg = f->map == 5 && (converts || (f->repeat && opcode >> 1 == 0x6c >> 1));
		to_rm = f->map == 5 && opcode == 0x7e && !f->repeat;
	} else {
		to_reg = f->map == FIRST_XOP_MAP + 2; /* bextr */
		to_rm = f->map == MSR_MAP;
		if (f->map == FIRST_XOP_MAP + 1 && opcode <= 2) /* blcfill and similar */
			k2p_clobber_register(out, f->vvvv);
	}
	if (to_reg)
		k2p_clobber_register(out, f->reg);
	if (to_rm && f->rm_is_register)
		clobber_operand(f, f->rm, sets, out);
}

static void describe_push(int word_size, unsigned number, struct k2p_instruction *out)
{
	k2p_describe_transfer(out, false, number, SP, -word_size);
	k2p_describe_add(out, SP, SP, -word_size);
}

static void describe_pop(int word_size, unsigned number, struct k2p_instruction *out)
{
	k2p_describe_transfer(out, true, number, SP, 0);
	k2p_describe_add(out, SP, SP, word_size);
	if (number == SP)
		k2p_clobber_register(out, SP);
}

/* Returns false unless the instruction is push2 or pop2. Both start with `vvvv`. */
static bool decode_register_pair(const struct fields *f, struct k2p_instruction *out)
{
	bool pops = f->opcode == 0x8f;

	if (!pops && (f->opcode != 0xff || f->extension != 6))
		return false;
	k2p_describe_transfer(out, pops, pops ? f->vvvv : f->rm, SP, pops ? 0 : -16);
	k2p_extend_transfer(out, pops ? f->rm : f->vvvv);
	k2p_describe_add(out, SP, SP, pops ? 16 : -16);
	return true;
}

/* Returns false unless the instruction pushes or pops. */
static bool decode_stack_operation(const struct fields *f, struct k2p_instruction *out)
{
	int word_size = f->has_operand_size_prefix && !(f->rex & REX_W) ? 2 : f->is_64_bit ? 8 : 4;
	u8 opcode = f->opcode;
	bool is_segment =
		f->map == 1 && !f->vector && is_opcode_in_list(opcode, "\xa0\xa1\xa8\xa9");

	if (f->map && !is_segment)
		return f->map == APX_MAP && decode_register_pair(f, out);
	if (is_segment ||
	    is_opcode_in_list(opcode, "\x06\x07\x0e\x16\x17\x1e\x1f\x68\x6a\x8f\x9c\x9d"))
		(opcode & 1 ? describe_pop : describe_push)(word_size, K2P_NO_REGISTER, out);
	else if (opcode == 0xff && f->extension == 6)
		describe_push(word_size, K2P_NO_REGISTER, out);
	else if (opcode >> 4 == 5)
		(opcode & 8 ? describe_pop : describe_push)(word_size, get_opcode_register(f), out);
	else if (opcode == 0x60 || opcode == 0x61) { /* pusha and popa */
		k2p_describe_transfer(out, opcode & 1, FP, SP,
				      opcode & 1 ? 2 * word_size : -6 * word_size);
		k2p_describe_add(out, SP, SP, opcode & 1 ? 8 * word_size : -8 * word_size);
	} else if (opcode == 0xc9) { /* leave */
		k2p_describe_transfer(out, true, FP, FP, 0);
		k2p_describe_add(out, SP, FP, word_size);
	} else if (opcode == 0xc8) /* enter */
		out->clobbers = 1 << SP | 1 << FP;
	else
		return false;
	return true;
}

static bool is_tracked_register(unsigned number)
{
	return number == SP || number == FP;
}

/* Returns false unless the instruction copies, or adds a constant to, a tracked register. */
static bool decode_move(const struct fields *f, struct k2p_instruction *out)
{
	bool loads = f->opcode == 0x8b;
	unsigned to = loads ? f->reg : f->rm, from = loads ? f->rm : f->reg;
	bool adds = f->opcode == 0x81 || f->opcode == 0x83;
	unsigned sum = f->has_new_destination ? f->vvvv : f->rm;

	if ((f->map && !(f->map == APX_MAP && adds)) ||
	    (f->is_64_bit ? !(f->rex & REX_W) : f->has_operand_size_prefix))
		return false;
	if ((loads || f->opcode == 0x89) && f->rm_is_register) {
		if (!is_tracked_register(to) || !is_tracked_register(from))
			return false;
		k2p_describe_add(out, to, from, 0);
	} else if ((loads || f->opcode == 0x89) && f->reg == FP && is_tracked_register(f->base)) {
		k2p_describe_transfer(out, loads, FP, f->base, f->displacement);
	} else if (f->opcode == 0x8d && is_tracked_register(f->reg) &&
		   is_tracked_register(f->base)) {
		k2p_describe_add(out, f->reg, f->base, f->displacement);
	} else if (adds && f->rm_is_register && is_tracked_register(sum) &&
		   is_tracked_register(f->rm) && (f->extension == 0 || f->extension == 5)) {
		k2p_describe_add(out, sum, f->rm, f->extension ? -f->immediate : f->immediate);
	} else {
		return false;
	}
	return true;
}

static void decode_first_map_flow(const struct fields *f, struct k2p_instruction *out)
{
	long long distance = (long long)(out->length + (u64)f->immediate);
	u8 opcode = f->opcode;

	if (opcode >> 4 == 7 || opcode >> 2 == 0xe0 >> 2)
		k2p_describe_conditional_branch(out, distance);
	else if (is_opcode_in_list(opcode, "\xe8\xe9\xeb"))
		k2p_describe_branch(out, opcode == 0xe8 ? K2P_FLOW_CALL : K2P_FLOW_JUMP, distance);
	else if (is_jmpabs(f))
		k2p_describe_branch(out, K2P_FLOW_JUMP, (long long)(f->immediate - out->address));
	else if (opcode == 0x9a || (opcode == 0xff && f->extension >> 1 == 1))
		out->flow = K2P_FLOW_CALL;
	else if (is_opcode_in_list(opcode, "\xca\xcb\xea") ||
		 (opcode == 0xff && f->extension >> 1 == 2))
		out->flow = K2P_FLOW_JUMP; /* a far return mostly serves as a jump */
	else if (opcode == 0xc2 || opcode == 0xc3)
		out->flow = K2P_FLOW_RETURN;
	else if (opcode == 0xcf) /* iret */
		out->flow = K2P_FLOW_EXCEPTION_RETURN;
	else if (opcode == 0xcc) /* int3 */
		out->flow = K2P_FLOW_STOP;
}

static void decode_second_map_flow(const struct fields *f, struct k2p_instruction *out)
{
	if (f->opcode >> 4 == 8)
		k2p_describe_conditional_branch(out, out->length + f->immediate);
	/* sysret and sysexit; erets, eretu and uiret */
	else if (is_opcode_in_list(f->opcode, "\x07\x35") ||
		 (f->opcode == 0x01 && f->repeat && f->rm_is_register &&
		  is_opcode_in_list(f->extension << 3 | f->rm, "\x0a\x2c")))
		out->flow = K2P_FLOW_EXCEPTION_RETURN;
	else if (is_opcode_in_list(f->opcode, "\x0b\xb9\xff")) /* ud0, ud1, ud2 */
		out->flow = K2P_FLOW_STOP;
}

static enum k2p_instruction_class classify_instruction(const struct fields *f)
{
	if (f->map ? f->map == 1 && f->opcode == 0x05 : f->opcode == 0xcd) /* syscall, int */
		return K2P_CLASS_SYSCALL;
	if (f->map)
		return f->map == 1 && f->opcode == 0x1f ? K2P_CLASS_NOP : K2P_CLASS_OTHER;
	/* The assembler pads 32-bit code with lea of a register to itself. */
	if ((f->opcode == 0x90 && !f->rex && !f->repeat) ||
	    (f->opcode == 0x8d && !f->is_64_bit && f->reg == f->base && !f->displacement))
		return K2P_CLASS_NOP;
	if (f->opcode == 0xfb || f->opcode == 0x9d) /* sti, popf */
		return K2P_CLASS_UNMASK;
	return f->opcode == 0xf4 ? K2P_CLASS_IDLE : K2P_CLASS_OTHER;
}

void k2p_decode_x86(const u8 *bytes, size_t size, bool is_64_bit, struct k2p_instruction *out)
{
	struct fields f = {
		.cursor = {bytes, bytes + k2p_min(size, MAX_INSTRUCTION_SIZE), false},
		.is_64_bit = is_64_bit,
		.base = K2P_NO_REGISTER,
	};

	read_fields(&f);
	out->length = f.cursor.has_error ? 1 : f.cursor.position - bytes;
	out->category = f.cursor.has_error ? K2P_CLASS_INVALID : classify_instruction(&f);
	if (decode_stack_operation(&f, out) || decode_move(&f, out))
		return;
	if (f.map <= 1 && !f.vector)
		(f.map ? decode_second_map_flow : decode_first_map_flow)(&f, out);
	if (f.map == APX_MAP)
		decode_apx_map_writes(&f, out);
	else
		(f.map ? decode_escape_map_writes : decode_first_map_writes)(&f, out);
}
