/* The out-of-line functions of varint.h. */
#include "varint.h"

uint8_t *kprof_put_varint(uint8_t *out, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		*out++ = (uint8_t)(value | 0x80);
	*out++ = (uint8_t)value;
	return out;
}

uint64_t kprof_read_varint(const uint8_t **cursor)
{
	const uint8_t *first = *cursor, *last = first;
	uint64_t value = 0;

	while (*last & 0x80)
		last++;
	*cursor = last + 1;
	/* Decode from the last byte, so that the shift count is constant and needs no helper. */
	for (size_t i = (size_t)(last - first) + 1; i--;)
		value = value << 7 | (first[i] & 0x7f);
	return value;
}
