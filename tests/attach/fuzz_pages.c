/*
 * The libFuzzer target for --pull: a crashed kernel's memory may contain anything. The input is two
 * states of target memory, with the debug descriptor at address 0, which are polled in turn.
 */
#include "pull/pages.h"

#include <stdlib.h>

static const u8 *state;
static size_t state_size;

static size_t read_memory(struct k2p_target *, size_t, u64 address, void *bytes, size_t size)
{
	if (address >= state_size)
		return 0;
	size = k2p_min(size, state_size - address);
	memcpy(bytes, state + address, size);
	return size;
}

static void discard_message(void *, enum kprof2perf_level, const char *)
{
}

/* The output must be a sequence of complete blocks, with the reported number of samples. */
static void check_blocks(const struct k2p_block_buffer *blocks)
{
	u64 samples = 0;

	for (size_t offset = 0; offset < blocks->bytes.count;) {
		struct k2p_block block = k2p_decode_block_header(blocks->bytes.items + offset);

		offset += block.length;
		samples += block.samples - block.skip;
		if (!block.is_finalized || block.length < KPROF_HEADER_SIZE ||
		    block.length > KPROF_BLOCK_MAX || offset > blocks->bytes.count ||
		    block.skip > block.samples)
			abort();
	}
	if (samples != blocks->samples)
		abort();
}

static void poll_target_twice(void *argument)
{
	struct kernel_memory *memory = argument;
	struct k2p_block_buffer trailer = {.env = memory->target->env};

	for (int i = 0; i < 2 && memory_read_descriptor(memory, 0); i++, state += state_size)
		memory_merge_new_blocks(memory);
	write_merged_trailer(memory->merger, &trailer);
	check_blocks(memory->merger->body);
	check_blocks(&trailer);
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	static const struct k2p_target_operations operations = {.read_memory = read_memory};
	struct k2p_env env = {.log = discard_message};
	struct k2p_target target = {.operations = &operations, .env = &env, .word_size = 4};
	struct k2p_block_buffer body = {.env = &env};
	struct merger merger = {.body = &body};
	struct kernel_memory memory = {.target = &target, .merger = &merger};

	state = data;
	state_size = size / 2;
	k2p_try_job(&env, poll_target_twice, &memory);
	k2p_free_all(&env);
	return 0;
}
