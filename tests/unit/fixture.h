/* For tests on the fake port: each starts with the default settings, and must leak nothing. */
#ifndef FIXTURE_H
#define FIXTURE_H

#include "fake_port.h"
#include "helpers.h"

static char default_settings[KPROF_WRITE_MAX];

static inline int start_profiler(__attribute__((unused)) void **state)
{
	assert_or_abort(kprof_init(NULL) == KPROF_OK);
	kprof_heap_ready();
	run_kpctl_commands("unwind fp");
	kprof_read_settings(default_settings, sizeof default_settings - 1, 0);
	return 0;
}

static inline int reset_profiler(__attribute__((unused)) void **state)
{
	fake.on_clock = fake.on_user_span = fake.on_sleep = fake.on_announce_all = NULL;
	fake.allocations_left = -1;
	fake.cpu = fake.current_task = 0;
	fake.clock_step = 0;
	fake.outer_count = 0;
	fake.sleep_interrupted = false;
	memset(fake.tasks, 0, sizeof fake.tasks);
	free(fake.console.data);
	fake.console = (struct bytes){0};
	run_kpctl_commands("stop; clear");
	run_kpctl_commands(default_settings);
	assert_int_equal(read_kpstat_value("memory"), 0);
	assert_int_equal(fake.pages_out, 0);
	return 0;
}

#define CASE(name) cmocka_unit_test_teardown(name, reset_profiler)

/* Records `count` samples from *serial, 1 us apart, and polls after every `poll_every`. */
static inline void run_ticks(uint64_t *serial, size_t count, size_t poll_every)
{
	for (size_t i = 1; i <= count; i++) {
		fake.clock += 1000;
		record_serial_sample((*serial)++);
		if (poll_every && i % poll_every == 0)
			kprof_poll();
	}
}

/* Asserts that `dump` has exactly `count` samples from serial `first`, and frees it. */
static inline void expect_serials(struct dump dump, uint64_t first, size_t count)
{
	assert_int_equal(dump.sample_count, count);
	assert_int_equal(dump.kept - dump.omitted, count);
	for (size_t i = 0; i < dump.sample_count; i++)
		assert_int_equal(get_sample_serial(&dump.samples[i]), first + i);
	free_dump(&dump);
}

#endif
