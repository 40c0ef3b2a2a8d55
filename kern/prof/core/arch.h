/*
 * Per-architecture constants, mainly the layout of a frame record.
 *
 * On each architecture a frame record is two words, the caller's frame pointer and
 * then the return address; they differ in where the frame pointer points.
 *
 *   FRAME_REGISTER       the frame pointer's DWARF number
 *   FRAME_RECORD_OFFSET  the record's offset, in words from the frame pointer
 *   FRAME_HAS_LINK       a leaf's return address is in a register; otherwise it is on the stack
 *   FRAME_SHORT_LEAF     gcc's leaves save only the frame pointer, in the return address's slot
 *   FRAME_HAS_CHAIN      the frame records form a chain
 */
#ifndef KPROF_ARCH_H
#define KPROF_ARCH_H

#include <kprof/format.h>
#include <kprof/kprof.h>

#define KPROF_DEFINE_FRAME_LAYOUT(arch, fp_register, record_offset, link, short_leaf, chain)       \
	enum kprof_frame_layout {                                                                  \
		KPROF_THIS_ARCH = (arch),                                                          \
		KPROF_FRAME_REGISTER = (fp_register),                                              \
		KPROF_FRAME_RECORD_OFFSET = (record_offset),                                       \
		KPROF_FRAME_HAS_LINK = (link),                                                     \
		KPROF_FRAME_SHORT_LEAF = (short_leaf),                                             \
		KPROF_FRAME_HAS_CHAIN = (chain),                                                   \
	}

#if defined(__x86_64__)
KPROF_DEFINE_FRAME_LAYOUT(KPROF_ARCH_X86_64, 6, 0, false, false, true);
#elif defined(__i386__)
KPROF_DEFINE_FRAME_LAYOUT(KPROF_ARCH_I386, 5, 0, false, false, true);
#elif defined(__aarch64__)
KPROF_DEFINE_FRAME_LAYOUT(KPROF_ARCH_AARCH64, 29, 0, true, false, true);
#elif defined(__riscv) && __riscv_xlen == 32
KPROF_DEFINE_FRAME_LAYOUT(KPROF_ARCH_RISCV32, 8, -2, true, true, true);
#elif defined(__riscv)
KPROF_DEFINE_FRAME_LAYOUT(KPROF_ARCH_RISCV64, 8, -2, true, true, true);
#elif defined(__arm__) && defined(__clang__) && defined(__thumb__)
KPROF_DEFINE_FRAME_LAYOUT(KPROF_ARCH_ARM, 7, 0, true, false, true);
#elif defined(__arm__) && defined(__clang__)
KPROF_DEFINE_FRAME_LAYOUT(KPROF_ARCH_ARM, 11, 0, true, false, true);
#elif defined(__arm__) && defined(__thumb__)
KPROF_DEFINE_FRAME_LAYOUT(KPROF_ARCH_ARM, 7, 0, true, false, false);
#elif defined(__arm__)
KPROF_DEFINE_FRAME_LAYOUT(KPROF_ARCH_ARM, 11, -1, true, true, true);
#else
KPROF_DEFINE_FRAME_LAYOUT(KPROF_ARCH_OTHER, 0, 0, true, false, false);
#endif

#if defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'M'
#define KPROF_IS_CORTEX_M 1
#else
#define KPROF_IS_CORTEX_M 0
#endif

#if KPROF_IS_CORTEX_M && __ARM_ARCH >= 8
#define KPROF_IS_ARMV8_M 1
#else
#define KPROF_IS_ARMV8_M 0
#endif

/* The reserved bits of a stacked xPSR. Armv8-M uses bit 20 for SFPA, and bit 21 for B. */
#define KPROF_XPSR_RESERVED (KPROF_IS_ARMV8_M ? 0x00c00000u : 0x00f00000u)

/* Returns true if `word` is FNC_RETURN, the return address of a call from Secure code. */
static inline bool kprof_is_fnc_return(uintptr_t word)
{
	return KPROF_IS_ARMV8_M && (word | 1) == 0xfeffffff;
}

/* Returns Armv8-M's FPCCR.TS, which is 0 in Non-secure state. Only privileged code can read it. */
static inline bool kprof_has_secure_fp(void)
{
#if KPROF_IS_ARMV8_M && __ARM_ARCH_ISA_THUMB == 2
	uint32_t exception, control;

	__asm__ volatile("mrs %0, ipsr; mrs %1, control" : "=r"(exception), "=r"(control));
	return (exception || !(control & 1)) && (*(const volatile uint32_t *)0xe000ef34 >> 26 & 1);
#else
	return false;
#endif
}

#define KPROF_HAS_POINTER_AUTH ((enum kprof_arch)KPROF_THIS_ARCH == KPROF_ARCH_AARCH64)

/* Removes the pointer authentication code from a return address. */
static inline uintptr_t kprof_strip_pac(uintptr_t address)
{
#ifdef __aarch64__
	register uintptr_t link __asm__("x30") = address;

	__asm__("hint #7" : "+r"(link)); /* xpaclri, which older processors ignore */
	return link;
#else
	return address;
#endif
}

#define KPROF_WORD_SIZE sizeof(uintptr_t)
#define KPROF_WORD_SHIFT (KPROF_WORD_SIZE == 8 ? 3 : 2)

/* A stack holds objects of every type. */
typedef uintptr_t __attribute__((__may_alias__)) kprof_stack_word;

static inline uintptr_t kprof_get_frame_record(uintptr_t fp)
{
	return fp + (uintptr_t)(KPROF_FRAME_RECORD_OFFSET * (intptr_t)KPROF_WORD_SIZE);
}

/* Returns true if the complete frame record of `fp` is on the context's kernel stack. */
static inline bool kprof_is_frame_on_stack(const struct kprof_context *context, uintptr_t fp)
{
	uintptr_t record = kprof_get_frame_record(fp);

	return KPROF_FRAME_HAS_CHAIN && !(fp & (KPROF_WORD_SIZE - 1)) &&
	       record >= context->stack_low && record < context->stack_high &&
	       context->stack_high - record >= 2 * KPROF_WORD_SIZE;
}

#endif
