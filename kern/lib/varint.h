/* Unsigned LEB128. Writers return the end of their output; the fast one may write one byte more. */
#ifndef KPROF_VARINT_H
#define KPROF_VARINT_H

#include "bytes.h"
#include "compiler.h"

#define KPROF_VARINT_MAX 10

uint8_t *kprof_put_varint(uint8_t *out, uint64_t value);
/* Decodes trusted input, without bounds checks, and advances *cursor. */
uint64_t kprof_read_varint(const uint8_t **cursor);

/* For the sampling path, where most values take two bytes or three. */
KPROF_HOT uint8_t *kprof_put_varint_fast(uint8_t *out, uint64_t value)
{
	/* Adding the high bits to themselves shifts them left by one, past the continuation bit. */
	uint32_t shifted = (uint32_t)value + ((uint32_t)value & ~0x7fu);

	if (KPROF_FOR_SPEED && KPROF_LIKELY(value < 1u << 14)) {
		*(kprof_unaligned16 *)out = kprof_convert_le16((uint16_t)(shifted | 0x80));
		return out + 2;
	}
	if (KPROF_FOR_SPEED && KPROF_LIKELY(value < 1u << 21)) {
		*(kprof_unaligned32 *)out =
			kprof_convert_le32((shifted + (shifted & ~0x7fffu)) | 0x8080);
		return out + 3;
	}
	if (!KPROF_FOR_SPEED)
		return kprof_put_varint(out, value);
	/* The loop is inline, since a call would make the whole sampling path save registers. */
	for (; value >= 0x80; value >>= 7)
		*out++ = (uint8_t)(value | 0x80);
	*out = (uint8_t)value;
	return out + 1;
}

/* For the sampling path, where most values take one byte. */
KPROF_HOT uint8_t *kprof_put_small_varint(uint8_t *out, uintptr_t value)
{
	if (!KPROF_FOR_SPEED || KPROF_UNLIKELY(value >= 0x80))
		return kprof_put_varint_fast(out, value);
	*out = (uint8_t)value;
	return out + 1;
}

/* Writes exactly two bytes, for a `value` below 2^14 whose space is reserved in advance. */
static inline uint8_t *kprof_put_two_byte_varint(uint8_t *out, size_t value)
{
	out[0] = (uint8_t)(value | 0x80);
	out[1] = (uint8_t)(value >> 7);
	return out + 2;
}

/* Zigzag-encodes `difference`, so that a small value of either sign has a short varint. */
static inline uintptr_t kprof_encode_zigzag(uintptr_t difference)
{
	return difference << 1 ^ (uintptr_t)((intptr_t)difference >> (sizeof difference * 8 - 1));
}

#endif
