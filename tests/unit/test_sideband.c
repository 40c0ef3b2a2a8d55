/* Every sample has its sideband records for as long as it is queued. */
#include "fixture.h"

static void emit_program_records(uint32_t pid)
{
	char path[20];

	sprintf(path, "/bin/p%u", pid);
	kprof_announce_process(pid, path + 5);
	kprof_announce_mapping(&(struct kprof_mapping){pid, 0x400000, 0x1000, 0, path, NULL, 0});
}

static void sample_process(uint32_t pid, int count)
{
	for (uint64_t seed = pid; count--;)
		kprof_tick(&(struct kprof_context){
			.pc = generate_random_word(&seed), .pid = pid, .tid = pid});
}

static void expect_sideband_for_all_samples(struct dump dump)
{
	static uint8_t record_masks[1 << 16];

	memset(record_masks, 0, sizeof record_masks);
	for (size_t i = 0; i < dump.record_count; i++)
		if (dump.records[i].type == KPROF_RECORD_TASK ||
		    dump.records[i].type == KPROF_RECORD_MAPPING)
			record_masks[dump.records[i].numbers[2]] |= 1 << (dump.records[i].type & 1);
	assert_true(dump.sample_count > 0);
	for (size_t i = 0; i < dump.sample_count; i++)
		assert_int_equal(record_masks[dump.samples[i].pid], 3);
	free_dump(&dump);
}

static void emit_init_records(void)
{
	emit_program_records(1);
}

/* Creates and exits `count` processes on both CPUs, more than the log holds, while pid 1 runs. */
static void run_short_processes(uint32_t first, uint32_t count)
{
	for (uint32_t pid = first; pid < first + count; pid++) {
		fake.cpu = pid % 16 == 0;
		emit_program_records(pid);
		sample_process(pid, 5);
		sample_process(1, 1);
		kprof_announce_exit(pid, pid);
		if (pid % 20 == 0)
			kprof_poll();
	}
}

TEST(test_existing_task_records_precede_their_samples)
{
	emit_program_records(9);
	fake.on_announce_all = emit_init_records;
	run_kpctl_commands("start");
	sample_process(1, 2000);
	run_kpctl_commands("stop");

	struct dump dump = read_dump("kppipe");
	size_t first = 0;

	while (dump.records[first].type != KPROF_RECORD_MAPPING)
		first++;
	assert_int_equal(dump.records[first].samples_before, 0);
	assert_int_equal(find_record(&dump, KPROF_RECORD_TASK, "p1")->samples_before, 2000);
	assert_null(find_record(&dump, KPROF_RECORD_TASK, "p9"));
	free_dump(&dump);
}

TEST(test_overwrite_mode_keeps_sideband_in_bounded_memory)
{
	fake.on_announce_all = emit_init_records;
	run_kpctl_commands("mode overwrite; prof_qlimit 1024; start");
	run_short_processes(2, 6000);

	uint64_t memory = read_kpstat_value("memory");

	for (uint32_t pid = 6002; pid < 20000; pid += 1777) {
		run_short_processes(pid, 1777);
		expect_sideband_for_all_samples(read_dump("kpdata"));
	}
	assert_int_equal(read_kpstat_value("memory"), memory);
	assert_int_equal(read_kpstat_value("names_lost"), 0);
	assert_true(read_kpstat_value("lost_overwritten") > 2 * read_kpstat_value("kept"));
}

TEST(test_unconsumed_samples_keep_sideband_records)
{
	char buffer[50000];

	fake.on_announce_all = emit_init_records;
	run_kpctl_commands("start");
	for (uint32_t pid = 2; pid < 5000; pid += 500) {
		run_short_processes(pid, 500);
		assert_true(kprof_read(buffer, sizeof buffer, NULL) > 0);
		expect_sideband_for_all_samples(read_dump("kpdata"));
	}
	run_kpctl_commands("clear");
	sample_process(1, 1);
	run_kpctl_commands("stop");
	expect_sideband_for_all_samples(read_dump("kpdata"));
}

#define PROGRAMS 1000

/* Uses names of the maximum length, the unit of CONFIG_KPROF_NAME_SLOTS. */
static void emit_max_size_records(uint32_t pid)
{
	char path[KPROF_NAME_MAX + 1] = {0};

	memset(path, 'a', KPROF_NAME_MAX);
	kprof_announce_process(pid, path);
	kprof_announce_mapping(&(struct kprof_mapping){pid, UINTPTR_MAX / 2, UINTPTR_MAX / 2,
						       UINT64_MAX, path, (uint8_t *)path,
						       KPROF_BUILD_ID_MAX});
}

