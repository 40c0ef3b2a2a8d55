/* Software events, and the contents of off-CPU records. */
#include "fixture.h"

/* Indices in `events`. */
constexpr unsigned ALLOCATED = 0;
constexpr unsigned CALLED = 1;
constexpr unsigned LOCK_WAIT = 2;

static const char *const call_names[] = {"open", NULL, "close"};
static unsigned changes;

static void count_change(void)
{
	changes++;
}

static struct kprof_software_event events[] = {
	[ALLOCATED] = {.name = "allocated", .unit = KPROF_BYTES, .changed = count_change},
	[CALLED] = {.name = "calls",
		    .unit = KPROF_TIMES,
		    .tag = KPROF_BY_NUMBER,
		    .about = "System calls",
		    .tag_names = call_names,
		    .tag_name_count = 3},
	[LOCK_WAIT] = {.name = "lock-wait", .unit = KPROF_NANOSECONDS, .tag = KPROF_BY_ADDRESS},
};

static int declare_test_events(void **state)
{
	start_profiler(state);
	return kprof_declare_events(events, ARRAY_SIZE(events), NULL);
}

static int open_counter(const char *name, struct kprof_watch_options options)
{
	int counter = kprof_watch_open(name, &options, NULL);

	assert_true(counter >= 0);
	return counter;
}

static void emit_event_at(uintptr_t pc, unsigned event, uint64_t weight, uintptr_t tag)
{
	kprof_report_at(&events[event], weight, tag, &(struct kprof_context){.pc = pc});
}

static struct kprof_task *create_task(unsigned index, uint32_t pid, const struct kprof_task *parent)
{
	kprof_task_init(&fake.tasks[index].task, parent, pid, pid);
	fake.tasks[index].exists = fake.tasks[index].running = true;
	return &fake.tasks[index].task;
}

static struct dump stop_and_read_dump(void)
{
	run_kpctl_commands("stop");
	return read_dump("kpdata");
}

/* Returns the record of `type` that immediately precedes `sample`. */
static const struct record *find_aux_record(const struct dump *dump, size_t sample, unsigned type)
{
	for (size_t i = 0; i < dump->record_count; i++)
		if (dump->records[i].type == type && dump->records[i].samples_before == sample)
			return &dump->records[i];
	fail_msg("sample %zu has no record of type %x", sample, type);
	return NULL;
}

TEST(test_counts_are_exact_on_all_cpus_above_32_bits)
{
	kprof_report(&events[ALLOCATED], 5, 0);
	changes = 0;

	int first = open_counter("Allocated", (struct kprof_watch_options){0});

	kprof_report(&events[ALLOCATED], 7, 0);

	int second = open_counter("allocated", (struct kprof_watch_options){0});

	for (fake.cpu = 0; fake.cpu < fake.host.cpus; fake.cpu++)
		for (int i = 0; i < 3; i++)
			kprof_report(&events[ALLOCATED], 3000000000, 0);
	assert_int_equal(kprof_watch_read(second), fake.host.cpus * 9000000000);
	assert_int_equal(kprof_watch_read(first), kprof_watch_read(second) + 7);
	kprof_watch_close(first);
	kprof_watch_close(second);
	assert_false(kprof_is_watched(&events[ALLOCATED]));
	assert_int_equal(changes, 2);
}

TEST(test_samples_keep_tags_across_blocks)
{
	int counter = open_counter("calls", (struct kprof_watch_options){.period = 1});

	run_kpctl_commands("start");
	for (uintptr_t i = 0; i < 5000; i++) {
		emit_event_at(0x1000 + i * 48, CALLED, 1, i * 0x100000001);
		kprof_poll();
	}
	kprof_watch_close(counter);

	struct dump dump = stop_and_read_dump();

	assert_int_equal(dump.sample_count, 5000);
	for (size_t i = 0; i < dump.sample_count; i++) {
		assert_int_equal(dump.samples[i].segments[0].frames[0], 0x1000 + i * 48);
		assert_int_equal(find_aux_record(&dump, i, KPROF_RECORD_TAG)->numbers[0],
				 i * 0x100000001);
	}
	assert_int_equal(find_record(&dump, KPROF_RECORD_TAG_NAME, "close")->numbers[1], 2);
	assert_int_equal(find_record(&dump, KPROF_RECORD_EVENT, "calls")->last,
			 KPROF_UNIT_COUNT | KPROF_NUMBER_TAG << KPROF_TAG_KIND_SHIFT);
	assert_null(find_record(&dump, KPROF_RECORD_EVENT, "cpu-clock"));
	free_dump(&dump);
}

