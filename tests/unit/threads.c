/* Runs the profiler on real threads and signals, with the POSIX port, under the sanitizers. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

#include "../../examples/posix/posix_port.h"
#include "helpers.h"

#define TEST_CPU_COUNT 3

static atomic_bool finished;
static atomic_ulong ticks_done;
static pthread_t workers[TEST_CPU_COUNT + 2];
static int worker_count;

/* The trace log's backtraces are not used here. */
void kprof_port_this_context(struct kprof_context *context)
{
	(void)context;
}

static void spawn_worker(void *(*routine)(void *), uintptr_t argument)
{
	finished = false;
	assert_or_abort(!pthread_create(&workers[worker_count++], NULL, routine, (void *)argument));
}

static void join_workers(void)
{
	finished = true;
	while (worker_count)
		pthread_join(workers[--worker_count], NULL);
}

static void expect_no_memory_after_clear(void)
{
	run_kpctl_commands("stop; clear; mode drop; timer period 1000");
	assert_int_equal(read_kpstat_value("memory"), 0);
}

/*
 * Samples explicitly while the port's timer signal also samples, sometimes nested in these calls.
 */
static void *sample_and_emit_sideband(void *cpu)
{
	assert_or_abort(!posix_port_register_thread((uintptr_t)cpu));
	for (uint64_t serial = 0; !finished; serial++) {
		record_serial_sample(serial & 0xfffff);
		if (serial % 64 == 0) {
			kprof_announce_process(serial >> 6, "churn");
			kprof_announce_exit(serial >> 6, serial >> 6);
		}
		if (serial % 256 == 0)
			sched_yield();
		atomic_fetch_add_explicit(&ticks_done, 1, memory_order_relaxed);
	}
	posix_port_unregister_thread();
	return NULL;
}

/* Samples of the timer signal have pid 0. */
static size_t check_and_count_serials(const struct dump *dump)
{
	size_t count = 0;

	for (size_t i = 0; i < dump->sample_count; i++)
		count += dump->samples[i].pid && get_sample_serial(&dump->samples[i]) + 1;
	return count;
}

static void *read_random_files(void *seed_argument)
{
	for (uint64_t seed = (uintptr_t)seed_argument; !finished; sched_yield()) {
		const char *name = generate_random_below(&seed, 2) ? "kpdata" : "kpstat";
		struct kprof_file *file = open_file(name, KPROF_READ);
		char buffer[3000];

		assert_or_abort(kprof_file_read(file, buffer,
						generate_random_below(&seed, sizeof buffer),
						NULL) >= 0);
		kprof_file_close(file);
	}
	return NULL;
}

TEST(test_concurrent_commands_cause_no_use_after_free)
{
	static const char *const commands[] = {
		"start",
		"start",
		"stop",
		"flush",
		"clear",
		"prof_cpubufsz 16",
		"prof_cpubufsz 32",
		"stop; clear; mode overwrite; start",
		"stop; clear; mode drop; start",
	};
	uint64_t seed = 1;

	run_kpctl_commands("timer period 50");
	for (uintptr_t cpu = 0; cpu < TEST_CPU_COUNT; cpu++)
		spawn_worker(sample_and_emit_sideband, cpu);
	spawn_worker(read_random_files, 1);
	for (int step = 0; step < 500; step++) {
		run_kpctl_commands(commands[generate_random_below(&seed, ARRAY_SIZE(commands))]);
		for (unsigned long until = ticks_done + 50; ticks_done < until;)
			sched_yield();
		if (step % 20)
			continue;

		struct dump dump = read_dump("kpdata");

		assert_int_equal(dump.sample_count, dump.kept);
		check_and_count_serials(&dump);
		free_dump(&dump);
	}
	join_workers();
	expect_no_memory_after_clear();
}

static void *record_fixed_sample_count(void *cpu)
{
	assert_or_abort(!posix_port_register_thread((uintptr_t)cpu));
	for (uint64_t serial = 0; serial < 30000; serial++) {
		record_serial_sample(serial);
		if (serial % 512 == 0)
			sched_yield();
	}
	posix_port_unregister_thread();
	ticks_done++;
	return NULL;
}

