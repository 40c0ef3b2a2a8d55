/* Inspects the blocks that prof copies to a dump, and builds the block with the command line. */
#include "dump/dump.h"
#include "prof.h"

struct command_block {
	struct k2p_block_buffer blocks;
	struct k2p_block_origin origin;
	struct k2p_string command;
};

size_t get_block_length(const uint8_t *bytes, size_t size)
{
	size_t length = size >= KPROF_HEADER_SIZE ? k2p_decode_block_header(bytes).length : 0;

	return length >= KPROF_HEADER_SIZE && length <= size ? length : 0;
}

unsigned count_block_samples(const uint8_t *block)
{
	return k2p_read_le16(block + KPROF_AT_SAMPLES) - k2p_read_le16(block + KPROF_AT_SKIP);
}

bool has_session_record(const uint8_t *block)
{
	struct k2p_cursor cursor = {block + KPROF_HEADER_SIZE,
				    block + k2p_decode_block_header(block).length, false};

	for (u32 type; (type = k2p_read_byte(&cursor)) >= KPROF_RECORD_SESSION;) {
		(void)k2p_read_payload(&cursor);
		if (cursor.has_error)
			break;
		if (type == KPROF_RECORD_SESSION)
			return true;
	}
	return false;
}

static void encode_command(void *argument)
{
	struct command_block *block = argument;

	k2p_encode_record(&block->blocks, &block->origin,
			  (struct k2p_record_fields){.type = KPROF_RECORD_COMMAND,
						     .strings = {block->command}});
}

/* Returns 0 if there is no memory for the block. */
size_t make_command_block(uint8_t *block, const uint8_t *session_block, char **arguments)
{
	const struct k2p_block header = k2p_decode_block_header(session_block);
	struct k2p_env env = {0};
	size_t size = 0;

	/* `block` is the temporary buffer for the NUL-terminated arguments. */
	for (; *arguments && size < K2P_MAX_STRING_SIZE; arguments++) {
		size_t length = strnlen(*arguments, K2P_MAX_STRING_SIZE - size - 1);

		memcpy(block + size, *arguments, length);
		size += length;
		block[size++] = 0;
	}

	struct command_block result = {
		.blocks.env = &env,
		.origin = {header.session, header.arch, header.word_size},
		.command = {block, size},
	};

	size = k2p_try_job(&env, encode_command, &result) == KPROF2PERF_FAILED
		       ? 0
		       : result.blocks.bytes.count;
	if (size)
		memcpy(block, result.blocks.bytes.items, size);
	k2p_free_all(&env);
	return size;
}
