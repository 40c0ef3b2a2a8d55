/* Tests what the command line cannot reach: table-driven CRC, progress and allocation failures. */
#include "base/base.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t size);

static long allocations_left = -1;
static char last_message[2048], input_path[64];
static uint64_t progress_done, progress_total;

void *__wrap_calloc(size_t count, size_t size)
{
	return allocations_left-- ? __real_calloc(count, size) : NULL;
}

void *__wrap_realloc(void *memory, size_t size)
{
	return allocations_left-- ? __real_realloc(memory, size) : NULL;
}

static void save_message(void *context, enum kprof2perf_level level, const char *line)
{
	(void)context, (void)level;
	snprintf(last_message, sizeof(last_message), "%s", line);
}

static void save_progress(void *context, uint64_t done, uint64_t total)
{
	(void)context;
	assert_true(done >= progress_done && done <= total);
	progress_done = done;
	progress_total = total;
}

/* An Akaros dump in layout A, with one kernel stack repeated `samples` times. */
static int make_dump(unsigned samples)
{
	static const u8 record[] = {1, 20, [2] = 1, [12] = 1, [17] = 0xc0, 0xff, 0xff, 0xff, 0xff};
	FILE *file = tmpfile();

	if (!file)
		abort();
	while (samples--)
		assert_int_equal(fwrite(record, sizeof(record), 1, file), 1);
	int fd = dup(fileno(file));

	assert_int_equal(fclose(file), 0);
	snprintf(input_path, sizeof(input_path), "/proc/self/fd/%d", fd);
	return fd;
}

static void test_crc32c_table_matches_hardware(void **state)
{
	struct k2p_env env = {0};
	struct k2p_crc fastest = {0}, table = {0};
	u8 bytes[100];

	(void)state;
	k2p_crc_use_table(&env, &table);
	assert_int_equal(k2p_compute_crc32c(&env, &table, "123456789", 9), 0xe3069283);
	for (size_t size = 0; size < sizeof(bytes); size++) {
		bytes[size] = size * 151;
		assert_int_equal(k2p_compute_crc32c(&env, &table, bytes + 1, size),
				 k2p_compute_crc32c(&env, &fastest, bytes + 1, size));
	}
	k2p_free_all(&env);
}

static void test_progress_increases_to_total(void **state)
{
	const struct kprof2perf_options options = {
		.input = input_path, .format = KPROF2PERF_NO_OUTPUT, .progress = save_progress};
	int fd = make_dump(50000);

	(void)state;
	assert_int_equal(kprof2perf_convert(&options, NULL), KPROF2PERF_CLEAN);
	assert_true(progress_total && progress_done == progress_total);
	close(fd);
}

/* LeakSanitizer checks that nothing leaks. */
static void test_convert_reports_each_allocation_failure(void **state)
{
	struct kprof2perf_options options = {
		.input = input_path, .output = "/dev/null", .no_cache = true, .log = save_message};
	int fd = make_dump(10);

	(void)state;
	for (; options.format < KPROF2PERF_NO_OUTPUT; options.format++) {
		struct kprof2perf_result result;
		long allowed = 0;

		for (; allocations_left = allowed, kprof2perf_convert(&options, &result); allowed++)
			assert_non_null(strstr(last_message, "out of memory"));
		allocations_left = -1;
		assert_true(allowed > 10);
		assert_int_equal(result.samples, 10);
	}
	close(fd);
}

static void test_convert_fd_rejects_unusable_descriptors(void **state)
{
	int dump = make_dump(10), pipe_fds[2], unreadable = open(input_path, O_WRONLY);

	(void)state;
	assert_int_equal(pipe(pipe_fds), 0);
	const struct {
		int dump, out;
		const char *expected_message;
	} cases[] = {
		{pipe_fds[0], dump, "cannot read the dump"},
		{unreadable, dump, "cannot read the dump"},
		{dump, pipe_fds[1], "cannot write perf.data"},
	};

	for (size_t i = 0; i < K2P_ARRAY_SIZE(cases); i++) {
		assert_int_equal(kprof2perf_convert_fd(cases[i].dump, cases[i].out, save_message,
						       NULL, NULL),
				 KPROF2PERF_FAILED);
		assert_non_null(strstr(last_message, cases[i].expected_message));
	}
}

static void test_convert_rejects_invalid_format(void **state)
{
	const struct kprof2perf_options options = {
		.input = "/dev/null", .format = KPROF2PERF_NO_OUTPUT + 1, .log = save_message};

	(void)state;
	assert_int_equal(kprof2perf_convert(&options, NULL), KPROF2PERF_FAILED);
	assert_non_null(strstr(last_message, "invalid options->format 4"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_crc32c_table_matches_hardware),
		cmocka_unit_test(test_progress_increases_to_total),
		cmocka_unit_test(test_convert_reports_each_allocation_failure),
		cmocka_unit_test(test_convert_rejects_invalid_format),
		cmocka_unit_test(test_convert_fd_rejects_unusable_descriptors),
	};

	return cmocka_run_group_tests_name("kprof2perf library", tests, NULL, NULL);
}
