/* Bitwise long division and multiplication: see math64.h. */
#include "math64.h"

#include <stddef.h>

#include "compiler.h"
#include "integers.h"

#ifdef KPROF_MULTIPLIES_BY_SHIFTING
/* Not inlined: for a constant `b`, clang folds the loop back into a call of its helper. */
KPROF_NOINLINE uint64_t kprof_multiply_u64(uint64_t a, uint64_t b)
{
	uint64_t product = 0;

	for (; b; b >>= 1, a <<= 1)
		if (b & 1)
			product += a;
	return product;
}
#endif

/* Long division of high:low, where high < divisor. */
static uint64_t divide_u128(uint64_t high, uint64_t low, uint64_t divisor, uint64_t *remainder)
{
	for (int bit = 0; bit < 64; bit++) {
		high = high << 1 | low >> 63;
		low <<= 1;
		if (high >= divisor) {
			high -= divisor;
			low |= 1;
		}
	}
	if (remainder)
		*remainder = high;
	return low;
}

uint64_t kprof_divide_u64(uint64_t dividend, uint64_t divisor, uint64_t *remainder)
{
	return divide_u128(0, dividend, divisor, remainder);
}

uint64_t kprof_mul_div_u64(uint64_t value, uint64_t numerator, uint64_t denominator)
{
	uint64_t a0 = (uint32_t)value, a1 = value >> 32;
	uint64_t b0 = (uint32_t)numerator, b1 = numerator >> 32;
	uint64_t middle = kprof_multiply_u64(a1, b0) + (kprof_multiply_u64(a0, b0) >> 32);
	uint64_t high = kprof_multiply_u64(a1, b1) + (middle >> 32) +
			((kprof_multiply_u64(a0, b1) + (uint32_t)middle) >> 32);

	if (high >= denominator)
		return UINT64_MAX;
	return divide_u128(high, kprof_multiply_u64(value, numerator), denominator, NULL);
}
