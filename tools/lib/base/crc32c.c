/* CRC-32C, with the CPU's instruction if it has one, and otherwise by slicing-by-8. */
#include "base.h"

#if defined(__x86_64__)
#include <cpuid.h>

static bool has_crc_instruction(void)
{
	unsigned eax, ebx, ecx, edx;

	return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_SSE4_2);
}

#define CRC_TARGET __attribute__((target("sse4.2")))
#define UPDATE_CRC_WORD __builtin_ia32_crc32di
#define UPDATE_CRC_BYTE __builtin_ia32_crc32qi
#elif defined(__aarch64__) && defined(__linux__) && !defined(__clang__)
#include <sys/auxv.h>

static bool has_crc_instruction(void)
{
	return getauxval(AT_HWCAP) & HWCAP_CRC32;
}

#define CRC_TARGET __attribute__((target("+crc")))
#define UPDATE_CRC_WORD __builtin_aarch64_crc32cx
#define UPDATE_CRC_BYTE __builtin_aarch64_crc32cb
#else
static bool has_crc_instruction(void)
{
	return false;
}

#define CRC_TARGET
#define UPDATE_CRC_WORD(checksum, word) ((void)(word), (checksum))
#define UPDATE_CRC_BYTE UPDATE_CRC_WORD
#endif

CRC_TARGET static u32 compute_crc_by_instruction(const u8 *data, size_t size)
{
	u64 checksum = ~0u;

	for (; size >= 8; size -= 8, data += 8)
		checksum = UPDATE_CRC_WORD(checksum, k2p_read_le64(data));
	while (size--)
		checksum = UPDATE_CRC_BYTE(checksum, *data++);
	return ~checksum;
}

static u32 compute_crc_by_table(u32 (*table)[256], const u8 *data, size_t size)
{
	u32 checksum = ~0u;

	for (; size >= 8; size -= 8, data += 8) {
		u64 word = k2p_read_le64(data) ^ checksum;

		checksum = 0;
		for (unsigned i = 0; i < 8; i++)
			checksum ^= table[7 - i][(u8)(word >> 8 * i)];
	}
	while (size--)
		checksum = checksum >> 8 ^ table[0][(u8)(checksum ^ *data++)];
	return ~checksum;
}

void k2p_crc_use_table(struct k2p_env *env, struct k2p_crc *crc)
{
	const u32 polynomial = 0x82f63b78;

	crc->table = k2p_alloc_memory(env, 8 * sizeof(*crc->table));
	for (u32 byte = 0; byte < 256; byte++) {
		u32 checksum = byte;

		for (unsigned bit = 0; bit < 64; bit++) {
			checksum = checksum >> 1 ^ (checksum & 1 ? polynomial : 0);
			crc->table[bit / 8][byte] = checksum;
		}
	}
	crc->is_initialized = true;
}

u32 k2p_compute_crc32c(struct k2p_env *env, struct k2p_crc *crc, const void *data, size_t size)
{
	if (!crc->is_initialized && !has_crc_instruction())
		k2p_crc_use_table(env, crc);
	crc->is_initialized = true;
	return crc->table ? compute_crc_by_table(crc->table, data, size)
			  : compute_crc_by_instruction(data, size);
}
