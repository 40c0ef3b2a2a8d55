/* What differs between the vendors, and /prof/msr. */
#include "check.h"

#define assert_unsupported(event)                                                                  \
	assert_rejected(&counters_file, KPROF_UNSUPPORTED, "not supported", "open " event)
#define write_msr_file(...) assert_accepted(&msr_file, __VA_ARGS__)
#define assert_forbidden(text) assert_rejected(&msr_file, KPROF_DENIED, "not allowed", text)

TEST_ON_CHIP("intel-v2", test_intel_prefers_fixed_counters)
{
	write_counters("open branches; join cache-misses; join cycles:u; join instructions:k; join "
		       "ref-cycles");
	assert_int_equal(model.cpus[0].fixed_control, 0xba9);
	assert_int_equal(model.cpus[0].select[0], 0x5300c4);
	assert_int_equal(model.cpus[0].select[1], 0x53412e);
	assert_int_equal(model.cpus[0].control, 0x700000003);
	assert_contains(read_file(&counters_file), "general 2\nfixed 3\nwidth 40\n");
	assert_rejected(&counters_file, KPROF_INVALID, "cannot schedule",
			"open r300; join r530300");
	assert_unsupported("r400");
	assert_unsupported("r0");
	assert_unsupported("r2000c0");
	assert_unsupported("stalled-cycles-backend");
}

TEST_ON_CHIP("intel-v3", test_intel_rejects_events_masked_in_cpuid)
{
	model.chip.missing_events = 1 << 4 | 1 << 1;
	assert_unsupported("cache-misses");
	assert_unsupported("r412e");
	write_counters("open instructions");
	assert_rejected(&counters_file, KPROF_INVALID, "cannot schedule",
			"open instructions; join instructions");
}

TEST_ON_CHIP("intel-v4", test_cycles_use_general_counter_if_fixed_is_reserved)
{
	model_intel.occupy_counter(&model.cpus[0], 17);
	write_counters("open cycles; open instructions");
	model_run_work(0, MODEL_USER, 10);
	assert_int_equal(read_event_field(0, "count"), 20);
	assert_int_equal(model.cpus[0].fixed_control, 0x3b);
	assert_int_equal(model.cpus[0].value[17], 20);
}

TEST_ON_CHIP("intel-v5", test_intel_v5_applies_fixed_mask_and_constraints)
{
	write_counters("open r400; open rc4; join rc4; join rc4; join rc4; join r148; join r148");
	model_run_work(0, MODEL_USER, 10);
	for (unsigned event = 0; event < 7; event++)
		assert_int_equal(read_event_field(event, "count"), 10);

	for (const char *constrained = "a3abbdd1f2"; *constrained; constrained += 2) {
		write_counters("close all");
		write_counters("open rc4; join rc4; join rc4; join rc4; join r1%.2s", constrained);
		model_run_work(0, MODEL_USER, 10);
		assert_int_equal(read_event_field(4, "count"), 10);
	}
}

TEST_ON_CHIP("intel-v2", test_intel_v1_has_no_driver)
{
	model.chip.version = 1;
	assert_rejected(&counters_file, KPROF_UNSUPPORTED, "kprof has no driver", "open cycles");
}

TEST_ON_CHIP("intel-v3", test_probe_fails_if_registers_fault)
{
	model.chip.faults = true;
	assert_rejected(&counters_file, KPROF_UNSUPPORTED, "has no PMU", "open cycles");
}

TEST_ON_CHIP("amd-core", test_counters_that_read_zero_are_unsupported)
{
	model.chip.reads_zero = true;
	assert_rejected(&counters_file, KPROF_UNSUPPORTED, "hypervisor", "open cycles");
}

TEST_ON_CHIP("amd-legacy", test_emulated_amd_supports_only_msrs_and_task_clock)
{
	model.chip.hypervisor = true;
	assert_rejected(&counters_file, KPROF_UNSUPPORTED, "has no PMU", "open r76");
	write_counters("open task-clock cpu 0");
	model_run_with_ticks(0, MODEL_USER, 2 * MILLION);
	assert_int_equal(read_event_field(0, "count"), 2 * MILLION);
	write_msr_file("read 10 cpu 1");
	assert_string_equal(read_file(&msr_file), "cpu1 0x1e8869\n");
	assert_forbidden("write c0010000 0");
	assert_int_equal(model.writes, 0);
}

