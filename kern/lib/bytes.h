/*
 * Memory functions and little-endian fields, without prototypes that could conflict with the
 * kernel's.
 */
#ifndef KPROF_BYTES_H
#define KPROF_BYTES_H

#include <stddef.h>
#include <stdint.h>

#include "aeabi.h"
#include "integers.h"

#define kprof_memcpy __builtin_memcpy
#define kprof_memset __builtin_memset
#define kprof_memcmp __builtin_memcmp

/* Unaligned words that may alias any type. */
typedef uint64_t __attribute__((__may_alias__, __aligned__(1))) kprof_unaligned64;
typedef uint32_t __attribute__((__may_alias__, __aligned__(1))) kprof_unaligned32;
typedef uint16_t __attribute__((__may_alias__, __aligned__(1))) kprof_unaligned16;

/* Convert between native and little-endian byte order, in either direction. */
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
static inline uint32_t kprof_convert_le32(uint32_t value)
{
	return value >> 24 | (value >> 8 & 0xff00) | (value & 0xff00) << 8 | value << 24;
}

static inline uint64_t kprof_convert_le64(uint64_t value)
{
	return (uint64_t)kprof_convert_le32((uint32_t)value) << 32 |
	       kprof_convert_le32(value >> 32);
}

static inline uint16_t kprof_convert_le16(uint16_t value)
{
	return (uint16_t)(value >> 8 | value << 8);
}
#else
#define kprof_convert_le16(value) ((uint16_t)(value))
#define kprof_convert_le32(value) ((uint32_t)(value))
#define kprof_convert_le64(value) ((uint64_t)(value))
#endif

static inline size_t kprof_min(size_t a, size_t b)
{
	return a < b ? a : b;
}

static inline size_t kprof_max(size_t a, size_t b)
{
	return a > b ? a : b;
}

/* Returns the index of the lowest set bit. On other architectures the builtin needs libgcc. */
static inline unsigned kprof_find_first_bit(uint32_t bits)
{
#if defined(__x86_64__) || defined(__i386__) || defined(__aarch64__)
	return (unsigned)__builtin_ctz(bits);
#else
	unsigned index = 0;

	for (; !(bits & 0xf); bits >>= 4)
		index += 4;
	/* The constant is a table of 2-bit indices, one for each value of the low four bits. */
	return index + (0x12131210u >> 2 * (bits & 0xf) & 3);
#endif
}

static inline size_t kprof_strlen(const char *string)
{
	const volatile char *end = string; /* volatile, or the loop becomes a call of strlen */

	while (*end)
		end++;
	return (size_t)(end - string);
}

#endif