/*
 * Emits `sizes` repeatedly, and compares each one's fraction of the weights with the expected one.
 */
static void check_weight_fractions(const uint64_t *sizes, size_t count, unsigned rounds,
				   struct kprof_watch_options options)
{
	int counter = open_counter("allocated", options);
	double weights[8] = {0}, squares = 0, total = 0;
	uint64_t largest = 0;

	run_kpctl_commands("start");
	for (unsigned round = 0; round < rounds; round++) {
		fake.clock += 10000;
		for (size_t i = 0; i < count; i++)
			emit_event_at(0x1000 + i, ALLOCATED, sizes[i], 0);
		if (round % 64 == 0)
			kprof_poll();
	}

	double counted = (double)kprof_watch_read(counter);
	struct dump dump = stop_and_read_dump();

	for (struct sample *sample = dump.samples; sample < dump.samples + dump.sample_count;
	     sample++) {
		weights[sample->segments[0].frames[0] - 0x1000] += (double)sample->period;
		total += (double)sample->period;
		largest = sample->period > largest ? sample->period : largest;
		squares += (double)sample->period *
			   (double)(options.period ? options.period : sample->period);
	}
	assert_int_equal(dump.taken, dump.kept);
	assert_in_range(total, counted - (double)(options.period ? options.period : largest),
			counted + (double)(options.period ? options.period : largest));
	for (size_t i = 0; i < count; i++) {
		double fraction = (double)sizes[i] * rounds / counted;
		double error = weights[i] - fraction * total;

		assert_true(error * error <= 4.5 * 4.5 * fraction * (1 - fraction) * squares);
	}
	if (options.frequency) {
		uint64_t expected = rounds * 10000ull * options.frequency / fake.host.clock_hz;

		assert_in_range(dump.sample_count, expected * 8 / 10, expected * 12 / 10);
	}
	free_dump(&dump);
	kprof_watch_close(counter);
	run_kpctl_commands("clear");
}

TEST(test_weights_are_unbiased_for_aliasing_and_large_sizes)
{
	static const uint64_t aliasing[] = {1, 23, 200, 776}, mixed[] = {8, 64, 999, 1001, 70001};

	check_weight_fractions(aliasing, ARRAY_SIZE(aliasing), 20000,
			       (struct kprof_watch_options){.period = 1000});
	check_weight_fractions(aliasing, ARRAY_SIZE(aliasing), 40000,
			       (struct kprof_watch_options){.period = 4000});
	check_weight_fractions(mixed, ARRAY_SIZE(mixed), 5000,
			       (struct kprof_watch_options){.period = 1000});
	check_weight_fractions(aliasing, ARRAY_SIZE(aliasing), 200000,
			       (struct kprof_watch_options){.frequency = 2000});
}

static void emit_from_clock_hook(void)
{
	fake.on_clock = NULL;
	kprof_report(&events[LOCK_WAIT], 1, 0);
	fake.on_clock = emit_from_clock_hook;
}

TEST(test_nested_event_is_counted_and_its_sample_lost)
{
	int counter = open_counter("lock_wait", (struct kprof_watch_options){.period = 1});

	run_kpctl_commands("start");
	fake.on_clock = emit_from_clock_hook;
	kprof_report(&events[LOCK_WAIT], 10, 0);
	fake.on_clock = NULL;
	assert_int_equal(kprof_watch_read(counter), 11);
	kprof_watch_close(counter);

	struct dump dump = stop_and_read_dump();

	assert_int_equal(dump.sample_count, 1);
	assert_int_equal(dump.samples[0].period, 10);
	assert_int_equal(dump.lost[KPROF_LOST_NESTED], 1);
	free_dump(&dump);
}

TEST(test_children_inherit_counter_and_stale_bits_are_ignored)
{
	struct kprof_task *parent = create_task(0, 5, NULL);

	create_task(1, 6, NULL);
	for (uint32_t pid = 5; pid <= 6; pid++) {
		int counter = open_counter("calls", (struct kprof_watch_options){.pid = pid});

		if (pid == 5)
			create_task(2, 7, parent);
		fake.tasks[2].exists = false; /* it is still being created */
		for (fake.current_task = 0; fake.current_task < 3; fake.current_task++)
			kprof_report(&events[CALLED], 1u << fake.current_task, 0);
		assert_int_equal(kprof_watch_read(counter), pid == 5 ? 1 + 4 : 2);
		kprof_watch_close(counter);
	}
}

