/*
 * Finds the blocks of a dump or a memory image. A block is accepted only if its checksum is valid,
 * so the search can start at any offset, and skips corrupt ranges.
 */
#include "dump.h"

static _Noreturn void reject_version(const struct k2p_dump *dump, unsigned version)
{
	k2p_raise_error(
		dump->env,
		"%s has format version %u, newer than version %d, which this converter reads; use "
		"a newer kprof2perf",
		dump->input.name, version, KPROF_SPARSE_VERSION);
}

static bool has_valid_checksum(struct k2p_dump *dump, const u8 *bytes, u32 length,
			       bool is_finalized)
{
	u32 checksum = k2p_read_le32(bytes + KPROF_AT_CHECKSUM);

	if (!is_finalized)
		return checksum == KPROF_UNSEALED_CHECK(k2p_read_le32(bytes + KPROF_AT_SESSION),
							k2p_read_le32(bytes + KPROF_AT_SEQUENCE));
	return dump->is_validated ||
	       checksum == k2p_compute_crc32c(dump->env, &dump->crc, bytes + KPROF_AT_VERSION,
					      length - KPROF_AT_VERSION);
}

static bool is_block(struct k2p_dump *dump, const u8 *bytes, size_t available)
{
	if (available < K2P_STABLE_HEADER_SIZE || k2p_read_le32(bytes) != KPROF_BLOCK_MAGIC)
		return false;
	u32 length = k2p_read_le16(bytes + KPROF_AT_LENGTH), version = bytes[KPROF_AT_VERSION];
	bool is_finalized = bytes[KPROF_AT_FLAGS] & KPROF_BLOCK_SEALED;

	if (length < K2P_STABLE_HEADER_SIZE || length > k2p_min(available, KPROF_BLOCK_MAX) ||
	    !has_valid_checksum(dump, bytes, length, is_finalized))
		return false;
	if (version > KPROF_SPARSE_VERSION && is_finalized)
		reject_version(dump, version);
	return version >= 1 && version <= KPROF_SPARSE_VERSION && length >= KPROF_HEADER_SIZE &&
	       (bytes[KPROF_AT_WORD_SIZE] == 4 || bytes[KPROF_AT_WORD_SIZE] == 8);
}

bool k2p_find_block(struct k2p_dump *dump, u64 *offset, u64 end, struct k2p_block *block)
{
	while (*offset < end) {
		size_t available;
		const u8 *bytes =
			k2p_input_peek(&dump->input, *offset, KPROF_BLOCK_MAX, &available);

		if (is_block(dump, bytes, available)) {
			*block = k2p_decode_block_header(bytes);
			return true;
		}
		const u8 *next = memchr(bytes + 1, (u8)KPROF_BLOCK_MAGIC, available - 1);

		*offset += next ? (size_t)(next - bytes) : available;
	}
	return false;
}

void k2p_reject_newer_version(struct k2p_dump *dump)
{
	size_t available;
	const u8 *bytes = k2p_input_peek(&dump->input, 0, K2P_STABLE_HEADER_SIZE, &available);

	if (available >= K2P_STABLE_HEADER_SIZE && k2p_read_le32(bytes) == KPROF_BLOCK_MAGIC &&
	    bytes[KPROF_AT_VERSION] > KPROF_SPARSE_VERSION)
		reject_version(dump, bytes[KPROF_AT_VERSION]);
}

/* A memory image is large, is mostly other data, and neither starts nor ends with a block. */
bool k2p_is_memory_image(const struct k2p_dump *dump, u64 last_block_end)
{
	u64 size = dump->input.size;

	return size >= 256 << 10 && dump->corruption.bytes > size / 2 &&
	       dump->corruption.listed[0].start == 0 && last_block_end < size;
}
