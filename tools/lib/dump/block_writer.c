/* Appends and finalizes blocks: see block_writer.h. */
#include "block_writer.h"

enum {
	LENGTH_SIZE = 2, /* a varint of this size can encode any length within a block */
};

void k2p_clear_blocks(struct k2p_block_buffer *blocks)
{
	blocks->bytes.count = blocks->last_offset = blocks->samples = 0;
}

void k2p_init_block_header(u8 header[KPROF_HEADER_SIZE], const struct k2p_block_origin *origin,
			   unsigned cpu)
{
	memset(header, 0, KPROF_HEADER_SIZE);
	k2p_write_le(header + KPROF_AT_MAGIC, KPROF_BLOCK_MAGIC, sizeof(u32));
	header[KPROF_AT_VERSION] = KPROF_FORMAT_VERSION;
	k2p_write_le(header + KPROF_AT_CORE, cpu, sizeof(u16));
	k2p_write_le(header + KPROF_AT_SESSION, origin->session, sizeof(u32));
	k2p_write_le(header + KPROF_AT_LENGTH, KPROF_HEADER_SIZE, sizeof(u16));
	header[KPROF_AT_ARCH] = origin->arch;
	header[KPROF_AT_WORD_SIZE] = origin->word_size;
}

/* Extends the last block to the end of the buffer, and writes its length and checksum. */
static void finalize_last_block(struct k2p_block_buffer *blocks)
{
	size_t length = blocks->bytes.count - blocks->last_offset;

	(void)K2P_ARRAY_EXTEND(blocks->env, blocks->bytes, K2P_READ_PADDING);
	blocks->bytes.count -= K2P_READ_PADDING;

	u8 *block = blocks->bytes.items + blocks->last_offset;

	k2p_write_le(block + KPROF_AT_LENGTH, length, sizeof(u16));
	block[KPROF_AT_FLAGS] = KPROF_BLOCK_SEALED;
	k2p_write_le(block + KPROF_AT_CHECKSUM,
		     k2p_compute_crc32c(blocks->env, &blocks->crc, block + KPROF_AT_VERSION,
					length - KPROF_AT_VERSION),
		     sizeof(u32));
}

void k2p_append_block(struct k2p_block_buffer *blocks, const u8 *block, unsigned skip)
{
	blocks->last_offset = blocks->bytes.count;
	k2p_append_bytes(blocks->env, &blocks->bytes, block,
			 k2p_read_le16(block + KPROF_AT_LENGTH));
	k2p_write_le(blocks->bytes.items + blocks->last_offset + KPROF_AT_SKIP, skip, sizeof(u16));
	blocks->samples += k2p_read_le16(block + KPROF_AT_SAMPLES) - skip;
	finalize_last_block(blocks);
}

static bool can_extend_last_block(const struct k2p_block_buffer *blocks, u32 session, size_t size)
{
	if (!blocks->bytes.count)
		return false;
	const u8 *block = blocks->bytes.items + blocks->last_offset;

	return k2p_is_in_bounds(blocks->bytes.count - blocks->last_offset, size, KPROF_BLOCK_MAX) &&
	       k2p_read_le16(block + KPROF_AT_CORE) == KPROF_METADATA_CORE &&
	       k2p_read_le32(block + KPROF_AT_SESSION) == session;
}

void k2p_append_record(struct k2p_block_buffer *blocks, const struct k2p_block_origin *origin,
		       const u8 *record, size_t size)
{
	if (!can_extend_last_block(blocks, origin->session, size)) {
		blocks->last_offset = blocks->bytes.count;
		k2p_init_block_header(
			K2P_ARRAY_EXTEND(blocks->env, blocks->bytes, KPROF_HEADER_SIZE), origin,
			KPROF_METADATA_CORE);
	}
	k2p_append_bytes(blocks->env, &blocks->bytes, record, size);
	finalize_last_block(blocks);
}

static u8 *write_varint(u8 *out, u64 value)
{
	for (; value >= 0x80; value >>= 7)
		*out++ = value | 0x80;
	*out++ = value;
	return out;
}

void k2p_encode_record(struct k2p_block_buffer *blocks, const struct k2p_block_origin *origin,
		       struct k2p_record_fields fields)
{
	u8 record[KPROF_BLOCK_MAX - KPROF_HEADER_SIZE] = {fields.type};
	u8 *payload = record + 1 + LENGTH_SIZE, *out = payload;

	for (size_t i = 0; i < fields.number_count; i++)
		out = write_varint(out, fields.numbers[i]);
	for (size_t i = 0; i < K2P_ARRAY_SIZE(fields.strings) && fields.strings[i].bytes; i++) {
		size_t capacity = record + sizeof(record) - out;

		if (capacity < LENGTH_SIZE)
			break;
		size_t size = k2p_min(fields.strings[i].size, capacity - LENGTH_SIZE);

		out = (u8 *)memcpy(write_varint(out, size), fields.strings[i].bytes, size) + size;
	}
	record[1] = (out - payload) | 0x80;
	record[2] = (out - payload) >> 7;
	k2p_append_record(blocks, origin, record, out - record);
}
