/*
 * Instruction decoder. It reports only what stack analysis needs: the control flow, and the effect
 * on registers that may hold frame addresses. It is independent of ELF, accepts any bytes, and
 * reads only within the stream. An encoding whose effect it does not know is K2P_CLASS_INVALID.
 */
#ifndef K2P_INSTRUCTION_H
#define K2P_INSTRUCTION_H

#include "../dump/records.h"

/* Registers are numbered as in the instruction encodings. */
constexpr int K2P_REGISTER_COUNT = 32;
constexpr int K2P_NO_REGISTER = K2P_REGISTER_COUNT; /* reads as 0; writes are ignored */
constexpr int K2P_X86_SP = 4;
constexpr int K2P_X86_FP = 5;
constexpr int K2P_ARM_PC = 15;
constexpr int K2P_RISCV_T0 = 5;		       /* the alternate link register */
constexpr u32 K2P_SECURE_GATEWAY = 0xe97fe97f; /* Armv8-M's sg */

enum k2p_flow : u8 {
	K2P_FLOW_FALLTHROUGH,
	K2P_FLOW_CALL,
	K2P_FLOW_JUMP,
	K2P_FLOW_RETURN,
	K2P_FLOW_EXCEPTION_RETURN, /* iret, eret and similar */
	K2P_FLOW_STOP,
};

enum k2p_instruction_class : u8 {
	K2P_CLASS_OTHER,
	K2P_CLASS_NOP,
	K2P_CLASS_UNMASK,	  /* may enable interrupts */
	K2P_CLASS_UNMASK_ALL,	  /* may enable interrupts, including pseudo-NMIs */
	K2P_CLASS_SYSCALL,	  /* makes a system call */
	K2P_CLASS_IDLE,		  /* waits for an interrupt */
	K2P_CLASS_SAVE_PC,	  /* as in an -mapcs-frame prologue */
	K2P_CLASS_MILLICODE_CALL, /* a call that preserves the link register, and may build a frame
				   */
	K2P_CLASS_INVALID,	  /* data, or an encoding whose effect is unknown */
};

/* `transfer` and `sum` both read the register values from before the instruction. */
struct k2p_instruction {
	u64 address;
	u64 target; /* of a call or a jump that is `direct` */
	enum k2p_flow flow;
	enum k2p_instruction_class category;
	u8 length;
	bool conditional, direct;
	/* bit mask of the registers written with a value that is not described below */
	u32 clobbers;
	/* to = from + constant + or - (other << shift) */
	struct k2p_sum {
		u8 to, from, other, shift;
		bool subtracts;
		long long constant;
	} sum;
	/* Loads or stores full registers at consecutive words from base + offset. */
	struct k2p_transfer {
		bool loads;
		u8 base, count, registers[16];
		int offset;
	} transfer;
};

/* RISC-V extensions that give different meanings to the same encodings. */
enum k2p_riscv_extension : u8 {
	K2P_RISCV_ZCD = 1,    /* compressed double-precision loads and stores */
	K2P_RISCV_ZCMP = 2,   /* Zcmp or Zcmt, in the encodings of Zcd */
	K2P_RISCV_ZCF = 4,    /* compressed single-precision loads and stores */
	K2P_RISCV_ZCLSD = 8,  /* register pairs, in the encodings of Zcf */
	K2P_RISCV_ZFINX = 16, /* floating-point values are in the integer registers */
};

/* Code that is decoded sequentially. Unused fields must be zero. */
struct k2p_stream {
	enum kprof_arch arch;
	const u8 *bytes;
	u64 start, size; /* of `bytes` */
	bool thumb;
	u8 riscv_extensions; /* bit mask of enum k2p_riscv_extension */
	/* Decoder state carried to the next instruction. */
	u8 conditionals_left; /* in a Thumb IT block */
	u32 previous;	      /* some calls consist of two instructions */
};

/* `address` must be within `stream`. The returned length is at least 1. */
[[nodiscard]] struct k2p_instruction k2p_decode_instruction(struct k2p_stream *stream, u64 address);

/* Internal: the per-architecture decoders, called by k2p_decode_instruction(). */

void k2p_decode_x86(const u8 *bytes, size_t size, bool wide, struct k2p_instruction *out);
void k2p_decode_aarch64(u32 word, struct k2p_instruction *out);
void k2p_decode_arm(struct k2p_stream *stream, u32 word, struct k2p_instruction *out);
void k2p_decode_thumb(struct k2p_stream *stream, u32 word, struct k2p_instruction *out);
void k2p_decode_riscv(struct k2p_stream *stream, u32 word, struct k2p_instruction *out);
/* Describes a load of the 32-bit literal at `address` into register `to`. */
void k2p_describe_literal_load(const struct k2p_stream *stream, u64 address, unsigned to,
			       struct k2p_instruction *out);

#define K2P_GET_BITS(word, high, low) ((word) >> (low) & ((2u << ((high) - (low))) - 1))

static inline long long k2p_sign_extend(u64 value, unsigned bits)
{
	return (long long)((value ^ 1ULL << (bits - 1)) - (1ULL << (bits - 1)));
}

static inline void k2p_describe_unknown_instruction(struct k2p_instruction *out)
{
	out->category = K2P_CLASS_INVALID;
}

static inline void k2p_clobber_register(struct k2p_instruction *out, unsigned number)
{
	out->clobbers |= (u32)(1ULL << number);
}

static inline void k2p_describe_add(struct k2p_instruction *out, unsigned to, unsigned from,
				    long long constant)
{
	out->sum = (struct k2p_sum){to, from, K2P_NO_REGISTER, 0, false, constant};
}

static inline void k2p_describe_add_register(struct k2p_instruction *out, unsigned to,
					     unsigned from, unsigned other, unsigned shift,
					     bool subtracts)
{
	out->sum = (struct k2p_sum){to, from, other, shift, subtracts, 0};
}

static inline void k2p_describe_transfer(struct k2p_instruction *out, bool loads, unsigned number,
					 unsigned base, int offset)
{
	out->transfer = (struct k2p_transfer){loads, base, 1, {number}, offset};
}

/* Appends register `number` to the transfer, at the next word. */
static inline void k2p_extend_transfer(struct k2p_instruction *out, unsigned number)
{
	out->transfer.registers[out->transfer.count++] = number;
}

static inline void k2p_describe_branch(struct k2p_instruction *out, enum k2p_flow flow,
				       long long distance)
{
	out->flow = flow;
	out->direct = true;
	out->target = out->address + distance;
}

static inline void k2p_describe_conditional_branch(struct k2p_instruction *out, long long distance)
{
	k2p_describe_branch(out, K2P_FLOW_JUMP, distance);
	out->conditional = true;
}

#endif
