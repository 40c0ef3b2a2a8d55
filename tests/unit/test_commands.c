/* kpctl and the file table, with more than 32 CPUs. */
#include "fixture.h"

#define TEST_CPU_COUNT 34

static unsigned count_enabled_timers(void)
{
	unsigned count = 0;

	for (unsigned cpu = 0; cpu < TEST_CPU_COUNT; cpu++)
		count += fake.timers[cpu] != KPROF_TIMER_OFF;
	return count;
}

TEST(test_invalid_command_reports_cause_and_changes_nothing)
{
	static const char *const cases[][2] = {
		{"timer period 0", "from 50 to 10000000"},
		{"timer period 1.5", "not '1.5'"},
		{"timer 99 on", "from 0 to 33"},
		{"timer 3", "off|on"},
		{"timer all on off", "unexpected 'off'"},
		{"timer source", "irq|nmi"},
		{"prof_qlimit -1", "from 1024 to 32768"},
		{"prof_qlimit 12x", "not '12x'"},
		{"prof_cpubufsz 1025", "from 16 to 1024"},
		{"depth 0", "from 1 to 256"},
		{"depth 4294967297", "from 1 to 256"},
		{"startle", "unknown command 'startle'; usage: start, stop"},
		{"start now", "collect|all|owned"},
		{"start all collect", "not both"},
		{"stop it", "unexpected 'it'"},
		{"dump", "console"},
		{"mode keep", "drop|overwrite"},
		{"pid 77; start", "no process has pid 77"},
		{"tid 77; start", "no thread has tid 77"},
		{"pid 1,", "not ''"},
		{"pid 1,,2", "not ''"},
		{"tid 1 2", "unexpected '2'"},
		{"tid 1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17", "at most 16"},
		{"start; tid 1", "tid cannot change while a session is running"},
		{"depth 5; start; frobnicate", "frobnicate"},
		{"start; prof_qlimit 2048", "while a session is running"},
		{"\x1b[1mstart%s", "'?[1mstart%s'"},
		{"\xff\xfes", "UTF-16"},
	};
	char line[KPROF_WRITE_MAX + 2] = {0};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_contains(expect_write_error("kpctl", cases[i][0]), cases[i][1]);
		assert_string_equal(read_file_text("kpctl"), default_settings);
		assert_false(fake.session_running);
	}
	assert_contains(expect_write_error("kpctl", memset(line, 'x', 257)), "the limit is 256");
	assert_contains(expect_write_error("kpctl", memset(line, '\n', 4097)), "the limit is 4096");
	assert_int_equal(kprof_command(line, 4097, NULL), KPROF_INVALID);
	assert_int_equal(kprof_command("start owned", 11, NULL), KPROF_INVALID);
}

TEST(test_parser_accepts_whitespace_case_and_comments)
{
	static const char *const spellings[] = {
		"depth 7",
		"depth 7\n",
		"  DEPTH\t 7 \r\n",
		"\xef\xbb\xbf"
		"Depth 0x7\r",
		"# a comment; with a semicolon\n\n;depth\xc2\xa0"
		"007 # seven",
	};

	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++) {
		run_kpctl_commands("depth 9");
		write_file("kpctl", spellings[i]);
		assert_contains(read_file_text("kpctl"), "\ndepth 7\n");
	}
	/* Only `length` bytes are parsed. */
	assert_int_equal(kprof_command("depth 123", 8, NULL), KPROF_OK);
	assert_contains(read_file_text("kpctl"), "\ndepth 12\n");
}

TEST(test_settings_read_back_as_commands)
{
	static const char settings[] =
		"timer all off\ntimer 1 on\ntimer 33 on\ntimer period 250\ntimer source nmi\n"
		"depth 3\njitter off\nseed 9\nmode overwrite\noffcpu on\npid 5\nscope user\n"
		"prof_qlimit 2000\nprof_cpubufsz 20\nreserve 70\nunwind dwarf\nstack 64\n";
	char buffer[6] = {0};

	write_file("kpctl", settings);
	assert_string_equal(read_file_text("kpctl"), settings);
	assert_int_equal(kprof_read_settings(buffer, 5, 6), 5);
	assert_string_equal(buffer, "all o");
	assert_int_equal(kprof_read_stats(buffer, 5, 0), 5);
	assert_string_equal(buffer, "state");
	write_file("kpctl", "TID 4, 0x10,7");
	assert_contains(read_file_text("kpctl"), "\noffcpu on\ntid 4,16,7\nscope");
	write_file("kpctl", "tid all");
	assert_contains(read_file_text("kpctl"), "\noffcpu on\npid all\nscope");
}

TEST(test_start_enables_selected_timers_or_all)
{
	run_kpctl_commands("start");
	assert_int_equal(count_enabled_timers(), TEST_CPU_COUNT);
	run_kpctl_commands("timer 33 off");
	assert_int_equal(count_enabled_timers(), TEST_CPU_COUNT - 1);
	run_kpctl_commands("timer all off; stop; start collect");
	assert_int_equal(count_enabled_timers(), 0);
	run_kpctl_commands("stop; timer 32 on; timer source nmi; start");
	assert_int_equal(count_enabled_timers(), 1);
	assert_int_equal(fake.timers[32], KPROF_TIMER_NMI);
	run_kpctl_commands("stop");
	assert_int_equal(count_enabled_timers(), 0);
	run_kpctl_commands("start all");
	assert_int_equal(count_enabled_timers(), TEST_CPU_COUNT);
}

