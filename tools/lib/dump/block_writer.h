/* Builds the finalized blocks of docs/format.md in memory, for every tool that writes a dump. */
#ifndef K2P_BLOCK_WRITER_H
#define K2P_BLOCK_WRITER_H

#include "records.h"

/* The longest string that fits in a block as the only field of a record. */
#define K2P_MAX_STRING_SIZE (KPROF_BLOCK_MAX - KPROF_HEADER_SIZE - 5)

/* The header fields that all blocks of a session share. */
struct k2p_block_origin {
	u32 session;
	u8 arch, word_size;
};

/*
 * A sequence of complete blocks, followed by K2P_READ_PADDING readable bytes. Set `env`, and zero
 * the rest.
 */
struct k2p_block_buffer {
	struct k2p_env *env;
	struct k2p_crc crc;
	k2p_bytes bytes;
	size_t last_offset; /* of the last block */
	u64 samples;
};

/* A metadata record to encode: `numbers`, and then each of `strings` whose bytes are not NULL. */
struct k2p_record_fields {
	enum kprof_record_type type;
	const u64 *numbers;
	size_t number_count;
	struct k2p_string strings[2];
};

/* Initializes the `numbers` and `number_count` of a k2p_record_fields. */
#define K2P_INIT_NUMBERS(...)                                                                      \
	.numbers = (const u64[]){__VA_ARGS__},                                                     \
	.number_count = sizeof((u64[]){__VA_ARGS__}) / sizeof(u64)

static inline struct k2p_string k2p_make_string(const char *text)
{
	return (struct k2p_string){(const u8 *)text, strlen(text)};
}

/* Writes the header of an empty block. */
void k2p_init_block_header(u8 header[KPROF_HEADER_SIZE], const struct k2p_block_origin *origin,
			   unsigned cpu);
void k2p_clear_blocks(struct k2p_block_buffer *blocks);
/* Appends `block`, whose header has its length, sets its `skip`, and finalizes it. */
void k2p_append_block(struct k2p_block_buffer *blocks, const u8 *block, unsigned skip);
/* Appends an encoded metadata record: to the last block if it fits, and otherwise to a new one. */
void k2p_append_record(struct k2p_block_buffer *blocks, const struct k2p_block_origin *origin,
		       const u8 *record, size_t size);
/* Encodes and appends a metadata record. Strings are truncated to fit in one block. */
void k2p_encode_record(struct k2p_block_buffer *blocks, const struct k2p_block_origin *origin,
		       struct k2p_record_fields fields);

#endif
