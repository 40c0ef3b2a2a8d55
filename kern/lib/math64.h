/*
 * 64-bit arithmetic without compiler helpers, for any context. Division is too slow for the
 * sampling path.
 */
#ifndef KPROF_MATH64_H
#define KPROF_MATH64_H

#include <stdint.h>

/* `remainder` may be NULL. `divisor` is from 1 to 2^63. */
uint64_t kprof_divide_u64(uint64_t dividend, uint64_t divisor, uint64_t *remainder);

/* The low 64 bits of the product. For Thumb-1 a compiler would call a helper. */
#if defined(__thumb__) && !defined(__thumb2__)
#define KPROF_MULTIPLIES_BY_SHIFTING 1
uint64_t kprof_multiply_u64(uint64_t a, uint64_t b);
#else
#define kprof_multiply_u64(a, b) ((uint64_t)(a) * (uint64_t)(b))
#endif

/* Returns `value` times `factor`, which has 32 fraction bits, rounded down. */
static inline uint64_t kprof_multiply_fixed(uint64_t value, uint64_t factor)
{
#if defined(__x86_64__) || defined(__aarch64__)
	return (uint64_t)(__extension__(unsigned __int128) value * factor >> 32);
#else
	return kprof_multiply_u64(value, factor >> 32) +
	       kprof_multiply_u64(value >> 32, (uint32_t)factor) +
	       (kprof_multiply_u64((uint32_t)value, (uint32_t)factor) >> 32);
#endif
}

/* value * numerator / denominator, with a product of up to 128 bits. It saturates. */
uint64_t kprof_mul_div_u64(uint64_t value, uint64_t numerator, uint64_t denominator);

#endif