TEST(test_concurrent_drain_and_resize_account_for_all_samples)
{
	for (int overwrite = 0; overwrite < 2; overwrite++) {
		/* The period is so long that almost all samples are the explicit ones. */
		run_kpctl_commands(overwrite ? "mode overwrite" : "mode drop");
		run_kpctl_commands(
			"timer period 10000000; jitter off; prof_cpubufsz 16; reserve 16; start");
		ticks_done = 0;
		for (uintptr_t cpu = 0; cpu < TEST_CPU_COUNT; cpu++)
			spawn_worker(record_fixed_sample_count, cpu);
		for (int step = 0; ticks_done < TEST_CPU_COUNT; step++, sched_yield())
			run_kpctl_commands(step % 8   ? "flush"
					   : step & 8 ? "prof_cpubufsz 20"
						      : "prof_cpubufsz 16");
		join_workers();
		run_kpctl_commands("stop");

		struct dump dump = read_dump("kpdata");
		size_t by_timer = dump.sample_count - check_and_count_serials(&dump);

		assert_int_equal(dump.sample_count, dump.kept);
		assert_in_range(dump.taken - by_timer, TEST_CPU_COUNT * 30000,
				TEST_CPU_COUNT * 30000 + by_timer);
		free_dump(&dump);
		expect_no_memory_after_clear();
	}
}

static void *read_stream(void *stream)
{
	*(struct bytes *)stream = read_file("kppipe");
	return NULL;
}

TEST(test_stream_is_complete_during_concurrent_sampling)
{
	struct bytes stream;
	pthread_t reader;

	run_kpctl_commands("timer period 50; start");
	assert_or_abort(!pthread_create(&reader, NULL, read_stream, &stream));
	ticks_done = 0;
	for (uintptr_t cpu = 0; cpu < TEST_CPU_COUNT; cpu++)
		spawn_worker(sample_and_emit_sideband, cpu);
	while (ticks_done < 60000)
		sched_yield();
	run_kpctl_commands("stop");
	pthread_join(reader, NULL);
	join_workers();

	struct dump dump = decode_dump(stream);

	assert_int_equal(dump.sample_count, read_kpstat_value("kept"));
	assert_int_equal(dump.taken, read_kpstat_value("taken"));
	assert_true(check_and_count_serials(&dump) > 0);
	free_dump(&dump);
	expect_no_memory_after_clear();
}

static _Thread_local unsigned writer = TEST_CPU_COUNT, lines_from_signal;

static void write_line(unsigned writer_id, unsigned number)
{
	/* NOLINTNEXTLINE(bugprone-signal-handler): this tests that it is async-signal-safe */
	kprof_trace_printk(false, "%u %u %0*u", writer_id, number, (int)(1 + number % 60), number);
}

static void write_line_from_signal(int number)
{
	(void)number;
	if (writer < TEST_CPU_COUNT)
		write_line(TEST_CPU_COUNT + writer, lines_from_signal++);
}

static void *write_lines(void *writer_id)
{
	writer = (uintptr_t)writer_id;
	for (unsigned number = 0; !finished; number++) {
		write_line(writer, number);
		ticks_done++;
	}
	return NULL;
}

TEST(test_concurrent_trace_lines_are_intact_and_ordered)
{
	struct kprof_trace_cursor cursor = {0};
	unsigned next[2 * TEST_CPU_COUNT] = {0}, gaps = 0, gaps_seen[2 * TEST_CPU_COUNT] = {0};
	char line[sizeof cursor.line], expected[sizeof line];

	ticks_done = 0;
	signal(SIGUSR1, write_line_from_signal);
	for (uintptr_t writer_id = 0; writer_id < TEST_CPU_COUNT; writer_id++)
		spawn_worker(write_lines, writer_id);
	for (size_t lines = 0, length = 0; lines < 10000;) {
		if (!kprof_trace_read(&cursor, line + length, 1) || line[length++] != '\n')
			continue;
		line[length] = 0;
		length = 0;
		if (lines++ % 8 == 0 && ticks_done > 1000)
			pthread_kill(workers[lines % TEST_CPU_COUNT], SIGUSR1);
		if (!strncmp(line, "[gap]", 5)) {
			gaps++;
			continue;
		}

		char *text = strchr(line, ' '), *rest;
		unsigned writer_id = strtoul(text, &rest, 10), number = strtoul(rest, NULL, 10);

		assert_or_abort(writer_id < ARRAY_SIZE(next));
		sprintf(expected, " %u %u %0*u\n", writer_id, number, (int)(1 + number % 60),
			number);
		assert_string_equal(text, expected);
		assert_true(number == next[writer_id] ||
			    (number > next[writer_id] && gaps > gaps_seen[writer_id]));
		next[writer_id] = number + 1;
		gaps_seen[writer_id] = gaps;
	}
	join_workers();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_concurrent_commands_cause_no_use_after_free),
		cmocka_unit_test(test_concurrent_drain_and_resize_account_for_all_samples),
		cmocka_unit_test(test_stream_is_complete_during_concurrent_sampling),
		cmocka_unit_test(test_concurrent_trace_lines_are_intact_and_ordered),
	};
	struct kprof_error error;

	assert_or_abort(posix_port_init(TEST_CPU_COUNT, &error) == KPROF_OK);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
