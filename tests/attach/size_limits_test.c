/* Sizes that overflow must fail the call or be truncated, and never wrap around. */
#include "dump/dump.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

static void assert_job_fails(void (*job)(void *env))
{
	struct k2p_env env = {};

	assert_int_equal(k2p_try_job(&env, job, &env), KPROF2PERF_FAILED);
	k2p_free_all(&env);
}

static void allocate_maximum_size(void *env)
{
	k2p_free_memory(k2p_alloc_memory(env, SIZE_MAX));
}

static void resize_to_maximum_size(void *env)
{
	k2p_free_memory(k2p_resize_memory(env, k2p_alloc_memory(env, 1), SIZE_MAX));
}

static void allocate_overflowing_array(void *env)
{
	k2p_free_memory(k2p_alloc_array(env, 1ULL << 61, sizeof(u64)));
}

static void extend_by_overflowing_count(void *env)
{
	K2P_ARRAY(u64) array = {};

	(void)K2P_ARRAY_EXTEND(env, array, SIZE_MAX / sizeof(u64) + 1);
}

static void test_allocation_fails_if_its_size_overflows(void **)
{
	assert_job_fails(allocate_maximum_size);
	assert_job_fails(resize_to_maximum_size);
	assert_job_fails(allocate_overflowing_array);
	assert_job_fails(extend_by_overflowing_count);
}

static void test_block_writer_truncates_a_string_to_one_block(void **)
{
	static const u8 text[2 * KPROF_BLOCK_MAX] = {'x'};
	static struct k2p_decoder decoder;
	struct k2p_env env = {};
	struct k2p_block_buffer blocks = {.env = &env};
	const struct k2p_block_origin origin = {1, KPROF_ARCH_X86_64, 8};

	k2p_encode_record(&blocks, &origin,
			  (struct k2p_record_fields){.type = KPROF_RECORD_COMMAND,
						     .strings = {{text, sizeof(text)}}});
	const struct k2p_block block = k2p_decode_block_header(blocks.bytes.items);

	assert_int_equal(block.length, KPROF_BLOCK_MAX);
	k2p_decoder_start(&decoder, &block);
	assert_int_equal(k2p_decode_record(&decoder), K2P_BLOCK_METADATA);
	assert_int_equal(decoder.metadata.text.size, K2P_MAX_STRING_SIZE);
	assert_memory_equal(decoder.metadata.text.bytes, text, K2P_MAX_STRING_SIZE);
	assert_int_equal(k2p_decode_record(&decoder), K2P_BLOCK_END);
	k2p_free_all(&env);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_allocation_fails_if_its_size_overflows),
		cmocka_unit_test(test_block_writer_truncates_a_string_to_one_block),
	};

	return cmocka_run_group_tests(tests, nullptr, nullptr);
}
