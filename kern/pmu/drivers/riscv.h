/* The operations that differ between machine and supervisor mode, and the CSR accessors. */
#ifndef KPROF_PMU_RISCV_H
#define KPROF_PMU_RISCV_H

#include "../state.h"

#ifdef PMU_HAS_RISCV

/* Counters are numbered as their registers are. Number 1 is the time, which is no counter. */
#define RISCV_CYCLE_COUNTER 0
#define RISCV_INSTRUCTION_COUNTER 2
#define RISCV_FIXED (PMU_BIT(RISCV_CYCLE_COUNTER) | PMU_BIT(RISCV_INSTRUCTION_COUNTER))
#define RISCV_GENERAL 0xfffffff8u

/* A generic event's code is this plus its enum pmu_generic. Any other code is a selector. */
#define RISCV_GENERIC ((uint64_t)1 << 63)

#define RISCV_OVERFLOW_INTERRUPT 0x2000ul /* in the pending and the enable registers */

struct riscv_hart_info {
	unsigned long vendor, architecture;
	uint32_t counters;
	unsigned width; /* of the narrowest counter */
	bool has_sscofpmf;
};

/* Each runs in atomic context. A fixed counter is never written, since other code may read it. */
struct riscv_mode {
	const char *name;
	uint64_t code_bits;
	/* Fills a zeroed *info and returns NULL, or returns why there are no counters. */
	const char *(*probe_hart)(struct riscv_hart_info *info);
	/* Returns whether any software has configured an event on a general counter. */
	bool (*is_claimed)(unsigned counter);
	/* Configures an idle counter without starting it. Fails if it cannot count `code`. */
	bool (*claim_counter)(unsigned counter, uint64_t code, unsigned flags);
	void (*release_counter)(unsigned counter);
	/* Also enables the counter's next overflow interrupt. */
	void (*start_counter)(unsigned counter, long value);
	void (*stop_counter)(unsigned counter);
	unsigned long (*read_counter)(unsigned counter);
	/* These two need Sscofpmf. */
	uint32_t (*get_overflows)(uint32_t counters);
	void (*clear_interrupt)(void);
};

extern const struct riscv_mode kprof_pmu_riscv_machine, kprof_pmu_riscv_sbi;
extern struct riscv_hart_info kprof_pmu_riscv_info; /* of the CPU that was probed */

/* Returns the machine-mode selector for `code`, or 0 if it is unknown. */
uint64_t kprof_pmu_riscv_get_selector(uint64_t code);

/*
 * The instructions are encoded with .insn, so that they assemble with or without Zicsr in -march.
 * The assembler requires the CSR number as a signed 12-bit value.
 */
#define RISCV_ENCODE_CSR(csr) (((csr) ^ 0x800) - 0x800)
#define RISCV_READ_CSR(csr, value)                                                                 \
	__asm__ __volatile__(".insn i 0x73, 2, %0, x0, %1"                                         \
			     : "+r"(value)                                                         \
			     : "i"(RISCV_ENCODE_CSR(csr))                                          \
			     : "memory")
#define RISCV_MODIFY_CSR(operation, csr, value)                                                    \
	__asm__ __volatile__(".insn i 0x73, " #operation ", x0, %0, %1"                            \
			     :                                                                     \
			     : "r"((unsigned long)(value)), "i"(RISCV_ENCODE_CSR(csr))             \
			     : "memory")
#define RISCV_WRITE_CSR(csr, value) RISCV_MODIFY_CSR(1, csr, value)
#define RISCV_SET_CSR_BITS(csr, bits) RISCV_MODIFY_CSR(2, csr, bits)
#define RISCV_CLEAR_CSR_BITS(csr, bits) RISCV_MODIFY_CSR(3, csr, bits)
#define RISCV_GET_CSR(csr)                                                                         \
	__extension__({                                                                            \
		unsigned long riscv_value = 0;                                                     \
		RISCV_READ_CSR(csr, riscv_value);                                                  \
		riscv_value;                                                                       \
	})

/* The CSR number is an immediate, so each element of an array of 32 needs its own instruction. */
/* clang-format off */
#define RISCV_EMIT_CASE(n, access, first, value) case n: access((first) + (n), value); break;
#define RISCV_EMIT_4_CASES(n, ...) \
	RISCV_EMIT_CASE(n, __VA_ARGS__) RISCV_EMIT_CASE((n) + 1, __VA_ARGS__) \
	RISCV_EMIT_CASE((n) + 2, __VA_ARGS__) RISCV_EMIT_CASE((n) + 3, __VA_ARGS__)
#define RISCV_EMIT_16_CASES(n, ...) \
	RISCV_EMIT_4_CASES(n, __VA_ARGS__) RISCV_EMIT_4_CASES((n) + 4, __VA_ARGS__) \
	RISCV_EMIT_4_CASES((n) + 8, __VA_ARGS__) RISCV_EMIT_4_CASES((n) + 12, __VA_ARGS__)
#define RISCV_ACCESS_CSR_ARRAY(access, first, counter, value) \
	do { \
		switch ((counter) & 31) { \
		RISCV_EMIT_16_CASES(0, access, first, value) RISCV_EMIT_16_CASES(16, access, first, value) \
		} \
	} while (0)
/* clang-format on */

#define RISCV_SCOUNTOVF 0xda0 /* exists only with Sscofpmf */

#endif
#endif
