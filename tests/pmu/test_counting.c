/* Counting, groups, multiplexing and ownership, on every modelled PMU. */
#include "check.h"

static void open_group(const char *event, unsigned members, int status)
{
	char text[KPROF_WRITE_MAX] = "";
	struct kprof_text out = {.buffer = text, .size = sizeof(text) - 1};

	for (unsigned i = 0; i < members; i++)
		kprof_text_format(&out, "%s %s\n", i ? "join" : "open", event);
	assert_int_equal(write_file(&counters_file, "%s", text), status);
}

static void occupy_counter(unsigned cpu, unsigned counter)
{
	model.chip.vendor->occupy_counter(&model.cpus[cpu], counter);
}

/* An owner must disable its own counters: Arm's enable and status bits are undefined at reset. */
static void reserve_for_watchdog(uint32_t counters)
{
	assert_int_equal(kprof_pmu_reserve(counters, "the watchdog", NULL), KPROF_OK);
	for (struct model_cpu *cpu_state = model.cpus; cpu_state < model.cpus + MODEL_CPUS;
	     cpu_state++) {
		cpu_state->enabled &= ~counters;
		cpu_state->interrupts &= ~counters;
	}
}

TEST_ON_EVERY_CHIP(test_modes_are_counted_separately)
{
	write_counters("open instructions:u; open cycles:k; open branches");
	model_run_with_ticks(1, MODEL_USER, 700);
	model_run_with_ticks(2, MODEL_KERNEL, 50);
	assert_int_equal(read_event_field(0, "count"), 700);
	assert_int_equal(read_event_field(1, "count"), 50 * MODEL_CYCLE_RATE);
	assert_int_equal(read_event_field(2, "count"), 750);
}

TEST_ON_EVERY_CHIP(test_totals_exceed_counter_width)
{
	const uint64_t work = (UINT64_C(1) << 41) + 12345;

	model.skid = 1000;
	write_counters("open branches; open cycles");
	model_run_work(0, MODEL_USER, work);
	assert_int_equal(read_event_field(0, "count"), work);
	assert_int_equal(read_event_field(1, "count"), work * MODEL_CYCLE_RATE);
}

TEST_ON_EVERY_CHIP(test_cpu_list_restricts_counting)
{
	write_counters("open instructions cpu 0,2; open instructions cpu 1-2");
	for (unsigned cpu = 0; cpu < MODEL_CPUS; cpu++)
		model_run_work(cpu, MODEL_USER, 1u << 4 * cpu);
	assert_int_equal(read_event_field(0, "count"), 0x101);
	assert_int_equal(read_event_field(1, "count"), 0x110);
	assert_contains(read_file(&counters_file), " cpu 0,2\n");
	assert_contains(read_file(&counters_file), " cpu 1-2\n");
}

TEST_ON_EVERY_CHIP(test_per_task_event_migrates_and_is_inherited)
{
	fork_model_task(5, MODEL_IDLE, 1); /* a second thread */
	switch_task(0, 1);
	write_counters("open instructions pid 1; open task-clock pid 1");
	fork_model_task(6, 1, 6);
	fork_model_task(7, 6, 7);
	fork_model_task(8, 2, 8);
	model_run_work(0, MODEL_USER, 1);
	for (unsigned task = 1; task <= 8; task++) {
		switch_task(task % MODEL_CPUS, task);
		model_run_work(task % MODEL_CPUS, MODEL_USER, 1u << task);
		switch_task(task % MODEL_CPUS, MODEL_IDLE);
		switch_task(0, MODEL_IDLE);
	}
	assert_int_equal(read_event_field(0, "count"),
			 1 + (1 << 1) + (1 << 5) + (1 << 6) + (1 << 7));
	assert_int_equal(read_event_field(1, "count"), read_event_field(0, "enabled"));
}

