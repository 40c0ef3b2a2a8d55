/* The rings, the queue and its readers, and the counts of lost samples. */
#include "fixture.h"

/* More samples than a 1 MiB queue holds. */
#define OVERFLOW_SAMPLES 70000

TEST(test_kpdata_read_consumes_nothing_and_sessions_append)
{
	uint64_t serial = 0;

	run_kpctl_commands("start");
	run_ticks(&serial, 3000, 100);
	expect_serials(read_dump("kpdata"), 0, 3000);
	run_kpctl_commands("stop; start");
	run_ticks(&serial, 500, 0);

	struct dump dump = read_dump("kpdata");

	/* The running session must not appear before the one that it follows. */
	assert_int_equal(dump.records[0].session, dump.samples[0].session);
	expect_serials(dump, 0, 3500);
	run_kpctl_commands("stop");
	expect_serials(read_dump("kpdata"), 0, 3500);
	expect_serials(read_dump("kpdata"), 0, 3500);
	assert_int_equal(read_kpstat_value("kept"), 3500);
	assert_int_equal(read_kpstat_value("session_kept"), 500);
}

TEST(test_flush_and_resize_neither_lose_nor_duplicate_samples)
{
	uint64_t serial = 0;

	run_kpctl_commands("start");
	for (int i = 0; i < 60; i++) {
		run_ticks(&serial, 70, 0);
		run_kpctl_commands(i % 3   ? "flush"
				   : i & 1 ? "prof_cpubufsz 16"
					   : "prof_cpubufsz 100");
	}
	run_kpctl_commands("stop");
	expect_serials(read_dump("kppipe"), 0, serial);
}

TEST(test_full_ring_counts_losses_and_recovers)
{
	uint64_t serial = 0;

	run_kpctl_commands("prof_cpubufsz 16; reserve 0; start");
	run_ticks(&serial, 5000, 0);

	uint64_t lost = read_kpstat_value("lost_ring_full");

	run_ticks(&serial, 5000, 50);
	run_kpctl_commands("stop");

	struct dump dump = read_dump("kpdata");

	assert_in_range(lost, 4000, 4900);
	assert_int_equal(dump.lost[KPROF_LOST_RING_FULL], lost);
	assert_int_equal(dump.sample_count, 10000 - lost);
	assert_int_equal(get_sample_serial(&dump.samples[dump.sample_count - 5000]), 5000);
	free_dump(&dump);
}

TEST(test_full_queue_counts_losses_and_stop_adds_none)
{
	uint64_t serial = 0;

	run_kpctl_commands("prof_qlimit 1024; reserve 0; start");
	run_ticks(&serial, OVERFLOW_SAMPLES, 100);

	uint64_t lost = read_kpstat_value("lost_queue_full");

	assert_in_range(read_kpstat_value("memory"), 1024 << 10, 1600 << 10);
	run_ticks(&serial, 1000, 0);
	run_kpctl_commands("stop");

	struct dump dump = read_dump("kpdata");

	assert_true(lost > 0);
	assert_int_equal(read_kpstat_value("lost"), lost);
	assert_int_equal(dump.taken, serial);
	assert_int_equal(dump.sample_count, serial - lost);
	assert_int_equal(get_sample_serial(&dump.samples[dump.sample_count - 1]), serial - 1);
	free_dump(&dump);
	assert_contains(expect_write_error("kpctl", "start"), "save kpdata, then clear");
	run_kpctl_commands("clear; start");
	run_ticks(&serial, 100, 0);
	expect_serials(read_dump("kpdata"), serial - 100, 100);
}

/* `stream` is what has been read so far. */
static struct dump stop_and_drain_pipe(struct kprof_file *pipe, struct bytes stream)
{
	run_kpctl_commands("stop");

	struct bytes rest = read_to_end(pipe);

	append_bytes(&stream, rest.data, rest.length);
	free(rest.data);
	kprof_file_close(pipe);
	return decode_dump(stream);
}