TEST(test_process_burst_loses_no_records_and_bounds_memory)
{
	run_kpctl_commands("start");

	uint64_t memory = read_kpstat_value("memory");

	for (uint32_t pid = 1; pid <= 1000; pid++) {
		emit_program_records(pid);
		kprof_announce_thread(pid, 5000 + pid, "worker");
		sample_process(pid, 1);
	}
	assert_int_equal(read_kpstat_value("names_lost"), 0);
	expect_sideband_for_all_samples(read_dump("kpdata"));
	/*
	 * The log uses preallocated pages, so this measures the copy of each record in the queue.
	 */
	assert_in_range((read_kpstat_value("memory") - memory) / 3000, 10, 36);
}

TEST(test_rename_keeps_records_and_child_has_parent_pid)
{
	run_kpctl_commands("mode overwrite; prof_qlimit 1024; start");
	emit_program_records(1);
	kprof_announce_child(60000, 1, "child");
	kprof_announce_thread(1, 1, "renamed");
	run_short_processes(2, 20000);

	struct dump dump = read_dump("kpdata");

	assert_int_equal(find_record(&dump, KPROF_RECORD_RENAME, "renamed")->numbers[3], 1);
	assert_int_equal(find_record(&dump, KPROF_RECORD_TASK, "child")->last, 1);
	assert_true(dump.lost[KPROF_LOST_OVERWRITTEN] > 0);
	expect_sideband_for_all_samples(dump);
}

TEST(test_full_sideband_log_counts_drops_and_recovers)
{
	run_kpctl_commands("start");
	for (uint32_t pid = 1; pid <= PROGRAMS; pid++)
		emit_max_size_records(pid);

	assert_true(kprof_wants_poll());

	uint64_t lost = read_kpstat_value("names_lost");

	assert_false(kprof_wants_poll());
	assert_in_range(lost, 2000 - 1400, 2000 - CONFIG_KPROF_NAME_SLOTS);
	for (uint32_t pid = 1; pid <= 1000; pid++) {
		kprof_announce_exit(pid, pid);
		kprof_poll();
	}
	emit_program_records(2000);

	struct dump dump = read_dump("kpdata");

	assert_non_null(find_record(&dump, KPROF_RECORD_TASK, "p2000"));
	assert_int_equal(find_record(&dump, KPROF_RECORD_END, NULL)->numbers[2], lost);
	free_dump(&dump);
}

TEST(test_replaced_mappings_and_exited_threads_are_evicted)
{
	run_kpctl_commands("mode overwrite; prof_qlimit 1024; start");
	emit_program_records(1);
	kprof_announce_kernel_thread(2, "worker");
	for (uint32_t i = 0; i < 8000; i++) {
		struct kprof_mapping mapping = {
			1, 0x800000 + i / 2 * 0x1000, 0x1000, 0, "/lib/x", NULL, 0};

		kprof_announce_mapping(&mapping);
		mapping.path = NULL;
		if (i & 1)
			kprof_announce_mapping(&mapping);
		kprof_announce_thread(1, 100 + i, "brief");
		kprof_announce_exit(1, 100 + i);
		if (i % 10 == 0)
			kprof_poll();
	}
	sample_process(1, 1);
	assert_int_equal(read_kpstat_value("names_lost"), 0);

	struct dump dump = read_dump("kpdata");

	assert_non_null(find_record(&dump, KPROF_RECORD_MAPPING, "/bin/p1"));
	assert_int_equal(find_record(&dump, KPROF_RECORD_TASK, "worker")->numbers[4],
			 KPROF_TASK_KERNEL);
	expect_sideband_for_all_samples(dump);
}

TEST(test_largest_record_fits_and_long_path_keeps_suffix)
{
	char path[400] = {0};

	memset(path, 'a', sizeof path - 2);
	path[sizeof path - 2] = 'z';
	fake.clock = UINT64_MAX - 5;
	run_kpctl_commands("start");
	for (int i = 0; i < 24; i++)
		kprof_announce_mapping(&(struct kprof_mapping){KPROF_MODULE, UINTPTR_MAX,
							       UINTPTR_MAX - i, UINT64_MAX, path,
							       (uint8_t *)path, 64});

	struct dump dump = read_dump("kpdata");

	assert_non_null(
		find_record(&dump, KPROF_RECORD_MAPPING, path + sizeof path - 1 - KPROF_NAME_MAX));
	free_dump(&dump);
	run_kpctl_commands("stop");
	fake.clock = 1000;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(test_existing_task_records_precede_their_samples),
		CASE(test_overwrite_mode_keeps_sideband_in_bounded_memory),
		CASE(test_unconsumed_samples_keep_sideband_records),
		CASE(test_process_burst_loses_no_records_and_bounds_memory),
		CASE(test_rename_keeps_records_and_child_has_parent_pid),
		CASE(test_full_sideband_log_counts_drops_and_recovers),
		CASE(test_replaced_mappings_and_exited_threads_are_evicted),
		CASE(test_largest_record_fits_and_long_path_keeps_suffix),
	};

	return cmocka_run_group_tests(tests, start_profiler, NULL);
}