TEST_ON_CHIP("armv8.0", test_stale_bit_of_unlisted_child_is_ignored)
{
	write_counters("open instructions pid 1");
	fork_model_task(5, 1, 5);
	model.listed[5] = false;
	write_counters("close all");
	write_counters("open instructions pid 2");
	switch_task(0, 5);
	model_run_work(0, MODEL_USER, 100);
	assert_int_equal(read_event_field(0, "count"), 0);
}

TEST_ON_EVERY_CHIP(test_counts_can_be_stopped_started_and_written)
{
	write_counters("open instructions name Work stopped");
	model_run_work(0, MODEL_USER, 1);
	write_counters("start work");
	model_run_work(0, MODEL_USER, 20);
	write_counters("stop 0");
	model_run_work(0, MODEL_USER, 300);
	assert_int_equal(read_event_field(0, "count"), 20);
	write_counters("write WORK 0x100000000; start all");
	model_run_work(1, MODEL_USER, 7);
	assert_int_equal(read_event_field(0, "count"), 0x100000007);
}

TEST_ON_EVERY_CHIP(test_multiplexing_divides_time_evenly)
{
	unsigned events = model.chip.general + 3;

	for (unsigned i = 0; i < events; i++)
		write_counters("open branches cpu 0");
	model_run_with_ticks(0, MODEL_USER, 1000 * MILLION);
	for (unsigned i = 0; i < events; i++) {
		assert_int_equal(read_event_field(i, "enabled"), 1000 * MILLION);
		assert_int_equal(read_event_field(i, "count"), read_event_field(i, "running"));
		assert_near(read_event_field(i, "running"),
			    1000 * MILLION * model.chip.general / events, 2);
	}
}

TEST_ON_EVERY_CHIP(test_group_is_scheduled_atomically)
{
	write_counters("open branches");
	open_group("branches", model.chip.general, KPROF_OK);
	model_run_with_ticks(0, MODEL_USER, 10 * MILLION);
	assert_int_equal(read_event_field(0, "count"), 5 * MILLION);
	for (unsigned i = 1; i <= model.chip.general; i++)
		assert_int_equal(read_event_field(i, "count"), 5 * MILLION);
	write_counters("close 1");
	assert_null(strstr(read_file(&counters_file), "event 2"));
}

TEST_ON_EVERY_CHIP(test_unschedulable_group_changes_no_register)
{
	struct model_cpu before[MODEL_CPUS];

	write_counters("open instructions");
	model_run_work(0, MODEL_USER, 100);
	memcpy(before, model.cpus, sizeof(before));
	model.writes = 0;
	open_group("branches", model.chip.general + 1, KPROF_INVALID);
	assert_contains(model.error.text, "cannot schedule");
	assert_int_equal(model.writes, 0);
	assert_memory_equal(before, model.cpus, sizeof(before));
	model_run_work(0, MODEL_USER, 100);
	assert_int_equal(read_event_field(0, "count"), 200);
	assert_null(strstr(read_file(&counters_file), "event 1"));
}

TEST_ON_EVERY_CHIP(test_inactive_pmu_writes_no_register)
{
	for (int round = 0; round < 2; round++) {
		model.writes = 0;
		set_session_running(true);
		switch_task(0, 1);
		run_tick(0);
		assert_false(model_raise_interrupt());
		switch_task(0, MODEL_IDLE);
		read_file(&counters_file);
		write_counters("check cycles");
		set_session_running(false);
		assert_int_equal(model.writes, 0);
		write_counters("open cycles pid 1 period 1000");
		write_counters("stop all");
	}
}

TEST_ON_EVERY_CHIP(test_unrelated_task_switch_writes_no_register)
{
	write_counters("open cycles pid 1; open instructions");
	model.writes = 0;
	switch_task(0, 2);
	run_tick(0);
	switch_task(0, 3);
	assert_int_equal(model.writes, 0);
}

