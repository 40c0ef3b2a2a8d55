/* When and which tasks are sampled: the timer, the filters, and off-CPU intervals. */
#include "../../kern/prof/core/port_info.h"
#include "fixture.h"

#define PERIOD_NS 100000

static uint64_t raise_timer_interrupt(uint64_t time)
{
	fake.clock = time;
	return kprof_timer_interrupt(&(struct kprof_context){.pc = 0x1000});
}

TEST(test_jitter_is_uniform_within_half_period)
{
	unsigned deciles[10] = {0};

	run_kpctl_commands("timer period 100; start");

	uint64_t start = raise_timer_interrupt(fake.clock), deadline = start;

	for (int i = 0; i < 20000; i++) {
		uint64_t next = raise_timer_interrupt(deadline);

		assert_in_range(next - deadline, PERIOD_NS / 2, PERIOD_NS * 3 / 2);
		deciles[(next - deadline - PERIOD_NS / 2) * 10 / (PERIOD_NS + 1)]++;
		deadline = next;
		kprof_poll();
	}
	for (int i = 0; i < 10; i++)
		assert_in_range(deciles[i], 1800, 2200);
	assert_in_range((deadline - start) / 20000, PERIOD_NS * 99 / 100, PERIOD_NS * 101 / 100);
	assert_int_equal(read_kpstat_value("kept"), 20000);
}

static uint64_t measure_first_interval(const char *commands)
{
	run_kpctl_commands(commands);
	return raise_timer_interrupt(5000) - 5000;
}

TEST(test_seed_determines_jitter)
{
	uint64_t first = measure_first_interval("seed 7; start");

	assert_int_equal(measure_first_interval("stop; start"), first);
	assert_int_not_equal(measure_first_interval("stop; seed 8; start"), first);
	assert_int_equal(measure_first_interval("stop; jitter off; start"), 1000000);
	assert_int_equal(measure_first_interval("stop; timer period 10000000; start"), 10000000000);
}

TEST(test_missed_ticks_are_counted_separately)
{
	run_kpctl_commands("timer period 100; jitter off; start");

	uint64_t due = raise_timer_interrupt(fake.clock);

	assert_int_equal(raise_timer_interrupt(due - 1), due);
	assert_int_equal(read_kpstat_value("taken"), 0);
	assert_int_equal(raise_timer_interrupt(due + 1050000), due + 1100000);
	assert_int_equal(read_kpstat_value("missed_ticks"), 10);
	assert_int_equal(read_kpstat_value("taken"), 1);

	struct dump dump = read_dump("kpdata");

	assert_int_equal(find_record(&dump, KPROF_RECORD_MISSED, NULL)->numbers[0], 10);
	free_dump(&dump);
	run_kpctl_commands("stop");
	assert_int_equal(raise_timer_interrupt(due + 1100000), 0);
	assert_int_equal(raise_timer_interrupt(due + 1200000), 0);
}

TEST(test_sample_weight_is_period_rounded_to_clock_ticks)
{
	uint64_t weights[2], hz = kprof_host.clock_hz;

	kprof_host.clock_hz = 32768;
	for (int i = 0; i < 2; i++) {
		run_kpctl_commands(i ? "stop; clear; timer period 100; start"
				     : "timer period 75; jitter off; start");

		uint64_t due = raise_timer_interrupt(fake.clock);

		assert_int_equal(raise_timer_interrupt(due) - due, 2 + i);

		struct dump dump = read_dump("kpdata");

		weights[i] = dump.samples[0].period;
		assert_int_equal(find_record(&dump, KPROF_RECORD_EVENT, NULL)->numbers[2],
				 weights[i]);
		free_dump(&dump);
	}
	kprof_host.clock_hz = hz;
	assert_memory_equal(weights, ((uint64_t[]){61035, 91553}), sizeof weights);
}

TEST(test_slow_sampler_keeps_minimum_gap)
{
	run_kpctl_commands("timer period 50; start");
	fake.clock_step = 40000;
	for (uint64_t deadline = fake.clock, i = 0; i < 200; i++) {
		deadline = raise_timer_interrupt(deadline);
		assert_true(deadline >= fake.clock + 12500);
	}
}

