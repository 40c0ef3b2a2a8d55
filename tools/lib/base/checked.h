/*
 * Checked arithmetic, for every size, count and offset that comes from a dump, an ELF file or a GDB
 * server. It uses the compiler's built-ins instead of <stdckdint.h>, so that it is also C11.
 */
#ifndef K2P_CHECKED_H
#define K2P_CHECKED_H

#include <stdbool.h>
#include <stdint.h>

/* [[nodiscard]], for the sources that are also compiled as C11. */
#define K2P_NODISCARD __attribute__((warn_unused_result))

/* True if the result does not fit in the type of `*result`. The operands may have any type. */
#define K2P_ADD_OVERFLOWS(a, b, result) __builtin_add_overflow(a, b, result)
#define K2P_MULTIPLY_OVERFLOWS(a, b, result) __builtin_mul_overflow(a, b, result)

/* These return UINT64_MAX on overflow, which exceeds every limit and fails every allocation. */
K2P_NODISCARD static inline uint64_t k2p_add_saturating(uint64_t a, uint64_t b)
{
	uint64_t sum;

	return K2P_ADD_OVERFLOWS(a, b, &sum) ? UINT64_MAX : sum;
}

K2P_NODISCARD static inline uint64_t k2p_multiply_saturating(uint64_t a, uint64_t b)
{
	uint64_t product;

	return K2P_MULTIPLY_OVERFLOWS(a, b, &product) ? UINT64_MAX : product;
}

/* Returns true if the `size` bytes at `offset` end at or before `limit`. */
K2P_NODISCARD static inline bool k2p_is_in_bounds(uint64_t offset, uint64_t size, uint64_t limit)
{
	return offset <= limit && size <= limit - offset;
}

#endif