TEST(test_events_file_filters_cpu_and_mode_and_writes_atomically)
{
	write_file("events", "open calls cpu 1\nOPEN calls:u");
	for (fake.cpu = 0; fake.cpu < 2; fake.cpu++) {
		kprof_report(&events[CALLED], 10, 0);
		kprof_report_at(&events[CALLED], 1, 0,
				&(struct kprof_context){.flags = KPROF_USER});
	}
	fake.cpu = 1;
	write_file("events", "stop calls");
	kprof_report(&events[CALLED], 10, 0);
	assert_non_null(strstr(read_file_text("events"),
			       "calls unit count tag number about System calls\n"));
	assert_non_null(strstr(read_file_text("events"), "watch calls count 11 "));
	assert_non_null(strstr(read_file_text("events"), "watch calls count 2 "));
	write_file("events", "close all");

	static const char *const invalid_cases[][2] = {
		{"open calls; open lock-wiat", "did you mean lock-wait?"},
		{"open offcpu-time", "offcpu on"},
		{"open calls; open calls pid 99", "no process has pid 99"},
		{"open calls period 2 frequency 3", "not both"},
		{"open calls cpu 0-999", "cpu"},
		{"open calls:x", "event modifier"},
	};
	char many[32 * 16] = "";

	for (size_t i = 0; i < ARRAY_SIZE(invalid_cases); i++)
		assert_non_null(strstr(expect_write_error("events", invalid_cases[i][0]),
				       invalid_cases[i][1]));
	for (size_t i = 0; i <= CONFIG_KPROF_WATCHES; i++)
		memcpy(many + 11 * i, "open calls;", sizeof "open calls;");
	assert_non_null(strstr(expect_write_error("events", many), "the limit is 24"));
	assert_null(strstr(read_file_text("events"), "watch "));
}

TEST(test_kpstat_shows_the_rate_limits_that_commands_enforce)
{
	uint64_t min_period_us = read_kpstat_value("min_timer_period_us");
	uint64_t max_frequency = read_kpstat_value("max_software_frequency");
	char command[64];

	assert_null(strstr(read_file_text("kpstat"), "max_pmu_frequency"));
	snprintf(command, sizeof command, "timer period %u", (unsigned)min_period_us - 1);
	assert_non_null(strstr(expect_write_error("kpctl", command), "timer period"));
	snprintf(command, sizeof command, "timer period %u", (unsigned)min_period_us);
	write_file("kpctl", command);
	snprintf(command, sizeof command, "open calls frequency %u", (unsigned)max_frequency + 1);
	assert_non_null(strstr(expect_write_error("events", command), "frequency"));
	snprintf(command, sizeof command, "open calls frequency %u", (unsigned)max_frequency);
	write_file("events", command);
	write_file("events", "close all");
}

TEST(test_invalid_declaration_registers_no_event)
{
	static struct kprof_software_event many[KPROF_SOFTWARE_EVENTS_MAX];
	static char names[KPROF_SOFTWARE_EVENTS_MAX][8];
	static const char *const invalid_cases[][2] = {
		{"Lock_Wait", "declared twice"},
		{"e0", "declared twice"},
		{"a b", "letters"},
		{"cpu-clock", "reserved by kprof"},
		{NULL, "letters"},
		{"e1", "too many events"},
	};
	struct kprof_error error;

	for (unsigned i = 0; i < ARRAY_SIZE(many); i++) {
		snprintf(names[i], sizeof names[i], "e%u", i);
		many[i] = (struct kprof_software_event){.name = names[i], .unit = KPROF_TIMES};
	}
	for (size_t i = 0; i < ARRAY_SIZE(invalid_cases); i++) {
		many[1].name = invalid_cases[i][0];
		assert_true(kprof_declare_events(many, ARRAY_SIZE(many), &error) < 0);
		assert_non_null(strstr(error.text, invalid_cases[i][1]));
		assert_int_equal(kprof_watch_open("e0", NULL, NULL), KPROF_NOT_FOUND);
	}
}

