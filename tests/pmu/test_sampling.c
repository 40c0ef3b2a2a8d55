/* Overflow samples, their periods, throttling and NMIs, on every modelled PMU. */
#include "check.h"

TEST_ON_EVERY_CHIP(test_sample_count_is_exact_with_skid)
{
	model.skid = 777;
	write_counters("open cycles period 100000; open branches:u period 30000");
	assert_true(kprof_pmu_has_sampling_events());
	set_session_running(true);
	model_run_with_ticks(0, MODEL_USER, 30 * MILLION + 1000);
	assert_int_equal(FIRST_SAMPLER[0].count, 600);
	assert_int_equal(FIRST_SAMPLER[0].max_weight, 100000);
	assert_int_equal(FIRST_SAMPLER[1].count, 1000);
	assert_int_equal(FIRST_SAMPLER[1].weight, 30 * MILLION);
	assert_int_equal(FIRST_SAMPLER[1].description.flags,
			 KPROF_EVENT_NO_KERNEL | KPROF_EVENT_NMI);
	assert_int_equal(read_event_field(1, "count"), 30 * MILLION + 1000);
}

TEST_ON_EVERY_CHIP(test_jittered_samples_have_exact_weights)
{
	kprof_jitter_on = 1;
	set_session_running(true);
	write_counters("open cycles period 100000");
	for (int step = 0; step < 2000; step++) {
		model_run_work(0, MODEL_USER, 40000);
		/* Only the interval that has not ended is missing. */
		assert_in_range(read_event_field(0, "count") - FIRST_SAMPLER->weight, 0, 150000);
	}
	assert_near(FIRST_SAMPLER->count, 1600, 3);
	assert_in_range(FIRST_SAMPLER->min_weight, 50000, 51000);
	assert_in_range(FIRST_SAMPLER->max_weight, 149000, 150000);
}

TEST_ON_EVERY_CHIP(test_skid_above_period_loses_no_weight)
{
	model.skid = 250000;
	set_session_running(true);
	write_counters("open cycles period 100000");
	model_run_work(0, MODEL_USER, 3 * MILLION);
	assert_int_equal(FIRST_SAMPLER->count, 10);
	assert_int_equal(FIRST_SAMPLER->weight, 3 * MILLION * MODEL_CYCLE_RATE);
}

TEST_ON_EVERY_CHIP(test_sampling_requires_session_and_attached_task)
{
	write_counters("open instructions period 100000 pid 1");
	switch_task(0, 1);
	model_run_work(0, MODEL_USER, MILLION);
	set_session_running(true);
	for (unsigned iteration = 0; iteration < 200; iteration++) {
		switch_task(0, 1 + iteration % 2);
		model_run_work(0, MODEL_USER, 30000);
	}
	set_session_running(false);
	switch_task(0, 1);
	model_run_work(0, MODEL_USER, MILLION);
	assert_int_equal(FIRST_SAMPLER->count, 30);
	assert_int_equal(FIRST_SAMPLER->by_task[1], 30);
	assert_int_equal(read_event_field(0, "count"), 5 * MILLION);
}

TEST_ON_EVERY_CHIP(test_period_adjusts_to_event_rate)
{
	kprof_jitter_on = 1;
	set_session_running(true);
	write_counters("open instructions:u frequency 2000");
	for (uint64_t busy = 1000000, round = 0; round < 4; round++) {
		uint64_t before = 0;

		for (int millisecond = 0; millisecond < 700; millisecond++) {
			if (millisecond == 200)
				before = FIRST_SAMPLER->count;
			for (int slice = 0; slice < 10; slice++) {
				model_run_work(0, MODEL_USER, busy / 10);
				model_run_work(0, MODEL_KERNEL, (MILLION - busy) / 10);
			}
			run_tick(0);
		}
		assert_near(FIRST_SAMPLER->count - before, 1000, 10);
		busy = round == 0 ? 10000 : round == 1 ? 100 : 500000;
	}
	assert_near(FIRST_SAMPLER->weight, read_event_field(0, "count"), 1);
	assert_int_equal(FIRST_SAMPLER->throttles, 0);
}

TEST_ON_EVERY_CHIP(test_burst_is_not_attributed_to_later_samples)
{
	set_session_running(true);
	write_counters("open instructions:u frequency 1000");
	model_run_with_ticks(0, MODEL_USER, 100 * MILLION + MILLION / 2);

	uint64_t burst_count = FIRST_SAMPLER->count, burst_weight = FIRST_SAMPLER->weight;

	for (int millisecond = 0; millisecond < 1000; millisecond++) {
		model_run_work(0, MODEL_USER, 200);
		model_run_work(0, MODEL_KERNEL, MILLION - 200);
		run_tick(0);
	}
	assert_in_range(FIRST_SAMPLER->count - burst_count, 850, 1000);
	assert_in_range(FIRST_SAMPLER->weight - burst_weight, 850 * 200, 1000 * 200);
}

TEST_ON_EVERY_CHIP(test_throttling_is_reported_and_preserves_count)
{
	set_session_running(true);
	write_counters("open instructions period 32");
	model_run_with_ticks(0, MODEL_USER, 100 * MILLION);
	assert_in_range(FIRST_SAMPLER->count, 1000, 100 * MILLION / 15000);
	assert_in_range(FIRST_SAMPLER->throttles, 50, 101);
	assert_int_equal(read_event_field(0, "throttled"), FIRST_SAMPLER->throttles);
	assert_int_equal(read_event_field(0, "count"), 100 * MILLION);
}