TEST(test_samples_and_missed_records_add_up_to_elapsed_time)
{
	uint64_t seed = 5, ticks = 0;

	run_kpctl_commands("timer period 100; jitter off; start");

	uint64_t start = raise_timer_interrupt(fake.clock), deadline = start;

	for (int i = 0; i < 3000; i++) {
		/* Some interrupts are late, and some samples take longer than a period. */
		uint64_t delay = i % 3 ? 0 : generate_random_below(&seed, 5 * PERIOD_NS);

		fake.clock_step = i % 7 ? 0 : (int64_t)generate_random_below(&seed, 2 * PERIOD_NS);
		deadline = raise_timer_interrupt(deadline + delay);
		kprof_poll();
	}

	struct dump dump = read_dump("kpdata");

	for (size_t i = 0; i < dump.record_count; i++)
		if (dump.records[i].type == KPROF_RECORD_MISSED)
			ticks += dump.records[i].numbers[0];
	assert_int_equal(dump.kept, 3000);
	assert_int_equal(dump.missed, ticks);
	assert_int_equal((dump.kept + ticks) * PERIOD_NS, deadline - start);
	free_dump(&dump);
}

TEST(test_nmi_handler_ignores_other_sources)
{
	struct kprof_context context = {.pc = 0x1000};

	run_kpctl_commands("timer source nmi; start");
	for (int i = 0; i < 6; i++) {
		fake.timer_raised_nmi = i & 1;
		assert_int_equal(kprof_nmi(&context), i & 1);
	}
	assert_int_equal(read_kpstat_value("kept"), 3);
}

static void add_task(unsigned index, uint32_t pid, int parent)
{
	struct fake_task *task = &fake.tasks[index];

	kprof_task_init(&task->task, parent < 0 ? NULL : &fake.tasks[parent].task, pid, pid);
	task->parent_pid = parent < 0 ? 0 : fake.tasks[parent].task.pid;
	task->exists = true;
}

static void tick_task(unsigned index, unsigned flags)
{
	struct kprof_task *task = &fake.tasks[index].task;

	kprof_tick(
		&(struct kprof_context){.pc = 1, .pid = task->pid, .flags = flags, .task = task});
}

TEST(test_pid_filter_includes_existing_and_new_descendants)
{
	add_task(3, 1, -1);
	add_task(2, 10, 3);
	add_task(1, 11, 2);
	add_task(0, 12, 1);
	add_task(4, 2, 3);
	run_kpctl_commands("pid 10; start");
	add_task(5, 13, 0);
	add_task(6, 3, 4);
	for (unsigned i = 0; i < 7; i++)
		tick_task(i, 0);
	kprof_task_exit(&fake.tasks[5].task);

	struct dump dump = read_dump("kpdata");

	assert_int_equal(dump.sample_count, 4);
	for (size_t i = 0; i < dump.sample_count; i++)
		assert_in_range(dump.samples[i].pid, 10, 13);
	free_dump(&dump);
	assert_int_equal(read_kpstat_value("filtered"), 3);
	run_kpctl_commands("stop; clear; pid 2; start");
	tick_task(2, 0);
	assert_int_equal(read_kpstat_value("taken"), 0);
}

/* Returns a mask of the first `count` tasks that are sampled. */
static unsigned get_sampled_task_mask(unsigned count)
{
	unsigned sampled = 0;

	for (unsigned i = 0; i < count; i++) {
		uint64_t before = read_kpstat_value("taken");

		tick_task(i, 0);
		sampled |= (unsigned)(read_kpstat_value("taken") - before) << i;
	}
	return sampled;
}

TEST(test_pid_list_includes_children_and_tid_list_does_not)
{
	add_task(0, 1, -1);
	add_task(1, 10, 0);
	add_task(2, 11, 1);
	add_task(3, 20, 0);
	add_task(4, 20, 3);
	kprof_task_init(&fake.tasks[4].task, NULL, 20, 21);
	run_kpctl_commands("pid 11,20; start");
	add_task(5, 12, 2);
	assert_int_equal(get_sampled_task_mask(6), 0x3c);
	run_kpctl_commands("stop; tid 10,21; start");
	add_task(6, 13, 1);
	assert_int_equal(get_sampled_task_mask(7), 0x12);
	assert_contains(expect_write_error("kpctl", "stop; pid 10,99; start"),
			"no process has pid 99");
	assert_int_equal(get_sampled_task_mask(7), 0x12);
}