TEST(test_offcpu_record_has_runnable_time_waker_and_previous_run)
{
	struct kprof_task *sleeper = create_task(0, 5, NULL), *waker = create_task(1, 6, NULL);
	uintptr_t stack[6];
	struct kprof_context switch_context =
		build_chain_context(stack, (uint64_t[]){0x100, 0x200, 0x300}, 3);

	run_kpctl_commands("offcpu on; start collect");
	fake.clock += 40;
	fake.cpu = 1;
	kprof_task_switching(sleeper, &switch_context, &fake.tasks[2].task);
	fake.clock += 700;
	kprof_task_ready(sleeper, waker);
	fake.clock += 300;
	fake.cpu = 0;
	kprof_task_switching(waker, NULL, sleeper);

	struct dump dump = stop_and_read_dump();
	const uint64_t expected_fields[] = {
		KPROF_WAIT_DIVIDED | KPROF_WAIT_WOKEN, 300, 40, 1, 6, 6};

	assert_int_equal(dump.sample_count, 1);
	assert_int_equal(dump.samples[0].tid, 5);
	assert_int_equal(dump.samples[0].period, 1000);
	assert_int_equal(dump.samples[0].segments[0].depth, 3);
	assert_int_equal(dump.samples[0].segments[0].frames[2], 0x300);
	assert_memory_equal(find_aux_record(&dump, 0, KPROF_RECORD_WAIT)->numbers, expected_fields,
			    sizeof expected_fields);
	free_dump(&dump);
}

TEST(test_first_offcpu_interval_has_initial_callchain)
{
	uintptr_t stack[4];
	struct kprof_context start = build_chain_context(stack, (uint64_t[]){0x100, 0x200}, 2);

	run_kpctl_commands("offcpu on; start collect");
	fake.clock += 40;

	struct kprof_task *child = create_task(0, 5, NULL);

	kprof_task_starts_at(child, &start);
	fake.clock += 700;
	kprof_task_switching(&fake.tasks[2].task, NULL, child);

	struct dump dump = stop_and_read_dump();

	assert_int_equal(dump.sample_count, 1);
	assert_int_equal(dump.samples[0].period, 700);
	assert_int_equal(dump.samples[0].segments[0].depth, 2);
	assert_int_equal(dump.samples[0].segments[0].frames[1], 0x200);
	free_dump(&dump);
}

TEST(test_short_offcpu_intervals_are_summed_also_at_exit)
{
	struct kprof_task *idle = &fake.tasks[2].task;
	uint64_t sums[2] = {0}, singles = 0;

	create_task(0, 5, NULL);
	create_task(1, 6, NULL);
	run_kpctl_commands("offcpu on; minwait 1; start collect");
	for (fake.current_task = 0; fake.current_task < 2; fake.current_task++) {
		struct kprof_task *task = &fake.tasks[fake.current_task].task;

		for (int i = 0; i <= 1000; i++) {
			kprof_task_switched(task, idle);
			fake.clock += i == 500 ? 1000 : 999;
			kprof_task_switched(idle, task);
		}
	}
	fake.current_task = 0;
	kprof_task_exit(&fake.tasks[0].task);
	kprof_task_switched(&fake.tasks[0].task, idle);
	fake.tasks[0].exists = false;

	struct dump dump = stop_and_read_dump();

	for (size_t i = 0; i < dump.sample_count; i++) {
		if (find_aux_record(&dump, i, KPROF_RECORD_WAIT)->numbers[0] & KPROF_WAIT_SUM)
			sums[dump.samples[i].pid - 5] += dump.samples[i].period;
		else
			singles += dump.samples[i].period;
	}
	assert_memory_equal(sums, ((uint64_t[]){999000, 999000}), sizeof sums);
	assert_int_equal(singles, 2000);
	assert_true(dump.sample_count < 40);
	free_dump(&dump);
	run_kpctl_commands("minwait 0");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(test_counts_are_exact_on_all_cpus_above_32_bits),
		CASE(test_samples_keep_tags_across_blocks),
		CASE(test_weights_are_unbiased_for_aliasing_and_large_sizes),
		CASE(test_nested_event_is_counted_and_its_sample_lost),
		CASE(test_children_inherit_counter_and_stale_bits_are_ignored),
		CASE(test_events_file_filters_cpu_and_mode_and_writes_atomically),
		CASE(test_kpstat_shows_the_rate_limits_that_commands_enforce),
		CASE(test_invalid_declaration_registers_no_event),
		CASE(test_offcpu_record_has_runnable_time_waker_and_previous_run),
		CASE(test_first_offcpu_interval_has_initial_callchain),
		CASE(test_short_offcpu_intervals_are_summed_also_at_exit),
	};

	return cmocka_run_group_tests(tests, declare_test_events, NULL);
}
