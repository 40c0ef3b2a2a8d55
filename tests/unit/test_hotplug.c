/* A kernel with eight possible CPUs, which reports those that are online. */
#include "fixture.h"

static void set_cpu_online(unsigned cpu, bool online)
{
	assert_int_equal(kprof_cpu_set_online(cpu, online, NULL), KPROF_OK);
}

static void tick_cpu(unsigned cpu, uint64_t serial)
{
	fake.cpu = cpu;
	record_serial_sample(serial);
	fake.cpu = 0;
}

/* Returns the flags of the last counts record of `cpu`, or -1 if it has none. */
static int64_t get_counts_flags(const struct dump *dump, unsigned cpu)
{
	int64_t flags = -1;

	for (size_t i = 0; i < dump->record_count; i++)
		if (dump->records[i].type == KPROF_RECORD_COUNTS &&
		    dump->records[i].numbers[0] == cpu)
			flags = (int64_t)dump->records[i].numbers[2];
	return flags;
}

TEST(test_never_online_cpus_are_omitted_from_output)
{
	run_kpctl_commands("start");
	assert_int_equal(fake.timers[0], KPROF_TIMER_IRQ);
	assert_int_equal(fake.timers[1], KPROF_TIMER_OFF);
	tick_cpu(0, 0);
	run_kpctl_commands("stop");
	assert_contains(read_file_text("kpstat"), "cpu0_kept 1");
	assert_null(strstr(read_file_text("kpstat"), "cpu1_"));
	assert_contains(read_file_text("mpstat-raw"), "v001 1 ");

	struct dump dump = read_dump("kpdata");

	assert_int_equal(find_record(&dump, KPROF_RECORD_SESSION, NULL)->numbers[1], 1);
	assert_int_equal(get_counts_flags(&dump, 0), KPROF_COUNTS_TIMER);
	assert_int_equal(get_counts_flags(&dump, 1), -1);
	free_dump(&dump);
}

TEST(test_cpu_hotplug_during_session_toggles_sampling)
{
	run_kpctl_commands("start");
	tick_cpu(2, 99);
	set_cpu_online(2, true);
	assert_int_equal(fake.timers[2], KPROF_TIMER_IRQ);
	tick_cpu(2, 0);
	set_cpu_online(2, false);
	assert_int_equal(fake.timers[2], KPROF_TIMER_OFF);
	tick_cpu(2, 99);
	run_kpctl_commands("stop");
	assert_contains(read_file_text("kpstat"), "cpu2_kept 1");
	assert_null(strstr(read_file_text("kpstat"), "cpu3_"));

	struct dump dump = read_dump("kpdata");

	assert_int_equal(get_counts_flags(&dump, 0), KPROF_COUNTS_TIMER);
	assert_int_equal(get_counts_flags(&dump, 1), KPROF_COUNTS_OFFLINE);
	assert_int_equal(get_counts_flags(&dump, 2), KPROF_COUNTS_TIMER | KPROF_COUNTS_OFFLINE);
	expect_serials(dump, 0, 1);
}

TEST(test_offline_time_is_not_counted_as_missed_ticks)
{
	struct kprof_context context = {.pc = 0x1000};

	run_kpctl_commands("start");
	for (int iteration = 0; iteration < 2; iteration++) {
		set_cpu_online(1, true);
		fake.cpu = 1;
		fake.clock = kprof_timer_interrupt(&context);
		kprof_timer_interrupt(&context);
		set_cpu_online(1, false);
		fake.clock += 1000000000;
	}
	assert_int_equal(read_kpstat_value("kept"), 2);
	assert_int_equal(read_kpstat_value("missed_ticks"), 0);
}

static unsigned ticking_cpus;

/* Ticks the first `ticking_cpus` CPUs once per millisecond of the clock. */
static void tick_at_deadline(void)
{
	static uintptr_t stack[4];
	static uint64_t last;
	struct kprof_context context = build_chain_context(stack, (uint64_t[]){0x1000, 0x2000}, 2);

	if (fake.clock - last < 1000000)
		return;
	last = fake.clock;
	for (fake.cpu = 0; fake.cpu < ticking_cpus; fake.cpu++)
		kprof_tick(&context);
	fake.cpu = 0;
}

static const char *run_port_check(unsigned cpu_count)
{
	ticking_cpus = cpu_count;
	fake.console.length = 0;
	fake.clock_step = 10000;
	fake.on_clock = tick_at_deadline;
	kprof_port_check();
	append_bytes(&fake.console, "", 1);
	return (const char *)fake.console.data;
}

TEST(test_port_check_expects_ticks_only_from_online_cpus)
{
	assert_null(strstr(run_port_check(1), "CPU"));
	assert_contains(run_port_check(2), "CPU 1 ticks while offline");
	set_cpu_online(1, true);
	assert_null(strstr(run_port_check(2), "CPU"));
	assert_contains(run_port_check(1), "no tick on CPU 1");
	set_cpu_online(1, false);
}

TEST(test_out_of_range_cpu_is_rejected)
{
	struct kprof_error error;

	assert_int_equal(kprof_cpu_set_online(8, true, &error), KPROF_INVALID);
	assert_contains(error.text, "CPU 8 is out of range: `cpus` is 8");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(test_never_online_cpus_are_omitted_from_output),
		CASE(test_cpu_hotplug_during_session_toggles_sampling),
		CASE(test_offline_time_is_not_counted_as_missed_ticks),
		CASE(test_port_check_expects_ticks_only_from_online_cpus),
		CASE(test_out_of_range_cpu_is_rejected),
	};

	fake.host.cpus = 8;
	fake.host.cpus_come_late = true;
	return cmocka_run_group_tests(tests, start_profiler, NULL);
}