TEST(test_all_cpus_in_range_are_sampled)
{
	run_kpctl_commands("start");
	for (fake.cpu = 0; fake.cpu < TEST_CPU_COUNT + 100; fake.cpu++)
		record_serial_sample(fake.cpu);
	fake.cpu = 0;
	assert_int_equal(read_kpstat_value("cpu33_kept"), 1);
	expect_serials(read_dump("kpdata"), 0, TEST_CPU_COUNT);
}

TEST(test_start_and_stop_are_idempotent)
{
	uint64_t serial = 0;

	run_kpctl_commands("stop; flush; start");
	run_ticks(&serial, 10, 0);
	run_kpctl_commands("start");
	run_ticks(&serial, 10, 0);
	run_kpctl_commands("stop; stop");
	record_serial_sample(99);
	expect_serials(read_dump("kpdata"), 0, 20);
}

TEST(test_closing_owner_stops_session_and_restores_settings)
{
	struct kprof_file *owner = open_file("kpctl", KPROF_WRITE);

	assert_int_equal(kprof_file_write(owner, "depth 3", 7, NULL), 7);
	assert_int_equal(kprof_file_write(owner, "start all owned", 15, NULL), 15);
	assert_contains(expect_write_error("kpctl", "depth 9; start owned"),
			"another session is running");
	assert_contains(read_file_text("kpctl"), "depth 3\n");
	kprof_file_close(owner);
	assert_int_equal(count_enabled_timers(), 0);
	assert_contains(read_file_text("kpstat"), "state stopped");
	assert_string_equal(read_file_text("kpctl"), default_settings);
}

TEST(test_stopped_session_stays_owned_until_close)
{
	struct kprof_file *owner = open_file("kpctl", KPROF_WRITE);

	assert_int_equal(kprof_file_write(owner, "start owned; stop", 17, NULL), 17);
	assert_contains(expect_write_error("kpctl", "start"), "owner still has kpctl open");
	kprof_file_close(owner);
	run_kpctl_commands("start");
}

TEST(test_files_with_kernel_addresses_require_privilege)
{
	const struct kprof_file_info *info;
	struct kprof_file *file;
	struct kprof_error error;
	char byte;

	for (unsigned i = 0; (info = kprof_file_info(i)); i++) {
		bool is_public = strstr("kpctl kpstat kprintx mpstat-raw", info->name);

		assert_int_equal(kprof_file_open(&file, info->name, KPROF_WRITE, NULL),
				 KPROF_DENIED);
		assert_int_equal(kprof_file_open(&file, info->name, KPROF_READ, NULL),
				 is_public ? KPROF_OK : KPROF_DENIED);
		if (is_public) {
			assert_int_equal(kprof_file_write(file, "on", 2, NULL), KPROF_DENIED);
			kprof_file_close(file);
		}
	}
	assert_int_equal(kprof_file_open(&file, "kp", KPROF_READ, NULL), KPROF_NOT_FOUND);
	assert_int_equal(kprof_file_open(&file, "kpstat", KPROF_WRITE | KPROF_PRIVILEGED, &error),
			 KPROF_DENIED);
	assert_string_equal(error.text, "/prof/kpstat is read-only");
	file = open_file("kpctl", KPROF_WRITE);
	assert_int_equal(kprof_file_read(file, &byte, 1, NULL), KPROF_DENIED);
	kprof_file_close(file);
}

TEST(test_kpdata_write_records_manual_sample)
{
	assert_contains(expect_write_error("kpdata", "c0de"), "no session");
	run_kpctl_commands("start collect");
	assert_contains(expect_write_error("kpdata", "1\nxyz"), "hexadecimal");
	write_file("kpdata", "0xffffffffC0001234\r\nbeef");

	struct dump dump = read_dump("kpdata");

	assert_int_equal(dump.sample_count, 2);
	assert_int_equal(dump.samples[0].segments[0].frames[0], 0xffffffffc0001234);
	assert_int_equal(dump.samples[1].event, KPROF_EVENT_MANUAL);
	assert_non_null(find_record(&dump, KPROF_RECORD_EVENT, "manual"));
	assert_null(find_record(&dump, KPROF_RECORD_EVENT, "cpu-clock"));
	free_dump(&dump);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(test_invalid_command_reports_cause_and_changes_nothing),
		CASE(test_parser_accepts_whitespace_case_and_comments),
		CASE(test_settings_read_back_as_commands),
		CASE(test_start_enables_selected_timers_or_all),
		CASE(test_all_cpus_in_range_are_sampled),
		CASE(test_start_and_stop_are_idempotent),
		CASE(test_closing_owner_stops_session_and_restores_settings),
		CASE(test_stopped_session_stays_owned_until_close),
		CASE(test_files_with_kernel_addresses_require_privilege),
		CASE(test_kpdata_write_records_manual_sample),
	};

	fake.host.cpus = TEST_CPU_COUNT;
	return cmocka_run_group_tests(tests, start_profiler, NULL);
}