TEST_ON_EVERY_CHIP(test_throttling_limits_sampling_cpu_time)
{
	model.sample_cost = 100000;
	set_session_running(true);
	write_counters("open cycles period 1000");
	model_run_with_ticks(0, MODEL_USER, 100 * MILLION);

	uint64_t before = FIRST_SAMPLER->count;

	model_run_with_ticks(0, MODEL_USER, 300 * MILLION);
	assert_in_range((FIRST_SAMPLER->count - before) * model.sample_cost, 50 * MILLION,
			110 * MILLION);
}

TEST_ON_EVERY_CHIP(test_sampling_needs_no_tick)
{
	kprof_jitter_on = 1;
	set_session_running(true);
	write_counters("open instructions period 20000");
	model_run_work(0, MODEL_KERNEL, 100 * MILLION);
	assert_near(FIRST_SAMPLER->count, 5000, 2);
}

TEST_ON_EVERY_CHIP(test_simultaneous_overflows_are_handled_and_unrelated_nmi_is_not)
{
	set_session_running(true);
	write_counters("open instructions period 100000; open branches period 100000");
	model_run_work(0, MODEL_USER, MILLION);
	assert_int_equal(FIRST_SAMPLER[0].count, 10);
	assert_int_equal(FIRST_SAMPLER[1].count, 10);
	write_counters("stop all");
	model_run_with_ticks(0, MODEL_USER,
			     model.chip.vendor == &model_amd ? 100 * MILLION : MILLION);
	assert_false(model_raise_interrupt());
}

TEST_ON_EVERY_CHIP(test_overflow_during_handler_is_sampled)
{
	model.noise = 3;
	set_session_running(true);
	for (unsigned delay = 0; delay < 60; delay++) {
		write_counters("open branches period 100000; open branches period %u",
			       100000 + delay);
		model_run_work(0, MODEL_KERNEL, 101000);
		assert_int_equal(FIRST_SAMPLER[0].count, 1);
		assert_int_equal(FIRST_SAMPLER[1].count, 1);
		write_counters("close all");
	}
}

TEST_ON_EVERY_CHIP(test_nmi_during_switch_or_close_is_claimed_and_sampled)
{
	model.latency = 6;
	set_session_running(true);
	for (unsigned round = 0; round < 300; round++) {
		write_counters("open instructions:u period 50000 pid 1");
		for (int iteration = 0; iteration < 3; iteration++) {
			switch_task(0, 1);
			model_run_work(0, MODEL_USER, 50000 + iteration);
			switch_task(0, 2);
		}
		switch_task(0, 1);
		model_run_work(0, MODEL_USER, 100);
		model_deliver_pending();
		assert_int_equal(FIRST_SAMPLER->count, 3);
		assert_in_range(FIRST_SAMPLER->weight, 150000, 150100);
		assert_int_equal(read_event_field(0, "count"), 150103);
		model_run_work(0, MODEL_USER, 50000);
		write_counters("close all");
	}
}

TEST_ON_EVERY_CHIP(test_overflow_can_use_irq_source)
{
	write_counters("source irq; open cycles period 100000");
	set_session_running(true);
	assert_int_equal(model.cpus[1].route, KPROF_PMU_IRQ);
	model_run_work(1, MODEL_USER, MILLION);
	assert_int_equal(FIRST_SAMPLER->by_cpu[1], 20);
	assert_int_equal(FIRST_SAMPLER->description.flags, 0);
	assert_rejected(&counters_file, KPROF_BUSY, "while event 'cycles' is open", "source nmi");
}

TEST_ON_CHIP("armv8.0", test_aux_counter_overflows_after_sampling_counter)
{
	const struct model_cpu *cpu_state = &model.cpus[0];

	kprof_pmu_emulated();
	set_session_running(true);
	write_counters("open instructions period 100000; open cycles period 100000");
	model_run_work(0, MODEL_USER, MILLION + 5);
	assert_int_equal(FIRST_SAMPLER->count, 10);
	assert_int_equal(cpu_state->enabled, 0x80000003);
	assert_int_equal(cpu_state->interrupts, 0x80000001);
	assert_int_equal(cpu_state->value[0] - cpu_state->value[1], 4);
	for (int i = 0; i < 5; i++)
		write_counters("open branches");
	model_run_work(0, MODEL_USER, 10);
	assert_int_equal(read_event_field(6, "count"), 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_sample_count_is_exact_with_skid),
		cmocka_unit_test(test_jittered_samples_have_exact_weights),
		cmocka_unit_test(test_skid_above_period_loses_no_weight),
		cmocka_unit_test(test_sampling_requires_session_and_attached_task),
		cmocka_unit_test(test_period_adjusts_to_event_rate),
		cmocka_unit_test(test_burst_is_not_attributed_to_later_samples),
		cmocka_unit_test(test_throttling_is_reported_and_preserves_count),
		cmocka_unit_test(test_throttling_limits_sampling_cpu_time),
		cmocka_unit_test(test_sampling_needs_no_tick),
		cmocka_unit_test(test_simultaneous_overflows_are_handled_and_unrelated_nmi_is_not),
		cmocka_unit_test(test_nmi_during_switch_or_close_is_claimed_and_sampled),
		cmocka_unit_test(test_overflow_during_handler_is_sampled),
		cmocka_unit_test(test_overflow_can_use_irq_source),
		cmocka_unit_test(test_aux_counter_overflows_after_sampling_counter),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
