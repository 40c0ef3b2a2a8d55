/* The minimal configuration at -Os: static memory, the kernel's tick, and kprof_port_check(). */
#include "fake_port.h"
#include "helpers.h"

static struct {
	uint64_t next, period;
	unsigned cpus[2];
	struct kprof_context context;
} ticks;

static uintptr_t stack[4];

static void tick_at_deadline(void)
{
	if (fake.clock < ticks.next)
		return;
	ticks.next = fake.clock + ticks.period;
	for (int i = 0; i < 2; i++) {
		fake.cpu = ticks.cpus[i];
		if (!i || ticks.cpus[1] != ticks.cpus[0])
			kprof_tick(&ticks.context);
	}
	fake.cpu = 0;
}

static int reset_port_to_valid(__attribute__((unused)) void **state)
{
	ticks.next = 0;
	ticks.period = 10000000;
	ticks.cpus[1] = 1;
	ticks.context = build_chain_context(stack, (uint64_t[]){1, 2}, 2);
	fake.on_clock = tick_at_deadline;
	fake.clock_step = 100000;
	return 0;
}

static void expect_failed_checks(int count, const char *expected_text)
{
	fake.console.length = 0;
	assert_int_equal(kprof_port_check(), count);
	assert_contains((char *)fake.console.data, expected_text);
	reset_port_to_valid(NULL);
}

TEST(test_port_check_prints_nothing_for_valid_port)
{
	assert_int_equal(kprof_port_check(), 0);
	assert_int_equal(fake.console.length, 0);
}

TEST(test_port_check_reports_each_port_error)
{
	fake.clock_step = 0;
	expect_failed_checks(1, "kprof: clock does not advance\n");
	fake.clock_step = -1;
	expect_failed_checks(1, "clock is not monotonic");
	ticks.cpus[1] = 0;
	expect_failed_checks(1, "no tick on CPU 1");
	ticks.cpus[1] = 256;
	expect_failed_checks(2, "CPU 256 is out of range");
	ticks.period = 1000000;
	expect_failed_checks(2, "CPU 1 ticks faster");
	ticks.period = 50000000;
	expect_failed_checks(2, "CPU 0 ticks slower");
	ticks.context.fp = 12345;
	expect_failed_checks(2, "frame pointer is never within");
	ticks.context = (struct kprof_context){0};
	expect_failed_checks(4, "no stack bounds");
}

static struct dump read_console_dump(void)
{
	fake.console.length = 0;
	assert_int_equal(kprof_dump_console(SIZE_MAX, NULL), 0);
	return decode_dump(decode_console_log((char *)fake.console.data));
}

TEST(test_full_static_pool_can_be_dumped_and_reused)
{
	struct kprof_stats stats;

	fake.on_clock = NULL;
	for (int round = 0; round < 2; round++) {
		run_kpctl_commands("start");
		expect_failed_checks(1, "no running session");
		fake.on_clock = NULL;
		for (uint64_t serial = 0; serial < 40000; serial++) {
			fake.cpu = serial & 1;
			record_serial_sample(serial);
			kprof_poll();
		}
		for (int stopped = 0; stopped < 2; stopped++) {
			struct dump dump = read_console_dump();

			kprof_get_stats(&stats);
			assert_int_equal(stats.taken, 40000);
			assert_in_range(stats.kept, 5000, 30000);
			assert_int_equal(dump.sample_count, stats.kept);
			for (size_t i = 0; i < dump.sample_count; i++)
				assert_int_equal(get_sample_serial(&dump.samples[i]) & 1,
						 dump.samples[i].cpu);
			assert_int_equal(dump.samples[0].period, 10000000);
			free_dump(&dump);
			kprof_stop();
		}
		kprof_flush();
		kprof_clear();
		kprof_get_stats(&stats);
		assert_int_equal(stats.memory + stats.taken, 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(test_port_check_prints_nothing_for_valid_port,
				       reset_port_to_valid),
		cmocka_unit_test(test_port_check_reports_each_port_error),
		cmocka_unit_test(test_full_static_pool_can_be_dumped_and_reused),
	};

	fake.host.tick_us = 10000;
	assert_or_abort(kprof_init(NULL) == KPROF_OK);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
