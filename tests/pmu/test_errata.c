/* Deviations of real processors from the architecture, as Linux 6.12 documents them. */
#include "check.h"

#define CORTEX_A53 0x410fd034

/* ---- AMD's late NMIs. shut_down_kernel() requires that each was claimed. ---- */

static void trigger_overflows_with_late_nmis(unsigned events)
{
	model.nmis_are_late = true;
	set_session_running(true);
	for (unsigned i = 0; i < events; i++)
		write_counters("open branches period 100000 pid 1");
	switch_task(0, 1);
	model_run_work(0, MODEL_USER, 100000);
}

TEST_ON_CHIP("amd-core", test_late_nmi_after_counter_stop_is_claimed)
{
	trigger_overflows_with_late_nmis(1);
	switch_task(0, 2);
	model_run_with_ticks(0, MODEL_USER, 99 * MILLION);
	write_counters("close all");
	model_deliver_late_nmis();
}

TEST_ON_CHIP("amd-v2", test_nmis_of_simultaneous_overflows_are_claimed)
{
	trigger_overflows_with_late_nmis(3);
	model_deliver_late_nmis();
	for (int i = 0; i < 3; i++)
		assert_int_equal(FIRST_SAMPLER[i].count, 1);
}

TEST_ON_CHIP("amd-legacy", test_nmi_of_handled_overflow_is_claimed_for_100_ms)
{
	trigger_overflows_with_late_nmis(1);
	assert_true(model_raise_interrupt());
	model_deliver_late_nmis();
	assert_int_equal(model.unclaimed, 0);
	switch_task(0, 2);
	model_run_work(0, MODEL_USER, 100 * MILLION);
	assert_false(model_raise_interrupt());
}

TEST_ON_CHIP("amd-v2", test_irq_overflow_expects_no_late_nmi)
{
	write_counters("source irq; open branches period 100000");
	set_session_running(true);
	model_run_work(0, MODEL_USER, 100000);
	assert_int_equal(FIRST_SAMPLER->count, 1);
	assert_false(model_raise_interrupt());
}

/* ---- Minimum periods. The model aborts if a counter is set closer to its overflow. ---- */

TEST_ON_EVERY_CHIP(test_task_switch_respects_min_period)
{
	model.skid = 50;
	set_session_running(true);
	for (unsigned before = 99960; before < 100040; before++) {
		write_counters("open branches period 100000 pid 1");
		model.latency = 1000000; /* the interrupt does not come before the switch */
		switch_task(0, 1);
		model_run_work(0, MODEL_USER, before);
		switch_task(0, 2);
		model.latency = 0;
		switch_task(0, 1);
		model_run_work(0, MODEL_USER, 1000);
		assert_int_equal(FIRST_SAMPLER->count, 1);
		assert_in_range(FIRST_SAMPLER->weight, 100000, 100040 + 32);
		assert_int_equal(read_event_field(0, "count"), before + 1000);
		write_counters("close all");
	}
}

TEST_ON_CHIP("haswell", test_jitter_skid_and_frequency_respect_min_period)
{
	kprof_jitter_on = 1;
	model.skid = 20;
	set_session_running(true);
	write_counters("open branches period 32; open branches:k frequency 50000");
	for (int i = 1; i <= 4000; i++) {
		model_run_work(0, MODEL_KERNEL, 1);
		model_run_work(0, MODEL_USER, 5000);
		if (i % 200 == 0)
			run_tick(0);
	}
	assert_in_range(FIRST_SAMPLER[0].min_weight, 32, 40);
	assert_in_range(FIRST_SAMPLER[1].min_weight, 32, 40);
}

static void test_period_below_minimum_is_rejected(void **state)
{
	static const struct {
		const char *chip, *event;
		uint32_t signature;
		unsigned min_period;
	} cases[] = {
		{"amd-v2", "cycles", 0xa10f11, 2},   {"intel-v4", "cycles", 0x506e3, 2},
		{"intel-v3", "cycles", 0x106a4, 32}, {"haswell", "cycles", 0x306c3, 32},
		{"haswell", "r1c0", 0x306c3, 128},
	};

	(void)state;
	for (size_t i = 0; i < KPROF_ARRAY_SIZE(cases); i++) {
		boot_kernel(model_find_chip(cases[i].chip));
		model.chip.signature = cases[i].signature;
		assert_rejected(&counters_file, KPROF_INVALID, "must be at least",
				"open %s period %u", cases[i].event, cases[i].min_period - 1);
		write_counters("open %s period %u", cases[i].event, cases[i].min_period);
		shut_down_kernel();
	}
}

/* ---- The local APIC ---- */

TEST_ON_CHIP("haswell", test_apic_entry_is_unmasked_after_reload)
{
	set_session_running(true);
	write_counters("open instructions period 100000");
	model_run_work(0, MODEL_USER, MILLION);
	assert_int_equal(FIRST_SAMPLER->count, 10);
	assert_int_equal(model.unclaimed, 0);
}

/* ---- Events ---- */

static void test_inaccurate_event_is_rejected_with_reason(void **state)
{
	static const struct {
		const char *chip;
		uint32_t signature;
		const char *brand, *event, *reason;
	} cases[] = {
		{"amd-core", 0x830f10, NULL, "rff03", "merged pair"},
		{"amd-legacy", 0x100f21, NULL, "r7e0", "northbridge"},
		{"intel-v2", 0x107b0, "  Shanghai  ", "cycles", "no driver"},
		{"intel-v2", 0x6fe, "CentaurHauls", "cycles", "no driver"},
		{"intel-v4", 0x506e3, NULL, "r1b7", "second register"},
		{"haswell", 0x306c3, NULL, "r1d1", "Hyper-Threading"},
		{"haswell", 0x306d4, NULL, "r1c0", "multiples of 64"},
	};

	(void)state;
	for (size_t i = 0; i < KPROF_ARRAY_SIZE(cases); i++) {
		boot_kernel(model_find_chip(cases[i].chip));
		model.chip.signature = cases[i].signature;
		model.chip.brand = cases[i].brand;
		assert_rejected(&counters_file, KPROF_UNSUPPORTED, cases[i].reason, "open %s",
				cases[i].event);
		assert_int_equal(model.writes, 0);
		shut_down_kernel();
	}
}