TEST_ON_EVERY_CHIP(test_firmware_counter_is_not_modified)
{
	occupy_counter(1, 0);
	model_run_work(1, MODEL_USER, 5);

	struct model_cpu before = model.cpus[1];

	set_session_running(true);
	for (unsigned i = 0; i < 8; i++)
		write_counters("open branches period 100000");
	model_run_with_ticks(1, MODEL_USER, 10 * MILLION);
	assert_contains(read_file(&counters_file), "held 0 by firmware\n");
	open_group("branches", model.chip.general, KPROF_BUSY);
	assert_contains(model.error.text, "counter 0 is reserved by firmware");
	write_counters("close all");
	model_run_work(1, MODEL_USER, 5);
	assert_int_equal(model.cpus[1].value[0], 10 * MILLION + 10);
	assert_int_equal(model.cpus[1].select[0], before.select[0]);
	assert_int_equal(model.cpus[1].control, before.control);
}

TEST_ON_EVERY_CHIP(test_reservation_conflict_names_the_owner)
{
	uint32_t general = (1u << model.chip.general) - 1;

	reserve_for_watchdog(general);
	assert_rejected(&counters_file, KPROF_BUSY, "reserved by the watchdog", "open branches");
	assert_int_equal(kprof_pmu_reserve(2, "another", &model.error), KPROF_BUSY);
	assert_string_equal(model.error.text, "counter 1 is reserved by the watchdog");
	kprof_pmu_release(general & ~1u);
	write_counters("open branches");
	assert_int_equal(model.cpus[0].select[0], 0);
	assert_int_equal(kprof_pmu_reserve(2, "another", &model.error), KPROF_BUSY);
	assert_contains(model.error.text, "event 'branches'");
	kprof_pmu_release(1);
	open_group("branches", model.chip.general, KPROF_BUSY);
	assert_contains(model.error.text, "until every event is closed");
	write_counters("close all");
	open_group("branches", model.chip.general, KPROF_OK);
}

TEST_ON_EVERY_CHIP(test_reserved_counter_runs_after_events_close)
{
	reserve_for_watchdog(1);
	write_counters("open branches");
	occupy_counter(0, 0);
	write_counters("close all");
	model_run_work(0, MODEL_USER, 9);
	assert_int_equal(model.cpus[0].value[0], 9);
}

TEST_ON_EVERY_CHIP(test_close_restores_pmu_state)
{
	uint64_t control = model.cpus[0].control;

	write_counters("open cycles; open instructions; open branches");
	write_counters("close all");
	assert_int_equal(model.cpus[0].control, control);
	for (unsigned counter = 0; counter < 32; counter++)
		assert_int_equal(model.chip.vendor->get_rate(&model.cpus[0], counter, MODEL_USER),
				 0);
}

TEST_ON_EVERY_CHIP(test_owned_events_close_with_their_file)
{
	static struct kprof_file file;

	open_file(&file, &kprof_counters_ops);
	set_session_running(true);
	write_counters("open branches");
	assert_accepted(&file, "open cycles period 100000 owned");
	assert_null(strstr(read_file(&file), "name branches"));
	assert_rejected(&counters_file, KPROF_BUSY, "does not belong", "close cycles");
	write_counters("stop all");
	model_run_work(0, MODEL_USER, 100000);
	assert_int_equal(FIRST_SAMPLER->count, 2);
	close_file(&file);
	model_run_work(0, MODEL_USER, 100000);
	assert_int_equal(FIRST_SAMPLER->count, 2);
	assert_false(kprof_pmu_has_sampling_events());
	assert_contains(read_file(&counters_file), "name branches");
}

TEST_ON_EVERY_CHIP(test_allocation_failures_leak_nothing)
{
	int allowed = 0;

	for (;; allowed++) {
		model.allocations_left = allowed;
		if (write_file(&counters_file,
			       "open cycles period 9000; join branches period 9000") == 0)
			break;
		assert_contains(model.error.text, "out of memory");
		shut_down_kernel();
	}
	assert_int_equal(allowed, MODEL_CPUS + 2);
	model_run_work(0, MODEL_USER, 10);
	assert_rejected(&counters_file, KPROF_NO_MEMORY, "memory",
			"close all; open cycles period 32");
	assert_int_equal(read_event_field(1, "count"), 10);
}