TEST_ON_CHIP("armv8.0", test_arm_reports_missing_pmu)
{
	model.chip.vendor = &model_no_pmu;
	assert_contains(read_file(&counters_file), "pmu none\n");
	assert_unsupported("cycles");
	assert_rejected(&msr_file, KPROF_UNSUPPORTED, "no PMU", "read pmcr_el0");
}

TEST_ON_CHIP("amd-core", test_amd_encodes_12_bit_codes_and_zen_cache_events)
{
	write_counters("open r1000002c7:u; open cache-misses:k");
	assert_int_equal(model.cpus[0].select[0], 0x1005102c7);
	assert_int_equal(model.cpus[0].select[1], 0x520964);
	assert_unsupported("r10000000076");
	assert_unsupported("ref-cycles");
}

TEST_ON_CHIP("amd-core", test_bulldozer_applies_event_constraints)
{
	model.chip.signature = 0x00600f00;
	write_counters("open instructions; join instructions; join cycles; join cycles; join r5");
	model_run_work(0, MODEL_USER, 10);
	assert_int_equal(read_event_field(3, "count"), 20);
	assert_int_equal(read_event_field(4, "count"), 10);

	write_counters("close all");
	write_counters("open r5; join r1000000c0; join r3");
	model_run_work(0, MODEL_USER, 10);
	for (unsigned event = 0; event < 3; event++)
		assert_int_equal(read_event_field(event, "count"), 10);
	assert_unsupported("re0");
}

TEST_ON_CHIP("armv8.0", test_arm_rejects_events_missing_from_pmceid)
{
	assert_unsupported("bus-cycles");
	assert_unsupported("r1e");
	assert_unsupported("r4004");
	write_counters("check r40; open branches");
	assert_int_equal(model.cpus[0].select[0], 0x0c);
	assert_contains(read_file(&counters_file),
			"generic cycles instructions cache-references cache-misses branches\n");
	kprof_pmu_emulated();
	assert_unsupported("r40");
}

TEST_ON_CHIP("armv8.5", test_el2_counts_as_kernel_mode)
{
	model.chip.el2 = true;
	assert_unsupported("r4005");
	write_counters("open r4004:k; open branches:u");
	model_run_work(0, MODEL_KERNEL, 10);
	assert_int_equal(read_event_field(0, "count"), 10);
	assert_int_equal(read_event_field(1, "count"), 0);
}

TEST_ON_CHIP("intel-v4", test_user_programmed_counters_are_reserved)
{
	static struct kprof_file reader;

	write_msr_file("write 0x186 0x4100c0 cpu 1; write C1 5 cpu 1");
	model_run_work(1, MODEL_USER, 10);
	open_file(&reader, &kprof_msr_ops);
	assert_string_equal(read_file(&reader), "cpu1 0xf\n");
	write_msr_file(
		"write 38d 3; write 38f 1000000ff; write 390 1; write 309 0; read 38f cpu 0-1");
	assert_string_equal(read_file(&msr_file), "cpu0 0x1000000ff\ncpu1 0x1000000ff\n");
	assert_contains(read_file(&counters_file), "held 0 by a user of /prof/msr\nheld 16 by a");
	assert_int_equal(kprof_pmu_reserve(1, "the watchdog", NULL), KPROF_BUSY);
	write_msr_file("write 186 0; write 38d 0");
	assert_null(strstr(read_file(&counters_file), "held"));
}