TEST(test_overflow_and_clear_preserve_partly_read_block)
{
	struct kprof_file *pipe = open_file("kppipe", KPROF_READ);
	struct bytes stream = {0};
	uint64_t serial = 0;
	char buffer[1500];

	run_kpctl_commands("prof_qlimit 1024; start");
	run_ticks(&serial, 1000, 100);
	append_bytes(&stream, buffer, kprof_file_read(pipe, buffer, sizeof buffer, NULL));
	run_ticks(&serial, OVERFLOW_SAMPLES, 100);
	run_kpctl_commands("clear");
	run_ticks(&serial, 10, 0);

	struct dump dump = stop_and_drain_pipe(pipe, stream);

	assert_int_equal(dump.kept, 10);
	assert_in_range(dump.sample_count, 11, 500);
	free_dump(&dump);
}

TEST(test_second_reader_gets_valid_dump_of_remaining_samples)
{
	struct kprof_file *pipe = open_file("kppipe", KPROF_READ);
	uint64_t serial = 0;
	char buffer[10000];

	run_kpctl_commands("start");
	run_ticks(&serial, 2000, 100);
	assert_int_equal(kprof_file_read(pipe, buffer, sizeof buffer, NULL), sizeof buffer);
	kprof_file_close(pipe);

	struct dump dump = read_dump("kpdata");
	uint64_t omitted = dump.omitted;

	assert_in_range(omitted, 1, 1000);
	expect_serials(dump, omitted, 2000 - omitted);
	pipe = open_file("kppipe", KPROF_READ);
	run_kpctl_commands("stop");
	expect_serials(decode_dump(read_to_end(pipe)), omitted, 2000 - omitted);
	kprof_file_close(pipe);
	assert_int_equal(read_kpstat_value("kept"), 2000);
}

static void run_short_session(void)
{
	uint64_t serial = 0;

	run_kpctl_commands("start");
	run_ticks(&serial, 5, 0);
	run_kpctl_commands("stop");
}

TEST(test_closing_pipe_requeues_partly_read_block)
{
	struct kprof_file *pipe = open_file("kppipe", KPROF_READ);
	char byte;

	run_short_session();
	assert_int_equal(kprof_file_read(pipe, &byte, 1, NULL), 1);
	kprof_file_close(pipe);
	expect_serials(read_dump("kppipe"), 0, 5);
}

TEST(test_kppipe_blocks_until_session_and_allows_one_reader)
{
	struct kprof_file *pipe = open_file("kppipe", KPROF_READ), *second;
	char byte;

	assert_int_equal(kprof_file_open(&second, "kppipe", KPROF_READ | KPROF_PRIVILEGED, NULL),
			 KPROF_BUSY);
	assert_int_equal(kprof_read(&byte, 1, NULL), KPROF_BUSY);
	assert_contains(expect_write_error("kpctl", "mode overwrite; start"), "kppipe is open");
	fake.sleep_interrupted = true;
	assert_int_equal(kprof_file_read(pipe, &byte, 1, NULL), KPROF_INTERRUPTED);
	fake.sleep_interrupted = false;
	fake.on_sleep = run_short_session;
	expect_serials(decode_dump(read_to_end(pipe)), 0, 5);
	kprof_file_close(pipe);
	run_kpctl_commands("mode overwrite");
	assert_int_equal(kprof_read(&byte, 1, NULL), KPROF_BUSY);
}

TEST(test_kprof_read_supports_single_byte_reads)
{
	struct bytes stream = {0};
	uint64_t serial = 0;
	char byte;
	long count;

	run_kpctl_commands("start");
	run_ticks(&serial, 700, 0);
	while ((count = kprof_read(&byte, 1, NULL)) == 1)
		append_bytes(&stream, &byte, 1);
	assert_int_equal(count, KPROF_AGAIN);
	kprof_stop();
	while ((count = kprof_read(&byte, 1, NULL)) == 1)
		append_bytes(&stream, &byte, 1);
	assert_int_equal(count, 0);
	expect_serials(decode_dump(stream), 0, 700);
	run_short_session();
	assert_int_equal(kprof_read(&byte, 1, NULL), 1);
}

TEST(test_owned_session_preserves_earlier_data)
{
	struct kprof_file *owner = open_file("kpctl", KPROF_WRITE);
	uint64_t serial = 5;

	run_short_session();
	kprof_file_write(owner, "start owned", 11, NULL);
	run_ticks(&serial, 20, 0);
	kprof_file_write(owner, "stop", 4, NULL);
	expect_serials(read_dump("kpdata"), 0, 25);
	expect_serials(read_dump("kppipe"), 5, 20);
	kprof_file_close(owner);
	expect_serials(read_dump("kpdata"), 0, 5);
	assert_int_equal(read_kpstat_value("kept"), 25);
	assert_int_equal(read_kpstat_value("session_kept"), 20);
}

