/* Three implementations: CRC instructions, a 256-entry table, and a 16-entry table. */
#include "crc32c.h"

#include <kprof/config.h>

#include "bytes.h"
#include "compiler.h"

/* Shifts four bits out of a checksum. Each entry is the remainder of its index by 0x82f63b78. */
#define UPDATE_CRC_NIBBLE(crc) ((crc) >> 4 ^ nibble_remainders[(crc) & 15])

static const uint32_t nibble_remainders[16] __attribute__((__unused__)) = {
	0x00000000, 0x105ec76f, 0x20bd8ede, 0x30e349b1, 0x417b1dbc, 0x5125dad3,
	0x61c69362, 0x7198540d, 0x82f63b78, 0x92a8fc17, 0xa24bb5a6, 0xb21572c9,
	0xc38d26c4, 0xd3d3e1ab, 0xe330a81a, 0xf36e6f75,
};

#if defined(CONFIG_KPROF_CRC_INSTRUCTIONS) && (defined(__x86_64__) || defined(__AARCH64EL__))

#ifdef __x86_64__
#define CRC_CONSTRAINT "m"
#define CRC_WORD_INSTRUCTION "crc32q %1, %0"
#define CRC_BYTE_INSTRUCTION "crc32b %b1, %k0"
#else
#define CRC_CONSTRAINT "r"
#define CRC_WORD_INSTRUCTION ".arch_extension crc\n\tcrc32cx %w0, %w0, %1"
#define CRC_BYTE_INSTRUCTION ".arch_extension crc\n\tcrc32cb %w0, %w0, %w1"
#endif

void kprof_crc32c_init(void)
{
}

uint32_t kprof_crc32c_update(uint32_t initial_crc, const void *bytes, size_t length)
{
	const uint8_t *next = bytes, *end = next + length;
	uint64_t crc = (uint32_t)~initial_crc;

	for (; end - next >= 64; next += 64)
#pragma GCC unroll 8
		for (int i = 0; i < 8; i++)
			__asm__(CRC_WORD_INSTRUCTION
				: "+r"(crc)
				: CRC_CONSTRAINT(((const kprof_unaligned64 *)next)[i]));
	for (; next < end; next++)
		__asm__(CRC_BYTE_INSTRUCTION : "+r"(crc) : "r"(*next));
	return ~(uint32_t)crc;
}

#elif KPROF_FOR_SPEED

static uint32_t crc_byte_table[256];

void kprof_crc32c_init(void)
{
	for (uint32_t byte = 0; byte < 256; byte++)
		crc_byte_table[byte] = UPDATE_CRC_NIBBLE(UPDATE_CRC_NIBBLE(byte));
}

uint32_t kprof_crc32c_update(uint32_t initial_crc, const void *bytes, size_t length)
{
	uint32_t crc = ~initial_crc;

	for (const uint8_t *next = bytes; length--; next++)
		crc = crc >> 8 ^ crc_byte_table[(crc ^ *next) & 0xff];
	return ~crc;
}

#else

void kprof_crc32c_init(void)
{
}

/* Half as fast as the 256-entry table, but saves 1 KiB of RAM. */
uint32_t kprof_crc32c_update(uint32_t initial_crc, const void *bytes, size_t length)
{
	uint32_t crc = ~initial_crc;

	for (const uint8_t *next = bytes; length--; next++) {
		crc = UPDATE_CRC_NIBBLE(crc ^ *next);
		crc = UPDATE_CRC_NIBBLE(crc);
	}
	return ~crc;
}

#endif