TEST(test_scope_filters_by_cpu_mode)
{
	for (int user = 0; user < 2; user++) {
		run_kpctl_commands(user ? "stop; clear; scope user; start" : "scope kernel; start");
		tick_task(0, 0);
		tick_task(0, KPROF_USER);
		tick_task(0, KPROF_USER);
		assert_int_equal(read_kpstat_value("taken"), 1 + user);
	}
}

static void switch_to_task(unsigned index, uint64_t after)
{
	struct fake_task *previous = &fake.tasks[fake.current_task];

	fake.clock += after;
	previous->running = false;
	fake.tasks[fake.current_task = index].running = true;
	kprof_task_switched(&previous->task, &fake.tasks[index].task);
}

TEST(test_offcpu_total_includes_intervals_open_at_start_and_stop)
{
	uint64_t offcpu_ns[3] = {0};

	for (unsigned i = 0; i < 3; i++)
		add_task(i, i, -1);
	switch_to_task(1, 99999);
	run_kpctl_commands("offcpu on; start collect");
	switch_to_task(0, 30);
	switch_to_task(1, 70);
	switch_to_task(0, 30);
	fake.clock += 7000000000;
	run_kpctl_commands("stop");
	switch_to_task(1, 5);

	struct dump dump = read_dump("kpdata");

	for (size_t i = 0; i < dump.sample_count; i++) {
		assert_int_equal(dump.samples[i].event, KPROF_EVENT_OFFCPU);
		assert_true(dump.samples[i].segments[0].flags & KPROF_PART_AT_CALL);
		offcpu_ns[dump.samples[i].pid] += dump.samples[i].period;
	}
	assert_memory_equal(offcpu_ns, ((uint64_t[]){0, 7000000070, 7000000130}), sizeof offcpu_ns);
	assert_int_equal(kprof_switch_watchers, 0);
	free_dump(&dump);
}

TEST(test_tick_during_switch_hook_is_attributed_to_hook)
{
	struct kprof_context in_user = {.pc = 0x1000, .flags = KPROF_USER};

	for (unsigned i = 0; i < 2; i++)
		add_task(i, i + 1, -1);
	run_kpctl_commands("offcpu on; timer period 100; jitter off; start");

	uint64_t due = raise_timer_interrupt(fake.clock);

	/* The hook starts just after deadline 1, and just before deadlines 2 and 3. */
	for (unsigned tick = 0; tick < 3; tick++) {
		fake.clock_step = 100;
		switch_to_task(!fake.current_task, due - fake.clock + (tick ? -150 : 50));
		fake.clock_step = 0;
		/* The third tick is handled before the next one expires. */
		if (tick == 2)
			fake.clock = raise_timer_interrupt(fake.clock);
		due = kprof_timer_interrupt(&in_user);
	}
	run_kpctl_commands("stop");

	struct dump dump = read_dump("kpdata");
	uintptr_t hook = (uintptr_t)kprof_task_switched_slow, ticks[4];
	size_t count = 0;

	for (size_t i = 0; i < dump.sample_count; i++) {
		if (dump.samples[i].event != KPROF_EVENT_TIMER)
			continue;
		assert_in_range(count, 0, 3);
		ticks[count] = dump.samples[i].segments[0].frames[0];
		assert_int_equal(dump.samples[i].segments[0].flags & KPROF_PART_USER,
				 ticks[count++] == hook ? 0 : KPROF_PART_USER);
	}
	assert_memory_equal(ticks, ((uintptr_t[]){0x1000, hook, hook, 0x1000}), sizeof ticks);
	free_dump(&dump);
}

static void run_in_state(enum kprof_cpu_state state, uint64_t milliseconds)
{
	kprof_cpu_enter(state);
	fake.clock += milliseconds * 1000000;
}