TEST(test_only_owner_clears_owned_session)
{
	struct kprof_file *owner = open_file("kpctl", KPROF_WRITE);
	uint64_t serial = 0;

	kprof_file_write(owner, "start owned", 11, NULL);
	run_ticks(&serial, 20, 0);
	assert_contains(expect_write_error("kpctl", "stop; clear"), "owner still has kpctl open");
	assert_int_equal(kprof_command("clear", 5, NULL), KPROF_BUSY);
	kprof_clear();
	run_ticks(&serial, 10, 0);
	kprof_file_write(owner, "stop", 4, NULL);
	assert_int_equal(kprof_command("clear", 5, NULL), KPROF_BUSY);
	expect_serials(read_dump("kpdata"), 0, 30);
	assert_int_equal(kprof_file_write(owner, "clear", 5, NULL), 5);
	assert_int_equal(read_kpstat_value("kept"), 0);
	kprof_file_close(owner);
	run_kpctl_commands("clear");
}

TEST(test_killed_recorder_discards_its_data_in_either_close_order)
{
	run_short_session();
	for (int first = 0; first < 2; first++) {
		struct kprof_file *files[] = {open_file("kpctl", KPROF_WRITE), NULL};
		uint64_t serial = 5;
		char buffer[100];

		kprof_file_write(files[0], "start owned", 11, NULL);
		files[1] = open_file("kppipe", KPROF_READ);
		run_ticks(&serial, 3000, 100);
		assert_int_equal(kprof_file_read(files[1], buffer, sizeof buffer, NULL),
				 sizeof buffer);
		kprof_file_close(files[first]);
		kprof_file_close(files[!first]);
		expect_serials(read_dump("kpdata"), 0, 5);
	}
}

TEST(test_reader_gets_complete_session_after_owner_closes)
{
	struct kprof_file *owner = open_file("kpctl", KPROF_WRITE);
	uint64_t serial = 5;

	run_short_session();
	kprof_file_write(owner, "start owned", 11, NULL);

	struct kprof_file *pipe = open_file("kppipe", KPROF_READ);

	run_ticks(&serial, 3000, 100);
	kprof_file_close(owner);
	expect_serials(decode_dump(read_to_end(pipe)), 5, 3000);
	kprof_file_close(pipe);
	expect_serials(read_dump("kpdata"), 0, 5);
}

TEST(test_8_mb_reserve_buffers_60000_samples_without_polling)
{
	uint64_t serial = 0;

	run_kpctl_commands("prof_qlimit 1024; reserve 8192; start");
	run_ticks(&serial, 60000, 0);
	assert_int_equal(read_kpstat_value("lost"), 0);
	run_kpctl_commands("stop");
	expect_serials(read_dump("kpdata"), 0, 60000);
}

TEST(test_rejected_write_has_no_side_effects)
{
	struct kprof_file *file = open_file("kpctl", KPROF_WRITE);
	uint64_t serial = 5;

	run_short_session();
	assert_contains(expect_write_error("kpctl", "depth 9; clear; pid 9999; start"),
			"no process");
	fake.allocations_left = 0;
	assert_int_equal(kprof_file_write(file, "depth 9; clear; start", 21, NULL),
			 KPROF_NO_MEMORY);
	fake.allocations_left = -1;
	assert_string_equal(read_file_text("kpctl"), default_settings);
	run_kpctl_commands("reserve 0; start");
	run_ticks(&serial, 5, 0);
	assert_contains(expect_write_error("kpctl", "stop; clear; pid 9999; start"), "no process");
	fake.allocations_left = 0;
	assert_int_equal(kprof_file_write(file, "clear; prof_cpubufsz 1024", 25, NULL),
			 KPROF_NO_MEMORY);
	fake.allocations_left = -1;
	assert_true(fake.session_running);
	expect_serials(read_dump("kpdata"), 0, 10);
	kprof_file_close(file);
}