TEST_ON_CHIP("intel-v4", test_msr_write_rejects_unlisted_and_reserved_registers)
{
	model_intel.occupy_counter(&model.cpus[2], 1);
	model_intel.occupy_counter(&model.cpus[2], 18);
	assert_int_equal(kprof_pmu_reserve(1 << 2, "the watchdog", NULL), KPROF_OK);
	assert_forbidden("write 10 0");
	assert_forbidden("write 38e 0");
	assert_forbidden("write 186 5300c0");
	assert_forbidden("write 186 100000000");
	assert_forbidden("write 38d 8 cpu 0");
	assert_forbidden("write 38f 1ff cpu 0");
	assert_forbidden("write 309 1000000000000");
	assert_rejected(&msr_file, KPROF_BUSY, "1 is reserved by firmware",
			"write c1 1; write 187 0");
	assert_rejected(&msr_file, KPROF_BUSY, "18 is reserved by firmware", "write 38d 0");
	assert_rejected(&msr_file, KPROF_BUSY, "2 is reserved by the watchdog",
			"write 38f fb cpu 0");
	assert_int_equal(model.writes, 0);
	write_counters("open cycles");
	assert_rejected(&msr_file, KPROF_BUSY, "event 'cycles'", "write c1 0");
}

TEST_ON_CHIP("amd-v2", test_amd_msr_write_applies_allow_list)
{
	write_msr_file(
		"write c0010201 7; write c0010200 4300c0; write c0000301 1; write c0000302 3f");
	model_run_work(0, MODEL_USER, 10);
	write_msr_file("read c0010004 cpu 0");
	assert_string_equal(read_file(&msr_file), "cpu0 0x11\n");
	assert_forbidden("write c0000301 40");
	assert_forbidden("write c0010200 5300c0");
	assert_forbidden("write c001020c 0");
}

TEST_ON_CHIP("amd-legacy", test_faulting_register_returns_error)
{
	assert_rejected(&msr_file, KPROF_INVALID, "reading register 38f faults on CPU 0",
			"read 38f");
	assert_rejected(&msr_file, KPROF_INVALID, "hexadecimal", "read tsc");
	write_msr_file("read c0010004");
	model.chip.faults = true;
	model.cpus[2].offline = true;
	assert_string_equal(read_file(&msr_file), "cpu0 faults\ncpu1 faults\ncpu2 not started\n");
	assert_rejected(&msr_file, KPROF_INVALID, "writing register", "write c0010004 1");
}

TEST_ON_CHIP("armv8.0", test_arm_registers_are_selected_by_name)
{
	write_msr_file("write PMCNTENCLR_EL0 8000003f; write pmovsclr_el0 8000003f; write "
		       "pmevtyper5_el0 8");
	write_msr_file(
		"write pmcntenset_el0 20; write pmcr_el0 41003001; write pmevcntr5_el0 1 cpu 0");
	model_run_work(0, MODEL_USER, 15);
	assert_string_equal(read_file(&msr_file), "cpu0 0x10\n");
	assert_rejected(&msr_file, KPROF_INVALID, "faults", "read pmevcntr6_el0");
	assert_rejected(&msr_file, KPROF_INVALID, "unknown register", "read sctlr_el1");
	assert_rejected(&msr_file, KPROF_INVALID, "cpu", "read midr_el1 core 1");
	assert_rejected(&msr_file, KPROF_INVALID, "read|write", "peek midr_el1");
	assert_forbidden("write pmintenset_el1 1");
	assert_forbidden("write pmevcntr6_el0 0");
	assert_forbidden("write pmevtyper0_el0 10000");
	assert_forbidden("write midr_el1 0");
	assert_int_equal(kprof_pmu_reserve(1, "the watchdog", NULL), KPROF_OK);
	assert_rejected(&msr_file, KPROF_BUSY, "the watchdog", "write pmcr_el0 3");
}