TEST_ON_CHIP("intel-v4", test_skylake_counter_3_is_unused_with_tsx)
{
	model.chip.leaf7_edx = 1 << 13;
	for (int i = 0; i < 8; i++)
		write_counters("open branches");
	assert_int_equal(model.cpus[0].select[3], 0);
	assert_int_not_equal(model.cpus[0].select[7], 0);
}

TEST_ON_CHIP("intel-v4", test_skylake_counter_3_is_used_if_tsx_always_aborts)
{
	model.chip.leaf7_edx = 1 << 13 | 1 << 11;
	assert_contains(read_file(&counters_file), "general 8\n");
}

static void test_zen_generation_selects_generic_codes(void **state)
{
	static const struct {
		uint32_t signature;
		const char *event;
		uint64_t select;
	} cases[] = {
		{0x800f11, "stalled-cycles-frontend", 0x530287},
		{0x800f11, "stalled-cycles-backend", 0x530187},
		{0x830f10, "stalled-cycles-frontend", 0x5300a9},
		{0xa20f10, "stalled-cycles-frontend", 0x5300a9},
		{0xa60f12, "ref-cycles", 0x100530120},
		{0xb40f40, "ref-cycles", 0x100530120},
	};

	(void)state;
	for (size_t i = 0; i < KPROF_ARRAY_SIZE(cases); i++) {
		boot_kernel(model_find_chip("amd-core"));
		model.chip.signature = cases[i].signature;
		write_counters("open %s", cases[i].event);
		assert_int_equal(model.cpus[0].select[0], cases[i].select);
		shut_down_kernel();
	}
}

/* ---- Mixed PMU types. The Arm model aborts on an access to a counter that it lacks. ---- */

TEST_ON_CHIP("intel-v5", test_intel_hybrid_rejects_mixed_pmu_types)
{
	model.chip.signature = 0x90672;
	model.chip.leaf7_edx = 1 << 15;
	model.chip.native = 0x40000001;
	model.chip.last_cpu_id = 0x20000001;
	model.cpu = 2;
	assert_rejected(&counters_file, KPROF_UNSUPPORTED,
			"CPU 0 is Golden Cove with 8 counters, and CPU 2 is Gracemont",
			"open cycles");
	assert_rejected(&msr_file, KPROF_UNSUPPORTED, "Gracemont", "write c1 0");
	write_counters("open task-clock; open instructions cpu 0-1");
	model_run_work(1, MODEL_USER, 10);
	assert_int_equal(read_event_field(1, "count"), 10);
	assert_int_equal(model.cpus[2].route, KPROF_PMU_OFF);
}

TEST_ON_CHIP("armv8.5", test_arm_rejects_mixed_pmu_types)
{
	model.chip.last_cpu_id = CORTEX_A53;
	model.chip.last_cpu_general = 6;
	assert_rejected(&counters_file, KPROF_UNSUPPORTED,
			"CPU 0 is Cortex-A72 with 20 counters, and CPU 2 is Cortex-A53 with 6",
			"open cycles");
	assert_rejected(&msr_file, KPROF_INVALID, "faults on CPU 2", "read pmevcntr6_el0");
}

TEST_ON_CHIP("armv8.5", test_late_incompatible_cpu_is_reported_and_not_counted)
{
	model.chip.last_cpu_id = CORTEX_A53;
	model.chip.last_cpu_general = 6;
	model.cpus[2].offline = true;
	for (int i = 0; i < 8; i++)
		write_counters("open branches pid 1");
	model.cpus[2].offline = false;
	read_file(&counters_file);
	switch_task(2, 1);
	model_run_with_ticks(2, MODEL_USER, 2 * MILLION);
	assert_contains(read_file(&counters_file), "unlike 2 is Cortex-A53");
	assert_int_equal(read_event_field(7, "enabled"), 2 * MILLION);
	assert_int_equal(read_event_field(7, "running"), 0);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_late_nmi_after_counter_stop_is_claimed),
		cmocka_unit_test(test_nmis_of_simultaneous_overflows_are_claimed),
		cmocka_unit_test(test_nmi_of_handled_overflow_is_claimed_for_100_ms),
		cmocka_unit_test(test_irq_overflow_expects_no_late_nmi),
		cmocka_unit_test(test_task_switch_respects_min_period),
		cmocka_unit_test(test_jitter_skid_and_frequency_respect_min_period),
		cmocka_unit_test(test_period_below_minimum_is_rejected),
		cmocka_unit_test(test_apic_entry_is_unmasked_after_reload),
		cmocka_unit_test(test_inaccurate_event_is_rejected_with_reason),
		cmocka_unit_test(test_skylake_counter_3_is_unused_with_tsx),
		cmocka_unit_test(test_skylake_counter_3_is_used_if_tsx_always_aborts),
		cmocka_unit_test(test_zen_generation_selects_generic_codes),
		cmocka_unit_test(test_intel_hybrid_rejects_mixed_pmu_types),
		cmocka_unit_test(test_arm_rejects_mixed_pmu_types),
		cmocka_unit_test(test_late_incompatible_cpu_is_reported_and_not_counted),
	};

	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