TEST(test_snapshots_survive_clear_and_are_limited_to_four)
{
	struct kprof_file *files[5];

	run_short_session();
	for (int i = 0; i < 5; i++)
		assert_int_equal(
			kprof_file_open(&files[i], "kpdata", KPROF_READ | KPROF_PRIVILEGED, NULL),
			i < 4 ? KPROF_OK : KPROF_BUSY);
	kprof_clear();
	expect_serials(decode_dump(read_to_end(files[0])), 0, 5);
	for (int i = 0; i < 4; i++)
		kprof_file_close(files[i]);
}

TEST(test_overwrite_mode_keeps_newest_samples_in_fixed_memory)
{
	uint64_t serial = 0;

	run_kpctl_commands("mode overwrite; prof_qlimit 1024; start");
	run_ticks(&serial, OVERFLOW_SAMPLES, 100);

	uint64_t memory = read_kpstat_value("memory");

	run_ticks(&serial, 2 * OVERFLOW_SAMPLES, 100);
	assert_int_equal(read_kpstat_value("memory"), memory);
	assert_int_equal(read_kpstat_value("lost_overwritten") + read_kpstat_value("kept"), serial);
	assert_true(read_kpstat_value("kept") > 20000);
	expect_serials(read_dump("kpdata"), read_kpstat_value("lost"), read_kpstat_value("kept"));
}

TEST(test_undrained_ring_overwrites_oldest_block)
{
	uint64_t serial = 0;

	run_kpctl_commands("mode overwrite; prof_cpubufsz 16; reserve 0; start");
	run_ticks(&serial, 5000, 0);
	run_kpctl_commands("stop");
	assert_in_range(read_kpstat_value("kept"), 200, 1000);
	assert_int_equal(read_kpstat_value("lost_overwritten") + read_kpstat_value("kept"), 5000);
	expect_serials(read_dump("kpdata"), read_kpstat_value("lost"), read_kpstat_value("kept"));
}

TEST(test_session_header_is_first_periodic_and_last)
{
	uint64_t serial = 0, last = 0;

	run_kpctl_commands("start");
	run_ticks(&serial, 2 * OVERFLOW_SAMPLES, 100);
	run_kpctl_commands("stop");

	struct dump dump = read_dump("kppipe");

	assert_int_equal(dump.records[0].type, KPROF_RECORD_SESSION);
	assert_int_equal(dump.records[0].numbers[6], (uintptr_t)kprof_init);
	for (size_t i = 0; i < dump.record_count; i++) {
		if (dump.records[i].type == KPROF_RECORD_SESSION) {
			assert_in_range(dump.records[i].samples_before - last, 0, OVERFLOW_SAMPLES);
			last = dump.records[i].samples_before;
		}
	}
	assert_int_equal(last, serial);
	free_dump(&dump);
}

TEST(test_incremental_console_dump_does_not_block_session)
{
	uint64_t serial = 0;

	run_kpctl_commands("start");
	run_ticks(&serial, 600, 0);
	assert_int_equal(kprof_dump_console(3, NULL), 1);
	run_ticks(&serial, 600, 0);
	run_kpctl_commands("stop; clear");
	while (kprof_dump_console(1, NULL) == 1)
		continue;
	expect_serials(decode_dump(decode_console_log((char *)fake.console.data)), 0, 600);
	fake.console.length = 0;
	run_short_session();
	write_file("kpctl", "dump console");
	expect_serials(decode_dump(decode_console_log((char *)fake.console.data)), 0, 5);
}