TEST(test_mpstat_columns_sum_to_time_since_reset)
{
	write_file("mpstat", "reset");
	run_in_state(KPROF_CPU_USER, 2500);
	run_in_state(KPROF_CPU_IRQ, 500);
	run_in_state(KPROF_CPU_KERNEL, 1000);
	assert_string_equal(read_file_text("mpstat"),
			    "  CPU:                   irq                  kern "
			    "                 user                  idle\n"
			    "    0:       0.500000 ( 13%)       1.000000 ( 25%) "
			    "      2.500000 ( 63%)       0.000000 (  0%)\n"
			    "    1:       0.000000 (  0%)       0.000000 (  0%) "
			    "      0.000000 (  0%)       4.000000 (100%)\n");
	write_file("mpstat", "ipi off");
	assert_contains(read_file_text("mpstat-raw"),
			"v001 2 1000000000 irq kern user idle\n"
			"0: 0x000000001dcd6500 0x0000000000000000 0x000000009502f900");
	write_file("mpstat-raw", "IPI ON; off");
	assert_false(fake.mpstat_on);
	fake.clock += 9000000000;
	write_file("mpstat", "on; on");
	run_in_state(KPROF_CPU_KERNEL, 1000);
	assert_contains(read_file_text("mpstat"), "2.000000 ( 40%)");
	assert_contains(expect_write_error("mpstat", "reset; restart"), "off|on|reset|ipi");
	assert_contains(read_file_text("mpstat"), "5.000000 (100%)");
}

/* Compares the system call fast path with kprof_cpu_enter(). Calls of either may be repeated. */
TEST(test_user_time_fast_path_matches_cpu_enter)
{
	struct kprof_user_time *user = kprof_user_time_of(0);
	char outputs[2][512];

	assert_null(kprof_user_time_of(CONFIG_KPROF_MAX_CPUS));
	for (int use_fast_path = 0; use_fast_path < 2; use_fast_path++) {
		enum kprof_cpu_state state = KPROF_CPU_KERNEL;
		unsigned seed = 1;

		run_in_state(state, 0);
		write_file("mpstat", "reset");
		for (int i = 0; i < 1000; i++) {
			enum kprof_cpu_state next = rand_r(&seed) % KPROF_CPU_STATES;
			bool is_fast_call = rand_r(&seed) % 4 && use_fast_path &&
					    (state == KPROF_CPU_KERNEL || state == KPROF_CPU_USER);

			if (is_fast_call && next == KPROF_CPU_USER)
				kprof_user_begins(user, fake.clock);
			else if (is_fast_call && next == KPROF_CPU_KERNEL)
				kprof_user_ends(user, fake.clock);
			else
				assert_int_equal(kprof_cpu_enter(next), state);
			state = next;
			fake.clock += rand_r(&seed) % 1000;
		}
		snprintf(outputs[use_fast_path], sizeof outputs[use_fast_path], "%s",
			 read_file_text("mpstat-raw"));
	}
	assert_string_equal(outputs[0], outputs[1]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(test_jitter_is_uniform_within_half_period),
		CASE(test_seed_determines_jitter),
		CASE(test_missed_ticks_are_counted_separately),
		CASE(test_sample_weight_is_period_rounded_to_clock_ticks),
		CASE(test_slow_sampler_keeps_minimum_gap),
		CASE(test_samples_and_missed_records_add_up_to_elapsed_time),
		CASE(test_nmi_handler_ignores_other_sources),
		CASE(test_pid_filter_includes_existing_and_new_descendants),
		CASE(test_pid_list_includes_children_and_tid_list_does_not),
		CASE(test_scope_filters_by_cpu_mode),
		CASE(test_offcpu_total_includes_intervals_open_at_start_and_stop),
		CASE(test_tick_during_switch_hook_is_attributed_to_hook),
		CASE(test_mpstat_columns_sum_to_time_since_reset),
		CASE(test_user_time_fast_path_matches_cpu_enter),
	};

	return cmocka_run_group_tests(tests, start_profiler, NULL);
}