TEST_ON_CHIP("armv8.0", test_invalid_command_aborts_the_transaction)
{
	static const char *const cases[][2] = {
		{"opn cycles", "open|join|check"},
		{"open", "event name has 0 bytes"},
		{"open cycels", "unknown event 'cycels'"},
		{"open rxyz", "unknown event"},
		{"open cycles:h", "u|k"},
		{"open cycles:", "u|k"},
		{"open cycles period 0", "from 1 to 1000000000"},
		{"open cycles frequency 50001", "from 1 to 50000"},
		{"open cycles period 5 frequency 5", "not both"},
		{"open cycles cpu 3", "from 0 to 2"},
		{"open cycles cpu 2-1", "from 2 to 2"},
		{"open cycles cpu 0,", "cpu must"},
		{"open cycles pid 99", "no process has pid 99"},
		{"open cycles pid -1", "pid must"},
		{"open cycles name a\033b", "control character"},
		{"open cycles quickly", "name|period"},
		{"open cycles; join cycles pid 1", "expected name|period|frequency"},
		{"open task-clock period 5", "accepts no period or frequency"},
		{"open task-clock:u", "no modifier"},
		{"check cycles; join cycles", "must follow"},
		{"check cycles now", "unexpected 'now'"},
		{"stop cycles", "no open event"},
		{"stop 7", "no open event"},
		{"write all x", "count must"},
		{"source fiq", "nmi|irq"},
	};
	char before[1024];

	write_counters("open branches name kept");
	strncpy(before, read_file(&counters_file), sizeof(before) - 1);
	for (size_t i = 0; i < KPROF_ARRAY_SIZE(cases); i++) {
		assert_true(write_file(&counters_file, "write kept 9; stop kept\n%s", cases[i][0]) <
			    0);
		assert_contains(model.error.text, cases[i][1]);
		assert_string_equal(read_file(&counters_file), before);
	}
	for (int i = 1; i < 32; i++)
		write_counters("open task-clock");
	assert_rejected(&counters_file, KPROF_BUSY, "the limit is 32", "open cycles");
}

TEST_ON_CHIP("intel-v4", test_failed_check_shows_its_reason_until_the_next_write)
{
	assert_rejected(&counters_file, KPROF_UNSUPPORTED, "not supported", "check r1b7");
	assert_contains(read_file(&counters_file), "\nunsupported it needs a second register");
	assert_rejected(&counters_file, KPROF_UNSUPPORTED, "not supported", "check r2000c0");
	assert_contains(read_file(&counters_file),
			"\nunsupported the raw code has bits outside the mask 0xff84ffff\n");
	write_counters("stop all");
	assert_null(strstr(read_file(&counters_file), "unsupported"));
	assert_rejected(&counters_file, KPROF_UNSUPPORTED, "by this processor", "check r0");
	assert_null(strstr(read_file(&counters_file), "unsupported"));
}

TEST_ON_CHIP("armv8.0", test_parser_ignores_case_whitespace_and_comments)
{
	write_counters(
		"\xef\xbb\xbf# saved on Windows\r\n  OPEN\tCPU-Cycles:U   Period 0x100  CPU ALL "
		"\r\n");
	assert_contains(
		read_file(&counters_file),
		"event 0 name cpu-cycles:u count 0 enabled 0 running 0 state started group 0 "
		"cpu 0-2 period 256 throttled 0\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_intel_prefers_fixed_counters),
		cmocka_unit_test(test_intel_rejects_events_masked_in_cpuid),
		cmocka_unit_test(test_cycles_use_general_counter_if_fixed_is_reserved),
		cmocka_unit_test(test_intel_v5_applies_fixed_mask_and_constraints),
		cmocka_unit_test(test_intel_v1_has_no_driver),
		cmocka_unit_test(test_probe_fails_if_registers_fault),
		cmocka_unit_test(test_counters_that_read_zero_are_unsupported),
		cmocka_unit_test(test_emulated_amd_supports_only_msrs_and_task_clock),
		cmocka_unit_test(test_arm_reports_missing_pmu),
		cmocka_unit_test(test_amd_encodes_12_bit_codes_and_zen_cache_events),
		cmocka_unit_test(test_bulldozer_applies_event_constraints),
		cmocka_unit_test(test_arm_rejects_events_missing_from_pmceid),
		cmocka_unit_test(test_el2_counts_as_kernel_mode),
		cmocka_unit_test(test_user_programmed_counters_are_reserved),
		cmocka_unit_test(test_msr_write_rejects_unlisted_and_reserved_registers),
		cmocka_unit_test(test_amd_msr_write_applies_allow_list),
		cmocka_unit_test(test_faulting_register_returns_error),
		cmocka_unit_test(test_arm_registers_are_selected_by_name),
		cmocka_unit_test(test_invalid_command_aborts_the_transaction),
		cmocka_unit_test(test_failed_check_shows_its_reason_until_the_next_write),
		cmocka_unit_test(test_parser_ignores_case_whitespace_and_comments),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