TEST(test_profiler_recovers_from_each_allocation_failure)
{
	static const char *const steps[] = {"start", "prof_cpubufsz 32", "dump console", "flush"};
	struct kprof_error error;
	struct kprof_file *file;
	bool failed = true;

	for (long allowed = 0; failed; allowed++) {
		uint64_t serial = 0;

		fake.allocations_left = allowed;
		for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
			if (kprof_command(steps[i], strlen(steps[i]), &error) < 0)
				assert_contains(error.text, "not enough memory");
			run_ticks(&serial, 300, 100);
		}
		for (unsigned i = 0; kprof_file_info(i); i++) {
			const char *name = kprof_file_info(i)->name;
			long status =
				kprof_file_open(&file, name, KPROF_READ | KPROF_PRIVILEGED, &error);

			fake.sleep_interrupted = true;
			if (file) {
				status = kprof_file_read(file, error.text, 0, &error);
				kprof_file_close(file);
			}
			if (status < 0 && status != KPROF_DENIED)
				assert_contains(error.text, "not enough memory");
		}

		bool ran = fake.session_running;

		kprof_stop();
		failed = !fake.allocations_left;
		fake.allocations_left = -1;

		struct dump dump = read_dump("kpdata");

		assert_int_equal(dump.taken, ran ? serial : 0);
		assert_int_equal(dump.sample_count, dump.kept);
		assert_int_equal(find_record(&dump, KPROF_RECORD_END, NULL) != NULL, ran);
		free_dump(&dump);
		reset_profiler(NULL);
		run_short_session();
		expect_serials(read_dump("kpdata"), 0, 5);
		run_kpctl_commands("clear");
	}
}

/* The model: each serial is sampled once, and is either in the stream or counted as lost. */
TEST(test_random_operations_match_reference_model)
{
	static const char *const commands[] = {
		"flush", "stop; start",	   "prof_cpubufsz 16", "prof_cpubufsz 24",
		"start", "timer period 77"};

	for (uint64_t round = 0; round < 12; round++) {
		struct kprof_file *pipe = open_file("kppipe", KPROF_READ);
		struct bytes stream = {0};
		uint64_t seed = round, serial = 0, next[2] = {0};
		char buffer[9000];

		run_kpctl_commands(round & 1 ? "clear; reserve 0; start"
					     : "clear; reserve 16; start");
		fake.sleep_interrupted = true;
		for (int step = 0; step < 150; step++) {
			fake.cpu = generate_random_below(&seed, 2);
			run_ticks(&serial, generate_random_below(&seed, step % 10 ? 100 : 1500), 0);
			if (generate_random_below(&seed, 3) == 0)
				run_kpctl_commands(commands[generate_random_below(
					&seed, ARRAY_SIZE(commands))]);

			long count = step % 4 ? 0
					      : kprof_file_read(pipe, buffer,
								generate_random_below(&seed, 9000),
								NULL);

			append_bytes(&stream, buffer, count > 0 ? count : 0);
		}

		struct dump dump = stop_and_drain_pipe(pipe, stream);

		assert_int_equal(dump.taken, serial);
		assert_int_equal(dump.sample_count, dump.kept);
		for (size_t i = 0; i < dump.sample_count; i++) {
			assert_true(get_sample_serial(&dump.samples[i]) >=
				    next[dump.samples[i].cpu]);
			next[dump.samples[i].cpu] = get_sample_serial(&dump.samples[i]) + 1;
		}
		free_dump(&dump);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(test_kpdata_read_consumes_nothing_and_sessions_append),
		CASE(test_flush_and_resize_neither_lose_nor_duplicate_samples),
		CASE(test_full_ring_counts_losses_and_recovers),
		CASE(test_full_queue_counts_losses_and_stop_adds_none),
		CASE(test_overflow_and_clear_preserve_partly_read_block),
		CASE(test_second_reader_gets_valid_dump_of_remaining_samples),
		CASE(test_closing_pipe_requeues_partly_read_block),
		CASE(test_kppipe_blocks_until_session_and_allows_one_reader),
		CASE(test_kprof_read_supports_single_byte_reads),
		CASE(test_owned_session_preserves_earlier_data),
		CASE(test_only_owner_clears_owned_session),
		CASE(test_killed_recorder_discards_its_data_in_either_close_order),
		CASE(test_reader_gets_complete_session_after_owner_closes),
		CASE(test_8_mb_reserve_buffers_60000_samples_without_polling),
		CASE(test_rejected_write_has_no_side_effects),
		CASE(test_snapshots_survive_clear_and_are_limited_to_four),
		CASE(test_overwrite_mode_keeps_newest_samples_in_fixed_memory),
		CASE(test_undrained_ring_overwrites_oldest_block),
		CASE(test_session_header_is_first_periodic_and_last),
		CASE(test_incremental_console_dump_does_not_block_session),
		CASE(test_profiler_recovers_from_each_allocation_failure),
		CASE(test_random_operations_match_reference_model),
	};

	return cmocka_run_group_tests(tests, start_profiler, NULL);
}