TEST_ON_CHIP("amd-v2", test_late_cpu_counts_after_next_update)
{
	model.cpus[2].offline = true;
	write_counters("open instructions");
	run_tick(2);
	switch_task(2, 1);
	model.cpus[2].offline = false;
	assert_int_equal(read_event_field(0, "count"), 0);
	model_run_work(2, MODEL_USER, 5);
	assert_int_equal(read_event_field(0, "count"), 5);
}

static void set_cpu_online(unsigned cpu, bool online)
{
	model.cpus[cpu].offline = false;
	kprof_lock();
	kprof_pmu_set_cpu_online(cpu, online);
	kprof_unlock();
	model.cpus[cpu].offline = !online;
}

TEST_ON_EVERY_CHIP(test_cpu_hotplug_preserves_counts)
{
	kprof_host.cpus = 2;
	write_counters("open instructions");
	model_run_work(1, MODEL_USER, 1);
	set_cpu_online(1, false);
	assert_int_equal(model.cpus[1].route, KPROF_PMU_OFF);
	kprof_host.cpus = 3;
	set_cpu_online(2, true);
	model_run_work(2, MODEL_USER, 20);
	assert_int_equal(read_event_field(0, "count"), 21);
	write_counters("close all");
	write_counters("open instructions");
	set_cpu_online(1, true);
	model_run_work(1, MODEL_USER, 300);
	assert_int_equal(read_event_field(0, "count"), 300);
}

static unsigned ticking_cpus; /* a bit for each CPU */

static void set_tick(bool needed)
{
	assert_true(model.interrupts_off);
	assert_int_not_equal(ticking_cpus >> model.cpu & 1, needed);
	ticking_cpus ^= 1u << model.cpu;
}

TEST_ON_EVERY_CHIP(test_tickless_kernel_receives_tick_requests)
{
	kprof_pmu_tickless(set_tick);
	open_group("branches", model.chip.general, KPROF_OK);
	assert_int_equal(ticking_cpus, 0);
	write_counters("open branches cpu 1 pid 1");
	assert_int_equal(ticking_cpus, 2);
	write_counters("close all");
	write_counters("open cycles period 100000 cpu 0,2");
	assert_int_equal(ticking_cpus, 0);
	set_session_running(true);
	assert_int_equal(ticking_cpus, 5);
	set_cpu_online(2, false);
	assert_int_equal(ticking_cpus, 1);
	set_session_running(false);
	assert_int_equal(ticking_cpus, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_modes_are_counted_separately),
		cmocka_unit_test(test_totals_exceed_counter_width),
		cmocka_unit_test(test_cpu_list_restricts_counting),
		cmocka_unit_test(test_per_task_event_migrates_and_is_inherited),
		cmocka_unit_test(test_stale_bit_of_unlisted_child_is_ignored),
		cmocka_unit_test(test_counts_can_be_stopped_started_and_written),
		cmocka_unit_test(test_multiplexing_divides_time_evenly),
		cmocka_unit_test(test_group_is_scheduled_atomically),
		cmocka_unit_test(test_unschedulable_group_changes_no_register),
		cmocka_unit_test(test_inactive_pmu_writes_no_register),
		cmocka_unit_test(test_unrelated_task_switch_writes_no_register),
		cmocka_unit_test(test_firmware_counter_is_not_modified),
		cmocka_unit_test(test_reservation_conflict_names_the_owner),
		cmocka_unit_test(test_reserved_counter_runs_after_events_close),
		cmocka_unit_test(test_close_restores_pmu_state),
		cmocka_unit_test(test_owned_events_close_with_their_file),
		cmocka_unit_test(test_allocation_failures_leak_nothing),
		cmocka_unit_test(test_late_cpu_counts_after_next_update),
		cmocka_unit_test(test_cpu_hotplug_preserves_counts),
		cmocka_unit_test(test_tickless_kernel_receives_tick_requests),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
